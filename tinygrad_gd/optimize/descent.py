"""Gradient descent with a learning rate, on all the data at each step."""

import math
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..compiler.scan import Scan
from ..engine.core import Array
from .curvature import safe_rate, steepest
from .problem import Problem
from .rules import Arrays, Momentum, Rate, Rule, rate_at, update
from .run import Ending, Run
from .verdict import examine

TOLERANCE = 1e-6
BLOW_UP = 1e6
"""A loss that has risen by this many times its size is not coming back."""
LOG_NUMBERS = 2**18
SCHEDULE_AHEAD = 1024
UNBOUNDED = Ending("diverged", "The loss has no optimum: it improves for ever. Check its sign.")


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


def suggestion(problem: Problem, rule: Rule, x: Array, stiffness: float | None = None) -> float | None:
    """A rate that suits `rule` at `x`."""
    if not isinstance(rule, Momentum):  # its steps are about as long as the rate, whatever the curvature
        return float(f"{0.01 * (np.abs(x).mean() or 1):.0e}")
    stiffness = steepest(problem, x) if stiffness is None else stiffness
    return safe_rate(problem, x, stiffness * (2 if rule.momentum else 1))


def advised(status: str, message: str, rate: float | None) -> Ending:
    advice = f"Try lr={rate:g}, or leave lr out." if rate else "Try leaving lr out."
    return Ending(status, f"{message} {advice}", rate)


def diverged(run: Run, lr: Rate, rate: float | None) -> Ending:
    """`rate` suits the start, but the trouble may have begun further on: never suggest the rate that just failed."""
    loss, failed = run.saved.last.loss, max(rate_at(lr, 0), rate_at(lr, max(run.iterations - 1, 0)))
    if loss == -np.inf:
        return UNBOUNDED
    what = "The loss got worse" if np.isfinite(loss) else "The loss overflowed or left its domain"
    rate = rate if rate and rate < failed / 2 else float(f"{failed / 10:.0e}")
    return advised("diverged", f"{what}: the learning rate is too large.", rate)


def has_risen(run: Run, noisy: bool) -> bool:
    first = run.saved.first.loss
    return not -np.inf < run.saved.last.loss <= first + abs(first) * (1 if noisy else 1e-6)


def unbounded(run: Run) -> Ending | None:
    """A loss that fell far below zero, and is lower yet a million times further on, has no minimum."""
    first, last, problem = run.saved.first, run.saved.last, run.problem
    if not last.loss < -1000 * abs(first.loss):
        return None
    start, x = problem.layout.vector(first.x), problem.layout.vector(last.x)
    return UNBOUNDED if problem.loss_at(start + 1e6 * (x - start)) < 1000 * last.loss else None


def descend(run: Run, rule: Rule, lr: Rate, tol: float | None) -> Ending:
    problem, tol = run.problem, TOLERANCE if tol is None else tol
    start, in_memory, count = problem.layout.arrays, problem.table.in_memory, len(problem.layout.arrays)
    objective, remembers = problem.objective, bool(rule.start(start[0]))
    first_loss, *first_gradients = problem.total("gradients", start)
    limit = ceiling(rule, float(first_loss), lr, tuple(first_gradients))

    def step(state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
        last_change, old, rate = state[0], state[1 : count + 1], feed[0] if feed else lr
        x, memory = update(rule, old, state[count + 1 : 2 * count + 1], state[2 * count + 1 :], rate)
        loss, *gradients = objective.gradients(x, *fixed) if in_memory else problem.total("gradients", x)
        stop, change = ~((loss < limit) & (loss > -np.inf)), last_change
        if tol:
            change = reduce(add, [abs(a - b).sum() if a.shape else abs(a - b) for a, b in zip(x, old, strict=True)])
            # Momentum passes through zero each time it turns round, so one short step proves nothing.
            short = (change <= tol) & (last_change <= tol) if remembers else change <= tol
            stop = stop | (short & (feed[0] > 0) if feed else short)
        return (change, *x, *gradients, *memory), (loss, *x), stop

    scan = Scan(step, problem.backend if in_memory else "eager", objective.function, problem.taken)
    memory = [each for x in start for each in rule.start(x)]
    state, stopped = run.state or ((np.result_type(*start).type(np.inf), *start, *first_gradients, *memory), False)
    most = 1 if run.callback or run.validation or not in_memory else max(LOG_NUMBERS // (problem.layout.size + 8), 1)
    while not stopped and (left := run.total - run.iterations) > 0:
        feeds, steps = rate_feed(lr, run.iterations, min(run.stretch(left), most))
        state, (losses, *points), steps, stopped = scan(state, feeds, problem.table.columns * in_memory, steps, left)
        run.advance((state, stopped), steps, losses, points)
    run.saved.state = state, False  # resuming from here, as with a smaller tol, takes more steps
    return _ending(run, rule, lr, tol, stopped, limit)


def _ending(run: Run, rule: Rule, lr: Rate, tol: float, stopped: bool, limit: float) -> Ending:
    problem, saved = run.problem, run.saved
    start, x = problem.layout.vector(saved.first.x), problem.layout.vector(saved.last.x)
    sound = -np.inf < saved.last.loss < limit and np.isfinite(x).all()
    if not sound or (not stopped and has_risen(run, noisy=rule != Momentum())):
        return diverged(run, lr, suggestion(problem, rule, start))
    if not stopped:
        message = f"The steps were still longer than tol={tol:g}: raise max_iters, and pass `resume=result`."
        if not tol:
            return Ending("max_iters", "Every iteration was run, as tol=0 asks.")
        return advised("max_iters", message + " Another rate may be quicker.", suggestion(problem, rule, start))

    # Short steps mean a minimum only if what is left of the way is short too.
    travelled = problem.layout.vector(saved.recorder.ranges())
    reach = 0.01 * travelled + max(10 * tol, min(math.sqrt(tol), 100 * tol + travelled.sum()))
    verdict = examine(problem, x, reach, saved.first.loss - saved.last.loss)
    if verdict.finding in ("minimum", "kink"):
        return Ending("converged", f"The steps became shorter than tol={tol:g}, at an optimum.{verdict.words}")
    if verdict.finding == "slope":
        message = f"The steps became shorter than tol={tol:g}, but {verdict.words}: the rate is too small for it."
        return advised("stalled", message, suggestion(problem, rule, x))
    return Ending("stalled", f"This is a {verdict.finding}: {verdict.words}. Try another start, or leave lr out.")
