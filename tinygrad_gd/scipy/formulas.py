"""The few formulas that we cannot take from SciPy: it has them in C++, or its own would give a wrong slope."""

import math
from typing import Any

import numpy as np
import scipy.special as sc

from ..engine.core import Array
from ..engine.value import detached
from ..ops.special.incomplete import beta_density, chndtrc, gamma_density, log_noncentral_factor, noncentral_density
from ..ops.special.logarithms import log1p_over
from .drop_in import Function
from .pieces import either_formula, where_it_holds

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2

# What SciPy takes from Boost


BOOST = {
    "_beta_pdf": lambda x, a, b: beta_density(a, b, x),
    "_beta_cdf": lambda x, a, b: sc.betainc(a, b, x),
    "_beta_sf": lambda x, a, b: sc.betaincc(a, b, x),
    "_beta_ppf": lambda q, a, b: sc.betaincinv(a, b, q),
    "_beta_isf": lambda q, a, b: sc.betainccinv(a, b, q),
    "_binom_pmf": lambda k, n, p: beta_density(k + 1.0, n - k + 1.0, p) / (n + 1.0),
    "_binom_cdf": lambda k, n, p: sc.betaincc(k + 1.0, n - k, p),
    "_binom_sf": lambda k, n, p: sc.betainc(k + 1.0, n - k, p),
    "_cauchy_ppf": lambda q, loc, scale: loc - scale / np.tan(np.pi * q),
    "_cauchy_isf": lambda q, loc, scale: loc + scale / np.tan(np.pi * q),
    "_nbinom_pmf": lambda k, n, p: beta_density(n + 1.0, k + 1.0, p) * n / ((n + k) * (n + k + 1.0)),
    "_nbinom_cdf": lambda k, n, p: sc.betainc(n, k + 1.0, p),
    "_nbinom_sf": lambda k, n, p: sc.betaincc(n, k + 1.0, p),
    "_ncx2_pdf": noncentral_density,
    "_ncx2_cdf": sc.chndtr,
    "_ncx2_sf": chndtrc,
}
BOOST |= {"_binom_pdf": BOOST["_binom_pmf"], "_nbinom_pdf": BOOST["_nbinom_pmf"]}  # their names in SciPy 1.13


# What it has in Cython


def _log_kv(v: Array, x: Array) -> Array:
    return np.log(sc.kve(v, x)) - x


def _geninvgauss_logpdf(x: Array, p: Array, b: Array) -> Array:
    kernel = lambda x, p, b: (p - 1) * np.log(x) - b * (x + 1 / x) / 2
    return where_it_holds(x > 0, kernel, (x, p, b), lambda: -np.inf) - math.log(2) - _log_kv(p, b)


def _genhyperbolic_logpdf(x: Array, p: Array, a: Array, b: Array) -> Array:
    root, distance = np.sqrt((a - b) * (a + b)), np.hypot(1, x)
    constant = p * np.log(root) - LOG_ROOT_2_PI - _log_kv(p, root)
    return constant + b * x + (p - 0.5) * np.log(distance / a) + _log_kv(p - 0.5, a * distance)


def log_normal_mass(a: Array, b: Array) -> Array:
    """log(ndtr(b) - ndtr(a)). An interval in the upper tail is mirrored into the lower, where the digits are."""
    is_upper = a > 0
    low, high = sc.log_ndtr(np.where(is_upper, -b, a)), sc.log_ndtr(np.where(is_upper, -a, b))
    return high + np.log(-np.expm1(low - high))


# At a shape of 0, where many fits start, SciPy takes a formula without the shape. It would have no slope in it.


def _genpareto_logpdf(x: Array, c: Array) -> Array:
    inside = lambda x, c: -(1 + c) * log1p_over(x, c)
    at_the_end = lambda x, c: np.where(np.isinf(x), -np.inf, -sc.xlog1py(1 + c, c * x) / c)
    return either_formula((c * x > -1) & np.isfinite(x), (x, c), inside, at_the_end)


def _genextreme_logpdf(x: Array, c: Array) -> Array:
    inside = lambda x, c: (c - 1) * log1p_over(x, -c) - np.exp(-log1p_over(x, -c))
    at_an_end = lambda x, c: np.where((c == 1) & (x == 1), x - 1, -np.inf)
    return either_formula((c * x < 1) & np.isfinite(x), (x, c), inside, at_an_end)


def _kappa4_logcdf(x: Array, h: Array, k: Array) -> Array:
    return -log1p_over(np.exp(-log1p_over(x, -k)), -h)


def _kappa4_logpdf(x: Array, h: Array, k: Array) -> Array:
    return _multiple(k - 1, log1p_over(x, -k)) + _multiple(1 - h, _kappa4_logcdf(x, h, k))


def _multiple(factor: Array, logarithm: Array) -> Array:
    """0 times the logarithm of 0 is 0, at an end of the support."""
    return factor * np.where((factor == 0) & np.isinf(logarithm), 0, logarithm)


