"""The few formulas that we cannot take from SciPy: it has them in C++, or its own would give a wrong slope."""

import math
from typing import Any

import numpy as np
import scipy.special as sc

from ..engine.core import Array
from ..engine.value import detached
from .drop_in import Function
from .pieces import either_formula

# What SciPy takes from Boost


def _beta_pdf(x: Array, a: Array, b: Array) -> Array:
    return np.exp(sc.xlogy(a - 1, x) + sc.xlog1py(b - 1, -x) - sc.betaln(a, b))


def _ncx2_pdf(x: Array, df: Array, nc: Array) -> Array:
    bessel = sc.ive(df / 2 - 1, np.sqrt(x * nc))
    return np.exp(sc.xlogy(df / 4 - 0.5, x / nc) - (np.sqrt(x) - np.sqrt(nc)) ** 2 / 2) * bessel / 2


BOOST = {
    "_beta_pdf": _beta_pdf,
    "_beta_cdf": lambda x, a, b: sc.betainc(a, b, x),
    "_beta_sf": lambda x, a, b: sc.betaincc(a, b, x),
    "_beta_ppf": lambda q, a, b: sc.betaincinv(a, b, q),
    "_binom_pmf": lambda k, n, p: _beta_pdf(p, k + 1.0, n - k + 1.0) / (n + 1.0),
    "_binom_cdf": lambda k, n, p: sc.betaincc(k + 1.0, n - k, p),
    "_binom_sf": lambda k, n, p: sc.betainc(k + 1.0, n - k, p),
    "_cauchy_ppf": lambda q, loc, scale: loc - scale / np.tan(np.pi * q),
    "_cauchy_isf": lambda q, loc, scale: loc + scale / np.tan(np.pi * q),
    "_nbinom_pmf": lambda k, n, p: _beta_pdf(p, n + 1.0, k + 1.0) * n / ((n + k) * (n + k + 1.0)),
    "_nbinom_cdf": lambda k, n, p: sc.betainc(n, k + 1.0, p),
    "_nbinom_sf": lambda k, n, p: sc.betaincc(n, k + 1.0, p),
    "_ncx2_pdf": _ncx2_pdf,
}
BOOST |= {"_binom_pdf": BOOST["_binom_pmf"], "_nbinom_pdf": BOOST["_nbinom_pmf"]}  # their names in SciPy 1.13


def log_normal_mass(a: Array, b: Array) -> Array:
    """log(ndtr(b) - ndtr(a)). An interval in the upper tail is mirrored into the lower, where the digits are."""
    is_upper = a > 0
    low, high = sc.log_ndtr(np.where(is_upper, -b, a)), sc.log_ndtr(np.where(is_upper, -a, b))
    return high + np.log(-np.expm1(low - high))


# At a shape of 0, where many fits start, SciPy takes a formula without the shape. It would have no slope in it.


def _excess(x: Array, c: Array) -> Array:
    """log(1 + c x) / c, which is x at c = 0."""
    return x / sc.exprel(np.log1p(c * x))


def _genpareto_logpdf(x: Array, c: Array) -> Array:
    inside = lambda x, c: -(1 + c) * _excess(x, c)
    at_the_end = lambda x, c: np.where(np.isinf(x), -np.inf, -sc.xlog1py(1 + c, c * x) / c)
    return either_formula((c * x > -1) & np.isfinite(x), (x, c), inside, at_the_end)


def _genextreme_logpdf(x: Array, c: Array) -> Array:
    inside = lambda x, c: (c - 1) * _excess(x, -c) - np.exp(-_excess(x, -c))
    at_an_end = lambda x, c: np.where((c == 1) & (x == 1), 0.0, -np.inf)
    return either_formula((c * x < 1) & np.isfinite(x), (x, c), inside, at_an_end)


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
    "genpareto": {"_logpdf": _genpareto_logpdf, "_logsf": lambda x, c: -_excess(x, c)},
    "genextreme": {
        "_logpdf": _genextreme_logpdf,
        "_loglogcdf": lambda x, c: -_excess(x, -c),
        "_ppf": lambda q, c: -sc.boxcox(-np.log(q), c),
        "_isf": lambda q, c: -sc.boxcox(-np.log1p(-q), c),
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

NEARLY_NORMAL = 1e-3
"""Below this skewness, the slope of SciPy's formula for `pearson3` keeps fewer than five digits."""

NO_SLOPE: dict[str, dict[int, Any]] = {
    "kappa4": {0: lambda h: h == 0, 1: lambda k: k == 0},
    "ncx2": {1: lambda nc: nc == 0},
    "pearson3": {0: lambda skew: abs(skew) < NEARLY_NORMAL},
}
"""By distribution and the position of a shape, where SciPy's formula has no slope in it. These are refused."""
