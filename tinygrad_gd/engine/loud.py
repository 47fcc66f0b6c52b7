"""Right or loud: run the backward pass bare, with more care if that is not finite, then as a limit, and else warn."""

from collections.abc import Iterator
from functools import partial

from . import underflow
from .accumulation import finished, gradients
from .blame import blame
from .careful import CarefulPull, Mask, all_finite
from .core import Array, History, Node, Variable, pull
from .errors import GradientWarning, warn
from .fixed import fixed_elements
from .limits import Gradients, as_limits
from .memory import HOLDERS
from .mode import MODE, QUIET
from .safety import Leaf


def live_seed(seed: Array) -> Mask:
    """A zero in the seed leaves that output out, as indexing would."""
    is_tracked = isinstance(seed, Variable) and seed._node
    return seed != 0 if seed.shape and not is_tracked else None


def is_sound(found: Gradients, loss: Array) -> bool:
    """Whether the gradients are finite, and the loss is a number."""
    return all(map(all_finite, found.values())) and bool(loss.shape or not loss != loss)  # noqa: SIM202 (NaN)


def be_loud(found: Gradients, loss: Array, nodes: History, seed: Array) -> None:
    """Warn of whatever is not sound, and blame an operation for it."""
    if QUIET.get() or is_sound(found, loss):
        return
    victims = [node for node, g in found.items() if not all_finite(g)]
    problem = "the gradient is not finite" if victims else "the loss is NaN, so its gradient means nothing"
    seed = seed._array if isinstance(seed, Variable) else seed
    complain(f"{problem}: {blame(nodes, seed, live_seed(seed), [*victims, *nodes][0])[1]}")


def complain(message: str) -> None:
    if tape := MODE.get().tape:
        tape.spoil("it warns at this point")
    warn(message, GradientWarning)


def _can_be_asked_for(node: Node) -> bool:
    return not node.parents or node.out.size <= node.op.traits.small or node in HOLDERS


def _with_care(nodes: History, seed: Array) -> Gradients:
    careful = CarefulPull(nodes[0], live_seed(seed), fixed_elements(nodes))
    return {node: g for node, g in gradients(nodes, seed, careful) if _can_be_asked_for(node)}


def gradients_to_keep(nodes: History, seed: Array, loss: Array) -> Iterator[tuple[Node, Array]]:
    """The gradients that someone can ask for. Those of the inputs add up, so they wait until they are known."""
    careful, underflows = None, underflow.events
    while True:
        inputs = {}
        for found in gradients(nodes, seed, careful or pull):
            node = found[0]
            if not node.parents:
                inputs[node] = found[1]
            elif not node.shape or _can_be_asked_for(node):
                yield found
        if careful or is_sound(inputs, loss):
            break
        careful = CarefulPull(nodes[0], live_seed(seed), fixed_elements(nodes))
    mended = {}
    if careful and not all(map(all_finite, inputs.values())):
        mended = as_limits(nodes, seed, live_seed(seed), inputs)
    elif underflow.events != underflows and underflow.may_matter(inputs, nodes):
        run = partial(_with_care, nodes)
        mended = underflow.recovered(run(seed), seed, run)
    for node, g in mended.items():
        if node.parents:
            yield node, g
        else:
            inputs[node] = g
    if careful:
        be_loud(inputs, loss, nodes, seed)
    for node, g in inputs.items():
        if type(node) is Leaf:
            node.grad = node.unspent_grad()
            node.note_point()
        else:  # the input of a transform's function, which shows the last pass alone
            node.grad = None
        yield node, finished(g, node)
