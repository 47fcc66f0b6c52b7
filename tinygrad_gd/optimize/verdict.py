"""Deciding whether a point where the steps ran out is a minimum, by looking around it."""

from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from ..tree import Layout
from .curvature import FEW, Curvature, curvature
from .problem import Problem

ROUNDING = 1e-13
"""Losses that differ by less than this share of their size are taken to be equal."""
NEARLY_FLAT = 1e-11


class Verdict(NamedTuple):
    """`finding` is "minimum", "kink" (a minimum too), "plateau", "saddle", or "slope" if the minimum is further on."""

    finding: str
    words: str = ""
    lower: Array = None
    """A lower point, if one was seen."""


def named(layout: Layout, direction: Array) -> str:
    """A direction in the user's names, such as `a - 0.5*b`."""
    largest = np.argsort(-np.abs(direction), kind="stable")
    terms = [(direction[k] / direction[largest[0]], layout.name(k)) for k in largest[:6]]
    text = " ".join(f"{'+-'[int(c < 0)]} {abs(c):.3g}*{name}" for c, name in terms if abs(c) > 1e-6)
    more = len(largest) > 6 and abs(direction[largest[6]] / direction[largest[0]]) > 1e-6
    return f" {text}".replace(" 1*", " ")[3:] + " + ..." * int(more)


def _walk(problem: Problem, x: Array, loss: float, step: Array, reach: Array) -> tuple[str, Array]:
    """Whether the loss "rises", "falls" (and to which point) or stays "level", in ever longer strides along `step`."""
    step, lower = step / np.abs(step / reach).max(), None
    for stride in 4.0 ** np.arange(16):
        found = problem.loss_at(x + stride * step)
        if found < loss - ROUNDING * abs(loss):
            loss, lower = found, x + stride * step
        elif lower is not None or not found <= loss + ROUNDING * abs(loss):
            return "rises" if lower is None else "falls", lower
    return "level" if lower is None else "falls", lower


def _nearest_to_zero(points: Array, weights: Array) -> tuple[Array, Array]:
    """Wolfe's step: improve a mixture of `points` until it is the shortest, dropping those that it does not need."""
    while True:
        rest = np.linalg.lstsq((points[1:] - points[0]).T, -points[0], rcond=None)[0]
        best = np.append(1 - rest.sum(), rest)
        if (best >= 0).all():
            return points, best
        room = np.where(best < 0, weights / (weights - best), np.inf)
        weights = np.delete(weights + room.min() * (best - weights), room.argmin())
        points = np.delete(points, room.argmin(), 0)


def _slopes_cancel(problem: Problem, x: Array, gradient: Array, reach: Array) -> bool:
    """Whether some mixture of the gradients within `reach` is zero. That is what a minimum is, at a kink."""
    points, weights = (gradient * reach)[None], np.ones(1)
    sizes = np.abs(points[0])
    for _ in range(min(20 + 4 * x.size, 400)):
        mixture = weights @ points
        if (np.abs(mixture) <= 1e-4 * sizes).all():
            return True
        loss, beyond = problem.slope(x - reach * mixture / np.abs(mixture).max())
        beyond = beyond * reach
        if not np.isfinite(loss) or beyond @ mixture > 0.5 * mixture @ mixture:  # still downhill over there
            return False
        points, weights = _nearest_to_zero(np.vstack([points, beyond]), np.append(weights, 0))
        sizes = np.maximum(sizes, np.abs(beyond))
    return False


def _flat_note(problem: Problem, x: Array, local: Curvature, reach: Array, rounding: float) -> str:
    layout, flat = problem.layout, np.flatnonzero(local.flat(NEARLY_FLAT))
    if not len(flat):
        return ""
    step = local.directions[:, flat[0]] / np.abs(local.directions[:, flat[0]] / reach).max()
    here, near, far = (problem.loss_at(x + stride * step) for stride in (0, 1, 4))
    if near - here > rounding and far - here < 5 * (near - here):  # the side of a cone is straight, but not flat
        return ""
    others = f" (one of {len(flat)} such directions)" if len(flat) > 1 else ""
    return (
        f" The loss is flat along `{named(layout, local.directions[:, flat[0]])}`{others}, which it hardly determines:"
        " remove a parameter, or add a penalty."
    )


def examine(problem: Problem, x: Array, reach: Array, descent: float) -> Verdict:
    """Is there a minimum within `reach` of each element of `x`? The loss has come down by `descent` so far."""
    loss, gradient = problem.slope(x)
    local = curvature(problem, x, gradient, reach if x.size <= FEW else np.ones(x.size))
    step = local.newton_step(gradient)
    near = bool((np.abs(step) <= reach).all())
    smooth = near and local.values[0] >= -1e-6 * local.values[-1]
    level = smooth or _slopes_cancel(problem, x, gradient, reach)
    further = Verdict(
        "slope", f"the loss still improves along {problem.layout.name(int(np.abs(step / reach).argmax()))}"
    )
    if not near and not level:
        return further

    # The curvature misses an inflection, a kink that points up and a loss that has levelled off. Walking does not.
    directions = [*local.directions.T[: FEW if x.size <= FEW else 3], *[step] * bool(near and step.any())]
    if (flat := local.directions[:, local.flat(NEARLY_FLAT)]).shape[1] > 1:  # x*y*z falls along no axis
        directions += [*np.random.default_rng(0).normal(size=(8, flat.shape[1])) @ flat.T]
    open_sides, first_stride = [], np.maximum(reach, 30 * np.abs(step) * near)
    for direction in directions:
        walks = [_walk(problem, x, loss, side * direction, first_stride) for side in (1, -1)]
        if lower := [point for _, point in walks if point is not None]:
            words = f"the loss improves along `{named(problem.layout, direction)}`"
            return Verdict("saddle" if near else "slope", words, lower[0])
        open_sides.append([outcome for outcome, _ in walks].count("level"))
    if not level:
        return further
    # Level on both sides is a parameter too many. On one side only, a parameter has run off to where it has no effect.
    if (1 in open_sides or all(open_sides)) and not (descent > 0 and loss == 0 and not gradient.any()):
        direction = directions[open_sides.index(1) if 1 in open_sides else 0]
        return Verdict("plateau", f"the loss is level along `{named(problem.layout, direction)}`")
    if not smooth or not (local.values.any() or any(open_sides)):
        return Verdict("kink")
    # A parameter may be so much smaller than `reach` supposes that even this short step matters.
    rounding = ROUNDING * (abs(loss) + descent)
    worth_it = loss - problem.loss_at(x + step) > rounding
    return Verdict("minimum", _flat_note(problem, x, local, reach, rounding), x + step if worth_it else None)
