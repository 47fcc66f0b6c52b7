"""What the graph of the loss at the start says about the cheapest way to its minimum."""

import math

from ..engine.core import History, Node
from ..engine.value import Value
from .graph import Replay, size_of
from .parameters import FEW
from .squares import squares_in

SAMPLED_NODES = 64
"""A longer graph is made by a loop, so these stand for the rest."""
LOOP_NODES = 500
"""A graph with more is a Python loop. Looking for its residuals would take as long as a search without them."""
FEW_COLUMNS = 12
"""Up to this many parameters, the residuals' Jacobian is quicker by differences than by backpropagation."""
MARGIN = 1.5
"""Where a refit would replay the gradients of this run, differences must be cheaper by this factor."""

# What NumPy and the engine take, in microseconds. Counts decide, and not the clock, so that a run can be repeated.
SCALAR_OPERATION, ARRAY_OPERATION, ELEMENT = 0.1, 1.0, 0.001
SCALAR_NODE, ARRAY_NODE = 4.0, 12.0
ARGUMENT, PASS = 5.0, 80.0


def _elements(node: Node) -> int:
    """How many numbers an operation goes through."""
    return max([size_of(node), *[getattr(arg, "size", 1) for arg in node.args]])


class Survey:
    """`nodes` lead from the `inputs`, one for each array of parameters, to `loss`. None of them is kept."""

    def __init__(self, loss: Value, nodes: History, inputs: list[Node], size: int) -> None:
        stride = math.ceil(len(nodes) / SAMPLED_NODES)
        sampled = nodes[::stride]
        arrays = stride * sum(1 for node in sampled if node.shape)
        scalars = max(len(nodes) - arrays, 0)
        self.elements = stride * sum(map(_elements, sampled))
        self.arithmetic = self.elements * ELEMENT
        self.plain_cost = (
            len(inputs) * ARGUMENT + scalars * SCALAR_OPERATION + arrays * ARRAY_OPERATION + self.arithmetic
        )
        self.gradient_cost = PASS + scalars * SCALAR_NODE + arrays * ARRAY_NODE + 2 * self.arithmetic
        self.size, self.has_custom_rules = size, any(node.op.traits.custom for node in nodes)
        self.residuals: Replay | None = None
        """If the loss is a sum of squares: its residuals, whose squares add up to a power of it."""
        self.power = 1.0
        squares = squares_in(loss) if size <= FEW and len(nodes) <= LOOP_NODES else None
        if squares:
            self.residuals, self.power = Replay(squares.residuals, inputs), squares.power

    def is_mostly_overhead(self) -> bool:
        """Whether a replay, which does only the arithmetic, would halve the time of a gradient."""
        return 4 * self.arithmetic < self.gradient_cost

    def differences_pay(self, of_residuals: bool, may_replay: bool) -> bool:
        """Whether a plain call for each parameter costs less than backpropagation."""
        if self.has_custom_rules or self.size > FEW:  # a rule may be there because its function is slow or noisy
            return False
        if of_residuals and self.size <= FEW_COLUMNS:
            return self.residuals is not None
        return (self.size + 1) * self.plain_cost * (MARGIN if may_replay else 1) < self.gradient_cost
