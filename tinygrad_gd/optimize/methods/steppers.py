"""The steps that need no learning rate, and which of them suit a problem."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...engine.core import Array
from ..curvature import DENSE
from ..parameters import FEW
from ..problem import Problem
from .newton_cg import newton_cg
from .points import ROUNDING, Point, point_at
from .quasi_newton import bfgs, lbfgs
from .trust_region import levenberg_marquardt, newton

SETTLING_STEPS = 20
"""Steps that know the curvature come to rest within this many, if they start near the floor of a valley."""


class Stepper(NamedTuple):
    step: Callable[[Problem, Point, Array, float], Point | None]
    """To a lower point; or to None if no parameter would move by more than the last argument, times its size."""
    fineness: float
    """Its steps end at this multiple of `tol`. Where they end sooner, the verdict's Newton step does the rest."""
    patience: Callable[[int], float]
    """The steps that it gets, for so many parameters, before the next takes over."""


STEPPERS = {
    "gauss-newton": Stepper(levenberg_marquardt, 100, lambda size: 30),
    "lbfgs": Stepper(lbfgs, 1, lambda size: (20 if size <= FEW else 200) + 2 * size),
    "newton": Stepper(newton, 1e-3, lambda size: 1000),
    "bfgs": Stepper(bfgs, 1e-4, lambda size: np.inf),
}


def cheapest(problem: Problem) -> str:
    """The stepper to begin with."""
    if problem.survey:
        return "gauss-newton" if problem.survey.residuals else "lbfgs"
    few = problem.parameters.size <= FEW and problem.table.in_memory
    return "gauss-newton" if few and problem.is_sum_of_squares() else "lbfgs"


def rescuers(problem: Problem) -> list[str]:
    """The steppers to turn to, in order. BFGS follows kinks, and Gauss-Newton resolves the faintest curvature."""
    if problem.parameters.size > DENSE:
        return []
    newton_pays = problem.parameters.size <= FEW and not problem.by_differences
    return ["newton", "bfgs", "gauss-newton"] if newton_pays else ["bfgs", "newton", "gauss-newton"]


def settle(problem: Problem, x: Array, kinked: bool) -> tuple[Array, bool]:
    """Where a few steps from `x` lead, and whether they came to rest."""
    here = point_at(problem, x)
    if not np.isfinite(here.loss):
        return x, False
    if x.size > DENSE:
        plan = [(newton_cg, SETTLING_STEPS)]
    elif kinked or problem.by_differences:
        plan = [(bfgs, 10 * SETTLING_STEPS)]
    else:  # Gauss-Newton is safer far from the floor, and Newton quicker near it
        plan = [(levenberg_marquardt, SETTLING_STEPS), (newton, SETTLING_STEPS)]
    for step, most in plan:
        here = here._replace(memory=None)
        for _ in range(most):
            there = step(problem, here, problem.parameters.scale(here.x), 0)
            at_rest = there is None or here.loss - there.loss <= ROUNDING * abs(here.loss)
            here = there or here
            if at_rest:
                break
    return here.x, at_rest
