"""A function together with what claims to be its derivative: a function, an array, a backward pass or our autodiff."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..caught import minding_refusals
from ..engine.core import Array, History, history
from ..engine.mode import Tracing, using
from ..engine.pullback import Pullback, start
from ..engine.value import Value, as_value, constant, frozen, node_of
from ..tree import Layout, Path, leaves, tree_map, unflatten
from .problem import BLENDS, BlackBox, Function, arrays_in, as_pairs, numbers, random_weights, refuse_complex, spell

Shape = tuple[int, ...]
Tamper = Callable[[Sequence[Array], Sequence[Array]], None]
"""Changes a layer's inputs or outputs in place, after the forward pass, so that the backward pass sees others."""


class Unreadable(Exception):
    """What was given as the gradient is for another question, so it is neither right nor wrong."""


class Claim(BlackBox):
    """A black box and its claimed Jacobian."""

    precision = 0.0
    """For a claim that cannot be evaluated nearby to measure its rounding: that rounding, as a share of its size."""

    def __init__(self, f: Function, inputs: Layout) -> None:
        super().__init__(f, inputs)
        self.misshapen: dict[int, str] = {}  # what is wrong, for each input whose gradient cannot be compared at all
        self.missing: set[int] = set()  # the inputs that were given no gradient, which is to claim one of 0
        self.caveat = ""  # how the claim was read, for the report of a failure

    def jacobian(self, x: Array) -> Array:
        raise NotImplementedError

    def is_a_function(self) -> bool:
        """Whether the claim can be had at other points than x."""
        return True

    def describe_shapes(self, given: dict[int, Shape], leading: Shape = ()) -> None:
        """Note the inputs whose gradients have these shapes, and not `leading` followed by their own."""
        shapes = self.inputs.shapes
        for leaf, shape in given.items():
            facts = f"it has shape {shape}, but should have shape {leading + shapes[leaf]}"
            owners = [other for other in given if other != leaf and leading + shapes[other] == shape]
            if owners:
                kind = f"swapped with that for {spell(self.inputs.paths[owners[0]])} (are they returned in order?)"
            elif shape in (shapes[leaf] + leading, leading + shapes[leaf][::-1]):
                kind = "transposed"
            else:
                kind = "misshapen"
                facts += _shape_hint(shape, shapes[leaf], self.outputs.shapes)
            self.misshapen[leaf] = f"the gradient is {kind}: {facts}"


def _shape_hint(given: Shape, wanted: Shape, outputs: list[Shape]) -> str:
    def squeezed(shape: Shape) -> Shape:
        return tuple(length for length in shape if length != 1)

    given, wanted = squeezed(given), squeezed(wanted)
    if given == wanted:
        return " (`keepdims`, or a missing `reshape`?)"
    if math.prod(given) == math.prod(wanted):
        return " (a missing `reshape`?)"
    if len(given) > len(wanted) and set(wanted) <= set(given):
        return " (a missing sum over the axes that it was broadcast along?)"
    if any({*given, *wanted} <= set(shape) and len(given) < len(shape) for shape in outputs):
        return " (a sum over the wrong axis?)"
    return ""


class Claimed(Claim):
    """A black box, and a second one that claims to be its derivative."""

    def __init__(self, f: Function, inputs: Layout, grad: Function) -> None:
        super().__init__(f, inputs)
        self.grad = grad
        refuse_complex(leaves(self.result), "with `grad`, the function must return real numbers")

    def jacobian(self, x: Array) -> Array:
        given = self.run(self.grad, x)
        result = np.zeros((self.centre.size, x.size))
        for keys, output_shape, rows in zip(self.outputs.paths, self.outputs.shapes, self.outputs.spans, strict=True):
            for leaf, block in self._blocks(given, keys, output_shape).items():
                columns = self.inputs.spans[leaf]
                if self.weights is None:
                    result[rows, columns] = np.diag(block) if block.ndim == 1 else block
                else:
                    weights = self.weights[:, rows]
                    result[:, columns] += weights * block if block.ndim == 1 else weights @ block
        return result

    def is_a_function(self) -> bool:
        """`lambda x: gradient` is none, and it cannot be told from a gradient that is the same all around."""
        here = np.nan_to_num(self.jacobian(self.x.copy()))
        changes = self.line(self.nudge(), lambda x: abs(np.nan_to_num(self.jacobian(x)) - here).max(axis=1))
        return bool(np.any(changes(1) > 0) or np.any(changes(-1) > 0))

    def _blocks(self, given: Any, keys: Path, output_shape: Shape) -> dict[int, Array]:
        """One output's derivative by each input: a matrix, or its diagonal if the function is elementwise."""
        blocks, wrong = {}, {}
        for leaf, (path, shape) in enumerate(zip(self.inputs.paths, self.inputs.shapes, strict=True)):
            block = _part(given, keys + path)
            if block is None:
                self.misshapen[leaf] = "the gradient is missing"
                continue
            rows, columns = math.prod(output_shape), math.prod(shape)
            is_jacobian = block.shape == output_shape + shape
            is_gradient = rows == 1 and block.shape == shape  # the one output may sit in an array
            is_number = rows == columns == block.size == 1  # however it is wrapped
            if is_jacobian or is_gradient or is_number:
                blocks[leaf] = block.reshape(rows, columns)
            elif block.shape == output_shape == shape:
                blocks[leaf] = block.ravel()
                self.caveat = f"The gradient was read as the diagonal of the Jacobian. {FOR_A_LAYER}."
            elif block.shape == shape:
                raise Unreadable(
                    f"the gradient has the shape of its input, {shape}, but `f` returns an array of shape "
                    f"{output_shape}, whose Jacobian has shape {output_shape + shape}. {FOR_A_LAYER}"
                )
            else:
                wrong[leaf] = block.shape
        self.describe_shapes(wrong, output_shape)
        return blocks


