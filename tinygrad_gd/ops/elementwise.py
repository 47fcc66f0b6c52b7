"""Elementwise operations. In each rule `g` is the gradient that arrived and `out` the forward result."""

import math
import operator
from typing import Any

import numpy as np

from ..engine.errors import BroadcastWarning, warn
from ..engine.op import SUPPORTED, Array
from ..engine.value import Value
from .define import Function, arraylike, floating, implements, operation, ufunc

_ZERO = np.float64(0)
LOG_2, LOG_10 = math.log(2), math.log(10)


def _helper(name: str, forward: Function, *rules: Any, **traits: Any) -> Function:
    """An elementwise operation that NumPy has no name for."""
    return operation(name, forward, *rules, elementwise=True, **traits)


# Arithmetic

add = ufunc("add", lambda g, out, x, y: g, lambda g, out, x, y: g, forward=operator.add)
_subtract = ufunc("subtract", lambda g, out, x, y: g, lambda g, out, x, y: -g, forward=operator.sub)
ufunc("multiply", lambda g, out, x, y: g * y, lambda g, out, x, y: g * x, forward=operator.mul)
ufunc(
    "divide",
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -(g * (out / y)),  # x / y**2 would overflow far sooner
    forward=operator.truediv,
    hint="If this is a sigmoid or a softmax, `tg.sigmoid` and `tg.softmax` are stable.",
)
ufunc("negative", lambda g, out, x: -g, forward=operator.neg)
ufunc("positive", lambda g, out, x: g)
ufunc("conjugate", lambda g, out, x: g)
ufunc("reciprocal", lambda g, out, x: -g * out * out)
ufunc("remainder", lambda g, out, x, y: g, lambda g, out, x, y: -g * np.floor_divide(x, y))
ufunc("fmod", lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
SUPPORTED["divmod"] = lambda x, y: (np.floor_divide(x, y), np.remainder(x, y))
SUPPORTED["modf"] = lambda x: (x - np.trunc(x), np.trunc(x))
SUPPORTED["ldexp"] = lambda x, n: x * np.exp2(n).astype(x.dtype)
SUPPORTED["deg2rad"] = SUPPORTED["radians"] = lambda x: x * (math.pi / 180)
SUPPORTED["rad2deg"] = SUPPORTED["degrees"] = lambda x: x * (180 / math.pi)


@implements("subtract")
def subtract(x: Array, y: Array) -> Array:
    difference = _subtract(x, y)
    if type(difference) is Value and difference._data.ndim == 2 and (n := len(difference)) > 1:
        for column, vector in ((x, y), (y, x)):
            if np.shape(vector) == (n,) and np.shape(column) == (n, 1) and not getattr(column, "_axis_on_purpose", 0):
                warn(
                    f"subtracting shapes ({n}, 1) and ({n},) gives all {n} x {n} differences. For one difference a "
                    "row, use `.ravel()` on the column; to mean all pairs, give a Value its axis with `x[:, None]`",
                    BroadcastWarning,
                )
    return difference


# Powers, exponentials and logarithms


def _power_by_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if type(y) in (int, float):
        return g * 2.0 * x if y == 2 else None if y == 0 else g * y * x ** (y - 1)
    y = floating(y)
    return g * y * x ** np.where((x == 0) & (y == 0), 1, y - 1)  # x**0 is flat even at 0


def _power_by_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(np.where((x == 0) & (y > 0), 1.0, x))  # 0**y is flat for y > 0


_ROOT_HINT = "If this is a length or a spread, `np.linalg.norm`, `np.hypot` and `np.std` have slope 0 at their tip."
_POWER_HINT = "A fractional power needs a positive base. For a length, `np.linalg.norm` has slope 0 at its tip."
_EXP_HINT = "Stable spellings: `tg.sigmoid(x)`, `np.logaddexp(0, x)` for log(1 + exp(x)), `tg.softmax`, `tg.logsumexp`."
_LOG_HINT = "Stable spellings: `np.logaddexp`, `tg.log_softmax`, `tg.binary_cross_entropy`, `scipy.special.xlogy`."

power = ufunc("power", _power_by_base, _power_by_exponent, forward=operator.pow, hint=_POWER_HINT)
SUPPORTED["float_power"] = lambda x, y: power(arraylike(x).astype(float), y)
ufunc("square", lambda g, out, x: g * 2 * x)
ufunc("sqrt", lambda g, out, x: g / (2 * out), hint=_ROOT_HINT)
ufunc("cbrt", lambda g, out, x: g / (3 * out * out))
ufunc("exp", lambda g, out, x: g * out, hint=_EXP_HINT)
ufunc("exp2", lambda g, out, x: g * out * LOG_2)
ufunc("expm1", lambda g, out, x: g * np.exp(x))  # out + 1 would lose the tail
ufunc("log", lambda g, out, x: g / x, hint=_LOG_HINT)
ufunc("log2", lambda g, out, x: g / x / LOG_2)
ufunc("log10", lambda g, out, x: g / x / LOG_10)
ufunc("log1p", lambda g, out, x: g / (1 + x), hint=_LOG_HINT)


@np.errstate(over="ignore")
def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(x * -1.0))


