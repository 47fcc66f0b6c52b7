"""Distributions at their joins, at the ends of their supports, and at the edges of their shapes' domains."""

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import tinygrad_gd as tg
from tinygrad_gd.scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning", "error::tinygrad_gd.GradientWarning")


@pytest.mark.parametrize(
    "name, shapes, x, methods",
    [
        ("laplace", [], 0, "pdf cdf sf logcdf logsf"),
        ("laplace", [], 0.5, "ppf isf"),
        ("laplace_asymmetric", [2], 0, "pdf logpdf cdf logsf"),
        ("loglaplace", [3], 1, "logpdf cdf"),
        ("triang", [0.25], 0.25, "logpdf cdf ppf"),
        ("trapezoid", [0.25, 0.75], 0.75, "pdf sf"),
        ("dgamma", [2], 0, "cdf"),
        ("dweibull", [1], 0, "sf"),
        ("gennorm", [1], 0, "cdf"),
        ("crystalball", [2, 3], -2, "pdf logpdf"),
        ("skewcauchy", [0.5], 0, "logpdf"),
        ("pearson3", [2], -1, "cdf"),
        ("expon", [], 0, "cdf logsf"),
        ("uniform", [], 1, "cdf"),
        ("rayleigh", [], 0, "pdf cdf"),
        ("maxwell", [], 0, "pdf"),
        ("weibull_max", [2], 0, "sf"),
        ("truncnorm", [-1, 2], 2, "cdf"),
    ],
)
def test_a_second_derivative_at_a_corner_warns(name, shapes, x, methods):
    for method in methods.split():
        ours, theirs = (getattr(getattr(module, name)(*shapes), method) for module in (stats, scipy.stats))
        value, slope = tg.value_and_grad(ours)(float(x))
        sides = np.diff(theirs([x - 1e-7, x, x + 1e-7])) / 1e-7
        assert value == pytest.approx(theirs(x)) and min(sides) - 1e-5 < slope < max(sides) + 1e-5
        with pytest.warns(tg.GradientWarning, match="tie or tip.*test_corners.py"):
            tg.hessian(ours)(float(x))


def test_a_corner_that_a_shape_moves():
    with pytest.warns(tg.GradientWarning, match="tie or tip"):
        tg.hessian(lambda c: stats.triang.cdf(0.25, c))(0.25)


def from_the_right(f, x, h=1e-3):
    """The slope and curvature of the quartic through five points."""
    coefficients = np.polyfit(np.arange(5), [f(x + h * step) for step in range(5)], 4)
    return coefficients[-2] / h, 2 * coefficients[-3] / h**2


