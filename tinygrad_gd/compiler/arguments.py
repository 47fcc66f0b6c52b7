"""Taking a call's arguments apart: which are inputs of a recording, and the tests that recognise calls like it."""

import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..engine.sparse import is_sparse
from ..engine.value import Value, constant_array, node_of, read
from .classes import is_bare_named_tuple
from .program import NotRecordable
from .source import Source
from .watch import Watch, same_items

MAX_INPUTS = 1_000
"""Testing and passing more arguments than this would cost what compiling saves."""

_FLOATS = (np.float64, np.float32, np.complex128, np.complex64)
SETTINGS = frozenset({type(None), bool, int, str, bytes, np.bool, *(np.dtype(code).type for code in "bBhHiIlLqQ")})
"""The types that are part of a recording. Python counts and branches by them, and each is known by `==` alone."""

Fill = Callable[[Sequence[Any]], Any]
"""Builds an argument again, from what stands in for the inputs."""


class Input(NamedTuple):
    code: str
    """How the generated code gets it."""
    name: str
    data: Any


def _contents(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if type(container) is dict else tuple(container)


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    """For `.source` alone. `inspect.signature` would know more kinds of callable, and take as long as a gradient."""
    function = inspect.unwrap(f)
    code = getattr(function, "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return [*names, *(f"x{place}" for place in range(count))]


class Arguments:
    """`checks` are lines of source that return None unless `args` and `kwargs` are like these.

    Arrays and NumPy's floats are inputs, and so are Python's if `floats_vary`.
    """

    def __init__(
        self, f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], floats_vary: bool, source: Source
    ) -> None:
        self.f, self.floats_vary, self.source = f, floats_vary, source
        self.checks: list[str] = []
        self.inputs: list[Input] = []
        self.count = 0
        self.unchanged: list[Callable[[], bool]] = []  # a test for each thing that the function is given to change
        names = _parameter_names(f, len(args))
        self._refuse_if(f"len(args) != {len(args)}")
        self.fill_args = [self._unpack(arg, f"args[{place}]", names[place]) for place, arg in enumerate(args)]
        self.fill_kwargs = self._dict(kwargs, "kwargs")

    def call_with(self, inputs: Sequence[Any]) -> Any:
        """Call the function with these in place of its inputs."""
        result = self.f(*[fill(inputs) for fill in self.fill_args], **self.fill_kwargs(inputs))
        if not all(test() for test in self.unchanged):
            raise NotRecordable("it changes its arguments")
        return result

    def _refuse_if(self, test: str) -> None:
        self.checks.append(f"if {test}: return None")

    def _unpack(self, item: Any, code: str, name: str) -> Fill:
        self.count += 1
        if self.count > MAX_INPUTS:
            raise NotRecordable(f"it has more than {MAX_INPUTS:,} arguments")
        kind, hold, local = type(item), self.source.hold, self.source.name("item")
        self.checks.append(f"{local} = {code}")
        self._refuse_if(f"type({local}) is not {hold(kind)}")
        if kind is dict:
            return self._dict(item, local)
        if kind in (list, tuple) or is_bare_named_tuple(kind):
            return self._sequence(item, local, name)
        if kind is Value and not node_of(item):
            return self._constant(item, local, name)
        if kind is np.ndarray and item.dtype.kind in "fiubc":
            self._refuse_if(f"{local}.shape != {item.shape} or {local}.dtype != {hold(item.dtype)}")
            return self._input(local, name, item)
        if is_sparse(item):
            return self._sparse(item, local)
        if kind in _FLOATS:
            return self._input(local, name, item)
        if kind is float and self.floats_vary:
            return self._input(f"{hold(np.float64)}({local})", name, item)
        if kind is float:  # `==` would confuse the two zeros, and never match NaN
            self._refuse_if(f"{local}.hex() != {hold(item.hex())}")
        elif kind in SETTINGS:
            self._refuse_if(f"{local} != {hold(item)}")
        else:
            raise NotRecordable(f"its argument `{name}` is a {kind.__name__}, not a number, array or plain constant")
        return lambda inputs: item

    def _input(self, code: str, name: str, data: Any) -> Fill:
        place = len(self.inputs)
        self.inputs.append(Input(code, name, data))
        return lambda inputs: inputs[place]

    def _constant(self, value: Value, local: str, name: str) -> Fill:
        """It is a Value in the plain call too, so whatever it holds is an input."""
        data, hold = read(value), self.source.hold
        self.checks.append(f"{local} = {hold(constant_array)}({local})")
        self._refuse_if(f"type({local}) is not {hold(type(data))}")
        if type(data) is np.ndarray:
            self._refuse_if(f"{local}.shape != {data.shape} or {local}.dtype != {hold(data.dtype)}")
        return self._input(local, name, value)

    def _sparse(self, matrix: Any, local: str) -> Fill:
        """It is part of the recording, as one that the function closes over is. The recording works on a copy."""
        hold, twin = self.source.hold, deepcopy(matrix)
        self._refuse_if(f"{local} is not {hold(matrix)} or not {hold(Watch(matrix).unchanged)}()")
        self.unchanged.append(Watch(twin).unchanged)
        return lambda inputs: twin

    def _dict(self, items: dict[Any, Any], local: str) -> Fill:
        hold, kinds = self.source.hold, tuple(map(type, items))
        if not SETTINGS.issuperset(kinds):
            raise NotRecordable("it is given a dict whose keys are not all text or integers")
        self._refuse_if(f"tuple({local}) != {hold(tuple(items))}" if items else local)
        if not set(kinds) <= {str}:  # 1, 1.0 and True are equal
            self._refuse_if(f"tuple(map(type, {local})) != {hold(kinds)}")
        fills = {key: self._unpack(item, f"{local}[{hold(key)}]", str(key)) for key, item in items.items()}
        return lambda inputs: self._noted({key: fill(inputs) for key, fill in fills.items()})

    def _sequence(self, items: Any, local: str, name: str) -> Fill:
        kind = make = type(items)
        self._refuse_if(f"len({local}) != {len(items)}")
        if kind not in (list, tuple):
            make = kind._make
            self._refuse_if(f"len({self.source.hold(vars(kind))}) != {len(vars(kind))}")  # it has gained a method
        fills = [self._unpack(item, f"{local}[{place}]", f"{name}_{place}") for place, item in enumerate(items)]
        return lambda inputs: self._noted(make([fill(inputs) for fill in fills]))

    def _noted(self, container: Any) -> Any:
        items = _contents(container)
        self.unchanged.append(lambda: same_items(_contents(container), items))
        return container
