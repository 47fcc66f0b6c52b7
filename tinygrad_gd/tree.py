"""Nested parameters: dicts, lists and tuples of numbers and arrays, and the map between them and a flat vector."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .engine.complex_numbers import is_complex
from .engine.core import Array
from .engine.value import Value

Path = tuple[Any, ...]
MAX_DEPTH = 32
_TOO_DEEP = f"the parameters are nested more than {MAX_DEPTH} deep, or contain themselves"
_LEAVES = {np.ndarray, float, np.float64, Value}  # the usual ones, which are decided quickly


def _is_array(item: Any, depth: int = 0) -> bool:
    """A list of numbers, or of such lists, is one array."""
    if isinstance(item, list):
        return depth < MAX_DEPTH and all(_is_array(each, depth + 1) for each in item)
    return isinstance(item, int | float | complex | np.number) or (type(item) is Value and not item.shape)


def _children(tree: Any) -> Iterable[tuple[Any, Any]] | None:
    if type(tree) in _LEAVES:
        return None
    if isinstance(tree, Mapping):
        return tree.items()
    is_sequence = isinstance(tree, tuple | list)
    return enumerate(tree) if is_sequence and not _is_array(tree) else None


def flatten(tree: Any, path: Path = ()) -> list[tuple[Path, Any]]:
    """Each leaf, in order, with the keys that lead to it."""
    children = _children(tree)
    if children is None:
        return [(path, tree)]
    if len(path) >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    return [found for key, child in children for found in flatten(child, (*path, key))]


def tree_map(function: Callable[[Any], Any], tree: Any, depth: int = 0) -> Any:
    """A tree of the same structure, with `function` applied to each leaf."""
    kind = type(tree)
    if kind in _LEAVES:
        return function(tree)
    if kind not in (tuple, dict) and _children(tree) is None:
        return function(tree)
    if depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if kind is not tuple and isinstance(tree, Mapping):
        return {key: tree_map(function, child, depth + 1) for key, child in tree.items()}
    items = [function(child) if type(child) in _LEAVES else tree_map(function, child, depth + 1) for child in tree]
    return tuple(items) if kind is tuple else getattr(kind, "_make", kind)(items)


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in flatten(tree)]


def unflatten(like: Any, items: Iterable[Any]) -> Any:
    """A tree of the structure of `like`, with `items` for its leaves."""
    return tree_map(partial(next, iter(items)), like)


def call_with(function: Callable[..., Any], parameters: Any, /, **data: Any) -> Any:
    """How a loss is called: a dict of parameters by keyword, anything else as the first argument."""
    return function(**parameters, **data) if isinstance(parameters, Mapping) else function(parameters, **data)


def leaf_names(tree: Any, whole: str = "x") -> list[str]:
    """A name for each leaf, which starts with its key in a dict, or else with the name of the `whole`."""
    names = []
    for path, _ in flatten(tree):
        first, *keys = path if isinstance(tree, Mapping) else (whole, *path)
        names.append(str(first) + "".join(f"[{key!r}]" for key in keys))
    return names


class Layout:
    """The three forms of the same numbers: a tree like `like`, a tuple of its arrays, and one float64 vector."""

    def __init__(self, like: Any) -> None:
        self.like = like
        if any(map(is_complex, self.arrays)):
            raise TypeError(
                "this takes real inputs and outputs: pass real `a` and `b` and write `z = a + 1j * b`, and return "
                "`.real` and `.imag` apart"
            )
        self.spans = [slice(*ends) for ends in pairwise(accumulate([x.size for x in self.arrays], initial=0))]
        self.size = sum(x.size for x in self.arrays)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        return tuple(leaves(self.like))

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [x.shape for x in self.arrays]

    @cached_property
    def paths(self) -> list[Path]:
        return [path for path, _ in flatten(self.like)]

    @cached_property
    def names(self) -> list[str]:
        return leaf_names(self.like)

    def vector(self, arrays: Iterable[Array]) -> Array:
        return np.concatenate([np.empty(0), *[x.ravel() for x in arrays]], dtype=float)

    def split(self, vector: Array) -> tuple[Array, ...]:
        """The arrays in `vector`, which may be a Value. They share its memory."""
        if self.shapes == [vector.shape]:
            return (vector,)
        pairs = zip(self.spans, self.shapes, strict=True)
        return tuple([vector[span].reshape(shape) if shape else vector[span.start] for span, shape in pairs])

    def rounded(self, arrays: Iterable[Array]) -> tuple[Array, ...]:
        """A copy of `arrays` in the dtypes of `like`."""
        return tuple([x.astype(model.dtype) for x, model in zip(arrays, self.arrays, strict=True)])

    def tree(self, arrays: Iterable[Array]) -> Any:
        """A copy of `arrays` as the user gets it, with Python's floats for single numbers."""
        return unflatten(self.like, [x.item() if type(x) is np.float64 else x for x in self.rounded(arrays)])

    def locate(self, position: int) -> tuple[int, tuple[int, ...]]:
        """Which array holds this element of the vector, and the index within it."""
        leaf = bisect_right(self.spans, position, key=lambda span: span.stop)
        index = np.unravel_index(position - self.spans[leaf].start, self.shapes[leaf])
        return leaf, tuple(map(int, index))

    def name(self, position: int) -> str:
        """What the user calls this element of the vector."""
        leaf, index = self.locate(position)
        return self.names[leaf] + (str(list(index)) if index else "")
