"""Which values of a graph are shown, as boxes, and under what names."""

import ast
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array, Node, history
from ..engine.memory import Forgotten, replay, revised
from ..engine.traits import SMALL, Pattern
from .folding import Expand, Fold, folds, recognised
from .formula import Term, applied, literal, symbol
from .subject import Subject, is_input
from .text import printable

LIMIT = 80
"""How many operands, which are the arrows of a drawing, are shown by default."""


class Step(NamedTuple):
    """One use of the chain rule: the gradient at `output` makes a `contribution` to the gradient at `input`.

    Where an operation mixes elements, as `@` does, it has no one local `slope`. That is then None, and `formula`
    gives the whole `product`. The `contribution` is the `product` with any broadcasting undone.
    """

    output: str
    input: str
    upstream: Array
    formula: str
    slope: Array
    product: Array
    contribution: Array


class Arrow(NamedTuple):
    """A `step` as it is shown: with the formula of its `slope`, if it has one, and of its whole `contribution`."""

    id: str
    step: Step
    slope: Term | None
    contribution: Term

    @property
    def is_scalar(self) -> bool:
        """Whether it is one number times another."""
        return self.slope is not None and not np.ndim(self.step.product)


@dataclass(eq=False)
class Box:
    """A value that is shown. A constant has no `node`, and a plain number no `name` either."""

    id: str
    node: Node | None
    value: Array
    name: str = ""
    role: str = ""
    """For a value that no operation made: input, parameter, data or constant."""
    about: str = ""
    """For a constant within a named function, what it is."""
    fold: Fold | None = None
    formula: Term | None = None
    gradient: Array = None
    arity: int = 0
    operands: "list[Box]" = field(default_factory=list)
    arrows: dict[int, Arrow] = field(default_factory=dict)
    """By the position of the operand."""
    arrived: list[Arrow] = field(default_factory=list)
    """Those of its `uses` that are shown."""
    uses: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())

    @property
    def is_input(self) -> bool:
        return self.node is not None and is_input(self.node)

    @property
    def is_cut(self) -> bool:
        """Some of its operands are left out."""
        return len(self.operands) < self.arity

    @property
    def terms(self) -> list[Term]:
        """Its operands, as they stand in formulas."""
        terms = [symbol(operand.name) if operand.name else literal(operand.value) for operand in self.operands]
        return terms + [ast.Name("…")] * (self.arity - len(terms))


