"""The gradient at a removable singularity, as a limit.

At equal eigenvalues the eigenvectors have no slope, and their rule is 0 / 0. The loss may be smooth all the same, as
`V @ diag(exp(w)) @ V.T` is, and as the gradient of `sum(w ** 3)` is, which a Hessian differentiates. No rule can tell,
for that depends on all that comes after it. So we move each factorised matrix a little, run the rest of the graph
again, and extrapolate the gradient back to no move (Richardson, 1911). If every approach agrees, that is the gradient.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .accumulation import gradients, spread
from .careful import CarefulPull, Mask
from .complex_numbers import is_complex
from .core import Array, History, Node, history
from .memory import replay, revised
from .mode import MODE

Gradients = dict[Node, Array]

WEIGHTS = (4, -6, 4, -1)
"""A cubic's value at 0, from its values at 1, 2, 3 and 4."""
APPROACHES = ((0, 1), (0, -1), (1, 1))
"""Which random direction, and from which side. A kink may have only two sides, or be the same from both."""
STEPS = (0.2, 0.3, 0.4)
"""As powers of the rounding unit. The first is the most accurate, and the others are for a loss that bends sooner."""
NOISE_MARGIN = 100
"""One sample of the rounding may be small by chance, and the weights magnify it."""


class Reading(NamedTuple):
    output: Array
    gradients: Gradients


class Neighbourhood:
    """One backward pass, which can be run with the input of each operation that `degenerates` moved."""

    def __init__(self, nodes: History, seed: Array, live: Mask) -> None:
        self.nodes, self.seed, self.live = nodes, seed, live
        self.among, self.known = set(nodes), replay(history(nodes[0]))

    def at(self, direction: int, distance: float, scale: float = 1) -> Reading:
        """The output, and the gradients of the nodes that have not moved. `scale` changes only their rounding."""
        twins, moved = {}, dict[Node, Array]()
        for node in reversed(self.nodes):
            args, out = self.known[node]
            args = tuple(map(moved.get, node.parents, args))
            if node.op.traits.degenerates:
                args = (_moved(args[0], direction, distance), *args[1:])
            if node.op.traits.degenerates or not moved.keys().isdisjoint(node.parents):
                moved[node] = out = node.op.forward(*args, **node.params)
            twins[node] = revised(node, args, out)
        careful = CarefulPull(self.nodes[0], self.live, {}, twins.__getitem__)

        def step(node: Node, position: int, g: Array) -> Array:
            return careful(node, position, g) if node.parents[position] in self.among else None

        passing = gradients(self.nodes, self.seed * scale, step)
        found = {node: spread(g, node.shape) / scale for node, g in passing if node not in moved}
        return Reading(twins[self.nodes[0]].out, found)

    def approach(self, direction: int, step: float) -> Reading:
        samples = [self.at(direction, step * count) for count in range(1, len(WEIGHTS) + 1)]
        found = {node: _at_zero([each.gradients[node] for each in samples]) for node in samples[0].gradients}
        return Reading(_at_zero([each.output for each in samples]), found)


def _at_zero(samples: list[Array]) -> Array:
    return sum(weight * sample for weight, sample in zip(WEIGHTS, samples, strict=True))


def _moved(a: Array, direction: int, distance: float) -> Array:
    """Equal matrices move equally, so that two factorisations of one still fit together."""
    real, imag = np.random.default_rng(direction).normal(size=(2, *a.shape))
    size = abs(a).max((-2, -1), keepdims=True)
    move = (real + 1j * imag if is_complex(a) else real) * np.where(size, size, 1) / max(a.shape[-2:]) ** 0.5
    return (a + distance * move).astype(a.dtype)


def _agree(estimates: list[Array], nearby: Array, noise: Array, eps: float) -> bool:
    """Whether they have half the digits in common, or differ by little more than the `noise` of rounding."""
    size, spread = np.max(abs(nearby), initial=0), np.max(abs(np.array(estimates) - estimates[0]), initial=0)
    return bool(spread <= eps**0.5 * size + NOISE_MARGIN * np.max(abs(noise), initial=0))


def as_limits(nodes: History, seed: Array, live: Mask, inputs: Collection[Node]) -> Gradients:
    """The gradients before the factorisations, if those of the `inputs` have limits. Otherwise none."""
    factorisations = [node for node in nodes if node.op.traits.degenerates]
    if not factorisations:
        return {}
    if tape := MODE.get().tape:
        tape.spoil("its gradient here is a limit")
    eps = max(float(np.finfo(node.out.dtype).eps) for node in factorisations)
    around = Neighbourhood(nodes, seed, live)
    for power in STEPS:
        try:
            if found := _limits_by(around, eps**power, inputs, eps):
                return found
        except np.linalg.LinAlgError:  # the move has left the domain
            continue
    return {}


def _limits_by(around: Neighbourhood, step: float, inputs: Collection[Node], eps: float) -> Gradients:
    nearby, rounded_otherwise = around.at(0, step), around.at(0, step, scale=3)
    estimates = [around.approach(direction, side * step) for direction, side in APPROACHES]
    outputs = [around.known[around.nodes[0]][1], *[each.output for each in estimates]]
    if not _agree(outputs, nearby.output, np.float64(0), eps):
        return {}
    for node in inputs:
        g, limits = nearby.gradients[node], [each.gradients[node] for each in estimates]
        if not _agree(limits, g, g - rounded_otherwise.gradients[node], eps):
            return {}
    return estimates[0].gradients
