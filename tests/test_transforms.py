"""grad, jacobian, hessian, the products with vectors, and custom operations."""

import itertools
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize

import tinygrad_gd as tg

DERIVATIVES = {
    "grad": tg.grad,
    "jacobian": tg.jacobian,
    "jvp": lambda f: lambda x: tg.jvp(f, x, 1.0),
    "vjp": lambda f: lambda x: tg.vjp(f, x, 1.0),
    "jit": lambda f: tg.jit(tg.grad(f), backend="numpy"),
}


@pytest.mark.parametrize("names", list(itertools.product(DERIVATIVES, repeat=3)), ids="-".join)
def test_every_nesting_agrees(names):
    f = lambda x: x * np.sin(x)
    for name in names:
        f = DERIVATIVES[name](f)
    for x in (0.5, 2.0):
        result = f(x)
        assert type(result) is np.float64 and result == pytest.approx(-3 * np.sin(x) - x * np.cos(x))


@pytest.mark.parametrize("inner", DERIVATIVES.values())
@pytest.mark.parametrize("outer", DERIVATIVES.values())
def test_levels_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(3.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y * y)(x))(3.0) == 54
    assert outer(lambda x: x * inner(lambda y: x)(2.0))(3.0) == 0


def test_a_tracked_value_from_outside_keeps_its_gradient():
    w = tg.Value(2.0)
    value, slope = tg.value_and_grad(lambda x: w * x**2)(3.0)
    assert w.grad is None
    (value + slope).backward()
    assert w.grad == 15


def test_structures():
    Point = namedtuple("Point", "x y")
    f = lambda p: p["a"] @ p["a"] * p["rest"][0].x + np.sum(p["rest"][1][0])
    gradient = tg.grad(f)({"a": [1, 2], "rest": (Point(3, 4), [np.ones(1), 7.0])})
    assert list(gradient["a"]) == [6, 12] and gradient["rest"] == (Point(5, 0), [1, 0])
    assert tg.grad(lambda x, y, k=1: k * x * y**2, (1, 0))(2, 3, k=2) == (24, 18)
    assert type(tg.grad(lambda x, c: np.sum(x * c), (0, 1))(tg.constant([1]), tg.constant([2.0]))[1]) is np.ndarray
    assert type(tg.grad(lambda x: x * tg.Value(2.0))(1.0)) is np.float64


@pytest.mark.parametrize("inputs, outputs", [(2, 30), (30, 2), (3, 3)])
def test_jacobian_in_either_direction(inputs, outputs):
    A, x = np.random.default_rng(0).normal(size=(outputs, inputs)), np.linspace(-1, 1, inputs)
    passes = []
    identity = tg.primitive(lambda x: x, lambda g, out, x: passes.append(1) or g)
    blocks = tg.jacobian(lambda p: {"y": identity(np.sin(A @ p["x"]) * p["k"])})({"x": x, "k": 2})
    np.testing.assert_allclose(blocks["y"]["x"], 2 * np.cos(A @ x)[:, None] * A)
    np.testing.assert_allclose(blocks["y"]["k"], np.sin(A @ x))
    assert len(passes) <= min(inputs, outputs)


def test_a_rule_that_takes_only_arrays_still_gives_a_tall_jacobian():
    spread = tg.primitive(lambda x: np.full(20, x**2), lambda g, out, x: np.asarray(g).sum() * 2 * x)
    assert list(tg.jacobian(spread)(3.0)) == [6] * 20
    bessel = tg.primitive(scipy.special.j0, lambda g, out, x: -g * scipy.special.j1(x))
    assert tg.jvp(bessel, 1.0, 2.0) == pytest.approx(-2 * scipy.special.j1(1))


def test_hessian_and_its_product():
    x, v = np.linspace(0, 1, 5), np.arange(5.0)
    f = lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    np.testing.assert_allclose(tg.hessian(f)(x), scipy.optimize.rosen_hess(x))
    np.testing.assert_allclose(tg.hvp(f, x, v), scipy.optimize.rosen_hess_prod(x, v))
    g, point = lambda p: p["a"] ** 2 * p["b"], {"a": 3, "b": 5}
    assert tg.hessian(g)(point) == {"a": {"a": 10, "b": 6}, "b": {"a": 6, "b": 0}}
    assert tg.hvp(g, point, {"b": 1, "a": 0}) == {"a": 6, "b": 0}
    assert scipy.optimize.minimize(tg.value_and_grad(f), x, jac=True).x == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "rows, columns, product, widths",
    [(8000, 80, True, [65, 15]), (20_000, 10, False, []), (20_000, 3, True, []), (100_000, 30, True, [20, 10])],
)
def test_on_large_arrays_passes_go_together_only_for_a_product(monkeypatch, rows, columns, product, widths):
    seen, at_once, X = [], tg.batched._at_once, np.cos(np.arange(rows * columns)).reshape(rows, columns)
    monkeypatch.setattr(
        tg.batched, "_at_once", lambda back, seeds: seen.append(seeds.shape[-1]) or at_once(back, seeds)
    )
    scores = lambda w: X @ w if product else sum(w[k] * X[:, k] for k in range(columns))
    np.testing.assert_allclose(tg.hessian(lambda w: np.sum(scores(w) ** 2) / 2)(np.ones(columns)), X.T @ X, atol=1e-6)
    assert seen == widths


