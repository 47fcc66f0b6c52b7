"""Drawings and explanations."""

import html
import io
import math
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.engine.dispatch import SCIPY_SPECIAL, SUPPORTED
from tinygrad_gd.engine.operations import OPS
from tinygrad_gd.show.text import summary, width

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot program")
SVG = "{http://www.w3.org/2000/svg}"
PUBLIC = {function.__name__: function for function in SUPPORTED if type(function) is np.ufunc}
PUBLIC |= {**SCIPY_SPECIAL, "relu": tg.relu, "astype": lambda x: x.astype(float)}
POINT = {"x": 2, "y": 3}
MATRIX = np.array([[3.0, 1.0, 0.5], [0.2, 4.0, 1.5], [0.7, -1.0, 5.0]])


def example(x, y):
    return x * y + np.sin(x)


def texts(element):
    return [text.text.replace("\xa0", " ").strip() for text in element.iter(f"{SVG}text")]


def parts(drawing, kind):
    """The groups of the rendered picture that are nodes, or edges."""
    svg = ElementTree.fromstring(drawing.pipe(format="svg"))
    return [group for group in svg.iter(f"{SVG}g") if group.get("class") == kind]


def formulas(f, x):
    return [step.formula for step in tg.explain(f, x).steps]


def test_importing_loads_no_drawing_library():
    code = "import sys, tinygrad_gd.show; print({'graphviz', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


# Explanations


def test_the_text_of_an_explanation():
    assert str(tg.explain(example, POINT)).splitlines() == [
        "Forward pass",
        "  1  x              =  2         input",
        "  2  y              =  3         input",
        "  3  v1  = x * y    =  6",
        "  4  v2  = sin(x)   =  0.909297",
        "  5  v3  = v1 + v2  =  6.9093",
        "",
        "Backward pass",
        "     Start from grad(v3) = 1.",
        "                      upstream  ×  local slope  =  contribution",
        "  1  dv3/dv1 = 1             1  ×            1  =             1  to v1",
        "  2  dv3/dv2 = 1             1  ×            1  =             1  to v2",
        "  3  dv2/dx = cos(x)         1  ×    -0.416147  =     -0.416147  to x",
        "  4  dv1/dx = y              1  ×            3  =             3  to x",
        "  5  dv1/dy = x              1  ×            2  =             2  to y",
        "     x was used 2 times, so its contributions add up: grad(x) = (-0.416147) + 3 = 2.58385",
        "",
        "Gradients",
        "  grad(x)  =  2.58385",
        "  grad(y)  =  2",
    ]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x * x + x[0]).sum(),
        lambda x: np.tanh(x @ x.T).mean(1).max(),
        lambda x: (x[[0, 0, 2], 1:] ** 2).sum() + x[1, 1],
        lambda x: (x / x.sum(0) * x[:, :1]).prod(),
        lambda x: np.linalg.det(x) + np.linalg.norm(x, 2) + np.linalg.slogdet(x)[1] + np.linalg.inv(x).trace(),
        lambda x: np.einsum("ij,jk", x, np.concatenate([x, x**0], 1)).std(),
        lambda x: np.sort(np.cumprod(x, 0)).clip(1, 4).sum() + np.diag(x[0]).sum(),
        lambda x: np.where(x > 0, np.sqrt(x), 0).sum(),
        lambda x: tg.cross_entropy(x, [0, 2, 1]),
        lambda x: tg.grad(lambda z: np.tanh(z[0]).sum())(x).sum(),
    ],
)
@np.errstate(invalid="ignore")
def test_the_steps_add_up_to_the_gradient(f):
    explanation = tg.explain(f, MATRIX)
    np.testing.assert_allclose(explanation.gradients["x"], tg.grad(f)(MATRIX), atol=1e-12)
    for name, gradient in {
        **{step.output: step.upstream for step in explanation.steps},
        **explanation.gradients,
    }.items():
        arrived = [step.contribution for step in explanation.steps if step.input == name]
        assert all(each.shape == gradient.shape for each in arrived)
        np.testing.assert_allclose(sum(arrived) if arrived else 1, gradient, atol=1e-12)
    for step in explanation.steps:
        if step.slope is not None and np.isfinite(step.slope).all():
            np.testing.assert_allclose(step.upstream * step.slope, step.product, atol=1e-12)


