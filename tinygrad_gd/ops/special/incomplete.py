"""The incomplete gamma and beta functions, the distribution functions that are made of them, and their inverses.

Each is the integral of a density up to x, so its slope in x is that density. Its slope in a shape parameter is the
integral of the density times the *score*, the slope of the density's logarithm in that parameter. Higher derivatives
need higher powers of the score. We call these integrals *moments*.

Over the whole line the score averages 0, so a moment may as well start from the far end. We start from the nearer one,
which keeps the digits of a tail.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ...engine.core import Array, Rule
from ...engine.value import refuse_to_drop
from ..define import Operation, elementwise
from .activations import softplus
from .declare import on_vectors, scipys, special
from .gamma import betaln, digamma, digamma_rise, gammaln, polygamma, polygamma_rise
from .logarithms import logit, xlog1py, xlogy

NODES, FIRST_NODE, REACH = 80, -3.6, 50
"""The first node is 1e-17 of a length from the end of the tail, and at the last the density has fallen by e**REACH."""
AT_ONCE = 512
"""So many elements times the nodes fit in the processor's cache."""

Rules = Sequence[Any]
AtNodes = tuple[Array, Array]
_POSITIVE, _UNIT, _LINE = (0, np.inf), (0, 1), (-np.inf, np.inf)


def _mean_over_tail(integrand: Callable[..., AtNodes], length: Array, rate: Array, *inputs: Array) -> Array:
    """The mean of a quantity under a density, by the double-exponential rule of Takahasi and Mori (1974).

    `integrand(distance, *inputs)` gives the density's logarithm and the quantity, at distances into the tail. The
    density first changes over `length`, and in the end falls at `rate`.
    """
    means = np.empty_like(length)
    last = np.log(REACH * (1 + 1 / (rate * length)))
    for first in range(0, len(length), AT_ONCE):
        part = slice(first, first + AT_ONCE)
        t = np.linspace(FIRST_NODE, last[part], NODES)
        squeeze = np.exp(-t)
        distance = length[part] * np.exp(t - squeeze)
        log_density, quantity = integrand(distance, *[each[part] for each in inputs])
        weights = np.exp(log_density) * distance * (1 + squeeze)
        means[part] = (weights * quantity).sum(0) / weights.sum(0)
    return means


def _length(slope: Array, curvature: Array) -> Array:
    """The distance over which a logarithm with this slope and curvature changes by about 1, if that is less than 1."""
    return 1 / np.maximum(abs(slope) + np.sqrt(curvature), 1)


def _power_times_exp(x: Array, exponent: Array, logarithm: Array) -> Array:
    """x**exponent * exp(logarithm). Logarithms keep it from overflowing, but at x = 0 they have no slope."""
    at_zero = x == 0
    if not np.any(at_zero):
        return np.exp(xlogy(exponent, x) + logarithm)
    return x ** np.where(at_zero, exponent, 0) * np.exp(xlogy(exponent, np.where(at_zero, 1, x)) + logarithm)


# The gamma distribution. We integrate over log(x), in which the density is smooth and has one peak.


def gamma_density(a: Array, x: Array) -> Array:
    return _power_times_exp(x, a - 1, -x - gammaln(a))


def _gamma_moment_of_vectors(a: Array, x: Array, power: int) -> Array:
    def integrand(distance: Array, direction: Array, a: Array, x: Array, score: Array) -> AtNodes:
        step = direction * distance
        return a * step - x * np.expm1(step), (score + step) ** power

    is_lower = x < a + 1
    mass = np.where(is_lower, scipys("gammainc")(a, x), -scipys("gammaincc")(a, x))
    if power == 0:
        return mass
    direction, rate = np.where(is_lower, -1, 1), np.where(is_lower, a, x)
    mean = _mean_over_tail(integrand, _length(a - x, x), rate, direction, a, x, np.log(x) - digamma(a))
    return np.where(mass == 0, 0, mass * mean)


def _gamma_moment_by_shape(g: Array, out: Array, a: Array, x: Array, power: int) -> Array:
    slope = _gamma_moment(a, x, power=power + 1)
    if power:
        slope = slope - power * polygamma(a, order=1) * _gamma_moment(a, x, power=power - 1)
    return g * slope


_gamma_moment: Operation = elementwise(
    "gamma_moment",
    on_vectors(_gamma_moment_of_vectors),
    _gamma_moment_by_shape,
    lambda g, out, a, x, power: g * gamma_density(a, x) * (np.log(x) - digamma(a)) ** power,
    reads="x y",
)

_GAMMAINC = (
    lambda g, out, a, x: g * _gamma_moment(a, x, power=1),
    lambda g, out, a, x: g * gamma_density(a, x),
)
_CHDTR = (
    lambda g, out, df, x: g / 2 * _gamma_moment(df / 2, x / 2, power=1),
    lambda g, out, df, x: g / 2 * gamma_density(df / 2, x / 2),
)
_PDTR = None, lambda g, out, k, mean: -g * gamma_density(np.floor(k) + 1, mean)

# The beta distribution. We integrate over u = logit(x), which also keeps the digits of 1 - x.


