"""A gradient is right, or it says what happened."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.special as sp
import scipy.stats
from numpy import inf, nan

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

HOLED = np.array([[1.0, 2.0], [inf, nan], [3.0, 5.0]])
own_root = tg.primitive(np.sqrt, lambda g, out, x: g / (2 * out), name="own_root")


def overwritten(x):
    roots = np.sqrt(x)
    roots[0] = 1
    return roots.sum()


def swapped(x):
    a = x * 1
    a[0], a[1] = a[1] ** 2, a[0]
    a[1] *= 3
    return a @ [1, 10]


def rows_updated(x):
    a = np.outer(x, x)
    before = a.sum()
    a[0] += x
    a[:, 1] *= 2
    a -= 1
    return a.sum() + before


def changes_its_argument(x):
    x *= 2
    x[0] = 0
    return np.sum(x * x)


# name: (function, point, gradient)
CASES = {
    "where": (lambda x: np.sum(np.where(x > 0, np.log(x), x)), [0, -1, 2], [1, 1, 0.5]),
    "nested where": (lambda x: np.where(x < 5, np.where(x > 0, x**0.5, 2 * x), np.log(x - 5)), -1, 2),
    "where of a quotient": (lambda x: np.where(x == 0, 1, np.sin(x) / x), 0, 0),
    "select": (lambda x: np.select([x < 0, x >= 0], [-x, np.sqrt(x)]), -4, -1),
    "minimum": (lambda x: np.minimum(np.exp(x), 1), 1000, 0),
    "clip": (lambda x: np.sum(np.clip(np.log(x), -5, 5)), [0, 1], [0, 1]),
    "relu": (lambda x: np.sqrt(tg.relu(x)), -1, 0),
    "max": (lambda x: np.max(np.log(x)), [0, 2], [0, 0.5]),
    "root of a max": (lambda x: np.sqrt(np.max(np.append(x, 0))), [-1, -2], [0, 0]),
    "min over an axis": (lambda x: np.sum(np.min(1 / x, axis=0)), [[0, 1], [2, 4]], [[0, 0], [-0.25, -1 / 16]]),
    "sort": (lambda x: np.sort(np.log(x))[-1], [2, 0], [0.5, 0]),
    "median": (lambda x: np.median(np.log(x)), [2, 0, 3], [0.5, 0, 0]),
    "mask": (lambda x: np.sum(np.log(x)[x > 0]), [0, 2], [0, 0.5]),
    "overwritten": (overwritten, [0, 4], [0, 0.25]),
    "triangle": (lambda x: np.sum(np.tril(np.log(x))), [[1, 0], [2, 4]], [[1, 0], [0.5, 0.25]]),
    "trace": (lambda x: np.einsum("ii", np.sqrt(x)), [[1, 0], [-1, 4]], [[0.5, 0], [0, 0.25]]),
    "nan_to_num": (lambda x: np.sum(np.nan_to_num(x * np.log(x))), [0, 1], [0, 1]),
    "nanmean": (lambda w: np.nanmean((w * np.array([1, nan, 3])) ** 2), 1, 10),
    "nanmax": (lambda w: np.nanmax(w * np.array([1, nan, 3])), 1, 3),
    "through a reshape": (lambda x: np.sqrt(x).reshape(2, 1).T[0, 1], [0, 4], [0, 0.25]),
    "through a join": (lambda x: np.concatenate([np.sqrt(x), x])[1:].sum(), [0, 4], [1, 1.25]),
    "through a row sum": (lambda x: np.sqrt(x).sum(1)[0], [[1, 4], [0, -1]], [[0.5, 0.25], [0, 0]]),
    "through a running sum": (lambda x: np.cumsum(np.sqrt(x))[0], [4, 0], [0.25, 0]),
    "through a running product": (lambda x: np.cumprod(x)[1], [2, 3, nan], [3, 2, 0]),
    "through a product": (lambda x: np.prod(x, 1)[0], [[2, 3], [nan, inf]], [[3, 2], [0, 0]]),
    "through a norm": (lambda x: np.linalg.norm(x, axis=1)[0], [[3, 4], [nan, 1]], [[0.6, 0.8], [0, 0]]),
    "through a softmax": (lambda x: tg.log_softmax(x)[0, 0], [[0, 0], [nan, 1]], [[0.5, -0.5], [0, 0]]),
    "through a matrix product": (lambda w: np.sum(np.tanh(HOLED @ w)[::2]), [[0], [0]], [[4], [7]]),
    "through two layers": (lambda w: np.nansum(np.sin(HOLED @ w) @ w[0]), np.zeros((2, 2)), np.zeros((2, 2))),
    "through einsum": (lambda w: np.nansum(np.einsum("ij,j->i", HOLED, w)), [1, 1], [4, 7]),
    "through convolve": (lambda k: np.convolve([1, 2, 3, nan], k, "valid")[:2].sum(), [1, 1], [5, 3]),
    "through a determinant": (lambda x: np.linalg.det(x)[0], [[[2.0]], [[nan]]], [[[1]], [[0]]]),
    "through a custom operation": (lambda x: np.sum(np.where(x > 0, own_root(x), 0)), [-1, 4, 0], [0, 0.25, 0]),
    "through a custom scalar": (lambda x: np.where(x > 0, own_root(x), x), -1, 1),
    "swap": (swapped, [1, 2], [30, 4]),
    "rows updated": (rows_updated, [1, 2], [15, 19]),
    "changes its argument": (changes_its_argument, [1, 2], [0, 16]),
    "hypot at 0": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "p-norm at 0": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "tiny norm": (np.linalg.norm, [3e-200, 4e-200], [0.6, 0.8]),
    "huge norm": (np.linalg.norm, [3e200, 4e200], [0.6, 0.8]),
    "std of equal rows": (lambda x: np.std(x, axis=1).sum(), [[0.1] * 3, [0.7] * 3], np.zeros((2, 3))),
    "perfect rmse": (lambda x: tg.rmse(x, [1, 2]), [1, 2], [0, 0]),
    "zero to a power": (lambda y: 0.0**y, 2, 0),
    "xlogy at 0": (lambda y: sp.xlogy(0, y), 0, 0),
    "unsigned exponents": (lambda x: np.sum(x ** np.arange(3, dtype=np.uint8)), 0.5, 2),
    "rank one determinant": (np.linalg.det, np.ones((3, 3)), np.zeros((3, 3))),
    "rank two determinant": (np.linalg.det, np.diag([2, 3, 0]), np.diag([0, 0, 6])),
    "log-space zeros": (lambda x: tg.logsumexp(tg.logsumexp(x, 1)), [[-inf, -inf], [0, 0]], [[0, 0], [0.5, 0.5]]),
    "masked logits": (lambda x: tg.cross_entropy(x, np.eye(3)[:1]), [[0, 0, -inf]], [[-0.5, 0.5, 0]]),
    "confident logit": (lambda z: tg.binary_cross_entropy(z, 1), 50, -math.exp(-50)),
    "relu at 0": (tg.relu, 0, 0.5),
    "clip at its edge": (lambda x: np.clip(x, 0, 1), 1, 0.5),
    "clip to a point": (lambda x: np.clip(x, 1, 1), 1, 0),
    "three tied minima": (np.min, [1, 1, 2, 1], [1 / 3, 1 / 3, 0, 1 / 3]),
    "tied sort": (lambda x: np.sort(x) @ [1, 2, 4], [5, 1, 5], [3, 1, 3]),
    "tied median": (np.median, [2, 2, 9], [0.5, 0.5, 0]),
    "interp at a knot": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]).sum(), [0, 1, 2, 3], [0.5, 2, 1.5, 0]),
    "object array": (lambda x: np.exp(np.array([x[0], 2 * x[1]])).sum(), [0, 0], [1, 2]),
    "list of Values": (lambda x: np.sum(x * [x[1], 3]), [1, 2], [2, 4]),
    "frame on the left": (lambda w: (pd.DataFrame({"a": [1, 2], "b": [3, 4]}) * w).sum().sum(), [1, 1], [3, 7]),
    "series in a ufunc": (lambda w: np.sum(np.multiply(pd.Series([1.0, 2.0]), w)), 1, 3),
    "series on the right": (lambda w: w @ pd.Series([1.0, 2.0], index=["b", "a"]), [1, 1], [1, 2]),
}

# name: (function, point, Hessian)
SECOND = {
    "a finite slope that is dropped": (lambda x: np.where(x > 0, x**1.5, 0), 0, 0),
    "a dropped row": (lambda w: np.nansum((HOLED @ w) ** 2), [1, 1], [[20, 34], [34, 58]]),
    "a dropped tie": (lambda x: tg.huber(x, 0.0), 0, 1),
    "a singular matrix": (lambda x: np.linalg.det(x.reshape(2, 2)), np.zeros(4), np.fliplr(np.diag([1, -1, -1, 1]))),
    "cumprod at zeros": (lambda x: np.cumprod(x).sum(), [0, 0], [[0, 1], [1, 0]]),
    "equal logaddexp": (lambda x: np.logaddexp(x[0], x[1]), [1, 1], [[0.25, -0.25], [-0.25, 0.25]]),
}


def array(x):
    return np.array(x, float)


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    f, x, want = CASES[name]
    np.testing.assert_allclose(tg.grad(f)(array(x)), want, rtol=1e-12, atol=1e-15 * (np.max(np.abs(want)) == 0))


@pytest.mark.parametrize("name", CASES)
def test_compiled_gradient(name):
    f, x, want = CASES[name]
    compiled = tg.jit(tg.grad(f), backend="numpy")
    for _ in range(3):
        np.testing.assert_allclose(compiled(array(x)), want, rtol=1e-12, atol=1e-15 * (np.max(np.abs(want)) == 0))
    assert compiled.mode == "replay" or "pd." in compiled.reason, compiled.reason


@pytest.mark.parametrize("name", SECOND)
def test_hessian(name):
    f, x, want = SECOND[name]
    np.testing.assert_allclose(tg.hessian(f)(array(x)), want, rtol=1e-12)


def test_dropped_elements_in_large_arrays_and_in_backward():
    x = tg.Value(np.arange(5000.0))
    np.sum(np.where(x > 0, np.log(x + 0) * 2, 0)).backward()
    np.testing.assert_allclose(x.grad, [0, *2 / np.arange(1, 5000)])


def test_one_infinite_slope_leaves_the_rest_of_a_jacobian_alone():
    with pytest.warns(tg.GradientWarning):
        assert tg.jacobian(np.sqrt)(array([0, 4])).tolist() == [[inf, 0], [0, 0.25]]


TAILS = [
    (np.tanh, mpmath.tanh, [20, -300, 1e-9, 2.7]),
    (lambda x: np.tanh(x * np.ones(2))[0], mpmath.tanh, [20, -300, 1e-9, 2.7]),
    (np.expm1, mpmath.expm1, [-40, 1e-20]),
    (np.log1p, mpmath.log1p, [1e-20, 1e100]),
    (tg.sigmoid, mpmath.sigmoid, [40, -40, 600]),
    (tg.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), [-600, 40]),
    (np.arcsinh, mpmath.asinh, [1e100, 1e-9]),
    (np.arccosh, mpmath.acosh, [1e100, 1 + 1e-12]),
    (np.arcsin, mpmath.asin, [1 - 1e-12, 1e-9]),
    (np.arctanh, mpmath.atanh, [1 - 1e-12, 1e-9]),
    (np.arctan, mpmath.atan, [1e50]),
    (lambda x: 1e200 / x, lambda x: mpmath.mpf(1e200) / x, [1e200]),
    (lambda x: 1e-200 / x, lambda x: mpmath.mpf(1e-200) / x, [1e-150]),
    (lambda x: np.hypot(x, 1e200), lambda x: mpmath.hypot(x, 1e200), [2e200]),
    (lambda x: np.arctan2(x, 1e-100), lambda x: mpmath.atan2(x, 1e-100), [2e-100]),
    (sp.erfc, mpmath.erfc, [20, -20]),
    (sp.gammaln, mpmath.loggamma, [1e-9, 1e9]),
    (sp.logit, lambda x: mpmath.log(x / (1 - x)), [1e-100]),
]


@pytest.mark.parametrize("f, exact, x", [(f, exact, x) for f, exact, points in TAILS for x in points])
def test_relative_accuracy_in_the_tails(f, exact, x):
    with mpmath.workdps(700 if f is not sp.gammaln else 150):
        first, second = (
            float(mpmath.diff(exact, mpmath.mpf(x), n, h=mpmath.mpf(x) * mpmath.mpf(10) ** -50)) for n in (1, 2)
        )
    assert tg.grad(f)(x) == pytest.approx(first, rel=1e-12, abs=0)
    assert tg.grad(tg.grad(f))(x) == pytest.approx(second, rel=1e-11, abs=0)


def into_plain(x):
    out = np.zeros(2)
    out[0] = x[0]


def added_to_plain(x):
    out = np.zeros(2)
    out += x


def into_integers(x):
    np.zeros_like(x, dtype=int)[0] = x[0]


UNFOLLOWED_VIEWS = [
    np.diag, np.rot90, np.ravel, lambda a: np.einsum("ji", a), lambda a: np.broadcast_to(a, (2, 2)),
    lambda a: a.T.reshape(4), lambda a: a[:, 0].ravel(), lambda a: np.ascontiguousarray(a.T, like=a),
]  # fmt: skip


def under(view):
    def f(x):
        a = np.outer(x, x)
        seen = view(a)
        a *= 2
        return seen.sum()

    return f


def through(view):
    def f(x):
        a = np.outer(x, x)
        view(a)[0] = 0

    return f


@pytest.mark.parametrize(
    "f, words",
    [
        (lambda x: math.exp(x[0]), "np.exp"),
        (lambda x: int(x[0]), "trunc"),
        (lambda x: np.array([x[0], x[1]], dtype=float), "tinygrad_gd.numpy"),
        (lambda x: np.array([x, x]), "tinygrad_gd.numpy"),
        (lambda x: x.tolist(), "list"),
        (lambda x: tg.Value(x), "detach"),
        (lambda x: np.polydiv(x, x), "polydiv.*primitive"),
        (lambda x: sp.ellipj(x, 0.5), "ellipj"),
        (lambda x: np.exp(x, dtype=np.float32), "dtype="),
        (lambda x: np.ravel(x, "K"), "order='K'"),
        (lambda x: pd.DataFrame(np.eye(2)) @ x, r"tg.constant\(frame\) @ w"),
        (lambda x: np.eye(2).dot(x), "`X @ w` in place of"),
        (lambda x: scipy.stats.norm.logpdf(1, x[0]), "tinygrad_gd.scipy import stats"),
        (lambda x: scipy.integrate.solve_ivp(lambda t, y: -y, (0, 1), x), "Runge-Kutta"),
        (lambda x: sp.logsumexp(x), "tinygrad_gd.scipy import special"),
        (lambda x: scipy.linalg.solve(np.eye(2), x), "tinygrad_gd.scipy import linalg"),
        (lambda x: scipy.optimize.rosen(x), "same formula in NumPy"),
        (lambda x: x * pd.Series([1, 2], ["a", "b"]) + pd.Series([1, 2], ["b", "a"]), "reindex"),
        (lambda x: tg.mse(tg.constant(pd.DataFrame(np.eye(2))) @ x, pd.Series([1, 2], [1, 0])), "reindex"),
        (into_plain, "tinygrad_gd.numpy"),
        (added_to_plain, "tinygrad_gd.numpy"),
        (into_integers, "dtype=float"),
        *[(under(view), "view") for view in UNFOLLOWED_VIEWS],
        *[(through(view), "view") for view in UNFOLLOWED_VIEWS],
        (lambda x: setattr(x, "shape", (2, 1)), "reshape"),
        (lambda x: setattr(x[0], "data", 1.0), "view"),
        (lambda x: np.mean([x[0], x[1]]), "tinygrad_gd.numpy"),
    ],
)
def test_what_would_lose_the_gradient_is_refused(f, words):
    with pytest.raises(tg.GradientError, match=rf"^test_right_or_loud.py:\d+: .*{words}"):
        tg.grad(f)(np.array([1.0, 2.0]))


def test_an_array_leaf_changes_only_under_no_grad():
    w = tg.Value([1.0, 2.0])
    with pytest.raises(tg.GradientError, match="no_grad"):
        w += 1
    with pytest.raises(tg.GradientError, match="no_grad"):
        w[1:] += 1
    assert list(w.data) == [1, 2]


def test_no_write_reaches_an_older_graph_or_is_lost():
    w = tg.Value([1.0, 2.0])
    loss = w @ w
    with tg.no_grad():
        np.add.at(w, [0, 0], 1)
        with pytest.raises(tg.GradientError, match="add.at"):
            np.multiply.at(w, [0], 5)
    loss.backward()
    assert (list(w.data), list(w.grad)) == ([3, 2], [2, 4])
    with pytest.raises(ValueError, match="read-only"):
        w[:1].data[0] = 7


def test_small_integers_do_not_overflow():
    counts = np.array([200, 100], np.uint8)
    assert np.average(tg.constant(counts), weights=counts).item() == pytest.approx(500 / 3)
    assert tg.grad(lambda x: np.interp(x, [0, 1], counts))(0.5) == -100
    assert np.linalg.norm(tg.constant([100_000, 0]), 4).item() == pytest.approx(100_000)
    assert np.mean(tg.constant([2**62] * 4)).item() == 2**62
    assert list(tg.softmax(counts)) == pytest.approx([1, math.exp(-100)])
    assert list(tg.grad(lambda x: sp.xlogy(x, counts).sum())([1, 1])) == pytest.approx(np.log([200, 100]), rel=1e-14)


def test_constants_work_with_any_numpy_function():
    labels = tg.constant([2, 1, 2])
    assert (list(np.unique(labels)), float(labels[0]), list(np.eye(3)[labels][0])) == ([1, 2], 2, [0, 0, 1])


@pytest.mark.parametrize(
    "f, x, words",
    [
        (lambda x: np.exp(x) / (1 + np.exp(x)), 800, r"`exp` gave inf for the input 800.*tg\.sigmoid"),
        (lambda x: np.log(1 + np.exp(x)), 800, r"`exp`.*np\.logaddexp"),
        (lambda x: np.sqrt(np.sum(x**2)), [0, 0], r"`sqrt` has no finite slope at the input 0.*np\.linalg\.norm"),
        (lambda x: np.sum(np.sqrt(x) ** 2), [1, 0], r"`sqrt`.*element \[1\]"),
        (lambda x: np.sum(np.sqrt(x + 0) * 2), np.arange(5000), r"`sqrt`.*element \[0\]"),
        (lambda w: np.sum((w - np.array([1, nan])) ** 2), 1, r"`subtract` gave nan"),
        (lambda x: np.where(x > 0, np.sqrt(x), 0) + np.arccos(x + 1), 0, "`arccos`"),
        (lambda x: np.log(x), -1, "the loss is NaN.*`log`"),
        (lambda x: np.linalg.slogdet(x)[1], np.ones((2, 2)), "slogdet`.*singular"),
    ],
)
def test_blame(f, x, words):
    with pytest.warns(tg.GradientWarning, match=words) as heard:
        tg.grad(f)(array(x))
    message = next(str(each.message) for each in heard if each.category is tg.GradientWarning)
    assert f"test_right_or_loud.py:{f.__code__.co_firstlineno}" in message


@pytest.mark.parametrize(
    "f, x",
    [
        (lambda x: abs(x) ** 2, 0), (lambda x: tg.relu(x) ** 2, 0), (lambda x: np.maximum(x, -x) ** 2, 0),
        (lambda x: np.max(x) * np.min(x), [1, 1]), (lambda x: np.std(x) ** 2, [0.1, 0.1, 0.1]),
        (lambda x: np.hypot(x, 0) ** 2, 0), (lambda x: np.sum(np.sort(x) ** 2), [1, 1]),
        (lambda x: np.linalg.norm(x, 4) ** 2, [0, 0]), (lambda x: np.interp(x, [-1, 0, 1], [1, 0, 1]) ** 2, 0),
    ],
)  # fmt: skip
def test_a_second_derivative_at_a_tie_warns(f, x):
    tg.jvp(f, array(x), array(x) + 1)  # a first derivative does not
    with pytest.warns(tg.GradientWarning, match="tie"):
        tg.hessian(f)(array(x))


def test_a_column_against_a_vector_warns_unless_it_was_made_on_purpose():
    x = tg.Value([1.0, 2.0, 3.0])
    column = np.ones((3, 2)) @ tg.Value(np.ones((2, 1)))
    for accident in (lambda: column - np.ones(3), lambda: x - np.ones((3, 1)), lambda: np.subtract(x, column)):
        with pytest.warns(tg.BroadcastWarning, match=r"\(3, 1\)"):
            accident()
    for meant in (x[:, None], x.reshape(-1, 1), np.expand_dims(x, 1), np.outer(x, x).sum(1, keepdims=True)):
        assert (meant - x).shape == (3, 3)


def test_a_copy_in_another_thread_keeps_the_gradient_and_a_pickle_is_refused():
    kept = []

    def through_a_pool(x, clone):
        kept.append(x * 2)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(pickle.dumps, tg.Value(1.0) * 2).result()  # which has nothing to do with the transform
            return pool.submit(clone, x * 2).result()

    assert tg.grad(through_a_pool)(1.0, copy.deepcopy) == 2
    with pytest.raises(tg.GradientError, match="pool of processes"):
        tg.grad(through_a_pool)(1.0, pickle.dumps)
    assert pickle.loads(pickle.dumps(kept[0])) == 2
