"""Why a run with a learning rate failed, and which rate would suit it."""

import math

import numpy as np

from ...engine.core import Array
from ..data import cut, row_count
from ..krylov import steepest
from ..loop import Ending, Run, Status
from ..problem import Problem
from ..rules import Momentum, Rate, Rule, rate_at
from .surroundings import CLEARLY, ROUNDING

UNBOUNDED = Ending("diverged", "The loss has no optimum: it improves for ever. Check its sign.")
USUAL_STEP = 0.01
"""Of the parameters' size: a rate that suits a rule whose steps are as long as the rate."""
MOST_HALVINGS, NEARLY_HALF = 200, 0.499
"""On a parabola the best rate gains just half of what the slope promises, so rounding must not refuse it."""
STIFF_BATCHES, STIFF_ROWS = 8, 64
"""The stiffest batch sets the rate. It is sought among so many batches, and as many more as hold so many rows."""
HARDLY = 0.01
"""A share of the loss by which it has hardly moved, and of one suitable step that a whole run's have hardly covered."""
FAR_BELOW, FURTHER = 1000, 1e6
"""A loss with no minimum falls by the first of these factors, and by it again when the move is longer by the second."""
ON_A_LINE = 0.1
"""With no curvature to go by, a suitable step gains this share of the loss."""
SCHEDULE_SAMPLES = 20
"""So many of a schedule's rates show its largest and its mean well enough for advice of one digit."""
BACK_OFF = 10
"""Where the curvature does not explain a failure, the next rate to try is this many times smaller."""
SLIGHTLY_WORSE = 1e-6
"""Plain steps from a minimum may end higher by this share of the loss, by rounding in float32."""


def safe_rate(problem: Problem, x: Array, stiffness: float) -> float | None:
    """A round rate, at most 1 / `stiffness`, at which a step from `x` gains half of what its slope promises."""
    loss, gradient = problem.slope(x)
    if stiffness:
        rate = 1 / stiffness
    elif gradient.any():
        rate = ON_A_LINE * (abs(loss) or 1) / float(gradient @ gradient)
    else:
        return None
    if not 0 < rate < math.inf:
        return None
    for _ in range(MOST_HALVINGS):
        there = problem.bounds.clip(x - rate * gradient)
        if problem.loss_at(there) <= loss + NEARLY_HALF * gradient @ (there - x) + CLEARLY * ROUNDING * abs(loss):
            break
        rate /= 2
    digit, exponent = f"{rate:.6e}".split("e")
    return float(f"{digit[0]}e{exponent}")


def suitable_rate(problem: Problem, rule: Rule, x: Array, stiffness: float | None = None) -> float | None:
    """A rate that suits `rule` at `x`. Gradient descent is unstable above 2 over the largest curvature."""
    if not isinstance(rule, Momentum):  # its steps are about as long as the rate, whatever the curvature
        return float(f"{USUAL_STEP * (np.abs(x).mean() or 1):.0e}")
    stiffness = steepest(problem, x) if stiffness is None else stiffness
    return safe_rate(problem, x, 2 * stiffness if rule.momentum else stiffness)


def starting_rate(problem: Problem, rule: Rule, batch_size: int | None) -> float | None:
    """A rate that suits the stiffest of some batches at the start, or with no `batch_size` all the data."""
    x = problem.parameters.start
    if batch_size is None or not isinstance(rule, Momentum):
        return suitable_rate(problem, rule, x)
    order = np.random.default_rng(0).permutation(row_count(problem.table.sample))
    firsts = range(0, max(len(order) - batch_size, 0) + 1, batch_size)[: STIFF_BATCHES + STIFF_ROWS // batch_size]
    parts = [problem.restricted(cut(problem.table.sample, order[k : k + batch_size])) for k in firsts]
    stiffness, stiffest = max([(steepest(part, x), part) for part in parts], key=lambda pair: pair[0])
    return suitable_rate(stiffest, rule, x, 2 * stiffness)  # with a margin, for the batches that were not tried


def _rates_used(run: Run, lr: Rate) -> list[float]:
    return [rate_at(lr, int(step)) for step in np.linspace(0, max(run.iterations - 1, 0), SCHEDULE_SAMPLES)]


def advised(status: Status, message: str, rate: float | None) -> Ending:
    advice = f"Try lr={rate:g}, or leave lr out." if rate else "Try leaving lr out."
    return Ending(status, f"{message} {advice}", rate)


def smaller(run: Run, lr: Rate, rate: float | None) -> float:
    """`rate` suits one point, but the trouble may lie elsewhere: never suggest the rate that just failed."""
    failed = max(_rates_used(run, lr))
    return rate if rate and rate <= failed / 2 else float(f"{failed / BACK_OFF:.0e}")


def larger(run: Run, lr: Rate, rate: float | None) -> float | None:
    """`rate`, unless that is no better than the rate that was too slow."""
    return rate if rate and rate >= 2 * _rates_used(run, lr)[-1] else None


def diverged(run: Run, lr: Rate, rate: float | None) -> Ending:
    loss = run.saved.last.loss
    if loss == -np.inf:
        return UNBOUNDED
    what = "The loss got worse" if np.isfinite(loss) else "The loss overflowed or left its domain"
    return advised("diverged", f"{what}: the learning rate is too large.", smaller(run, lr, rate))


def has_risen(run: Run, noisy: bool) -> bool:
    """Whether the loss ended above its start: at all, or for steps that are `noisy` by as much again."""
    first = run.saved.first.loss
    return not -np.inf < run.saved.last.loss <= first + abs(first) * (1 if noisy else SLIGHTLY_WORSE)


def stood_still(run: Run, rule: Rule, lr: Rate, batch_size: int | None) -> Ending | None:
    """A loss that hardly moved is fine if the start was good, but not if the steps could get nowhere."""
    first = run.saved.first.loss
    if not run.iterations or abs(first - run.saved.last.loss) > HARDLY * abs(first):
        return None
    rate = starting_rate(run.problem, rule, batch_size)
    if rate and run.iterations * np.mean(_rates_used(run, lr)) < HARDLY * rate:
        return advised("stalled", "The loss hardly moved: the learning rate is too small.", rate)
    return None


def unbounded(run: Run) -> Ending | None:
    """A loss that fell far below zero, and is lower yet a million times further on, has no minimum."""
    first, last, problem = run.saved.first, run.saved.last, run.problem
    if not last.loss < -FAR_BELOW * abs(first.loss):
        return None
    start, x = problem.parameters.start, problem.parameters.point(last.x)
    beyond = problem.bounds.clip(start + FURTHER * (x - start))
    return UNBOUNDED if problem.loss_at(beyond) < FAR_BELOW * last.loss else None
