"""Whether a `fit` that ran its course has earned `finished`, and how much it left."""

from typing import NamedTuple

import numpy as np

from ...engine.core import Array
from ..convexity import is_convex
from ..leaps import Spot, leap, spot_at, thorough_leap
from ..loop import Ending, Run
from ..preconditioner import Preconditioner, diagonal, measure
from ..problem import Problem
from ..rules import Rate, Rule
from ..sample import REFUSALS, SOME_BATCHES, Sample
from . import advice
from .networks import dead_array, has_learnt_little, is_blind, unscaled_inputs

QUICK_RANK, QUICK_SEARCHES = 4, 6
"""Enough pivots to find an intercept, and enough searches to show whether a model has begun to learn."""
LONG_RUN = 500
"""After so many steps, a closer look at a convex loss adds little to the time."""
ROWS_A_PARAMETER = 20
"""With fewer, the optimum of the sample is over 5% above that of all the rows."""
NOTABLE = 0.05
"""A smaller share of the spread of the rows' losses is no fall to speak of, and of the loss no signal."""
MOST_OF_THE_SIGNAL = 0.25
"""For a squared error, shuffling costs twice the variance that the model explains. So this is half of that variance."""
NEAR_THE_OPTIMUM = 0.05
"""The share of a convex loss that a run with no rate may leave."""
ALL_BUT_EXACT = 1e-3
"""Where a fit can be perfect, any loss is large beside the optimum. This share of what is explained is small."""
BLIND = (
    "The model ignores its inputs: the loss is the same when they are shuffled. Its units are probably saturated, by "
    "large inputs or large weights: standardise the inputs, and start from small random weights."
)


class Steps(NamedTuple):
    """How a run with a rate moved."""

    rule: Rule
    lr: Rate


def judged(run: Run, ending: Ending, here: Spot, batch_size: int | None, steps: Steps | None) -> Ending:
    """`ending` with an estimate of how far the loss could still fall, or `stalled` if the run is no success."""
    problem = run.problem
    sample, local = _quick_look(problem, here.x, batch_size)
    if trouble := _network_trouble(run, sample, here.x, local.spread, batch_size, steps):
        return trouble
    start = spot_at(sample, here.x)
    lower = leap(sample, start, local, problem.precision * abs(start.loss), QUICK_SEARCHES).spot.x

    more = _more_searches(run, batch_size, steps, local.unseen)
    looks_closer = more > 0 and sample.by_rows and is_convex(Sample(problem), here.x)
    if looks_closer:
        lower = _closer_look(problem, lower, more)

    lower_loss = problem.loss_at(lower)
    if not lower_loss < np.inf and problem.table.in_memory:  # some row that the sample lacks ends the domain sooner
        whole = Sample(problem, whole=True, compiled=False)
        lower_loss, lower = leap(whole, here, local, problem.precision * abs(here.loss), QUICK_SEARCHES).spot

    left = max(0, here.loss - lower_loss)
    if left <= problem.precision * abs(here.loss):
        return ending._replace(message=f"{ending.message} A short search finds no lower loss.")
    estimate = f"A short search shows that the loss could still fall by {_amount(left, here.loss)}"
    if left > NOTABLE * local.spread and _helps_validation(run, lower, left, local.spread):
        gained, must_be_near = run.saved.first.loss - here.loss, looks_closer and more == np.inf
        if objection := _objection(sample, here, Spot(here.loss - left, lower), gained, must_be_near):
            return _fell_short(run, f"{estimate}, which is {objection}", batch_size, steps)
    return ending._replace(message=f"{ending.message} {estimate}.")


def _quick_look(problem: Problem, x: Array, batch_size: int | None) -> tuple[Sample, Preconditioner]:
    """So few evaluations follow that compiling the loss would not pay."""
    try:
        sample = Sample(problem, compiled=False)
        return sample, measure(sample, x, False, np.random.default_rng(0), QUICK_RANK)
    except REFUSALS:
        if batch_size:
            raise
    sample = Sample(problem, whole=True, compiled=False)
    sample.by_rows = False  # a loss that was never given batches need not take them
    return sample, diagonal(sample, x)


def _more_searches(run: Run, batch_size: int | None, steps: Steps | None, unseen: int) -> float:
    """How many a convex loss is worth, beyond the quick ones. With no rate, the optimum is expected."""
    if steps is None and batch_size is None:
        return np.inf
    if not unseen:
        return 0
    if steps is not None:
        return run.saved.last.entry // 2 if run.iterations >= LONG_RUN else 0
    last_round = run.saved.state["tuning"]
    has_had_them = last_round is None or last_round["whole"]
    return 0 if has_had_them or not last_round["convex"] else run.iterations // 2


