"""What it means that something got no gradient: a mistake, a constant, or a doubt that stands in the way of a pass."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..tree import Path
from .matching import TARGET, UNLIKELY, Quantity
from .problem import is_float
from .report import Finding, Report
from .state import Place, State, held, is_gradient_path

NOT_FOUND = "no gradient was found, though the output depends on it"
OUT_OF_REACH = "its gradient is kept in a closure or a global, where it cannot be checked"
REMEDIES = {
    NOT_FOUND: "Store or return one, named as `dW` is for `W`",
    OUT_OF_REACH: "Pass the layer itself",
}


@dataclass
class Omissions:
    given: list[Quantity]  # those that did get a gradient
    places: dict[Path, Place]
    has_many_outputs: bool  # unlike a loss, whose data and targets need no gradient
    takes_upstream: bool
    has_positional_inputs: bool  # beside which a keyword marks data
    has_spare_number: bool  # whether the backward pass gave a single number that is matched with nothing

    def is_a_mistake(self, quantity: Quantity) -> bool:
        if not quantity.is_parameter or quantity.origin == "setting":
            return False
        if quantity.origin == "input" and len(quantity.path) == 1:
            return self.has_many_outputs and not TARGET.fullmatch(quantity.path[0])
        return self._has_company(quantity) or quantity.is_named_as_a_weight

    def is_in_doubt(self, quantity: Quantity) -> bool:
        """Whether nothing tells if it is a constant, or a parameter whose gradient was forgotten."""
        if quantity.origin == "setting" and self.has_positional_inputs:
            return quantity.is_parameter and self._has_company(quantity)
        has_other_weights = any(other.is_named_as_a_weight for other in self.given)
        if quantity.is_named_as_a_weight and (self.has_many_outputs or has_other_weights):
            return True
        is_operand = self.takes_upstream and quantity.origin != "attribute" and quantity.rank != UNLIKELY
        if quantity.is_parameter:
            is_kept = quantity.origin == "attribute" and not TARGET.fullmatch(str(quantity.path[-1]))
            return is_kept or is_operand
        if not is_float(quantity.value) or np.ndim(quantity.value):
            return False
        is_scalar_gate = not any(np.ndim(other.value) for other in self.given)
        return self.has_spare_number or (is_operand and is_scalar_gate)

    def _has_company(self, quantity: Quantity) -> bool:
        """Whether it shares a dict or a list with something that has a gradient."""
        parent = quantity.path[:-1]
        if quantity.origin == "attribute":
            is_in_container = parent in self.places and isinstance(self.places[parent].item, Mapping | list | tuple)
        else:
            is_in_container = bool(parent)
        return is_in_container and any(other.path[:-1] == parent for other in self.given)


def out_of_reach(forward: Any, backward: Any) -> list[Path]:
    """The arrays that the passes read from around them, and for which the backward pass has a gradient there."""
    gradients = [path for path, item in _around(backward).items() if np.ndim(item)]
    arrays = [path for path, item in _around(forward).items() if np.ndim(item)]
    by_indices = defaultdict(list)  # which a gradient shares with its array: a global may be a list of thousands
    for gradient in gradients:
        by_indices[_indices(gradient)].append(gradient)
    return [path for path in arrays if any(is_gradient_path(each, path) for each in by_indices[_indices(path)])]


def _indices(path: Path) -> Path:
    return tuple(key for key in path if not isinstance(key, str))


def _around(function: Any) -> dict[Path, Any]:
    variables: dict[str, Any] = {}
    if isinstance(function, partial):
        variables = dict(zip(inspect.signature(function.func).parameters, function.args, strict=False))
    elif inspect.isfunction(function):
        with suppress(ValueError):  # it names a variable that is not assigned yet
            found = inspect.getclosurevars(function)
            variables = {**found.globals, **found.nonlocals}
    return held(State(variables, {}))


def doubting(report: Report, doubts: dict[str, str]) -> Report:
    """The report with a line for each of these names, and then no pass."""
    findings = [Finding(name, "inconclusive", why) for name, why in doubts.items()]
    report = replace(report, inputs=(*report.inputs, *findings))
    if not findings or not report:
        return report
    name, _, why = findings[0]
    reason = f"the others pass, but not {name}: {why}. {REMEDIES[why]}, or leave it out with `fixed={list(doubts)}`"
    return replace(report, verdict="inconclusive", reason=reason)
