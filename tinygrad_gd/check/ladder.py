"""The slope of a function along a line, with an error bound, from a ladder of ever wider differences.

Tables here have the axes (side, step, output), or the last of those. `size` is that of x, and at least 1.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from .noise import WINDOW, measure_noise, roughness, rounding

RATIO = 2.37  # between steps; a round number would fall in step with binary rounding
PRECISE = 2e-7  # a relative error this small is as good as none: float32 cannot hold a gradient any better
CLEARLY = 3  # a difference counts once it is this many times its bound
BEYOND_DOUBT = 30  # the same, where chance has a whole ladder of steps to try

Line = Callable[[float], Array]
"""The outputs of a function, as a vector, at a distance from the point of interest. NaN outside the domain."""

Table = Callable[[Array], Array]
"""A `Line` at many distances, with a row for each."""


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
    moves: Array  # whether the output answers to x, if only by its rounding


class Rung(NamedTuple):
    """The best place on a ladder, for each output."""

    slope: Array
    bound: Array
    step: Array


def extrapolate(differences: Array, steps: Array, power: int) -> Array:
    """Richardson's trick: two differences whose errors go as `step**power` combine into one without that error."""
    return differences[:-1] + (differences[:-1] - differences[1:]) / ((steps[1:] / steps[:-1]) ** power - 1)


def _tabulated(line: Line) -> Table:
    remembered = cache(line)
    return lambda steps: np.array([remembered(step) for step in steps.ravel().tolist()])


def _steps(first: float, last: float, origin: float) -> Array:
    """A column of steps, each of which can be added to `origin` without rounding."""
    steps = np.exp(np.arange(np.log(first), np.log(last), np.log(RATIO)))[:, None]
    return (abs(origin) + steps) - abs(origin)


USUAL_STEP = 5e-5  # times the size of x: about where truncation and rounding balance, for a function of scale 1


def glance(line: Line, centre: Array, origin: float, known_noise: Array = 0.0) -> Estimate:
    """The slope from six calls. It cannot measure noise, so alone it proves nothing against a claim."""
    table, size = _tabulated(line), max(abs(origin), 1)
    steps = _steps(USUAL_STEP * size, 10 * USUAL_STEP * size, origin)  # three fit in a decade
    other, slope = extrapolate(numerical_diff(table, 0.0, steps), steps, 2)
    gaps = (table(steps) - centre + (table(-steps) - centre)) / steps  # the right slope less the left
    noise = np.maximum(np.finfo(float).eps * abs(centre), known_noise)

    truncation = abs(slope - other)
    corner = abs(extrapolate(gaps, steps, 1)[0])  # central differences alone are blind to a kink
    bound = truncation + corner + 2 * noise / steps[1]
    zero = np.zeros_like(slope)
    return Estimate(
        slope=slope,
        bound=bound,
        step=zero + steps[-1],
        left=slope,
        right=slope,
        kink=zero.astype(bool),
        noise=noise,
        curvature=zero,
        steepest=abs(slope),
        coarse=slope,
        coarse_bound=bound,
        moves=(slope != 0) | gaps.any(axis=0),
    )


NARROWEST_AT_ZERO = 1e-24  # at 0 the spacing of floats would make a ladder of 860 steps
FAR_REACHES = (1e2, 1e6)  # times the size of x; in two stages, since a function may be slow so far out
TOP_RUNGS = 4  # a best step among these may have been stopped only by the end of the ladder


