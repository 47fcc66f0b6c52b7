"""What `scipy.linalg` adds to NumPy: triangular and banded systems, matrix equations, and functions of a matrix.

SciPy is imported only when one of them runs.
"""

from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from ..engine.complex_numbers import conjugate
from ..engine.core import Array
from ..engine.value import detached
from .batching import as_first_axis, one_by_one
from .define import Function, Operation, operation, shared
from .linalg.bases import lower_triangle
from .linalg.systems import times_transposed


@cache
def _scipys(name: str) -> Any:
    return getattr(import_module("scipy.linalg"), name)


def _by_columns(solve: Function, b: Array) -> Array:
    """One system, with a stack of right-hand sides as more columns."""
    if b.ndim == 2:
        return solve(b)
    columns = np.moveaxis(b, -2, 0)
    return np.moveaxis(solve(columns.reshape(len(columns), -1)).reshape(columns.shape), 0, -2)


def _or_nan(function: Function) -> Function:
    """SciPy raises where an input is not finite. A NaN lets a search step back, and blame find its cause."""

    def forward(*matrices: Array) -> Array:
        dtype = np.result_type(*matrices, 1.0)  # its solvers go wrong on a mix of real and complex matrices
        if all(np.isfinite(matrix).all() for matrix in matrices):
            return function(*[matrix.astype(dtype, copy=False) for matrix in matrices])
        return np.full(matrices[-1].shape, np.nan, dtype)

    return forward


# a @ out = b, where only one triangle of `a` is read


def _triangular_solution(a: Array, b: Array, lower: bool) -> Array:
    if a.ndim > 2:
        return np.linalg.solve(np.tril(a) if lower else np.triu(a), b)
    return _by_columns(partial(_substitution, a, lower), b)


def _substitution(a: Array, lower: bool, b: Array) -> Array:
    """LAPACK itself, for on a small system SciPy's checks take longer than the work. It wants `a` column by column."""
    solve, turned = _scipys("get_lapack_funcs")("trtrs", (a, b)), not a.flags.f_contiguous
    if not b.size:
        return np.empty(b.shape, solve.dtype)
    x, zero_at = solve(a.T if turned else a, b, lower=lower != turned, trans=turned)
    if zero_at:
        raise np.linalg.LinAlgError(f"the triangular matrix is singular: element {zero_at - 1} of its diagonal is 0")
    return x


_triangular_by_right = shared(lambda g, a, lower: solve_triangular(a.mT, g, lower=not lower))


def _triangular_by_matrix(g: Array, out: Array, a: Array, b: Array, lower: bool) -> Array:
    whole = times_transposed(-_triangular_by_right(g, a, lower), out)
    return lower_triangle(whole) if lower else lower_triangle(whole.mT).mT


solve_triangular: Operation = operation(
    "solve_triangular", _triangular_solution, _triangular_by_matrix,
    lambda g, out, a, b, lower: _triangular_by_right(g, a, lower),
    reads=("out x", "x"), batch=as_first_axis, raises=True,
)  # fmt: skip

# a @ out = b, where bands[above + i - j, j] is a[i, j]


def _banded_solution(bands: Array, b: Array, below: int, above: int) -> Array:
    return _by_columns(lambda columns: _scipys("solve_banded")((below, above), bands, columns, check_finite=False), b)


def _rows_of(shape: tuple[int, int], above: int) -> tuple[Array, Array]:
    """The row of the matrix that each place in its bands is in, and whether it has that row."""
    rows = np.add.outer(np.arange(shape[0]) - above, np.arange(shape[1]))
    return rows % shape[1], (rows >= 0) & (rows < shape[1])


def _banded_by_right(g: Array, out: Array, bands: Array, b: Array, below: int, above: int) -> Array:
    rows, exists = _rows_of(bands.shape, below)
    transposed = np.where(exists, np.take_along_axis(bands[::-1], rows, 1), 0)
    return solve_banded(transposed, g, below=above, above=below)


def _banded_by_bands(g: Array, out: Array, bands: Array, b: Array, below: int, above: int) -> Array:
    rows, exists = _rows_of(bands.shape, above)
    by_right = _banded_by_right(g, out, bands, None, below, above)
    return np.where(exists, -(by_right[..., rows, :] * out).sum(-1), 0)


solve_banded: Operation = operation(
    "solve_banded", _banded_solution, _banded_by_bands, _banded_by_right,
    reads=("out x", "x"), batch=as_first_axis, raises=True,
)  # fmt: skip

# a = lower @ upper, where `out` holds both but for the ones on the diagonal of `lower`


