"""The user's loss, called on plain arrays or on Values, and its derivatives by backpropagation."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from ..engine.complex_numbers import is_complex
from ..engine.core import Array
from ..engine.labelled import with_labels
from ..engine.mode import QUIET, SKIPS_NAN, Tracing, using, zero_weights_win
from ..engine.value import Value, as_value, constant, data_of, detached, read
from ..transforms import hessian, hvp, value_and_grad
from ..tree import call_with, unflatten
from .containers import Coded, ComplexPairs, Container, contained, labels_in, numbers_in
from .parameters import Parameters
from .rules import Arrays
from .zero_weights import Dependent, dependent

Loss = Callable[..., Any]
Form = Callable[[Array, Container], Any]
"""Makes an argument of the loss from an array."""


@contextmanager
def quietly() -> Iterator[None]:
    """A trial point may overflow or leave the loss's domain. The search sees that itself, and the status reports it."""
    token = QUIET.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        QUIET.reset(token)


def as_plain(array: Array, container: Container) -> Any:
    """An argument of the plain call. It is a copy, so that a loss that says `y -= ...` changes only its own."""
    return contained(data_of(array).copy(), container)


def as_traced(array: Array, container: Container) -> Any:
    """An argument of the traced call."""
    if isinstance(container, Coded):
        return container(read(array))
    if isinstance(container, ComplexPairs):
        return as_traced(container.joined(as_value(array)), container.inner)
    value = as_value(array)
    return with_labels(value, labels_in(container, value.shape)) if container else value


def _as_dependent(array: Array, container: Container) -> Any:
    return dependent(as_plain(array, container))


def _read_only(column: Array) -> Array:
    array = data_of(column)[...]
    array.flags.writeable = False
    return array if array.shape else array[()]


def _caller(function: Loss, parameters: Parameters) -> Callable[[Array], Any]:
    """`function` of a vector. The usual starts, a vector and a dict of numbers and arrays, take a shorter way."""
    like, layout = parameters.layout.like, parameters.layout
    if isinstance(like, np.ndarray) and like.shape == parameters.start.shape:
        return function
    if isinstance(like, Mapping) and layout.paths == [(name,) for name in like]:
        return lambda vector: function(**dict(zip(like, parameters.arrays(vector), strict=False)))
    return lambda vector: call_with(function, unflatten(like, parameters.arrays(vector)))


def _one_number(loss: Any) -> Value:
    if loss is None or isinstance(loss, tuple | dict):
        raise ValueError(f"the loss must return one scalar, but returned {type(loss).__name__}")
    loss = as_value(np.asarray(loss) if isinstance(loss, Dependent) else numbers_in(loss))
    if is_complex(loss):
        raise ValueError(
            "the loss must be real, but is complex: take its `.real`, or `abs(z) ** 2` of each complex term"
        )
    if loss.size != 1:
        raise ValueError(f"the loss must be a scalar, but has shape {loss.shape}: reduce it with `.sum()` or `.mean()`")
    return np.reshape(loss, ()) if loss.shape else loss  # type: ignore[return-value]


class Skipping:
    """Tells pandas' sums whether to skip NaN, and notes that one asked."""

    def __init__(self, objective: "Objective") -> None:
        self.objective = objective

    def __bool__(self) -> bool:
        self.objective.meets_pandas = True
        return self.objective.skips_nan


