"""Formulas. To learn the formula of a derivative, we run its rule on named Values and write down what it does."""

import ast
import re
from copy import deepcopy
from typing import Any

import numpy as np

from ..engine.accumulation import Patch
from ..engine.core import Array, Node, Op, pull
from ..engine.memory import revised
from ..engine.mode import using
from ..engine.safety import make_leaf
from ..engine.traits import Pattern, Template, Use, written
from ..engine.value import data_of, on_purpose, wrap
from ..ops.indexing import index_text
from .text import MAX_LISTED, printable, summary

Term = ast.expr
"""A formula is a Python syntax tree, so `ast.unparse` knows where the brackets go."""

MAX_OPERATIONS = 20
"""A longer rule teaches nothing as a formula, so it is only named."""
MAX_OPERANDS = 6
"""A call with more, as a long `stack` is, lists its first few and counts the rest."""
SUPERSCRIPTS = {"2": "²", "3": "³"}
TRIGONOMETRIC = re.compile(r"(sin|cos|tan)h?\(")
"""By custom, the power of such a function is written on its name."""


def symbol(name: str) -> Term:
    """A name that could be misread as a formula gets brackets."""
    return ast.Name(bracketed(name))


def bracketed(name: str) -> str:
    return f"({name})" if re.search(r"^[\d.]|[-+*/@^%<>=×· ]", name) else name


def tangent_of(name: str) -> Term:
    return ast.Name(f"{bracketed(name)}'")


def gradient_of(name: str) -> Term:
    return ast.Name(f"grad({name})")


def literal(data: Array) -> Term:
    text = summary(data) if np.size(data) <= MAX_LISTED else f"<{'×'.join(map(str, data.shape))} array>"
    if np.iscomplexobj(data) and not np.ndim(data):
        return ast.Name(f"({text})")
    return filled("-{0}", ast.Name(text[1:])) if text[0] == "-" else ast.Name(text)


def filled(template: Template, *terms: Term, params: Any = None) -> Any:
    """`template` with the terms for its operands, or None if it has nothing to say."""
    given = {f"_{place}": term for place, term in enumerate(terms)}
    text = written(template, Use(list(given), params))

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Term:
            return deepcopy(given.get(node.id, node))  # `unparse` gives a shared node the same brackets everywhere

    try:
        return Fill().visit(ast.parse(text, mode="eval")).body if text else None
    except SyntaxError:  # a notation in words, which brings its own brackets
        return ast.Name(written(template, Use([ast.unparse(term) for term in terms], params)))


def applied(op: Op, terms: list[Term], params: dict[str, Any]) -> Term:
    """`op` applied to `terms`, as a user would write it."""
    if len(terms) > MAX_OPERANDS:
        terms = [*terms[:3], ast.Name(f"… {len(terms) - 3:,} more")]
    options = [ast.keyword(key, _setting(key, value)) for key, value in params.items() if value is not None]
    return filled(op.traits.notation, *terms, params=params) or ast.Call(ast.Name(printable(op.name)), terms, options)


def _setting(key: str, value: Any) -> Term:
    is_one_axis = key == "axis" and np.shape(value) == (1,)
    return ast.Name(printable(value[0] if is_one_axis else value))


def _negated(term: Term) -> Term:
    match term:
        case ast.UnaryOp(ast.USub(), inner):
            return inner
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            return ast.BinOp(_negated(left), operator, right)
    return ast.UnaryOp(ast.USub(), term)


def _tidied(term: Term, out: Array = None) -> Term:
    """The last operation of `term`, which gives `out` if that is known, without the factors of 1 and the terms of 0."""
    match term:
        case ast.UnaryOp(ast.USub(), inner):
            return _negated(inner)
        case ast.Call(ast.Name("conj"), [ast.Call(ast.Name("conj"), [inner])]):
            return inner
    if not isinstance(term, ast.BinOp):
        return term
    left, right = ast.unparse(term.left), ast.unparse(term.right)
    are_numbers = all(re.fullmatch(r"-?[\d.]+", text) for text in (left, right))
    match term.op, term.left:
        case ast.Add() | ast.Sub() | ast.Mult(), _ if are_numbers and out is not None:
            return literal(out)
        case ast.Mult() | ast.Div() | ast.Pow(), _ if right == "1":
            return term.left
        case ast.Sub(), _ if "0" in (left, right):
            return term.left if right == "0" else _negated(term.right)
        case ast.Mult(), _ if left in ("1", "-1"):
            return term.right if left == "1" else _negated(term.right)
        case ast.Mult(), _ if left == right:
            return filled("{0} ** 2", term.left)  # type: ignore[no-any-return]
        case ast.Mult(), ast.UnaryOp(ast.USub(), inner) if ast.unparse(inner) == right:
            return filled("-{0} ** 2", term.right)  # type: ignore[no-any-return]
        case ast.Div(), ast.BinOp(top, ast.Div(), bottom) if ast.unparse(bottom) == right:
            return filled("{0} / {1} ** 2", top, term.right)  # type: ignore[no-any-return]
        case ast.Div(), ast.BinOp(factor, ast.Mult(), ast.BinOp(base, ast.Pow(), power)) if ast.unparse(base) == right:
            is_number = re.fullmatch(r"-?[\d.]+", ast.unparse(power))
            lower = literal(float(is_number[0]) - 1) if is_number else filled("{0} - 1", power)
            return filled("{0} * {1} ** {2}", factor, base, lower)  # type: ignore[no-any-return]
    return term


