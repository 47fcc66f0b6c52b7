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
from ..data import Columns, cut
from ..leaps import Leap, Spot, leap, leaps, lowest, spot_at, thorough_leap
from ..loop import Ending, Run
from ..parameters import FEW
from ..parts import penalty
from ..preconditioner import USUAL_RANK, Coordinates, Preconditioner, measure
from ..rescaling import rescaled
from ..rules import Arrays, Moments, Momentum, update
from ..sample import BATCH_ROWS, Sample
from ..standardising import Layer, first_layers, raw, standard_start, standardised
from .descent import finished
from .stochastic import Epochs, EpochState

ADAM = Moments(beta2=0.99, eps=TINY)
"""Its usual `eps` would stop the steps on a loss in small units."""
FIRST_SHARE = 0.02
"""Of the natural lengths. Longer first steps kill the units of a deep network that starts from tiny weights."""
AFTER_A_FALL, AFTER_A_PAUSE, AFTER_A_RISE = 1.5, 0.4, 0.25
"""What a round's effect on the loss multiplies the share by."""
SHORTEST_ROUND, ROUND_GROWTH = 16, 0.4
"""A round is this many steps, and this share of all the steps before it."""
AVERAGED = 1 / 3
"""The share of a round that the running average remembers."""
QUICK_SEARCHES, LEAST_GAIN = 20, 1e-3
"""On a convex loss, searches come before each early round, while they gain this share of the loss or its spread."""
STEPS_A_PIVOT = 6
"""A round may have a pivot for every so many of its steps, so that measuring them costs half as much as it does."""
ROWS_A_PIVOT = 16
"""With fewer, the correlations in a network's gradient are those of single rows, and are gone after a step."""
STEPS_A_SEARCH = 4
"""Data that is one batch gives a network too few steps. They have no noise, so searches can go on with them."""
THOROUGH_AFTER = 5
"""After so many epochs, a convex loss is worth passes over all the rows, which take it to its optimum."""
PRESSED = 0.01
"""Of an element's size: how far the batches' noise may keep it from a bound that the whole loss presses it against."""
UNSETTLED = (
    "The loss was still falling when the searches on all the rows were used up, so it may be far above its optimum. "
    "Its columns are probably nearly collinear: whiten them, add a penalty, or go on with "
    "`minimize(loss, result.x, data)`."
)


class Round(NamedTuple):
    convex: bool
    layers: list[Any]
    """The fields of the first layers whose inputs are taken as standardised."""
    start: Array
    loss: float
    share: float
    until: int = 0
    keep: float = 0
    """The decay of the running average."""
    coordinates: Arrays = ()
    lengths: Array = None
    noise: float = 0
    """How much the loss differs from batch to batch."""
    whole: bool = False
    """Whether the thorough leap is over. The rounds are then judged on all the rows, and keep their coordinates."""
    settled: bool = True
    all_rows: bool = False
    """Whether the rounds are judged on them, as they are once a step has left the loss's domain."""


