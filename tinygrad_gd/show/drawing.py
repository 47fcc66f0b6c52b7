"""The graph as a picture: values flow to the right, and gradients come back along the same arrows."""

import html
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .text import summary
from .walk import LIMIT, Box, Step, Walk

if TYPE_CHECKING:
    from .digraph import Drawing

INK, FAINT, GRADIENT, ALARM = "#1f2933", "#66717d", "#a8480b", "#c81e1e"
FILLS = {"input": "#d6e8fa", "constant": "#ffffff", "output": "#d7f0dc", "": "#f1f3f5"}


def draw(subject: Any, x: Any = None, *, data: dict[str, Any] | None = None, limit: int = LIMIT) -> "Drawing":
    """The graph behind a Value, or behind `subject(x)`, with each value, gradient and local slope.

    The result is a `graphviz.Digraph`: it shows in a notebook, and has `.save("graph.svg")` and `.source`. A function
    is called as `minimize` calls its loss. Only the `limit` arrows nearest the output are drawn.
    """
    return picture(Walk(subject, x, data, limit))


def picture(walk: Walk) -> "Drawing":
    from .digraph import Drawing  # graphviz is loaded only when it is needed

    font = {"fontname": "Arial,Helvetica,sans-serif", "fontsize": "12", "fontcolor": INK}
    graph = Drawing(
        "backpropagation",
        graph_attr={**font, "rankdir": "LR", "nodesep": "0.4", "ranksep": "0.25", "pad": "0.15", "labeljust": "l"},
        node_attr={**font, "shape": "plain"},
        edge_attr={**font, "color": FAINT, "arrowsize": "0.7"},
    )
    for box in walk.boxes:
        # Operands arrive in order, top to bottom, except where their order means nothing and would only cross arrows.
        ordered = not (box.node and box.node.op.traits.commutes)
        graph.node(box.id, _label(box, walk), id=box.id, ordering="in" if ordered else None)
        for position, operand in enumerate(box.operands):
            step = box.steps.get(position)
            head = f"{box.id}:p{position}:w" if ordered else box.id
            label = f"<{_text(f'  {_slope(step)}  ', GRADIENT)}>" if step else None
            graph.edge(operand.id, head, label, id=f"{box.id}p{position}", style="solid" if operand.node else "dashed")
    lines = [line for note in walk.notes for line in textwrap.wrap(note, 90)]
    if lines:
        graph.attr(label="<<br/>" + "".join(f'{_text(line)}<br align="left"/>' for line in lines) + ">")
    return graph


def _text(text: str, color: str = INK, size: int = 12) -> str:
    """Even in an HTML label, Graphviz expands `\\N` and its like, and it cannot parse a lone `]`."""
    escaped = html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
    return f'<font color="{color}" point-size="{size}">{escaped}</font>'


def _slope(step: Step) -> str:
    return textwrap.shorten(step.formula, 40, placeholder=" …") if step.slope is None else f"× {summary(step.slope)}"


def _role(box: Box, walk: Walk) -> str:
    if box is walk.output:
        return "output"
    if box.node is None:
        return "constant"
    return "input" if box.is_input else ""


def _headings(box: Box, walk: Walk) -> Iterator[str]:
    if role := _role(box, walk):
        yield _text(role, FAINT, 10)
    if box.is_cut:
        yield _text("operands left out", FAINT, 10)
    if box is walk.culprit:
        yield _text("not finite from here", ALARM, 10)
    title = f"{box.name} = {box.formula}" if box.formula else box.name or summary(box.value)
    yield f"<b>{_text(title)}</b>"


def _facts(box: Box) -> Iterator[tuple[str, str]]:
    if np.ndim(box.value):
        yield "shape", _text(str(box.value.shape))
    if box.name:
        yield "value", _text(summary(box.value))
    if box.node:
        yield "grad", _text(summary(box.gradient), GRADIENT)


def _label(box: Box, walk: Walk) -> str:
    role = _role(box, walk)
    rows = [f'<td colspan="2">{heading}</td>' for heading in _headings(box, walk)]
    for key, fact in _facts(box):
        rows.append(f'<td align="left">{_text(f"{key}  ", FAINT)}</td><td align="right">{fact}</td>')
    body = _table(rows, 'border="0" cellpadding="2"')

    # A column of empty cells gives each operand's arrow a place of its own.
    ports = [f'<td port="p{position}" width="1" height="8"></td>' for position in range(len(box.operands) or 1)]
    ports[0] += f'<td rowspan="{len(ports)}" cellpadding="4">{body}</td>'
    color, border = (ALARM, 3) if box is walk.culprit else (FAINT, 2 if role == "output" else 1)
    look = f'style="{"rounded" if box.node else "dashed"}" bgcolor="{FILLS[role]}" color="{color}" border="{border}"'
    return "<" + _table(ports, f'{look} cellpadding="0"') + ">"


def _table(rows: list[str], attributes: str) -> str:
    return f'<table {attributes} cellborder="0" cellspacing="0">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
