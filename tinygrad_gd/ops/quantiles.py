"""Medians, quantiles and partitions. All are read off the sorted numbers, so ties share their gradient equally."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import is_inexact
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.value import as_value, refuse_to_drop
from .define import Function, arraylike, implements, operation
from .elementwise import where
from .reductions import Axes, axes_of, in_front, kept_shape, of_nothing, reduction, without_dtype
from .rehearsal import in_dtype, plain, rehearse
from .shapes import reshape


def _unless_nan(ordered: Array, result: Array) -> Array:
    """A NaN is sorted to the end, and spoils every quantile."""
    return where(np.isnan(ordered[-1]), ordered[-1], result) if is_inexact(ordered) else result


def _last_number(ordered: Array) -> Array:
    """The position of the last element that is not NaN, in each column."""
    return np.maximum((~np.isnan(ordered)).sum(0) - 1, 0)


def _at(ordered: Array, positions: Array) -> Array:
    """`positions` broadcasts against one row of `ordered`, and may have more axes in front."""
    return ordered[(positions, *np.indices(ordered.shape[1:], sparse=True))]


def _median(a: Array, axis: Axes) -> Array:
    if not a.size:
        return of_nothing(np.median, a, axis)
    ordered = np.sort(in_front(a, axis), 0)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return _unless_nan(ordered, middle.mean(0))


def _median_without_nan(a: Array, axis: Axes) -> Array:
    if not a.size:
        return of_nothing(np.nanmedian, a, axis)
    ordered = np.sort(in_front(a, axis), 0)
    last = _last_number(ordered)
    return _at(ordered, np.stack([last // 2, (last + 1) // 2])).mean(0)


def _medians(reduce: Function, numpy: Function) -> Function:
    median = without_dtype(reduction(reduce, numpy))
    return lambda a, axis=None, *, overwrite_input=False, keepdims=False: median(a, axis, keepdims=keepdims)


SUPPORTED[np.median], SUPPORTED[np.nanmedian] = (
    _medians(_median, np.median),
    _medians(_median_without_nan, np.nanmedian),
)


def _between(ordered: Array, positions: Array, last: Array) -> Array:
    """The straight line between neighbours, measured from the nearer one as in NumPy, so that infinities agree too."""
    if positions.dtype.kind != "f":
        return _at(ordered, positions)
    below = np.floor(positions).astype(np.intp)
    above = np.minimum(below + 1, last)
    nearer = np.where(positions - below < 0.5, below, above)
    return _at(ordered, nearer) + (_at(ordered, above) - _at(ordered, below)) * (positions - nearer)


def _read_by(method: Any, count: int, shares: Array) -> Array:
    """A method's quantile of 0, 1, 2, ... is the position that it reads."""
    positions = [np.quantile(np.arange(count), float(share), method=method) for share in shares.flat]
    return np.reshape(positions or np.empty(0, int), shares.shape)


def _quantiles(numpy: Function, whole: int, skips_nan: bool = False) -> Function:
    def function(
        a: Array,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: Any = "linear",
        keepdims: bool = False,
    ) -> Array:
        a, levels = as_value(a), arraylike(q)
        refuse_to_drop(levels, "serving as the level of a quantile", "`np.interp` on the sorted numbers")
        dtype = rehearse(numpy, a, q, axis, method=method).dtype
        is_usual = method == "linear" and a.size and levels.ndim <= 1
        if skips_nan and not is_usual:
            raise NotImplementedError(f"method={method!r}, an empty array or a table of levels")
        axis, levels = axes_of(a, axis), np.asarray(plain(levels))
        ordered = np.sort(in_front(a, axis), 0)
        last = _last_number(ordered) if skips_nan else np.intp(len(ordered) - 1)
        shares = (levels if whole == 1 else levels / whole).reshape(levels.shape + (1,) * (ordered.ndim - 1))
        positions = shares * last if method == "linear" else _read_by(method, len(ordered), shares)
        result = _between(ordered, positions, last)
        result = in_dtype(result if skips_nan else _unless_nan(ordered, result), dtype)
        return reshape(result, levels.shape + kept_shape(a.shape, axis)) if keepdims else result

    return function


SUPPORTED[np.quantile], SUPPORTED[np.percentile] = _quantiles(np.quantile, 1), _quantiles(np.percentile, 100)
SUPPORTED[np.nanquantile] = _quantiles(np.nanquantile, 1, skips_nan=True)
SUPPORTED[np.nanpercentile] = _quantiles(np.nanpercentile, 100, skips_nan=True)

_ranks = operation("partition_ranks", lambda x, kth, axis: np.partition(x, kth, axis).argsort(axis).argsort(axis))


@implements(np.partition)
def partition(a: Array, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Array:
    """`argpartition` may leave the two sides in another order, so it would not give NumPy's result."""
    rehearse(np.partition, a, np.array([], int), axis, kind, order)
    if axis is None:
        a, axis = a.ravel(), 0
    return np.take_along_axis(np.sort(a, axis), _ranks(a, kth=plain(kth), axis=plain(axis)), axis)


@implements(np.unique)
def unique(ar: Array) -> Array:
    ordered = np.sort(ar, None)
    if ordered.size < 2:
        return ordered
    is_new = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    return ordered[np.concatenate([[True], is_new])]


SUPPORTED[np.union1d] = lambda ar1, ar2: unique(np.concatenate([ar1, ar2], None))
