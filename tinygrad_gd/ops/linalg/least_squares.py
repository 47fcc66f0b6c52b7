"""The QR factorisation, the pseudo-inverse, and least squares."""

from typing import Any, NamedTuple

import numpy as np

from ...engine.complex_numbers import conjugate
from ...engine.core import Array
from ...engine.value import as_value, detached, refuse_to_drop
from ..batching import as_first_axis
from ..complex_parts import squared_size
from ..define import Several, arraylike, floating, implements, in_double, operation
from ..rehearsal import in_dtype, plain
from .bases import FACTORISATION, adjoint, check_matrices, hermitian_from_lower, largest, rounding, thin
from .singular import svd, svdvals

Pair = tuple[Array, Array]


def _tall_qr_rule(by_q: Array, by_r: Array, q: Array, r: Array) -> Array:
    """For a square `r`, after Seeger et al. (2017)."""
    mixed = hermitian_from_lower(r @ adjoint(by_r) - adjoint(by_q) @ q)
    numbers = detached(r)
    is_dependent = abs(np.diagonal(numbers, 0, -2, -1)) <= rounding(numbers.mT)[..., 0]
    r = np.where(is_dependent.any(-1)[..., None, None], np.nan, r)
    return adjoint(np.linalg.solve(r, adjoint(by_q + q @ mixed)))


def _qr_rule(g: Pair, out: Pair, a: Array, mode: str, live: Any = None) -> Array:
    rank = min(a.shape[-2:])
    by_q, q = thin(g[0], conjugate(out[0]), rank)
    by_r, r = np.triu(g[1][..., :rank, :]), conjugate(out[1][..., :rank, :])
    if a.shape[-1] == rank:
        return _tall_qr_rule(by_q, by_r, q, r)
    rest, by_rest = conjugate(a[..., rank:]), by_r[..., rank:]  # the first columns decide q, and r has q.T @ rest
    first = _tall_qr_rule(by_q + rest @ adjoint(by_rest), by_r[..., :rank], q, r[..., :rank])
    return np.concatenate([first, q @ by_rest], -1)


def _shapes(a: Array, mode: str) -> list[tuple[int, ...]]:
    *stack, rows, columns = a.shape
    inner = rows if mode == "complete" else min(rows, columns)
    return [(*stack, rows, inner), (*stack, inner, columns)]


_qr = Several(
    "qr", np.linalg.qr, _qr_rule, shapes=_shapes,
    hint="A column may be a combination of those before it, and then the next vector is arbitrary.", **FACTORISATION,
)  # fmt: skip


class QRResult(NamedTuple):
    Q: Array
    R: Array


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise NotImplementedError(f"mode={mode!r}")
    factors = QRResult(*_qr(floating(a), mode="reduced" if mode == "r" else mode))
    return factors.R if mode == "r" else factors


def _pinv_rule(g: Array, out: Array, a: Array, rcond: Array) -> Array:
    """While the rank stays as it is, after Golub and Pereyra (1973). No product is a square of the longer side."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv_rule(g.mT, out.mT, a.mT, rcond).mT
    a, inverse = conjugate(a), conjugate(out)
    within = -adjoint(inverse) @ (g @ adjoint(inverse))
    off_the_columns = (adjoint(g) - a @ (inverse @ adjoint(g))) @ (inverse @ adjoint(inverse))
    crossed = inverse @ adjoint(g)
    off_the_rows = adjoint(inverse) @ (crossed - crossed @ (inverse @ a))
    return within + off_the_columns + off_the_rows


_pinv = operation(
    "pinv", lambda a, rcond: np.linalg.pinv(a, rcond), _pinv_rule, None, batch=as_first_axis, raises=True,
    notation="pinv({0})",
)  # fmt: skip

USUAL_RCOND = 1e-15
"""NumPy's own."""


def _noise(a: Array) -> float:
    """Beside the largest singular value, a smaller one than this may be a rounded 0."""
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)  # type: ignore[no-any-return]


def _pseudo_inverse(a: Array, rcond: Any) -> Array:
    """The rule of `pinv` holds if the singular values that are left out are 0. Otherwise they too turn the vectors."""
    refuse_to_drop(rcond, "serving as the cutoff of singular values", "`np.linalg.svd` and a smooth filter")
    rcond, noise = np.asarray(plain(rcond)), max(_noise(a), USUAL_RCOND)
    if a.size and np.any(rcond > noise):
        values = svdvals(detached(a))
        is_kept = values > rcond[..., None] * largest(values)
        if np.any(~is_kept & (values > noise * largest(values))):
            left, values, right = svd(a, full_matrices=False)
            return adjoint(right) @ (adjoint(left) / np.where(is_kept, values, np.inf)[..., None])
    return _pinv(a, rcond)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("give `rcond` or `rtol`, but not both")
    if rtol is not ...:
        rcond = _noise(floating(a)) if rtol is None else rtol
    check_matrices(a, square=hermitian and a.size > 0)
    if not a.size:
        return a.mT.astype(np.linalg.pinv(np.empty((0, 0), a.dtype)).dtype)
    a = floating(a)
    return _pseudo_inverse(hermitian_from_lower(a) if hermitian else a, USUAL_RCOND if rcond is None else rcond)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    a, b = floating(as_value(a)), floating(as_value(b))
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"shapes {a.shape} and {b.shape} are not a matrix and as many rows of targets")
    dtype = np.linalg.lstsq(np.ones((1, 1), a.dtype), np.ones(1, b.dtype))[0].dtype
    a, b = in_double(a), in_double(b)  # as NumPy works
    if rcond is None:
        rcond = _noise(a)
    elif not 0 < rcond < 1:  # LAPACK then takes the unit roundoff
        rcond = float(np.finfo(float).epsneg)

    x, values = _pseudo_inverse(a, rcond) @ b, svdvals(a)
    rank = np.count_nonzero(values > rcond * values[:1])
    has_residuals = len(a) > a.shape[1] and rank == a.shape[1]
    residuals = np.atleast_1d(squared_size(b - a @ x).sum(0)) if has_residuals else np.empty(0)
    real = np.finfo(dtype).dtype
    return in_dtype(x, dtype), in_dtype(residuals, real), arraylike(rank).astype(np.int32)[()], in_dtype(values, real)


_rank = operation("matrix_rank", lambda a, **settings: np.asarray(np.linalg.matrix_rank(a, **settings)))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    return _rank(A, tol=plain(tol), hermitian=hermitian, rtol=plain(rtol))
