"""Pickles and deep copies. Each object is stored as a plain state with a version, so that our code can move freely.

A pickle names only the functions of this file, and built-in operations by their names. Those must stay.
"""

import copyreg
from typing import Any

from .engine.composed import Call
from .engine.core import Node, Op, history, make_node
from .engine.errors import site
from .engine.labelled import Labelled
from .engine.labels import Labels
from .engine.memory import Forgotten
from .engine.operations import OPS
from .engine.safety import Leaf, make_leaf
from .engine.value import Value, restore, state_of
from .ops import load_all
from .ops.indexing import Slot
from .ops.primitive import custom_op, users_functions
from .optimize import SGD, Adam, Result, RMSProp
from .optimize.history import History
from .optimize.optimizers import Optimizer
from .optimize.parameters import Parameters
from .optimize.record import if_it_pickles, record_from
from .optimize.rules import Moments, Momentum, RootMeanSquare

VERSION = 2
State = dict[str, Any]


def _check(state: State) -> None:
    if state["version"] > VERSION:
        raise ValueError(f"this was stored in format {state['version']} by a later tinygrad_gd: upgrade to open it")


def _store_value(value: Value) -> Any:
    state = state_of(value)
    # With the oldest node first, each one's parents are already stored, so deep graphs need no recursion.
    graph = history(state["node"])[::-1] if state["node"] else []
    labels = state["labels"] and state["labels"].axes
    return load_value, ({"version": VERSION, "graph": graph, **state, "labels": labels},)


def load_value(state: State) -> Value:
    _check(state)
    labels = None if state["labels"] is None else Labels(state["labels"])
    return restore(object.__new__(Value if labels is None else Labelled), {**state, "labels": labels})


_OF_ANY_NODE = ("op", "args", "parents", "params", "out", "grad", "name", "call")


def _store_node(node: Node) -> Any:
    state = {"version": VERSION, "site": site(node), **{name: getattr(node, name) for name in _OF_ANY_NODE}}
    state["leaf"] = {"lent": node.lent, "grad_at": node.grad_at} if type(node) is Leaf else None
    return load_node, (state,)


def load_node(state: State) -> Node:
    _check(state)
    node: Node
    if state["leaf"]:
        node = leaf = make_leaf(state["out"])
        leaf.lent, leaf.grad_at = state["leaf"]["lent"], state["leaf"]["grad_at"]
    else:
        node = make_node(state["op"], state["args"], state["parents"], state["params"], state["out"])
    node.grad, node.name, node.call, node.code = state["grad"], state["name"], state["call"], state["site"]
    return node


def _store_op(op: Op) -> Any:
    return load_op, (op.name, *users_functions(op)) if op.traits.custom else (op.name,)


def load_op(name: str, *functions: Any) -> Op:
    if functions:
        return custom_op(name, functions[0], functions[1:])
    if name not in OPS:
        load_all()
    return OPS[name]


def load_forgotten(shape: tuple[int, ...], dtype: Any) -> Forgotten:
    return Forgotten(shape, dtype)


def load_call(*fields: Any) -> Call:
    return Call(*fields)


def load_slot(position: int) -> Slot:
    return Slot(position)


RESULT_FIELDS = ("x", "loss", "status", "message", "lr", "suggested_lr")


def _store_result(result: Result) -> Any:
    state = {name: getattr(result, name) for name in RESULT_FIELDS}
    return load_result, ({"version": VERSION, **state, "lr": if_it_pickles(result.lr), "run": result._record.plain()},)


def load_result(state: State) -> Result:
    _check(state)
    return Result(**{name: state[name] for name in RESULT_FIELDS}, record=record_from(state["run"]))


def _store_history(history: History) -> Any:
    parameters = history._parameters
    entries = history.iterations, history.loss, *history._arrays
    start = parameters.tree(parameters.layout.arrays)
    return load_history, ({"version": VERSION, "start": start, "entries": entries, "steps": history._steps},)


def load_history(state: State) -> History:
    _check(state)
    return History(Parameters(state["start"]), *state["entries"], steps=state.get("steps", ()))


_OPTIMIZERS = {"SGD": (SGD, Momentum), "Adam": (Adam, Moments), "RMSProp": (RMSProp, RootMeanSquare)}


def _store_optimizer(optimizer: Optimizer) -> Any:
    rule = [tuple(each) if isinstance(each, Momentum) else each for each in optimizer.rule]
    state = {"version": VERSION, "kind": type(optimizer).__name__, "rule": rule}
    return load_optimizer, ({**state, "fields": {**vars(optimizer), "rule": None}},)


def load_optimizer(state: State) -> Optimizer:
    _check(state)
    kind, rule = _OPTIMIZERS[state["kind"]]
    settings = [Momentum(*each) if isinstance(each, tuple) else each for each in state["rule"]]
    optimizer: Optimizer = object.__new__(kind)
    vars(optimizer).update(state["fields"], rule=rule(*settings))
    return optimizer


for _kind in (Value, Labelled):
    copyreg.pickle(_kind, _store_value)
for _node_kind in (Node, Leaf):
    copyreg.pickle(_node_kind, _store_node)
copyreg.pickle(Op, _store_op)
copyreg.pickle(Forgotten, lambda array: (load_forgotten, (array.shape, array.dtype)))
copyreg.pickle(Call, lambda call: (load_call, tuple(call)))
copyreg.pickle(Slot, lambda slot: (load_slot, (slot.position,)))
copyreg.pickle(Result, _store_result)
copyreg.pickle(History, _store_history)
for _optimizer_kind, _ in _OPTIMIZERS.values():
    copyreg.pickle(_optimizer_kind, _store_optimizer)
