"""The functions that a formula can call, on registers.

The C library's `exp` and `log` take one number at a time, and would hold up a loop of vectors. Those here have no
branch, are right to about one unit in the last place, and are exact about NaN and infinity.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import machine
from .assembly import Register, alike, intrinsic, select, vector_of
from .formulas import FLOAT64, INT64, Apply, Formula, Operand

ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which then sits in the low bits
LOG2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short enough for its multiples to be exact
LOG2_LOW = 1.9082149292705877e-10  # log(2) - LOG2_HIGH
HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
"""Their sum is right to 160 bits, which serves for angles up to 1e14."""

fma = partial(intrinsic, "fmuladd")
"""`a * b + c`, in one instruction if the processor has it."""


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def polynomial(x: Register, coefficients: Sequence[Any]) -> Register:
    """From the constant term up. Terms go in pairs that need not wait for each other (Estrin, 1960)."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]  # type: ignore[no-any-return]


def _exp_parts(x: Register) -> tuple[Register, Register, Register]:
    """q, a and b with exp(x) = (1 + q) * a * b. The power of two comes in halves, so that neither overflows."""
    x = select(x > 710.0, 710.0, x)
    x = select(x < -746.0, -746.0, x)
    rounded = fma(x, 1 / math.log(2), ROUNDER)
    k = rounded - ROUNDER
    r = fma(k, -LOG2_LOW, fma(k, -LOG2_HIGH, x))
    q = fma(polynomial(r, [1 / math.factorial(n) for n in range(2, 14)]), r * r, r)
    half = fma(k, 0.5, ROUNDER).view(INT64)
    return q, _two_to(half), _two_to(rounded.view(INT64) - half)


def _two_to(exponent: Register) -> Register:
    return ((exponent + 1023) << 52).view(FLOAT64)


def exp(x: Register) -> Register:
    q, a, b = _exp_parts(x)
    return (1.0 + q) * a * b


def tanh(x: Register) -> Register:
    q, a, b = _exp_parts(-2.0 * abs(x))
    less_one = fma(q, a * b, a * b - 1.0)
    return intrinsic("copysign", less_one / (2.0 + less_one), x)


def log(x: Register) -> Register:
    is_tiny, root_half = x < 1e-300, _bits(math.sqrt(0.5))
    pattern = select(is_tiny, x * 2.0**54, x).view(INT64) + (_bits(1) - root_half)
    biased = (((pattern >> 52) & 0x7FF) + _bits(ROUNDER)).view(FLOAT64)
    exponent = biased - select(is_tiny, ROUNDER + 1077.0, ROUNDER + 1023.0)
    f = ((pattern & (2**52 - 1)) + root_half).view(FLOAT64) - 1.0  # x = 2**exponent * (1 + f), with 1 + f near 1
    s = f / (2.0 + f)  # log(1 + f) = 2 * (s + s**3 / 3 + ...)
    rest = s * s * polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    result = fma(exponent, LOG2_HIGH, f - fma(s, f - rest, exponent * -LOG2_LOW))
    at_the_edges = select(x == 0.0, -np.inf, select(x < 0.0, np.nan, x))
    return select((x > 0.0) & (x < np.inf), result, at_the_edges)


def log1p(x: Register) -> Register:
    rounded = 1.0 + x
    return log(rounded) + select((rounded > 0.0) & (rounded < np.inf), (x - (rounded - 1.0)) / rounded, 0.0)


def _sine(name: str, quarter_turns: int, x: Register) -> Register:
    """sin(x + quarter_turns * pi / 2)."""
    if not machine.processor().has_fma:  # without which the angle cannot be reduced exactly
        return from_c(name, x)
    rounded = fma(x, 1 / HALF_PI[0], ROUNDER)
    k, turns = rounded - ROUNDER, rounded.view(INT64) + quarter_turns
    r = x
    for part in HALF_PI:
        r = intrinsic("fma", k, -part, r)
    odd = polynomial(r * r, [(-1) ** (n // 2) / math.factorial(n) for n in range(3, 19, 2)])
    even = polynomial(r * r, [(-1) ** (n // 2) / math.factorial(n) for n in range(2, 18, 2)])
    size = select((turns & 1) == 0, r * fma(odd, r * r, 1.0), fma(even, r * r, 1.0))
    return select((turns & 2) == 0, size, -size)


def from_c(name: str, *operands: Any) -> Register:
    """The C library's function of this name, a lane at a time."""
    registers = [each.astype(FLOAT64) for each in alike(*operands)]
    code, lanes = registers[0].code, registers[0].lanes
    return vector_of([code.call(name, *[each.part(lane) for each in registers]) for lane in range(lanes)])


def _on_vectors(name: str, ours: Callable[[Register], Register]) -> Callable[[Register], Register]:
    """For a single number, a call of the C library is as quick to run, and much quicker to compile."""
    return lambda x: ours(x.astype(FLOAT64)) if x.lanes > 1 else from_c(name, x)


def expit(x: Register) -> Register:
    small = FUNCTIONS["exp"](-abs(x))  # the same for x and -x, and as in `logaddexp`, so one loop computes it once
    return select(x < 0.0, small, 1.0) / (1.0 + small)


def logaddexp(x: Register, y: Register) -> Register:
    larger = select(x > y, x, y)
    usual = larger + FUNCTIONS["log1p"](FUNCTIONS["exp"](-abs(x - y)))
    return select(abs(larger) == np.inf, select(x == x, larger, x), usual)


def power(x: Register, y: Any) -> Register:
    is_square = type(y) is int and y == 2  # as a formula itself may write it
    return x * x if is_square else from_c("pow", x, y)


def remainder(x: Register, y: Register) -> Register:
    """With the sign of `y`, where C's has that of `x`."""
    rest = from_c("fmod", x, y)
    shifted = select((rest < 0.0) ^ (y < 0.0), rest + y, rest)
    return select(rest == 0.0, intrinsic("copysign", 0.0, y), shifted)


_IN_C = "fmod cbrt exp2 expm1 log2 log10 tan sinh cosh arcsin arccos arctan arcsinh arccosh arctanh hypot erf erfc"

FUNCTIONS: dict[str, Callable[..., Register]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": power,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "negative": operator.neg, "abs": abs,
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt, ">=": operator.ge,
    "select": select, "expit": expit, "logaddexp": logaddexp, "remainder": remainder,
    "arctan2": partial(from_c, "atan2"),
    "sin": _on_vectors("sin", partial(_sine, "sin", 0)),
    "cos": _on_vectors("cos", partial(_sine, "cos", 1)),
}  # fmt: skip
FUNCTIONS |= {ours.__name__: _on_vectors(ours.__name__, ours) for ours in (exp, tanh, log, log1p)}
FUNCTIONS |= {name: partial(intrinsic, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")}
FUNCTIONS |= {name: partial(from_c, name.replace("arc", "a")) for name in _IN_C.split()}


def evaluate(formula: Formula, operands: Sequence[Register]) -> Any:
    """The register that holds the value of `formula`, or a number if it is one."""
    if type(formula) is Operand:
        operand = operands[formula.place]
        return operand if formula.dtype is None else operand.astype(formula.dtype)
    if type(formula) is Apply:
        return FUNCTIONS[formula.function](*[evaluate(each, operands) for each in formula.operands])
    return formula
