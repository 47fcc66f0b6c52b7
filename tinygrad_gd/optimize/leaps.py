"""Long moves by L-BFGS (Nocedal, 1980), for distances that steps on batches would take too long over.

Where many columns are nearly collinear, each search fits about one direction, which stays fitted only while it is
remembered. So this remembers far more steps than is usual, and takes care over each line search. Where the Hessian
takes little more room than the data, it gives all the directions at once.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from .curvature import spectrum
from .preconditioner import Preconditioner, measure
from .sample import Sample

MEMORY = 2**22
"""The numbers in the steps that are remembered: a step for every direction, up to 2,000 parameters."""
LEAST_STEPS = 10
"""But so many steps are remembered however long they are."""
FLAT, FLATTER = 0.1, 0.9
"""A line search ends once this share of its slope is left: at the first trial, and at a later one."""
SUFFICIENT = 0.1
"""The share of its slope's promise that a step must gain, or it could run far along the tail of a sigmoid."""
MOST_TRIALS, STRIDE = 20, 10
"""A line search has so many trials. Where the slopes do not say how far to go, it goes this many times further."""
LEAST_PATIENCE, MOST_PATIENCE = 3, 40
"""Searches that may gain nothing while they clear the steep directions out of the way: one more for each unseen one."""
NEGLIGIBLE = 0.1
"""A share of one row's loss. Each direction that is still to be fitted holds about one row's worth, even of noise."""
MOST_SEARCHES = 4000
"""A thorough leap gives up after so many, which is a little more than there are directions in `MEMORY`."""
PARAMETERS_A_SEARCH = 10
"""A Hessian comes from products of whole matrices, so it costs about one search for every so many parameters."""
HESSIAN_ROOM = 2
"""It may hold this many times the numbers that the data does. With fewer rows, there are fewer directions to fit."""
MOST_LEAPS, STILL_HOLDS = 5, 0.05
"""The preconditioner is measured again, for another leap, once the loss has fallen by this share of its spread."""


class Spot(NamedTuple):
    loss: float
    x: Array


class Leap(NamedTuple):
    spot: Spot
    settled: bool
    """Whether the searches had stopped gaining."""


LeapFunction = Callable[[Sample, Spot, Preconditioner], Leap]


def spot_at(sample: Sample, x: Array) -> Spot:
    """The nearest point that the parameters' bounds and dtypes allow. Its loss is infinite if it is no number."""
    parameters = sample.parameters
    x = parameters.point(parameters.layout.rounded(parameters.arrays(sample.bounds.clip(x))))
    loss = sample.loss_at(x) if np.isfinite(x).all() else np.inf
    return Spot(loss if np.isfinite(loss) else np.inf, x)


def lowest(*spots: Spot) -> Spot:
    return min(spots, key=lambda spot: spot.loss)


def leap(sample: Sample, start: Spot, local: Preconditioner, least: float, limit: int, patience: int = 1) -> Leap:
    """Up to `limit` searches, which end once the last `patience` of them together gain no more than the `least`."""
    inverse = InverseHessian(local.times, 1 / (local.spread or 1), start.x.size, limit)
    return _leap(sample, start, inverse, least, limit, patience)


def _leap(sample: Sample, start: Spot, inverse: "InverseHessian", least: float, limit: int, patience: int) -> Leap:
    recent, count = deque([start], patience + 1), 0
    for here in islice(_searches(sample, start.x, inverse), limit):
        recent.append(Spot(here.loss, here.x))
        count += 1
        if count >= patience and recent[0].loss - here.loss <= least:
            # Those last ones are taken back: for so little, they may have sent a rare feature's weight far out.
            return Leap(lowest(start, spot_at(sample, recent[0].x)), settled=True)
    return Leap(lowest(start, spot_at(sample, recent[-1].x)), settled=count < limit)


def thorough_leap(sample: Sample, start: Spot, local: Preconditioner, limit: float = np.inf) -> Leap:
    """To the optimum of a convex loss, across the plateaus that collinear columns put in the way."""
    least = NEGLIGIBLE * min(local.spread, abs(start.loss)) / sample.problem.table.rows
    patience = min(LEAST_PATIENCE + local.unseen, MOST_PATIENCE)
    if sample.bounds.any:  # a search that soon meets a bound gains little too
        patience = MOST_PATIENCE
    limit, price = int(min(limit, MOST_SEARCHES)), start.x.size // PARAMETERS_A_SEARCH + MOST_PATIENCE
    if limit > 2 * price and _has_room_for_the_hessian(sample):
        found = leap(sample, start, local, least, price, patience)
        if found.settled:
            return found
        start = _newton_leap(sample, found.spot, least, price)
    return leap(sample, start, local, least, limit, patience)


def _has_room_for_the_hessian(sample: Sample) -> bool:
    problem = sample.source
    if not (sample.complete and problem.table.in_memory and problem.twice_differentiable):
        return False
    return bool(problem.parameters.size**2 <= HESSIAN_ROOM * sum(column.size for column in problem.table.columns))


