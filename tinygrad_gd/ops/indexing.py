"""Reading and writing by index. Index arrays are inputs like any other, so they are copied and recorded like any."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.accumulation import PATCHING, Patch
from ..engine.apply import apply
from ..engine.complex_numbers import is_complex, is_inexact
from ..engine.core import Array, Node
from ..engine.dispatch import METHODS
from ..engine.labelled import unlabelled
from ..engine.mode import MODE
from ..engine.operations import define
from ..engine.traits import Pattern, Use
from ..engine.value import Value, as_value, note_view, on_purpose, refuse_to_drop
from .batching import as_last_axis
from .define import Operation, arraylike, implements, operation
from .shapes import along, ravel

_ARRAYS = {np.ndarray, Value}
_PLAIN_ENDS = {int, type(None)}


class Slot(NamedTuple):
    """Stands in an index for the array at this position among the operation's index arrays."""

    position: int


def split_index(index: Any, arrays: list[Array]) -> tuple[Any, ...]:
    """The fixed part of `index`. Its arrays are added to `arrays`, and leave a `Slot` behind."""
    parts = []
    for part in index if type(index) is tuple else (index,):
        if type(part) is slice:
            part = _whole_numbers(part)
        elif isinstance(part, np.integer):
            part = int(part)
        elif type(part) is not int and part is not None and part is not ...:
            arrays.append(_index_array(part))
            part = Slot(len(arrays) - 1)
        parts.append(part)
    return tuple(parts)


def _whole_numbers(span: slice) -> slice:
    ends = span.start, span.stop, span.step
    if _PLAIN_ENDS.issuperset(map(type, ends)):
        return span
    return slice(*[end if end is None else operator.index(end) for end in ends])


def _index_array(part: Any) -> Array:
    if type(part) is list and not part:
        return np.array([], int)
    if isinstance(part, Value):
        part = unlabelled(part)
        if part.dtype == bool and MODE.get().tape:
            int(part.sum())  # the shape of the result depends on this count, so the recording must see it read
    return part


def join_index(index: tuple[Any, ...], arrays: Sequence[Array]) -> tuple[Any, ...]:
    return tuple([arrays[part.position] if type(part) is Slot else part for part in index])


def index_text(index: tuple[Any, ...], arrays: Sequence[str]) -> str:
    """`index` as it is written between brackets, given the text of its arrays."""

    def spelled(part: Any) -> str:
        if type(part) is slice:
            return f"{part.start}:{part.stop}:{part.step}".removesuffix(":None").replace("None", "")
        return "..." if part is ... else str(part)

    return ", ".join(map(spelled, join_index(index, arrays))) or "()"


def _may_repeat(index: tuple[Any, ...]) -> bool:
    return not _ARRAYS.isdisjoint(map(type, index))


def _leaving_the_last_axis(index: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*index, slice(None)) if ... in index else index


_BATCH = as_last_axis(lambda node, _: {"index": _leaving_the_last_axis(node.params["index"])})


def _subscript(use: Use) -> str:
    return f"{use.operands[0]}[{index_text(use.params['index'], use.operands[1:])}]"


def _quick_subscript(use: Use) -> str:
    index, out = use.params["index"], use.out
    takes_rows = index == (Slot(0),) and use.args[1].shape and use.args[1].dtype == np.intp
    if takes_rows and out.in_c_order:
        return f"{use.operands[0]}.take({use.operands[1]}, axis=0)"
    return _subscript(use) + ("[()]" if ... in index and not out.shape else "")


GET = define(
    "getitem",
    lambda x, *arrays, index: x[join_index(index, arrays) if arrays else index],
    lambda g, out, x, *arrays, index: Patch((join_index(index, arrays) if arrays else index, g, assemble)),
    drops=True, view=True, reads="", batch=_BATCH, notation=_subscript, code=_quick_subscript, pattern=Pattern.GATHER,
)  # fmt: skip
PATCHING.add(GET)


def getitem(x: Array, index: Any) -> Array:
    if type(index) is int:
        return apply(GET, (x,), {"index": (index,)})
    if type(index) is slice:
        return apply(GET, (x,), {"index": (_whole_numbers(index),)})
    arrays: list[Array] = []
    index = split_index(index, arrays)
    if index in ((), (...,)) and not x.shape:  # a number has no part to make a patch of
        return x.copy()
    result = apply(GET, (x, *arrays), {"index": index})
    is_by_integers = arrays and all(map(_is_one_position, arrays))
    if is_by_integers and type(x) is Value and result.shape:
        note_view(x, result)
    return on_purpose(result) if None in index else result


def _is_one_position(part: Array) -> bool:
    """Such a Value stands for an integer, with which NumPy gives a view."""
    return type(part) is Value and not part.shape and part.dtype.kind in "iu"


def _added_up(patches: Any, shape: tuple[int, ...]) -> Array:
    """Zeros, plus each patch."""
    out = np.zeros(shape, patches[0][1].dtype)
    for at, values, _ in patches:
        if _ARRAYS.isdisjoint(map(type, at)):
            out[at] += values
        else:  # an element may be named twice
            np.add.at(out, at, values)
    return out


