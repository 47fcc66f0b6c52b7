"""A loss together with its data: its value and derivatives over all the rows, however they are stored."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..compiler import jit
from ..engine.core import Array
from ..engine.value import data_of
from ..tree import Layout
from .data import Columns, Table, cut, joined, row_count
from .objective import Objective, quietly
from .rules import Arrays

Kernel = Callable[..., Arrays]


def _plain(results: Arrays) -> Arrays:
    return tuple(map(data_of, results))


def _on_part(kernel: Kernel, args: Arrays, part: Columns) -> tuple[int, Arrays]:
    with quietly():  # this may be another process
        return row_count(part), _plain(kernel(*args, *part))


def penalty(kernel: Kernel, args: Arrays, columns: Columns) -> Arrays:
    """For a sum over rows, the terms in the parameters alone: doubling some rows doubles everything else."""
    few = cut(columns, slice(2))
    return tuple([2 * a - b for a, b in zip(kernel(*args, *few), kernel(*args, *joined([few, few])), strict=True)])


def _combined(kind: str, kernel: Kernel, args: Arrays, parts: Any, sample: Columns) -> Arrays:
    """What `kernel` gives for all the rows, from the row count and the result of each part."""
    rows, count, totals = 0, 0, None
    for size, results in parts:
        weighted = [np.multiply(each, 1 if kind == "sum" else size, dtype=float) for each in results]
        totals = weighted if totals is None else [a + b for a, b in zip(totals, weighted, strict=True)]
        rows, count = rows + size, count + 1
    assert totals is not None
    if kind != "sum":  # the weights of a mean add up to 1, so a penalty counts once by itself
        return tuple(total / rows for total in totals)
    extras = _plain(penalty(kernel, args, sample))  # each part counted it
    return tuple(total - (count - 1) * extra for total, extra in zip(totals, extras, strict=True))


def _adds_up(kind: str, kernel: Kernel, vector: Array, sample: Columns, part: Columns) -> bool:
    """Whether the loss and gradient of `part` are those of two uneven pieces of it, combined as `kind`."""
    if row_count(part) < 2:
        return True
    middle = (row_count(part) + 1) // 3
    pieces = [_on_part(kernel, (vector,), cut(part, rows)) for rows in (slice(middle), slice(middle, None))]
    whole, combined = _on_part(kernel, (vector,), part)[1], _combined(kind, kernel, (vector,), pieces, sample)
    rounding = 1e-5 if any(column.dtype == np.float32 for column in part) else 1e-9
    sizes = [sum(np.abs(results[k]).max() for _, results in pieces) for k in range(2)]
    return not any(np.abs(a - b).max() > rounding * size for a, b, size in zip(whole, combined, sizes, strict=True))


class Problem:
    """The optimizers see only this. Its points are vectors, except where a tuple `x` of arrays is asked for."""

    def __init__(self, objective: Objective, table: Table, backend: str) -> None:
        self.objective, self.table, self.backend = objective, table, backend
        self.layout: Layout = objective.layout
        self.twice_differentiable = True
        self.repeated: tuple[str, ...] = ()  # what a method needs at every step; the rest is not worth native code
        self.last_hessian: tuple[Array, Array] = None, None
        self.compiled: dict[str, Kernel] = {}
        self.taken: dict[Any, int] = {}  # for `Scan`

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "compiled": {}}

    def _trial_points(self) -> list[Array]:
        """The start, and a point nearby, because a start of zeros hides much of a loss."""
        start = self.layout.vector(self.layout.arrays)
        return [start, start + 0.01 * np.where(start, start, 1) * np.sin(1 + np.arange(start.size) ** 2.0)]

    @cached_property
    def kind(self) -> str:
        """Whether the loss is a "mean" or a "sum" over rows, plus terms in the parameters alone; or else "other"."""
        test = partial(_adds_up, kernel=self.objective.slope, sample=self.table.sample, part=self.table.sample)
        points = self._trial_points()
        return next((kind for kind in ("mean", "sum") if all(test(kind, vector=x) for x in points)), "other")

    def has_penalty(self) -> bool:
        x, few = self._trial_points()[1], cut(self.table.sample, slice(2))
        extra, whole = penalty(self.objective.slope, (x,), few)[1], self.objective.slope(x, *few)[1]
        return bool((np.abs(extra) > 1e-9 * np.abs(whole).max()).any())

    def check_combines(self) -> None:
        """Refuse a loss that cannot be put together from parts. Rows unlike the sample's may show it, so try all."""
        test = partial(_adds_up, self.kind, self.objective.slope, self._trial_points()[1], self.table.sample)
        if self.kind == "other" or not all(self.table.map(test)):
            raise ValueError(
                "this data is worked on in chunks, whose results can be combined only for a loss that is a sum or a "
                "mean over rows, plus terms in the parameters alone. This loss is neither: split in two, some rows "
                "gave another answer than together (as for an RMSE, a median, a maximum or a mean of some rows only). "
                "Use a loss with the same minimum, such as the MSE for the RMSE, or load the data with `np.array`"
            )

    def total(self, name: str, *args: Any) -> Arrays:
        """The result of the `Objective` method of this name, over all the rows."""
        if self.table.in_memory:
            return self.on(name, self.table.columns, *args)
        kernel = getattr(self.objective, name)
        return _combined(self.kind, kernel, args, self.table.map(partial(_on_part, kernel, args)), self.table.sample)

    def on(self, name: str, columns: Columns, *args: Any) -> Arrays:
        if name not in self.compiled:
            backend = "auto" if self.backend == "numba" and name not in self.repeated else self.backend
            self.compiled[name] = jit(getattr(self.objective, name), backend, _reads=self.objective.function)
        return _plain(self.compiled[name](*args, *columns))

    def loss(self, x: Arrays) -> float:
        try:
            return float(self.total("value", x)[0])
        except np.linalg.LinAlgError:  # how `cholesky` says what `log` says with a NaN: this is outside the domain
            return np.nan

    def lowest(self, points: list[Arrays]) -> tuple[float, Arrays]:
        """The lowest finite loss among `points`, with its point."""
        found = [(self.loss(x), x) for x in points if np.isfinite(self.layout.vector(x)).all()]
        return min(found, key=lambda pair: pair[0] if np.isfinite(pair[0]) else np.inf)

    def loss_at(self, vector: Array) -> float:
        return self.loss(self.layout.split(vector))

    def slope(self, vector: Array) -> tuple[float, Array]:
        """The loss and its gradient. The loss is infinite wherever either is not a number."""
        try:
            loss, gradient = self.total("slope", vector)
        except np.linalg.LinAlgError:
            return np.inf, np.full_like(vector, np.nan)
        return float(loss) if loss == loss and (loss == -np.inf or np.isfinite(gradient).all()) else np.inf, gradient

    def hvp(self, vector: Array, direction: Array) -> Array:
        if (exact := self._exactly("hvp", vector, direction)) is not None:
            return exact
        h = 1e-5 / np.abs(direction / np.maximum(np.abs(vector), 1e-3)).max()
        return (self.slope(vector + h * direction)[1] - self.slope(vector - h * direction)[1]) / (2 * h)

    def hessian(self, vector: Array) -> Array:
        if vector is not self.last_hessian[0]:  # the verdict looks where Newton's method has just looked
            if (matrix := self._exactly("hessian", vector)) is None:
                matrix = np.array([self.hvp(vector, unit) for unit in np.eye(vector.size)])
            self.last_hessian = vector, (matrix + matrix.T) / 2
        return self.last_hessian[1]

    def _exactly(self, name: str, *args: Array) -> Array:
        """A second derivative, or None if the rule of a `tg.primitive` cannot be differentiated."""
        if self.twice_differentiable:
            try:
                return self.total(name, *args)[0]
            except (TypeError, ValueError):  # the gradient was had, so the loss itself is sound
                self.twice_differentiable = False
        return None

    def restricted(self, columns: Columns) -> "Problem":
        """The same loss on some of the rows."""
        return Problem(self.objective, Table(dict(zip(self.table.names, columns, strict=True))), self.backend)
