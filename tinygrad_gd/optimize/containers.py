"""The labelled arrays of pandas, polars, xarray and Dask, and SciPy's sparse matrices: knowing them, pairing their
rows, and making them again.

None of these libraries is imported here. An object can only be theirs if its user has imported them.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine.convert import is_instance, is_pandas
from ..engine.core import Array
from ..engine.labels import Labels, numbered
from ..engine.mode import MODE
from ..engine.sparse import is_sparse, snapshot


def is_dask_table(item: Any) -> bool:
    return is_instance(item, "dask.dataframe", "Series", "DataFrame")


def is_dask(item: Any) -> bool:
    return is_instance(item, "dask.array", "Array") or is_dask_table(item)


def column_names(item: Any) -> list[Any] | None:
    """The names in a table of named columns, and None for anything else."""
    if any(is_instance(item, module, "DataFrame") for module in ("pandas", "polars", "dask.dataframe")):
        return list(item.columns)
    if is_instance(item, "xarray", "Dataset"):
        return list(item.variables)
    return None


def numbers_in(item: Any) -> Any:
    """The array inside an xarray or polars object, and anything else as it is."""
    if is_instance(item, "xarray", "DataArray"):
        return item.data
    if is_instance(item, "polars", "Series", "DataFrame"):
        return item.to_numpy()
    return item


class PandasLabels:
    """Puts an array into a Series or DataFrame like `table`. Fewer rows than it had are numbered afresh."""

    def __init__(self, table: Any) -> None:
        self.index, *self.columns = table.axes
        self.name = table.name if table.ndim == 1 else None

    def labels(self, rows: int) -> Labels:
        return Labels((self.index if rows == len(self.index) else numbered(rows), *self.columns))

    def __call__(self, array: Array) -> Any:
        table = self.labels(len(array)).around(array)
        return table.rename(self.name) if array.ndim == 1 else table


class Coded(ABC):
    """What no Value can hold. It has an integer for each row in `codes`, which are cut by rows as numbers are."""

    codes: Array
    in_batches: str
    """Why a function of batches cannot return it, where a code would mean something else in each batch."""

    @abstractmethod
    def __call__(self, array: Array) -> Any:
        """The user's kind of object, with the rows that have these codes."""


class SparseRows(Coded):
    """A sparse matrix, whose codes are its row numbers."""

    in_batches = "is a sparse matrix: join the batches with `scipy.sparse.vstack`, and pass a dict as data"

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"a sparse array in data must have rows and columns, but one has shape {matrix.shape}")
        self.whole, self.by_rows = _canonical(matrix), None
        self.codes = np.arange(matrix.shape[0])

    def __call__(self, array: Array) -> Any:
        if np.array_equal(array, self.codes):
            return copy.copy(self.whole)
        if tape := MODE.get().tape:  # a recording would hold for these rows alone
            tape.spoil("it cuts a sparse matrix by rows")
        if self.by_rows is None:
            self.by_rows = self.whole.tocsr()
        return self.by_rows[array].asformat(self.whole.format)


def _canonical(matrix: Any) -> Any:
    """A snapshot in the form that some of SciPy's methods would otherwise try to give it in place."""
    matrix = snapshot(matrix)
    if matrix.format == "coo" or matrix.has_canonical_format:  # COO's order may pair its entries with other data
        return matrix
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return snapshot(matrix)


class PandasCodes(PandasLabels, Coded):
    """A Series of text, categories or dates."""

    in_batches = "does not hold numbers: give each value a code"

    def __init__(self, column: Any) -> None:
        super().__init__(column)
        self.codes, self.distinct = column.array.factorize(use_na_sentinel=False)

    def __call__(self, array: Array) -> Any:
        return self.labels(len(array)).around(self.distinct.take(array)).rename(self.name)


def _holds_numbers(column: Any) -> bool:
    if column.dtype == object:
        return not any(isinstance(cell, str) for cell in column)
    return bool(column.dtype.kind in "biufc")