def test_results_are_the_callers_own():
    x = np.ones(3)
    for result in (tg.grad(np.sum)(x), tg.vjp(lambda y: y, x, x), tg.jvp(lambda y: y, x, x)):
        result += 1
    assert list(x) == [1, 1, 1]


@pytest.mark.parametrize(
    "bad, error, words",
    [
        (lambda: tg.grad(np.sin)([1, 2]), ValueError, r"scalar.*\(2,\)"),
        (lambda: tg.grad(lambda x: (x, x))(1), ValueError, "tuple"),
        (lambda: tg.grad(lambda x: None)(1), TypeError, "return"),
        (lambda: tg.grad(np.sin, 1)(1), TypeError, "argnums"),
        (lambda: tg.grad(np.add, (0, 0))(1, 2), ValueError, "twice"),
        (lambda: tg.grad(tg.Value(1.0)), TypeError, "backward"),
        (lambda: tg.grad(np.sum)([[1, 2], [3]]), ValueError, "ragged"),
        (lambda: tg.grad(np.sum)("1"), TypeError, "text"),
        (lambda: tg.jvp(np.sin, [1, 2], [1]), ValueError, r"\(2,\)"),
        (lambda: tg.jvp(lambda p: p["a"], {"a": 1}, {"b": 1}), ValueError, "'a'"),
        (
            lambda: tg.grad(tg.primitive(np.sum, lambda g, out, x: np.ones(3)))([1, 2]),
            tg.GradientError,
            r"`sum`.*\(3,\)",
        ),
        (lambda: tg.grad(tg.primitive(np.sum, lambda g, out, x: g))([1, 2]), tg.GradientError, r"`sum`.*\(\)"),
        (lambda: tg.grad(tg.primitive(np.sin, lambda g, out, x: None))(1), tg.GradientError, "None"),
        (lambda: tg.grad(lambda x: tg.primitive(np.add, lambda *a: 1, None)(x, x))(1), tg.GradientError, "no rule"),
    ],
)
def test_bad_input_is_named(bad, error, words):
    with pytest.raises(error, match=words):
        bad()


def test_a_primitive_broadcasts_nests_and_is_sealed():
    shared = np.empty(2)

    def careless(x, k):
        shared[:] = k * x**3
        x[:] = 0
        return shared

    cube = tg.primitive(careless, lambda g, out, x, k: 3 * g * k * x**2, lambda g, out, x, k: g * out / k)
    f = lambda x, k: np.sum(cube(x, k) + cube(2 * x, k))
    by_x, by_k = tg.grad(f, (0, 1))([1, 2], 2)
    assert (list(by_x), by_k) == ([54, 216], 81)
    assert tg.hessian(f)([1, 2], 2).tolist() == [[108, 0], [0, 216]]


def test_a_short_job_imports_nothing_heavy():
    code = "import sys, tinygrad_gd as tg; tg.minimize(lambda x: (x + 8)**2, -3, lr=0.01); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "pandas", "llvmlite", "matplotlib", "graphviz", "tqdm", "dask", "numpy.random"} & set(loaded)


@pytest.mark.parametrize("use", ["np.linalg.det(v)", "np.fft.fft(v)", "np.add.at(v * 1, [0], v[0])", "np.median(v)"])
def test_rarer_operations_load_on_first_use_and_replace_none(use):
    code = f"""
import sys, numpy as np, tinygrad_gd as tg
from tinygrad_gd.engine import dispatch
v = tg.Value(np.eye(2))
np.sum(np.exp(v @ v)[0]).backward()
assert "tinygrad_gd.ops.linalg" not in sys.modules
before = [dict(table) for table in (dispatch.SUPPORTED, dispatch.PARTIAL, dispatch.UNARY, dispatch.METHODS)]
{use}
assert "tinygrad_gd.ops.linalg" in sys.modules
assert before[0].items() < dispatch.SUPPORTED.items()
assert before[1:] == [dispatch.PARTIAL, dispatch.UNARY, dispatch.METHODS]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_matrix_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="2,000,000 x 2,000,000 numbers .32,000.0 GB"):
        tg.hessian(lambda x: np.sum(x**3))(np.ones(2_000_000))
