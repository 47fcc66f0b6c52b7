"""How noisy a function is, read from its values at steps that grow by a constant ratio on both sides of a point.

Tables here have the axes (side, step, output).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.core import Array

WINDOW = 5


def _runs(table: Array, length: int) -> Array:
    return sliding_window_view(table, length, axis=-2)


def roughness(steps: Array, changes: Array) -> Array:
    """How far each run of five values on one side is from a cubic: a fourth difference, scaled to keep noise as is."""
    places = _runs(steps, WINDOW)[:, 0] / steps[: 1 - WINDOW]
    weights = 1 / (places[:, :, None] - places[:, None, :] + np.eye(WINDOW)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return abs(np.einsum("srow,rw->sro", _runs(changes, WINDOW), weights))


def measure_noise(changes: Array, rough: Array, steps: Array, size: float) -> tuple[Array, Array]:
    """The noise that is certain, and the most that there may be. `size` is that of x.

    Noise is on both sides, and much the same at every step. A kink or a jump is on one side, and is left behind by
    wider steps. Curvature grows steadily, and what lies beyond it is the function's own shape, such as a fast wave.
    """
    sides = _runs(rough, 3).max(axis=-1)
    level = np.fmin(*sides)
    growth = rough[:, 1:] / rough[:, :-1]  # 32 for a fourth power of the step, 75 for a fifth
    curved = _runs((growth > 20) & (growth < 80), 3).all(axis=(0, -1))
    rougher = np.fmax(*rough)  # where the two powers cancel on one side, the growth shows only over a longer run
    curved[:-3] |= _runs(rougher[1:] > 8 * rougher[:-1], 6).all(axis=-1)
    straight = ~np.logical_or.accumulate(np.concatenate([curved, curved[-1:]]))

    now, later, last = level[:-6], level[3:-3], level[6:]
    steady = (later <= 4 * now) & (last <= 10 * now) & (now <= 10 * last) & straight[:-6]
    slight = (now <= 0.01 * np.fmax.reduce(abs(changes), axis=(0, 1))) & (steps[: len(now)] < 0.01 * size)
    plateau = np.where(steady & (slight | (steps[: len(now)] < 1e-11)), now, 0).max(axis=0)

    # Rounding, as to float32, makes a staircase: narrow steps see no change, the first change is one stair, and it
    # is rough from there on. Stairs wider than a hundredth of x may as well be meant, as those of `floor` are.
    first = (abs(changes) > 0).argmax(axis=1)[:, None]
    stair = np.take_along_axis(abs(changes) * (first > 0), first, axis=1).min(axis=(0, 1)) / 2
    beyond = np.take_along_axis(sides, np.minimum(first, len(level) - 1), axis=1).min(axis=(0, 1))
    narrow = ((first < len(level)) & (steps[first, 0] < 0.01 * size)).all(axis=(0, 1))

    certain = np.fmax.reduce([level[0], plateau, narrow * np.fmin(stair, 10 * beyond)], initial=0)
    possible = np.fmin(np.fmax(np.fmax.reduce(straight * level), stair), 10 * level[-1])
    return certain, np.fmax(certain, possible)
