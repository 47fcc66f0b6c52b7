"""The graph: one node for each operation that ran, numbered in the order they ran."""

import os
from collections.abc import Iterable
from itertools import count
from operator import attrgetter
from types import CodeType
from typing import Any

import numpy as np

from .op import Array, Op

numbers, _by_number = count(), attrgetter("number")
START = Op("input", lambda x: x, lambda g, out, x: g, elementwise=True)


class Node:
    """`out = op(*args, **params)`. `parents[i]` is the node that made `args[i]`, or None for a constant."""

    __slots__ = (
        "op",
        "parents",
        "args",
        "params",
        "out",
        "shape",
        "code",
        "offset",
        "number",
        "name",
        "grad",
        "arrived",
        "holder",
    )

    def __init__(
        self,
        op: Op,
        parents: "tuple[Node | None, ...]",
        args: tuple[Array, ...],
        params: dict[str, Any],
        out: Array,
        shape: tuple[int, ...],
        code: CodeType | str = "",
        offset: int = 0,
    ) -> None:
        self.op = op
        self.parents = parents
        self.args = args
        self.params = params
        self.out = out
        self.shape = shape
        self.code = code  # with `offset`, the user's line: cheap to note, and spelled out only when needed
        self.offset = offset
        self.number = next(numbers)
        self.name: str | None = None
        self.grad: Array = None
        self.arrived: Array = None  # the last pass's gradient, which becomes `grad` if someone asks for that
        self.holder: Any = None  # a weak reference to a large Value: once that is gone, no one can ask

    @property
    def site(self) -> str:
        """Where the user's code made this node, as `file.py:line`."""
        if isinstance(self.code, str):
            return self.code
        line = next(line for start, end, line in self.code.co_lines() if start <= self.offset < end)
        return f"{os.path.basename(self.code.co_filename)}:{line}"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in (*Node.__slots__, *self.__slots__)}
        return {**state, "code": self.site, "holder": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, item in {**state, "number": next(numbers)}.items():
            setattr(self, name, item)


class Leaf(Node):
    """A parameter. `out` follows the Value's data, and `grad` adds up until that data changes."""

    __slots__ = ("lent", "grad_at")

    def __init__(self, data: Array) -> None:
        super().__init__(START, (), (), {}, data, data.shape)
        self.lent = False  # the user holds `out`, and may change it at any time
        self.grad_at: Array = None  # the data at which `grad` was taken

    def unspent_grad(self) -> Array:
        """The gradient, unless the data was updated after it was taken."""
        at = self.grad_at
        fresh = at is self.out or (at is not None and self.lent and np.array_equal(at, self.out, equal_nan=True))
        return self.grad if fresh else None

    def set_grad(self, grad: Array) -> None:
        self.grad = grad
        self.grad_at = self.out.copy() if self.lent else self.out


def history(output: Node, since: int = 0) -> dict[Node, None]:
    """The nodes that `output` was computed from, newest first. The search stops at nodes numbered below `since`.

    A node is newer than its parents, so in this order every use of a value comes before the value itself.
    """
    found: list[Any] = [output]
    seen = {output, None}
    for node in found:
        if node.number >= since:
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    found.append(parent)
    found.sort(key=_by_number, reverse=True)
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