def _newton_leap(sample: Sample, start: Spot, least: float, limit: int) -> Spot:
    """Searches whose first guess is the Hessian at `start`. A loss that is straight between its kinks has none."""
    free = sample.bounds.free(start.x, sample.gradient(start.x))
    hessian = sample.source.hessian(start.x, free)
    if not (hessian.matrix.any() and np.isfinite(hessian.matrix).all()):
        return start
    local = spectrum(hessian, free, sample.sizes(start.x))
    inverse = InverseHessian(lambda gradient: -local.newton_step(gradient), 1, start.x.size, limit)
    return _leap(sample, start, inverse, least, limit, LEAST_PATIENCE).spot


def leaps(
    sample: Sample, here: Spot, how: LeapFunction, rng: "np.random.Generator", rank: int
) -> tuple[Leap, Preconditioner]:
    """Leaps on a convex loss until its preconditioner holds, and that preconditioner."""
    local = measure(sample, here.x, True, rng, rank)
    for _ in range(MOST_LEAPS):
        found = how(sample, here, local)
        if here.loss - found.spot.loss <= STILL_HOLDS * local.spread:
            break
        here, local = found.spot, measure(sample, found.spot.x, True, rng, rank)
    return found, local


class _Reached(NamedTuple):
    loss: float
    gradient: Array
    x: Array


def _searches(sample: Sample, x: Array, inverse: "InverseHessian") -> Iterator[_Reached]:
    """Ever lower points, for as long as there are any. Elements that are pressed against a bound stay there."""
    here, bounds = _Reached(*sample.slope(x), x), sample.bounds
    while True:
        free = bounds.free(here.x, here.gradient)
        direction = -inverse.times(here.gradient * free) * free
        there = _line_search(sample, here, np.where(bounds.blocks(here.x, direction), 0, direction))
        if there is here:
            return
        inverse.learn(there.x - here.x, (there.gradient - here.gradient) * free)
        here = there
        yield here


def _line_search(sample: Sample, start: _Reached, direction: Array) -> _Reached:
    """A point near the lowest along `direction`, by the secant of the slopes. For a parabola that is exact."""
    first_slope = start.gradient @ direction
    best, short, far, length = start, 0.0, np.inf, 1.0
    share_left = 1.0
    for trial in range(MOST_TRIALS):
        if not -first_slope * length > np.spacing(abs(start.loss)):
            break
        x = sample.bounds.clip(start.x + length * direction)
        there = _Reached(*sample.slope(x), x)
        slope = there.gradient @ np.where(sample.bounds.blocks(x, direction), 0, direction)
        promised = start.gradient @ (start.x - x)
        if there.loss < min(best.loss, start.loss - SUFFICIENT * promised):
            best, share_left = there, slope / first_slope
        if abs(share_left) <= FLAT or (trial and share_left <= FLATTER):
            break
        if there is best and slope < 0:
            short = length
        else:
            far = length
        secant = length * first_slope / (first_slope - slope)
        if trial == 0 and short < secant < far:
            length = secant
        elif far == np.inf:
            length = short * STRIDE
        else:
            length = np.sqrt(short * far) if short else far / STRIDE
    return best


class InverseHessian:
    """`scale` times a `guess`, corrected by the latest steps, in the compact form of Byrd et al. (1994)."""

    def __init__(self, guess: Callable[[Array], Array], scale: float, size: int, limit: int) -> None:
        useful = min(limit, 2 * size)  # rounding and kinks make some directions need a second search
        capacity = min(useful, max(MEMORY // size, LEAST_STEPS))
        self.guess, self.scale, self.count = guess, scale, 0
        self.steps, self.changes = np.zeros((2, capacity, size))
        self.bends = np.zeros(capacity)
        self.unmixing = np.zeros((capacity, capacity))
        """The inverse of the triangle of products of each step with its own change of gradient and the later ones."""

    def times(self, gradient: Array) -> Array:
        known = slice(self.count)
        steps, changes, unmixing = self.steps[known], self.changes[known], self.unmixing[known, known]
        shares = unmixing @ (steps @ gradient)
        rest = self.scale * self.guess(gradient - shares @ changes)
        return rest + (self.bends[known] * shares - changes @ rest) @ unmixing @ steps

    def learn(self, step: Array, change: Array) -> None:
        """Remember a step and how it changed the gradient, in place of the oldest if there is no room."""
        bend, stiffness = step @ change, change @ self.guess(change)
        if not (bend > 0 and stiffness > 0):
            return
        place, known = self.count % len(self.bends), slice(self.count + 1)
        self.steps[place], self.changes[place], self.bends[place] = step, change, bend
        self.unmixing[place] = self.unmixing[:, place] = 0
        self.unmixing[known, place] = -self.unmixing[known, known] @ (self.steps[known] @ change) / bend
        self.unmixing[place, place] = 1 / bend
        # Steps that are too long are soon corrected, but short ones are not. At a kink this ratio shrinks to nothing.
        self.scale = max(self.scale, bend / stiffness)
        self.count += 1
