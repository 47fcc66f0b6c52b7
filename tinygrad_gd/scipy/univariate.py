"""What SciPy's public methods add to a distribution's hooks: location, scale, support and invalid parameters."""

import inspect
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.stats

from ..engine.core import Array
from ..engine.value import as_value, detached, node_of, read
from .corners import with_corners
from .drop_in import Function
from .formulas import NO_SLOPE
from .hooks import hooks_of
from .pieces import where_it_holds

OUTSIDE = {
    "pdf": (0, 0), "logpdf": (-np.inf, -np.inf), "pmf": (0, 0), "logpmf": (-np.inf, -np.inf),
    "cdf": (0, 1), "logcdf": (-np.inf, 0), "sf": (1, 0), "logsf": (0, -np.inf),
}  # fmt: skip
"""What each method gives below and above the support."""
QUANTILES = ("ppf", "isf")


def evaluate(name: str, method: str, /, *args: Any, **kwargs: Any) -> Array:
    family = hooks_of(getattr(scipy.stats, name))
    if _has_its_own(family, method):
        raise NotImplementedError(", which SciPy does not compute by a formula")
    if not args:  # the point comes by its name, and so do all the shapes
        first = next(iter(inspect.signature(getattr(family, method)).parameters))
        args = (kwargs.pop(first),) if first in kwargs else ()
    if not args:
        raise TypeError(f"`{name}.{method}` needs the point to evaluate it at, as its first argument")
    shapes, loc, scale = family._parse_args(*args[1:], **kwargs)
    x, loc, scale, *shapes = map(as_value, (args[0], loc, scale, *shapes))
    is_valid = _are_valid(family, shapes) & (scale > 0)
    if method in QUANTILES:
        return with_corners(_quantile(family, method, x, shapes, is_valid), family, method, x, shapes) * scale + loc
    z = x - loc if _is_discrete(family) else ((x - loc) / scale).astype(float, copy=False)
    is_inside, is_above = _position(family, method, detached(z), *map(detached, shapes))

    def inside(z: Array, scale: Array, *shapes: Array) -> Array:
        standard = _standard(family, method, z, *shapes)
        if method == "logpdf":
            return standard - np.log(scale)
        return standard / scale if method == "pdf" else standard

    def outside() -> Array:
        below, above = OUTSIDE[method]
        return np.where(is_valid & ~np.isnan(z), np.where(is_above, above, below), np.nan)

    result = where_it_holds(is_valid & is_inside, inside, [z, scale, *shapes], outside)
    return result if _is_discrete(family) else with_corners(result, family, method, z, shapes)


def entropy(name: str, /, *args: Any, **kwargs: Any) -> Array:
    """Only by `loc` and `scale`. In a shape, SciPy switches between formulas, or integrates."""
    family = getattr(scipy.stats, name)
    shapes, loc, scale = family._parse_args(*args, **kwargs)
    if any(node_of(as_value(shape)) for shape in shapes):
        raise NotImplementedError(", which has no derivative in a shape here")
    standard = family.entropy(*[read(as_value(shape)) for shape in shapes])
    scale = np.broadcast_arrays(as_value(scale), as_value(loc))[0]
    return standard + np.log(np.where(scale > 0, scale, np.nan))


def _is_discrete(family: Any) -> bool:
    return isinstance(family, scipy.stats.rv_discrete)


def _has_its_own(family: Any, attribute: str) -> bool:
    """Whether the distribution has its own version of this method or hook, in place of the general one."""
    general = scipy.stats.rv_discrete if _is_discrete(family) else scipy.stats.rv_continuous
    return getattr(type(family), attribute) is not getattr(general, attribute)


def _are_valid(family: Any, shapes: list[Array]) -> Array:
    if _has_its_own(family, "_argcheck"):
        return family._argcheck(*map(detached, shapes)) != 0
    return reduce(np.logical_and, [shape > 0 for shape in shapes], np.True_)


def _position(family: Any, method: str, z: Array, *shapes: Array) -> tuple[Array, Array]:
    """Where the hook applies, and where else z is above the support."""
    if method in ("pdf", "logpdf"):
        return family._support_mask(z, *shapes), False
    low, high = family._get_support(*shapes)
    if method in ("pmf", "logpmf"):
        return (low <= z) & (z <= high) & family._nonzero(z, *shapes), False
    has_begun = (low <= z) & np.isfinite(z) if _is_discrete(family) else low < z
    return has_begun & (z < high), z >= high


def _quantile(family: Any, method: str, q: Array, shapes: list[Array], is_valid: Array) -> Array:
    if _is_discrete(family):
        raise NotImplementedError(", which moves in steps")

    def outside() -> Array:
        low, high = family._get_support(*shapes)
        first, last = (low, high) if method == "ppf" else (high, low)
        return np.select([is_valid & (q == 0), is_valid & (q == 1)], [first, last], np.nan)

    inside = partial(_standard, family, method)
    return where_it_holds(is_valid & (q > 0) & (q < 1), inside, [q.astype(float, copy=False), *shapes], outside)


def _standard(family: Any, method: str, z: Array, *shapes: Array) -> Array:
    """The hook's result, or `NotImplementedError` if it cannot run on Values."""
    may_lack_a_slope = family.name in NO_SLOPE and any(map(node_of, shapes))
    if may_lack_a_slope and np.any(NO_SLOPE[family.name](method, *shapes)):
        raise NotImplementedError(" near a shape of 0, where SciPy's formula has no slope in it")
    try:
        return _hook(family, method)(z, *shapes)
    except (TypeError, ValueError, AttributeError) as obstacle:
        raise NotImplementedError(", which SciPy computes by code that has no derivative") from obstacle


def _hook(family: Any, method: str) -> Function:
    if method == "logcdf" and not _has_its_own(family, "_logcdf"):
        return partial(_log_of_probability, family._cdf, family._sf)
    if method == "logsf" and not _has_its_own(family, "_logsf"):
        return partial(_log_of_probability, family._sf, family._cdf)
    return getattr(family, f"_{method}")  # type: ignore[no-any-return]


def _log_of_probability(tail: Function, other_tail: Function, *inputs: Array) -> Array:
    """Near 1, the digits are in the other tail. SciPy's general hook tells the two apart by a search for the median."""
    p = tail(*inputs)
    is_small = p < 0.5
    return np.log(np.where(is_small, p, 1)) + np.log1p(-np.where(is_small, 0, other_tail(*inputs)))
