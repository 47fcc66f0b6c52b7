"""Holding the traced loss to the plain call, which is the truth, at a cost of five plain calls a run."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.errors import IN_A_LIBRARY, GradientError
from .data import Columns
from .noise import noise_at
from .problem import EXACT_SPACING, Problem

STEP = 1e-6
"""Of each element's size, for the one central difference."""
SLOPE_TOLERANCE = 1e-4
"""A slope that is further off than this share of itself is handed to the gradient checker, which is slower but sure."""


def is_gradient_error(error: BaseException) -> bool:
    """NumPy raises an error of its own in place of ours, in some of its conversions."""
    return isinstance(error, GradientError) or isinstance(error.__cause__, GradientError)


def obstacle_in(error: Exception) -> str:
    """The user's line at which tracing failed, and what to write instead."""
    import sysconfig  # both are slow to load, and seldom needed
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not IN_A_LIBRARY[frame.filename]]
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    culprit = own[-1:] or frames[:1]
    site = "".join(f" at {os.path.basename(frame.filename)}:{frame.lineno}" for frame in culprit)
    cause = error.__cause__ if isinstance(error.__cause__, GradientError) else error
    advice = "" if is_gradient_error(error) else ". Write that line with NumPy's functions for exact gradients"
    words = cause.args[0] if isinstance(cause, GradientError) else str(cause)  # which would name the line again
    return f"Backpropagation cannot follow the loss{site}: {words.rstrip('.')}{advice}"


def _look_alike(problem: Problem, what: str) -> str:
    code = getattr(problem.objective.function, "__code__", None)
    site = f" at {os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else ""
    return (
        f"On Values, the loss{site} has another {what} than on plain arrays. For exact gradients, compute it with "
        "NumPy's functions from plain arrays, without tests of type and without tables that are keyed by its arguments"
    )


def _rows(problem: Problem) -> Columns:
    return problem.table.columns if problem.table.in_memory else problem.table.sample


def _plain_loss(problem: Problem) -> Callable[[Array], float]:
    """NaN wherever the plain call fails, as it always does for a loss that runs only on Values."""

    def loss_at(vector: Array) -> float:
        try:
            if problem.plain_loss:
                return problem.plain_loss(vector)
            return problem.objective.plain(problem.parameters.arrays(vector), *_rows(problem))
        except Exception:
            return np.nan

    return loss_at


def other_value(problem: Problem, x: Array, traced: float | None = None) -> str:
    """Why not to trust the traced loss, if at `x` it is not the plain one. A random loss is left alone."""
    if traced is None or not problem.table.in_memory:
        traced = float(problem.on("value", _rows(problem), problem.parameters.arrays(x))[0])
    loss_at = _plain_loss(problem)
    plain = loss_at(x)
    gap = abs(plain - traced)
    if not gap > problem.precision * abs(traced) or loss_at(x) != plain:
        return ""
    if problem.needs_zero_weights(x):  # pandas skips the NaN that NumPy would return
        return ""
    noise = noise_at(loss_at, x, problem.parameters, EXACT_SPACING)
    return _look_alike(problem, "value") if gap > 100 * noise else ""


def other_value_at_the_end(problem: Problem, x: Array, loss: float) -> str:
    """`other_value` at the answer, whose `loss` is the plain one if the search took its losses from plain calls."""
    if not problem.plain_loss:
        # The plain call is made in float64. A loss from float32 parameters can differ from it by rounding alone.
        is_double = all(array.dtype == float for array in problem.parameters.layout.arrays)
        return other_value(problem, x, loss if is_double else None)
    traced = float(problem.on("value", _rows(problem), problem.parameters.arrays(x))[0])
    # On a stair that rounding has made, a perfect fit shows no noise. A gap that a tiny step outgrows moves no answer.
    if abs(traced - loss) < problem.loss_at(x + STEP * _direction(problem, x)) - loss:
        return ""
    return other_value(problem, x, traced)


def _direction(problem: Problem, x: Array) -> Array:
    """One in which to take a difference at `x`, without leaving the bounds."""
    room = np.minimum(x - problem.bounds.low, problem.bounds.high - x)
    return np.minimum(problem.parameters.scale(x), 100 * room) * problem.parameters.irregular


def _slope_error(problem: Problem, x: Array, direction: Array, claimed: float) -> float:
    loss_at = _plain_loss(problem)
    seen = (loss_at(x + STEP * direction) - loss_at(x - STEP * direction)) / (2 * STEP)
    return abs(seen - claimed)


def has_its_slope_at_the_start(problem: Problem) -> bool:
    """Whether the gradient that the trial found there is clearly the plain call's."""
    x = problem.parameters.start
    direction = _direction(problem, x)
    claimed = problem.slope(x)[1] @ direction
    return bool(_slope_error(problem, x, direction, claimed) < SLOPE_TOLERANCE * abs(claimed))


def other_slope(problem: Problem) -> tuple[str, bool]:
    """Why not to trust the traced loss near the start, if there is a reason; and whether a custom rule is at fault."""
    rows, loss_at, x = _rows(problem), _plain_loss(problem), problem.parameters.nearby()
    direction = _direction(problem, x)
    try:
        loss, gradient = problem.on("slope", rows, x)
    except np.linalg.LinAlgError:
        return "", False
    if reason := other_value(problem, x, float(loss)):
        return reason, False
    if problem.stops_on_purpose:
        return "", False
    claimed = gradient @ direction
    if not _slope_error(problem, x, direction, claimed) > SLOPE_TOLERANCE * abs(claimed):
        return "", False

    from ..check import gradcheck  # loaded on first use, which keeps `import tinygrad_gd` light

    plain_line = lambda t: loss_at(problem.bounds.clip(x + t * direction))
    if gradcheck(plain_line, 0.0, grad=lambda t: claimed).verdict != "fail":
        return "", False
    faults = _faulty_rules(problem, x, direction, gradcheck)
    return (faults, True) if faults else (_look_alike(problem, "slope"), False)


def _faulty_rules(problem: Problem, x: Array, direction: Array, gradcheck: Callable[..., Any]) -> str:
    def line(t: Array) -> Array:
        point = problem.bounds.clip(x + t * direction)
        return problem.objective.traced(problem.parameters.arrays(point), *_rows(problem))

    faults = [note for note in gradcheck(line, 0.0).notes if note.startswith("At fault")]
    return " ".join(["The gradient is not the slope of the loss.", *faults]).rstrip(".") if faults else ""
