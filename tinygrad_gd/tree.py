"""Nested parameters: dicts, lists and tuples of numbers and arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .engine.value import Value

Path = tuple[Any, ...]
MAX_DEPTH = 32


def _is_array(item: Any, depth: int = 0) -> bool:
    """A list of numbers, or of such lists, is one array."""
    if isinstance(item, list):
        return depth < MAX_DEPTH and all(_is_array(each, depth + 1) for each in item)
    return isinstance(item, int | float | np.number) or (type(item) is Value and not item.shape)


def _children(tree: Any) -> Iterable[tuple[Any, Any]] | None:
    if type(tree) is np.ndarray or type(tree) is float:  # the usual case, decided quickly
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
        raise ValueError(f"the parameters are nested more than {MAX_DEPTH} deep, or contain themselves")
    return [found for key, child in children for found in flatten(child, (*path, key))]


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in flatten(tree)]


def unflatten(like: Any, items: Iterable[Any]) -> Any:
    """A tree of the structure of `like`, with `items` for its leaves."""
    return _filled(like, iter(items))


def _filled(like: Any, items: Iterator[Any]) -> Any:
    children = _children(like)
    if children is None:
        return next(items)
    if isinstance(like, Mapping):
        return {key: _filled(child, items) for key, child in children}
    filled = [_filled(child, items) for _, child in children]
    return type(like)(*filled) if hasattr(like, "_fields") else type(like)(filled)


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    return unflatten(tree, map(function, leaves(tree)))


def call_with(function: Callable[..., Any], parameters: Any, /, **data: Any) -> Any:
    """How a loss is called: a dict of parameters by keyword, anything else as the first argument."""
    return function(**parameters, **data) if isinstance(parameters, Mapping) else function(parameters, **data)
