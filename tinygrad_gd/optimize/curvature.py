"""What second derivatives say about a point: how far the minimum is, and how large a rate can be."""

import math
from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from .problem import Problem

FEW = 60
"""Up to this many parameters, the whole Hessian is cheap enough to use at every step."""
KRYLOV_SIZE = 30
SINGULAR = 1e-14
"""An eigenvalue below this share of the largest is lost in rounding."""


class Curvature(NamedTuple):
    """The Hessian taken apart: along the k-th column of `directions` its second derivative is `values[k]`."""

    values: Array
    directions: Array

    def flat(self, share: float = SINGULAR) -> Array:
        return np.abs(self.values) <= share * np.abs(self.values).max()

    def newton_step(self, gradient: Array) -> Array:
        """The way to the minimum of the local parabola. It goes downhill even where the curvature is negative."""
        sizes = np.abs(self.values)
        # A flat direction is treated as the stiffest, so that rounding errors in its slope move nothing.
        stiffness = np.where(self.flat(), max(sizes.max(), 1e-150), sizes)
        return -self.directions @ (gradient @ self.directions / stiffness)


def finite(matrix: Array) -> Array:
    """Curvature that is infinite, as at the tip of `abs(x) ** 1.5`, is of no use to a parabola: leave it out."""
    return np.where(np.isfinite(matrix), matrix, 0)


def taken_apart(hessian: Array, scale: Array) -> Curvature:
    """In units that make the diagonal 1, so that parameters of very different sizes cost no accuracy."""
    roots = np.sqrt(np.abs(hessian.diagonal()))
    units = np.where(roots > 1e-150, roots, ((roots * scale).max() or 1) / scale)
    values, vectors = np.linalg.eigh(finite(hessian / units / units[:, None]))
    return Curvature(values, vectors / units[:, None])


def lanczos(problem: Problem, x: Array, gradient: Array, scale: Array) -> Curvature:
    """The Hessian within a few directions, found by applying it again and again: the extreme ones come out first."""
    basis, images = np.zeros((2, min(KRYLOV_SIZE, x.size), x.size))
    irregular = np.sin(1 + np.arange(x.size) ** 2.0)
    waiting = [gradient * scale, irregular]  # the gradient alone may be blind to the way out of a saddle
    count = 0
    while waiting and count < len(basis):
        vector = waiting.pop(0)
        vector = vector / (np.abs(vector).max() or 1)
        for _ in range(2):  # once leaves too much rounding error
            vector = vector - basis[:count] @ vector @ basis[:count]
        if (length := np.linalg.norm(vector)) > 1e-10:
            basis[count] = vector / length
            images[count] = finite(scale * problem.hvp(x, scale * basis[count]))
            waiting.append(images[count])
            count += 1
    values, vectors = np.linalg.eigh(finite(basis[:count] @ images[:count].T))
    return Curvature(values, (vectors.T @ basis[:count] * scale).T)


def curvature(problem: Problem, x: Array, gradient: Array, scale: Array) -> Curvature:
    if x.size <= FEW:
        return taken_apart(finite(problem.hessian(x)), scale)
    return lanczos(problem, x, gradient, scale)


def steepest(problem: Problem, x: Array) -> float:
    """The largest second derivative in any direction. Gradient descent is unstable above a rate of 2 over this."""
    return float(np.abs(lanczos(problem, x, problem.slope(x)[1], np.ones(x.size)).values).max())


def safe_rate(problem: Problem, x: Array, stiffness: float) -> float | None:
    """A round rate, at most 1 / `stiffness`, at which a step from `x` gains half of what its slope promises."""
    loss, gradient = problem.slope(x)
    slope = float(gradient @ gradient)
    rate = 1 / stiffness if stiffness else (abs(loss) or 1) / slope / 10 if slope else math.inf
    if not 0 < rate < math.inf:
        return None
    for _ in range(200):
        if problem.loss_at(x - rate * gradient) <= loss - 0.499 * rate * slope + 1e-12 * abs(loss):
            break
        rate /= 2
    digit, exponent = f"{rate:.6e}".split("e")
    return float(f"{digit[0]}e{exponent}")
