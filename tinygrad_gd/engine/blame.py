"""Finding the operation that made a gradient infinite or NaN, and saying so."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .accumulation import Patch, gradients
from .careful import CarefulPull, Mask, all_finite
from .core import INPUT, Array, History, Node, history, pull
from .errors import site
from .fixed import fixed_elements
from .memory import replay

SHOWN_INPUTS = 4
_RESCALE = "Scale the inputs or the loss down, or work with logarithms."


def _finite(data: Array) -> bool:
    return data is None or bool(all_finite(data.values if type(data) is Patch else data))


class Fault(NamedTuple):
    """Where a gradient stopped being finite: in the `contribution` of a rule of `node`, or else in its own total."""

    node: Node
    contribution: Array = None
    g: Array = None
    position: int = 0


@np.errstate(all="ignore")
def blame(nodes: History, seed: Array, live: Mask, victim: Node) -> tuple[Node, str]:
    """The first operation at fault for the gradient at `victim` (or for a NaN output), and a message about it."""
    output = nodes[0]
    fault = _faults(nodes, seed, live).get(victim)
    node, evidence = (fault.node, fault.contribution) if fault else (output, None)
    if fault and evidence is None:
        return node, _about_the_total(node, output)

    # A rule that was fed an infinity is not the first at fault: follow that back through the forward pass.
    known = replay(history(output))
    while sources := [parent for parent in _computed_parents(node) if not _finite(known[parent][1])]:
        node, evidence = sources[0], None
    args, out = known[node]
    is_a_bad_call = _is_scipys(node) and not _finite(out)
    if is_a_bad_call and (words := _about_the_call(node, known)):
        return node, words
    inputs = ", ".join(_sample(arg, out if evidence is None else evidence) for arg in args[:SHOWN_INPUTS])
    hint = f" {node.op.traits.hint}" if node.op.traits.hint and not node.call else ""
    if fault is None or evidence is None or not _finite(out):
        return node, f"{_title(node)} gave {_sample(out, out)} for the input {inputs}, at {site(node)}.{hint}"
    if not _has_finite_slope(fault):
        return node, f"{_title(node)} has no finite slope at the input {inputs}, at {site(node)}.{hint}"
    return node, (
        f"it overflowed in {_title(node)}, at {site(node)}. The slope at the input {inputs} is finite, but its "
        f"product with the gradient that arrived, of size {np.max(np.abs(fault.g)):.6g}, is too large. {_RESCALE}"
    )


def _faults(nodes: History, seed: Array, live: Mask) -> dict[Node, Fault]:
    """For each node whose gradient is not finite, where that began."""
    careful = CarefulPull(nodes[0], live, fixed_elements(nodes))
    among = set(nodes)
    faults: dict[Node, Fault] = {}

    def watched(node: Node, position: int, g: Array) -> Array:
        if node.parents[position] not in among:
            return None
        contribution = careful(node, position, g)
        if not _finite(contribution):
            fault = Fault(node, contribution, g, position) if _finite(g) else faults[node]
            faults.setdefault(node.parents[position], fault)
        return contribution

    for node, g in gradients(nodes, seed, watched):
        if not _finite(g):
            faults.setdefault(node, Fault(node))
    return faults


def _has_finite_slope(fault: Fault) -> bool:
    """Whether the rule gives a finite result for the same gradient, scaled down so far that no product overflows."""
    size = np.max(np.abs(fault.g))
    shrunk = fault.g / size / np.size(fault.g) if size else fault.g
    result = pull(fault.node, fault.position, shrunk)
    if type(result) is not Patch:  # an element that was dropped may have any slope
        result = np.where(np.isfinite(fault.contribution), 0, result)
    return _finite(result)


def _about_the_total(node: Node, output: Node) -> str:
    if node is output:
        return "the seed that the backward pass started from is not finite."
    holder = "an input" if node.op is INPUT else f"the result of {_title(node)}, at {site(node)}"
    return f"it overflowed in the sum of the contributions to {holder}, though each of them is finite. {_RESCALE}"


def _is_scipys(node: Node) -> bool:
    return bool(node.call) and "." in node.call.name  # `stats.norm.logpdf` says where it lives


def _about_the_call(node: Node, known: Mapping[Node, Any]) -> str:
    """In the terms of the user's call, for the steps of SciPy's formulas mean nothing to its caller."""
    result = max((each for each in known if each.call is node.call), key=lambda each: each.number)
    out = known[result][1]
    if _finite(out):
        return ""

    def shown(argument: Any) -> str:
        data = known[argument][1] if isinstance(argument, Node) and argument in known else argument
        return _sample(np.asarray(data), out) if isinstance(data, np.ndarray | np.number | int | float) else "..."

    given = [*map(shown, node.call.arguments), *[f"{key}={shown(each)}" for key, each in node.call.options.items()]]
    return (
        f"`{node.call.name}` gave {_sample(out, out)} for {', '.join(given)}, at {site(node)}. "
        "A parameter may be invalid, or a point outside the domain."
    )


def _title(node: Node) -> str:
    if not node.call:
        return f"`{node.op.name}`"
    package = "" if _is_scipys(node) else "tg."
    return f"`{node.op.name}` in `{package}{node.call.name}`"


def _computed_parents(node: Node) -> list[Node]:
    return [parent for parent in node.parents if parent and parent.parents]


def _sample(data: Array, evidence: Array) -> str:
    """The element of `data` at which `evidence`, or else `data` itself, is not finite."""
    if not np.shape(data):
        return f"{data:.6g}"
    bad = ~np.isfinite(evidence if getattr(evidence, "shape", None) == data.shape else data)
    if not bad.any():
        return f"an array of shape {data.shape}"
    place = np.unravel_index(np.argmax(bad), data.shape)
    return f"{data[place]:.6g} (element {list(map(int, place))})"
