"""`np.pad`. As in NumPy, the axes are padded in turn, so the corners are made from what was added before."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import is_inexact
from ..engine.core import Array
from ..engine.value import data_of
from .define import Function, arraylike, implements
from .rehearsal import in_dtype, plain, rehearse
from .shapes import gathering

_COPYING = ("edge", "reflect", "symmetric", "wrap")
_AMOUNTS = ("constant_values", "end_values", "stat_length")
"""A mode takes one of these at most."""
_STATISTICS: dict[str, Function] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    if callable(mode):
        raise NotImplementedError("a function for its mode")
    if mode in _COPYING and options.get("reflect_type") != "odd":
        return gathering(np.pad)(array, pad_width, mode, **options)
    amounts = {name: arraylike(options[name]) for name in _AMOUNTS if options.get(name) is not None}
    rehearse(np.pad, array, pad_width, mode, **options | {name: data_of(item) for name, item in amounts.items()})
    if mode not in ("constant", "empty") and not (is_inexact(array) and array.size):
        raise NotImplementedError(f"mode={mode!r} on integers, or on an empty array")
    if isinstance(pad_width, dict):
        by_axis = {axis % array.ndim: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    if not array.ndim:
        return array.copy()
    widths = np.broadcast_to(plain(pad_width), (array.ndim, 2)).tolist()
    default = max(array.shape) if mode in _STATISTICS else 0
    by_side = np.broadcast_to(next(iter(amounts.values()), default), (array.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        inner = np.moveaxis(array, axis, 0)
        first = _margin(inner, before, mode, by_side[axis, 0])
        last = _margin(inner[::-1], after, mode, by_side[axis, 1])[::-1]
        array = np.concatenate([np.moveaxis(first, 0, axis), array, np.moveaxis(last, 0, axis)], axis)
    return array


def _margin(inner: Array, width: int, mode: str, amount: Array) -> Array:
    """The rows that go before `inner`. `amount` is the number to fill in or to start from, or else a length."""
    if mode in _COPYING:
        return _reflected_oddly(inner, width, repeats_edge=mode == "symmetric")
    if mode == "linear_ramp":
        return np.linspace(amount, inner[0], width, endpoint=False, dtype=inner.dtype)
    if mode in _STATISTICS:
        amount = _STATISTICS[mode](inner[: round(float(amount))], 0)
    return np.broadcast_to(in_dtype(amount, inner.dtype), (width, *inner.shape[1:]))


def _reflected_oddly(inner: Array, width: int, repeats_edge: bool) -> Array:
    """Turned half round about the first row, and again about the new first row until it is wide enough."""
    if len(inner) == 1:
        return np.broadcast_to(inner, (width, *inner.shape[1:]))
    turns, latest = [inner[:0]], inner
    while sum(map(len, turns)) < width:
        latest = 2 * latest[0] - latest[::-1]
        turns.insert(0, latest if repeats_edge else latest[:-1])
    margin = np.concatenate(turns)
    return margin[len(margin) - width :]
