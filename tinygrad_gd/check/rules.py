"""The rules of custom operations. A wrong one can give the right gradient where the gradient that reaches it is 1."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.accumulation import unbroadcast
from ..engine.apply import apply
from ..engine.core import Array, Node
from ..engine.errors import site
from ..engine.memory import replay
from ..engine.mode import using
from ..engine.pullback import Pullback
from ..engine.value import Value, as_value, wrap
from .claims import Autodiff, Backprop, OnPlainArrays, Tamper
from .frameworks import refuse_a_bypassed_backward
from .problem import (
    REORDERING,
    Function,
    arrays_in,
    as_pairs,
    from_pairs,
    is_complex,
    layout_of,
    numbers,
    random_weights,
)
from .report import Report
from .verdict import check

BY_LUCK = "The whole gradient agrees here only because of the upstream gradient that happens to reach the rule."
LOOK_ALIKE = "on Values, `f` has another value than on plain arrays (does it test a type, as `isinstance` does?)"
ABOUT_THE_SECOND = "The first derivatives pass; this is about the second."


def check_autodiff(problem: Autodiff, order: int) -> Report:
    """Check the function, and each custom operation in it for other upstream gradients than it happens to get."""
    nodes = problem.graph()
    refuse_a_bypassed_backward(nodes)
    report = _check_to(order, problem)
    if report and (plain := _if_it_differs_on_plain_arrays(problem)):
        truth = check(plain)
        if truth.verdict == "fail":
            return replace(truth, reason=LOOK_ALIKE)
    if not _custom_nodes(nodes):
        return report
    if report.verdict != "fail":
        within = check(_custom_outputs(problem))
        if within.verdict != "fail":
            return report
        report = replace(within, rows=(), notes=(BY_LUCK,))
    faults = list(_faults(nodes, order))
    if not faults:
        return report
    notes = [f"At fault: {rule}, used at {site(node)} ({reason})." for node, rule, reason in faults]
    _, rule, reason = faults[0]
    return replace(report, reason=f"{rule}: {reason}").noting(*notes)


def _if_it_differs_on_plain_arrays(problem: Autodiff) -> Autodiff | None:
    """The plain call is the truth, if there is one: a function may also be written for Values alone."""
    try:
        plain = OnPlainArrays(problem.f, problem.inputs)
    except Exception:
        return None
    traced = problem.unweighted().centre
    is_same = plain.centre.shape != traced.shape or np.allclose(plain.centre, traced, rtol=REORDERING, atol=0)
    return None if is_same else plain


def _check_to(order: int, problem: Autodiff) -> Report:
    report = check(problem)
    if order == 2 and report:
        return check(problem.derivative()).noting(ABOUT_THE_SECOND)
    return report


def _custom_nodes(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if node.op.traits.custom]


def _custom_outputs(problem: Autodiff) -> Backprop:
    """All that the custom operations return, as a function of x. So each sees only inputs that it can really get."""

    def traced(arrays: Sequence[Array]) -> tuple[list[Value], list[Node]]:
        output, inputs = problem.trace(tuple(arrays))
        nodes = Pullback(output, inputs).nodes
        return [wrap(node.out, node) for node in _custom_nodes(nodes)], inputs

    def forward(x: Any) -> Array:
        outputs, _ = traced(arrays_in(x, problem.inputs))
        return np.concatenate([[0], *map(numbers, outputs)], axis=None)

    def backward(arrays: Sequence[Array], upstream: Sequence[Array], tamper: Tamper | None) -> list[Array]:
        outputs, inputs = traced(arrays)
        with using(tracking=True):
            joined = as_value(np.concatenate([np.zeros(1), *[as_pairs(output).reshape(-1) for output in outputs]]))
        with using(tracking=False):
            return Pullback(joined, inputs)(upstream[0], loud=False)

    return Backprop(forward, problem.inputs, backward)


def _faults(nodes: list[Node], order: int) -> Iterator[tuple[Node, str, str]]:
    """Check the rules of each custom operation alone, at the inputs that it had in the expression."""
    faulty = set()
    for node, (args, _) in replay(nodes).items():
        for position, parent in enumerate(node.parents):
            if node.op.traits.custom and parent and (node.op, position) not in faulty:
                report = check(_as_layer(node, args, position))
                if report and order == 2:
                    report = _check_to(order, Autodiff(_as_loss(node, args, position), layout_of(args[position])))
                if report.verdict == "fail":
                    faulty.add((node.op, position))
                    yield node, f"the rule for input {position} of the primitive `{node.op.name}`", report.reason


def _with(args: tuple[Array, ...], position: int, x: Array) -> tuple[Array, ...]:
    return (*args[:position], from_pairs(x, args[position]), *args[position + 1 :])


def _as_layer(node: Node, args: tuple[Array, ...], position: int) -> Backprop:
    def forward(x: Array) -> Array:
        return node.op.forward(*_with(args, position, x), **node.params)

    def backward(arrays: Sequence[Array], upstream: Sequence[Array], tamper: Tamper | None) -> list[Array]:
        [x], out = arrays, forward(arrays[0])
        if tamper:
            tamper([x], [out])
        g = np.conj(from_pairs(upstream[0], out))  # a rule takes and gives the conjugate of the gradient
        share = node.op.rules[position](g, out, *_with(args, position, x), **node.params)
        share = unbroadcast(share, node, np.shape(args[position]))
        return [np.conj(share + 0j) if is_complex(args[position]) else np.real(share)]

    return Backprop(forward, layout_of(args[position]), backward)


def _as_loss(node: Node, args: tuple[Array, ...], position: int) -> Function:
    weights = random_weights(node.shape)
    return lambda x: np.sum(np.real(weights * apply(node.op, _with(args, position, x), node.params)))
