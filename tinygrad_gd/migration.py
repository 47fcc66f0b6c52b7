"""Opening pickles of format 1, which name the private classes of their day.

`pickle.load` looks each of those up by module and name, so we put a stand-in there. A stand-in only collects the old
attributes. When the state of a Value arrives, all that it holds is turned into today's objects.
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import stored
from .engine.core import Node
from .engine.value import Value, restore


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


Value.__setstate__ = _set_value  # type: ignore[attr-defined]
stand_in("engine.graph", "Node", OldNode)
stand_in("engine.graph", "Leaf", OldNode)
stand_in("engine.graph", "Forgotten", Record)
stand_in("engine.op", "Op", Record)
stand_in("engine.op", "_named", stored.load_op)
stand_in("ops.define", "_Sealed", Record)
stand_in("ops.define", "_CheckedRule", Record)
