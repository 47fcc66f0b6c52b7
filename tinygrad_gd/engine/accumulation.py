"""Adding up the gradients of arrays. The core's loop only says `+`; this layer makes that right, and cheap, for arrays.

- An input that was broadcast gets the sum of its copies' contributions.
- A gradient that is the same for every element, as the one behind a sum is, travels as one number.
- A gradient that is zero but for a few elements, as the one behind `x[i]` is, travels as a `Patch`.
- A total that we allocated ourselves is added to in place.
"""

import math
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .core import Array, History, Node, Pull, Variable, backward_pass, pull
from .traits import SMALL

Shape = tuple[int, ...]

SHORT = 8
"""NumPy runs its inner loop along the last axis. Under this length, starting each loop costs more than running it."""
ROWS_PER_COLUMN = 32
"""About this many such short loops cost as much as one call that works on a whole column."""

_shape = attrgetter("shape")


class Patch(NamedTuple):
    """A gradient that is `values` at the index `at`, and zero elsewhere."""

    at: tuple[Any, ...]
    values: Array
    assemble: Callable[..., Array]
    """`(patches, shape, rest) ->` the sum of such patches and of the array `rest`, if there is one."""


def whole(contribution: Array, shape: Shape) -> Array:
    """`contribution` as an array, if it is a patch."""
    return contribution.assemble([contribution], shape) if type(contribution) is Patch else contribution


class Totals(dict[Node, Array]):
    """The gradients so far. `pull` wraps the chain rule `step`, and `pop` hands over a finished gradient."""

    __slots__ = ("step", "patches", "owned")

    def __init__(self, step: Pull) -> None:
        self.step = step
        self.patches: dict[Node, list[Patch]] = {}
        self.owned: set[Node] = set()

    def pull(self, node: Node, position: int, g: Array) -> Array:
        """The contribution in the shape of its parent, or None if it has been taken care of here."""
        contribution = self.step(node, position, g)
        if contribution is None:
            return None
        parent = node.parents[position]
        if type(contribution) is Patch:
            self.patches.setdefault(parent, []).append(contribution)
            return None
        if node.shape != parent.shape or contribution.shape != parent.shape:
            contribution = unbroadcast(contribution, node, parent.shape)
        if parent.shape and parent in self:
            if parent in self.owned and type(contribution) is type(self[parent]) is np.ndarray:
                self[parent] += contribution
                return None
            self.owned.add(parent)  # the core's `+` is about to make a new array
        return contribution

    def pop(self, node: Node, default: Array = None) -> Array:
        g = dict.pop(self, node, default)
        if node in self.patches:
            patches = self.patches.pop(node)
            return patches[0].assemble(patches, node.shape, g)
        if g is None or g.shape or node.op.traits.elementwise:  # whose rules broadcast by themselves
            return g
        return spread(g, node.shape)


def gradients(nodes: History, seed: Array, step: Pull = pull) -> Iterator[tuple[Node, Array]]:
    """The core's backward pass from the first of `nodes`, on any graph. `step` may watch `pull`, or take more care."""
    output = next(iter(nodes))
    if not any(map(_shape, nodes)):
        return backward_pass(nodes, {output: seed}, step)
    totals = Totals(step)
    totals[output] = seed
    return backward_pass(nodes, totals, totals.pull)


def stretched(x: Array, shape: Shape) -> Array:
    """`np.broadcast_to` for a plain array."""
    if math.prod(shape) > SMALL or x.ndim > len(shape):
        return np.broadcast_to(x, shape)
    out = np.empty(shape, x.dtype)  # on small arrays, several times faster than making a view
    if x.shape[-1:] == (1,) and has_short_rows(out):
        for column in range(shape[-1]):
            out[..., column] = x[..., 0]
    else:
        out[...] = x
    return out


def spread(g: Array, shape: Shape) -> Array:
    """`g` with an element for each place in `shape`."""
    if g.shape == shape:
        return g
    return stretched(g, shape) if isinstance(g, np.ndarray | np.generic) else np.broadcast_to(g, shape)


def has_short_rows(x: Array) -> bool:
    length = x.shape[-1]
    return bool(1 < length < SHORT and x.size // length >= ROWS_PER_COLUMN * length)


def add_up(x: Array, axis: Shape | None) -> Array:
    """`np.add.reduce`, with its digits."""
    by_columns = axis == (x.ndim - 1,) and type(x) is np.ndarray and has_short_rows(x)
    if not by_columns or x.dtype.char not in "fd":  # NumPy adds other types up in a wider one
        return np.add.reduce(x, axis)
    total = x[..., 0] + x[..., 1]
    for column in range(2, x.shape[-1]):
        total += x[..., column]
    return total


def unbroadcast(contribution: Array, node: Node, shape: Shape) -> Array:
    """Broadcasting used each element of an input of `shape` many times: add up the contributions of those uses."""
    given = contribution.shape
    if given != node.shape and node.op.traits.elementwise:
        if not given and shape == node.shape:  # one number for every element can stay one
            return contribution
        contribution, given = spread(contribution, node.shape), node.shape
    if given == shape or not given:
        return contribution
    if not shape:
        return np.add.reduce(contribution, None)
    added = len(given) - len(shape)
    axes = tuple([axis for axis, length in enumerate(given) if axis < added or length != shape[axis - added]])
    if axes == (len(given) - 2,) and has_short_rows(contribution):
        total = np.ones(given[-2], contribution.dtype) @ contribution
    else:
        total = add_up(contribution, axes)
    return total if total.shape == shape else total.reshape(shape)


def finished(g: Array, node: Node) -> Array:
    """A gradient as users get it: of its Value's shape and dtype, and in memory of its own."""
    dtype = node.out.dtype
    if isinstance(g, Variable):
        g = spread(g, node.shape)
        return g if g.dtype == dtype else g.astype(dtype)
    if not node.shape:
        return g if type(g) is dtype.type else dtype.type(g)
    return g.astype(dtype, "C") if g.shape else np.full(node.shape, g, dtype)
