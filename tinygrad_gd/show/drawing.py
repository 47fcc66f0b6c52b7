"""The graph as a picture: values flow to the right, and gradients come back along the same arrows."""

import html
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..engine.core import Array
from .boxes import LIMIT, Box
from .folding import Expand
from .formula import typeset
from .subject import Subject
from .text import Room, broken, extremes, grid, summary, wrapped
from .walk import Walk

if TYPE_CHECKING:
    from .digraph import Drawing

INK, FAINT, ALARM = "#1f2933", "#66717d", "#c81e1e"
VALUE, GRADIENT = "#102a43", "#a8480b"
"""The page that steps through a drawing hides what is not yet known by these colours."""
FILLS = {"input": "#d6e8fa", "parameter": "#d6e8fa", "data": "#fbf3d9", "constant": "#ffffff", "output": "#d7f0dc"}
PLAIN = "#f1f3f5"

LETTERS, BOLD_LETTERS = 26, 22
"""A box is about this wide, so that the seven in a row of a two-layer network fit a slide."""
WHOLE = Room(rows=8, columns=4, digits=3)
"""The largest matrix that is drawn whole."""
SLIDE, SLIDE_CHAIN = "13.3,7.45", 9
"""In inches. A chain of up to this many arrays can still be read when it is shrunk to that; others keep their size."""
MAX_RULES, MAX_LINES = 3, 6
"""A box lists this many contributions to its gradient, and a formula in it takes this many lines."""


def draw(
    subject: Any, x: Any = None, *, data: dict[str, Any] | None = None, limit: int = LIMIT, expand: Expand = False
) -> "Drawing":
    """The graph behind a Value, or behind `subject(x)`, with each value, gradient and local slope.

    The result is a `graphviz.Digraph`: it shows in a notebook, and has `.save("graph.svg")` and `.source`. A function
    is called as `minimize` calls its loss; beside a Value, `data` only names its arrays. Only the `limit` arrows
    nearest the output are drawn. A named loss or activation is one box, unless `expand` names it or is True.
    """
    walk = Walk(Subject(subject, x, data), limit, expand)
    graph = picture(walk)
    if 0 < len(_spine(walk)) <= SLIDE_CHAIN and len(walk.boxes) <= 2 * SLIDE_CHAIN:
        graph.attr(size=SLIDE)
    lines = [line for note in walk.notes for line in wrapped(note, 90)]
    if lines:
        graph.attr(label="<<br/>" + "".join(f'{_text(line)}<br align="left"/>' for line in lines) + ">")
    return graph


def picture(walk: Walk) -> "Drawing":
    from .digraph import Drawing  # graphviz is loaded only when it is needed

    font = {"fontname": "Arial,Helvetica,sans-serif", "fontsize": "12", "fontcolor": INK}
    graph = Drawing(
        "backpropagation",
        graph_attr={**font, "rankdir": "LR", "nodesep": "0.3", "ranksep": "0.25", "pad": "0.1", "labeljust": "l"},
        node_attr={**font, "shape": "plain"},
        edge_attr={**font, "color": FAINT, "arrowsize": "0.7"},
    )
    spine = _spine(walk)
    for box in walk.boxes:
        # Operands arrive in order, top to bottom, except where their order means nothing and would only cross arrows.
        ordered = box.fold or not (box.node and box.node.op.traits.commutes)
        group = "spine" if box in spine else None
        graph.node(box.id, _label(box, walk), id=box.id, ordering="in" if ordered else None, group=group)
        for position, operand in enumerate(box.operands):
            arrow = box.arrows.get(position)
            head = f"{box.id}:p{position}:w" if ordered and not spine else box.id
            label = f"<{_text(f' × {summary(arrow.step.slope)} ', GRADIENT)}>" if arrow and arrow.is_scalar else None
            graph.edge(operand.id, head, label, id=f"{box.id}p{position}", style="solid" if operand.node else "dashed")
    _frame_opened_calls(graph, walk)
    return graph


def _spine(walk: Walk) -> set[Box]:
    """The longest chain to the output. Boxes of arrays are tall, so they fit a slide only if this runs level."""
    if not any(box.shape for box in walk.boxes):
        return set()
    chains: dict[Box, list[Box]] = {}
    for box in walk.boxes:
        chains[box] = [box, *max((chains[operand] for operand in box.operands), key=len, default=[])]
    return set(chains[walk.output])


