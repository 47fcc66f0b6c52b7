"""One element of an operation's result, as a tree. It comes from the `native` trait; no derivative is written here."""

import ast
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...engine.operations import has_rule
from ...engine.traits import Cost, Template, written
from ..program import Var

FLOAT64, INT64, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.bool)
NATIVE_TYPES = {*map(np.dtype, ("float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool"))}

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip


class Operand(NamedTuple):
    """A statement's operand at `place`, converted to `dtype` if there is one."""

    place: int
    dtype: np.dtype[Any] | None = None


class Apply(NamedTuple):
    """`function` is one of the `SYMBOLS`, or a name in `elementary.FUNCTIONS`."""

    function: str
    operands: tuple["Formula", ...]


Formula = Operand | Apply | float
COPY = Operand(0)


@cache
def parse(text: str, dtypes: tuple[np.dtype[Any] | None, ...] = ()) -> Formula:
    """The tree for a text such as `exp({0}) + {1}`. The operands are converted to `dtypes`."""

    def tree(node: ast.expr) -> Formula:
        match node:
            case ast.Set(elts=[ast.Constant(value=int(place))]):  # which is how Python reads `{0}`
                return Operand(place, dtypes[place] if dtypes else None)
            case ast.Constant(value=int(number) | float(number)):
                return number
            case ast.Attribute(attr="inf"):
                return np.inf
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return Apply("negative", (tree(operand),))
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                return Apply(SYMBOLS[type(symbol)], (tree(left), tree(right)))
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=operands):
                return Apply(name, tuple(map(tree, operands)))
        raise ValueError(f"a native formula cannot hold `{ast.unparse(node)}`")

    return tree(ast.parse(text, mode="eval").body)


def cost(var: Var) -> Cost:
    given = var.traits.cost
    return given if isinstance(given, Cost) else given(var.use())


def _template(var: Var) -> Template:
    native = var.traits.native
    if var.dtype.kind == "f":
        return native.floats
    if var.dtype == BOOL:
        return native.booleans
    return native.integers if native.exact or var.dtype == INT64 else ""  # narrower integers would wrap round


def _compared_as(var: Var) -> np.dtype[Any]:
    if len(var.args) == 1:
        return FLOAT64
    common = np.result_type(*(arg.value if type(arg.value) in (int, float) else arg.dtype for arg in var.args))
    return common if common.kind == "f" else INT64


def formula(var: Var) -> Formula | None:
    """One element of `var`, or None if it has to be left to NumPy."""
    assert var.op
    places = range(len(var.args))
    text = written(_template(var), var.use([f"{{{place}}}" for place in places]))
    if not text:
        return None
    dtype = _compared_as(var) if var.traits.native.compares else var.dtype
    is_condition = [var.op.rules and not has_rule(var.op, place) for place in places]
    return parse(text, tuple([None if condition else dtype for condition in is_condition]))
