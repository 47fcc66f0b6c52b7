"""The path of a run, in bounded memory."""

from functools import cached_property
from typing import Any

import numpy as np

from ..engine.core import Array
from ..tree import Layout
from .rules import Arrays

MAX_ENTRIES = 2**14
MAX_NUMBERS = 2**22


class History:
    """`loss[k]` and `x[k]` are those after `iterations[k]` steps. The first entry is the start, and the last the end.

    Past 16,384 entries, or 4 million numbers, only every second one is kept, then every fourth, and so on.
    """

    def __init__(self, layout: Layout, iterations: Array, loss: Array, *arrays: Array) -> None:
        self.iterations, self.loss, self._layout, self._arrays = iterations, loss, layout, arrays

    @cached_property
    def x(self) -> Any:
        """The points, each structured as the start. For a single number or array, they are stacked in one array."""
        if isinstance(self._layout.like, np.ndarray | np.generic):
            return self._arrays[0].astype(self._layout.like.dtype)
        return [self._layout.tree(x) for x in zip(*self._arrays, strict=True)]

    def __len__(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        return f"History({len(self)} entries of .iterations, .loss and .x)"


class Recorder:
    """Keeps every `stride`-th entry, and doubles the stride when it is full. An entry is (iterations, loss, *x)."""

    def __init__(self, size: int) -> None:
        self.room = max(min(MAX_ENTRIES, MAX_NUMBERS // size), 2)
        self.pieces: list[Arrays] = []
        self.seen, self.stride = 0, 1

    def add(self, entries: Arrays) -> None:
        first = -self.seen % self.stride
        if first < len(entries[0]):
            self.pieces.append(tuple([column[first :: self.stride].copy() for column in entries]))
        self.seen, self.last = self.seen + len(entries[0]), tuple([column[-1:] for column in entries])
        while self.seen > self.room * self.stride:
            self.pieces, self.stride = [tuple(column[::2].copy() for column in self._joined())], 2 * self.stride

    def _joined(self, *more: Arrays) -> Arrays:
        return tuple(map(np.concatenate, zip(*self.pieces, *more, strict=True)))

    def ranges(self) -> Arrays:
        """How far apart each parameter's extremes on the path are."""
        return tuple(np.ptp(x, 0) for x in self._joined(self.last)[2:])

    def history(self, layout: Layout, sign: int) -> History:
        iterations, loss, *x = self._joined(self.last) if (self.seen - 1) % self.stride else self._joined()
        return History(layout, iterations, sign * loss, *x)
