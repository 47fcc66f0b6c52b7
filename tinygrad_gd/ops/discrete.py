"""Functions with no gradient. They give plain arrays, so `if`, `while` and masks work as in NumPy."""

import math
import operator
from typing import Any

import numpy as np

from ..engine.apply import apply
from ..engine.op import SUPPORTED, Array, Op
from ..engine.value import Value, as_value, wrap
from .define import Function, implements, operation, ufunc

for _name, _operator in [
    ("less", operator.lt), ("less_equal", operator.le), ("greater", operator.gt), ("greater_equal", operator.ge),
    ("equal", operator.eq), ("not_equal", operator.ne),
    ("bitwise_and", operator.and_), ("bitwise_or", operator.or_), ("bitwise_xor", operator.xor),
]:  # fmt: skip
    ufunc(_name, forward=_operator)

for _name in (
    "sign", "signbit", "floor", "ceil", "trunc", "rint", "floor_divide", "isfinite", "isinf", "isnan", "invert",
    "logical_and", "logical_or", "logical_xor", "logical_not",
):  # fmt: skip
    ufunc(_name)


def _without_gradient(function: Any, arrays: int) -> Function:
    op = Op(function.__name__, lambda *inputs, rest, **options: np.asarray(function(*inputs, *rest, **options)))
    return lambda *args, **options: apply(op, args[:arrays], {"rest": args[arrays:], **options})


def _on_plain_data(function: Any) -> Function:
    """For results whose shape or type depends on the numbers, and which so cannot be recorded."""
    return lambda *args, **options: function(*(a._read() if type(a) is Value else a for a in args), **options)


_function: Any
for _function in (np.argmax, np.argmin, np.argsort, np.argpartition, np.nanargmax, np.nanargmin, np.any, np.all,
                  np.count_nonzero, np.round, np.around, np.isneginf, np.isposinf):  # fmt: skip
    SUPPORTED[_function] = _without_gradient(_function, 1)
for _function in (np.searchsorted, np.digitize, np.isclose, np.isin):
    SUPPORTED[_function] = _without_gradient(_function, 2)
for _function in (np.nonzero, np.flatnonzero, np.argwhere, np.allclose, np.array_equal):
    SUPPORTED[_function] = _on_plain_data(_function)


def _about_layout(function: Any) -> Function:
    return lambda a, *args, **options: function(a._data, *args, **options)


def _like(function: Any) -> Function:
    return lambda a, *args, **options: wrap(function(a._data, *args, **options)[()])


for _function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj):
    SUPPORTED[_function] = _about_layout(_function)
SUPPORTED[np.zeros_like] = SUPPORTED[np.empty_like] = _like(np.zeros_like)
SUPPORTED[np.ones_like] = _like(np.ones_like)


@implements(np.full_like)
def full_like(a: Value, fill_value: Any, dtype: Any = None, shape: Any = None) -> Array:
    return (np.zeros_like(a, dtype, shape=shape) + as_value(fill_value)).astype(dtype or a.dtype)


def _all_finite(x: Array) -> Any:
    if type(x) is np.ndarray:  # a sum of squares is one fast pass, and is finite unless an element is not, or is huge
        flat = x if x.ndim == 1 else x.ravel("K")
        return math.isfinite(flat.dot(flat)) or bool(np.isfinite(x).all())
    return _recorded_all_finite(x) if type(x) is Value else math.isfinite(x)


SUPPORTED["all_finite"] = _all_finite  # for use where NumPy's warnings are off
_recorded_all_finite: Function = operation("all_finite", lambda x: np.bool(_all_finite(x)))
