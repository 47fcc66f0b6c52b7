"""The curvature of a loss with too many parameters for a Hessian, from products of that with vectors."""

from collections.abc import Callable

import numpy as np

from ..engine.core import Array
from .curvature import RESOLUTION, TINY, Spectrum
from .problem import Problem

Product = Callable[[Array], Array]

MISS = 1e-3
"""The chance of overlooking a direction in which the loss curves down."""
SHIFT = 1e-8
"""Added to the curvature, whose diagonal is near 1, so that a flat direction does not keep a solve from ending."""
EQUILIBRATIONS = 6
"""Each round takes the square root of what is left of the spread in the parameters' scales."""
PROBES, CHANCE = 4, 6
"""So many random products measure each row, and nine in ten like rows then differ by less than this factor."""
MOST_PRODUCTS = 10_000
"""For one solve: as many as a whole run has iterations."""
EVEN_ENOUGH = 100
"""Rows whose lengths are within this factor need no further round."""
LANCZOS_STEPS = 30
"""Enough for the first digit of the largest curvature, even where many others are near it."""


def _conjugate_gradients(times: Product, target: Array, tolerance: float, limit: int) -> tuple[Array, bool]:
    """Solve `times(x) = target`, or find a direction that curves down. Say whether either was done within `limit`."""
    x, residual, direction = np.zeros_like(target), target, target
    for _ in range(limit):
        if np.linalg.norm(residual) <= tolerance:
            return x, True
        image = times(direction)
        bend = direction @ image
        if not bend > 0:
            return direction, bool(np.isfinite(bend))
        length = residual @ residual / bend
        x, previous, residual = x + length * direction, residual, residual - length * image
        direction = residual + (residual @ residual) / (previous @ previous) * direction
    return x, False


def _beyond_chance(lengths: Array) -> Array:
    """Where most rows differ by no more than chance, they are alike. To even those out would only add a spread."""
    if not lengths.size:
        return lengths
    short, usual, long = np.sort(lengths)[[lengths.size // 20, lengths.size // 2, -1 - lengths.size // 20]]
    return lengths if long > CHANCE * short else lengths / np.clip(lengths / usual, 1 / CHANCE, CHANCE)


def _equilibrated(times: Product, units: Array, rng: "np.random.Generator") -> Array:
    """Units in which each row of the Hessian has a length near 1 (Ruiz, 2001; Bradley and Murray, 2011)."""
    for _ in range(EQUILIBRATIONS):
        images = [units * times(np.copysign(units, rng.random(units.size) - 0.5)) for _ in range(PROBES)]
        lengths = np.sqrt(np.mean(np.square(images), 0))
        is_known = (lengths > TINY) & (lengths < np.inf)
        lengths[is_known], lengths[~is_known] = _beyond_chance(lengths[is_known]), 1
        units = units / np.sqrt(lengths)
        if lengths.max() < EVEN_ENOUGH * lengths.min():
            break
    return units


def extremes(problem: Problem, x: Array, gradient: Array, free: Array, limit: int) -> Spectrum | None:
    """The curvature along Newton's step and along the softest direction. None if `limit` products do not show it.

    Conjugate gradients cannot shrink the part of a random target that lies along a direction that curves down. So a
    solve that ends shows that there is none (Royer, O'Neill and Wright, 2020), and its answer leans to the softest.
    """
    rng, hessian_times = np.random.default_rng(0), problem.hessian_times(x)
    units = _equilibrated(hessian_times, 1.0 * free, rng)

    def times(vector: Array) -> Array:
        return units * hessian_times(units * vector)

    slope, target = units * gradient, free * rng.normal(size=x.size)
    softest, shown = _conjugate_gradients(lambda v: times(v) + SHIFT * v, target, MISS, limit)
    if not shown:
        return None
    found = [softest, target]
    if slope.any():
        slope = slope / np.abs(slope).max()
        step, solved = _conjugate_gradients(lambda v: times(v) + SHIFT**1.5 * v, -slope, MISS / 100, limit)
        if not solved:
            return None
        found.append(step)
    basis = np.linalg.qr(np.transpose(found)[free])[0]
    rows = np.zeros((basis.shape[1], x.size))
    rows[:, free] = basis.T
    values, vectors = np.linalg.eigh(rows @ np.transpose([times(row) for row in rows]))
    return Spectrum(values, (vectors.T @ rows * units).T, RESOLUTION)


def steepest(problem: Problem, x: Array) -> float:
    """The largest second derivative in any direction, which comes out first in Lanczos's method (1950)."""
    basis, images = np.zeros((2, min(LANCZOS_STEPS, x.size), x.size))
    vector, count, times = problem.parameters.irregular, 0, problem.hessian_times(x)
    while count < len(basis):
        vector = vector / (np.abs(vector).max() or 1)
        for _ in range(2):  # once leaves too much rounding error
            vector = vector - basis[:count] @ vector @ basis[:count]
        if not np.linalg.norm(vector) > 1e-10:
            break
        basis[count] = vector / np.linalg.norm(vector)
        vector = images[count] = times(basis[count])
        count += 1
    projection = basis[:count] @ images[:count].T
    return float(np.abs(np.linalg.eigvalsh(projection)).max()) if np.isfinite(projection).all() else 0
