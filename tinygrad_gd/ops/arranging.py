"""More ways to lay elements out. They are made of indexing and joining, and need no rules."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.value import as_value, holds_values, note_view, on_purpose
from .define import Function, arraylike, implements
from .indexing import storable, take
from .rehearsal import in_dtype, plain, with_plain
from .shapes import diag, gathering, ravel, rearranged, reshape


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    vectors = [arraylike(x) for x in xi]
    blanks = np.meshgrid(*[np.empty(x.size, bool) for x in vectors], copy=False, sparse=True, indexing=indexing)
    grids = [reshape(x, blank.shape) for x, blank in zip(vectors, blanks, strict=True)]
    if not sparse:
        grids = list(np.broadcast_arrays(*grids))
    return tuple(on_purpose(grid.copy()) if copy else grid for grid in grids)


@implements(sliding_window_view)
def windows(x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False) -> Array:
    result = gathering(sliding_window_view)(x, window_shape, axis)
    note_view(x, result)
    return result


def _innermost(nested: Any) -> Iterator[Any]:
    if type(nested) is list:
        for item in nested:
            yield from _innermost(item)
    else:
        yield nested


def _refilled(nested: Any, supply: Iterator[Any]) -> Any:
    return [_refilled(item, supply) for item in nested] if type(nested) is list else next(supply)


@implements(np.block)
def block(arrays: Any) -> Array:
    parts = [as_value(part) for part in _innermost(arrays)]
    return rearranged(lambda *places: np.block(_refilled(arrays, iter(places))), *parts)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr = as_value(arr)
    values = in_dtype(storable(values, arr), arr.dtype)
    return rearranged(lambda old, new: with_plain(np.insert, old, obj, new, axis), arr, values)


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    if not a.size:
        return a.sum(dtype=a.dtype) + with_plain(np.resize, np.empty(0, a.dtype), new_shape)
    return gathering(np.resize)(a, new_shape)


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Array:
    return rearranged(lambda *places: np.choose(plain(a), places, mode=mode), *choices)


@implements(np.compress)
def compress(condition: Any, a: Array, axis: int | None = None) -> Array:
    condition = arraylike(condition)
    if condition.ndim != 1:
        raise ValueError(f"the condition must be a vector, not of shape {condition.shape}")
    return take(as_value(a), np.flatnonzero(condition != 0), axis)


SUPPORTED[np.extract] = lambda condition, arr: compress(ravel(arraylike(condition)), arr)
SUPPORTED[np.diagflat] = lambda v, k=0: diag(ravel(v), k)
if hasattr(np, "unstack"):  # from NumPy 2.1 on
    SUPPORTED[np.unstack] = lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0))

# Those that call a function of the user's on each part


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Array:
    x, conditions = as_value(x), arraylike(condlist).astype(bool)
    is_single = conditions.ndim == 0 or (conditions.ndim == 1 and x.ndim)
    masks = [conditions] if is_single else list(conditions)
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(np.stack(masks), axis=0))
    if len(funclist) != len(masks):
        raise ValueError(f"with {len(masks)} conditions there must be as many functions, or one more for the rest")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (inside := x[mask]).size:
            result[mask] = piece(inside, *args, **options)
    return result


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: Array, *args: Any, **options: Any) -> Array:
    lanes = np.moveaxis(arr, operator.index(axis), -1)
    others = lanes.shape[:-1]
    if 0 in others:
        raise ValueError(f"an array of shape {arr.shape} has nothing along axis {axis} to apply a function to")
    results = [func1d(lanes[index], *args, **options) for index in np.ndindex(others)]
    if holds_values(results):  # as in NumPy, the first sets the dtype
        first = as_value(results[0])
        stacked = in_dtype(storable(results, first), first.dtype)
    else:
        stacked = np.array(results, np.asarray(results[0]).dtype)
    axis, new_axes = axis % arr.ndim, stacked.ndim - 1
    stacked = stacked.reshape(others + stacked.shape[1:])
    return np.moveaxis(stacked, range(-new_axes, 0), range(axis, axis + new_axes)).copy()
