"""The command line, and the expressions that it reads."""

import io
import json
import math
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import tinygrad_gd as tg
from tinygrad_gd.cli import main
from tinygrad_gd.expression import FUNCTIONS, parse


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.mark.parametrize(
    "text, expected",
    [
        ("x^2 + 1", 10),
        ("2*x^2", 18),
        ("-x^2", -9),
        ("2^x^2", 512),
        ("x^-1", 1 / 3),
        ("x³ - x²", 18),
        ("2×x·x \N{MINUS SIGN} 6÷x", 16),
        (" x ** 2\n", 9),
        ("1e2*x + 1.5E-1 + .5 + 1_000", 1300.65),
        ("x - 2 - 1", 0),
        ("log10(10) + log2(x + 1) * ln(e) + cos(pi)", 2),
        ("max(x, 4) / +2", 2),
        ("9^9^9^9 + x", math.inf),
        ("1/0 + x", math.inf),
        ("9" * 999, math.inf),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_expressions(text, expected):
    assert parse(text, {"x"})[0](x=3.0) == pytest.approx(expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_has_a_right_gradient(run, name):
    operands = "x, 2*x" if getattr(FUNCTIONS[name], "nin", 1) == 2 else "x"
    status, out, _ = run(f'check "{name}({operands})" x=0.4')
    assert status == 0 and out.startswith("pass")


def test_minimize_prints_the_run_to_ten_digits():
    command = [sys.executable, "-m", "tinygrad_gd", "minimize", "(x + 8)^2", "x=-3", "--lr", "0.01"]
    done = subprocess.run(command, capture_output=True, text=True)
    x, steps = -3.0, 0
    while True:
        change = 0.01 * 2 * (x + 8)
        x, steps = x - change, steps + 1
        if change <= 1e-6:
            break
    status, point, loss = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert (status, point) == (f"converged after {steps} iterations", f"x = {x:#.10g}")
    assert float(loss.removeprefix("loss = ")) == pytest.approx((x + 8) ** 2, rel=1e-8, abs=0)


def test_maximize_takes_a_leading_minus_and_values_after_options(run):
    status, out, _ = run('maximize "-(x-3)^2-(y+1)^2+5" x=0 --json y=pi/2')
    report = json.loads(out)
    assert (status, report["status"]) == (0, "converged")
    assert (report["x"], report["loss"]) == (pytest.approx({"x": 3, "y": -1}), pytest.approx(5))


def test_trace(run):
    lines = run('minimize "x^2" x=1 --lr 0.25 --trace')[1].splitlines()
    assert [line.split() for line in lines[:3]] == [["iteration", "x", "loss"], ["0", "1", "1"], ["1", "0.5", "0.25"]]
    report = json.loads(run('minimize "x^2" x=1 --lr 0.25 --trace --json')[1])
    assert report["trace"][1] == {"iteration": 1, "x": {"x": 0.5}, "loss": 0.25}
    assert len(report["trace"]) == report["iterations"] + 1


def test_a_failed_run_exits_with_1(run):
    status, out, err = run('minimize "x^2" x=1 --lr 1.5')
    assert (status, err) == (1, "") and out.startswith("diverged")
    assert run('minimize "x^2" x=1 --lr 0.001 --max-iters 5')[1].startswith("max_iters after 5 iterations")
    status, out, _ = run('minimize "x^4" x=3 --lr 1e90 --json --trace')
    assert (status, json.loads(out, parse_constant=pytest.fail)["status"]) == (1, "diverged")


def test_variables_may_have_any_name(run):
    status, out, _ = run('minimize "(µ - 1)^2 + (data - 2)^2 + (e - 3)^2 + (self - 4)^2" µ=0 data=0 e=0 self=0 --json')
    assert status == 0 and list(json.loads(out)["x"].values()) == pytest.approx([1, 2, 3, 4])


def test_plot(run, tmp_path):
    pytest.importorskip("matplotlib.pyplot").switch_backend("agg")
    assert run('minimize "x^2" x=1 --plot path.png')[0] == 0
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")


def test_explain(run, tmp_path):
    status, out, _ = run('explain "x*y + sin(x)" x=2 y=3 --draw graph.dot')
    assert (status, out) == (0, f"{tg.explain(lambda x, y: x * y + x.sin(), {'x': 2, 'y': 3})}\n")
    assert "v2 = sin(x)" in (tmp_path / "graph.dot").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot program")
def test_explain_saves_a_page(run, tmp_path):
    assert run('explain "x^2" x=2 --page walk.html')[0] == 0
    assert "<svg" in (tmp_path / "walk.html").read_text("utf-8")


def test_a_missing_dot_is_one_line(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, err = run('explain "x^2" x=2 --draw graph.svg')
    assert status == 1 and "apt install graphviz" in err and err.count("\n") == 1


@pytest.mark.parametrize(
    "line, status, verdict",
    [
        ('"x^3" x=2 --grad "x=3*x^2"', 0, "pass"),
        ('"x^3" x=2 --grad "x=2*x^2"', 1, "fail"),
        ('"x*y + y" x=2 y=3 --grad y=x+1 --grad x=y', 0, "pass"),
        ('"2*x" x=2 --grad x=2', 0, "pass"),
        ('"abs(x)" x=0', 1, "kink"),
    ],
)
def test_check(run, line, status, verdict):
    result = run(f"check {line}")
    assert result[0] == status and result[1].startswith(verdict)


BAD_INPUT = [
    ("minimize 2x x=1", "write `2*x`"),
    ("minimize '2 (x + 1)' x=1", "write `2*(`"),
    ("minimize '(x)(x)' x=1", "write `)*(`"),
    ("minimize 'x(x + 1)' x=1", "write `x*(...)`"),
    ("minimize 'sine(x)' x=1", "unknown function `sine`: try sin"),
    ("minimize 'np.sin(x)' x=1", "write `sin(...)`"),
    ("minimize 'sin(x, x)' x=1", "write `sin(x)`"),
    ("minimize 'sin + x' x=1", "write `sin(x)`"),
    ("minimize 'x + y' x=1", "`y` has no value: give it one after the expression, as in y=1"),
    ("minimize x^2", "`x` has no value"),
    ("minimize x^2 x=1 y=2", "`y` has a value but is not in the expression"),
    ("minimize 1+1", "no variables"),
    ("minimize x^2 x=1 x=2", "given twice"),
    ("minimize x^2 x=abc", "must be a finite number"),
    ("minimize x^2 x=1e999", "must be a finite number"),
    ("minimize x + 1 x=1", "in quotes"),
    ("minimize lambda^2 lambda=1", "reserved"),
    ("minimize '(x + 1' x=1", "brackets"),
    ("minimize 'x +' x=1", "missing"),
    ("minimize '' x=1", "cannot read"),
    ("minimize 'x # + 1' x=1", "'#' cannot"),
    ("minimize x.real x=1", "not allowed"),
    ("minimize 'x if x else True' x=1", "not allowed"),
    ("minimize 'x // 2' x=1", "not allowed"),
    ("minimize '__import__(x)' x=1", "unknown function"),
    ('minimize \'open("made", "w")\' x=1', "cannot be part"),
    (f"minimize {'x+' * 100_000}x x=1", "limit is 2,000"),
    (f"minimize {'x+' * 999}x x=1", "nested"),
    (f"minimize {'(' * 900}x{')' * 900} x=1", "nested"),
    (f"minimize 1{'-' * 1990}x x=1", "nested"),
    ("minimize x^2 x=1 --lr -1", "lr"),
    ("minimize x^2 x=1 --lr fast", "--lr"),
    ("minimize x^2 x=1 --speed 3", "unknown option --speed"),
    ("minimize 'log(x)' x=-1", "start"),
    ("explain x x=1 --draw no/such/folder.gv.txt", ".svg"),
    ("check x*y x=1 y=2 --grad x=y", '--grad "y=..."'),
    ("check x^2 x=1 --grad 2*x", '--grad "x=3*x^2"'),
    ("integrate x", "invalid choice"),
    ("", "--help"),
]


@pytest.mark.parametrize("line, words", BAD_INPUT, ids=[line[:40] for line, _ in BAD_INPUT])
def test_bad_input_gets_one_line_with_the_cause_and_the_fix(run, tmp_path, line, words):
    status, out, err = run(line)
    assert (status, out) == (2, "") and words in err and err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_blame_names_the_operation_and_no_file(run):
    assert "`sqrt` has no finite slope at the input 0. " in run('explain "sqrt(x)" x=0')[1]


@pytest.mark.parametrize("encoding", ["ascii", "cp437", "cp1252"])
def test_a_console_that_lacks_our_symbols_gets_them_as_typed(encoding, monkeypatch):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2))
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    assert main(["explain", "sigmoid(损) * tanh(损)", "损=1"]) == 0 and main(["explain", "x", "x=1", "损=1"]) == 2
    text = out.buffer.getvalue().decode(encoding)
    assert re.search(r"upstream +[*×] +local slope", text) and re.search(r"1 - tanh(\^2|²)\(\\u635f\)", text)
    assert re.search(r"1 - (sigmoid|σ)\(", text) and b"has a value" in err.buffer.getvalue()


def test_explain_shows_forward_mode_on_request(run):
    assert "v1' = y * x' + x * y'" in run('explain "x*y" x=2 y=3 --forward-mode')[1]


def test_a_lone_variable_is_explained(run):
    status, out, _ = run("explain x x=4")
    assert status == 0 and "grad(x)  =  1" in out
