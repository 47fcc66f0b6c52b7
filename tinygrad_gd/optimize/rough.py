"""Slopes by forward differences, for the first steps of a search where a gradient costs many plain calls.

On small arrays or in a Python loop, the engine's work for each operation outweighs the arithmetic. Rough slopes have
half the digits, which is enough to come near a minimum. Exact ones then finish the search and judge it.
"""

import numpy as np

from ..engine.core import Array
from .curvature import Curvature, Hessian
from .differences import central_differences
from .parameters import FEW
from .problem import DIFFERENCE_RESOLUTION, Problem

FORWARD_STEP, CENTRAL_STEP = 3e-8, 5e-5
"""Of each element's size: about the square root and the fourth root of a float's precision."""
DEAR = 8
"""Plain calls for each parameter. Where a gradient costs more, as in a loop, two more are well spent to save one."""
SAME_LOSS = 1e-9
"""Residuals whose squares miss the plain loss by more than this share come from a branch that it no longer takes."""


def goes_roughly(problem: Problem, stepper: str) -> bool:
    """Whether a search with this first stepper begins on rough slopes."""
    if stepper == "newton":
        return False
    if problem.by_differences:
        return bool(problem.parameters.size <= FEW)
    if not (problem.survey and problem.plain_loss) or problem.stops_on_purpose:
        return False
    return problem.survey.differences_pay(stepper == "gauss-newton", may_replay=bool(problem.table.columns))


class Rough(Problem):
    """`problem` as the first steps see it. With `of_residuals`, it is those that are differenced, and not the loss."""

    def __init__(self, problem: Problem, of_residuals: bool) -> None:
        vars(self).update(vars(problem))
        self.residuals = problem.survey.residuals if problem.survey and of_residuals else None
        self.power = problem.survey.power if problem.survey else 1
        self.axes = np.eye(self.parameters.size)
        self._last_squares: tuple[Array, Array, Array] = None, None, None
        self._last_parabola: tuple[Array, Array, Hessian | None] = None, None, None

    def sizes(self, x: Array) -> Array:
        return np.maximum(np.abs(x), self.parameters.usual)

    def _neighbours(self, x: Array) -> tuple[Array, Array]:
        """A point beside `x` along each axis, within the bounds, and how far off each is."""
        steps = FORWARD_STEP * self.sizes(x)
        if self.bounds.any:
            steps = np.where(x + steps <= self.bounds.high, steps, -steps)
        points = self.bounds.clip(x + self.axes * steps)
        return points, points.diagonal() - x

    def slope(self, vector: Array) -> tuple[float, Array]:
        loss = self.loss_at(vector)
        gradient = self.gradient(vector, loss)
        return loss if np.isfinite(gradient).all() else np.inf, gradient

    def gradient(self, x: Array, loss: float) -> Array:
        """At `x`, where the loss is `loss`."""
        if self._linearise(x, loss):
            return self._last_squares[1]
        points, steps = self._neighbours(x)
        return np.array([self.loss_at(point) - loss for point in points]) / steps

    def _linearise(self, x: Array, loss: float) -> bool:
        """Find the gradient and Gauss-Newton's curvature from the residuals, if they still are those of the loss."""
        replay, arrays = self.residuals, self.parameters.arrays
        if replay is None:
            return False
        points, steps = self._neighbours(x)
        try:
            results = replay.results(arrays(x))
            residuals = results[replay.output]
            slopes = np.empty((x.size, residuals.size))
            for k, point in enumerate(points):
                np.subtract(replay.results(arrays(point), results)[replay.output], residuals, out=slopes[k])
        except ValueError:  # as from a branch that the plain call would not have taken here
            return False
        total = residuals.dot(residuals)
        if not abs(total**self.power - loss) <= SAME_LOSS * loss:
            return False
        factors = 2 * self.power * total ** (self.power - 1) / steps
        self._last_squares = x, factors * slopes.dot(residuals), factors * slopes.dot(slopes.T) / steps[:, None]
        return True

    def gauss_newton(self, vector: Array, free: Array) -> Curvature | None:
        if vector is not self._last_squares[0] and not self._linearise(vector, self.loss_at(vector)):
            return None
        return Hessian(self._last_squares[2])

    def _central_steps(self, x: Array, free: Array) -> Array:
        room = np.minimum(x - self.bounds.low, self.bounds.high - x)
        return free * np.minimum(CENTRAL_STEP * self.sizes(x), room)

    def sharpened(self, x: Array, free: Array, gradient: Array) -> Array:
        """The `gradient` of `parabola`, less its main error (Richardson's trick), if that may save a dear exact one."""
        if not (self.survey and self.survey.gradient_cost > DEAR * x.size * self.survey.plain_cost):
            return gradient
        steps = (x + self._central_steps(x, free) / 2) - x
        gaps = [self.loss_at(x + move) - self.loss_at(x - move) for move in self.axes * steps]
        return (4 * np.array(gaps) / np.where(steps, 2 * steps, 1) - gradient) / 3

    def parabola(self, x: Array, loss: float, free: Array) -> tuple[Array, Hessian]:
        """The gradient and the Hessian in the `free` elements, by central differences."""
        last, gradient, hessian = self._last_parabola
        if x is not last or hessian is None:
            gradient, matrix = central_differences(self.loss_at, self.bounds, x, loss, self._central_steps(x, free))
            hessian = Hessian(matrix, DIFFERENCE_RESOLUTION)
            self._last_parabola = x, gradient, hessian
        return gradient, hessian

    def hessian(self, vector: Array, free: Array) -> Hessian:
        return self.parabola(vector, self.loss_at(vector), free)[1]
