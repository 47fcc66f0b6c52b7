"""Forward mode: nudge one input, and carry its effect, the tangent, along with the values. It uses the same rules."""

import ast
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ..engine.accumulation import finished
from ..engine.apply import apply
from ..engine.core import Array, Node, pull
from ..engine.errors import GradientError
from ..engine.mode import QUIET
from ..engine.operations import is_linear
from ..engine.traits import Pattern
from ..transforms import jvp
from .boxes import Box
from .formula import Term, applied, called, plus, tangent_of, times
from .walk import Walk


class Pass(NamedTuple):
    """One forward pass, which nudges one `element` of `source`."""

    source: Box
    element: tuple[int, ...]
    tangents: dict[Node, Array]

    @property
    def name(self) -> str:
        return self.source.name + (str(list(self.element)) if self.element else "")

    def at(self, node: Node) -> Array:
        return finished(self.tangents.get(node, np.float64(0)), node)

    def rounding(self) -> float:
        """How far rounding may have moved the result: half the digits of the largest tangent on the way."""
        errors = [np.sqrt(np.finfo(each.dtype).eps) * np.abs(each) for each in self.tangents.values()]
        return max(float(np.max(each, initial=0, where=np.isfinite(each))) for each in errors)


def passes(walk: Walk) -> Iterator[Pass]:
    """One for each element of each input that is shown."""
    for box in walk.boxes:
        if box.node and box.is_input:
            for element in np.ndindex(box.shape):
                nudge = np.zeros(box.shape, box.node.out.dtype)
                nudge[element] = 1
                yield Pass(box, element, _forward_pass(walk, {box.node: nudge[()]}))


@np.errstate(all="ignore")
def _forward_pass(walk: Walk, tangents: dict[Node, Array]) -> dict[Node, Array]:
    """Oldest node first: each one's tangent is the sum of what the tangents of its operands do to it."""
    for node in reversed(walk.nodes):
        moved = [(position, tangents[parent]) for position, parent in enumerate(node.parents) if parent in tangents]
        if moved:
            twin = walk.in_full(node)
            tangents[node] = finished(reduce(add, [_push(twin, *each) for each in moved]), node)
    return tangents


def _push(node: Node, position: int, tangent: Array) -> Array:
    """One step forward, the chain rule: what the `tangent` of an operand contributes to that of `node`."""
    traits = node.op.traits
    has_slope = traits.elementwise or (traits.custom and not node.shape)
    if not has_slope or np.iscomplexobj(node.out) or np.iscomplexobj(tangent):
        return _jacobian_times(node, position, tangent)
    slope = pull(node, position, np.ones(node.shape)[()])
    if slope is None:
        return np.zeros(node.shape)
    is_left_out = (slope == 0) & traits.drops
    if np.ndim(tangent):  # the elements that this pass does not nudge
        is_left_out = is_left_out | (tangent == 0)
    product = np.where(is_left_out, 0, slope * tangent)
    return product if node.shape else product.sum()


def _jacobian_times(node: Node, position: int, tangent: Array) -> Array:
    def operation(operand: Array) -> Array:
        return apply(node.op, (*node.args[:position], operand, *node.args[position + 1 :]), node.params)

    token = QUIET.set(True)  # the notes say what is not finite
    try:
        return jvp(operation, node.args[position], tangent)
    except GradientError as error:
        error.add_note(f"Forward mode needs the slope of each result of `{node.op.name}`: leave out `forward_mode`.")
        raise
    finally:
        QUIET.reset(token)


def tangent_formula(box: Box, node: Node) -> Term:
    """How the tangent of `box` follows from those of its operands."""
    tracked = [position for position, operand in enumerate(box.operands) if operand.node]
    rearranges = not box.fold and not node.op.traits.elementwise and len(tracked) == box.arity
    if rearranges and all(is_linear(node.op, position) for position in tracked):
        return applied(node.op, [tangent_of(operand.name) for operand in box.operands], node.params)
    shares = [_share(box, node, position) for position in tracked]
    if box.is_cut:
        shares.append(ast.Name("…"))
    return reduce(plus, shares)


def _share(box: Box, node: Node, position: int) -> Term:
    operand, arrow = box.operands[position], box.arrows.get(position)
    tangent = tangent_of(operand.name)
    if not box.fold and node.op.traits.pattern in (Pattern.CONTRACT, Pattern.GATHER):  # linear in each operand
        return applied(node.op, [*box.terms[:position], tangent, *box.terms[position + 1 :]], node.params)
    if arrow is None or arrow.slope is None:
        return ast.BinOp(ast.Name(f"jacobian({box.name}, {operand.name})"), ast.MatMult(), tangent)
    product = times(arrow.slope, tangent)
    return called("sum", product) if operand.shape and not box.shape else product
