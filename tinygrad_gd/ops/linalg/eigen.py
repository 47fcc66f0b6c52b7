"""Eigenvalues and eigenvectors. The rules follow Giles (2008), and for complex numbers Boeddeker et al. (2017)."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...engine.complex_numbers import conjugate, is_complex
from ...engine.core import Array
from ...engine.value import as_value, detached, node_of
from ..batching import as_first_axis
from ..define import Several, floating, implements, operation
from .bases import (
    FACTORISATION,
    adjoint,
    divided,
    largest,
    matters,
    negligible,
    on_the_diagonal,
    only_live,
    onto_the_lower_half,
    over_gaps,
    skew,
    used_columns,
    without_kinks,
)

Pair = tuple[Array, Array]

_HINT = (
    "Two eigenvalues may be equal, and the loss not smooth there, as the largest of them is not, nor either's vector. "
    "Start from a matrix with a little noise added, or treat equal eigenvalues alike."
)


def _shapes(a: Array, **settings: Any) -> list[tuple[int, ...]]:
    return [a.shape[:-1], a.shape]


def _with_diagonal(a: Array, diagonal: Array) -> Array:
    return np.where(on_the_diagonal(a.shape[-1]), diagonal[..., None, :], a)


def _before_turning(g: Array, vectors: Array, is_pivot: Array) -> Array:
    """The gradient before LAPACK chooses each complex vector's phase, which it does by making one element real."""
    by_phase = np.imag((conjugate(vectors) * g).sum(-2, keepdims=True))
    pivot = np.real(vectors * is_pivot).sum(-2, keepdims=True)
    is_lost = abs(pivot) < negligible(pivot)
    return g - is_pivot * (1j * divided(by_phase, pivot, is_lost, ~is_lost | matters(by_phase, g)))


# Symmetric and Hermitian matrices


def _onto_the_triangle(g: Array, UPLO: str) -> Array:
    """NumPy reads one triangle alone."""
    return onto_the_lower_half(g) if UPLO == "L" else onto_the_lower_half(g.mT).mT


def _eigh_rule(g: Pair, out: Pair, a: Array, UPLO: str = "L", live: Pair = (None, None)) -> Array:
    (by_values, by_vectors), values, vectors = g, np.real(out[0]), conjugate(out[1])
    if live[1] is not None and not live[1].any():
        vectors = only_live(vectors, live[0])
    if is_complex(a):
        rows = np.arange(a.shape[-1])[:, None]
        by_vectors = _before_turning(by_vectors, vectors, rows == (rows.min() if UPLO == "L" else rows.max()))
    overlaps = adjoint(vectors) @ by_vectors
    turns = over_gaps(skew(overlaps) / 2, values, used_columns(live[1], vectors), overlaps)
    inner = _with_diagonal(turns, without_kinks(by_values, values))
    return _onto_the_triangle(vectors @ inner @ adjoint(vectors), UPLO)


def _eigvalsh_rule(g: Array, out: Array, a: Array, factors: Array, UPLO: str, live: Array = None) -> Array:
    if not out.size:
        return None
    vectors = only_live(conjugate(factors[out.size :].reshape(a.shape)), live)
    g = without_kinks(g, out)
    return _onto_the_triangle((vectors * g[..., None, :]) @ adjoint(vectors), UPLO)


def _values_among(a: Array, factors: Array, UPLO: str) -> Array:
    return factors[: math.prod(a.shape[:-1])].real.reshape(a.shape[:-1]).copy()


_eigh = Several("eigh", np.linalg.eigh, _eigh_rule, shapes=_shapes, hint=_HINT, **FACTORISATION)
_eigvalsh = operation(
    "eigvalsh", _values_among, _eigvalsh_rule, lambda g, out, a, factors, **settings: None,
    reads=("out y", ""), batch=as_first_axis, degenerates=True, hint=_HINT, notation="eigvalsh({0})",
)  # fmt: skip
"""Its rule needs the vectors too, so it is given the `factors` of `eigh`, and one decomposition serves both."""
_values_alone = operation("eigenvalues", np.linalg.eigvalsh, raises=True, notation="eigvalsh({0})")


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    values, vectors = _eigh(floating(a), UPLO=UPLO.upper())
    return EighResult(np.real(values), vectors)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    a, UPLO = floating(a), UPLO.upper()
    if not node_of(a):
        return as_value(_values_alone(a, UPLO=UPLO))
    return _eigvalsh(a, _eigh.end_to_end(a, UPLO=UPLO), UPLO=UPLO)


# Any square matrix


def _always_complex(a: Array) -> Pair:
    """An operation's dtype must not depend on its numbers."""
    values, vectors = np.linalg.eig(a)
    return values.astype(np.result_type(values, 1j)), vectors


def _before_scaling(g: Array, vectors: Array) -> Array:
    """The gradient before LAPACK scales each vector to length 1. The element that it makes real is the largest."""
    by_length = np.real((conjugate(vectors) * g).sum(-2, keepdims=True))
    place = np.argmax(abs(detached(vectors)) * (np.imag(vectors) == 0), -2, keepdims=True)
    return _before_turning(g, vectors, np.arange(vectors.shape[-2])[:, None] == place) - vectors * by_length


def _is_doubtful(left: Array, condition: Array, values: Array, a: Array) -> Array:
    """Which `left` eigenvectors have lost half their digits, as they do where a defective matrix has too few."""
    residuals = abs(conjugate(left) @ a - values[..., None] * conjugate(left)).max(-1)
    share = float(np.finfo(values.dtype).eps) ** 0.5
    return (condition * share > 1) | (residuals > share * condition * largest(a, (-2, -1))[..., 0])


def _eig_rule(g: Pair, out: Pair, a: Array, live: Pair = (None, None)) -> Array:
    (by_values, by_vectors), values, vectors = g, out[0], conjugate(out[1])
    has_inverse = np.linalg.slogdet(detached(vectors))[1] > -np.inf
    left = np.linalg.inv(np.where(has_inverse[..., None, None], vectors, np.nan))
    condition = np.linalg.norm(detached(left), axis=-1)  # of each eigenvalue: see Wilkinson (1965)
    of_gaps = np.minimum(condition[..., None, :], condition[..., :, None])

    overlaps = adjoint(vectors) @ _before_scaling(by_vectors, vectors)
    turns = over_gaps(overlaps, values, used_columns(live[1], vectors), by_vectors, of_gaps)
    is_needed = (by_values != 0) | (by_vectors != 0).any((-2, -1))[..., None]
    is_lost = is_needed & _is_doubtful(*map(detached, (left, condition, values, a)))
    by_values = without_kinks(by_values, values, of_gaps) * np.where(is_lost, np.nan, 1)
    return adjoint(left) @ _with_diagonal(turns, by_values) @ adjoint(vectors)


_eig = Several("eig", _always_complex, _eig_rule, shapes=_shapes, hint=_HINT, **FACTORISATION)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eig)
def eig(a: Array) -> EigResult:
    values, vectors = _eig(floating(a))
    may_be_real = not is_complex(np.linalg.eigvals(np.ones((1, 1), a.dtype)))  # which is for NumPy to say
    if may_be_real and not np.any(np.imag(values)):
        return EigResult(np.real(values), np.real(vectors))
    return EigResult(values, vectors)


@implements(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    return eig(a).eigenvalues
