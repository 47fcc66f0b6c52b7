"""The errors of a function of the parameters, by the delta method: each is its slope through their covariance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.core import Array
from ...engine.memory import check_fits
from ...engine.mode import Tracing, using
from ...engine.value import as_value, data_of
from ...transforms import jacobian
from ...tree import Layout, call_with, leaves, tree_map, unflatten
from ..containers import contained, container_of, numbers_in
from ..objective import as_plain, as_traced
from ..parameters import Parameters
from .covariance import Covariance

STEP = 1e-3
"""Of one standard error: far above the noise of a function that has errors worth knowing, and far below its bends."""


def errors_of(function: Callable[..., Any], parameters: Parameters, x: Array, covariance: Covariance) -> Any:
    def call(vector: Array, form: Callable[..., Any]) -> Any:
        arguments = map(form, parameters.arrays(vector), parameters.containers)
        return call_with(function, unflatten(parameters.layout.like, arguments))

    def flat(outputs: Any) -> Array:
        return np.concatenate([as_value(numbers_in(leaf)).ravel() for leaf in leaves(outputs)])

    try:
        outputs, form = call(x, as_plain), as_plain
    except AttributeError:  # a function that runs only on Values
        outputs, form = call(x, as_traced), as_traced
    values = data_of(flat(outputs))
    if np.iscomplexobj(values):
        raise ValueError(
            "the function gives complex numbers: return their `.real` and `.imag`, or `abs` and `np.angle`"
        )
    check_fits("the Jacobian of the function", (values.size, x.size))
    slopes = _by_backpropagation(lambda vector: flat(call(vector, as_traced)), x, values)
    if slopes is None:
        changes = _by_differences(lambda vector: data_of(flat(call(vector, form))), x, covariance)
    else:
        changes = np.where(covariance.free, slopes, 0) @ covariance.root
    layout = Layout(tree_map(lambda leaf: np.zeros(np.shape(leaf))[()], outputs))
    errors = leaves(layout.tree(layout.split(np.linalg.norm(changes, axis=1))))
    return unflatten(outputs, map(contained, errors, map(container_of, leaves(outputs))))


def _by_backpropagation(function: Callable[[Array], Array], x: Array, values: Array) -> Array:
    """The Jacobian, unless backpropagation cannot follow `function` to the `values` of the plain call."""
    try:
        with using(tracking=False), Tracing():
            same = np.allclose(data_of(function(x)), values, rtol=1e-6, atol=0, equal_nan=True)
            return data_of(jacobian(function)(x)) if same else None
    except (TypeError, ValueError, AttributeError):  # the plain call ran, so the function itself is sound
        return None


def _by_differences(function: Callable[[Array], Array], x: Array, covariance: Covariance) -> Array:
    """The changes along each of the independent errors that make up the covariance."""
    changes = [np.zeros_like(function(x), dtype=float)]
    for error in covariance.root.T:
        behind, ahead = covariance.parameters.bounds.segment(x, STEP * error)
        changes.append((function(ahead) - function(behind)) / (2 * STEP))
    return np.transpose(changes)
