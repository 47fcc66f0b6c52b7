"""Corners of the functions in `tests/operations/composed.py` that differences cannot judge."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_gd as tg


@pytest.mark.parametrize("x", [0, 1e-200, 1e-9, -1e-4, 0.1, 0.318, 0.319, 0.63, -0.64, 0.95, 1.2, 7.3])
def test_sinc_to_fourth_order_at_and_near_zero(x):
    derivative = np.sinc
    for order in range(1, 5):
        derivative = tg.grad(derivative)
        with mpmath.workdps(300):
            terms = range(order + order % 2, 250, 2)  # of the series, which converges everywhere
            exact = sum(
                (-1) ** (n // 2) * mpmath.pi**n * mpmath.mpf(x) ** (n - order) / (n + 1) / mpmath.factorial(n - order)
                for n in terms
            )
        assert derivative(x) == pytest.approx(float(exact), rel=1e-13, abs=0)


def test_a_running_log_sum_spans_any_range():
    slopes = tg.jacobian(np.logaddexp.accumulate)(np.array([-np.inf, -2000, -2000, 3000, 0]))
    assert_allclose(slopes[1:], [[0, 1, 0, 0, 0], [0, 0.5, 0.5, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 1, 0]])


def test_a_running_maximum_drops_the_losers_and_warns_at_a_tie():
    f = lambda x: np.sum(np.maximum.accumulate(np.sqrt(x)))
    assert_allclose(tg.grad(f)(np.array([1.0, 0.0, 4.0])), [1, 0, 0.25])
    with pytest.warns(tg.GradientWarning, match="tie"):
        tg.hessian(f)(np.ones(2))


@pytest.mark.parametrize("reduce", [np.sum, np.prod, np.mean, np.var, np.std])
def test_what_where_leaves_out_may_be_nan(reduce):
    x = np.array([1.0, -1.0, 4.0])
    with np.errstate(invalid="ignore"):
        slope = tg.grad(lambda x: reduce(np.sqrt(x), where=x > 0))(x)
    assert_allclose(slope, np.insert(tg.grad(lambda x: reduce(np.sqrt(x)))(x[::2]), 1, 0))


@pytest.mark.filterwarnings("error")
def test_a_guarded_division_is_quiet():
    f = lambda x: np.divide(1, x, out=np.zeros_like(x), where=x != 0).sum()
    assert_allclose(tg.grad(f)(np.array([0.0, 2.0])), [0, -0.25])


def test_a_perfect_correlation_keeps_its_curvature():
    x, y = np.array([1.0, 2.0, 4.0]), np.array([2.0, 4.0, 8.0])
    cosine = lambda x: (x - x.mean()) @ (y - y.mean()) / (3 * x.std() * y.std())
    assert_allclose(tg.hessian(lambda x: np.corrcoef(x, y)[0, 1])(x), tg.hessian(cosine)(x), atol=1e-14)


def test_the_groups_of_bincount_stay_an_argument_when_compiled():
    compiled = tg.jit(tg.grad(lambda w, groups: np.sum(np.bincount(groups, w, 5) ** 2)), "numpy")
    compiled(np.ones(3), np.array([0, 1, 4]))
    source = compiled.source
    assert_allclose(compiled(np.ones(3), np.array([2, 2, 0])), [4, 4, 2])
    assert (compiled.mode, compiled.source) == ("replay", source)


@pytest.mark.parametrize(
    "f, words",
    [
        (lambda x: np.histogram(x)[1], "edges"),
        (lambda x: np.polymul(x - x[0], x), "np.convolve"),
        (lambda x: np.insert([1, 2], 1, x), "dtype=float"),
        (lambda x: np.unwrap(x, period=x[0]), "period=1"),
    ],
)
def test_what_would_hide_a_slope_is_refused(f, words):
    with pytest.raises(tg.GradientError, match=words):
        tg.jacobian(f)(np.array([1.0, 2.0]))
