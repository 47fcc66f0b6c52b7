"""Where two pieces of a distribution meet. SciPy picks one by `np.where`, so a second derivative would be one-sided.

We mark these points as ties, and the engine then warns as it does at the corner of `abs`.
"""

from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import node_of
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


def with_corners(result: Array, family: Any, method: str, x: Array, shapes: list[Array]) -> Array:
    """`result`, which is that of a continuous distribution at the standardised point or the probability `x`."""
    if not any(map(node_of, (x, *shapes))):
        return result
    with np.errstate(all="ignore"):
        for corner in _corners(family, method, x, shapes):
            is_at = (x == corner) & np.isfinite(corner)
            if np.any(is_at):
                gap = np.where(is_at, x - corner, 0)
                result = result + (mark_ties(gap, is_at) - gap)  # which adds 0, and is tied only if the gap can open
    return result


def _corners(family: Any, method: str, x: Array, shapes: list[Array]) -> list[Array]:
    corners: list[Array] = CORNERS[family.name](*shapes) if family.name in CORNERS else []
    if method in ("ppf", "isf"):
        probability = family._cdf if method == "ppf" else family._sf
        return [probability(np.zeros_like(x) + corner, *shapes) for corner in corners]
    if family.name in BENDS and method.endswith("pdf"):
        corners += BENDS[family.name](*shapes)
    if method != "logpdf":  # which has no other side at an end of the support
        corners += [end for end in family._get_support(*shapes) if _can_be_crossed(end, x, shapes)]
    return corners


def _can_be_crossed(end: Array, x: Array, shapes: list[Array]) -> bool:
    """A bound of truncation is given as `(low - loc) / scale`. So a point that lies on it moves along with it."""
    if node_of(end) and node_of(x):
        return not any(end is shape for shape in shapes)
    return bool(np.any(np.isfinite(end)))
