"""What the rules of the factorisations share. Each of these gives a basis: the columns of a matrix.

A complex gradient travels as its conjugate (see `engine/complex_numbers.py`). So each rule conjugates the factors
first, and then reads as it does in the literature.

A change of the matrix turns each vector towards each other one, by an amount that is divided by the gap between their
eigenvalues. Where there is no gap the rule gives NaN, and `engine/limits.py` finds out whether a gradient exists.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...engine.complex_numbers import conjugate, is_complex
from ...engine.core import Array
from ...engine.errors import GradientError
from ...engine.limits import IS_MOVED
from ...engine.traits import SMALL
from ...engine.value import detached, node_of
from ..batching import as_first_axis

ROUNDINGS = 16
"""Eigenvalues or singular values that are within this many roundings of the largest one are equal."""
NEAR = 1e-8
"""A gap this small, relatively, that divides a difference as small leaves fewer than half the digits."""
NEAR_FOR_HESSIANS = 1e-6
"""A second derivative divides by the gap twice, and from here on would have fewer than four digits."""
TWINS = 1e-10
"""Values that agree this closely have vectors with fewer than six digits, so they count as equal.

The terms whose difference cancels the gap may come by two factorisations of one matrix, where neither rule sees both.
"""
KINK = 1e-4
"""Equal values whose gradients differ by this share of the largest are told apart by the loss, which has a kink there.

