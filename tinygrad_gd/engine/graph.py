"""The graph: one node for each operation that ran, numbered in the order they ran."""

from collections.abc import Callable, Iterable
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np

from .errors import Site, describe_site
from .op import Array, Op

SMALL = 2048
"""A node keeps arrays of up to this many elements, and larger ones only if a rule needs them."""

_numbers = count()
START = Op("input", lambda x: x, lambda g, out, x: g, elementwise=True)


class Node:
    """`out = op(*args, **params)`. `parents[i]` is the node that made `args[i]`, or None for a constant."""

    name: str | None = None
    grad: Array = None
    holder: Callable[[], object] | None = None
    """A weak reference to the array Value that shows this node. Once it is gone, no one can ask for `grad`."""

    def __init__(
        self,
        op: Op,
        parents: "tuple[Node | None, ...]",
        args: tuple[Array, ...],
        params: dict[str, Any],
        out: Array,
        shape: tuple[int, ...],
        site: Site,
    ) -> None:
        self.op = op
        self.parents = parents
        self.args = args
        self.params = params
        self.out = out
        self.shape = shape
        self.site = site
        self.number = next(_numbers)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "site": describe_site(self.site), "holder": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, number=next(_numbers))


class Leaf(Node):
    """A parameter. `out` follows the Value's data, and `grad` adds up until that data changes."""

    lent = False
    """The user holds `out`, and may change it at any time."""
    grad_at: Array = None
    """The data at which `grad` was taken."""

    def __init__(self, data: Array) -> None:
        super().__init__(START, (), (), {}, data, data.shape, "")

    def unspent_grad(self) -> Array:
        """The gradient, unless the data was updated after it was taken."""
        at = self.grad_at
        fresh = at is self.out or (at is not None and self.lent and np.array_equal(at, self.out, equal_nan=True))
        return self.grad if fresh else None

    def set_grad(self, grad: Array) -> None:
        self.grad = grad
        self.grad_at = self.out.copy() if self.lent else self.out


def history(output: Node, since: int = 0) -> dict[Node, None]:
    """The nodes that `output` was computed from, newest first, back to the one numbered `since`.

    A node is newer than its parents, so in this order every use of a value comes before the value itself.
    """
    found, seen = [output], {output, None}
    for node in found:
        for parent in node.parents:
            if parent not in seen and parent and parent.number >= since:
                seen.add(parent)
                found.append(parent)
    found.sort(key=attrgetter("number"), reverse=True)
    return dict.fromkeys(found)


class Forgotten:
    """Stands in for a large array that no rule reads, so that its memory can go."""

    def __init__(self, array: Array) -> None:
        self.shape, self.ndim, self.size, self.dtype = array.shape, array.ndim, array.size, array.dtype


def replay(nodes: Iterable[Node]) -> dict[Node, tuple[tuple[Array, ...], Array]]:
    """Each node's `(args, out)`, with what was forgotten computed again. `nodes` is a whole history."""
    known: dict[Any, tuple[tuple[Array, ...], Array]] = {}
    with np.errstate(all="ignore"):
        for node in reversed(list(nodes)):
            pairs = zip(node.args, node.parents, strict=True)
            args = tuple(known[parent][1] if type(arg) is Forgotten else arg for arg, parent in pairs)
            known[node] = args, node.op.forward(*args, **node.params) if type(node.out) is Forgotten else node.out
    return known
