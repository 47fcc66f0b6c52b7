"""Stable activations, and the functions of `scipy.special`. SciPy is imported only when one of those runs."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from ..engine.op import SUPPORTED, Array
from .define import Function, arraylike, detached, floating, operation, ufunc
from .elementwise import gap, logaddexp
from .reductions import reduction


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return logaddexp(0.0, x)


def _below_the_top(x: Array, axis: Any) -> tuple[Array, Array]:
    """`x` less its maximum, so that exp cannot overflow, and that maximum. The shift cancels, so it is detached."""
    x = floating(arraylike(x))
    top = detached(x).max(axis, keepdims=True)
    return gap(x, top), top


def softmax(x: Array, axis: Any = -1) -> Array:
    """exp(x) / sum(exp(x)) along `axis`, without overflow."""
    weights = np.exp(_below_the_top(x, axis)[0])
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)) along `axis`, without overflow or log(0)."""
    shifted, _ = _below_the_top(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) along `axis`, without overflow."""

    def reduce(x: Array, axis: Any) -> Array:
        shifted, top = _below_the_top(x, axis)
        total = np.exp(shifted).sum(axis)
        return np.log(total) + top.reshape(total.shape)

    return reduction(reduce)(arraylike(x), axis, keepdims=keepdims)


SUPPORTED["logaddexp.reduce"] = reduction(logsumexp, default=0)
SUPPORTED["log_expit"] = lambda x: -softplus(-x)


def _scipy(name: str) -> Function:
    return lambda *args: getattr(import_module("scipy.special"), name)(*args)


def _special(name: str, *rules: Any) -> Function:
    return ufunc(name, *rules, forward=_scipy(name))


def _ratio(x: Array, y: Array) -> Array:
    return x / np.where((x == 0) & (y == 0), 1, y)  # 0 * log(y) is flat in y, even at 0


_polygamma: Function = operation(
    "polygamma",
    lambda x, order: _scipy("polygamma")(order, x).astype(x.dtype),
    lambda g, out, x, order: g * _polygamma(x, order=order + 1),
    elementwise=True,
)
SUPPORTED["digamma"] = _digamma = _special("psi", lambda g, out, x: g * _polygamma(x, order=1))
_special("gammaln", lambda g, out, x: g * _digamma(x))
_special("gamma", lambda g, out, x: g * out * _digamma(x))
_special("logit", lambda g, out, x: g / (x * (1 - x)))
_special("erf", lambda g, out, x: g * (2 / math.sqrt(math.pi)) * np.exp(-x * x))
_special("erfc", lambda g, out, x: g * (-2 / math.sqrt(math.pi)) * np.exp(-x * x))
_special("ndtr", lambda g, out, x: g / math.sqrt(2 * math.pi) * np.exp(-x * x / 2))
_special("xlogy", lambda g, out, x, y: g * np.log(floating(y)), lambda g, out, x, y: g * _ratio(x, y))
_special("xlog1py", lambda g, out, x, y: g * np.log1p(floating(y)), lambda g, out, x, y: g * _ratio(x, 1.0 + y))
