"""Curvature: the Hessian or what stands in for it, and its eigenvalues."""

from typing import NamedTuple

import numpy as np

from ..engine.core import Array

DENSE = 500
"""Up to this many parameters, an n-by-n matrix and its eigenvalues are affordable now and then."""
RESOLUTION = 1e-14
"""An eigenvalue of an exact Hessian that is below this share of the largest is lost in rounding."""
TINY = 1e-150
"""The least number that can be squared, or divided by, without harm."""


class Spectrum(NamedTuple):
    """A curvature taken apart: along the k-th column of `directions` it is `values[k]`, the lowest first."""

    values: Array
    directions: Array
    resolution: float
    """An eigenvalue below this share of the largest is lost in the errors of the matrix."""

    def flat(self, margin: float = 1) -> Array:
        sizes = np.abs(self.values)
        return sizes <= margin * self.resolution * sizes.max(initial=0)

    def curves_up(self, margin: float = 1) -> bool:
        """Whether it does so in every direction, by more than `margin` times the errors of the matrix."""
        return len(self.values) > 0 and bool(self.values[0] > margin * self.resolution * self.values[-1])

    def newton_step(self, gradient: Array) -> Array:
        """The way to the minimum of the local parabola. It goes downhill even where the curvature is negative."""
        sizes = np.abs(self.values)
        if self.curves_up():
            return -self.directions.dot(gradient.dot(self.directions) / sizes)
        # A flat direction is treated as the stiffest, so that rounding errors in its slope move nothing.
        stiffness = np.where(self.flat(), sizes.max(initial=TINY), sizes)
        return -self.directions @ (gradient @ self.directions / stiffness)

    def inverse(self) -> Array:
        return (self.directions / self.values) @ self.directions.T


class Hessian(NamedTuple):
    """The matrix of second derivatives."""

    matrix: Array
    resolution: float = RESOLUTION

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def along(self, step: Array) -> float:
        return float(step.dot(self.matrix).dot(step))

    def eigen(self, free: Array, units: Array) -> tuple[Array, Array]:
        matrix = self.matrix if len(units) == len(free) else self.matrix[free][:, free]
        return np.linalg.eigh(matrix * units * units[:, None])


class GaussNewton(NamedTuple):
    """The curvature of a sum of squares whose residuals are taken to be straight lines: `root.T @ root`.

    That product is never formed, because it would square the condition number.
    """

    root: Array
    resolution: float = 1e-24

    def diagonal(self) -> Array:
        return (self.root**2).sum(0)

    def along(self, step: Array) -> float:
        return float(np.sum((self.root @ step) ** 2))

    def eigen(self, free: Array, units: Array) -> tuple[Array, Array]:
        root = self.root[:, free] * units
        try:
            _, singular_values, rows = np.linalg.svd(root)
        except np.linalg.LinAlgError:  # LAPACK's SVD can fail on a matrix with many equal singular values
            return np.linalg.eigh(root.T @ root)
        return singular_values[::-1] ** 2, rows[::-1].T


Curvature = Hessian | GaussNewton


def gauss_newton(jacobian: Array) -> GaussNewton:
    """From the Jacobian of the residuals whose squares add up to the loss."""
    size = jacobian.shape[1]
    root = np.zeros((size, size))
    root[: len(jacobian)] = np.linalg.qr(jacobian, mode="r")
    return GaussNewton(np.sqrt(2) * root)


def spectrum_in(curvature: Curvature, free: Array, units: Array) -> Spectrum:
    """Within the `free` elements, each measured in its one of `units`."""
    units = units[free]
    values, vectors = curvature.eigen(free, units)
    directions = np.zeros((len(free), len(values)))
    directions[free] = vectors * units[:, None]
    return Spectrum(values, directions, curvature.resolution)


def spectrum(curvature: Curvature, free: Array, scale: Array) -> Spectrum:
    """In units that make the diagonal 1, so that parameters of very different sizes cost no accuracy."""
    roots = np.sqrt(np.abs(curvature.diagonal()))
    if roots.min() > TINY:
        return spectrum_in(curvature, free, 1 / roots)
    stiffest = (roots * scale).max() or 1
    return spectrum_in(curvature, free, np.where(roots > TINY, 1 / roots, scale / stiffest))
