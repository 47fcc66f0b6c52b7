"""The backward pass in words and numbers: as text, as a table, and as a page to step through."""

import math
import os
from collections.abc import Iterator
from importlib.resources import files
from itertools import count, islice
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ..engine.core import Array
from .boxes import LIMIT, Arrow, Box, Step
from .drawing import GRADIENT, VALUE, picture
from .folding import Expand
from .formula import bracketed, typeset
from .forward_mode import Pass, passes, tangent_formula
from .layout import WIDEST_BLOCK, Block, Line, Section, as_table, as_text
from .subject import Subject, is_input
from .text import Room, counted, in_lines, summary
from .walk import Walk

MAX_TERMS = 6
"""Of a sum of contributions that are written out. More would not fit a line."""
MAX_PASSES = 5
"""Of forward mode, each a column of its table. Beside matrices there is room for one."""
WHOLE = Room(rows=10, columns=8, digits=4)
"""The largest matrix that is printed whole."""


def explain(
    subject: Any,
    x: Any = None,
    *,
    data: dict[str, Any] | None = None,
    limit: int = LIMIT,
    expand: Expand = False,
    forward_mode: bool = False,
) -> "Explanation":
    """The forward and backward passes behind a Value, or behind `subject(x)`, step by step. Arguments as for `draw`.

    With `forward_mode`, the same derivatives are also worked out from the inputs on, beside the backward pass's.
    """
    return Explanation(Walk(Subject(subject, x, data), limit, expand), forward_mode)


class Explanation:
    """Print it, show it in a notebook, or `save` it. `steps` and `gradients` hold the numbers, for programs.

    With forward mode, `tangents["x"]["v1"]` is the slope of `v1` by `x`, for each of the passes that are shown.
    """

    def __init__(self, walk: Walk, forward_mode: bool) -> None:
        self._walk = walk
        self.steps = [arrow.step for box in reversed(walk.boxes) for arrow in box.arrows.values()]
        inputs = [box for box in walk.boxes if box.is_input]
        self.gradients = {box.name: box.gradient for box in inputs}
        has_matrices = any(len(box.shape) > 1 for box in walk.shown.values())
        shown = list(islice(passes(walk), 1 if has_matrices else MAX_PASSES)) if forward_mode else []
        self.tangents = {each.name: {box.name: each.at(node) for node, box in walk.shown.items()} for each in shown}
        sections = [
            Section("Forward pass", "<<<<<", list(_forward(walk))),
            Section("Backward pass", "<><><><", list(_backward(walk))),
            Section("Gradients", "<<<", list(map(_gradient, inputs))),
        ]
        if forward_mode:
            lines = list(_both_modes(walk, shown))
            sections.append(Section("Forward mode beside reverse mode", "<" + ">" * (len(shown) + 1), lines))
        sections.append(Section("Notes", "", [Line(note) for note in walk.notes]))
        self._sections = [section for section in sections if section.lines]

    def __repr__(self) -> str:
        return "\n\n".join(map(as_text, self._sections))

    def _repr_html_(self) -> str:
        return "\n".join(map(as_table, self._sections))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page that steps through the drawn graph."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"an explanation is saved as a page, so end {str(path)!r} in .html. For text, use `str`")
        svg = picture(self._walk).pipe(format="svg", encoding="utf-8")
        template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
        graph = svg[svg.index("<svg") :]
        page = template.substitute(graph=graph, tables=self._repr_html_(), value=VALUE, gradient=GRADIENT)
        Path(path).write_text(page, "utf-8")


def _block(data: Array, title: str = "") -> Block:
    whole = Block(in_lines(data, WHOLE), title)
    return whole if whole.width <= WIDEST_BLOCK else Block([summary(data)], title)


def _forward(walk: Walk) -> Iterator[Line]:
    for number, box in enumerate([box for box in walk.boxes if box.name], 1):
        formula = f"= {typeset(box.formula)}" if box.formula else ""
        lit = " ".join([box.id, *(f"{box.id}p{position}" for position in range(len(box.operands)))])
        if box.shape:
            facts = ", ".join(filter(None, [box.role, f"shape {box.shape}", box.about]))
            title = f"{box.name} {formula}".rstrip()
            yield Line(f"{title}: {facts}", number, [_block(box.value)], lit, values=box.id)
        else:
            yield Line((box.name, formula, "=", summary(box.value), box.role), number, lit=lit, values=box.id)


def _backward(walk: Walk) -> Iterator[Line]:
    """Newest value first: by the time we reach a value, every use of it has made its contribution."""
    output, numbers, has_heading = walk.output, count(1), False
    start = f"Start from grad({output.name}) = 1{' in every element' if output.shape else ''}."
    yield Line(start, lit=output.id, gradients=output.id)
    for box in reversed(walk.boxes):
        if box.uses != 1 and box.node and box is not output:
            yield _added_up(box)
        for position, arrow in box.arrows.items():
            operand = box.operands[position]
            if arrow.is_scalar and not has_heading:
                has_heading = True
                yield Line(("", "upstream", "×", "local slope", "=", "contribution", ""))
            lit = f"{box.id} {arrow.id} {operand.id}"
            uncovered = f"{arrow.id} {operand.id}" if operand.uses == 1 else arrow.id
            line = _product(arrow) if arrow.is_scalar else _rule(arrow, operand)
            yield line._replace(number=next(numbers), lit=lit, gradients=uncovered)
            yield from (Line(remark, lit=lit) for remark in _remarks(arrow.step))


