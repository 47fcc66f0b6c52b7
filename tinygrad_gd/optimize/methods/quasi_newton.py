"""Steps that learn the curvature from how the gradient changes, and search along a line (Nocedal and Wright, 2006).

With bounds, both methods move only the free elements, along a line that bends at each bound (Bertsekas, 1982).
"""

from collections.abc import Callable

import numpy as np

from ...engine.core import Array
from ..parameters import FEW
from ..problem import Problem
from .points import Point, gain, point_at, trial

PAIRS = 12
"""How many steps L-BFGS remembers."""
SUFFICIENT, FLATTER = 1e-4, 0.9
"""The Wolfe conditions: a step gains this share of what its slope promises, and leaves at most that share of it."""
BOLDNESS = 1e6
"""BFGS soon learns that its steps are too long, but hardly that they are too short: so it starts far too bold."""


def _line_search(problem: Problem, here: Point, direction: Array) -> Point | None:
    """A point along `direction` that is lower and less steep (the weak Wolfe conditions, which a kink can meet)."""
    slope, contact = here.gradient @ direction, problem.bounds.first_contact(here.x, direction)
    low, high, t, best = 0.0, np.inf, 1.0, None
    for _ in range(60):
        x = problem.bounds.clip(here.x + t * direction)
        if not slope < 0 or np.array_equal(x, (best or here).x):
            break
        there = trial(problem, here, x)
        promised = max(-here.gradient @ (x - here.x), 0)
        if not gain(problem, here, there) > SUFFICIENT * promised:
            high = t
            t = (low + high) / 2 if low else _shorter(t, slope, there.loss - here.loss)
            if t < contact < high:  # otherwise the steps would creep up to the bound for ever
                t = contact
            continue
        still_moving = np.where(problem.bounds.blocks(x, direction), 0, direction) if t >= contact else direction
        if there.gradient @ still_moving >= FLATTER * slope or there.loss == -np.inf:
            return there
        low, best = t, there
        t = min(4 * t, (low + high) / 2)
    return best


def _shorter(t: float, slope: float, rise: float) -> float:
    """The minimum of the parabola through the start and a step `t` that failed, within a tenth to a half of it."""
    lowest = -slope * t * t / (2 * (rise - slope * t))
    return min(lowest, t / 2) if lowest > t / 10 else t / 10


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


def lbfgs(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Learn from the last few steps. What they forget is kept in a diagonal (Gilbert and Lemaréchal, 1989)."""
    first_scale = np.full_like(scale, scale.mean())
    diagonal, pairs = here.memory or (_first_guess(_free_gradient(problem, here)[0], first_scale), ())

    def inverse_times(vector: Array) -> Array:
        vector, shares = vector.copy(), []
        for step, change, bend in reversed(pairs):
            shares.append(step @ vector / bend)
            vector -= shares[-1] * change
        vector *= diagonal
        for (step, change, bend), share in zip(pairs, reversed(shares), strict=True):
            vector += (share - change @ vector / bend) * step
        return vector

    direction = _direction(problem, here, inverse_times)
    if pairs and np.abs(direction / scale).max() <= tol:
        return None
    if scale.size <= FEW:  # a first trial that more than doubles a parameter tends to land on a plateau
        sizes = np.maximum(scale, np.abs(problem.parameters.start))
        direction = direction / max(np.abs(direction / sizes).max(), 1)
    there = _line_search(problem, here, direction)
    if there is None:
        return None
    step, change, bend = _secant(problem, here, there)
    if bend > 0:
        stiffness = change @ (diagonal * change) / bend / diagonal
        along = stiffness * step
        updated = stiffness + change * (change / bend) - along * (along / (along @ step))
        diagonal = 1 / np.maximum(updated, stiffness / 9)
        pairs = (*pairs[1 - PAIRS :], (step, change, bend))
    return there._replace(memory=(diagonal, pairs))


def bfgs(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Learn from every step so far. A kink looks like a sharp bend, so this follows one (Lewis and Overton, 2013)."""
    inverse = here.memory
    if problem.bounds.any:
        problem = problem.from_inside()
        here = point_at(problem, here.x) if inverse is None else here
    if inverse is None:
        inverse = np.diag(BOLDNESS * _first_guess(_free_gradient(problem, here)[0], scale))
    there = _line_search(problem, here, _direction(problem, here, lambda gradient: inverse @ gradient))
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
