"""How much of a computed loss is rounding, or the error of a solver inside it (Moré and Wild, 2011)."""

import math
from collections.abc import Callable
from functools import partial
from itertools import filterfalse

import numpy as np

from ..engine.accumulation import gradients
from ..engine.core import Array, history
from ..engine.memory import replay
from ..engine.value import Value, node_of
from .parameters import Parameters

EPSILON = float(np.finfo(float).eps)
PLACES = 10 + np.sqrt([0, 2, 3, 7, 13, 19, 31, 41])
"""Where the loss is read, in spacings from the point: to one side, clear of a kink at the point itself, and unevenly,
because rounding errors at even steps can lie on a straight line."""
ROUGHNESS = np.linalg.qr(np.vander(PLACES - PLACES.mean(), 4), mode="complete")[0][:, 4:]
"""Takes from the readings the part that no cubic explains."""
NEARBY = 1e-3
"""Readings that differ from the loss by more than this share of it may show its shape, and not its noise."""
FINEST, WIDEST = 1e-14, 1e-4
"""The limits of the spacing: the last digits of a float64, and well past those of a float32."""


def noise_at(loss_at: Callable[[Array], float], x: Array, parameters: Parameters, spacing: float) -> float:
    """The standard deviation of the noise near `x`. It is read at `spacing` times each element, if that suits."""
    loss = loss_at(x)
    read = partial(_readings, loss_at, x, parameters)
    changes = read(spacing * np.abs(x)) - loss
    if _too_wide(changes, loss):
        closer = [read(times * FINEST * np.abs(x)) - loss for times in (1, 3.7, 13)]
        changes = max(filterfalse(_on_one_stair, closer), key=_roughness, default=changes)
    while _on_one_stair(changes) and spacing < WIDEST:
        wider = read(spacing * parameters.scale(x)) - loss
        if _too_wide(wider, loss):
            break
        changes, spacing = wider, 100 * spacing
    found = np.max([_roughness(changes), dip(loss_at, x, loss, parameters), EPSILON * abs(loss)])
    return float(found) if np.isfinite(found) else 0


def _readings(loss_at: Callable[[Array], float], x: Array, parameters: Parameters, spacings: Array) -> Array:
    bounds, step = parameters.bounds, spacings * parameters.irregular
    last = x + PLACES[-1] * step
    step = np.where(bounds.clip(last) == last, step, -step)
    return np.array([loss_at(bounds.clip(x + place * step)) for place in PLACES])


def _roughness(changes: Array) -> float:
    return float(np.abs(changes @ ROUGHNESS).max())


def _too_wide(changes: Array, loss: float) -> bool:
    return not np.abs(changes).max() <= NEARBY * abs(loss)


def _on_one_stair(changes: Array) -> bool:
    """As where the loss rounds to float32."""
    return len(set(changes)) <= len(PLACES) // 2


def dip(loss_at: Callable[[Array], float], x: Array, loss: float, parameters: Parameters) -> float:
    """A search seeks out the rare dips in the noise, which only a point's very next neighbours show to be dips."""
    neighbours = [parameters.bounds.clip(x + ulps * EPSILON * x * parameters.irregular) for ulps in (5, -7, 11)]
    return float(np.abs([loss_at(each) - loss for each in neighbours]).max() / 2)


def rounding_in(loss: Value) -> float | None:
    """The noise that the graph implies: each result's last digit, times its effect on the loss (Linnainmaa, 1976).

    None if the graph holds an operation of the user's, whose inside we cannot see.
    """
    root = node_of(loss)
    nodes = history(root) if root else []
    if not nodes or any(node.op.traits.custom for node in nodes):
        return None
    known, total = replay(nodes), 0.0
    for node, g in gradients(nodes, loss.dtype.type(1)):
        out = known[node][1]
        effects = np.ravel(abs(g * out)).astype(float, copy=False) * (np.finfo(out.dtype).eps / 2)
        size = math.sqrt(effects @ effects)
        if not math.isfinite(size):  # an element that was dropped on the way has no effect
            size = np.hypot.reduce(effects[np.isfinite(effects)])
        total = math.hypot(total, size)
    return total