def beta_density(a: Array, b: Array, x: Array) -> Array:
    at_one = x == 1
    if np.any(at_one):  # mirrored, that is at zero
        a, b, x = np.where(at_one, b, a), np.where(at_one, a, b), np.where(at_one, 1 - x, x)
    return _power_times_exp(x, a - 1, xlog1py(b - 1, -x) - betaln(a, b))


def _beta_scores(a: Array, b: Array, u: Array) -> tuple[Array, Array]:
    return digamma_rise(a, b) - softplus(-u), digamma_rise(b, a) - softplus(u)


def _beta_moment_of_vectors(a: Array, b: Array, u: Array, powers: tuple[int, int]) -> Array:
    def integrand(distance: Array, direction: Array, a: Array, b: Array, u: Array, *rises: Array) -> AtNodes:
        v = u + direction * distance
        bend = np.log1p(np.exp(-abs(v)))
        log_x, log_rest = np.minimum(v, 0) - bend, np.minimum(-v, 0) - bend
        log_density = a * (log_x - log_x[0]) + b * (log_rest - log_rest[0])
        return log_density, (log_x + rises[0]) ** powers[0] * (log_rest + rises[1]) ** powers[1]

    x, rest, is_lower = scipys("expit")(u), scipys("expit")(-u), u < np.log((a + 1) / (b + 1))
    direction, near, far = np.where(is_lower, -1, 1), np.where(is_lower, a, b), np.where(is_lower, b, a)
    mass = -direction * scipys("betainc")(near, far, np.where(is_lower, x, rest))
    if powers == (0, 0):
        return mass
    length = _length(a * rest - b * x, (a + b) * x * rest)
    mean = _mean_over_tail(integrand, length, near, direction, a, b, u, digamma_rise(a, b), digamma_rise(b, a))
    return np.where(mass == 0, 0, mass * mean)


def _beta_moment_by_shape(which: int, g: Array, out: Array, a: Array, b: Array, u: Array, powers: Array) -> Array:
    """One more power of this shape's score, and the change in each score."""
    (m, n), mine, other = powers, (a, b)[which], (b, a)[which]
    slope = _beta_moment(a, b, u, powers=(m, n + 1) if which else (m + 1, n))
    for place, lower in enumerate([(m - 1, n), (m, n - 1)]):
        if powers[place]:
            change = polygamma_rise(mine, other, order=1) if place == which else polygamma(a + b, order=1)
            slope = slope + powers[place] * change * _beta_moment(a, b, u, powers=lower)
    return g * slope


def _density_of_logit(a: Array, b: Array, u: Array) -> Array:
    return np.exp(-a * softplus(-u) - b * softplus(u) - betaln(a, b))


def _beta_moment_by_logit(g: Array, out: Array, a: Array, b: Array, u: Array, powers: tuple[int, int]) -> Array:
    by_a, by_b = _beta_scores(a, b, u)
    return g * _density_of_logit(a, b, u) * by_a ** powers[0] * by_b ** powers[1]


_beta_moment: Operation = elementwise(
    "beta_moment",
    on_vectors(_beta_moment_of_vectors),
    partial(_beta_moment_by_shape, 0),
    partial(_beta_moment_by_shape, 1),
    _beta_moment_by_logit,
)

_BETAINC = (
    lambda g, out, a, b, x: g * _beta_moment(a, b, logit(x), powers=(1, 0)),
    lambda g, out, a, b, x: g * _beta_moment(a, b, logit(x), powers=(0, 1)),
    lambda g, out, a, b, x: g * beta_density(a, b, x),
)


def _f_by_freedom(sign: int, g: Array, out: Array, m: Array, n: Array, f: Array) -> Array:
    """`fdtr(m, n, f)` is `betainc(m / 2, n / 2, x)` at logit(x) = log(m f / n). `sign` is +1 for m, and -1 for n."""
    beta = m / 2, n / 2, np.log(m * f / n)
    freedom, powers = (m, (1, 0)) if sign > 0 else (n, (0, 1))
    return g * (_beta_moment(*beta, powers=powers) / 2 + sign * _density_of_logit(*beta) / freedom)


def _f_density(m: Array, n: Array, f: Array) -> Array:
    return m / n * _power_times_exp(m * f / n, m / 2 - 1, -xlog1py((m + n) / 2, m * f / n) - betaln(m / 2, n / 2))


_FDTR = partial(_f_by_freedom, +1), partial(_f_by_freedom, -1), lambda g, out, m, n, f: g * _f_density(m, n, f)


def _t_density(df: Array, t: Array) -> Array:
    return np.exp(-xlog1py((df + 1) / 2, t * t / df) - betaln(df / 2, 0.5)) / np.sqrt(df)


def _t_by_freedom(g: Array, out: Array, df: Array, t: Array) -> Array:
    """The square of t has an F distribution. That says nothing at t = 0, where the first term of a series serves."""
    is_middle = 1 + t * t == 1
    away = np.sign(t) / 2 * _f_by_freedom(-1, g, out, 1, df, np.where(is_middle, 1, t) ** 2)
    middle = g * t * _t_density(df, 0) * (digamma_rise(df / 2, 0.5) - 1 / df) / 2
    return np.where(is_middle, middle, away)


