"""The backward pass in words and numbers: as text, as a table, and as a page to step through."""

import html
import os
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np

from .drawing import GRADIENT, picture
from .text import summary, width
from .walk import LIMIT, Box, Step, Walk

MAX_TERMS = 6


def explain(subject: Any, x: Any = None, *, data: dict[str, Any] | None = None, limit: int = LIMIT) -> "Explanation":
    """The forward and backward passes behind a Value, or behind `subject(x)`, step by step. Arguments as for `draw`."""
    return Explanation(Walk(subject, x, data, limit))


class Line(NamedTuple):
    """A row of `cells`, or a sentence. On the page it points at the parts `lit`, and uncovers the parts `known`."""

    cells: tuple[str, ...] | str
    lit: str = ""
    known: str = ""


class Section(NamedTuple):
    title: str
    alignment: str
    lines: list[Line]


class Explanation:
    """Print it, show it in a notebook, or `save` it. `steps` and `gradients` hold the numbers, for programs."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self.steps = [step for box in reversed(walk.boxes) for step in box.steps.values()]
        inputs = [box for box in walk.boxes if box.is_input]
        self.gradients = {box.name: box.gradient for box in inputs}
        results = [Line((f"grad({box.name})", "=", summary(box.gradient)), box.id) for box in inputs]
        sections = [
            Section("Forward pass", "><<<<<", list(_forward(walk))),
            Section("Backward pass", "><><><><", list(_backward(walk))),
            Section("Gradients", "<<<", results),
            Section("Notes", "", [Line(note) for note in walk.notes]),
        ]
        self._sections = [section for section in sections if section.lines]

    def __repr__(self) -> str:
        return "\n\n".join(map(_as_text, self._sections))

    def _repr_html_(self) -> str:
        return "\n".join(map(_as_table, self._sections))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page that steps through the drawn graph."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"an explanation is saved as a page, so end {str(path)!r} in .html. For text, use `str`")
        svg = picture(self._walk).pipe(format="svg", encoding="utf-8")
        template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
        page = template.substitute(graph=svg[svg.index("<svg") :], tables=self._repr_html_(), gradient=GRADIENT)
        Path(path).write_text(page, "utf-8")


def _forward(walk: Walk) -> Iterator[Line]:
    for number, box in enumerate([box for box in walk.boxes if box.name], 1):
        facts = ["" if box.formula else "input" if box.node else "constant"]
        facts.append(f"shape {box.value.shape}" if box.value.ndim else "")
        cells = str(number), box.name, box.formula and f"= {box.formula}", "=", summary(box.value)
        arrows = " ".join(f"{box.id}p{position}" for position in range(len(box.operands)))
        yield Line((*cells, ", ".join(filter(None, facts))), f"{box.id} {arrows}")


def _backward(walk: Walk) -> Iterator[Line]:
    """Newest value first: by the time we reach a value, every use of it has made its contribution."""
    output, number = walk.output, 0
    yield Line(f"Start from grad({output.name}) = {summary(output.gradient)}.", output.id, output.id)
    if output.steps:
        yield Line(("", "", "upstream", "×", "local slope", "=", "contribution", ""))
    arrived: dict[Box, list[Step]] = defaultdict(list)
    for box in reversed(walk.boxes):
        if walk.uses[box] > 1:
            yield Line(_added_up(box, arrived[box], walk.uses[box]), box.id, box.id)
        for position, step in box.steps.items():
            operand, arrow, number = box.operands[position], f"{box.id}p{position}", number + 1
            arrived[operand].append(step)
            lit, known = f"{box.id} {arrow} {operand.id}", f"{arrow} {operand.id if walk.uses[operand] == 1 else ''}"
            rule, factors = step.formula, ("", "", "")
            if step.slope is not None:
                rule = f"d{step.output}/d{step.input} = {step.formula}"
                factors = summary(step.upstream), "×", summary(step.slope)
            yield Line((str(number), rule, *factors, "=", summary(step.product), f"to {step.input}"), lit, known)
            yield from (Line(remark, lit) for remark in _remarks(step))


def _added_up(box: Box, steps: list[Step], uses: int) -> str:
    terms = [_as_a_term(summary(step.contribution)) for step in steps[:MAX_TERMS]]
    if uses > len(terms):
        terms.append(f"{uses - len(terms):,} more")
    total = f"grad({box.name}) = {' + '.join(terms)} = {summary(box.gradient)}"
    return f"{box.name} was used {uses:,} times, so its contributions add up: {total}"


def _as_a_term(text: str) -> str:
    """A negative number or a range needs brackets within a sum."""
    is_range = " " in text and not text.startswith("[")
    return f"({text})" if is_range or text.startswith("-") else text


def _remarks(step: Step) -> Iterator[str]:
    if step.slope is not None and np.any((step.product == 0) & ~(np.isfinite(step.slope) & np.isfinite(step.upstream))):
        yield "An element that was dropped, as by where, max or an index, contributes 0 whatever it is multiplied by."
    if step.product.shape != step.contribution.shape:
        yield (
            f"{step.input} was broadcast from shape {step.contribution.shape} to {step.product.shape}, "
            f"so its copies' contributions are summed: {summary(step.contribution)}"
        )


def _as_text(section: Section) -> str:
    rows = [line.cells for line in section.lines if isinstance(line.cells, tuple)]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, room: int, side: str) -> str:
        return f"{cell:{side}{room + len(cell) - width(cell)}}"

    indent = " " * (widths[0] + 2) if rows and section.alignment.startswith(">") else ""
    texts = [
        indent + cells
        if isinstance(cells, str)
        else "  ".join(filter(None, map(padded, cells, widths, section.alignment)))
        for cells, _, _ in section.lines
    ]
    return "\n  ".join([section.title, *map(str.rstrip, texts)])


def _as_table(section: Section) -> str:
    def cell(text: str, side: str, span: int = 1) -> str:
        return f'<td colspan="{span}" style="text-align: {"right" if side == ">" else "left"}">{html.escape(text)}</td>'

    rows = [f'<tr><th colspan="8" style="text-align: left">{section.title}</th></tr>']
    for cells, lit, known in section.lines:
        content = (
            cell("", "<") + cell(cells, "<", 7)
            if isinstance(cells, str)
            else "".join(map(cell, cells, section.alignment))
        )
        rows.append(f'<tr data-lit="{lit}" data-known="{known}">{content}</tr>')
    # The classes keep a notebook from reading the dollar signs in a name as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
