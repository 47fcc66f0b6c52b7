"""`scipy.linalg`. No input is overwritten, and what is not finite gives NaN, whatever the options for those say."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from ..engine.core import Array
from ..engine.value import as_value
from ..ops import matrices
from ..ops.define import Function, floating
from ..ops.linalg.bases import adjoint, hermitian_from_lower
from .drop_in import drop_in, passed_on

__getattr__, __dir__ = partial(passed_on, scipy.linalg), partial(dir, scipy.linalg)


def _square(a: Array, stacks: bool = True) -> Array:
    a = np.atleast_2d(floating(as_value(a)))
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, got shape {a.shape}")
    if a.ndim > 2 and not stacks:
        raise NotImplementedError(" of a stack of matrices")
    return a


def _solved(solve: Function, a: Array, b: Array) -> Array:
    """`solve(a, b)` is for a matrix `b`, and here a vector will do."""
    b = np.atleast_1d(floating(as_value(b)))
    if b.shape[0 if b.ndim == 1 else -2] != a.shape[-1]:
        raise ValueError(f"a system of {a.shape[-1]} equations cannot have a right-hand side of shape {b.shape}")
    return solve(a, b[:, None])[..., 0].copy() if b.ndim == 1 else solve(a, b)


def _hermitian(a: Array, lower: bool) -> Array:
    """The matrix that one triangle of `a` stands for."""
    return hermitian_from_lower(a if lower else adjoint(a))


# Linear systems


@drop_in
def cholesky(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.cholesky(_square(a), upper=not lower)


@drop_in
def cho_factor(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return cholesky(a, lower), lower


@drop_in
def cho_solve(c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    factor, lower = c_and_lower
    left = _square(factor) if lower else adjoint(_square(factor))
    return solve_triangular(adjoint(left), solve_triangular(left, b, lower=True))


@drop_in
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = _square(a, stacks=False)
    swaps = matrices.swaps(a)
    return matrices.lu(a[matrices.order_of_rows(swaps)]), swaps


@drop_in
def lu_solve(lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    factors, order, b = _square(lu_and_piv[0], stacks=False), matrices.order_of_rows(lu_and_piv[1]), as_value(b)
    if b.ndim > 2 or b.shape[:1] != order.shape:
        raise NotImplementedError(" of anything but one system")
    by_lower = partial(solve_triangular, factors, trans=trans, lower=True, unit_diagonal=True)
    by_upper = partial(solve_triangular, factors, trans=trans)
    return by_lower(by_upper(b))[np.argsort(order)] if trans else by_upper(by_lower(b[order]))


@drop_in
def solve_triangular(
    a: Array, b: Array, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Array:  # fmt: skip
    a, lower = _square(a), bool(lower)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    return _solved(partial(matrices.solve_triangular, lower=lower), a, b)


@drop_in
def solve(
    a: Array, b: Array, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: str | None = None, transposed: bool = False,
) -> Array:  # fmt: skip
    a = _square(a)
    if a.dtype.kind == "c" and (transposed or assume_a in ("sym", "symmetric")):
        raise NotImplementedError(" of a complex matrix that is symmetric or transposed")
    match assume_a:
        case "pos" | "positive definite":
            return cho_solve(cho_factor(a, lower), b)
        case "lower triangular" | "upper triangular":
            return solve_triangular(a, b, int(transposed), assume_a == "lower triangular")
        case "sym" | "symmetric" | "her" | "hermitian":
            return _solved(np.linalg.solve, _hermitian(a, lower), b)
        case None | "gen" | "general" | "banded":
            return _solved(np.linalg.solve, a.mT if transposed else a, b)
    raise NotImplementedError(f" with assume_a={assume_a!r}")


@drop_in
def solve_banded(
    l_and_u: Any, ab: Array, b: Array, overwrite_ab: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    (below, above), ab = map(int, l_and_u), floating(as_value(ab))
    if ab.ndim != 2:
        raise NotImplementedError(" of anything but one matrix of bands")
    return _solved(partial(matrices.solve_banded, below=below, above=above), ab, b)


@drop_in
def inv(a: Array, overwrite_a: bool = False, check_finite: bool = True, **options: Any) -> Array:
    if options:
        raise NotImplementedError(" with `assume_a` or `lower`")
    return np.linalg.inv(_square(a))


@drop_in
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.det(_square(a))


@drop_in
def norm(a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.norm(as_value(a), ord, axis, keepdims)


# Matrix equations and functions of a matrix


@drop_in
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    a, b, q = _square(a, stacks=False), _square(b, stacks=False), floating(as_value(q))
    return matrices.solve_sylvester(a, b, q)


@drop_in
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    return solve_sylvester(a, adjoint(_square(a)), q)


@drop_in
def solve_discrete_lyapunov(a: Array, q: Array, method: str | None = None) -> Array:
    a, q = _square(a, stacks=False), _square(q, stacks=False)
    return matrices.solve_discrete_lyapunov(a, q)


@drop_in
def expm(A: Array) -> Array:
    return matrices.expm(_square(A))


@drop_in
def logm(A: Array, *options: Any, **more: Any) -> Array:
    if options or more:
        raise NotImplementedError(" with `disp`")
    return matrices.logm(_square(A, stacks=False))


@drop_in
def sqrtm(A: Array, *options: Any, **more: Any) -> Array:
    if options or more:
        raise NotImplementedError(" with `disp` or `blocksize`")
    return matrices.sqrtm(_square(A, stacks=False))


# Factorisations


@drop_in
def eigh(
    a: Array, b: Array = None, *, lower: bool = True, eigvals_only: bool = False, subset_by_index: Any = None,
    overwrite_a: bool = False, overwrite_b: bool = False, check_finite: bool = True, **options: Any,
) -> Any:  # fmt: skip
    if options.keys() - {"driver"}:
        raise NotImplementedError(" with `type` or `subset_by_value`")
    given = [_square(each, stacks=False) for each in (a, b) if each is not None]
    reduced = _hermitian(given[0], lower)
    if b is not None:  # with b = L L', the eigenvalues are those of inv(L) a inv(L)'
        factor = np.linalg.cholesky(_hermitian(given[1], lower))
        reduced = solve_triangular(factor, adjoint(solve_triangular(factor, reduced, lower=True)), lower=True)
    wanted = slice(None) if subset_by_index is None else slice(subset_by_index[0], subset_by_index[1] + 1)
    if eigvals_only:
        return np.linalg.eigvalsh(reduced)[wanted]
    values, vectors = np.linalg.eigh(reduced, "L" if lower else "U")  # which picks the phases of complex vectors
    vectors = vectors[:, wanted]
    if b is not None:
        vectors = solve_triangular(factor, vectors, trans="C", lower=True)
    signs = matrices.signs_of_scipys(vectors, *given, lower=lower, subset_by_index=subset_by_index, **options)
    return values[wanted], vectors * signs


@drop_in
def eigvalsh(a: Array, b: Array = None, **options: Any) -> Array:
    return eigh(a, b, eigvals_only=True, **options)


@drop_in
def eig(
    a: Array, b: Array = None, left: bool = False, right: bool = True, overwrite_a: bool = False,
    overwrite_b: bool = False, check_finite: bool = True, homogeneous_eigvals: bool = False,
) -> Any:  # fmt: skip
    if b is not None or left or homogeneous_eigvals:
        raise NotImplementedError(" with `b`, `left` or `homogeneous_eigvals`")
    values, vectors = np.linalg.eig(_square(a))
    return (values + 0j, vectors) if right else values + 0j


@drop_in
def eigvals(
    a: Array, b: Array = None, overwrite_a: bool = False, check_finite: bool = True, homogeneous_eigvals: bool = False
) -> Array:
    return eig(a, b, right=False, homogeneous_eigvals=homogeneous_eigvals)


@drop_in
def svd(a: Array, full_matrices: bool = True, compute_uv: Any = True, *how: Any, **more: Any) -> Any:
    return np.linalg.svd(as_value(a), full_matrices, compute_uv)


@drop_in
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.svdvals(as_value(a))


@drop_in
def qr(
    a: Array, overwrite_a: bool = False, lwork: Any = None, mode: str = "full", pivoting: bool = False,
    check_finite: bool = True,
) -> Any:  # fmt: skip
    if pivoting or mode not in ("full", "economic"):
        raise NotImplementedError(" with `pivoting`, or a mode but 'full' and 'economic'")
    return np.linalg.qr(as_value(a), "complete" if mode == "full" else "reduced")


@drop_in
def pinv(a: Array, *, rtol: Any = None, check_finite: bool = True, **options: Any) -> Array:
    if options:
        raise NotImplementedError(" with `atol` or `return_rank`")
    return np.linalg.pinv(as_value(a), rtol=rtol)


@drop_in
def lstsq(a: Array, b: Array, cond: float | None = None, *how: Any, **more: Any) -> Any:
    a, b = floating(as_value(a)), as_value(b)
    x, residues, rank, values = np.linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    return x, residues[0] if b.ndim == 1 and residues.size else residues, rank, values


# Matrices that are made of their arguments' elements


def _vector(c: Array) -> Array:
    c = np.atleast_1d(as_value(c))
    if c.ndim > 1:
        raise NotImplementedError(" of anything but vectors")
    return c


@drop_in
def toeplitz(c: Array, r: Array = None) -> Array:
    c = _vector(c)
    r = adjoint(c[:, None])[0] if r is None else _vector(r)
    return np.concatenate([r[:0:-1], c])[np.subtract.outer(np.arange(len(c)), np.arange(len(r))) + len(r) - 1]


@drop_in
def circulant(c: Array) -> Array:
    c = _vector(c)
    return c[np.subtract.outer(np.arange(len(c)), np.arange(len(c)))]


@drop_in
def block_diag(*arrs: Array) -> Array:
    blocks = [np.atleast_2d(as_value(each)) for each in arrs]
    if any(block.ndim > 2 for block in blocks):
        raise NotImplementedError(" of stacks of matrices")
    rows, before, width = [], 0, sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(np.pad(block, ((0, 0), (before, width - before - block.shape[1]))))
        before += block.shape[1]
    return np.concatenate(rows)
