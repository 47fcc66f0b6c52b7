"""Finding the operation that made a gradient infinite or NaN, and saying so."""

from typing import Any

import numpy as np

from .backward import backward_pass
from .careful import CarefulPull, Mask
from .graph import Node, history, replay
from .op import SUPPORTED, Array, Patch


def _finite(data: Array) -> bool:
    return data is None or bool(SUPPORTED["all_finite"](data.values if type(data) is Patch else data))


@np.errstate(all="ignore")
def blame(nodes: dict[Node, None], seed: Array, live: Mask, victim: Node) -> tuple[Node, str]:
    """The first operation at fault for the gradient at `victim` (or for a NaN output), and a message about it."""
    output = next(iter(nodes))
    careful = CarefulPull(output, live)
    culprits: dict[Any, tuple[Node, Array]] = {}

    def watched(node: Node, position: int, g: Array) -> Array:
        contribution = careful(node, position, g)
        if not _finite(contribution):
            inherited = None if _finite(g) else culprits.get(node)
            culprits.setdefault(node.parents[position], inherited or (node, contribution))
        return contribution

    for _ in backward_pass(nodes, seed, watched):
        pass
    node, evidence = culprits.get(victim, (output, None))

    # A rule that was fed an infinity is not the first at fault: follow that back through the forward pass.
    known = replay(history(output))
    while source := next((p for p in node.parents if p and p.parents and not _finite(known[p][1])), None):
        node, evidence = source, None
    args, out = known[node]
    verb = "has no finite slope at" if evidence is not None and _finite(out) else f"gave {_sample(out, out)} for"
    inputs = ", ".join(_sample(arg, out if evidence is None else evidence) for arg in args[:4])
    hint = f" {node.op.hint}" if node.op.hint else ""
    return node, f"`{node.op.name}` {verb} the input {inputs}, at {node.site}.{hint}"


def _sample(data: Array, evidence: Array) -> str:
    """The element of `data` at which `evidence`, or else `data` itself, is not finite."""
    if not np.shape(data):
        return f"{data:.6g}"
    bad = ~np.isfinite(evidence if getattr(evidence, "shape", None) == data.shape else data)
    if not bad.any():
        return f"an array of shape {data.shape}"
    place = np.unravel_index(np.argmax(bad), data.shape)
    return f"{data[place]:.6g} (element {list(map(int, place))})"
