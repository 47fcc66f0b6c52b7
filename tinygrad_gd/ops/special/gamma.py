"""The gamma function and its kin."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ...engine.core import Array, Rule
from ...engine.value import detached, node_of
from ..define import Operation, elementwise
from ..elementwise import valued
from .declare import SERVED, as_scipy_reads, on_vectors, scipys, special


def _polygamma(x: Array, order: int) -> Array:
    """Left of 0, SciPy adds up -x terms one by one, or loses digits near a pole. So we skip all whole steps at once."""
    if not np.any(x < -0.5):
        return _polygamma_in_scipy(x, order)
    is_left = (x < -0.5) & (x != np.rint(x))
    far = np.where(is_left, x, 0)
    near = far - np.rint(far)
    skipped = _polygamma_in_scipy(1 - far, order) - _polygamma_in_scipy(1 - near, order)
    return _polygamma_in_scipy(np.where(is_left, near, x), order) + (-1) ** order * skipped


def _polygamma_in_scipy(x: Array, order: int) -> Array:
    if order == 0:
        return scipys("psi")(x)
    return (-1) ** (order + 1) * math.gamma(order + 1) * scipys("_zeta")(order + 1.0, x)


polygamma: Operation = elementwise(
    "polygamma", _polygamma, lambda g, out, x, order: g * polygamma(x, order=order + 1), reads="x"
)
digamma = special("psi", lambda g, out, x: g * polygamma(x, order=1), reads="x", notation="digamma({0})")
gammaln = special("gammaln", lambda g, out, x: g * digamma(x), reads="x")
gamma = special("gamma", lambda g, out, x: g * out * digamma(x), reads="out x")
_gammasgn = special("gammasgn", lambda g, out, x: None, reads="")
special("loggamma", lambda g, out, x: g * digamma(x), reads="x")


def _rgamma_rule(g: Array, out: Array, x: Array) -> Array:
    """Where gamma has a pole this is smooth, but `-out * digamma(x)` is 0 * inf. There we reflect x into 1 - x."""
    is_left = x < 0.5
    mirrored, angle = np.where(is_left, 1 - x, x), np.pi * np.where(is_left, x, 0)
    reflected = gamma(np.where(is_left, mirrored, 1)) * (np.cos(angle) - np.sin(angle) * digamma(mirrored) / np.pi)
    return g * np.where(is_left, reflected, -out * digamma(mirrored))


special("rgamma", _rgamma_rule, reads="out x")

SHORT_STEP = 1e-3
"""At this share of the way to a pole, the difference loses three digits, and two terms of Taylor's keep twelve."""


def _nearest_pole(x: Array) -> Array:
    return np.minimum(np.rint(x), 0)


def _distance_to_pole(x: Array) -> Array:
    return abs(x - _nearest_pole(x))


def _polygamma_rise(x: Array, step: Array, order: int) -> Array:
    """polygamma(x + step) - polygamma(x)."""
    poles_cancel = (np.maximum(x, x + step) < 0.5) & (step == np.rint(step))  # then we reflect x into 1 - x
    x, step = np.where(poles_cancel, 1 - x, x), np.where(poles_cancel, -step, step)
    rise = _polygamma(x + step, order) - _polygamma(x, order)
    is_short = abs(step) < SHORT_STEP * _distance_to_pole(x)
    if is_short.any():
        h, middle = step[is_short], (x + step / 2)[is_short]
        rise[is_short] = h * _polygamma(middle, order + 1) + h**3 / 24 * _polygamma(middle, order + 3)
    return np.where(poles_cancel, (-1) ** order * rise, rise)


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

# Quotients of gammas. Each is 0 at a pole of its denominator, where its slope, `out` times digammas, is 0 * inf.

NEAR_A_ZERO = 0.01
"""At this distance from a zero, each derivative after the first has lost two more digits."""

Arguments = Sequence[Array]


def _is_near_a_zero(above: Arguments, below: Arguments) -> Array:
    """A gamma of the denominator is near a pole, and none of the numerator makes up for it."""
    nearest_below = reduce(np.minimum, map(_distance_to_pole, below))
    nearest_above = reduce(np.minimum, map(_distance_to_pole, above), 1)
    return nearest_below < NEAR_A_ZERO * nearest_above


def _reflected_quotient(above: Arguments, below: Arguments) -> Array:
    """By Euler's reflection, 1 / gamma(x) = sin(pi x) gamma(1 - x) / pi, in which a zero is that of a sine."""
    logarithm, factor = sum(map(gammaln, above)), math.prod(map(_gammasgn, above))
    for x in below:
        is_left, pole = x < 0.5, _nearest_pole(x)
        logarithm = logarithm + np.where(is_left, 1, -1) * gammaln(np.where(is_left, 1 - x, x))
        factor = factor * np.where(is_left, np.sin(np.pi * (x - pole)) / np.pi * (-1) ** pole, 1)
    return factor * np.exp(logarithm)


def _quotient(name: str, arguments: Callable[..., tuple[Arguments, Arguments]], *rules: Rule) -> None:
    """`arguments(x, y)` lists those of the gammas above the line, and those below it."""
    special(name, *rules, reads="out x y")
    by_the_rules = SERVED[name]

    def serve(*operands: Any) -> Array:
        out = by_the_rules(*operands)
        above, below = arguments(*as_scipy_reads(name, *operands))
        if not node_of(out) or not any(np.any(x < NEAR_A_ZERO) for x in below):
            return out
        with np.errstate(all="ignore"):
            is_near = _is_near_a_zero([*map(detached, above)], [*map(detached, below)])
            return np.where(is_near, valued(_reflected_quotient(above, below), detached(out)), out)

    SERVED[name] = serve


_quotient(
    "beta",
    lambda a, b: ([a, b], [a + b]),
    lambda g, out, a, b: -g * out * digamma_rise(a, b),
    lambda g, out, a, b: -g * out * digamma_rise(b, a),
)
_quotient(
    "poch",
    lambda x, m: ([x + m], [x]),
    lambda g, out, x, m: g * out * digamma_rise(x, m),
    lambda g, out, x, m: g * out * digamma(x + m),
)
_quotient(
    "binom",
    lambda n, k: ([n + 1], [k + 1, n - k + 1]),
    lambda g, out, n, k: g * out * digamma_rise(n - k + 1, k),
    lambda g, out, n, k: g * out * digamma_rise(k + 1, n - 2 * k),
)