class Objective:
    """The function to minimise: the user's own, times a `sign` of -1 if it is to be maximised.

    `containers` has the name of each column of data, and what to put its numbers in.
    """

    def __init__(self, function: Loss, sign: int, parameters: Parameters, containers: dict[str, Container]) -> None:
        like = parameters.layout.like
        for name in containers:
            if isinstance(like, Mapping) and name in like:
                raise ValueError(f"{name!r} is in both start and data: give one of them another name")
        self.function, self.sign, self.parameters, self.containers = function, sign, parameters, containers
        self.zero_weights_win = False
        """Whether a term that the data multiplies by zero is left out, even if it is infinite."""
        self.skips_nan = "pandas" not in sys.modules
        """Whether pandas' sums may skip NaN, which makes a step outside the loss's domain look like a gain."""
        self.minds_new_nan = False
        """Whether a call in which NumPy makes a NaN gives NaN. Missing cells are then still skipped, and no others."""
        self.meets_pandas = any(containers.values()) or any(parameters.containers)
        """Whether the loss works on pandas' objects or the like, whose plain call is slow and may hide a NaN."""

    def _call(self, x: Arrays, form: Form, columns: Arrays, form_of_data: Form) -> Any:
        tree = unflatten(self.parameters.layout.like, map(form, x, self.parameters.containers))
        data = dict(zip(self.containers, map(form_of_data, columns, self.containers.values()), strict=True))
        if not self.minds_new_nan:
            return call_with(self.function, tree, **data)
        made: list[Any] = []
        with np.errstate(invalid="call", call=lambda *what: made.append(what)):
            loss = call_with(self.function, tree, **data)
        return loss * np.nan if made else loss

    def plain(self, x: Arrays, *columns: Array, form: Form = as_plain) -> float:
        """What Python gives on plain arrays. This is the truth, to which the traced call is held."""
        loss = self._call(x, form, columns, as_plain)
        return self.sign * float(loss if isinstance(loss, float) else data_of(_one_number(loss)))

    def plain_of_vector(self, columns: Arrays) -> Callable[[Array], float]:
        """`plain` for many calls, and for a loss of bare arrays. It shares the data, and so refuses to change it."""
        data = dict(zip(self.containers, map(_read_only, columns), strict=True))
        call, sign = _caller(partial(self.function, **data) if data else self.function, self.parameters), self.sign

        def loss_at(vector: Array) -> float:
            loss = call(vector.copy())
            return sign * float(loss if isinstance(loss, float) else data_of(_one_number(loss)))

        return loss_at

    def untraced(self, x: Arrays, *columns: Array) -> float:
        """`plain`, but for the terms that zero weights take out."""
        loss = self.plain(x, *columns)
        return self.plain(x, *columns, form=_as_dependent) if self.zero_weights_win and loss != loss else loss

    def traced(self, x: Arrays, *columns: Array) -> Value:
        values = list(x)
        for k in self.parameters.fixed_leaves:
            values[k] = detached(values[k])
        # New Values around the same numbers, so that a loss that says `y -= ...` changes only its own.
        own = tuple(map(constant, columns))
        token = SKIPS_NAN.set(Skipping(self))  # type: ignore[arg-type]
        try:
            with zero_weights_win() if self.zero_weights_win else nullcontext():
                loss = _one_number(self._call(tuple(values), as_traced, own, as_traced))
        finally:
            SKIPS_NAN.reset(token)
        return loss if self.sign > 0 else -loss


class Backpropagation:
    """Each method takes the data last, and returns a tuple of what can be added up over parts of the data."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.parameters = objective, objective.parameters

    def of_vector(self, columns: Arrays) -> Callable[[Array], Value]:
        return lambda vector: self.objective.traced(self.parameters.arrays(vector), *columns)

    def value(self, x: Arrays, *columns: Array) -> Arrays:
        if self.objective.zero_weights_win:  # which tells the data from the parameters by their being tracked
            return self.gradients(x, *columns)[:1]
        with Tracing():  # so that the loss takes the same branches as for a gradient
            return (detached(self.objective.traced(x, *columns)),)

    def gradients(self, x: Arrays, *columns: Array) -> Arrays:
        with using(tracking=False):  # a Value that the loss closes over is a constant here
            loss, gradients = value_and_grad(self.objective.traced)(x, *columns)
        return loss, *gradients

    def flat_gradient(self, x: Arrays, *columns: Array) -> Arrays:
        loss, *gradients = self.gradients(x, *columns)
        return loss, self.parameters.vector(tuple(gradients))

    def slope(self, vector: Array, *columns: Array) -> Arrays:
        return self.flat_gradient(self.parameters.arrays(vector), *columns)

    def hessian(self, vector: Array, *columns: Array) -> Arrays:
        with using(tracking=False):
            return (hessian(self.of_vector(columns))(vector),)

    def hvp(self, vector: Array, direction: Array, *columns: Array) -> Arrays:
        with using(tracking=False):
            return (hvp(self.of_vector(columns), vector, direction),)
