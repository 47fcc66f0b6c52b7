"""Plots. Each draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..check import numerical_diff, numerical_gradient, tangent_line
from ..engine.core import Array
from ..transforms import grad
from .axes import (
    CURVE,
    LABELS,
    Plottable,
    Runs,
    add_legend,
    color,
    heights,
    labelled,
    our_lines,
    prepared,
    with_outcome,
)
from .paths import has_a_path, plot_paths
from .text import parameter_names, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDE_RANGE = 30
"""Losses that differ by this factor get a logarithmic axis. A run that diverged is framed this far past its start."""
OFF_THE_EDGE = 1e6
"""Its curve goes on this far, which is out of the frame, but not so far that drawing it overflows."""


def _one_number(x: Any) -> float:
    if np.ndim(x) or isinstance(x, Mapping) or not np.isfinite(x):
        raise ValueError("this plot is of a function of one number, at a finite point: fix the others with a lambda")
    return float(x)


def plot_tangent(f: Callable[[Any], Any], x: float, span: Any = None, ax: "Axes | None" = None) -> "Axes":
    """`f` and its tangent at `x`, between the ends `span=(low, high)`."""
    x = _one_number(x)
    reach = max(abs(x), 2)
    low, high = (x - reach, x + reach) if span is None else span
    points, tangent = np.linspace(low, high, 400), tangent_line(f, x)
    name = parameter_names(x, f)[0]
    ax = prepared(ax, name, f"f({name})")
    ax.plot(points, heights(f, points), color=CURVE, label="f")
    label = f"tangent at {summary(x)}: slope {summary(numerical_gradient(f, x))}"
    ax.plot(points, tangent(points), "--", color=color(0), label=label)
    ax.plot(x, tangent(x), "o", color=color(0))
    ax.legend()
    return ax


def plot_step_error(f: Callable[[Any], Any], x: float, ax: "Axes | None" = None) -> "Axes":
    """How far `numerical_diff(f, x, h)` is from the slope that backpropagation finds, against the step `h`."""
    x, steps = _one_number(x), np.logspace(-15, 0, 121)
    slope = grad(f)(x)
    errors = abs(heights(lambda h: numerical_diff(f, np.float64(x), h), steps) - slope)
    ax = prepared(ax, "step h", "error of the central difference")
    ax.set_xscale("log")
    if np.any(errors > 0):
        ax.set_yscale("log", nonpositive="mask")
    ax.plot(steps, errors, ".-", color=CURVE, linewidth=0.8)
    ax.grid(alpha=0.3)
    return ax


def plot_results(results: Runs, ax: "Axes | None" = None) -> "Axes":
    """The loss curves of several runs. The keys of a dict are their labels."""
    labels, runs = zip(*labelled(results), strict=True)
    by_epoch = all(run.epochs for run in runs)  # the fair measure of work where batch sizes differ
    ax = prepared(ax, "epoch" if by_epoch else "iteration", "loss")
    framed = list(map(_before_it_blew_up, runs))
    losses = np.concatenate(framed)
    if losses.min() >= 0 and losses.max() > WIDE_RANGE * losses.min():
        ax.set_yscale("log")
    for label, run, shown in zip(labels, runs, framed, strict=True):
        work = run.history.iterations * (run.epochs / run.iterations if by_epoch else 1)
        [line] = ax.plot(work[: len(shown)], shown, color=color(len(our_lines(ax))))
        drawn = len(_before_it_blew_up(run, OFF_THE_EDGE)) + 1
        line.set_data(work[:drawn], run.history.loss[:drawn])  # which leaves the limits as they are
        LABELS[line] = with_outcome(label, run)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    add_legend(ax, our_lines(ax), [LABELS[line] for line in our_lines(ax)])
    return ax


def _before_it_blew_up(run: Plottable, growth: float = WIDE_RANGE) -> Array:
    """The first losses of a run that diverged, whose later ones would flatten all else. All those of any other."""
    losses = run.history.loss
    is_far = ~np.isfinite(losses)
    if run.status == "diverged":
        is_far |= np.abs(losses) > growth * max(np.abs(losses[:2]))
    return losses[: np.argmax(is_far)] if is_far.any() else losses


def plot_result(result: Plottable, ax: "Axes | None" = None) -> "Axes":
    """The path of a run: on the curve for one parameter, on contours for two, and otherwise its loss curve."""
    return plot_paths(result, ax) if has_a_path(result) else plot_results(result, ax)
