"""Setting out the sections of an explanation: as text of limited width, and as HTML."""

import html
import locale
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from .text import width, wrapped

COLUMNS = 100
GAP = "  "
WIDEST_BLOCK = COLUMNS - 10
"""What is left beside the number of a step."""
SIGMA = re.compile(r"σ(?=[²³]?\()")
"""The function, and not a user's name for a spread."""


class Block(NamedTuple):
    """The lines of an array, under a title."""

    lines: list[str]
    title: str = ""

    @property
    def width(self) -> int:
        return max(map(width, [self.title, *self.lines]))


class Line(NamedTuple):
    """A row of `cells`, or a sentence with `blocks` under it.

    On the page it points at the parts `lit`, and uncovers the `values` and the `gradients` of others.
    """

    cells: tuple[str, ...] | str
    number: int | None = None
    blocks: Sequence[Block] = ()
    lit: str = ""
    values: str = ""
    gradients: str = ""


class Section(NamedTuple):
    title: str
    alignment: str
    lines: list[Line]


def as_text(section: Section) -> str:
    if not _can_print("σ"):
        section = section._replace(lines=[line._replace(cells=_spelled_out(line.cells)) for line in section.lines])
    digits = max(len(str(line.number or "")) for line in section.lines)
    margin = len(GAP) + (digits and digits + len(GAP))
    room = COLUMNS - margin
    widths = _widths([line.cells for line in section.lines if isinstance(line.cells, tuple)], room)
    texts = [section.title]
    for line in section.lines:
        if isinstance(line.cells, str):
            first, *rest = wrapped(line.cells, room)
        else:
            first, *rest = _row(line.cells, widths, section.alignment, room)
        rest += [GAP + text for text in _side_by_side(line.blocks, room - len(GAP))]
        texts.append(f"{line.number or ''}{GAP}".rjust(margin) + first)
        texts += [" " * margin + text for text in rest]
    return "\n".join(map(str.rstrip, texts))


def _can_print(letter: str) -> bool:
    """Whether both `print` and a file opened with no `encoding` can take it. On Windows, files and pipes lack Greek."""
    encodings = [getattr(sys.stdout, "encoding", None) or "utf-8", locale.getpreferredencoding(do_setlocale=False)]
    return all(letter.encode(encoding, "ignore") for encoding in encodings)


def _spelled_out(cells: tuple[str, ...] | str) -> tuple[str, ...] | str:
    if isinstance(cells, str):
        return SIGMA.sub("sigmoid", cells)
    return tuple(SIGMA.sub("sigmoid", cell) for cell in cells)


def _widths(rows: list[tuple[str, ...]], room: int) -> list[int]:
    """Of each column. Until they fit, the longest cell no longer counts, and will break its row."""
    columns = [sorted({0, *map(width, column)}) for column in zip(*rows, strict=True)]
    while sum(column[-1] + len(GAP) for column in columns if column[-1]) > room + len(GAP):
        max(columns, key=max).pop()
    return [column[-1] for column in columns]


def _padded(cell: str, room: int, side: str = "<") -> str:
    spaces = " " * (room - width(cell))
    return spaces + cell if side == ">" else cell + spaces


def _row(cells: tuple[str, ...], widths: list[int], alignment: str, room: int) -> list[str]:
    """After a cell that is too long for its column, the row goes on in the next line."""
    padded = list(map(_padded, cells, widths, alignment))
    for place, cell in enumerate(cells, 1):
        if width(cell) > widths[place - 1]:
            rest = _row(("",) * place + cells[place:], widths, alignment, room) if any(cells[place:]) else []
            return wrapped(GAP.join(filter(None, padded[:place])), room) + rest
    return [GAP.join(filter(None, padded))]


def _side_by_side(blocks: Sequence[Block], room: int) -> Iterator[str]:
    """As many beside each other as there is room for, and the others below."""
    bands: list[list[Block]] = []
    for block in blocks:
        if not bands or sum(each.width + len(GAP) for each in bands[-1]) + block.width > room:
            bands.append([])
        bands[-1].append(block)
    for band in bands:
        columns = [[block.title, *block.lines] if block.title else block.lines for block in band]
        for texts in zip_longest(*columns, fillvalue=""):
            yield GAP.join(_padded(text, block.width) for text, block in zip(texts, band, strict=True))


def as_table(section: Section) -> str:
    span = len(section.alignment) + 1  # a last column, which no row fills, takes what a long sentence needs
    rows = [f'<tr><th colspan="{span + 1}" style="text-align: left">{section.title}</th></tr>']
    for line in section.lines:
        if isinstance(line.cells, str):
            content = _cell(html.escape(line.cells) + _as_figures(line.blocks), "<", span)
        else:
            content = "".join(map(_cell, map(html.escape, line.cells), section.alignment)) + _cell("", "<")
        marks = f'data-lit="{line.lit}" data-values="{line.values}" data-gradients="{line.gradients}"'
        rows.append(f"<tr {marks}>{_cell(str(line.number or ''), '>')}{content}</tr>")
    kind = "numbers" if ">" in section.alignment else "words"
    # The other classes keep a notebook from reading the dollar signs in a name as mathematics.
    return f'<table class="{kind} tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def _cell(content: str, side: str, span: int = 1) -> str:
    spanning = f' colspan="{span}"' if span > 1 else ""
    return f'<td{spanning} style="text-align: {"right" if side == ">" else "left"}">{content}</td>'


def _as_figures(blocks: Sequence[Block]) -> str:
    if not blocks:
        return ""
    texts = ("\n".join(filter(None, [block.title, *block.lines])) for block in blocks)
    figures = "".join(f'<pre style="margin: 2px 0">{html.escape(text)}</pre>' for text in texts)
    return f'<div style="display: flex; flex-wrap: wrap; column-gap: 2em">{figures}</div>'
