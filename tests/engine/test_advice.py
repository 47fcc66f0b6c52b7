"""A refusal names the user's line, and the one change that mends it."""

import math
import pickle
import re
import statistics
from importlib import import_module
from math import asin as inverse_sine

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.sparse.linalg
import scipy.special
import scipy.stats

import tinygrad_gd as tg
from tinygrad_gd.engine.advice import IN_OUR_SCIPY
from tinygrad_gd.engine.spellings import ATTRIBUTES

P = np.array([0.3, 0.6])


def store(array, index, new):
    array[index] = new


OUR_NUMPY = "import tinygrad_gd.numpy as np"
REFUSED = [
    (lambda p: math.sin(1) + math.log(abs(p[0])), "`np.log` in place of `math.log`"),
    (lambda p: sum(inverse_sine(x) for x in p), "`np.arcsin` in place of `math.asin`"),
    (lambda p: math.lgamma(p[0]), "`scipy.special.gammaln` in place of `math.lgamma`"),
    (lambda p: float(p[0]), "the Value itself in place of `float(v)`"),
    (lambda p: np.float64(p[0]), "the Value itself in place of `float64(v)`"),
    (lambda p: np.int64(p), "`v.astype(int)`"),
    (lambda p: scipy.sparse.eye_array(2).tocsr().multiply(p), "`A @ (d * w)` for `A.multiply(d) @ w`"),
    (lambda p: scipy.sparse.linalg.spsolve(scipy.sparse.eye_array(2).tocsr(), p), "`np.linalg` on `A.toarray()`"),
    (lambda p: scipy.sparse.diags_array(p), "`A @ (d * w)` for `A.multiply(d) @ w` or `A @ diags(d) @ w`"),
    (lambda p: np.r_[0, p], OUR_NUMPY),
    (lambda p: np.asarray(p), OUR_NUMPY),
    (lambda p: np.full(2, p[0], float), OUR_NUMPY),
    (lambda p: np.fill_diagonal(np.eye(2), p), OUR_NUMPY),
    (lambda p: np.linalg.det([[p[0], 1], [1, p[1]]]), OUR_NUMPY),
    (lambda p: np.arctan([p[0], p[1]]), OUR_NUMPY),
    (lambda p: np.isnan(np.array([p[0], p[1]])), OUR_NUMPY),
    (lambda p: scipy.linalg.cosm(np.diag(p)), "same formula in NumPy in place of SciPy's `cosm`"),
    (lambda p: scipy.stats.poisson.logpmf([1, 2], p[0]), "from tinygrad_gd.scipy import stats"),
    (lambda p: np.array([p[0], p[1]]).astype(float), OUR_NUMPY),
    (lambda p: sum(map(math.log, p)), "NumPy's functions in place of"),
    (lambda p: np.poly1d(p - P), "`np.polyval(c, x)`"),
    (lambda p: np.poly1d([p[0] - P[0], 1]), "`np.polyval(c, x)`"),
    (lambda p: np.polynomial.polynomial.polymul([1, p[0] - P[0]], [1, 2]), "`np.convolve` for a product"),
    (lambda p: np.polynomial.Polynomial(P)(p), "`list(v)`"),
    (lambda p: np.polynomial.legendre.legfit(P, p, 1), "`np.linalg.lstsq`"),
    (lambda p: complex(p[0], p[1]), "`a + 1j * b`"),
    (lambda p: int(p[0]), "`math.trunc(v)`"),
    (lambda p: np.emath.sqrt(p), "`np.sqrt(v + 0j)`"),
    (lambda p: P.clip(p[0], 1), "`np.clip(a, ...)`"),
    (lambda p: np.stack([p, p], dtype=float), "`v.astype(dtype)`"),
    (lambda p: pickle.dumps(p), "`v.data` to save the numbers"),
    (lambda p: scipy.signal.lfilter([1.0], p, P), "a loop in place of `scipy.signal`"),
    (lambda p: scipy.sparse.linalg.splu(scipy.sparse.eye_array(2).tocsc()).solve(p), "in place of `solve`"),
    (lambda p, f=scipy.optimize.rosen: f(p), "in place of SciPy's `rosen`"),
    (lambda p, f=statistics.NormalDist: f(p[0]), "in place of `f`"),
    (lambda p: np.ones(2).dot(p), "`X @ w`"),
    (lambda p: np.polynomial.chebyshev.chebval(0.5, p), "`chebval` from `tinygrad_gd.numpy.polynomial`"),
    (lambda p: np.random.default_rng(0).normal(p[0], 1), "mu + sigma * rng.normal()"),
    (lambda p: scipy.stats.norm(p[0], 1).cdf(0.0), "from tinygrad_gd.scipy import stats"),
    (lambda p: scipy.special.logsumexp([p[0], p[1]]), "from tinygrad_gd.scipy import special"),
    (lambda p: scipy.linalg.cho_solve((np.eye(2), True), p), "from tinygrad_gd.scipy import linalg"),
    (lambda p: scipy.linalg.expm(np.array([[p[0], 0], [0, 1]])), "from tinygrad_gd.scipy import linalg"),
]


