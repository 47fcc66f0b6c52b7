"""The user's loss as a function to minimise, and its derivatives on one set of rows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from ..engine.mode import QUIET, no_grad
from ..engine.value import Value, as_value, constant, data_of
from ..transforms import hessian, hvp, value_and_grad
from ..tree import Layout, call_with, leaf_names, leaves, unflatten
from .rules import Arrays


@contextmanager
def quietly() -> Iterator[None]:
    """A trial point may overflow or leave the loss's domain. The search sees that itself, and the status reports it."""
    token = QUIET.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        QUIET.reset(token)


def layout_of(start: Any) -> Layout:
    """The layout of a private copy of `start`, as floats."""
    given = leaves(start)
    values = [id(leaf) for leaf in given if type(leaf) is Value]
    if len(set(values)) < len(values):
        raise ValueError("a parameter is listed twice in start: list it once, and use it twice in the loss")
    layout = Layout(unflatten(start, map(_starting_array, leaf_names(start), given)))
    if not layout.size:
        raise ValueError("start holds no parameters: pass a number, an array or a dict of them")
    return layout


def _starting_array(name: str, leaf: Any) -> Array:
    try:
        x = data_of(Value(as_value(leaf).detach()))
    except (TypeError, ValueError) as error:
        raise type(error)(f"in the start of {name}: {error}") from None
    if not np.isfinite(x).all():
        raise ValueError(f"the start of {name} is not finite")
    return x


class Uphill(NamedTuple):
    """Marks a function as one to maximise."""

    function: Callable[..., Any]


class Objective:
    """Each method takes the data last, and returns a tuple of what can be added up over parts of the data."""

    def __init__(self, loss: Callable[..., Any] | Uphill, layout: Layout, names: tuple[str, ...]) -> None:
        function, sign = (loss.function, -1) if isinstance(loss, Uphill) else (loss, 1)
        if not callable(function):
            raise TypeError(f"the loss must be a function of the parameters, got {type(function).__name__}")
        if isinstance(layout.like, Mapping) and (both := set(layout.like) & set(names)):
            raise ValueError(f"{both.pop()!r} is in both start and data: give one of them another name")
        self.function, self.layout, self.names, self.sign = function, layout, names, sign

    def __call__(self, x: Arrays, *columns: Array) -> Value:
        # New Values around the same numbers, so that a loss that says `y -= ...` changes only its own.
        data = {name: constant(column) for name, column in zip(self.names, columns, strict=True)}
        loss = call_with(self.function, unflatten(self.layout.like, map(as_value, x)), **data)
        if loss is None or isinstance(loss, tuple | dict):
            raise ValueError(f"the loss must return one scalar, but returned {type(loss).__name__}")
        loss = as_value(loss)
        if loss.shape:
            raise ValueError(
                f"the loss must be a scalar, but has shape {loss.shape}: reduce it with `.sum()` or `.mean()`"
            )
        return loss if self.sign > 0 else -loss

    def _of_vector(self, columns: Arrays) -> Callable[[Array], Value]:
        return lambda vector: self(self.layout.split(vector), *columns)

    def value(self, x: Arrays, *columns: Array) -> Arrays:
        return (self(x, *columns).detach(),)

    def gradients(self, x: Arrays, *columns: Array) -> Arrays:
        with no_grad():  # a Value that the loss closes over is a constant here
            loss, gradients = value_and_grad(self)(x, *columns)
        return loss, *gradients

    def slope(self, vector: Array, *columns: Array) -> Arrays:
        return self.flat_gradient(self.layout.split(vector), *columns)

    def flat_gradient(self, x: Arrays, *columns: Array) -> Arrays:
        loss, *gradients = self.gradients(x, *columns)
        return loss, np.concatenate([g.ravel() for g in gradients]) if len(gradients) > 1 else gradients[0].ravel()

    def hessian(self, vector: Array, *columns: Array) -> Arrays:
        return (hessian(self._of_vector(columns))(vector),)

    def hvp(self, vector: Array, direction: Array, *columns: Array) -> Arrays:
        return (hvp(self._of_vector(columns), vector, direction),)
