"""Looking at the losses around a point: along straight lines."""

from typing import Literal, NamedTuple

import numpy as np

from ...engine.core import Array
from ..problem import Problem

ROUNDING = 1e-13
"""Losses that differ by less than this share of their size are taken to be equal."""
CLEARLY = 10
"""A change counts once it is this many times the noise."""
DOUBTFUL = 0.01
"""A loss that does not resolve this share of a parameter's size may be lost in its noise."""
ABRUPT = 2
"""How many times longer the second hundredfold takes after an edge: 100 for a hinge, 3 for its fourth power."""
FAR = 1000
"""A loss that is level out to this many times the parameters' size is level for good."""

STRIDE, STRIDES = 4, 15
"""Each stride is so many times the last, and twice once they are long. So many lead from the usual reach to `FAR`."""
BISECTIONS = 55
"""These narrow any interval to a float's last digit."""
EVENLY = 0.1
"""The two sides of a minimum rise by at least this share of each other, which those of a tail do not."""
LUCK = 3
"""A rise that only just showed may have been helped by the noise, so it has to clear that by this factor more."""
RUNGS = np.array([10, 1000, 100_000])
"""Heights a hundredfold apart, in units of the least rise that shows, and clear of it."""
LOW_DOWN = 0.1
"""Of the way that the loss has come down. Higher up, a tail looks like a hinge."""
INVOLVED = 0.01
"""Of the largest change along a direction: smaller ones may be the errors of an eigenvector."""
NO_EFFECT = 1e-9
"""Of the effect that one element has: what rounding leaves of an effect that cancels."""


class Probe(NamedTuple):
    """What the loss does along one side of a line, and the point and the stride at which that showed."""

    outcome: Literal["rises", "falls", "level", "blocked", "undefined"]
    stride: float
    x: Array
    doubtful: bool = False
    """Whether it was level for a long way first."""


