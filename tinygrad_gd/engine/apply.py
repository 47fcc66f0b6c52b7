"""Running one operation on whatever the user gave it: Values, numbers, arrays, lists or pandas objects."""

import sys
import weakref
from typing import Any

import numpy as np

from .convert import as_array, labels_of, merge_labels
from .graph import Node
from .mode import MODE, ORDINARY
from .op import Array, Op
from .value import NO_PARAMS, Value, as_value, holds_values, needed_by, tracked, wrap
from .views import Alias, Memory


def apply(op: Op, operands: tuple[Any, ...], params: dict[str, Any] = NO_PARAMS) -> Any:
    """Run `op`. If an operand is tracked, the result gets a node that holds what the backward pass will need."""
    x = operands[0]
    if len(operands) == 1 and type(x) is Value and x._node and not x._special and op.rules and MODE.get() is ORDINARY:
        out = op.forward(x._data, **params) if params else op.forward(x._data)  # the usual case, done quickly
        if type(out) is np.ndarray and not out.shape:
            out = out[()]
        result = tracked(op, (x._node,), (x._data,), params, out, sys._getframe(2))
    else:
        result = _apply_with_care(op, operands, params)
    if op.view and type(result) is Value and result._data.shape and type(x) is Value and len(operands) == 1:
        note_view(x, result)
    return result


def _apply_with_care(op: Op, operands: tuple[Any, ...], params: dict[str, Any]) -> Any:
    args: list[Array] = []
    parents: list[Node | None] = []
    borrowed = []  # positions of arrays that the user can still change
    labels, values, tracks = None, False, False
    for operand in operands:
        kind, parent = type(operand), None
        if kind is not Value and kind is not float and kind is not int and kind is not np.float64:
            if kind is np.ndarray and operand.dtype.kind in "fiub":
                borrowed.append(len(args))
            elif holds_values(operand):
                operand, kind = as_value(operand), Value
            else:
                labels, operand = merge_labels(labels, labels_of(operand)), as_array(operand)
                borrowed.append(len(args))
        if kind is Value:
            if operand._special:
                if operand._labels:
                    labels = merge_labels(labels, operand._labels)
                if operand._alias:
                    operand._alias.check()
                if operand._lent:
                    borrowed.append(len(args))
            values, parent, operand = True, operand._node, operand._data
            if parent:
                tracks = True
        args.append(operand)
        parents.append(parent)

    out = op.forward(*args, **params)
    if type(out) is np.ndarray and not out.shape:
        out = out[()]
    tracking, tape = MODE.get()
    if not values or not (op.differentiable or (tape and any(map(tape.knows, args)))):
        return out
    tracks = tracks and tracking and op.differentiable
    if borrowed and (tracks or tape):
        for position in borrowed:
            if tape or args[position].size <= op.small or position in needed_by(op, parents):
                args[position] = args[position].copy("K")
    if op.view and 0 in borrowed and len(args) == 1 and out.shape:
        out = out.copy("K")
    if tape:
        out = tape.record(op, tuple(args), params, out)
    result = tracked(op, tuple(parents), tuple(args), params, out, sys._getframe(3)) if tracks else wrap(out)
    if labels:
        result._labels, result._special = labels, True
    return result


def note_view(source: Value, view: Value) -> None:
    """NumPy would let these two share their memory."""
    if source._alias is None:
        source._alias, source._special = Alias(Memory(weakref.ref(source))), True
    view._alias, view._special = Alias(source._alias.memory), True