def _lu_rule(g: Array, out: Array, a: Array) -> Array:
    upper = np.triu(out)
    lower = out - upper + np.eye(len(out), dtype=out.dtype)
    inner = np.tril(lower.mT @ np.tril(g, -1), -1) + np.triu(np.triu(g) @ upper.mT)
    return solve_triangular(upper, solve_triangular(lower.mT, inner, lower=False).mT, lower=False).mT


def _order_of_rows(swaps: Array) -> Array:
    order = np.arange(len(swaps))
    for row, other in enumerate(swaps):
        order[[row, other]] = order[[other, row]]
    return order


lu = operation(
    "lu",
    lambda a: _scipys("lu_factor")(a, check_finite=False)[0],
    _lu_rule,
    reads="out",
    batch=as_first_axis,
    raises=True,
)
"""Of a matrix whose rows are in the order that pivoting gives them."""
swaps = operation("row_swaps", lambda a: _scipys("lu_factor")(a, check_finite=False)[1])
order_of_rows = operation("order_of_rows", _order_of_rows)

# a @ out + out @ b = q

_sylvester_by_q = shared(lambda g, a, b: solve_sylvester(a.T, b.T, g))
solve_sylvester: Operation = operation(
    "solve_sylvester",
    _or_nan(lambda a, b, q: _scipys("solve_sylvester")(a, b, q)),
    lambda g, out, a, b, q: -_sylvester_by_q(g, a, b) @ out.T,
    lambda g, out, a, b, q: -out.T @ _sylvester_by_q(g, a, b),
    lambda g, out, a, b, q: _sylvester_by_q(g, a, b),
    reads=("out x y", "out x y", "x y"), batch=one_by_one, raises=True,
)  # fmt: skip

# out = a @ out @ a.conj().T + q

_lyapunov_by_q = shared(lambda g, a: solve_discrete_lyapunov(a.T, g))


def _lyapunov_by_matrix(g: Array, out: Array, a: Array, q: Array) -> Array:
    by_q = _lyapunov_by_q(g, a)
    return by_q @ conjugate(a) @ out.T + conjugate(by_q.T @ a @ out)


solve_discrete_lyapunov: Operation = operation(
    "solve_discrete_lyapunov",
    _or_nan(lambda a, q: _scipys("solve_discrete_lyapunov")(a, q)),
    _lyapunov_by_matrix,
    lambda g, out, a, q: _lyapunov_by_q(g, a),
    reads=("out x", "x"), batch=one_by_one, raises=True,
)  # fmt: skip

# Functions of a matrix


def _in_a_corner(function: Function, g: Array, a: Array) -> Array:
    """The derivative of a function of `a` along `g` is a corner of that function of a block matrix (Mathias 1996)."""
    size = abs(detached(g)).max((-2, -1), keepdims=True)
    size = np.where(size > 0, size, 1)  # a large corner would cost the rest of the block its digits
    diagonal, n = np.broadcast_to(a.mT, g.shape), a.shape[-1]
    top, bottom = np.concatenate([diagonal, g / size], -1), np.concatenate([np.zeros(g.shape, g.dtype), diagonal], -1)
    return function(np.concatenate([top, bottom], -2))[..., :n, n:] * size


expm: Operation = operation(
    "expm", lambda a: _scipys("expm")(a), lambda g, out, a: _in_a_corner(expm, g, a),
    reads="x", batch=as_first_axis, overflows=True,
)  # fmt: skip
logm: Operation = operation(
    "logm", _or_nan(lambda a: _scipys("logm")(a)), lambda g, out, a: _in_a_corner(logm, g, a),
    reads="x", batch=one_by_one, hint="A singular matrix has no logarithm.",
)  # fmt: skip
sqrtm = operation(
    "sqrtm", _or_nan(lambda a: _scipys("sqrtm")(a)), lambda g, out, a: solve_sylvester(out.T, out.T, g),
    reads="out", batch=one_by_one, hint="The square root of a singular matrix has no slope.",
)  # fmt: skip


def _signs_of_scipys(vectors: Array, *matrices: Array, **options: Any) -> Array:
    theirs = _scipys("eigh")(*matrices, **options)[1]
    return np.where((vectors.conj() * theirs).real.sum(-2, keepdims=True) < 0, -1, 1).astype(vectors.dtype)


signs_of_scipys = operation("eigenvector_signs", _signs_of_scipys, raises=True)
"""What turns `vectors` into the eigenvectors that SciPy's `eigh` gives, which may point the other way."""
