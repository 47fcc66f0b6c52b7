"""The table of estimates, errors and confidence intervals."""

import math
from statistics import NormalDist

import numpy as np

from ...engine.core import Array
from .covariance import Covariance


def critical_value(level: float, degrees_of_freedom: float) -> float:
    """The t within which, on either side, lies this share of Student's distribution."""
    normal, n = -NormalDist().inv_cdf((1 - level) / 2), degrees_of_freedom
    if n > 1e6:
        return normal + (normal**3 + normal) / (4 * n)
    # In the angle atan(t / sqrt(n)), the density is a power of the cosine. Newton's method solves for its integral.
    places, weights = np.polynomial.legendre.leggauss(48)
    scale = 2 * math.exp(math.lgamma((n + 1) / 2) - math.lgamma(n / 2)) / math.sqrt(math.pi)

    def density(angle: Array) -> Array:
        return scale * np.cos(angle) ** (n - 1)

    angle = math.atan(normal / math.sqrt(n))
    for _ in range(40):
        share = angle / 2 * weights @ density(angle / 2 * (1 + places))
        angle += (level - share) / density(angle)
    return math.sqrt(n) * math.tan(angle)


class Summary:
    """Prints as a table. `names`, `estimate`, `error`, `low` and `high` are its columns."""

    def __init__(self, estimate: Array, covariance: Covariance, level: float) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, got {level!r}")
        self.names = [covariance.parameters.element_name(k) for k in range(estimate.size)]
        self.estimate, self.error, self.level = estimate, covariance.errors(), level
        freedom = covariance.degrees_of_freedom
        half_width = critical_value(level, freedom) * self.error
        self.low, self.high = estimate - half_width, estimate + half_width
        law = "the normal distribution" if freedom == np.inf else f"Student's t with {freedom:,} degrees of freedom"
        self.assumptions = f"{covariance.assumption}\nIntervals are from {law}."
        self._movable = covariance.parameters.movable

    def _row(self, k: int) -> list[str]:
        start = [self.names[k], f"{self.estimate[k]:.6g}"]
        if not self._movable[k]:
            return [*start, "fixed", "", ""]
        if np.isnan(self.error[k]):
            return [*start, "on a bound", "", ""]
        return [*start, f"{self.error[k]:.4g}", f"{self.low[k]:.6g}", f"{self.high[k]:.6g}"]

    def __repr__(self) -> str:
        tails = [f"{100 * (1 + side * self.level) / 2:g}%" for side in (-1, 1)]
        rows = [["", "estimate", "std. error", *tails], *map(self._row, range(len(self.names)))]
        name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]
        return "\n".join([*lines, self.assumptions])
