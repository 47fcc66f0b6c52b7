"""Drawings and explanations of arrays, of named functions, and of forward mode."""

import pickle
import re
import shutil

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.engine.composed import TEXTBOOK, composed
from tinygrad_gd.show.text import Room, broken, in_lines, width

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot program")
rng = np.random.default_rng(0)
X, labels = rng.normal(size=(8, 2)), np.arange(8) % 3
START = {"W1": rng.normal(size=(2, 4)), "b1": np.ones(4), "W2": rng.normal(size=(4, 3)), "b2": np.ones(3)}
A, B = rng.normal(size=(4, 3)), rng.dirichlet(np.ones(3), 4)


def scores(W1, b1, W2, b2):
    return np.tanh(X @ W1 + b1) @ W2 + b2


def network(**parameters):
    return tg.cross_entropy(scores(**parameters), labels)


def words(explanation):
    return " ".join(str(explanation).split())


# Named functions


def test_a_network_reads_as_in_a_textbook():
    explanation = tg.explain(network, START)
    assert re.findall(r"\d  (grad\(.*)", str(explanation)) == [
        "grad(v5) = (softmax(v5) - one_hot(labels)) / 8",
        "grad(v4) = grad(v5)",
        "grad(b2) = sum(grad(v5), axis=0)",
        "grad(v3) = grad(v4) @ W2.T",
        "grad(W2) = v3.T @ grad(v4)",
        "grad(v2) = grad(v3) * (1 - tanh²(v2))",
        "grad(v1) = grad(v2)",
        "grad(b1) = sum(grad(v2), axis=0)",
        "grad(W1) = X.T @ grad(v1)",
    ]
    assert "X: data, shape (8, 2)" in str(explanation) and "W1: parameter, shape (2, 4)" in str(explanation)


@needs_dot
def test_a_network_fits_a_slide():
    drawing = tg.draw(network, START)
    picture = drawing.pipe(format="png")
    assert int.from_bytes(picture[16:20]) <= 1280 and int.from_bytes(picture[20:24]) <= 720
    svg = drawing.pipe(format="svg", encoding="utf-8")
    assert svg.count('class="node"') == 12 and float(re.search(r"scale\(([\d.]+)", svg)[1]) > 0.75


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


IN_NUMPY = {
    **vars(np),
    "softmax": softmax,
    "log_softmax": lambda x: np.log(softmax(x)),
    "σ": lambda x: 1 / (1 + np.exp(-x)),
    "one_hot": lambda classes: np.eye(3)[classes],
}
CLASSES = np.array([0, 2, 1, 1])
CALLS = [
    lambda a, b: tg.mse(a, b),
    lambda a, b: tg.mse(target=b, prediction=a),
    lambda a, b: tg.rmse(a, b),
    lambda a, b: tg.mae(a, b),
    lambda a, b: tg.huber(a, b),
    lambda a, b: tg.huber(a, b, 0.3),
    lambda a, b: tg.huber(a, delta=0.3, target=b),
    lambda a, b: tg.binary_cross_entropy(a, b),
    lambda a, b: tg.cross_entropy(a, CLASSES),
    lambda a, b: tg.cross_entropy(a, b),
    lambda a, b: tg.cross_entropy(b, A),
    lambda a, b: tg.softplus(a),
    lambda a, b: tg.softmax(a),
    lambda a, b: tg.softmax(a, 0),
    lambda a, b: tg.log_softmax(a, axis=0),
    lambda a, b: tg.logsumexp(a),
    lambda a, b: tg.logsumexp(a, 1),
    lambda a, b: tg.logsumexp(a, (0, 1), True),
    lambda a, b: tg.logsumexp(a, axis=0, keepdims=True),
]


@pytest.mark.parametrize("call", CALLS)
def test_each_textbook_formula_gives_what_the_backward_pass_gives(call):
    out = call(A, B)
    weights = np.random.default_rng(1).normal(size=np.shape(out))
    f = lambda a, b: (call(a, b) * weights).sum()
    steps = [step for step in tg.explain(f, {"a": A, "b": B}).steps if step.output == "v1"]
    known = {"a": A, "b": B, "A": A, "CLASSES": CLASSES, "v1": out, "grad": lambda _: weights}
    expected = tg.grad(lambda point: f(**point))({"a": A, "b": B})
    assert {step.input for step in steps} == {name for name, gradient in expected.items() if gradient.any()}
    for step in steps:
        factor = 1 if step.slope is None else weights
        np.testing.assert_allclose(factor * eval(step.formula, IN_NUMPY, known), expected[step.input], atol=1e-12)
        np.testing.assert_allclose(step.contribution, expected[step.input], atol=1e-12)


