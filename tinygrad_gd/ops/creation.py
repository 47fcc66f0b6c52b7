"""The functions that make an array. NumPy brings them to us for `like=v`, and `tinygrad_gd.numpy` without that."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import is_inexact
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.filling import fillable
from ..engine.value import as_value, holds_values
from .define import Function, implements
from .rehearsal import in_dtype, rehearse, with_plain
from .shapes import view_or_copy


@implements(np.array)
def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, **layout: Any) -> Array:
    if not holds_values(object):
        return to_fill(np.array(object, dtype, ndmin=ndmin, **layout))
    given = as_value(object)
    result = in_dtype(given, rehearse(np.array, given, dtype, **layout).dtype)
    if copy is False and result is not object:
        raise ValueError("this array cannot be made without a copy: leave out `copy=False`")
    if copy and result is object or type(object) is np.ndarray:
        result = result.copy()
    elif result is object and layout.get("order") in ("C", "F"):
        result = view_or_copy(result, result.shape)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, np.asfortranarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, ndmin=1, order="C")


def to_fill(made: Array, is_blank: bool = False) -> Array:
    """A new array as a constant, if it is of a kind that could hold a gradient.

    Only a blank one surely lies in memory as NumPy's would: a copy takes after its original, which may not.
    """
    can_hold = type(made) is np.ndarray and is_inexact(made)
    return fillable(made, is_blank and made.flags.c_contiguous) if can_hold else made


def _blank(function: Function) -> Function:
    return lambda *args, **options: to_fill(with_plain(function, *args, **options), is_blank=True)


for _function in (np.zeros, np.ones, np.eye, np.identity):
    SUPPORTED[_function] = _blank(_function)
SUPPORTED[np.empty] = _blank(np.zeros)  # stray NaNs would look like a fault


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Array:
    if not holds_values(fill_value):
        return to_fill(with_plain(np.full, shape, fill_value, dtype, order), is_blank=True)
    fill = as_value(fill_value)
    return np.full_like(fill, fill, dtype, order, shape=shape)
