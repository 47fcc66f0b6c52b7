"""Norms of vectors and of matrices, and condition numbers. None needs a rule."""

from typing import Any

import numpy as np

from ...engine.complex_numbers import is_complex
from ...engine.core import Array
from ...engine.value import detached, refuse_to_drop
from ..complex_parts import squared_size
from ..define import floating, implements
from ..elementwise import mark_ties, where
from ..reductions import Axes, axes_of, in_front, kept_shape, length, of_nothing, reduction
from ..rehearsal import plain, rehearse
from .bases import check_matrices, rounding
from .singular import svdvals


def _powers(x: Array, ord: float) -> Array:
    """|x| ** ord, with no corner at 0 if `ord` is even."""
    if ord % 2:
        return abs(x) ** ord
    return squared_size(x) ** (ord // 2) if is_complex(x) else x**ord


def _vector_norm(x: Array, ord: float, axis: Axes) -> Array:
    if ord == 0:
        return (x != 0).astype(np.finfo(x.dtype).dtype).sum(axis)
    if ord == 1:
        return abs(x).sum(axis)
    if abs(ord) == np.inf:
        return abs(x).max(axis) if ord > 0 else abs(x).min(axis)
    total = _powers(x, ord).sum(axis)
    root = total ** (1 / ord)
    return mark_ties(where(total == 0, 0, root), total == 0) if ord > 0 else root


def _shared(values: Array, place: int) -> Array:
    """The singular value at `place`. Those that equal it share its gradient, as the tied elements of a `max` do."""
    is_tied = abs(detached(values) - detached(values)[..., place, None]) <= rounding(values)
    count = is_tied.sum(-1, values.dtype)
    if not np.any(count > 1):
        return values[..., place]
    return mark_ties(where(is_tied, values, 0).sum(-1) / count, count > 1)


def _norm(x: Array, ord: Any, axis: Axes) -> Array:
    if not x.size:
        return of_nothing(np.linalg.norm, x, axis, ord=ord)
    axes = tuple(range(x.ndim)) if axis is None else axis
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2), ("f", 2)):
        return length(x, axis, as_numpy=True)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(x, ord, axis)
    if len(axes) != 2 or ord not in (1, -1, 2, -2, np.inf, -np.inf, "nuc"):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    x = np.moveaxis(x, axes, (-2, -1))
    if ord == "nuc":
        return svdvals(x).sum(-1)
    if abs(ord) == 2:
        return _shared(svdvals(x), 0 if ord > 0 else -1)
    sums = abs(x).sum(-2 if abs(ord) == 1 else -1)
    return sums.max(-1) if ord > 0 else sums.min(-1)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    if axis is not None:
        rehearse(np.linalg.norm, x, axis=axis)
        axis = axis if type(axis) is tuple else int(axis)
    refuse_to_drop(ord, "serving as the order of a norm", "`(abs(x) ** p).sum() ** (1 / p)`")
    ord = np.asarray(plain(ord)).item()  # a Python number leaves the dtype to `x`
    return reduction(lambda x, axis: _norm(x, ord, axis))(floating(x), axis, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    if axis is not None and type(axis) is not tuple:
        return norm(x, ord, axis, keepdims)
    axes = axes_of(x, axis)
    result = norm(in_front(x, axes), ord, 0)
    return result.reshape(kept_shape(x.shape, axes)) if keepdims else result


@implements(np.linalg.cond)
@np.errstate(all="ignore")
def cond(x: Array, p: Any = None) -> Array:
    by_values = p in (None, 2, -2)
    check_matrices(x, square=not by_values)
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError("an empty matrix has no condition number")
    if by_values:
        values = svdvals(x)
        first, last = _shared(values, 0), _shared(values, -1)
        ratio = last / first if p == -2 else first / last
    else:
        is_singular = np.linalg.slogdet(detached(x))[0] == 0
        inverse = np.linalg.inv(where(is_singular[..., None, None], np.nan, floating(x)))
        ratio = norm(x, p, (-2, -1)) * norm(inverse, p, (-2, -1))
    is_infinite = np.isnan(ratio) & ~np.isnan(x).any((-2, -1))
    return where(is_infinite, np.inf, ratio) if np.any(is_infinite) else ratio
