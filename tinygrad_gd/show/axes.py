"""What the plots share: Matplotlib's axes, colours, legends, and what they need to know of a run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from ..engine.core import Array
from .text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE = "#2166ac"
COLORS = "#d95f02", "#1b9e77", "#5e3c99", "#e7298a", "#1f9bcf", "#8c510a", "#b8a000", "#444444"
"""One for each run, in every plot alike."""

LABELS: "WeakKeyDictionary[Any, str]" = WeakKeyDictionary()
"""Of the curves drawn so far, so that a later call on the same axes can list them too."""


class Plottable(Protocol):
    """What the plots need of a `tg.Result`."""

    x: Any
    loss: float
    history: Any
    status: Any
    method: str
    lr: Any
    batch_size: int | None
    iterations: int
    epochs: int

    @property
    def success(self) -> bool: ...

    def loss_at(self, x: Any) -> float: ...


Runs = Mapping[Any, Plottable] | Iterable[Plottable] | Plottable


def labelled(results: Runs) -> list[tuple[str, Plottable]]:
    """Each run under its key in a dict, or else under its settings."""
    results = results if isinstance(results, Iterable) else [results]
    pairs = list(results.items() if isinstance(results, Mapping) else ((None, run) for run in results))
    if not pairs or not all(hasattr(run, "history") for _, run in pairs):
        raise ValueError("there are no results to plot: pass a list of them, or a dict of them by label")
    return [(settings(run) if key is None else printable(key), run) for key, run in pairs]


def settings(run: Plottable) -> str:
    parts = [run.method]
    if run.lr is not None and not callable(run.lr):
        parts.append(f"lr={run.lr:g}")
    if run.epochs:
        parts.append(f"batch_size={run.batch_size}" if run.batch_size else "all rows")
    return ", ".join(parts)


def with_outcome(label: str, run: Plottable) -> str:
    return f"{label} (diverged)" if run.status == "diverged" else label


def color(number: int) -> str:
    return COLORS[number % len(COLORS)]


def prepared(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("plots need Matplotlib: install it with `pip install matplotlib`") from error
        ax = plt.subplots(layout="constrained")[1]
    ax.set_xlabel(printable(xlabel), parse_math=False)  # a name's dollar signs are not mathematics
    ax.set_ylabel(printable(ylabel), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def our_lines(ax: "Axes") -> list[Any]:
    return [line for line in ax.lines if line in LABELS]


def add_legend(ax: "Axes", lines: Sequence[Any], labels: Iterable[str]) -> None:
    legend = ax.legend(lines, ["run"] * len(lines), framealpha=0.9)  # which would drop a label such as `_first`
    legend.set_zorder(10)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    for line in legend.get_lines():
        line.set(linewidth=2, alpha=1)


def heights(f: Callable[[Any], Any], points: Iterable[Any]) -> Array:
    """`f` at each point. A plot may stray outside the domain of `f`, and leaves a gap there."""

    def height(point: Any) -> Any:
        try:
            found = f(point)
        except (ValueError, ArithmeticError):  # as from `math.log` or `np.linalg.cholesky`
            return np.nan
        return np.asarray(found).item()

    with np.errstate(all="ignore"):
        return np.ma.masked_invalid(list(map(height, points)))
