"""Sums, products, extremes, running totals and sorting."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.accumulation import add_up, spread
from ..engine.complex_numbers import is_complex
from ..engine.core import Array, Node, pull
from ..engine.dispatch import SUPPORTED
from ..engine.memory import revised
from ..engine.traits import Native, Pattern, Use
from ..engine.value import detached, on_purpose
from .batching import as_first_axis, as_last_axis
from .define import Function, Operation, floating, implements, operation
from .elementwise import logaddexp, maximum, minimum, nonzero, valued, where
from .indexing import scattered
from .rehearsal import in_dtype, rehearse
from .shapes import concatenate, ravel, reshape, view_or_copy, whole_axes

Axes = tuple[int, ...] | None
Shape = tuple[int, ...]


def axes_of(a: Array, axis: Any) -> Axes:
    if type(axis) is int:
        return (normalize_axis_index(axis, a.ndim),)
    return None if axis is None else whole_axes(axis, a.ndim)


def kept_shape(shape: Shape, axis: Axes) -> Shape:
    """The shape of a reduction with `keepdims`."""
    if axis is None:
        return (1,) * len(shape)
    return tuple([1 if each in axis else length for each, length in enumerate(shape)])


def count(shape: Shape, axis: Axes) -> int:
    """How many elements go into each result."""
    return math.prod(shape if axis is None else [shape[each] for each in axis])


def kept(reduced: Array, shape: Shape, axis: Axes) -> Array:
    """A reduction's result or gradient, made ready to broadcast against its input."""
    return reduced if axis is None else reduced.reshape(kept_shape(shape, axis))


def with_axes_kept(reduced: Array, shape: Shape, axis: Axes) -> Array:
    """For `keepdims`. No one else holds `reduced`, so no write needs to reach it."""
    return on_purpose(view_or_copy(reduced, kept_shape(shape, axis)))


def _shared_out(g: Array, shape: Shape, axis: Axes) -> Array:
    return g if axis is None else spread(kept(g, shape, axis), shape)


def reduction(reduce: Function, numpy: Function = np.sum, default: Any = None) -> Function:
    """Give `reduce(a, axis=axes)` the usual keywords, with the meaning that they have in the function `numpy`."""

    def function(a: Array, axis: Any = default, dtype: Any = None, *, keepdims: bool = False) -> Array:
        if axis is not None:
            if type(axis) not in (int, tuple) or not a.ndim:  # some take a list, and some axis 0 of a single number
                rehearse(numpy, a, axis=axis)
            axis = axes_of(a, axis) if a.ndim else ()
        if dtype is None:
            result = reduce(a, axis=axis)
        else:
            rehearse(numpy, a, axis=axis, dtype=dtype)
            result = in_dtype(reduce(in_dtype(a, dtype), axis=axis), dtype)  # a sum widens small integers
        return with_axes_kept(result, a.shape, axis) if keepdims else result

    return function


def without_dtype(function: Function) -> Function:
    """For a `reduction` whose third argument in NumPy is not a dtype."""
    return lambda a, axis=None, *, keepdims=False: function(a, axis, keepdims=keepdims)


def of_nothing(numpy: Function, a: Array, axis: Axes, **options: Any) -> Array:
    """A reduction of an empty array. That has no numbers to depend on, so NumPy can give the answer."""
    answer = numpy(np.zeros(a.shape, a.dtype), axis=axis, **options)
    return total(in_dtype(a, answer.dtype), axis=axis) + answer


def _winners(out: Array, x: Array, axis: Axes) -> Array:
    return (x == kept(out, x.shape, axis)) | (x != x)


def _own_axes(node: Node, position: int) -> dict[str, Any]:
    """All the axes, spelled out, so that a batch's axis is not among them."""
    return {"axis": tuple(range(node.args[0].ndim))} if node.params["axis"] is None else {}


def _reducing(name: str, forward: Function, rule: Function, **traits: Any) -> Operation:
    return operation(name, forward, rule, batch=as_last_axis(_own_axes), pattern=Pattern.REDUCE, **traits)


def _extreme(name: str, pick: np.ufunc) -> Operation:
    def rule(g: Array, out: Array, x: Array, axis: Axes) -> Array:
        winners = _winners(out, x, axis)
        return kept(g / winners.sum(axis), x.shape, axis) * winners  # ties share equally

    tie = lambda out, x, axis: _winners(out, x, axis).sum(axis) > 1
    forward = lambda x, axis: pick.reduce(x, axis)
    return _reducing(name, forward, rule, drops=True, tie=tie, reads="out x", native=Native("{0}", combine=name))


