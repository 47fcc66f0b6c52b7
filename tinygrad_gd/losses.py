"""Named losses. Each takes the prediction first, and gives the mean over its rows."""

import math
from typing import Any

import numpy as np

from .engine.composed import composed_with
from .engine.convert import is_xarray
from .engine.core import Array
from .engine.errors import GradientError
from .engine.labelled import labels_of
from .engine.labels import check_aligned, numbered
from .ops.define import arraylike
from .ops.elementwise import add, subtract, where
from .ops.indexing import take_along_axis
from .ops.reductions import length
from .ops.special import log_softmax, softplus
from .ops.typed import named_loss


def _arrays(prediction: Any, target: Any) -> tuple[Array, Array]:
    """Both as arrays, provided that their labels, if both have any, pair them by position."""
    if is_xarray(prediction) and is_xarray(target):
        _check_same_dimensions(prediction, target)
    ours, theirs = labels_of(prediction), labels_of(target)
    if ours and theirs:
        for axis, (one, other) in enumerate(zip(ours.axes, theirs.axes, strict=False)):
            is_unnamed = axis > 0 and one.equals(numbered(len(one)))  # as the columns of `frame @ W` are
            if not is_unnamed:
                check_aligned(one, other)
    return arraylike(prediction), arraylike(target)


def _check_same_dimensions(prediction: Any, target: Any) -> None:
    if prediction.dims != target.dims:
        raise GradientError(
            f"the prediction has the dimensions {prediction.dims} but the target has {target.dims}: give them the "
            "same ones, in one order, or pass `.to_numpy()` to pair them by position"
        )
    for name in prediction.dims:
        ours, theirs = (getattr(side, "indexes", {}).get(name) for side in (prediction, target))
        if ours is not None and theirs is not None:
            check_aligned(ours, theirs)


def _matched(prediction: Any, target: Any) -> tuple[Array, Array]:
    """Both as arrays of one shape."""
    prediction, target = _arrays(prediction, target)
    if prediction.shape != target.shape:
        raise ValueError(
            f"the prediction has shape {prediction.shape} but the target has shape {target.shape}: "
            "give them one shape, as with `.ravel()`"
        )
    if not prediction.size:
        raise ValueError("there are no rows to average over")
    return prediction, target


def _residual(prediction: Any, target: Any) -> Array:
    prediction, target = _matched(prediction, target)
    return subtract(prediction if prediction.dtype == np.float64 else add(prediction, 0.0), target)


def _opposite(by_prediction: str) -> tuple[str, str]:
    """A loss of the residual pulls the prediction and the target in opposite ways."""
    return by_prediction, f"-({by_prediction})"


@named_loss
@composed_with(lambda g, out, prediction, target: _opposite(f"{g} * 2 * ({prediction} - {target}) / {target.size}"))
def mse(prediction: Any, target: Any) -> Array:
    """Mean squared error."""
    return (_residual(prediction, target) ** 2).mean()


@named_loss
@composed_with(
    lambda g, out, prediction, target: _opposite(f"{g} * ({prediction} - {target}) / ({target.size} * {out})")
)
def rmse(prediction: Any, target: Any) -> Array:
    """Root mean squared error. Its slope at a perfect fit is 0."""
    residual = _residual(prediction, target)
    return length(residual, None) / math.sqrt(residual.size)


@named_loss
@composed_with(lambda g, out, prediction, target: _opposite(f"{g} * sign({prediction} - {target}) / {target.size}"))
def mae(prediction: Any, target: Any) -> Array:
    """Mean absolute error."""
    return abs(_residual(prediction, target)).mean()


def _huber_formulas(g: Any, out: Any, prediction: Any, target: Any, delta: Any = 1) -> tuple[str, str]:
    return _opposite(f"{g} * clip({prediction} - {target}, -{delta}, {delta}) / {target.size}")


@named_loss
@composed_with(_huber_formulas)
def huber(prediction: Any, target: Any, delta: float = 1.0) -> Array:
    """Half the squared error up to `delta`, and growing in a straight line beyond."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, got {delta}")
    residual = _residual(prediction, target)
    size = abs(residual)
    return where(size <= delta, residual**2 / 2, delta * (size - delta / 2)).mean()


def _binary_cross_entropy_formulas(g: Any, out: Any, logits: Any, target: Any) -> tuple[str, str]:
    return f"{g} * (σ({logits}) - {target}) / {target.size}", f"-({g} * {logits} / {target.size})"


@named_loss
@composed_with(_binary_cross_entropy_formulas)
def binary_cross_entropy(logits: Any, target: Any) -> Array:
    """The logistic loss of `logits` (not probabilities) against targets between 0 and 1."""
    logits, target = _matched(logits, target)
    rest = subtract(1, target)
    if (abs(rest - 0.5) > 0.5).any():
        raise ValueError("the targets must lie between 0 and 1: for labels -1 and 1, pass `(y + 1) / 2`")
    return (softplus(logits) * rest + softplus(subtract(0.0, logits)) * (1 - rest)).mean()


def _cross_entropy_formulas(g: Any, out: Any, logits: Any, target: Any) -> tuple[str, str]:
    rows = math.prod(logits.shape[:-1])
    if target.shape != logits.shape:
        error = f"softmax({logits}) - one_hot({target})"
    elif target.numbers is not None and np.allclose(target.numbers.sum(-1), 1):
        error = f"softmax({logits}) - {target}"
    else:
        error = f"softmax({logits}) * sum({target}, axis=-1, keepdims=True) - {target}"
    return f"{g} * ({error}) / {rows}", f"-({g} * log_softmax({logits}) / {rows})"


@named_loss
@composed_with(_cross_entropy_formulas)
def cross_entropy(logits: Any, target: Any) -> Array:
    """The softmax loss of `logits`, classes last, against class numbers or rows of probabilities."""
    logits, labels = _arrays(logits, target)
    if not logits.ndim or labels.shape not in (logits.shape, logits.shape[:-1]) or not logits.size:
        raise ValueError(
            f"logits of shape {logits.shape} need at least one row, and class numbers of shape {logits.shape[:-1]} or "
            f"probabilities of their own shape, but the target has shape {labels.shape}"
        )
    log_probabilities = log_softmax(logits)
    if labels.shape == logits.shape:
        impossible = (labels == 0) & (log_probabilities == -np.inf)  # 0 * log(0) is 0
        return -(where(impossible, 0, log_probabilities) * labels).sum(-1).mean()
    if not ((labels >= 0) & (labels < logits.shape[-1]) & (labels == np.floor(labels))).all():
        raise ValueError(f"class numbers must be whole numbers from 0 to {logits.shape[-1] - 1}")
    return -take_along_axis(log_probabilities, labels.astype(np.intp)[..., None], -1).mean()
