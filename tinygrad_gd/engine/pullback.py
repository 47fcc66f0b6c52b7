"""Running the backward pass for a caller: bare first, with care if that is not finite, and loudly if it still is not."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .backward import Pull, backward_pass, pull, spread
from .blame import blame
from .careful import CarefulPull, Mask, revised
from .errors import GradientError, GradientWarning, describe_site, warn
from .graph import START, Forgotten, Node, history
from .mode import MODE, QUIET, SHORTCUT
from .op import SUPPORTED, Array, Op
from .value import Value, apply, as_value, constant, wrap


def fill_gradients(output: Value, seed: Any) -> None:
    """`Value.backward`: set `.grad` on the intermediates that someone holds, and add to it on the leaves."""
    if output._node is None:
        raise GradientError("there is nothing to differentiate: this is a constant, or was computed under `no_grad`")
    if tape := MODE.get().tape:
        tape.spoil("it calls `backward()`")
    seed = checked_seed(output, None if seed is None else constant(seed))
    nodes = history(output._node)

    def run(pull: Pull) -> dict[Node, Array]:
        leaves: dict[Node, Array] = {}
        for node, g in backward_pass(nodes, seed, pull):
            if not node.parents:
                leaves[node] = g
            elif type(g) is type(node.out) and not node.shape:
                node.grad = g
            elif node.holder is None or node.holder() is not None:
                node.grad = finished(g, node)
        return leaves

    leaves: Any = _right_or_loud(run, nodes, seed, output)
    for leaf, g in leaves.items():
        earlier = leaf.unspent_grad()
        leaf.set_grad(finished(g if earlier is None else earlier + g, leaf))


def checked_seed(output: Value, seed: Any) -> Array:
    """The gradient that a pass starts from: 1 for a scalar, or the caller's."""
    if seed is None:
        if output.shape:
            raise ValueError(
                f"the loss must be a scalar, but has shape {output.shape}: reduce it with `.sum()` or `.mean()`, "
                "or pass a seed of that shape (`backward(seed)`, `tg.vjp`)"
            )
        return output._data.dtype.type(1)
    seed = as_value(seed)
    if seed.shape != output.shape:
        raise ValueError(f"the seed has shape {seed.shape}, but the output has shape {output.shape}")
    if seed.dtype != output.dtype:
        seed = seed.astype(output.dtype)
    tape = MODE.get().tape
    return seed if seed._node or (tape and tape.knows(seed._data)) else seed._frozen()


def finished(g: Array, node: Node) -> Array:
    """A gradient as users get it: of its Value's shape and dtype, and in memory of its own."""
    dtype = node.out.dtype
    if type(g) is Value:
        g = spread(g, node.shape)
        return g if g.dtype == dtype else g.astype(dtype)
    if not node.shape:
        return dtype.type(g)
    result = np.empty(node.shape, dtype)
    result[...] = g
    return result


def start(x: Value) -> Value:
    """A fresh node for `x`, so that a transform differentiates only its own function's use of `x`."""
    data = x._frozen()
    value = wrap(data, Node(START, (x._node if MODE.get().tracking else None,), (data,), {}, data, data.shape, ""))
    value._labels, value._special = x._labels, x._labels is not None
    return value


class Pullback:
    """The backward pass from `output` to the nodes `inputs`, which leaves every `.grad` alone.

    If the output also depends on older tracked Values, someone outside may differentiate the result. The pass is
    then `nested`: the rules are given Values, and so build a graph of the gradient.
    """

    def __init__(self, output: Value, inputs: list[Node]) -> None:
        self.output, self.inputs, self.nested = output, inputs, False
        self.nodes: dict[Node, None] = {}
        if output._node is None or not inputs:
            return
        since, leading, nodes = inputs[0].number, set(inputs), history(output._node, inputs[0].number)
        for node in reversed(nodes):
            for parent in node.parents:
                if parent in leading:
                    leading.add(node)
                elif parent and parent.number < since:
                    self.nested = MODE.get().tracking
        if output._node in leading:
            self.nodes = nodes if leading.issuperset(nodes) else {node: None for node in nodes if node in leading}

    def __call__(self, seed: Any = None, loud: bool = True) -> list[Array]:
        seed, tape, shortcut = checked_seed(self.output, seed), MODE.get().tape, SHORTCUT.get()
        found: dict[Node, Array] = {}
        if self.nodes:
            nested = self.nested or (type(seed) is Value and seed._node is not None)
            if shortcut and not nested and not tape and (gradients := shortcut(self, seed)):
                return gradients
            view = _with_values if nested else _with_constants if tape else None
            found = _right_or_loud(self._runner(seed), self.nodes, seed, self.output, view, loud)
        return [finished(found.get(node, np.float64(0)), node) for node in self.inputs]

    def _runner(self, seed: Array) -> Callable[[Pull], dict[Node, Array]]:
        return lambda pull: {node: g for node, g in backward_pass(self.nodes, seed, pull) if node.op is START}


