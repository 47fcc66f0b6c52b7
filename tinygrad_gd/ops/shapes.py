"""Operations that move elements about. Each rule moves the gradient back."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine.accumulation import stretched
from ..engine.apply import apply
from ..engine.core import Array, pull
from ..engine.dispatch import SUPPORTED
from ..engine.filling import Relayout, is_in_c_order, settled
from ..engine.traits import SMALL, Pattern, Use
from ..engine.value import as_value, note_view, on_purpose, wrap
from .batching import as_last_axis
from .define import Function, arraylike, elementwise, implements, operation
from .elementwise import choice
from .rehearsal import common_dtype, in_dtype, no_out, plain, rehearse, with_plain

_ONLY_INT = {int}


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to the (non-negative) `axis`."""
    return (*[slice(None)] * axis, index)


def whole_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """`axes` as non-negative integers. `True` is an integer to Python, but no axis to NumPy."""
    if type(axes) in (tuple, list) and bool in map(type, axes):
        raise TypeError(f"axes are integers, not booleans as in {axes}")
    return normalize_axis_tuple(axes, ndim)


def _as_method(name: str, setting: str) -> Callable[[Use], str]:
    return lambda use: f"{use.operands[0]}.{name}({use.params[setting]})" if use.out.shape else ""


def _scalars_listed(use: Use) -> str:
    return f"np.array([{', '.join(use.operands)}])" if len(use.out.shape) == 1 else ""


_reshape = operation(
    "reshape", lambda x, shape: x.reshape(shape), lambda g, out, x, shape: g.reshape(x.shape),
    view=True, reads="", batch=as_last_axis(), identity=True, code=_as_method("reshape", "shape"),
    pattern=Pattern.RESHAPE,
)  # fmt: skip
_transpose = operation(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(axis) for axis in range(len(axes))]),
    view=True, reads="", batch=as_last_axis(lambda node, _: {"axes": (*node.params["axes"], len(node.shape))}),
    notation=lambda use: f"{use.operands[0]}.T" if use.params["axes"] == (1, 0) else "",
    code=_as_method("transpose", "axes"), pattern=Pattern.TRANSPOSE,
)  # fmt: skip
_broadcast = elementwise(
    "broadcast_to", stretched, lambda g, out, x, shape: g,
    view=True, reads="", identity=True, pattern=Pattern.BROADCAST,
)  # fmt: skip
_concatenate = operation(
    "concatenate",
    lambda *parts, axis, edges: np.concatenate(parts, axis),
    each=lambda position, g, out, inputs, axis, edges: g[along(axis, slice(edges[position], edges[position + 1]))],
    reads="", batch=pull, pattern=Pattern.JOIN,
    notation=lambda use: f"concatenate({', '.join(use.operands)}, axis={use.params['axis']})",
)  # fmt: skip
stacked = operation(
    "stack",
    lambda *parts, axis: np.stack(parts, axis) if np.ndim(parts[0]) else np.array(parts),
    each=lambda position, g, out, inputs, axis: g[along(axis, position)],
    reads="", batch=pull, code=_scalars_listed, pattern=Pattern.JOIN,
)  # fmt: skip


def _as_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is int:
        return (shape,)
    if type(shape) is tuple and _ONLY_INT.issuperset(map(type, shape)):
        return shape
    lengths = tuple(shape) if np.iterable(shape) else (shape,)
    if bool in map(type, lengths):
        raise TypeError(f"a shape is made of integers, not of booleans as in {shape}")
    return tuple(map(operator.index, lengths))


@implements(np.reshape)
def reshape(a: Array, shape: Any, order: str | None = "C") -> Array:
    shape = a.shape if shape is None else _as_shape(shape)
    if order in ("C", "c", None):
        if _merges_no_axes(a.shape, shape) or is_in_c_order(a):
            return on_purpose(_to_shape(shape).view_of(a))
        return on_purpose(view_or_copy(a, shape))
    if order in ("F", "f"):
        return on_purpose(reshape(a.T, shape[::-1]).T)
    raise NotImplementedError(f"order={order!r}")


@lru_cache
def _to_shape(shape: tuple[int, ...]) -> Relayout:
    return Relayout(_reshape.op, {"shape": shape})


def view_or_copy(a: Array, shape: tuple[int, ...]) -> Array:
    """For where NumPy gives either, as its array happens to lie in memory. A write that would tell is refused."""
    return apply(_reshape.op, (settled(a),), {"shape": shape})  # `apply` notes the views of ordinary Values alone


