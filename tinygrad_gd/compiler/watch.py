"""Showing that a function may be skipped: it is deterministic, and all that it can read is as it was.

We follow every global, closure cell, default and attribute that its bytecode mentions, and write a test for each.
Only the kinds of object in `_FOLLOWERS`, tables of numbers and simple objects can be followed. Anything else, such as
a random generator, a clock or a file, ends the attempt.
"""

import inspect
import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..engine.core import Op
from ..engine.labelled import Labelled, labels_of
from ..engine.sparse import is_immutable, is_sparse
from ..engine.value import Value, constant_array, is_lent, node_of
from ..ops.primitive import users_functions
from ..transforms import Derivative
from . import classes, tables
from .allowed import IMMUTABLE, is_from_a_library, is_ours, is_pure, methods_called_by
from .bytecode import is_special, is_written_by_dataclass, mentions
from .program import NotRecordable
from .source import Source, identifier

MAX_OBJECTS = 5_000
"""Testing more than this many on each call would take longer than most losses do."""
MAX_BYTES = 2**28
"""We keep a copy of each plain array, and will not double the memory of a larger one."""

_DISTRIBUTIONS = "tinygrad_gd.scipy.distributions"
"""Known by its name, since importing it would import SciPy."""

_UNDER_ERRSTATE = np.errstate()(len).__code__
"""The code of any function that `np.errstate` has decorated."""


class Wrapper:
    """A callable that gives what the function in it gives."""

    __wrapped__: Callable[..., Any]


def same_items(items: Any, before: tuple[Any, ...]) -> bool:
    return len(items) == len(before) and all(map(operator.is_, items, before))


def _unknown(label: str) -> NotRecordable:
    return NotRecordable(f"it uses `{label}`, which we cannot show to be pure")


