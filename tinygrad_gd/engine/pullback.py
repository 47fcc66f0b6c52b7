"""Backward passes for `grad` and its kin: to chosen inputs, leaving `.grad` alone, and themselves differentiable."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import float64, ndarray

from . import underflow
from .accumulation import finished, gradients, spread
from .apply import apply
from .careful import CarefulPull, Mask, View, all_finite
from .complex_numbers import is_inexact
from .convert import refuse_own_meaning
from .core import INPUT, NO_PARAMS, Array, History, Node, Pull, history, make_node, pull
from .errors import site
from .fixed import fixed_elements
from .labelled import label_like
from .limits import LIMIT, Gradients, as_if_moved, as_limits
from .loud import be_loud, complain, is_sound, live_seed
from .memory import Forgotten, revised
from .mode import MODE, QUIET, Tape
from .operations import define
from .traits import Native
from .value import FLOAT64, Value, as_value, checked_seed, data_of, frozen, node_of, on_purpose, wrap

_ZERO = np.float64(0)


def start(x: Any) -> Value:
    """A fresh node for `x`, so that a transform differentiates only its own function's use of `x`."""
    data: Array
    if type(x) is ndarray and x.dtype is FLOAT64 and x.ndim:
        data = x.copy()
    elif isinstance(x, float):
        data = float64(x)
    else:
        return _start_with_care(x)
    return wrap(data, make_node(INPUT, (), (), NO_PARAMS, data))


def _start_with_care(x: Any) -> Value:
    if not isinstance(x, Value):
        refuse_own_meaning(x)
    value = as_value(x)
    if not is_inexact(value):
        value = value.astype(float)
    elif not value.shape and MODE.get().tape:  # it may stand in for Python's float, which becomes NumPy's here
        value = value.copy()
    data = frozen(value)
    is_tracked = value._node and MODE.get().tracking
    args, parents = ((data,), (value._node,)) if is_tracked else ((), ())
    return label_like(wrap(data, make_node(INPUT, args, parents, NO_PARAMS, data)), x)


class Pullback:
    """The backward pass from `output` to the nodes `inputs`.

    If the output also depends on older tracked Values, someone outside may differentiate the result. The pass is
    then `nested`: the rules are given Values, and so build a graph of the gradient.
    """

    has_older_values = False
    may_be_smooth = True
    """False once a limit was sought in vain. The other rows of a Jacobian are then spared that search."""
    constants_are_data = True
    """False for a graph that a backward pass has built, where a constant may have been computed from a parameter."""

    def __init__(self, output: Value, inputs: list[Any]) -> None:
        self.output, self.inputs, self.nested = output, inputs, False
        self.nodes: History = []
        if output._node is None or not inputs:
            return
        self.nodes = history(output._node, inputs[0].number)
        if self.nodes[-1].number < inputs[0].number:
            self.has_older_values, self.nested = True, MODE.get().tracking
            leading = set(inputs)  # the way to older Values is for whoever tracks them to follow
            for node in reversed(self.nodes):
                if not leading.isdisjoint(node.parents):
                    leading.add(node)
            self.nodes = [node for node in self.nodes if node in leading]

    @underflow.counted
    def __call__(self, seed: Any = None, loud: bool = True) -> list[Array]:
        """Bare first, with care if that is not sound, and with a warning if it still is not."""
        seed, found = checked_seed(self.output, seed), {}
        if self.nodes:
            tape = MODE.get().tape
            loss = self.output._array
            view = with_constants if tape or type(seed) is Value else None
            if self.nested:
                view = _with_values
            underflows = underflow.events
            found = self._run(seed, self._first_step(seed, view) if view else pull)
            if tape and not loss.shape:
                _guard_the_loss(wrap(loss), tape)
            if not is_sound(found, loss):
                found = self._run_with_care(view, seed)
                if not all(map(all_finite, found.values())):
                    found |= self._limits(seed, found)
                if loud:
                    be_loud(found, loss, self.nodes, seed)
            if underflow.events != underflows and underflow.may_matter(found, self.nodes):
                found = underflow.recovered(found, seed, partial(self._run_with_care, view))
        return [finished(found.get(node, _ZERO), node) for node in self.inputs]

    def _run(self, seed: Array, step: Pull) -> Gradients:
        wanted = set(self.inputs)
        if self.has_older_values:
            step = partial(_within, set(self.nodes), step)
        return {node: g for node, g in gradients(self.nodes, seed, step, wanted) if node in wanted}

    def _run_with_care(self, view: View | None, seed: Array) -> Gradients:
        return self._run(seed, self._careful_step(seed, view, self._fixed))

    def _limits(self, seed: Array, inputs: Gradients) -> Gradients:
        limits = as_limits(self.nodes, data_of(seed), live_seed(seed), inputs) if self.may_be_smooth else {}
        self.may_be_smooth = bool(limits)
        if not limits or not (self.nested or node_of(seed)):
            return limits
        with as_if_moved():
            formulas = self._run_with_care(_with_values, seed)  # even forward mode must see the factors move
        return {node: apply(LIMIT, (spread(g, node.shape), limits[node])) for node, g in formulas.items()}

    def _first_step(self, seed: Array, view: View) -> Pull:
        if self.nested:  # a gradient that will be differentiated must show what it dropped, even where it is finite
            return self._careful_step(seed, view, {})
        return partial(_pull_through, lru_cache(1)(view))

    def _careful_step(self, seed: Array, view: View | None, fixed: dict[Node, Mask]) -> Pull:
        careful = CarefulPull(self.output._node, live_seed(seed), fixed, view)
        return _minding_ties(careful, lambda: self._fixed) if self.nested else careful

    @cached_property
    def _fixed(self) -> dict[Node, Mask]:
        if not self.constants_are_data:
            return {}
        return fixed_elements(self.nodes, _ON_VALUES if MODE.get().tape else None)


