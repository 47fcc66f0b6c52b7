"""What a check found, as text and as a notebook table."""

from dataclasses import dataclass, replace
from html import escape
from typing import Literal, NamedTuple

from ..tree import Path

Verdict = Literal["pass", "fail", "kink", "inconclusive"]


class Row(NamedTuple):
    entry: str
    claimed: float
    numerical: float
    bound: float
    verdict: Verdict


class Finding(NamedTuple):
    """The verdict on one input."""

    name: str
    verdict: Verdict
    reason: str


MAX_LINES = 40  # for the inputs: those of a deep network fit, and a tuple of a thousand numbers does not


@dataclass(frozen=True, repr=False)
class Report:
    """True only on a pass.

    verdict: "pass", "fail", "kink" or "inconclusive".
    reason: why, in words; for a fail, the likely mistake.
    worst: the keys and index of the worst entry, or None if no entry could be compared.
    rows: the worst entries, worst first.
    notes: what was checked, and any custom primitive at fault.
    inputs: the name, verdict and reason of each input.
    """

    verdict: Verdict
    reason: str
    worst: Path | None = None
    rows: tuple[Row, ...] = ()
    notes: tuple[str, ...] = ()
    inputs: tuple[Finding, ...] = ()

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def noting(self, *notes: str) -> "Report":
        """The same report, with these notes first."""
        return replace(self, notes=(*notes, *self.notes))

    def _cells(self) -> list[tuple[str, ...]]:
        body = [(r.entry, f"{r.claimed:.9g}", f"{r.numerical:.9g}", f"{r.bound:.2g}", r.verdict) for r in self.rows]
        return [Row._fields, *body] if body else []

    def _lines(self) -> list[str]:
        """A line for each input, if there are several."""
        if len(self.inputs) < 2:
            return []
        shown = list(self.inputs)
        if len(shown) > MAX_LINES:
            shown = [each for each in shown if each.verdict != "pass"][:MAX_LINES]
        width = max((len(each.name) for each in shown), default=0)
        lines = [f"{name:{width}}  {verdict}: {reason}".removesuffix(": ") for name, verdict, reason in shown]
        if len(shown) < len(self.inputs):
            lines.append(f"({len(self.inputs) - len(shown):,} more inputs are in `report.inputs`)")
        return lines

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  " + "  ".join(map(str.rjust, row, widths)) for row in cells]
        lines = ["  " + line for line in self._lines()]
        return "\n".join([f"{self.verdict}: {self.reason}", *lines, *table, *self.notes])

    def _repr_html_(self) -> str:
        def tag(name: str, text: str) -> str:
            return f"<{name}>{escape(text)}</{name}>"

        rows = ""
        for number, cells in enumerate(self._cells()):
            kind = "td" if number else "th"
            rows += "<tr>" + "".join(tag(kind, cell) for cell in cells) + "</tr>"
        notes = "".join(tag("p", note) for note in self.notes)
        lines = "".join(tag("div", line) for line in self._lines())
        body = f"<p>{tag('b', self.verdict)}: {escape(self.reason)}</p>{lines}<table>{rows}</table>{notes}"
        # These classes keep a notebook from reading a name between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