def takes_floats(op):
    """An input with no rule, as the exponent of `ldexp`, is a whole number. `wofz` gives complex numbers."""
    return op.rules and all(op.rules) and op.name != "wofz"


@pytest.mark.parametrize("y", [0.4, 0.7, 1.3])
@pytest.mark.parametrize(
    "name", [name for name in PUBLIC if name in OPS and OPS[name].traits.elementwise and takes_floats(OPS[name])]
)
def test_each_formula_gives_its_slope(name, y):
    special = pytest.importorskip("scipy.special")
    function = PUBLIC[name]
    point = {"x": {"arccosh": 1.7, "ndtri_exp": -0.7}.get(name, 0.7), "y": y, "z": 0.6}
    if name.endswith(("inv", "tri", "trit")) and len(OPS[name].rules) > 1:  # whose last input is a probability
        point["y"] = min(y, 0.9)
    known = {
        **{name: op.forward for name, op in OPS.items()},  # the slope of a special function may be one of our own
        **vars(special),
        **{f"scipy_{name}": function for name, function in vars(special).items()},
        **vars(np),
        "sigmoid": special.expit,
        "σ": special.expit,
        "polygamma": lambda x, order: special.polygamma(order, x),
    }
    nearby = {key: number + 0.01 for key, number in point.items()}  # where a formula holds, but a number does not
    f = lambda x, y, z: function(*(x, y, z)[: len(OPS[name].rules)])
    steps, gradients = tg.explain(f, point).steps, tg.grad(lambda p: f(**p))(nearby)
    assert len(steps) == len(OPS[name].rules)
    for step in steps:
        if step.formula == f"the rule of {name}":  # which has no short formula
            assert step.slope == pytest.approx(tg.grad(lambda p: f(**p))(point)[step.input])
            continue
        assert eval(step.formula, known, point) == pytest.approx(step.slope, rel=1e-5)
        assert eval(step.formula, known, nearby) == pytest.approx(gradients[step.input], rel=1e-5)


@pytest.mark.parametrize(
    "f, x, expected",
    [
        (lambda x: x**2, 3, ["2 * x"]),
        (lambda t: t ** np.float64(3), 3, ["3 * t ** 2"]),
        (lambda x: 2**x, 3, ["2 ** x * log(2)"]),
        (lambda x: np.float64(-2) ** x, 3, ["(-2) ** x * log(-2)"]),
        (lambda x: 1 / x, 3, ["-1 / x ** 2"]),
        (lambda x: x**-2, 3, ["-2 * x ** (-3)"]),
        (lambda x: x**0, 3, ["0"]),
        (np.tanh, 1, ["1 - tanh(x) ** 2"]),
        (np.arcsin, 0.5, ["1 / sqrt(1 - x ** 2)"]),
        (tg.sigmoid, 1, ["σ(x) * (1 - σ(x))"]),
        (tg.relu, 1, ["1 if x > 0 else 0"]),
        (tg.relu, 0, ["1 if x > 0 else 0.5 if x == 0 else 0"]),
        (lambda w: w.mean(), [1, 2, 3, 4], ["1 / 4"]),
        (lambda w: w[1::2], [1, 2, 3, 4], ["grad(v1) at [1::2], else 0"]),
        (lambda a, b: a @ b, {"a": MATRIX, "b": MATRIX}, ["grad(v1) @ b.T", "a.T @ grad(v1)"]),
    ],
)
def test_formulas_read_as_in_a_textbook(f, x, expected):
    assert formulas(f, x) == expected


def test_the_formula_of_a_users_operation_comes_from_its_rule():
    wrong_sine = tg.primitive(np.sin, lambda g, out, x: g * np.cosh(x), name="sin")
    assert formulas(wrong_sine, 1.0) == ["cosh(x)"]
    opaque = tg.explain(tg.primitive(math.sin, lambda g, out, x: g * math.cos(x), name="sine"), 1.0).steps[0]
    assert (opaque.formula, opaque.slope) == ("the rule of sine", math.cos(1))


