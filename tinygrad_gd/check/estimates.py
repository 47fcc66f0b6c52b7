"""Numerical derivatives that choose their own steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.errors import GradientWarning, warn
from ..tree import leaves, unflatten
from .calling import taking
from .ladder import PRECISE, Estimate, estimate
from .problem import BlackBox, Function, layout_of, numbers, refuse_complex, spell

IN_PARTS = "treat the real and imaginary parts as two real numbers"
USEFUL = 0.01  # an error over this share of the steepest slope nearby earns a warning


@np.errstate(all="ignore")
def numerical_gradient(f: Function, x: Any) -> Any:
    """The gradient (or Jacobian) of the black box `f` at `x`, with a step for each entry. It warns if unsure.

    >>> round(float(numerical_gradient(np.log, 1e-7)))
    10000000
    """
    refuse_complex(leaves(x), IN_PARTS)
    box = BlackBox(taking(f, x), layout_of(x))
    refuse_complex(leaves(box.result), IN_PARTS)
    slopes = np.zeros((box.centre.size, box.x.size))
    doubts = []
    for entry in range(box.x.size):
        found = estimate(box.line(entry), box.centre, box.x[entry])
        slopes[:, entry] = np.where(found.kink, (found.left + found.right) / 2, found.slope)
        unsure = np.flatnonzero(~_is_sure(found, box.centre))
        if unsure.size:
            output = unsure[0]
            doubts.append(
                f"at {spell(box.place(output, entry))} the slope is {found.left[output]:.6g} on the left and "
                f"{found.right[output]:.6g} on the right, and the error may be {found.bound[output]:.2g}"
            )
    if doubts:
        warn(f"the function is not smooth, is noisy or is not defined here: {doubts[0]}", GradientWarning)
    return _as_tree(box, slopes)


def _is_sure(found: Estimate, centre: Array) -> Array:
    smooth = ~found.kink & np.isfinite(found.slope)
    accurate = found.bound <= USEFUL * found.steepest
    quiet = found.noise <= PRECISE * abs(centre) + np.spacing(0.0)  # heavy noise hides every slope too
    constant = (found.steepest == 0) & quiet
    return smooth & (accurate | constant)


def _as_tree(box: BlackBox, jacobian: Array) -> Any:
    """The structure of the outputs, with that of the inputs in the place of each."""

    def blocks(rows: slice, output_shape: tuple[int, ...]) -> Any:
        pairs = zip(box.inputs.spans, box.inputs.shapes, strict=True)
        arrays = [jacobian[rows, part].reshape(output_shape + shape)[()] for part, shape in pairs]
        return unflatten(box.inputs.like, arrays)

    return unflatten(box.outputs.like, map(blocks, box.outputs.spans, box.outputs.shapes))


def tangent_line(f: Function, x: Any) -> Callable[[Any], Any]:
    """The straight line that touches the black box `f` at the number `x`, as a function of `t`.

    >>> round(float(tangent_line(lambda x: x * x, 3)(4)), 6)
    15.0
    """
    refuse_complex([x], IN_PARTS)
    point = numbers(x)[()]
    if point.shape:
        raise ValueError(f"a tangent line touches at one number, but x has shape {point.shape}: see `tg.jvp`")
    height, slope = numbers(f(point)), numerical_gradient(f, point)
    return lambda t: height + slope * (numbers(t) - point)
