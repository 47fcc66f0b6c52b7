"""Running a formula on just the elements where it holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import as_value
from ..ops.define import arraylike
from .drop_in import Function


def where_it_holds(holds: Array, formula: Function, inputs: Sequence[Any], elsewhere: Function) -> Array:
    """`formula(*inputs)` where `holds`, and otherwise `elsewhere()`.

    The formula gets vectors. But an input after the first that is one number is not repeated.
    """
    first, *rest = values = [as_value(each) for each in inputs]
    shape = np.broadcast_shapes(np.shape(holds), *[each.shape for each in values])
    holds = _in_shape(arraylike(holds), shape)
    everywhere = bool(holds.all())
    if not everywhere and not holds.any():
        flat = sum(np.where(False, each, 0.0) for each in values)  # keeps the result in the graph, with slope 0
        return _in_shape(elsewhere() + flat, shape).copy()

    def as_vector(array: Array) -> Array:
        array = _in_shape(array, shape)
        if not everywhere:
            return array[holds]
        return array if array.ndim == 1 else array.ravel()

    vector = as_vector(first)
    result = formula(vector, *[each.reshape(1) if each.size == 1 else as_vector(each) for each in rest])
    result = _in_shape(as_value(result), vector.shape)
    if everywhere:
        return result if result.shape == shape else result.reshape(shape).copy()
    return np.where(holds, result[np.cumsum(holds).reshape(shape) - 1], elsewhere())


def _in_shape(array: Array, shape: tuple[int, ...]) -> Array:
    return array if np.shape(array) == shape else np.broadcast_to(array, shape).copy()


def either_formula(holds: Array, inputs: Sequence[Any], formula: Function, other: Function) -> Array:
    rest = lambda: where_it_holds(np.logical_not(holds), other, inputs, lambda: 0)
    return where_it_holds(holds, formula, inputs, rest)