def estimate(line: Line, centre: Array, origin: float) -> Estimate:
    """The slope of `line` at 0, where its value is `centre`. `origin` is the number that the steps get added to."""
    table, size = _tabulated(line), max(abs(origin), 1)
    first = 2 * np.spacing(abs(origin)) if origin else NARROWEST_AT_ZERO
    steps = _steps(first, size / 2, origin)
    found = latest = _read(table, steps, centre, size)
    for reach in FAR_REACHES:
        at_the_top = latest.step >= steps[-TOP_RUNGS]
        drowned = latest.bound > PRECISE * abs(latest.slope)
        flat = latest.steepest * size <= FAINT * latest.noise
        if not np.any((at_the_top & drowned) | flat.all()):
            break
        last = min(reach * size, np.finfo(float).max)
        steps = _steps(first, last, origin)
        latest = _read(table, steps, centre, size)
        found = _choose(_is_believable(latest, size), latest, found)
        # A slope beyond a flat stretch shows that f is no constant.
        found = found._replace(steepest=latest.steepest, moves=latest.moves)
    return found


def _choose(condition: Array, new: Any, old: Any) -> Any:
    """`np.where`, for every field of two named tuples."""
    return new._make(np.where(condition, *pair) for pair in zip(new, old, strict=True))


FAINT = 10  # a slope is faint if over the size of x it moves f by no more than this many times the noise
STRAIGHT = 1000  # how many times its bound a faint slope must be, with all possible noise counted


def _is_believable(far: Estimate, size: float) -> Array:
    """Whether a slope that was read from far steps is the slope at x."""
    # From far enough away any bounded function looks level, so a slope of 0 is believed only of a constant.
    sloping = abs(far.slope) > BEYOND_DOUBT * far.bound
    constant = far.steepest == 0
    # Nor is the residue of terms that cancel a slope: it is faint, and their rounding grows with the step.
    faint = abs(far.slope) * size <= FAINT * far.noise
    straight = abs(far.coarse) > STRAIGHT * far.coarse_bound
    residue = faint & ~straight
    return constant | (sloping & ~residue)


EDGE_ADVANTAGE = 100  # how much tighter one side's bound must be, to replace the central difference near an edge


def _read(table: Table, steps: Array, centre: Array, size: float) -> Estimate:
    """All that one ladder shows."""
    values = np.array([table(-steps), table(steps)])
    changes = values - centre
    rough = roughness(steps, changes)
    certain, possible = measure_noise(changes, rough, steps, size)
    noise = np.maximum(rounding(values, centre), certain)
    most_noise = np.fmax(noise, possible)

    central = numerical_diff(table, 0.0, steps)
    smooth = _within_features(rough, noise)
    found = _climb(central, steps, 2, noise, smooth.all(axis=0))
    coarse = _climb(central, steps, 2, most_noise, _within_features(rough, most_noise).all(axis=0))

    sides = changes / [-steps, steps]
    left = _climb(sides[0], steps, 1, noise, smooth[0])
    right = _climb(sides[1], steps, 1, noise, smooth[1])
    kink = abs(right.slope - left.slope) > CLEARLY * (left.bound + right.bound) + PRECISE * abs(right.slope)

    for side, differences, opposite in ((left, sides[0], sides[1]), (right, sides[1], sides[0])):
        diverges = _diverges(differences, steps, noise[0])
        side.slope[diverges] = differences[0, diverges] * np.inf
        kink |= diverges & np.isfinite(opposite[0])  # with no other side, it is only an infinite slope
        near_edge = np.isnan(opposite).any(axis=0)  # the end of the domain holds central steps back
        much_tighter = EDGE_ADVANTAGE * side.bound < found.bound
        found = _choose(diverges | (near_edge & much_tighter), side, found)

    steepest, curvature = _steepness(changes, steps, noise, size)
    return Estimate(
        slope=found.slope,
        bound=found.bound,
        step=found.step,
        left=left.slope,
        right=right.slope,
        kink=kink,
        noise=noise[0],
        curvature=curvature,
        steepest=steepest,
        coarse=coarse.slope,
        coarse_bound=coarse.bound,
        moves=_moves(changes, steps, noise[0], steepest, size),
    )