def _merges_no_axes(old: tuple[int, ...], new: tuple[int, ...]) -> bool:
    """Of a vector, or where only axes of length 1 come and go, a reshape is a view whatever the strides are."""
    is_a_vector = len(old) - old.count(1) <= 1
    return is_a_vector or (1 in old + new and _without_ones(old) == _without_ones(new))


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    """Unlike `reshape`, NumPy's `ravel` copies even a vector if its elements are not side by side."""
    if order == "C" and is_in_c_order(a):
        return reshape(a, -1)
    if order in ("F", "f"):
        return ravel(a.T)
    if order not in ("C", "c", None):
        raise NotImplementedError(f"order={order!r}")
    return on_purpose(view_or_copy(a, (-1,)))


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    if axes is None:
        return _axes_reversed(a.ndim).view_of(a)
    return Relayout(_transpose.op, {"axes": whole_axes(axes, a.ndim)}).view_of(a)


@cache
def _axes_reversed(ndim: int) -> Relayout:
    return Relayout(_transpose.op, {"axes": tuple(range(ndim))[::-1]})


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return _broadcast(array, shape=_as_shape(shape))


# NumPy works out the new layout, with all its keywords and errors, on an array of the same shape that has no memory.


def _reshaping(function: Any) -> Function:
    return lambda a, *args, **kwargs: reshape(a, function(np.broadcast_to(0, a.shape), *args, **kwargs).shape)


def _transposing(function: Any) -> Function:
    return lambda a, *args, **kwargs: transpose(a, function(np.empty(range(a.ndim)), *args, **kwargs).shape)


def _at_least(ndim: int, lift: Function) -> Function:
    def of_one(a: Array) -> Array:
        return a if a.ndim >= ndim else lift(a)

    return lambda *arrays: of_one(arrays[0]) if len(arrays) == 1 else tuple(of_one(arraylike(a)) for a in arrays)


_function: Any
for _function in (np.squeeze, np.expand_dims):
    SUPPORTED[_function] = _reshaping(_function)
for _ndim, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    SUPPORTED[_function] = _at_least(_ndim, _reshaping(_function))
for _function in (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    SUPPORTED[_function] = _transposing(_function)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(broadcast_to(arraylike(array), shape) for array in arrays)


# Joining and splitting


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0, out: None = None) -> Array:
    no_out(out)
    parts = [as_value(array) for array in arrays]
    if axis is None:  # then a Python number may be a part, and adapts to the others
        dtype = common_dtype(*[each if type(each) in (int, float) else as_value(each) for each in arrays])
        parts, axis = [ravel(as_value(in_dtype(part, dtype))) for part in parts], 0
    if len({part.ndim for part in parts}) > 1 or not parts[0].ndim:
        raise ValueError(f"cannot concatenate shapes {[part.shape for part in parts[:8]]}: `np.hstack` takes scalars")
    axis = normalize_axis_index(axis, parts[0].ndim)
    return _concatenate(*parts, axis=axis, edges=(0, *accumulate(part.shape[axis] for part in parts)))


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    parts = [part if type(part) in (int, float) else as_value(part) for part in arrays]
    shapes = {getattr(part, "shape", ()) for part in parts}
    if len(shapes) > 1:
        raise ValueError(f"the list is ragged: only equal shapes can be stacked, not {sorted(shapes)[:8]}")
    return stacked(*parts, axis=normalize_axis_index(axis, len(shapes.pop()) + 1))


def _joining(lift: Callable[[Array], Array], axis: int) -> Function:
    def join(tup: Sequence[Array]) -> Array:
        parts = [lift(as_value(array)) for array in tup]
        return concatenate(parts, min(axis, parts[0].ndim - 1))

    return join


SUPPORTED[np.vstack] = _joining(np.atleast_2d, 0)
SUPPORTED[np.hstack] = _joining(np.atleast_1d, 1)
SUPPORTED[np.dstack] = _joining(np.atleast_3d, 2)
SUPPORTED[np.column_stack] = _joining(lambda a: a if a.ndim > 1 else reshape(a, (-1, 1)), 1)
SUPPORTED[np.append] = lambda arr, values, axis=None: concatenate([as_value(arr), as_value(values)], axis)


