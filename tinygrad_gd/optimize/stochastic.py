"""Gradient descent on a batch of rows at each step."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.scan import Scan
from ..engine.op import Array
from .curvature import steepest
from .data import Columns, Table, cut, row_count
from .descent import advised, ceiling, diverged, has_risen, rate_feed, suggestion
from .problem import Problem
from .rules import Arrays, Momentum, Rate, Rule, rate_at, update
from .run import Ending, Run


class State(NamedTuple):
    arrays: Arrays
    """The parameters, then the rule's memory."""
    seed: int
    tuning: Any = None
    steps: int = 0
    """How many steps of this epoch are done."""
    rows: int = 0
    total: float = 0.0
    """The sum of those steps' losses, each times its number of rows."""


class FixedRule:
    """Steps by a rule and a rate that the user chose."""

    def __init__(self, problem: Problem, rule: Rule, lr: Rate, batch_size: int) -> None:
        self.problem, self.rule, self.lr, self.batch_size = problem, rule, lr, batch_size
        objective, start = problem.objective, problem.layout.start
        self.first = (*start, *[each for x in start for each in rule.start(x)])
        loss, *gradients = objective.gradients(start, *problem.table.sample)
        # One batch may hold nearly all of the loss.
        limit = ceiling(rule, abs(float(loss)) * problem.table.rows / batch_size, lr, tuple(gradients))
        count = len(start)

        def step(state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
            loss, *gradients = objective.gradients(state[:count], *cut(fixed, feed[0]))
            x, memory = update(rule, state[:count], tuple(gradients), state[count:], feed[1] if feed[1:] else lr)
            return (*x, *memory), (loss,), ~(loss < limit)

        self.scan = Scan(step, problem.backend, reads=objective.function)

    def __call__(self, state: State, done: int, pile: Columns, rows: Array, left: float) -> tuple[State, Array, bool]:
        """Take some of the steps in `rows`. Return the new state, their losses, and whether the last blew up."""
        feeds, count = rate_feed(self.lr, done, len(rows))
        arrays, (losses,), _, stopped = self.scan(state.arrays, (rows, *feeds), pile, count, left)
        return state._replace(arrays=arrays), losses, stopped

    def ending(self, run: Run, blew_up: bool) -> Ending | None:
        """What went wrong, if anything did."""
        problem, (first, start, _), loss = self.problem, run.saved.first, run.saved.last.loss
        x = problem.layout.vector(start)
        if blew_up or has_risen(run, noisy=True):
            return diverged(run, self.lr, batch_suggestion(problem, self.rule, self.batch_size))
        if abs(first - loss) < 0.01 * abs(first):  # either the start was good, or the rate is tiny
            rate = batch_suggestion(problem, self.rule, self.batch_size)
            steps = np.linspace(0, run.iterations - 1, 20).astype(int)
            distance = run.iterations * np.mean([rate_at(self.lr, int(step)) for step in steps])
            if not problem.slope(x)[1].any() or (rate and distance < 0.01 * rate):
                return advised(
                    "stalled", "The loss hardly moved: the rate is tiny, or the start is on a plateau.", rate
                )
        return None


def batch_suggestion(problem: Problem, rule: Rule, batch_size: int) -> float | None:
    """A rate that suits the stiffest of some batches."""
    sample, x = problem.table.sample, problem.layout.vector(problem.layout.start)
    order = np.random.default_rng(0).permutation(row_count(sample))
    batches = [cut(sample, order[k : k + batch_size]) for k in range(0, len(order), batch_size)[:8]]
    parts = [
        Problem(problem.objective, Table(dict(zip(problem.table.names, b, strict=True))), "eager") for b in batches
    ]
    stiffness = max(steepest(part, x) for part in parts) if isinstance(rule, Momentum) else 0
    return suggestion(parts[0], rule, x, 2 * stiffness)


def train(run: Run, stepper: Any, batch_size: int, epochs: int, seed: int) -> Ending:
    """Every row once an epoch. Each epoch's order depends on the seed and its number alone, so a run can resume."""
    problem, count = run.problem, len(run.problem.layout.start)
    state: State = run.state or State(stepper.first, seed)
    no_entry, blew_up = np.empty(0), False
    for epoch in range(run.saved.last.entry, epochs):
        passed = 0
        for pile, rows in problem.table.batches(np.random.default_rng([state.seed, epoch]), batch_size):
            passed += len(rows)
            while state.steps < passed and not blew_up:
                left = (epochs - epoch) * -(-problem.table.rows // rows.shape[1]) - state.steps
                waiting = rows[state.steps - passed :][: run.stretch(len(rows))]
                state, losses, blew_up = stepper(state, run.iterations, pile, waiting, left)
                # Added up in order, so that the sum does not depend on how many steps were taken at once.
                total = np.append(state.total, losses * rows.shape[1]).cumsum()[-1]
                steps, seen = state.steps + len(losses), state.rows + len(losses) * rows.shape[1]
                state = State(state.arrays, state.seed, state.tuning, steps, seen, total)
                run.advance(state, len(losses), no_entry, ())
            if blew_up:
                break
        x = state.arrays[:count]
        loss = state.total / state.rows if problem.kind != "sum" or blew_up else problem.loss(x)
        state = State(state.arrays, state.seed, state.tuning)
        run.advance(state, 0, np.array([loss]), tuple([leaf[None] for leaf in x]))
        if blew_up:
            break
    if not blew_up:
        run.saved.last = run.saved.last._replace(loss=problem.loss(run.saved.last.x))
    return stepper.ending(run, blew_up) or Ending("finished", f"All {epochs} epochs were run.")