def _moves(changes: Array, steps: Array, noise: Array, steepest: Array, size: float) -> Array:
    """Whether narrow steps change f, or far ones stir up the rounding of terms that cancel, which grows with them."""
    narrow = (abs(changes) > 0) & (steps < USUAL_STEP * size)
    loud = BEYOND_DOUBT * noise
    up_and_down = (changes > loud).any(axis=1) & (changes < -loud).any(axis=1)
    faint = steepest * size <= FAINT * noise
    return narrow.any(axis=(0, 1)) | (faint & up_and_down.any(axis=0))


def _within_features(rough: Array, noise: Array) -> Array:
    """Which steps are narrower than the function's own features. Wider ones can agree with each other by accident."""
    feature = rough > BEYOND_DOUBT * noise[WINDOW - 1 :]
    beyond = np.logical_or.accumulate(feature, axis=1)
    first_window = np.ones_like(beyond[:, : WINDOW - 1])
    return np.concatenate([first_window, ~beyond], axis=1)


NOISE_GAIN = 5.3  # times noise / step, the most that noise adds to a one-sided slope; a central one gets a quarter


def _climb(differences: Array, steps: Array, power: int, noise: Array, usable: Array) -> Rung:
    """The best slope, with its bound and step. A wider step is kept only while it agrees with all narrower ones."""
    slopes = extrapolate(differences, steps, power)
    to_wider = abs(np.diff(slopes, axis=0))
    to_narrower = np.concatenate([to_wider[:1], to_wider[:-1]])  # one neighbour alone may agree by chance
    slopes = slopes[:-1]
    truncation = to_wider / power**2 + to_narrower
    bounds = truncation + NOISE_GAIN / power**2 * noise[1:-1] / steps[:-2]

    floor = np.maximum.accumulate(slopes - CLEARLY * bounds)
    ceiling = np.minimum.accumulate(slopes + CLEARLY * bounds)
    bounds = np.where((floor <= ceiling) & usable[:-2], bounds, np.inf)
    best, outputs = bounds.argmin(axis=0), np.arange(slopes.shape[1])
    return Rung(slopes[best, outputs], bounds[best, outputs], steps[best + 1, 0])


POWER_LAW_STEPS = 8  # over fewer of the narrowest steps, rounding can pass for a power law
POWER_TOLERANCE = 0.01  # exponents this close are the same
JUMP_POWER = -0.95  # an exponent below this is the -1 of a jump, or of one stair of rounding


def _diverges(differences: Array, steps: Array, noise: Array) -> Array:
    """Whether the differences go as a negative power of the step: -1 at a jump, and -1/2 for `sqrt` at 0."""
    differences, steps = abs(differences[:POWER_LAW_STEPS]), steps[:POWER_LAW_STEPS]
    powers = np.diff(np.log(differences), axis=0) / np.diff(np.log(steps), axis=0)
    growing = (powers < -POWER_TOLERANCE).all(axis=0)
    above_noise = differences[0] * steps[0] > BEYOND_DOUBT * noise
    # A root is so rough that it is measured as noise, but no noise keeps to one exponent.
    one_power = np.ptp(powers, axis=0) < POWER_TOLERANCE
    root = one_power & (powers[0] > JUMP_POWER)
    return growing & (above_noise | root)


def _steepness(changes: Array, steps: Array, noise: Array, size: float) -> tuple[Array, Array]:
    """An `Estimate`'s `steepest` and `curvature`: the sizes by which a slope of 0 can be judged."""
    margin = 4 * noise  # twice what the noise in two values can make of a change
    steepest = np.fmax.reduce((abs(changes) - margin) / steps, axis=(0, 1), initial=0)
    bends = np.maximum(changes.min(axis=0), -changes.max(axis=0)) - margin  # what both sides rise or fall by
    curvatures = np.where(steps <= size, bends / steps * (size / steps), 0)
    curvature = np.fmax.reduce(curvatures, initial=0)
    return steepest, np.minimum(curvature, 2 * steepest)  # a narrow dip does not go on steepening over the size of x
