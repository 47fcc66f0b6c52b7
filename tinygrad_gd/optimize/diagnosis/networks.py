"""What keeps a network from learning, though no small move would lower its loss."""

from contextlib import suppress

import numpy as np

from ...engine.core import Array
from ..convexity import is_convex
from ..data import Columns, cut
from ..leaps import leap, spot_at
from ..preconditioner import measure
from ..rescaling import rescaled
from ..sample import REFUSALS, Sample
from ..standardising import first_layers, off_scale, standard_columns

DEAD = 0.9
"""The share of an array's units that have died in a network that is past saving."""
STILL_USEFUL = 0.1
"""A network whose loss is below this share of what it is on shuffled data has learnt, whatever else ails it."""
NO_EFFECT = 1e-4
"""A share of the loss or its spread. Shuffling changes the loss by more even if the model has only fitted noise."""
UNSATURATED = 1e-3
"""The start times this shows whether the inputs could matter, even if it was saturated itself."""
FAR_OFF_SCALE = 10
"""Inputs that are off scale by less do too little harm to be worth a trial."""
SMALLEST_NETWORK = 10
"""A model of fewer parameters is a formula, whose start was chosen for the inputs as they are."""
TRIAL_SEARCHES, MUCH_BETTER = 60, 0.5
"""A trial on standardised inputs has so many searches, to leave this share of what the run left unexplained."""


def has_learnt_little(sample: Sample, x: Array) -> bool:
    shuffled = sample.shuffled_loss(x)
    return shuffled - sample.loss_at(x) <= (1 - STILL_USEFUL) * abs(shuffled)


def dead_array(sample: Sample, x: Array) -> str | None:
    """An array in which nearly all the units that had a gradient near the start now have none, on any row."""
    parameters = sample.parameters
    now = _live_units(sample, x)
    if all(units.all() for units in now):
        return None
    for name, after, before in zip(parameters.layout.names, now, _live_units(sample, parameters.nearby()), strict=True):
        if before.sum() > 1 and np.mean(~after[before]) >= DEAD:
            return name
    return None


def _live_units(sample: Sample, x: Array) -> list[Array]:
    """For each matrix of weights, which columns have a gradient. Other arrays have no units."""
    gradients = sample.parameters.changes(sample.gradient(x))
    return [g.any(tuple(range(g.ndim - 1))) if g.ndim > 1 else np.zeros(0, bool) for g in gradients]


def is_blind(sample: Sample, x: Array, spread: float) -> bool:
    """Whether shuffling makes no difference to a network, though it did near the start."""
    loss = sample.loss_at(x)
    if not abs(sample.shuffled_loss(x) - loss) < NO_EFFECT * max(spread, abs(loss)):
        return False
    start = sample.parameters.nearby()
    points = start, sample.bounds.clip(UNSATURATED * start)
    return any(_minds_shuffling(sample, point) for point in points) and not is_convex(sample, start)


def _minds_shuffling(sample: Sample, x: Array) -> bool:
    loss = sample.loss_at(x)
    return abs(sample.shuffled_loss(x) - loss) > sample.problem.precision * abs(loss)


def unscaled_inputs(sample: Sample, x: Array, by_layers: bool) -> list[str]:
    """The arrays of the data that are far off scale, if a short trial with them standardised does much better.

    A run `by_layers` has itself standardised the inputs of every first layer that it found.
    """
    if x.size < SMALLEST_NETWORK:
        return []
    target = len(sample.columns) - 1  # nearly always
    inputs = [each for each in off_scale(sample, FAR_OFF_SCALE) if each.place != target]
    if not inputs or is_convex(sample, x):
        return []
    if by_layers and len(first_layers(sample)) >= len(inputs):
        return []
    with suppress(*REFUSALS):  # the loss may need other rows, or other values in them
        if _does_better(sample, x, standard_columns(sample.columns, inputs)):
            return [sample.problem.table.names[each.place] for each in inputs]
    return []


def _does_better(sample: Sample, x: Array, columns: Columns) -> bool:
    """The trial learns from half of the rows and is judged on the others, so that it gains nothing by fitting noise."""
    first, second = sample.draw(np.random.default_rng(0), 2, sample.rows // 2)
    training = Sample(sample.problem.restricted(cut(columns, first)))
    start = rescaled(training, spot_at(training, sample.parameters.start))
    local = measure(training, start.x, False, np.random.default_rng(0))
    found = leap(training, start, local, 0, TRIAL_SEARCHES).spot.x

    trial, run = (Sample(sample.problem.restricted(cut(each, second))) for each in (columns, sample.columns))
    trial_loss, run_loss = trial.loss_at(found), run.loss_at(x)
    explains_more = trial_loss / trial.shuffled_loss(found) < MUCH_BETTER * run_loss / run.shuffled_loss(x)
    return 0 < trial_loss < run_loss and explains_more
