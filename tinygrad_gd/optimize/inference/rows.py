"""Seeing from its graph where a loss adds up its rows: whether it averages them, and what each contributes."""

from itertools import takewhile
from typing import Any

import numpy as np

from ...engine.core import Array, Node
from ...engine.traits import Pattern
from ...engine.value import Value
from ...ops import reductions
from ...ops.elementwise import add, choice, difference, negative, product, quotient
from ..graph import (
    LossGraph,
    chain,
    constant_factor,
    explore,
    is_linear,
    is_product,
    run_again,
    size_of,
    tracked,
)

LEAST_ROWS = 3
"""A division by 2 is a likelihood's own half, and not a mean of two rows."""
SAME_COUNT = 1e-6
"""The share by which a divisor may miss the number of rows: in float32, `1 / n` holds only seven digits."""
MOST_TERMS = 20
"""A formula may add up this many terms, such as priors, beside a short sum. More are the rows of a Python loop."""
PRODUCTS = np.multiply, np.divide, np.power, np.exp
"""How the formula of a density or a mass ends, if not in `np.prod`."""


def _input(node: Any) -> Any:
    return node.parents[tracked(node)[0]]


def _summed_length(node: Node) -> int:
    """The length of the longest axis that `node` adds up, or 0."""
    if (
        node.op not in (reductions.total.op, reductions.mean.op, reductions.euclidean.op)
        and node.op.traits.pattern is not Pattern.CONTRACT
    ):
        return 0
    lengths = list(_input(node).shape)
    for length in node.shape:
        if length in lengths:
            lengths.remove(length)
    return int(max(lengths, default=0))


def _only_scales(node: Node) -> bool:
    return len(tracked(node)) == 1 and is_linear(node) and node.op not in (add.op, difference.op)


def _negates(node: Node) -> bool:
    position = tracked(node)[0]
    if node.op in (product.op, quotient.op):
        return bool(node.args[1 - position] < 0)
    return node.op is negative.op or (node.op is difference.op and position == 1)


def _is_count(number: float, counts: set[float]) -> bool:
    return any(abs(number - count) <= SAME_COUNT * count for count in counts if count >= LEAST_ROWS)


class Rows:
    """The rows of a loss are the longest axis that it adds up on its last stretch, where all is linear or scalar."""

    def __init__(self, loss: Value) -> None:
        self.graph = LossGraph(loss)
        self.tail = explore(self.graph.root, lambda node: size_of(node) == 1 or is_linear(node))[0]
        self.main = max(self.tail, key=_summed_length, default=self.graph.root)
        self.count = _summed_length(self.main)
        self.additions = sum(node.op in (add.op, difference.op) for node in self.tail)
        self.in_a_loop = self.count < LEAST_ROWS or self.additions > max(self.count, MOST_TERMS)

    def _path(self) -> list[Node]:
        """The nodes from the root down to the sum over rows, and any scalings just inside that."""
        if self.in_a_loop:
            return chain(self.graph.root)
        user_of = {parent: node for node in reversed(self.tail) for parent in node.parents}
        path = [self.main]
        while path[0] is not self.graph.root:
            path.insert(0, user_of[path[0]])
        while _input(path[-1]) in self.tail and len(tracked(_input(path[-1]))) == 1:
            path.append(_input(path[-1]))
        return path

    def _counts(self) -> set[float]:
        """What a mean over the rows may have been divided by."""
        lengths = [_summed_length(node) for node in self.tail if size_of(node) == 1]
        terms = _input(self.main)
        counts = {self.count, size_of(terms), sum(lengths)}
        for node in (self.main, terms):
            if (is_product(node) or node.op is choice.op) and None in node.parents:  # weights, or a mask
                weights = node.args[node.parents.index(None)]
                counts |= {np.sum(weights), np.size(weights) - np.sum(weights)}
        return set(map(float, counts))

    def averaged_over(self) -> float:
        """What turns the loss into a sum over its rows: their number if it is a mean, and 1 if it is a sum already."""
        factors = [constant_factor(node) for node in self._path()]
        if self.in_a_loop:  # each row makes at least one addition
            counts = {float(round(1 / factor)) for factor in factors if factor * (self.additions + 2) >= 1}
        else:
            counts = self._counts()
        total = 1.0
        for factor in filter(None, factors):
            for half in (1, 0.5):
                if _is_count(half / factor, counts):
                    total *= half / factor
                    break
                if _is_count(factor / half, counts):
                    total /= factor / half
                    break
        return max(total, 1)

    def outer_factor(self) -> float:
        """The number by which the whole loss was multiplied last, with its sign."""
        found = 1.0
        for node in takewhile(is_linear, chain(self.graph.root)):
            found *= -constant_factor(node) if _negates(node) else constant_factor(node)
        return found

    def is_a_product(self) -> bool:
        """Whether the loss is a multiple of a product or a power, as a likelihood is before its logarithm is taken."""
        node = self.graph.root
        while _only_scales(node):
            node = _input(node)
        return size_of(node) == 1 and (node.op.traits.ufunc in PRODUCTS or node.op is reductions._prod.op)

    def groups(self, parameters: int) -> list[int]:
        """The numbers of rows in each set of data. A sum that is no longer than the `parameters` is a penalty."""
        lengths = set(map(_summed_length, self.tail))
        return sorted({self.count, *[length for length in lengths if length > parameters]})

    def reweighted(self, weights: dict[int, Array]) -> Array:
        """The loss, had each row counted by its one of `weights`, which has an array for each of the `groups`."""

        def rewrite(node: Node, operands: list[Array]) -> Array:
            length = _summed_length(node)
            if length in weights:
                position = tracked(node)[0]
                shape = operands[position].shape
                lined_up = weights[length].reshape(-1, *[1] * (len(shape) - shape.index(length) - 1))
                is_a_root = node.op is reductions.euclidean.op
                operands[position] = operands[position] * (np.sqrt(lined_up) if is_a_root else lined_up)
            return run_again(node, operands)

        return self.graph.recomputed(self.tail, {}, rewrite)
