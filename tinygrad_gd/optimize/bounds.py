"""Bounds: the box that holds a run's points, and the ways in which users write one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.core import Array


class Bounds:
    """`low <= x <= high` for each element of a vector. An open side is infinite."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        self.roomy = low < high
        self.any = bool(np.isfinite(low).any() or np.isfinite(high).any())

    def clip(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high) if self.any else x

    def just_inside(self, x: Array) -> Array:
        inward = 1.0 * (x <= self.low) - (x >= self.high)
        return x + inward * np.maximum(np.abs(np.spacing(x)), 1e-100)

    def touched(self, x: Array) -> Array:
        return (x <= self.low) | (x >= self.high)

    def blocks(self, x: Array, direction: Array) -> Array:
        """The elements that are on a bound, and that `direction` would take outside."""
        if not self.any:
            return np.zeros(x.shape, bool)
        return ((x <= self.low) & (direction < 0)) | ((x >= self.high) & (direction > 0))

    def free(self, x: Array, gradient: Array) -> Array:
        """The elements outside the active set, which are not pressed against a bound by their slope."""
        return ~self.blocks(x, -gradient) & self.roomy if self.any else self.roomy

    def first_contact(self, x: Array, direction: Array) -> float:
        """The multiple of `direction` at which one more element meets its bound."""
        if not self.any:
            return np.inf
        room = (np.where(direction > 0, self.high, self.low) - x) / direction
        # A little further, so that clipping leaves the element exactly on the bound.
        return float(np.min(room, where=room > 0, initial=np.inf)) * (1 + 1e-9)

    def segment(self, x: Array, step: Array) -> tuple[Array, Array]:
        """The ends `x - step` and `x + step`, both shifted by as much as it takes to bring them inside."""
        behind = self.clip(self.clip(x + step) - 2 * step)
        return behind, self.clip(behind + 2 * step)

    def holding(self, position: int, value: float) -> "Bounds":
        low, high = self.low.copy(), self.high.copy()
        low[position] = high[position] = value
        return Bounds(low, high)


def _is_sequence(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim > 0
    return isinstance(item, Sequence) and not isinstance(item, str)


def is_pair(item: Any) -> bool:
    return _is_sequence(item) and len(item) == 2


def as_one_pair(bounds: Any, size: int) -> Any:
    """`(low, high)` for all `size` elements, from that or from a pair for each element."""
    if not _is_sequence(bounds):
        bounds = list(bounds)  # as from `zip(low, high)`
    if len(bounds) != size or not all(map(is_pair, bounds)):
        return bounds
    could_be_both = size == 2 and isinstance(bounds, tuple)
    if could_be_both and not isinstance(bounds[0], tuple):
        raise ValueError(
            "these bounds may be a (low, high) for each of the two elements, or all the lows and then all the highs: "
            "write them as a list of pairs, `[(low, high), (low, high)]`"
        )
    return [low for low, _ in bounds], [high for _, high in bounds]


def side(given: Any, open_side: float, shape: tuple[int, ...], name: str) -> Array:
    """The lows or the highs of `name` as a vector, with `open_side` for None."""
    try:
        items = np.asarray(given)
        if items.dtype == object:
            items = np.array([open_side if each is None else each for each in items.flat]).reshape(items.shape)
        if items.size == np.prod(shape) and items.ndim == 1:
            items = items.reshape(shape)
        numbers = np.broadcast_to(items.astype(float, casting="same_kind"), shape).ravel()
    except (TypeError, ValueError):
        raise ValueError(
            f"each bound of {name} must be a number, None, or an array that fits its shape {shape}, got {given!r}"
        ) from None
    if np.isnan(numbers).any():
        raise ValueError(f"a bound of {name} is NaN: write None for no bound")
    return numbers
