"""The end of a search at a clear minimum, for the price of one Hessian: the chord method (Kelley, 1995).

Newton's steps, all with that one Hessian, shrink fast only at a minimum that curves up in every direction. If the loss
around it is then what the parabola foretells, nothing is left in doubt. All other points go to the full verdict.
"""

from typing import NamedTuple

import numpy as np

from ...engine.core import Array
from ..curvature import Spectrum, spectrum
from ..diagnosis.surroundings import ROUNDING
from ..diagnosis.verdict import NEARLY_FLAT
from ..problem import DIFFERENCE_RESOLUTION, Problem
from ..rough import Rough
from .points import Point, point_at

NEAR = 1e-4
"""Of each parameter's size. Once cheap steps are this short, the chord method needs one or two more gradients."""
LAST_STEP = 0.1
"""Of `tol`: what a last step may leave of the way, since that is only an estimate."""
TOO_FAR = 1e-2
"""Over a longer first step, the Hessian changes too much to speak for the minimum."""
CONTRACTION = 0.1
"""Each step must be at most this share of the last. Towards an inflection or along a tail, they are half or more."""
VISIBLE, LEAST_MOVE = 1e-10, 1e-5
"""The parabola is tried where each direction adds this share of the loss, and some parameter moves by that share."""
MISMATCH = 0.1
"""Of the part that one direction adds: by how much the loss may miss the parabola."""


def landing(problem: Problem, stepping: Problem, here: Point, tol: float, descent: float) -> Point | None:
    """The minimum near `here`, if it is a clear one. The steps so far saw `stepping`, and came down by `descent`."""
    bounds, scale = problem.bounds, problem.parameters.scale(here.x)
    free = bounds.free(here.x, here.gradient)
    if not free.any():
        return None
    if bounds.any and (free & bounds.touched(here.x)).any():
        return None
    if isinstance(stepping, Rough):
        gradient, hessian = stepping.parabola(here.x, here.loss, free)
    else:
        gradient, hessian = here.gradient, problem.hessian(here.x, free)
    if not np.isfinite(hessian.matrix).all():
        return None
    local = spectrum(hessian, free, scale)
    if not local.curves_up(NEARLY_FLAT):
        return None
    enough = max(tol, DIFFERENCE_RESOLUTION if problem.by_differences else 0) * LAST_STEP
    chord = Chord(problem, local, scale, enough)
    if isinstance(stepping, Rough):
        found = chord.from_rough(here, stepping.sharpened(here.x, free, gradient))
    else:
        found = chord.onward(here)
    if found is None:
        return None

    there, step = found
    keeps_its_bounds = (bounds.free(there.x, there.gradient) == free).all()
    if not (keeps_its_bounds and _follows_the_parabola(problem, there, local, scale)):
        return None
    x = bounds.clip(there.x + step)
    if (x != there.x).any():
        there = Point(x, problem.loss_at(x), np.where(free, 0, there.gradient))
    return there if there.loss <= here.loss + ROUNDING * (abs(here.loss) + descent) else None


class Chord(NamedTuple):
    """Newton's steps with one curvature. They end with a point, and a last step that leaves `enough` of the way."""

    problem: Problem
    local: Spectrum
    scale: Array
    enough: float

    def onward(self, here: Point, contraction: float = 1) -> tuple[Point, Array] | None:
        """`contraction` is the share of a step that is thought to be left after it."""
        step = self.local.newton_step(here.gradient)
        length, longest = _length(step, self.scale), TOO_FAR
        while not length * contraction <= self.enough:
            if not length <= longest:
                return None
            here = point_at(self.problem, self.problem.bounds.clip(here.x + step))
            step = self.local.newton_step(here.gradient)
            before, length = length, _length(step, self.scale)
            contraction, longest = min(length / before, 1), CONTRACTION * before
        return here, step

    def from_rough(self, here: Point, gradient: Array) -> tuple[Point, Array] | None:
        """The first step goes by the `gradient` of central differences, so it does not show how fast steps shrink.

        That rate is the Hessian's error, its own and that from being taken a step away, times its condition number.
        """
        step = self.local.newton_step(gradient)
        first = _length(step, self.scale)
        if not first <= TOO_FAR:
            return None
        there = point_at(self.problem, self.problem.bounds.clip(here.x + step))
        error = self.local.resolution + first + _length(self.local.newton_step(there.gradient), self.scale)
        return self.onward(there, min(error * self.local.values[-1] / self.local.values[0], 1))


def _length(step: Array, scale: Array) -> float:
    return float(np.abs(step / scale).max())


def _follows_the_parabola(problem: Problem, here: Point, local: Spectrum, scale: Array) -> bool:
    """Try a line along which every eigenvector adds the same rise, so that a fault in any one of them shows.

    Curvature alone would miss an inflection, a kink, a loss that has levelled off, and one that is only noise.
    """
    mixture = local.directions.dot(local.values**-0.5)
    stride = max((2 * VISIBLE * abs(here.loss)) ** 0.5, LEAST_MOVE / _length(mixture, scale))
    part = stride**2 / 2
    for move in (stride * mixture, -stride * mixture):
        x = here.x + move
        if problem.bounds.any and (problem.bounds.clip(x) != x).any():
            return False
        foretold = here.loss + here.gradient.dot(move) + len(local.values) * part
        if not abs(problem.loss_at(x) - foretold) < MISMATCH * part:
            return False
    return True
