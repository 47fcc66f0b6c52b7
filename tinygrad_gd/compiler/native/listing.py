"""Kernels as text for people: the loops that the machine code runs, in the manner of Python, without its tiles."""

from collections.abc import Callable
from itertools import count

import numpy as np

from ..source import indented, number
from .formulas import SYMBOLS, Apply, Formula, Operand
from .phases import Phase
from .placement import is_literal
from .statements import OK, Access, Buffer, Nest, Statement

_ASSIGNMENTS = {None: "=", "add": "+=", "all": "&=", "any": "|="}


def _index(axis: int) -> str:
    return "ijk"[axis] if axis < 3 else f"i{axis}"


def _formula(formula: Formula, operand: Callable[[int], str], bracket: bool = False) -> str:
    if type(formula) is Operand:
        return operand(formula.place)
    if type(formula) is not Apply:
        return number(formula)
    if formula.function == "negative":
        return "-" + _formula(formula.operands[0], operand, bracket=True)
    if formula.function not in SYMBOLS.values():
        return f"{formula.function}({', '.join(_formula(each, operand) for each in formula.operands)})"
    text = f" {formula.function} ".join(_formula(each, operand, bracket=True) for each in formula.operands)
    return f"({text})" if bracket else text


class Listing:
    """`names` has those of the buffers that Python knows. Every array is indexed as if it were flat."""

    def __init__(self, names: dict[Buffer, str], in_memory: set[Buffer]) -> None:
        self.names, self.in_memory, self.numbers = {OK: "ok", **names}, in_memory, count(1)

    def text(self, name: str, phases: list[Phase]) -> str:
        lines = []
        for phase in phases:
            loops = [line for nest in phase.nests for line in self._nest(nest, phase)]
            if phase.rows:
                loops = [
                    f"for block in blocks({phase.rows}, size={phase.block}, threads={phase.shares}):",
                    *indented(loops),
                ]
            lines += loops
        return (
            "\n".join([f"def {name}(arrays):  # in machine code", *indented(["ok = True", *lines, "return ok"])]) + "\n"
        )

    def _nest(self, nest: Nest, phase: Phase) -> list[str]:
        lines = list(map(self._statement, nest))
        for axis, length in reversed(list(enumerate(nest[0].dims))):
            span = f"block[:{length}]" if phase.rows and not axis else f"range({length})"
            lines = [f"for {_index(axis)} in {span}:", *indented(lines)]
        return lines

    def _statement(self, statement: Statement) -> str:
        target = self._element(statement.target)
        value = _formula(statement.formula, lambda place: self._element(statement.operands[place]))
        if statement.combine not in _ASSIGNMENTS:
            return f"{target} = {statement.combine}({target}, {value})"
        note = "  # starting afresh" if statement.at_once else ""
        return f"{target} {_ASSIGNMENTS[statement.combine]} {value}{note}"

    def _element(self, access: Access) -> str:
        buffer = access.buffer
        if is_literal(buffer):
            return number(np.asarray(buffer.var.value).item())  # type: ignore[union-attr]
        if buffer not in self.names:
            self.names[buffer] = f"v{next(self.numbers)}"
        if buffer.size == 1 or buffer not in self.in_memory:
            return self.names[buffer]
        steps = [(stride, _index(axis)) for axis, stride in enumerate(access.strides) if stride]
        steps += [(stride, self._element(index)) for index, stride in access.lookups]
        terms = [index if stride == 1 else f"{stride} * {index}" for stride, index in steps]
        if access.offset or not terms:
            terms.append(str(access.offset))
        return f"{self.names[buffer]}[{' + '.join(terms)}]"
