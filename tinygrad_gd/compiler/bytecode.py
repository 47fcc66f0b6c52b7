"""What a function's bytecode mentions, and the instructions that keep it from being replayed."""

import dis
import inspect
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .program import NotRecordable

TEXT_METHODS = frozenset({"__repr__", "__str__", "__format__"})

_REFUSED_INSTRUCTIONS = {
    "IMPORT_NAME": "imports",
    "STORE_GLOBAL": "sets a global",
    "DELETE_GLOBAL": "deletes a global",
    "LOAD_BUILD_CLASS": "defines a class",
    "MATCH_CLASS": "asks for a type",
}
_REFUSED_ATTRIBUTES = {"base", "ctypes", "dump", "tofile", "format", "format_map", "eval", "query", "sample"}
"""On an array, a string or a table, they reach other memory, a file, random numbers, or what only a string names."""


class Mentions(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    sets_attributes: bool


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_written_by_dataclass(member: Any) -> bool:
    if type(member) is not FunctionType:
        return False
    code = getattr(inspect.unwrap(member), "__code__", member.__code__)
    return code.co_qualname.startswith("__create_fn__.")


@lru_cache(1024)
def mentions(code: CodeType) -> Mentions:
    """The names that `code` and the functions inside it use."""
    names, attributes, sets_attributes = set[str](), set[str](), False
    for part in _with_inner_functions(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for before, step in pairwise(steps):
            if obstacle := _obstacle(before, step):
                raise NotRecordable(f"`{part.co_name}` {obstacle}")
            if step.opname == "LOAD_GLOBAL":
                names.add(step.argval)
            if _is_about_an_attribute(step):
                attributes.add(step.argval)
            if _may_make_text(step):
                attributes |= TEXT_METHODS
            sets_attributes |= step.opname == "STORE_ATTR"
    return Mentions(frozenset(names), frozenset(attributes), sets_attributes)


def _with_inner_functions(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if type(inner) is CodeType and inner.co_name != "__annotate__":  # annotations, which no call evaluates
            yield from _with_inner_functions(inner)


def _obstacle(before: dis.Instruction, step: dis.Instruction) -> str | None:
    if before.opname == "PUSH_EXC_INFO" and step.opname != "WITH_EXCEPT_START":
        return "catches errors"
    if step.opname == "IS_OP" and not _tests_for_none(before, step):
        return "uses `is`, which a recording cannot follow"
    if _is_about_an_attribute(step) and _reaches_beyond(step.argval):
        return f"uses `.{step.argval}`, which reaches beyond its inputs"
    return _REFUSED_INSTRUCTIONS.get(step.opname)


def _tests_for_none(before: dis.Instruction, test: dis.Instruction) -> bool:
    """Any other `is` could tell a number or an array from the Value that stands in for it."""
    if before.opname == "LOAD_COMMON_CONSTANT":  # Python's own test, from 3.14 on, that `all` is still the built-in
        return True
    loads_none = before.opname == "LOAD_CONST" and before.argval is None
    return loads_none and not test.is_jump_target


def _is_about_an_attribute(step: dis.Instruction) -> bool:
    return step.opname.endswith(("_ATTR", "_METHOD"))


def _reaches_beyond(attribute: str) -> bool:
    if is_special(attribute):
        return attribute not in ("__init__", "__post_init__")
    return attribute in _REFUSED_ATTRIBUTES


def _may_make_text(step: dis.Instruction) -> bool:
    if step.opname == "LOAD_GLOBAL":
        return bool(step.argval == "str")
    if step.opname == "LOAD_CONST":
        return type(step.argval) is str and "%" in step.argval
    return step.opname.startswith("FORMAT_")