_REDUCE = np.add.reduce


def _total_code(use: Use) -> str:
    return f"{use.hold(_REDUCE, 'add_up')}({use.operands[0]}, None)" if use.params["axis"] is None else ""


def _mean(x: Array, axis: Axes) -> Array:
    """NumPy adds up integers and float16 in a wider type."""
    return add_up(x, axis) / count(x.shape, axis) if x.dtype.char in "df" else np.mean(x, axis)


def _mean_rule(g: Array, out: Array, x: Array, axis: Axes) -> Array:
    if g.dtype.char == "e":  # float16, in which a count of 65,520 is infinite
        g = g.astype(np.float32)
    return _shared_out(g / count(x.shape, axis), x.shape, axis)


def _mean_code(use: Use) -> str:
    is_plain = _total_code(use) and use.args[0].dtype.char in "df"
    return f"{_total_code(use)} / {math.prod(use.args[0].shape)}" if is_plain else ""


total = _reducing(
    "sum", add_up, lambda g, out, x, axis: _shared_out(g, x.shape, axis),
    reads="", code=_total_code, native=Native("{0}", "{0}", combine="add"),
)  # fmt: skip
mean = _reducing(
    "mean", _mean, _mean_rule,
    reads="", code=_mean_code, native=Native("{0}", combine="add", finish="{0} / {count}"),
)  # fmt: skip
_max, _min = _extreme("max", np.maximum), _extreme("min", np.minimum)
euclidean = _reducing(
    "norm",
    lambda x, axis: np.sqrt(add_up(x * x, axis)),
    lambda g, out, x, axis: kept(g, x.shape, axis) * (x / kept(nonzero(out), x.shape, axis)),
    tie=lambda out, x, axis: out == 0, reads="out x", native=Native("{0} * {0}", combine="add", finish="np.sqrt({0})"),
)  # fmt: skip


SAFE_POWER = 0.4
"""A length within this power of the largest float, or of its inverse, has squares that neither overflow nor vanish."""


def length(x: Array, axis: Axes, as_numpy: bool = False) -> Array:
    """The Euclidean length, with slope 0 at its tip, even where the squares overflow or vanish.

    There NumPy's length is infinite or 0. With `as_numpy` so is this one, and only the slopes are rescued.
    """
    x = floating(x)
    if is_complex(x):
        x, axis = np.stack([x.real, x.imag], -1), None if axis is None else (*axis, x.ndim)
    with np.errstate(over="ignore", under="ignore"):
        plain = euclidean(x, axis=axis)
    safe = float(np.finfo(x.dtype).max) ** SAFE_POWER
    if not x.size or ((plain > 1 / safe) & (plain < safe)).all():
        return plain
    scale = _max(abs(detached(x)), axis=axis)
    scale = where(np.isfinite(scale), nonzero(scale), 1)
    rescaled = scale * euclidean(x / kept(scale, x.shape, axis), axis=axis)
    return valued(rescaled, detached(plain)) if as_numpy else rescaled


# Running totals and products, along the first axis


def _before(running: Array) -> Array:
    """A running product moved on by one place, so that each element gets the product of those before it."""
    return np.concatenate([np.ones((1, *running.shape[1:]), running.dtype), running])[:-1]


def _carried_back(g: Array, factor: Array) -> Array:
    """The solution of after[i] = g[i] + factor[i] * after[i + 1], in doubling strides (Hillis and Steele, 1986)."""
    after, stride = g, 1
    while stride < len(g):
        after = np.concatenate([after[:-stride] + factor * after[stride:], after[-stride:]])
        factor, stride = factor[:-stride] * factor[stride:], 2 * stride
    return after


def _cumprod_rule(g: Array, out: Array, x: Array) -> Array:
    return _before(out) * _carried_back(g, x[1:])  # dividing by x would fail at a zero


def _accumulating(ufunc: np.ufunc, step: Operation, **traits: Any) -> Operation:
    """out[i] = step(out[i - 1], x[i]), whose own rules say how much of each input reaches its result."""

    def rule(g: Array, out: Array, x: Array) -> Array:
        out = ufunc.accumulate(x, 0)  # a careful pass replaces an unused -inf in `out`, from which later ones follow
        by_earlier, by_new = (each(x.dtype.type(1), out[1:], out[:-1], x[1:]) for each in step.op.rules)
        after = _carried_back(g, by_earlier)
        return np.concatenate([after[:1], after[1:] * by_new])

    forward = lambda x: ufunc.accumulate(x, 0)
    return operation(f"running_{ufunc.__name__}", forward, rule, reads="out x", batch=as_last_axis(), **traits)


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


