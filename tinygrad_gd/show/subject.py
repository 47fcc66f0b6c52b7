"""What a user asks to see: a Value, or a function at a point. And the names by which the user knows its data."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..caught import minding_refusals
from ..engine.convert import is_column_or_table, is_instance
from ..engine.core import INPUT, Array, Node
from ..engine.errors import GradientError
from ..engine.labelled import label_like
from ..engine.mode import using
from ..engine.sparse import is_sparse, snapshot
from ..engine.value import Value, as_value, constant, data_of, detached, node_of
from ..tree import call_with, leaves, unflatten
from .text import parameter_names


def is_input(node: Node) -> bool:
    return node.op is INPUT and not any(node.parents)


class Subject:
    """`root` is the output's node, and `data` holds the arrays that the user has a name for."""

    def __init__(self, subject: Any, x: Any, data: Mapping[str, Any] | None) -> None:
        if _is_table(data):
            data = _columns_for(subject, data, x)
        if not isinstance(data, Mapping | None):
            kind = type(data).__name__
            raise TypeError(f"data must be a dict of arrays by name, as in `data={{'X': X}}`, not a {kind}")
        constants = {name: _as_data(entry) for name, entry in (data or {}).items()}
        self.data = dict(found for name, entry in constants.items() for found in _if_an_array(name, entry))
        if callable(subject) and x is not None:
            for name, array in _arrays_read_by(subject):
                self.data.setdefault(name, array)
            subject = _evaluated(subject, x, constants)
        elif not isinstance(subject, Value) or x is not None:
            raise TypeError(
                "pass a Value alone, as in `tg.draw(loss)`, or a function and a point, as in `tg.draw(f, 2.0)`"
            )
        root = node_of(as_value(subject))
        if root is None:
            raise GradientError("there is no graph to show: the result is a constant, or was computed under `no_grad`")
        self.root = root

    def name_of(self, array: Array) -> str | None:
        """A graph holds its own copy of a plain array, so that is known by its numbers."""
        same = [name for name, known in self.data.items() if known is array]
        if not same and isinstance(array, np.ndarray):
            alike = [(name, known) for name, known in self.data.items() if np.shape(known) == array.shape]
            same = [name for name, known in alike if np.array_equal(known, array, equal_nan=True)]
        return same[0] if same else None


def _as_data(entry: Any) -> Any:
    return entry if is_sparse(entry) else constant(entry)


def _is_table(thing: Any) -> bool:
    return is_instance(thing, "pandas", "DataFrame")


def _columns_for(subject: Any, table: Any, x: Any) -> dict[str, Any]:
    """A function gets the columns that it names. Beside a Value, any column of numbers may give a name."""
    if not callable(subject):
        return dict(table.select_dtypes("number").items())
    wanted = list(inspect.signature(subject).parameters)
    wanted = [name for name in wanted if name not in x] if isinstance(x, Mapping) else wanted[1:]
    return {name: table[name] for name in wanted if name in table}


def _evaluated(f: Any, x: Any, constants: dict[str, Any]) -> Any:
    def start(leaf: Any, name: str) -> Value:
        return label_like(Value(detached(as_value(leaf)), name), leaf)

    inputs = list(map(start, leaves(x), parameter_names(x, f)))
    with using(tracking=True):
        result = minding_refusals(call_with, f, unflatten(x, inputs), **constants)
    if result is None:
        raise TypeError("the function returned None: is a `return` missing?")
    return result


def _arrays_read_by(f: Any) -> Iterator[tuple[str, Array]]:
    """Those that `f` takes from its surroundings, itself or through other functions of its module."""
    functions = [f] if inspect.isfunction(f) else []
    for function in functions:  # which grows as we go
        with suppress(ValueError):  # a variable that it will read has no value yet
            found = inspect.getclosurevars(function)
            for name, thing in [*found.nonlocals.items(), *found.globals.items()]:
                if inspect.isfunction(thing) and thing.__module__ == f.__module__ and thing not in functions:
                    functions.append(thing)
                yield from _if_an_array(name, thing)


def _if_an_array(name: str, thing: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(thing, Value) and not node_of(thing):
        yield thing.name or name, data_of(thing)
    elif is_sparse(thing):  # of which a graph holds the stored entries
        yield f"{name}.data", snapshot(thing).data
    elif isinstance(thing, np.ndarray | list) or is_column_or_table(thing):
        for label, column in thing.items() if _is_table(thing) else ():
            yield from _if_an_array(f"{name}[{label!r}]", column)
        with suppress(TypeError, ValueError):  # a list of something else
            array = np.asarray(thing)
            if np.issubdtype(array.dtype, np.number) or array.dtype == bool:
                yield name, array