def _closer_look(problem: Problem, x: Array, limit: float) -> Array:
    """A lower point of a convex loss, which collinear columns may hide from a few searches."""
    sample = Sample(problem)
    if problem.table.in_memory and sample.rows < ROWS_A_PARAMETER * x.size:
        sample = Sample(problem, whole=True)
    local = measure(sample, x, True, np.random.default_rng(0))
    return thorough_leap(sample, spot_at(sample, x), local, limit).spot.x


def _objection(sample: Sample, here: Spot, lower: Spot, gained: float, must_be_near: bool) -> str:
    """Why so much should not have been left. A poor start makes any gain large, so there are other measures too."""
    left = here.loss - lower.loss
    if left < ALL_BUT_EXACT * _signal(sample, here.x):
        return ""
    if left > gained:
        return "more than the run gained"
    signal = _signal(sample, lower.x)
    if signal > NOTABLE * abs(lower.loss):
        if left > MOST_OF_THE_SIGNAL * signal:
            return "most of what the data can explain"
    elif sample.by_rows and left > ALL_BUT_EXACT * gained:  # there are no inputs, as when a distribution is fitted
        spread = sample.variation(lower.x, np.random.default_rng(0), SOME_BATCHES).spread
        if left > spread:
            return "more than the rows' losses differ by"
    if must_be_near and left > NEAR_THE_OPTIMUM * abs(lower.loss):
        return "far from the optimum"
    return ""


def _signal(sample: Sample, x: Array) -> float:
    return sample.shuffled_loss(x) - sample.loss_at(x)


def _network_trouble(
    run: Run, sample: Sample, x: Array, spread: float, batch_size: int | None, steps: Steps | None
) -> Ending | None:
    if not has_learnt_little(sample, x):
        return None
    if name := dead_array(sample, x):
        return _died(run, name, steps)
    if is_blind(sample, x, spread):
        return Ending("stalled", BLIND if steps is None else f"{BLIND} Try leaving lr out.")
    if names := unscaled_inputs(sample, x, by_layers=steps is None and batch_size is not None):
        inputs = " and ".join(names)
        message = f"The same model learns far more with {inputs} standardised: give each column a mean of 0 and a"
        message += " standard deviation of 1."
        return Ending("stalled", message if steps is None else f"{message} Or try leaving lr out.")
    return None


def _amount(left: float, loss: float) -> str:
    if left > abs(loss):  # it would change sign, so a share of it means nothing
        return f"about {left:.3g}"
    return f"about {left:.3g} ({left / abs(loss):.1%})"


def _helps_validation(run: Run, lower: Array, left: float, spread: float) -> bool:
    """What early stopping leaves is left on purpose, unless the validation data would gain much of it too."""
    saved, validation = run.saved, run.watchers.validation
    if validation is None:
        return True
    best = saved.best_validated.loss
    chance = spread / np.sqrt(validation.table.rows)
    much = min(saved.validation_losses[0] - best, left / 2)
    return bool(best - validation.loss_at(lower) > max(much, chance))


def _died(run: Run, name: str, steps: Steps | None) -> Ending:
    message = f"Nearly all the units of {name} are dead: no row gives them a gradient, so they cannot learn."
    message += " Standardise large inputs, and start from random weights of about 1 over the root of their number."
    if steps is None:
        return Ending("stalled", message)
    return advice.advised(
        "stalled", f"{message} Too large a rate kills units too.", advice.smaller(run, steps.lr, None)
    )


def _fell_short(run: Run, finding: str, batch_size: int | None, steps: Steps | None) -> Ending:
    if steps is None:
        return Ending("stalled", f"{finding}: run more epochs, or go on with `minimize(loss, result.x, data)`.")
    rate = advice.starting_rate(run.problem, steps.rule, batch_size)
    if larger := advice.larger(run, steps.lr, rate):
        return advice.advised("stalled", f"{finding}: the learning rate is too small for so few epochs.", larger)
    if run.saved.last.loss > run.saved.first.loss:
        return advice.advised(
            "stalled", f"{finding}: the learning rate is too large.", advice.smaller(run, steps.lr, rate)
        )
    cause = "it needs more epochs, or no one rate suits all the parameters, as when columns differ in scale"
    return advice.advised("stalled", f"{finding}: {cause}.", None)