def _frame_opened_calls(graph: "Drawing", walk: Walk) -> None:
    frames: dict[int, tuple[str, list[Box]]] = {}
    for node, box in walk.shown.items():
        if node.call and not box.fold:
            frames.setdefault(id(node.call), (node.call.name, []))[1].append(box)
    for number, (name, boxes) in enumerate(frames.values()):
        with graph.subgraph(name=f"cluster{number}") as frame:
            frame.attr(label=f"<{_text(f'inside {name}', FAINT)}>", style="rounded,dotted", color=FAINT)
            plain_numbers = [each for box in boxes for each in box.operands if not each.name]
            for box in boxes + plain_numbers:
                frame.node(box.id)


def _text(text: str, color: str = INK, size: int = 12) -> str:
    """Even in an HTML label, Graphviz expands `\\N` and its like, and it cannot parse a lone `]`."""
    escaped = html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
    return f'<font color="{color}" point-size="{size}">{escaped}</font>'


def _across(content: str) -> str:
    return f'<td colspan="2">{content}</td>'


def _lines(formula: str, letters: int = LETTERS) -> list[str]:
    lines = broken(formula, letters)
    return lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 1], "…"]


def _headings(box: Box, walk: Walk) -> Iterator[str]:
    facts = ["output" if box is walk.output else box.role, f"shape {box.shape}" if box.shape else ""]
    if any(facts):
        yield _text(", ".join(filter(None, facts)), FAINT, 10)
    if box.is_cut:
        yield _text("operands left out", FAINT, 10)
    if box is walk.culprit:
        yield _text("not finite from here", ALARM, 10)
    title = (
        _lines(f"{box.name} = {typeset(box.formula)}", BOLD_LETTERS)
        if box.formula
        else [box.name or summary(box.value)]
    )
    yield "<br/>".join(f"<b>{_text(line)}</b>" for line in title)
    if box.about:
        yield "<br/>".join(_text(line, FAINT, 10) for line in wrapped(box.about, BOLD_LETTERS))


def _numbers(key: str, data: Array, color: str) -> str:
    """The row for a value or a gradient."""
    if not getattr(data, "shape", ()):
        return f'<td align="left">{_text(f"{key}  ", FAINT)}</td><td align="right">{_text(summary(data), color)}</td>'
    rows = grid(data, WHOLE)
    if rows is None:
        return _across("<br/>".join(_text(fact, color, 11) for fact in extremes(data) if data.size) or _text("empty"))
    side = "right" if len(rows[0]) > 1 else "center"
    cells = ["".join(f'<td align="{side}">{_text(f" {text}", color, 10)}</td>' for text in row) for row in rows]
    return _across(_table(cells, 'border="0" bgcolor="white" cellpadding="1"'))


def _rules(box: Box) -> Iterator[str]:
    """How its gradient comes about, where the slopes on the arrows do not say. They cannot for arrays."""
    if all(arrow.is_scalar for arrow in box.arrived):
        if box.shape:
            yield "grad"
        return
    for place, arrow in enumerate(box.arrived[:MAX_RULES]):
        yield from _lines(f"grad {'+=' if place else '='} {typeset(arrow.contribution)}")
    if box.uses > min(len(box.arrived), MAX_RULES):
        yield f"and {box.uses - min(len(box.arrived), MAX_RULES):,} more"


def _rows(box: Box, walk: Walk) -> Iterator[str]:
    yield from map(_across, _headings(box, walk))
    if box.name:
        yield _numbers("value", box.value, VALUE)
    if box.node:
        if rules := list(_rules(box)):
            yield _across("<br/>".join(_text(line, GRADIENT, 11) for line in rules))
        yield _numbers("grad", box.gradient, GRADIENT)


def _label(box: Box, walk: Walk) -> str:
    body = _table(list(_rows(box, walk)), 'border="0" cellpadding="2"')

    # A column of empty cells gives each operand's arrow a place of its own.
    ports = [f'<td port="p{position}" width="1" height="8"></td>' for position in range(len(box.operands) or 1)]
    ports[0] += f'<td rowspan="{len(ports)}" cellpadding="2">{body}</td>'
    color, border = (ALARM, 3) if box is walk.culprit else (FAINT, 2 if box is walk.output else 1)
    fill = FILLS.get("output" if box is walk.output else box.role, PLAIN)
    look = f'style="{"rounded" if box.node else "dashed"}" bgcolor="{fill}" color="{color}" border="{border}"'
    return "<" + _table(ports, f'{look} cellpadding="0"') + ">"


def _table(rows: list[str], attributes: str) -> str:
    return f'<table {attributes} cellborder="0" cellspacing="0">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
