"""Steps on batches with no learning rate: Adam along the Hessian's eigenvectors, held back by their curvature.

Where the loss curves, a step is a share of Newton's, so the data's units do not matter. Where it does not, a step is a
share of the parameters' own size, or of the way to a convex loss's minimum if that is longer. The run goes in ever
longer rounds. After each, a sample of the rows gives the curvature anew and says whether those shares should grow or
shrink.
"""

from typing import Any, NamedTuple

import numpy as np

from ...engine.core import Array
from ..curvature import RESOLUTION
from ..data import Columns, cut, row_count
from ..loop import Ending, Run
from ..parts import penalty
from ..rules import Arrays, Moments, Momentum, update
from .descent import finished
from .stochastic import Epochs, EpochState

WHOLE_HESSIAN = 128
"""With more parameters than this, each is scaled on its own."""
NEWTON_SHARE, SIZE_SHARE = 0.3, 0.05
"""The two shares at the start. Both are multiplied by a round's `gain`."""
AFTER_A_FALL, AFTER_A_PAUSE, AFTER_A_RISE, MOST_GAIN = 1.3, 0.4, 0.25, 10
"""What a round's effect on the loss multiplies the gain by, and the limit of that."""
SHORTEST_ROUND, ROUND_GROWTH = 16, 0.3
"""A round is this many steps, and this share of all the steps before it."""
NEAR_A_BOUND = 0.01
"""Of an element's size. Such a one moves on its own, because clipping a step along an eigenvector would mislead."""


class Round(NamedTuple):
    until: int
    gain: float
    start: Arrays
    loss: float
    noise: float
    """How much the loss differs from batch to batch."""
    fixed: Arrays
    """The basis of the steps, Adam's damping along it, and the decay of the running average."""


def _finite(array: Array) -> Array:
    """What cannot be measured is left out. That costs only speed, since each round is judged by its loss."""
    return np.where(np.isfinite(array), array, 0)


def _size(x: Array, start: Array) -> Array:
    """How large each element is: as large as it is or was, and in a large array as large as its fellows."""
    size = np.maximum(np.abs(x), np.where(start, np.abs(start), 1))
    return np.maximum(size, size.mean()) if x.ndim > 1 or x.size > 12 else size


