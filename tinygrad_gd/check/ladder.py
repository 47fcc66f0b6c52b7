"""The slope of a function along a line, with an error bound, from a ladder of ever wider differences."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from .noise import WINDOW, measure_noise, roughness

EPSILON = float(np.finfo(float).eps)
RATIO = 2.37  # between steps; a round number would fall in step with binary rounding
PRECISE = 2e-7  # a relative error this small is as good as none: float32 cannot hold a gradient any better
CLEARLY = 3  # a difference counts once it is this many times its bound

Line = Callable[[float], Array]
"""The outputs of a function, as a vector, at a distance from the point of interest. NaN outside the domain."""


def numerical_diff(f: Callable[[Any], Any], x: Any, h: Any = 1e-4) -> Any:
    """The central difference `(f(x + h) - f(x - h)) / (2 * h)`. `numerical_gradient` chooses the step for you.

    >>> numerical_diff(lambda x: x * x, 3, h=0.5)
    6.0
    """
    if not np.all(np.isfinite(h) & (h != 0)):
        raise ValueError(f"the step `h` must be a finite number other than 0, such as 1e-4, got {h}")
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    ahead = 1 * f(x + h)  # a copy, since `f` may write its next result into the same array
    return (ahead - f(x - h)) / (2 * h)


class Estimate(NamedTuple):
    """Each field has one number for each output."""

    slope: Array
    bound: Array
    step: Array  # the widest step that went into `slope`
    left: Array
    right: Array
    kink: Array
    noise: Array
    curvature: Array  # at a minimum or maximum, how much the slope changes over the size of x
    steepest: Array  # the largest slope seen at any step
    coarse: Array  # the slope, if all that might be noise is noise
    coarse_bound: Array


def extrapolate(differences: Array, steps: Array, power: int) -> Array:
    """Richardson's trick: two differences whose errors go as `step**power` combine into one without that error."""
    return differences[:-1] + (differences[:-1] - differences[1:]) / ((steps[1:] / steps[:-1]) ** power - 1)


def _tabulated(line: Line) -> Callable[[Array], Array]:
    remembered = cache(line)
    return lambda steps: np.array([remembered(step) for step in steps.ravel().tolist()])


def _steps(first: float, last: float, origin: float) -> Array:
    """A column of steps, each of which can be added to `origin` without rounding."""
    steps = np.exp(np.arange(np.log(first), np.log(last), np.log(RATIO)))[:, None]
    return (abs(origin) + steps) - abs(origin)


def confirm(line: Line, centre: Array, origin: float, claimed: Array) -> Estimate | None:
    """The usual case in six calls. No chance makes three steps and both sides agree with a claim to seven digits."""
    table, size = _tabulated(line), max(abs(origin), 1)
    steps = _steps(5e-5 * size, 5e-4 * size, origin)
    other, slope = extrapolate(numerical_diff(table, 0.0, steps), steps, 2)
    gaps = (table(steps) - centre + (table(-steps) - centre)) / steps  # the right slope less the left
    noise = EPSILON * abs(centre)
    bound = abs(slope - other) + abs(extrapolate(gaps, steps, 1)[0]) + 2 * noise / steps[1]
    unmoved = (slope == 0) & (claimed == 0) & ~gaps.any(axis=0)  # an output that this entry plays no part in
    if unmoved.all() or not np.all(unmoved | (bound + abs(slope - claimed) <= PRECISE * abs(claimed))):
        return None
    zero = np.zeros_like(slope)
    return Estimate(slope, bound, zero + steps[-1], slope, slope, zero > 0, noise, zero, abs(slope), slope, bound)


def estimate(line: Line, centre: Array, origin: float) -> Estimate:
    """The slope of `line` at 0, where its value is `centre`. `origin` is the number that the steps get added to."""
    table, size = _tabulated(line), max(abs(origin), 1)
    first = 2 * np.spacing(abs(origin)) if origin else 1e-24
    found = latest = _read(table, steps := _steps(first, size / 2, origin), centre, size)
    for reach in (1e2, 1e6):  # far steps are taken only while rounding drowns the slope and nothing else limits them
        if not np.any((latest.step >= steps[-4]) & (latest.bound > PRECISE * abs(latest.slope))):
            break
        latest = _read(table, steps := _steps(first, min(reach * size, 1e308), origin), centre, size)
        # From far enough away any bounded function looks level, so a slope of 0 is believed only of a constant.
        believed = abs(latest.slope) > 30 * latest.bound
        # Nor is the residue of terms that cancel a slope: it is faint, and their rounding grows with the step.
        believed &= (abs(latest.slope) * size > 10 * latest.noise) | (abs(latest.coarse) > 1000 * latest.coarse_bound)
        believed |= latest.steepest == 0
        pairs = zip(latest, found._replace(steepest=latest.steepest), strict=True)
        found = Estimate(*(np.where(believed, new, old) for new, old in pairs))
    return found


