"""The path of a run, in bounded memory."""

from functools import cached_property
from typing import Any

import numpy as np

from ..engine.core import Array
from .parameters import Parameters
from .rules import Arrays

MAX_ENTRIES = 2**14
MAX_NUMBERS = 2**22


class PathLog:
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

    def entries(self) -> Arrays:
        """Those that were kept, and the last."""
        return self._joined(self.last) if (self.seen - 1) % self.stride else self._joined()


class History:
    """`loss[k]` and `x[k]` are those after `iterations[k]` steps. The first entry is the start, and the last the end.

    Past 16,384 entries, or 4 million numbers, only every second one is kept, then every fourth, and so on.
    """

    def __init__(self, parameters: Parameters, iterations: Array, loss: Array, *arrays: Array) -> None:
        self.iterations, self.loss, self._parameters, self._arrays = iterations, loss, parameters, arrays

    @cached_property
    def x(self) -> Any:
        """The points, each structured as the start. For a single number or array, they are stacked in one array."""
        like = self._parameters.layout.like
        if isinstance(like, np.ndarray | np.generic):
            return self._arrays[0].astype(like.dtype)
        return [self._parameters.tree(x) for x in zip(*self._arrays, strict=True)]

    def __len__(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        return f"History({len(self)} entries of .iterations, .loss and .x)"
