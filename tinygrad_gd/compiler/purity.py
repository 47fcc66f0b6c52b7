"""Showing that a function may be skipped: it is deterministic, and all that it can read is as it was.

We follow every global, closure cell, default and attribute that its bytecode mentions. Whatever cannot be followed
or compared, such as a random generator, a clock or a file, ends the attempt. A function that changes what it reads
is caught by comparing again after it has run.
"""

import dis
import inspect
import operator
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from types import (
    BuiltinFunctionType,
    CodeType,
    EllipsisType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ..engine.convert import is_pandas
from ..engine.core import Op
from ..engine.labelled import labels_of
from ..engine.value import Value, constant_array, is_lent, node_of
from ..ops.primitive import users_functions
from .program import NotRecordable
from .source import Source

MAX_OBJECTS = 5_000
MAX_BYTES = 2**28


def _names(text: str) -> set[str]:
    return set(text.split())


IMMUTABLE = (NoneType, EllipsisType, bool, int, float, complex, str, bytes, range, slice, np.number, np.bool, np.dtype)
_LIBRARIES = ("numpy", "math", "operator", "_operator", "itertools", "functools", "_functools", "scipy.special")
_OURS = tuple(f"tinygrad_gd.{name}" for name in ("engine", "ops", "losses", "transforms", "batched", "tree"))

_BUILTINS = _names("""abs all any bool dict divmod enumerate filter float frozenset int len list map max min object pow
    range reversed round set slice sorted str sum super tuple zip""")
_IMPURE_FUNCTIONS = _names("""attrgetter datetime64 fromfile fromregex genfromtxt geterr isscalar load loadtxt memmap
    methodcaller save savetxt savez savez_compressed seterr""")
_IMPURE_ATTRIBUTES = _names("base ctypes dump format format_map tofile")
_IMPURE_IN_PANDAS = _names("attrs eval hist plot query sample to_csv to_excel to_json to_parquet to_pickle to_sql")
_IMPURE_STEPS = _names("IMPORT_NAME STORE_GLOBAL DELETE_GLOBAL LOAD_BUILD_CLASS MATCH_CLASS")
_UNCALLED = _names("repr eq hash setattr delattr getstate setstate getnewargs replace dict weakref")
_CONTAINERS = (list, set, dict, OrderedDict)
_PLAIN_BASES = (object, tuple, SimpleNamespace)


def _within(module: Any, packages: tuple[str, ...]) -> bool:
    inside = any(f"{module}.".startswith(f"{package}.") for package in packages)
    return inside and not module.startswith(("numpy.random", "numpy.testing"))


def same_items(items: Any, before: tuple[Any, ...]) -> bool:
    return len(items) == len(before) and all(map(operator.is_, items, before))


class Watch:
    """`unchanged()` says whether everything that `function` reads is still the same."""

    def __init__(self, function: Any) -> None:
        self.source, self.tests = Source(), dict[str, None]()
        self.seen: dict[int, Any] = {}
        self.attributes: set[str] = set()
        self.holders: list[tuple[Any, str, set[str]]] = []
        self.pending = [(function, "the function")]
        while self.pending:
            self._follow(*self.pending.pop())
            if not self.pending:  # any attribute that any of the code mentions may be asked of any of the objects
                for holder, label, done in self.holders:
                    for name in sorted(self.attributes - done):
                        self._attribute(holder, name, f"{label}.{name}")
                    done |= self.attributes
        lines = [
            "try:",
            f"    return {' and '.join(self.tests) or True}",
            "except (AttributeError, LookupError, ValueError):",
        ]
        self.unchanged: Callable[[], bool] = self.source.define("unchanged", [], [*lines, "    return False"])

    def _test(self, template: str, *things: Any) -> None:
        self.tests[template.format(*map(self.source.hold, things))] = None

    def _reference(self, template: str, holders: tuple[Any, ...], thing: Any, label: str) -> None:
        self._test(template + (" == {}" if type(thing) is MethodType else " is {}"), *holders, thing)
        self.pending.append((thing, label))

    def _follow(self, thing: Any, label: str) -> None:
        if isinstance(thing, IMMUTABLE) or id(thing) in self.seen:
            return
        self.seen[id(thing)] = thing
        if len(self.seen) > MAX_OBJECTS:
            raise NotRecordable(f"it can reach more than {MAX_OBJECTS:,} objects")
        kind = type(thing)
        module = thing.__globals__.get("__name__") if kind is FunctionType else getattr(thing, "__module__", None)
        if kind is np.ndarray and not thing.dtype.hasobject:
            self._array(thing, label)
        elif isinstance(thing, Value):
            if node_of(thing):
                raise NotRecordable(f"it reads `{label}`, a tracked Value")
            self._test("{}({}) is {}", constant_array, thing, constant_array(thing))
            if is_lent(thing):
                self.pending.append((constant_array(thing), label))
            if labels := labels_of(thing):
                self.holders.append((labels.around(constant_array(thing)), label, set()))
        elif is_pandas(thing):
            self._test("{}.equals({})", thing, thing.copy(deep=True))
            if thing.ndim == 1:
                self._test("{}.name == {}", thing, thing.name)
            self.holders.append((thing, label, set()))
        elif kind in _CONTAINERS or isinstance(thing, tuple | frozenset):
            for items in (thing, thing.values()) if isinstance(thing, dict) else (thing,):
                if kind in _CONTAINERS:
                    self._test("{}({}, {})", same_items, items, tuple(items))
                self.pending += [(item, label) for item in items if not isinstance(item, IMMUTABLE)]
            if kind not in (*_CONTAINERS, frozenset, tuple):
                self._instance(thing, label)
        elif kind is MethodType:
            self.pending += [(thing.__func__, label), (thing.__self__, label)]
        elif kind is partial:
            self.pending += [(part, label) for part in (thing.func, thing.args, thing.keywords)]
        elif kind is Op:
            self.pending += [(part, thing.name) for part in users_functions(thing)] if thing.traits.custom else []
        elif _within(kind.__module__, ("tinygrad_gd.compiler",)):
            self.pending.append((thing.__wrapped__, label))
        elif self._is_known_pure(thing, module):  # but for any functions of the user's that it closes over
            self.pending += (
                [(cell.cell_contents, label) for cell in thing.__closure__ or ()] if kind is FunctionType else []
            )
        elif kind is FunctionType and not _within(module, _LIBRARIES):
            self._function(thing, label)
        elif isinstance(thing, ModuleType):
            self.holders.append((thing, label, set()))
        else:
            self._instance(thing, label)

    def _is_known_pure(self, thing: Any, module: Any) -> bool:
        if type(thing) is np.ufunc:
            return thing.__name__.isidentifier()  # `np.frompyfunc` makes ufuncs of any function, with other names
        if type(thing) is BuiltinFunctionType and not isinstance(thing.__self__, ModuleType | NoneType):
            return False
        if not isinstance(thing, FunctionType | BuiltinFunctionType | type | type(np.sum)):
            return False
        if module == "builtins":
            return thing.__name__ in _BUILTINS or (isinstance(thing, type) and issubclass(thing, Exception))
        return _within(module, _LIBRARIES + _OURS) and thing.__name__ not in _IMPURE_FUNCTIONS

    def _array(self, array: Any, label: str) -> None:
        if array.nbytes > MAX_BYTES:
            raise NotRecordable(f"`{label}` is too large to compare on every call: make it a `tg.constant`")
        self._test("{0}.shape == {1} and {0}.dtype is {2}", array, array.shape, array.dtype)
        # A bytearray compares itself with a contiguous buffer in one fast pass.
        whole = array if array.flags.c_contiguous else array.T
        self._test("{} == {}" + ".tobytes()" * (not whole.flags.c_contiguous), bytearray(whole.tobytes()), whole)

    def _function(self, function: Any, label: str) -> None:
        self._test("{}.__code__ is {}", function, function.__code__)
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                self._reference("{}." + name, (function,), defaults, label)
        self.holders.append((function, label, set()))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":  # the cell behind `super()`, whose classes are followed from the instance
                self._reference("{}.cell_contents", (cell,), cell.cell_contents, name)
        codes = [function.__code__]
        for code in codes:
            codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
            for step, following in pairwise(dis.get_instructions(code)):
                name, catches = step.argval, step.opname == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START"
                if catches or step.opname in _IMPURE_STEPS:
                    raise NotRecordable(
                        f"`{code.co_name}` imports, catches an error, deals in classes or sets a global"
                    )
                if step.opname == "LOAD_GLOBAL" and name in function.__globals__:
                    self._reference("{}[{}]", (function.__globals__, name), function.__globals__[name], name)
                elif step.opname == "LOAD_GLOBAL":
                    self._test("{} not in {}", name, function.__globals__)
                    self.pending.append((function.__builtins__.get(name), name))
                elif step.opname.endswith(("_ATTR", "_METHOD")):
                    if name in _IMPURE_ATTRIBUTES or (name.startswith("__") and name != "__init__"):
                        raise NotRecordable(f"`{code.co_name}` uses `.{name}`, which reaches beyond its inputs")
                    self.attributes.add(name)

    def _instance(self, thing: Any, label: str) -> None:
        """An object or a class that is written in Python: its operators, and the attributes that are mentioned."""
        uncalled = _UNCALLED | _names("" if isinstance(thing, type) else "new init post_init")
        for base in (thing if isinstance(thing, type) else type(thing)).__mro__:
            if base in _PLAIN_BASES:
                continue
            if not {"__dict__", "__slots__", "__module__"} & vars(base).keys() or "__getattr__" in vars(base):
                raise NotRecordable(f"it uses `{label}`, which we cannot show to be pure")
            for name, member in vars(base).items():
                if name.startswith("__") and name.strip("_") not in uncalled and callable(member):
                    self._reference("vars({})[{}]", (base, name), member, label)
            if base is not thing and base is not type(thing):  # `super()` reaches what the subclass hides
                self.holders.append((base, label, set()))
        if hasattr(thing, "__dict__"):  # a new attribute is a change too
            self._test("len(vars({})) == {}", thing, len(vars(thing)))
            if any(_within(base.__module__, _LIBRARIES) for base in type(thing).__mro__):  # whose code we do not read
                self.pending.append((vars(thing), label))
        self.holders.append((thing, label, set()))

    def _attribute(self, holder: Any, name: str, label: str) -> None:
        library = isinstance(holder, ModuleType) and _within(holder.__name__, (*_LIBRARIES, "tinygrad_gd"))
        if is_pandas(holder):
            if name in _IMPURE_IN_PANDAS:
                raise NotRecordable(f"it may use `{label}`, which reaches beyond the table")
            return
        static = (
            getattr(holder, name) if library and name in dir(holder) else inspect.getattr_static(holder, name, self)
        )
        if static is self or name == "__init__":
            return
        if library:
            self.pending.append((static, label))
        elif isinstance(static, property):
            self._test("{}." + name + " is {}", holder if isinstance(holder, type) else type(holder), static)
            self.pending.append((static.fget, label))
        elif hasattr(type(static), "__get__") and not isinstance(
            static, FunctionType | staticmethod | classmethod | MemberDescriptorType | _FIELD | np.ufunc | type(np.sum)
        ):
            raise NotRecordable(f"it uses `{label}`, which we cannot show to be pure")
        else:
            self._reference("{}." + name, (holder,), getattr(holder, name), label)


_FIELD: Any = type(inspect.Traceback.filename)  # the descriptor of a named tuple's field
