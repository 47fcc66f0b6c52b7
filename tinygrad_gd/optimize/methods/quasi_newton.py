"""Steps that learn the curvature from how the gradient changes. With bounds, they move only the free elements."""

from collections.abc import Callable

import numpy as np

from ...engine.core import Array
from ..parameters import FEW
from ..problem import Problem
from ..rough import Rough
from .line_search import line_search
from .points import Point, point_at

PAIRS = 12
"""How many steps L-BFGS remembers."""
UNEVEN = 10
"""A diagonal whose elements differ by less than this factor mostly shows chance. It would then break the symmetries of
the loss, and lead the steps off along flat directions that the gradient never points in."""
BOLDNESS = 1e6
"""BFGS soon learns that its steps are too long, but hardly that they are too short: so it starts far too bold."""


def _first_guess(gradient: Array, scale: Array) -> Array:
    """A diagonal inverse Hessian with which the first step changes no parameter by more than a tenth."""
    return 0.1 * scale**2 / np.abs(gradient * scale).max()


def _free_gradient(problem: Problem, here: Point) -> tuple[Array, Array | None]:
    """The gradient in the free elements, and those elements unless that is all."""
    if not problem.bounds.any:
        return here.gradient, None
    free = problem.bounds.free(here.x, here.gradient)
    return np.where(free, here.gradient, 0), free


def _direction(problem: Problem, here: Point, inverse_times: Callable[[Array], Array]) -> Array:
    gradient, free = _free_gradient(problem, here)
    direction = -inverse_times(gradient)
    return direction if free is None else np.where(free & ~problem.bounds.blocks(here.x, direction), direction, 0)


def _secant(problem: Problem, here: Point, there: Point) -> tuple[Array, Array, float]:
    """A step, the change in the gradient of the elements that were not held, and the product of the two."""
    step, change = there.x - here.x, there.gradient - here.gradient
    if problem.bounds.any:
        change = np.where((step == 0) & problem.bounds.touched(here.x), 0, change)
    return step, change, float(step @ change)


class Secants:
    """What L-BFGS remembers, in the compact form of Byrd, Nocedal and Schnabel (1994).

    The rows of `steps` and `changes` are overwritten in turn. `inverse` is that of the triangular matrix which holds
    the product of each step with its own change and with each later one.
    """

    def __init__(self, diagonal: Array, steps: Array, changes: Array, bends: Array, inverse: Array, count: int) -> None:
        self.diagonal, self.steps, self.changes = diagonal, steps, changes
        self.bends, self.inverse, self.count = bends, inverse, count

    @classmethod
    def of_none(cls, diagonal: Array) -> "Secants":
        steps, changes = np.zeros((2, PAIRS, diagonal.size))
        return cls(diagonal, steps, changes, np.zeros(PAIRS), np.zeros((PAIRS, PAIRS)), 0)

    def _guess(self) -> Array:
        """The diagonal, or one number for all if it is about even. That is the usual choice (Liu and Nocedal, 1989)."""
        if not self.count:
            return self.diagonal
        row, diagonal = (self.count - 1) % PAIRS, self.diagonal
        change = self.changes[row]
        if diagonal.size > FEW and diagonal.max() < UNEVEN * diagonal.min():
            return self.bends[row] / change.dot(change)
        return diagonal

    def inverse_times(self, vector: Array) -> Array:
        """The two loops of the usual recursion, each as a product of matrices."""
        shares = self.inverse.dot(self.steps.dot(vector))
        rest = self._guess() * (vector - shares.dot(self.changes))
        return rest + (self.bends * shares - self.changes.dot(rest)).dot(self.inverse).dot(self.steps)

    def learn(self, step: Array, change: Array, bend: float) -> None:
        """What the pairs forget is kept in the diagonal (Gilbert and Lemaréchal, 1989)."""
        stiffness = change.dot(self.diagonal * change) / bend / self.diagonal
        along = stiffness * step
        updated = stiffness + change * (change / bend) - along * (along / along.dot(step))
        self.diagonal = 1 / np.maximum(updated, stiffness / 9)
        row = self.count % PAIRS
        self.inverse[row] = self.inverse[:, row] = 0
        self.steps[row], self.changes[row], self.bends[row] = step, change, bend
        self.inverse[:, row] = self.inverse.dot(self.steps.dot(change)) / -bend
        self.inverse[row, row] = 1 / bend
        self.count += 1


def lbfgs(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Learn from the last few steps."""
    if here.memory:
        secants = Secants(**here.memory)
    else:
        # A few parameters have starts that show their units. Among many, the sizes of the starts are mostly chance.
        sizes = problem.sizes(here.x) if isinstance(problem, Rough) else np.full_like(scale, scale.mean())
        secants = Secants.of_none(_first_guess(_free_gradient(problem, here)[0], sizes))
    direction = _direction(problem, here, secants.inverse_times)
    length = np.abs(direction / scale).max()
    if secants.count and length <= tol:
        return None
    if length > 1 and scale.size <= FEW:  # a first trial that more than doubles a parameter tends to land on a plateau
        sizes = np.maximum(scale, np.abs(problem.parameters.start))
        direction = direction / max(np.abs(direction / sizes).max(), 1)
    there = line_search(problem, here, direction)
    if there is None:
        return None
    step, change, bend = _secant(problem, here, there)
    if bend > 0:
        secants.learn(step, change, bend)
    return Point(there.x, there.loss, there.gradient, vars(secants))


def bfgs(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Learn from every step so far. A kink looks like a sharp bend, so this follows one (Lewis and Overton, 2013)."""
    inverse = here.memory
    if problem.bounds.any:
        problem = problem.from_inside()
        here = point_at(problem, here.x) if inverse is None else here
    if inverse is None:
        inverse = np.diag(BOLDNESS * _first_guess(_free_gradient(problem, here)[0], scale))
    there = line_search(problem, here, _direction(problem, here, lambda gradient: inverse @ gradient))
    if there is None:
        return None
    step, change, bend = _secant(problem, here, there)
    if here.memory is not None and np.abs(step / scale).max() <= tol:
        return None
    if bend > 0:
        image = inverse @ change
        half = np.outer(step / bend, (1 + change @ image / bend) / 2 * step - image)
        inverse = inverse + half + half.T
    return there._replace(memory=inverse)
