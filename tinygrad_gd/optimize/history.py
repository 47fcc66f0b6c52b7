"""The path of a run, in bounded memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from .parameters import Parameters
from .rules import Arrays

MAX_ENTRIES = 2**14
MAX_NUMBERS = 2**22
MAX_DRAWN = 2
"""The path of this many parameters can be drawn, so their steps within an epoch are worth keeping."""


def _compact(rows: Array) -> Array:
    """An array of these rows that keeps no others alive."""
    rows = np.asarray(rows)
    return rows if rows.base is None or rows.base.size == rows.size else rows.copy()


class PathLog:
    """Keeps every `stride`-th entry, and doubles the stride when it is full. An entry is (iterations, loss, *x)."""

    def __init__(self, size: int) -> None:
        self.room = max(min(MAX_ENTRIES, MAX_NUMBERS // size), 2)
        self.pieces: list[Arrays] = []
        self.seen, self.stride = 0, 1
        self.wants_steps = size <= MAX_DRAWN
        self.steps: list[Arrays] = []

    def add(self, entries: Arrays) -> None:
        self._keep(entries, -self.seen % self.stride, self.stride)
        self.seen, self.last = self.seen + len(entries[0]), tuple([np.asarray(column[-1:]) for column in entries])
        while self.seen > self.room * self.stride:
            self._thin_out()

    def _keep(self, entries: Arrays, first: int, stride: int) -> None:
        if first < len(entries[0]):
            self.pieces.append(tuple([_compact(column[first::stride]) for column in entries]))

    def _thin_out(self) -> None:
        """Piece by piece, since joining them would copy all that is dropped too."""
        pieces, self.pieces, count = self.pieces, [], 0
        for piece in pieces:
            self._keep(piece, count % 2, 2)
            count += len(piece[0])
        self.stride *= 2

    def add_steps(self, done: int, points: Sequence[Array]) -> None:
        """The points after each step from number `done` + 1 on. Thinning would hide their noise, so the first stay."""
        if points and done < MAX_ENTRIES:
            kept = [column[: MAX_ENTRIES - done].copy() for column in points]
            self.steps.append((done + 1 + np.arange(len(kept[0])), *kept))

    def _joined(self, *more: Arrays) -> Arrays:
        return tuple(map(np.concatenate, zip(*self.pieces, *more, strict=True)))

    def entries(self) -> Arrays:
        """Those that were kept, and the last."""
        return self._joined(self.last) if (self.seen - 1) % self.stride else self._joined()


class Trail(NamedTuple):
    """Row `k` of `points` holds all the parameters, flattened, after `iterations[k]` steps."""

    iterations: Array
    points: Array


class History:
    """`loss[k]` and `x[k]` are those after `iterations[k]` steps. The first entry is the start, and the last the end.

    Past 16,384 entries, or 4 million numbers, only every second one is kept, then every fourth, and so on.
    """

    def __init__(
        self, parameters: Parameters, iterations: Array, loss: Array, *arrays: Array, steps: Sequence[Arrays] = ()
    ) -> None:
        self.iterations, self.loss, self._parameters, self._arrays = iterations, loss, parameters, arrays
        self._steps = list(steps)

    @cached_property
    def x(self) -> Any:
        """The points, each structured as the start. For a single number or array, they are stacked in one array."""
        like = self._parameters.layout.like
        if isinstance(like, np.ndarray | np.generic):
            return self._arrays[0].astype(like.dtype)
        return [self._parameters.tree(x) for x in zip(*self._arrays, strict=True)]

    @cached_property
    def path(self) -> Trail:
        """Every point that is known: those of `x`, and for one or two parameters the first 16,384 steps on batches."""
        pieces = [(self.iterations, *self._arrays), *self._steps]
        iterations, *arrays = map(np.concatenate, zip(*pieces, strict=True))
        points = np.hstack([array.reshape(len(iterations), -1) for array in arrays], dtype=float)
        iterations, firsts = np.unique(iterations, return_index=True)
        return Trail(iterations, points[firsts])

    def __len__(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        return f"History({len(self)} entries of .iterations, .loss and .x)"
