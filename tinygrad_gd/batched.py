"""Many backward passes at once, for Jacobians and Hessians.

Give every gradient one more axis, at the end, with a seed in each place along it. Broadcasting lines axes up from the
end, so the rules of elementwise operations and of indexing serve as they are. Any other rule runs once for each seed.
"""

import math
from functools import lru_cache

import numpy as np

from .engine.backward import backward_pass, pull, spread, unbroadcast
from .engine.careful import revised
from .engine.graph import Node
from .engine.mode import MODE
from .engine.op import SUPPORTED, Array, Patch
from .engine.pullback import Pullback, with_constants
from .engine.value import Value

MAX_ELEMENTS = 2**19
"""Of one batch of gradients, so that it stays in the cache."""


def unit_passes(back: Pullback) -> list[Array]:
    """For each input, its gradient from every element of the output: shape `input.shape + (output.size,)`."""
    size, shape, dtype = back.output.size, back.output.shape, back.output.dtype
    width = MAX_ELEMENTS // max([1, *(math.prod(node.shape) for node in back.nodes)])
    width = width if width >= 8 and back.nodes and not back.nested else 1
    batches = []
    for first in range(0, size, width):
        count = min(width, size - first)
        seeds = np.eye(size, count, -first, dtype).reshape(*shape, count)
        if not (batch := count > 1 and _at_once(back, seeds)):
            passes = [back(seeds[..., place]) for place in range(count)]
            batch = [np.stack(gradients, -1) for gradients in zip(*passes, strict=True)]
        batches.append(batch)
    if not batches:
        return [np.zeros((*node.shape, 0)) for node in back.inputs]
    return [np.concatenate(parts, -1) if parts[1:] else parts[0] for parts in zip(*batches, strict=True)]


@np.errstate(all="ignore")
def _at_once(back: Pullback, seeds: Array) -> list[Array] | None:
    """None if a result is not finite: only single passes know about dropped elements and blame."""
    count, twins = seeds.shape[-1], dict[Node | None, Node]()
    for node in reversed(back.nodes):
        parents = tuple(map(twins.get, node.parents))
        twins[node] = Node(node.op, parents, (node,), {}, None, (*node.shape, count))

    view = lru_cache(1)(with_constants)

    def pull_all(twin: Node, position: int, g: Array) -> Array:
        return _pull_all(view(twin.args[0]) if MODE.get().tape else twin.args[0], position, g, count)

    wanted = {twins[node]: node for node in back.inputs if node in twins}
    passing = backward_pass(dict.fromkeys(reversed(twins.values())), seeds, pull_all)
    found = {wanted[twin]: g for twin, g in passing if twin in wanted}
    if not all(map(SUPPORTED["all_finite"], found.values())):
        return None
    return [spread(found.get(node, np.float64(0)), (*node.shape, count)) for node in back.inputs]


def _pull_all(node: Node, position: int, g: Array, count: int) -> Array:
    op, name, shape = node.op, "" if node.op.custom else node.op.name, node.args[position].shape
    if op.elementwise:
        return pull(revised(node, map(_widened, node.args), _widened(node.out)), position, g)
    indices = node.params.get("indices") or [node.params.get("index", ())] if name else ()
    if name in ("getitem", "scatter", "concatenate", "stack", "cumsum") and not any(... in at for at in indices):
        return pull(node, position, g)
    if name in ("sum", "mean") and node.params["axis"] is None:
        return spread(pull(node, position, g), (*shape, count))
    if name == "matmul" and len(shape) == 1 and node.args[1 - position].ndim == 2:  # vectors side by side are a matrix
        return pull(revised(node, [node.args[0], g] if position else node.args, None), position, g)

    parts = [pull(node, position, g[..., place][()]) for place in range(count)]
    if parts[0] is None:
        return None
    whole = (SUPPORTED["assemble"]([part], shape) if type(part) is Patch else part for part in parts)
    return np.stack([spread(unbroadcast(part, node, shape), shape) for part in whole], -1)


def _widened(data: Array) -> Array:
    return data[..., None] if type(data) in (Value, np.ndarray) and data.shape else data
