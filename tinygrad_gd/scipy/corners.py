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


TINY = 1e-50
"""So near an end, a density is a power of the distance. At the square of this, its square is still a float."""


def with_corners(result: Array, family: Any, method: str, x: Array, shapes: list[Array], logpdf: Function) -> Array:
    """`result`, which is that of a continuous distribution at the standardised point or the probability `x`."""
    if not any(map(node_of, (x, *shapes))):
        return result
    with np.errstate(all="ignore"):
        for corner in _joins(family, method, x, shapes) + _ends(family, method, x, shapes, logpdf):
            is_at = (x == corner) & np.isfinite(corner)
            if np.any(is_at):
                gap = np.where(is_at, x - corner, 0)
                result = result + (mark_ties(gap, is_at) - gap)  # which adds 0, and is tied only if the gap can open
    return result


def _joins(family: Any, method: str, x: Array, shapes: list[Array]) -> list[Array]:
    corners: list[Array] = CORNERS[family.name](*shapes) if family.name in CORNERS else []
    if method in ("ppf", "isf"):
        probability = family._cdf if method == "ppf" else family._sf
        return [probability(np.zeros_like(x) + corner, *shapes) for corner in corners]
    if family.name in BENDS and method.endswith("pdf"):
        corners += BENDS[family.name](*shapes)
    return corners


def _ends(family: Any, method: str, x: Array, shapes: list[Array], logpdf: Function) -> list[Array]:
    """Those ends of the support at which the method meets its constant outside with less than two derivatives."""
    if method in ("logpdf", "ppf", "isf"):  # which have no other side
        return []
    ends = []
    for end, inwards in zip(family._get_support(*shapes), (1, -1), strict=True):
        is_a_bound = node_of(end) and any(end is shape for shape in shapes)
        if is_a_bound and node_of(x):  # it is given as `(low - loc) / scale`, so a point on it moves along with it
            continue
        if not np.any(np.isfinite(end)):
            continue
        if np.any((x == end) & (end == 0)):
            power = (logpdf(inwards * TINY**2) - logpdf(inwards * TINY)) / np.log(TINY)
            is_rough = np.round(power, 6) <= (2 if method == "pdf" else 1)
            end = np.where(is_rough | (end != 0), end, np.nan)
        ends.append(end)
    return ends
