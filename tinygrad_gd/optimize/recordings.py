"""Recordings that outlast a call of `minimize`, for refits of one loss to other data, as in a bootstrap.

They stay with the NumPy back end, which gives eager's digits, so an answer does not depend on the calls before it.
"""

import copy
import weakref
from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

from .data import Columns
from .objective import Backpropagation, Objective

SHORT_RUN = 20
"""Calls that are made eagerly. Most searches need fewer, and would be over before a recording had paid for itself."""


def compiled(function: Callable[..., Any], backend: str, objective: Objective) -> Callable[..., Any]:
    """`function`, which is pure if the loss is, under `jit`. Most runs never get here, or load the compiler."""
    from ..compiler.jit import jit

    return jit(function, backend, _reads=objective.function)


class Recordings:
    """The derivatives of one loss. `jit` sees to it that all which the loss reads is still as it was."""

    latest: "weakref.ref[Recordings] | None" = None
    """Weak, for they hold the loss and all that it closes over."""

    def __init__(self, objective: Objective, outline: Any) -> None:
        self.derivatives, self.outline = Backpropagation(copy.copy(objective)), outline
        self.calls = Counter[str]()
        self.compiled: dict[str, Callable[..., Any]] = {}
        self.itself = self
        """This cycle lets them last from one refit to the next, but only until the garbage collector comes by."""

    def function(self, name: str) -> Callable[..., Any] | None:
        """The method of `Backpropagation` that has this name, if it has been asked for often enough to compile it."""
        self.calls[name] += 1
        if self.calls[name] > SHORT_RUN and name not in self.compiled:
            self.compiled[name] = compiled(getattr(self.derivatives, name), "numpy", self.derivatives.objective)
        return self.compiled.get(name)


def recordings_for(objective: Objective, columns: Columns) -> Recordings | None:
    """Those of the last run, if it had this loss and these shapes. None for a run that cannot share them."""
    parameters, layout = objective.parameters, objective.parameters.layout
    is_nested = any(len(path) > 1 for path in layout.paths)
    if is_nested or parameters.size < layout.size or not columns:
        return None
    shapes = [(name, column.shape) for name, column in zip(objective.containers, columns, strict=True)]
    outline = objective.sign, type(layout.like), layout.paths, layout.shapes, shapes
    found = Recordings.latest() if Recordings.latest else None
    if not (found and found.outline == outline and _is_same(found.derivatives.objective.function, objective.function)):
        found = Recordings(objective, outline)
        Recordings.latest = weakref.ref(found)
    return found


def _is_same(one: Any, other: Any) -> bool:
    """One function, or two that one `def` or `lambda` made in a loop, which then read the very same variables."""
    if one is other:
        return True
    if type(one) is not FunctionType or type(other) is not FunctionType:
        return False
    if any(each.__defaults__ or each.__kwdefaults__ for each in (one, other)):
        return False
    places = [[each.__code__, each.__globals__, *(each.__closure__ or ())] for each in (one, other)]
    return list(map(id, places[0])) == list(map(id, places[1]))
