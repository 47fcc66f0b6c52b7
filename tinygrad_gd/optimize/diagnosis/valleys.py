"""Following the floor of a curved valley by its profile: move one parameter, and let the rest settle."""

from collections.abc import Callable
from itertools import product
from typing import Literal

import numpy as np

from ...engine.core import Array
from ..parameters import FEW
from ..problem import Problem
from .surroundings import CLEARLY, Surroundings

Settle = Callable[[Problem, Array, bool], tuple[Array, bool]]
"""Goes downhill from a point, among kinks or not, and returns how far it soon gets, and whether it is at rest there."""

LEAP = 4
"""The factor by which a profile changes its parameter."""
LONG_LEAP = LEAP**3
"""The outer side of a shallow bowl may take this much longer to show than the inner."""
GROWN = 100
"""A parameter that is this many times its start may be running away."""
SLIGHT = 1e-3
"""Of the loss: a floor that rises by less over one leap is the end of a long tail."""
CUSP_TRIALS, CUSP_STEP = 8, 0.01
"""How many elements are moved along the floor of a cusp, and by what share of their size."""
CUSP_SPAN, STRAIGHT = 100, 0.9
"""So many times further out, the side of a kink has kept this share of its slope, and that of a cusp has not."""
MUCH = 0.1
"""Of the largest change along a valley: an element that changes by less would make a pivot that hardly leads along."""
SQUARINGS = 4
"""Of a leap's factor, while that leads lower. The last multiplies the pivot by four billion."""


def _floor(around: Surroundings, x: Array, held: int, settle: Settle, kinked: bool) -> tuple[float, Array]:
    """Let all but one element of `x` settle. Return the rise (0 if unclear, infinite if unknown), and where."""
    if x[held] == around.x[held]:
        return np.inf, x
    floor, at_rest = settle(around.problem.holding(held, x[held]), x, kinked)
    rise = around.problem.loss_at(floor) - around.loss
    visible = not -around.blur <= rise <= around.rise
    if not visible or (np.isfinite(rise) and not around.is_clear(abs(rise), floor)):
        return 0, floor
    return rise if at_rest or rise < 0 else np.inf, floor


def down_a_cusp(around: Surroundings, settle: Settle) -> int | None:
    """An element along which the floor of a cusp falls. Its sides are too steep for slopes to prove anything."""
    x, problem = around.x, around.problem
    step = around.reach * problem.parameters.irregular
    near, far = (problem.loss_at(problem.bounds.clip(x + times * step)) - around.loss for times in (1, CUSP_SPAN))
    if not around.blur < near > far / (STRAIGHT * CUSP_SPAN):
        return None
    for held, side in product(np.argsort(-np.abs(x))[:CUSP_TRIALS], (1, -1)):
        moved = x + side * CUSP_STEP * max(abs(x[held]), 1) * problem.parameters.axis(held)
        if _floor(around, problem.bounds.clip(moved), held, settle, True)[0] < 0:
            return int(held)
    return None


class Valley:
    """The one that runs through `around.x` along `direction`. Its `pivot` is the largest element that changes much."""

    def __init__(self, around: Surroundings, direction: Array, settle: Settle, kinked: bool = False) -> None:
        self.around, self.settle, self.kinked = around, settle, kinked
        changes = direction / np.copysign(around.scale, around.x)
        self.pivot = int(np.argmax(np.abs(around.x) * (np.abs(changes) >= MUCH * np.abs(changes).max())))
        self.growing = changes[self.pivot] > 0
        # Along a valley that runs to infinity, each element tends to be a power of the pivot.
        self.powers = np.clip(changes / changes[self.pivot], -2, 2)

    def has_grown(self) -> bool:
        start = self.around.problem.parameters.start[self.pivot]
        return bool(abs(self.around.x[self.pivot]) >= GROWN * max(abs(start), 1))

    def may_have_run_away(self) -> bool:
        """With many parameters or with kinks a profile costs as much as a run, so there it takes a sign of growth."""
        x = self.around.x
        if x.size > FEW or self.kinked:
            return self.has_grown()
        return bool(abs(x[self.pivot]) >= self.around.problem.parameters.floor[self.pivot])

    def profile(self, factor: float) -> tuple[float, Array]:
        """How much higher the floor is with the pivot times `factor`, or 0 if not clearly; and the point there."""
        around, problem = self.around, self.around.problem
        signs = np.where(np.round(self.powers) % 2, np.sign(factor), 1)
        x = problem.bounds.clip(around.x * signs * abs(factor) ** self.powers)
        return _floor(around, x, self.pivot, self.settle, self.kinked)

    def leap(self) -> Array:
        """A lower point far along the way that `direction` points, or None.

        A valley that runs to infinity often goes on down from minus infinity, as that of `a * exp(-k * t) + c` does.
        """
        factors = (LEAP, -1) if self.growing else (1 / LEAP,)
        return self._furthest(*factors)

    def _furthest(self, *factors: float) -> Array:
        """The lowest point that one of `factors` reaches, or its powers while they go lower still. None for no fall."""
        (rise, x), factor = min([(self.profile(factor), factor) for factor in factors], key=lambda each: each[0][0])
        if not rise < 0:
            return None
        for _ in range(SQUARINGS):
            factor = factor / LEAP**2 if factor < 0 else factor**2
            further, beyond = self.profile(factor)
            if not self.around.is_clear((rise - further) / CLEARLY, beyond):
                break
            rise, x = further, beyond
        return x

    def survey(self) -> tuple[Literal["rises", "falls", "level", "tail", "unknown"], Array]:
        """What the floor does on both sides, and a lower point if it falls."""
        outward, factor = self.profile(LEAP)[0], 1 / LEAP
        while True:  # far out on a tail, even the way back is level at first
            inward, x = self.profile(factor)
            if 0 < abs(inward) < np.inf or abs(self.around.x[self.pivot]) * factor < 1:
                break
            factor /= LEAP
        if inward < 0:
            return "falls", x
        on_a_tail = 0 < inward < SLIGHT * self.around.height
        if outward < 0 or on_a_tail:
            lower = self._furthest(LEAP, -factor)
            if lower is not None:
                return "falls", lower
        if factor == 1 / LEAP and inward:
            least = 0 if outward else LEAP * inward
            outward = outward or self.profile(LONG_LEAP)[0]
            if least < outward < np.inf:
                return "rises", None
        if on_a_tail:
            return "tail", None
        return "unknown" if outward and inward == np.inf else "level", None
