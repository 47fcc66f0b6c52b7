"""Polynomials, with the highest power first."""

import operator
from typing import Any

import numpy as np

from ..engine.advice import FOR_TRIMMING
from ..engine.complex_numbers import is_complex
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.errors import warn
from ..engine.value import as_value, read, refuse_to_drop
from .define import Function, floating, implements
from .rehearsal import in_dtype


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_value(x)
    total = np.zeros_like(x)
    for coefficient in as_value(p):
        total = total * x + coefficient
    return total


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"`vander` takes a vector, not shape {x.shape}")
    count = len(x) if N is None else operator.index(N)
    x = in_dtype(x, np.promote_types(x.dtype, int))
    factors = np.where(np.arange(count)[:, None] > 0, x, np.ones((count, 1), x.dtype))
    powers = np.cumprod(factors, 0)
    return (powers if increasing else powers[::-1]).T.copy()


def _coefficients(p: Array) -> Array:
    p = np.atleast_1d(as_value(p))
    if p.ndim != 1:
        raise NotImplementedError("coefficients that are no vector")
    return p


def _term_by_term(combine: Function) -> Function:
    def function(a1: Array, a2: Array) -> Array:
        pair = _coefficients(a1), _coefficients(a2)
        return combine(*[np.pad(p, (max(map(len, pair)) - len(p), 0)) for p in pair])

    return function


SUPPORTED[np.polyadd], SUPPORTED[np.polysub] = _term_by_term(np.add), _term_by_term(np.subtract)


def _of_full_degree(p: Array) -> Array:
    """NumPy drops leading zeros, and their slopes would go with them."""
    p = _coefficients(p)
    if not len(p) or p[0] == 0:
        raise NotImplementedError("a leading coefficient of 0 (`np.convolve` multiplies polynomials and keeps it)")
    return p


SUPPORTED[np.polymul] = lambda a1, a2: np.convolve(_of_full_degree(a1), _of_full_degree(a2))


@implements(np.trim_zeros)
def trim_zeros(filt: Array, trim: Any = "fb") -> Array:
    """It is by this that `np.poly1d` comes to us."""
    if filt.ndim != 1:
        raise NotImplementedError("anything but a vector")
    is_kept = read(filt != 0)
    if len(np.trim_zeros(is_kept, trim)) == len(filt):
        return filt[:]
    refuse_to_drop(filt, "NumPy's leaving out a coefficient of 0", FOR_TRIMMING)
    return np.trim_zeros(np.array(filt), trim)


def _order(m: Any) -> int:
    if int(m) < 0:
        raise ValueError(f"the order cannot be negative, got {m}")
    return int(m)


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    p = _coefficients(p)
    for _ in range(_order(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: Any = None) -> Array:
    p, constants = _coefficients(p), _coefficients(0.0 if k is None else k)
    if len(constants) != 1 and len(constants) < _order(m):
        raise ValueError(f"`k` must be one constant, or one for each of the {m} integrations")
    for step in range(_order(m)):
        constant = constants[step : step + 1] if len(constants) > 1 else constants
        p = np.concatenate([p / np.arange(len(p), 0, -1), constant])
    return p


@implements(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: float | None = None, *, w: Array = None) -> Array:
    """Least squares, on columns that are scaled to length 1 as in NumPy."""
    x, y = as_value(x) + 0.0, as_value(y) + 0.0
    fits = y.ndim in (1, 2) and x.shape == y.shape[:1]
    if not fits or not x.size:
        raise TypeError(f"`polyfit` takes a vector and a value or a row for each element, not {x.shape} and {y.shape}")
    powers = vander(x, _order(deg) + 1)
    if w is not None:
        w = as_value(w) + 0.0
        if w.shape != x.shape:
            raise TypeError(f"weights of shape {w.shape} do not fit {len(x)} points")
        powers, y = powers * w[:, None], (y.T * w).T
    scale = np.sqrt((powers * powers).sum(0))
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    scaled, _, rank, _ = np.linalg.lstsq(powers / scale, y, rcond)
    if rank != powers.shape[1]:
        warn("the points do not settle a polynomial of this degree", np.exceptions.RankWarning)
    return (scaled.T / scale).T.copy()


@implements(np.roots)
def roots(p: Array) -> Array:
    """The eigenvalues of the companion matrix."""
    p = _coefficients(p)
    if len(p) < 2 or p[0] == 0 or p[-1] == 0:  # NumPy leaves those zeros out of the matrix
        raise NotImplementedError("a first or last coefficient of 0")
    p = floating(p)
    below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    values = np.linalg.eigvals(np.concatenate([-p[None, 1:] / p[0], below]))
    return values if is_complex(p) or np.any(values.imag) else values.real


@implements(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    zeros = np.atleast_1d(seq_of_zeros)
    if zeros.ndim != 1 or not zeros.size or is_complex(zeros):  # NumPy's dtype then depends on the numbers
        raise NotImplementedError("a matrix, no roots or complex roots")
    zeros = in_dtype(zeros, np.mintypecode(zeros.dtype.char))
    p = np.ones(1, zeros.dtype)
    for zero in zeros:
        p = np.convolve(p, np.stack([zeros.dtype.type(1), -zero]))
    return p
