"""Whether a `fit` that ran its course has earned `finished`, and how much it left."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...engine.core import Array
from ..convexity import is_convex
from ..data import cut
from ..leaps import Spot, conjugate_gradients
from ..loop import Ending, Run
from ..preconditioner import diagonal, measure
from ..rules import Rate, Rule
from ..sample import REFUSALS, Sample
from . import advice

SEARCHES, CONVEX_SEARCHES = 6, 20
"""How many line searches look for a lower loss. A few show whether a network has begun to learn."""
LEAST_GAIN, NOTABLE = 1e-4, 0.05
"""Shares of the spread of the rows' losses: what a search must gain to go on, and all must to count against a run."""
MOST_OF_THE_SIGNAL = 0.25
"""For a squared error, shuffling costs twice the variance that the model explains. So this is half of that variance."""
DEAD = 0.9
"""The share of an array's units that have died in a network that is past saving."""
STILL_USEFUL = 0.1
"""Unless the rest bring the loss below this share of what it is on shuffled data."""
NO_EFFECT = 1e-4
"""A share of the spread. Shuffling changes the loss by more even if the model has only fitted noise."""
UNSATURATED = 1e-3
"""The start times this shows whether the inputs could matter, even if it was saturated itself."""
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
    try:
        sample = Sample(problem)
        lower, spread = _search(sample, here.x, by_rows=True)
    except REFUSALS:
        if batch_size:
            raise
        sample = Sample(problem, whole=True)  # a loss that was never given batches need not take them
        lower, spread = _search(sample, here.x, by_rows=False)

    if name := _dead_array(sample, here.x):
        return _died(run, name, steps)
    if _is_blind(sample, here.x, spread):
        return Ending("stalled", BLIND if steps is None else f"{BLIND} Try leaving lr out.")
    moved = not np.allclose(lower, here.x, rtol=problem.precision, atol=0)
    left = max(0, here.loss - problem.loss_at(lower)) if moved else 0
    estimate = f"A short search shows that the loss could still fall by {_amount(left, here.loss)}"
    if left > NOTABLE * spread and _helps_validation(run, lower):
        if left > run.saved.first.loss - here.loss:
            return _fell_short(run, f"{estimate}, which is more than the run gained", batch_size, steps)
        signal = _shuffled_loss(sample, lower) - sample.loss_at(lower)
        if MOST_OF_THE_SIGNAL * signal < left < signal:
            return _fell_short(run, f"{estimate}, which is most of what the data can explain", batch_size, steps)
    return ending._replace(message=f"{ending.message} {estimate}.")


def _amount(left: float, loss: float) -> str:
    if not left:
        return "next to nothing"
    if left > abs(loss):  # it would change sign, so a share of it means nothing
        return f"about {left:.3g}"
    return f"about {left:.3g} ({left / abs(loss):.1%})"


def _search(sample: Sample, x: Array, by_rows: bool) -> tuple[Array, float]:
    """A point with a loss as low as is quickly found, and the spread of the rows' losses at `x`."""
    here, rng = Spot(sample.loss_at(x), x), np.random.default_rng(0)
    convex = by_rows and is_convex(sample, x)
    local = measure(sample, x, convex, rng) if by_rows else diagonal(sample, x)
    least = max(LEAST_GAIN * local.spread, sample.problem.precision * abs(here.loss))
    found = conjugate_gradients(sample, here, local.times, least, CONVEX_SEARCHES if convex else SEARCHES)
    return found.x, local.spread


def _helps_validation(run: Run, lower: Array) -> bool:
    """What early stopping leaves is left on purpose, unless the validation data would gain more than it has so far."""
    saved, validation = run.saved, run.watchers.validation
    if validation is None:
        return True
    best = saved.best_validated.loss
    return bool(best - validation.loss_at(lower) > saved.validation_losses[0] - best)


def _shuffled_loss(sample: Sample, x: Array) -> float:
    """With each array of the data in an order of its own, so that the inputs say nothing of the targets."""
    rng = np.random.default_rng(0)
    columns = tuple(cut([column], rng.permutation(sample.rows))[0] for column in sample.columns)
    with suppress(*REFUSALS):
        return sample.weight * sample.loss_on(columns, x)
    return np.nan


def _dead_array(sample: Sample, x: Array) -> str | None:
    """An array in which nearly all the units that had a gradient near the start now have none, on any row."""
    parameters = sample.parameters
    now = _live_units(sample, x)
    if all(units.all() for units in now):
        return None
    for name, after, before in zip(parameters.layout.names, now, _live_units(sample, parameters.nearby()), strict=True):
        if before.sum() > 1 and np.mean(~after[before]) >= DEAD:
            return name if sample.loss_at(x) > STILL_USEFUL * abs(_shuffled_loss(sample, x)) else None
    return None


def _live_units(sample: Sample, x: Array) -> list[Array]:
    """For each matrix of weights, which columns have a gradient. Other arrays have no units."""
    gradients = sample.parameters.changes(sample.gradient(x))
    return [g.any(tuple(range(g.ndim - 1))) if g.ndim > 1 else np.zeros(0, bool) for g in gradients]


def _is_blind(sample: Sample, x: Array, spread: float) -> bool:
    """Whether shuffling makes no difference to a network, though it did near the start."""
    if not abs(_shuffled_loss(sample, x) - sample.loss_at(x)) < NO_EFFECT * spread:
        return False
    start = sample.parameters.nearby()
    points = start, sample.bounds.clip(UNSATURATED * start)
    return any(_minds_shuffling(sample, point) for point in points) and not is_convex(sample, start)


def _minds_shuffling(sample: Sample, x: Array) -> bool:
    loss = sample.loss_at(x)
    return abs(_shuffled_loss(sample, x) - loss) > sample.problem.precision * abs(loss)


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
