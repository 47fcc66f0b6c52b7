"""A point of a search, and how much lower a trial point really is."""

from typing import Any, NamedTuple

import numpy as np

from ...engine.core import Array
from ..problem import Problem
from ..rough import Rough

ROUNDING = 4e-15
"""Of a loss: so small a change in it may be rounding alone."""


class Point(NamedTuple):
    x: Array
    loss: float
    gradient: Array
    """None at a trial point of a rough problem, until it is `completed`."""
    memory: Any = None
    """What the method has learnt so far: a radius, or past steps."""


def point_at(problem: Problem, x: Array) -> Point:
    return Point(x, *problem.slope(x))


def trial(problem: Problem, here: Point, x: Array) -> Point:
    """`point_at`, but a gradient by differences is not spent on a point that is no lower."""
    if isinstance(problem, Rough):
        return Point(x, problem.loss_at(x), None)
    if problem.by_differences and not (loss := problem.loss_at(x)) <= here.loss:
        return Point(x, loss, np.full_like(x, np.nan))
    return point_at(problem, x)


def completed(problem: Problem, point: Point) -> Point | None:
    """`point` with its gradient. None if that cannot be had."""
    if not isinstance(problem, Rough):
        return point
    gradient = problem.gradient(point.x, point.loss)
    return Point(point.x, point.loss, gradient, point.memory) if np.isfinite(gradient).all() else None


def gain(problem: Problem, old: Point, new: Point) -> float:
    """How much lower `new` is. Where rounding hides that in the losses, the gradients still tell."""
    seen = old.loss - new.loss
    if new.gradient is None:
        return seen
    move = new.x - old.x
    by_slopes = -(old.gradient + new.gradient) @ move / 2
    if not seen or abs(seen - by_slopes) <= ROUNDING * abs(old.loss):
        return float(by_slopes)
    # A loss that curves up cannot fall by more than its tangent. So this one curves down, or the fall is noise.
    too_good = max(-2 * old.gradient @ move, 0) < seen < np.inf
    if too_good and seen < 10 * problem.noise(new.x):
        return 0
    return seen