def _climb(differences: Array, steps: Array, power: int, noise: Array, usable: Array) -> Array:
    """The best slope, with its bound and step. A wider step is kept only while it agrees with all narrower ones."""
    slopes = extrapolate(differences, steps, power)
    moves = abs(np.diff(slopes, axis=0))
    slopes = slopes[:-1]
    truncation = moves / power**2 + np.concatenate([moves[:1], moves[:-1]])
    bounds = truncation + 5.3 / power**2 * noise[1:-1] / steps[:-2]  # the most that the noise can add up to
    agrees = np.maximum.accumulate(slopes - CLEARLY * bounds) <= np.minimum.accumulate(slopes + CLEARLY * bounds)
    bounds = np.where(agrees & usable[:-2], bounds, np.inf)
    best = bounds.argmin(axis=0), np.arange(slopes.shape[1])
    return np.array([slopes[best], bounds[best], steps[best[0] + 1, 0]])


def _grows_without_end(differences: Array, steps: Array, noise: Array) -> Array:
    """Whether the differences go as a negative power of the step: -1 at a jump, and -1/2 for `sqrt` at 0."""
    powers = np.diff(np.log(abs(differences[:8])), axis=0) / np.diff(np.log(steps[:8]), axis=0)
    root = (np.ptp(powers, axis=0) < 0.01) & (powers[0] > -0.95)
    return (powers < -0.01).all(axis=0) & (root | (abs(differences[0]) * steps[0] > 30 * noise))


def _read(table: Callable[[Array], Array], steps: Array, centre: Array, size: float) -> Estimate:
    values = np.array([table(-steps), table(steps)])
    changes = values - centre
    rough = roughness(steps, changes)
    certain, possible = measure_noise(changes, rough, steps, size)
    single = np.all((values == values.astype(np.float32)) | np.isnan(values), axis=(0, 1)) & changes.any(axis=(0, 1))
    rounding = np.where(single, 2.0**-24, EPSILON) * np.fmax(np.fmax(*abs(values)), abs(centre))
    noise = np.maximum(rounding + np.spacing(0.0), 2 * certain)
    most = np.maximum(noise, 2 * possible)

    def usable(noise: Array) -> Array:
        """Steps wider than the function's own features can agree with each other by accident."""
        features = np.logical_or.accumulate(rough > 30 * noise[WINDOW - 1 :], axis=1)
        return np.concatenate([np.ones_like(features[:, : WINDOW - 1]), ~features], axis=1)

    central, sides = numerical_diff(table, 0.0, steps), changes / [-steps, steps]
    found, coarse = (_climb(central, steps, 2, level, usable(level).all(axis=0)) for level in (noise, most))
    left, right = (_climb(side, steps, 1, noise, mask) for side, mask in zip(sides, usable(noise), strict=True))

    kink = abs(right[0] - left[0]) > CLEARLY * (left[1] + right[1]) + PRECISE * abs(right[0])
    for side, differences, other in zip((left, right), sides, sides[::-1], strict=True):
        endless = _grows_without_end(differences, steps, noise[0])
        side[0] = np.where(endless, differences[0] * np.inf, side[0])
        kink |= endless & np.isfinite(other[0])
        at_edge = np.isnan(other).any(axis=0) & (100 * side[1] < found[1])
        found = np.where(at_edge | endless, side, found)

    bends = np.maximum(changes.min(axis=0), -changes.max(axis=0)) - 4 * noise  # what both sides rise or fall by
    curvature = np.fmax.reduce(np.where(steps <= size, bends / steps * (size / steps), 0), initial=0)
    steepest = np.fmax.reduce((abs(changes) - 4 * noise) / steps, axis=(0, 1), initial=0)
    curvature = np.minimum(curvature, 2 * steepest)  # a narrow dip does not go on steepening over the size of x
    slope, bound, step = found
    return Estimate(slope, bound, step, left[0], right[0], kink, noise[0], curvature, steepest, coarse[0], coarse[1])
