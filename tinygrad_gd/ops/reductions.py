"""Sums, extremes, statistics and running totals."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..engine.accumulation import add_up, spread
from ..engine.core import Array, Node, pull
from ..engine.dispatch import SUPPORTED
from ..engine.memory import revised
from ..engine.traits import Native, Pattern, Use
from ..engine.value import as_value, detached, on_purpose
from .batching import as_first_axis, as_last_axis
from .define import Function, Operation, arraylike, floating, implements, operation
from .elementwise import nonzero, where
from .indexing import scattered
from .shapes import along, broadcast_to, concatenate, ravel, reshape

Axes = tuple[int, ...] | None
Shape = tuple[int, ...]


def axes_of(a: Array, axis: Any) -> Axes:
    if type(axis) is int:
        return (normalize_axis_index(axis, a.ndim),)
    return None if axis is None else normalize_axis_tuple(axis, a.ndim)


def kept_shape(shape: Shape, axis: Axes) -> Shape:
    """The shape of a reduction with `keepdims`."""
    return tuple([1 if axis is None or each in axis else length for each, length in enumerate(shape)])


def count(shape: Shape, axis: Axes) -> int:
    """How many elements go into each result."""
    return math.prod(shape if axis is None else [shape[each] for each in axis])


def _kept(reduced: Array, shape: Shape, axis: Axes) -> Array:
    """A reduction's result or gradient, made ready to broadcast against its input."""
    return reduced if axis is None else reduced.reshape(kept_shape(shape, axis))


def _shared_out(g: Array, shape: Shape, axis: Axes) -> Array:
    return g if axis is None else spread(_kept(g, shape, axis), shape)


def reduction(reduce: Function, default: Any = None) -> Function:
    """Give `reduce(a, axis=axes)` NumPy's usual keywords."""

    def function(a: Array, axis: Any = default, dtype: Any = None, *, keepdims: bool = False) -> Array:
        axis = axis if axis is None else axes_of(a, axis)
        result = reduce(a if dtype is None else a.astype(dtype), axis=axis)
        if dtype is not None:  # a sum widens truth values and small integers
            result = result.astype(dtype, copy=False)
        return reshape(result, kept_shape(a.shape, axis)) if keepdims else result

    return function


def _winners(out: Array, x: Array, axis: Axes) -> Array:
    return (x == _kept(out, x.shape, axis)) | (x != x)


def _own_axes(node: Node, position: int) -> dict[str, Any]:
    """All the axes, spelled out, so that a batch's axis is not among them."""
    return {"axis": tuple(range(node.args[0].ndim))} if node.params["axis"] is None else {}


def _reducing(name: str, forward: Function, rule: Function, **traits: Any) -> Operation:
    return operation(name, forward, rule, batch=as_last_axis(_own_axes), pattern=Pattern.REDUCE, **traits)


def _extreme(name: str, pick: np.ufunc) -> Operation:
    def rule(g: Array, out: Array, x: Array, axis: Axes) -> Array:
        winners = _winners(out, x, axis)
        return _kept(g / winners.sum(axis), x.shape, axis) * winners  # ties share equally

    tie = lambda out, x, axis: _winners(out, x, axis).sum(axis) > 1
    forward = lambda x, axis: pick.reduce(x, axis)
    return _reducing(name, forward, rule, drops=True, tie=tie, reads="out x", native=Native("{0}", combine=name))


_REDUCE = np.add.reduce


def _total_code(use: Use) -> str:
    return f"{use.hold(_REDUCE, 'add_up')}({use.operands[0]}, None)" if use.params["axis"] is None else ""


def _mean_code(use: Use) -> str:
    is_plain = _total_code(use) and use.args[0].dtype == use.out.dtype
    return f"{_total_code(use)} / {math.prod(use.args[0].shape)}" if is_plain else ""


total = _reducing(
    "sum", add_up, lambda g, out, x, axis: _shared_out(g, x.shape, axis),
    reads="", code=_total_code, native=Native("{0}", "{0}", combine="add"),
)  # fmt: skip
mean = _reducing(
    "mean",
    lambda x, axis: add_up(floating(x), axis) / count(x.shape, axis),
    lambda g, out, x, axis: _shared_out(g / count(x.shape, axis), x.shape, axis),
    reads="", code=_mean_code, native=Native("{0}", combine="add", finish="{0} / {count}"),
)  # fmt: skip
_max, _min = _extreme("max", np.maximum), _extreme("min", np.minimum)
euclidean = _reducing(
    "norm",
    lambda x, axis: np.sqrt(add_up(x * x, axis)),
    lambda g, out, x, axis: _kept(g, x.shape, axis) * (x / _kept(nonzero(out), x.shape, axis)),
    tie=lambda out, x, axis: out == 0, reads="out x", native=Native("{0} * {0}", combine="add", finish="np.sqrt({0})"),
)  # fmt: skip


