"""What kernels are made of: "for each point of these dimensions, target[...] = formula(operands[...])"."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops.indexing import Slot
from ..program import Var
from .formulas import Formula

Shape = tuple[int, ...]

START = {"add": 0.0, "max": -np.inf, "min": np.inf, "all": True, "any": False}
"""What each kind of reduction starts from."""


class Buffer:
    """Contiguous memory. One that holds a single number is kept in a register."""

    def __init__(self, shape: Shape, dtype: Any, var: Var | None = None) -> None:
        self.shape, self.size, self.dtype, self.var = shape, math.prod(shape), np.dtype(dtype), var
        self.writers: list[Statement] = []
        self.in_pieces = True
        """No element is written twice."""
        self.pieces: dict[Access, Statement] = {}
        """The writers, by their targets."""


class Access(NamedTuple):
    """The element at `offset + strides · point`, moved on by `stride * index[point]` for each of `lookups`."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0
    lookups: tuple[tuple["Access", int], ...] = ()

    def arranged(self, shape: Shape, axes: Sequence[int | None]) -> "Access":
        """Seen from `shape`, whose dimensions run along these axes of ours, or along none."""
        strides = tuple(map(self._stride, axes))
        lookups = tuple((index.arranged(shape, axes), stride) for index, stride in self.lookups)
        return Access(self.buffer, shape, strides, self.offset, lookups)

    def _stride(self, axis: int | None) -> int:
        return 0 if axis is None or self.shape[axis] == 1 else self.strides[axis]

    def broadcast(self, shape: Shape) -> "Access":
        if not shape:
            return self
        return self.arranged(
            shape, [axis if axis >= 0 else None for axis in range(len(self.shape) - len(shape), len(self.shape))]
        )

    def merged(self) -> "Access":
        """With the last two dimensions as one. That is right only if they `adjoin`."""
        shape, strides = (*self.shape[:-2], self.shape[-2] * self.shape[-1]), (*self.strides[:-2], self.strides[-1])
        lookups = tuple((index.merged(), stride) for index, stride in self.lookups)
        return Access(self.buffer, shape, strides, self.offset, lookups)

    def adjoin(self) -> bool:
        """Whether a step along the last dimension but one goes on from where the last dimension ends."""
        return self.strides[-2] == self.strides[-1] * self.shape[-1]

    def indexed(self, index: tuple[Any, ...], arrays: Sequence["Access"] = ()) -> "Access":
        shape, strides, offset, lookups, front = list[int](), list[int](), self.offset, list[Any](), 0
        axes = iter(zip(self.shape, self.strides, strict=True))
        for part in spelled_out(index, len(self.shape)):
            length, stride = (1, 0) if part is None else next(axes)
            if type(part) is Slot:
                front = len(shape)
                lookups.append((arrays[len(lookups)], stride))
            elif type(part) is int:
                offset += part % length * stride
            else:
                places = range(length)[part or slice(None)]
                shape, strides, offset = (
                    [*shape, len(places)],
                    [*strides, places.step * stride],
                    offset + places.start * stride,
                )
        middle = np.broadcast_shapes(*(array.shape for array in arrays))
        shape[front:front], strides[front:front] = middle, [0] * len(middle)
        axes_of_middle: list[int | None] = [None] * len(shape)
        axes_of_middle[front : front + len(middle)] = range(len(middle))
        placed = tuple(
            (array.broadcast(middle).arranged(tuple(shape), axes_of_middle), stride) for array, stride in lookups
        )
        return Access(self.buffer, tuple(shape), tuple(strides), offset, placed)


def whole(buffer: Buffer, shape: Shape | None = None, offset: int = 0) -> Access:
    shape = buffer.shape if shape is None else shape
    return Access(
        buffer, shape, tuple(math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape)), offset
    )


def spelled_out(index: tuple[Any, ...], ndim: int) -> tuple[Any, ...]:
    place = index.index(...) if ... in index else len(index)
    missing = ndim - sum(part is not None and part is not ... for part in index)
    return (*index[:place], *[slice(None)] * missing, *index[place + 1 :])


class Statement:
    """`combine` is None to store the formula's value, or names how it joins what is there: add, max, min, all, any."""

    phase = level = 0
    at_once = False
    """A reduction that finishes each element of its target before the next, and so need not read it."""
    is_slow = False
    """Its formula takes a dozen additions or more."""
    flat = False
    """Has a loop of its own, over all its elements, because its rows are too short to fill a vector."""

    def __init__(
        self,
        target: Access,
        formula: Formula,
        operands: Sequence[Access],
        combine: str | None = None,
        is_product: bool = False,
    ) -> None:
        self.formula, self.combine = formula, combine
        self.is_product = is_product
        """Of two matrices, which takes a nest of its own."""
        axes = [axis for axis, length in enumerate(target.shape) if length > 1]
        if is_product:  # the longest first, to be cut into blocks
            axes.sort(key=lambda axis: -target.shape[axis])
        elif combine and operands:  # walk through the largest operand in the order of its memory
            lead = max(operands, key=lambda operand: operand.buffer.size)
            if all(lead.strides[axis] for axis in axes):
                axes.sort(key=lambda axis: -abs(lead.strides[axis]))
        self.dims = tuple([target.shape[axis] for axis in axes])
        accesses = [target, *operands]
        if target.shape:
            accesses = [access.arranged(self.dims, axes) for access in accesses]
        self.target, *self.operands = accesses
        self.reads = self.operands + [index for access in accesses for index, _ in access.lookups]

    def finishes_each_element(self) -> bool:
        """Whether all the loops that this reduces over lie inside those that move its target."""
        moves = [stride != 0 for stride in self.target.strides]
        if self.is_product:
            return moves[0]
        return any(moves) and moves == sorted(moves, reverse=True)


Nest = list[Statement]
"""Statements with the same dimensions, which share their loops."""

OK = Buffer((), bool)
"""Stays true while every guard holds and every index is in range."""