class Diagram:
    """The part of a graph near its output. `boxes` are in the order of the forward pass."""

    def __init__(self, subject: Subject, limit: int, expand: Expand) -> None:
        if not isinstance(limit, int) or limit < 1:
            raise ValueError(f"limit is the number of operands to show, at least 1, but got {limit!r}")
        self.subject, root = subject, subject.root
        self.nodes = history(root)
        self.folds = folds(self.nodes, expand)
        self.arrays = replay(node for node in self.nodes if node.shape or node is root)  # only they are forgotten
        self.notes: list[str] = []
        self.skipped: dict[Node, Node] = {}
        for node in reversed(self.nodes[1:]):
            if node not in self.folds and _changes_nothing(node):
                self.skipped[node] = self.behind(node.parents[0])
        self._choose(limit)
        self._name()
        self._tell_data_from_parameters()
        self._say_what_inner_constants_are()

    def in_full(self, node: Node) -> Node:
        """A twin of `node` with the numbers that the graph forgot."""
        out = self.arrays[node][1] if type(node.out) is Forgotten else node.out
        return revised(node, map(self._remembered, node.args, node.parents), out)

    def behind(self, node: Any) -> Any:
        """`node`, or the one of which it is a mere copy."""
        return self.skipped.get(node, node)

    def _remembered(self, arg: Array, parent: Node | None) -> Array:
        return self.arrays[parent][1] if parent and type(arg) is Forgotten else arg

    def _key_of_constant(self, arg: Array) -> object:
        """An array that is used twice is shown once. A plain number is shown at each use."""
        if name := self.subject.name_of(arg):
            return name
        if isinstance(arg, np.ndarray) and arg.size <= SMALL:  # of which each use has its own copy
            return arg.shape, arg.dtype, arg.tobytes()
        return object() if type(arg) in (int, float) else id(arg)

    def _choose(self, limit: int) -> None:
        """Spread out from the output until `limit` operands are taken."""
        root = self.nodes[0]
        self.output = Box("n0", root, self.arrays[root][1])
        found: dict[Any, Box] = {root: self.output}
        queue = [self.output]
        for box in queue:
            if box.node is None or box.is_input:
                continue
            box.fold = self.folds.get(box.node)
            # An input may have been updated since, so its value is read where it was used.
            operands = box.fold.operands() if box.fold else list(zip(box.node.args, box.node.parents, strict=True))
            box.arity = len(operands)
            for arg, parent in operands[:limit]:
                key = self.behind(parent) or self._key_of_constant(arg)
                if key not in found:
                    found[key] = Box(f"n{len(found)}", self.behind(parent), self._remembered(arg, parent))
                    queue.append(found[key])
                box.operands.append(found[key])
            limit -= len(box.operands)
        self.shown = {box.node: box for box in queue if box.node}
        self.boxes = _in_order(queue)
        if any(box.is_cut for box in queue):
            values = len(set(map(self.standing_for, self.nodes)))
            self.notes.append(
                f"Only the {sum(len(box.operands) for box in queue):,} operands nearest the output are shown, which "
                f"leaves out {values - len(self.shown):,} of {values:,} values. Raise limit= to see more."
            )

    def standing_for(self, node: Node) -> Node:
        """The node whose box would show `node`."""
        return self.folds[node].nodes[0] if node in self.folds else self.behind(node)

    def _name(self) -> None:
        """Give each box a name of its own, and each operation its formula."""
        taken: Counter[str] = Counter()
        for box in self.boxes:
            given = box.node.name if box.node else self.subject.name_of(box.value)
            if given is not None and (name := printable(given)):
                taken[name] += 1
                box.name = name if taken[name] == 1 else f"{name}#{taken[name]}"
        numbers = {letter: count(1) for letter in "xvc"}
        for box in self.boxes:
            letter = "x" if box.is_input else "v" if box.node else "c"
            while not box.name and (box.node or box.shape):
                name = f"{letter}{next(numbers[letter])}"
                box.name = "" if name in taken else name
            if box.fold:
                box.formula = box.fold.applied(box.terms)
            elif box.node and not box.is_input:
                box.formula = applied(box.node.op, box.terms, box.node.params)

    def _tell_data_from_parameters(self) -> None:
        """Data has a name, or is an array that the user brought in. Beside data, an input is called a parameter."""
        brought = {operand for box in self.boxes if not _is_opened(box) for operand in box.operands}
        for box in self.boxes:
            if box.node is None:
                has_numbers = box.shape and box.value.dtype != bool  # a mask is mostly a comparison of ours
                is_data = self.subject.name_of(box.value) or (has_numbers and box in brought)
                box.role = "data" if is_data else "constant"
        has_data = any(box.role == "data" for box in self.boxes)
        for box in self.boxes:
            if box.is_input:
                box.role = "parameter" if has_data else "input"

    def _say_what_inner_constants_are(self) -> None:
        """The user did not write them, and a graph does not record how a constant was made. Its numbers tell."""
        for node, box in self.shown.items():
            if not _is_opened(box):
                continue
            tracked = [(each.name, each.value) for each in box.operands if each.node]
            for operand in box.operands:
                if operand.role == "constant" and operand.shape:
                    operand.about = operand.about or recognised(operand.value, node.call, tracked, self.subject)


def _changes_nothing(node: Node) -> bool:
    """As the copies that keep NumPy's meaning within a function do. Unless it has a name, such a node gets no box."""
    traits, source = node.op.traits, node.parents[0] if node.parents else None
    if source is None or node.name is not None or any(node.parents[1:]):
        return False
    is_alike = (node.shape, node.out.dtype) == (source.shape, source.out.dtype)
    return is_alike and (traits.identity or traits.pattern is Pattern.RESHAPE)


def _in_order(boxes: list[Box]) -> list[Box]:
    """The user's constants, then each value as it was made, after the constants that a named function made for it."""
    tracked = {box.node.number: box for box in boxes if box.node}
    made = [tracked[number] for number in sorted(tracked)]
    order = [each for box in made if not _is_opened(box) for each in box.operands if not each.node]
    for box in made:
        order += [*box.operands, box]
    return list(dict.fromkeys(order))


def _is_opened(box: Box) -> bool:
    """Whether it is one of the operations within a named function."""
    return box.node is not None and box.node.call is not None and not box.fold