class Watch:
    """`unchanged()` says whether everything that `function` reads is still the same. It never raises."""

    def __init__(self, function: Any) -> None:
        self.source = Source()
        self.tests: dict[str, None] = {}  # a set that keeps its order
        self.pending = [(function, "the function")]
        self.seen: dict[int, Any] = {}
        self.instances: dict[type, list[Any]] = defaultdict(list)

        # We cannot tell which object an attribute is asked of, so each holder is asked for each that is mentioned.
        self.attributes: set[str] = set()
        self.holders: list[tuple[Callable[[str], None], set[str]]] = []
        self.sets_attributes = False

        while self.pending:
            self._follow(*self.pending.pop())
            if not self.pending:
                self._ask_holders()
        if self.sets_attributes:
            self._count_attributes()
        lines = ["try:", f"    return {' and '.join(self.tests) or True}", "except Exception:", "    return False"]
        self.unchanged: Callable[[], bool] = self.source.define("unchanged", [], lines)

    def _follow(self, thing: Any, label: str) -> None:
        kind = type(thing)
        if kind in IMMUTABLE or id(thing) in self.seen:
            return
        self.seen[id(thing)] = thing
        if len(self.seen) > MAX_OBJECTS:
            raise NotRecordable(f"it can reach more than {MAX_OBJECTS:,} objects")
        if is_pure(thing):
            self.attributes.update(methods_called_by(thing))
        elif kind in _FOLLOWERS:
            _FOLLOWERS[kind](self, thing, label)
        elif tables.is_table(thing):
            self._table(thing, label)
        elif is_sparse(thing) and is_from_a_library(kind.__module__):  # all that it is, is in its own attributes
            self._reference("{}.__dict__", (thing,), vars(thing), label)
        elif kind.__module__ == _DISTRIBUTIONS:
            self._distribution(thing, label)
        elif issubclass(kind, Wrapper):
            self._reference("{}.__wrapped__", (thing,), thing.__wrapped__, label)
            self._holder(self._own_attribute, thing, label)
        else:
            self._instance(thing, label)

    def _test(self, template: str, *things: Any) -> None:
        self.tests[template.format(*map(self.source.hold, things))] = None

    def _reference(self, template: str, holders: tuple[Any, ...], thing: Any, label: str) -> None:
        """`template` must go on giving `thing`, which must itself stay as it is."""
        self._test(template + " is {}", *holders, thing)
        self.pending.append((thing, label))

    def _parts(self, parts: Iterable[Any], label: str) -> None:
        self.pending += [(part, label) for part in parts if type(part) not in IMMUTABLE]

    # Numbers and containers

    def _plain_array(self, array: Any, label: str) -> None:
        if array.dtype.hasobject:
            raise _unknown(label)
        self._test("{0}.shape == {1} and {0}.dtype is {2}", array, array.shape, array.dtype)
        if is_immutable(array):  # as those of a constant sparse matrix are
            return
        if array.nbytes > MAX_BYTES:
            raise NotRecordable(f"`{label}` is too large to compare on every call: make it a `tg.constant`")
        whole = array if array.flags.c_contiguous else array.T
        if whole.flags.c_contiguous and array.dtype.kind in "fiub":  # a bytearray compares with it in one fast pass
            self._test("{} == {}", bytearray(whole.tobytes()), whole)
        else:
            self._test("{} == {}.tobytes()", whole.tobytes(), whole)

    def _constant(self, value: Value, label: str) -> None:
        if node_of(value):
            raise NotRecordable(f"it reads `{label}`, a tracked Value")
        self._test("{}({}) is {}", constant_array, value, constant_array(value))
        if is_lent(value):
            self.pending.append((constant_array(value), label))

    def _labelled(self, value: Value, label: str) -> None:
        self._constant(value, label)
        labels = labels_of(value)
        if not labels or not labels.axes:
            raise _unknown(label)
        self._axes(labels.axes, label)

    def _table(self, table: Any, label: str) -> None:
        tables.check_columns(table, label)
        self._axes(table.axes, label)
        self._test("{}.index is {}", table, table.index)
        if table.ndim == 1:
            self._reference("{}.name", (table,), table.name, label)
            self._test("{0}.dtype is {1} and {2} == {0}.values.tobytes()", table, table.dtype, table.values.tobytes())
        else:
            self._test("{0}.columns is {1} and {0}.equals({2})", table, table.columns, table.copy(deep=True))
        self._holder(self._own_attribute, table, label)

    def _axes(self, axes: Iterable[Any], label: str) -> None:
        for axis in axes:
            tables.check_axis(axis, label)
            self._reference("{}.name", (axis,), axis.name, label)
        self.holders.append((partial(tables.check_attribute, label), set()))

    def _collection(self, items: Any, label: str) -> None:
        if not items:  # as the keywords of most partial functions are
            return self._test("not {}", items)
        self._test("{}({}, {})", same_items, items, tuple(items))
        self._parts(items, label)

    def _dict(self, items: Any, label: str) -> None:
        self._collection(items, label)
        self._collection(items.values(), label)
        if type(items) is OrderedDict:
            self._holder(self._own_attribute, items, label)

    def _distribution(self, distribution: Any, label: str) -> None:
        """It depends on its parameters alone, unless it is asked to draw numbers."""

        def ask(name: str) -> None:
            if name in ("rvs", "random_state"):
                raise _unknown(f"{label}.{name}")

        for name in vars(distribution).keys() & {"args", "kwds"}:  # of a frozen one
            self._own_attribute(distribution, label, name)
        self.holders.append((ask, set()))

    # Functions

    def _function(self, function: Any, label: str) -> None:
        self._holder(self._own_attribute, function, label)
        if is_ours(function):
            self._parts([cell.cell_contents for cell in function.__closure__ or ()], label)
        elif function.__code__ is _UNDER_ERRSTATE:
            self._parts([function.__wrapped__], label)
        elif is_written_by_dataclass(function):
            self._dataclass_method(inspect.unwrap(function), label)
        else:
            self._defaults_and_closure(function, label)
            self._code(function)

    def _dataclass_method(self, method: Any, label: str) -> None:
        """It uses the fields, and the constructor their defaults too."""
        self.attributes.update(name for name in method.__code__.co_names if not is_special(name))
        if method.__name__ == "__init__":
            self._defaults_and_closure(method, label)

    def _defaults_and_closure(self, function: Any, label: str) -> None:
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                self._reference("{}." + name, (function,), defaults, label)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":  # the cell behind `super()`, whose classes are followed from the instance
                self._reference("{}.cell_contents", (cell,), cell.cell_contents, name)

    def _code(self, function: Any) -> None:
        self._test("{}.__code__ is {}", function, function.__code__)
        mentioned, namespace = mentions(function.__code__), function.__globals__
        self.attributes |= mentioned.attributes
        self.sets_attributes |= mentioned.sets_attributes
        for name in sorted(mentioned.globals):
            if name in namespace:
                self._reference("{}[{}]", (namespace, name), namespace[name], name)
            else:
                self._test("{} not in {}", name, namespace)
                self.pending.append((function.__builtins__.get(name), name))

    def _partial(self, function: Any, label: str) -> None:
        self._parts([function.func, function.args, function.keywords], label)
        self._holder(self._own_attribute, function, label)

    def _operation(self, op: Op, label: str) -> None:
        if op.traits.custom:
            self._parts(users_functions(op), op.name)

    # Objects, classes and modules

    def _instance(self, thing: Any, label: str) -> None:
        kind = type(thing)
        self._behaviour(kind, label)
        self._test("type({}) is {}", thing, kind)
        self._holder(self._own_attribute, thing, label)
        if issubclass(kind, tuple):
            self._parts(tuple.__iter__(thing), label)
        self.instances[kind].append(thing)
        if len(self.instances[kind]) > 1:
            self._comparable(kind, label)

    def _class(self, kind: type, label: str) -> None:
        """A class that the function can call."""
        self._behaviour(kind, label)
        self.instances[kind].append(None)  # stands for those that it makes
        self._comparable(kind, label)
        if not classes.is_bare_named_tuple(kind):
            for name in classes.CONSTRUCTORS:
                self._member(kind, label, name)

    def _behaviour(self, kind: type, label: str) -> None:
        """What a class gives all its objects."""
        if self.instances[kind]:
            return
        if not classes.is_simple(kind):
            raise _unknown(label)
        bases = classes.written_bases(kind)
        if bases:
            self._test("{}.__mro__ is {}", kind, kind.__mro__)
        for base in bases:
            self._test("{} == {}", vars(base), dict(vars(base)))
        self._parts(classes.operators(kind), label)
        self._holder(self._member, kind, label)

    def _comparable(self, kind: type, label: str) -> None:
        """Two dataclasses or namespaces of one type compare all their fields, which no bytecode need mention."""
        for name in classes.COMPARISONS:
            self._member(kind, label, name)
        if issubclass(kind, SimpleNamespace):
            self._parts([vars(each) for each in self.instances[kind][-2:] if each is not None], label)

    def _module(self, module: ModuleType, label: str) -> None:
        if "__getattr__" in vars(module) and not is_from_a_library(module.__name__):
            raise _unknown(label)
        self._holder(self._module_attribute, module, label)

    # Attributes

    def _holder(self, ask: Callable[[Any, str, str], None], thing: Any, label: str) -> None:
        self.holders.append((partial(ask, thing, label), set()))

    def _ask_holders(self) -> None:
        for ask, asked in self.holders:
            for name in sorted(self.attributes - asked):
                ask(name)
            asked |= self.attributes

    def _own_attribute(self, thing: Any, label: str, name: str) -> None:
        """An attribute that is kept in the object itself, or could come to be."""
        own = getattr(thing, "__dict__", None)
        member = next((member for _, member in classes.definitions(type(thing), name)), None)
        is_kept = own is not None and name in own and not inspect.isdatadescriptor(member)
        if is_kept or type(member) is MemberDescriptorType:
            self._reference("{}." + identifier(name), (thing,), getattr(thing, name), f"{label}.{name}")
        elif name == "__repr__" and isinstance(thing, SimpleNamespace):
            self._parts([own], label)
        elif own is not None and member is not None and not is_special(name):  # which it would hide
            self._test("{} not in {}.__dict__", name, thing)

    def _member(self, kind: type, label: str, name: str) -> None:
        """An attribute that is kept in a class."""
        label = f"{label}.{name}"
        for base, member in classes.definitions(kind, name):
            if type(member) is classmethod:
                self._parts([member.__func__, kind], label)
            elif type(member) is FunctionType:  # which is equal only to itself, so the class's own test covers it
                self._parts([member], label)
            elif type(member) not in (MemberDescriptorType, classes.FIELD):
                self._reference("{}[{}]", (vars(base), name), member, label)

    def _module_attribute(self, module: ModuleType, label: str, name: str) -> None:
        members, label = vars(module), f"{label}.{name}"
        if name in members:
            self._reference("{}[{}]", (members, name), members[name], label)
        elif "__getattr__" in members and name in module.__dir__():  # a library loads it on first use
            self._parts([getattr(module, name)], label)

    def _count_attributes(self) -> None:
        """A function that gives an object a new attribute has changed it."""
        for thing in self.seen.values():
            if type(getattr(thing, "__dict__", None)) is dict and not is_pure(thing):
                self._test("len({}.__dict__) == {}", thing, len(vars(thing)))


def _through(*names: str) -> Callable[[Watch, Any, str], None]:
    """Follows an object that only holds others, under these names."""
    return lambda watch, thing, label: watch._parts([getattr(thing, name) for name in names], label)


_FOLLOWERS: dict[type, Callable[[Watch, Any, str], None]] = {
    np.ndarray: Watch._plain_array,
    Value: Watch._constant,
    Labelled: Watch._labelled,
    tuple: Watch._parts,
    frozenset: Watch._parts,
    list: Watch._collection,
    set: Watch._collection,
    dict: Watch._dict,
    OrderedDict: Watch._dict,
    slice: _through("start", "stop", "step"),
    FunctionType: Watch._function,
    MethodType: _through("__func__", "__self__"),
    staticmethod: _through("__func__"),
    property: _through("fget", "fset", "fdel"),
    cached_property: _through("func"),
    partial: Watch._partial,
    Derivative: Watch._partial,
    Op: Watch._operation,
    ModuleType: Watch._module,
    **dict.fromkeys(classes.METACLASSES, Watch._class),
}
