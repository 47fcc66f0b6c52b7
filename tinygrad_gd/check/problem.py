"""A user's function and its claimed derivative, recast as maps between flat float64 vectors."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from ..engine.convert import as_array
from ..engine.core import Array
from ..engine.mode import using
from ..engine.pullback import Pullback, start
from ..engine.value import Value, as_value, constant, frozen, node_of
from ..tree import Layout, Path, call_with, leaves, tree_map, unflatten
from .ladder import Line

Function = Callable[..., Any]
MAX_JACOBIAN = 1_000_000  # numbers that we will hold in a Jacobian, or in the seeds that give one
BLENDS = 2  # random sums of the outputs: errors that cancel in one will not in the other
REPEATS = 3  # calls at x that must agree, since two random ones may by chance
REORDERING = 1e-12  # the share by which a sum may change when threads add it up in another order


class Misshapen(Exception):
    """The claimed gradient does not have the shape of the parameters."""


def numbers(data: Any) -> Array:
    """A float64 copy of a number or of any library's array."""
    if data is None:
        raise TypeError("expected numbers, got None: is a `return` missing?")
    return as_array(data.detach() if hasattr(data, "detach") else data).astype(float)


def spell(place: Path) -> str:
    return f"[{', '.join(map(repr, place))}]" if place else "x"


def layout_of(tree: Any) -> Layout:
    """The layout of a float64 copy of `tree`."""
    return Layout(tree_map(numbers, tree))


class BlackBox:
    """A function of plain arrays. It gets a copy of its input, and its output is copied in turn."""

    def __init__(self, f: Function, inputs: Layout) -> None:
        self.f, self.inputs, self.x = f, inputs, inputs.vector(inputs.arrays)
        self.outputs = layout_of(self.run(f, self.x.copy()))
        self.centre = self.outputs.vector(self.outputs.arrays)
        self.weights: Array = None
        if not self.centre.size:
            raise ValueError("the function returned no numbers, so there is nothing to differentiate")

    def run(self, function: Function, x: Array) -> Any:
        return call_with(function, unflatten(self.inputs.like, self.inputs.split(x)))

    def value(self, x: Array) -> Array:
        flat = np.concatenate([numbers(leaf).ravel() for leaf in leaves(self.run(self.f, x))])
        return flat if self.weights is None else self.weights @ flat

    def line(self, direction: Array, function: Function | None = None) -> Line:
        """`function` (by default `f`) along a vector, or along the entry of that number."""

        def at(distance: float) -> Array:
            x = self.x.copy()
            if isinstance(direction, int):
                x[direction] += distance
            else:
                x += distance * direction
            try:
                value = (function or self.value)(x).reshape(self.centre.shape)
            except Exception:  # it ran at x, so whatever it raises here is its way to say "outside my domain"
                return np.full_like(self.centre, np.nan)
            return value + 0 * value  # an overflow is outside too: this turns inf into NaN

        return at

    def drift(self) -> float:
        """How much `f(x)` changes from call to call, beyond the order in which a sum is added up."""
        change = np.max([abs(self.value(self.x.copy()) - self.centre) for _ in range(REPEATS)])
        return float(change) if change > REORDERING * abs(self.centre).max() else 0.0

    def blend_outputs(self) -> None:
        """Stand two random sums in for the outputs, if the whole Jacobian would be too large."""
        count = self.centre.size
        too_large = count * max(count, self.x.size) > MAX_JACOBIAN
        if too_large and count > BLENDS:
            self.weights = random_weights((BLENDS, count))
            self.centre = self.weights @ self.centre

    def place(self, output: int, entry: int) -> Path:
        """Keys, then indices, in the order in which one would index the result of `tg.jacobian`."""
        leaf, index = self.inputs.locate(entry)
        if self.weights is not None:
            return (*self.inputs.paths[leaf], *index)
        output_leaf, output_index = self.outputs.locate(output)
        return (*self.outputs.paths[output_leaf], *self.inputs.paths[leaf], *output_index, *index)


