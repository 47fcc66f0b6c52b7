"""A user's function, recast as a map between flat float64 vectors."""

import copy
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any, Self

import numpy as np

from ..engine.convert import as_array
from ..engine.core import Array
from ..tree import Layout, Path, leaves, tree_map, unflatten
from .ladder import Line

Function = Callable[..., Any]
MAX_JACOBIAN = 1_000_000  # numbers that we will hold in a Jacobian, or in the seeds that give one
BLENDS = 2  # random sums of the outputs: errors that cancel in one will not in the other
BESIDE = 1e-3  # times the size of x: far enough from a kink to measure slopes there, and still much the same point
REPEATS = 3  # calls at x that must agree, since two random ones may by chance
REORDERING = 1e-12  # the share by which a sum may change when threads add it up in another order


def numbers(data: Any) -> Array:
    """A float64 copy of a number or of any library's array."""
    if data is None:
        raise TypeError("expected numbers, got None: is a `return` missing?")
    array = as_array(data.detach() if hasattr(data, "detach") else data)
    return as_pairs(array).astype(float)


def as_pairs(array: Array) -> Array:
    """Complex numbers as real ones, with a last axis for the two parts. Of a gradient, that is PyTorch's convention."""
    return np.stack([np.real(array), np.imag(array)], axis=-1) if is_complex(array) else array


def from_pairs(array: Array, like: Any) -> Array:
    return array[..., 0] + 1j * array[..., 1] if is_complex(like) else array


def is_complex(item: Any) -> bool:
    """Whether it is complex, as a number, a list, a Value or any library's array."""
    if isinstance(item, list):
        return any(map(is_complex, item))
    return isinstance(item, complex) or "complex" in str(getattr(item, "dtype", ""))


def refuse_complex(items: list[Any], instead: str) -> None:
    if any(map(is_complex, items)):
        raise TypeError(f"complex numbers are not taken here: {instead}")


def dtype_name(item: Any) -> str:
    """That of any library's dense array, and "" for all else."""
    is_array = hasattr(item, "__array__") and not isinstance(item, type)
    return str(getattr(item, "dtype", "")) if is_array else ""


def is_float(item: Any) -> bool:
    """Whether it is a float, or any library's array of them."""
    kind = dtype_name(item)
    return isinstance(item, float | complex) or "float" in kind or "complex" in kind


def spell(place: Path) -> str:
    return f"[{', '.join(map(repr, place))}]" if place else "x"


def layout_of(tree: Any) -> Layout:
    """The layout of a float64 copy of `tree`."""
    return Layout(tree_map(numbers, tree))


def arrays_in(tree: Any, layout: Layout) -> tuple[Any, ...]:
    """The leaves of a tree with that layout. `leaves` would take a list of single numbers for one array."""
    return tuple(reduce(getitem, path, tree) for path in layout.paths)


class BlackBox:
    """A function of one tree of plain arrays. It gets a copy of its input, and its output is copied in turn."""

    def __init__(self, f: Function, inputs: Layout) -> None:
        self.f, self.inputs, self.x = f, inputs, inputs.vector(inputs.arrays)
        self.result = self.run(f, self.x.copy())
        self.outputs = layout_of(self.result)
        self.centre = self.outputs.vector(self.outputs.arrays)
        self.weights: Array = None
        if not self.centre.size:
            raise ValueError("the function returned no numbers, so there is nothing to differentiate")

    def run(self, function: Function, x: Array) -> Any:
        return function(unflatten(self.inputs.like, self.inputs.split(x)))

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

    def nudge(self) -> Array:
        """A seeded step to a point beside x."""
        return BESIDE * np.maximum(abs(self.x), 1) * random_weights(self.x.size)

    def moved_by(self, step: Array) -> Self:
        """The same problem at another point."""
        moved = copy.copy(self)
        outputs = self.unweighted().line(step)(1)
        moved.x, moved.outputs = self.x + step, Layout(unflatten(self.outputs.like, self.outputs.split(outputs)))
        moved.centre = outputs if self.weights is None else self.weights @ outputs
        return moved

    def drift(self) -> float:
        """How much `f(x)` changes from call to call, beyond the order in which a sum is added up."""
        change = np.max([abs(self.value(self.x.copy()) - self.centre) for _ in range(REPEATS)])
        return float(change) if change > REORDERING * abs(self.centre).max() else 0.0

    def blend_outputs(self) -> None:
        """Stand two random sums in for the outputs, if the whole Jacobian would be too large."""
        count = self.centre.size
        too_large = count * max(count, self.x.size) > MAX_JACOBIAN
        if self.weights is None and too_large and count > BLENDS:
            self.weigh(random_weights((BLENDS, count)))

    def weigh(self, weights: Array) -> None:
        """From now on there is an output for each row of `weights`: the sum of the real ones, so weighted."""
        self.weights, self.centre = weights, weights @ self.centre

    def unweighted(self) -> "BlackBox":
        """The same function, with its real outputs."""
        plain = copy.copy(self)
        plain.weights, plain.centre = None, self.outputs.vector(self.outputs.arrays)
        return plain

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
