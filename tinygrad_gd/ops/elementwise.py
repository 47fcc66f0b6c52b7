"""Elementwise operations. In each rule `g` is the gradient that arrived and `out` the forward result.

The rules are all that an operation needs. The keywords after them say what else is known: see `engine/traits.py`.
"""

import math
import operator
from typing import Any

import numpy as np

from ..engine.complex_numbers import is_complex, is_inexact
from ..engine.core import Array, pull
from ..engine.dispatch import METHODS, SUPPORTED
from ..engine.errors import BroadcastWarning, warn
from ..engine.mode import MODE
from ..engine.traits import Cost, Native, Use
from ..engine.value import Value, is_on_purpose, node_of
from .complex_parts import direction
from .define import Operation, arraylike, elementwise, floating, implements, in_double, operation, ufunc
from .discrete import sign
from .rehearsal import common_dtype, in_dtype, rehearse
from .typed import activation

_ZERO = np.float64(0)
LOG_2, LOG_10 = math.log(2), math.log(10)
CHEAP, SLOW = Cost.CHEAP, Cost.SLOW


def _on_any_number(formula: str) -> Native:
    return Native(floats=formula, integers=formula)


def _as_in_numpy(function: np.ufunc, *rules: Any, **traits: Any) -> Operation:
    """A ufunc that native code calls by its NumPy name."""
    operands = ", ".join(f"{{{place}}}" for place in range(function.nin))
    return ufunc(function, *rules, native=f"np.{function.__name__}({operands})", **traits)


# Arithmetic


def _either_is_infinite(out: Array, x: Array, y: Array) -> Array:
    return np.isinf(x) | np.isinf(y)


def _either_is_zero_or_infinite(out: Array, x: Array, y: Array) -> Array:
    return (x == 0) | (y == 0) | _either_is_infinite(out, x, y)


add = ufunc(
    np.add, lambda g, out, x, y: g, lambda g, out, x, y: g,
    operator=operator.add, symbol="+", reads="", absorbs=_either_is_infinite, commutes=True,
    native=_on_any_number("{0} + {1}"), cost=CHEAP,
)  # fmt: skip
difference = ufunc(
    np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g,
    operator=operator.sub, symbol="-", reads="", absorbs=_either_is_infinite,
    native=_on_any_number("{0} - {1}"), cost=CHEAP,
)  # fmt: skip
product = ufunc(
    np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x,
    operator=operator.mul, symbol="*", reads=("y", "x"), absorbs=_either_is_zero_or_infinite, commutes=True, unit=1,
    native=_on_any_number("{0} * {1}"), cost=CHEAP,
)  # fmt: skip
quotient = ufunc(
    np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -(g * out) / y,  # x / y**2 alone may not fit in a float
    operator=operator.truediv, symbol="/", reads=("y", "out y"), absorbs=_either_is_zero_or_infinite, unit=1,
    hint="If this is a sigmoid or a softmax, `tg.sigmoid` and `tg.softmax` are stable.", native="{0} / {1}",
    linear_in=0,
)  # fmt: skip
negative = ufunc(
    np.negative, lambda g, out, x: -g,
    operator=operator.neg, notation="-{0}", code="-{0}", reads="", native=_on_any_number("-{0}"), cost=CHEAP,
)  # fmt: skip
ufunc(np.positive, lambda g, out, x: g, reads="", identity=True)
ufunc(np.conjugate, lambda g, out, x: np.conjugate(g), reads="", notation="conj({0})", native="{0}", cost=CHEAP)
ufunc(np.reciprocal, lambda g, out, x: -g * out * out, reads="out", native="1.0 / {0}")
_as_in_numpy(
    np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.floor_divide(x, y),
    notation="{0} % {1}", reads=("", "x y"),
)  # fmt: skip
ufunc(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y), reads=("", "out x y"))
SUPPORTED[np.divmod] = lambda x, y: (np.floor_divide(x, y), np.remainder(x, y))
_fractional_part = elementwise("fractional_part", lambda x: np.modf(x)[0], lambda g, out, x: g, reads="")
_whole_part = elementwise("whole_part", lambda x: np.modf(x)[1])
SUPPORTED[np.modf] = lambda x: (_fractional_part(x), _whole_part(x))
ufunc(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None, reads="y", overflows=True)


