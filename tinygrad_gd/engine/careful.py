"""The careful step of the chain rule, which knows a dropped element from a computed zero.

The gradient at an element that `where`, `max` or an index left out is 0, and the bare pass goes on to multiply that
0 by local slopes, which may be infinite. Here each gradient comes with a mask of the elements that are `live`.
"""

import cmath
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy import float64, ndarray

from .accumulation import Patch, spread, unbroadcast
from .core import Array, Node, Variable, pull
from .memory import Forgotten, revised
from .operations import is_linear

Mask = Any
"""Booleans, or None when every element is live."""
View = Callable[[Node], Node]
"""Gives a node as its rules should see it: with arrays, or with Values."""


def all_finite(x: Array) -> Any:
    """For use where NumPy's warnings are off."""
    if type(x) is float64:
        return math.isfinite(x)
    if type(x) is ndarray:  # a sum of squares is one fast pass, and is finite unless an element is not, or is huge
        flat = x if x.ndim == 1 else x.ravel("K")
        return cmath.isfinite(flat.dot(flat)) or bool(np.isfinite(x).all())
    return np.isfinite(x).all() if isinstance(x, Variable) else cmath.isfinite(x)  # type: ignore[call-overload]


class CarefulPull:
    """A `pull` for one backward pass. `fixed` has the mask of each node's elements that the data alone decides."""

    def __init__(self, output: Node, live: Mask, fixed: dict[Node, Mask], view: View | None = None) -> None:
        self.fixed, self.view = fixed, view
        self.reaches: dict[Node, list[Callable[[], Any]]] = {output: [lambda: live]}  # worked out only if needed
        self.original: Node | None = None
        self.node, self.live = output, live

    def __call__(self, original: Node, position: int, g: Array) -> Array:
        if self.original is not original:
            self.original, self.live = original, self._live(original)
            self.node = self.view(original) if self.view else original
        node, live, traits = self.node, self.live, original.op.traits
        reaches = self.reaches.setdefault(node.parents[position], [])
        if original in self.fixed:
            g = np.where(live, g, 0)[()]
        if live is None and not traits.drops:
            reaches.append(lambda: None)
            return pull(node, position, g)
        if traits.custom and not live.any():
            return None
        if traits.elementwise or (traits.custom and _acts_elementwise(node, position, live)):
            if traits.drops:
                chosen = pull(node, position, np.float64(1)) != 0
                live = chosen if live is None else live & chosen
            reaches.append(lambda: unbroadcast(spread(live, node.shape) * 1.0, node, node.args[position].shape))
            contribution = pull(node, position, g)
            return None if contribution is None else np.where(live, contribution, 0)
        if traits.custom:
            reaches.append(lambda: None)
            return pull(node, position, g)

        reach = partial(_reach, node, live)
        reaches.append(partial(reach, position))
        if traits.drops:
            contribution = pull(node, position, g)
            return contribution if traits.tie is None else np.where(reach(position) != 0, contribution, 0)
        if is_linear(node.op, position):
            return pull(node, position, g)
        # The rule mixes elements, so dropped ones must be harmless before it runs.
        args = [_mended(arg, partial(reach, place)) for place, arg in enumerate(node.args)]
        harmless = revised(node, args, _mended(node.out, lambda: live))
        if traits.degenerates:
            harmless.params = node.params | {"live": live}
        return _mended(pull(harmless, position, g), partial(reach, position), 0)

    def _live(self, node: Node) -> Mask:
        """An element is live if any use of it is, unless it is fixed."""
        used = _any_of([reach() for reach in self.reaches.pop(node)], node.shape)
        if node not in self.fixed:
            return used
        return ~self.fixed[node] if used is None else used & ~self.fixed[node]


def _any_of(reaches: list[Any], shape: tuple[int, ...]) -> Mask:
    if any(reach is None for reach in reaches):
        return None
    patches = [reach for reach in reaches if type(reach) is Patch]
    total = reduce(np.add, [reach for reach in reaches if type(reach) is not Patch], np.float64(0))
    if patches:
        total = patches[0].assemble(patches, shape, total)
    live = spread(total, shape) != 0
    return None if isinstance(live, np.ndarray | np.bool) and live.all() else live


def _reach(node: Node, live: Mask, position: int) -> Any:
    """Non-zero at the elements of an input that live outputs depend on. The operation's own rule tells us."""
    if node.op.traits.drops:
        reached = pull(node, position, np.ones(node.shape) if live is None else live * 1.0)
    elif is_linear(node.op, position):  # ones could cancel, as they do in a Fourier transform
        reached = pull(node, position, np.where(live, np.nan, 0.0))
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
    if type(data) is Forgotten or all_finite(data):
        return data
    return np.where((reach() != 0) | np.isfinite(data), data, _ordinary(data) if harmless is None else harmless)


def _acts_elementwise(node: Node, position: int, live: Mask) -> bool:
    """Whether a user's rule keeps live and dropped elements apart, tried with a live element's numbers throughout."""
    if node.args[position].shape != node.shape or any(np.shape(arg) not in ((), node.shape) for arg in node.args):
        return False
    place = np.unravel_index(int(np.argmax(live)), node.shape)
    *args, out = (np.where(live, data, data[place]) if np.shape(data) else data for data in (*node.args, node.out))
    return bool(np.all(np.isnan(pull(revised(node, args, out), position, np.where(live, np.nan, 0.0))) == live))