def _scattered(*inputs: Array, shape: tuple[int, ...], indices: tuple[Any, ...]) -> Array:
    """The inputs are the index arrays, then a piece for each index."""
    pieces = zip(indices, inputs[-len(indices) :], strict=True)
    return _added_up([(join_index(index, inputs), piece, None) for index, piece in pieces], shape)


def _scatter_in_lines(use: Use) -> str:
    indices = use.params["indices"]
    if len(indices) < len(use.operands):  # it has index arrays
        return ""
    lines = [f"np.zeros({use.out.shape}, {use.out.dtype.name!r})"]
    for index, piece in zip(indices, use.operands, strict=True):
        lines.append(f"{use.result}[{index_text(index, ())}] += {piece}")
    return "\n".join(lines)


def _scatter_rule(position: int, g: Array, out: Array, inputs: Any, shape: Any, indices: Any) -> Array:
    return getitem(g, join_index(indices[position - len(inputs)], inputs))


def _scatter_batch(node: Node, position: int, g: Array) -> Array:
    index = _leaving_the_last_axis(node.params["indices"][position - len(node.args)])
    return getitem(g, join_index(index, node.args))


scatter = operation(
    "scatter", _scattered, each=_scatter_rule,
    drops=True, batch=_scatter_batch, code=_scatter_in_lines, pattern=Pattern.SCATTER,
    notation=lambda use: f"place_in_zeros({', '.join(use.operands)}, shape={use.params['shape']})",
)  # fmt: skip


def assemble(patches: list[Patch], shape: tuple[int, ...], rest: Array = None) -> Array:
    """The sum of `patches` and `rest` as one array."""
    if Value in [type(part) for at, values, _ in patches for part in (values, *at)]:
        arrays: list[Array] = []
        indices = tuple([split_index(patch.at, arrays) for patch in patches])
        total = scatter(*arrays, *[patch.values for patch in patches], shape=shape, indices=indices)
    else:
        total = _added_up(patches, shape)
        if type(rest) is np.ndarray and rest.dtype == total.dtype:
            return np.add(total, rest, out=total)
    return total if rest is None else total + rest


def scattered(index: tuple[Any, ...], values: Array, shape: tuple[int, ...]) -> Array:
    """Zeros, with `values` added at `index`."""
    return assemble([Patch((index, values, assemble))], shape)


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


def _with_stored(use: Use) -> str:
    x, new, *arrays = use.operands
    return f"({x} with [{index_text(use.params['index'], arrays)}] = {new})"


_stays = operation("last_writes", _last_writes, notation=lambda use: f"last_writes({', '.join(use.operands)})")
_store: Operation = operation(
    "setitem", _stored, lambda g, out, x, new, *arrays, index: _store(g, 0, *arrays, index=index), _stored_by_new,
    drops=True, reads="", batch=_BATCH, notation=_with_stored, pattern=Pattern.STORE,
    small=16,  # filling an array in a loop must not keep every version of it
)  # fmt: skip


def storable(new: Any, x: Array) -> Array:
    """`new` as a Value, if the array `x` could hold it without losing its gradient."""
    if type(new) is complex or (not is_inexact(x) and type(new) in (int, float)):
        new = np.array(new, x.dtype)  # NumPy refuses a Python number that does not fit, where it would cast an array
    new = as_value(new)
    if is_complex(new) and not is_complex(x):
        refuse_to_drop(new, "storing it in a real array", "`np.zeros_like(v, dtype=complex)` for the array, or `.real`")
    if not is_inexact(x):
        refuse_to_drop(new, f"storing it in an array of {x.dtype}", "`np.zeros_like(v, dtype=float)` for the array")
    return new


def setitem(x: Value, index: Any, new: Any) -> Array:
    """A copy of `x` with `new` at `index`."""
    new = storable(new, x)
    arrays: list[Array] = []
    index = split_index(index, arrays)
    if index in ((), (...,)) and not x.shape:
        return as_value(new.reshape(()).astype(x.dtype))
    return _store(x, new, *arrays, index=index)


METHODS[Value.__getitem__], METHODS[Value.__setitem__] = getitem, setitem


@implements(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    a = ravel(a) if axis is None or not np.ndim(a) else a
    axis = 0 if axis is None else normalize_axis_index(axis, np.ndim(a))
    casting = "same_kind" if type(indices) in _ARRAYS else "unsafe"  # NumPy reads a list as integers
    indices = arraylike(indices).astype(np.intp, casting=casting)
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    if 0 in before or (0 in after and mode != "raise"):  # nothing is taken, so no index is out of bounds
        return a.reshape(before + indices.shape + after).copy()
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return getitem(a, along(axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, indices = ravel(arr) if axis is None else arr, arraylike(indices)
    if np.ndim(indices) != arr.ndim:
        raise ValueError(f"the indices must have {arr.ndim} dimensions, as the array has, not {np.ndim(indices)}")
    index = list(np.indices(arr.shape, sparse=True))
    index[0 if axis is None else axis] = indices
    if indices.dtype.kind not in "iu":
        raise IndexError(f"the indices must be integers, not {indices.dtype}")
    return getitem(arr, tuple(index))
