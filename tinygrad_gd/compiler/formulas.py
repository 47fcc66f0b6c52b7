"""Each elementwise operation's forward function as a scalar formula for Numba. Derivatives are never written here."""

from typing import Any

import numpy as np

from .program import Var
from .straight import INFIX

CHEAP = ("add", "subtract", "multiply", "negative", "square", "power", "absolute", "maximum", "minimum", "relu", "step")

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_ON_BOOLEANS = {
    "bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "bitwise_xor": "{0} ^ {1}", "invert": "{0} ^ True",
    "logical_and": "{0} & {1}", "logical_or": "{0} | {1}", "logical_xor": "{0} ^ {1}", "logical_not": "{0} ^ True",
}  # fmt: skip
_ON_INTEGERS = {"add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "negative": "-{0}"}
_TESTS = {"isfinite": "abs({0}) < np.inf", "isinf": "abs({0}) == np.inf", "isnan": "{0} != {0}"}
_AS_IN_NUMPY = """sqrt cbrt exp2 expm1 log2 log10 tan arcsin arccos arctan arctan2 sinh cosh arcsinh arccosh arctanh
    hypot floor ceil trunc rint remainder floor_divide"""
ON_FLOATS = {
    **_ON_INTEGERS,
    **{name: f"np.{name}({{args}})" for name in _AS_IN_NUMPY.split()},
    **{name: f"{name}({{args}})" for name in ("exp", "log", "log1p", "tanh", "sin", "cos", "expit", "logaddexp")},
    "sech_squared": "sech_squared({0})",
    "divide": "{0} / {1}",
    "power": "{0} ** {1}",
    "reciprocal": "1.0 / {0}",
    "square": "{0} * {0}",
    "absolute": "abs({0})",
    "maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "relu": "select({0} < 0.0, 0.0, {0})",
    "step": "select({0} == {1}, 0.5, select({0} < {1}, 0.0, 1.0))",
    "sign": "select({0} > 0.0, 1.0, select({0} < 0.0, -1.0, {0}))",
    "gap": "select({0} == {1}, 0.0, {0} - {1})",
    "one_minus_square": "(1.0 - {0}) * (1.0 + {0})",
    "erf": "math.erf({0})",
    "erfc": "math.erfc({0})",
}


def is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and dtype.name in ("float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool")


def cast(text: str, source: Any, target: np.dtype[Any]) -> str:
    """`source` None stands for float64 arithmetic."""
    if target == (np.float64 if source is None else source):
        return text
    return f"({text} != 0)" if target == np.bool else f"np.{target.name}({text})"


def operands(var: Var, dtype: np.dtype[Any]) -> list[str]:
    """`{0}`, `{1}`, ... for the operands of `var`, each converted to `dtype`."""
    return [cast(f"{{{place}}}", arg.dtype, dtype) for place, arg in enumerate(var.args)]


def formula(var: Var) -> str | None:
    """The operation, with `{0}`, `{1}`, ... for its operands; None if Numba has to leave it to NumPy."""
    name, dtype = var.name, var.dtype
    common = np.result_type(*(arg.value if type(arg.value) in (int, float) else arg.dtype for arg in var.args))
    if name == "where":
        return f"select({{0}}, {', '.join(operands(var, dtype)[1:])})"
    if name == "astype" or (name == "truncate" and (dtype == np.bool or var.args[0].dtype.kind != "f")):
        return operands(var, dtype)[0]
    if name in _COMPARISONS:
        return f" {INFIX[name]} ".join(operands(var, np.dtype(np.int64) if common.kind in "iu" else common))
    if name in _TESTS:
        return _TESTS[name].format(*operands(var, np.dtype(float)))
    if dtype.kind != "f":
        text = (_ON_BOOLEANS if dtype == np.bool else _ON_INTEGERS if dtype == np.int64 else {}).get(name)
        return text and text.format(*operands(var, dtype))
    text = ON_FLOATS.get(name)
    if name == "power" and not var.args[1].shape and var.args[1].value in (0.5, *range(-1, 9)):
        exponent = var.args[1].value
        text = {0.5: "np.sqrt({0})", -1: "1.0 / {0}", 0: "1.0"}.get(exponent) or " * ".join(["{0}"] * int(exponent))
    wide = [
        cast(operand, dtype, np.dtype(float)) for operand in operands(var, dtype)
    ]  # float32 is rounded after each step
    return text and cast(text.format(*wide, args=", ".join(wide)), None, dtype)
