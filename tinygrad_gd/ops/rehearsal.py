"""Asking NumPy what a call means. Its rules for dtypes and for odd arguments are many, and change between versions."""

from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import read
from .define import Function


def rehearse(function: Function, a: Array, /, *settings: Any, **options: Any) -> Array:
    """NumPy's `function` on at most one element like those of `a`. It raises what NumPy would, and shows the dtype."""
    stand_in = np.ones([min(length, 1) for length in a.shape], a.dtype)
    return with_plain(function, stand_in, *settings, **options)


def with_plain(function: Function, /, *args: Any, **options: Any) -> Any:
    """`function` of the numbers in any Values. For arguments that have no gradient, such as counts and positions."""
    return function(*plain(args), **{name: plain(option) for name, option in options.items()})


def plain(item: Any) -> Any:
    return type(item)(map(plain, item)) if type(item) in (list, tuple) else read(item)


def in_dtype(x: Array, dtype: Any) -> Array:
    """`x.astype(dtype)`, with no node if that changes nothing."""
    return x if x.dtype == dtype else x.astype(dtype)


def common_dtype(*operands: Array) -> np.dtype[Any]:
    """The dtype that NumPy promotes all these to at once. Two at a time can give another. Python's numbers adapt."""
    return np.result_type(*[getattr(operand, "dtype", operand) for operand in operands])


def no_out(out: Any) -> None:
    if out is not None:
        raise NotImplementedError("out=")
