"""Trying the loss at the start: choosing how to differentiate it, or refusing the run with its cause."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..caught import minding_refusals
from ..engine.blame import blame
from ..engine.mode import using, watching_stops
from ..engine.pullback import Pullback, start
from ..engine.value import constant, data_of, node_of
from .containers import Coded
from .data import Columns, row_count
from .differences import NOISE_SPACING, Differences
from .objective import Objective
from .problem import Problem
from .recordings import recordings_for
from .self_check import is_gradient_error, obstacle_in
from .survey import Survey


def _error_in(call: Callable[..., Any], *args: Any) -> Exception | None:
    try:
        call(*args)
    except Warning:  # the user has asked for it to be an error
        raise
    except Exception as error:
        return error
    return None


class Trial:
    """One traced call at the start, and its backward pass."""

    def __init__(self, objective: Objective, columns: Columns) -> None:
        params = tuple(map(start, objective.parameters.layout.arrays))
        with using(tracking=True), watching_stops() as self.stops:
            self.loss = minding_refusals(objective.traced, params, *columns)
        self.sign = objective.sign
        self.inputs: list[Any] = list(map(node_of, params))
        with using(tracking=False):
            self.back = Pullback(self.loss, self.inputs)
            self.gradients = self.back(loud=False)
        self.victims = [node for node, g in zip(self.inputs, self.gradients, strict=True) if not np.isfinite(g).all()]
        self.finite = bool(np.isfinite(data_of(self.loss)))
        self.sound = self.finite and not self.victims

    def unused(self) -> list[int]:
        used = set(self.back.nodes)
        return [place for place, node in enumerate(self.inputs) if node not in used]

    def trouble(self) -> str:
        nodes = self.back.nodes
        if not nodes:
            return (
                "the loss does not depend on the parameters, or only through what has no slope (`.data`, `.item()`, "
                "a comparison, `floor`, `argmax`): compute it from its arguments"
            )
        cause = blame(nodes, self.loss.dtype.type(1), None, [*self.victims, *nodes][0])[1]
        what = "the gradient is not finite" if self.finite else f"the loss is {self.sign * self.loss.item()}"
        return f"{what} at the start: {cause}"


def _missing_cell(problem: Problem, columns: Columns, first_row: int) -> str:
    """The cell that spoils the loss, if one does. Missing cells that the loss masks are not to blame."""
    start = problem.parameters.start

    def is_sound(columns: Columns) -> bool:
        return bool(np.isfinite(np.hstack(problem.derivatives.slope(start, *columns))).all())

    filled = tuple(constant(np.nan_to_num(data_of(column), nan=1, posinf=1, neginf=1)) for column in columns)
    if not is_sound(filled):
        return ""
    for k, (name, column) in enumerate(zip(problem.table.names, columns, strict=True)):
        numbers = np.atleast_1d(data_of(column))
        cells = np.argwhere(~np.isfinite(numbers))
        if len(cells) and not is_sound((*filled[:k], column, *filled[k + 1 :])):
            row, *rest = cells[0]
            place = f"row {first_row + row}" + "".join(f", column {each}" for each in rest)
            return (
                f"the loss or its gradient is not finite at the start, because data[{name!r}] holds "
                f"{numbers[row, *rest]} at {place} (counted from 0; {len(cells)} such cells). "
                "Drop or fill those rows, or mask them in the loss"
            )
    return ""


def _try_arrays(problem: Problem, part: Columns, mistake: Exception) -> None:
    """Hand the data over as arrays if only then the loss runs, as one does that says `X[:, 0]` of a frame."""
    objective, start = problem.objective, problem.parameters.layout.arrays
    about_labels = any(word in str(mistake) for word in ("align", "labeled"))
    if about_labels or problem.table.mispairing or any(problem.parameters.containers):
        return
    containers, traces = objective.containers, _error_in(Trial, objective, part) is None
    objective.containers = {name: each if isinstance(each, Coded) else None for name, each in containers.items()}
    if _error_in(objective.plain, start, *part) is None:
        return
    if traces or _error_in(Trial, objective, part):  # a loss that runs only on Values keeps their labels if it can
        objective.containers = containers


def _first_trial(problem: Problem, part: Columns) -> Trial | None:
    """Trace the loss. Where that fails but the plain call runs, go on by differences."""
    objective, start = problem.objective, problem.parameters.layout.arrays
    if any(objective.containers.values()) and (mistake := _error_in(objective.plain, start, *part)):
        _try_arrays(problem, part, mistake)
    if problem.by_differences:
        return None
    try:
        return Trial(objective, part)
    except Warning:
        raise
    except Exception as error:
        obstacle = error
    mistake = _error_in(objective.plain, start, *part)
    if mistake is None:
        problem.use_differences(obstacle_in(obstacle))
        return None
    only_on_values = isinstance(mistake, AttributeError)
    raise mistake if is_gradient_error(obstacle) and not only_on_values else obstacle


def _has_slopes(problem: Problem, part: Columns, anywhere: bool) -> bool:
    """Whether differences find a finite gradient at the start, and, if it must be shown, any slope near it."""
    differences, parameters = Differences(problem.objective, ""), problem.parameters
    try:
        gradient = differences.slope(parameters.start, *part)[1]
        sloping = anywhere or gradient.any() or differences.slope(parameters.nearby(), *part)[1].any()
    except (AttributeError, TypeError):  # a loss that runs only on Values
        return False
    return bool(sloping and np.isfinite(gradient).all())


def _starts_on_the_edge(problem: Problem, part: Columns) -> bool:
    """Of the loss's domain, as a root does at 0. Differences would hide that its slope is infinite there."""
    parameters, plain = problem.parameters, Differences(problem.objective, "").of_vector(part)
    sizes = NOISE_SPACING * parameters.scale(parameters.start)
    steps = (sizes * parameters.axis(k) for k in range(parameters.size))
    ends = (problem.bounds.clip(parameters.start + side * step) for step in steps for side in (1, -1))
    return not all(np.isfinite(plain(end)) for end in ends)


