"""Means and spreads, with and without NaN. They are made of the reductions, and need no rules."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import is_complex, is_inexact
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.value import as_value, detached, on_purpose
from .complex_parts import squared_size
from .define import Function, arraylike, floating, implements
from .elementwise import where
from .reductions import (
    Axes,
    axes_of,
    count,
    kept,
    kept_shape,
    length,
    mean,
    reduction,
    total,
    with_axes_kept,
)
from .rehearsal import common_dtype, in_dtype, rehearse
from .shapes import broadcast_to, reshape

# Means


@implements(np.mean)
def _mean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    if axis is not None and type(axis) not in (int, tuple):
        rehearse(np.mean, a, axis)
    axis = axis if axis is None else axes_of(a, axis)
    if dtype is None:
        result = mean(a, axis=axis)
    else:
        sums = np.sum(a, axis, dtype)  # which may wrap round, or overflow, in that dtype
        result = _divided(sums, np.intp(count(a.shape, axis)))
    return with_axes_kept(result, a.shape, axis) if keepdims else result


def _divided(sums: Array, counts: Array) -> Array:
    """In the dtype of the sums, which may be too small for the counts."""
    return in_dtype(sums / counts, sums.dtype)


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Array:
    a = as_value(a)
    axis = axes_of(a, axis)
    if weights is None:
        result = a.mean(axis, keepdims=keepdims)
        weight = np.full(result.shape, a.size / result.size, result.dtype)[()]
    else:
        weights = _fitted(as_value(weights), a.shape, axis)
        at_least = np.float16 if is_inexact(a) else np.float64
        dtype = common_dtype(a, weights, at_least(0))
        a, weights = in_dtype(a, dtype), in_dtype(weights, dtype)
        weight = weights.sum(axis, keepdims=keepdims)
        if np.any(weight == 0):
            raise ZeroDivisionError("the weights add up to zero, so there is no average")
        result = on_purpose((a * weights).sum(axis, keepdims=keepdims) / weight)
        if returned and weight.shape != result.shape:
            weight = broadcast_to(weight, result.shape).copy()
    return (result, weight) if returned else result


def _fitted(weights: Array, shape: tuple[int, ...], axis: Axes) -> Array:
    """Weights that broadcast against `shape`, from those for the axes that are averaged over."""
    if weights.shape == shape:
        return weights
    if axis is None or weights.shape != tuple(shape[each] for each in axis):
        raise ValueError(f"weights of shape {weights.shape} do not fit shape {shape} along axis {axis}")
    others = tuple(each for each in range(len(shape)) if each not in axis)
    return reshape(weights.transpose(np.argsort(axis)), kept_shape(shape, others))


# Leaving out NaN


def _without_nan(a: Array, fill: float) -> Array:
    return where(np.isnan(a), fill, a) if is_inexact(a) else a


def _present(a: Array, axis: Any, keepdims: bool = False) -> Array:
    return (~np.isnan(a)).sum(axis, keepdims=keepdims)


@implements(np.nansum)
def nansum(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return np.sum(_without_nan(a, 0), axis, dtype, keepdims=keepdims)


@implements(np.nanprod)
def nanprod(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return np.prod(_without_nan(a, 1), axis, dtype, keepdims=keepdims)


SUPPORTED[np.nancumsum] = lambda a, axis=None, dtype=None: np.cumsum(_without_nan(a, 0), axis, dtype)
SUPPORTED[np.nancumprod] = lambda a, axis=None, dtype=None: np.cumprod(_without_nan(a, 1), axis, dtype)


@implements(np.nanmean)
def nanmean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    if not is_inexact(a):
        return np.mean(a, axis, dtype, keepdims=keepdims)
    if dtype is not None:
        rehearse(np.nanmean, a, axis, dtype)
    return on_purpose(_divided(nansum(a, axis, dtype, keepdims=keepdims), _present(a, axis, keepdims)))


def _nan_extreme(extreme: Function, worst: float) -> Function:
    def function(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
        best = extreme(_without_nan(a, worst), axis, keepdims=keepdims)
        return on_purpose(where(_present(a, axis, keepdims) > 0, best, np.nan)) if is_inexact(a) else best

    return function


SUPPORTED[np.nanmax], SUPPORTED[np.nanmin] = _nan_extreme(np.max, -np.inf), _nan_extreme(np.min, np.inf)

# Spreads


def _deviations(a: Array, axis: Axes, ddof: float) -> tuple[Array, Array]:
    """Each element less the mean, and the degrees of freedom."""
    size = count(a.shape, axis)
    if a.dtype == np.float16:  # NumPy adds these up as they are, and its sum may overflow
        centre = _divided(total(a, axis=axis), np.intp(size))
    else:  # shifting by the first element changes nothing, except that equal elements centre to exactly 0
        a = floating(a) - detached(a)[tuple(map(slice, kept_shape(a.shape, axis)))]
        centre = mean(a, axis=axis)
    return a - kept(centre, a.shape, axis), max(size - ddof, 0)


def _deviations_without_nan(a: Array, axis: Axes, ddof: float) -> tuple[Array, Array]:
    if not is_inexact(a):
        return _deviations(a, axis, ddof)
    freedom = _present(a, axis) - ddof
    return where(np.isnan(a), 0, a - nanmean(a, axis, keepdims=True)), where(freedom > 0, freedom, np.nan)


def _spread(numpy: Function, deviations: Function, root: bool) -> Function:
    def function(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        correction: Any = None,
    ) -> Array:
        if correction is not None:
            rehearse(numpy, np.ones(1), ddof=ddof, correction=0)  # which objects to both
            ddof = correction
        if np.dtype(dtype).kind != "f" or (dtype and is_complex(a)):
            raise NotImplementedError(f"dtype={np.dtype(dtype)}")
        skips = deviations if is_inexact(a) else _deviations  # whatever `dtype` is

        def of_axes(a: Array, axis: Axes) -> Array:
            centred, freedom = skips(a, axis, float(ddof))
            if a.dtype == np.float16:  # which may be too small for the count
                freedom = arraylike(freedom)
            if root:
                return _divided(length(centred, axis, as_numpy=True), freedom**0.5)
            return _divided(total(squared_size(centred), axis=axis), freedom)

        return reduction(of_axes, numpy)(a, axis, dtype, keepdims=keepdims)

    return function


SUPPORTED[np.var] = _spread(np.var, _deviations, root=False)
SUPPORTED[np.std] = _spread(np.std, _deviations, root=True)
SUPPORTED[np.nanvar] = _spread(np.nanvar, _deviations_without_nan, root=False)
SUPPORTED[np.nanstd] = _spread(np.nanstd, _deviations_without_nan, root=True)
