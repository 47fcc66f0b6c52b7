"""The size of the gradient by layer, which shows it vanish or explode on its way back."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.accumulation import finished, gradients
from ..engine.careful import CarefulPull
from ..engine.core import Array, History, Node, history
from ..engine.fixed import fixed_elements
from .axes import LABELS, add_legend, color, our_lines, prepared
from .subject import Subject, is_input
from .text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TICKS = 12
"""With more layers than this, their names would run together, so they are numbered."""
MARKS = {"+": "biases and other vectors", "v": "exactly 0", "^": "not finite"}


def plot_gradients(
    subject: Any,
    x: Any = None,
    ax: "Axes | None" = None,
    *,
    data: dict[str, Any] | None = None,
    at: str | None = None,
    label: str | None = None,
) -> "Axes":
    """The root mean square of the gradient of each layer's parameters, in the order in which the loss uses them.

    The loss is given as to `draw`. With `at`, the gradient is taken at each Value of that `.name` instead, such as the
    state of a recurrent network. To compare networks, call this again with the same `ax` and another `label`.
    """
    nodes = history(Subject(subject, x, data).root)
    layers = _layers(nodes) if at is None else [[node] for node in _named(nodes, at)]
    sizes = _sizes(nodes, {node for layer in layers for node in layer})
    xlabel = "layer, from the input to the loss" if at is None else f"each {at}, from the first to the last"
    ax = prepared(ax, xlabel, "size of the gradient (root mean square)")
    ax.set_yscale("log")
    ax.grid(alpha=0.3)
    ink = color(len(our_lines(ax)))

    places = np.arange(1, len(layers) + 1)
    main = _draw_sizes(ax, places, np.array([sizes[layer[0]] for layer in layers]), "o-", ink)
    others = [(place, sizes[node]) for place, layer in zip(places, layers, strict=True) for node in layer[1:]]
    unlabelled = "weights" if others else ""
    LABELS[main] = unlabelled if label is None else printable(label)
    if others:
        places, vectors = np.array(others).T
        _draw_sizes(ax, places, vectors, "+", ink)
    _leave_room(ax, np.array(list(sizes.values())))
    _label_layers(ax, layers, with_names=at is None)
    _list_lines(ax)
    return ax


def _layers(nodes: History) -> list[list[Node]]:
    """The inputs by their first use. A matrix begins a layer, which the vectors after it join, as a bias does."""
    operands = [parent for node in reversed(nodes) for parent in node.parents if parent]
    used = dict.fromkeys(filter(is_input, operands))
    layers: list[list[Node]] = []
    for node in used or nodes:
        if layers and len(node.shape) < 2 <= len(layers[-1][0].shape):
            layers[-1].append(node)
        else:
            layers.append([node])
    return layers


def _named(nodes: History, name: str) -> list[Node]:
    found = [node for node in reversed(nodes) if node.name == name]
    if not found:
        raise ValueError(f"no Value behind the loss is called {name!r}: name each one, as in `h.name = {name!r}`")
    return found


@np.errstate(all="ignore")
def _sizes(nodes: History, wanted: set[Node]) -> dict[Node, float]:
    root, sizes = nodes[0], dict.fromkeys(wanted, 0.0)
    seed = np.ones(root.shape, root.out.dtype)[()]
    for node, g in gradients(nodes, seed, CarefulPull(root, None, fixed_elements(nodes))):
        if node in wanted:
            elements = np.abs(finished(g, node)).astype(float).ravel()
            sizes[node] = np.hypot.reduce(elements, initial=0) / np.sqrt(elements.size or 1)  # squares would vanish
    return sizes


def _draw_sizes(ax: "Axes", places: Array, sizes: Array, style: str, ink: str) -> Any:
    """A logarithmic axis has no place for 0 or for infinity, so those are marked at its edges."""
    is_zero, is_finite = sizes == 0, np.isfinite(sizes)
    [line] = ax.plot(places, np.where(is_finite & ~is_zero, sizes, np.nan), style, color=ink, markersize=6)
    for where, height, marker in ((is_zero, 0, "v"), (~is_finite, 1, "^")):
        if where.any():
            edge = np.full(where.sum(), height)
            ax.plot(places[where], edge, marker, color=ink, transform=ax.get_xaxis_transform(), clip_on=False)
    return line


def _leave_room(ax: "Axes", sizes: Array) -> None:
    """A factor of ten each way from the middle, so that gradients of one size lie flat."""
    shown = sizes[np.isfinite(sizes) & (sizes > 0)]
    middle = np.exp(np.log(shown).mean()) if shown.size else 1.0
    ax.update_datalim([(1, middle / 10), (1, middle * 10)])
    ax.autoscale_view()


def _label_layers(ax: "Axes", layers: list[list[Node]], with_names: bool) -> None:
    """By name, as long as every network on these axes has the same names."""
    names = ["\n".join(printable(node.name) for node in layer if node.name) for layer in layers]
    is_first = len(our_lines(ax)) == 1
    agrees = is_first or names == [text.get_text() for text in ax.get_xticklabels()]
    are_legible = all(names) and len(names) <= MAX_TICKS
    if with_names and agrees and are_legible:
        ax.set_xticks(range(1, len(names) + 1), names, parse_math=False)
    else:
        from matplotlib.ticker import MaxNLocator, ScalarFormatter

        ax.xaxis.set(major_locator=MaxNLocator(integer=True), major_formatter=ScalarFormatter())
    longest = max(len(line.get_xdata()) for line in our_lines(ax))
    ax.set_xlim(0.5, longest + 0.5)


def _list_lines(ax: "Axes") -> None:
    if entries := list(_entries(ax)):
        add_legend(ax, *zip(*entries, strict=True))


def _entries(ax: "Axes") -> Iterator[tuple[Any, str]]:
    from matplotlib.lines import Line2D

    yield from ((line, LABELS[line]) for line in our_lines(ax) if LABELS[line])
    for marker, meaning in MARKS.items():
        if any(line.get_marker() == marker for line in ax.lines):
            yield Line2D([], [], marker=marker, linestyle="", color="gray"), meaning