def test_no_textbook_formula_goes_untested():
    assert set(TEXTBOOK) <= {name for call in CALLS for name in call.__code__.co_names}


@pytest.mark.parametrize("expand", [True, "cross_entropy", tg.cross_entropy, ["cross_entropy"]])
def test_a_named_function_opens_on_request(expand):
    closed, opened = tg.explain(network, START), tg.explain(network, START, expand=expand)
    assert len(opened.steps) > len(closed.steps) + 5 and "one_hot" not in str(opened)
    np.testing.assert_array_equal(opened.gradients["W1"], closed.gradients["W1"])
    assert all(about in words(opened) for about in ("the maximum of v5", "the numbers of labels", "positions"))
    assert "inside cross_entropy" in tg.draw(network, START, expand=expand).source


def test_only_what_is_named_opens():
    f = lambda a: tg.mse(tg.softmax(a), B)
    assert "mse(" in str(tg.explain(f, A, expand="softmax")) and "exp(" in str(tg.explain(f, A, expand="softmax"))
    with pytest.raises(ValueError, match="`mae`.*mse, softmax"):
        tg.draw(f, A, expand=tg.mae)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: tg.mse(a, a),
        lambda a: tg.mse(np.sin(a), a) + tg.binary_cross_entropy(a, B) * a[0, 0],
        lambda a: tg.mse([a[0, 0], a[1, 1]], [1, 2]),
        lambda a: tg.mse(target=np.array([a[0, 0], a[1, 1]]), prediction=[a[0, 1], 2]),
        lambda a: tg.mse(a.copy(), a) + tg.mse((a[0, 0], a[1, 1]), (1, 2)),
        lambda a: (lambda twin: np.sum(twin * twin.copy() * a))(a.copy()),
        lambda a: tg.grad(lambda z: tg.cross_entropy(z, CLASSES))(a)[0, 0],
        lambda a: tg.softmax(tg.softplus(a))[0, 0],
    ],
)
@pytest.mark.parametrize("limit", [1, 2, 3, 80])
def test_however_named_functions_are_used_the_steps_add_up(f, limit):
    explanation = tg.explain(f, A, limit=limit, forward_mode=True)
    assert "modes differ" not in words(explanation)
    if limit == 80:
        arrived = sum(step.contribution for step in explanation.steps if step.input == "a")
        np.testing.assert_allclose(arrived, tg.grad(f)(A), atol=1e-12)


def test_a_named_function_with_no_formula_is_still_one_step():
    def swish(x):
        return x * tg.sigmoid(x)

    [step] = tg.explain(composed(swish), 1.0).steps
    assert (step.formula, step.slope) == ("the rule of swish", pytest.approx(tg.numerical_diff(swish, 1.0)))


def test_a_target_is_shown_as_it_was_used():
    target = np.array([1.0, 2.0])
    loss = tg.mse(tg.Value([0.0, 0.0]), target)
    target[:] = 777
    assert "[1 2]" in str(tg.explain(loss)) and "777" not in str(tg.explain(loss))
    assert "too large to keep" in str(tg.explain(tg.mse(tg.Value(np.zeros(10_000)), np.ones(10_000))))


def test_a_stored_loss_is_still_one_step():
    loss = tg.huber(tg.Value(A, name="a"), B, delta=0.5)
    assert str(tg.explain(pickle.loads(pickle.dumps(loss)))) == str(tg.explain(loss))


def test_blame_falls_on_the_box_of_the_named_function():
    source = tg.draw(lambda a: tg.mse(a, [np.nan]) + 1, [1.0]).source
    [marked] = [line for line in source.splitlines() if "not finite from here" in line]
    assert "mse(a, c1)" in marked


# Arrays as text


@pytest.mark.parametrize(
    "data, lines",
    [
        ([[1, -2.5], [0, 30]], ["[[1.0 -2.5]", " [  0 30.0]]"]),
        ([0.123456, -1e-9, np.nan], ["[0.1235 -1e-09 nan]"]),
        ([1e-7, 2.5e-8], ["[1e-07 2.5e-08]"]),
        ([1.0, 2, 3, 4], ["[1", " 2", " 3", " 4]"]),
        ([1, 2, 3, 4], ["[1 2 3 4]"]),
        (np.arange(20.0).reshape(5, 4), ["min 0, max 19"]),
        (np.arange(20) < 3, ["3 of 20 True"]),
    ],
)
def test_a_small_matrix_is_whole(data, lines):
    assert in_lines(np.array(data), Room(rows=4, columns=3, digits=4)) == lines


