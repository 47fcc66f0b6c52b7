"""Which of the gradients that a backward pass gave is for which input."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np

from ..tree import Path, flatten, tree_map
from .problem import is_float, numbers
from .state import as_dict, is_gradient_name, is_gradient_path

LIKELY, POSSIBLE, UNLIKELY = range(3)
TARGET = re.compile(r"y_?true|y_?one_?hot|targets?|labels?|truth|actual", re.IGNORECASE)
WEIGHT = re.compile(r"(w[a-z]{0,2}|b[a-z]?|weights?|bias(es)?|gamma|beta|kernel|filters)_?\d*", re.IGNORECASE)
SETTING = re.compile(r"gamma|beta|weight|wd")  # names of weights that, for a single number, mostly name a setting
NO_PARAMETER = re.compile(r"running|moving|mask", re.IGNORECASE)
MAX_CHOICES = 10_000  # of inputs for the gradients; the earliest inputs come first, and are the likeliest


@dataclass(frozen=True, eq=False)
class Quantity:
    """Numbers that a layer's output may depend on: an input, a setting, or something that its object holds."""

    path: Path
    value: Any
    origin: str  # "input", "setting" or "attribute"

    @property
    def is_parameter(self) -> bool:
        """Whether it is a float array, and neither a mask nor a running mean."""
        return is_float(self.value) and np.ndim(self.value) > 0 and not NO_PARAMETER.search(str(self.path[-1]))

    @property
    def is_named_as_a_weight(self) -> bool:
        name = str(self.path[-1])
        if np.ndim(self.value):
            return bool(WEIGHT.fullmatch(name))
        return is_float(self.value) and bool(WEIGHT.fullmatch(name)) and not SETTING.match(name)

    @property
    def may_be_a_target(self) -> bool:
        return bool(TARGET.fullmatch(str(self.path[0]))) or self.path[0] in ("y", "Y", "t", "T")

    @property
    def is_worth_a_note(self) -> bool:
        """Whether a reader might expect it to have been checked: any float but a single one given by keyword."""
        return is_float(self.value) and (self.origin != "setting" or np.ndim(self.value) > 0)

    @property
    def rank(self) -> int:
        """How likely it is to be given a gradient."""
        if not is_float(self.value) or self.may_be_a_target:
            return UNLIKELY
        return LIKELY if self.is_parameter and self.origin == "input" else POSSIBLE


class TooMany(Exception):
    """There are more gradients than things that could have one."""


def gradients_in(returned: Any, inputs: int) -> dict[Path, Any]:
    """The leaves of what a backward pass returned."""
    if isinstance(returned, list) and len(returned) == inputs > 1:  # even if all are single numbers
        returned = tuple(returned)
    returned = tree_map(as_dict, returned)
    return {path: leaf if leaf is None else numbers(leaf) for path, leaf in flatten(returned)}


def match_returned(
    gradients: dict[Path, Any], quantities: list[Quantity], input_names: list[str]
) -> dict[Quantity, Path]:
    """By name where they are in a dict, and else in order, passing over the inputs that have none, such as labels."""
    matched: dict[Quantity, Path] = {}
    unnamed = []
    for path, gradient in gradients.items():
        free = [quantity for quantity in quantities if quantity not in matched]
        best = max(free, key=lambda quantity: _likeness(path, quantity.path), default=None)
        if best and _likeness(path, best.path):
            matched[best] = path
        elif gradient is not None:
            unnamed.append(path)

    free = [quantity for quantity in quantities if quantity not in matched]
    if {path[:1] for path in gradients} == {(number,) for number in range(len(input_names))}:  # one for each input
        skipped = {input_names[path[0]] for path, gradient in gradients.items() if gradient is None}
        free = [quantity for quantity in free if quantity.path[0] not in skipped]
    by_position = [path for path in unnamed if not _is_named(path)]
    matched |= _in_order(by_position, gradients, free)

    for path in filter(_is_named, unnamed):  # as `dA_prev` for `A`. Any other is the gradient of a value in between
        fitting = [quantity for quantity in free if _fits(gradients[path], quantity) and quantity not in matched]
        likely = [quantity for quantity in fitting if quantity.rank == LIKELY]
        if likely:
            matched[likely[0]] = path
    return matched


def _is_named(path: Path) -> bool:
    return any(isinstance(key, str) for key in path)


def _likeness(gradient: Path, path: Path) -> int:
    """How many of their last keys agree, if a name is among those."""
    count = 0
    for one, other in zip(reversed(gradient), reversed(path), strict=False):
        if one != other and not is_gradient_name(one, other):
            break
        count += 1
    return count if _is_named(gradient[len(gradient) - count :]) else 0


def _fits(gradient: Any, quantity: Quantity) -> bool:
    return tuple(np.shape(gradient)) == tuple(np.shape(quantity.value))


def _in_order(paths: list[Path], gradients: dict[Path, Any], quantities: list[Quantity]) -> dict[Quantity, Path]:
    """Among the likeliest quantities that are enough, the choice that fits most shapes."""
    for rank in (LIKELY, POSSIBLE, UNLIKELY):
        pool = [quantity for quantity in quantities if quantity.rank <= rank]
        if len(pool) >= len(paths):
            break
    else:
        raise TooMany(f"the backward pass gave {len(paths)} gradients, but only {len(pool)} inputs could have one")

    def merit(choice: tuple[Quantity, ...]) -> tuple[int, int]:
        fitting = sum(_fits(gradients[path], quantity) for path, quantity in zip(paths, choice, strict=True))
        return fitting, -sum(quantity.rank for quantity in choice)

    best = max(islice(combinations(pool, len(paths)), MAX_CHOICES), key=merit)
    in_order = dict(zip(best, paths, strict=True))
    return _by_shape(in_order, gradients, pool) or in_order


def _by_shape(in_order: dict[Quantity, Path], gradients: dict[Path, Any], pool: list[Quantity]) -> dict[Quantity, Path]:
    """Attributes have no order that a backward pass must keep, so theirs go by shape. Empty if one fits nothing."""
    if all(_fits(gradients[path], quantity) for quantity, path in in_order.items()):
        return in_order
    matched: dict[Quantity, Path] = {}
    for quantity, path in in_order.items():
        free = [each for each in pool if each.origin == "attribute" and each not in matched]
        if quantity.origin != "attribute":
            free.insert(0, quantity)
        fitting = [each for each in free if _fits(gradients[path], each)]
        if not fitting:
            return {}
        matched[fitting[0]] = path
    return matched


def match_stored(
    stored: Mapping[Path, Any], written: set[Path], quantities: list[Quantity]
) -> dict[Quantity, list[Path]]:
    """The gradients that an object keeps, by their names, or by their shapes where the backward pass wrote them.

    An array that is held in two places, as tied weights are, may have a gradient beside each.
    """
    matched: dict[Quantity, list[Path]] = {}
    fresh_first = sorted(stored, key=lambda path: path not in written)
    for quantity in quantities:
        aliases = [path for path, item in stored.items() if item is quantity.value] or [quantity.path]
        for alias in aliases:
            named = [path for path in fresh_first if is_gradient_path(path, alias)]
            if named:
                matched.setdefault(quantity, []).append(named[0])
    for quantity in quantities:
        if quantity.origin == "attribute" and quantity.is_parameter and quantity not in matched:
            spare = written.difference([quantity.path], *matched.values())
            fitting = [path for path in spare if _fits(stored[path], quantity)]
            if len(fitting) == 1:
                matched[quantity] = fitting
    return matched
