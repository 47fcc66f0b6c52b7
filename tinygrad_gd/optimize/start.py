"""Trying the loss at the start, so that a run that cannot work is refused with its cause."""

from typing import Any

import numpy as np

from ..engine.blame import blame
from ..engine.mode import using
from ..engine.pullback import Pullback
from ..engine.value import Value, constant, data_of, node_of
from .data import Columns, row_count
from .objective import Objective
from .problem import Problem


def _tried(objective: Objective, columns: Columns) -> tuple[list[int], str]:
    """The places of the parameters that the loss does not use, and the cause if it or its gradient is not finite."""
    params = tuple(map(Value, objective.layout.arrays))
    with using(tracking=True):
        loss = objective(params, *columns)
    inputs: list[Any] = list(map(node_of, params))
    with using(tracking=False):
        back = Pullback(loss, inputs)
        victims = [node for node, g in zip(inputs, back(loud=False), strict=True) if not np.isfinite(g).all()]
    if not back.nodes:
        raise ValueError(
            "the loss does not depend on the parameters, or only through what has no slope (`.data`, `.item()`, "
            "a comparison, `floor`, `argmax`): compute it from its arguments"
        )
    if np.isfinite(data_of(loss)) and not victims:
        used = set(back.nodes)
        return [place for place, node in enumerate(inputs) if node not in used], ""
    cause = blame(back.nodes, loss.dtype.type(1), None, [*victims, *back.nodes][0])[1]
    what = "the gradient is not finite" if np.isfinite(data_of(loss)) else f"the loss is {objective.sign * loss.item()}"
    return [], f"{what} at the start: {cause}"


def _missing_cell(objective: Objective, columns: Columns, first_row: int) -> str:
    """The cell that spoils the loss, if one does. Missing cells that the loss masks are not to blame."""
    filled = tuple(constant(np.nan_to_num(data_of(column), nan=1, posinf=1, neginf=1)) for column in columns)
    if _tried(objective, filled)[1]:
        return ""
    for k, (name, column) in enumerate(zip(objective.names, columns, strict=True)):
        cells = np.argwhere(~np.isfinite(np.atleast_1d(data_of(column))))
        if len(cells) and _tried(objective, (*filled[:k], column, *filled[k + 1 :]))[1]:
            row, *rest = cells[0]
            place = f"row {first_row + row}" + "".join(f", column {each}" for each in rest)
            return (
                f"the loss or its gradient is not finite at the start, because data[{name!r}] holds "
                f"{np.atleast_1d(data_of(column))[row, *rest]} at {place} (counted from 0; {len(cells)} such cells). "
                "Drop or fill those rows, or mask them in the loss"
            )
    return ""


def check_start(problem: Problem) -> tuple[float, list[int]]:
    """The loss at the start, and the places of the parameters that it does not use."""
    objective, first_row, loss = problem.objective, 0, np.nan
    for part in problem.table.parts():
        unused, trouble = _tried(objective, part)
        if trouble:
            raise ValueError(_missing_cell(objective, part, first_row) or trouble)
        if not first_row:
            loss = problem.loss(problem.layout.arrays)
        if np.isfinite(loss):  # otherwise a later part is at fault
            return loss, unused
        first_row += row_count(part)
    raise ValueError(f"the loss over all the data is {loss} at the start, though it is finite on each part")
