"""Reductions with `where=` or `initial=`. What is left out is replaced by a number that changes nothing."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import is_inexact
from ..engine.core import Array
from ..engine.dispatch import PARTIAL
from ..engine.value import as_value, data_of, on_purpose
from .define import Function, arraylike, floating
from .reductions import axes_of, in_front, kept_shape
from .rehearsal import in_dtype, rehearse
from .shapes import reshape


def _mask(where: Any, a: Array) -> Array:
    return np.broadcast_to(arraylike(where).astype(bool), a.shape)


def _in_range(number: float, dtype: np.dtype[Any]) -> Array:
    """For integers, the largest and the smallest stand in for the infinities."""
    if dtype.kind in "iu":
        number = min(max(number, np.iinfo(dtype).min), np.iinfo(dtype).max)
    return dtype.type(number > 0 if dtype.kind == "b" else number)


def _folding(numpy: Function, neutral: float, default: int | None = None) -> Function:
    def function(a: Array, axis: Any = default, *, keepdims: bool = False, **options: Any) -> Array:
        a = as_value(a)
        where, initial = options.pop("where", True), options.pop("initial", None)
        start = {} if initial is None else {"initial": data_of(initial)}
        dtype = rehearse(numpy, a, axis, **options, **start, where=where is True or np.array(True)).dtype
        if np.isinf(neutral):  # it must be the very end of the range that the result is in
            a = in_dtype(a, dtype)
        axis = axes_of(a, axis) if a.ndim else None
        terms = in_front(np.where(_mask(where, a), a, _in_range(neutral, a.dtype)), axis)
        if initial is not None:
            first = np.broadcast_to(in_dtype(arraylike(initial), dtype), (1, *terms.shape[1:]))
            terms = np.concatenate([first, terms])
        result = in_dtype(numpy(terms, 0, **options), dtype)
        return reshape(result, kept_shape(a.shape, axis)) if keepdims else result

    return function


def _averaging(numpy: Function, skipping_nan: Function) -> Function:
    def function(a: Array, axis: Any = None, *, keepdims: bool = False, where: Any = True, **options: Any) -> Array:
        if np.dtype(options.get("dtype")).kind not in "fc":
            raise NotImplementedError(f"dtype={np.dtype(options['dtype'])} and where=")
        a = as_value(a)
        rehearse(numpy, a, axis, options.get("dtype"), where=where is True or np.array(True))
        mask, axis = _mask(where, a), axis if a.ndim else None
        result = skipping_nan(np.where(mask, floating(a), np.nan), axis, keepdims=keepdims, **options)
        if numpy is skipping_nan or not is_inexact(a):
            return result
        return on_purpose(np.where(np.any(mask & np.isnan(a), axis=axis, keepdims=keepdims), np.nan, result))

    return function


_function: Any
_functions: Any
_skipping: Any
for _neutral, _ufunc, _functions in [
    (0, np.add, [np.sum, np.nansum]),
    (1, np.multiply, [np.prod, np.nanprod]),
    (-np.inf, np.maximum, [np.max, np.amax, np.nanmax]),
    (np.inf, np.minimum, [np.min, np.amin, np.nanmin]),
]:
    PARTIAL[_ufunc.reduce] = _folding(_ufunc.reduce, _neutral, default=0)
    for _function in _functions:
        PARTIAL[_function] = _folding(_function, _neutral)
PARTIAL[np.logaddexp.reduce] = _folding(np.logaddexp.reduce, -np.inf, default=0)
for _function, _skipping in [(np.mean, np.nanmean), (np.var, np.nanvar), (np.std, np.nanstd)]:
    PARTIAL[_function], PARTIAL[_skipping] = _averaging(_function, _skipping), _averaging(_skipping, _skipping)