class PreconditionedAdam(Epochs):
    def start(self, run: Run, stored: dict[str, Any] | None) -> EpochState:
        state = super().start(run, stored)
        return state._replace(tuning=Round(**state.tuning)) if state.tuning else state

    def prepare(self) -> Arrays:
        problem = self.problem
        self.parameters, self.sample = problem.parameters, problem.restricted(problem.table.sample)
        self.summed = problem.reduction == "sum"
        self.with_penalty = self.summed and problem.has_penalty()
        self.scan = problem.scan(self._one_step)
        return self.parameters.layout.arrays

    def _batch_gradient(self, x: Arrays, batch: Columns, size: int) -> Arrays:
        flat_gradient = self.problem.derivatives.flat_gradient
        loss, gradient = flat_gradient(x, *batch)
        if self.with_penalty:  # a batch holds its share of a sum, so it must hold only that share of the penalty
            gradient = gradient - (1 - size / self.problem.table.rows) * penalty(flat_gradient, (x,), batch)[1]
        if size < self.batch_size and not self.summed:
            gradient = gradient * (size / self.batch_size)
        return loss, gradient

    def _one_step(self, state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
        parameters, (basis, damping, keep, *columns) = self.parameters, fixed
        old, (lag, *memory) = state[: self.count], state[self.count :]
        loss, gradient = self._batch_gradient(old, cut(columns, feed[0]), len(feed[0]))
        along = gradient @ basis if basis.ndim == 2 else gradient * basis
        direction, *memory = Moments(beta2=0.99, eps=damping)(along, *memory)
        move = basis @ direction if basis.ndim == 2 else basis * direction
        x = update(Momentum(), old, parameters.changes(move), (), 1.0)[0]
        if parameters.bounds.any:
            x = parameters.projected(x)
            move = parameters.vector(old) - parameters.vector(x)
        # x + lag is the recent average of x, in which the batches' noise has cancelled.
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

    def _judged(self, state: EpochState, failed: bool) -> tuple[Arrays, float, float, Array]:
        """The point to go on from, with its loss, gain and lag. A round that made things worse is undone."""
        x, last, no_lag = state.arrays[: self.count], state.tuning, np.zeros(self.parameters.size)
        loss = np.nan if failed else self.sample.loss(x)
        if last is None:
            return x, loss, 1.0, no_lag
        if not -np.inf < loss <= last.loss + last.noise:
            return last.start, last.loss, last.gain * AFTER_A_RISE, no_lag
        gain = last.gain * (AFTER_A_FALL if loss < last.loss else AFTER_A_PAUSE)
        return x, loss, min(gain, MOST_GAIN), state.arrays[self.count]

    def _next_round(self, state: EpochState, done: int, failed: bool = False) -> EpochState:
        parameters = self.parameters
        x, loss, gain, lag = self._judged(state, failed)
        vector, scale = parameters.point(x), parameters.point(tuple(map(_size, x, parameters.layout.arrays)))
        values, vectors, noise = self._curvature(vector, scale, np.random.default_rng(done))
        reach, share = gain * SIZE_SHARE, min(gain * NEWTON_SHARE, 1)
        values = np.maximum(values, RESOLUTION * values.max())
        if vectors is None:
            basis = reach * scale
        else:
            directions = scale[:, None] * vectors
            reach = reach * self._distances(vector, loss, directions, values)
            basis = reach * directions
        damping = reach**2 * values / share + 1e-300
        length = SHORTEST_ROUND + int(ROUND_GROWTH * done)
        tuning = Round(done + length, gain, x, loss, noise, (basis, damping, np.float64(1 - 3 / length)))
        return state._replace(arrays=(*x, lag, *Moments().start(vector)), tuning=tuning)

    def _hessian(self, x: Array) -> Array:
        return _finite(self.sample.hessian(x, np.ones(x.size, bool)).matrix)

    def _distances(self, x: Array, loss: float, directions: Array, values: Array) -> Array:
        """How far the minimum is along each direction, but at least 1: a start says little of the answer's size."""
        sample, clip = self.sample, self.sample.bounds.clip

        def convex(point: Array) -> bool:
            if not np.isfinite(sample.loss_at(point)):
                return False
            bends = np.linalg.eigvalsh(_finite(directions.T @ self._hessian(point) @ directions))
            return bool(bends[0] >= -1e-12 * bends[-1])

        if not convex(x):  # long steps would tend to end on a plateau
            return 1
        gradient = sample.slope(x)[1]
        slopes = (gradient * sample.bounds.free(x, gradient)) @ directions
        step = _finite(slopes / values) * self._share_of_sample()
        # A parabola's step gains half of what its slope promises. One that gains much less went too far to be trusted.
        while np.abs(step).max() > 1 and not sample.loss_at(clip(x - directions @ step)) < loss - 0.4 * slopes @ step:
            step = step / 4
        far = np.abs(step).max() > 1 and all(convex(clip(x + side * directions @ step)) for side in (-1, 1))
        return np.maximum(np.abs(step), 1) if far else 1

    def _share_of_sample(self) -> float:
        """What turns the sample's loss into that of one batch."""
        rows = self.sample.table.rows
        return min(max(self.batch_size, 2), rows) / rows if self.summed else 1

    def _near_a_bound(self, x: Array, scale: Array) -> Array:
        bounds = self.parameters.bounds
        return np.minimum(x - bounds.low, bounds.high - x) <= NEAR_A_BOUND * scale

    def _curvature(self, x: Array, scale: Array, rng: Any) -> tuple[Array, Array, float]:
        """One batch's curvature in units of `scale`, as eigenvalues and eigenvectors, and the noise in its loss."""
        whole, sample = x.size <= WHOLE_HESSIAN, self.sample.table.columns
        size = min(max(self.batch_size, 2), row_count(sample))
        draws = rng.integers(row_count(sample), size=(2 * x.size + 16 if whole else 16, size))
        found = [self.sample.on("slope", cut(sample, rows), x) for rows in draws]
        losses, slopes = map(np.array, zip(*found, strict=True))
        # How the gradient varies between batches mirrors the curvature, even where a kink hides that from the Hessian.
        noise = float(_finite(losses).std())
        spread = _finite((slopes - slopes.mean(0)) * scale / np.sqrt(noise * len(draws)))
        if not whole:
            return (spread**2).sum(0), None, noise
        share = self._share_of_sample()
        values, vectors = np.linalg.eigh(_finite(share * self._hessian(x) * scale * scale[:, None]))
        matrix = vectors * np.abs(values) @ vectors.T + spread.T @ spread
        inside = ~self._near_a_bound(x, scale)
        values, vectors = np.linalg.eigh(matrix * ((inside & inside[:, None]) | np.eye(x.size, dtype=bool)))
        return values, vectors, noise / share

    def ending(self, run: Run, state: EpochState) -> Ending:
        if state.tuning is not None:
            parameters, last = self.parameters, run.saved.last
            average = parameters.bounds.clip(parameters.point(last.x) + state.arrays[self.count])
            points = [parameters.layout.rounded(parameters.arrays(self._onto_bounds(average)))]
            run.saved.last = last._replace(x=self.sample.lowest([*points, last.x, state.tuning.start])[1])
        return finished(run)

    def _onto_bounds(self, x: Array) -> Array:
        """The batches' noise keeps an element just off a bound that all the rows together press it against."""
        bounds = self.parameters.bounds
        if not bounds.any:
            return x
        push = NEAR_A_BOUND * np.maximum(np.abs(x), 1) * np.sign(self.sample.slope(x)[1])
        pushed = bounds.clip(x - push)
        snapped = np.where(bounds.touched(pushed), pushed, x)
        return min(snapped, x, key=self.sample.loss_at)
