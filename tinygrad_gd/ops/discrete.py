"""Functions with no gradient. They give plain arrays, so `if`, `while` and masks work as in NumPy."""

import cmath
import inspect
import math
import operator
from typing import Any

import numpy as np

from ..engine.apply import apply
from ..engine.careful import all_finite
from ..engine.complex_numbers import is_complex
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.filling import fillable
from ..engine.fixed import note_false_zero
from ..engine.operations import define
from ..engine.traits import Native, Pattern, Use
from ..engine.value import Value, as_value, data_of, node_of
from .complex_parts import direction
from .define import Function, implements, ufunc
from .rehearsal import in_dtype, plain, with_plain

_function: Any
for _function, _operator, _symbol in [
    (np.less, operator.lt, "<"), (np.less_equal, operator.le, "<="), (np.equal, operator.eq, "=="),
    (np.greater, operator.gt, ">"), (np.greater_equal, operator.ge, ">="), (np.not_equal, operator.ne, "!="),
]:  # fmt: skip
    ufunc(
        _function, operator=_operator, symbol=_symbol, native=Native(booleans=f"{{0}} {_symbol} {{1}}", compares=True)
    )

for _function, _logical, _operator, _symbol in [
    (np.bitwise_and, np.logical_and, operator.and_, "&"),
    (np.bitwise_or, np.logical_or, operator.or_, "|"),
    (np.bitwise_xor, np.logical_xor, operator.xor, "^"),
]:
    ufunc(_function, operator=_operator, symbol=_symbol, native=Native(booleans=f"{{0}} {_symbol} {{1}}"))
    ufunc(_logical, native=Native(booleans=f"{{0}} {_symbol} {{1}}"))


def _inverted(use: Use) -> str:
    """Compiled code may hold a truth value as Python's own, for which `~True` is -2."""
    return f"{use.operands[0]} ^ np.True_" if not use.out.shape and use.out.dtype == np.bool else ""


ufunc(np.invert, code=_inverted, native=Native(booleans="{0} ^ True"))
ufunc(np.logical_not, native=Native(booleans="{0} ^ True"))
isfinite = ufunc(np.isfinite, native=Native(booleans="abs({0}) < np.inf", compares=True))
ufunc(np.isinf, native=Native(booleans="abs({0}) == np.inf", compares=True))
ufunc(np.isnan, native=Native(booleans="{0} != {0}", compares=True))
ufunc(np.signbit)
ufunc(np.floor_divide, notation="{0} // {1}")  # not native: `floor(1 / 0.1)` is 10, where NumPy has 9
for _function in (np.floor, np.ceil, np.trunc, np.rint):
    ufunc(_function, native=f"np.{_function.__name__}({{0}})")

ufunc(np.heaviside, lambda g, out, x, y: None, lambda g, out, x, y: g * (x == 0), reads=("", "x"))
sign = ufunc(np.sign, native="select({0} > 0.0, 1.0, select({0} < 0.0, -1.0, {0}))")


@implements(np.sign)
def _sign_of_a_parameter(x: Array) -> Array:
    if node_of(x) and (x == 0).any():
        note_false_zero()
    return direction(x) if is_complex(x) else sign(x)


def _without_gradient(function: Any, arrays: int, **traits: Any) -> Any:
    """The first `arrays` arguments are inputs of the operation, and the others its settings."""
    op = define(function.__name__, lambda *inputs, **options: np.asarray(function(*inputs, **options)), **traits)

    def run(*args: Any, **options: Any) -> Array:
        if len(args) != arrays:
            options = dict(inspect.signature(function).bind(*args, **options).arguments)
            args = tuple(options.pop(name) for name in list(options)[:arrays])
        return apply(op, args, {name: plain(option) for name, option in options.items()})

    SUPPORTED[function] = run
    return op


for _function in (np.argmax, np.argmin, np.argsort, np.argpartition, np.nanargmax, np.nanargmin, np.count_nonzero,
                  np.round, np.around, np.fix, np.isneginf, np.isposinf, np.iscomplex, np.isreal):  # fmt: skip
    _without_gradient(_function, 1)
for _function in (np.searchsorted, np.digitize, np.isclose, np.isin):
    _without_gradient(_function, 2)


def _any_code(use: Use) -> str:
    """`np.any` takes microseconds to get started, and a loss on pandas objects asks it about NaN at every sum."""
    return "" if use.params else f"np.bool(np.count_nonzero({use.operands[0]}))"


_without_gradient(np.any, 1, code=_any_code, pattern=Pattern.REDUCE, native=Native(booleans="{0}", combine="any"))
ALL = _without_gradient(np.all, 1, pattern=Pattern.REDUCE, native=Native(booleans="{0}", combine="all"))


def _finite_code(use: Use) -> str:
    of_one = cmath.isfinite if is_complex(use.args[0]) else math.isfinite
    return f"{use.hold(all_finite if use.args[0].shape else of_one, 'finite')}({use.operands[0]})"


ALL_FINITE = define("all_finite", all_finite, pattern=Pattern.ALL_FINITE, code=_finite_code)
"""What the compiler makes of `np.isfinite(x).all()`, which ends every backward pass."""


def _on_plain_data(function: Any) -> Function:
    """For results whose shape or type depends on the numbers, and which so cannot be recorded."""
    return lambda *args, **options: with_plain(function, *args, **options)


def _about_layout(function: Any) -> Function:
    return lambda a, *args, **options: function(data_of(a), *args, **options)


def _like(function: Any) -> Function:
    return lambda a, *args, **options: fillable(with_plain(function, data_of(a), *args, **options))


for _function in (np.nonzero, np.flatnonzero, np.argwhere, np.allclose, np.array_equal, np.array_equiv, np.lexsort):
    SUPPORTED[_function] = _on_plain_data(_function)
for _function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.diag_indices_from,
                  np.tril_indices_from, np.triu_indices_from):  # fmt: skip
    SUPPORTED[_function] = _about_layout(_function)
SUPPORTED[np.result_type] = lambda *items: np.result_type(*map(data_of, items))
SUPPORTED[np.zeros_like] = SUPPORTED[np.empty_like] = _like(np.zeros_like)
SUPPORTED[np.ones_like] = _like(np.ones_like)


@implements(np.full_like)
def full_like(
    a: Value, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Array:
    blank = np.zeros_like(a, dtype, order, subok, shape)
    if type(fill_value) in (int, float):
        return fillable(np.full_like(data_of(blank), fill_value))
    fill = in_dtype(as_value(fill_value), blank.dtype)
    while fill.ndim > blank.ndim and len(fill) == 1:
        fill = fill[0]
    return as_value(np.broadcast_to(fill, blank.shape).copy())
