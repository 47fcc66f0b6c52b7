"""What a layer that is an object holds: its parameters, and the gradients that its backward pass leaves beside them."""

import copy
import re
from collections import deque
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


class State(NamedTuple):
    """The objects in which a layer may keep parameters."""

    owner: Any  # whose methods the passes are, or None
    arguments: dict[Path, Any]  # those among the inputs, such as a dataclass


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


def is_record(item: Any) -> bool:
    """Whether it is an object with floats in it, and no library's array."""
    return not hasattr(item, "dtype") and any(is_float(place.item) for place in _places(item).values())


def as_dict(item: Any) -> Any:
    """A record's fields by name. Anything else stays as it is."""
    return dict(_contents(item)) if is_record(item) else item


def places(state: State) -> dict[Path, Place]:
    """Where the objects keep things, through their attributes, their containers and any layers inside them."""
    found = _places(state.owner)
    for path, argument in state.arguments.items():
        found |= _places(argument, path)
    return found


def _places(root: Any, start: Path = ()) -> dict[Path, Place]:
    """Breadth first, so that an object that is reached in many ways is opened once, under its shortest path."""
    found, opened = {}, set()
    queue: deque[tuple[Any, Path, tuple[int, ...], set[int]]] = deque([(root, start, (), set())])
    while queue:
        item, path, order, ancestors = queue.popleft()
        holder = _contents(item)
        is_known = id(item) in opened or id(item) in ancestors
        if holder is None or is_known or len(path) >= MAX_DEPTH:
            continue
        if holder is not item:  # a dict or a list counts under each of its names, which may pair it with a gradient
            opened.add(id(item))
        ancestors = ancestors | {id(item)}
        for position, key in enumerate(holder if isinstance(holder, Mapping) else range(len(holder))):
            found[*order, position] = (*path, key), Place(holder, key)
            queue.append((holder[key], (*path, key), (*order, position), ancestors))
    return dict(found[order] for order in sorted(found))


def held(state: State) -> dict[Path, Any]:
    """The floats and float arrays in the objects, and each None, which may be a gradient that was never filled in."""
    items = {path: place.item for path, place in places(state).items()}
    return {path: item for path, item in items.items() if item is None or is_float(item)}


def clear(state: State, paths: set[Path]) -> None:
    """Set these gradients to 0, since a backward pass may add to them."""
    for path, place in places(state).items():
        if path in paths and np.ndim(place.item):
            place.item[...] = 0
        elif path in paths and isinstance(place.item, float):
            place.holder[place.key] = 0.0


def copier(state: State) -> dict[int, Any]:
    """A memo for `copy.deepcopy`, which cannot copy a module such as `self.xp = np`."""
    return {id(place.item): place.item for place in places(state).values() if isinstance(place.item, ModuleType)}


def private_copy(state: State, convert: Any) -> State:
    """A copy in which all floats have gone through `convert`, so that each is an object of its own."""
    arrays = {id(item): convert(item) for item in held(state).values() if np.ndim(item)}
    twin = copy.deepcopy(state, copier(state) | arrays)
    for item in (twin.owner, *twin.arguments.values(), *(place.item for place in places(twin).values())):
        _own_class_arrays(item, convert)
    for place in places(twin).values():
        if isinstance(place.item, float | np.floating) and isinstance(place.holder, dict | list):
            place.holder[place.key] = np.float64(place.item)
    return twin


def _own_class_arrays(item: Any, convert: Any) -> None:
    """Give an object its own copy of each float array that is written in the body of its class."""
    attributes = _contents(item)
    if isinstance(attributes, dict) and attributes is not item:
        for kind in type(item).__mro__:
            for name, value in vars(kind).items():
                if isinstance(value, np.ndarray) and is_float(value):
                    attributes.setdefault(name, convert(value).copy())
