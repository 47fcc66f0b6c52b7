"""Finding the elements that the data fixes, such as `0 / tau` or `ndtr(inf - x)`. They have no slope, to any order.

We run the graph again with NaN for every parameter. NaN spreads to whatever depends on it, so a number that comes out
is fixed. Where a NaN spreads though the result cannot change, as in `0 * x`, the operation `absorbs` it.
"""

import math
from contextvars import ContextVar
from typing import Any

import numpy as np

from .careful import Mask, all_finite
from .complex_numbers import is_complex
from .core import Array, History, Node, Op, history, numbers
from .memory import Forgotten, replay
from .operations import has_rule, is_linear
from .traits import Pattern

_FALSE_ZERO = ContextVar("false_zero", default=-1)


def note_false_zero() -> None:
    """A plain number that holds at this one point alone, as `np.sign` of a parameter at 0 does, looks like data.

    In the graphs that may hold it, no element counts as fixed.
    """
    _FALSE_ZERO.set(next(numbers))


def fixed_elements(nodes: History, lift: Any = None) -> dict[Node, Mask]:
    """The mask of the fixed and finite elements, for each node that has any.

    `lift` runs an operation on Values, and is given while a tape listens, which must see how the masks are made.
    """
    if _FALSE_ZERO.get() > nodes[-1].number:
        return {}
    output = nodes[0]
    known = _numbers(nodes)
    if lift:
        known = {node: (tuple(map(lift.array, args)), lift.array(out)) for node, (args, out) in known.items()}
    # An overflow hides a slope. That is harmless only if it was rounded away before the end.
    overflows_count = bool(all_finite(known[output][1]))
    shadows: dict[Node, Array] = {}
    masks = {}
    for node in reversed(nodes):
        args, out = known[node]
        shadow = _shadow(node, args, out, shadows, lift) if node.parents else None
        if overflows_count and node.op.traits.overflows:
            shadow = _with(shadow, np.isinf(out), out)
        if shadow is not None:
            shadows[node] = shadow
            mask = np.isfinite(shadow) & np.isfinite(out)
            if mask.any():
                masks[node] = mask
    return masks


def _numbers(nodes: History) -> dict[Node, tuple[tuple[Array, ...], Array]]:
    if any(type(data) is Forgotten for node in nodes for data in (*node.args, node.out)):
        return replay(history(nodes[0]))
    return {node: (node.args, node.out) for node in nodes}


def _shadow(node: Node, args: tuple[Array, ...], out: Array, shadows: dict[Node, Array], lift: Any) -> Array:
    """The node's result with NaN wherever it depends on a parameter, or None if it does everywhere."""
    op = node.op
    positions = [position for position in range(len(args)) if has_rule(op, position)]
    if not any(_may_fix(op, shadows, args[position], node.parents[position]) for position in positions):
        return None
    inputs = list(args)
    for position, parent in enumerate(node.parents):
        if parent:
            inputs[position] = shadows[parent] if parent in shadows else np.full(parent.shape, _unknown(parent.out))[()]
    shadow = None
    moves = all(is_linear(op, position) for position in positions)
    keeps_nan_in_place = op.traits.elementwise or op.traits.pattern is Pattern.REDUCE or moves  # `sort` does not
    if keeps_nan_in_place:
        result = lift.apply(op, tuple(inputs), node.params) if lift else op.forward(*inputs, **node.params)
        shadow = _with(None, ~np.isnan(result), out)
    if op.traits.absorbs:
        shadow = _with(shadow, op.traits.absorbs(out, *inputs, **node.params), out)
    return shadow


def _may_fix(op: Op, shadows: dict[Node, Array], arg: Array, parent: Node | None) -> bool:
    """Whether this input could leave some of the result fixed. A number such as the 2 in `2 * x` cannot."""
    if parent:
        return parent in shadows
    if op.traits.drops and type(arg) in (int, float):  # what it leaves out has no slope already
        return math.isinf(arg)
    is_ordinary_number = type(arg) in (int, float) and 0 < abs(arg) < np.inf
    return not (is_ordinary_number and op.traits.elementwise)


def _with(shadow: Array, mask: Mask, out: Array) -> Array:
    """`shadow`, in which the elements at `mask` are fixed too."""
    if is_complex(out):  # one part may be infinite while the other still moves
        mask = mask & np.isfinite(out)
    if not np.any(mask):
        return shadow
    return np.where(mask, out, _unknown(out) if shadow is None else shadow)[()]


def _unknown(like: Array) -> complex:
    """NaN, in both parts of a complex number."""
    return complex(np.nan, np.nan) if is_complex(like) else np.nan
