"""Where the rows come from: memory, a file, Dask, or a function that returns batches."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..engine.convert import is_instance
from ..engine.value import Value, as_value, constant, data_of
from .containers import (
    Coded,
    Container,
    column_names,
    container_of,
    is_dask,
    is_dask_table,
    mispairing,
    numbers_in,
)

Columns = tuple[Value, ...]
"""The entries of `data`, or the same rows of each, as constants."""
Task = Callable[[Columns], Any]

SAMPLE_ROWS = 2048
"""Enough rows to show a loss's curvature, and few enough to cost little."""
PILE_BYTES = 2**22
"""How much of a file is read and shuffled at a time."""
BLOCKS_IN_A_PILE = 64
"""Many, so that each pile has rows from all over a file that is sorted."""


def cut(columns: Iterable[Any], rows: Any) -> tuple[Any, ...]:
    """These rows of each array. A single number belongs to every row."""
    return tuple([column[rows] if column.shape else column for column in columns])


def joined(parts: list[Columns]) -> Columns:
    return tuple(np.concatenate(same) if same[0].shape else same[0] for same in zip(*parts, strict=True))  # type: ignore[misc]


def row_count(columns: Iterable[Any]) -> int:
    return next((len(column) for column in columns if column.shape), 0)


def _constants(entries: Iterable[Any]) -> Columns:
    return tuple(map(constant, entries))


def named_columns(data: Any, loss: Callable[..., Any], start: Any) -> Any:
    """Of a table, the columns that the loss has arguments for. Any other `data` is returned as it is."""
    columns = column_names(data)
    if columns is None:
        return data
    arguments = list(inspect.signature(loss).parameters.values())
    taken = set(start) if isinstance(start, Mapping) else {each.name for each in arguments[:1]}
    taken |= set(loss.keywords) if isinstance(loss, partial) else set()
    wanted = [each for each in arguments if each.name not in taken]
    names = []
    for argument in wanted:
        if argument.kind is argument.VAR_KEYWORD:
            names += [name for name in columns if isinstance(name, str) and name not in taken]
        elif argument.name in columns:
            names.append(argument.name)
        elif argument.default is argument.empty and argument.kind is not argument.VAR_POSITIONAL:
            raise ValueError(
                f"the loss takes `{argument.name}`, which is neither in start nor a column of data: the columns are "
                + ", ".join(map(str, columns[:20]))
            )
    return {name: data[name] for name in names}


def source(data: Any, select: Callable[[Any], Any]) -> "Table":
    """The kind of table that suits `data`. `select` picks the columns from a frame."""
    data = select(data)
    if callable(data):
        return Batches(lambda: map(select, data()))
    entries = list(map(numbers_in, data.values())) if isinstance(data, Mapping) else []
    if any(map(is_dask, entries)):
        return Chunks(data)
    in_a_file = any(isinstance(entry, np.memmap) and entry.nbytes > PILE_BYTES for entry in entries)
    return Blocks(data) if in_a_file else Table(data)