def _scaling(function: np.ufunc, factor: float) -> Operation:
    return ufunc(function, lambda g, out, x: g * factor, reads="", native=f"{{0}} * {factor!r}", cost=CHEAP)


SUPPORTED[np.radians] = _scaling(np.deg2rad, math.pi / 180)
SUPPORTED[np.degrees] = _scaling(np.rad2deg, 180 / math.pi)


@implements(np.subtract)
def subtract(x: Array, y: Array) -> Array:
    result = difference(x, y)
    if type(result) is Value and result.ndim == 2 and len(result) > 1:
        n = len(result)
        for column, vector in ((x, y), (y, x)):
            if np.shape(vector) == (n,) and np.shape(column) == (n, 1) and not is_on_purpose(column):
                warn(
                    f"subtracting shapes ({n}, 1) and ({n},) gives all {n} x {n} differences. For one difference a "
                    "row, use `.ravel()` on the column; to mean all pairs, give a Value its axis with `x[:, None]`",
                    BroadcastWarning,
                )
    return result


@implements(np.multiply)
def multiply(x: Array, y: Array) -> Array:
    result = product(x, y)
    if MODE.get().zero_weights_win and node_of(result):
        for factor in map(arraylike, (x, y)):
            if not node_of(factor) and (factor.shape or factor == 0):
                result = where(factor == 0, 0, result)
    return result


# Powers, exponentials and logarithms


def _power_by_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    """y * x**(y - 1). For y < 0 that power alone may not fit in a float, so `g` comes in before its last factor."""
    if type(y) not in (int, float):
        y = floating(y)
        is_negative = y < 0
        exponent = np.where((x == 0) & (y == 0), 1, y - 1)  # x**0 is flat even at 0
        return g * y * x ** np.where(is_negative, y, exponent) / np.where(is_negative, x, 1)
    if y == 2:
        return g * 2.0 * x
    if y < 0:
        return g * y * x**y / x
    return None if y == 0 else g * y * x ** (y - 1)


def _power_by_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    base = np.where((x == 0) & (y > 0), 1.0, x)  # 0**y is flat for y > 0
    return g * out * np.log(base + 0j if is_complex(y) and not is_complex(x) else base)


def _is_settled(out: Array, x: Array, y: Array) -> Array:
    """A power of 0 or of infinity, or to infinity, jumps only at an exponent of 0 or a base of 1. Both give 1."""
    return ((x == 0) | _either_is_infinite(out, x, y)) & (out != 1)


LONGEST_PRODUCT = 8
"""Up to this exponent a power is multiplied out. Each factor adds a rounding, so higher ones would lose digits."""


def _simple_power(use: Use) -> str:
    """The formula for a constant exponent that needs no logarithm, if it is one."""
    exponent = use.args[1].value
    if use.args[1].shape or exponent not in (0.5, *range(-1, LONGEST_PRODUCT + 1)):
        return ""
    return {0.5: "np.sqrt({0})", -1: "1.0 / {0}", 0: "1.0"}.get(exponent) or " * ".join(["{0}"] * int(exponent))


_ROOT_HINT = "If this is a length or a spread, `np.linalg.norm`, `np.hypot` and `np.std` have slope 0 at their tip."
_POWER_HINT = "A fractional power needs a positive base. For a length, `np.linalg.norm` has slope 0 at its tip."
_EXP_HINT = "Stable spellings: `tg.sigmoid(x)`, `np.logaddexp(0, x)` for log(1 + exp(x)), `tg.softmax`, `tg.logsumexp`."
_LOG_HINT = "Stable spellings: `np.logaddexp`, `tg.log_softmax`, `tg.binary_cross_entropy`, `scipy.special.xlogy`."

