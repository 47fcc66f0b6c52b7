"""Steps to the minimum of a parabola, but no further than it has proved right (Moré and Sorensen, 1983).

With the Hessian for its curvature this is Newton's method, and with Gauss-Newton's it is Levenberg-Marquardt.
"""

import math

import numpy as np

from ...engine.core import Array
from ..bounds import Bounds
from ..curvature import Curvature, Spectrum, spectrum, spectrum_in
from ..problem import Problem
from .points import Point, completed, gain, point_at, trial

FIRST_RADIUS = 0.1
"""Of the parameters' own sizes. A bolder first step tends to land on a plateau."""
GOOD, POOR, USELESS = 0.75, 0.25, 1e-4
"""The shares of its promised gain above which a step widens the radius, keeps it, and is taken at all."""
VERY_GOOD = 0.1
"""A step that gains what it promised, to within this share, may be tried longer."""
LEVEL = 1e-3
"""Of the steepest slope: a flat direction that slopes no more than this is left out of the step."""
KINK = 1e-7
"""A radius that has shrunk to this share of the way to the parabola's minimum means that there is no parabola."""
CLOSE = 1e-5
"""This near to a minimum, the loss's own rounding may hide what a step gains."""


def newton(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    free = problem.bounds.free(here.x, here.gradient)
    hessian = problem.hessian(here.x, free)
    straight = free & ~hessian.matrix.any(0)
    if here.gradient[straight].any():  # as between kinks: a parabola says nothing of such a parameter
        return None
    return _step(problem, here, hessian, free, scale, tol)


def levenberg_marquardt(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    free = problem.bounds.free(here.x, here.gradient)
    curvature = problem.gauss_newton(here.x, free)
    return None if curvature is None else _step(problem, here, curvature, free, scale, tol)


def _step(problem: Problem, here: Point, curvature: Curvature, free: Array, scale: Array, tol: float) -> Point | None:
    if not math.isfinite(curvature.along(scale)):
        return None
    while True:  # an element on a bound stays there if the step would take it outside
        local = spectrum(curvature, free, scale)
        full = local.newton_step(here.gradient)
        blocked = problem.bounds.blocks(here.x, full)
        if not (problem.bounds.any and blocked.any()):
            break
        free = free & ~blocked
    distance = _norm(full / scale)
    if distance <= tol:
        return None
    has_minimum = _has_minimum(local, here.gradient, distance)
    if has_minimum and distance < CLOSE:  # go by the length of the next step
        there = point_at(problem, problem.bounds.clip(here.x + full))
        if there.loss < np.inf and _norm(local.newton_step(there.gradient) / scale) < distance / 10:
            return there._replace(memory=here.memory)

    radius = here.memory or FIRST_RADIUS * max(_norm(here.x / scale), 1)
    best = relative = None
    while radius > KINK * min(distance, 1):
        if has_minimum and distance <= radius:
            step = full
        else:
            relative = relative or spectrum_in(curvature, free, scale)
            step = _within(relative, here.gradient, radius)
        length = _norm(step / scale)
        x, promised = _inside(problem.bounds, here, step, curvature)
        there = trial(problem, here, x)
        ratio = gain(problem, here, there) / promised if promised > 0 else 0
        if best and not (ratio > GOOD and there.loss < best.loss):
            break
        held_back = has_minimum and distance > radius
        radius = _next_radius(radius, length, ratio)
        if ratio > USELESS:
            best = Point(there.x, there.loss, there.gradient, radius)
        # While the parabola is very good, a longer step is worth a try: that costs far less than new curvature.
        try_longer = held_back and abs(ratio - 1) < VERY_GOOD
        if length <= tol or (best and not try_longer):
            break
    return best and completed(problem, best)


def _norm(vector: Array) -> float:
    return math.sqrt(vector.dot(vector))


def _has_minimum(local: Spectrum, gradient: Array, distance: float) -> bool:
    """Whether the parabola curves up, or is flat only where it is level too."""
    if local.curves_up():
        return True
    flat, slopes = local.flat(), np.abs(gradient @ local.directions)
    level = slopes[flat].max(initial=0) <= LEVEL * slopes.max() or distance < CLOSE
    return bool(level and (flat | (local.values > 0)).all())


def _next_radius(radius: float, length: float, ratio: float) -> float:
    if ratio > GOOD:
        return max(radius, 2 * length)
    return radius if ratio > POOR else min(radius, length) / 4


def _within(local: Spectrum, gradient: Array, radius: float) -> Array:
    """The lowest point of the parabola within `radius`, by adding just enough to each eigenvalue."""
    slopes = gradient @ local.directions
    steepest = np.abs(slopes).max()
    values, slopes = np.maximum(np.abs(local.values) / steepest, 1e-100), slopes / steepest
    for _ in range(50):  # Newton's method on 1 / length, which is nearly a straight line in what is added
        step = -slopes / values
        length = _norm(step)
        if length <= 1.01 * radius:
            break
        values = values + (length / radius - 1) / (step / length / values).dot(step / length)
    return local.directions @ step


def _inside(bounds: Bounds, here: Point, step: Array, curvature: Curvature) -> tuple[Array, float]:
    """Where `step` leads, and the gain that it promises. It slides along a bound or stops at it, if that is lower."""

    def promise(move: Array) -> float:
        return -float(here.gradient.dot(move) + curvature.along(move) / 2)

    if not bounds.any:
        return here.x + step, promise(step)
    shares = {1.0, min(bounds.first_contact(here.x, step), 1)}
    points = [bounds.clip(here.x + share * step) for share in shares]
    promises = [promise(x - here.x) for x in points]
    return points[int(np.argmax(promises))], max(promises)
