"""The labels of pandas objects: when they line up, and what they select. pandas itself answers the second."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .convert import is_instance, is_pandas
from .core import Array
from .errors import GradientError


class Labels(NamedTuple):
    """An index for each axis of a pandas object. A polars column goes by position, and has none."""

    axes: tuple[Any, ...]

    def kind(self) -> Any:
        """The class of the object."""
        library = sys.modules["pandas" if self.axes else "polars"]
        return library.DataFrame if len(self.axes) == 2 else library.Series

    def around(self, array: Array) -> Any:
        """The object itself, with these numbers."""
        return self.kind()(array, *self.axes)

    def fit(self, shape: tuple[int, ...]) -> bool:
        return shape == tuple(map(len, self.axes)) if self.axes else len(shape) == 1


def own_labels(data: Any) -> Labels | None:
    if is_pandas(data):
        return Labels(tuple(data.axes))
    return Labels(()) if is_instance(data, "polars", "Series") else None


def numbered(length: int) -> Any:
    """The labels that pandas gives an axis by default."""
    return sys.modules["pandas"].RangeIndex(length)


def check_aligned(one: Any, other: Any) -> None:
    """Refuse two axes that pandas would not pair by position."""
    if one is other or one.equals(other):
        return
    reordered = len(one) == len(other) and one.isin(other).all()
    what = "the same labels in different orders" if reordered else "different labels"
    raise GradientError(
        f"two arrays hold {what} ([{_first_few(one)}] and [{_first_few(other)}]). pandas would pair them "
        "by label, which a Value cannot follow: line them up first, as in `b = b.reindex(a.index)` or "
        "`a, b = a.align(b, join='inner')`, or pass `b.to_numpy()` to go by position"
    )


def _first_few(index: Any) -> str:
    return ", ".join(map(str, index[:3])) + (", ..." if len(index) > 3 else "")


def elementwise_labels(given: list[Labels]) -> Labels:
    """pandas pairs axes as broadcasting does, from the last: a Series goes with a table's columns."""
    widest = max(given, key=lambda labels: len(labels.axes))
    for labels in given:
        for one, other in zip(widest.axes[::-1], labels.axes[::-1], strict=False):
            check_aligned(one, other)
    return widest


def product_labels(left: Labels | None, right: Labels | None, shape: tuple[int, ...]) -> Labels | None:
    """The labels of `left @ right`, which has this shape."""
    first, second = (side.axes if side else () for side in (left, right))
    if first and second:
        check_aligned(first[-1], second[0])
    rows, columns = first[:-1], second[1:]
    if not rows and not columns:
        return None
    if len(shape) == 2:
        return Labels((rows[0] if rows else numbered(shape[0]), columns[0] if columns else numbered(shape[1])))
    return Labels(rows or columns)


def selected(labels: Labels, select: Callable[[Any], Any]) -> tuple[Any, Labels | None]:
    """The NumPy index of what `select` takes from the pandas object, and the labels of that part."""
    shape = tuple(map(len, labels.axes))
    part = select(labels.around(np.arange(np.prod(shape)).reshape(shape)))
    places = np.asarray(part)
    if places.dtype.kind != "i":
        raise GradientError("pandas would fill this selection with NaN, which a Value cannot follow: use `np.where`")
    index = np.unravel_index(places, shape) if places.size else (places,) * len(shape)
    return index, own_labels(part)