def test_a_rule_that_is_not_a_product_is_not_shown_as_one():
    clipped = tg.primitive(lambda x: x, lambda g, out, x: np.minimum(g, 2), name="clipped")
    step = tg.explain(lambda x: 5 * clipped(x), 1.0).steps[-1]
    assert (step.slope, step.formula, step.contribution) == (None, "minimum(grad(v1), 2)", 2)


def test_broadcasting_is_said_to_be_undone():
    text = str(tg.explain(lambda b, X: (X + b).sum(), {"b": [1, 2, 3]}, data={"X": np.ones((5, 3))}))
    assert "v1 = X + b" in text and "grad(b) = sum(grad(v1), axis=0)\n       [5 5 5]" in text
    assert "b was broadcast from shape (3,) to (5, 3), so its copies' contributions are summed" in text


def test_a_dropped_element_is_explained():
    explanation = tg.explain(lambda x: np.sqrt(x)[1], [0, 4])
    assert "dropped" in str(explanation) and "not finite" not in str(explanation)
    assert explanation.gradients["x"].tolist() == [0, 0.25]


def test_an_array_output_is_summed_and_says_so():
    explanation = tg.explain(lambda x: x**2, np.float32([1, 2]))
    assert "those of its sum" in str(explanation)
    assert explanation.gradients["x"].tolist() == [2, 4] and explanation.gradients["x"].dtype == np.float32


@pytest.mark.parametrize("show", [tg.draw, tg.explain])
def test_no_gradient_is_changed(show):
    x, y = tg.Value(2.0), tg.Value([1.0, 2.0])
    x.grad = 7.0
    middle = x * y
    loss = middle.sum()
    show(loss)
    show(lambda z: z * x, x)
    assert (x.grad, y.grad, middle.grad, loss.grad) == (7, None, None, None)


def test_an_input_shows_the_value_that_was_used():
    x = tg.Value(2.0, name="x")
    loss = x**2
    x.data = 100.0
    assert "100" not in str(tg.explain(loss)) and tg.explain(loss).gradients == {"x": 4}


def test_names_come_from_values_keys_and_parameters():
    assert list(tg.explain(lambda θ: θ[0] * θ[1]["a"], (1, {"a": 2})).gradients) == ["θ[0]", "θ[1]['a']"]
    loss = tg.Value(1.0, name="v1") * tg.Value(2.0, name="v1") * tg.Value(3.0)
    loss.name = "loss"
    assert tg.explain(loss).gradients == {"v1": 6, "v1#2": 3, "x1": 2}
    assert [step.output for step in tg.explain(loss).steps] == ["loss", "loss", "v2", "v2"]
    assert tg.explain(tg.Value(1.0, name="x" * 10**6)).gradients == {"x" * 80 + "…": 1}


def test_a_constant_used_twice_is_one_value():
    assert [step.formula for step in tg.explain(lambda x, k: x * k * k, 1, data={"k": 3}).steps] == ["k", "k"]


def test_wide_letters_stay_aligned():
    lines = str(tg.explain(tg.Value(1.0, name="损失") * tg.Value(2.0, name="w"))).splitlines()[1:4]
    assert len({width(line[: line.rindex("=")]) for line in lines}) == 1


def test_it_works_under_no_grad():
    with tg.no_grad():
        assert formulas(np.sin, 1.0) == ["cos(x)"]


@pytest.mark.parametrize(
    "data, text",
    [
        (-0.0, "0"),
        ([[1, 2], [3, 4.5]], "[[1, 2], [3, 4.5]]"),
        (np.arange(9), "min 0, max 8"),
        (np.ones(9), "all 1"),
        ([1, 2, 3, np.nan, np.inf], "min 1, max 3, 2 not finite"),
        (np.full(9, np.nan), "none finite"),
        (np.ones((0, 3)), "[]"),
    ],
)
def test_summaries(data, text):
    assert summary(np.array(data)) == text


# Size


def test_a_long_chain_is_cut_but_its_gradient_is_whole():
    x = total = tg.Value(1.0, name="x")
    for _ in range(20_000):
        total = total + x
    explanation = tg.explain(total, limit=10)
    assert len(explanation.steps) == 10 and explanation.gradients == {"x": 20_001}
    assert "leaves out 19,994 of 20,001 values" in str(explanation)
    assert "1 + 19,996 more = 20001" in " ".join(str(explanation).split())
    assert tg.draw(total).source.count("->") == 80


