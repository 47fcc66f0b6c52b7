"""Putting a network's last layer on the scale of its target, before the first step."""

from collections.abc import Iterator

import numpy as np

from ..engine.core import Array
from .convexity import is_convex
from .leaps import Spot, lowest, spot_at
from .sample import SOME_BATCHES, Sample

STRIDE, MOST_STRIDES = 4, 40
"""A line search lengthens its step by this factor, which reaches 1e24 times the first."""
FAR = 10
"""An array that has to grow or shrink by this factor is on the wrong scale."""
MOST_RESCALINGS = 6
"""Weights and biases may both be far off, and each move is only roughly right."""
WORTHWHILE = 0.1
"""The share of the loss that rescaling must remove. Less is gained by chance, as from tiny random weights."""


def _far_along(sample: Sample, start: Spot, step: Array, promise: float) -> Spot:
    """A low point that is a multiple of `step` away. By its slope, that step would gain `promise`."""
    best = start
    for times in float(STRIDE) ** np.arange(MOST_STRIDES):
        beyond = spot_at(sample, start.x + times * step)
        if not beyond.loss < best.loss:
            break
        best = beyond
    if best is start:
        return start
    # From afar, a squared error is a parabola and an absolute one a V. The slopes at both ends place either's bottom.
    slope = sample.gradient(beyond.x) @ step
    of_a_parabola = times * promise / (promise + slope)
    of_a_v = (start.loss - beyond.loss + times * slope) / (promise + slope)
    return lowest(best, *[spot_at(sample, start.x + bottom * step) for bottom in (of_a_parabola, of_a_v)])


def rescaled(sample: Sample, here: Spot) -> Spot:
    """With any array that is on the wrong scale put right, if the loss is convex in it.

    That is a network's last layer, when its target is far from 1. Small steps would use the other layers too, and
    saturate them.
    """
    for _ in range(MOST_RESCALINGS):
        found = sorted(_rescalings(sample, here), key=lambda pair: pair[0].loss)
        gainful = [(spot, among) for spot, among in found if spot.loss < here.loss - WORTHWHILE * abs(here.loss)]
        safe = next((spot for spot, among in gainful if is_convex(sample, here.x, among)), None)
        if safe is None:
            break
        here = safe
    return here


def _rescalings(sample: Sample, here: Spot) -> Iterator[tuple[Spot, Array]]:
    """For each part alone, where a far move along its gradient leads, and where shrinking it does."""
    gradient, sizes = sample.gradient(here.x), sample.sizes(here.x)
    for among in _parts(sample, here.x, gradient):
        step = -gradient * among * FAR / np.abs(gradient / sizes)[among].max()
        yield _far_along(sample, here, step, -gradient @ step), among
        yield _shrunk(sample, here, among), among


def _parts(sample: Sample, x: Array, gradient: Array) -> Iterator[Array]:
    """Each array, and the one element whose slope the rows agree on most: an intercept may lie among the rest."""
    arrays = sample.parameters.layout.arrays
    owners = sample.parameters.vector(tuple(np.full(array.shape, k) for k, array in enumerate(arrays)))
    for owner in np.unique(owners):
        yield owners == owner
    agreement = np.abs(gradient) * sample.variation(x, np.random.default_rng(0), SOME_BATCHES).lengths
    yield np.arange(x.size) == np.nan_to_num(agreement).argmax()


def _shrunk(sample: Sample, here: Spot, among: Array) -> Spot:
    def shrink(spot: Spot) -> Spot:
        return spot_at(sample, np.where(among, spot.x / FAR, spot.x))

    best, further = here, shrink(here)
    for _ in range(MOST_STRIDES):
        there = shrink(further)
        if not there.loss < further.loss - WORTHWHILE * abs(further.loss):
            break
        best = further = there
    return best
