"""A loss on a sample of its rows, which stands in for the whole where `fit` needs a quick look."""

import copy
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from .data import Columns, cut
from .parts import penalty
from .problem import Problem
from .rules import Arrays

REFUSALS = (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError)
"""How a loss says that it needs other rows than we gave it, or that a point is outside its domain."""
BATCH_ROWS, SOME_BATCHES = 32, 16
"""So many batches of so many rows show the size of each element's gradient."""
LEAST_SIZE = 0.3
"""Zeros and tiny random weights say nothing of how far they have to go, so they are taken to be of a usual size."""


class Variation(NamedTuple):
    """How the loss and its gradient vary from row to row."""

    gradients: Array
    spread: float
    """The standard deviation of the losses."""
    lengths: Array
    """The natural lengths: how far each element must move to change a row's loss by as much as it is."""


class Sample:
    """Its losses and gradients are on the scale of all the rows, also for a sum, and with the penalty counted once.

    The losses and gradients of one that is `whole` are those of all the rows, wherever they are stored.
    """

    by_rows = True
    """Whether the loss can be had for some of the rows."""

    def __init__(self, problem: Problem, whole: bool = False, compiled: bool = True) -> None:
        self.problem, self.parameters, self.bounds = problem, problem.parameters, problem.bounds
        self.part = problem.restricted(problem.table.sample)
        self.columns, self.rows = self.part.table.columns, self.part.table.rows
        self.batch_rows = min(BATCH_ROWS, (self.rows + 1) // 2)  # so that two batches differ
        self.complete = whole or self.rows == problem.table.rows
        self.source = copy.copy(problem) if whole else self.part
        for each in self.part, self.source:  # a few looks are not worth native code
            each.backend, each.compiled = "numpy" if compiled and problem.backend != "eager" else "eager", {}
        self.scan = self.part.scan(self._on_a_batch)
        self.weight = 1 if self.complete or problem.reduction != "sum" else problem.table.rows / self.rows

    def loss_at(self, x: Array) -> float:
        try:
            loss = self.source.loss_at(x)
        except REFUSALS:  # the point was our idea, so it must not end the user's run
            return np.nan
        if self.weight == 1:
            return loss
        extra = float(penalty(self._on_rows, (x,), self.columns)[0])
        return self.weight * (loss - extra) + extra

    def slope(self, x: Array) -> tuple[float, Array]:
        """The loss and its gradient. The loss is infinite wherever either cannot be had."""
        try:
            loss, gradient = self.source.slope(x)
        except REFUSALS:
            return np.inf, np.full_like(x, np.nan)
        if self.weight == 1:
            return loss, gradient
        extra, extra_slope = penalty(self._on_rows, (x,), self.columns)
        return self.weight * (loss - extra) + extra, self.weight * (gradient - extra_slope) + extra_slope

    def gradient(self, x: Array) -> Array:
        return self.slope(x)[1]

    def loss_on(self, columns: Columns, x: Array) -> float:
        return float(self.part.on("value", columns, self.parameters.arrays(x))[0])

    def shuffled_loss(self, x: Array) -> float:
        """With each array of the data in an order of its own, so that the inputs say nothing of the targets."""
        order = np.random.default_rng(0).permutation(self.rows)
        columns = tuple(cut([column], np.roll(order, k))[0] for k, column in enumerate(self.columns))
        with suppress(*REFUSALS):
            return self.weight * self.loss_on(columns, x)
        return np.nan

    def _on_rows(self, x: Array, *columns: Array) -> Arrays:
        return self.part.on("slope", columns, x)

    def draw(self, rng: "np.random.Generator", count: int, size: int) -> Array:
        """The positions of a batch in each row. They use every row before they repeat one, so rare features show."""
        orders = [rng.permutation(self.rows) for _ in range(count * size // self.rows + 1)]
        return np.concatenate(orders)[: count * size].reshape(count, size)

    def _on_a_batch(self, state: Arrays, feed: Arrays, columns: Arrays) -> tuple[Arrays, Arrays, Any]:
        return state, self.part.derivatives.slope(state[0], *cut(columns, feed[0])), np.False_

    def variation(self, x: Array, rng: "np.random.Generator", count: int) -> Variation:
        """From `count` batches, whose deviations from their mean are enlarged to those of single rows."""
        size, done = self.batch_rows, 0
        batches, losses, gradients = self.draw(rng, count, size), np.empty(count), np.empty((count, x.size))
        while done < count:
            _, found, taken, _ = self.scan((x,), (batches[done:],), self.columns, count - done)
            losses[done : done + taken], gradients[done : done + taken] = found
            done += taken
        factor = np.sqrt(size) * (self.problem.table.rows / size if self.problem.reduction == "sum" else 1)
        loss, gradient = self.slope(x)
        gradients = gradient + factor * _centred(gradients)
        loss, spread = abs(loss), factor * float(_centred(losses).std())
        if spread <= self.problem.precision * loss:  # as for a classifier whose weights are all 0
            spread = loss
        return Variation(gradients, spread, (np.hypot(spread, loss) or 1) / root_mean_square(gradients))

    @cached_property
    def origin(self) -> Array:
        return self.bounds.clip(np.zeros(self.parameters.size))

    @cached_property
    def slopes_at_zero(self) -> Array:
        """How steep the loss is along each element where all are 0. In a network, it is flat along most."""
        return np.abs(np.nan_to_num(self.gradient(self.origin)))

    @cached_property
    def lengths_at_zero(self) -> Array:
        """The natural lengths where nothing is saturated, which show the units of a linear model's columns."""
        lengths = self.variation(self.origin, np.random.default_rng(0), SOME_BATCHES).lengths
        return np.where(np.isfinite(lengths), lengths, 0)

    def sizes(self, x: Array) -> Array:
        """How large each element is, counting it at least as large as a typical one of its array."""
        arrays = [np.abs(array) for array in self.parameters.arrays(x)]
        sizes = [np.maximum(array, np.median(array)) for array in arrays]
        return np.maximum(self.parameters.point(tuple(sizes)), LEAST_SIZE)


def _centred(draws: Array) -> Array:
    """What cannot be measured counts as no deviation. That costs only speed, since every move is judged by its loss."""
    draws -= draws.mean(0)
    draws[~np.isfinite(draws)] = 0
    return draws


def root_mean_square(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