def _ncx2_logpdf(x: Array, df: Array, nc: Array) -> Array:
    return sc.xlogy(df / 2 - 1, x / 2) - x / 2 - sc.gammaln(df / 2) - math.log(2) + log_noncentral_factor(x, df, nc)


# `pearson3` is a gamma distribution of shape 1 / s**2, where s is half the skewness. It tends to the normal one.

SLIGHT_SKEW = 0.2
"""Below this, three terms of Stirling's series are exact, and the terms of the gamma's density begin to cancel."""
NO_SKEW = 1.6e-5
"""Below this, SciPy takes the normal distribution."""


def _pearson3_logpdf(x: Array, skew: Array) -> Array:
    def by_stirling(x: Array, s: Array) -> Array:
        excess, remainder = log1p_over(x, s), s**2 / 12 - s**6 / 360 + s**10 / 1260
        return -(excess**2) / 2 * sc.hyp1f1(1, 3, s * excess) - s * excess - remainder - LOG_ROOT_2_PI

    def as_gamma(x: Array, s: Array) -> Array:
        shape, z = 1 / s**2, (1 + s * x) / s**2
        return np.where(z < 0, -np.inf, sc.xlogy(shape - 1, z) - z - sc.gammaln(shape) - np.log(abs(s)))

    return either_formula((abs(skew) < SLIGHT_SKEW) & (skew * x > -2), (x, skew / 2), by_stirling, as_gamma)


def _pearson3_cdf(x: Array, skew: Array) -> Array:
    def as_gamma(x: Array, s: Array) -> Array:
        z = (1 + s * x) / s**2
        return either_formula(s > 0, (1 / s**2, np.where(z > 0, z, 0)), sc.gammainc, sc.gammaincc)

    return where_it_holds(abs(skew) >= NO_SKEW, as_gamma, (x, skew / 2), lambda: sc.ndtr(x))


# At a shape on the edge of its domain, or at a join, SciPy's formula has the right value but not the right slope.


def _triang_rises(x: Array, c: Array) -> Array:
    return (x < c) | (c == 1)


def _triang_pdf(x: Array, c: Array) -> Array:
    return either_formula(_triang_rises(x, c), (x, c), lambda x, c: 2 * x / c, lambda x, c: 2 * (1 - x) / (1 - c))


def _triang_cdf(x: Array, c: Array) -> Array:
    rising, falling = lambda x, c: x * x / c, lambda x, c: (x * (2 - x) - c) / (1 - c)
    return either_formula(_triang_rises(x, c), (x, c), rising, falling)


def _burr_pdf(x: Array, c: Array, d: Array) -> Array:
    """Each form keeps its power of x below 1."""
    below = lambda x, c, d: x ** (c * d - 1) / (1 + x**c) ** (d + 1)
    above = lambda x, c, d: x ** (-1.0 - c) / (1 + x ** (-1.0 * c)) ** (d + 1)
    return c * d * either_formula(x < 1, (x, c, d), below, above)


def i0e_from_the_right(x: Array) -> Array:
    """`i0e` has a corner at 0. For a shape that cannot be negative, only the right side of it counts."""
    if not np.any(x == 0):
        return sc.i0e(x)
    return either_formula(x == 0, [x], lambda x: sc.i0(x) * np.exp(-x), sc.i0e)


def _wrapped_angle(x: Array, c: Array) -> Array:
    """2 pi times the distribution function of `wrapcauchy`, with no tangent that is infinite halfway. -c inverts it."""
    return x + 2 * np.arctan2(c * np.sin(x), 1 - c * np.cos(x))


SKEW_NORMAL_TAIL = 1e-6
"""In the short tail, a probability below this is the difference of two that agree in six digits or more."""


def _skewnorm_cdf(x: Array, a: Array) -> Array:
    normal = sc.ndtr(x)
    p = normal - 2 * sc.owens_t(x, a)
    if np.any(p < SKEW_NORMAL_TAIL * normal):
        raise NotImplementedError(" far in its short tail, where SciPy integrates numerically")
    return p


# SciPy joins the halves of these symmetric distributions by sign(x) or abs(x), which lose the slope at the centre.


def _mirrored(beyond: Function, density_at_0: Function) -> dict[str, Function]:
    """The hooks of a distribution whose absolute value exceeds `r` with the probability `beyond(r, shape)`."""

    def tangent(x: Array, shape: Array) -> Array:
        return 0.5 + x * density_at_0(shape)

    def halves(x: Array, shape: Array) -> Array:
        tail = beyond(abs(x), shape) / 2
        return np.where(x > 0, 1 - tail, tail)

    def cdf(x: Array, shape: Array) -> Array:
        has_a_tangent = (x == 0) & np.isfinite(density_at_0(detached(shape)))
        return either_formula(has_a_tangent, (x, shape), tangent, halves)

    return {"_cdf": cdf, "_sf": lambda x, shape: cdf(-x, shape)}


def _double_density_at_0(shape: Array) -> Array:
    """Of `dgamma` and `dweibull`, which at a shape of 1 are Laplace's distribution."""
    return np.select([shape > 1, shape == 1], [0.0, 0.5], np.inf)


