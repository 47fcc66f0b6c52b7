"""Showing a call of a named function, such as `cross_entropy`, as one step in place of the operations that it ran."""

import ast
import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..engine.accumulation import finished, gradients
from ..engine.careful import CarefulPull
from ..engine.complex_numbers import is_complex
from ..engine.composed import TEXTBOOK, Call
from ..engine.core import Array, History, Node
from ..engine.memory import Forgotten
from .formula import Term, filled, in_words, literal, tidied
from .subject import Subject
from .text import printable

Expand = bool | str | Callable[..., Any] | Iterable[str | Callable[..., Any]]
"""Which functions to open: all, none, or some, by name or as themselves."""


class Placeholder(NamedTuple):
    """An argument as a textbook formula sees it. In an f-string it leaves a gap, which a term will fill."""

    place: int
    shape: tuple[int, ...]
    numbers: Any

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __format__(self, _: str) -> str:
        return f"{{{self.place}}}"


def _is_operand(argument: Any) -> bool:
    """An array gets a box. A plain number or a setting just stands in the formula."""
    return isinstance(argument, Node | np.ndarray | Forgotten)


class Fold(NamedTuple):
    """A `call` and its `nodes`, of which the first is its result."""

    call: Call
    nodes: History

    @property
    def _given(self) -> list[Any]:
        return [*self.call.arguments, *self.call.options.values()]

    def operands(self) -> list[tuple[Array, Node | None]]:
        """Each array that it was given, with its node. An input may have changed since, so it is read at its use."""
        used = {parent: arg for node in self.nodes for parent, arg in zip(node.parents, node.args, strict=True)}
        arrays = filter(_is_operand, self._given)
        return [(used[each], each) if isinstance(each, Node) else (each, None) for each in arrays]

    def _terms(self, operands: list[Term]) -> list[Term]:
        """A term for each argument, given those of the arrays."""
        waiting = iter(operands)
        return [next(waiting) if _is_operand(each) else _setting(each) for each in self._given]

    def applied(self, operands: list[Term]) -> Term:
        """The call as the user wrote it."""
        terms, count = self._terms(operands), len(self.call.arguments)
        options = list(map(ast.keyword, self.call.options, terms[count:]))
        return ast.Call(ast.Name(printable(self.call.name)), terms[:count], options)

    def rule(self, operand: Node, operands: list[Term], upstream: Term, result: Term) -> Term:
        """The textbook's formula for the gradient of `operand`."""
        is_real = not any(is_complex(node.out) for node in (operand, *self.nodes))
        if not (self.call.has_textbook and is_real):
            return in_words(self.call.name)
        textbook = TEXTBOOK[self.call.name]
        given, count = [self.nodes[0], self.nodes[0], *self._given], 2 + len(self.call.arguments)
        gaps = list(map(_placeholder, range(len(given)), given))
        bound = inspect.signature(textbook).bind(
            *gaps[:count], **dict(zip(self.call.options, gaps[count:], strict=True))
        )
        _, _, *in_order = (given[gap.place] for gap in bound.arguments.values())
        formulas = textbook(*bound.args, **bound.kwargs)
        formula = next(formula for formula, each in zip(formulas, in_order, strict=False) if each is operand)
        return tidied(filled(formula, upstream, result, *self._terms(operands)))

    def slope(self, operand: Node) -> Array:
        """The local slope, from a backward pass through the call alone. None if the call mixes elements."""
        result, inside = self.nodes[0], set(self.nodes)
        is_elementwise = result.shape == operand.shape and all(node.op.traits.elementwise for node in inside)
        if result.shape and not is_elementwise:
            return None
        if is_complex(result.out) or is_complex(operand.out):
            return None
        careful = CarefulPull(result, None, {})
        within = lambda node, position, g: careful(node, position, g) if node in inside else None
        seed = np.ones(result.shape, result.out.dtype)[()]
        return finished(dict(gradients([*self.nodes, operand], seed, within)).get(operand, np.float64(0)), operand)


def _setting(argument: Any) -> Term:
    if isinstance(argument, float | np.floating):
        return literal(argument)
    return ast.Name("…" if argument is ... else printable(argument))


def _placeholder(place: int, argument: Any) -> Placeholder:
    numbers = argument.out if isinstance(argument, Node) else argument
    if type(numbers) is Forgotten:
        return Placeholder(place, numbers.shape, None)
    return Placeholder(place, np.shape(numbers), np.asarray(numbers))


def folds(nodes: History, expand: Expand) -> dict[Node, Fold]:
    """The fold that each of `nodes` is part of, if any."""
    made: dict[int, History] = defaultdict(list)
    for node in nodes:
        if node.call:
            made[id(node.call)].append(node)
    found = [Fold(own[0].call, own) for own in made.values()]
    opened = _names_to_open(expand, {fold.call.name for fold in found})
    # A graph of gradients uses the values within a call, which must then be seen.
    used_outside = _taken_in(nodes)
    closed = [fold for fold in found if fold.call.name not in opened and _is_self_contained(fold, used_outside)]
    return {node: fold for fold in closed for node in fold.nodes}


def _taken_in(nodes: History) -> set[Node]:
    """The parents that were made by another call than the node that uses them."""
    found = set()
    for node in nodes:
        found |= {parent for parent in filter(None, node.parents) if parent.call is not node.call}
    return found


def _is_self_contained(fold: Fold, used_outside: set[Node]) -> bool:
    """Whether the call is all there, with one way out, and one way in for each of its tracked arguments."""
    if len(fold.nodes) != fold.call.size or not used_outside.isdisjoint(fold.nodes[1:]):
        return False
    entering = _taken_in(fold.nodes)
    return entering == set(fold.call.inputs) and len(entering) == len(fold.call.inputs)


def _names_to_open(expand: Expand, present: set[str]) -> set[str]:
    if isinstance(expand, bool):
        return present if expand else set()
    wanted = [expand] if isinstance(expand, str) or not isinstance(expand, Iterable) else expand
    names = {str(getattr(each, "__name__", each)) for each in wanted}
    if missing := sorted(names - present):
        choices = ", ".join(sorted(present)) or "none"
        raise ValueError(f"cannot expand `{missing[0]}`: of the functions that can be opened, this graph has {choices}")
    return names


def recognised(constant: Array, call: Call, beside: list[tuple[str, Array]], subject: Subject) -> str:
    """What a `constant` that `call` made is, if it is an argument, the maximum of a value `beside` it, or a count."""
    for argument in (*call.arguments, *call.options.values()):
        if isinstance(argument, np.ndarray) and np.array_equal(argument.ravel(), constant.ravel()):
            name = subject.name_of(argument)
            return f"the numbers of {printable(name)}" if name else f"an argument of {call.name}"
    axes = tuple(axis for axis, length in enumerate(constant.shape) if length == 1)
    for name, value in beside:
        if value.ndim == constant.ndim and np.array_equal(value.max(axes, keepdims=True), constant):
            return f"the maximum of {name}: a shift that cancels, and keeps exp from overflowing"
    return "positions, counted from 0" if np.array_equal(constant.ravel(), np.arange(constant.size)) else ""
