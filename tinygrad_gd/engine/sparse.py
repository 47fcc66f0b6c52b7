"""How an operator between one of SciPy's sparse matrices and a Value comes to us. `ops/sparse.py` has the arithmetic.

They take no part in NumPy's dispatch. `A @ v` first calls `np.asanyarray(v)`, and gives `v` its turn only if that
returns a single object.
"""

import copy
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from .convert import is_instance
from .core import Array
from .errors import GradientError

BESIDE_SPARSE: dict[np.ufunc, Callable[[Any, Any], Any]] = {}
"""By the ufunc of an operator, what it does when one operand is sparse. `ops/` fills it."""

_ANSWERS = {"_matmul_dispatch": (), "dot": (1,)}
"""SciPy's methods that ask, and the shape of an array of objects that makes each go on to `v.__rmatmul__`."""

_ARRAYS_IN = {"csr": ("data", "indices", "indptr"), "csc": ("data", "indices", "indptr"), "coo": ("data", "row", "col")}
"""The formats that are kept, and the arrays that hold them. Any other becomes CSR."""

FOR_SPARSE = (
    "products such as `A @ w`, `w @ A` and `A.T @ w`, with any factor outside them: `s * (A @ w)` for `(s * A) @ w`, "
    "`A @ (d * w)` for `A.multiply(d) @ w` or `A @ diags(d) @ w`, and `d * (A @ w)` for `A.multiply(d[:, None]) @ w`. "
    "For a small matrix there is also `A.toarray() * d`"
)


def is_sparse(data: object) -> bool:
    return is_instance(data, "scipy.sparse", "sparray", "spmatrix")


def snapshot(matrix: Any) -> Any:
    """A copy that no one can change. That of a snapshot, or of its transpose, costs nothing."""
    if matrix.format not in _ARRAYS_IN:
        matrix = matrix.tocsr()
    twin = copy.copy(matrix)
    for name in _ARRAYS_IN[matrix.format]:
        setattr(twin, name, _immutable(getattr(matrix, name)))
    return twin


def is_immutable(array: Array) -> bool:
    owner = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return type(owner) is bytes


def _immutable(array: Array) -> Array:
    return array if is_immutable(array) else np.frombuffer(array.tobytes(), array.dtype)


def answer_to_sparse(caller: FrameType) -> Array:
    """What `__array__` must return if `caller` is a sparse product that asks what a Value is, and otherwise None."""
    shape = _ANSWERS.get(caller.f_code.co_name)
    if shape is None or not is_sparse(caller.f_locals.get("self")):
        return None
    return np.empty(shape, object)


def beside_sparse(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    if ufunc not in BESIDE_SPARSE:
        raise refusal(f"`{ufunc.__name__}`", next(filter(is_sparse, inputs)))
    return BESIDE_SPARSE[ufunc](*inputs)


def refusal(action: str, matrix: Any) -> GradientError:
    kind = type(matrix).__name__
    return GradientError(f"{action} of a Value and a sparse `{kind}` is not supported. Use {FOR_SPARSE}")
