"""Steps on batches with no learning rate: Adam along the Hessian's eigenvectors, held back by their curvature.

Where the loss curves, a step is a share of Newton's, so the data's units do not matter. Where it does not, a step is a
share of the parameters' own size. The run goes in ever longer rounds. After each, a sample of the rows gives the
curvature anew and says whether those shares should grow or shrink.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.scan import Scan
from ..engine.op import Array
from ..engine.value import constant
from .curvature import finite
from .data import Columns, cut, row_count
from .problem import Problem, penalty
from .rules import Arrays, Moments
from .run import Ending, Run
from .stochastic import State

WHOLE_HESSIAN = 128
"""With more parameters than this, each is scaled on its own."""
NEWTON_SHARE, SIZE_SHARE = 0.3, 0.05
GROW, SHRINK, ROUND, CAP = 1.3, 0.4, 1.3, 3


class Round(NamedTuple):
    until: int
    gain: float
    start: Array
    loss: float
    noise: float
    """How much the loss differs from batch to batch."""
    basis: Array
    damping: Array


class SelfTuned:
    def __init__(self, problem: Problem, batch_size: int) -> None:
        self.problem, self.batch_size, self.sample = problem, batch_size, problem.sampled()
        layout, objective, rows = problem.layout, problem.objective, problem.table.rows
        self.first, count, summed = layout.start, len(layout.start), problem.kind == "sum"
        with_penalty = summed and problem.has_penalty()

        def step(state: Arrays, feed: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays, Any]:
            x, (basis, damping, *columns), size = state[:count], fixed, len(feed[0])
            batch = cut(columns, feed[0])
            loss, gradient = objective.flat_gradient(x, *batch)
            if with_penalty:  # a batch holds its share of a sum, so it must hold only that share of the penalty
                gradient = gradient - (1 - size / rows) * penalty(objective.flat_gradient, (x,), batch)[1]
            if size < batch_size and not summed:
                gradient = gradient * (size / batch_size)
            along = gradient @ basis if basis.ndim == 2 else gradient * basis
            direction, *memory = Moments(beta2=0.99, eps=damping)(along, *state[count:])
            moves = layout.split(basis @ direction if basis.ndim == 2 else basis * direction)
            x = tuple([(a - b).astype(a.dtype) if a.dtype != b.dtype else a - b for a, b in zip(x, moves, strict=True)])
            return (*x, *memory), (loss,), ~(abs(loss) < np.inf)

        self.scan = Scan(step, problem.backend, reads=objective.function)

    def __call__(self, state: State, done: int, pile: Columns, rows: Array, left: float) -> tuple[State, Array, bool]:
        if state.tuning is None or done >= state.tuning.until:
            state = self._next_round(state, done)
        now: Round = state.tuning
        fixed = (constant(now.basis), constant(now.damping), *pile)
        arrays, (losses,), _, stopped = self.scan(state.arrays, (rows,), fixed, min(len(rows), now.until - done), left)
        state = state._replace(arrays=arrays)
        if stopped:
            state, losses[-1] = self._next_round(state, done + len(losses), failed=True), now.loss
        return state, losses, False

    def _judged(self, x: Arrays, last: Round) -> tuple[Array, float, bool]:
        """The point to go on from, its loss on the sample, and whether the round was undone."""
        loss = self.sample.loss(x)
        if -np.inf < loss <= last.loss + last.noise:
            return self.problem.layout.vector(x), loss, False
        return last.start, last.loss, True

    def _next_round(self, state: State, done: int, failed: bool = False) -> State:
        layout, last = self.problem.layout, state.tuning
        x = state.arrays[: len(layout.start)]
        if last is None:
            vector, loss, gain = layout.vector(x), self.sample.loss(x), 1.0
        else:
            vector, loss, undone = self._judged(x, last)
            gain = min(last.gain * (0.25 if undone or failed else GROW if loss < last.loss else SHRINK), CAP)
        x = layout.rounded(layout.split(vector))
        scale = layout.vector(tuple(map(_size, x, layout.start)))
        values, vectors, noise = self._curvature(vector, scale, np.random.default_rng([state.seed, done, 1]))
        reach = gain * SIZE_SHARE
        basis = reach * (scale if vectors is None else scale[:, None] * vectors)
        damping = reach**2 * np.maximum(values, 1e-14 * values.max()) / (gain * NEWTON_SHARE) + 1e-300
        tuning = Round(int(done * ROUND) + 16, gain, vector, loss, noise, basis, damping)
        return state._replace(arrays=(*x, *Moments().start(vector)), tuning=tuning)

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
        share = size / row_count(sample) if self.problem.kind == "sum" else 1
        values, vectors = np.linalg.eigh(finite(share * self.sample.hessian(x) * scale * scale[:, None]))
        values, vectors = np.linalg.eigh(vectors * np.abs(values) @ vectors.T + spread.T @ spread)
        return values, vectors, noise / share

    def ending(self, run: Run, blew_up: bool) -> Ending | None:
        last, layout = run.saved.last, self.problem.layout
        if run.state is None:
            return None
        vector, _, undone = self._judged(last.x, run.state.tuning)
        if undone:
            run.saved.last = last._replace(x=layout.rounded(layout.split(vector)))
        if not self.sample.slope(vector)[1].any() and np.array_equal(vector, layout.vector(layout.start)):
            return Ending("stalled", "The gradient is zero at the start, so nothing moved: try another start.")
        return None


def _size(x: Array, start: Array) -> Array:
    """How large each element is: as large as it is or was, and in a large array as large as its fellows."""
    size = np.maximum(np.abs(x), np.where(start, np.abs(start), 1))
    return np.maximum(size, size.mean()) if x.ndim > 1 or x.size > 12 else size
