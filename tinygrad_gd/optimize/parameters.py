"""The parameters of a run: their start, their bounds, and the vector of those that are not fixed."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.complex_numbers import is_complex
from ..engine.convert import is_instance
from ..engine.core import Array
from ..engine.value import Value, as_value, data_of, detached
from ..transforms import matched_leaves
from ..tree import Layout, leaf_names, leaves, unflatten
from .bounds import Bounds, as_one_pair, is_pair, side
from .containers import ComplexPairs, Container, PandasLabels, contained, container_of, in_order_of, numbers_in
from .rules import Arrays

FEW = 60
"""Up to this many parameters, the whole Hessian is cheap enough to use at every step."""
SHRINKAGE = 0.01
"""A parameter is measured against its own size, but against no less than this share of its start."""


def _starting_array(name: str, leaf: Any) -> Array:
    try:
        is_ready = type(leaf) is float or (type(leaf) is np.ndarray and leaf.dtype == float)
        x = np.array(leaf, order="C")[()] if is_ready else data_of(Value(detached(as_value(numbers_in(leaf)))))
    except (TypeError, ValueError) as error:
        raise type(error)(f"in the start of {name}: {error}") from None
    if not np.isfinite(x).all():
        raise ValueError(f"the start of {name} is not finite")
    return x


def _container(leaf: Any, array: Array) -> Container:
    return ComplexPairs(container_of(leaf)) if is_complex(array) else container_of(leaf)


class Parameters:
    """A point has three forms: the user's tree, a tuple `x` of its arrays, and a vector of the elements that can move.

    `low`, `high` and `movable` cover every element, as `layout` does. `bounds`, `start` and `size` cover the vector.
    """

    def __init__(self, start: Any, bounds: Any = None, fixed: Iterable[Any] = ()) -> None:
        given = leaves(start)
        values = [id(leaf) for leaf in given if isinstance(leaf, Value)]
        if len(set(values)) < len(values):
            raise ValueError("a parameter is listed twice in start: list it once, and use it twice in the loss")
        arrays = list(map(_starting_array, leaf_names(start), given))
        self.containers = tuple(map(_container, given, arrays))
        self.layout = Layout(unflatten(start, [ComplexPairs.parts(x) if is_complex(x) else x for x in arrays]))
        if not self.layout.size:
            raise ValueError("start holds no parameters: pass a number, an array or a dict of them")

        whole = self.layout.vector(self.layout.arrays)
        self.low, self.high = np.full(whole.size, -np.inf), np.full(whole.size, np.inf)
        if bounds is not None:
            self._read_bounds(bounds)
            self._check_bounds(whole)
        for name in [fixed] if isinstance(fixed, str) else fixed:
            span = self._find(name, "fixed")[0]
            self.low[span] = self.high[span] = whole[span]
        self.movable = self.low < self.high
        if not self.movable.any():
            raise ValueError("every parameter is fixed, so there is nothing to minimise: call the loss itself")

        self.start = whole[self.movable]
        self.size = self.start.size
        self.bounds = Bounds(self.low[self.movable], self.high[self.movable])
        self.constrained = self.bounds.any or self.size < self.layout.size
        self.fixed_leaves = [k for k, span in enumerate(self.layout.spans) if not self.movable[span].any()]
        self.floor = np.where(self.start, np.minimum(SHRINKAGE * np.abs(self.start), 1), 1)
        self.usual = np.minimum(self.floor / SHRINKAGE, 1)
        """The size that its start suggests for an element, should it come near zero."""
        if self.size > FEW:  # some of many random starts are near zero by chance
            self.floor = np.maximum(self.floor, self.floor.mean())

    # Reading bounds and names

    def _read_bounds(self, bounds: Any) -> None:
        layout = self.layout
        if isinstance(bounds, Mapping):
            for name, pair in bounds.items():
                self._bound(str(name), pair, *self._find(name, "bounds"))
            return
        if is_instance(bounds, "scipy.optimize", "Bounds"):
            pair = np.squeeze(bounds.lb), np.squeeze(bounds.ub)
        elif isinstance(bounds, Iterable):
            pair = as_one_pair(bounds, layout.size)
        else:
            pair = bounds
        only_leaf = 0 if len(layout.arrays) == 1 else None
        self._bound("start", pair, slice(0, layout.size), only_leaf)

    def _bound(self, name: str, pair: Any, span: slice, leaf: int | None) -> None:
        if not is_pair(pair):
            raise ValueError(
                f"the bounds of {name} must be one pair (low, high), or for an array start a pair for each element, "
                f"got {pair!r}"
            )
        shape, container = (span.stop - span.start,), None
        if leaf is not None:
            shape, container = self.layout.shapes[leaf], self.containers[leaf]  # type: ignore[assignment]
        if any(isinstance(self.containers[k], ComplexPairs) for k in self._leaves_in(span)):
            raise ValueError(f"complex numbers have no order, so {name} cannot have bounds: make each part a parameter")
        self.low[span] = side(in_order_of(pair[0], container), -np.inf, shape, name)
        self.high[span] = side(in_order_of(pair[1], container), np.inf, shape, name)

    def _leaves_in(self, span: slice) -> range:
        return range(self.layout.locate(span.start)[0], self.layout.locate(span.stop - 1)[0] + 1)

    def _check_bounds(self, whole: Array) -> None:
        layout = self.layout
        # In the parameters' own dtypes, so that rounding an answer cannot take it outside.
        self.low, self.high = (layout.vector(layout.rounded(layout.split(each))) for each in (self.low, self.high))
        for k in np.flatnonzero((whole < self.low) | (whole > self.high))[:1]:
            name, pair = self.element_name(k), f"({self.low[k]:g}, {self.high[k]:g})"
            if self.low[k] > self.high[k]:
                raise ValueError(f"the bounds of {name} are reversed: {pair} should be (low, high)")
            raise ValueError(f"the start of {name}, {whole[k]:g}, is outside its bounds {pair}")

    def _find(self, name: Any, argument: str) -> tuple[slice, int | None]:
        """Where the elements that `name` stands for lie among all, and the number of their array if they are one."""
        layout = self.layout
        found = [k for k, path in enumerate(layout.paths) if path[:1] == (name,) or layout.names[k] == name]
        if found:
            span = slice(layout.spans[found[0]].start, layout.spans[found[-1]].stop)
            return span, found[0] if len(found) == 1 else None
        single = f"{layout.names[0]}[{name!r}]" if layout.paths == [()] else None
        for position in range(layout.size):
            if self.element_name(position) in (name, single):
                return slice(position, position + 1), None
        raise ValueError(f"{argument} names {name!r}, which is not in start: it has {', '.join(layout.names[:20])}")

    # Names

    def element_name(self, position: int) -> str:
        """What the user calls this one of all the elements."""
        leaf, index = self.layout.locate(position)
        container = self.containers[leaf]
        if isinstance(container, ComplexPairs):
            *place, part = index
            return f"{self.layout.names[leaf]}{place or ''}.{('real', 'imag')[part]}"
        if isinstance(container, PandasLabels) and len(index) == 1:
            label = container.index[list(index)].tolist()[0]
            return f"{self.layout.names[leaf]}[{label!r}]"
        return self.layout.name(position)

    def name(self, position: int) -> str:
        """What the user calls this element of the vector."""
        return self.element_name(int(np.flatnonzero(self.movable)[position]))

    def spell(self, direction: Array) -> str:
        """A direction in the user's names, such as `a - 0.5*b`."""
        order = np.argsort(-np.abs(direction), kind="stable")
        weights = direction[order] / direction[order[0]]
        count = np.count_nonzero(np.abs(weights) > 1e-6)
        terms = [self.name(order[0])]
        for position, weight in zip(order[1:count], weights[1:6], strict=False):
            factor = f"{abs(weight):.3g}*".removeprefix("1*")
            terms.append(f"{'-' if weight < 0 else '+'} {factor}{self.name(position)}")
        if count > len(terms):
            terms.append("+ ...")
        return " ".join(terms)

    # The three forms

    def vector(self, x: Arrays) -> Array:
        """The elements of `x` that can move. The arrays may be Values."""
        whole = np.concatenate([leaf.ravel() for leaf in x]) if len(x) > 1 else x[0].ravel()
        return whole if self.size == self.layout.size else whole[self.movable]

    def point(self, x: Arrays) -> Array:
        """`vector` for plain arrays, as a float64 copy."""
        return self.vector(x).astype(float)

    def arrays(self, vector: Array) -> Arrays:
        """The arrays of the point `vector`, which may be a Value."""
        if self.size == self.layout.size:
            return self.layout.split(vector)
        return self._filled(vector, self.layout.arrays)

    def changes(self, vector: Array) -> Arrays:
        """The arrays of a step or a gradient, which is 0 in the fixed elements."""
        if self.size == self.layout.size:
            return self.layout.split(vector)
        return self._filled(vector, map(np.zeros_like, self.layout.arrays))

    def _filled(self, vector: Array, rest: Iterable[Array]) -> Arrays:
        found, first = [], 0
        for span, others in zip(self.layout.spans, rest, strict=True):
            movable = self.movable[span].reshape(others.shape)
            places = first + np.maximum(np.cumsum(movable) - 1, 0).reshape(others.shape)
            found.append(np.where(movable, vector[places], others)[()] if movable.any() else others[()])
            first += int(movable.sum())
        return tuple(found)

    def tree(self, x: Arrays) -> Any:
        """A copy of `x` as the user gets it."""
        plain = self.layout.tree(x)
        if not any(self.containers):
            return plain
        return unflatten(plain, map(contained, leaves(plain), self.containers))

    def read(self, tree: Any) -> Arrays:
        """The arrays of a point that the user gives."""
        if any(self.containers):
            tree = unflatten(tree, map(self._aligned, leaf_names(tree), leaves(tree)))
        parts = matched_leaves(self.layout.like, tree, self.layout.shapes)
        return tuple(data_of(part).astype(float) for part in parts)

    def _aligned(self, name: str, leaf: Any) -> Any:
        container = dict(zip(self.layout.names, self.containers, strict=True)).get(name)
        if isinstance(container, ComplexPairs):
            return container.parts(np.asarray(in_order_of(leaf, container.inner)))
        return np.asarray(in_order_of(leaf, container))

    # Sizes and bounds

    def scale(self, vector: Array) -> Array:
        """What each element's changes are measured against."""
        return np.maximum(np.abs(vector), self.floor)

    def projected(self, x: Arrays) -> Arrays:
        """The nearest point to `x` within the bounds. The arrays may be Values."""
        if not self.constrained:
            return x
        found = []
        for leaf, span in zip(x, self.layout.spans, strict=True):
            low, high = (each[span].reshape(leaf.shape).astype(leaf.dtype)[()] for each in (self.low, self.high))
            if np.isfinite(low).any():
                leaf = np.maximum(leaf, low)
            if np.isfinite(high).any():
                leaf = np.minimum(leaf, high)
            found.append(leaf)
        return tuple(found)

    def axis(self, position: Any) -> Array:
        """The direction in which one element grows."""
        return np.eye(1, self.size, position)[0]

    @cached_property
    def irregular(self) -> Array:
        """A direction that no symmetry of a loss is likely to share, the same in every run."""
        return np.sin(1 + np.arange(self.size) ** 2.0 % 10_007)

    def nearby(self) -> Array:
        """A point near the start and inside the bounds, because a start of zeros hides much of a loss."""
        step = 0.01 * np.where(self.start, self.start, 1) * self.irregular
        step = np.where(self.bounds.blocks(self.start, step), -step, step)
        return (self.start + self.bounds.clip(self.start + 2 * step)) / 2