def _gennorm_density_at_0(beta: Array) -> Array:
    return sc.rgamma(1 + 1 / beta) / 2


def _gennorm_ppf(q: Array, beta: Array) -> Array:
    tangent = lambda q, beta: (q - 0.5) / _gennorm_density_at_0(beta)
    halves = lambda q, beta: np.sign(q - 0.5) * sc.gammainccinv(1 / beta, 2 * np.minimum(q, 1 - q)) ** (1 / beta)
    return either_formula(q == 0.5, (q, beta), tangent, halves)


HOOKS: dict[str, dict[str, Any]] = {
    "genpareto": {"_logpdf": _genpareto_logpdf, "_logsf": lambda x, c: -log1p_over(x, c)},
    "genextreme": {
        "_logpdf": _genextreme_logpdf,
        "_loglogcdf": lambda x, c: -log1p_over(x, -c),
        "_ppf": lambda q, c: -sc.boxcox(-np.log(q), c),
        "_isf": lambda q, c: -sc.boxcox(-np.log1p(-q), c),
    },
    "kappa4": {
        "_logpdf": _kappa4_logpdf,
        "_logcdf": _kappa4_logcdf,
        "_ppf": lambda q, h, k: -sc.boxcox(-sc.boxcox(q, h), k),
    },
    "ncx2": {"_logpdf": _ncx2_logpdf, "_pdf": noncentral_density, "_cdf": sc.chndtr, "_sf": chndtrc},
    "pearson3": {
        "_logpdf": _pearson3_logpdf,
        "_pdf": lambda x, skew: np.exp(_pearson3_logpdf(x, skew)),
        "_cdf": _pearson3_cdf,
        "_sf": lambda x, skew: _pearson3_cdf(-x, -skew),
    },
    # The mean and variance, which some versions of SciPy take from Boost
    "beta": {"_stats": lambda a, b: (a / (a + b), a * b / (a + b) ** 2 / (a + b + 1))},
    "binom": {"_stats": lambda n, p, moments="mv": (n * p, n * p * (1 - p))},
    "nbinom": {"_stats": lambda n, p: (n * (1 - p) / p, n * (1 - p) / p**2)},
    # Cython's
    "geninvgauss": {"_logpdf": _geninvgauss_logpdf},
    "genhyperbolic": {"_logpdf": _genhyperbolic_logpdf, "_pdf": lambda *inputs: np.exp(_genhyperbolic_logpdf(*inputs))},
    # SciPy has these as exp(logarithm), which has no slope where they are 0.
    "gamma": {"_pdf": lambda x, a: gamma_density(a, x)},
    "chi2": {"_pdf": lambda x, df: gamma_density(df / 2, x / 2) / 2},
    "poisson": {"_pmf": lambda k, mu: gamma_density(k + 1.0, mu)},
    # At an edge or a join
    "burr": {"_pdf": _burr_pdf},
    "triang": {"_pdf": _triang_pdf, "_cdf": _triang_cdf},
    "wrapcauchy": {
        "_cdf": lambda x, c: _wrapped_angle(x, c) / (2 * np.pi),
        "_ppf": lambda q, c: _wrapped_angle(2 * np.pi * q, -c),
    },
    # SciPy writes these three with abs(x), which has a corner at the mode where they have none.
    "cauchy": {"_logpdf": lambda x: -math.log(math.pi) - 2 * np.log(np.hypot(1, x))},
    "logistic": {"_logpdf": lambda x: sc.log_expit(x) + sc.log_expit(-x)},
    "genlogistic": {"_logpdf": lambda x, c: np.log(c) + c * sc.log_expit(x) + sc.log_expit(-x)},
    "dgamma": _mirrored(lambda r, a: sc.gammaincc(a, r), _double_density_at_0),
    "dweibull": _mirrored(lambda r, c: np.exp(-(r**c)), _double_density_at_0),
    "gennorm": _mirrored(lambda r, beta: sc.gammaincc(1 / beta, r**beta), _gennorm_density_at_0)
    | {"_ppf": _gennorm_ppf},
    "skewnorm": {
        "_pdf": lambda x, a: math.sqrt(2 / math.pi) * np.exp(-x * x / 2) * sc.ndtr(a * x),
        "_logpdf": lambda x, a: math.log(2 / math.pi) / 2 - x * x / 2 + sc.log_ndtr(a * x),
        "_cdf": _skewnorm_cdf,
    },
}
"""By distribution, the hooks that take the place of SciPy's."""

NEARLY_NORMAL = 0.05
"""Below this skewness, the curvature in it of the probabilities of `pearson3` keeps about three digits at most."""

NO_SLOPE: dict[str, Function] = {
    "ncx2": lambda method, df, nc: method in ("ppf", "isf") and nc == 0,
    "pearson3": lambda method, skew: not method.endswith("pdf") and abs(skew) < NEARLY_NORMAL,
}
"""By distribution, where a method's formula has no slope in a shape. That is refused."""