def _simplified(op: Op, terms: list[Term], args: tuple[Array, ...], params: dict[str, Any], out: Array) -> Term:
    """`applied`, tidied, and without the guards for special points that we are not at."""
    if op.traits.locally and (notation := op.traits.locally(out, *args)):
        return filled(notation, *terms)  # type: ignore[no-any-return]
    if op.traits.view and ast.unparse(terms[0]) == "1":  # any part or arrangement of ones
        return terms[0]
    if op.traits.pattern is Pattern.RESHAPE and (index := _new_axes(args[0].shape, out.shape)):
        return filled(f"{{0}}[{index}]", terms[0])  # type: ignore[no-any-return]
    term = applied(op, terms, params)
    if isinstance(term, ast.BinOp) and isinstance(term.op, ast.Add | ast.BitOr) and _is_all_false(args[1]):
        return terms[0]
    return _tidied(term, out)


def _new_axes(old: tuple[int, ...], new: tuple[int, ...]) -> str:
    """The index, such as `:, None`, that gives the shape `new` to an array of the shape `old`, if there is one."""
    without_ones = tuple(length for length in new if length != 1)
    if old in ((), new) or old != without_ones:
        return ""
    return ", ".join("None" if length == 1 else ":" for length in new)


def _is_all_false(data: Array) -> bool:
    return np.result_type(data).kind == "b" and not np.any(data)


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
        return on_purpose(wrap(data, make_leaf(data) if data.dtype.kind == "f" else None))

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


def rule_formula(node: Node, position: int, operands: list[Term], g: Array, upstream: Term) -> Term:
    """What the rule for one input of `node` computes, in terms of its `operands` and of the gradient `upstream`."""
    if node.op.traits.slope:
        return times(upstream, filled(node.op.traits.slope, *operands))
    scribe, whole = _Scribe(), applied(node.op, operands, node.params)
    args = list(node.args)
    for place, term in enumerate(operands[:MAX_OPERANDS]):
        if isinstance(args[place], np.ndarray | np.generic):
            args[place] = scribe.value(args[place], term)
    try:
        with using(tracking=True, tape=scribe):
            result = pull(revised(node, args, scribe.value(node.out, whole)), position, scribe.value(g, upstream))
    except Exception:  # the rule has worked on plain arrays already, but nothing obliges it to work on Values
        return in_words(node.op.name)
    if type(result) is Patch:
        index = index_text(node.params["index"], [ast.unparse(term) for term in operands[1:]])
        return ast.Name(f"{ast.unparse(scribe.term(result.values))} at [{index}], else 0")
    return ast.Name("0") if result is None else scribe.term(result)


def in_words(name: str) -> Term:
    """Stands for a rule that has no formula short enough to read."""
    return ast.Name(f"the rule of {printable(name)}")


def times(left: Term, right: Term) -> Term:
    if isinstance(right, ast.BinOp) and isinstance(right.op, ast.Mult):  # a product of products needs no brackets
        return times(times(left, right.left), right.right)
    return tidied(ast.BinOp(left, ast.Mult(), right))


def plus(left: Term, right: Term) -> Term:
    negated = _negated(right)
    if ast.unparse(right).startswith("-") and not ast.unparse(negated).startswith("-"):
        return ast.BinOp(left, ast.Sub(), negated)
    return ast.BinOp(left, ast.Add(), right)


def tidied(term: Term) -> Term:
    """A whole formula without its factors of 1 and its terms of 0."""

    class Tidy(ast.NodeTransformer):
        def generic_visit(self, node: Any) -> Term:
            return _tidied(super().generic_visit(node))  # type: ignore[arg-type]

    return Tidy().visit(deepcopy(term))  # type: ignore[no-any-return]


def called(name: str, term: Term) -> Term:
    return ast.Call(ast.Name(name), [term], [])


def conjugated(term: Term, real: list[Term]) -> Term:
    """The conjugate of `term`, taken factor by factor, so that two conjugates cancel. `real` terms need none."""
    match term:
        case ast.Call(ast.Name("conj"), [inner]):
            return inner
        case ast.UnaryOp(operator, inner):
            return ast.UnaryOp(operator, conjugated(inner, real))
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.MatMult() as operator, right):
            return ast.BinOp(conjugated(left, real), operator, conjugated(right, real))
    text = ast.unparse(term)
    return term if re.fullmatch(r"[\d.]+", text) or text in map(ast.unparse, real) else called("conj", term)


def summed(term: Term, shape: tuple[int, ...], into: tuple[int, ...]) -> Term:
    """`term`, which has `shape`, with the broadcasting from the shape `into` undone."""
    if shape == into:
        return term
    added = len(shape) - len(into)
    axes = tuple(axis for axis, length in enumerate(shape) if axis < added or length != into[axis - added])
    options = [ast.keyword("axis", _setting("axis", axes))] if into else []
    if into and not added:
        options.append(ast.keyword("keepdims", ast.Name("True")))
    return ast.Call(ast.Name("sum"), [term], options)


def typeset(term: Term) -> str:
    """`term` as a textbook prints it: `x²` for `x ** 2`, and `tanh²(x)` for `tanh(x) ** 2`."""

    class Raise(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> Term:
            is_simple = isinstance(node.left, ast.Name | ast.Call | ast.Subscript)
            self.generic_visit(node)
            raised = isinstance(node.op, ast.Pow) and SUPERSCRIPTS.get(ast.unparse(node.right))
            if not raised:
                return node
            base = ast.unparse(node.left)
            if isinstance(node.left, ast.Call) and TRIGONOMETRIC.match(base):
                return ast.Name(base.replace("(", f"{raised}(", 1))
            return ast.Name(f"{base}{raised}" if is_simple else f"({base}){raised}")

    return ast.unparse(Raise().visit(deepcopy(term)))
