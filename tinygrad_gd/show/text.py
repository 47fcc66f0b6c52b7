"""Numbers, arrays and names as short text."""

import inspect
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from ..engine.memory import Forgotten
from ..tree import leaf_names

MAX_NAME = 80
"""A longer name is cut, so that it fits a line of an explanation."""
MAX_LISTED = 4
"""An array of this many elements can stand within a line of text."""
STUB = 3
"""The end of a formula, such as `y)`, gets no line of its own if it is this short."""
FIXED_POINT = 0.001, 1e6
"""A matrix whose largest element is outside this range is written with exponents."""


class Room(NamedTuple):
    """How large a matrix may be, to be shown whole, and the digits of its largest element."""

    rows: int
    columns: int
    digits: int


def summary(data: Array) -> str:
    """On one line: a number to six digits, a tiny array in full, and a larger one by its extremes."""
    if type(data) is Forgotten or np.size(data) > MAX_LISTED:
        return ", ".join(extremes(data))
    data = np.asarray(data)
    return _listed(data) if data.ndim else _number(data, 6)


def extremes(data: Array, digits: int = 4) -> list[str]:
    """A few facts about a large array, in words that no one will take for arithmetic."""
    if type(data) is Forgotten:
        return ["too large to keep"]
    finite = data[np.isfinite(data)]
    if not finite.size:
        return ["none finite"]
    others = [f"{data.size - finite.size:,} not finite"] if finite.size < data.size else []
    if np.all(finite == finite[0]):
        return [f"{'the rest' if others else 'all'} {_number(finite[0], digits)}", *others][::-1]
    if finite.dtype == bool:
        return [f"{finite.sum():,} of {finite.size:,} True"]
    sizes, of = (np.abs(finite), " modulus") if finite.dtype.kind == "c" else (finite, "")
    return [f"min{of} {_number(sizes.min(), digits)}", f"max{of} {_number(sizes.max(), digits)}", *others]


def _listed(data: Array) -> str:
    return f"[{', '.join(map(_listed, data))}]" if data.ndim else _number(data, 4)


def _number(number: Array, digits: int) -> str:
    if number.dtype.kind in "biu":
        return str(number)
    return f"{number + 0.0:.{digits}g}"  # adding 0 turns -0 into 0


def grid(data: Array, room: Room) -> list[list[str]] | None:
    """The elements of a vector or a matrix as rows of text, if they fit."""
    if type(data) is Forgotten or data.ndim not in (1, 2) or not data.size:
        return None
    columns = room.columns // 2 if data.dtype.kind == "c" else room.columns
    if data.dtype.kind in "iub" and data.size <= room.rows:  # such as labels, which take little room
        columns = room.rows
    matrix = np.atleast_2d(data)
    if data.ndim == 1 and data.size > columns:  # a vector that is too long for a row may stand as a column
        matrix = matrix.T
    return _alike(matrix, room.digits) if len(matrix) <= room.rows and matrix.shape[1] <= columns else None


def _alike(matrix: Array, digits: int) -> list[list[str]]:
    """Each element with the same decimals, and no more of them than some element needs."""
    finite = matrix[np.isfinite(matrix)]
    largest = np.abs(finite).max(initial=0) if matrix.dtype.kind == "f" else 0
    if not FIXED_POINT[0] <= largest < FIXED_POINT[1]:
        return [[_number(number, digits) for number in row] for row in matrix]
    finite = finite.astype(float)
    most = max(digits - 1 - math.floor(math.log10(largest)), 0)
    decimals = next(fewer for fewer in range(most + 1) if np.array_equal(finite.round(fewer), finite.round(most)))

    def fixed(number: Array) -> str:
        text = f"{number:.{decimals}f}"
        return text if float(text) else _number(number, 1)  # only a true 0, as behind a ReLU, is written as 0

    return [list(map(fixed, row)) for row in matrix]


def in_lines(data: Array, room: Room) -> list[str]:
    """A small array whole, as NumPy sets it out, and anything else as its `summary`."""
    rows = grid(data, room) if np.ndim(data) else None
    if rows is None:
        return [summary(data)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [" ".join(map(str.rjust, row, widths)) for row in rows]
    if data.ndim == 2:
        lines = [f"[{line}]" for line in lines]
    return ("[" + "\n ".join(lines) + "]").split("\n")


def wrapped(text: str, letters: int) -> list[str]:
    """`text` in lines, broken at spaces alone."""
    return textwrap.wrap(text, letters, break_long_words=False, break_on_hyphens=False) or [text]


def broken(formula: str, letters: int) -> list[str]:
    """`formula` in lines, broken after its `=`, or else where the fewest brackets are open."""
    depths = list(accumulate((letter in "([") - (letter in ")]") for letter in formula))
    breaks = [found.start() for found in re.finditer(r"(?<=[,=]) (?![^\[\]]*\])| (?=[-+*/@] |if |else |at )", formula)]
    if len(formula) <= letters or not breaks:
        return [formula]
    place = min(breaks, key=lambda place: (depths[place], formula[place - 1] != "=", abs(len(formula) - 2 * place)))
    (*before, last), (first, *after) = broken(formula[:place], letters), broken(formula[place + 1 :], letters)
    is_stub = len(first) <= STUB and not after
    middle = [f"{last} {first}"] if len(last + first) < letters or is_stub else [last, first]
    return before + middle + after


def printable(name: object) -> str:
    """A name as it was typed, but on one line and of bounded length."""
    text = str(name)
    kept = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:MAX_NAME])
    return kept + "…" * (len(text) > MAX_NAME)


def width(text: str) -> int:
    """The columns that `text` fills in a terminal, where 损 takes two and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def parameter_names(x: Any, f: Callable[..., Any] | None = None) -> list[str]:
    """A name for each leaf of `x`: its key in a dict, or else after the first parameter of `f`."""
    first = "x"
    if inspect.isfunction(f) or inspect.ismethod(f):
        parameters = inspect.signature(f).parameters.values()
        first = next((each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD), first)
    return leaf_names(x, first)
