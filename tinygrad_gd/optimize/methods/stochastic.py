"""Gradient descent on a batch of rows at each step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...engine.core import Array
from ..data import Columns, cut
from ..diagnosis import advice
from ..loop import Advance, Ending, Run
from ..rules import Arrays, Rate, Rule, update
from .descent import ceiling, finished, rate_feed


class EpochState(NamedTuple):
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


class Epochs(ABC):
    """Uses every row once an epoch. A run that is resumed within one shuffles it as before, and skips what is done."""

    def __init__(self, batch_size: int, seed: Any) -> None:
        self.batch_size = batch_size
        self.rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))
        self.blew_up = False

    @abstractmethod
    def prepare(self) -> Arrays:
        """Get ready for steps, and return the first `arrays`."""

    @abstractmethod
    def take(self, state: EpochState, done: int, pile: Columns, rows: Array, left: float) -> tuple[EpochState, Array]:
        """Take some of the steps in `rows`, and return the new state and their losses."""

    @abstractmethod
    def ending(self, run: Run, state: EpochState) -> Ending: ...

    def start(self, run: Run, stored: dict[str, Any] | None) -> EpochState:
        self.problem, self.count = run.problem, len(run.problem.parameters.layout.arrays)
        first = EpochState(self.prepare(), self.rng.bit_generator.state)
        state = EpochState(**stored) if stored else first
        self._shuffle(state)
        return state

    def _shuffle(self, state: EpochState) -> None:
        self.rng.bit_generator.state = state.shuffler
        self.piles: Iterator[tuple[Columns, Array]] = self.problem.table.batches(self.rng, self.batch_size)
        self.dealt = 0  # the batches in this epoch's piles so far

    def step(self, run: Run, state: EpochState) -> Advance | Ending:
        if self.blew_up:
            return self._end_epoch(run, state) if state.steps else self.ending(run, state)
        while state.steps >= self.dealt:
            following = next(self.piles, None)
            if following is None:
                return self._end_epoch(run, state)
            self.pile, self.batches = following
            self.dealt += len(self.batches)
        size = self.batches.shape[1]
        left = (run.total - run.saved.last.entry) * -(-self.problem.table.rows // size) - state.steps
        waiting = self.batches[state.steps - self.dealt :][: run.stretch(len(self.batches))]
        state, losses = self.take(state, run.iterations, self.pile, waiting, left)
        # Added up in order, so that the sum does not depend on how many steps were taken at once.
        total = np.concatenate(([state.total], losses * size)).cumsum()[-1]
        run.saved.newest = self.latest(state)
        steps, rows = state.steps + len(losses), state.rows + len(losses) * size
        return Advance(EpochState(state.arrays, state.shuffler, state.tuning, steps, rows, total), len(losses))

    def latest(self, state: EpochState) -> Arrays:
        """The parameters after the last step."""
        return state.arrays[: self.count]

    def point(self, state: EpochState) -> Arrays:
        """The parameters that the history, the callback and the validation data are shown."""
        return self.latest(state)

    def _end_epoch(self, run: Run, state: EpochState) -> Advance:
        x = self.point(state)
        # The batches' losses give an epoch's for nothing, but only if they are on the scale of the whole.
        from_batches = self.blew_up or self.problem.reduction == "mean"
        loss = state.total / state.rows if from_batches else run.problem.loss(x)
        state = EpochState(state.arrays, self.rng.bit_generator.state, state.tuning)
        self._shuffle(state)
        return Advance(state, 0, np.array([loss]), [leaf[None] for leaf in x])


class StochasticDescent(Epochs):
    """Steps by a rule and a rate that the user chose."""

    def __init__(self, rule: Rule, lr: Rate, batch_size: int, seed: Any) -> None:
        super().__init__(batch_size, seed)
        self.rule, self.lr = rule, lr

    def start(self, run: Run, stored: dict[str, Any] | None) -> EpochState:
        self.log = run.saved.log
        return super().start(run, stored)

    def prepare(self) -> Arrays:
        problem, start = self.problem, self.problem.parameters.layout.arrays
        loss, *gradients = problem.derivatives.gradients(start, *problem.table.sample)
        most = abs(float(loss)) * problem.table.rows / self.batch_size  # one batch may hold nearly all of the loss
        self.ceiling = ceiling(self.rule, most, self.lr, tuple(gradients))
        self.scan = problem.scan(self._one_step)
        return *start, *[each for x in start for each in self.rule.start(x)]

    def _one_step(self, state: Arrays, feed: Arrays, columns: Arrays) -> tuple[Arrays, Arrays, Any]:
        x, memory = state[: self.count], state[self.count :]
        loss, *gradients = self.problem.derivatives.gradients(x, *cut(columns, feed[0]))
        x, memory = update(self.rule, x, tuple(gradients), memory, feed[1] if feed[1:] else self.lr)
        x = self.problem.parameters.projected(x)
        logged = (loss, *x) if self.log.wants_steps else (loss,)
        return (*x, *memory), logged, ~((loss < self.ceiling) & (loss > -np.inf))

    def take(self, state: EpochState, done: int, pile: Columns, rows: Array, left: float) -> tuple[EpochState, Array]:
        feeds, count = rate_feed(self.lr, done, len(rows))
        arrays, (losses, *points), _, self.blew_up = self.scan(state.arrays, (rows, *feeds), pile, count, left)
        self.log.add_steps(done, points)
        return state._replace(arrays=arrays), losses

    def ending(self, run: Run, state: EpochState) -> Ending:
        if self.blew_up or advice.has_risen(run, noisy=True):
            return advice.diverged(run, self.lr, advice.starting_rate(self.problem, self.rule, self.batch_size))
        return advice.stood_still(run, self.rule, self.lr, self.batch_size) or finished(run)
