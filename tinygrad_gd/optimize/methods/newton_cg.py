"""Newton's step without the Hessian, from conjugate gradients (Dembo and Steihaug, 1983)."""

import numpy as np

from ...engine.core import Array
from ..krylov import MOST_PRODUCTS, extremes
from ..problem import Problem
from .line_search import line_search
from .points import Point


def newton_cg(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    local = extremes(problem, here.x, here.gradient, problem.bounds.free(here.x, here.gradient), MOST_PRODUCTS)
    if local is None:
        return None
    step = local.newton_step(here.gradient)
    step = np.where(problem.bounds.blocks(here.x, step), 0, step)
    return line_search(problem, here, step) if np.abs(step / scale).max() > tol else None
