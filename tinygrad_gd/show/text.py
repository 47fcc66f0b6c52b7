"""Numbers, arrays and names as short text."""

import inspect
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.core import Array
from ..tree import leaf_names

MAX_NAME = 80
MAX_LISTED = 4


def summary(data: Array) -> str:
    """A number to six digits, a small array in full, and a larger one by its range."""
    data = np.asarray(data)
    if not data.ndim:
        return str(data) if data.dtype == bool else f"{data + 0.0:.6g}"  # adding 0 turns -0 into 0
    if data.size <= MAX_LISTED:
        return _listed(data) if data.size else "[]"
    finite = np.isfinite(data)
    if not finite.any():
        return "none finite"
    if not finite.all():
        return f"{_range(data[finite])} and {data.size - finite.sum():,} not finite"
    return _range(data)


def _listed(data: Array) -> str:
    return f"[{', '.join(map(_listed, data))}]" if data.ndim else _short(data)


def _range(data: Array) -> str:
    low, high = data.min(), data.max()
    return f"all {_short(low)}" if low == high else f"{_short(low)} to {_short(high)}"


def _short(number: Array) -> str:
    return str(number) if number.dtype == bool else f"{number + 0.0:.4g}"


def printable(name: object) -> str:
    """A name as it was typed, but on one line and of bounded length."""
    text = str(name)
    kept = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:MAX_NAME])
    return kept + "…" * (len(text) > MAX_NAME)


def width(text: str) -> int:
    """The columns that `text` fills in a terminal, where 损 takes two and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))


def parameter_names(x: Any, f: Callable[..., Any] | None = None) -> list[str]:
    """A name for each leaf of `x`: its key in a dict, or else after the first parameter of `f`."""
    first = "x"
    if inspect.isfunction(f) or inspect.ismethod(f):
        parameters = inspect.signature(f).parameters.values()
        first = next((each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD), first)
    return leaf_names(x, first)
