"""An operation's `native` formula, fitted to the dtypes of one use. Derivatives are never written here."""

from typing import Any

import numpy as np

from ..engine.operations import has_rule
from ..engine.traits import Cost, Template, written
from .program import Var

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)


def is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and dtype.name in ("float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool")


def cast(text: str, source: Any, target: np.dtype[Any]) -> str:
    """`source` None stands for float64 arithmetic."""
    if target == (np.float64 if source is None else source):
        return text
    return f"({text} != 0)" if target == np.bool else f"np.{target.name}({text})"


def operands(var: Var, dtype: np.dtype[Any]) -> list[str]:
    """`{0}`, `{1}`, ... for the operands of `var`, each converted to `dtype`. A condition stays as it is."""
    assert var.op
    texts = []
    for place, arg in enumerate(var.args):
        is_condition = var.op.rules and not has_rule(var.op, place)
        texts.append(cast(f"{{{place}}}", arg.dtype, arg.dtype if is_condition else dtype))
    return texts


def cost(var: Var) -> Cost:
    given = var.traits.cost
    return given if isinstance(given, Cost) else given(var.use())


def _template(var: Var) -> Template:
    native = var.traits.native
    if var.dtype.kind == "f":
        return native.floats
    if var.dtype == np.bool:
        return native.booleans
    return native.integers if native.exact or var.dtype == _INT64 else ""  # narrower integers would wrap round


def _compared_as(var: Var) -> np.dtype[Any]:
    if len(var.args) == 1:
        return _FLOAT64
    common = np.result_type(*(arg.value if type(arg.value) in (int, float) else arg.dtype for arg in var.args))
    return _INT64 if common.kind in "iu" else common


def formula(var: Var) -> str:
    """One element of `var`, with `{0}`, `{1}`, ... for its operands; empty if it has to be left to NumPy."""
    native = var.traits.native
    texts = operands(var, _compared_as(var) if native.compares else var.dtype)
    if var.dtype.kind != "f" or native.exact:
        return written(_template(var), var.use(texts))
    # float32 is worked in float64, and rounded after each step.
    text = written(_template(var), var.use([cast(operand, var.dtype, _FLOAT64) for operand in texts]))
    return text and cast(text, None, var.dtype)
