"""How noisy a function is, read from its values at steps that grow by a constant ratio on both sides of a point.

Tables here have the axes (side, step, output).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.core import Array

WINDOW = 5  # values in a fourth difference
RUN = 3  # roughness is read over this many windows in a row, since that of one may be near 0 by chance
SPREAD = 10  # two measures of the same noise are within this factor
SLIGHT = 0.01  # noise is under this share of the change in f, and shows within this share of the size of x


def _runs(table: Array, length: int) -> Array:
    return sliding_window_view(table, length, axis=-2)


def rounding(values: Array, centre: Array) -> Array:
    """The least noise there can be at each step: that of storing the values, as float32 if they all fit one."""
    fits_float32 = np.all((values == values.astype(np.float32)) | np.isnan(values), axis=(0, 1))
    varies = (values - centre).any(axis=(0, 1))  # a constant such as 3.0 fits by chance
    precision = np.where(fits_float32 & varies, np.finfo(np.float32).eps / 2, np.finfo(float).eps)
    magnitude = np.fmax(np.fmax(*abs(values)), abs(centre))  # a change holds the rounding of both its ends
    return precision * magnitude + np.spacing(0.0)  # a value that underflowed is not exact either


def roughness(steps: Array, changes: Array) -> Array:
    """How far each run of five values on one side is from a cubic: a fourth difference, scaled to keep noise as is."""
    places = _runs(steps, WINDOW)[:, 0] / steps[: 1 - WINDOW]
    weights = 1 / (places[:, :, None] - places[:, None, :] + np.eye(WINDOW)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return abs(np.einsum("srow,rw->sro", _runs(changes, WINDOW), weights))


def measure_noise(changes: Array, rough: Array, steps: Array, size: float) -> tuple[Array, Array]:
    """The noise that is certain, and the noise that there may be. `size` is that of x.

    Noise is on both sides, and much the same at every step. A kink or a jump is on one side, and is left behind by
    wider steps. Curvature grows steadily, and what lies beyond it is the function's own shape, such as a fast wave.
    """
    sides = _runs(rough, RUN).max(axis=-1)
    level = np.fmin(*sides)
    straight = _before_curvature(rough)
    plateau = _plateau(level, straight, changes, steps, size)
    stair, rounding_stair = _staircase(changes, sides, steps, size)
    certain = np.fmax.reduce([level[0], plateau, rounding_stair], initial=0)

    possible = np.fmax(np.fmax.reduce(straight * level), stair)
    possible = np.fmin(possible, SPREAD * level[-1])  # noise would still be there at the widest steps
    return 2 * certain, 2 * possible  # a level is a typical error, and a bound needs the largest


SMOOTH_GROWTH = (20, 80)  # from step to step a fourth power grows 32 times, and a fifth 75 times
STEADY_GROWTH = 8  # less than those, but more than noise or a kink keeps up for two runs


def _before_curvature(rough: Array) -> Array:
    """Which runs come before the first whose roughness grows as that of a smooth curve does."""
    growth = rough[:, 1:] / rough[:, :-1]
    low, high = SMOOTH_GROWTH
    curved = _runs((growth > low) & (growth < high), RUN).all(axis=(0, -1))
    rougher = np.fmax(*rough)  # where the two powers cancel on one side, the growth shows only over a longer run
    curved[:-RUN] |= _runs(rougher[1:] > STEADY_GROWTH * rougher[:-1], 2 * RUN).all(axis=-1)
    curved = np.concatenate([curved, curved[-1:]])
    return ~np.logical_or.accumulate(curved)


PLATEAU_RISE = 4  # over one run, beside a kink, roughness rises 13 times
TINY_STEP = 1e-11  # nobody means a function to have features this narrow


def _plateau(level: Array, straight: Array, changes: Array, steps: Array, size: float) -> Array:
    """The highest level of roughness that holds for three runs, and is too slight to be the function's shape."""
    count = len(level) - 2 * RUN
    now, later, last = level[:count], level[RUN:-RUN], level[2 * RUN :]
    not_rising = (later <= PLATEAU_RISE * now) & (last <= SPREAD * now)
    not_falling = now <= SPREAD * last
    steady = not_rising & not_falling & straight[:count]

    low = now <= SLIGHT * np.fmax.reduce(abs(changes), axis=(0, 1))
    narrow = steps[:count] < SLIGHT * size
    tiny = steps[:count] < TINY_STEP
    is_noise = steady & ((low & narrow) | tiny)
    return np.where(is_noise, now, 0).max(axis=0)


def _staircase(changes: Array, sides: Array, steps: Array, size: float) -> tuple[Array, Array]:
    """Half the height of the first stair, if the function has one, and how much of that is surely rounding.

    Rounding, as to float32, makes a staircase: narrow steps see no change, the first change is one stair, and it is
    rough from there on. Wide stairs may as well be meant, as those of `floor` are.
    """
    last_run = sides.shape[1] - 1
    first = (abs(changes) > 0).argmax(axis=1)[:, None]
    starts_flat = first > 0
    heights = np.take_along_axis(abs(changes), first, axis=1) * starts_flat
    stair = heights.min(axis=(0, 1)) / 2
    rough_beyond = np.take_along_axis(sides, np.minimum(first, last_run), axis=1).min(axis=(0, 1))
    narrow = ((first <= last_run) & (steps[first, 0] < SLIGHT * size)).all(axis=(0, 1))
    return stair, narrow * np.fmin(stair, SPREAD * rough_beyond)