class Table:
    """Data in memory."""

    in_memory = True
    pile_rows = SAMPLE_ROWS

    def __init__(self, data: Any) -> None:
        if not isinstance(data, Mapping) or not all(isinstance(name, str) for name in data):
            raise TypeError(
                "data must be a dict from the loss's argument names to arrays, as in `{'X': X, 'y': y}`, a DataFrame, "
                f"or a function that returns such batches, but got {type(data).__name__}"
            )
        self.names = tuple(data)
        self.containers: dict[str, Container] = {name: container_of(entry) for name, entry in data.items()}
        self.mispairing = mispairing(data)
        if self.mispairing and any(is_instance(entry, "xarray", "DataArray") for entry in data.values()):
            raise ValueError(self.mispairing)  # only pandas' labels go with a Value through the loss
        self.columns = tuple(self._entry(name, numbers_in(entry)) for name, entry in data.items())
        self.rows = row_count(self.columns)

    def _entry(self, name: str, entry: Any) -> Any:
        if isinstance(container := self.containers[name], Coded):
            entry = container.codes
        if isinstance(entry, np.matrix):
            raise TypeError(f"data[{name!r}] is an `np.matrix`, whose `*` is not an array's: pass `np.asarray` of it")
        try:
            column = as_value(constant(entry))
        except (TypeError, ValueError) as error:
            raise type(error)(f"in data[{name!r}]: {error}") from None
        if column.shape and not len(column):
            raise ValueError(f"data[{name!r}] has no rows")
        return column

    def row_counts(self) -> dict[str, int]:
        return {name: len(column) for name, column in zip(self.names, self.columns, strict=True) if column.shape}

    def check_rows(self) -> None:
        """Refuse data that cannot be cut by rows."""
        if len(set(self.row_counts().values())) > 1:
            counts = ", ".join(f"{name} has {count}" for name, count in self.row_counts().items())
            raise ValueError(
                f"the arrays in data are cut by rows, so each needs the same number of rows, but {counts}. "
                "Let the loss close over an array that is not one of rows"
            )
        if self.mispairing:
            raise ValueError(self.mispairing)
        if not self.rows:
            raise ValueError("data has no rows: pass arrays with one row for each example, as in `{'X': X, 'y': y}`")

    def batch_size(self, wanted: int) -> int:
        return min(wanted, self.rows)

    def parts(self) -> Iterator[Columns]:
        """All the rows, in order, in parts that fit in memory."""
        yield self.columns

    def map(self, task: Task) -> Iterable[Any]:
        """The result of `task` for each part."""
        return map(task, self.parts())

    def read(self, rows: Any) -> Columns:
        return _constants(cut(self.columns, rows))

    @cached_property
    def sample(self) -> Columns:
        """Rows from all over the data, the same ones in every run."""
        count = min(self.rows, SAMPLE_ROWS, max(self.pile_rows, 16))
        return self.read(np.sort(np.random.default_rng(0).choice(self.rows, count, replace=False)))

    def piles(self, rng: Any, batch_size: int) -> Iterator[Columns]:
        """One epoch's rows, in parts that are shuffled one at a time. Only the last may end in a short batch."""
        return self.parts()

    def batches(self, rng: Any, batch_size: int) -> Iterator[tuple[Columns, Any]]:
        """One epoch, as piles of rows, each with a matrix that holds the positions of one batch in each row."""
        for pile in self.piles(rng, batch_size):
            order = rng.permutation(row_count(pile))
            whole = len(order) - len(order) % batch_size
            if whole:
                yield pile, order[:whole].reshape(-1, batch_size)
            if whole < len(order):
                yield pile, order[None, whole:]


