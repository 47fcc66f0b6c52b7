"""Stable activations."""

from typing import Any

import numpy as np

from ...engine.composed import composed_with
from ...engine.core import Array
from ...engine.dispatch import SUPPORTED
from ...engine.value import detached
from ..define import arraylike, floating
from ..elementwise import gap, logaddexp
from ..reductions import Axes, of_nothing, reduction
from ..rehearsal import in_dtype, rehearse
from ..typed import activation


@activation
@composed_with(lambda g, out, x: (f"{g} * σ({x})",))
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return logaddexp(0.0, x)


def _below_the_top(x: Array, axis: Any) -> tuple[Array, Array]:
    """`x` less its maximum, so that exp cannot overflow, and that maximum. The shift cancels, so it is detached."""
    x = floating(arraylike(x))
    top = detached(x).max(axis, keepdims=True)
    return gap(x, top), top


@activation
@composed_with(lambda g, out, x, axis=-1: (f"{out} * ({g} - sum({g} * {out}, axis={axis}, keepdims=True))",))
def softmax(x: Array, axis: Any = -1) -> Array:
    """exp(x) / sum(exp(x)) along `axis`, without overflow."""
    weights = np.exp(_below_the_top(x, axis)[0])
    return weights / weights.sum(axis, keepdims=True)


@activation
@composed_with(lambda g, out, x, axis=-1: (f"{g} - exp({out}) * sum({g}, axis={axis}, keepdims=True)",))
def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)) along `axis`, without overflow or log(0)."""
    shifted, _ = _below_the_top(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _logsumexp_formulas(g: Any, out: Any, x: Any, axis: Any = None, keepdims: Any = False) -> tuple[str]:
    has_lost_axes = 0 < len(out.shape) < len(x.shape)
    upstream = f"expand_dims({g}, {axis})" if has_lost_axes else g
    return (f"{upstream} * softmax({x}, axis={axis})",)


@activation
@composed_with(_logsumexp_formulas)
def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) along `axis`, without overflow."""

    def reduce(x: Array, axis: Any) -> Array:
        shifted, top = _below_the_top(x, axis)
        total = np.exp(shifted).sum(axis)
        return np.log(total) + top.reshape(total.shape)

    return reduction(reduce)(arraylike(x), axis, keepdims=keepdims)


def _logaddexp_over(a: Array, axis: Axes) -> Array:
    if not a.size:
        return of_nothing(np.logaddexp.reduce, a, axis)
    dtype = rehearse(np.logaddexp.reduce, a, axis).dtype
    return logsumexp(in_dtype(a, dtype), axis)


SUPPORTED[np.logaddexp.reduce] = reduction(_logaddexp_over, np.logaddexp.reduce, default=0)
