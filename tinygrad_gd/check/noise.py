"""How noisy a function is, read from its values at steps that grow by a constant ratio on both sides of a point.

Tables here have the axes (side, step, output).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.op import Array

WINDOW = 5


def _runs(table: Array, length: int) -> Array:
    return sliding_window_view(table, length, axis=-2)


def roughness(steps: Array, changes: Array) -> Array:
    """How far each run of five values on one side is from a cubic: a fourth difference, scaled to keep noise as is."""
    places = _runs(steps, WINDOW)[:, 0] / steps[: 1 - WINDOW]
    weights = 1 / (places[:, :, None] - places[:, None, :] + np.eye(WINDOW)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return abs(np.einsum("srow,rw->sro", _runs(changes, WINDOW), weights))


def measure_noise(changes: Array, rough: Array, near: Array) -> tuple[Array, Array]:
    """The noise that is certain, and the most that there may be. `near` marks the steps that are small beside x.

    Noise is on both sides, and much the same at every step. A kink or a jump is on one side, and is left behind by
    wider steps. Curvature grows steadily, and what lies beyond it is the function's own shape, such as a fast wave.
    """
    level = np.fmin(*_runs(rough, 3).max(axis=-1))
    curved = _runs(np.fmin(*rough)[1:] > 15 * np.fmin(*rough)[:-1], 4).all(axis=-1)
    before_curve = ~np.logical_or.accumulate(curved)
    before_curve = np.concatenate([before_curve, before_curve[-1:], before_curve[-1:]])

    now, later, last = level[:-6], level[3:-3], level[6:]
    steady = (later <= 4 * now) & (last <= 10 * now) & (now <= 10 * last) & before_curve[:-6] & near[: len(now)]
    steady &= now <= 0.01 * np.fmax.reduce(abs(changes), axis=(0, 1))
    plateau = np.where(steady, now, 0).max(axis=0)

    # Rounding, as to float32, makes a staircase: narrow steps see no change, and the first change is one stair.
    moved = abs(changes) > 0
    stair = np.take_along_axis(abs(changes), moved.argmax(axis=1)[:, None], axis=1)[:, 0].min(axis=0)
    stair = np.where(moved[:, 0].any(axis=0), 0, np.fmin(stair / 2, 10 * level[-1]))

    certain = np.fmax.reduce([level[0], plateau, np.where((moved & near).any(axis=1).all(axis=0), stair, 0)])
    possible = np.fmin(np.fmax.reduce(np.where(before_curve, level, 0)), 10 * level[-1])
    return np.nan_to_num(certain), np.fmax.reduce([certain, stair, possible])
