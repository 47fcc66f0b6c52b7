"""The singular value decomposition. The rule is Townsend's (2016), and for complex numbers Wan and Zhang's (2019)."""

from typing import Any, NamedTuple

import numpy as np

from ...engine.complex_numbers import conjugate, is_complex
from ...engine.core import Array
from ...engine.value import detached
from ..define import Several, elementwise, floating, implements, operation
from .bases import (
    FACTORISATION,
    KINK,
    adjoint,
    divided,
    largest,
    only_live,
    over_gaps,
    refuse_if_it_matters,
    rounding,
    skew,
    thin,
    used_columns,
    used_pairs,
    without_kinks,
)
from .eigen import eigh, eigvalsh

Triple = tuple[Array, Array, Array]

_HINT = (
    "Two singular values may be equal, or one of them 0, and the loss not smooth there, as their vectors are not. "
    "Start from a matrix with a little noise added, or treat equal singular values alike."
)

_PHASE = (
    "the phase of a complex singular vector, which the factorisation leaves open: use what does not, such as `abs(u)`, "
    "`u / u[0]`, or `U @ Vh` from one call of `svd`"
)

_slope_at_tip = elementwise(
    "slope_at_tip", np.zeros_like, lambda g, out, x: g * np.nan,
    hint="A singular value is 0, and its slope jumps there, as that of `abs` does.",
)  # fmt: skip


def _by_values(g: Array, values: Array) -> Array:
    """A singular value of 0 is a tip, with slope 0.

    That does not go for a loss that is flat in it anyway, nor for one so steep, as `log` is, that it is no 0 to it.
    """
    error = rounding(values)
    is_zero = values <= error
    if np.any(is_zero):
        size, others = abs(detached(g)), largest(np.where(is_zero, 0, g))
        is_steep = (others > 0) & (size * error > KINK * others * largest(values))
        is_tip = is_zero & (size > KINK * others) & ~is_steep
        g = np.where(is_tip, _slope_at_tip(values), g)
    return without_kinks(g, values)


def _beyond(basis: Array, g: Array, values: Array, used: Array) -> Array:
    """The vectors of a matrix's longer side can also turn out of the space that they span."""
    outside = g - basis @ (adjoint(basis) @ g)
    return divided(outside, values[..., None, :], (values <= rounding(values))[..., None, :], used[..., None, :])


def _used(live: Array, vectors: Array, rank: int) -> Array:
    """A loss that reads the extra columns of a full basis depends on all the others."""
    used = used_columns(live, vectors)
    return used[..., :rank] | used[..., rank:].any(-1, keepdims=True)


def _svd_rule(g: Triple, out: Triple, a: Array, full_matrices: bool, live: Triple = (None, None, None)) -> Array:
    values, rank = np.real(out[1]), min(a.shape[-2:])
    by_left, left = thin(g[0], conjugate(out[0]), rank)
    by_right, right = thin(adjoint(g[2]), out[2].mT, rank)
    uses_left = _used(live[0], out[0], rank)
    uses_right = _used(None if live[2] is None else live[2].mT, out[2].mT, rank)

    on_left, on_right = adjoint(left) @ by_left, adjoint(right) @ by_right
    together, against = skew(on_left + on_right) / 2, skew(on_left - on_right) / 2  # the ways for both sides to turn
    size = abs(detached(on_left)) + abs(detached(on_right))
    if is_complex(a):
        refuse_if_it_matters(np.diagonal(together, 0, -2, -1)[..., None], size, _PHASE)
    error, sums = rounding(values)[..., None], values[..., None, :] + values[..., :, None]
    diagonal, used = np.eye(rank, dtype=bool), uses_left | uses_right
    is_paired = diagonal & (uses_left & uses_right)[..., None, :]  # a value of 0 does not tie their signs together
    inner = over_gaps(together, values, used, size)
    inner = inner + divided(against, sums, sums <= error, used_pairs(used) | is_paired)
    inner = inner + diagonal * _by_values(np.real(g[1]), values)[..., None, :]

    if a.shape[-2] > rank:
        return (left @ inner + _beyond(left, by_left, values, uses_left)) @ adjoint(right)
    if a.shape[-1] > rank:
        return left @ (inner @ adjoint(right) + adjoint(_beyond(right, by_right, values, uses_right)))
    return left @ inner @ adjoint(right)


def _singular_values_rule(g: Array, out: Array, a: Array, live: Array = None) -> Array:
    left, _, right = _svd(a, full_matrices=False)
    left, right = only_live(left, live), only_live(right.mT, live).mT
    return conjugate((left * _by_values(g, out)[..., None, :]) @ right)


def _shapes(a: Array, full_matrices: bool) -> list[tuple[int, ...]]:
    *stack, rows, columns = a.shape
    rank = min(rows, columns)
    on_left, on_right = (rows, columns) if full_matrices else (rank, rank)
    return [(*stack, rows, on_left), (*stack, rank), (*stack, on_right, columns)]


_svd = Several("svd", np.linalg.svd, _svd_rule, shapes=_shapes, hint=_HINT, **FACTORISATION)
_singular_values = operation(
    "singular_values", np.linalg.svdvals, _singular_values_rule, reads="out x", hint=_HINT, **FACTORISATION
)


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return _singular_values(floating(x))


def _from_eigenvectors(a: Array) -> SVDResult:
    """The singular values of a Hermitian matrix are the sizes of its eigenvalues."""
    values, vectors = eigh(a)
    order = np.argsort(abs(values))[..., ::-1]
    values, vectors = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(vectors, abs(values), adjoint(np.where(np.signbit(values)[..., None, :], -vectors, vectors)))


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        return _from_eigenvectors(a) if compute_uv else np.sort(abs(eigvalsh(a)))[..., ::-1]
    if not compute_uv:
        return svdvals(a)
    left, values, right = _svd(floating(a), full_matrices=bool(full_matrices))
    return SVDResult(left, np.real(values), right)
