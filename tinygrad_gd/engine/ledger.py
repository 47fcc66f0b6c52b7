"""Small writes to a large array, noted down in place of being carried out.

An array in a graph never changes, so a write has to copy it, and filling n elements one by one would cost n copies. The
ledger keeps each written piece, and which piece each element is now in. A read goes straight to the pieces (compilers
call this store-to-load forwarding), and the array is put together only when all of it is needed. That takes nothing but
indexing, `stack` and `concatenate`, so gradients of any order and compiled code need to know nothing of it.

An element's `place` is its position in the flattened array.
"""

from itertools import groupby, pairwise
from typing import Any

import numpy as np

from .core import Array
from .dispatch import METHODS
from .mode import MODE
from .value import Value, frozen, is_leaf, wrap

FEW_WRITES = 4
"""Up to this many, a copy of the array for each costs less than sorting its elements by their pieces."""


def snapshot(value: Value) -> Value:
    """The same numbers and gradient in a new Value, so that neither shows a write to the other."""
    if is_leaf(value) or (value._guard and value._guard.is_behind()):
        return value.copy()
    return wrap(frozen(value), value._node if MODE.get().tracking else None)


class Ledger:
    """The writes to `original` so far. All were made in one `mode`, which is the one to read it in."""

    def __init__(self, original: Value) -> None:
        self.mode = MODE.get()
        self.pieces = [snapshot(original)]
        self.piece_at = np.zeros(original.size, np.intp)
        self.offset_at = np.zeros(original.size, np.intp)  # within the piece; in the original it is the place itself
        self.writes: list[tuple[Any, Array, Value]] = []

    def write(self, places: Array, piece: Value, index: Any = None) -> None:
        """`index`, if given, is a quicker way to the same places."""
        self._point_to(piece, places)
        self.writes.append((index, places, piece))

    def _point_to(self, piece: Value, places: Array) -> None:
        """NumPy broadcasts the offsets, and lets the last write to a place win, as it would for the numbers."""
        self.offset_at[places] = np.arange(piece.size).reshape(piece.shape) if piece.shape else 0
        self.piece_at[places] = len(self.pieces)
        self.pieces.append(piece)

    def read(self, places: Array) -> Value:
        """The elements at `places`, in that shape."""
        if not places.shape:
            number = self.piece_at[places]
            piece, offset = self.pieces[number], self.offset_at[places] if number else places
            return piece[np.unravel_index(offset, piece.shape)] if piece.shape else snapshot(piece)
        if not places.size:
            return wrap(np.empty(places.shape, self.pieces[0].dtype))
        numbers = self.piece_at[places]
        offsets = np.where(numbers == 0, places, self.offset_at[places])
        if (numbers == numbers.flat[0]).all():
            return snapshot(_elements(self.pieces[numbers.flat[0]], offsets))
        joined = _shaped(self._joined(numbers.ravel(), offsets.ravel()), places.shape)
        self._point_to(joined, places)  # a window that moves on by one element is then made of two pieces
        return snapshot(joined)

    def whole(self) -> Value:
        array = self.pieces[0]
        if len(self.writes) > FEW_WRITES:
            return self.read(np.arange(array.size).reshape(array.shape))
        for index, places, piece in self.writes:
            index = np.unravel_index(places, array.shape) if index is None else index
            array = METHODS[Value.__setitem__](array, index, piece)
        return array

    def _joined(self, numbers: Array, offsets: Array) -> Array:
        """A vector with the element at each of `offsets` in the piece of that number."""
        order = np.argsort(numbers, stable=True)
        numbers, offsets = numbers[order], offsets[order]
        starts = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()
        parts = [self._part(numbers[start], offsets[start:stop]) for start, stop in pairwise(starts)]
        vectors: list[Array] = []
        for ndim, run in groupby(parts, lambda part: part.ndim):
            alike = list(run)
            vectors += alike if ndim else [np.stack(alike)]
        joined = np.concatenate(vectors) if len(vectors) > 1 else vectors[0]
        return joined if _counts_up(order) else joined[np.argsort(order)]

    def _part(self, number: int, offsets: Array) -> Array:
        """A single number stays one, so that many can be stacked at once."""
        piece = self.pieces[number]
        return piece if not piece.shape and len(offsets) == 1 else _elements(piece, offsets)


def _elements(piece: Array, offsets: Array) -> Array:
    """`piece.ravel()[offsets]`, but at a cost that does not grow with the rest of the piece, forward or backward."""
    if not piece.shape:
        return np.broadcast_to(piece, offsets.shape)
    if _counts_up(offsets.ravel()):
        if offsets.size == piece.size:
            return _shaped(piece, offsets.shape)
        if piece.ndim == 1:
            return _shaped(piece[offsets.flat[0] : offsets.flat[-1] + 1], offsets.shape)
    return piece[np.unravel_index(offsets, piece.shape)]


def _counts_up(vector: Array) -> bool:
    return bool((vector[1:] - vector[:-1] == 1).all())


def _shaped(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else array.reshape(shape)