def test_a_wide_operation_is_cut():
    x = tg.Value(1.0, name="x")
    explanation = tg.explain(np.stack([x] * 5000).sum())
    assert len(explanation.steps) == 80 and explanation.gradients == {"x": 5000}
    assert "stack(x, x, x, … 4,997 more, axis=0)" in str(explanation)


def test_large_arrays_that_the_graph_forgot_are_computed_again():
    text = str(tg.explain(lambda x: (x + 1 + 2).sum(), np.arange(200_000) % 10))
    assert "min 1, max 10" in text and "min 3, max 12" in text and "shape (200000,)" in text


@pytest.mark.parametrize("show", [tg.draw, tg.explain])
@pytest.mark.parametrize(
    "args, options, error, words",
    [
        ((3.0,), {}, TypeError, "a function and a point"),
        ((np.sin,), {}, TypeError, "a function and a point"),
        ((tg.Value(1.0), 2.0), {}, TypeError, "a Value alone"),
        ((lambda x: None, 1.0), {}, TypeError, "`return` missing"),
        ((tg.constant(1.0),), {}, tg.GradientError, "a constant"),
        ((np.sin, 1.0), {"data": [1, 2]}, TypeError, "a dict"),
        ((np.sin, 1.0), {"limit": 0}, ValueError, "at least 1"),
    ],
)
def test_bad_input(show, args, options, error, words):
    with pytest.raises(error, match=words):
        show(*args, **options)


# Drawings


@needs_dot
def test_a_drawing_has_values_gradients_slopes_and_roles():
    drawing = tg.draw(lambda x: np.sin(x) / 4, 0.0)
    assert isinstance(drawing, graphviz.Digraph) and "<svg" in drawing._repr_mimebundle_()["image/svg+xml"]
    assert sorted(map(texts, parts(drawing, "node"))) == [
        ["constant", "4"],
        ["input", "x", "value", "0", "grad", "0.25"],
        ["output", "v2 = v1 / 4", "value", "0", "grad", "1"],
        ["v1 = sin(x)", "value", "0", "grad", "0.25"],
    ]
    assert sorted(map(texts, parts(drawing, "edge"))) == [[], ["× 0.25"], ["× 1"]]


@needs_dot
@pytest.mark.parametrize("f", [lambda x, y: x - y, lambda x, y: y - x])
def test_operands_arrive_from_the_left_and_in_order(f):
    ends = {}
    for edge in parts(tg.draw(f, POINT), "edge"):
        left, _, *_, right, height = map(float, re.findall(r"-?[\d.]+", edge.find(f"{SVG}path").get("d")))
        assert left < right
        ends[texts(edge)[0]] = height
    assert ends["× 1"] < ends["× -1"]


def test_the_source_of_a_bad_gradient_is_marked():
    source = tg.draw(lambda x: np.sqrt(x * x) + 1, 0.0).source
    [marked] = [line for line in source.splitlines() if "not finite from here" in line]
    assert "sqrt(v1)" in marked and "`sqrt` has no finite slope" in source


NAMES = [
    "<b>",
    '"it\'s"',
    "{a|b}",
    "end\\",
    "\\N\\G\\n\\l",
    "损失",
    "&amp;",
    "&",
    "]",
    "]]>",
    "$graph",
    "</script><script>",
]


@needs_dot
@pytest.mark.parametrize("name", NAMES)
def test_any_name_appears_as_typed(name, tmp_path):
    loss = tg.primitive(np.sqrt, lambda g, out, x: g / out, name=name)(tg.Value(0.0, name=name))
    nodes = sorted(map(texts, parts(tg.draw(loss), "node")))
    assert nodes[0][1] == name and " ".join(nodes[1][2:]).startswith(f"v1 = {name}(")
    explanation = tg.explain(loss)
    assert f"grad({name})" in str(explanation) and html.escape(f"grad({name})") in explanation._repr_html_()
    explanation.save(tmp_path / "walk.html")
    page = (tmp_path / "walk.html").read_text("utf-8")
    assert page.count("<script") == 1 and "<b>" not in page