def _product(arrow: Arrow) -> Line:
    """A step on single numbers, as a row of the table."""
    step = arrow.step
    rule = f"d{bracketed(step.output)}/d{bracketed(step.input)} = {typeset(arrow.slope or arrow.contribution)}"
    return Line(
        (rule, summary(step.upstream), "×", summary(step.slope), "=", summary(step.product), f"to {step.input}")
    )


def _rule(arrow: Arrow, operand: Box) -> Line:
    """A step on arrays: the whole rule, over its numbers."""
    step, blocks = arrow.step, [_block(arrow.step.contribution)]
    is_elementwise = step.slope is not None and np.ndim(step.upstream)
    if is_elementwise and np.any(step.slope != 1):
        blocks = [_block(step.upstream, "upstream"), _block(step.slope, "local slope")]
        blocks.append(_block(step.contribution, "contribution"))
    return Line(
        f"grad({operand.name}) {'=' if operand.uses == 1 else '+='} {typeset(arrow.contribution)}", None, blocks
    )


def _added_up(box: Box) -> Line:
    if not box.uses:
        return Line(f"Nothing comes back to {box.name}, so its gradient is 0.", lit=box.id, gradients=box.id)
    reason = f"{box.name} was used {box.uses:,} times, so its contributions add up:"
    if box.shape:
        return Line(reason, None, [_block(box.gradient)], box.id, gradients=box.id)
    terms = [_as_a_term(arrow.step.contribution) for arrow in box.arrived[:MAX_TERMS]]
    if box.uses > len(terms):
        terms.append(f"{box.uses - len(terms):,} more")
    total = f"grad({box.name}) = {' + '.join(terms)} = {summary(box.gradient)}"
    return Line(f"{reason} {total}", lit=box.id, gradients=box.id)


def _as_a_term(number: Array) -> str:
    """A negative or a complex number needs brackets within a sum."""
    text = summary(number)
    return f"({text})" if text.startswith("-") or np.iscomplexobj(number) else text


def _remarks(step: Step) -> Iterator[str]:
    if step.slope is not None and np.any((step.product == 0) & ~(np.isfinite(step.slope) & np.isfinite(step.upstream))):
        yield "An element that was dropped, as by where, max or an index, contributes 0 whatever it is multiplied by."
    if step.product.shape != step.contribution.shape:
        source = f"shape {step.contribution.shape}" if step.contribution.shape else "one number"
        yield (
            f"{step.input} was broadcast from {source} to {step.product.shape}, "
            "so its copies' contributions are summed."
        )


def _gradient(box: Box) -> Line:
    if box.shape:
        return Line(f"grad({box.name}): shape {box.shape}", None, [_block(box.gradient)], box.id)
    return Line((f"grad({box.name})", "=", summary(box.gradient)), lit=box.id)


def _both_modes(walk: Walk, shown: list[Pass]) -> Iterator[Line]:
    """A column for each pass. Forward mode fills its own from the top, and reverse mode from the bottom."""
    titles = [f"d/d{bracketed(each.name)}" for each in shown] + ["grad"]
    yield Line(
        "Forward mode nudges one input, and carries the effect v' on each value v from the first row to the last. "
        "Reverse mode carries grad from the last row to the first."
    )
    tracked = [(box, box.node) for box in walk.boxes if box.node]
    if not all(box.shape for box, _ in tracked):
        yield Line(("", *["forward"] * len(shown), "reverse"))
        yield Line(("", *titles))
    for number, (box, node) in enumerate(tracked, 1):
        rule = f"{bracketed(box.name)}'"
        if box.operands or box.is_cut:
            rule += f" = {typeset(tangent_formula(box, node))}"
        columns = [*(each.at(node) for each in shown), box.gradient]
        if box.shape:
            yield Line(rule, number, list(map(_block, columns, titles)), box.id)
        else:
            yield Line((rule, *map(summary, columns)), number, lit=box.id)
    yield from (Line(sentence, lit=walk.output.id) for sentence in _comparison(walk, shown))


def _comparison(walk: Walk, shown: list[Pass]) -> Iterator[str]:
    inputs = sum(math.prod(node.shape) for node in walk.nodes if is_input(node))
    outputs, root = math.prod(walk.output.shape), walk.nodes[0]
    part = f", of which {len(shown)} {'is' if len(shown) == 1 else 'are'} shown" if len(shown) < inputs else ""
    yield f"Forward mode needs a pass for each number in the inputs: {counted(inputs, 'pass', 'passes')}{part}."
    part = ". The one shown is for their sum" if outputs > 1 else ""
    yield f"Reverse mode needs a pass for each number in the output: {counted(outputs, 'pass', 'passes')}{part}."
    for each in shown:
        forward, reverse = np.real(each.at(root).sum()), np.real(each.source.gradient[each.element])
        if not np.isclose(forward, reverse, atol=each.rounding(), equal_nan=True):
            yield (
                f"The modes differ for {each.name}, with {summary(forward)} and {summary(reverse)}: a slope on the way "
                "is not finite, or a rule is not the upstream gradient times a slope."
            )
