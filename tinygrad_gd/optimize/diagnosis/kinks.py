"""Whether a point at which the slope jumps is a minimum, by gradient sampling (Burke, Lewis and Overton, 2005)."""

import numpy as np

from ...engine.core import Array
from ..problem import Problem

CANCELLED, CANCELLED_ROUGHLY = 1e-8, 1e-4
"""What may be left of the slopes that a mixture is made of: exact ones, and differences."""
SPARE_SAMPLES, SAMPLES_AN_ELEMENT, MOST_SAMPLES = 40, 4, 400
"""A mixture that cancels may need a gradient for each element and one more, and most that are tried get dropped."""
SHARP = 1e-3
"""Of the reach: differences that span no more than this do not smear a kink."""
ASIDE = 0.02
"""Of the reach. Differences on the kink itself would mix its sides, each element in its own way."""
OFF_CENTRE = 0.4
"""Where on a segment its middle gradient is taken. At a half it would be on the kink, whose slope is the average."""
STILL_DOWNHILL = 0.9
"""A gradient that keeps this share of a mixture's slope cannot shorten it by much, so that way really leads down."""
DRIFT_SAMPLES = 3
"""In one random direction, the changes in a slope may cancel by chance."""
JUMP = 0.01
"""A gradient that strays from a straight line by this share of its change has jumped."""


def _nearest_to_zero(points: Array, weights: Array) -> tuple[Array, Array]:
    """Improve a mixture of `points` until it is the shortest, dropping those that it does not need (Wolfe, 1976)."""
    while True:
        rest = np.linalg.lstsq((points[1:] - points[0]).T, -points[0], rcond=None)[0]
        best = np.append(1 - rest.sum(), rest)
        if (best >= 0).all():
            return points, best
        room = np.where(best < 0, weights / (weights - best), np.inf)
        weights = np.delete(weights + room.min() * (best - weights), room.argmin())
        points = np.delete(points, room.argmin(), 0)


def _across(points: Array, mixture: Array) -> Array:
    """The shortest `mixture` is at right angles to the sides between its `points`. Undo what rounding adds."""
    sides = (points[1:] - points[0]).T
    return mixture - sides @ np.linalg.lstsq(sides, mixture)[0]


def is_kinked(problem: Problem, x: Array, reach: Array) -> bool:
    """Whether the gradient jumps within `reach` of `x`. A smooth one changes in a straight line."""
    step = reach * problem.parameters.irregular
    behind, ahead = problem.bounds.segment(x, step)  # an element on a bound has one end there
    first, middle, last = (problem.slope(behind + share * (ahead - behind))[1] * reach for share in (0, OFF_CENTRE, 1))
    return bool(np.abs(middle - (1 - OFF_CENTRE) * first - OFF_CENTRE * last).max() > JUMP * np.abs(last - first).max())


def way_down(problem: Problem, x: Array, reach: Array, negligible: float) -> Array:
    """Against the shortest mixture of the gradients within `reach`. None if that is zero, as it is at a minimum.

    A bound within reach pushes back as hard as need be. No slope that is left may change the loss by more than
    `negligible` within reach.
    """
    bounds, inside = problem.bounds, problem.from_inside().sharper_than(SHARP * reach)
    aside = ASIDE * problem.parameters.irregular if problem.by_differences else 0

    def sampled(direction: Array) -> Array:
        loss, gradient = inside.slope(bounds.clip(x + reach * (direction + aside)))
        return gradient * reach if np.isfinite(loss) else np.full_like(x, np.nan)

    points, weights = sampled(np.zeros_like(x))[None], np.ones(1)
    sizes, drift = np.abs(points[0]), _drift(problem, x, reach)
    for _ in range(min(SPARE_SAMPLES + SAMPLES_AN_ELEMENT * x.size, MOST_SAMPLES)):
        mixture = _across(points, weights @ points)
        downhill = x - reach * np.sign(mixture)
        blocked = bounds.clip(downhill) != downhill
        allowed = np.minimum(
            sizes * (CANCELLED_ROUGHLY if not problem.twice_differentiable else CANCELLED) + drift, negligible
        )
        left = np.abs(mixture) > allowed
        if not (left & ~blocked).any():
            return None
        if (left & blocked).any():
            pressed = np.argmax(np.abs(mixture) * blocked)
            beyond = -np.sign(mixture) * sizes * problem.parameters.axis(pressed)
        else:
            beyond = sampled(-mixture / np.abs(mixture).max())
        if not beyond @ mixture < STILL_DOWNHILL * mixture @ mixture:
            break
        points, weights = _nearest_to_zero(np.vstack([points, beyond]), np.append(weights, 0))
        sizes = np.maximum(sizes, np.abs(beyond))
    return -mixture * reach


def _drift(problem: Problem, x: Array, reach: Array) -> Array:
    """How much the smooth part of the loss changes each slope within reach. A step that short would cancel as much."""
    if not problem.twice_differentiable:  # differences of the gradient would count the jump itself
        return 0
    times = problem.hessian_times(x)
    directions = np.random.default_rng(0).choice([-1.0, 1.0], (DRIFT_SAMPLES, x.size))
    return np.nan_to_num(np.max([np.abs(times(reach * each)) for each in directions], 0) * reach)
