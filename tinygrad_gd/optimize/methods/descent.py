"""Gradient descent with a learning rate, on all the data at each step."""

import math
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ...engine.core import Array
from ..diagnosis import advice, causes
from ..diagnosis.verdict import examine
from ..loop import Advance, Ending, Run
from ..rules import Arrays, Momentum, Rate, Rule, rate_at, update
from .steppers import settle

TOLERANCE = 1e-6
BLOW_UP = 1e6
"""A loss that has risen by this many times its size is not coming back."""
LOG_NUMBERS = 2**18
"""How many numbers of history one stretch of steps may make."""
SCHEDULE_AHEAD = 1024
"""A schedule is asked for so many rates at a time, so that a run that stops soon does not pay for all of them."""
LEFT_OF_THE_WAY = 0.01
"""A run has arrived if each element is within this share of the distance that it has travelled."""
FEW_STEPS, MANY_STEPS = 10, 100
"""Or within a few of its last steps. Those shrink faster than the distance to a flat minimum, so there it is many."""
LONG_ENOUGH = 10
"""In fewer steps, bouncing cannot be told from momentum's first overshoot."""
SETBACKS, HARDLY_LOWER = 0.1, 0.01
"""A run bounces if this share of its steps fail, and it gains no more than that share of the losses' range."""
SAME_LOSS = 1e-9
"""Steps that hop between two points of one height still creep down by this share of the loss."""
SADDLE = "This is a saddle, unless the gradient is not the slope of the loss: try another start, or leave lr out."


def rate_feed(lr: Rate, first: int, count: int) -> tuple[Arrays, int]:
    """A schedule's next rates as a feed for `Scan`, and how many steps that allows. A fixed rate needs none."""
    if not callable(lr):
        return (), count
    count = min(count, SCHEDULE_AHEAD)
    return (np.array([rate_at(lr, step) for step in range(first, first + count)]),), count


def ceiling(rule: Rule, loss: float, lr: Rate, gradients: Arrays) -> float:
    """The loss at which a run has diverged. A rule that divides by the gradient's size cannot blow up."""
    size = abs(loss) + rate_at(lr, 0) * sum(float(np.vdot(g, g)) for g in gradients)
    return loss + BLOW_UP * size if size and isinstance(rule, Momentum) else math.inf


def _distance(x: Arrays, old: Arrays) -> Array:
    changes = [abs(a - b) for a, b in zip(x, old, strict=True)]
    return reduce(add, [change.sum() if change.shape else change for change in changes])


class DescentState(NamedTuple):
    arrays: Arrays
    """The length of the last step, then the parameters, their gradients, and the rule's memory."""
    stopped: bool = False


