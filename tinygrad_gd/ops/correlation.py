"""Covariances and correlations."""

from typing import Any

import numpy as np

from ..engine.complex_numbers import conjugate, is_complex
from ..engine.core import Array
from ..engine.value import as_value, detached
from .define import implements
from .elementwise import valued
from .rehearsal import common_dtype, in_dtype


def _as_rows(data: Array, rowvar: bool) -> Array:
    if data.ndim > 2:
        raise ValueError(f"the observations must be a vector or a table, not of shape {data.shape}")
    return data.T if data.ndim == 2 and not rowvar else np.atleast_2d(data)


def _weights(given: Any, count: int) -> Array:
    weights = in_dtype(as_value(given), float)
    if weights.shape != (count,):
        raise RuntimeError(f"weights of shape {weights.shape} do not fit {count} observations")
    if np.any(weights < 0):
        raise ValueError("a weight cannot be negative")
    return weights


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be a whole number, not {ddof}")
    given = [as_value(each) for each in (m, y) if each is not None]
    tables = [_as_rows(each, rowvar) for each in given]
    has_single_row = any(each.shape[:-1] == (1,) for each in given)
    is_empty = not all(each.size for each in given)
    if is_empty or (has_single_row and not rowvar):
        raise NotImplementedError("no observations, or a single one in a row")  # NumPy's versions differ on these
    dtype = dtype or common_dtype(*given, np.float64(0))
    if np.dtype(dtype).kind not in "fc":
        raise NotImplementedError(f"dtype={np.dtype(dtype)}")
    rows = in_dtype(np.concatenate(tables) if tables[1:] else tables[0], dtype)
    count, lost = rows.shape[1], int(not bias) if ddof is None else int(ddof)
    if fweights is None and aweights is None:
        weighted = centred = rows - rows.mean(1, keepdims=True)
        freedom = max(count - lost, 0)
    else:
        if fweights is not None and np.any(as_value(fweights) % 1 != 0):
            raise TypeError("`fweights` are counts, so they must be whole numbers")
        frequency, reliability = (1.0 if each is None else _weights(each, count) for each in (fweights, aweights))
        weights: Array = frequency * reliability
        centred = rows - np.average(rows, 1, weights, keepdims=True)
        centred = in_dtype(centred, dtype)
        weighted = centred * weights
        freedom = np.maximum(weights.sum() - lost * np.sum(weights * reliability) / weights.sum(), 0)
    products = centred @ conjugate(weighted).T
    return in_dtype(products * np.divide(1, freedom), products.dtype).squeeze().copy()


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spreads = np.sqrt(np.diagonal(covariance).real)
    correlation = covariance / spreads[:, None] / spreads
    if is_complex(correlation):
        return correlation
    return valued(correlation, np.clip(detached(correlation), -1, 1))  # only rounding takes it beyond


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: Any = "valid") -> Array:
    a, v = as_value(a), conjugate(as_value(v))
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError(f"`correlate` takes two vectors, not shapes {a.shape} and {v.shape}")
    if len(a) < len(v):  # NumPy swaps them, which moves the middle that "same" keeps
        return np.convolve(v, a[::-1], mode)[::-1].copy()
    return np.convolve(a, v[::-1], mode)
