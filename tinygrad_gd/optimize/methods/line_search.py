"""Searching along a line, which bends where it meets a bound (Nocedal and Wright, 2006; Bertsekas, 1982)."""

import numpy as np

from ...engine.core import Array
from ..problem import Problem
from .points import Point, completed, gain, trial

SUFFICIENT, FLATTER = 1e-4, 0.9
"""The Wolfe conditions: a step gains this share of what its slope promises, and leaves at most that share of it."""
NOISY_TRIALS = 3
"""After so many trials whose gain is lost in noise, shorter ones will do no better."""


def line_search(problem: Problem, here: Point, direction: Array) -> Point | None:
    """A point along `direction` that is lower and less steep (the weak Wolfe conditions, which a kink can meet)."""
    slope, bounds = float(here.gradient @ direction), problem.bounds
    low, high, t, best = 0.0, np.inf, 1.0, None
    in_the_noise = 0
    for _ in range(60):
        x = bounds.clip(here.x + t * direction)
        if not slope < 0 or (x == (best or here).x).all():
            break
        there = trial(problem, here, x)
        promised = max(float(here.gradient @ (here.x - x)), 0)
        gained = gain(problem, here, there)
        in_the_noise += gained == 0
        if in_the_noise > NOISY_TRIALS:
            break
        if not gained > SUFFICIENT * promised:
            high = t
            t = (low + high) / 2 if low else _shorter(t, slope, there.loss - here.loss)
            continue
        if there.gradient is None:  # the parabola through the two losses tells how steep it is there
            is_flatter = 2 * gained <= (1 + FLATTER) * promised
        else:
            still_moving = np.where(bounds.blocks(x, direction), 0, direction) if bounds.any else direction
            is_flatter = there.gradient @ still_moving >= FLATTER * slope
        if is_flatter or there.loss == -np.inf:
            return completed(problem, there)
        low, best = t, there
        t = min(4 * t, (low + high) / 2)
    return best and completed(problem, best)


def _shorter(t: float, slope: float, rise: float) -> float:
    """The minimum of the parabola through the start and a step `t` that failed, within a tenth to a half of it."""
    lowest = np.divide(-slope * t * t, 2 * (rise - slope * t))
    return min(lowest, t / 2) if lowest > t / 10 else t / 10
