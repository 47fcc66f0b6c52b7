"""What SciPy's public methods add to a distribution's hooks: location, scale, support and invalid parameters."""

import inspect
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.stats

from ..engine.core import Array
from ..engine.value import as_value, detached, node_of, read
from ..ops.elementwise import difference
from .corners import ends, joins, with_corners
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
SUMMARISED = {
    "bernoulli", "beta", "betabinom", "binom", "chi2", "exponnorm", "f", "gamma", "geom", "invgamma", "invgauss",
    "lognorm", "nbinom", "poisson", "skewnorm", "t", "weibull_min",
}  # fmt: skip
"""Their mean, variance and entropy have slopes in the shapes. For many others, SciPy's formulas branch or cancel."""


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
        standard = _quantile(family, method, x, shapes, is_valid)
        return with_corners(standard, x, joins(family, method, shapes)) * scale + loc
    z = difference(x, loc)  # which, unlike `-`, takes a column beside a vector as meant, as SciPy does
    if not _is_discrete(family):
        z = (z / scale).astype(float, copy=False)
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
    if _is_discrete(family) or not node_of(result):
        return result
    corners = joins(family, method, shapes)
    if method != "logpdf":  # which has no other side at an end
        logpdf = lambda z: evaluate(name, "logpdf", z, *map(detached, shapes))
        corners += ends(family, method, z, shapes, bool(node_of(x) or node_of(loc)), logpdf)
    return with_corners(result, z, corners) if corners else result


def summary(name: str, method: str, /, *args: Any, **kwargs: Any) -> Array:
    if method == "median":
        return evaluate(name, "ppf", 0.5, *args, **kwargs)
    if method == "interval":
        return _interval(name, *args, **kwargs)
    if method == "nnlf":
        return _nnlf(name, *args, **kwargs)
    if method == "moment":
        raise NotImplementedError(", which has no derivative here")
    shapes, loc, scale = getattr(scipy.stats, name)._parse_args(*args, **kwargs)
    loc, scale = np.broadcast_arrays(as_value(loc), as_value(scale))
    scale = np.where(scale > 0, scale, np.nan)
    standard = _standard_summary(name, "var" if method == "std" else method, [*map(as_value, shapes)])
    if method == "entropy":
        return standard + np.log(scale)
    if method == "mean":
        return standard * scale + loc
    return standard * scale**2 if method == "var" else np.sqrt(standard) * scale


def _interval(name: str, /, confidence: Array, *args: Any, **kwargs: Any) -> tuple[Array, ...]:
    confidence = as_value(confidence)
    if np.any((confidence < 0) | (confidence > 1)):
        raise ValueError("the confidence of an interval must be between 0 and 1")
    return tuple(evaluate(name, "ppf", (1 + side * confidence) / 2, *args, **kwargs) for side in (-1, 1))


def _nnlf(name: str, /, theta: Any, x: Array) -> Array:
    """The negative log-likelihood, which SciPy makes infinite for a parameter outside its domain."""
    x = as_value(x)
    if x.ndim != 1:
        raise NotImplementedError(" of anything but a vector of observations")
    method = "logpmf" if _is_discrete(getattr(scipy.stats, name)) else "logpdf"
    total = -evaluate(name, method, x, *theta).sum()
    return np.where(np.isnan(total) & ~np.isnan(x).any(), np.inf, total)


def _standard_summary(name: str, method: str, shapes: list[Array]) -> Array:
    """The mean, variance or entropy at a location of 0 and a scale of 1."""
    if not any(map(node_of, shapes)):
        return getattr(getattr(scipy.stats, name), method)(*map(read, shapes))
    if name not in SUMMARISED:
        raise NotImplementedError(", which has no derivative in a shape here")
    family = hooks_of(getattr(scipy.stats, name))
    formula = partial(_standard, family, method)
    return where_it_holds(_are_valid(family, shapes), formula, shapes, lambda: np.nan)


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


def _standard(family: Any, method: str, *inputs: Array) -> Array:
    """The hook's result, or `NotImplementedError` if it cannot run on Values."""
    shapes = inputs[len(inputs) - family.numargs :]
    may_lack_a_slope = family.name in NO_SLOPE and any(map(node_of, shapes))
    if may_lack_a_slope and np.any(NO_SLOPE[family.name](method, *shapes)):
        raise NotImplementedError(" near a shape of 0, where SciPy's formula has no slope in it")
    try:
        return _hook(family, method)(*inputs)
    except (TypeError, ValueError, AttributeError) as obstacle:
        raise NotImplementedError(", which SciPy computes by code that has no derivative") from obstacle


def _hook(family: Any, method: str) -> Function:
    if method == "logcdf" and not _has_its_own(family, "_logcdf"):
        return partial(_log_of_probability, family._cdf, family._sf)
    if method == "logsf" and not _has_its_own(family, "_logsf"):
        return partial(_log_of_probability, family._sf, family._cdf)
    if method in ("mean", "var"):
        return partial(_moment, family, method)
    if method == "entropy" and not _has_its_own(family, "_entropy"):
        raise NotImplementedError(", which SciPy computes by integrating or summing")
    return getattr(family, f"_{method}")  # type: ignore[no-any-return]


def _moment(family: Any, method: str, *shapes: Array) -> Array:
    """SciPy has them in its hook `_stats`, or else as moments about 0."""
    wanted = {"moments": method[0]} if family._stats_has_moments else {}
    moment = family._stats(*shapes, **wanted)[method == "var"]
    if moment is not None:
        return moment
    if not _has_its_own(family, "_munp"):
        raise NotImplementedError(", which SciPy computes by integrating or summing")
    mean = family._munp(1, *shapes)
    return mean if method == "mean" else family._munp(2, *shapes) - mean**2


def _log_of_probability(tail: Function, other_tail: Function, *inputs: Array) -> Array:
    """Near 1, the digits are in the other tail. SciPy's general hook tells the two apart by a search for the median."""
    p = tail(*inputs)
    is_small = p < 0.5
    return np.log(np.where(is_small, p, 1)) + np.log1p(-np.where(is_small, 0, other_tail(*inputs)))
