"""The functions that write into their first argument. Each comes down to an assignment."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import is_inexact
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED, PlainTarget
from ..engine.value import Value, as_value, data_of, refuse_to_drop
from .define import Function, implements
from .indexing import join_index, scattered, split_index, storable
from .rehearsal import plain, with_plain
from .shapes import ravel


def _write(a: Array, values: Any, how: Function) -> None:
    """`how(marks, positions)` writes the positions of `values` as NumPy would write the values themselves."""
    if not isinstance(a, Value):
        raise PlainTarget
    marks, values = np.full(a.shape, -1), storable(values, a)
    how(marks, np.arange(values.size).reshape(values.shape))
    a[marks >= 0] = ravel(values)[marks[marks >= 0]]


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    _write(a, val, lambda marks, new: np.fill_diagonal(marks, new, wrap))


@implements(np.put)
def put(a: Array, ind: Any, v: Array, mode: Any = "raise") -> None:
    _write(a, v, lambda marks, new: np.put(marks, plain(ind), new, mode))


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    _write(arr, values, lambda marks, new: np.put_along_axis(marks, plain(indices), new, axis))


@implements(np.putmask)
def putmask(a: Array, mask: Array, values: Array) -> None:
    _write(a, values, lambda marks, new: np.putmask(marks, plain(mask), new))


@implements(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    _write(arr, vals, lambda marks, new: np.place(marks, plain(mask), new))


def _sample(values: Array) -> Array:
    """NumPy 2.0 decides by its size whether a single number can be cast."""
    return np.empty(0, values.dtype) if values.ndim else data_of(values)


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Value):
        raise PlainTarget
    sample = src if type(src) in (int, float, complex) else _sample(as_value(src))
    np.copyto(np.empty(0, dst.dtype), sample, casting)  # for its objections
    dst[...] = src if where is True else np.where(where, storable(src, dst).astype(dst.dtype), dst)


def _adding_at(ufunc: np.ufunc) -> Function:
    def at(a: Array, indices: Any, b: Array) -> None:
        if not isinstance(a, Value):
            raise PlainTarget
        b = as_value(b)
        if not is_inexact(a) and not np.can_cast(b.dtype, a.dtype):  # NumPy rounds after each addition
            refuse_to_drop(b, f"adding it to an array of {a.dtype}", "`np.zeros_like(v, dtype=float)` for the array")
            totals = np.array(a)
            with_plain(ufunc.at, totals, indices, b)
            a[...] = totals
            return
        arrays: list[Array] = []
        index = join_index(split_index(indices, arrays), tuple(map(as_value, arrays)))
        a[...] = ufunc(a, scattered(index, np.broadcast_to(b, a[index].shape).astype(a.dtype), a.shape))

    return at


SUPPORTED[np.add.at], SUPPORTED[np.subtract.at] = _adding_at(np.add), _adding_at(np.subtract)
