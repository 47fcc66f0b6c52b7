"""The classes whose objects can be watched, and the methods that Python calls without their being named."""

from abc import ABC, ABCMeta
from collections.abc import Iterator
from types import MethodDescriptorType, SimpleNamespace, WrapperDescriptorType
from typing import Any, Generic, NamedTuple

from .allowed import is_from_a_library
from .bytecode import TEXT_METHODS, is_special, is_written_by_dataclass

METACLASSES = (type, ABCMeta)
CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__", "__hash__")

_TRANSPARENT_BASES = (object, tuple, SimpleNamespace, ABC, Generic)
"""They hold no state but items and attributes."""
_HOOKS = {"__getattr__", "__getattribute__", "__exit__", "__del__"}
"""They invent attributes, swallow errors, or run at no fixed time."""
_NOT_OPERATORS = {
    *CONSTRUCTORS, *TEXT_METHODS, "__annotate__", "__annotate_func__", "__init_subclass__", "__getnewargs__",
    "__getstate__", "__setstate__", "__reduce__", "__replace__", "__copy__", "__deepcopy__",
}  # fmt: skip


class _Sample(NamedTuple):
    field: int


_IN_EVERY_NAMED_TUPLE = {*vars(_Sample), "__annotations__", "__annotations_cache__"} - {"field"}
FIELD = type(vars(_Sample)["field"])


def written_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if base not in _TRANSPARENT_BASES]


def is_simple(kind: type) -> bool:
    """Whether all that objects of this class do is written in Python, where we can read it."""
    return type(kind) in METACLASSES and not any(map(_is_opaque, written_bases(kind)))


def _is_opaque(base: type) -> bool:
    members = vars(base)
    is_in_c = any(type(member) in (WrapperDescriptorType, MethodDescriptorType) for member in members.values())
    return is_in_c or is_from_a_library(base.__module__) or not _HOOKS.isdisjoint(members)


def operators(kind: type) -> Iterator[Any]:
    """The special methods that any use of an object may run, such as `__call__`, `__mul__` and `__len__`."""
    for base in written_bases(kind):
        for name, member in vars(base).items():
            if not is_special(name) or name in _NOT_OPERATORS or is_written_by_dataclass(member):
                continue
            if callable(member) or type(member) in (classmethod, property):
                yield member


def definitions(kind: type, name: str) -> Iterator[tuple[type, Any]]:
    """Each class's own member of this name, nearest first. `super()` reaches those that the first one hides."""
    return ((base, vars(base)[name]) for base in written_bases(kind) if name in vars(base))


def is_bare_named_tuple(kind: Any) -> bool:
    """Whether this is a named tuple's class, with fields and nothing else."""
    if kind.__bases__ != (tuple,) or "_fields" not in vars(kind):
        return False
    return bool(vars(kind).keys() - _IN_EVERY_NAMED_TUPLE == set(kind._fields))
