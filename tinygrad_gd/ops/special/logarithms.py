"""Logarithms, exponentials and powers in their stable forms, and the terms of entropies and robust losses."""

from functools import partial

import numpy as np

from ...engine.core import Array
from ..define import Operation, floating
from ..elementwise import LOG_2, LOG_10, expit, power
from .activations import softplus
from .declare import SERVED, as_scipy_reads, special
from .series import hyp1f1


def _real(name: str, x: Array) -> Array:
    if np.iscomplexobj(x):
        raise TypeError(f"`{name}` takes no complex numbers")
    return as_scipy_reads(name, x)[0]


SERVED["expit"] = lambda x: expit(_real("expit", x))
SERVED["log_expit"] = lambda x: -softplus(-_real("log_expit", x))
logit = special("logit", lambda g, out, x: g / (x * (1 - x)), reads="x")

special("log1p", lambda g, out, x: g / (1 + x), reads="x", analytic=True)
special("expm1", lambda g, out, x: g * np.exp(x), reads="x", overflows=True, analytic=True)
special("exp2", lambda g, out, x: g * out * LOG_2, reads="out", overflows=True)
special("cbrt", lambda g, out, x: g / (3 * out * out), reads="out")
special("exp10", lambda g, out, x: g * out * LOG_10, reads="out", overflows=True)
special("cosm1", lambda g, out, x: -g * np.sin(x), reads="x")
special("powm1", power.op.rules[0], lambda g, out, x, y: power.op.rules[1](g, np.power(x, y), x, y))


def _exprel_slope(x: Array) -> Array:
    """That of (exp(x) - 1) / x, whose own formula cancels near 0."""
    return hyp1f1(2, 3, x) / 2


exprel = special("exprel", lambda g, out, x: g * _exprel_slope(x), reads="x", overflows=True)

# Lambert's W solves w exp(w) = z, on any branch, and Wright's omega solves w + log(w) = z.

special(
    "_lambertw", lambda g, out, z, branch, tolerance: g * np.exp(-out) / (1 + out), None, None,
    reads="out", analytic=True, whole=True,
)  # fmt: skip
special("wrightomega", lambda g, out, z: g * (out / (1 + out)), reads="out", analytic=True)

# The Box-Cox transform, (x**exponent - 1) / exponent


def log1p_over(x: Array, c: Array) -> Array:
    """log(1 + c x) / c, which is x at c = 0. It is the logarithm of the inverse transform."""
    return x / exprel(np.log1p(c * x))


def _boxcox_by_exponent(log_x: Array, exponent: Array, transformed: Array) -> Array:
    at_zero = log_x == -np.inf  # where the transform is -1 / exponent
    log_x = np.where(at_zero, 0, log_x)
    return np.where(at_zero, transformed**2, log_x**2 * _exprel_slope(exponent * log_x))


def _inverse_by_point(g: Array, out: Array, y: Array, exponent: Array) -> Array:
    return g * _inv_boxcox(y, exponent) ** (1 - exponent)


def _inverse_by_exponent(g: Array, out: Array, y: Array, exponent: Array) -> Array:
    return -_inverse_by_point(g, None, y, exponent) * _boxcox_by_exponent(log1p_over(y, exponent), exponent, y)


special(
    "boxcox",
    lambda g, out, x, exponent: g * np.power(x, exponent - 1),
    lambda g, out, x, exponent: g * _boxcox_by_exponent(np.log(x), exponent, out),
)
special(
    "boxcox1p",
    lambda g, out, x, exponent: g * np.power(x + 1, exponent - 1),
    lambda g, out, x, exponent: g * _boxcox_by_exponent(np.log1p(x), exponent, out),
)
_inv_boxcox: Operation = special("inv_boxcox", _inverse_by_point, _inverse_by_exponent, reads="x y")
special("inv_boxcox1p", _inverse_by_point, _inverse_by_exponent, reads="x y")

# Entropies, in which 0 * log(0) is 0


def _ratio(x: Array, y: Array) -> Array:
    return x / np.where((x == 0) & (y == 0), 1, y)  # 0 * log(y) is flat in y, even at 0


def _is_zero_or_infinite(pole: int, out: Array, x: Array, y: Array) -> Array:
    """The logarithm's `pole` makes a density 0 at the edge of its support, whatever its shape."""
    return (x == 0) | ((y == pole) & np.isinf(out))


xlogy: Operation = special(
    "xlogy", lambda g, out, x, y: g * np.log(floating(y)), lambda g, out, x, y: g * _ratio(x, y),
    reads=("y", "x y"), absorbs=partial(_is_zero_or_infinite, 0),
)  # fmt: skip
xlog1py = special(
    "xlog1py", lambda g, out, x, y: g * np.log1p(floating(y)), lambda g, out, x, y: g * _ratio(x, 1.0 + y),
    reads=("y", "x y"), absorbs=partial(_is_zero_or_infinite, -1),
)  # fmt: skip
special("entr", lambda g, out, x: -g * (np.log(x) + 1), reads="x")
special(
    "rel_entr", lambda g, out, x, y: g * (np.log(x / y) + 1), lambda g, out, x, y: -g * _ratio(x, y),
    reads="x y", absorbs=lambda out, x, y: x == 0,
)  # fmt: skip
special("kl_div", lambda g, out, x, y: g * np.log(x / y), lambda g, out, x, y: g * (1 - _ratio(x, y)), reads="x y")

# Robust losses

special(
    "huber",
    lambda g, out, delta, r: g * np.where(abs(r) > delta, abs(r) - delta, 0),
    lambda g, out, delta, r: g * np.where(abs(r) > delta, np.copysign(delta, r), r),
    reads="x y", tie=lambda out, delta, r: abs(r) == delta,
)  # fmt: skip
special(
    "pseudo_huber",
    lambda g, out, delta, r: g * (r * r / (np.hypot(delta, r) + delta)) ** 2 / np.hypot(delta, r),
    lambda g, out, delta, r: g * delta * (r / np.hypot(delta, r)),
    reads="x y",
)
