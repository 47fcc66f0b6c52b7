"""Backpropagation: the chain rule, applied to each node from the output back to the inputs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .graph import Node
from .op import SUPPORTED, Array, Patch

Pull = Callable[[Node, int, Array], Array]


def pull(node: Node, position: int, g: Array) -> Array:
    """One step of the chain rule: what the gradient `g` at `node` contributes to its input at `position`."""
    op = node.op
    if op.each:
        return op.each(position, g, node.out, node.args, **node.params)
    if node.params:
        return op.rules[position](g, node.out, *node.args, **node.params)
    return op.rules[position](g, node.out, *node.args)


def backward_pass(nodes: dict[Node, None], seed: Array, pull: Pull = pull) -> Iterator[tuple[Node, Array]]:
    """Yield each node with its finished gradient. `nodes` is a `history`, and `seed` the gradient of its first.

    A gradient that is the same for every element, as the one behind a sum is, travels as one number; see `spread`.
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
        if not node.op.elementwise:
            g = spread(g, node.shape)
        yield node, g

        for position, parent in enumerate(node.parents):
            if parent not in nodes:  # a constant
                continue
            contribution = pull(node, position, g)
            if contribution is None:
                continue
            if parent.shape or node.shape:
                if type(contribution) is Patch:
                    patches.setdefault(parent, []).append(contribution)
                    continue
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
    if node.op.elementwise and (node.shape != shape or contribution.shape):
        contribution = spread(contribution, node.shape)
    if contribution.shape == shape or not contribution.shape:
        return contribution
    if not shape:
        return contribution.sum()
    lengths = zip(range(-1, -contribution.ndim - 1, -1), [*shape[::-1], *[0] * contribution.ndim], strict=False)
    stretched = tuple(axis for axis, length in lengths if length != contribution.shape[axis] or -axis > len(shape))
    contribution = contribution.sum(stretched)
    return contribution if contribution.shape == shape else contribution.reshape(shape)
