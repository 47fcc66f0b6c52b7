"""Differences between neighbours, and the slopes and areas that are made of them."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine.core import Array
from ..engine.value import as_value, node_of, refuse_to_drop
from .define import arraylike, floating, implements, operation
from .elementwise import valued
from .reductions import axes_of, kept_shape
from .rehearsal import in_dtype, plain
from .shapes import along, broadcast_to, concatenate, ravel, reshape


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    axis = normalize_axis_index(axis, a.ndim)
    return a[along(axis, slice(1, None))], a[along(axis, slice(-1))]


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, got {n}")
    if n == 0:
        return a
    a = as_value(a)
    if prepend is not None or append is not None:
        edge = kept_shape(a.shape, axes_of(a, axis))
        parts = [as_value(part) for part in (prepend, a, append) if part is not None]
        a = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    axis = operator.index(axis)
    later, earlier = _neighbours(as_value(y), axis)
    if x is not None:
        x = as_value(x)
        dx = diff(x, axis=-1 if x.ndim == 1 else axis)
        if x.ndim == 1:
            axes_after = later.ndim - 1 - axis % later.ndim
            dx = reshape(dx, (-1, *[1] * axes_after))
    return (dx * (later + earlier) / 2.0).sum(axis)


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    later, earlier = _neighbours(ravel(as_value(ary)), 0)
    parts = [as_value(part) for part in (to_begin, later - earlier, to_end) if part is not None]
    return concatenate([part.astype(later.dtype, casting="same_kind") for part in parts], None)


_unwrapped = operation("unwrap", lambda p, **options: np.unwrap(p, **options))


@implements(np.unwrap)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Array:
    """It only adds whole periods."""
    refuse_to_drop(period, "serving as the period of `unwrap`", "`period * np.unwrap(p / period, period=1)`")
    value = _unwrapped(p, discont=plain(discont), axis=plain(axis), period=plain(period))
    return valued(in_dtype(p, value.dtype), value)


def _parabola_slope(points: list[Array], before: Array, after: Array, t: Array) -> Array:
    """The slope at `t` of the parabola through three points, which are at `-before`, 0 and `after`."""
    width = before + after
    first = (2 * t - after) / (before * width)
    middle = (after - before - 2 * t) / (before * after)
    last = (2 * t + before) / (after * width)
    return first * points[0] + middle * points[1] + last * points[2]


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the first axis. `spacing` is one step for all, or the coordinates."""
    if len(f) <= edge_order:
        raise ValueError(f"slopes of order {edge_order} need more than {len(f)} points along the axis")
    if spacing.ndim and spacing.shape != (len(f),):
        raise ValueError(f"coordinates of shape {spacing.shape} do not fit {len(f)} points")
    if spacing.ndim:
        steps = diff(floating(spacing))
        if not node_of(steps) and np.all(steps == steps[0]):  # as in NumPy, no slope then reads its own point
            spacing = steps[0]
    if spacing.ndim:
        steps = reshape(steps, (-1, *[1] * (f.ndim - 1)))
        inner = _parabola_slope([f[:-2], f[1:-1], f[2:]], steps[:-1], steps[1:], 0)
    else:
        steps = np.broadcast_to(floating(spacing), (2,))
        inner = (f[2:] - f[:-2]) / (2 * steps[0])
    if edge_order == 1:
        first, last = (f[1] - f[0]) / steps[0], (f[-1] - f[-2]) / steps[-1]
    else:
        first = _parabola_slope(list(f[:3]), steps[0], steps[1], -steps[0])
        last = _parabola_slope(list(f[-3:]), steps[-2], steps[-1], steps[-1])
    return in_dtype(concatenate([first[None], inner, last[None]]), f.dtype)


@implements(np.gradient)
def gradient(f: Array, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, spacings = as_value(f), [arraylike(each) for each in varargs or [1.0]]
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"give one spacing for all {len(axes)} axes, or one for each, not {len(varargs)}")
    if edge_order > 2:
        raise ValueError(f"the order at the edges is 1 or 2, not {edge_order}")
    if f.dtype == bool:
        raise NotImplementedError("booleans")
    slopes = [
        np.moveaxis(_slopes(np.moveaxis(floating(f), each, 0), spacing, edge_order), 0, each).copy()
        for each, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)
