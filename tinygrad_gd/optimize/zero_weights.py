"""Leaving out of a plain call the terms that the data multiplies by zero, for a log loss that runs by differences."""

from typing import Any

import numpy as np

from ..engine.core import Array


class Dependent(np.ndarray[Any, Any]):
    """An array that was computed from the parameters. Times a plain zero it is zero, even where it is infinite."""

    __array_priority__ = 1  # so that `X.dot(w)` is one too

    def __getitem__(self, index: Any) -> Any:
        return dependent(super().__getitem__(index))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_ordinary, options["out"]))
        if method == "__call__" and ufunc is np.matmul and not options:
            return dependent(_dot(*inputs))
        if method == "__call__" and ufunc is np.multiply:
            return dependent(ufunc(*_zeroed(*inputs), **options))
        return dependent(getattr(ufunc, method)(*map(_ordinary, inputs), **options))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.dot and max(map(np.ndim, args)) <= 2 and min(map(np.ndim, args)):
            return dependent(_dot(*args))
        return super().__array_function__(function, types, args, options)


def dependent(item: Any) -> Any:
    is_floats = isinstance(item, np.ndarray | np.generic) and item.dtype.kind == "f"
    return np.asarray(item).view(Dependent) if is_floats else item


def _ordinary(item: Any) -> Any:
    return item.view(np.ndarray) if isinstance(item, Dependent) else item


def _zeroed(a: Array, b: Array) -> tuple[Array, Array]:
    """Two factors, of which a dependent one is zero wherever a plain one is."""
    if not isinstance(a, Dependent):
        return a, np.where(np.equal(a, 0), 0, _ordinary(b))
    if not isinstance(b, Dependent):
        return np.where(np.equal(b, 0), 0, _ordinary(a)), b
    return _ordinary(a), _ordinary(b)


def _dot(a: Array, b: Array) -> Array:
    result = np.matmul(_ordinary(a), _ordinary(b))
    if np.size(result) != 1 or not np.isnan(result):
        return result
    return np.reshape(np.sum(np.ravel(a) * np.ravel(b)), np.shape(result))
