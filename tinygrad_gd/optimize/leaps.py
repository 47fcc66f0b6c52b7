"""Long moves by line searches on a sample, for distances that small steps would take too long over."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from .convexity import is_convex
from .sample import SOME_BATCHES, Sample

STRIDE, MOST_STRIDES = 4, 40
"""A line search lengthens its step by this factor, which reaches 1e24 times the first."""
FAR = 10
"""An array that has to grow or shrink by this factor is on the wrong scale."""
MOST_RESCALINGS = 6
WORTHWHILE = 0.1
"""The share of the loss that rescaling must remove. Less is gained by chance, as from tiny random weights."""


class Spot(NamedTuple):
    loss: float
    x: Array


def spot_at(sample: Sample, x: Array) -> Spot:
    """The nearest point that the parameters' bounds and dtypes allow. Its loss is infinite if it is no number."""
    parameters = sample.parameters
    x = parameters.point(parameters.layout.rounded(parameters.arrays(sample.bounds.clip(x))))
    loss = sample.loss_at(x) if np.isfinite(x).all() else np.inf
    return Spot(loss if np.isfinite(loss) else np.inf, x)


def lowest(*spots: Spot) -> Spot:
    return min(spots, key=lambda spot: spot.loss)


def line_search(sample: Sample, start: Spot, step: Array, promise: float) -> Spot:
    """A low point that is a multiple of `step` away. By its slope, that step would gain `promise`."""
    best, times = start, 0.0
    for trial in float(STRIDE) ** np.arange(MOST_STRIDES):
        there = spot_at(sample, start.x + trial * step)
        if not there.loss < best.loss:
            break
        best, times = there, trial
    shortfall = best.loss - (start.loss - times * promise)
    if not shortfall > 0:
        return best
    bottom = promise * times**2 / (2 * shortfall)  # of the parabola with that slope, through the best point
    return lowest(best, spot_at(sample, start.x + bottom * step))


def conjugate_gradients(sample: Sample, here: Spot, times: Callable[[Array], Array], least: float, limit: int) -> Spot:
    """Up to `limit` searches by Polak and Ribière (1969), preconditioned by `times`, while each gains the `least`."""
    direction, last_gradient, last_norm = 0 * here.x, 0 * here.x, np.inf
    for _ in range(limit):
        gradient = sample.gradient(here.x)
        free = sample.bounds.free(here.x, gradient)
        gradient = gradient * free
        natural = times(gradient) * free
        direction = max(natural @ (gradient - last_gradient) / last_norm, 0) * direction * free - natural
        last_gradient, last_norm, slope = gradient, natural @ gradient, -gradient @ direction
        if not slope > 0:
            break
        there = line_search(sample, here, direction * (2 * least / slope), 2 * least)
        if not here.loss - there.loss > least:
            break
        here = there
    return here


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
        yield line_search(sample, here, step, -gradient @ step), among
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
