"""A gradient that fits in a float, though one on the way to it does not.

In `1 / x**2000` at 1.3 the gradient at the power is -1e-456. That rounds to 0, before the power's slope of 1e231 can
bring it back. A backward pass is linear in its seed, so we run it again from a larger seed, and scale the result down.
Training in half precision calls this loss scaling.
"""

from collections.abc import Callable

import numpy as np

from .core import Array, History, Variable
from .limits import Gradients
from .memory import Forgotten
from .mode import MODE

LIFTS = (0.98, 0.9, 0.5)
"""The seeds to try, as powers of the largest float. The first saves the most, and the others overflow later."""

events = 0
"""How often NumPy has reported an underflow in a backward pass, in any thread."""


def count(*report: object) -> None:
    global events
    events += 1


counted = np.errstate(all="ignore", under="call", call=count)
"""For a function that runs a backward pass."""


def _numbers(x: Array) -> Array:
    return x._array if isinstance(x, Variable) else x


def _is_faint(g: Array) -> Array:
    """What an underflow takes is at most the smallest float times the largest, which is about one rounding of 1."""
    return abs(_numbers(g)) < np.finfo(g.dtype).eps


def _holds_more_than(size: float, data: Array) -> bool:
    if type(data) is np.ndarray:
        return bool((abs(data) > size).any())
    return type(data) is not Forgotten and abs(data) > size


def may_matter(found: Gradients, nodes: History) -> bool:
    """Whether an underflow in the pass that gave `found` may have changed it. Most, as of `exp(-800)`, are final."""
    if any(node.op.traits.custom for node in nodes):  # a user's rule, such as one that clips, need not be linear
        return False
    if not any(np.any(_is_faint(g)) for g in found.values()):
        return False
    huge = 1 / max(float(np.finfo(dtype).eps) for dtype in {node.out.dtype for node in nodes})
    # Only a huge number makes the huge slope that could bring back what was lost.
    return any(_holds_more_than(huge, data) for node in nodes for data in (*node.args, node.out))


def recovered(found: Gradients, seed: Array, run: Callable[[Array], Gradients]) -> Gradients:
    """`found`, with each faint element taken from a `run` with the largest seed that leaves it finite."""
    if tape := MODE.get().tape:
        tape.spoil("its backward pass underflows")
    found, faint = dict(found), {node: _is_faint(g) for node, g in found.items()}
    for lift in LIFTS:
        scale = 2.0 ** int(lift * np.finfo(seed.dtype).maxexp)  # a power of 2 changes no digit
        for node, g in run(seed * scale).items():
            fits = faint[node] & np.isfinite(_numbers(g))
            found[node] = np.where(fits, g / scale, found[node])[()]
            faint[node] = faint[node] & ~fits
        if not any(map(np.any, faint.values())):
            break
    return found
