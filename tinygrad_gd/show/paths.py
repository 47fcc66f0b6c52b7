"""The paths of runs: on the curve of a loss of one parameter, or on the contours of a loss of two."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from ..engine.core import Array
from ..tree import Layout, tree_map
from .axes import CURVE, Plottable, Runs, add_legend, color, heights, labelled, prepared, with_outcome
from .text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONTOURS = "#8fa3b8"
MARGIN = 0.25
"""Around the paths, as a share of their extent."""
GROWTH = 2
"""A run that diverged is framed until it is this many times as far from its start as when it first got worse."""
FIRST_STEPS = 3
"""That moment counts as no sooner for a run on batches, where it may be noise, or for one that never got worse."""
WIDENINGS, COARSE = 4, 15
"""How often a frame may double in search of the bottom of the bowl, on a grid of how many points a side."""

_DRAWN: "WeakKeyDictionary[Any, list[Track]]" = WeakKeyDictionary()
"""By the first artist of a picture, the runs in it. Another run on the same axes joins them."""
_OURS = "tinygrad_gd.paths"


def _layout_of(run: Plottable) -> Layout:
    return Layout(tree_map(lambda leaf: np.asarray(leaf)[()], run.x))


def has_a_path(run: Plottable) -> bool:
    """Whether its parameters make a point on a line or in a plane."""
    layout = _layout_of(run)
    return layout.size <= 2 and not any(map(np.iscomplexobj, layout.arrays))


class Track:
    """The finite `points` of a run, of which the first `framed` decide the limits of its picture.

    Beside runs that did not diverge, only the first `needed` do.
    """

    def __init__(self, label: str, run: Plottable) -> None:
        if not has_a_path(run):
            raise ValueError("only a path of one or two real parameters can be drawn: see `tg.plot_results`")
        self.label, self.run, self.layout = label, run, _layout_of(run)
        run.loss_at(run.x)  # a result that was stored without its loss says so here
        iterations, points = run.history.path
        finite = np.isfinite(points).all(1)
        self.iterations, self.points = iterations[finite], points[finite]
        self.needed = self.framed = len(self.points)
        if run.status == "diverged":
            self._keep_to_the_first_steps()

    def loss(self, point: Array) -> float:
        return self.run.loss_at(self.layout.tree(self.layout.split(np.atleast_1d(point))))

    @property
    @np.errstate(all="ignore")
    def sign(self) -> int:
        """-1 if the run went in search of a maximum. One that failed returns its best point, which shows that."""
        losses = self.run.history.loss
        return 1 if self.run.loss <= np.median(np.nan_to_num(losses, nan=losses[0])) else -1

    @np.errstate(all="ignore")
    def _keep_to_the_first_steps(self) -> None:
        sign = self.sign
        losses = (sign * heights(self.loss, [point]).filled(np.nan)[0] for point in self.points)
        first = next(losses)
        worse = next((step for step, loss in enumerate(losses, 1) if not loss <= first), FIRST_STEPS)
        self.needed = 1 + (max(worse, FIRST_STEPS) if self.run.batch_size else worse)
        distances = np.abs(self.points - self.points[0]).max(1)
        is_far = distances > GROWTH * distances[: self.needed].max()
        self.framed = int(np.argmax(is_far)) if is_far.any() else len(distances)

    def until_it_leaves(self, low: Array, high: Array) -> Array:
        """The points within a frame, and the one that then leads out of it."""
        is_outside = np.any((self.points < low) | (self.points > high), axis=1)
        return self.points[: np.argmax(is_outside) + 1] if is_outside.any() else self.points

    def has_the_loss_of(self, other: "Track") -> bool:
        probes = [self.points[0], other.points[0], self.points[self.framed // 2]]
        ours, theirs = (heights(track.loss, probes).filled(np.nan) for track in (self, other))
        return bool(np.allclose(ours, theirs, atol=0, equal_nan=True))


def plot_paths(results: Runs, ax: "Axes | None" = None) -> "Axes":
    """The paths of several runs on one curve, or on one set of contours. The keys of a dict are their labels."""
    tracks = [Track(label, run) for label, run in labelled(results)]
    if ax is not None:
        tracks = [track for line in ax.lines for track in _DRAWN.get(line, [])] + tracks
    names = _common_names(tracks)
    ax = prepared(ax, *[*names, "loss"][:2])
    for artist in ax.get_children():
        if artist.get_gid() == _OURS and artist in ax.get_children():  # contours take their labels with them
            artist.remove()

    before = set(ax.get_children())
    low, high = _frame(tracks)
    paths = _draw_curves(ax, tracks, low, high) if len(names) == 1 else _draw_contours(ax, tracks, low, high)
    lines = [_draw_path(ax, *each) for each in zip(tracks, paths, map(color, range(len(tracks))), strict=True)]
    _mark_starts(ax, paths)
    for artist in set(ax.get_children()) - before:
        artist.set_gid(_OURS)
    _DRAWN[lines[0]] = tracks

    ax.set_title(_title(tracks), fontsize="medium", parse_math=False)
    if len(tracks) > 1:
        add_legend(ax, lines, [with_outcome(track.label, track.run) for track in tracks])
    return ax


def _common_names(tracks: Sequence[Track]) -> list[str]:
    """Those of the parameters, which the runs must share."""
    first, *others = ([track.layout.name(k) for k in range(track.layout.size)] for track in tracks)
    for names in others:
        if names != first:
            raise ValueError(f"runs in one picture need the same parameters, in one order, but got {first} and {names}")
    return first


def _title(tracks: Sequence[Track]) -> str:
    first, *others = tracks
    if others:
        is_shared = first.layout.size == 1 or all(first.has_the_loss_of(other) for other in others)
        return "" if is_shared else f"The losses differ. These contours are those of: {first.label}"
    outcome = f"{first.label}: {first.run.status} after {counted(first.run.iterations, 'iteration')}"
    if first.framed == len(first.points):
        return outcome
    return f"{outcome}\nframed up to step {first.iterations[first.framed - 1]:,}"


def _frame(tracks: Sequence[Track]) -> tuple[Array, Array]:
    have_all_diverged = all(track.run.status == "diverged" for track in tracks)
    points = np.concatenate([track.points[: track.framed if have_all_diverged else track.needed] for track in tracks])
    low, high = points.min(0), points.max(0)
    margin = np.where(high > low, (high - low) * MARGIN, 1)
    if any(track.run.success for track in tracks):
        return low - margin, high + margin
    return _with_the_bottom(tracks[0], low - margin, high + margin)


def _grid(low: Array, high: Array, count: int) -> Array:
    """Points with the last parameter along the first axis, as an image has them."""
    return np.stack(np.meshgrid(*np.linspace(low, high, count).T), -1).reshape(-1, len(low))


def _with_the_bottom(track: Track, low: Array, high: Array) -> tuple[Array, Array]:
    """A run that did not arrive may never have come near the optimum. Widen its frame to that, if it is not far."""
    wide_low, wide_high = low, high
    for _ in range(WIDENINGS + 1):
        points, extent = _grid(wide_low, wide_high, COARSE), wide_high - wide_low
        bottom = points[np.argmin(track.sign * heights(track.loss, points))]
        is_below, is_above = bottom == wide_low, bottom == wide_high
        if not np.any(is_below | is_above):
            margin = MARGIN * (np.maximum(high, bottom) - np.minimum(low, bottom))
            return np.minimum(low, bottom - margin), np.maximum(high, bottom + margin)
        wide_low, wide_high = wide_low - extent * is_below, wide_high + extent * is_above
    return low, high


def _draw_curves(ax: "Axes", tracks: Sequence[Track], low: Array, high: Array) -> list[Array]:
    """Draw each different loss, and return the paths as they lie on them."""
    grid, paths = np.linspace(low[0], high[0], 300), []
    curves: dict[Track, Array] = {}
    for track in tracks:
        owner = next((other for other in curves if track.has_the_loss_of(other)), track)
        if owner is track:
            curves[track] = heights(track.loss, grid)
            ax.plot(grid, curves[track], color=CURVE)
        x = track.until_it_leaves(low, high)[:, 0]
        if track.run.batch_size:  # whose history has the batches' losses, and those only by epoch
            losses = np.interp(x, grid, curves[owner].filled(np.nan), np.nan, np.nan)
        else:
            losses = track.run.history.loss[np.isin(track.run.history.iterations, track.iterations)][: len(x)]
        paths.append(np.column_stack([x, losses]))
    levels = np.concatenate([curve.compressed() for curve in curves.values()])
    margin = 0.05 * np.ptp(levels) or 1
    ax.set(xlim=(low[0], high[0]), ylim=(levels.min() - margin, levels.max() + margin))
    return paths


def _draw_contours(ax: "Axes", tracks: Sequence[Track], low: Array, high: Array, count: int = 80) -> list[Array]:
    """Draw those of the first run's loss, and return the paths."""
    surface = heights(tracks[0].loss, _grid(low, high, count))
    # Levels at quantiles of the heights are spread over the picture, however steep the loss is.
    levels = np.unique(np.quantile(surface.compressed(), np.linspace(0.06, 0.98, 12) ** 1.5))
    surface = surface.filled(np.nan).reshape(count, count)
    with np.errstate(all="ignore"):
        for _ in range(4):  # twice along each axis
            surface = _refined(surface).T
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    contours = ax.contour(*np.linspace(low, high, len(surface)).T, surface, levels, colors=CONTOURS, linewidths=0.7)
    ax.clabel(contours, levels[1:-1:2], fmt=lambda level: f"{float(f'{level:.3g}'):g}", fontsize="small", colors=CURVE)
    return [track.until_it_leaves(low, high) for track in tracks]


