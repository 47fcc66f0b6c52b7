"""Running one operation on whatever the user gave it: Values, numbers, arrays, lists or pandas objects."""

import sys
from typing import Any

from numpy import ndarray

from .complex_numbers import adapted
from .convert import as_operand
from .core import NO_PARAMS, Array, Node, Op, make_node
from .memory import forget
from .mode import MODE, ORDINARY
from .operations import is_differentiable, needed
from .traits import SMALL
from .value import NUMBERS, Value, as_value, catch_up, holds_values, note_view, noted, of_one, wrap


def apply(op: Op, operands: tuple[Any, ...], params: dict[str, Any] = NO_PARAMS) -> Any:
    """Run `op`. If an operand is tracked, the result gets a node that holds what the backward pass will need."""
    x = operands[0]
    if len(operands) > 1:
        return _apply_with_care(op, operands, params)
    if type(x) is not Value:
        is_plain = type(x) is ndarray and x.dtype.kind in "fc"  # as in a rule
        if is_plain and MODE.get() is ORDINARY:
            return _scalar_if_no_axes(op.forward(x, **params))
        return _apply_with_care(op, operands, params)
    is_quiet = x._guard is None or x._guard.is_quiet()
    is_tracked = x._node is not None and op.rules and MODE.get() is ORDINARY
    if is_quiet and is_tracked:  # the usual case, which needs no care
        result = of_one(op, x, params, sys._getframe(2))
    else:
        result = _apply_with_care(op, operands, params)
    if op.traits.view and type(result) is Value and result._array.shape:
        note_view(x, result)
    return result


def _apply_with_care(op: Op, operands: tuple[Any, ...], params: dict[str, Any]) -> Any:
    args, parents, borrowed, has_values = _unpacked(operands)
    tracking, tape, _ = MODE.get()
    is_recorded = tape is not None and any(map(tape.knows, args))
    if not has_values or not (is_differentiable(op) or is_recorded):
        return _scalar_if_no_axes(op.forward(*args, **params))

    is_tracked = tracking and is_differentiable(op) and any(parents)
    if is_tracked or tape:
        for position in borrowed:
            if tape or args[position].size <= op.traits.small or position in needed(op, parents):
                args[position] = args[position].copy("K")
    inputs = tuple(args)
    out = _scalar_if_no_axes(op.forward(*inputs, **params))
    if op.traits.view and borrowed == [0] and out.shape:
        out = out.copy("K")
    if tape:
        out = tape.record(op, inputs, params, out)
    if not is_tracked:
        return wrap(out)
    result = noted(wrap(out, make_node(op, inputs, tuple(parents), params, out)), sys._getframe(3))
    if out.size <= SMALL:  # `noted` has seen to a larger one
        forget(result)
    return result


def _unpacked(operands: tuple[Any, ...]) -> tuple[list[Array], list[Node | None], list[int], bool]:
    """The operands' arrays and nodes, the positions that the user can still change, and whether any is a Value."""
    args: list[Array] = []
    parents: list[Node | None] = []
    borrowed, has_values = [], False
    for operand in operands:
        kind, parent = type(operand), None
        if kind is ndarray and operand.dtype.kind in "fiub":
            borrowed.append(len(args))
        elif kind is Value or (kind not in NUMBERS and holds_values(operand)):
            value = as_value(operand)
            if value._guard:
                catch_up(value)
                if value._guard.lent:
                    borrowed.append(len(args))
            has_values, parent, operand = True, value._node, value._array
        elif kind is complex:
            operand = adapted(operand, operands)
        elif kind not in NUMBERS:
            operand = as_operand(operand)
            borrowed.append(len(args))
        args.append(operand)
        parents.append(parent)
    return args, parents, borrowed, has_values


def _scalar_if_no_axes(out: Array) -> Array:
    """A NumPy scalar is quicker than an array with no axes, and cannot change."""
    return out[()] if type(out) is ndarray and not out.shape else out
