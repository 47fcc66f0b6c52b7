"""Right or loud: run the backward pass bare, with more care if that is not finite, and warn if it still is not."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .accumulation import finished, gradients
from .blame import blame
from .careful import CarefulPull, Mask, all_finite
from .core import Array, History, Node, Pull, Variable, pull
from .errors import GradientWarning, warn
from .fixed import fixed_elements
from .memory import HOLDERS, is_large
from .mode import MODE, QUIET
from .safety import Leaf

Gradients = dict[Node, Array]


class Unfinished(NamedTuple):
    """The gradient of an intermediate array, which gets its own memory only if someone asks for it."""

    g: Array


def live_seed(seed: Array) -> Mask:
    """A zero in the seed leaves that output out, as indexing would."""
    is_tracked = isinstance(seed, Variable) and seed._node
    return seed != 0 if seed.shape and not is_tracked else None


def plain_steps(nodes: History, seed: Array) -> Iterator[Pull]:
    """The ways to take the chain rule on arrays, cheapest first."""
    yield pull
    yield CarefulPull(next(iter(nodes)), live_seed(seed), fixed_elements(nodes))


@np.errstate(all="ignore")
def right_or_loud(
    run: Callable[[Pull], Gradients], steps: Iterable[Pull], nodes: History, seed: Array, loss: Array, loud: bool = True
) -> Gradients:
    """`run` a pass with each of `steps` in turn, until the gradients that it returns are finite."""
    for step in steps:
        found = run(step)
        is_finite = all(map(all_finite, found.values()))
        if is_finite:
            break
    is_nan = not loss.shape and bool(loss != loss)
    if is_finite and not is_nan:
        return found
    if loud and not QUIET.get():
        victim = next(iter(nodes)) if is_finite else next(node for node in found if not all_finite(found[node]))
        problem = "the loss is NaN, so its gradient means nothing" if is_finite else "the gradient is not finite"
        seed = seed._array if isinstance(seed, Variable) else seed
        complain(f"{problem}: {blame(nodes, seed, live_seed(seed), victim)[1]}")
    return found


def complain(message: str) -> None:
    if tape := MODE.get().tape:
        tape.spoil("it warns at this point")
    warn(message, GradientWarning)


def gradients_to_keep(nodes: History, seed: Array, loss: Array) -> Iterable[tuple[Node, Array]]:
    """What `backward()` stores: the gradients of the inputs, and of the intermediates that someone can ask for."""
    kept: Gradients = {}

    def run(step: Pull) -> Gradients:
        inputs = {}
        kept.clear()
        for node, g in gradients(nodes, seed, step):
            if not node.parents:
                inputs[node] = g
            elif not node.shape:
                kept[node] = g
            elif not is_large(node) or node in HOLDERS:
                kept[node] = Unfinished(g)
        return inputs

    for node, g in right_or_loud(run, plain_steps(nodes, seed), nodes, seed, loss).items():
        kept[node] = finished(g, node)
        if type(node) is Leaf:
            node.grad = node.unspent_grad()
            node.note_point()
        else:  # the input of a transform's function, which shows the last pass alone
            node.grad = None
    return kept.items()
