"""Watching the engine's backward pass, and noting what happens in the part of the graph near the output."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..engine.accumulation import Patch, finished, gradients, spread, unbroadcast, whole
from ..engine.blame import blame
from ..engine.careful import CarefulPull, all_finite
from ..engine.core import INPUT, Array, Node, history, pull
from ..engine.errors import GradientError
from ..engine.fixed import fixed_elements
from ..engine.labelled import label_like
from ..engine.memory import Forgotten, replay, revised
from ..engine.mode import using
from ..engine.value import Value, as_value, constant, data_of, detached, node_of
from ..tree import call_with, leaves, unflatten
from .formula import applied, literal, rule_formula, symbol
from .text import parameter_names, printable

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


@dataclass(eq=False)
class Box:
    """A value that is shown. A constant has no `node`, and a plain number no `name` either."""

    id: str
    node: Node | None
    value: Array
    name: str = ""
    formula: str = ""
    gradient: Array = None
    operands: "list[Box]" = field(default_factory=list)
    steps: dict[int, Step] = field(default_factory=dict)
    """By the position of the operand."""

    @property
    def is_input(self) -> bool:
        return self.node is not None and _is_input(self.node)

    @property
    def is_cut(self) -> bool:
        """Some of its operands are left out."""
        return self.node is not None and not self.is_input and len(self.operands) < len(self.node.args)


def _is_input(node: Node) -> bool:
    return node.op is INPUT and not any(node.parents)


def _input(leaf: Any, name: str) -> Value:
    return label_like(Value(detached(as_value(leaf)), name), leaf)


def _key_of_constant(arg: Array) -> object:
    """An array that is used twice is shown once. A plain number is shown at each use."""
    return id(arg) if isinstance(arg, np.ndarray | np.generic) else object()


def _evaluated(subject: Any, x: Any, data: dict[str, Any] | None) -> tuple[Node, dict[int, str]]:
    """The output's node, and the names of the constants in `data` by the ids of their arrays."""
    if not isinstance(data, Mapping | None):
        raise TypeError(f"data must be a dict of arrays by name, as in `data={{'X': X}}`, not a {type(data).__name__}")
    constants = {name: constant(entry) for name, entry in (data or {}).items()}
    if callable(subject) and x is not None:
        names = parameter_names(x, subject)
        inputs = list(map(_input, leaves(x), names))
        with using(tracking=True):
            subject = call_with(subject, unflatten(x, inputs), **constants)
        if subject is None:
            raise TypeError("the function returned None: is a `return` missing?")
    elif not isinstance(subject, Value) or x is not None or constants:
        raise TypeError("pass a Value alone, as in `tg.draw(loss)`, or a function and a point, as in `tg.draw(f, 2.0)`")
    node = node_of(as_value(subject))
    if node is None:
        raise GradientError("there is no graph to show: the result is a constant, or was computed under `no_grad`")
    return node, {id(data_of(value)): name for name, value in constants.items()}


