"""Why a search found no minimum, in words that fit the cause."""

import numpy as np

from ...engine.core import Array
from ..loop import Ending
from ..parameters import FEW
from ..problem import Problem
from .kinks import is_kinked
from .surroundings import ROUNDING
from .verdict import REACH, Verdict

RUNAWAY = 1e50
"""A parameter that has grown by this factor, or a slope or loss that has changed by its square or cube, is gone."""
DOUBLINGS = 11
"""Of the way that a run has come. An exponential tail has reached its level by then, and a slow descent has not."""
LEFT_BESIDE_A_POLE = 0.1
"""The logarithm of a perfect fit's error keeps more of its depth, and that fit is the answer that was sought."""
BOTTOMLESS = 1e-6
"""Of the loss. Beside a pole, the last digits of the parameters change it by more. In a narrow well they do not."""


def plateau(words: str) -> Ending:
    return Ending(
        "stalled",
        f"This is a plateau: {words}. If the loss has no optimum, as when classes can be told apart without error, "
        "add a penalty or a bound. Otherwise start nearer the answer.",
    )


def _furthest_moved(problem: Problem, x: Array) -> str:
    return problem.parameters.name(int(np.abs(x - problem.parameters.start).argmax()))


def gone(problem: Problem, x: Array, loss: float, gradient: Array, first_loss: float) -> Ending | None:
    """End a run whose parameters or loss are on their way to overflow."""
    if x.dot(x) < RUNAWAY and loss > -RUNAWAY:  # the usual case, decided quickly
        return None
    size, first_size = np.abs(x).max(), max(np.abs(problem.parameters.start).max(), 1)
    if size < RUNAWAY * first_size and loss > -(RUNAWAY**3) * max(abs(first_loss), 1):
        return None
    name = _furthest_moved(problem, x)
    if np.abs(gradient).max() * size < ROUNDING * (first_loss - loss):
        return plateau(f"the loss only levels off as {name} runs away")
    return Ending("diverged", f"The loss has no optimum: it improves for ever along {name}. Check its sign.")


def collapsed(problem: Problem, x: Array, loss: float) -> Ending | None:
    """End a run whose loss falls without limit as an element shrinks, as a mixture's does on one point of its data."""
    is_tiny = (x != 0) & (np.abs(x) < REACH * problem.parameters.scale(x))
    for k in np.flatnonzero(is_tiny)[:FEW].tolist():
        points = [np.where(problem.parameters.axis(k), x / shrinking, x) for shrinking in (RUNAWAY, RUNAWAY**2)]
        near, nearer = (problem.loss_at(problem.bounds.clip(point)) for point in points)
        if near - nearer > (loss - near) / 2 > ROUNDING * abs(loss):  # a logarithm gains as much the second time
            name = problem.parameters.name(k)
            return Ending(
                "diverged",
                f"The loss has no optimum: it improves for ever as {name} shrinks to 0. If that is a spread, the model "
                "fits some of the data exactly: give it a lower bound or a prior, or start elsewhere.",
            )
    return None


def pole(problem: Problem, x: Array, loss: float, first_loss: float) -> Ending | None:
    """End a run that has fallen into a division by 0: nearly all of its negative loss is gone within reach."""
    little = LEFT_BESIDE_A_POLE * -loss
    if not abs(first_loss) < little:
        return None
    beside = problem.bounds.clip(x + REACH * x * problem.parameters.irregular)
    if abs(problem.loss_at(beside)) < little and problem.noise(x) > BOTTOMLESS * -loss:
        return Ending("diverged", "The loss has no optimum: it improves for ever towards a division by 0 close to `x`.")
    return None


def levels_off(problem: Problem, x: Array, descent: float) -> Ending | None:
    """Whether going on as the run has gone only leads down to a level, as it does for separable classes."""
    start, bounds = problem.parameters.start, problem.bounds
    meets_a_bound = bounds.first_contact(start, x - start) < np.inf
    if meets_a_bound or not descent > 0:
        return None
    rounding, before = ROUNDING * descent, problem.loss_at(x)
    for times in 2.0 ** np.arange(1, DOUBLINGS + 1):
        loss = problem.loss_at(bounds.clip(start + times * (x - start)))
        if not loss <= before + rounding:
            return None
        if loss >= before - rounding:
            return plateau(f"the loss only levels off as {_furthest_moved(problem, x)} runs away")
        before = loss
    return None


def at_the_edge(problem: Problem, x: Array) -> list[int]:
    """The elements whose way downhill leaves the loss's domain at once, as at the end of a distribution's support."""
    if x.size > FEW:
        return []
    steps = np.diag(-REACH * problem.parameters.scale(x) * np.sign(problem.slope(x)[1]))
    return [k for k, step in enumerate(steps) if not problem.loss_at(problem.bounds.clip(x + step)) < np.inf]


def no_step_helps(problem: Problem, x: Array, descent: float, verdict: Verdict) -> Ending:
    """The end of a search whose `verdict` is no minimum."""
    if verdict.finding == "plateau":
        return plateau(verdict.words)
    edge = " and ".join(f"{problem.parameters.name(k)} = {x[k]:.8g}" for k in at_the_edge(problem, x))
    words = "the loss improves right up to here" if edge else verdict.words
    message = f"No step helps any more, though {words}. {_obstacle(problem, x, edge)}"
    return levels_off(problem, x, descent) or Ending("stalled", message)


def _obstacle(problem: Problem, x: Array, edge: str) -> str:
    scale, gradient = problem.parameters.scale(x), problem.slope(x)[1]
    downhill = -gradient * scale**2 / (np.abs(gradient * scale).max() or 1)
    if edge or not np.isfinite(problem.slope(problem.bounds.clip(x + REACH * downhill))[0]):
        return (
            f"The loss or its gradient is not a number just beyond {edge or 'this point'}. "
            "At the edge of its domain, give `bounds`; "
            "where it overflows or takes log(0), use a stable spelling such as `np.logaddexp`, or add a penalty."
        )
    if not gradient.any():
        return "Descent needs a slope: try a smooth spelling."
    if is_kinked(problem, x, REACH * scale) and not problem.noise(x) > ROUNDING * abs(problem.loss_at(x)):
        return "The loss has a kink or a jump here: try a smooth spelling, or another start."
    return (
        f"Rounding, or a cusp, hides the way on. If {_furthest_moved(problem, x)} has run away, give it a bound or a "
        "penalty, or start elsewhere. Otherwise centre and scale the data, or try a smooth spelling."
    )
