"""Training a network as if its inputs were standardised (LeCun and others, 1998), though the loss gets them raw.

A first layer `X @ W + b` can do the standardising itself, with `W / spreads` and `b - (centres / spreads) @ W`. So the
steps move the weights that the standardised inputs would have, and the loss is given those that they stand for.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, permutations
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from ..engine.value import Value, constant, data_of
from .containers import Coded
from .data import Columns, cut
from .objective import Objective
from .problem import Problem
from .rules import Arrays
from .sample import LEAST_SIZE, REFUSALS, Sample

OFF_SCALE = 3
"""A column needs standardising if its spread is above this, or its mean is more than this many spreads from 0."""
TINY_INPUT = 0.01
"""Or if all of it is below this. A small spread alone may be a rare feature's, which must not be blown up."""
UNDONE = 1e-3
"""The biases of a first layer make up for a shift of its inputs. Rounding may leave this share of its effect."""
HAS_LEARNT = 0.1
"""A start comes from an earlier run if shuffling the inputs raises its loss by this share."""


class Layer(NamedTuple):
    """The places of a first layer's arrays among the parameters, and its inputs' statistics in the weights' layout."""

    weights: int
    biases: int
    input_axes: tuple[int, ...]
    centres: Array
    spreads: Array

    def raw(self, x: Arrays) -> Arrays:
        """The parameters that do with raw inputs what `x` does with standardised ones. The arrays may be Values."""
        arrays, weights, biases = list(x), x[self.weights] / self.spreads, x[self.biases]
        arrays[self.weights] = weights
        arrays[self.biases] = biases - (weights * self.centres).sum(self.input_axes).reshape(biases.shape)
        return tuple(arrays)

    def standard(self, x: Arrays) -> Arrays:
        """The reverse of `raw`."""
        return self._replace(centres=-self.centres / self.spreads, spreads=1 / self.spreads).raw(x)


def raw(layers: list[Layer], x: Arrays) -> Arrays:
    for layer in layers:
        x = layer.raw(x)
    return x


class _Standardised(Objective):
    def __init__(self, objective: Objective, layers: list[Layer]) -> None:
        vars(self).update(vars(objective))
        self.layers = layers

    def plain(self, x: Arrays, *columns: Array, **options: Any) -> float:
        return super().plain(raw(self.layers, x), *columns, **options)

    def traced(self, x: Arrays, *columns: Array) -> Value:
        return super().traced(raw(self.layers, x), *columns)


def standardised(problem: Problem, layers: list[Layer]) -> Problem:
    """The same loss, as a function of the parameters that the standardised inputs would have."""
    if not layers:
        return problem
    other = Problem(_Standardised(problem.objective, layers), problem.table, problem.backend)
    other.taken, other.reduction = problem.taken, problem.reduction
    if problem.by_differences:
        other.use_differences(problem.obstacle)
    return other


def standard_start(sample: Sample, layers: list[Layer], x: Arrays) -> Arrays:
    """Random weights are drawn with standardised inputs in mind, so they stay as they are. Others are converted."""
    point = sample.parameters.point(x)
    loss = sample.loss_at(point)
    has_learnt = sample.shuffled_loss(point) - loss > HAS_LEARNT * abs(loss)
    for layer in layers:
        converted = layer.standard(x)
        if has_learnt or _oddness(layer, converted) < _oddness(layer, x):
            x = converted
    return x


def _oddness(layer: Layer, x: Arrays) -> float:
    """How far the layer's outputs for standardised inputs are from a size of 1, where its units bend."""
    square = np.mean((x[layer.weights] ** 2).sum(layer.input_axes)) + np.mean(x[layer.biases] ** 2)
    return float(abs(np.log(square)))


# Finding the first layers


class RawInput(NamedTuple):
    """An array of the data that is off scale. Its other columns are given a centre of 0 and a spread of 1."""

    place: int
    centres: Array
    spreads: Array


