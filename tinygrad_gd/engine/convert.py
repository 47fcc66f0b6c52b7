"""Turning what users pass into arrays, and refusing what would be misread."""

from typing import Any

import numpy as np

from .errors import GradientError
from .op import Array

Labels = dict[tuple[int, int], Any]
"""The pandas indexes that went into a value, under a key that ignores their order."""


def is_pandas(data: object) -> bool:
    return hasattr(type(data), "__pandas_priority__") and hasattr(data, "to_numpy")


def as_array(data: Any) -> Array:
    """`data` as an array of booleans, integers or floats. It may share memory with `data`."""
    if type(data) is not np.ndarray:
        if hasattr(data, "filled") and np.ma.is_masked(data):
            raise TypeError("a masked array would lose its mask: pass `array.filled(np.nan)` or `array.compressed()`")
        try:
            array = np.asarray(data)
        except ValueError as error:
            if "inhomogeneous" not in str(error):
                raise
            raise ValueError("the list is ragged: its rows must all have the same length") from None
        # A table with nullable or mixed columns comes as objects, with a marker of its own for a missing cell.
        data = data.to_numpy(object, na_value=np.nan) if array.dtype == object and is_pandas(data) else array
    if data.dtype.kind in "fiub":
        return data
    if data.dtype.kind == "c":
        raise TypeError("complex numbers are not supported: pass the real and imaginary parts separately")
    for item in data.flat:
        if isinstance(item, str | bytes):
            raise TypeError(f"expected numbers, got the text {str(item)[:40]!r}: convert it or leave it out")
        if data.dtype != object or not hasattr(item, "__float__"):
            raise TypeError(f"expected numbers, got {type(item).__name__}")
    return data.astype(float)


def float_type(data: Array) -> Any:
    """float32 stays float32; everything else is worked in float64."""
    return np.float32 if data.dtype == np.float32 else np.float64


def owned_copy(data: Any, keep_integers: bool = False) -> Array:
    """A private copy of `data`, as floats. A scalar comes as a NumPy scalar, which is fast and cannot change."""
    if type(data) is float or type(data) is np.float64:
        return np.float64(data)
    array = as_array(data)
    array = array.astype(array.dtype if keep_integers and array.dtype.kind != "f" else float_type(array), order="C")
    return array if array.ndim else array[()]


def labels_of(data: Any) -> Labels | None:
    """The labels of a pandas table or column; None for anything else."""
    if not is_pandas(data):
        return None
    return {(len(index), _digest(index)): index for index in reversed(getattr(data, "axes", ()))}


def _digest(index: Any) -> int:
    if index.dtype.kind != "i":
        return hash(frozenset(index))
    numbers = np.asarray(index, dtype=np.int64)  # much faster than hashing Python objects
    return int(numbers @ (numbers ^ 0x5DEECE66D))


def merge_labels(first: Labels | None, second: Labels | None) -> Labels | None:
    """The labels of both, unless pandas would have reordered one of them to match the other."""
    if first is None or second is None or first is second:
        return first or second
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if one is not other and not one.equals(other) and one.isin(other).all():
            raise GradientError(
                f"two pandas objects hold the same labels in different orders ({list(one[:4])} and {list(other[:4])} "
                "at the start). pandas would align them, but they are read by position here: align them first, as in "
                "`b = b.reindex(a.index)`, or pass `b.to_numpy()` to go by position"
            )
    return {**first, **second}
