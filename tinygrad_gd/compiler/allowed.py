"""The allow-list: what cannot change, and the library functions that depend on their arguments alone.

A thing is known by its exact type or by its identity. A subclass, or a namesake, may do anything.
"""

import sys
from collections.abc import Iterable
from functools import cache
from types import BuiltinFunctionType, EllipsisType, FunctionType, NoneType, NotImplementedType
from typing import Any

import numpy as np

NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"])
_DTYPES = frozenset(type(np.dtype(number)) for number in NUMPY_NUMBERS)
_PYTHON_ATOMS = {NoneType, EllipsisType, NotImplementedType, bool, int, float, complex, str, bytes, range}
IMMUTABLE = frozenset({*_PYTHON_ATOMS, *NUMPY_NUMBERS, *_DTYPES, np.str_})

_NAMED = {
    "builtins": """abs all any bool complex dict divmod enumerate filter float frozenset int len list map max min
        object pow range reversed set slice sorted str sum super tuple zip""",
    "functools": "partial reduce",
    "operator": "abs add eq floordiv ge getitem gt itemgetter le lt matmul mod mul ne neg pos pow sub truediv",
    "numpy": """arange array asanyarray asarray ascontiguousarray asfortranarray broadcast_shapes c_ diag_indices dtype
        empty errstate eye finfo fromiter full identity iinfo indices matrix mgrid ndarray ndenumerate ndindex ogrid
        ones r_ s_ tri tril_indices triu_indices vectorize zeros""",
    "tinygrad_gd.numpy": "c_ r_ vectorize",
    "numpy.fft": "fftfreq rfftfreq",
    "numpy.polynomial.polynomial": "polyval",
    "scipy.special": "comb factorial lambertw log_softmax logsumexp polygamma softmax softplus zeta",
    "scipy.stats": "abs exp log",  # which any use of NumPy's seems to ask for
}
_WHOLE_MODULES = ("math", "itertools")
_MODULES_OF_UFUNCS = ("numpy", "scipy.special")

_ARRAY_FUNCTION = type(np.sum)
_NOT_ABOUT_NUMBERS = {
    np.save, np.savetxt, np.savez, np.savez_compressed, np.array2string, np.array_repr, np.array_str,
    np.may_share_memory, np.shares_memory,
}  # fmt: skip
"""The array functions that write files, read the print options or look at addresses."""

_OUR_PACKAGES = ("engine", "ops", "numpy", "scipy", "losses", "transforms", "batched", "tree")
_LIBRARIES = ("builtins", "numpy", "scipy", "pandas", "tinygrad_gd")


def is_from_a_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def is_ours(function: FunctionType) -> bool:
    """Whether this is a function of tinygrad_gd that is pure, apart from any user's function that it closes over."""
    package, _, inside = function.__globals__.get("__name__", "").partition(".")
    return package == "tinygrad_gd" and inside.partition(".")[0] in _OUR_PACKAGES


def is_pure(thing: Any) -> bool:
    """Whether `thing` is a library's function or class that depends on its arguments alone."""
    kind = type(thing)
    if kind is _ARRAY_FUNCTION:
        return thing not in _NOT_ABOUT_NUMBERS
    if kind is type and thing in NUMPY_NUMBERS:
        return True
    if kind is type and issubclass(thing, Exception):
        return is_from_a_library(thing.__module__)
    return any(id(thing) in _pure_members(module) for module in (*_NAMED, *_WHOLE_MODULES) if module in sys.modules)


def methods_called_by(function: Any) -> list[str]:
    """Given an object that is no array, `np.sum(x)` calls `x.sum()`, and `np.exp(x)` calls `x.exp()`."""
    return [function.__name__] if type(function) in (_ARRAY_FUNCTION, np.ufunc) else []


@cache
def _pure_members(module: str) -> dict[int, Any]:
    members = vars(sys.modules[module])
    found = [members[name] for name in _NAMED.get(module, "").split() if name in members]
    if module in _WHOLE_MODULES:
        found += _of_types(members.values(), BuiltinFunctionType, type)
    if module in _MODULES_OF_UFUNCS:
        found += _of_types(members.values(), np.ufunc)
    return {id(member): member for member in found if not _is_a_patch(member)}


def _of_types(things: Iterable[Any], *kinds: type) -> list[Any]:
    return [thing for thing in things if type(thing) in kinds]


def _is_a_patch(member: Any) -> bool:
    """A user's function that was put in the place of a library's."""
    return type(member) is FunctionType and not is_from_a_library(member.__globals__.get("__name__", ""))
