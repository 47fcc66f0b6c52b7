"""Adding up the gradients of arrays. The core's loop only says `+`; this layer makes that right, and cheap, for arrays.

- An input that was broadcast gets the sum of its copies' contributions.
- A gradient that is the same for every element, as the one behind a sum is, travels as one number.
- A gradient that is zero but for a few elements, as the one behind `x[i]` is, travels as a `Patch`.
- A total that we allocated ourselves is added to in place.
- A complex gradient travels as its conjugate, and a real input takes its real part: see `complex_numbers.py`.
"""

import math
from collections.abc import Container, Iterator
from functools import lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from numpy import ndarray

from .complex_numbers import COMPLEX_DTYPES, conjugate, in_kind_of
from .core import Array, History, Node, Op, Pull, Variable, backward_pass, pull
from .traits import SMALL

Shape = tuple[int, ...]

SHORT = 8
"""NumPy runs its inner loop along the last axis. Under this length, starting each loop costs more than running it."""
ROWS_PER_COLUMN = 32
"""About this many such short loops cost as much as one call that works on a whole column."""

PATCHING: set[Op] = set()
"""The operations whose rules give a `Patch`."""

_PLAIN, _reduce = (ndarray, np.generic), np.add.reduce
_op, _out, _dtype = attrgetter("op"), attrgetter("out"), attrgetter("out.dtype")
_REAL_NUMBERS = frozenset({np.float64, np.float32})


class Patch(tuple[Any, ...]):
    """`Patch((at, values, assemble))` is a gradient that is `values` at the index `at`, and zero elsewhere.

    `assemble(patches, shape, rest)` gives the sum of such patches and of the array `rest`, if there is one.
    """

    __slots__ = ()
    at, values, assemble = (property(itemgetter(place)) for place in range(3))


def whole(contribution: Array, shape: Shape) -> Array:
    """`contribution` as an array, if it is a patch."""
    return contribution.assemble([contribution], shape) if type(contribution) is Patch else contribution


class WithPatches(dict[Node, Array]):
    """Totals that keep their patches apart, and put them together when the finished gradient is taken out."""

    def __init__(self) -> None:
        self.patches: dict[Node, list[Patch]] = {}

    def pop(self, node: Node, default: Array = None) -> Array:
        total = dict.pop(self, node, default)
        if node not in self.patches:
            return total
        patches = self.patches.pop(node)
        return patches[0].assemble(patches, node.shape, total)


def _for_arrays(step: Pull, totals: Any) -> Pull:
    """The chain rule `step`, with each contribution in the shape of its parent, or None if it is dealt with here."""
    owned: set[Node] = set()

    def fitted(node: Node, position: int, g: Array) -> Array:
        args = node.args
        if step is not pull or node.params or node.op.each is not None:
            contribution = step(node, position, g)
        elif len(args) == 2:  # the core's `pull` with its arguments spelled out, which Python calls much sooner
            contribution = node.op.rules[position](g, node.out, args[0], args[1])
        else:
            contribution = node.op.rules[position](g, node.out, *args)
        if contribution is None:
            return None
        parent = node.parents[position]
        if type(contribution) is Patch:
            totals.patches.setdefault(parent, []).append(contribution)
            return None
        shape = parent.shape
        if node.shape != shape or contribution.shape != shape:
            contribution = unbroadcast(contribution, node, shape)
            if contribution.shape != shape and not parent.op.traits.elementwise:  # whose rules take one number for all
                contribution = spread(contribution, shape)
        if shape and parent in totals:
            if parent in owned and type(contribution) is type(totals[parent]) is ndarray:
                totals[parent] += contribution
                return None
            owned.add(parent)  # the core's `+` is about to make a new array
        return contribution

    return fitted


def gradients(
    nodes: History, seed: Array, step: Pull = pull, wanted: Container[Node] | None = None
) -> Iterator[tuple[Node, Array]]:
    """The core's backward pass from the first of `nodes`, on any graph. `step` may watch `pull`, or take more care.

    Nodes that are not `wanted` may be left out.
    """
    output = nodes[0]
    if _REAL_NUMBERS.issuperset(map(type, map(_out, nodes))):
        return backward_pass(nodes, {output: seed}, step)
    totals = {} if PATCHING.isdisjoint(map(_op, nodes)) else WithPatches()
    if COMPLEX_DTYPES.isdisjoint(map(_dtype, nodes)):
        totals[output] = seed
        return backward_pass(nodes, totals, _for_arrays(step, totals))
    totals[output] = conjugate(seed)
    passing = backward_pass(nodes, totals, _for_arrays(partial(_real_or_complex, step), totals))
    return ((node, conjugate(g)) for node, g in passing if wanted is None or node in wanted)


def _real_or_complex(step: Pull, node: Node, position: int, g: Array) -> Array:
    """The chain rule `step`, with each contribution real or complex as its parent is."""
    contribution = step(node, position, g)
    if contribution is None or type(contribution) is Patch:  # a patch is part of an array of the same kind
        return contribution
    x = node.parents[position].out
    return contribution if contribution.dtype is x.dtype else in_kind_of(contribution, x)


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
    return stretched(g, shape) if isinstance(g, _PLAIN) else np.broadcast_to(g, shape)


def has_short_rows(x: Array) -> bool:
    length = x.shape[-1]
    return bool(1 < length < SHORT and x.size // length >= ROWS_PER_COLUMN * length)


def add_up(x: Array, axis: Shape | None) -> Array:
    """`np.add.reduce`, with its digits."""
    if axis is None:
        return _reduce(x, None)
    by_columns = axis == (x.ndim - 1,) and type(x) is ndarray and has_short_rows(x)
    if not by_columns or x.dtype.char not in "fd":  # NumPy adds other types up in a wider one
        return _reduce(x, axis)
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
        return _reduce(contribution, None)
    added = len(given) - len(shape)
    axes = tuple([axis for axis, length in enumerate(given) if axis < added or length != shape[axis - added]])
    total = _sum_of_rows(contribution) if axes == (len(given) - 2,) else add_up(contribution, axes)
    return total if total.shape == shape else total.reshape(shape)


def _sum_of_rows(x: Array) -> Array:
    """The sum of each matrix's rows. A product with ones gets going much sooner than a reduction."""
    axis = x.ndim - 2
    if x.size > SMALL and not has_short_rows(x):
        return _reduce(x, axis)
    ones = _ones(x.shape[axis], x.dtype)
    return ones.dot(x) if type(x) is ndarray and axis == 0 else ones @ x


@lru_cache(16)
def _ones(length: int, dtype: Any) -> Array:
    return np.ones(length, dtype)


def finished(g: Array, node: Node) -> Array:
    """A gradient as users get it: of its Value's shape and dtype, and in memory of its own."""
    dtype = node.out.dtype
    if type(g) is ndarray and g.shape:
        return g.astype(dtype, "C")
    if isinstance(g, Variable):
        g = spread(g, node.shape)
        return g if g.dtype == dtype else g.astype(dtype)
    if not node.shape:
        return g if type(g) is dtype.type else dtype.type(g)
    return np.full(node.shape, g, dtype)