def random_weights(shape: Any, seed: int = 0) -> Array:
    """Seeded numbers of either sign. None is near 0, so none hides what it multiplies."""
    generator = np.random.default_rng(seed)
    return generator.uniform(0.5, 1, shape) * generator.choice([-1, 1], shape)


class Claimed(BlackBox):
    """A black box, and a second one that claims to be its derivative."""

    def __init__(self, f: Function, inputs: Layout, grad: Function) -> None:
        super().__init__(f, inputs)
        self.grad = grad

    def jacobian(self, x: Array) -> Array:
        given = self.run(self.grad, x)
        result = np.zeros((self.centre.size, x.size))
        for keys, output_shape, rows in zip(self.outputs.paths, self.outputs.shapes, self.outputs.spans, strict=True):
            for path, shape, columns in zip(self.inputs.paths, self.inputs.shapes, self.inputs.spans, strict=True):
                block = _block(given, keys + path, output_shape, shape)
                if self.weights is None:
                    result[rows, columns] = np.diag(block) if block.ndim == 1 else block
                else:
                    weights = self.weights[:, rows]
                    result[:, columns] += weights * block if block.ndim == 1 else weights @ block
        return result


def _block(given: Any, path: Path, output_shape: Path, shape: Path) -> Array:
    """One leaf of a claimed derivative as a matrix, or as its diagonal if it is that of an elementwise function."""
    name = f"the gradient for {spell(path)}" if path else "the gradient"
    try:
        part = reduce(getitem, path, given)
    except (LookupError, TypeError):
        if isinstance(given, Mapping):
            raise Misshapen(f"{name} is missing") from None
        raise TypeError(f"`grad` must return the structure of x, but its result has no {spell(path)}") from None
    block, rows, columns = numbers(part), math.prod(output_shape), math.prod(shape)
    is_jacobian = block.shape == output_shape + shape
    is_gradient = rows == 1 and block.shape == shape  # the one output may sit in an array
    is_number = rows == columns == block.size == 1  # however it is wrapped
    if is_jacobian or is_gradient or is_number:
        return block.reshape(rows, columns)
    if block.shape == output_shape == shape:
        return block.ravel()
    transposed = block.shape in (shape + output_shape, output_shape + shape[::-1])
    kind = "transposed" if transposed else "misshapen"
    raise Misshapen(f"{name} is {kind}: it has shape {block.shape}, but should have shape {output_shape + shape}")


class Autodiff(BlackBox):
    """A function of Values, whose claimed derivative comes from our backward pass."""

    def run(self, function: Function, x: Array) -> Any:
        with using(tracking=False):
            result = call_with(function, unflatten(self.inputs.like, map(constant, self.inputs.split(x))))
            return tree_map(lambda leaf: leaf if leaf is None else frozen(as_value(leaf)), result)

    def trace(self, parts: tuple[Array, ...]) -> tuple[Value, list[Any]]:
        """All outputs as one tracked vector, and the nodes of the inputs."""
        with using(tracking=True):
            inputs = [start(as_value(part)) for part in parts]
            nodes = list(map(node_of, inputs))
            result = call_with(self.f, unflatten(self.inputs.like, inputs))
            return as_value(np.concatenate([as_value(leaf).reshape(-1) * 1.0 for leaf in leaves(result)])), nodes

    def jacobian(self, x: Array) -> Array:
        output, nodes = self.trace(self.inputs.split(x))
        with using(tracking=False):
            back = Pullback(output, nodes)
            seeds = np.eye(output.size) if self.weights is None else self.weights
            return np.array([np.concatenate(back(seed, loud=False), axis=None) for seed in seeds])

    def derivative(self) -> "Autodiff":
        """The problem of the next order: the gradient is the function. Several outputs are summed at random."""
        count = self.outputs.size
        seed = random_weights(count) if count > 1 else np.ones(1)

        def gradient(*args: Any, **named: Any) -> Any:
            given = args[0] if args else named
            back = Pullback(*self.trace(tuple(reduce(getitem, path, given) for path in self.inputs.paths)))
            return unflatten(self.inputs.like, back(seed, loud=False))

        return Autodiff(gradient, self.inputs)