class Descent:
    """With bounds, each step is projected onto them (Goldstein, 1964)."""

    def __init__(self, rule: Rule, lr: Rate, tol: float | None) -> None:
        self.rule, self.lr, self.tol = rule, lr, TOLERANCE if tol is None else tol

    def start(self, run: Run, stored: dict[str, Any] | None) -> DescentState:
        problem, start = run.problem, run.problem.parameters.layout.arrays
        self.problem, self.count = problem, len(start)
        loss, *gradients = problem.total("gradients", start)
        self.ceiling = ceiling(self.rule, float(loss), self.lr, tuple(gradients))
        self.scan = problem.scan(self._one_step, compile_it=problem.table.in_memory)
        one_by_one = run.watched or not problem.table.in_memory
        self.stretch = 1 if one_by_one else max(LOG_NUMBERS // (problem.parameters.layout.size + 1), 1)
        if stored:
            return DescentState(**stored)
        memory = [each for x in start for each in self.rule.start(x)]
        return DescentState((np.result_type(*start).type(np.inf), *start, *gradients, *memory))

    def _one_step(self, state: Arrays, feed: Arrays, columns: Arrays) -> tuple[Arrays, Arrays, Any]:
        problem, count = self.problem, self.count
        last_change, old, gradients = state[0], state[1 : count + 1], state[count + 1 : 2 * count + 1]
        x, memory = update(self.rule, old, gradients, state[2 * count + 1 :], feed[0] if feed else self.lr)
        x = problem.parameters.projected(x)
        if problem.table.in_memory:
            loss, *new_gradients = problem.derivatives.gradients(x, *columns)
        else:
            loss, *new_gradients = problem.total("gradients", x)
        stop, change = ~((loss < self.ceiling) & (loss > -np.inf)), last_change
        if self.tol:
            change = _distance(x, old)
            short = change <= self.tol
            if memory:  # momentum passes through zero each time it turns round, so one short step proves nothing
                short = short & (last_change <= self.tol)
            if feed:  # nor does a warm-up's step at a rate of 0
                short = short & (feed[0] > 0)
            stop = stop | short
        return (change, *x, *new_gradients, *memory), (loss, *x), stop

    def step(self, run: Run, state: DescentState) -> Advance | Ending:
        if state.stopped:
            return self.ending(run, state)
        table, left = self.problem.table, run.total - run.iterations
        feeds, steps = rate_feed(self.lr, run.iterations, min(run.stretch(left), self.stretch))
        columns = table.columns if table.in_memory else ()
        arrays, (losses, *points), steps, stopped = self.scan(state.arrays, feeds, columns, steps, left)
        return Advance(DescentState(arrays, stopped), steps, losses, points)

    def ending(self, run: Run, state: DescentState) -> Ending:
        saved, problem = run.saved, self.problem
        saved.state = state._replace(stopped=False)  # resuming from here, as with a smaller tol, takes more steps
        x, descent = problem.parameters.point(saved.last.x), saved.first.loss - saved.last.loss
        sound = -np.inf < saved.last.loss < self.ceiling and np.isfinite(x).all()
        risen = not state.stopped and advice.has_risen(run, noisy=self.rule != Momentum())
        if risen or not sound:
            return advice.diverged(run, self.lr, advice.starting_rate(problem, self.rule, None))
        return self._at_rest(run, x, descent) if state.stopped else self._still_moving(run, x, descent)

    def _still_moving(self, run: Run, x: Array, descent: float) -> Ending:
        """More iterations help only a run that is getting somewhere."""
        problem, losses = self.problem, run.saved.log.entries()[1]
        if not self.tol:
            return Ending("max_iters", "Every iteration was run, as tol=0 asks.")
        hopeless = advice.stood_still(run, self.rule, self.lr, None) or advice.unbounded(run)
        if hopeless := hopeless or causes.levels_off(problem, x, descent):
            return hopeless
        rate = advice.suitable_rate(problem, self.rule, x)
        half = len(losses) // 2
        if len(losses) >= LONG_ENOUGH and _bounces(losses[:half], losses[half:]):
            message = "The steps bounce to and fro, and the loss no longer improves: the rate is too large to settle."
            return advice.advised("stalled", message, advice.smaller(run, self.lr, rate))
        message = f"The steps were still longer than tol={self.tol:g}: raise max_iters, and pass `resume=result`."
        return advice.advised("max_iters", f"{message} Another rate may be quicker.", advice.larger(run, self.lr, rate))

    def _at_rest(self, run: Run, x: Array, descent: float) -> Ending:
        """Short steps mean a minimum only if what is left of the way is short too."""
        problem, tol = self.problem, self.tol
        travelled = problem.parameters.point(tuple(np.ptp(path, 0) for path in run.saved.log.entries()[2:]))
        on_a_flat_minimum = min(math.sqrt(tol), MANY_STEPS * tol + travelled.sum())
        reach = LEFT_OF_THE_WAY * travelled + max(FEW_STEPS * tol, on_a_flat_minimum)
        verdict = examine(problem, x, reach, descent, settle)
        opening = f"The steps became shorter than tol={tol:g}"
        if verdict.finding == "minimum":
            return Ending("converged", f"{opening}, at an optimum.{verdict.words}")
        if verdict.finding == "plateau":
            return causes.plateau(verdict.words)
        if verdict.finding == "saddle":
            return Ending("stalled", f"{opening}, but {verdict.words}. {SADDLE}")
        if verdict.finding == "unknown":
            return Ending("stalled", f"{opening}, but {verdict.words}.")
        rate = advice.larger(run, self.lr, advice.suitable_rate(problem, self.rule, x))
        message = f"{opening}, but {verdict.words}: the rate is too small for it."
        return causes.levels_off(problem, x, descent) or advice.advised("stalled", message, rate)


def _bounces(earlier: Array, later: Array) -> bool:
    """Whether the `later` losses often fail to fall, and their lowest is hardly below the `earlier` ones'."""
    setbacks = np.mean(np.diff(later) >= 0)
    next_to_nothing = HARDLY_LOWER * np.ptp(later) + SAME_LOSS * abs(later.min())
    return bool(setbacks > SETBACKS and earlier.min() - later.min() <= next_to_nothing)


class BatchDescent(Descent):
    """`fit` on all the rows at once: a set number of steps, after which it claims no optimum."""

    def __init__(self, rule: Rule, lr: Rate) -> None:
        super().__init__(rule, lr, 0)

    def _still_moving(self, run: Run, x: Array, descent: float) -> Ending:
        return advice.stood_still(run, self.rule, self.lr, None) or finished(run)


def finished(run: Run) -> Ending:
    """The end of a `fit` that met no trouble on its way."""
    problem, first = run.problem, run.saved.first
    x = problem.parameters.point(run.saved.last.x)
    if run.iterations and np.array_equal(x, problem.parameters.point(first.x)):
        finding = examine(problem, x, TOLERANCE * np.maximum(np.abs(x), 1), 0, settle).finding
        if finding != "minimum":
            return Ending("stalled", f"Nothing moved, though the start is no optimum ({finding}): try another start.")
    return advice.unbounded(run) or Ending("finished", f"All {run.total} epochs were run.")
