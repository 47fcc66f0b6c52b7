"""Where two pieces of a distribution meet. SciPy picks one by `np.where`, so a second derivative would be one-sided.

We mark these points as ties, and the engine then warns as it does at the corner of `abs`.
"""

from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import as_value, node_of
from ..ops.elementwise import mark_ties
from .drop_in import Function

CORNERS: dict[str, Function] = {
    "laplace": lambda: [0],
    "laplace_asymmetric": lambda kappa: [0],
    "loglaplace": lambda c: [1],
    "triang": lambda c: [c],
    "trapezoid": lambda c, d: [c, d],
    "pearson3": lambda skew: [-2 / skew],
    "dgamma": lambda a: [np.where(a <= 2, 0, np.nan)],
    "dweibull": lambda c: [np.where(c <= 2, 0, np.nan)],
    "gennorm": lambda beta: [np.where(beta <= 1, 0, np.nan)],
}
"""By distribution, the points at which the density's slope jumps, given the shapes. NaN stands for none."""

BENDS: dict[str, Function] = {"crystalball": lambda beta, m: [-beta], "skewcauchy": lambda a: [0]}
"""The same for a jump in the density's curvature. That leaves the distribution function with two derivatives."""


TINY = 1e-50
"""So near an end, a density is a power of the distance. At the square of this, its square is still a float."""


@np.errstate(all="ignore")
def with_corners(result: Array, x: Array, corners: list[Array]) -> Array:
    """`result`, with a tie wherever `x` lies on a corner."""
    for corner in corners:
        is_at = (x == corner) & np.isfinite(corner)
        if np.any(is_at):
            gap = np.where(is_at, x - corner, 0)
            result = result + (mark_ties(gap, is_at) - gap)  # which adds 0, and is tied only if the gap can open
    return result


def joins(family: Any, method: str, shapes: list[Array]) -> list[Array]:
    """The corners inside the support: standardised points, or for a quantile their probabilities."""
    if family.name in BENDS and method.endswith("pdf"):
        return list(BENDS[family.name](*shapes))
    if family.name not in CORNERS:
        return []
    with np.errstate(all="ignore"):
        points = CORNERS[family.name](*shapes)
        if method not in ("ppf", "isf"):
            return list(points)
        probability = family._cdf if method == "ppf" else family._sf
        return [probability(as_value(point), *shapes) for point in points]


def ends(family: Any, method: str, z: Array, shapes: list[Array], is_shifted: bool, logpdf: Function) -> list[Array]:
    """The ends of the support at which a method meets its constant outside with less than two derivatives.

    A scale moves no point across an end at 0, so that counts only if the point `is_shifted` by a parameter.
    """
    found = []
    for end, inwards in zip(family._get_support(*shapes), (1, -1), strict=True):
        is_out_of_reach = np.isinf(end) if is_shifted else np.isinf(end) | (end == 0)
        if np.all(is_out_of_reach) and not node_of(end):
            continue
        is_a_bound = node_of(end) and any(end is shape for shape in shapes)
        if is_a_bound and node_of(z):  # it is given as `(low - loc) / scale`, so a point on it moves along with it
            continue
        if np.any((z == end) & (end == 0)):
            is_flat = _power_at_zero(logpdf, inwards) > (2 if method == "pdf" else 1)
            end = np.where(is_flat & (end == 0), np.nan, end)
        found.append(end)
    return found


@np.errstate(all="ignore")
def _power_at_zero(logpdf: Function, inwards: int) -> Array:
    """The power of the distance with which the density starts. It is infinite if that is flatter than any."""
    nearer, near = logpdf(inwards * TINY**2), logpdf(inwards * TINY)
    return np.where(near == -np.inf, np.inf, np.round((nearer - near) / np.log(TINY), 6))