def _trouble(problem: Problem, part: Columns, trial: Trial | None) -> str:
    """What keeps the run from starting on these rows, if anything."""
    if trial and trial.sound and trial.back.nodes:
        return ""
    if trial and not trial.back.nodes:
        if not _has_slopes(problem, part, anywhere=False):
            return trial.trouble() if trial.finite else f"the loss is {trial.sign * trial.loss.item()} at the start"
        problem.use_differences(
            "Backpropagation finds no way from the parameters to the loss: see `.data` and `.item()`"
        )
    loss, gradient = problem.restricted(part).slope(problem.parameters.start)
    if np.isfinite(loss):  # as with a root at its bound of 0, or a zero weight on an infinite term
        return ""
    if trial is None:
        loss = problem.objective.sign * problem.objective.plain(problem.parameters.layout.arrays, *part)
        if not np.isfinite(loss):
            return f"the loss is {loss} at the start"
        name = problem.parameters.name(int(np.argmin(np.isfinite(gradient))))
        return f"the loss is finite on neither side of the start of {name}: start inside its domain, or give `bounds`"
    if trial.finite and _has_slopes(problem, part, anywhere=True) and not _starts_on_the_edge(problem, part):
        problem.use_differences(f"By backpropagation {trial.trouble()}")
        return ""
    return trial.trouble()


def _with_skipping(problem: Problem, part: Columns, first_row: int, trial: Trial) -> Trial:
    """Let pandas' sums skip NaN, for a loss that needs that even at its start. A missing cell of `data` is refused."""
    objective = problem.objective
    if objective.skips_nan or not np.isnan(data_of(trial.loss)) or _missing_cell(problem, part, first_row):
        return trial
    objective.skips_nan = True
    for minds in (True, False):
        objective.minds_new_nan = minds
        skipping = Trial(objective, part)
        if skipping.sound and skipping.loss != 0:  # a sum of nothing but NaN is 0
            problem.backend = "eager" if minds else problem.backend  # compiled code would not tell
            return skipping
    objective.skips_nan = False
    return trial


def _learn_from(problem: Problem, trial: Trial) -> None:
    """Keep for a search what the trial has shown: its first gradient, its graph, and whether plain calls will do."""
    objective, parameters = problem.objective, problem.parameters
    with using(tracking=True):
        problem.survey = survey = Survey(trial.loss, trial.back.nodes, trial.inputs, parameters.size)
    if any(leaf.dtype != float for leaf in parameters.layout.arrays):  # a search works in float64, as the trial did not
        return
    loss = float(data_of(trial.loss))
    problem.last_slope = parameters.start.tobytes(), loss, parameters.point(tuple(trial.gradients))
    if objective.meets_pandas:
        return
    plain_loss = objective.plain_of_vector(problem.table.columns)
    with suppress(Exception):  # it may change its data, or run only on Values
        if abs(plain_loss(parameters.start) - loss) <= problem.precision * abs(loss):
            problem.plain_loss = plain_loss
    if problem.plain_loss and problem.backend == "auto" and survey.is_mostly_overhead():
        problem.recordings = recordings_for(objective, problem.table.columns)


def check_start(problem: Problem, for_a_search: bool = False) -> tuple[float, list[int]]:
    """The loss at the start, and the places of the parameters that it does not use."""
    first_row, loss, parameters = 0, np.nan, problem.parameters
    for part in problem.table.parts():
        trial = _first_trial(problem, part)
        trial = trial and _with_skipping(problem, part, first_row, trial)
        problem.stops_on_purpose = bool(trial and trial.stops)
        if trouble := _trouble(problem, part, trial):
            raise ValueError(_missing_cell(problem, part, first_row) or trouble)
        searches_the_graph = for_a_search and problem.table.in_memory and not problem.by_differences
        if searches_the_graph and trial and trial.sound:
            _learn_from(problem, trial)
            loss = float(data_of(trial.loss))
        elif not first_row:
            loss = problem.loss(parameters.layout.arrays)
        if np.isfinite(loss):  # otherwise a later part is at fault
            unused = trial.unused() if trial and not problem.by_differences else []
            return loss, sorted(set(unused) - set(parameters.fixed_leaves))
        first_row += row_count(part)
    raise ValueError(f"the loss over all the data is {loss} at the start, though it is finite on each part")
