"""Ways for a rule to serve many backward passes at once. An operation names one of them as its `batch`.

Each is a `pull` whose gradient has one more axis, at the end, with a pass in each place along it. None is a second
rule: each arranges the arrays so that the operation's own rule does the work. A rule that only indexes from the front,
as that of `concatenate` does, needs no arranging, and names `pull` itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.accumulation import spread, unbroadcast, whole
from ..engine.core import Array, Node, Pull, pull
from ..engine.memory import Forgotten, revised
from ..engine.operations import has_rule


def batched_pull(node: Node, position: int, g: Array) -> Array:
    traits = node.op.traits
    default = by_broadcasting if traits.elementwise else one_by_one
    return (traits.batch or default)(node, position, g)


def one_by_one(node: Node, position: int, g: Array) -> Array:
    """Right for any rule, and no faster than single passes."""
    shape = node.args[position].shape
    parts = [pull(node, position, g[..., place][()]) for place in range(g.shape[-1])]
    if parts[0] is None:
        return None
    return np.stack([spread(unbroadcast(whole(part, shape), node, shape), shape) for part in parts], -1)


def by_broadcasting(node: Node, position: int, g: Array) -> Array:
    """For an elementwise rule. Broadcasting lines axes up from the end, so each array gets one of length 1 there."""
    return pull(revised(node, map(_widened, node.args), _widened(node.out)), position, g)


def _widened(data: Array) -> Array:
    has_axes = type(data) not in (int, float, Forgotten) and data.shape
    return data[..., None] if has_axes else data


def as_last_axis(params: Callable[[Node, int], dict[str, Any]] | None = None) -> Pull:
    """For an operation that can leave a last axis alone. `params(node, position)` gives its settings for that."""

    def batch(node: Node, position: int, g: Array) -> Array:
        count, args = g.shape[-1], list(node.args)
        for place in [position] if node.op.each else range(len(args)):
            if has_rule(node.op, place):
                args[place] = _repeated(args[place], count)
        twin = revised(node, args, _repeated(node.out, count))
        twin.params = node.params | params(node, position) if params else node.params
        return pull(twin, position, g)

    return batch


def _repeated(data: Array, count: int) -> Array:
    shape = (*getattr(data, "shape", ()), count)
    if type(data) is Forgotten:
        return Forgotten(shape, data.dtype)
    return np.broadcast_to(_widened(data), shape)


def as_first_axis(node: Node, position: int, g: Array) -> Array:
    """For a rule that works on the last axes, and broadcasts over a stack of matrices or rows before them."""
    contribution = pull(node, position, np.moveaxis(g, -1, 0))
    return None if contribution is None else np.moveaxis(contribution, 0, -1)
