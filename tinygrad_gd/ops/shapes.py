"""Operations that move elements about. Each rule moves the gradient back."""

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine.accumulation import stretched
from ..engine.core import Array, pull
from ..engine.dispatch import SUPPORTED
from ..engine.traits import Pattern, Use
from ..engine.value import Value, as_value, note_view, on_purpose
from .batching import as_last_axis
from .define import Function, arraylike, elementwise, implements, operation
from .elementwise import where


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to the (non-negative) `axis`."""
    return (*[slice(None)] * axis, index)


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
    return tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))


@implements(np.reshape)
def reshape(a: Array, shape: Any, order: str = "C") -> Array:
    if order == "F":
        return on_purpose(reshape(a.T, _as_shape(shape)[::-1]).T)
    if order != "C":
        raise NotImplementedError(f"order={order!r}")
    return on_purpose(_reshape(a, shape=_as_shape(shape)))


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    return _transpose(a, axes=tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Array:
    return _broadcast(array, shape=_as_shape(shape))


# NumPy works out the new layout, with all its keywords and errors, on an array of the same shape that has no memory.


def _reshaping(function: Any) -> Function:
    return lambda a, *args, **kwargs: reshape(a, function(np.broadcast_to(0, a.shape), *args, **kwargs).shape)


def _transposing(function: Any) -> Function:
    return lambda a, *args, **kwargs: transpose(a, function(np.empty(range(a.ndim)), *args, **kwargs).shape)


def _on_each(function: Function) -> Function:
    return lambda *arrays: function(arrays[0]) if len(arrays) == 1 else tuple(function(arraylike(a)) for a in arrays)


_function: Any
for _function in (np.squeeze, np.expand_dims):
    SUPPORTED[_function] = _reshaping(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    SUPPORTED[_function] = _on_each(_reshaping(_function))
for _function in (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    SUPPORTED[_function] = _transposing(_function)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(broadcast_to(arraylike(array), shape) for array in arrays)


# Joining and splitting


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    parts = [as_value(array) for array in arrays]
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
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
SUPPORTED[np.append] = lambda arr, values, axis=None: concatenate([arr, values], axis)


def _splitting(function: Any) -> Function:
    def split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Array]:
        axis = normalize_axis_index(axis, ary.ndim)
        pieces = function(np.arange(ary.shape[axis]), indices_or_sections)
        spans = [slice(piece[0], piece[-1] + 1) if len(piece) else slice(0) for piece in pieces]
        return [ary[along(axis, span)] for span in spans]

    return split


SUPPORTED[np.array_split] = _splitting(np.array_split)
SUPPORTED[np.split] = _split = _splitting(np.split)
SUPPORTED[np.vsplit] = lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0)
SUPPORTED[np.hsplit] = lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(1, ary.ndim - 1))
SUPPORTED[np.dsplit] = lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2)

# Rearranging


def _gathering(function: Any) -> Function:
    """Let NumPy rearrange the elements' positions, then fetch the elements."""
    return lambda a, *args, **kwargs: ravel(as_value(a))[
        function(np.arange(np.size(a)).reshape(np.shape(a)), *args, **kwargs)
    ]


for _function in (np.tile, np.repeat, np.rot90, np.delete):
    SUPPORTED[_function] = _gathering(_function)


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


SUPPORTED[np.flipud] = lambda m: flip(m, 0)
SUPPORTED[np.fliplr] = lambda m: flip(m, 1)


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape).copy()
    for steps, each in np.broadcast(shift, axis):
        each = normalize_axis_index(each, a.ndim)
        cut = -int(steps) % max(a.shape[each], 1)
        a = concatenate([a[along(each, slice(cut, None))], a[along(each, slice(cut))]], each)
    return a


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _gathering(np.pad)(array, pad_width, mode)
    if mode != "constant":
        raise NotImplementedError(f"mode={mode!r}")
    fills = np.broadcast_to(arraylike(constant_values), (array.ndim, 2)).astype(array.dtype)
    for axis, widths in enumerate(np.broadcast_to(pad_width, (array.ndim, 2))):
        shapes = [(*array.shape[:axis], int(width), *array.shape[axis + 1 :]) for width in widths]
        before, after = (broadcast_to(fills[axis, side], shape) for side, shape in enumerate(shapes))
        array = concatenate([before, array, after], axis)
    return array


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    rows = np.arange(max(-offset, 0), min(a.shape[-2], a.shape[-1] - offset))
    note_view(a, result := a[..., rows, rows + offset])
    return result


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"`diag` takes a vector or a matrix, not shape {v.shape}")
    square, places = as_value(np.zeros((len(v) + abs(k),) * 2, v.dtype)), np.arange(len(v))
    square[places + max(-k, 0), places + max(k, 0)] = v
    return square


def _lower(m: Array, k: int) -> Array:
    return np.tri(m.shape[-2 if m.ndim > 1 else 0], m.shape[-1], k, bool)


SUPPORTED[np.trace] = lambda a, offset=0, axis1=0, axis2=1: diagonal(a, offset, axis1, axis2).sum(-1)
SUPPORTED[np.tril] = lambda m, k=0: where(_lower(m, k), m, 0)
SUPPORTED[np.triu] = lambda m, k=0: where(_lower(m, k - 1), 0, m)