class PreconditionedAdam(Epochs):
    """Its arrays are the parameters, the `lag` from them to their running average, and Adam's memory."""

    def start(self, run: Run, stored: dict[str, Any] | None) -> EpochState:
        self.validation, self.saved = run.watchers.validation, run.saved
        state = super().start(run, stored)
        if state.tuning is None:
            return state
        now = Round(**state.tuning)
        self._standardise([Layer(*fields) for fields in now.layers])
        self.sample = Sample(self.problem, now.whole or now.all_rows)
        return state._replace(tuning=now)

    def prepare(self) -> Arrays:
        problem = self.problem
        self.parameters, self.sample, self.summed = problem.parameters, Sample(problem), problem.reduction == "sum"
        self.with_penalty = self.summed and problem.has_penalty()
        self.scan, self.layers = problem.scan(self._one_step), list[Layer]()
        return self.parameters.layout.arrays

    def _standardise(self, layers: list[Layer]) -> None:
        """From here on, every point is one for the standardised inputs, until it is shown."""
        if layers:
            self.problem = standardised(self.problem, layers)
            self.prepare()
            self.layers = layers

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
        fixed = *now.coordinates, now.share * now.lengths, np.float64(now.keep), *pile
        arrays, (losses,), _, stopped = self.scan(state.arrays, (rows,), fixed, count, left)
        state = state._replace(arrays=arrays)
        if stopped:
            state, losses[-1] = self._next_round(state, done + len(losses), failed=True), now.loss
        return state, losses

    def latest(self, state: EpochState) -> Arrays:
        return raw(self.layers, state.arrays[: self.count])

    def point(self, state: EpochState) -> Arrays:
        return raw(self.layers, self._arrays(self._average(state)))

    def _average(self, state: EpochState) -> Array:
        """The running average, in which the batches' noise has cancelled."""
        return self.parameters.bounds.clip(self.parameters.point(state.arrays[: self.count]) + state.arrays[self.count])

    def _arrays(self, x: Array) -> Arrays:
        return self.parameters.layout.rounded(self.parameters.arrays(x))

    # Between rounds

    def _ends(self, state: EpochState) -> list[Spot]:
        """The latest point and the running average."""
        latest = self.parameters.point(state.arrays[: self.count])
        return [spot_at(self.sample, latest), spot_at(self.sample, self._average(state))]

    def _judged(self, state: EpochState, failed: bool) -> tuple[Spot, float]:
        """Where to go on from, and with what share. A round that made things worse is undone."""
        last: Round = state.tuning
        latest, average = self._ends(state)
        start, best = Spot(last.loss, last.start), lowest(latest, average)
        if failed or best.loss > last.loss + last.noise:
            return start, last.share * AFTER_A_RISE
        if last.convex and self.sample.complete:  # there is no hill to cross, and the loss is exact
            best = lowest(best, start)
        return best, last.share * (AFTER_A_FALL if latest.loss < last.loss else AFTER_A_PAUSE)

    def _first_round(self, x: Arrays) -> Round:
        here = spot_at(self.sample, self.parameters.point(x))
        if is_convex(self.sample, here.x):
            return Round(True, [], here.x, here.loss, FIRST_SHARE)
        if layers := first_layers(self.sample):
            x = standard_start(self.sample, layers, x)
            self._standardise(layers)
        here = rescaled(self.sample, spot_at(self.sample, self.parameters.point(x)))
        return Round(False, list(map(tuple, layers)), here.x, here.loss, FIRST_SHARE)

    def _next_round(self, state: EpochState, done: int, failed: bool = False) -> EpochState:
        if state.tuning:
            here, share = self._judged(state, failed)
            now = state.tuning._replace(start=here.x, loss=here.loss, share=share)
            if failed and here.x.size <= FEW and self.problem.table.in_memory:
                now = self._within_the_domain(now)
        else:
            now = self._first_round(state.arrays[: self.count])
        length = SHORTEST_ROUND + int(ROUND_GROWTH * done)
        now = now._replace(until=done + length, keep=1 - 1 / (AVERAGED * length))
        if not now.whole:
            now = self._measured(now, done, length)
        return state._replace(arrays=(*self._arrays(now.start), 0 * now.start, *ADAM.start(now.start)), tuning=now)

    def _within_the_domain(self, now: Round) -> Round:
        """A small model has left its domain, whose edge may be set by a row that the sample does not hold."""
        if not self.sample.complete:
            self.sample = Sample(self.problem, whole=True)
        loss, x = self.problem.retreat(now.start)
        return now._replace(start=self.parameters.point(x), loss=loss, all_rows=True)

    def _measured(self, now: Round, done: int, length: int) -> Round:
        """With new coordinates, and for a convex loss a lower start."""
        here, rng = Spot(now.loss, now.start), np.random.default_rng(done)
        if not now.convex:
            local = measure(self.sample, here.x, False, rng, min(self.sample.rows // ROWS_A_PIVOT, USUAL_RANK))
            if done and self.batch_size == self.problem.table.rows:
                here = leap(self.sample, here, local, 0, length // STEPS_A_SEARCH).spot
            elif now.all_rows:  # steps on batches only creep along the edge of a domain
                here = self._quick_leap(self.sample, here, local).spot
        elif self._affords_all_rows(done):
            (here, settled), local = self._to_the_optimum(here.x, rng)
            now = now._replace(whole=True, settled=settled)
        else:
            rank = max(length // STEPS_A_PIVOT, USUAL_RANK)
            (here, _), local = leaps(self.sample, here, self._quick_leap, rng, rank)
        sizes = self.sample.sizes(here.x)
        lengths = np.minimum(local.lengths, local.coordinates.reach(sizes) if now.convex else sizes)
        noise = local.spread / np.sqrt(BATCH_ROWS)
        return now._replace(
            start=here.x, loss=here.loss, coordinates=(*local.coordinates,), lengths=lengths, noise=noise
        )

    def _quick_leap(self, sample: Sample, here: Spot, local: Preconditioner) -> Leap:
        least = max(LEAST_GAIN * min(local.spread, abs(here.loss)), self.problem.precision * abs(here.loss))
        if self.validation or not sample.complete:
            # Each parameter can fit about one row's worth of the sample's own noise, which is no gain on other rows.
            least = max(least, local.spread * here.x.size / sample.rows)
        return leap(sample, here, local, least, QUICK_SEARCHES)

    def _affords_all_rows(self, done: int) -> bool:
        table = self.problem.table
        can_be_had = table.in_memory or self.problem.reduction != "other"
        return can_be_had and done * self.batch_size >= THOROUGH_AFTER * table.rows

    def _to_the_optimum(self, x: Array, rng: "np.random.Generator") -> tuple[Leap, Preconditioner]:
        """Unless that fits noise, which the validation data is there to prevent."""
        if not self.sample.complete:
            self.sample = Sample(self.problem, whole=True)
        here = spot_at(self.sample, x)
        found, local = leaps(self.sample, here, thorough_leap, rng, x.size)
        if self.validation and not self.validation.loss_at(found.spot.x) < self.saved.best_validated.loss:
            return Leap(here, settled=True), local
        return found, local

    def ending(self, run: Run, state: EpochState) -> Ending:
        now: Round | None = state.tuning
        if now is None:
            return finished(run)
        best = self._onto_bounds(lowest(*self._ends(state), Spot(now.loss, now.start)))
        x = raw(self.layers, self._arrays(best.x))
        run.saved.last = run.saved.last._replace(x=x)
        ending = finished(run)
        return Ending("stalled", UNSETTLED, x=x) if ending.status == "finished" and not now.settled else ending

    def _onto_bounds(self, here: Spot) -> Spot:
        sample = self.sample
        if not sample.bounds.any:
            return here
        pushed = sample.bounds.clip(here.x - PRESSED * np.maximum(np.abs(here.x), 1) * np.sign(sample.gradient(here.x)))
        return lowest(spot_at(sample, np.where(sample.bounds.touched(pushed), pushed, here.x)), here)