power = ufunc(
    np.power, _power_by_base, _power_by_exponent,
    operator=operator.pow, symbol="**", reads=("x y", "out x y"), absorbs=_is_settled, overflows=True, unit=1,
    hint=_POWER_HINT, native=Native(lambda use: (_simple_power(use) or "{0} ** {1}").format(*use.operands)),
    cost=lambda use: CHEAP if _simple_power(use) else SLOW,
)  # fmt: skip
_float_power = ufunc(
    np.float_power, _power_by_base, _power_by_exponent,
    notation="{0} ** {1}", reads=("x y", "out x y"), absorbs=_is_settled, overflows=True, hint=_POWER_HINT,
    native="{0} ** {1}", cost=SLOW,
)  # fmt: skip
SUPPORTED[np.float_power] = lambda x, y: _float_power(in_double(arraylike(x)), y)  # and so are its rules
square = ufunc(np.square, lambda g, out, x: g * 2 * x, reads="x", native="{0} * {0}", cost=CHEAP)
sqrt = _as_in_numpy(np.sqrt, lambda g, out, x: g / (2 * out), reads="out", hint=_ROOT_HINT)
_as_in_numpy(np.cbrt, lambda g, out, x: g / (3 * out * out), reads="out")
ufunc(np.exp, lambda g, out, x: g * out, reads="out", overflows=True, hint=_EXP_HINT, native="exp({0})", cost=SLOW)
_as_in_numpy(np.exp2, lambda g, out, x: g * out * LOG_2, reads="out", overflows=True, cost=SLOW)
_as_in_numpy(np.expm1, lambda g, out, x: g * np.exp(x), reads="x", overflows=True, cost=SLOW)  # out + 1 loses the tail
ufunc(np.log, lambda g, out, x: g / x, reads="x", hint=_LOG_HINT, native="log({0})", cost=SLOW)
_as_in_numpy(np.log2, lambda g, out, x: g / x / LOG_2, reads="x", cost=SLOW)
_as_in_numpy(np.log10, lambda g, out, x: g / x / LOG_10, reads="x", cost=SLOW)
ufunc(np.log1p, lambda g, out, x: g / (1 + x), reads="x", hint=_LOG_HINT, native="log1p({0})", cost=SLOW)


@np.errstate(over="ignore")
def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(x * -1.0))


@np.errstate(invalid="ignore")
def _gap(x: Array, y: Array) -> Array:
    return np.where(x == y, 0, x - y)


expit: Operation = elementwise(
    "expit", _sigmoid, lambda g, out, x: g * (out * expit(-x)),
    reads="out x", notation="sigmoid({0})", code="1 / (1 + np.exp({0} * -1.0))", native="expit({0})", cost=SLOW,
    slope="σ({0}) * (1 - σ({0}))",
)  # fmt: skip
_equal_infinities_gap = elementwise(
    "gap", _gap, lambda g, out, x, y: g, lambda g, out, x, y: -g,
    reads="", notation="{0} - {1}", code="np.where({0} == {1}, 0, {0} - {1})[()]",
    native="select({0} == {1}, 0.0, {0} - {1})",
)  # fmt: skip
METHODS[Value.sigmoid] = expit