class PolarsNames:
    """Puts an array into a polars Series or DataFrame like `table`."""

    def __init__(self, table: Any) -> None:
        self.kind, self.has_nulls = type(table), np.any(np.asarray(table.null_count()))
        self.names = table.name if len(table.shape) == 1 else table.columns

    def __call__(self, array: Array) -> Any:
        table = self.kind(self.names, array) if array.ndim == 1 else self.kind(array, self.names, orient="row")
        return table.fill_nan(None) if self.has_nulls else table


class XarrayDims:
    """Puts an array into a DataArray like `like`. Fewer rows than it had lose their coordinates."""

    def __init__(self, like: Any) -> None:
        self.kind, self.dims, self.shape, self.coords = type(like), like.dims, like.shape, dict(like.coords)

    def __call__(self, array: Array) -> Any:
        coords = self.coords
        if array.shape != self.shape:
            coords = {name: each for name, each in coords.items() if self.dims[0] not in each.dims}
        return self.kind(array, coords, self.dims)


class ComplexPairs:
    """A complex parameter is searched as its two real parts, which lie along one more axis at the end."""

    def __init__(self, inner: "Container") -> None:
        self.inner = inner

    @staticmethod
    def parts(z: Array) -> Array:
        return np.stack([np.real(z), np.imag(z)], -1)

    @staticmethod
    def joined(parts: Array) -> Array:
        return parts[..., 0] + 1j * parts[..., 1]

    def __call__(self, array: Array) -> Any:
        return contained(self.joined(array), self.inner)


Container = Coded | ComplexPairs | PandasLabels | PolarsNames | XarrayDims | None


def container_of(item: Any) -> Container:
    """What turns an array back into the user's kind of object. None if that is an array already."""
    if is_pandas(item):
        return PandasLabels(item) if item.ndim == 2 or _holds_numbers(item) else PandasCodes(item)
    if is_dask_table(item):
        return PandasLabels(item.head(0))
    if is_instance(item, "polars", "Series", "DataFrame"):
        return PolarsNames(item)
    if is_instance(item, "xarray", "DataArray"):
        return XarrayDims(item)
    if is_sparse(item):
        return SparseRows(item)
    return None


def contained(array: Array, container: Container) -> Any:
    return array if container is None else container(array)


def labels_in(container: Container, shape: tuple[int, ...]) -> Labels | None:
    """What gives a Value of this shape the meaning of `container`, where a Value can have it."""
    if isinstance(container, PandasLabels):
        return container.labels(shape[0])
    return Labels(()) if isinstance(container, PolarsNames) else None


def in_order_of(item: Any, container: Container) -> Any:
    """A pandas object that stands for the one in `container`, with its labels in that one's order."""
    if is_pandas(item) and isinstance(container, PandasLabels):
        return (
            item.reindex(container.index)
            if item.ndim == 1
            else item.reindex(container.index, columns=container.columns[0])
        )
    return item


def _row_labels(entry: Any) -> Any:
    if is_pandas(entry):
        return entry.index
    if is_dask_table(entry):
        return entry.index.compute()
    if is_instance(entry, "xarray", "DataArray") and entry.ndim:
        return entry.indexes.get(entry.dims[0])
    return None


def mispairing(data: Mapping[str, Any]) -> str:
    """Why the k-th rows of the entries of `data` do not belong together, or nothing if they do."""
    dims = {name: entry.dims for name, entry in data.items() if is_instance(entry, "xarray", "DataArray")}
    dims = {name: each for name, each in dims.items() if each}
    if len({each[0] for each in dims.values()}) > 1:
        found = ", ".join(f"{name} has {each}" for name, each in dims.items())
        return f"the arrays in data do not share their first dimension ({found}): use `xarray.broadcast` on them"
    labels = {name: _row_labels(entry) for name, entry in data.items()}
    names = [name for name in labels if labels[name] is not None]
    for name in names[1:]:
        if not labels[name].equals(labels[names[0]]):
            return (
                f"the rows of data[{names[0]!r}] and data[{name!r}] have different labels, or the same in different "
                "orders: align them first, or pass plain arrays to pair them by position"
            )
    return ""
