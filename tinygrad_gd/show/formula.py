"""Formulas. To learn the formula of a derivative, we run its rule on named Values and write down what it does."""

import ast
import re
from copy import deepcopy
from typing import Any

import numpy as np

from ..engine.backward import pull
from ..engine.careful import revised
from ..engine.graph import Leaf, Node
from ..engine.mode import using
from ..engine.op import Array, Op, Patch
from ..engine.value import data_of, wrap
from ..ops.define import on_purpose
from ..ops.indexing import Slot
from .text import MAX_LISTED, printable, summary

Term = ast.expr
"""A formula is a Python syntax tree, so `ast.unparse` knows where the brackets go."""

MAX_OPERATIONS = 20
MAX_OPERANDS = 6
BOOKKEEPING = ("edges", "rest", "index", "indices")

# How an operation itself is written, where that is not `name(a, b)`.
NOTATION = {
    "add": "a + b", "subtract": "a - b", "multiply": "a * b", "divide": "a / b", "power": "a ** b", "matmul": "a @ b",
    "negative": "-a", "remainder": "a % b", "floor_divide": "a // b", "bitwise_and": "a & b", "bitwise_or": "a | b",
    "equal": "a == b", "not_equal": "a != b", "less": "a < b", "less_equal": "a <= b", "greater": "a > b",
    "greater_equal": "a >= b", "absolute": "abs(a)", "expit": "sigmoid(a)", "psi": "digamma(a)", "gap": "a - b",
    "sech_squared": "1 / cosh(a) ** 2", "one_minus_square": "1 - a ** 2", "step": "1 if a > b else 0",
    "corner": "a", "at_tie": "a", "slogdet": "log(abs(det(a)))", "input": "a",
}  # fmt: skip


def symbol(name: str) -> Term:
    """A name that could be misread as a formula gets brackets."""
    return ast.Name(f"({name})" if re.search(r"^[\d.]|[-+*/@ ]", name) else name)


def literal(data: Array) -> Term:
    text = summary(data) if np.size(data) <= MAX_LISTED else f"[{summary(data)}]"
    return _filled("-a", ast.Name(text[1:])) if text[0] == "-" else ast.Name(text)


def _filled(template: str, *terms: Term) -> Term:
    """`template` with the terms in place of `a` and `b`."""
    given = dict(zip("ab", terms, strict=False))

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Term:
            return deepcopy(given.get(node.id, node))  # `unparse` gives a shared node the same brackets everywhere

    return Fill().visit(ast.parse(template, mode="eval")).body  # type: ignore[no-any-return]


def _index(parts: tuple[Any, ...], arrays: list[Term]) -> str:
    def spell(part: Any) -> str:
        if type(part) is slice:
            return f"{part.start}:{part.stop}:{part.step}".removesuffix(":None").replace("None", "")
        return ast.unparse(arrays[part.position]) if type(part) is Slot else "..." if part is ... else str(part)

    return ", ".join(map(spell, parts))


def written(op: Op, terms: list[Term], params: dict[str, Any]) -> Term:
    """`op` applied to `terms`, as a user would write it."""
    name = "" if op.custom else op.name
    if name in NOTATION:
        return _filled(NOTATION[name], *terms)
    if name == "transpose" and params["axes"] == (1, 0):
        return _filled("a.T", *terms)
    if name == "getitem":
        return ast.Subscript(terms[0], ast.Name(_index(params["index"], terms[1:])))
    if name == "setitem":
        return ast.Name(
            f"({ast.unparse(terms[0])} with [{_index(params['index'], terms[2:])}] = {ast.unparse(terms[1])})"
        )
    if name == "einsum":
        terms, params = [ast.Constant(f"{','.join(params['terms'])}->{params['output']}"), *terms], {}
    if len(terms) > MAX_OPERANDS:
        terms = [*terms[:3], ast.Name(f"… {len(terms) - 3:,} more")]
    options = [
        ast.keyword(key, ast.Name(printable(value[0] if key == "axis" and np.shape(value) == (1,) else value)))
        for key, value in params.items()
        if value is not None and (op.custom or key not in BOOKKEEPING)
    ]
    return ast.Call(ast.Name("place_in_zeros" if name == "scatter" else printable(op.name)), terms, options)