@activation
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), accurate in both tails."""
    return expit(x)


def gap(x: Array, y: Array) -> Array:
    """x - y, except that equal infinities are 0 apart: in log space they are two equal zeros."""
    plain = any(type(side) in (int, float) and math.isfinite(side) for side in (x, y))
    return x - y if plain else _equal_infinities_gap(x, y)


logaddexp = ufunc(
    np.logaddexp, lambda g, out, x, y: g * expit(gap(x, y)), lambda g, out, x, y: g * expit(gap(y, x)),
    reads="x y", absorbs=lambda out, x, y: out == np.inf, native="logaddexp({0}, {1})", cost=SLOW,
)  # fmt: skip
ufunc(
    np.logaddexp2,
    lambda g, out, x, y: g * expit(gap(x, y) * LOG_2),
    lambda g, out, x, y: g * expit(gap(y, x) * LOG_2),
    reads="x y",
)

# Trigonometric and hyperbolic functions

_one_minus_square = elementwise(
    "one_minus_square", lambda x: (1 - x) * (1 + x), lambda g, out, x: g * -2 * x,
    reads="x", notation="1 - {0} ** 2", native="(1.0 - {0}) * (1.0 + {0})",
)  # fmt: skip

TANH_TAIL = 1 / 64
"""Below this slope, 1 - tanh(x)**2 has lost more than six bits, and from x = 19 on all of them."""


def _sech_squared(x: Array, tanh: Array) -> Array:
    """1 - tanh(x)**2. In the tails that cancels, so there we pay for a cosh."""
    if not x.shape:
        return 1 / np.cosh(x) ** 2
    slope = tanh * tanh
    np.subtract(1, slope, out=slope)
    tail = np.flatnonzero(slope < TANH_TAIL)  # of complex numbers, this compares the real parts
    if len(tail):
        slope.put(tail, 1 / np.cosh(x.take(tail)) ** 2)
    return slope


_tanh_slope = elementwise(
    "sech_squared", _sech_squared, lambda g, out, x, tanh: None, lambda g, out, x, tanh: g * -2 * tanh,
    reads=("", "y"), notation="1 - tanh({0}) ** 2", cost=SLOW,
    native="4.0 * exp(-2.0 * abs({0})) / (1.0 + exp(-2.0 * abs({0}))) ** 2",
)  # fmt: skip

# On a branch cut the sign of a zero picks the side. A square root would lose it, so complex numbers go the long way.


def _cos_of_arcsin(x: Array) -> Array:
    return np.cos(np.arcsin(x)) if is_complex(x) else np.sqrt(_one_minus_square(x))


def _cosh_of_arcsinh(x: Array) -> Array:
    return np.cosh(np.arcsinh(x)) if is_complex(x) else np.hypot(x, 1)


def _sinh_of_arccosh(x: Array) -> Array:
    return np.sinh(np.arccosh(x)) if is_complex(x) else np.sqrt(x - 1) * np.sqrt(x + 1)


_SMALL_ANGLE = "(abs({0}) > 1e14) ^ True"  # beyond this, native code's reduction of the angle is not exact

ufunc(np.sin, lambda g, out, x: g * np.cos(x), reads="x", native=Native("sin({0})", valid=_SMALL_ANGLE), cost=SLOW)
ufunc(np.cos, lambda g, out, x: -g * np.sin(x), reads="x", native=Native("cos({0})", valid=_SMALL_ANGLE), cost=SLOW)
_as_in_numpy(np.tan, lambda g, out, x: g * (1 + out * out), reads="out", cost=SLOW)
_as_in_numpy(np.arcsin, lambda g, out, x: g / _cos_of_arcsin(x), reads="x", cost=SLOW)
_as_in_numpy(np.arccos, lambda g, out, x: -g / _cos_of_arcsin(x), reads="x", cost=SLOW)
_as_in_numpy(np.arctan, lambda g, out, x: g / (1 + x * x), reads="x", cost=SLOW)
_as_in_numpy(
    np.arctan2,
    lambda g, out, x, y: g * (y / np.hypot(y, x)) / np.hypot(y, x),
    lambda g, out, x, y: -g * (x / np.hypot(y, x)) / np.hypot(y, x),
    reads="x y", cost=SLOW,
)  # fmt: skip
_as_in_numpy(np.sinh, lambda g, out, x: g * np.cosh(x), reads="x", overflows=True, cost=SLOW)
_as_in_numpy(np.cosh, lambda g, out, x: g * np.sinh(x), reads="x", overflows=True, cost=SLOW)
ufunc(np.tanh, lambda g, out, x: g * _tanh_slope(x, out), reads="out x", native="tanh({0})", cost=SLOW)
_as_in_numpy(np.arcsinh, lambda g, out, x: g / _cosh_of_arcsinh(x), reads="x", cost=SLOW)
_as_in_numpy(np.arccosh, lambda g, out, x: g / _sinh_of_arccosh(x), reads="x", cost=SLOW)
_as_in_numpy(np.arctanh, lambda g, out, x: g / _one_minus_square(x), reads="x", cost=SLOW)

# Functions with a corner. There the slope is the mean of the two sides.


def _step(x: Array, y: Array) -> Array:
    """1 where x > y, 1/2 where they tie and 0 where x < y. A NaN wins a maximum, so it gets 1."""
    if type(x) is np.ndarray or type(y) is np.ndarray:
        halves = 2 - (x < y).view(np.int8) - (x <= y).view(np.int8)
        return np.multiply(halves, 0.5, dtype=np.result_type(x, y, 0.5))
    if x == y:
        return np.float64(0.5)
    return np.float64(0 if x < y else 1)


def _rectified(x: Array) -> Array:
    if type(x) is np.float64:  # a ufunc is slow on one number
        return _ZERO if x < 0 else x
    return np.maximum(x, 0)


def step(x: Array, y: Array) -> Array:
    return _recorded_step(x, y) if type(x) is Value or type(y) is Value else _step(x, y)


_recorded_step = elementwise(
    "step", _step,
    notation="1 if {0} > {1} else 0", native="select({0} == {1}, 0.5, select({0} < {1}, 0.0, 1.0))", cost=CHEAP,
    locally=lambda out, x, y: "1 if {0} > {1} else 0.5 if {0} == {1} else 0" if np.any(out == 0.5) else "",
)  # fmt: skip
_PICKS_ONE: dict[str, Any] = {"drops": True, "tie": lambda out, x, y: x == y, "reads": "x y", "cost": CHEAP}

maximum = ufunc(
    np.maximum, lambda g, out, x, y: g * step(x, y), lambda g, out, x, y: g * step(y, x),
    native="select(({0} > {1}) | ({0} != {0}), {0}, {1})", **_PICKS_ONE,
)  # fmt: skip
minimum = ufunc(
    np.minimum, lambda g, out, x, y: g * step(y, x), lambda g, out, x, y: g * step(x, y),
    native="select(({0} < {1}) | ({0} != {0}), {0}, {1})", **_PICKS_ONE,
)  # fmt: skip
METHODS[Value.relu] = _relu = elementwise(
    "relu", _rectified, lambda g, out, x: g * step(x, 0),
    drops=True, tie=lambda out, x: x == 0, reads="x", native="select({0} < 0.0, 0.0, {0})", cost=CHEAP,
)  # fmt: skip
for _absolute in (np.absolute, np.fabs):  # of which the second turns integers into floats
    ufunc(
        _absolute, lambda g, out, x: g * (np.conjugate(direction(x)) if is_complex(x) else sign(x)),
        tie=lambda out, x: x == 0, reads="x", notation="abs({0})", native="abs({0})", cost=CHEAP,
    )  # fmt: skip
_as_in_numpy(
    np.hypot, lambda g, out, x, y: g * (x / nonzero(out)), lambda g, out, x, y: g * (y / nonzero(out)),
    tie=lambda out, x, y: out == 0, reads=("out x", "out y"),
)  # fmt: skip
_as_in_numpy(
    np.copysign, lambda g, out, x, y: g * (sign(floating(x)) * sign(out)), lambda g, out, x, y: None,
    tie=lambda out, x, y: x == 0, reads=("out x", ""),
)  # fmt: skip
SUPPORTED[np.fmax] = lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, maximum(x, y)))
SUPPORTED[np.fmin] = lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, minimum(x, y)))

# For composed functions: the identity, with a note of where their slope jumps.
mark_ties = elementwise(
    "corner", lambda x, tied: x.copy(), lambda g, out, x, tied: g, None,
    tie=lambda out, x, tied: tied, reads="", notation="{0}", identity=True,
)  # fmt: skip


@activation
def relu(x: Array) -> Array:
    """max(x, 0), with slope 1/2 at 0."""
    return _relu(x)


def nonzero(divisor: Array) -> Array:
    """1 in place of 0, for a quotient whose numerator is 0 there too."""
    return divisor + (divisor == 0)


# Choosing


def _the_side_chosen(out: Array, condition: Array, x: Array, y: Array) -> str:
    if np.all(condition):
        return "{1}"
    return "" if np.any(condition) else "{2}"


def _exactly(formula: Any) -> Native:
    return Native(formula, formula, formula, exact=True)


choice = elementwise(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    drops=True, reads="x", locally=_the_side_chosen, native=_exactly("select({0}, {1}, {2})"),
)  # fmt: skip


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array:
    condition = arraylike(condition)
    if not choices:
        return np.nonzero(condition)
    return choice(condition if condition.dtype == bool else condition != 0, *choices)


def _adaptable(data: Any) -> Array:
    """`arraylike`, except that a Python number stays one, and so takes the dtype of the arrays it meets."""
    return data if type(data) in (int, float) else arraylike(data)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    conditions = [arraylike(condition) for condition in condlist]
    *choices, result = map(_adaptable, (*choicelist, default))
    if len(conditions) != len(choices):
        raise ValueError(f"there are {len(conditions)} conditions for {len(choices)} choices")
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("the conditions must be booleans: compare the numbers, as in `x != 0`")
    *samples, fallback = (each if type(each) in (int, float) else each.dtype.type() for each in (*choices, result))
    dtype = np.select([np.True_] * len(samples), samples, fallback).dtype
    result = in_dtype(arraylike(result), dtype)
    for condition, chosen in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, in_dtype(arraylike(chosen), dtype), result)
    return result


def _binding(a: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The bounds, with None for a Python integer that is beyond all that the dtype of `a` can hold."""
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        if type(low) is int and low <= limits.min:
            low = None
        if type(high) is int and high >= limits.max:
            high = None
    return low, high


