"""Steps on batches with no learning rate: Adam along the Hessian's eigenvectors, held back by their curvature.

Where the loss curves, a step is a share of Newton's, so the data's units do not matter. Where it does not, a step is a
share of the parameters' own size, or of the way to a convex loss's minimum if that is longer. The run goes in ever
longer rounds. After each, a sample of the rows gives the curvature anew and says whether those shares should grow or
shrink.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.scan import Scan
from ..engine.core import Array
from .curvature import finite
from .data import Columns, cut, row_count
from .problem import Problem, penalty
from .rules import Arrays, Moments, Momentum, update
from .run import Ending, Run
from .stochastic import State, unmoved

WHOLE_HESSIAN = 128
"""With more parameters than this, each is scaled on its own."""
NEWTON_SHARE, SIZE_SHARE = 0.3, 0.05
"""The two shares at the start. Both are multiplied by a round's `gain`."""


class Round(NamedTuple):
    until: int
    gain: float
    start: Arrays
    loss: float
    noise: float
    """How much the loss differs from batch to batch."""
    fixed: Arrays


class SelfTuned:
    def __init__(self, problem: Problem, batch_size: int) -> None:
        self.problem, self.batch_size, self.sample = problem, batch_size, problem.restricted(problem.table.sample)
        layout, objective, rows = problem.layout, problem.objective, problem.table.rows
        self.first, count, summed = layout.arrays, len(layout.arrays), problem.kind == "sum"
        with_penalty = summed and problem.has_penalty()

        def step(state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
            x, (lag, *memory), (basis, damping, keep, *columns) = state[:count], state[count:], fixed
            batch, size = cut(columns, feed[0]), len(feed[0])
            loss, gradient = objective.flat_gradient(x, *batch)
            if with_penalty:  # a batch holds its share of a sum, so it must hold only that share of the penalty
                gradient = gradient - (1 - size / rows) * penalty(objective.flat_gradient, (x,), batch)[1]
            if size < batch_size and not summed:
                gradient = gradient * (size / batch_size)
            along = gradient @ basis if basis.ndim == 2 else gradient * basis
            direction, *memory = Moments(beta2=0.99, eps=damping)(along, *memory)
            move = basis @ direction if basis.ndim == 2 else basis * direction
            x = update(Momentum(), x, layout.split(move), (), 1.0)[0]
            # x + lag is the recent average of x, in which the batches' noise has cancelled.
            return (*x, keep * (lag + move), *memory), (loss,), ~(abs(loss) < np.inf)

        self.scan = Scan(step, problem.backend, objective.function, problem.taken)

    def __call__(self, state: State, done: int, pile: Columns, rows: Array, left: float) -> tuple[State, Array, bool]:
        if state.tuning is None or done >= state.tuning.until:
            state = self._next_round(state, done)
        now: Round = state.tuning
        arrays, (losses,), _, stopped = self.scan(
            state.arrays, (rows,), now.fixed + pile, min(len(rows), now.until - done), left
        )
        state = state._replace(arrays=arrays)
        if stopped:
            state, losses[-1] = self._next_round(state, done + len(losses), failed=True), now.loss
        return state, losses, False

    def _next_round(self, state: State, done: int, failed: bool = False) -> State:
        layout, last, count = self.problem.layout, state.tuning, len(self.first)
        x, gain = state.arrays[:count], 1.0
        loss, lag = self.sample.loss(x), state.arrays[count] if last else np.zeros(layout.size)
        if last and (failed or not -np.inf < loss <= last.loss + last.noise):  # undo the round
            x, loss, gain, lag = last.start, last.loss, last.gain / 4, np.zeros(layout.size)
        elif last:
            gain = min(last.gain * (1.3 if loss < last.loss else 0.4), 10)
        vector, scale = layout.vector(x), layout.vector(tuple(map(_size, x, layout.arrays)))
        values, vectors, noise = self._curvature(vector, scale, np.random.default_rng(done))
        reach, share = gain * SIZE_SHARE, min(gain * NEWTON_SHARE, 1)
        values = np.maximum(values, 1e-14 * values.max())
        if vectors is None:
            basis = reach * scale
        else:
            directions = scale[:, None] * vectors
            reach = reach * self._distances(vector, loss, directions, values)
            basis = reach * directions
        damping = reach**2 * values / share + 1e-300
        length = 16 + int(0.3 * done)
        tuning = Round(done + length, gain, x, loss, noise, (basis, damping, np.float64(1 - 3 / length)))
        return state._replace(arrays=(*x, lag, *Moments().start(vector)), tuning=tuning)

    def _distances(self, x: Array, loss: float, directions: Array, values: Array) -> Array:
        """How far the minimum is along each direction, but at least 1: a start says little of the answer's size."""

        def convex(point: Array) -> bool:
            if not np.isfinite(self.sample.loss_at(point)):
                return False
            bends = np.linalg.eigvalsh(finite(directions.T @ self.sample.hessian(point) @ directions))
            return bool(bends[0] >= -1e-12 * bends[-1])

        if not convex(x):  # long steps would tend to end on a plateau
            return 1
        slopes = self.sample.slope(x)[1] @ directions
        step = finite(slopes / values) * self._share_of_sample()
        # A parabola's step gains half of what its slope promises. One that gains much less went too far to be trusted.
        while np.abs(step).max() > 1 and not self.sample.loss_at(x - directions @ step) < loss - 0.4 * slopes @ step:
            step = step / 4
        far = np.abs(step).max() > 1 and all(convex(x + side * directions @ step) for side in (-1, 1))
        return np.maximum(np.abs(step), 1) if far else 1

    def _share_of_sample(self) -> float:
        """What turns the sample's loss into that of one batch."""
        rows = self.sample.table.rows
        return min(max(self.batch_size, 2), rows) / rows if self.problem.kind == "sum" else 1

    def _curvature(self, x: Array, scale: Array, rng: Any) -> tuple[Array, Array, float]:
        """One batch's curvature in units of `scale`, as eigenvalues and eigenvectors, and the noise in its loss."""
        whole, sample = x.size <= WHOLE_HESSIAN, self.sample.table.columns
        size = min(max(self.batch_size, 2), row_count(sample))
        draws = rng.integers(row_count(sample), size=(2 * x.size + 16 if whole else 16, size))
        losses, slopes = map(
            np.array, zip(*[self.sample.on("slope", cut(sample, rows), x) for rows in draws], strict=True)
        )
        # How the gradient varies between batches mirrors the curvature, even where a kink hides that from the Hessian.
        noise = float(finite(losses).std())
        spread = finite((slopes - slopes.mean(0)) * scale / np.sqrt(noise * len(draws)))
        if not whole:
            return (spread**2).sum(0), None, noise
        share = self._share_of_sample()
        values, vectors = np.linalg.eigh(finite(share * self.sample.hessian(x) * scale * scale[:, None]))
        values, vectors = np.linalg.eigh(vectors * np.abs(values) @ vectors.T + spread.T @ spread)
        return values, vectors, noise / share

    def ending(self, run: Run, blew_up: bool) -> Ending | None:
        if run.state is None:
            return None
        layout, last = self.problem.layout, run.saved.last
        average = layout.rounded(layout.split(layout.vector(last.x) + run.state.arrays[len(last.x)]))
        x = self.sample.lowest([average, last.x, run.state.tuning.start])[1]
        run.saved.last = last._replace(x=x)
        return unmoved(self.problem, x)


def _size(x: Array, start: Array) -> Array:
    """How large each element is: as large as it is or was, and in a large array as large as its fellows."""
    size = np.maximum(np.abs(x), np.where(start, np.abs(start), 1))
    return np.maximum(size, size.mean()) if x.ndim > 1 or x.size > 12 else size
