"""Searching along a line, which bends where it meets a bound (Nocedal and Wright, 2006; Bertsekas, 1982)."""

import numpy as np

from ...engine.core import Array
from ..problem import Problem
from ..rough import Rough
from .points import Point, completed, gain, trial

SUFFICIENT, FLATTER = 1e-4, 0.9
"""The Wolfe conditions: a step gains this share of what its slope promises, and leaves at most that share of it."""
MIDWAY = 0.1
"""The lowest point of a parabola gains half of what the slope promises. One within this of a half is near enough."""
GROWTH = 3
"""A trial by losses is at most this many times as long as the last: a bolder one tends to land on a plateau."""
ROUGH_TRIALS = 10
"""A rough slope that leads nowhere in so many trials is wrong, and exact ones should take over."""
NOISY_TRIALS = 3
"""After so many trials whose gain is lost in noise, shorter ones will do no better."""


def line_search(problem: Problem, here: Point, direction: Array) -> Point | None:
    """A point along `direction` that is lower and less steep (the weak Wolfe conditions, which a kink can meet)."""
    if isinstance(problem, Rough):
        return _by_losses(problem, here, direction)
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
        still_moving = np.where(bounds.blocks(x, direction), 0, direction) if bounds.any else direction
        if there.gradient @ still_moving >= FLATTER * slope or there.loss == -np.inf:
            return there
        low, best = t, there
        t = min(4 * t, (low + high) / 2)
    return best


def _by_losses(problem: Rough, here: Point, direction: Array) -> Point | None:
    """A loss costs a fraction of a gradient here, so go to about the lowest point of the line before taking one."""
    slope, t, best = float(here.gradient.dot(direction)), 1.0, here
    if not slope < 0:
        return None
    for _ in range(ROUGH_TRIALS):
        there = trial(problem, here, problem.bounds.clip(here.x + t * direction))
        if there.loss < best.loss:
            best, share = there, (there.loss - here.loss) / (slope * t)
            if abs(share - 0.5) <= MIDWAY:
                break
            t *= min(0.5 / (1 - share), GROWTH) if share < 1 else GROWTH
        elif best is here:
            t = _shorter(t, slope, there.loss - here.loss)
        else:
            break
    return None if best is here else completed(problem, best)


def _shorter(t: float, slope: float, rise: float) -> float:
    """The minimum of the parabola through the start and a step `t` that failed, within a tenth to a half of it."""
    lowest = np.divide(-slope * t * t, 2 * (rise - slope * t))
    return min(lowest, t / 2) if lowest > t / 10 else t / 10