@implements(np.clip)
def clip(a: Array, a_min: Array = ..., a_max: Array = ..., *, min: Array = None, max: Array = None) -> Array:
    if a_min is ... and a_max is ...:
        a_min, a_max = min, max
    elif a_min is ... or a_max is ...:
        raise TypeError("`np.clip` takes both bounds: pass None for a side that has none")
    elif min is not None or max is not None:
        raise ValueError("give the bounds as `a_min` and `a_max`, or as `min` and `max`, but not both ways")
    a = arraylike(a)
    low, high = _binding(a, a_min, a_max)
    if low is None:
        return np.positive(a) if high is None else minimum(a, high)
    if high is None:
        return maximum(a, low)
    low, high = _adaptable(low), _adaptable(high)
    a = in_dtype(a, common_dtype(a, low, high))
    a = minimum(maximum(a, low), high)
    pinned = np.equal(low, high)  # then both sides are flat
    return where(pinned & (a == a), high, a) if np.any(pinned) else a


def _replaced(x: Array, nan: Array, posinf: Array, neginf: Array) -> Array:
    limits, result = np.finfo(x.dtype), x
    for found, given, default in [(np.isnan(x), nan, 0.0), (x == np.inf, posinf, limits.max),
                                  (x == -np.inf, neginf, limits.min)]:  # fmt: skip
        result = where(found, in_dtype(arraylike(default if given is None else given), x.dtype), result)
    return result


