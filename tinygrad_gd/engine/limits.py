"""The gradient at a removable singularity, as a limit.

At equal eigenvalues the eigenvectors have no slope, and their rule is 0 / 0. The loss may be smooth all the same, as
`V @ diag(exp(w)) @ V.T` is, and as the gradient of `sum(w ** 3)` is, which a Hessian differentiates. No rule can tell,
for that depends on all that comes after it. So we move each factorised matrix a little, run the rest of the graph
again, and extrapolate the gradient back to no move (Richardson, 1911). If every approach agrees, that is the gradient.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from .accumulation import gradients, spread
from .careful import CarefulPull, Mask, all_finite
from .complex_numbers import is_complex
from .core import Array, History, Node, history, pull
from .memory import replay, revised
from .mode import MODE
from .operations import define

Gradients = dict[Node, Array]

WEIGHTS = (4, -6, 4, -1)
"""A cubic's value at 0, from its values at 1, 2, 3 and 4."""
OTHER_APPROACHES = ((0, -1), (1, 1))
"""Which random direction, and from which side. A kink may have only two sides, or be the same from both."""
STEPS = (0.2, 0.3, 0.4, 0.5, 0.6)
"""As powers of the rounding unit. The first is the most accurate, and the others are for a loss that bends sooner."""
NOISE_MARGIN = 30
"""One sample of the rounding may be small by chance."""
FALL = 100
"""A smaller step must shrink a smooth loss's disagreement by this much. A kink's stays, until rounding drowns it."""

IS_MOVED = ContextVar("is_moved", default=False)
"""Tells a rule to take any gap as it is: the digits that this costs are measured here."""


@contextmanager
def as_if_moved() -> Iterator[None]:
    token = IS_MOVED.set(True)
    try:
        yield
    finally:
        IS_MOVED.reset(token)


LIMIT = define(
    "limit",
    lambda formula, limit: formula if IS_MOVED.get() else limit,
    lambda g, out, formula, limit: g if IS_MOVED.get() else g * np.nan,
    lambda g, out, formula, limit: None,
    batch=pull, notation="{0}",
    hint="Two eigenvalues or singular values may be equal, and the gradient not smooth there.",
)  # fmt: skip
"""A gradient that will itself be differentiated. Its `formula` holds only nearby, so its slope is a limit too."""


class Approach(NamedTuple):
    direction: int
    step: float
    limits: Gradients
    size: Array
    """Of the gradients one step away, which serves as a scale even where their limit is 0."""


class Neighbourhood:
    """One backward pass, which can be run with the input of each operation that `degenerates` moved.

    A run gives the gradients of the nodes that have not moved, and in place of the output's, the output itself.
    """

    def __init__(self, nodes: History, seed: Array, live: Mask, inputs: Collection[Node], eps: float) -> None:
        self.nodes, self.seed, self.live, self.eps = nodes, seed, live, eps
        self.among, self.known = set(nodes), replay(history(nodes[0]))
        self.checked = [nodes[0], *inputs]

    def at(self, direction: int, distance: float) -> Gradients:
        twins, moved = {}, dict[Node, Array]()
        for node, (args, out) in self.known.items():  # forward mode's factorisations are older than its pass
            args = tuple(map(moved.get, node.parents, args))
            if node.op.traits.degenerates:
                args = (_moved(args[0], direction, distance), *args[1:])
            if node.op.traits.degenerates or not moved.keys().isdisjoint(node.parents):
                moved[node] = out = node.op.forward(*args, **node.params)
            twins[node] = revised(node, args, out)
        output = self.nodes[0]
        careful = CarefulPull(output, self.live, {}, twins.__getitem__)

        def step(node: Node, position: int, g: Array) -> Array:
            return careful(node, position, g) if node.parents[position] in self.among else None

        passing = gradients(self.nodes, self.seed, step)
        found = {node: spread(g, node.shape) for node, g in passing if node not in moved or node in self.checked}
        return found | {output: twins[output].out}

    def sizes(self, one: Gradients, other: Gradients | None = None) -> Array:
        """For each node that is checked, the largest element of `one`, or of its difference from `other`."""
        arrays = [one[node] - other[node] if other else one[node] for node in self.checked]
        return np.array([np.max(abs(array), initial=0) for array in arrays])

    def approach(self, direction: int, step: float, shift: float = 0) -> Approach:
        runs = [self.at(direction, step * count + shift) for count in (1, 2, 3, 4)]
        limits = {node: sum(weight * run[node] for weight, run in zip(WEIGHTS, runs, strict=True)) for node in runs[0]}
        return Approach(direction, step, limits, self.sizes(runs[0]))

    def noise(self, approach: Approach) -> Array:
        """What changes when the same approach is merely rounded otherwise."""
        again = self.approach(approach.direction, approach.step, shift=8 * self.eps)
        return self.sizes(approach.limits, again.limits)

    def limits(self) -> Gradients:
        output, before, scale = self.nodes[0], np.inf, 0.0
        if not all_finite(self.known[output][1]):
            return {}
        for step in self.eps ** np.array(STEPS):
            first = self.approach(0, step)
            found = first.limits | {output: self.known[output][1]}  # the others must lead to the output as it is
            for direction, side in OTHER_APPROACHES:
                other = self.approach(direction, side * step)
                apart, allowed = self.sizes(found, other.limits), self.eps**0.5 * np.maximum(first.size, scale)
                if any(apart > allowed) and apart.max() * FALL < before:
                    allowed += NOISE_MARGIN * (self.noise(first) + self.noise(other))
                if not all(apart <= allowed):
                    break
            else:
                return {node: g for node, g in found.items() if node is not output}
            before = np.fmin(before, apart.max())
            if all(
                apart <= self.eps**0.25 * first.size
            ):  # close enough to trust its size, which may shrink with the step
                scale = np.maximum(first.size, scale)
        return {}


def _moved(a: Array, direction: int, distance: float) -> Array:
    """Equal matrices move equally, so that two factorisations of one still fit together."""
    real, imag = np.random.default_rng(direction).normal(size=(2, *a.shape))
    size = abs(a).max((-2, -1), keepdims=True, initial=0)
    move = (real + 1j * imag if is_complex(a) else real) * np.where(size, size, 1) / max(a.shape[-2:]) ** 0.5
    return (a + distance * move).astype(a.dtype)


def as_limits(nodes: History, seed: Array, live: Mask, inputs: Collection[Node]) -> Gradients:
    """The gradients before the factorisations, if those of the `inputs` have limits. Otherwise none."""
    singular = [node for node in nodes if node.op.traits.degenerates or node.op is LIMIT]
    if not singular:
        return {}
    if tape := MODE.get().tape:
        tape.spoil("its gradient here is a limit")
    eps = max(float(np.finfo(node.out.dtype).eps) for node in singular)
    neighbourhood = Neighbourhood(nodes, seed, live, inputs, eps)
    try:
        with as_if_moved():
            return neighbourhood.limits()
    except np.linalg.LinAlgError:  # a later operation does not take the moved numbers
        return {}
