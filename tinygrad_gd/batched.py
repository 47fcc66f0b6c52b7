"""Many backward passes at once, for Jacobians and Hessians.

Give every gradient one more axis, at the end, with a seed in each place along it. Each operation's `batch` says how
its rule then serves: see `ops/batching.py`.
"""

import math
from functools import lru_cache

import numpy as np

from .engine import underflow
from .engine.accumulation import gradients, spread
from .engine.careful import all_finite
from .engine.core import Array, Node, make_node
from .engine.memory import Forgotten
from .engine.mode import MODE
from .engine.pullback import Pullback, with_constants
from .engine.traits import SMALL, Pattern
from .ops.batching import batched_pull

MAX_ELEMENTS = 2**19
"""Of one batch of gradients, so that it stays in the cache."""
MAX_FOR_PRODUCTS = 2**21
"""Large arrays do not fit the cache anyway. A still larger batch would take much memory, and be no quicker."""
MIN_WIDTH = 8
"""Fewer passes than this are quicker one by one: the batch's axis is the one that NumPy's inner loops run along."""


def _width(back: Pullback) -> int:
    """How many passes go at once. On large arrays that pays only where a product then reads its matrix once for all."""
    largest = max([1, *(math.prod(node.shape) for node in back.nodes)])
    if back.nested or not back.nodes:
        return 1
    if largest <= SMALL:
        return MAX_ELEMENTS // largest
    width = MAX_FOR_PRODUCTS // largest
    has_products = any(node.op.traits.pattern is Pattern.CONTRACT for node in back.nodes)
    return width if has_products and min(width, back.output.size) >= MIN_WIDTH else 1


def unit_passes(back: Pullback) -> list[Array]:
    """For each input, its gradient from every element of the output: shape `input.shape + (output.size,)`."""
    size, shape, dtype = back.output.size, back.output.shape, back.output.dtype
    width, batches = _width(back), []
    for first in range(0, size, width):
        count = min(width, size - first)
        seeds = np.eye(size, count, -first, dtype).reshape(*shape, count)
        batch = _at_once(back, seeds) if count > 1 else None
        batches.append(batch or _one_by_one(back, seeds))
    if not batches:
        return [np.zeros((*node.shape, 0)) for node in back.inputs]
    return [np.concatenate(parts, -1) if parts[1:] else parts[0] for parts in zip(*batches, strict=True)]


def _one_by_one(back: Pullback, seeds: Array) -> list[Array]:
    passes = [back(seeds[..., place]) for place in range(seeds.shape[-1])]
    return [np.stack(found, -1) for found in zip(*passes, strict=True)]


@underflow.counted
def _at_once(back: Pullback, seeds: Array) -> list[Array] | None:
    """None if a result is not finite, or has underflowed: only single passes know what to do then."""
    underflows = underflow.events
    count, twins = seeds.shape[-1], dict[Node, Node]()
    for node in reversed(back.nodes):  # the same graph, with the shapes of the batched gradients
        parents = tuple(map(twins.get, node.parents))
        twins[node] = make_node(node.op, (node,), parents, {}, Forgotten((*node.shape, count), node.out.dtype))

    view = lru_cache(1)(with_constants) if MODE.get().tape else lambda node: node

    def pull_all(twin: Node, position: int, g: Array) -> Array:
        return batched_pull(view(twin.args[0]), position, g)

    wanted = {twins[node]: node for node in back.inputs if node in twins}
    passing = gradients(list(reversed(twins.values())), seeds, pull_all)
    found = {wanted[twin]: g for twin, g in passing if twin in wanted}
    if not all(map(all_finite, found.values())):
        return None
    if underflow.events != underflows and underflow.may_matter(found, back.nodes):
        return None
    return [spread(found.get(node, np.float64(0)), (*node.shape, count)) for node in back.inputs]