def _splitting(function: Any) -> Function:
    def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
        ary = arraylike(ary)
        axis = normalize_axis_index(axis, ary.ndim)
        pieces = function(np.arange(ary.shape[axis]), plain(indices_or_sections))
        spans = [slice(piece[0], piece[-1] + 1) if len(piece) else slice(0) for piece in pieces]
        return [ary[along(axis, span)] for span in spans]

    return split


def _splitting_along(function: Any, axis: int) -> Function:
    def split(ary: Array, indices_or_sections: Any) -> Any:
        ary = arraylike(ary)
        rehearse(function, ary, 1)
        return _split(ary, indices_or_sections, min(axis, ary.ndim - 1))

    return split


SUPPORTED[np.array_split] = _splitting(np.array_split)
SUPPORTED[np.split] = _split = _splitting(np.split)
for _axis, _function in enumerate((np.vsplit, np.hsplit, np.dsplit)):
    SUPPORTED[_function] = _splitting_along(_function, _axis)

# Rearranging


def gathering(function: Any) -> Function:
    """Let NumPy rearrange the elements' positions, then fetch the elements."""

    def gather(a: Array, *args: Any, **kwargs: Any) -> Array:
        a = as_value(a)
        positions = with_plain(function, np.arange(a.size).reshape(a.shape), *args, **kwargs)
        return ravel(a)[positions]

    return gather


def rearranged(arrange: Function, *arrays: Any) -> Array:
    """The same for several arrays at once: `arrange` is given the positions of their elements, end to end."""
    parts = [array if type(array) in (int, float) else as_value(array) for array in arrays]
    elements = concatenate(parts, None)
    starts = accumulate(map(np.size, parts), initial=0)
    places = [start + np.arange(np.size(part)).reshape(np.shape(part)) for part, start in zip(parts, starts)]  # noqa: B905
    positions = np.asarray(arrange(*places))
    if not np.array_equal(positions.ravel(), np.arange(elements.size)):
        return elements[positions]
    return elements if positions.ndim == 1 else reshape(elements, positions.shape)


for _function in (np.tile, np.repeat, np.delete):
    SUPPORTED[_function] = gathering(_function)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    result = gathering(np.rot90)(m, k, axes)
    note_view(m, result)
    return result


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


SUPPORTED[np.flipud] = lambda m: flip(m, 0)
SUPPORTED[np.fliplr] = lambda m: flip(m, 1)


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    rehearse(np.roll, a, shift, axis)
    rolled, axis = (ravel(a), 0) if axis is None else (a, axis)
    for steps, each in with_plain(np.broadcast, shift, axis):
        each = normalize_axis_index(each, rolled.ndim)
        cut = -int(steps) % max(rolled.shape[each], 1)
        rolled = concatenate([rolled[along(each, slice(cut, None))], rolled[along(each, slice(cut))]], each)
    return reshape(rolled, a.shape).copy() if rolled is a or rolled.ndim != a.ndim else rolled


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    offset, axis1, axis2 = map(operator.index, (offset, axis1, axis2))
    if (a.ndim, axis1, axis2) != (2, 0, 1):
        a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    rows = np.arange(max(-offset, 0), min(a.shape[-2], a.shape[-1] - offset))
    note_view(a, result := a[..., rows, rows + offset])
    return result


def _on_a_diagonal(a: Array, k: int) -> Array:
    return np.eye(len(a), k=k, dtype=bool)


def _marked(keep: Function, shape: tuple[int, ...], k: int) -> Array:
    return keep(np.ones(shape, bool), k)


_remembered = lru_cache(32)(_marked)


def _mask(keep: Function, shape: tuple[int, ...], k: Any) -> Array:
    """The places that `keep` keeps, as a constant. A small one is remembered, as making it takes the longest."""
    make = _remembered if type(k) is int and math.prod(shape) <= SMALL else _marked
    return wrap(make(keep, shape, k))


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    k = operator.index(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"`diag` takes a vector or a matrix, not shape {v.shape}")
    by_column = np.pad(v, (max(k, 0), max(-k, 0))) if k else v
    return choice(_mask(_on_a_diagonal, (len(by_column),) * 2, k), by_column, v.dtype.type(0))


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


def _triangle(function: Any) -> Function:
    def keep(m: Array, k: int = 0) -> Array:
        return choice(_mask(function, m.shape[-2:], plain(k)), m, m.dtype.type(0))

    return keep


SUPPORTED[np.tril], SUPPORTED[np.triu] = _triangle(np.tril), _triangle(np.triu)
