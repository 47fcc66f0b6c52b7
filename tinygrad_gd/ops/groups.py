"""Totals by group. Each adds its terms into an array of zeros."""

import operator
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import as_value, read, refuse_to_drop
from .define import arraylike, implements
from .indexing import scattered
from .reductions import axes_of
from .rehearsal import in_dtype, plain, rehearse, with_plain


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    if weights is None:
        return with_plain(np.bincount, x, None, minlength)
    groups, weights = arraylike(x), as_value(weights).astype(float, casting="safe")
    if not groups.size or type(x) in (list, tuple):  # NumPy reads a list as integers
        groups = groups.astype(np.intp)
    groups = groups.astype(np.intp, casting="same_kind")
    if groups.ndim != 1 or groups.shape != weights.shape:
        raise ValueError(f"groups and weights must be vectors of one length, not {groups.shape} and {weights.shape}")
    if operator.index(minlength) < 0 or np.any(groups < 0):
        raise ValueError("neither the groups nor `minlength` can be negative")
    count = int(np.maximum(groups.max() + 1, minlength)) if groups.size else minlength
    return scattered((groups,), weights, (count,))


@implements(np.histogram)
def histogram(a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None) -> Any:
    """The counts are steps in `a`, and so have no slope by it."""
    a, mend = as_value(a), "fixed edges, as in `bins=np.linspace(0, 1, 11)`"
    if isinstance(bins, str) or (range is None and not np.ndim(bins)):
        refuse_to_drop(a, "setting the edges of a histogram", mend)
    for setting in (bins, range):
        if setting is not None and not isinstance(setting, str):
            refuse_to_drop(arraylike(setting), "setting the edges of a histogram", mend)
    if weights is None:
        return with_plain(np.histogram, a, bins, range, density)
    weights, points = as_value(weights), read(a)
    blank, edges = with_plain(np.histogram, points, bins, range, weights=np.zeros(weights.shape, weights.dtype))
    inside = (points >= edges[0]) & (points <= edges[-1])
    places = np.searchsorted(edges[:-1], points[inside], "right") - 1
    totals = scattered((places,), in_dtype(weights, blank.dtype)[inside], blank.shape)
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges


@implements(np.add.reduceat)
def add_reduceat(a: Array, indices: Any, axis: int = 0, dtype: Any = None) -> Array:
    a = as_value(a)
    np.add.reduceat(np.broadcast_to(False, a.shape), plain(indices), axis)  # for its objections
    (axis,) = axes_of(a, axis) or (0,)
    dtype = rehearse(np.add.reduce, a, dtype=dtype).dtype
    starts = np.asarray(plain(indices), np.intp)
    lengths = np.maximum(np.diff(starts, append=a.shape[axis]), 1)  # a span that runs backwards is its first element
    groups = np.repeat(np.arange(len(starts)), lengths)
    within = np.arange(len(groups)) - (np.cumsum(lengths) - lengths)[groups]
    terms = np.moveaxis(in_dtype(a, dtype), axis, 0)[starts[groups] + within]
    return np.moveaxis(scattered((groups,), terms, (len(starts), *terms.shape[1:])), 0, axis).copy()