def _sorting(name: str, forward: Function) -> Operation:
    tie = lambda out, x: out[..., 1:] == out[..., :-1]
    return operation(name, forward, _sort_rule, drops=True, tie=tie, reads="out x", batch=_sort_batch)


_sort = _sorting("sort", np.sort)
_stable_sort = _sorting("stable_sort", lambda x: np.sort(x, stable=True))  # which keeps 0.0 and -0.0 in their order


def _along_one_axis(function: Function, a: Array, axis: Any, home: int) -> Array:
    """Apply `function`, which works along the axis `home`, along `axis`."""
    if axis is None or not a.ndim:
        return function(ravel(a))
    (axis,) = axes_of(a, axis) or ()
    if axis == home % a.ndim:
        return function(a)
    return np.moveaxis(function(np.moveaxis(a, axis, home)), home, axis)


def _running(function: Function, numpy: Function, default: int | None) -> Function:
    def running(a: Array, axis: Any = default, dtype: Any = None) -> Array:
        dtype = rehearse(numpy, a, axis, dtype).dtype
        return in_dtype(_along_one_axis(function, in_dtype(a, dtype), axis, 0), dtype)

    return running


SUPPORTED[np.cumsum] = _running(_cumsum, np.cumsum, None)
SUPPORTED[np.cumprod] = _running(_cumprod, np.cumprod, None)
SUPPORTED[np.add.accumulate] = _running(_cumsum, np.add.accumulate, 0)
SUPPORTED[np.multiply.accumulate] = _running(_cumprod, np.multiply.accumulate, 0)
_LEADER: dict[str, Any] = {"drops": True, "tie": lambda out, x: out[:-1] == x[1:]}
for _ufunc, _step, _traits in [
    (np.logaddexp, logaddexp, {}),
    (np.maximum, maximum, _LEADER),
    (np.minimum, minimum, _LEADER),
]:
    SUPPORTED[_ufunc.accumulate] = _running(_accumulating(_ufunc, _step, **_traits), _ufunc.accumulate, 0)


def _with_initial(running: Function, numpy: Function, neutral: int) -> Function:
    def function(x: Array, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Array:
        rehearse(numpy, x, axis=axis, dtype=dtype)
        result = running(x if x.ndim else x[None], axis, dtype)
        if not include_initial:
            return result
        (axis,) = axes_of(result, axis) or (0,)
        return concatenate([np.full(kept_shape(result.shape, (axis,)), neutral, result.dtype), result], axis)

    return function


if hasattr(np, "cumulative_sum"):  # from NumPy 2.1 on
    SUPPORTED[np.cumulative_sum] = _with_initial(np.cumsum, np.cumulative_sum, 0)
    SUPPORTED[np.cumulative_prod] = _with_initial(np.cumprod, np.cumulative_prod, 1)


@implements(np.sort)
def sort(a: Array, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Array:
    rehearse(np.sort, a, axis, kind, order, stable=stable)
    is_stable = stable or kind in ("stable", "mergesort")
    return _along_one_axis(_stable_sort if is_stable else _sort, a, axis, -1)


def in_front(a: Array, axis: Axes) -> Array:
    """`a` with the axes to be reduced merged into its first."""
    if axis is None:
        return a if a.ndim == 1 else ravel(a)
    moved = np.moveaxis(a, axis, range(len(axis)))
    return reshape(moved, (count(a.shape, axis), *moved.shape[len(axis) :]))


def _product(a: Array, axis: Axes) -> Array:
    return _prod(in_front(a, axis))


SUPPORTED[np.sum] = reduction(total, np.sum)
SUPPORTED[np.prod] = reduction(_product, np.prod)
SUPPORTED[np.add.reduce] = reduction(total, np.add.reduce, default=0)
SUPPORTED[np.multiply.reduce] = reduction(_product, np.multiply.reduce, default=0)
SUPPORTED[np.max] = SUPPORTED[np.amax] = without_dtype(reduction(_max, np.max))
SUPPORTED[np.min] = SUPPORTED[np.amin] = without_dtype(reduction(_min, np.min))
SUPPORTED[np.maximum.reduce] = reduction(_max, np.maximum.reduce, default=0)
SUPPORTED[np.minimum.reduce] = reduction(_min, np.minimum.reduce, default=0)
SUPPORTED[np.ptp] = without_dtype(reduction(lambda a, axis: _max(a, axis=axis) - _min(a, axis=axis), np.ptp))
