"""Turning what users pass into arrays, and refusing what would be misread.

Another library's type is known by its identity. No library is imported for that: if it is not loaded, no one has made
an object of its types.
"""

import sys
from numbers import Complex, Real
from typing import Any

import numpy as np

from .complex_numbers import is_complex, is_inexact
from .core import Array, Variable
from .errors import GradientError

_PROTOCOLS = ("__array_ufunc__", "__array_function__", "__array_priority__", "__array_wrap__")
"""By any of these a type gives NumPy's functions and operators a meaning of its own."""

_SINGLE = frozenset({np.dtype(np.float32), np.dtype(np.complex64)})

_ADVICE = {
    ("numpy", "matrix"): "its `*` is a matrix product. Use `np.asarray(matrix)`, and `@` for that product",
    ("scipy.sparse", "spmatrix"): "write its products with `@`, or use `.toarray()`",
    ("scipy.sparse", "sparray"): "write its products with `@`, or use `.toarray()`",
}


def is_instance(data: object, module: str, *names: str) -> bool:
    """`isinstance` for the classes of these names in `module`, if that is loaded."""
    library = sys.modules.get(module)
    return library is not None and any(isinstance(data, getattr(library, name, ())) for name in names)


def is_pandas(data: object) -> bool:
    """Whether `data` is a Series or a DataFrame."""
    return is_instance(data, "pandas", "Series", "DataFrame")


def is_xarray(data: object) -> bool:
    """xarray's arithmetic keeps a Value inside its own arrays. NumPy's other functions read them by position."""
    return is_instance(data, "xarray", "DataArray", "Variable")


def is_column_or_table(data: object) -> bool:
    return is_pandas(data) or is_instance(data, "polars", "Series")


def has_own_meaning(data: object) -> bool:
    """Whether `data` is an array of a type whose arithmetic may not be NumPy's, and which we do not know."""
    kind = type(data)
    if kind in (np.ndarray, np.memmap) or isinstance(data, np.generic):
        return False
    if not any(hasattr(kind, name) for name in _PROTOCOLS):
        return False
    if is_instance(data, "numpy.ma", "MaskedArray"):  # whose masked cells `as_array` refuses
        return has_own_meaning(np.ma.getdata(data))  # type: ignore[call-overload]
    known = is_column_or_table(data) or is_instance(data, "pandas", "Index") or is_instance(data, "dask.array", "Array")
    return not (known or is_instance(data, "pandas.api.extensions", "ExtensionArray"))


def as_operand(data: Any) -> Array:
    """`as_array`, for what the user did not ask us to convert, and which must therefore mean the same as an array."""
    if not is_xarray(data):
        refuse_own_meaning(data)
    return as_array(data)


def refuse_own_meaning(data: Any) -> None:
    if has_own_meaning(data):
        kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
        advice = [advice for place, advice in _ADVICE.items() if is_instance(data, *place)]
        advice.append("to work by position, as NumPy does, convert it with `np.asarray`")
        raise GradientError(f"a `{kind}` has arithmetic of its own, which a Value cannot follow: {advice[0]}")


def as_array(data: Any) -> Array:
    """`data` as an array of booleans, integers, floats or complex numbers. It may share memory with `data`."""
    if type(data) is not np.ndarray:
        data = _plain_array(data)
    if data.dtype.kind in "fiubc":
        return data
    for item in data.flat:
        if isinstance(item, str | bytes):
            raise TypeError(f"expected numbers, got the text {str(item)[:40]!r}: convert it or leave it out")
        if data.dtype != object or not _is_number(item):
            raise TypeError(f"expected numbers, got {type(item).__name__}")
    return data.astype(complex if any(map(_is_imaginary, data.flat)) else float)


def _is_number(item: Any) -> bool:
    """Having a `__float__` is not enough: that may drop a unit or an uncertainty."""
    return isinstance(item, Complex | np.bool | Variable) or is_instance(item, "decimal", "Decimal")


def _is_imaginary(item: Any) -> bool:
    return is_complex(item) or (isinstance(item, Complex) and not isinstance(item, Real))


def _plain_array(data: Any) -> Array:
    if _has_hidden_cells(data):
        raise GradientError(
            f"a {type(data).__name__} with masked or missing cells would lose its mask: leave those cells out, as "
            "`array.compressed()` does, or fill them with NaN and use `np.nansum` and its like"
        )
    try:
        array = np.asarray(data)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError("the list is ragged: its rows must all have the same length") from None
    # A table with nullable or mixed columns comes as objects, with a marker of its own for a missing cell.
    return data.to_numpy(object, na_value=np.nan) if array.dtype == object and is_pandas(data) else array


def _has_hidden_cells(data: Any) -> bool:
    """Whether `data` has cells that its own sums and means would skip, and NumPy's would not."""
    if is_instance(data, "numpy.ma", "MaskedArray"):
        return bool(np.ma.is_masked(data))
    if is_instance(data, "polars", "Series"):
        return bool(data.null_count())
    return is_instance(data, "pandas.api.extensions", "ExtensionArray") and bool(data.isna().any())


def owned_copy(array: Array, keep_integers: bool = False) -> Array:
    """A private copy, in double precision unless it is in single. A scalar comes as NumPy's, which cannot change."""
    keeps_type = array.dtype in _SINGLE or (keep_integers and not is_inexact(array))
    double = np.complex128 if array.dtype.kind == "c" else np.float64
    array = array.astype(array.dtype if keeps_type else double, order="C")
    return array if array.ndim else array[()]
