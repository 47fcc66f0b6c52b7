"""Coordinates in which the gradient's elements are uncorrelated, and a natural length for a step along each.

The rows' gradients vary together as the loss curves (the empirical Fisher matrix), even where a kink hides that from
the Hessian. A partial Cholesky factor (Gondzio, 2012) holds that matrix as low rank plus diagonal: a few elements are
the pivots, and each element is regressed on the pivots before it. For a linear model with its intercept as the first
pivot, this is the same as centring the columns.
"""

from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from .sample import Sample, root_mean_square

RANK_BUDGET = 1400
"""The pivots number this over the root of the parameters: all of 125, a quarter of 300, and 5 of 100,000."""
USUAL_RANK = 16
"""A network's correlations change as it learns, so only a few are worth measuring."""
SIGNIFICANT = 3
"""And only those are kept that are this many standard errors from zero."""
BATCHES_A_PIVOT, SPARE_BATCHES = 3, 4
"""The gradient is measured on so many batches. With no more batches than pivots, anything would seem explained."""
FADED = 10
"""A natural length of this many times an element's size may come from saturation, and not from the data's units."""
INTERCEPTS, PRECEDENCE = 12, 1e6
"""An array of so few elements is likely to be an intercept, on which all else depends, so it counts this much more."""
ALIASED = 1e-11
"""An element with less than this share of its gradient left only repeats the pivots, as a full set of dummies does."""
NEAR_A_BOUND = 0.3
"""In natural lengths. Such an element moves on its own, because clipping a joint move would mislead."""


class Coordinates(NamedTuple):
    """Moving along one of them moves that element, and the pivots by as much as makes up for it."""

    pivots: Array
    places: Array
    """Each element's place among the pivots. The others have the last place, whose coefficients are all 0."""
    coefficients: Array
    """Of each element's regression on the pivots, as a column."""

    def slopes(self, gradient: Array) -> Array:
        return gradient - gradient[self.pivots] @ self.coefficients

    def move(self, steps: Array) -> Array:
        return steps - (self.coefficients @ steps)[self.places]

    def reach(self, sizes: Array) -> Array:
        """How far each may go before its element, or one of the pivots, has moved by more than its size."""
        return 1 / np.maximum(1 / sizes, (np.abs(self.coefficients) / sizes[self.pivots, None]).max(0))


class Preconditioner(NamedTuple):
    coordinates: Coordinates
    lengths: Array
    """How far to go along each coordinate to change a row's loss by as much as it is."""
    spread: float
    """The standard deviation of the rows' losses."""

    unseen: int
    """How many elements are no pivots, so that what they share with each other is not known."""

    def times(self, gradient: Array) -> Array:
        """A multiple of the natural gradient (Amari, 1998)."""
        return self.coordinates.move(self.lengths**2 * self.coordinates.slopes(gradient))


def measure(
    sample: Sample, x: Array, convex: bool, rng: "np.random.Generator", rank: int = USUAL_RANK
) -> Preconditioner:
    """The preconditioner at `x`, with up to `rank` pivots."""
    most = min(x.size, int(RANK_BUDGET / np.sqrt(x.size)) + 1)
    rank = min(rank, most)
    rows, sizes = sample.variation(x, rng, BATCHES_A_PIVOT * rank + SPARE_BATCHES), sample.sizes(x)
    gradients, before = rows.gradients, root_mean_square(rows.gradients)

    room = np.minimum(x - sample.bounds.low, sample.bounds.high - x)
    joined = room > NEAR_A_BOUND * np.minimum(sizes, rows.lengths)
    priority = before * sizes * np.where(_is_intercept(sample), PRECEDENCE, 1)
    pivots, coefficients = _regress(gradients * joined, priority, rank, 0 if convex else SIGNIFICANT)
    after = root_mean_square(gradients - gradients[:, pivots] @ coefficients)

    # A gradient also fades where a sigmoid saturates, and a step of the length that it suggests would wreck the fit.
    has_faded = rows.lengths > FADED * sizes
    longest = sizes
    if has_faded.any() and np.median(sample.slopes_at_zero[has_faded]):
        longest = np.maximum(sizes, sample.lengths_at_zero)
    lengths = np.minimum(rows.lengths, longest) * _or_one(before) / _or_one(after)
    lengths = np.where(after < ALIASED * before, 0, lengths)
    return Preconditioner(
        _padded(pivots, coefficients, most if convex else rank), lengths, rows.spread, x.size - len(pivots)
    )


def diagonal(sample: Sample, x: Array) -> Preconditioner:
    """For a loss that cannot be cut into rows, each element is measured against its own size."""
    coordinates = _padded(np.zeros(0, int), np.zeros((0, x.size)), 0)
    return Preconditioner(coordinates, sample.sizes(x), abs(sample.loss_at(x)), x.size)


def _is_intercept(sample: Sample) -> Array:
    arrays = sample.parameters.layout.arrays
    return sample.parameters.vector(tuple(np.full(array.shape, array.size <= INTERCEPTS) for array in arrays))


def _regress(gradients: Array, priority: Array, rank: int, significant: float) -> tuple[Array, Array]:
    """Up to `rank` pivots, each the element with most left to explain, and every element's coefficients on them."""
    count, size = gradients.shape
    gradients, units = _equalised(gradients)
    basis, factor = np.zeros((rank, count)), np.zeros((rank, size))
    left, waiting, pivots = np.ones(size), gradients.any(0), list[int]()
    for _ in range(rank):
        pivot = int(np.where(waiting, np.maximum(left, ALIASED**2) * priority**2, -1).argmax())
        rest = gradients[:, pivot] * waiting[pivot]
        for _ in range(2):  # once leaves too much rounding error
            rest = rest - basis @ rest @ basis
        length = np.linalg.norm(rest)
        if length > ALIASED:
            k = len(pivots)
            basis[k] = rest / length
            shares = basis[k] @ gradients
            factor[k] = np.where(shares**2 * count >= significant**2 * left, shares, 0)
            factor[k, pivots], factor[k, pivot] = 0, length
            left = left - shares**2
            pivots.append(pivot)
        waiting[pivot] = False
    factor = factor[: len(pivots)]
    triangle = factor[:, pivots]
    factor[:, pivots] = np.triu(triangle, 1)  # no pivot is regressed on itself
    return np.array(pivots, int), np.linalg.inv(triangle) @ factor * units / units[pivots, None]


def _equalised(gradients: Array) -> tuple[Array, Array]:
    """With columns of length 1, in these units, and with no batch that an outlier makes weigh more than the others."""
    peaks = np.abs(gradients / _or_one(root_mean_square(gradients))).max(1)
    gradients = gradients / _or_one(peaks)[:, None]
    units = _or_one(np.linalg.norm(gradients, axis=0))
    return gradients / units, units


def _or_one(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1)


def _padded(pivots: Array, coefficients: Array, rank: int) -> Coordinates:
    """In arrays of one shape for the whole run, so that its step is compiled only once."""
    size, missing = coefficients.shape[1], rank + 1 - len(pivots)
    places = np.full(size, rank)
    places[pivots] = np.arange(len(pivots))
    return Coordinates(np.append(pivots, [0] * missing), places, np.vstack([coefficients, np.zeros((missing, size))]))