class Surroundings:
    """`reach` is how far from `x` each element of a minimum may be. The loss has come down by `descent` so far."""

    def __init__(self, problem: Problem, x: Array, reach: Array, descent: float) -> None:
        self.problem, self.x, self.reach, self.descent = problem, x, reach, descent
        self.loss, self.gradient = problem.slope(x)
        self.noise = noise = problem.noise(x)
        self.blur = max(ROUNDING * abs(self.loss), CLEARLY * noise)
        self.rise = max(self.blur, CLEARLY**2 * noise)
        """What counts as a rise. A search seeks out the dips in the noise, so this asks for more than a fall does."""
        self.scale = problem.parameters.scale(x)
        self.height = abs(self.loss) + max(descent, 0)

    def unit(self, direction: Array) -> Array:
        """The step along `direction` that just stays within reach."""
        return direction / np.abs(direction / self.reach).max()

    def is_long(self, step: Array, times: float = 1) -> bool:
        """Whether `step` changes some parameter by this many `times` its size."""
        return bool((np.abs(step) > times * np.maximum(self.scale, 1)).any())

    def walk(self, direction: Array, first_stride: float = 1) -> Probe:
        """Take ever longer strides, until the loss has clearly changed."""
        problem, unit, lowest = self.problem, self.unit(direction), self.loss
        found, stride, previous = None, first_stride, self.x
        while stride < STRIDE**STRIDES or not self.is_long(stride * unit, FAR):
            x = problem.bounds.clip(self.x + stride * unit)
            if problem.bounds.any and np.array_equal(x, previous) and problem.bounds.blocks(x, unit).any():
                return found or Probe("blocked", stride, x)
            loss = problem.loss_at(x)
            if stride == first_stride and not loss < np.inf:
                return self._short_of_the_edge(unit, stride)
            if loss < lowest - self.blur and self.is_clear(lowest - loss, x):
                lowest, found = loss, Probe("falls", stride, x)
            elif found:
                return found
            elif not loss < np.inf:
                return self._short_of_overflow(unit, stride / STRIDE, stride)
            elif not -self.blur <= loss - self.loss <= self.rise:
                # Far out, the loss may drown in rounding before it ever changes.
                doubtful = stride > first_stride and self.is_long(stride * unit, DOUBTFUL)
                lost = doubtful and not self.is_clear(loss - self.loss, x)
                if lost or loss < self.loss:
                    return Probe("level", np.inf, previous)
                return Probe("rises", stride, x, doubtful)
            stride, previous = (2 if self.is_long(stride * unit, DOUBTFUL) else STRIDE) * stride, x
        return found or Probe("level", np.inf, previous)

    def _short_of_the_edge(self, unit: Array, stride: float) -> Probe:
        """The end of the loss's domain is no rise. A minimum close to it shows one at a shorter stride."""
        for shorter in stride / STRIDE ** np.arange(1.0, STRIDES + 1):
            x = self.problem.bounds.clip(self.x + shorter * unit)
            if self.loss + self.rise < self.problem.loss_at(x) < np.inf:
                return Probe("rises", shorter, x)
        return Probe("undefined", stride, self.x)

    def _short_of_overflow(self, unit: Array, level: float, overflowed: float) -> Probe:
        """One long stride may have passed over all of the change between a level stretch and an overflow."""
        for _ in range(BISECTIONS):
            stride = (level + overflowed) / 2
            x = self.problem.bounds.clip(self.x + stride * unit)
            change = self.problem.loss_at(x) - self.loss
            if not np.isfinite(change):
                overflowed = stride
            elif -self.blur <= change <= self.rise:
                level = stride
            elif self.is_clear(abs(change), x):
                return Probe("rises" if change > 0 else "falls", stride, x, doubtful=True)
            else:
                break
        return Probe("level", np.inf, self.x)

    def is_clear(self, change: float, x: Array) -> bool:
        return bool(change > CLEARLY * self.problem.noise(x))

    def rises_evenly(self, direction: Array, stride: float) -> bool:
        """Whether the loss rises alike on both sides, as at a minimum and not on a tail that noise has hidden."""
        ends = [self.problem.bounds.clip(self.x + side * stride * self.unit(direction)) for side in (1, -1)]
        rises = [self.problem.loss_at(x) - self.loss for x in ends]
        if not min(rises) > EVENLY * max(rises):
            return False
        if not self.is_long(stride * self.unit(direction), DOUBTFUL):  # so near, the noise is what it is here
            return min(rises) / LUCK > CLEARLY * self.noise
        return all(self.is_clear(min(rises) / LUCK, x) for x in ends)

    def is_a_ratio(self, direction: Array) -> bool:
        """Whether only the ratios matter among the elements that `direction` changes, as in `w / w.sum()`.

        Their line then ends at 0, which is no tail. Unlike a tail's, its loss is level near the start too.
        """
        problem, parameters, changes = self.problem, self.problem.parameters, np.abs(direction / self.scale)
        involved, point = changes > INVOLVED * changes.max(), parameters.nearby()
        their_arrays = parameters.point(tuple(np.full(each.shape, each.any()) for each in parameters.changes(involved)))

        def effect(halved: Array) -> float:
            moved = problem.bounds.clip(np.where(halved, point / 2, point))
            return abs(problem.loss_at(moved) - problem.loss_at(point))

        return min(effect(involved), effect(their_arrays)) < NO_EFFECT * effect(parameters.axis(changes.argmax()))

    def has_edge(self, direction: Array, stride: float) -> bool:
        """Whether the rise at `stride` begins abruptly, as a hinge's does, and does not creep up as a tail does.

        A power of the distance from an edge takes ever longer to grow a hundredfold. An exponential does not.
        """
        problem, unit = self.problem, self.unit(direction)

        def rise_at(t: float) -> float:
            return problem.loss_at(problem.bounds.clip(self.x + t * unit)) - self.loss

        def reaching(height: float) -> float:
            below, above = 0.0, stride
            while rise_at(above) <= height and above < STRIDE**STRIDES * stride:
                above *= 2
            for _ in range(BISECTIONS):
                middle = (below + above) / 2
                below, above = (middle, above) if rise_at(middle) <= height else (below, middle)
            return above

        heights = rise_at(reaching(self.rise)) * RUNGS
        if not heights[-1] < LOW_DOWN * (self.descent or self.height or np.inf):
            return False
        low, middle, high = map(reaching, heights)
        return bool(rise_at(high) > heights[-1] and high - middle > ABRUPT * (middle - low))
