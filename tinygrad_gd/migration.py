"""Opening pickles of format 1, which name the private classes of their day.

`pickle.load` looks each of those up by module and name, so we put a stand-in there. A stand-in only collects the old
attributes. When the state of a Value or a Result arrives, all that it holds is turned into today's objects.
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import stored
from .engine.core import Node
from .engine.value import Value, data_of, restore
from .optimize import Result
from .optimize.history import History
from .optimize.loop import Progress
from .tree import unflatten


def stand_in(module: str, name: str, thing: Any) -> None:
    """Let `thing` answer for `tinygrad_gd.<module>.<name>`, whether or not that module still exists."""
    path = f"{__package__}.{module}"
    setattr(sys.modules.setdefault(path, ModuleType(path)), name, thing)


class Record:
    """An old object: its attributes, and no behaviour."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class OldNode(Record):
    """The nodes of a graph arrive oldest first, so each can be converted at once."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        parents = tuple([parent and parent.node for parent in old["parents"]])
        op = old["op"]
        if isinstance(op, Record):  # a custom operation, which all its nodes go on sharing
            functions = [part and part.function for part in (op.forward, *op.rules)]
            op = vars(op).setdefault("new", stored.load_op(op.name, *functions))
        state = {**old, "version": 1, "op": op, "parents": parents, "site": old["code"], "call": None}
        state["args"], state["out"] = tuple(map(_array, old["args"])), _array(old["out"])
        state["grad"] = old["grad"] if old["arrived"] is None else old["arrived"]
        state["leaf"] = old if "lent" in old else None
        self.node: Node = stored.load_node(state)


def _array(old: Any) -> Any:
    return stored.load_forgotten(old.shape, old.dtype) if isinstance(old, Record) else old


def _set_value(value: Value, old_state: tuple[Any, dict[str, Any]]) -> None:
    old = old_state[1]
    node = old["_node"] and old["_node"].node
    # Its labels served only to check an order. It meant what its array means, and goes on doing so.
    state = {"array": old["_data"], "node": node, "name": old["_name"], "lent": old["_lent"], "labels": None}
    restore(value, {**state, "axis_on_purpose": old["_axis_on_purpose"]})


def _old_tuple(fields: str) -> type:
    """A stand-in for a named tuple, which arrives as a dict of its fields."""
    return type(
        "OldTuple", (), {"__new__": staticmethod(lambda _, *items: dict(zip(fields.split(), items, strict=True)))}
    )


def _method_state(old: Any) -> dict[str, Any] | None:
    if isinstance(old, tuple):  # a descent with a rate
        return {"arrays": old[0], "stopped": old[1]}
    if old and "stepper" in old:
        point = {**old["point"], "memory": None}  # what its steps had learnt was kept in another form
        return {"search": {**old, "point": point}, "first": None, "deadline": float("inf")}
    if old and old.get("tuning"):  # of a method that is gone, so a new first round begins from the same point
        return {**old, "tuning": None}
    return old  # type: ignore[no-any-return]


def _old_problem(problem: Any) -> dict[str, Any] | None:
    if problem is None:
        return None
    data = dict(zip(problem.table.names, map(data_of, problem.table.columns), strict=True))
    return {"loss": problem.objective.function, "data": data, "skips_nan": True}


def _set_result(result: Result, old: dict[str, Any]) -> None:
    saved = dict(vars(old["_checkpoint"]))
    saved["log"], saved["state"] = vars(saved.pop("recorder")), _method_state(saved["state"])
    del saved["unused"]
    like = old["history"]._parameters.layout.like
    run: dict[str, Any] = {
        "start": unflatten(like, saved["first"]["x"]),
        "bounds": None,
        "checkpoint": saved,
        "obstacle": "",
        "idle": [],
    }
    run["settings"] = {name: setting for name, setting in old["_settings"].items() if name != "start"}
    run["problem"] = _old_problem(old["_problem"])
    vars(result).update(vars(stored.load_result({**old, "version": 1, "run": run})))


def _set_history(history: History, old: dict[str, Any]) -> None:
    entries = old["iterations"], old["loss"], *old["_arrays"]
    vars(history).update(vars(stored.load_history({"version": 1, "start": old["_layout"].like, "entries": entries})))


Result.__setstate__ = _set_result  # type: ignore[attr-defined]
History.__setstate__ = _set_history  # type: ignore[attr-defined]
Value.__setstate__ = _set_value  # type: ignore[attr-defined]
stand_in("engine.graph", "Node", OldNode)
stand_in("engine.graph", "Leaf", OldNode)
stand_in("engine.graph", "Forgotten", Record)
stand_in("engine.op", "Op", Record)
stand_in("engine.op", "_named", stored.load_op)
stand_in("ops.define", "_Sealed", Record)
stand_in("ops.define", "_CheckedRule", Record)
stand_in("optimize.history", "Recorder", Record)
stand_in("optimize.objective", "Layout", Record)
stand_in("optimize.run", "Checkpoint", Record)
stand_in("optimize.run", "Progress", Progress)
stand_in("optimize.run", "Mark", _old_tuple("loss x entry"))
stand_in("optimize.search", "State", _old_tuple("stepper point stuck_at"))
stand_in("optimize.search", "Point", _old_tuple("x loss gradient memory"))
stand_in("optimize.stochastic", "State", _old_tuple("arrays shuffler tuning steps rows total"))
stand_in("optimize.tuned", "Round", _old_tuple("until gain start loss noise fixed"))
