"""Products of many matrices, and the names that the array API gives to other products. None needs a rule."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine.core import Array
from ...engine.dispatch import SUPPORTED
from ...engine.value import as_value
from ..define import arraylike, implements
from ..rehearsal import no_out
from .bases import check_matrices


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: Any) -> Array:
    """By repeated squaring."""
    check_matrices(a, square=True)
    n = operator.index(n)
    if n < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n == 0:
        return np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    result = a
    for digit in f"{n:b}"[1:]:
        result = result @ result
        if digit == "1":
            result = result @ a
    return result


def _in_the_cheapest_order(matrices: list[Array]) -> Array:
    """The matrix-chain problem, by dynamic programming: see Cormen et al. (2009)."""
    sides = [len(matrices[0]), *[matrix.shape[1] for matrix in matrices]]
    costs, splits = {(first, first + 1): 0 for first in range(len(matrices))}, {}
    for count in range(2, len(sides)):
        for first in range(len(sides) - count):
            end = first + count
            costs[first, end], splits[first, end] = min(
                (costs[first, split] + costs[split, end] + sides[first] * sides[split] * sides[end], split)
                for split in range(first + 1, end)
            )

    def product(first: int, end: int) -> Array:
        if end == first + 1:
            return matrices[first]
        return np.dot(product(first, splits[first, end]), product(splits[first, end], end))

    return product(0, len(matrices))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array], *, out: None = None) -> Array:
    no_out(out)
    if len(arrays) < 2:
        raise ValueError("a product needs at least two arrays")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    first, *middle, last = map(as_value, arrays)
    matrices = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    if any(matrix.ndim != 2 for matrix in matrices):
        raise np.linalg.LinAlgError("only the first and the last can be vectors, and the others must be matrices")
    return _in_the_cheapest_order(matrices).reshape(first.shape[:-1] + last.shape[1:]).copy()


@implements(np.linalg.outer)
def outer(x1: Array, x2: Array, /) -> Array:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"`np.linalg.outer` takes two vectors, not shapes {np.shape(x1)} and {np.shape(x2)}")
    return np.outer(x1, x2)


@implements(np.linalg.cross)
def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    x1, x2 = (np.moveaxis(arraylike(each), axis, -1) for each in (x1, x2))
    if x1.shape[-1] != 3 or x2.shape[-1] != 3:
        raise ValueError(f"a cross product takes vectors of three elements, not of {x1.shape[-1]} and {x2.shape[-1]}")
    return np.moveaxis(np.cross(x1, x2), -1, axis)


@implements(np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return np.vecdot(np.moveaxis(arraylike(x1), axis, -1), np.moveaxis(arraylike(x2), axis, -1))


SUPPORTED[np.linalg.tensordot] = lambda x1, x2, /, *, axes=2: np.tensordot(x1, x2, axes)
SUPPORTED[np.linalg.matrix_transpose] = lambda x, /: np.matrix_transpose(x)
SUPPORTED[np.linalg.diagonal] = lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1)
SUPPORTED[np.linalg.trace] = lambda x, /, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype)