@np.errstate(invalid="ignore")
def _gap(x: Array, y: Array) -> Array:
    return np.where(x == y, 0, x - y)


_expit: Function = ufunc("expit", lambda g, out, x: g * (out * _expit(-x)), forward=_sigmoid)
_equal_infinities_gap = _helper("gap", _gap, lambda g, out, x, y: g, lambda g, out, x, y: -g)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), accurate in both tails."""
    return _expit(x)


def gap(x: Array, y: Array) -> Array:
    """x - y, except that equal infinities are 0 apart: in log space they are two equal zeros."""
    plain = any(type(side) in (int, float) and math.isfinite(side) for side in (x, y))
    return x - y if plain else _equal_infinities_gap(x, y)


logaddexp = ufunc("logaddexp", lambda g, out, x, y: g * _expit(gap(x, y)), lambda g, out, x, y: g * _expit(gap(y, x)))
ufunc(
    "logaddexp2",
    lambda g, out, x, y: g * _expit(gap(x, y) * LOG_2),
    lambda g, out, x, y: g * _expit(gap(y, x) * LOG_2),
)

# Trigonometric and hyperbolic functions

_one_minus_square = _helper("one_minus_square", lambda x: (1 - x) * (1 + x), lambda g, out, x: g * -2 * x)


def _sech_squared(x: Array, tanh: Array) -> Array:
    """1 - tanh(x)**2. In the tails that cancels, to 0 from x = 19 on, so there we pay for a cosh."""
    if not x.shape:
        return 1 / np.cosh(x) ** 2
    slope = 1 - tanh * tanh
    if (tail := slope < 1 / 64).any():
        slope[tail] = 1 / np.cosh(x[tail]) ** 2
    return slope


_tanh_slope = _helper(
    "sech_squared", _sech_squared, lambda g, out, x, tanh: None, lambda g, out, x, tanh: g * -2 * tanh
)

ufunc("sin", lambda g, out, x: g * np.cos(x))
ufunc("cos", lambda g, out, x: -g * np.sin(x))
ufunc("tan", lambda g, out, x: g * (1 + out * out))
ufunc("arcsin", lambda g, out, x: g / np.sqrt(_one_minus_square(x)))
ufunc("arccos", lambda g, out, x: -g / np.sqrt(_one_minus_square(x)))
ufunc("arctan", lambda g, out, x: g / (1 + x * x))
ufunc(
    "arctan2",
    lambda g, out, y, x: g * (x / np.hypot(x, y) / np.hypot(x, y)),
    lambda g, out, y, x: -g * (y / np.hypot(x, y) / np.hypot(x, y)),
)
ufunc("sinh", lambda g, out, x: g * np.cosh(x))
ufunc("cosh", lambda g, out, x: g * np.sinh(x))
ufunc("tanh", lambda g, out, x: g * _tanh_slope(x, out))
ufunc("arcsinh", lambda g, out, x: g / np.hypot(x, 1))
ufunc("arccosh", lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc("arctanh", lambda g, out, x: g / _one_minus_square(x))

# Functions with a corner. There the slope is the mean of the two sides.


def _step(x: Array, y: Array) -> Array:
    """1 where x > y, 1/2 where they tie and 0 where x < y. A NaN wins a maximum, so it gets 1."""
    if type(x) is not np.ndarray and type(y) is not np.ndarray:
        return np.float64(0.5 if x == y else 0 if x < y else 1)
    halves = 2 - (x < y).view(np.int8) - (x <= y).view(np.int8)
    return np.multiply(halves, 0.5, dtype=np.result_type(x, y, 0.5))


def _rectified(x: Array) -> Array:
    return np.maximum(x, 0) if type(x) is not np.float64 else _ZERO if x < 0 else x  # a ufunc is slow on one number


def step(x: Array, y: Array) -> Array:
    return _recorded_step(x, y) if type(x) is Value or type(y) is Value else _step(x, y)


_recorded_step = _helper("step", _step)
_TIE: dict[str, Any] = {"drops": True, "tie": lambda out, x, y: x == y}

maximum = ufunc("maximum", lambda g, out, x, y: g * step(x, y), lambda g, out, x, y: g * step(y, x), **_TIE)
minimum = ufunc("minimum", lambda g, out, x, y: g * step(y, x), lambda g, out, x, y: g * step(x, y), **_TIE)
_relu = ufunc("relu", lambda g, out, x: g * step(x, 0), forward=_rectified, drops=True, tie=lambda out, x: x == 0)
SUPPORTED["fabs"] = absolute = ufunc("absolute", lambda g, out, x: g * np.sign(x), tie=lambda out, x: x == 0)
ufunc(
    "hypot",
    lambda g, out, x, y: g * (x / nonzero(out)),
    lambda g, out, x, y: g * (y / nonzero(out)),
    tie=lambda out, x, y: out == 0,
)
SUPPORTED["copysign"] = lambda x, y: absolute(x) * np.where(np.signbit(y), np.float32(-1), np.float32(1))
SUPPORTED["fmax"] = lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, maximum(x, y)))
SUPPORTED["fmin"] = lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, minimum(x, y)))

# For composed functions: the identity, with a note of where their slope jumps.
mark_ties = _helper("corner", lambda x, tied: x.copy(), lambda g, out, x, tied: g, None, tie=lambda out, x, tied: tied)


def relu(x: Array) -> Array:
    """max(x, 0), with slope 1/2 at 0."""
    return _relu(x)


def nonzero(divisor: Array) -> Array:
    """1 in place of 0, for a quotient whose numerator is 0 there too."""
    return divisor + (divisor == 0)


# Choosing

_where = _helper(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    drops=True,
)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array:
    condition = arraylike(condition)
    if not choices:
        return np.nonzero(condition)
    return _where(condition if condition.dtype == bool else condition != 0, *choices)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements(np.clip)
def clip(a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None) -> Array:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = copy(a) if low is None else maximum(a, low)
    a = a if high is None else minimum(a, high)
    pinned = low is not None and high is not None and np.equal(low, high)  # then both sides are flat
    return where(pinned, high, a) if np.any(pinned) else a


@implements(np.nan_to_num)
def nan_to_num(x: Array, *, nan: Array = 0.0, posinf: Array = None, neginf: Array = None) -> Array:
    largest = float(np.finfo(np.result_type(x.dtype, 0.5)).max)
    x = where(x == np.inf, largest if posinf is None else posinf, x)
    x = where(x == -np.inf, -largest if neginf is None else neginf, x)
    return where(np.isnan(x), nan, x)


# Copies

_copy = _helper("copy", lambda x: x.copy(), lambda g, out, x: g)
_to_float = _helper("astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g)
_to_whole = _helper("truncate", lambda x, dtype: x.astype(dtype))


SUPPORTED[np.real] = lambda val: val


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Array:
    return _copy(arraylike(a))


@implements("astype", np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True, casting: Any = "unsafe") -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise TypeError(f"a Value holds real numbers, and cannot be converted to {dtype}")
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"an array of {dtype} cannot hold {x.dtype} results: convert it with `.astype(float)` first")
    if not copy and dtype == x.dtype:
        return x
    return (_to_float if dtype.kind == "f" else _to_whole)(x, dtype=dtype.name)
