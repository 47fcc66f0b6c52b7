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
ABRUPT = 300
"""A rise that grows by this factor within a thousandth of the way from the start is no tail's."""
FAR = 1000
"""A loss that is level out to this many times the parameters' size is level for good."""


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
        noise = problem.noise(x)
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
        while stride < 4**15 or not self.is_long(stride * unit, FAR):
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
            elif not -self.blur <= loss - self.loss <= self.rise:
                # Far out, the loss may overflow or drown in rounding before it ever changes.
                doubtful = stride > first_stride and self.is_long(stride * unit, DOUBTFUL)
                lost = doubtful and not self.is_clear(loss - self.loss, x)
                if lost or loss < self.loss:
                    return Probe("level", np.inf, previous)
                return Probe("rises", stride, x, doubtful)
            stride, previous = (2 if self.is_long(stride * unit, DOUBTFUL) else 4) * stride, x
        return found or Probe("level", np.inf, previous)

    def _short_of_the_edge(self, unit: Array, stride: float) -> Probe:
        """The end of the loss's domain is no rise. A minimum close to it shows one at a shorter stride."""
        for shorter in stride / 4.0 ** np.arange(1, 16):
            x = self.problem.bounds.clip(self.x + shorter * unit)
            if self.loss + self.rise < self.problem.loss_at(x) < np.inf:
                return Probe("rises", shorter, x)
        return Probe("undefined", stride, self.x)

    def is_clear(self, change: float, x: Array) -> bool:
        return bool(change > CLEARLY * self.problem.noise(x))

    def rises_evenly(self, direction: Array, stride: float) -> bool:
        """Whether the loss rises alike on both sides, as at a minimum and not on a tail that noise has hidden."""
        ends = [self.problem.bounds.clip(self.x + side * stride * self.unit(direction)) for side in (1, -1)]
        rises = [self.problem.loss_at(x) - self.loss for x in ends]
        return min(rises) > max(rises) / 10 and all(self.is_clear(min(rises) / 3, x) for x in ends)

    def has_edge(self, direction: Array, stride: float) -> bool:
        """Whether the rise at `stride` begins abruptly, as a hinge's does. A tail's creeps up out of the rounding."""
        problem, unit = self.problem, self.unit(direction)

        def rise_at(t: float) -> float:
            return problem.loss_at(problem.bounds.clip(self.x + t * unit)) - self.loss

        level, risen = 0.0, stride
        for _ in range(40):
            middle = (level + risen) / 2
            if rise_at(middle) <= self.rise:
                level = middle
            else:
                risen = middle
        edge = self.x + risen * unit
        sizes = np.maximum(np.abs(edge), np.abs(edge - problem.parameters.start))
        beyond = 1e-3 / np.abs(unit / sizes)[unit != 0].max()
        return rise_at(risen + beyond) > ABRUPT * rise_at(risen)
