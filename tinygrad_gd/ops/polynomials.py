"""Polynomials, with the highest power first."""

import operator
from typing import Any

import numpy as np

from ..engine.complex_numbers import is_complex
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.value import as_value
from .define import Function, implements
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


@implements(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    roots = np.atleast_1d(seq_of_zeros)
    if roots.ndim != 1 or not roots.size or is_complex(roots):  # NumPy's dtype then depends on the numbers
        raise NotImplementedError("a matrix, no roots or complex roots")
    roots = in_dtype(roots, np.mintypecode(roots.dtype.char))
    p = np.ones(1, roots.dtype)
    for root in roots:
        p = np.convolve(p, np.stack([roots.dtype.type(1), -root]))
    return p