def length(x: Array, axis: Axes) -> Array:
    """The Euclidean length, with slope 0 at its tip, even where the squares overflow or vanish."""
    x = floating(x)
    with np.errstate(over="ignore", under="ignore"):
        plain = euclidean(x, axis=axis)
    safe = float(np.finfo(x.dtype).max) ** 0.4
    if not x.size or ((plain > 1 / safe) & (plain < safe)).all():
        return plain
    scale = _max(abs(detached(x)), axis=axis)
    scale = where(np.isfinite(scale), nonzero(scale), 1)
    return scale * euclidean(x / _kept(scale, x.shape, axis), axis=axis)


# Running totals and products, along the first axis


def _before(running: Array) -> Array:
    """A running product moved on by one place, so that each element gets the product of those before it."""
    return np.concatenate([np.ones((1, *running.shape[1:]), running.dtype), running])[:-1]


def _cumprod_rule(g: Array, out: Array, x: Array) -> Array:
    # Dividing by x would fail at a zero. Solve after[i] = g[i] + x[i + 1] * after[i + 1] instead, in doubling strides.
    after, factor, stride = g, x[1:], 1
    while stride < len(x):
        after = np.concatenate([after[:-stride] + factor * after[stride:], after[-stride:]])
        factor, stride = factor[:-stride] * factor[stride:], 2 * stride
    return _before(out) * after


def _sort_rule(g: Array, out: Array, x: Array) -> Array:
    differs = out[..., 1:] != out[..., :-1]
    if not differs.all():  # equal elements share their gradients equally
        group = np.cumsum(np.concatenate([np.ones((*x.shape[:-1], 1), bool), differs], -1)).reshape(x.shape) - 1
        shared, size = (scattered((group,), each, (x.size,))[group] for each in (g, np.ones(x.shape, g.dtype)))
        g = shared / size
    return np.take_along_axis(g, np.argsort(np.argsort(x)), -1)


def _sort_batch(node: Node, position: int, g: Array) -> Array:
    """Its rule looks each element up, so it needs the numbers once for each pass."""
    x, out = (np.broadcast_to(each, (g.shape[-1], *node.shape)) for each in (node.args[0], node.out))
    return as_first_axis(revised(node, [x], out), position, g)


_cumsum = operation(
    "cumsum", lambda x: np.cumsum(x, 0), lambda g, out, x: np.cumsum(g[::-1], 0)[::-1], reads="", batch=pull
)
_cumprod = operation("cumprod", lambda x: np.cumprod(x, 0), _cumprod_rule, reads="out x", batch=as_last_axis())
_prod = operation(
    "prod",
    lambda x: np.multiply.reduce(x, 0),
    lambda g, out, x: g * (_before(np.cumprod(x, 0)) * _before(np.cumprod(x[::-1], 0))[::-1]),
    reads="x", batch=as_last_axis(),
)  # fmt: skip
_sort = operation(
    "sort", np.sort, _sort_rule,
    drops=True, tie=lambda out, x: out[..., 1:] == out[..., :-1], reads="out x", batch=_sort_batch,
)  # fmt: skip


def _along_one_axis(function: Function, home: int, default: int | None) -> Function:
    def moved(a: Array, axis: int | None = default, *, kind: Any = None, stable: Any = None) -> Array:
        if axis is None or not a.ndim:
            a, axis = ravel(a), axis or 0
        if normalize_axis_index(axis, a.ndim) == home % a.ndim:
            return function(a)
        return np.moveaxis(function(np.moveaxis(a, axis, home)), home, axis)

    return moved


def _in_front(a: Array, axis: Axes) -> Array:
    """`a` with the axes to be reduced merged into its first."""
    if axis is None:
        return a if a.ndim == 1 else ravel(a)
    moved = np.moveaxis(a, axis, range(len(axis)))
    return reshape(moved, (count(a.shape, axis), *moved.shape[len(axis) :]))


def _quantile(a: Array, q: float, axis: Axes) -> Array:
    if not 0 <= q <= 1:
        raise ValueError(f"a quantile lies between 0 and 1 (a percentile between 0 and 100), not at {q}")
    ordered = np.sort(_in_front(floating(a), axis), 0)
    below, weight = divmod(q * (len(ordered) - 1), 1)
    result = ordered[int(below)] * (1 - weight) + ordered[int(below) + 1] * weight if weight else ordered[int(below)]
    return where(np.isnan(ordered[-1]), ordered[-1], result)


