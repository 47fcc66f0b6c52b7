"""Stable activations, and the functions of `scipy.special`. SciPy is imported only when one of those runs."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from ..engine.composed import composed
from ..engine.core import Array
from ..engine.dispatch import SCIPY_SPECIAL, SUPPORTED
from ..engine.traits import Cost
from ..engine.value import detached
from .define import Function, Operation, arraylike, elementwise, floating
from .elementwise import expit, gap, logaddexp
from .reductions import Axes, of_nothing, reduction
from .rehearsal import in_dtype, rehearse
from .typed import activation


@activation
@composed
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return logaddexp(0.0, x)


def _below_the_top(x: Array, axis: Any) -> tuple[Array, Array]:
    """`x` less its maximum, so that exp cannot overflow, and that maximum. The shift cancels, so it is detached."""
    x = floating(arraylike(x))
    top = detached(x).max(axis, keepdims=True)
    return gap(x, top), top


@activation
@composed
def softmax(x: Array, axis: Any = -1) -> Array:
    """exp(x) / sum(exp(x)) along `axis`, without overflow."""
    weights = np.exp(_below_the_top(x, axis)[0])
    return weights / weights.sum(axis, keepdims=True)


@activation
@composed
def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)) along `axis`, without overflow or log(0)."""
    shifted, _ = _below_the_top(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@activation
@composed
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


def _scipy(name: str) -> Function:
    return lambda *args: getattr(import_module("scipy.special"), name)(*args)


def _as_scipy_reads(x: Array) -> Array:
    """SciPy computes in float32 or float64, and has its own rule for which of them other types become."""
    return x if x.dtype.char in "df" else x.astype(rehearse(_scipy("expit"), x).dtype)


SCIPY_SPECIAL["expit"] = lambda x: expit(_as_scipy_reads(x))
SCIPY_SPECIAL["log_expit"] = lambda x: -softplus(-_as_scipy_reads(x))


def _special(name: str, *rules: Any, **traits: Any) -> Operation:
    run = elementwise(name, _scipy(name), *rules, **traits)
    SCIPY_SPECIAL[name] = lambda *operands: run(*operands)  # a ufunc's keywords are not supported
    return run


def _ratio(x: Array, y: Array) -> Array:
    return x / np.where((x == 0) & (y == 0), 1, y)  # 0 * log(y) is flat in y, even at 0


_polygamma: Operation = elementwise(
    "polygamma",
    lambda x, order: _scipy("polygamma")(order, x).astype(x.dtype),
    lambda g, out, x, order: g * _polygamma(x, order=order + 1),
    reads="x",
)
_ERF_SLOPE, _ROOT_2_PI = 2 / math.sqrt(math.pi), math.sqrt(2 * math.pi)
_digamma = _special("psi", lambda g, out, x: g * _polygamma(x, order=1), reads="x", notation="digamma({0})")
_special("gammaln", lambda g, out, x: g * _digamma(x), reads="x")
_special("gamma", lambda g, out, x: g * out * _digamma(x), reads="out x")
_special("logit", lambda g, out, x: g / (x * (1 - x)), reads="x")
_special("erf", lambda g, out, x: g * _ERF_SLOPE * np.exp(-x * x), reads="x", native="math.erf({0})", cost=Cost.SLOW)
_special("erfc", lambda g, out, x: g * -_ERF_SLOPE * np.exp(-x * x), reads="x", native="math.erfc({0})", cost=Cost.SLOW)
_special("ndtr", lambda g, out, x: g / _ROOT_2_PI * np.exp(-x * x / 2), reads="x")
_special(
    "xlogy", lambda g, out, x, y: g * np.log(floating(y)), lambda g, out, x, y: g * _ratio(x, y),
    reads=("y", "x y"), absorbs=lambda out, x, y: x == 0,
)  # fmt: skip
_special(
    "xlog1py", lambda g, out, x, y: g * np.log1p(floating(y)), lambda g, out, x, y: g * _ratio(x, 1.0 + y),
    reads=("y", "x y"), absorbs=lambda out, x, y: x == 0,
)  # fmt: skip
