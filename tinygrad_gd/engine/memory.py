"""Letting go of the large arrays that no rule reads, and computing them again for whoever wants to look."""

import math
from collections.abc import Iterable
from functools import cache
from weakref import WeakValueDictionary

import numpy as np

from .core import Array, Node, Variable, make_node
from .mode import MODE
from .operations import needed
from .traits import OUT

HOLDERS: WeakValueDictionary[Node, Variable] = WeakValueDictionary()
"""The Value of each large node, while it lives. After that no one can ask for its `.grad`, so none is kept."""

GLIBC_BLOCK = 2**25 - 2**16
"""Just under 32 MB, the largest block that glibc learns from."""


class Forgotten:
    """Stands in for an array, so that its memory can go."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> None:
        self.shape, self.ndim, self.size, self.dtype = shape, len(shape), math.prod(shape), dtype


def is_large(node: Node) -> bool:
    return bool(node.out.size > node.op.traits.small)


def hold(value: Variable) -> None:
    """Note that `value` is now the one through which its node's gradient can be asked for."""
    if value._node and is_large(value._node):
        HOLDERS[value._node] = value


def forget(result: Variable) -> None:
    """Take from a new node the large arrays that its rules do not read."""
    node = result._node
    first = node.parents[0]
    is_from_large = first and type(first.out) is Forgotten
    large = is_large(node)
    if not (is_from_large or large) or MODE.get().tape:  # a tape knows each array by its identity
        return
    keep = needed(node.op, node.parents)
    args = list(node.args)
    for position, parent in enumerate(node.parents):
        if parent and type(parent.out) is Forgotten and position not in keep:
            args[position] = parent.out
    node.args = tuple(args)
    if large and type(node.out) is not Forgotten:
        keep_freed_memory()
        HOLDERS[node] = result
        if OUT not in keep:
            node.out = Forgotten(node.shape, node.out.dtype)


def replay(nodes: Iterable[Node]) -> dict[Node, tuple[tuple[Array, ...], Array]]:
    """Each node's `(args, out)`, with what was forgotten computed again. `nodes` is a whole history."""
    known: dict[Node, tuple[tuple[Array, ...], Array]] = {}
    with np.errstate(all="ignore"):
        for node in reversed(list(nodes)):
            pairs = zip(node.args, node.parents, strict=True)
            args = tuple(known[parent][1] if type(arg) is Forgotten else arg for arg, parent in pairs)
            out = node.op.forward(*args, **node.params) if type(node.out) is Forgotten else node.out
            known[node] = args, out
    return known


def revised(node: Node, args: Iterable[Array], out: Array) -> Node:
    """A stand-alone twin of `node` with other numbers."""
    twin = make_node(node.op, tuple(args), node.parents, node.params, out)
    twin.shape = node.shape
    return twin


@cache
def keep_freed_memory() -> None:
    """glibc hands a pass's large arrays back to the system, and fetching them again costs more than the arithmetic.

    It keeps twice the largest block that it has seen freed, so show it one, which is never touched. This holds for the
    whole process, other libraries included.
    """
    np.empty(GLIBC_BLOCK, np.uint8)


def check_fits(what: str, shape: tuple[int, ...]) -> None:
    """Refuse at once a matrix of derivatives that the machine cannot hold, with its parts and a copy."""
    try:
        np.empty((3, *shape))  # asked for, but never touched
    except MemoryError:
        size = f"{' x '.join(f'{length:,}' for length in shape)} numbers ({8 * math.prod(shape) / 1e9:,.1f} GB)"
        raise MemoryError(f"{what} would hold {size}, which is too much: see `tg.hvp`, `tg.vjp` and `tg.jvp`") from None
