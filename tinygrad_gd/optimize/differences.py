"""Derivatives by finite differences of the plain loss, for one that backpropagation cannot follow.

Each parameter has its own step, which is adjusted until the change that it makes stands clear of the loss's noise and
no further (Gill, Murray, Saunders and Wright, 1983).
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from .bounds import Bounds
from .noise import EPSILON, noise_at
from .objective import Objective
from .rules import Arrays

Function = Callable[[Array], float]

NOISE_SPACING = 1e-7
"""Near that of the steps themselves, so that the noise is measured as they will meet it."""
LEAST_MARGIN = 100
"""However noisy the loss, a step's second difference is this many times the noise."""
BEYOND = 1e-4
"""Of each element's size: further than a search stays from an error that stops it."""
ADJUSTMENTS = 8
"""Each changes a step by a factor of 100 at most, so these reach any size that a float can resolve."""


class Secant(NamedTuple):
    slope: float
    distance: float


class Stencil(NamedTuple):
    """The parabola through three points along one axis."""

    slope: float
    bend: float
    step: float


class Differences:
    """The counterpart of `Backpropagation`. It keeps its steps from one call to the next, as first guesses."""

    def __init__(self, objective: Objective, reason: str) -> None:
        self.objective, self.parameters, self.reason = objective, objective.parameters, reason
        self.steps = EPSILON ** (1 / 3) * self.parameters.scale(self.parameters.start)
        self.noise, self.noise_measured_at = 0.0, (np.nan, self.parameters.start)
        self.first_size = 0.0
        """Of the loss, where it was first differentiated."""
        self.longest: Array = np.full_like(self.steps, np.inf)
        self.refusal: Exception | None = None
        """The latest error with which the loss turned a point down."""

    def _plain(self, x: Arrays, columns: Arrays) -> float:
        try:
            return self.objective.untraced(x, *columns)
        except (ArithmeticError, ValueError) as error:  # how `math.log` says what `np.log` says with a NaN
            self.refusal = error
            return np.nan

    def raise_mistake(self, loss_at: Function, x: Array) -> None:
        """For a run that stalled at `x`: an error just beyond, if it is not about a domain, is the user's to see."""
        self.refusal = None
        for end in self.parameters.bounds.segment(x, BEYOND * self.parameters.scale(x) * self.parameters.irregular):
            loss_at(end)
        error = self.refusal
        about_a_domain = isinstance(error, np.linalg.LinAlgError) or str(error).startswith(("math ", "expected a"))
        if isinstance(error, ValueError) and not about_a_domain:
            raise error

    def of_vector(self, columns: Arrays) -> Function:
        return lambda vector: self._plain(self.parameters.arrays(vector), columns)

    def value(self, x: Arrays, *columns: Array) -> Arrays:
        return (np.float64(self._plain(tuple(leaf.astype(float) for leaf in x), columns)),)

    def gradients(self, x: Arrays, *columns: Array) -> Arrays:
        loss, gradient = self.flat_gradient(x, *columns)
        return loss, *self.parameters.changes(gradient)

    def flat_gradient(self, x: Arrays, *columns: Array) -> Arrays:
        return self.slope(self.parameters.point(x), *columns)

    def slope(self, vector: Array, *columns: Array) -> Arrays:
        f = self.of_vector(columns)
        loss = np.float64(f(vector))
        if not np.isfinite(loss):
            return loss, np.full_like(vector, np.nan)
        margin = self._margin(f, vector, loss)
        return loss, np.array([self._fitted(f, vector, loss, k, margin).slope for k in range(vector.size)])

    def _margin(self, f: Function, x: Array, loss: float) -> float:
        """How many times the noise a second difference should be. The cube root balances noise and truncation."""
        loss_then, x_then = self.noise_measured_at
        has_moved = (np.abs(x - x_then) > np.maximum(np.abs(x_then), self.parameters.floor) / 2).any()
        if has_moved or not loss_then / 10 <= abs(loss) <= loss_then * 10:
            self.noise, self.noise_measured_at = noise_at(f, x, self.parameters, NOISE_SPACING), (abs(loss), x)
        self.noise = max(self.noise, EPSILON * abs(loss), 1e-300)
        size = abs(loss)
        self.first_size = self.first_size or size
        if size < LEAST_MARGIN * self.noise:  # terms have cancelled, as in `1 - cosine`, and the noise shows their size
            size = min(self.noise / EPSILON, self.first_size)
        return float(max((size / self.noise) ** (1 / 3), LEAST_MARGIN))

    def _fitted(self, f: Function, x: Array, loss: float, k: int, margin: float) -> Stencil:
        """The parabola along element `k`, from a step of the right length."""
        bounds = self.parameters.bounds
        longest = min(0.1 * max(abs(x[k]), 1), (bounds.high[k] - bounds.low[k]) / 4, self.longest[k])
        shortest = max(1000 * EPSILON * abs(x[k]), 1e-100)
        step = min(max(self.steps[k], shortest), longest)
        for _ in range(ADJUSTMENTS):
            found = self._stencil(f, x, loss, k, step)
            # Both measures grow in proportion to the step, and are 1 where it is right.
            by_bend = step * np.sqrt(abs(found.bend) / (margin * self.noise))
            by_slope = step * abs(found.slope) / (margin**2 * self.noise)
            excess = max(by_bend, by_slope) if np.isfinite(found.bend) else np.inf
            better = min(max(step / np.clip(excess, 0.01, 100), shortest), longest)
            if step / 5 <= better <= step * 5:
                break
            step = better
        self.steps[k] = found.step
        return found

    def _stencil(self, f: Function, x: Array, loss: float, k: int, step: float) -> Stencil:
        """Central differences, or one-sided ones of the same order beside a bound or the edge of the loss's domain."""
        bounds = self.parameters.bounds

        def secant(offset: float) -> Secant:
            moved = x.copy()
            moved[k] += offset
            distance = moved[k] - x[k]  # the offset, as it was rounded
            is_inside = bounds.low[k] <= moved[k] <= bounds.high[k]
            return Secant((f(moved) - loss) / distance if is_inside else np.nan, distance)

        one, other = secant(-step), secant(step)
        if not np.isfinite(one.slope):
            one, other = other, secant(2 * step)
        elif not np.isfinite(other.slope):
            other = secant(-2 * step)
        half_bend = (other.slope - one.slope) / (other.distance - one.distance)
        return Stencil(one.slope - half_bend * one.distance, 2 * half_bend, step)

    def hessian(self, vector: Array, free: Array, *columns: Array) -> Arrays:
        """Second differences in the `free` elements, at two lengths whose errors cancel (Richardson's trick)."""
        f, bounds = self.of_vector(columns), self.parameters.bounds
        loss = f(vector)
        margin = self._margin(f, vector, loss)
        steps = np.zeros_like(vector)
        for k in np.flatnonzero(free).tolist():
            steps[k] = self._fitted(f, vector, loss, k, margin).step * np.sqrt(margin)
        # A perfect fit has next to no noise, which would make for steps that `vector` itself cannot resolve.
        steps = np.maximum(steps, 0.1 * np.abs(vector) / margin**2)
        steps = free * np.minimum(steps, 0.01 * np.maximum(np.abs(vector), 1))
        steps = np.minimum(steps, (bounds.high - bounds.low) / 5)
        for _ in range(ADJUSTMENTS):
            centre = np.clip(vector, bounds.low + 2 * steps, bounds.high - 2 * steps)
            at_centre = f(centre)
            short, long = (central_differences(f, bounds, centre, at_centre, times * steps)[1] for times in (1, 2))
            if np.isfinite(short + long).all():
                break
            steps = steps / 10  # a step left the loss's domain
        # Across a kink, a second difference only doubles with its step. As on either side, there is no curvature.
        ratios = short.diagonal() / long.diagonal()
        clear = short.diagonal() * steps**2 > LEAST_MARGIN * self.noise
        if (clear & (ratios > 1.2) & (ratios < 3)).any():
            return (np.zeros_like(short),)
        return ((4 * short - long) / 3,)


def central_differences(f: Function, bounds: Bounds, x: Array, loss: float, steps: Array) -> tuple[Array, Array]:
    """The gradient and the Hessian at `x`, where `f` is `loss`, in the elements whose `steps` are not zero."""
    steps = (x + steps) - x
    moves, places = np.diag(steps), steps.nonzero()[0].tolist()

    def changes(move: Array) -> tuple[float, float]:
        return f(bounds.clip(x + move)) - loss, f(bounds.clip(x - move)) - loss

    gaps, rises = np.zeros(x.size), np.zeros(moves.shape)
    for i in places:
        ahead, behind = changes(moves[i])
        gaps[i], rises[i, i] = ahead - behind, ahead + behind
    for i, j in combinations(places, 2):
        rises[i, j] = rises[j, i] = (sum(changes(moves[i] + moves[j])) - rises[i, i] - rises[j, j]) / 2
    lengths = np.where(steps, steps, 1)
    return gaps / (2 * lengths), rises / lengths / lengths[:, None]