_STDTR = _t_by_freedom, lambda g, out, df, t: g * _t_density(df, t)

# The noncentral chi-square distribution. Its slope in the noncentrality is a density too, of two more degrees.

LARGEST_EXPONENT = 500
"""`hyp0f1(b, y)` is less than exp(y / b) and about exp(2 sqrt(y)) at most. With this exponent, it is still a float."""


def log_noncentral_factor(x: Array, df: Array, nc: Array) -> Array:
    """The logarithm of the density over that of the central distribution.

    The series keeps its slope at nc = 0, and the scaled Bessel function takes over before the series overflows.
    """
    b, y = np.where(df > 0, df / 2, np.nan), nc * x / 4
    is_small = (y / b < LARGEST_EXPONENT) | (2 * np.sqrt(y) < LARGEST_EXPONENT)
    series = np.log(scipys("hyp0f1")(b, np.where(is_small, y, 0)))
    if np.all(is_small):
        return series - nc / 2
    root = np.sqrt(np.where(is_small, b * b, y))
    scaled = scipys("ive")(b - 1, 2 * root)
    if np.any((scaled == 0) & ~is_small):
        refuse_to_drop(scaled, "a noncentral chi-square of thousands of degrees of freedom", "a normal distribution")
    bessel = gammaln(b) + (1 - b) * np.log(root) + np.log(np.where(scaled > 0, scaled, np.nan)) + 2 * root
    return np.where(is_small, series, bessel) - nc / 2


def noncentral_density(x: Array, df: Array, nc: Array) -> Array:
    return _power_times_exp(x / 2, df / 2 - 1, log_noncentral_factor(x, df, nc) - x / 2 - gammaln(df / 2)) / 2


_CHNDTR = (
    lambda g, out, x, df, nc: g * noncentral_density(x, df, nc),
    None,
    lambda g, out, x, df, nc: -g * noncentral_density(x, df + 2, nc),
)

# From the rules of a distribution function follow those of its complement and of their inverses.


def _negated(rule: Rule, g: Array, out: Array, *inputs: Array) -> Array:
    return rule(-g, out, *inputs)


def _complement(rules: Rules) -> Rules:
    return [rule and partial(_negated, rule) for rule in rules]


def _of_inverse(rules: Rules, position: int, g: Array, out: Array, *inputs: Array) -> Array:
    """The implicit function theorem: p = F(shapes, x) holds as the shapes and p move."""
    *shapes, p = inputs
    by_p = g / rules[-1](1, p, *shapes, out)
    if position == len(shapes):
        return by_p
    return rules[position](np.where((p == 0) | (p == 1), 0, -by_p), p, *shapes, out)  # the support's ends stay put


def _is_settled(rules: Rules, ends: tuple[float, float], out: Array, *inputs: Array) -> Array:
    """The probability is 0 or 1 at an end of the support, and everywhere if a shape of 0 leaves only a point."""
    *shapes, x = inputs
    settled = (x == ends[0]) | (x == ends[1])
    for rule, shape in zip(rules, shapes, strict=False):
        if rule:
            settled = settled | (shape == 0)
    return settled


def _declare(name: str, rules: Rules, ends: tuple[float, float], inverse: str = "") -> None:
    special(name, *rules, absorbs=partial(_is_settled, rules, ends))
    if inverse:
        inverted = [partial(_of_inverse, rules, position) for position in range(len(rules))]
        special(inverse, *inverted, absorbs=partial(_is_settled, rules, _UNIT))


_declare("gammainc", _GAMMAINC, _POSITIVE, "gammaincinv")
_declare("gammaincc", _complement(_GAMMAINC), _POSITIVE, "gammainccinv")
_declare("chdtr", _CHDTR, _POSITIVE)
_declare("chdtrc", _complement(_CHDTR), _POSITIVE, "chdtri")
_declare("pdtr", _PDTR, _POSITIVE)
_declare("pdtrc", _complement(_PDTR), _POSITIVE)
_declare("betainc", _BETAINC, _UNIT, "betaincinv")
_declare("betaincc", _complement(_BETAINC), _UNIT, "betainccinv")
_declare("fdtr", _FDTR, _POSITIVE, "fdtri")
_declare("fdtrc", _complement(_FDTR), _POSITIVE)
_declare("stdtr", _STDTR, _LINE, "stdtrit")
special("chndtr", *_CHNDTR, absorbs=lambda out, x, df, nc: (x == 0) | (x == np.inf))
_chndtrc = elementwise(
    "chndtrc", on_vectors(lambda *args: import_module("scipy.stats").ncx2.sf(*args)), *_complement(_CHNDTR)
)


def chndtrc(x: Array, df: Array, nc: Array) -> Array:
    """1 - chndtr, which `scipy.special` lacks."""
    refuse_to_drop(df, "the degrees of freedom of a noncentral chi-square", "a constant there")
    return _chndtrc(x, df, nc)