@pytest.mark.parametrize(
    "call, point",
    [
        # The data holds these corners in place, or they are none.
        (lambda s, p: s.expon.cdf([0, 1], scale=p), 2),
        (lambda s, p: s.gamma.sf([0, 1], p, scale=p), 2),
        (lambda s, p: s.laplace_asymmetric.logpdf([0, 1], p, scale=p), 2),
        (lambda s, p: s.laplace.ppf(0.5, p, p), 2),
        (lambda s, p: s.truncnorm.cdf([0, 1, 3], (0 - p) / 2, (3 - p) / 2, p, 2), 0.7),
        (lambda s, p: s.crystalball.cdf(p, 2, 3), -2),
        (lambda s, p: s.dgamma.cdf(p, 3), 0),
        (lambda s, p: s.gamma.pdf(p, 6) + s.maxwell.cdf(p) + s.lognorm.pdf(p, 0.5) + s.weibull_max.cdf(-p, 3), 0),
        (lambda s, p: s.wrapcauchy.cdf(p, 0.3), np.pi),
        (lambda s, p: s.wrapcauchy.ppf(p, 0.1), 0.5),
        (lambda s, p: s.genextreme.logpdf(-p, 1), -1),
        # A shape at the edge of its domain
        (lambda s, p: s.vonmises.logpdf([0.3, 2], p), 0),
        (lambda s, p: s.rice.logpdf(0.5, p) + s.rice.cdf(0.5, p), 0),
        (lambda s, p: s.triang.logpdf(0.5, p) + s.triang.cdf(0.25, 1 - p), 0),
        (lambda s, p: s.poisson.pmf([0, 1, 2], p) * [1, 2, 4] + s.poisson.cdf(1, p), 0),
        (lambda s, p: s.binom.pmf([1, 2, 4], 5, p) + s.binom.pmf(4, 5, 1 - p) + s.binom.cdf(1, 5, p), 0),
        (lambda s, p: s.nbinom.pmf(1, 5, 1 - p), 0),
        (lambda s, p: s.ncx2.logpdf(2, 3, p) + s.ncx2.pdf(1, 3, p) + s.ncx2.logsf(1, 3, p), 0),
        (lambda s, p: s.kappa4.logpdf(0.5, p, 0.2) + s.kappa4.cdf(0.5, 0.2, p) + s.kappa4.ppf(0.3, p, p), 0),
        (lambda s, p: s.kappa4.logpdf([0, 1], 1, 0, scale=p), 2),
    ],
)
def test_right_and_quiet(call, point):
    ours, theirs = (lambda p, module=module: np.sum(call(module, p)) for module in (stats, scipy.stats))
    value, slope = tg.value_and_grad(ours)(float(point))
    assert value == pytest.approx(theirs(point))
    assert_allclose([slope, tg.hessian(ours)(float(point))], from_the_right(theirs, point), rtol=1e-4, atol=1e-4)


def test_the_slope_of_a_density_where_it_starts():
    assert tg.grad(lambda x: stats.fisk.pdf(x, 1))(0.0) == -2
    assert tg.grad(lambda delay: stats.gamma.pdf(0, 6, delay) + stats.chi2.pdf(0, 6, delay))(0.0) == 0


def pearson3(x, skew):
    shape = 4 / skew**2
    z = shape * (1 + skew * x / 2)
    return (shape - 1) * mp.log(z) - z - mp.loggamma(shape) + mp.log(shape) / 2


def skellam(k, a, b):
    return k * mp.log(a / b) / 2 - a - b + mp.log(mp.besseli(k, 2 * mp.sqrt(a * b)))


@pytest.mark.parametrize(
    "ours, oracle, points",
    [
        (lambda s: stats.pearson3.logpdf(0.7, s), lambda s: pearson3(mp.mpf(0.7), s), [1e-6, -0.01, 0.19, 0.21, -1]),
        (lambda b: stats.skellam.logpmf(3, 2, b), lambda b: skellam(3, 2, b), [1e-5, 1]),
        (lambda b: stats.skellam.logpmf(1000, 1200, b), lambda b: skellam(1000, 1200, b), [200]),
        (lambda b: stats.skellam.logpmf(5, 300, b), lambda b: skellam(5, 300, b), [300]),
    ],
)
def test_the_digits_are_kept_near_a_limit(ours, oracle, points):
    for point in map(float, points):
        with mp.workdps(40):
            want = [float(each) for each in mp.diffs(oracle, mp.mpf(point), 2)]
        assert_allclose([*tg.value_and_grad(ours)(point), tg.hessian(ours)(point)], want, rtol=1e-8)


def test_pearson3_with_no_skew_is_normal_and_leans_as_edgeworth_says():
    x = 0.7
    assert tg.grad(lambda skew: stats.pearson3.logpdf(x, skew))(0.0) == pytest.approx((x**3 - 3 * x) / 6)
    assert tg.grad(lambda x: stats.pearson3.cdf(x, 0))(x) == pytest.approx(scipy.stats.norm.pdf(x))


def test_compiled_code_notices_a_corner():
    curvature = tg.jit(tg.hessian(lambda loc: stats.laplace.cdf(np.array([0.0, 1.0]), loc).sum()), "numpy")
    for loc in (0.25, 0.5, 0.75):
        assert curvature(loc) == pytest.approx((np.exp(-loc) - np.exp(loc - 1)) / 2)
    with pytest.warns(tg.GradientWarning, match="tie or tip"):
        curvature(1.0)
