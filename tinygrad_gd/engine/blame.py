"""Finding the operation that made a gradient infinite or NaN, and saying so."""

import numpy as np

from .accumulation import Patch, gradients
from .careful import CarefulPull, Mask, all_finite
from .core import Array, History, Node, history
from .errors import site
from .fixed import fixed_elements
from .memory import replay

SHOWN_INPUTS = 4


def _finite(data: Array) -> bool:
    return data is None or bool(all_finite(data.values if type(data) is Patch else data))


@np.errstate(all="ignore")
def blame(nodes: History, seed: Array, live: Mask, victim: Node) -> tuple[Node, str]:
    """The first operation at fault for the gradient at `victim` (or for a NaN output), and a message about it."""
    output = nodes[0]
    careful = CarefulPull(output, live, fixed_elements(nodes))
    among = set(nodes)
    culprits: dict[Node, tuple[Node, Array]] = {}

    def watched(node: Node, position: int, g: Array) -> Array:
        if node.parents[position] not in among:
            return None
        contribution = careful(node, position, g)
        if not _finite(contribution):
            inherited = None if _finite(g) else culprits.get(node)
            culprits.setdefault(node.parents[position], inherited or (node, contribution))
        return contribution

    for _ in gradients(nodes, seed, watched):
        pass
    node, evidence = culprits.get(victim, (output, None))

    # A rule that was fed an infinity is not the first at fault: follow that back through the forward pass.
    known = replay(history(output))
    while sources := [parent for parent in _computed_parents(node) if not _finite(known[parent][1])]:
        node, evidence = sources[0], None
    args, out = known[node]
    verb = "has no finite slope at" if evidence is not None and _finite(out) else f"gave {_sample(out, out)} for"
    inputs = ", ".join(_sample(arg, out if evidence is None else evidence) for arg in args[:SHOWN_INPUTS])
    within = f" in `tg.{node.call.name}`" if node.call else ""
    hint = f" {node.op.traits.hint}" if node.op.traits.hint and not node.call else ""
    return node, f"`{node.op.name}`{within} {verb} the input {inputs}, at {site(node)}.{hint}"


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
