"""What a layer that is an object holds: its parameters, and the gradients that its backward pass leaves beside them."""

import copy
import re
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..tree import MAX_DEPTH, Path
from .problem import dtype_name, is_float

_HOLDERS = {"params": "grads", "parameters": "gradients", "data": "grad", "value": "grad", "val": "grad"}


def is_gradient_name(gradient: Any, name: Any) -> bool:
    """Whether `gradient` names the gradient of `name`, as `dW`, `grad_W`, `W_grad` and `dLdW` do that of `W`."""
    gradient, name = str(gradient).strip("_"), str(name).strip("_")
    if name in _HOLDERS and gradient in (*_HOLDERS.values(), "gradient"):
        return True
    for stem in (name, name.removesuffix("s")):
        prefixed = rf"(?i:d|g|grads?|gradients?|nabla|delta|dL_?d)_?{re.escape(stem)}s?"
        suffixed = rf"{re.escape(stem)}s?_?(?i:grads?|gradients?|bar)"
        if re.fullmatch(f"{prefixed}|{suffixed}", gradient):
            return True
    return False


def is_gradient_path(gradient: Path, path: Path) -> bool:
    """Whether the two differ only by such names: `grads["dW"]` and `params["W"]`, or `W.grad` and `W.data`."""
    if len(gradient) != len(path) or gradient == path:
        return False
    return all(one == other or is_gradient_name(one, other) for one, other in zip(gradient, path, strict=True))


class Place(NamedTuple):
    holder: Any  # a dict, a list or a tuple
    key: Any

    @property
    def item(self) -> Any:
        return self.holder[self.key]


def _contents(item: Any) -> Any:
    if isinstance(item, Mapping | list | tuple):
        return item
    is_data = not isinstance(item, type | ModuleType | FunctionType | MethodType) and not dtype_name(item)
    if not is_data:
        return None
    slots = [name for kind in type(item).__mro__ for name in vars(kind).get("__slots__", ())]
    filled = {name: getattr(item, name) for name in slots if hasattr(item, name)}
    return filled | getattr(item, "__dict__", {}) if filled else getattr(item, "__dict__", None)


def places(item: Any, path: Path = (), seen: frozenset[int] = frozenset()) -> dict[Path, Place]:
    """Where an object keeps things, through its attributes, its containers and any layers inside it."""
    holder, found = _contents(item), {}
    if holder is not None and id(item) not in seen and len(path) < MAX_DEPTH:
        for key in holder if isinstance(holder, Mapping) else range(len(holder)):
            found[*path, key] = Place(holder, key)
            found |= places(holder[key], (*path, key), seen | {id(item)})
    return found


def held(owner: Any) -> dict[Path, Any]:
    """The floats and float arrays in an object, and each None, which may be a gradient that was never filled in."""
    items = {path: place.item for path, place in places(owner).items()}
    return {path: item for path, item in items.items() if item is None or is_float(item)}


def clear(owner: Any, paths: set[Path]) -> None:
    """Set these gradients to 0, since a backward pass may add to them."""
    for path, place in places(owner).items():
        if path in paths and np.ndim(place.item):
            place.item[...] = 0
        elif path in paths and isinstance(place.item, float):
            place.holder[place.key] = 0.0


def copier(owner: Any) -> dict[int, Any]:
    """A memo for `copy.deepcopy`, which cannot copy a module such as `self.xp = np`."""
    return {id(place.item): place.item for place in places(owner).values() if isinstance(place.item, ModuleType)}


def private_copy(owner: Any, convert: Any) -> Any:
    """A copy in which all floats have gone through `convert`, so that each is an object of its own."""
    arrays = {id(item): convert(item) for item in held(owner).values() if np.ndim(item)}
    twin = copy.deepcopy(owner, copier(owner) | arrays)
    for place in places(twin).values():
        if isinstance(place.item, float | np.floating) and isinstance(place.holder, dict | list):
            place.holder[place.key] = np.float64(place.item)
    return twin
