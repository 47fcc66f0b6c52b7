"""The gamma function and its kin."""

import math

import numpy as np

from ...engine.core import Array
from ..define import Operation, elementwise
from .declare import on_vectors, scipys, special


def _polygamma(x: Array, order: int) -> Array:
    if order == 0:
        return scipys("psi")(x)
    return (-1) ** (order + 1) * math.gamma(order + 1) * scipys("_zeta")(order + 1.0, x)


polygamma: Operation = elementwise(
    "polygamma", _polygamma, lambda g, out, x, order: g * polygamma(x, order=order + 1), reads="x"
)
digamma = special("psi", lambda g, out, x: g * polygamma(x, order=1), reads="x", notation="digamma({0})")
gammaln = special("gammaln", lambda g, out, x: g * digamma(x), reads="x")
gamma = special("gamma", lambda g, out, x: g * out * digamma(x), reads="out x")
special("gammasgn", lambda g, out, x: None, reads="")
special("loggamma", lambda g, out, x: g * digamma(x), reads="x")


def _rgamma_rule(g: Array, out: Array, x: Array) -> Array:
    """Where gamma has a pole this is smooth, but `-out * digamma(x)` is 0 * inf. There we reflect x into 1 - x."""
    is_left = x < 0.5
    mirrored, angle = np.where(is_left, 1 - x, x), np.pi * np.where(is_left, x, 0)
    reflected = gamma(np.where(is_left, mirrored, 1)) * (np.cos(angle) - np.sin(angle) * digamma(mirrored) / np.pi)
    return g * np.where(is_left, reflected, -out * digamma(mirrored))


special("rgamma", _rgamma_rule, reads="out x")

SHORT_STEP = 1e-3
"""At this share of x, the difference loses three digits, and two terms of Taylor's series keep twelve."""


def _polygamma_rise(x: Array, step: Array, order: int) -> Array:
    """polygamma(x + step) - polygamma(x)."""
    rise = _polygamma(x + step, order) - _polygamma(x, order)
    is_short = abs(step) < SHORT_STEP * x
    if is_short.any():
        h, middle = step[is_short], (x + step / 2)[is_short]
        rise[is_short] = h * _polygamma(middle, order + 1) + h**3 / 24 * _polygamma(middle, order + 3)
    return rise


polygamma_rise: Operation = elementwise(
    "polygamma_rise",
    on_vectors(_polygamma_rise),
    lambda g, out, x, step, order: g * polygamma_rise(x, step, order=order + 1),
    lambda g, out, x, step, order: g * polygamma(x + step, order=order + 1),
    reads="x y",
)


def digamma_rise(x: Array, step: Array) -> Array:
    """digamma(x + step) - digamma(x), which keeps its digits when x is large."""
    return polygamma_rise(x, step, order=0)


betaln = special(
    "betaln", lambda g, out, a, b: -g * digamma_rise(a, b), lambda g, out, a, b: -g * digamma_rise(b, a), reads="x y"
)
special(
    "beta", lambda g, out, a, b: -g * out * digamma_rise(a, b), lambda g, out, a, b: -g * out * digamma_rise(b, a),
    reads="out x y",
)  # fmt: skip
special(
    "poch", lambda g, out, x, m: g * out * digamma_rise(x, m), lambda g, out, x, m: g * out * digamma(x + m),
    reads="out x y",
)  # fmt: skip
special(
    "binom",
    lambda g, out, n, k: g * out * digamma_rise(n - k + 1, k),
    lambda g, out, n, k: g * out * digamma_rise(k + 1, n - 2 * k),
    reads="out x y",
)
