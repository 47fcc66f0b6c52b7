"""Gradient descent on a batch of rows at each step."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..compiler.scan import Scan
from ..engine.core import Array
from .curvature import steepest
from .data import Columns, cut, row_count
from .descent import advised, ceiling, diverged, has_risen, rate_feed, suggestion
from .problem import Problem
from .rules import Arrays, Momentum, Rate, Rule, rate_at, update
from .run import Ending, Run
from .verdict import examine


class State(NamedTuple):
    arrays: Arrays
    """The parameters, then the rule's memory."""
    shuffler: Any
    """The state of the random generator when this epoch began."""
    tuning: Any = None
    steps: int = 0
    """How many steps of this epoch are done."""
    rows: int = 0
    total: float = 0.0
    """The sum of those steps' losses, each times its number of rows."""


class Stepper(Protocol):
    first: Arrays
    """`State.arrays` at the start."""

    def __call__(self, state: State, done: int, pile: Columns, rows: Array, left: float) -> tuple[State, Array, bool]:
        """Take some of the steps in `rows`. Return the new state, their losses, and whether the last blew up."""

    def ending(self, run: Run, blew_up: bool) -> Ending | None:
        """What went wrong, if anything did."""


class FixedRule:
    """Steps by a rule and a rate that the user chose."""

    def __init__(self, problem: Problem, rule: Rule, lr: Rate, batch_size: int) -> None:
        self.problem, self.rule, self.lr, self.batch_size = problem, rule, lr, batch_size
        objective, start = problem.objective, problem.layout.arrays
        self.first = (*start, *[each for x in start for each in rule.start(x)])
        loss, *gradients = objective.gradients(start, *problem.table.sample)
        # One batch may hold nearly all of the loss.
        limit = ceiling(rule, abs(float(loss)) * problem.table.rows / batch_size, lr, tuple(gradients))
        count = len(start)

        def step(state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
            loss, *gradients = objective.gradients(state[:count], *cut(fixed, feed[0]))
            x, memory = update(rule, state[:count], tuple(gradients), state[count:], feed[1] if feed[1:] else lr)
            return (*x, *memory), (loss,), ~((loss < limit) & (loss > -np.inf))

        self.scan = Scan(step, problem.backend, objective.function, problem.taken)

    def __call__(self, state: State, done: int, pile: Columns, rows: Array, left: float) -> tuple[State, Array, bool]:
        feeds, count = rate_feed(self.lr, done, len(rows))
        arrays, (losses,), _, stopped = self.scan(state.arrays, (rows, *feeds), pile, count, left)
        return state._replace(arrays=arrays), losses, stopped

    def ending(self, run: Run, blew_up: bool) -> Ending | None:
        if blew_up or has_risen(run, noisy=True):
            return diverged(run, self.lr, batch_suggestion(self.problem, self.rule, self.batch_size))
        return stalled(run, self.rule, self.lr, self.batch_size)


def batch_suggestion(problem: Problem, rule: Rule, batch_size: int | None) -> float | None:
    """A rate that suits the stiffest of some batches at the start, or with no `batch_size` all the data."""
    x = problem.layout.vector(problem.layout.arrays)
    if batch_size is None or not isinstance(rule, Momentum):
        return suggestion(problem, rule, x)
    order = np.random.default_rng(0).permutation(row_count(problem.table.sample))
    firsts = range(0, max(len(order) - batch_size, 0) + 1, batch_size)[: 8 + 64 // batch_size]
    parts = [problem.restricted(cut(problem.table.sample, order[k : k + batch_size])) for k in firsts]
    stiffness, stiffest = max([(steepest(part, x), part) for part in parts], key=lambda pair: pair[0])
    return suggestion(stiffest, rule, x, 2 * stiffness)  # with a margin, for the batches that were not tried


def stalled(run: Run, rule: Rule, lr: Rate, batch_size: int | None) -> Ending | None:
    """A loss that hardly moved is fine if the start was good, but not if the steps could get nowhere."""
    problem, first = run.problem, run.saved.first.loss
    if not run.iterations or abs(first - run.saved.last.loss) > 0.01 * abs(first):
        return None
    rate = batch_suggestion(problem, rule, batch_size)
    total = run.iterations * np.mean([rate_at(lr, int(step)) for step in np.linspace(0, run.iterations - 1, 20)])
    if rate and total < 0.01 * rate:
        return advised("stalled", "The loss hardly moved: the learning rate is too small.", rate)
    return unmoved(problem, run.saved.last.x)


def unmoved(problem: Problem, x: Arrays) -> Ending | None:
    """Ending exactly at the start is right only if that is a minimum."""
    vector = problem.layout.vector(x)
    if np.array_equal(vector, problem.layout.vector(problem.layout.arrays)):
        finding = examine(problem, vector, 1e-6 * np.maximum(np.abs(vector), 1), 0).finding
        if finding not in ("minimum", "kink"):
            return Ending("stalled", f"Nothing moved, though the start is on a {finding}: try another start.")
    return None


def train(run: Run, stepper: Stepper, batch_size: int, rng: Any) -> Ending | None:
    """Use every row once an epoch, and return what went wrong, if anything did.

    A run that is resumed within an epoch shuffles it again as before, and skips the steps that are done.
    """
    problem, count = run.problem, len(run.problem.layout.arrays)
    state: State = run.state or State(stepper.first, rng.bit_generator.state)
    rng.bit_generator.state = state.shuffler
    no_entry, blew_up = np.empty(0), False
    for epoch in range(run.saved.last.entry, run.total):
        passed = 0
        for pile, rows in problem.table.batches(rng, batch_size):
            passed += len(rows)
            while state.steps < passed and not blew_up:
                left = (run.total - epoch) * -(-problem.table.rows // rows.shape[1]) - state.steps
                waiting = rows[state.steps - passed :][: run.stretch(len(rows))]
                state, losses, blew_up = stepper(state, run.iterations, pile, waiting, left)
                # Added up in order, so that the sum does not depend on how many steps were taken at once.
                total = np.concatenate(([state.total], losses * rows.shape[1])).cumsum()[-1]
                steps, seen = state.steps + len(losses), state.rows + len(losses) * rows.shape[1]
                state = State(state.arrays, state.shuffler, state.tuning, steps, seen, total)
                run.saved.newest = state.arrays[:count]
                run.advance(state, len(losses), no_entry, ())
            if blew_up:
                break
        # The batches' losses give an epoch's for nothing, but only if they are on the scale of the whole.
        x = state.arrays[:count]
        loss = state.total / state.rows if problem.kind == "mean" or blew_up else problem.loss(x)
        state = State(state.arrays, rng.bit_generator.state, state.tuning)
        run.advance(state, 0, np.array([loss]), [leaf[None] for leaf in x])
        if blew_up:
            break
    return stepper.ending(run, blew_up)
