"""Logarithms, exponentials and powers in their stable forms, and the terms of entropies and robust losses."""

from functools import partial

import numpy as np

from ...engine.core import Array
from ..define import Operation, floating
from ..elementwise import LOG_2, LOG_10, expit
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
special("powm1", lambda g, out, x, y: g * y * np.power(x, y - 1), lambda g, out, x, y: g * xlogy(np.power(x, y), x))


def _exprel_slope(x: Array) -> Array:
    """That of (exp(x) - 1) / x, whose own formula cancels near 0."""
    return hyp1f1(2, 3, x) / 2


special("exprel", lambda g, out, x: g * _exprel_slope(x), reads="x", overflows=True)

# Exponential integrals

special("expi", lambda g, out, x: g * np.exp(x) / x, reads="x", analytic=True)
special("exp1", lambda g, out, x: -g * np.exp(-x) / x, reads="x", analytic=True)

# The Box-Cox transform, (x**power - 1) / power


def _boxcox_by_power(log_x: Array, power: Array, transformed: Array) -> Array:
    at_zero = log_x == -np.inf  # where the transform is -1 / power
    log_x = np.where(at_zero, 0, log_x)
    return np.where(at_zero, transformed**2, log_x**2 * _exprel_slope(power * log_x))


def _declare_boxcox(name: str, shift: int, log: np.ufunc) -> None:
    """The transform of `x + shift`, and its inverse."""
    special(
        name,
        lambda g, out, x, power: g * np.power(x + shift, power - 1),
        lambda g, out, x, power: g * _boxcox_by_power(log(x), power, out),
    )
    special(
        f"inv_{name}",
        lambda g, out, y, power: g * (out + shift) ** (1 - power),
        lambda g, out, y, power: -g * (out + shift) ** (1 - power) * _boxcox_by_power(log(out), power, y),
    )


_declare_boxcox("boxcox", 0, np.log)
_declare_boxcox("boxcox1p", 1, np.log1p)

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
    reads="x y",
)
special(
    "pseudo_huber",
    lambda g, out, delta, r: g * (out / delta) ** 2 / np.hypot(delta, r),
    lambda g, out, delta, r: g * delta * (r / np.hypot(delta, r)),
    reads=("out x y", "x y"),
)