def off_scale(sample: Sample, factor: float = OFF_SCALE) -> list[RawInput]:
    """The arrays of the data that need standardising, and that the loss can take as fractions."""
    found, containers = [], sample.problem.objective.containers.values()
    for place, (column, container) in enumerate(zip(sample.columns, containers, strict=True)):
        if not column.shape or column.dtype.kind not in "fiu" or isinstance(container, Coded):
            continue
        rows = data_of(column)
        centres, highs, lows = rows.mean(0, float), rows.max(0).astype(float), rows.min(0).astype(float)
        varies = highs > lows
        spreads = np.where(varies, rows.std(0, float), 1)
        is_tiny = varies & (np.maximum(highs, -lows) < TINY_INPUT)
        is_off = is_tiny | (spreads > factor) | (np.abs(centres) > factor * spreads)
        if is_off.any():
            found.append(RawInput(place, np.where(is_off, centres, 0), np.where(is_off, spreads, 1)))
    return [each for each in found if _takes_fractions(sample, each)]


def _takes_fractions(sample: Sample, inputs: RawInput) -> bool:
    """Labels and positions must stay whole numbers."""
    try:
        sample.loss_on(standard_columns(sample.columns, [inputs]), sample.parameters.start)
    except (*REFUSALS, TypeError):
        return False
    return True


def standard_columns(columns: Columns, inputs: list[RawInput]) -> Columns:
    changed = {place: constant((data_of(columns[place]) - centres) / spreads) for place, centres, spreads in inputs}
    return tuple([changed.get(place, column) for place, column in enumerate(columns)])


def first_layers(sample: Sample) -> list[Layer]:
    """For each input that is off scale, the layer that it goes into, if there is one."""
    layers, inputs = list[Layer](), off_scale(sample)
    draws = sample.draw(np.random.default_rng(0), 2, sample.batch_rows)
    batches = [standard_columns(cut(sample.columns, rows), inputs) for rows in draws]
    for each in inputs:
        found = (layer for layer in _candidates(sample, each) if _undoes_a_shift(sample, layer, each.place, batches))
        layers += islice(found, 1)
    return layers


def _candidates(sample: Sample, inputs: RawInput) -> Iterator[Layer]:
    """Each pair of unbounded arrays with the shapes of a layer of several units, whichever way round it is written."""
    parameters, width = sample.parameters, inputs.centres.size
    arrays, unbounded = parameters.layout.arrays, np.isinf(parameters.low) & np.isinf(parameters.high)
    usable = [k for k, span in enumerate(parameters.layout.spans) if arrays[k].size > 1 and unbounded[span].all()]
    for weights, biases in permutations(usable, 2):
        units = arrays[biases].size
        ways: list[Any] = [((width, units), (0,), (-1, 1)), ((units, width), (1,), (1, -1))]
        if width == 1:
            ways.append(((units,), (), ()))
        for shape, axes, layout in ways:
            if arrays[weights].shape == shape:
                centres, spreads = (np.reshape(each, layout).astype(arrays[weights].dtype) for each in inputs[1:])
                yield Layer(weights, biases, axes, centres, spreads)


def _undoes_a_shift(sample: Sample, layer: Layer, place: int, batches: list[Columns]) -> bool:
    """Whether the layer's biases can make up for adding 1 to an input. A penalty cancels between the two batches."""
    parameters = sample.parameters
    x = parameters.arrays(sample.bounds.clip(LEAST_SIZE * parameters.irregular))
    made_up = layer._replace(centres=np.ones_like(layer.centres), spreads=np.ones_like(layer.spreads)).raw(x)

    def contrast(x: Arrays, shift: float) -> float:
        shifted = [standard_columns(batch, [RawInput(place, -shift, 1)]) for batch in batches]
        first, second = (sample.loss_on(batch, parameters.point(x)) for batch in shifted)
        return first - second

    with suppress(*REFUSALS):
        before = contrast(x, 0)
        return abs(contrast(made_up, 1) - before) < UNDONE * abs(contrast(x, 1) - before)
    return False
