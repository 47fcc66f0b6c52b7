"""Putting a loss over all the rows together from its values on parts of them."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from ..engine.core import Array
from ..engine.value import data_of
from .data import Columns, cut, joined, row_count
from .objective import quietly
from .rules import Arrays

PartFunction = Callable[..., Arrays]
"""It takes some arguments and then the columns, and gives what can be added up over parts of the data."""
Reduction = Literal["mean", "sum", "other"]


def on_part(function: PartFunction, args: Arrays, part: Columns) -> tuple[int, Arrays]:
    with quietly():  # this may be another process
        return row_count(part), tuple(map(data_of, function(*args, *part)))


def penalty(function: PartFunction, args: Arrays, columns: Columns) -> Arrays:
    """For a sum over rows, the terms in the parameters alone: doubling some rows doubles everything else."""
    few = cut(columns, slice(2))
    once, twice = function(*args, *few), function(*args, *joined([few, few]))
    return tuple([2 * a - b for a, b in zip(once, twice, strict=True)])


def combined(
    reduction: Reduction, function: PartFunction, args: Arrays, parts: Iterable[tuple[int, Arrays]], sample: Columns
) -> Arrays:
    """What `function` gives for all the rows, from the row count and the result of each part."""
    rows, count, totals = 0, 0, list[Array]()
    for size, results in parts:
        weight = 1 if reduction == "sum" else size
        weighted = [np.multiply(each, weight, dtype=float) for each in results]
        totals = list(map(np.add, totals, weighted)) if count else weighted
        rows, count = rows + size, count + 1
    if reduction != "sum":  # the weights of a mean add up to 1, so a penalty counts once by itself
        return tuple(total / rows for total in totals)
    extras = map(data_of, penalty(function, args, sample))  # each part counted it
    return tuple(total - (count - 1) * extra for total, extra in zip(totals, extras, strict=True))


def adds_up(
    reduction: Reduction, slope: PartFunction, vector: Array, sample: Columns, precision: float, part: Columns
) -> bool:
    """Whether the loss and gradient of `part` are those of two uneven pieces of it, combined by `reduction`."""
    if row_count(part) < 2:
        return True
    middle = (row_count(part) + 1) // 3
    pieces = [on_part(slope, (vector,), cut(part, rows)) for rows in (slice(middle), slice(middle, None))]
    together = on_part(slope, (vector,), part)[1]
    for k, apart in enumerate(combined(reduction, slope, (vector,), pieces, sample)):
        size = sum(np.abs(results[k]).max() for _, results in pieces)
        if np.abs(together[k] - apart).max() > precision * size:
            return False
    return True