@implements(np.nan_to_num)
def nan_to_num(x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None) -> Array:
    if not is_inexact(x):
        return x.copy() if copy else x
    result = _replaced(x.real, nan, posinf, neginf)
    if is_complex(x):
        result = result + 1j * _replaced(x.imag, nan, posinf, neginf)
    if result.shape != x.shape:
        raise ValueError(f"the replacements do not fit shape {x.shape}")
    if copy or not x.shape:
        return result
    x[...] = result
    return x


# Copies


def _whole_from_whole(use: Use) -> str:
    """What a float that does not fit turns into depends on the processor, so that is left to NumPy."""
    return "" if is_inexact(use.args[0]) else use.operands[0]


_copy = elementwise("copy", lambda x: x.copy(), lambda g, out, x: g, reads="", identity=True)
_to_float = elementwise(
    "astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g,
    reads="", identity=True,
)  # fmt: skip
_to_whole = elementwise(
    "truncate", lambda x, dtype: x.astype(dtype), native=Native(integers=_whole_from_whole, booleans="{0}", exact=True)
)

valued = operation(
    "valued", lambda formula, value: value.copy(),
    lambda g, out, formula, value: g, lambda g, out, formula, value: None,
    notation="{0}", batch=pull,
)  # fmt: skip
"""NumPy's own `value`, with the slopes of a `formula` that equals it but for rounding and infinities.

It claims to be neither elementwise nor linear: `engine/fixed.py` would run it, and take its result for data.
"""


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Array:
    if order != "K":
        rehearse(np.copy, a, order)
    return _copy(arraylike(a))


@implements(np.astype)
def astype(
    x: Array, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Array:
    if order != "K":
        rehearse(np.copy, x, order)
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiubc":
        raise TypeError(f"a Value holds numbers, and cannot be converted to {dtype}")
    if not np.can_cast(x.dtype, dtype, casting):
        wider = "complex" if is_complex(x) else "float"
        raise TypeError(f"an array of {dtype} cannot hold {x.dtype} results: convert it with `.astype({wider})` first")
    if not copy and dtype == x.dtype:
        return x
    return (_to_float if dtype.kind in "fc" else _to_whole)(x, dtype=dtype.name)
