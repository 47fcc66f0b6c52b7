"""Running the backward pass: bare first, with care if that is not finite, and loudly if it still is not."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .apply import apply
from .backward import Pull, backward_pass, pull
from .blame import blame
from .careful import CarefulPull, Mask, revised
from .errors import GradientError, GradientWarning, warn
from .graph import START, Forgotten, Leaf, Node, history
from .mode import MODE, QUIET
from .op import SUPPORTED, Array, Op
from .value import NO_PARAMS, Value, as_value, constant, data_of, finished, wrap

_ZERO, _ONE = np.float64(0), np.float64(1)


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
            if type(node) is Leaf:
                leaves[node] = g
            elif not node.shape or node.holder is None or node.holder() is not None:
                node.arrived = g
        return leaves

    leaves: Any = _right_or_loud(run, nodes, seed, output)
    for leaf, g in leaves.items():
        earlier = leaf.grad if leaf.grad is None else leaf.unspent_grad()
        leaf.set_grad(finished(g if earlier is None else earlier + g, leaf))


def checked_seed(output: Value, seed: Any) -> Array:
    """The gradient that a pass starts from: 1 for a scalar, or the caller's."""
    if seed is None:
        if output._data.shape:
            raise ValueError(
                f"the loss must be a scalar, but has shape {output.shape}: reduce it with `.sum()` or `.mean()`, "
                "or pass a seed of that shape (`backward(seed)`, `tg.vjp`)"
            )
        return _ONE if type(output._data) is np.float64 else output.dtype.type(1)
    seed = as_value(seed)
    if seed.shape != output.shape:
        raise ValueError(f"the seed has shape {seed.shape}, but the output has shape {output.shape}")
    if seed.dtype != output.dtype:
        seed = seed.astype(output.dtype)
    tape = MODE.get().tape
    return seed if seed._node or (tape and tape.knows(seed._data)) else seed._frozen()


def start(x: Any) -> Value:
    """A fresh node for `x`, so that a transform differentiates only its own function's use of `x`."""
    data: Array
    parent, labels = None, None
    if type(x) is np.ndarray and x.dtype.type is np.float64 and x.shape:
        data = x.astype(np.float64, "C")
    elif isinstance(x, float):
        data = x if type(x) is np.float64 else np.float64(x)
    else:
        x = as_value(x)
        x = x if x.dtype.kind == "f" else x.astype(float)
        data, parent, labels = x._frozen(), x._node if MODE.get().tracking else None, x._labels
    value = wrap(data, Node(START, (parent,) if parent else (), (data,) * bool(parent), NO_PARAMS, data, data.shape))
    if labels:
        value._labels, value._special = labels, True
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
        self.nodes = history(output._node, inputs[0].number)
        if next(reversed(self.nodes)).number < inputs[0].number:
            self.nested = MODE.get().tracking
            leading = set(inputs)  # the way to older Values is for whoever tracks them to follow
            for node in reversed(self.nodes):
                if not leading.isdisjoint(node.parents):
                    leading.add(node)
            self.nodes = {node: None for node in self.nodes if node in leading}

    def __call__(self, seed: Any = None, loud: bool = True) -> list[Array]:
        seed, tape, nodes, inputs = checked_seed(self.output, seed), MODE.get().tape, self.nodes, self.inputs

        def run(pull: Pull) -> dict[Node, Array]:
            return {node: g for node, g in backward_pass(nodes, seed, pull) if node.op is START and node in wanted}

        found, wanted = {}, set(inputs)
        if nodes:
            view = _with_values if self.nested else with_constants if tape or type(seed) is Value else None
            found = _right_or_loud(run, nodes, seed, self.output, view, loud)
        return [finished(found.get(node, _ZERO), node) for node in inputs]


@np.errstate(all="ignore")
def _right_or_loud(
    run: Callable[[Pull], dict[Node, Array]],
    nodes: dict[Node, None],
    seed: Array,
    output: Value,
    view: Callable[[Node], Node] | None = None,
    loud: bool = True,
) -> dict[Node, Array]:
    """`run` a pass with the cheapest `pull` that is right. `view` turns each node's arrays into Values."""
    all_finite, loss = SUPPORTED["all_finite"], output if view and MODE.get().tape else output._data
    # A gradient that will be differentiated must show what it dropped, even where it is finite itself.
    if view is not _with_values:
        found = run(partial(_pull_through, lru_cache(1)(view)) if view else pull)
        if all(map(all_finite, found.values())) and (loss.shape or not loss != loss):  # noqa: SIM202 (NaN)
            return found

    root, quiet = next(iter(nodes)), QUIET.get()
    careful = CarefulPull(root, _live(seed), view) if view else CarefulPull(root, _live(seed))
    found = run(_minding_ties(careful) if view is _with_values and not quiet else careful)
    if loud and not quiet:
        victim = next((node for node, g in found.items() if not all_finite(g)), None)
        if victim or (not loss.shape and loss != loss):
            seed = data_of(seed)
            problem = "the gradient is not finite" if victim else "the loss is NaN, so its gradient means nothing"
            _complain(f"{problem}: {blame(nodes, seed, _live(seed), victim or root)[1]}")
    return found


def _pull_through(view: Callable[[Node], Node], node: Node, position: int, g: Array) -> Array:
    return pull(view(node), position, g)


def _live(seed: Array) -> Mask:
    """A zero in the seed leaves that output out, as indexing would."""
    return seed != 0 if seed.shape and not getattr(seed, "_node", None) else None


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


def with_constants(node: Node) -> Node:
    return revised(node, [_lifted(arg, None) for arg in node.args], _lifted(node.out, None))


def _minding_ties(careful: CarefulPull) -> Pull:
    """At a tie the slope jumps. Mark such a contribution, so that differentiating it again warns."""

    def minding(original: Node, position: int, g: Array) -> Array:
        contribution = careful(original, position, g)
        if original.op.tie and contribution is not None and careful.current:
            _, node, live = careful.current
            tied = original.op.tie(node.out, *node.args, **node.params)
            if np.any(tied if live is None or not node.op.elementwise else tied & live):
                where = f"`{node.op.name}` at {node.site}"
                return apply(_AT_TIE, (contribution, wrap(_ZERO, node.parents[position])), {"where": where})
        return contribution

    return minding


def _warn_of_tie(g: Array, out: Array, contribution: Array, x: Array, where: str) -> None:
    _complain(
        f"a second derivative was taken exactly at a tie or tip of {where}, where the slope jumps, so it may be "
        "wrong. Move off that point, or use a smooth spelling (`x**2` for `abs(x)**2`, `np.sum(x**2)` for `norm(x)**2`)"
    )


_AT_TIE = Op("at_tie", lambda g, x, where: g, lambda g, out, contribution, x, where: g, _warn_of_tie)
