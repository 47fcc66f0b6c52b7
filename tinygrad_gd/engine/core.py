"""Backpropagation, whole.

Forward: each operation that runs makes a `Node`, which remembers what went in and what came out. Backward: visit the
nodes newest first, and let each hand its gradient on to its parents by the chain rule.

    OPERATORS[add] = Op("add", add, lambda g, out, x, y: g, lambda g, out, x, y: g)
    OPERATORS[mul] = Op("multiply", mul, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
    x = Variable(np.float64(3))
    (x * x + x).backward()

`tg.Value` is a `Variable` that also acts as a NumPy array, and the real rules are in `ops/`.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from operator import add, attrgetter, matmul, mul, pow, sub, truediv
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from .traits import Traits

Array = Any  # a NumPy number or array
Rule = Callable[..., Array]
V = TypeVar("V", bound="Variable")


class Op:
    """An operation: a forward function, and a rule for each input.

    A rule is `(g, out, *inputs, **params) -> gradient`: given the gradient `g` at the result `out`, it gives that
    input's share, or None for nothing. An operation with any number of inputs has one rule for `each` instead.
    """

    traits: "Traits"  # all else that is known about it, none of which is needed here

    def __init__(self, name: str, forward: Rule, *rules: Any, each: Rule | None = None) -> None:
        self.name, self.forward, self.rules, self.each = name, forward, rules, each


INPUT = Op("input", lambda x: x, lambda g, out, x: g)  # marks where a graph begins
OPERATORS: dict[Rule, Op] = {}  # the operation behind each of `+`, `*` and so on; `ops/` fills it
NO_PARAMS: dict[str, Any] = {}
numbers, by_number = count(), attrgetter("number")
blank = object.__new__  # an object of a class, with its attributes still to be set


class Node:
    """One use of an operation. `parents[i]` is the node that made `args[i]`, or None if that is a constant."""

    __slots__ = ("op", "args", "parents", "params", "out", "shape", "number", "grad", "name", "call", "code", "offset")
    op: Op
    args: tuple[Array, ...]
    parents: tuple[Any, ...]
    params: dict[str, Any]  # settings such as `axis`, which have no gradient
    out: Array
    shape: tuple[int, ...]
    number: int  # they are numbered as they are made, so a node is always newer than its parents
    grad: Array
    name: str | None  # this and the rest are for drawings and messages
    call: Any
    code: Any
    offset: int


Pull = Callable[[Node, int, Array], Array]
History = list[Node]


def make_node(op: Op, args: tuple[Array, ...], parents: Any, params: Any, out: Array, kind: Any = Node) -> Node:
    node: Node = blank(kind)
    node.op, node.args, node.parents = op, args, parents
    node.params, node.out, node.shape = params, out, out.shape
    node.number = next(numbers)
    node.grad = node.name = node.call = None
    return node


def history(output: Node, since: int = 0) -> History:
    """The nodes that `output` was computed from, newest first. The search stops at any that is older than `since`."""
    found, seen = [output], {output, None}
    for node in found:  # which grows as we go
        if node.number >= since:
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    found.append(parent)
    found.sort(key=by_number, reverse=True)
    return found


def pull(node: Node, position: int, g: Array) -> Array:
    """One step back, the chain rule: what the gradient `g` at `node` contributes to its input at `position`."""
    if node.op.each is not None:
        return node.op.each(position, g, node.out, node.args, **node.params)
    return node.op.rules[position](g, node.out, *node.args, **node.params)


def backward_pass(nodes: History, totals: dict[Node, Array], pull: Pull = pull) -> Iterator[tuple[Node, Array]]:
    """Yield each of `nodes` with its gradient. `totals` holds the gradients so far: at first, only the output's."""
    for node in nodes:
        g = totals.pop(node, None)  # every use of a node is newer than it, so its total is complete
        if g is None:
            continue
        yield node, g
        position = -1
        for parent in node.parents:
            position += 1
            if parent is None:  # a constant
                continue
            contribution = pull(node, position, g)
            if contribution is None:
                continue
            if parent in totals:  # used twice, it moves the output in two ways, and the two effects add up
                contribution = totals[parent] + contribution
            totals[parent] = contribution


def arithmetic(function: Rule, reflected: bool = False) -> Callable[[V, Any], V]:
    """The method for an operator. Python calls the `reflected` one when the Variable is on the right, as in `2 * x`."""

    def step_forward(self: V, other: Any) -> V:
        array, node = (other._array, other._node) if isinstance(other, Variable) else (other, None)
        if reflected:
            args, parents = (array, self._array), (node, self._node)
        else:
            args, parents = (self._array, array), (self._node, node)
        op = OPERATORS[function]
        result = blank(type(self))
        result._array = out = op.forward(*args)
        result._node = make_node(op, args, parents, NO_PARAMS, out)
        return result

    return step_forward


class Variable:
    """A number or an array, with the node that made it."""

    __slots__ = ("_array", "_node")
    _walk: Callable[..., Iterable[tuple[Node, Array]]] = staticmethod(backward_pass)  # which a subclass may wrap

    def __init__(self, array: Array, node: Node | None = None) -> None:
        self._array: Array = array
        self._node: Any = node or make_node(INPUT, (), (), NO_PARAMS, array)

    __add__, __radd__ = arithmetic(add), arithmetic(add, reflected=True)
    __sub__, __rsub__ = arithmetic(sub), arithmetic(sub, reflected=True)
    __mul__, __rmul__ = arithmetic(mul), arithmetic(mul, reflected=True)
    __truediv__, __rtruediv__ = arithmetic(truediv), arithmetic(truediv, reflected=True)
    __pow__, __rpow__ = arithmetic(pow), arithmetic(pow, reflected=True)
    __matmul__, __rmatmul__ = arithmetic(matmul), arithmetic(matmul, reflected=True)

    @property
    def grad(self) -> Array:
        return self._node.grad

    def backward(self, seed: Array = 1.0) -> None:
        """Give a `.grad` to all that this was computed from, starting from its own, which is `seed`."""
        for node, g in self._walk(history(self._node), {self._node: seed}):
            if not node.parents and node.grad is not None:  # an input's adds up over passes; others' is replaced
                g = node.grad + g
            node.grad = g