def _guard_the_loss(loss: Value, tape: Tape) -> None:
    """Compiled code hands back a loss that is NaN. It hears of no underflow, so it does the same with a tiny one."""
    least = 10.0 ** round(np.log10(np.finfo(loss.dtype).tiny) / 2)  # the size of a `1 / y` whose `1 / y**2` underflows
    if not apply(_IN_RANGE, (loss, least)):
        tape.spoil("its loss is NaN, or so small that the gradient may underflow")


_IN_RANGE = define(
    "in_range", lambda x, least: (abs(x) >= least) | (x == 0),
    elementwise=True, code="(abs({0}) >= {1} or {0} == 0)",
    native=Native(booleans="(abs({0}) >= {1}) | ({0} == 0.0)", compares=True),
)  # fmt: skip


def _within(nodes: set[Node], step: Pull, node: Node, position: int, g: Array) -> Array:
    return step(node, position, g) if node.parents[position] in nodes else None


def _pull_through(view: View, node: Node, position: int, g: Array) -> Array:
    return pull(view(node), position, g)


def _lifted(data: Array, node: Node | None = None) -> Any:
    if type(data) in (int, float, Forgotten):
        return data
    value = wrap(data, node)
    return on_purpose(value) if data.ndim == 2 else value  # the forward pass has had its say on these shapes


_ON_VALUES = SimpleNamespace(array=_lifted, apply=apply)


def _with_values(node: Node) -> Node:
    return revised(node, map(_lifted, node.args, node.parents), _lifted(node.out, node))


def with_constants(node: Node) -> Node:
    return revised(node, map(_lifted, node.args), _lifted(node.out))


def _minding_ties(careful: CarefulPull, fixed: Callable[[], dict[Node, Mask]]) -> Pull:
    """At a tie the slope jumps. Mark such a contribution, so that differentiating it again warns."""
    if QUIET.get():
        return careful

    def minding(original: Node, position: int, g: Array) -> Array:
        contribution = careful(original, position, g)
        node, live, traits = careful.node, careful.live, original.op.traits
        if traits.tie is None or contribution is None:
            return contribution
        tied = traits.tie(node.out, *node.args, **node.params)
        if live is not None and traits.elementwise:
            tied = tied & live
        if np.any(tied) and original in fixed():  # a tie that the data holds in place is never crossed
            tied = tied & ~fixed()[original]
        if not np.any(tied):
            return contribution
        where = f"`{node.op.name}` at {site(original)}"
        return apply(_AT_TIE, (contribution, wrap(_ZERO, node.parents[position])), {"where": where})

    return minding


def _warn_of_tie(g: Array, out: Array, contribution: Array, x: Array, where: str) -> None:
    complain(
        f"a second derivative was taken exactly at a tie or tip of {where}, where the slope jumps, so it may be "
        "wrong. Move off that point, or use a smooth spelling: `x**2` for `abs(x)**2`, or `z.real**2 + z.imag**2` if "
        "it is complex, and `np.sum(x**2)` for `norm(x)**2`"
    )


_AT_TIE = define(
    "at_tie",
    lambda contribution, x, where: contribution,
    lambda g, out, contribution, x, where: g,
    _warn_of_tie,
    reads="",
    batch=pull,
    notation="{0}",
    identity=True,
)
