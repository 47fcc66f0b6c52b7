"""The first two derivatives of `scipy.special`'s functions, in the middle and far into the tails, against mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import tinygrad_gd as tg
from tinygrad_gd.ops import special


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 1 else mp.log1p(-mp.ncdf(-x))


def voigt(x, sigma, gamma):
    return erfcx(mp.mpc(gamma, -x) / (sigma * mp.sqrt(2))).real / (sigma * mp.sqrt(2 * mp.pi))


def betainc(a, b, x):
    """By the series with no negative term."""
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)


def stdtr(df, t):
    density = 1 / (mp.sqrt(df) * mp.beta(df / 2, 0.5))
    if abs(t) < 3:
        return 0.5 + t * density * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)
    return (t > 0) - mp.sign(t) * betainc(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2


def lower_gamma(a, x):
    return x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


# ours, the oracle, and the points
CASES = {
    "betaln": (sp.betaln, lambda a, b: mp.log(mp.beta(a, b)), [(0.01, 3), (1e12, 2.5), (1e3, 0.9), (1e3, 1.1)]),
    "beta": (sp.beta, mp.beta, [(0.3, 40), (-0.5, 2.2), (-0.5, 0.5), (-0.5, 0.5 + 2**-30), (1.5, -3.5 + 2**-6)]),
    "poch": (sp.poch, mp.rf, [(1e9, 0.5), (2.5, -1.2), (0, 2.5), (-2, 0.5), (-0.5, 2**-30)]),
    "binom": (sp.binom, mp.binomial, [(50.5, 3.25), (2, 3), (3, -1), (300, 302), (2 + 2**-30, 4)]),
    "rising cubic": (lambda x: sp.poch(x, 3), lambda x: x * (x + 1) * (x + 2), [0, -2, -3, -3 + 1e-7, -50]),
    "beta of a whole number": (lambda b: sp.beta(2, b), lambda b: 1 / (b * (b + 1)), [-3 + 1e-7]),
    "digamma": (sp.digamma, lambda x: mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x), [-2.25, -1e12 - 0.25]),
    "inv_boxcox1p": (sp.inv_boxcox1p, lambda y, p: mp.exp(mp.log1p(p * y) / p), [(-40, 0.005)]),
    "lambertw": (lambda x: sp.lambertw(x).real, mp.lambertw, [-0.36, 0, 1e12]),
    "spence": (sp.spence, lambda x: mp.polylog(2, 1 - x), [1, 0.5]),
    "sine integral": (lambda x: sp.sici(x)[0], mp.si, [0, 1e-6, -30]),
    "expn": (lambda x: sp.expn(1, x), mp.e1, [1e-3, 50]),
    "expn of order 0": (lambda x: sp.expn(0, x), lambda x: mp.exp(-x) / x, [0.5]),
    "legendre": (lambda x: sp.eval_legendre(30, x), lambda x: mp.legendre(30, x), [-1, 0.1, 1]),
    "kv": (sp.kv, mp.besselk, [(0.5, 1e-12), (-2.25, 3), (30.5, 600)]),
    "kve in its order": (sp.kve, lambda v, x: mp.besselk(v, x) * mp.exp(x), [(1.5, 1e6), (100.5, 0.5)]),
    "wofz, real part": (
        lambda x, y: sp.wofz(x + 1j * y).real, lambda x, y: erfcx(mp.mpc(y, -x)).real, [(1e4, -1.5), (6, -5)]
    ),
    "voigt with no cauchy": (lambda x, s: sp.voigt_profile(x, s, 0), lambda x, s: mp.npdf(x, 0, s), [(12, 1)]),
    "pdtr": (lambda m: sp.pdtr(1, m), lambda m: mp.exp(-m) * (1 + m), [0]),
    "rgamma": (sp.rgamma, mp.rgamma, [0, -1, -7, -2.5, 1e-9, 0.5, 100]),
    "zeta": (sp.zeta, mp.zeta, [(1.001, 1), (2.5, 0.01), (30, 20), (3, 1e6)]),
    "riemann": (sp.zeta, mp.zeta, [0.5, 1.5, 20]),
    "log_ndtr": (sp.log_ndtr, log_ndtr, [-1e6, -40, -10.5, -9.5, -1, 0, 3, 12]),
    "ndtri": (sp.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), [1e-12, 0.3, 0.999]),
    "erfinv": (sp.erfinv, mp.erfinv, [-0.999999, 0.2]),
    "erfcinv": (sp.erfcinv, lambda p: mp.erfinv(1 - p), [1e-12, 1.5]),
    "erfcx": (sp.erfcx, erfcx, [-20, 0, 6.9, 7.1, 1e3, 1e8]),
    "dawsn": (sp.dawsn, lambda x: x * mp.hyp1f1(1, 1.5, -x * x), [-1e5, 0.3, 6.9, 7.1]),
    "wofz": (
        lambda x, y: sp.wofz(x + 1j * y).imag, lambda x, y: erfcx(mp.mpc(y, -x)).imag, [(1, 2), (3, -1), (1e4, 5e3)]
    ),
    "voigt": (sp.voigt_profile, voigt, [(0.3, 1, 0.5), (1e4, 1, 0.5), (2, 1e-3, 1), (3, 1, 1e-6)]),
    "exprel": (sp.exprel, lambda x: mp.hyp1f1(1, 2, x), [-1e6, -1, 0, 1e-9, 300]),
    "boxcox": (sp.boxcox, lambda x, p: mp.log(x) * mp.hyp1f1(1, 2, p * mp.log(x)), [(3, 0), (3, 1e-9), (1e-5, -2)]),
    "pseudo_huber": (sp.pseudo_huber, lambda d, r: d * (mp.hypot(d, r) - d), [(1, 100), (2, 0.1)]),
    "j1": (sp.j1, lambda x: mp.besselj(1, x), [0, 1e-6, 30]),
    "y1": (sp.y1, lambda x: mp.bessely(1, x), [1e-6, 30]),
    "i1": (sp.i1, lambda x: mp.besseli(1, x), [0, -2, 500]),
    "k1": (sp.k1, lambda x: mp.besselk(1, x), [1e-6, 500]),
    "jv": (lambda x: sp.jv(2.5, x), lambda x: mp.besselj(2.5, x), [1e-3, 100]),
    "i0e": (sp.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-1e6, -3, 1e-6, 39, 41, 1e12]),
    "ive": (lambda x: sp.ive(7.5, x), lambda x: mp.besseli(7.5, x) * mp.exp(-x), [0.1, 45, 97, 1e7]),
    "kve": (lambda x: sp.kve(2.5, x), lambda x: mp.besselk(2.5, x) * mp.exp(x), [1e-3, 46, 47, 1e7]),
    "gammainc": (
        sp.gammainc, lower_gamma,
        [(1e-3, 1e-9), (1e-3, 0.9), (0.5, 1.4), (0.5, 1.6), (1, 1), (3, 1e-20), (200, 20), (1e4, 9900), (1e4, 10001.5)],
    ),
    "gammaincc": (
        sp.gammaincc, lambda a, x: mp.gammainc(a, x, regularized=True), [(1e-3, 1.1), (2.5, 500), (100.5, 300)]
    ),
    "betainc": (
        sp.betainc, betainc,
        [(2e-3, 1e-3, 0.4), (0.5, 0.7, 1e-12), (2, 3, 0.5), (300, 2, 0.2), (800, 1000, 0.45), (0.01, 500, 3e-3)],
    ),
    "betaincc": (sp.betaincc, lambda a, b, x: betainc(b, a, 1 - x), [(2, 300, 0.7), (0.5, 3, 1 - 2**-30)]),
    "stdtr": (sp.stdtr, stdtr, [(3, 0), (3, 1e-5), (0.5, -2), (4, -1e6), (30, 8), (60, 1.5)]),
    "fdtr": (sp.fdtr, lambda m, n, f: betainc(m / 2, n / 2, m * f / (m * f + n)), [(3, 7, 1e-6), (30, 2, 4)]),
}  # fmt: skip
POINTS = [(name, point) for name, (_, _, points) in CASES.items() for point in points]


@pytest.mark.parametrize("name, point", POINTS)
def test_two_derivatives(name, point):
    ours, oracle, _ = CASES[name]
    point = np.atleast_1d(point).astype(float)
    slope, bend = (derivative(lambda p: ours(*p))(point) for derivative in (tg.grad, tg.hessian))
    units = np.eye(len(point), dtype=int)

    def exact(orders):
        with mp.workdps(25):
            found = float(mp.diff(oracle, [mp.mpf(each) for each in point], orders.tolist()))
        return pytest.approx(found, rel=1e-11 if orders.sum() == 1 else 1e-9, abs=0 if point.all() else 1e-20)

    for i, unit in enumerate(units):
        assert slope[i] == exact(unit)
    for i, j in itertools.combinations_with_replacement(range(len(point)), 2):
        want = exact(units[i] + units[j])
        assert (bend[i, j], bend[j, i]) == (want, want)


def test_the_index_of_ufuncs_is_complete():
    assert sorted(" ".join(special.UFUNCS.values()).split()) == sorted(special.load_rules())


def test_a_third_derivative_in_a_shape():
    third = tg.grad(tg.grad(tg.grad(lambda a: sp.betainc(a, 2 * a, 0.3))))(1.7)
    assert third == pytest.approx(float(mp.diff(lambda a: betainc(a, 2 * a, mp.mpf(0.3)), 1.7, 3)), rel=1e-10)


def test_more_elements_than_are_integrated_at_once():
    x = np.linspace(0.1, 9, 1200)
    slope = tg.grad(lambda a: sp.gammainc(a, x).sum())(np.full(1200, 2.5))
    np.testing.assert_allclose(slope, (sp.gammainc(2.5 + 1e-5, x) - sp.gammainc(2.5 - 1e-5, x)) / 2e-5, rtol=1e-7)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p: sp.gammainc(p[0], np.array([0, np.inf]) / p[1]),
        lambda p: sp.betainc(p[0], p[1], np.array([0.0, 1.0])),
        lambda p: sp.stdtr(p[0], np.array([-np.inf, np.inf]) / p[1]),
        lambda p: sp.rel_entr(0, p),
    ],
)
def test_the_ends_of_a_support_are_flat(loss):
    point = np.array([0.5, 2.0])
    assert not tg.grad(lambda p: loss(p).sum())(point).any()
    assert not tg.hessian(lambda p: loss(p).sum())(point).any()


def test_limits_that_need_their_own_formula():
    assert tg.grad(lambda power: sp.boxcox(0.0, power))(2.0) == 1 / 4
    cauchy = tg.grad(lambda p: p[1] / np.pi / (p[0] ** 2 + p[1] ** 2))(np.array([0.3, 2]))
    np.testing.assert_allclose(tg.grad(lambda p: sp.voigt_profile(p[0], 0, p[1]))(np.array([0.3, 2])), cauchy)
    assert tg.hessian(sp.log_ndtr)(50.0) == 0
    assert tg.grad(lambda delta: sp.pseudo_huber(delta, -3.0))(0.0) == 3
    assert tg.hessian(lambda df: sp.stdtr(df, 1e-200))(3.0) == pytest.approx(0, abs=1e-200)
    assert not tg.hessian(lambda p: sp.powm1(*p))(np.array([0.0, 3.0])).any()


def test_compiled_code_notices_a_zero_of_a_quotient():
    slope = tg.grad(lambda n: sp.binom(n, np.arange(4)).sum())
    compiled = tg.jit(slope, "numpy")
    for n in (5.5, 4.5, 2.0, 1.0, 6.0):
        assert compiled(n) == pytest.approx(1 + (n - 0.5) + (3 * n * n - 6 * n + 2) / 6)


def test_a_slope_that_cannot_be_had_is_loud():
    with pytest.raises(tg.GradientError, match="argument 1 of `iv`"):
        tg.grad(lambda v: sp.iv(v, 2.0))(1.5)
    with pytest.raises(tg.GradientError, match="`kv` of complex"):
        tg.grad(lambda v: sp.kv(v, 2.0 + 1j).real)(1.5)
    with pytest.raises(tg.GradientError, match="`airy` of complex"):
        tg.grad(lambda x: sp.airy(x + 1j)[0].real)(1.5)
    for degree in (-2, 1.5):
        with pytest.raises(tg.GradientError, match="degree"):
            sp.eval_legendre(degree, tg.Value(0.5))
    with pytest.warns(tg.GradientWarning, match="tie or tip of `huber`"):
        tg.hessian(lambda r: sp.huber(1, r))(-1.0)
    with pytest.raises(tg.GradientError, match="`ive` of complex"):
        tg.grad(lambda x: abs(sp.ive(1, x + 1j)))(1.5)
    with pytest.warns(tg.GradientWarning, match="zeta"):
        tg.grad(sp.zeta)(-12.5)