def _product(name: str, a: Term, b: Term) -> Term:
    """`a * b` or `a / b`, tidied."""
    left, right = ast.unparse(a), ast.unparse(b)
    match name, a, b:
        case _ if right == "1":
            return a
        case "multiply", _, _ if left in ("1", "-1"):
            return b if left == "1" else _negated(b)
        case "multiply", _, _ if left == right:
            return _filled("a ** 2", a)
        case "multiply", ast.UnaryOp(ast.USub(), inner), _ if ast.unparse(inner) == right:
            return _filled("-a ** 2", b)
        case "divide", ast.BinOp(top, ast.Div(), bottom), _ if ast.unparse(bottom) == right:
            return _filled("a / b ** 2", top, b)
    return _filled(NOTATION[name], a, b)


def _negated(term: Term) -> Term:
    match term:
        case ast.UnaryOp(ast.USub(), inner):
            return inner
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            return ast.BinOp(_negated(left), operator, right)
    return _filled("-a", term)


def _simplified(op: Op, terms: list[Term], args: tuple[Array, ...], params: dict[str, Any], out: Array) -> Term:
    """`written`, without the factors of 1, and without the guards for special points that we are not at."""
    texts = [ast.unparse(term) for term in terms]
    match "" if op.custom else op.name:
        case "add" | "subtract" | "multiply" if all(re.fullmatch(r"-?[\d.]+", text) for text in texts):
            return literal(out)
        case "multiply" | "divide":
            return _product(op.name, *terms)
        case "negative":
            return _negated(terms[0])
        case "power" if texts[1] == "1":
            return terms[0]
        case "getitem" | "reshape" if texts[0] == "1":
            return terms[0]
        case "subtract" | "gap" if "0" in texts:
            return terms[0] if texts[1] == "0" else _negated(terms[1])
        case "add" | "bitwise_or" if np.result_type(args[1]).kind == "b" and not np.any(args[1]):
            return terms[0]
        case "where" if np.all(args[0]) or not np.any(args[0]):
            return terms[1 if np.all(args[0]) else 2]
        case "step" if np.any(out == 0.5):
            return _filled("1 if a > b else 0.5 if a == b else 0", *terms)
    return written(op, terms, params)


class _Scribe:
    """A `Tape` that keeps a formula for each array that a rule computes."""

    def __init__(self) -> None:
        self.terms: dict[int, tuple[Term, Array]] = {}  # holding each array keeps its id from being used again
        self.operations = 0

    def note(self, data: Array, term: Term) -> Array:
        data = np.asarray(data).view()  # a new object, since equal numbers may stand for different things
        data = data if data.dtype == bool else data[()]  # NumPy has only one True, so that stays in its array
        self.terms[id(data)] = term, data
        return data

    def value(self, data: Array, term: Term) -> Array:
        """A tracked Value, so that a rule cannot turn it into a nameless number."""
        data = self.note(data, term)
        return on_purpose(wrap(data, Leaf(data) if data.dtype.kind == "f" else None))

    def term(self, data: Array) -> Term:
        data = data_of(data)
        return self.terms[id(data)][0] if self.knows(data) else literal(data)

    def knows(self, data: Array) -> bool:
        return id(data) in self.terms

    def record(self, op: Op, args: tuple[Array, ...], params: dict[str, Any], out: Array) -> Array:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise OverflowError("the formula is too long to read")
        return self.note(out, _simplified(op, [self.term(arg) for arg in args], args, params, out))

    def read(self, data: Array) -> None:
        """A rule may branch: the formula need only hold at this point."""

    def spoil(self, reason: str) -> None:
        """Nothing is replayed."""


def rule_formula(node: Node, position: int, operands: list[Term], g: Array, upstream: Term) -> str:
    """What the rule for one input of `node` computes, in terms of its `operands` and of the gradient `upstream`."""
    scribe, whole = _Scribe(), written(node.op, operands, node.params)
    args = list(node.args)
    for place, term in enumerate(operands[:MAX_OPERANDS]):
        if type(args[place]) not in (int, float):
            args[place] = scribe.value(args[place], term)
    try:
        with using(tracking=True, tape=scribe):
            result = pull(revised(node, args, scribe.value(node.out, whole)), position, scribe.value(g, upstream))
    except Exception:  # the rule has worked on plain arrays already, but nothing obliges it to work on Values
        return f"the rule of {printable(node.op.name)}"
    if type(result) is Patch:
        return f"{ast.unparse(scribe.term(result.values))} at [{_index(node.params['index'], operands[1:])}], else 0"
    return "0" if result is None else ast.unparse(scribe.term(result))
