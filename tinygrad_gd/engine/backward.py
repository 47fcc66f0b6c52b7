"""Backpropagation: the chain rule, applied to each node from the output back to the inputs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .graph import Node
from .op import SUPPORTED, Array, Patch

Pull = Callable[[Node, int, Array], Array]


def pull(node: Node, position: int, g: Array) -> Array:
    """One step of the chain rule: what the gradient `g` at `node` contributes to its input at `position`."""
    op, args = node.op, node.args
    if op.each:
        return op.each(position, g, node.out, args, **node.params)
    if node.params or len(args) > 1:
        return op.rules[position](g, node.out, *args, **node.params)
    return op.rules[0](g, node.out, args[0])  # spelled out, since Python makes such a call much faster


def backward_pass(nodes: dict[Node, None], seed: Array, step: Pull = pull) -> Iterator[tuple[Node, Array]]:
    """Yield each node with its finished gradient. `nodes` is a `history`, and `seed` the gradient of its first.

    `step` may replace `pull`, to watch it or to take more care. A gradient that is the same for every element, as the
    one behind a sum is, travels as one number; see `spread`.
    """
    totals: dict[Any, Array] = {next(iter(nodes)): seed}
    patches: dict[Any, list[Patch]] = {}
    owned = set()  # the totals that we allocated, and so may add to in place
    for node in nodes:
        # Every use of this node is newer than it, so all contributions are in.
        g = totals.pop(node, None)
        if patches and node in patches:
            g = SUPPORTED["assemble"](patches.pop(node), node.shape, g)
        if g is None:
            continue
        shape, args = node.shape, node.args
        if shape and not node.op.elementwise:
            g = spread(g, shape)
        yield node, g

        binary = step is pull and len(args) == 2 and not node.params  # most nodes are, so they skip a call
        position = -1
        for parent in node.parents:
            position += 1
            if parent not in nodes:  # a constant
                continue
            contribution = node.op.rules[position](g, node.out, args[0], args[1]) if binary else step(node, position, g)
            if contribution is None:
                continue
            if type(contribution) is Patch:
                patches.setdefault(parent, []).append(contribution)
                continue
            if (shape or parent.shape) and not shape == parent.shape == contribution.shape:
                contribution = unbroadcast(contribution, node, parent.shape)

            # A value that was used twice moves the output in two ways, and the two effects add up.
            if parent not in totals:
                totals[parent] = contribution
            elif parent in owned and type(contribution) is np.ndarray:
                totals[parent] += contribution
            else:
                totals[parent] = totals[parent] + contribution
                if type(totals[parent]) is np.ndarray:
                    owned.add(parent)


def spread(g: Array, shape: tuple[int, ...]) -> Array:
    """`g` with an element for each place in `shape`."""
    return g if g.shape == shape else SUPPORTED[np.broadcast_to](g, shape)


def unbroadcast(contribution: Array, node: Node, shape: tuple[int, ...]) -> Array:
    """Broadcasting used each element of an input of `shape` many times: add up the contributions of those uses."""
    given = contribution.shape
    if node.op.elementwise and given != node.shape and (given or node.shape != shape):
        contribution, given = spread(contribution, node.shape), node.shape
    if given == shape or not given:
        return contribution
    if not shape:
        return np.add.reduce(contribution, None)
    added = len(given) - len(shape)
    stretched = [axis for axis, length in enumerate(given) if axis < added or length != shape[axis - added]]
    contribution = np.add.reduce(contribution, tuple(stretched))
    return contribution if contribution.shape == shape else contribution.reshape(shape)
