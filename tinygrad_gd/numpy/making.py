"""The functions that make a plain array whatever they are given. These make a Value when one may be needed."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.dispatch import dispatch
from ..engine.mode import is_tracing
from ..engine.value import Value, as_value
from ..ops.creation import to_fill
from ..ops.shapes import rearranged
from .lists import Function, in_play, joined


def _converting(function: Function) -> Function:
    def convert(*args: Any, **options: Any) -> Array:
        if not in_play(args[0] if args else list(options.values())):
            return function(*args, **options)
        if np.dtype(args[1] if args[1:] else options.get("dtype")) == object:
            return function(*args, **options)
        options.pop("like", None)
        return dispatch(function, args, options)

    return convert


def _copying(function: Function, copies: bool = True) -> Function:
    """`state = np.array([1.0, 0.0])` is updated in place as often as an array of zeros is."""

    def make(*args: Any, **options: Any) -> Array:
        made = function(*args, **options)
        is_from_a_list = bool(args) and type(args[0]) in (list, tuple)
        is_new = is_from_a_list or options.get("copy", copies) is True
        return to_fill(made) if is_new and is_tracing() else made

    return make


def _blank(function: Function) -> Function:
    """Only a Value can be given a Value to hold, and a plain array cannot turn into one later."""

    def make(*args: Any, **options: Any) -> Array:
        has_a_fill = function is np.full and in_play([args, *options.values()])
        if "like" not in options and (has_a_fill or is_tracing()):
            return dispatch(function, args, options)
        return function(*args, **options)

    return make


def _blank_like(function: Function) -> Function:
    def make(*args: Any, **options: Any) -> Array:
        if not is_tracing() and not in_play([args, *options.values()]):
            return function(*args, **options)
        model = joined(args[0] if args else options.pop("prototype" if function is np.empty_like else "a"))
        if in_play([model, args[1:], *options.values()]):
            return function(as_value(model), *args[1:], **options)
        return to_fill((np.zeros_like if function is np.empty_like else function)(model, *args[1:], **options))

    return make


def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1, **options: Any) -> Array:
    if not is_tracing():
        return np.fromiter(iter, dtype, count, **options)
    items = list(islice(iter, count if count >= 0 else None))
    if not in_play(items) or len(items) < count:
        return np.fromiter(items, dtype, count, **options)
    return as_value(items).astype(np.dtype(dtype).base)


def isscalar(element: Any) -> bool:
    """A Value with no axes stands for a number."""
    return not element.shape if isinstance(element, Value) else np.isscalar(element)


# Those that call a function of the user's, which may close over a parameter


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Array:
    if is_tracing() or in_play([x, funclist, args, *options.values()]):
        x = as_value(x)
    return np.piecewise(x, condlist, funclist, *args, **options)


def apply_along_axis(func1d: Function, axis: int, arr: Any, *args: Any, **options: Any) -> Array:
    if is_tracing() or in_play([arr, args, *options.values()]):
        arr = as_value(arr)
    return np.apply_along_axis(func1d, axis, arr, *args, **options)


class vectorize(np.vectorize):
    """`numpy.vectorize`. It makes the same calls, and keeps the Values that they give."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        is_followed = is_tracing() or in_play([args, *options.values()])
        if not is_followed or self.signature or not callable(self.pyfunc):
            return super().__call__(*args, **options)
        given = [item if key in self.excluded else _boxed(item) for key, item in [*enumerate(args), *options.items()]]
        results: list[Any] = []

        def run(*args: Any, **options: Any) -> int:
            results.append(self.pyfunc(*args, **options))
            return len(results) - 1

        numbered = np.vectorize(run, [int], excluded=self.excluded)
        order = numbered(*given[: len(args)], **dict(zip(options, given[len(args) :], strict=True)))
        if not results or not isinstance(results[0], tuple):
            return self._collected(results, order, 0)
        return tuple(self._collected(column, order, k) for k, column in enumerate(zip(*results, strict=True)))

    def _collected(self, results: Any, order: Array, output: int) -> Array:
        """As in NumPy, the first result sets the dtype."""
        dtype = self.otypes[output] if self.otypes else np.result_type(as_value(results[0]))
        if not in_play(results):
            return np.array(results, dtype)[order]
        collected = as_value(results)
        if not np.can_cast(collected.dtype, dtype, "same_kind"):
            raise TypeError(f"NumPy would cut these results down to {np.dtype(dtype)}: pass `otypes=[float]`")
        return collected.astype(dtype)[order]


def _boxed(item: Any) -> Any:
    """An array of objects, each of which is an element of `item`."""
    item = joined(item)
    if not isinstance(item, Value):
        return item
    boxes = np.fromiter(item.ravel(), object, item.size)
    return boxes.reshape(item.shape)


class Concatenator:
    """`r_` or `c_`."""

    def __init__(self, numpys: Any) -> None:
        self.numpys = numpys

    def __getitem__(self, key: Any) -> Array:
        items = list(key) if type(key) is tuple else [key]
        ranges = [[item.start, item.stop, item.step] for item in items if type(item) is slice]
        if not in_play([items, ranges]):
            return self.numpys[key]
        directive = items[:1] if isinstance(items[0], str) else []
        parts = [_range(item) if type(item) is slice else item for item in items[len(directive) :]]
        return rearranged(lambda *places: self.numpys[(*directive, *places)], *parts)


def _range(span: slice) -> Array:
    if isinstance(span.step, complex):
        return np.linspace(0 if span.start is None else span.start, span.stop, int(abs(span.step)))
    return np.r_[span]


MAKERS: dict[str, Any] = {
    "r_": Concatenator(np.r_), "c_": Concatenator(np.c_),
    "isscalar": isscalar, "fromiter": fromiter,
    "piecewise": piecewise, "apply_along_axis": apply_along_axis, "vectorize": vectorize,
}  # fmt: skip
for _wrap, _names in [
    (_converting, "array asarray asanyarray ascontiguousarray asfortranarray"),
    (_blank, "zeros ones empty full eye identity"),
    (_blank_like, "zeros_like ones_like empty_like full_like"),
]:
    MAKERS |= {name: _wrap(getattr(np, name)) for name in _names.split()}
MAKERS["array"] = _copying(MAKERS["array"])
MAKERS["asarray"] = _copying(MAKERS["asarray"], copies=False)
MAKERS["copy"] = _copying(lambda a, *args, **options: np.copy(joined(a), *args, **options))
