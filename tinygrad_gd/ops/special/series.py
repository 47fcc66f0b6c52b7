"""Hurwitz's zeta function, the sum of (q + k)**-s over k = 0, 1, ..., and the hypergeometric series."""

import math

import numpy as np

from ...engine.core import Array
from ..define import Operation, elementwise
from .declare import on_vectors, scipys, special

TERMS, CORRECTIONS = 12, 8
"""With so many terms added up, and so many corrections for the rest, the error is below a float's rounding."""
LOWEST_EXPONENT = -3
"""Below this the terms grow, and cancel to fewer than ten digits, so the slope is given as NaN."""


def _zeta_by_exponent(s: Array, q: Array, order: int) -> Array:
    """A derivative in s, by the Euler-Maclaurin formula (Johansson 2015)."""
    total = sum((-np.log(q + k)) ** order * (q + k) ** -s for k in range(TERMS))
    end = q + TERMS
    for taken in range(order + 1):  # Leibniz's rule for the rest of the sum, which is end**-s times a factor
        power = (-np.log(end)) ** (order - taken) * end**-s
        total = total + math.comb(order, taken) * power * _factor_of_the_rest(s, end, taken)
    return np.where(s < LOWEST_EXPONENT, np.nan, total)


def _factor_of_the_rest(s: Array, end: Array, order: int) -> Array:
    """A derivative in s of: the integral, half the first term, and the corrections by Bernoulli's numbers."""
    bernoulli = scipys("bernoulli")(2 * CORRECTIONS)
    factor = end * math.factorial(order) * (-1) ** order / (s - 1) ** (order + 1) + (order == 0) / 2
    for n in range(2, 2 * CORRECTIONS + 1, 2):
        rising = np.polyder(np.poly(-np.arange(n - 1.0)), order)  # s (s + 1) ... (s + n - 2)
        factor += bernoulli[n] / math.factorial(n) * np.polyval(rising, s) / end ** (n - 1)
    return factor


def _by_offset(g: Array, out: Array, s: Array, q: Array, order: int = 0) -> Array:
    if order == 0:
        return -g * s * _hurwitz(s + 1, q)
    return -g * (s * _derivative(s + 1, q, order=order) + order * _derivative(s + 1, q, order=order - 1))


def _by_exponent(g: Array, out: Array, s: Array, q: Array = 1, order: int = 0) -> Array:
    return g * _derivative(s, q, order=order + 1)


_derivative: Operation = elementwise("zeta_derivative", on_vectors(_zeta_by_exponent), _by_exponent, _by_offset)
_hurwitz: Operation = special("_zeta", _by_exponent, _by_offset)
special("_riemann_zeta", _by_exponent)

_hyp0f1: Operation = special("hyp0f1", None, lambda g, out, b, x: g / b * _hyp0f1(b + 1, x))
hyp1f1: Operation = special("hyp1f1", None, None, lambda g, out, a, b, x: g * a / b * hyp1f1(a + 1, b + 1, x))
_hyperu: Operation = special("hyperu", None, None, lambda g, out, a, b, x: -g * a * _hyperu(a + 1, b + 1, x))
_hyp2f1: Operation = special(
    "hyp2f1", None, None, None, lambda g, out, a, b, c, x: g * a * b / c * _hyp2f1(a + 1, b + 1, c + 1, x)
)

# The complete elliptic integrals are such series too. Their usual slopes are 0 / 0 at m = 0.
special("ellipk", lambda g, out, m: g * np.pi / 8 * _hyp2f1(1.5, 1.5, 2, m), reads="x")
special("ellipe", lambda g, out, m: -g * np.pi / 8 * _hyp2f1(0.5, 1.5, 2, m), reads="x")
