"""The careful step of the chain rule, which knows a dropped element from a computed zero.

The gradient at an element that `where`, `max` or an index left out is 0, and the bare pass goes on to multiply that
0 by local slopes, which may be infinite. Here each gradient comes with a mask of the elements that are `live`.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from .backward import pull, spread, unbroadcast
from .graph import Forgotten, Node
from .op import SUPPORTED, Array, Patch

Mask = Any
"""Booleans, or None when every element is live."""


def revised(node: Node, args: Any, out: Array) -> Node:
    """A stand-alone twin of `node` with other numbers."""
    return Node(node.op, node.parents, tuple(args), node.params, out, node.shape, node.code, node.offset)


class CarefulPull:
    """A `pull` for one backward pass. `view` gives a node as its rules should see it: with arrays, or with Values."""

    def __init__(self, output: Node, live: Mask, view: Callable[[Node], Node] = lambda node: node) -> None:
        self.view = view
        self.reaches: dict[Any, list[Callable[[], Any]]] = {output: [lambda: live]}  # worked out only if needed
        self.current: tuple[Node, Node, Mask] | None = None

    def __call__(self, original: Node, position: int, g: Array) -> Array:
        if self.current is None or self.current[0] is not original:
            self.current = original, self.view(original), self._live(original)
        _, node, live = self.current
        op, reaches = node.op, self.reaches.setdefault(node.parents[position], [])
        if live is None and not op.drops:
            reaches.append(lambda: None)
            return pull(node, position, g)
        if op.custom and not live.any():
            return None
        if op.elementwise or (op.custom and _acts_elementwise(node, position, live)):
            if op.drops:
                chosen = pull(node, position, np.float64(1)) != 0
                live = chosen if live is None else live & chosen
            reaches.append(lambda: unbroadcast(spread(live, node.shape) * 1.0, node, node.args[position].shape))
            contribution = pull(node, position, g)
            return None if contribution is None else np.where(live, contribution, 0)
        if op.custom:
            reaches.append(lambda: None)
            return pull(node, position, g)

        reach = partial(_reach, node, live)
        reaches.append(partial(reach, position))
        if op.drops:
            contribution = pull(node, position, g)
            return contribution if op.tie is None else np.where(reach(position) != 0, contribution, 0)
        if _is_linear(node, position):
            return pull(node, position, g)
        # The rule mixes elements, so dropped ones must be harmless before it runs.
        args = [_mended(arg, partial(reach, place)) for place, arg in enumerate(node.args)]
        contribution = pull(revised(node, args, _mended(node.out, lambda: live)), position, g)
        return _mended(contribution, partial(reach, position), 0)

    def _live(self, node: Node) -> Mask:
        """An element is live if any use of it is."""
        reaches = [reach() for reach in self.reaches.pop(node)]
        if any(reach is None for reach in reaches):
            return None
        patches = [reach for reach in reaches if type(reach) is Patch]
        total = reduce(np.add, [reach for reach in reaches if type(reach) is not Patch], np.float64(0))
        live = spread(SUPPORTED["assemble"](patches, node.shape, total) if patches else total, node.shape) != 0
        return None if isinstance(live, np.ndarray | np.bool) and live.all() else live


def _is_linear(node: Node, position: int) -> bool:
    """A rule that reads no input only moves and adds up gradients."""
    return not node.op.needs([position], len(node.args))


def _reach(node: Node, live: Mask, position: int) -> Any:
    """Non-zero at the elements of an input that live outputs depend on. The operation's own rule tells us."""
    if node.op.drops or _is_linear(node, position):
        reached = pull(node, position, np.ones(node.shape) if live is None else live * 1.0)
    else:  # NaN marks whatever it touches, provided that nothing else is NaN
        ordinary = revised(node, map(_ordinary, node.args), _ordinary(node.out))
        reached = pull(ordinary, position, np.where(live, np.nan, 0.0))
    if reached is None:
        return np.float64(0)
    return reached if type(reached) is Patch else unbroadcast(reached, node, node.args[position].shape)


def _ordinary(like: Array) -> Array:
    """Numbers that no rule objects to; as a matrix they can be inverted."""
    return np.random.default_rng(0).uniform(0.5, 1, getattr(like, "shape", ()))


def _mended(data: Array, reach: Callable[[], Array], harmless: float | None = None) -> Array:
    """`data` with a harmless number in place of each element that is both dropped and not finite."""
    if type(data) is Forgotten or SUPPORTED["all_finite"](data):
        return data
    return np.where((reach() != 0) | np.isfinite(data), data, _ordinary(data) if harmless is None else harmless)


def _acts_elementwise(node: Node, position: int, live: Mask) -> bool:
    """Whether a user's rule keeps live and dropped elements apart, tried with a live element's numbers throughout."""
    if node.args[position].shape != node.shape or any(np.shape(arg) not in ((), node.shape) for arg in node.args):
        return False
    place = np.unravel_index(int(np.argmax(live)), node.shape)
    *args, out = (np.where(live, data, data[place]) if np.shape(data) else data for data in (*node.args, node.out))
    return bool(np.all(np.isnan(pull(revised(node, args, out), position, np.where(live, np.nan, 0.0))) == live))
