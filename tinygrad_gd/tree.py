"""Nested parameters: dicts, lists and tuples of numbers and arrays."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .engine.value import Value

Path = tuple[Any, ...]
MAX_DEPTH = 32
_TOO_DEEP = f"the parameters are nested more than {MAX_DEPTH} deep, or contain themselves"
_LEAVES = {np.ndarray, float, np.float64, Value}  # the usual ones, which are decided quickly


def _is_array(item: Any, depth: int = 0) -> bool:
    """A list of numbers, or of such lists, is one array."""
    if isinstance(item, list):
        return depth < MAX_DEPTH and all(_is_array(each, depth + 1) for each in item)
    return isinstance(item, int | float | np.number) or (type(item) is Value and not item.shape)


def _children(tree: Any) -> Iterable[tuple[Any, Any]] | None:
    if type(tree) in _LEAVES:
        return None
    if isinstance(tree, Mapping):
        return tree.items()
    return enumerate(tree) if isinstance(tree, tuple) or (isinstance(tree, list) and not _is_array(tree)) else None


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
    if kind in _LEAVES or (kind is not tuple and kind is not dict and _children(tree) is None):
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
