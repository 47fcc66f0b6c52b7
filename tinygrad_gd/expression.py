"""A formula such as `(x + 8)^2` as a function. Python's parser reads it, but only what is listed here can run."""

import ast
import math
import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import numpy as np

from .ops.elementwise import relu, sigmoid
from .ops.special import softplus

MAX_LENGTH = 2000
MAX_DEPTH = 100

TYPESET = str.maketrans({"\N{MINUS SIGN}": "-", "×": "*", "·": "*", "÷": "/", "²": "**2", "³": "**3"})
"""The operators of a formula that was pasted from a book."""
CONSTANTS = {"pi": math.pi, "e": math.e}
OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
FUNCTIONS: dict[str, Any] = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "exp": np.exp, "log": np.log, "ln": np.log, "log2": np.log2,
    "log10": np.log10, "sqrt": np.sqrt, "abs": np.abs, "relu": relu, "sigmoid": sigmoid, "softplus": softplus,
    "min": np.minimum, "max": np.maximum, "hypot": np.hypot, "logaddexp": np.logaddexp,
}  # fmt: skip

Part = Callable[[dict[str, Any]], Any]
"""A piece of an expression, as a function of the variables' values."""


def parse(text: str, variables: set[str]) -> tuple[Callable[..., Any], set[str]]:
    """The function that `text` spells, which takes `variables` by keyword, and the ones among them that it uses."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}: use Python")
    # To Python `^` binds more loosely than `+`, so it must be a power before Python sees it.
    source = " ".join(text.split()).replace("^", "**").translate(TYPESET)
    if strange := re.search(r"[^\w .,()+*/-]", source):
        raise ValueError(f"{strange[0]!r} cannot be part of an expression: use numbers, names, + - * / ^ and ( )")
    if touching := re.search(r"(?<![\w.])((?>[\d.]+(?:[eE][-+]?\d+)?)) ?([^\W\d_]\w*|\()|(\)) ?([\w.]+|\()", source):
        left, right = filter(None, touching.groups())
        raise ValueError(f"a product needs its `*`: write `{left}*{right}` in place of `{touching[0]}`")
    if source.count("(") != source.count(")"):
        raise ValueError(f"the brackets do not match: there are {source.count('(')} `(` and {source.count(')')} `)`")
    try:
        tree = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except SyntaxError as error:
        if "nested" in error.msg:
            raise _too_deep() from None
        raise ValueError(
            f"cannot read {text[:60]!r}: is an operator or an operand missing? Write as in `2*x^2 + 1`"
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise _too_deep()
    whole = _part(tree, variables)
    return (lambda **values: whole(values)), variables & {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)}


def _too_deep() -> ValueError:
    return ValueError(f"the expression is nested more than {MAX_DEPTH} deep: write it as a Python function")


def _part(node: ast.expr, variables: set[str]) -> Part:
    match node:
        case ast.Constant(number) if type(number) in (int, float):
            return _number(float(str(number)))  # by way of text, a huge integer becomes infinity
        case ast.Name(name) if name in variables:
            return lambda values: values[name]
        case ast.Name(name) if name in CONSTANTS:
            return _number(CONSTANTS[name])
        case ast.Name(name) if name in FUNCTIONS:
            raise ValueError(f"`{name}` is a function: write `{name}(x)`")
        case ast.Name(name):
            raise ValueError(f"`{name}` has no value: give it one after the expression, as in {name}=1")
        case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
            function, operands = OPERATORS[type(operator)], [operand]
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            function, operands = OPERATORS[type(operator)], [left, right]
        case ast.Call(ast.Name(name), operands, []):
            function = _function(name, len(operands), variables)
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy" | "math"), name)):
            raise ValueError(f"functions take no prefix here: write `{name}(...)`")
        case _:
            raise ValueError(
                f"`{ast.unparse(node)[:60]}` is not allowed: use numbers, variables, + - * / ^ and functions"
            )
    first, *rest = (_part(operand, variables) for operand in operands)
    return _binary(function, first, rest[0]) if rest else lambda values: function(first(values))


def _number(number: float) -> Part:
    return lambda values: number


def _binary(function: Any, first: Part, second: Part) -> Part:
    return lambda values: function(first(values), second(values))


def _function(name: str, operands: int, variables: set[str]) -> Any:
    if name not in FUNCTIONS:
        if name in variables or name in CONSTANTS:
            raise ValueError(f"`{name}` is not a function: for a product, write `{name}*(...)`")
        choices = get_close_matches(name.lower(), FUNCTIONS, 1) or FUNCTIONS
        raise ValueError(f"unknown function `{name}`: try {', '.join(choices)}")
    needed = getattr(FUNCTIONS[name], "nin", 1)
    if operands != needed:
        raise ValueError(
            f"`{name}` takes {needed}, not {operands} arguments: write `{name}({'x, y' if needed > 1 else 'x'})`"
        )
    return FUNCTIONS[name]