@implements(np.quantile)
def quantile(a: Array, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    if np.ndim(q):
        return np.stack([quantile(a, each, axis, keepdims=keepdims) for each in q])
    return reduction(lambda a, axis: _quantile(a, float(q), axis))(as_value(a), axis, keepdims=keepdims)


def _without_nan(a: Array, fill: float) -> Array:
    return where(np.isnan(a), fill, a)


def _present(a: Array, axis: Axes) -> Array:
    return (~np.isnan(a)).sum(axis).astype(np.result_type(a.dtype, 0.5))


def _nanmean(a: Array, axis: Axes) -> Array:
    return total(_without_nan(a, 0), axis=axis) / _present(a, axis)


def _nan_extreme(extreme: Function, worst: float) -> Function:
    return lambda a, axis: where(_present(a, axis) > 0, extreme(_without_nan(a, worst), axis=axis), np.nan)


def _prod_over(a: Array, axis: Axes) -> Array:
    return _prod(_in_front(a, axis))


_reduce: Any
_functions: Any
_ufunc: Any
for _reduce, _functions, _ufunc in [
    (total, [np.sum], np.add),
    (mean, [np.mean], None),
    (_max, [np.max, np.amax], np.maximum),
    (_min, [np.min, np.amin], np.minimum),
    (_prod_over, [np.prod], np.multiply),
    (lambda a, axis: _max(a, axis=axis) - _min(a, axis=axis), [np.ptp], None),
    (lambda a, axis: _quantile(a, 0.5, axis), [np.median], None),
    (lambda a, axis: total(_without_nan(a, 0), axis=axis), [np.nansum], None),
    (lambda a, axis: _prod_over(_without_nan(a, 1), axis), [np.nanprod], None),
    (_nanmean, [np.nanmean], None),
    (_nan_extreme(_max, -np.inf), [np.nanmax], None),
    (_nan_extreme(_min, np.inf), [np.nanmin], None),
]:
    implements(*_functions)(reduction(_reduce))
    if _ufunc:
        SUPPORTED[_ufunc.reduce] = reduction(_reduce, default=0)

SUPPORTED[np.cumsum], SUPPORTED[np.add.accumulate] = (_along_one_axis(_cumsum, 0, axis) for axis in (None, 0))
SUPPORTED[np.cumprod], SUPPORTED[np.multiply.accumulate] = (_along_one_axis(_cumprod, 0, axis) for axis in (None, 0))
SUPPORTED[np.sort] = _along_one_axis(_sort, -1, -1)
SUPPORTED[np.percentile] = lambda a, q, axis=None, *, keepdims=False: quantile(
    a, np.divide(q, 100), axis, keepdims=keepdims
)


def _spread(skip_nan: bool, root: bool) -> Function:
    def of_axes(a: Array, axis: Axes, ddof: float) -> Array:
        if skip_nan:
            centred = where(np.isnan(a), 0, a - _kept(_nanmean(a, axis), a.shape, axis))
            freedom = np.maximum(_present(a, axis) - ddof, 0)
        else:
            # Shifting by the first element changes nothing, except that equal elements centre to exactly 0.
            shifted = floating(a) - detached(a)[tuple(map(slice, kept_shape(a.shape, axis)))]
            centred = shifted - _kept(mean(shifted, axis=axis), a.shape, axis)
            freedom = max(count(a.shape, axis) - ddof, 0)
        return length(centred, axis) / freedom**0.5 if root else total(centred**2, axis=axis) / freedom

    def function(a: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
        return reduction(lambda a, axis: of_axes(a, axis, ddof))(a, axis, dtype, keepdims=keepdims)

    return function


SUPPORTED[np.var], SUPPORTED[np.std] = _spread(False, False), _spread(False, True)
SUPPORTED[np.nanvar], SUPPORTED[np.nanstd] = _spread(True, False), _spread(True, True)


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Array:
    a, axis = floating(as_value(a)), axes_of(arraylike(a), axis)
    weights = np.ones_like(a) if weights is None else as_value(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != tuple(a.shape[each] for each in axis):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape} along axis {axis}")
        others = tuple(each for each in range(a.ndim) if each not in axis)
        weights = broadcast_to(reshape(weights.transpose(np.argsort(axis)), kept_shape(a.shape, others)), a.shape)
    weight = weights.sum(axis, keepdims=keepdims)
    result = on_purpose((a * weights).sum(axis, keepdims=keepdims) / weight)
    return (result, weight) if returned else result


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    axis = normalize_axis_index(axis, a.ndim)
    return a[along(axis, slice(1, None))], a[along(axis, slice(-1))]


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, got {n}")
    a = as_value(a)
    if n and (prepend is not None or append is not None):
        edge = kept_shape(a.shape, axes_of(a, axis))
        parts = [as_value(part) for part in (prepend, a, append) if part is not None]
        a = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    later, earlier = _neighbours(as_value(y), axis)
    if x is not None:
        x = as_value(x)
        dx = diff(x, axis=axis) if x.ndim > 1 else reshape(diff(x), (-1, *[1] * (later.ndim - 1 - axis % later.ndim)))
    return (dx * (later + earlier) / 2).sum(axis)