def _refined(surface: Array) -> Array:
    """A row between each two, on the parabola through its neighbours: straight lines make a narrow valley jagged."""
    bends = np.pad(np.diff(surface, 2, axis=0), [(1, 1), (0, 0)], "edge")
    # The gentler of the two bends, so that a kink or a cliff sets off no ripples.
    bend = np.median([bends[:-1], bends[1:], np.zeros_like(bends[1:])], axis=0)
    middles = (surface[:-1] + surface[1:]) / 2 - np.nan_to_num(bend) / 8
    return np.insert(surface, np.arange(1, len(surface)), middles, axis=0)


def _draw_path(ax: "Axes", track: Track, path: Array, ink: str) -> Any:
    """A dot for each iteration or epoch. The smaller its batches, the noisier a path, and the further back it lies."""
    batch_size = track.run.batch_size
    has_dot = np.isin(track.iterations[: len(path)], track.run.history.iterations)
    look: dict[str, Any] = {"linewidth": 1.3, "zorder": 5}
    if batch_size and not has_dot.all():
        look = {"linewidth": 0.7 if batch_size == 1 else 1.1, "zorder": 5 - 1 / batch_size, "alpha": 0.85}
    [line] = ax.plot(*path.T, ".-", color=ink, markersize=6, markevery=has_dot, **look)
    if track.run.status != "diverged":
        ax.plot(*path[-1], "*", color=ink, markeredgecolor="black", markeredgewidth=0.7, markersize=13, zorder=6)
    return line


def _mark_starts(ax: "Axes", paths: Sequence[Array]) -> None:
    for start, path in {tuple(path[0]): path for path in paths}.items():
        ax.plot(*start, "o", color="black", markerfacecolor="white", markersize=8, zorder=7)
        side = 1 if start[0] >= np.median(path[:, 0]) else -1  # away from the path
        look: dict[str, Any] = {"va": "center", "bbox": {"color": "white", "pad": 1, "alpha": 0.8}, "zorder": 7}
        ax.annotate(
            "start", start, (8 * side, 0), textcoords="offset points", ha="left" if side > 0 else "right", **look
        )