LONG = "a_rather_long_name_for_a_value"


@pytest.mark.parametrize(
    "f, x",
    [
        (network, START),
        (lambda a: np.tanh(a @ a.T).std(0).max(), rng.normal(size=(8, 30)) * 1e-5),
        (lambda a: np.sum(np.sin(a) * a), -rng.random((10, 8)) * 1e-101),
        (lambda a: np.linalg.norm(np.linalg.inv(a)) + np.sqrt(a * 0).sum(), rng.normal(size=(3, 3))),
        (lambda **x: np.arctan2(x[LONG], x["y"]) * x[LONG] / 3, {LONG: -1.234567e-11, "y": 2.0}),
    ],
)
@pytest.mark.parametrize("expand", [False, True])
def test_an_explanation_fits_100_columns(f, x, expand):
    text = str(tg.explain(f, x, expand=expand, forward_mode=True))
    assert max(map(width, text.splitlines())) <= 100


def test_a_range_is_never_set_out_as_arithmetic():
    f = lambda a: np.mean(np.tanh(a) * a + np.linspace(0, 1, 50))
    ranges = [line for line in str(tg.explain(f, rng.normal(size=(40, 50)))).splitlines() if "min " in line]
    assert len(ranges) > 8 and not re.search(r"[=×*]| \+ ", "".join(ranges))
    assert not re.search(r"[=×] *(min|max|all) ", tg.draw(f, rng.normal(size=(40, 50))).source)


def test_a_formula_breaks_where_it_is_least_nested():
    assert broken("grad = f(a + b) * (c[:, None] - d)", 18) == ["grad = f(a + b)", "* (c[:, None] - d)"]
    assert broken("a_long_function(v2, y)", 18) == ["a_long_function(v2, y)"]


def test_a_name_that_looks_like_a_formula_is_bracketed():
    product = tg.Value(2.0, name="x1") * tg.Value(3.0, name="w1")
    product.name = "x1*w1"
    total = product**2 + 1
    total.name = "a + b"
    text = str(tg.explain(total, forward_mode=True))
    assert all(each in text for each in ("d(a + b)/dv1", "d(x1*w1)/dx1", "= (x1*w1)²", "(x1*w1)' = w1 * x1'"))


@pytest.mark.parametrize(
    "f, shown",
    [
        (np.tanh, "= 1 - tanh²(x) "),
        (tg.sigmoid, "= σ(x) * (1 - σ(x)) "),
        (np.arctan, "= 1 / (1 + x²) "),
        (lambda x: 1 / x, "= -1 / x² "),
        (lambda x: x**4, "= 4 * x³ "),
    ],
)
def test_slopes_are_printed_as_in_a_textbook(f, shown):
    assert shown in str(tg.explain(f, 0.5))


def test_data_is_known_by_the_users_names():
    w = tg.Value([1.0, 2.0], name="w")
    loss = tg.mse(X @ w, labels) + (X @ w).sum()
    text = str(tg.explain(loss, data={"features": X, "y": labels}))
    assert text.count("features @ w") == 2 and text.count(": data") == 2 and "mse(v1, y)" in text
    assert str(tg.explain(loss)).count("c1 @ w") == 2


def test_two_arrays_of_one_name_stay_apart():
    shifted = lambda w: w + X
    explanation = tg.explain(lambda w, X: (shifted(w) * X).sum(), 1.0, data={"X": 2 * X})
    assert "v1 = w + c1" in str(explanation) and "v2 = v1 * X" in str(explanation)


def test_the_columns_of_a_table_are_known_by_their_names():
    table = pytest.importorskip("pandas").DataFrame({"t": [1.0, 2], "y": [3.0, 5], "town": ["a", "b"]})
    assert "mse(v1, y)" in str(tg.explain(lambda w, t, y: tg.mse(w * t, y), 1.0, data=table))
    assert "mse(v1, y)" in str(tg.explain(tg.mse(tg.Value(1.0) * table.t, table.y), data=table))
    assert "mse(v1, table['y'])" in str(tg.explain(lambda w: tg.mse(w * table.t, table.y), 1.0))


# Forward mode