class Walk:
    """One backward pass, which leaves every `.grad` alone. `boxes` are in the order of the forward pass."""

    def __init__(self, subject: Any, x: Any, data: dict[str, Any] | None, limit: int) -> None:
        if not isinstance(limit, int) or limit < 1:
            raise ValueError(f"limit is the number of operands to show, at least 1, but got {limit!r}")
        root, constant_names = _evaluated(subject, x, data)
        nodes = history(root)
        self.uses: Counter[Box] = Counter()
        self.culprit: Box | None = None
        self.notes = ["The output is an array, so the gradients are those of its sum."] if root.shape else []
        self._choose(nodes, limit)
        self._name(constant_names)
        with np.errstate(all="ignore"):
            self._watch(nodes)

    def _choose(self, nodes: list[Node], limit: int) -> None:
        """Spread out from the output until `limit` operands are taken."""
        root = nodes[0]
        arrays = replay(node for node in nodes if node.shape or node is root)  # only arrays are ever forgotten
        self.output = Box("n0", root, arrays[root][1])
        found: dict[Any, Box] = {root: self.output}
        queue = [self.output]
        self.twins: dict[Node, Node] = {}  # the nodes that are shown, with all their numbers
        for box in queue:
            if (node := box.node) is None or box.is_input:
                continue
            pairs = zip(node.args, node.parents, strict=True)
            args = [arrays[parent][1] if type(arg) is Forgotten else arg for arg, parent in pairs]
            self.twins[node] = revised(node, args, box.value)
            for arg, parent in zip(args[:limit], node.parents, strict=False):
                # An input may have been updated since, so its value is read where it was used.
                key = parent or _key_of_constant(arg)
                if key not in found:
                    found[key] = Box(f"n{len(found)}", parent, arg)
                    queue.append(found[key])
                box.operands.append(found[key])
            limit -= len(box.operands)
        self.shown = {box.node: box for box in queue if box.node}
        self.boxes = sorted(queue, key=lambda box: box.node.number if box.node else -1, reverse=True)[::-1]
        if any(box.is_cut for box in queue):
            self.notes.append(
                f"Only the {sum(len(box.operands) for box in queue):,} operands nearest the output are shown, which "
                f"leaves out {len(nodes) - len(self.shown):,} of {len(nodes):,} values. Raise limit= to see more."
            )

    def _name(self, constant_names: dict[int, str]) -> None:
        """Give each box a name of its own, and each operation its formula."""
        taken: Counter[str] = Counter()
        for box in self.boxes:
            given = box.node.name if box.node else constant_names.get(id(box.value))
            if given is not None and (name := printable(given)):
                taken[name] += 1
                box.name = name if taken[name] == 1 else f"{name}#{taken[name]}"
        numbers = {letter: count(1) for letter in "xvc"}
        for box in self.boxes:
            letter = "x" if box.is_input else "v" if box.node else "c"
            while not box.name and (box.node or np.ndim(box.value)):
                name = f"{letter}{next(numbers[letter])}"
                box.name = "" if name in taken else name
            if box.node and not box.is_input:
                box.formula = ast.unparse(applied(box.node.op, _terms(box), box.node.params))

    def _watch(self, nodes: list[Node]) -> None:
        root = nodes[0]
        seed = np.ones(root.shape, root.out.dtype)[()]
        careful, victim = CarefulPull(root, None, fixed_elements(nodes)), None

        def watched(node: Node, position: int, g: Array) -> Array:
            product = careful(node, position, g)
            if parent := self.shown.get(node.parents[position]):
                self.uses[parent] += 1
                if (box := self.shown.get(node)) and position < len(box.operands):
                    box.steps[position] = _step(box, self.twins[node], position, product)
            return product

        for node, box in self.shown.items():
            box.gradient = finished(np.float64(0), node)  # stays where no gradient arrives
        for node, g in gradients(nodes, seed, watched):
            if node in self.shown:
                self.shown[node].gradient = finished(g, node)
            if _is_input(node) and not all_finite(g):
                victim = node
        if victim or (not root.shape and np.isnan(self.output.value)):
            culprit, message = blame(nodes, seed, None, victim or root)
            self.culprit = self.shown.get(culprit)
            self.notes.append(f"{'A gradient is not finite' if victim else 'The output is NaN'}: {message}")


def _terms(box: Box) -> list[ast.expr]:
    terms = [symbol(operand.name) if operand.name else literal(operand.value) for operand in box.operands]
    return terms + [ast.Name("…")] * (len(box.node.args) - len(terms))  # type: ignore[union-attr]


def _step(box: Box, node: Node, position: int, product: Array) -> Step:
    """What the pass has just done, in full."""
    operand = box.operands[position]
    shape = np.shape(operand.value)

    def in_full(result: Array) -> Array:
        """A rule's result with all its elements."""
        if type(result) is Patch:
            return whole(result, shape)
        result = np.asarray(0.0 if result is None else result)[()]
        return spread(result, node.shape if node.op.traits.elementwise else result.shape or shape)

    product, slope, one = in_full(product), None, node.out.dtype.type(1)
    if node.op.traits.elementwise or not node.shape:
        slope = in_full(pull(node, position, one))  # a rule is linear in the gradient, so 1 draws out the slope
        if node.op.traits.custom and not np.allclose(box.gradient * slope, product, atol=0, equal_nan=True):
            slope = None  # a user's rule need not be: it may clip the gradient, say
    g, upstream = (box.gradient, ast.Name(f"grad({box.name})")) if slope is None else (one, literal(one))
    formula = rule_formula(node, position, _terms(box), g, upstream)
    return Step(box.name, operand.name, box.gradient, formula, slope, product, unbroadcast(product, node, shape))
