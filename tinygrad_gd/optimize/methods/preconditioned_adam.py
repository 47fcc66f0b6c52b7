"""Steps on batches with no learning rate: Adam (Kingma and Ba, 2015) in the coordinates of a preconditioner.

A step is a share of each coordinate's natural length, so the data's units and offsets do not matter. The run goes in
ever longer rounds, each from the average of the last one's points (Polyak and Juditsky, 1992). Between them, a sample
of the rows gives the preconditioner anew, and says whether the share should grow or shrink (the "bold driver").
"""

from typing import Any, NamedTuple

import numpy as np

from ...engine.core import Array
from ..convexity import is_convex
from ..curvature import TINY
from ..data import SAMPLE_ROWS, Columns, cut
from ..leaps import Spot, conjugate_gradients, lowest, rescaled, spot_at
from ..loop import Ending, Run
from ..parts import penalty
from ..preconditioner import Coordinates, Preconditioner, measure
from ..rules import Arrays, Moments, Momentum, update
from ..sample import BATCH_ROWS, Sample
from .descent import finished
from .stochastic import Epochs, EpochState

ADAM = Moments(beta2=0.99, eps=TINY)
FIRST_SHARE, MOST_SHARE = 0.02, 0.3
"""Of the natural lengths. Adam takes whole steps even at the optimum, so longer ones only add noise."""
AFTER_A_FALL, AFTER_A_PAUSE, AFTER_A_RISE = 1.5, 0.4, 0.25
"""What a round's effect on the loss multiplies the share by."""
SHORTEST_ROUND, ROUND_GROWTH = 16, 0.4
"""A round is this many steps, and this share of all the steps before it."""
AVERAGED = 1 / 3
"""The share of a round that the running average remembers."""
LEAPS, SEARCHES_IN_A_LEAP, LEAST_GAIN = 5, 20, 1e-3
"""On a convex loss, line searches come before each round, while they gain this share of the loss or its spread."""
STILL_HOLDS = 0.25
"""A preconditioner is measured again once the loss has fallen by this share of its spread."""
WHOLE_AFTER = 2
"""Once a round is this many epochs long, a few passes over all the rows add little to its cost."""
PRESSED = 0.01
"""Of an element's size: how far the batches' noise may keep it from a bound that the whole loss presses it against."""


class Round(NamedTuple):
    until: int
    share: float
    convex: bool
    whole: bool
    """Whether it is judged on all the rows."""
    start: Array
    loss: float
    noise: float
    """How much the loss differs from batch to batch."""
    fixed: Arrays
    """The coordinates, the step along each, and the decay of the running average."""