def _part(given: Any, path: Path) -> Array:
    """The numbers at `path` in a claimed derivative, or None if its dict lacks them. `dW` will do for the key `W`."""
    for key in path:
        if isinstance(given, Mapping):
            keys = [each for each in (key, f"d{key}", f"grad_{key}") if each in given]
            if not keys:
                return None
            key = keys[0]
        try:
            given = given[key]
        except (LookupError, TypeError):
            raise TypeError(f"`grad` must have the structure of x, but it has no {spell(path)}") from None
    return numbers(given)


FOR_A_LAYER = (
    "If it is a layer's `dx`, write `tg.check_layer(forward, backward, x)`, or check the number `np.sum(f(x) * dout)`"
)

ROUNDINGS = 30  # in a gradient that has come through some sums and products


class Computed(Claimed):
    """A black box, and its derivative at the one point."""

    def __init__(self, f: Function, inputs: Layout, gradient: Any, dtype: Any) -> None:
        super().__init__(f, inputs, lambda x: gradient)
        self.precision = ROUNDINGS * float(np.finfo(dtype).eps)


def upstream_gradients(size: int) -> Array:
    """Two seeded rows. Each output gets both signs and two sizes, so only what is linear in them can fit both."""
    if size == 1:
        return np.array([[1.0], [-1.7]])  # the 1 gives a report the plain slopes of a loss
    first, second = 2 * random_weights((BLENDS, size)) ** 2
    return np.array([first, -second]) * np.sign(random_weights(size, seed=1))


class Backprop(Claim):
    """A black box, and a backward pass. For an upstream gradient `g`, that claims the gradient of `sum(g * f(x))`.

    `backward(inputs, upstream, tamper)` takes arrays, and gives a gradient or None for each input.
    """

    def __init__(self, f: Function, inputs: Layout, backward: Function, takes_upstream: bool = True) -> None:
        super().__init__(f, inputs)
        self.backward, self.takes_upstream = backward, takes_upstream
        self.weigh(upstream_gradients(self.outputs.size) if takes_upstream else np.ones((1, 1)))

    def jacobian(self, x: Array) -> Array:
        return np.array([self.pull(x, upstream) for upstream in self.weights])

    def pull(self, x: Array, upstream: Array, tamper: Tamper | None = None) -> Array:
        gradients = self.backward(self.inputs.split(x.copy()), self.outputs.split(upstream.copy()), tamper)
        blocks, wrong = [], {}
        for leaf, (gradient, like) in enumerate(zip(gradients, self.inputs.arrays, strict=True)):
            blocks.append(np.zeros_like(like))
            if gradient is None:
                self.missing.add(leaf)
                continue
            block = numbers(gradient)
            if block.shape == like.shape or block.size == like.size == 1:
                blocks[leaf] = block
            else:
                wrong[leaf] = block.shape
        self.describe_shapes(wrong)
        return self.inputs.vector(blocks)


class Autodiff(Claim):
    """A function of Values, whose claimed derivative comes from our backward pass."""

    def run(self, function: Function, x: Array) -> Any:
        with using(tracking=False), Tracing():  # so that it takes the same branches as for the gradient
            result = function(unflatten(self.inputs.like, map(constant, self.inputs.split(x))))
            return tree_map(lambda leaf: leaf if leaf is None else frozen(as_value(leaf)), result)

    def trace(self, parts: tuple[Array, ...]) -> tuple[Value, list[Any]]:
        """All outputs as one tracked vector, and the nodes of the inputs."""
        with using(tracking=True):
            inputs = [start(as_value(part)) for part in parts]
            nodes = list(map(node_of, inputs))
            result = minding_refusals(self.f, unflatten(self.inputs.like, inputs))
            return as_value(
                np.concatenate([as_pairs(as_value(leaf)).reshape(-1) * 1.0 for leaf in leaves(result)])
            ), nodes

    def jacobian(self, x: Array) -> Array:
        output, nodes = self.trace(self.inputs.split(x))
        with using(tracking=False):
            back = Pullback(output, nodes)
            seeds = np.eye(output.size) if self.weights is None else self.weights
            return np.array([np.concatenate(back(seed, loud=False), axis=None) for seed in seeds])

    def graph(self) -> History:
        last = node_of(self.trace(self.inputs.split(self.x))[0])
        return history(last) if last else []

    def derivative(self) -> "Autodiff":
        """The problem of the next order: the gradient is the function. Several outputs are summed at random."""
        count = self.outputs.size
        seed = random_weights(count) if count > 1 else np.ones(1)

        def gradient(x: Any) -> Any:
            back = Pullback(*self.trace(arrays_in(x, self.inputs)))
            return unflatten(self.inputs.like, back(seed, loud=False))

        return Autodiff(gradient, self.inputs)


class OnPlainArrays(Autodiff):
    """The same claim, about what the function gives when it sees no Value."""

    run = BlackBox.run
