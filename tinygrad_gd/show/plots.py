"""Plots. Each draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..check import numerical_diff, numerical_gradient, tangent_line
from ..engine.core import Array
from ..transforms import grad
from ..tree import Layout, leaves, tree_map
from .text import parameter_names, printable, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE, PATH = "#2166ac", "#d95f02"


class Plottable(Protocol):
    """What the plots need of a `tg.Result`."""

    @property
    def x(self) -> Any: ...
    @property
    def history(self) -> Any: ...
    @property
    def status(self) -> str: ...
    @property
    def method(self) -> str: ...
    @property
    def lr(self) -> Any: ...
    @property
    def iterations(self) -> int: ...
    @property
    def epochs(self) -> int: ...

    def loss_at(self, x: Any) -> float: ...


def _axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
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


def _one_number(x: Any) -> float:
    if np.ndim(x) or isinstance(x, Mapping) or not np.isfinite(x):
        raise ValueError("this plot is of a function of one number, at a finite point: fix the others with a lambda")
    return float(x)


def _heights(f: Callable[[Any], Any], points: Iterable[Any]) -> Array:
    """`f` at each point. A plot may stray outside the domain of `f`, and leaves a gap there."""

    def height(point: Any) -> Any:
        try:
            found = f(point)
        except (ValueError, ArithmeticError):  # as from `math.log` or `np.linalg.cholesky`
            return np.nan
        return np.asarray(found).item()

    with np.errstate(all="ignore"):
        return np.ma.masked_invalid(list(map(height, points)))


def _refined(heights: Array) -> Array:
    """A row between each two, on the parabola through its neighbours: straight lines make a narrow valley jagged."""
    bends = np.pad(np.diff(heights, 2, axis=0), [(1, 1), (0, 0)], "edge")
    # The gentler of the two bends, so that a kink or a cliff sets off no ripples.
    bend = np.median([bends[:-1], bends[1:], np.zeros_like(bends[1:])], axis=0)
    middles = (heights[:-1] + heights[1:]) / 2 - np.nan_to_num(bend) / 8
    return np.insert(heights, np.arange(1, len(heights)), middles, axis=0)


def plot_tangent(f: Callable[[Any], Any], x: float, span: Any = None, ax: "Axes | None" = None) -> "Axes":
    """`f` and its tangent at `x`, between the ends `span=(low, high)`."""
    x = _one_number(x)
    reach = max(abs(x), 2)
    low, high = (x - reach, x + reach) if span is None else span
    points, tangent = np.linspace(low, high, 400), tangent_line(f, x)
    name = parameter_names(x, f)[0]
    ax = _axes(ax, name, f"f({name})")
    ax.plot(points, _heights(f, points), color=CURVE, label="f")
    label = f"tangent at {summary(x)}: slope {summary(numerical_gradient(f, x))}"
    ax.plot(points, tangent(points), "--", color=PATH, label=label)
    ax.plot(x, tangent(x), "o", color=PATH)
    ax.legend()
    return ax


def plot_step_error(f: Callable[[Any], Any], x: float, ax: "Axes | None" = None) -> "Axes":
    """How far `numerical_diff(f, x, h)` is from the slope that backpropagation finds, against the step `h`."""
    x, steps = _one_number(x), np.logspace(-15, 0, 121)
    slope = grad(f)(x)
    errors = abs(_heights(lambda h: numerical_diff(f, np.float64(x), h), steps) - slope)
    ax = _axes(ax, "step h", "error of the central difference")
    ax.set_xscale("log")
    if np.any(errors > 0):
        ax.set_yscale("log", nonpositive="mask")
    ax.plot(steps, errors, ".-", color=CURVE, linewidth=0.8)
    ax.grid(alpha=0.3)
    return ax


def plot_results(
    results: Mapping[Any, Plottable] | Iterable[Plottable] | Plottable, ax: "Axes | None" = None
) -> "Axes":
    """The loss curves of several runs. The keys of a dict are their labels."""
    results = results if isinstance(results, Iterable) else [results]
    labelled = list(results.items() if isinstance(results, Mapping) else ((_title(run), run) for run in results))
    if not labelled:
        raise ValueError("there are no results to plot: pass a list of them, or a dict of them by label")
    by_epoch = all(run.epochs for _, run in labelled)  # the fair measure of work where batch sizes differ
    ax, lines = _axes(ax, "epoch" if by_epoch else "iteration", "loss"), []
    for _, run in labelled:
        lines += ax.plot(run.history.iterations * (run.epochs / run.iterations if by_epoch else 1), run.history.loss)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    losses = np.ma.masked_invalid(np.concatenate([run.history.loss for _, run in labelled]))
    if losses.min() >= 0 and losses.max() > 30 * losses.min():
        ax.set_yscale("log")
    # Given to `legend` itself, a label that starts with an underscore would be dropped.
    for text, (label, _) in zip(ax.legend(lines, ["run"] * len(lines)).get_texts(), labelled, strict=True):
        text.set(text=printable(label), parse_math=False)
    return ax


def _title(result: Plottable) -> str:
    return result.method if result.lr is None or callable(result.lr) else f"{result.method}, lr={result.lr:g}"


def plot_result(result: Plottable, ax: "Axes | None" = None) -> "Axes":
    """The path of a run: on the curve for one parameter, on contours for two, and otherwise its loss curve."""
    layout = Layout(tree_map(lambda leaf: np.asarray(leaf)[()], result.x))
    if layout.size > 2:
        return plot_results([result], ax)
    names = [layout.name(position) for position in range(layout.size)]
    loss = lambda point: result.loss_at(layout.tree(layout.split(np.atleast_1d(point))))
    path = np.array([np.hstack([np.ravel(leaf) for leaf in leaves(x)]) for x in result.history.x], float)
    finite = np.isfinite(path).all(1) & np.isfinite(result.history.loss)
    path = path[finite]
    low, high = path.min(0), path.max(0)
    margin = np.where(high > low, (high - low) * 0.25, 1)
    grids = np.linspace(low - margin, high + margin, 300 if len(names) == 1 else 80).T
    if len(names) == 1:
        ax = _axes(ax, names[0], "loss")
        ax.plot(grids[0], _heights(loss, grids[0]), color=CURVE)
        path = np.column_stack([path, result.history.loss[finite]])
    else:
        ax = _axes(ax, *names)
        heights = _heights(loss, np.stack(np.meshgrid(*grids), -1).reshape(-1, 2))
        # Levels at quantiles of the heights are spread over the picture, however steep the loss is.
        levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.06, 0.98, 12) ** 1.5))
        heights = heights.filled(np.nan).reshape(grids.shape[1], -1)
        with np.errstate(all="ignore"):
            for _ in range(4):  # twice along each axis
                heights = _refined(heights).T
        grids = np.linspace(grids[:, 0], grids[:, -1], len(heights)).T
        contours = ax.contour(*grids, heights, levels, colors=CURVE, linewidths=0.6)
        ax.clabel(contours, levels[1:-1:2], fmt="%.3g", fontsize=8)
    ax.plot(*path.T, ".-", color=PATH, linewidth=1, markersize=5, zorder=5)
    ax.plot(*path[0], "o", color=PATH, markerfacecolor="white", markersize=8, zorder=5)
    ax.plot(*path[-1], "*", color="black", markersize=11, zorder=5)
    side = 1 if path[0, 0] >= path[-1, 0] else -1  # away from the path
    look: dict[str, Any] = {"ha": "center", "va": "center", "color": PATH, "bbox": {"color": "white", "pad": 1}}
    ax.annotate("start", tuple(path[0]), (22 * side, 0), textcoords="offset points", **look)
    ax.set_title(f"{_title(result)}: {result.status} after {result.iterations:,} iterations", fontsize="medium")
    return ax