@pytest.mark.parametrize("f, words", REFUSED)
def test_the_line_and_the_change(f, words):
    with pytest.raises(tg.GradientError, match=f"^test_advice.py:{f.__code__.co_firstlineno}: .*{re.escape(words)}"):
        tg.grad(f)(P)


@pytest.mark.parametrize("run", [lambda f, x: tg.grad(f)(x), lambda f, x: tg.jvp(f, x, x), tg.explain])
@pytest.mark.parametrize("index", [0, slice(2)])
def test_a_transform_raises_the_cause_of_a_failed_assignment(run, index):
    line = store.__code__.co_firstlineno + 1
    with pytest.raises(tg.GradientError, match=f"^test_advice.py:{line}: .*{OUR_NUMPY}") as caught:
        run(lambda p: store(np.zeros(2), index, p[index]), P)
    assert "store" in [entry.name for entry in caught.traceback]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("index", [0, slice(2)])
def test_an_array_of_integers_is_named_as_the_cause(index):
    with pytest.raises(tg.GradientError, match="dtype=float"):
        tg.grad(lambda p: store(np.arange(2), index, p[index]))(P)


def test_a_refusal_that_was_dealt_with_hides_no_later_error():
    def tried(v):
        with pytest.raises(tg.GradientError):
            float(v)

    with pytest.raises(ValueError, match="broadcast"):
        tg.grad(lambda p: tried(p[0]) or p + np.ones(3))(P)


def test_where_our_numpy_would_not_help_the_advice_is_a_copy():
    def f(p, mended=False):
        import tinygrad_gd.numpy as np

        grid = np.linspace(0, 1, 2)
        grid = np.array(grid) if mended else grid
        grid += p
        return grid.sum()

    with pytest.raises(tg.GradientError, match=r"Use `out = np.array\(out\)`"):
        tg.grad(f)(P)
    assert list(tg.grad(f)(P, mended=True)) == [1, 1]
    with pytest.raises(tg.GradientError, match=r"Use `out = tg.constant\(out\)`"):
        store(np.zeros(2), ..., tg.Value(P))


@pytest.mark.parametrize("part", IN_OUR_SCIPY)
def test_the_advice_knows_what_our_scipy_has(part):
    ours, theirs = import_module(f"tinygrad_gd.scipy.{part}"), getattr(scipy, part)
    replaced = [name for name in theirs.__all__ if getattr(ours, name) is not getattr(theirs, name)]
    assert sorted(replaced) == IN_OUR_SCIPY[part].split()


def test_the_users_own_error_is_left_alone():
    with pytest.raises(ValueError, match="broadcast"):
        tg.grad(lambda p: np.array([p[0], p[1]]) + np.ones(3))(P)


@pytest.mark.parametrize(
    "write, words",
    [
        (lambda v: tg.Value(2.0, label="x"), "`name=`"),
        (lambda v: tg.Value(2.0, requires_grad=True), "tg.constant"),
        (lambda v: tg.Value(2.0, colour=1), "takes no `colour=`"),
        (lambda v: v.sum(dim=0, keepdim=True), "`axis=`.*`keepdims=`"),
        (lambda v: v.detach().max(dim=0), "`axis=`"),
        (lambda v: tg.softmax(v, dim=0), "`axis=`"),
        (lambda v: v.std(unbiased=True), "`ddof=1`"),
        (lambda v: v.sum().backward(retain_graph=True), "leave it out"),
    ],
)
def test_a_keyword_of_another_library_gets_our_spelling(write, words):
    with pytest.raises(TypeError, match=words):
        write(tg.Value(P))


def test_an_attribute_of_another_library_gets_our_spelling():
    v = tg.Value(P)
    with pytest.raises(AttributeError, match="reshape"):
        v.view(2, 1)
    with pytest.raises(AttributeError, match="v.name"):
        v.label = "x"
    assert not any(hasattr(v, name) or name in dir(v) for name in ATTRIBUTES)
