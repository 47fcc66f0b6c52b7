"""Reading and writing by index. Index arrays are inputs like any other, so they are copied and recorded like any."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.apply import apply
from ..engine.mode import MODE
from ..engine.op import Array, Op, Patch
from ..engine.value import Value, as_value
from .define import Function, arraylike, implements, operation
from .shapes import along, ravel

_ARRAYS = {np.ndarray, Value}


class Slot(NamedTuple):
    """Stands in an index for the array at this position among the operation's index arrays."""

    position: int


def split_index(index: Any, arrays: list[Array]) -> tuple[Any, ...]:
    """The fixed part of `index`. Its arrays are added to `arrays`, and leave a `Slot` behind."""
    parts = []
    for part in index if type(index) is tuple else (index,):
        if type(part) is slice:
            part = slice(*[end if end is None else operator.index(end) for end in (part.start, part.stop, part.step)])
        elif isinstance(part, np.integer):
            part = int(part)
        elif type(part) is not int and part is not None and part is not ...:
            if type(part) is Value and part.dtype == bool and MODE.get().tape:
                int(part.sum())  # the shape of the result depends on this count, so the recording must see it read
            arrays.append(np.array([], int) if isinstance(part, list) and not part else part)
            part = Slot(len(arrays) - 1)
        parts.append(part)
    return tuple(parts)


def join_index(index: tuple[Any, ...], arrays: tuple[Array, ...]) -> tuple[Any, ...]:
    return tuple([arrays[part.position] if type(part) is Slot else part for part in index])


def _may_repeat(index: tuple[Any, ...]) -> bool:
    return not _ARRAYS.isdisjoint(map(type, index))


_GET = Op(
    "getitem",
    lambda x, *arrays, index: x[join_index(index, arrays) if arrays else index],
    lambda g, out, x, *arrays, index: Patch(join_index(index, arrays) if arrays else index, g),
    drops=True,
    view=True,
)


@implements("getitem")
def getitem(x: Array, index: Any) -> Array:
    if type(index) is int:
        return apply(_GET, (x,), {"index": (index,)})
    arrays: list[Array] = []
    index = split_index(index, arrays)
    result = apply(_GET, (x, *arrays), {"index": index})
    if None in index and type(result) is Value:
        result._axis_on_purpose = True
    return result


def _added_up(patches: Any, shape: tuple[int, ...]) -> Array:
    """Zeros, plus each patch."""
    out = np.zeros(shape, patches[0][1].dtype)
    for at, values in patches:
        if _may_repeat(at):
            np.add.at(out, at, values)
        else:
            out[at] += values
    return out


def _scattered(*inputs: Array, shape: tuple[int, ...], indices: tuple[Any, ...]) -> Array:
    """The inputs are the index arrays, then a piece for each index."""
    pieces = zip(indices, inputs[-len(indices) :], strict=True)
    return _added_up([(join_index(index, inputs), piece) for index, piece in pieces], shape)


_scatter = operation(
    "scatter",
    _scattered,
    each=lambda position, g, out, inputs, shape, indices: getitem(
        g, join_index(indices[position - len(inputs)], inputs)
    ),
    drops=True,
)


@implements("assemble")
def assemble(patches: list[Patch], shape: tuple[int, ...], rest: Array = None) -> Array:
    """The sum of `patches` and `rest` as one array."""
    if Value in [type(part) for at, values in patches for part in (values, *at)]:
        arrays: list[Array] = []
        indices = tuple([split_index(at, arrays) for at, _ in patches])
        total = _scatter(*arrays, *[values for _, values in patches], shape=shape, indices=indices)
    else:
        total = _added_up(patches, shape)
        if type(rest) is np.ndarray and rest.dtype == total.dtype:
            return np.add(total, rest, out=total)
    return total if rest is None else total + rest


def _stored(x: Array, new: Array, *arrays: Array, index: tuple[Any, ...]) -> Array:
    out = np.array(x)
    out[join_index(index, arrays)] = new
    return out


def _last_writes(*arrays: Array, shape: tuple[int, ...], index: tuple[Any, ...]) -> Array:
    """Where an index repeats, only the last write stays. True for those that do."""
    places, index = np.zeros(shape, int), join_index(index, arrays)
    places[index] = writes = np.arange(places[index].size).reshape(places[index].shape)
    return places[index] == writes


def _stored_by_new(g: Array, out: Array, x: Array, new: Array, *arrays: Array, index: tuple[Any, ...]) -> Array:
    taken = getitem(g, join_index(index, arrays))
    return np.where(_stays(*arrays, shape=x.shape, index=index), taken, 0) if _may_repeat(arrays) else taken


_stays = operation("last_writes", _last_writes)
_store: Function = operation(
    "setitem",
    _stored,
    lambda g, out, x, new, *arrays, index: _store(g, 0, *arrays, index=index),
    _stored_by_new,
    drops=True,
    small=16,  # filling an array in a loop must not keep every version of it
)


@implements("setitem")
def setitem(x: Value, index: Any, new: Any) -> Array:
    """A copy of `x` with `new` at `index`."""
    new = as_value(new)
    if x.dtype.kind != "f":
        new._refuse_to_drop(f"storing it in an array of {x.dtype}", "`np.zeros_like(v, dtype=float)` for the array")
    arrays: list[Array] = []
    index = split_index(index, arrays)
    return _store(x, new, *arrays, index=index)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array) -> None:
    if type(a) is not Value:
        raise NotImplementedError("a plain array to fill")
    a[np.diag_indices(min(a.shape), a.ndim)] = val


@implements("add.at")
def add_at(a: Array, indices: Any, b: Array) -> None:
    if type(a) is not Value:
        raise NotImplementedError("a plain array to add to (make it with `np.zeros_like(v)`)")
    arrays: list[Array] = []
    index = join_index(split_index(indices, arrays), tuple(map(as_value, arrays)))
    a[...] = a + assemble([Patch(index, np.broadcast_to(as_value(b), a[index].shape).astype(a.dtype))], a.shape)


@implements(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    a = ravel(a) if axis is None else a
    axis, indices = normalize_axis_index(axis or 0, np.ndim(a)), arraylike(indices).astype(np.intp, casting="same_kind")
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return getitem(a, along(axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr = ravel(arr) if axis is None else arr
    if np.ndim(indices) != arr.ndim:
        raise ValueError(f"the indices must have {arr.ndim} dimensions, as the array has, not {np.ndim(indices)}")
    index = list(np.indices(arr.shape, sparse=True))
    index[axis or 0] = indices
    return getitem(arr, tuple(index))