@needs_dot
def test_control_characters_are_shown_as_escapes():
    assert texts(parts(tg.draw(tg.Value(1.0, name="a\n\0")), "node")[0])[1] == "a\\n\\x00"


@needs_dot
@pytest.mark.parametrize("suffix, start", [("svg", b"<?xml"), ("png", b"\x89PNG"), ("dot", b"digraph")])
def test_saving_goes_by_the_suffix(suffix, start, tmp_path):
    tg.draw(example, POINT).save(tmp_path / f"graph.{suffix}")
    [saved] = tmp_path.iterdir()
    assert saved.read_bytes().startswith(start)


@needs_dot
def test_graphviz_can_still_render_it(tmp_path):
    with open(tg.draw(example, POINT).render(tmp_path / "a.svg", format="svg")) as rendered:
        assert "<svg" in rendered.read()


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg"):
        tg.draw(example, POINT).save(tmp_path / "graph.docx")
    with pytest.raises(ValueError, match=r"\.html"):
        tg.explain(example, POINT).save(tmp_path / "walk.txt")


def test_without_dot_the_error_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    drawing, explanation = tg.draw(example, POINT), tg.explain(example, POINT)
    for attempt in (lambda: drawing.save("a.svg"), drawing.render, lambda: explanation.save("a.html")):
        with pytest.raises(graphviz.ExecutableNotFound, match="apt install graphviz"):
            attempt()
    drawing.save("a.dot")
    assert (tmp_path / "a.dot").read_text("utf-8") == drawing.source


@needs_dot
def test_the_page_stands_alone_and_each_step_points_at_the_drawing(tmp_path):
    tg.explain(example, POINT).save(tmp_path / "walk.html")
    page = (tmp_path / "walk.html").read_text("utf-8")
    assert not re.search(r"\b(src|href)=", page)
    pointed = set(" ".join(re.findall(r'data-(?:lit|values|gradients)="(.*?)"', page)).split())
    assert pointed == set(re.findall(r'<g id="(\w+)" class="(?:node|edge)"', page)) and len(pointed) == 10


@needs_dot
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_page_uncovers_each_number_at_its_step(tmp_path):
    probe = """<script>
      const numbers = () => [...svg.querySelectorAll("text")]
        .filter(text => getComputedStyle(text).visibility === "visible" && /^[\\d.]+$/.test(text.textContent))
        .map(text => text.textContent).sort().join(" ");
      const seen = steps.map((_, step) => (show(step), numbers()));
      const root = document.documentElement, fits = root.scrollWidth <= innerWidth && root.scrollHeight <= innerHeight;
      document.title = [fits, ...seen].join("|");
    </script>"""
    page = tmp_path / "walk.html"
    tg.explain(lambda x, y: x * y, POINT).save(page)
    page.write_text(page.read_text("utf-8") + probe, "utf-8")
    options = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    options += ["disable-component-update", "disable-sync", f"user-data-dir={tmp_path / 'profile'}", "dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("no-sandbox")
    command = ["chromium", *(f"--{option}" for option in options), "--window-size=500,700", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60).stdout
    fits, *seen = re.search("<title>(.*?)</title>", shown)[1].split("|")
    assert fits == "true" and seen[:6] == ["2", "2 3", "2 3 6", "1 2 3 6", "1 2 3 3 6", "1 2 2 3 3 6"]


@pytest.mark.parametrize("console, files", [("cp1252", "utf-8"), ("utf-8", "cp1252")])
def test_an_explanation_can_be_printed_where_there_is_no_greek(console, files, monkeypatch):
    explanation = tg.explain(lambda x: tg.sigmoid(x) * tg.binary_cross_entropy(x * np.ones(2), np.ones(2)), 1.0)
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), console))
    monkeypatch.setattr("locale.getpreferredencoding", lambda do_setlocale: files)
    assert b"sigmoid(x) * (1 - sigmoid(x))" in str(explanation).encode("cp1252")
    assert "σ(x) * (1 - σ(x))" in explanation._repr_html_()