A smooth loss as steep as `log(values + 1e-10)` makes smaller differences out of rounding alone.
"""

FACTORISATION: dict[str, Any] = {"batch": as_first_axis, "raises": True, "degenerates": True}


def adjoint(a: Array) -> Array:
    return conjugate(a).mT


def skew(a: Array) -> Array:
    return a - adjoint(a)


def largest(x: Array, axis: Any = -1) -> Array:
    sizes = abs(detached(x))
    return sizes.max(axis, keepdims=True) if x.size else sizes.sum(axis, keepdims=True)


def rounding(values: Array) -> Array:
    """The error that each of these computed values may have."""
    return largest(values) * _roundings(values)


def _roundings(values: Array) -> float:
    return ROUNDINGS * float(np.finfo(values.dtype).eps)


def gaps_between(values: Array) -> Array:
    return values[..., None, :] - values[..., :, None]


def used_columns(live: Array, vectors: Array) -> Array:
    """Which of the `vectors` the loss reads. The bare pass has no mask of `live` elements, and must assume all."""
    return np.ones(vectors.shape[-1], bool) if live is None else live.any(-2)


def only_live(vectors: Array, live: Array) -> Array:
    """Without the vectors of the values that the loss leaves out, so that a second pass need not ask how those turn."""
    return vectors if live is None else np.where(live[..., None, :], vectors, 0)


def used_pairs(used: Array) -> Array:
    """Turning two different vectors towards each other matters if either is `used`."""
    return (used[..., None, :] | used[..., :, None]) & ~on_the_diagonal(used.shape[-1])


def divided(numerator: Array, divisor: Array, is_lost: Array, is_used: Array) -> Array:
    """The quotient: NaN where the divisor `is_lost` in rounding, but 0 wherever it is not used."""
    return numerator / np.where(is_used, np.where(is_lost, np.nan, divisor), np.inf)


def are_apart(values: Array) -> bool:
    """The usual case, which takes one look: LAPACK sorts real values, and none is near the next."""
    if IS_MOVED.get():
        return True
    if is_complex(values) or not values[..., 1:].size:
        return False
    values, near = detached(values), max(NEAR_FOR_HESSIANS, _roundings(values))
    return bool(abs(values[..., 1:] - values[..., :-1]).min() > near * abs(values).max())


def over_gaps(turns: Array, values: Array, used: Array, size: Array, condition: Array = 1) -> Array:
    """The gradient by each turn of one vector towards another, over the gap between their values.

    `size` is that of the terms whose differences the `turns` are. `condition` magnifies the rounding of each gap.
    """
    gaps = gaps_between(values)
    if are_apart(values):
        return turns / np.where(used_pairs(used), gaps, np.inf)
    width = abs(detached(gaps))
    is_lost = width <= rounding(values)[..., None] * condition
    near = NEAR_FOR_HESSIANS if node_of(values) else NEAR
    is_near = width <= near * largest(values)[..., None]
    if np.count_nonzero(is_near) > values.size:  # each value is near itself
        cancels = is_near & (abs(detached(turns)) < near * largest(size, (-2, -1)))
        is_lost = is_lost | cancels | (width <= TWINS * abs(detached(values))[..., None])
    return divided(turns, gaps, is_lost, used_pairs(used))


def without_kinks(g: Array, values: Array, condition: Array = 1) -> Array:
    """The gradient at the `values`, but NaN where the loss tells equal ones apart."""
    if are_apart(values):
        return g
    is_equal = abs(gaps_between(detached(values))) <= rounding(values)[..., None] * condition
    if np.count_nonzero(is_equal) == values.size:  # each is equal to itself alone
        return g
    differs = abs(gaps_between(detached(g))) > KINK * largest(g)[..., None]
    return g * np.where((is_equal & differs).any(-1), np.nan, 1)


def matters(slopes: Array, g: Array) -> Array:
    """Which of the `slopes` are more than what rounding leaves of terms of the size of the gradient `g`."""
    return abs(detached(slopes)) > negligible(g) * largest(g, (-2, -1))


def negligible(x: Array) -> float:
    """A share that is far above rounding in the dtype of `x`, and far below anything that is meant."""
    return float(np.finfo(x.dtype).eps ** (1 / 3))


def refuse_if_it_matters(slopes: Array, g: Array, choice: str) -> None:
    """LAPACK has a free `choice`, by which the loss has these `slopes`. They must not matter."""
    if np.any(matters(slopes, g)):
        raise GradientError(f"the loss depends on {choice}")


def thin(g: Array, basis: Array, rank: int) -> tuple[Array, Array]:
    """The first `rank` columns of `basis`, after the gradient at them.

    The other columns only fill up the space. They must stay orthogonal to the first, and so hand their gradient on.
    """
    if basis.shape[-1] == rank:
        return g, basis
    first, others, by_others = basis[..., :rank], basis[..., rank:], g[..., rank:]
    refuse_if_it_matters(
        skew(adjoint(others) @ by_others), g,
        "the extra columns of a full basis, real or complex, which the factorisation leaves open: use only the space "
        "that they span, as `N @ N.conj().T` does, or ask for `full_matrices=False` or `mode='reduced'`",
    )  # fmt: skip
    return g[..., :rank] - others @ (adjoint(by_others) @ first), first


def onto_the_lower_half(a: Array) -> Array:
    """The gradient of a matrix of which only the lower triangle is read, from the gradient `a` of the whole."""
    return (a + adjoint(a)) * lower_half(a)


def lower_half(a: Array) -> Array:
    """1 below the diagonal, and 1/2 on it."""
    return _by_side(a.shape[-2:], a.dtype.char.lower(), below=1, on=0.5)


def lower_triangle(a: Array) -> Array:
    """`np.tril`, sooner."""
    return np.where(_by_side(a.shape[-2:], bool, below=True, on=True), a, a.dtype.type(0))


def on_the_diagonal(size: int) -> Array:
    return _by_side((size, size), bool, below=False, on=True)


@lru_cache(32)
def _by_side(shape: tuple[int, int], dtype: Any, below: float, on: float) -> Array:
    """A matrix with one number `below` its diagonal, another `on` it, and 0 above.

    Making one takes longer than using it, so they are remembered. A large one is a view of one line, and takes no room.
    """
    rows, columns = shape
    line = np.array([below] * rows + [on] + [0] * columns, dtype)
    matrix = sliding_window_view(line, columns)[rows:0:-1]
    return matrix.copy() if matrix.size <= SMALL else matrix


def hermitian_from_lower(a: Array) -> Array:
    """The matrix that LAPACK sees when it is told that `a` is Hermitian."""
    half = lower_triangle(a) * lower_half(a)
    return half + adjoint(half)


def check_matrices(a: Array, square: bool = False) -> None:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise np.linalg.LinAlgError(f"this takes {kind} or a stack of them, not shape {a.shape}")