def test_forward_mode_stands_beside_reverse_mode():
    explanation = tg.explain(lambda x, y: x * y - np.sin(x), {"x": 2, "y": 3}, forward_mode=True)
    assert str(explanation).splitlines()[-9:] == [
        "                              forward  forward  reverse",
        "                                 d/dx     d/dy     grad",
        "  1  x'                             1        0  3.41615",
        "  2  y'                             0        1        2",
        "  3  v1' = y * x' + x * y'          3        2        1",
        "  4  v2' = cos(x) * x'      -0.416147        0       -1",
        "  5  v3' = v1' - v2'          3.41615        2        1",
        "     Forward mode needs a pass for each number in the inputs: 2 passes.",
        "     Reverse mode needs a pass for each number in the output: 1 pass.",
    ]


def test_the_passes_are_counted_by_element():
    assert "inputs: 27 passes, of which 1 is shown" in words(tg.explain(network, START, forward_mode=True))
    text = words(tg.explain(lambda t: np.sin(t * np.arange(9)), 1.0, forward_mode=True))
    assert "inputs: 1 pass." in text and "output: 9 passes" in text


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.outer(x, x).T @ np.tanh(x),
        lambda x: tg.softmax(x[::-1] * x.max()),
        lambda x: np.where(x > 0, np.sqrt(x), x),
        lambda x: np.concatenate([np.cumprod(x), x[:1] + 1]) / np.linalg.norm(x),
        lambda x: tg.primitive(np.sum, lambda g, out, x: float(g) * np.ones(3))(x * x),
    ],
)
@np.errstate(invalid="ignore")
def test_each_forward_pass_gives_a_column_of_the_jacobian(f):
    x = np.array([0.5, -1.5, 2.0])
    explanation = tg.explain(f, x, forward_mode=True)
    assert explanation.tangents and "modes differ" not in words(explanation)
    for nudge, tangents in zip(np.eye(3) * 1e-6, explanation.tangents.values(), strict=False):
        slope = (f(x + nudge) - f(x - nudge)) / 2e-6
        np.testing.assert_allclose(tangents[explanation.steps[0].output], slope, atol=1e-7)


def test_it_is_said_when_the_modes_differ():
    clipped = tg.primitive(lambda x: x, lambda g, out, x: np.minimum(g, 2), name="clipped")
    assert "differ for x, with 5 and 2" in words(tg.explain(lambda x: 5 * clipped(x), 1.0, forward_mode=True))


# Complex numbers, factorisations and sparse matrices


@pytest.mark.parametrize(
    "f, z",
    [
        (lambda z: abs(z * z + 1j), 1 + 2j),
        (lambda z: np.sum(abs(np.exp(z) / z) ** 2), np.array([1 + 2j, 3 - 1j])),
        (lambda z: np.sum((z * (2 + 1j)).imag * np.angle(z + 1j)), np.array([1.0, 2])),
        (lambda z: np.sum((z @ z.conj().T).real), A + 1j * B),
    ],
)
def test_complex_steps_follow_the_convention_of_the_gradients(f, z):
    explanation = tg.explain(f, z, forward_mode=True)
    arrived = sum(step.contribution for step in explanation.steps if step.input == "z")
    np.testing.assert_allclose(arrived, tg.grad(f)(z))
    assert "modes differ" not in words(explanation) and "d/da + (d/db)j" in str(explanation)
    values = {box.name: box.value for box in explanation._walk.boxes}
    for step in explanation.steps:
        formula = eval(step.formula, IN_NUMPY, {**values, "grad": lambda _, step=step: step.upstream})
        np.testing.assert_allclose(formula * (1 if step.slope is None else step.upstream), step.product, atol=1e-12)


def test_the_copies_within_a_function_get_no_box():
    explanation = tg.explain(lambda a: np.linalg.eigh(a)[0].max(), A.T @ A)
    assert len(explanation.steps) == 3 and "copy" not in str(explanation)


def test_a_sparse_matrix_keeps_its_name():
    S = pytest.importorskip("scipy.sparse").csr_array(np.eye(3))
    for explanation in (
        tg.explain(lambda w: (S @ w).sum(), A[0]),
        tg.explain(lambda w, S: (S @ w).sum(), A[0], data={"S": S}),
    ):
        assert "grad(w) = sparse(S.data).T @ grad(v1)" in str(explanation)


def test_a_gradient_that_is_a_limit():
    def exponential(a):
        values, vectors = np.linalg.eigh(a)
        return ((vectors * np.exp(values)) @ vectors.T)[1, 0]

    text = str(tg.explain(exponential, np.eye(2)))
    assert "taken as limits" in text and "2.718" in text.partition("Gradients")[2]
