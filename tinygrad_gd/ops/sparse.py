"""Products with SciPy's sparse matrices, which are constants and stay sparse.

A matrix is split in two: its stored `entries`, an operand like any other, and the `pattern` that says where they are.
"""

import copy
import operator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..engine.caller import caller_now
from ..engine.convert import is_instance
from ..engine.core import Array, Node
from ..engine.sparse import BESIDE_SPARSE, is_sparse, refusal, snapshot
from ..engine.traits import Use
from ..engine.value import as_value, node_of, read, wrap
from .define import Function, Operation, operation

Sparse = Any


_BY_ROWS_OR_COLUMNS = ("csr", "csc")
"""The transpose of either is the other, with the same three arrays."""


@lru_cache(16)
def _empty_transpose(kind: Any, shape: tuple[int, int]) -> Sparse:
    """Filling a copy of this spares the checks of `.T`, which take longer than a small product."""
    return kind(shape).T


def _times(entries: Array, x: Array, pattern: Sparse, transposed: bool) -> Array:
    matrix = pattern
    if transposed and pattern.format in _BY_ROWS_OR_COLUMNS:
        matrix = copy.copy(_empty_transpose(pattern.__class__, pattern.shape))
        matrix.data, matrix.indices, matrix.indptr = entries, pattern.indices, pattern.indptr
    elif transposed or entries is not pattern.data:
        matrix = copy.copy(pattern)
        matrix.data = entries
        matrix = matrix.T if transposed else matrix
    return (matrix @ x).reshape(matrix.shape[0], *x.shape[1:])  # COO drops the axis of a single row


def _by_entries(g: Array, out: Array, entries: Array, x: Array, pattern: Sparse, transposed: bool) -> Array:
    """No entry is a parameter, but the careful pass asks this which entries it may leave out."""
    places = (pattern.T if transposed else pattern).tocoo()
    products = g[places.row] * x[places.col]
    return products.sum(1) if products.ndim == 2 else products


def _by_dense(g: Array, out: Array, entries: Array, x: Array, pattern: Sparse, transposed: bool) -> Array:
    return _product(entries, g, pattern=pattern, transposed=not transposed)


def _as_more_columns(node: Node, position: int, g: Array) -> Array:
    columns = _by_dense(g.reshape(len(g), -1), node.out, *node.args, **node.params)
    return columns.reshape(len(columns), *g.shape[1:])


def _meets_only_zeros(out: Array, entries: Array, x: Array, **where: Any) -> Array:
    return _product((entries != 0) * 1.0, (x != 0) * 1.0, **where) == 0


def _notation(use: Use) -> str:
    return ("sparse({0}).T @ {1}" if use.params["transposed"] else "sparse({0}) @ {1}").format(*use.operands)


_product: Operation = operation(
    "sparse_matmul", _times, _by_entries, _by_dense,
    reads=("y", "x"), absorbs=_meets_only_zeros, batch=_as_more_columns, notation=_notation,
)  # fmt: skip


def _sparse_times(matrix: Sparse, x: Array, transposed: bool) -> Array:
    if matrix.ndim == 1:
        return _sparse_times(matrix.reshape(1, -1), x, False)[0].copy()
    matrix = snapshot(matrix)  # the backward pass needs the matrix as it is now
    return _product(wrap(matrix.data), x, pattern=matrix, transposed=transposed)


def matmul(a: Any, b: Any) -> Array:
    a, b = (each if is_sparse(each) else as_value(each) for each in (a, b))
    if not {a.ndim, b.ndim} <= {1, 2} or a.shape[-1] != b.shape[0]:
        raise ValueError(
            f"shapes {a.shape} and {b.shape} do not fit for a sparse `@`: each must have one axis or two, and the last "
            "axis of the first must be as long as the first axis of the second"
        )
    if is_sparse(a):
        return _sparse_times(a, b, transposed=False)
    if a.ndim == 1:
        return _sparse_times(b, a, transposed=True)
    return _sparse_times(b, a.T, transposed=True).T


def _has_a_matrix(*operands: Any) -> bool:
    """Of the older kind, such as `csr_matrix`, whose arithmetic is that of `np.matrix`."""
    return any(is_instance(each, "scipy.sparse", "spmatrix") for each in operands)


def _has_a_number(*operands: Any) -> bool:
    return any(each.ndim == 0 for each in operands)


def _of_constants(function: Function, a: Any, b: Any) -> Any:
    """What SciPy itself makes of them. It would not be an array, so no gradient can pass through it."""
    if node_of(a) or node_of(b):
        raise refusal("arithmetic, element by element,", a if is_sparse(a) else b)
    return function(read(a), read(b))


def _multiply(a: Any, b: Any) -> Any:
    if _has_a_number(a, b) or not _has_a_matrix(a, b):
        return _of_constants(operator.mul, a, b)
    if caller_now().called()[0] == np.multiply.__name__:  # which comes the same way as `*`, but is no matrix product
        raise refusal("`np.multiply`", a if is_sparse(a) else b)
    return matmul(a, b)


def _dense_sum(ufunc: np.ufunc, function: Function, a: Any, b: Any) -> Any:
    """Here SciPy's result is dense too."""
    if _has_a_matrix(a, b) or _has_a_number(a, b):
        return _of_constants(function, a, b)
    return ufunc(*[each.toarray() if is_sparse(each) else each for each in (a, b)])


BESIDE_SPARSE[np.matmul] = matmul
BESIDE_SPARSE[np.multiply] = _multiply
BESIDE_SPARSE[np.divide] = partial(_of_constants, operator.truediv)
BESIDE_SPARSE[np.add] = partial(_dense_sum, np.add, operator.add)
BESIDE_SPARSE[np.subtract] = partial(_dense_sum, np.subtract, operator.sub)
