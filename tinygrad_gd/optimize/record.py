"""What a result keeps of its run, so that it can be resumed, asked for error bars, and stored."""

import copy
import pickle
from typing import Any, NamedTuple

import numpy as np

from ..engine.value import data_of
from .containers import contained
from .data import Table
from .history import PathLog
from .loop import Checkpoint, Mark
from .objective import Objective
from .parameters import Parameters
from .problem import Problem

_MARKS = ("first", "best", "last", "best_validated")


def if_it_pickles(item: Any) -> Any:
    try:
        pickle.dumps(item)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return item


def _differs(name: str, before: Any, now: Any) -> ValueError:
    return ValueError(
        f"resume goes on with the same call, but {name} was {before} and is now {now}. "
        "To change it, start a new run from `result.x`"
    )


def _outline(parameters: Parameters) -> list[tuple[str, tuple[int, ...], str]]:
    layout = parameters.layout
    return [(name, x.shape, x.dtype.name) for name, x in zip(layout.names, layout.arrays, strict=True)]


class RunRecord(NamedTuple):
    parameters: Parameters
    checkpoint: Checkpoint
    settings: dict[str, Any]
    """Those that a resumed run must share."""
    obstacle: str
    """Why derivatives were taken by differences, if they were."""
    idle: list[str]
    """The parameters that the loss never used."""
    problem: Problem | None
    """None after a pickle that had to leave out the loss or its data."""

    @property
    def sign(self) -> int:
        return -1 if self.settings.get("direction") == "up" else 1

    def same_parameters(self, now: Parameters) -> Parameters:
        before = self.parameters
        if _outline(now) != _outline(before):
            raise _differs("start", _outline(before), _outline(now))
        for k in np.flatnonzero((now.low != before.low) | (now.high != before.high))[:1]:
            limits = [f"({each.low[k]:g}, {each.high[k]:g})" for each in (before, now)]
            raise _differs(f"the range that bounds and fixed leave to {now.element_name(k)}", *limits)
        return before

    def resumed(self, status: str, settings: dict[str, Any], total: int) -> Checkpoint:
        if status == "diverged":
            raise ValueError("a run that diverged cannot be resumed: start a new one from `result.x`")
        done = self.checkpoint.last.entry
        if done > total or (done == total and status != "interrupted"):
            raise ValueError(
                f"max_iters and epochs count from the first start, and {done} are done: ask for more than that"
            )
        for name in {**settings, **self.settings}:
            if settings.get(name) != self.settings.get(name):
                raise _differs(name, self.settings.get(name), settings.get(name))
        return copy.deepcopy(self.checkpoint)

    def plain(self) -> dict[str, Any]:
        """Everything, in builtins, NumPy's arrays and the user's own objects."""
        parameters, saved = self.parameters, self.checkpoint
        return {
            "start": parameters.tree(parameters.layout.arrays),
            "bounds": np.column_stack([parameters.low, parameters.high]) if parameters.constrained else None,
            "checkpoint": {
                **vars(saved),
                **{name: getattr(saved, name)._asdict() for name in _MARKS},
                "log": vars(saved.log),
            },
            "settings": self.settings,
            "obstacle": self.obstacle,
            "idle": self.idle,
            "problem": _plain_problem(self.problem),
        }


def _plain_problem(problem: Problem | None) -> dict[str, Any] | None:
    if problem is None or not problem.table.in_memory or if_it_pickles(problem.objective.function) is None:
        return None
    containers = problem.objective.containers
    entries = map(contained, map(data_of, problem.table.columns), containers.values())
    return {
        "loss": problem.objective.function,
        "data": dict(zip(containers, entries, strict=True)),
        "skips_nan": problem.objective.skips_nan,
    }


def record_from(plain: dict[str, Any]) -> RunRecord:
    """The reverse of `RunRecord.plain`."""
    parameters, fields = Parameters(plain["start"], plain["bounds"]), plain["checkpoint"]
    saved, log = Checkpoint(np.inf, parameters.layout.arrays, np.inf), PathLog(parameters.layout.size)
    vars(log).update(fields["log"])
    vars(saved).update(fields, log=log, **{name: Mark(**fields[name]) for name in _MARKS})
    record = RunRecord(parameters, saved, plain["settings"], plain["obstacle"], plain["idle"], None)
    if plain["problem"] is None:
        return record
    table = Table(plain["problem"]["data"])
    problem = Problem(Objective(plain["problem"]["loss"], record.sign, parameters, table.containers), table, "auto")
    problem.objective.skips_nan = plain["problem"]["skips_nan"]
    if record.obstacle:
        problem.use_differences(record.obstacle)
    return record._replace(problem=problem)
