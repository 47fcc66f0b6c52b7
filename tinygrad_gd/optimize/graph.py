"""Reading the graph of a loss, to learn what kind of loss it is."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..engine import operations
from ..engine.apply import apply
from ..engine.core import Array, Node, history
from ..engine.memory import Forgotten, replay
from ..engine.traits import Pattern
from ..engine.value import Value, data_of, node_of, wrap
from ..ops.elementwise import choice, product, quotient
from ..ops.reductions import mean

Rewrite = Callable[[Node, list[Array]], Array]


def run_again(node: Node, operands: list[Array]) -> Array:
    return apply(node.op, tuple(operands), node.params)


class LossGraph:
    """The operations that made `loss`, which depends on something tracked."""

    def __init__(self, loss: Value) -> None:
        self.root: Any = node_of(loss)
        self._replayed: dict[Node, Any] = {}

    def operand(self, node: Node, position: int) -> Array:
        """An input of `node`, to compute on with: a Value if it is tracked."""
        data, parent = node.args[position], node.parents[position]
        if parent is None:
            return data
        if isinstance(data, Forgotten):
            self._replayed = self._replayed or replay(history(self.root))
            data = self._replayed[parent][1]
        return wrap(data, parent)

    def recomputed(self, nodes: list[Node], given: Mapping[Node, Array], rewrite: Rewrite = run_again) -> Array:
        """The newest of `nodes`, after running them all again with the `given` results in place of others."""
        results: dict[Any, Array] = dict(given)
        for node in sorted(nodes, key=lambda node: node.number):
            operands = []
            for position, parent in enumerate(node.parents):
                operands.append(results[parent] if parent in results else self.operand(node, position))
            results[node] = rewrite(node, operands)
        return results[max(results, key=lambda node: node.number)]


class Replay:
    """The operations that made `output` from `inputs`, to be run on plain arrays.

    Every branch and mask stays as it was when the graph was made, so a result has to be held to the plain call.
    """

    def __init__(self, output: Value, inputs: Sequence[Node]) -> None:
        self.places = len(inputs)
        self.steps: list[tuple[Any, list[Array], dict[int, int], dict[str, Any]]] = []
        place_of = {node: place for place, node in enumerate(inputs)}
        graph = LossGraph(output)
        for node in reversed(history(graph.root, inputs[0].number)):
            links = {position: place_of[parent] for position, parent in enumerate(node.parents) if parent in place_of}
            if links:
                place_of[node] = len(place_of)
                constants = [None if k in links else data_of(graph.operand(node, k)) for k in range(len(node.args))]
                self.steps.append((node.op.forward, constants, links, node.params))
        self.output = place_of[graph.root]
        """Its place among the results."""

    def results(self, x: Sequence[Array], before: Sequence[Array] = ()) -> list[Array]:
        """`x`, and the result of each operation. Those `before` are used again where nothing has changed."""
        results = list(x)
        changed = {place for place, each in enumerate(x) if not (before and _is_same_number(each, before[place]))}
        for place, (forward, constants, links, params) in enumerate(self.steps, self.places):
            if changed.isdisjoint(links.values()):
                results.append(before[place])
                continue
            args = constants.copy()
            for position, source in links.items():
                args[position] = results[source]
            results.append(forward(*args, **params))
            if not (before and _is_same_number(results[place], before[place])):
                changed.add(place)
        return results


def _is_same_number(one: Array, other: Array) -> bool:
    return not one.shape and one == other


def explore(top: Node, passes: Callable[[Node], bool]) -> tuple[list[Node], list[Node]]:
    """Go down from `top` through the nodes that `passes` accepts. Return those, and the ones that stopped the way."""
    inside, edge, waiting, seen = [], [], [top], {top, None}
    for node in waiting:
        if not node.parents or not passes(node):
            edge.append(node)
            continue
        inside.append(node)
        for parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    return inside, edge


def tracked(node: Node) -> list[int]:
    """The positions of the inputs of `node` that depend on the parameters."""
    return [position for position, parent in enumerate(node.parents) if parent]


def size_of(node: Any) -> int:
    return math.prod(node.shape)


def is_product(node: Node) -> bool:
    """Of elements, of matrices, or by `einsum`."""
    return node.op is product.op or node.op.traits.pattern is Pattern.CONTRACT


def is_linear(node: Node) -> bool:
    """Whether `node` is a linear function of its tracked inputs, plus a constant."""
    if is_product(node):
        return len(tracked(node)) == 1
    if node.op.traits.linear_in is not None:
        return tracked(node) == [node.op.traits.linear_in]
    return node.op is choice.op or all(operations.is_linear(node.op, position) for position in tracked(node))


def constant_factor(node: Node) -> float:
    """The size of the single number by which `node` multiplies its input, if it does. A mean divides by its count."""
    if node.op is mean.op:
        return size_of(node) / size_of(node.parents[0])
    if node.op not in (product.op, quotient.op) or len(tracked(node)) == 2:
        return 1
    position = 1 - tracked(node)[0]
    if np.size(node.args[position]) != 1:
        return 1
    number = np.abs(np.ravel(node.args[position])[0], dtype=float)
    return float(1 / number if node.op is quotient.op and position else number)


def chain(top: Node) -> list[Node]:
    """`top` and the nodes below it, for as long as each is one number that is made from one tracked input."""
    found, node = [], top
    while size_of(node) == 1 and len(tracked(node)) == 1:
        found.append(node)
        node = node.parents[tracked(node)[0]]
    return found