class Blocks(Table):
    """Data in a file, read in blocks of adjacent rows."""

    in_memory = False

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.check_rows()
        row_bytes = sum(column.dtype.itemsize * math.prod(column.shape[1:]) for column in self.columns)
        self.pile_rows = max(PILE_BYTES // row_bytes, 1)

    def _entry(self, name: str, entry: Any) -> Any:
        stays_in_place = type(entry) in (np.ndarray, np.memmap) and entry.ndim
        return entry if stays_in_place else super()._entry(name, entry)

    def parts(self) -> Iterator[Columns]:
        return (self.read(slice(first, first + self.pile_rows)) for first in range(0, self.rows, self.pile_rows))

    def shuffled_blocks(self, rng: Any) -> Iterator[Columns]:
        size = max(self.pile_rows // BLOCKS_IN_A_PILE, 1)
        return (self.read(slice(k * size, (k + 1) * size)) for k in rng.permutation(math.ceil(self.rows / size)))

    def piles(self, rng: Any, batch_size: int) -> Iterator[Columns]:
        size = math.ceil(self.pile_rows / batch_size) * batch_size
        waiting, count = [], 0
        for block in self.shuffled_blocks(rng):
            waiting.append(block)
            count += row_count(block)
            while count >= size:
                rows = joined(waiting) if len(waiting) > 1 else waiting[0]
                waiting, count = [cut(rows, slice(size, None))], count - size
                yield cut(rows, slice(size))
        if count:
            yield joined(waiting)


class Chunks(Blocks):
    """Dask arrays, and whatever else is in the data, cut alike."""

    def __init__(self, data: Any) -> None:
        import dask.array

        super().__init__(data)
        lazy = [column for column in self.columns if is_dask(column) and column.shape]
        sizes = lazy[0].chunks[0]
        self.spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0)) if ends[0] < ends[1]]
        arrays: Any = dask.array
        self.columns = tuple(arrays.asarray(data_of(column)) for column in self.columns)
        self.chunks = list(zip(*[self._delayed(column, sizes) for column in self.columns], strict=True))

    def _entry(self, name: str, entry: Any) -> Any:
        if not is_dask(entry):
            return super()._entry(name, entry)
        array = entry.to_dask_array() if is_dask_table(entry) else entry
        return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array

    def _delayed(self, column: Any, sizes: tuple[int, ...]) -> list[Any]:
        if not column.shape:
            return [column.compute()] * len(self.spans)
        chunks = column.rechunk((sizes, *column.shape[1:])).to_delayed().ravel()
        return [chunk for chunk, size in zip(chunks, sizes, strict=True) if size]

    def read(self, rows: Any) -> Columns:
        return _constants(_computed(cut(self.columns, rows)))

    def parts(self) -> Iterator[Columns]:
        return (_constants(_computed(chunk)) for chunk in self.chunks)

    def map(self, task: Task) -> Iterable[Any]:
        from dask.delayed import delayed

        remote = delayed(lambda *chunk: task(_constants(chunk)), pure=False)
        return _computed([remote(*chunk) for chunk in self.chunks])

    def shuffled_blocks(self, rng: Any) -> Iterator[Columns]:
        for k in rng.permutation(len(self.chunks)):
            chunk = _constants(_computed(self.chunks[k]))
            yield cut(chunk, rng.permutation(row_count(chunk)))


def _computed(lazy: Iterable[Any]) -> Iterable[Any]:
    from dask.base import compute

    return tuple(compute(*lazy))


class Batches(Table):
    """A function that returns an epoch's batches each time it is called. They are used as they come."""

    in_memory = False

    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        self.function, self.names, self.rows = function, (), 0
        self.containers, self.mispairing, self.largest = {}, "", 0
        rng, kept, keys = np.random.default_rng(0), [], []
        for batch in self.parts():
            self.rows, self.largest = self.rows + row_count(batch), max(self.largest, row_count(batch))
            kept.append(batch)
            keys += rng.random(row_count(batch)).tolist()
            if len(keys) > 2 * SAMPLE_ROWS:  # the rows with the lowest random keys are a fair sample of all so far
                lowest = np.argsort(keys)[:SAMPLE_ROWS]
                kept, keys = [cut(joined(kept), lowest)], [keys[k] for k in lowest]
        self.columns = self.sample = cut(joined(kept), np.argsort(keys)[:SAMPLE_ROWS])

    def batch_size(self, wanted: int) -> int:
        return self.largest

    def parts(self) -> Iterator[Columns]:
        table = None
        for batch in self.function():
            table = Table(batch)
            table.check_rows()
            for name, container in table.containers.items():
                if isinstance(container, Coded):
                    raise TypeError(f"a batch must hold arrays of numbers, but its {name!r} {container.in_batches}")
            if not self.names:
                self.names, self.containers = table.names, table.containers
            if set(table.names) != set(self.names):
                raise ValueError(f"every batch needs the same keys, but one has {self.names} and one {table.names}")
            yield tuple(table.columns[table.names.index(name)] for name in self.names)
        if table is None:
            raise ValueError("the data function returned no batches: each call must start again from the first")

    def batches(self, rng: Any, batch_size: int) -> Iterator[tuple[Columns, Any]]:
        return ((batch, np.arange(row_count(batch))[None]) for batch in self.parts())