def _right_or_loud(
    run: Callable[[Pull], dict[Node, Array]],
    nodes: dict[Node, None],
    seed: Array,
    output: Value,
    view: Callable[[Node], Node] | None = None,
    loud: bool = True,
) -> dict[Node, Array]:
    """`run` a pass with the cheapest `pull` that is right. `view` turns each node's arrays into Values."""
    all_finite, loud = SUPPORTED["all_finite"], loud and not QUIET.get()

    def first_not_finite(found: dict[Node, Array]) -> Node | None:
        for node, g in found.items():
            if not all_finite(g):
                return node
        return None

    def live(seed: Array) -> Mask:  # a zero in the seed leaves that output out, as indexing would
        return seed != 0 if seed.shape and not getattr(seed, "_node", None) else None

    with np.errstate(all="ignore"):
        victim = root = next(iter(nodes))
        # A gradient that will be differentiated must show what it dropped, even where it is finite itself.
        if view is not _with_values:
            found = run((lambda node, position, g: pull(view(node), position, g)) if view else pull)
            victim = first_not_finite(found)  # type: ignore[assignment]
        if victim:
            careful = CarefulPull(root, live(seed), view) if view else CarefulPull(root, live(seed))
            found = run(_minding_ties(careful) if view is _with_values and not QUIET.get() else careful)
            victim = first_not_finite(found) if loud else None  # type: ignore[assignment]
    loss = output if MODE.get().tape else output._data
    if loud and (victim or (not loss.shape and loss != loss)):
        seed = seed._data if type(seed) is Value else seed
        problem = "the gradient is not finite" if victim else "the loss is NaN, so its gradient means nothing"
        _complain(f"{problem}: {blame(nodes, seed, live(seed), victim or root)[1]}")
    return found


def _complain(message: str) -> None:
    if tape := MODE.get().tape:
        tape.spoil("it warns at this point")
    warn(message, GradientWarning)


def _lifted(data: Array, node: Node | None) -> Any:
    if type(data) in (int, float, Forgotten):
        return data
    value = wrap(data, node)
    value._axis_on_purpose = True  # the forward pass has had its say on these shapes
    return value


def _with_values(node: Node) -> Node:
    return revised(node, map(_lifted, node.args, node.parents), _lifted(node.out, node))


def _with_constants(node: Node) -> Node:
    return revised(node, [_lifted(arg, None) for arg in node.args], _lifted(node.out, None))


def _minding_ties(careful: CarefulPull) -> Pull:
    """At a tie the slope jumps. Mark such a contribution, so that differentiating it again warns."""

    def minding(original: Node, position: int, g: Array) -> Array:
        contribution = careful(original, position, g)
        if original.op.tie and contribution is not None and careful.current:
            _, node, live = careful.current
            tied = original.op.tie(node.out, *node.args, **node.params)
            if np.any(tied if live is None or not node.op.elementwise else tied & live):
                where = f"`{node.op.name}` at {describe_site(node.site)}"
                return apply(_AT_TIE, (contribution, node.args[position]), {"where": where})
        return contribution

    return minding


def _warn_of_tie(g: Array, out: Array, contribution: Array, x: Array, where: str) -> None:
    _complain(
        f"a second derivative was taken exactly at a tie or tip of {where}, where the slope jumps, so it may be "
        "wrong. Move off that point, or use a smooth spelling (`x**2` for `abs(x)**2`, `np.sum(x**2)` for `norm(x)**2`)"
    )


_AT_TIE = Op("at_tie", lambda g, x, where: g, lambda g, out, contribution, x, where: g, _warn_of_tie)