class PreconditionedAdam(Epochs):
    """Its arrays are the parameters, the `lag` from them to their running average, and Adam's memory."""

    def start(self, run: Run, stored: dict[str, Any] | None) -> EpochState:
        self.validated = run.watchers.validation is not None
        state = super().start(run, stored)
        if state.tuning is None:
            return state
        now = Round(**state.tuning)
        self.sample = Sample(self.problem, now.whole)
        return state._replace(tuning=now)

    def prepare(self) -> Arrays:
        problem = self.problem
        self.parameters, self.sample, self.summed = problem.parameters, Sample(problem), problem.reduction == "sum"
        self.with_penalty = self.summed and problem.has_penalty()
        self.scan = problem.scan(self._one_step)
        return self.parameters.layout.arrays

    # Within a round

    def _batch_gradient(self, x: Arrays, batch: Columns, size: int) -> Arrays:
        flat_gradient = self.problem.derivatives.flat_gradient
        loss, gradient = flat_gradient(x, *batch)
        if self.with_penalty:  # a batch holds its share of a sum, so it must hold only that share of the penalty
            gradient = gradient - (1 - size / self.problem.table.rows) * penalty(flat_gradient, (x,), batch)[1]
        if size < self.batch_size and not self.summed:
            gradient = gradient * (size / self.batch_size)
        return loss, gradient

    def _one_step(self, state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
        parameters, coordinates, (steps, keep, *columns) = self.parameters, Coordinates(*fixed[:3]), fixed[3:]
        old, (lag, *memory) = state[: self.count], state[self.count :]
        loss, gradient = self._batch_gradient(old, cut(columns, feed[0]), len(feed[0]))
        direction, *memory = ADAM(coordinates.slopes(gradient), *memory)
        move = coordinates.move(steps * direction)
        x = update(Momentum(), old, parameters.changes(move), (), 1.0)[0]
        if parameters.bounds.any:
            x = parameters.projected(x)
            move = parameters.vector(old) - parameters.vector(x)
        return (*x, keep * (lag + move), *memory), (loss,), ~(abs(loss) < np.inf)

    def take(self, state: EpochState, done: int, pile: Columns, rows: Array, left: float) -> tuple[EpochState, Array]:
        if state.tuning is None or done >= state.tuning.until:
            state = self._next_round(state, done)
        now: Round = state.tuning
        count = min(len(rows), now.until - done)
        arrays, (losses,), _, stopped = self.scan(state.arrays, (rows,), now.fixed + pile, count, left)
        state = state._replace(arrays=arrays)
        if stopped:
            state, losses[-1] = self._next_round(state, done + len(losses), failed=True), now.loss
        return state, losses

    def point(self, state: EpochState) -> Arrays:
        """The running average, in which the batches' noise has cancelled."""
        parameters = self.parameters
        average = parameters.point(state.arrays[: self.count]) + state.arrays[self.count]
        return parameters.layout.rounded(parameters.arrays(parameters.bounds.clip(average)))

    # Between rounds

    def _ends(self, state: EpochState) -> list[Spot]:
        """The latest point and the running average."""
        return [spot_at(self.sample, self.parameters.point(x)) for x in (state.arrays[: self.count], self.point(state))]

    def _judged(self, state: EpochState, failed: bool) -> tuple[Spot, float]:
        """Where to go on from, and with what share. A round that made things worse is undone."""
        last: Round = state.tuning
        latest, average = self._ends(state)
        start, best = Spot(last.loss, last.start), lowest(latest, average)
        if failed or best.loss > last.loss + last.noise:
            return start, last.share * AFTER_A_RISE
        if last.convex and self.sample.complete:  # there is no hill to cross, and the loss is exact
            best = lowest(best, start)
        return best, min(last.share * (AFTER_A_FALL if latest.loss < last.loss else AFTER_A_PAUSE), MOST_SHARE)

    def _next_round(self, state: EpochState, done: int, failed: bool = False) -> EpochState:
        sample, parameters = self.sample, self.parameters
        if state.tuning:
            (here, share), convex = self._judged(state, failed), state.tuning.convex
        else:
            here, share = spot_at(sample, parameters.point(state.arrays[: self.count])), FIRST_SHARE
            convex = is_convex(sample, here.x)
            here = here if convex else rescaled(sample, here)

        length, rng = SHORTEST_ROUND + int(ROUND_GROWTH * done), np.random.default_rng(done)
        if convex:
            if self._affords_all_rows(length):
                sample = self.sample = Sample(self.problem, whole=True)
                here = spot_at(sample, here.x)
            here, local = self._leap(here, rng, length // 2)
            reach = local.coordinates.reach(sample.sizes(here.x))
        else:
            local, reach = measure(sample, here.x, convex, rng), sample.sizes(here.x)
        steps = share * np.minimum(local.lengths, reach)
        fixed = *local.coordinates, steps, np.float64(1 - 1 / (AVERAGED * length))
        whole, noise = sample.rows > SAMPLE_ROWS, local.spread / np.sqrt(BATCH_ROWS)
        tuning = Round(done + length, share, convex, whole, here.x, here.loss, noise, fixed)
        x = parameters.layout.rounded(parameters.arrays(here.x))
        return state._replace(arrays=(*x, 0 * here.x, *ADAM.start(here.x)), tuning=tuning)

    def _affords_all_rows(self, length: int) -> bool:
        """A sample misses the outliers and rare features that decide the last few percent."""
        table = self.problem.table
        return table.in_memory and not self.sample.complete and length * self.batch_size >= WHOLE_AFTER * table.rows

    def _leap(self, here: Spot, rng: "np.random.Generator", budget: int) -> tuple[Spot, Preconditioner]:
        """Where line searches on a convex loss lead, and the preconditioner there."""
        sample = self.sample
        local = measure(sample, here.x, True, rng, budget)
        for _ in range(LEAPS):
            least = self._least_gain(here, local.spread)
            before, here = here, conjugate_gradients(sample, here, local.times, least, SEARCHES_IN_A_LEAP)
            if before.loss - here.loss <= STILL_HOLDS * local.spread:
                break
            local = measure(sample, here.x, True, rng, budget)
        return here, local

    def _least_gain(self, here: Spot, spread: float) -> float:
        least = max(LEAST_GAIN * min(spread, abs(here.loss)), self.problem.precision * abs(here.loss))
        if self.sample.complete and not self.validated:
            return least
        # Each parameter can fit about one row's worth of the sample's own noise, which is no gain on other rows.
        return max(least, spread * here.x.size / self.sample.rows)

    def ending(self, run: Run, state: EpochState) -> Ending:
        if state.tuning is not None:
            best = self._onto_bounds(lowest(*self._ends(state), Spot(state.tuning.loss, state.tuning.start)))
            run.saved.last = run.saved.last._replace(x=self.parameters.layout.rounded(self.parameters.arrays(best.x)))
        return finished(run)

    def _onto_bounds(self, here: Spot) -> Spot:
        sample = self.sample
        if not sample.bounds.any:
            return here
        pushed = sample.bounds.clip(here.x - PRESSED * np.maximum(np.abs(here.x), 1) * np.sign(sample.gradient(here.x)))
        return lowest(spot_at(sample, np.where(sample.bounds.touched(pushed), pushed, here.x)), here)
