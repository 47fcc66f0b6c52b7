"""Running a program with no code written for it. That serves the first calls, until writing code would pay."""

from typing import Any

import numpy as np

from ..engine.core import Array
from .program import GUARD, Program, Var


def _holds(var: Var, out: Array) -> bool:
    """A guard must be true, and a user's function must give what was recorded."""
    return bool(out) if var.op is GUARD else (out.shape, out.dtype) == (var.shape, var.dtype)


def interpret(program: Program, *inputs: Array) -> tuple[Array, ...] | None:
    """The outputs, or None if a guard fails. Every result is kept to the end, so the arrays should be small."""
    values: dict[Any, Array] = dict(zip(program.inputs, inputs, strict=True))
    for var in program.body:
        out = var.op.forward(*[values.get(arg, arg.value) for arg in var.args], **var.params)  # type: ignore[union-attr]
        if var.traits.custom and not _holds(var, out):
            return None
        values[var] = out[()] if type(out) is np.ndarray and not var.shape else out
    outputs: list[Array] = [values.get(var, var.value) for var in program.outputs]
    return tuple([out.copy() if copied else out for out, copied in zip(outputs, program.copied(), strict=True)])
