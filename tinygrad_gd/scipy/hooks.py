"""SciPy's own formulas for its distributions, with their imports changed.

SciPy writes each distribution as a few hooks, such as `_logpdf`, for the standard form inside its support. They are
plain NumPy, but for some helpers that fill arrays, and some calls of Boost. We run the same code among other global
names, in which those take Values. Nothing in SciPy is changed.
"""

import sys
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import scipy.stats

from ..engine.core import Array
from ..engine.value import as_value, holds_values
from ..ops.define import floating
from . import special
from .drop_in import Function
from .formulas import BOOST, HOOKS, i0e_from_the_right, log_normal_mass
from .pieces import either_formula, where_it_holds

_HOMES = ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns")


def is_univariate(thing: Any) -> bool:
    return isinstance(thing, scipy.stats.rv_continuous | scipy.stats.rv_discrete)


class Amended:
    """A module with some of its members replaced."""

    def __init__(self, module: ModuleType, **members: Any) -> None:
        vars(self).update(members, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _as_array(data: Any, dtype: Any = None) -> Array:
    if not holds_values(data):
        return np.asarray(data, dtype)
    return as_value(data) if dtype is None else as_value(data).astype(dtype)


def _apply_where(cond: Array, args: Any, f1: Function, f2: Function | None = None, fill_value: Array = None) -> Array:
    inputs = args if isinstance(args, tuple | list) else [args]
    return either_formula(cond, inputs, f1, f2) if f2 else where_it_holds(cond, f1, inputs, lambda: fill_value)


def _lazywhere(cond: Array, arrays: Any, f: Function, fillvalue: Array = None, f2: Function | None = None) -> Array:
    """The same, up to SciPy 1.15."""
    return _apply_where(cond, arrays, f, f2, fillvalue)


def _lazyselect(condlist: Any, choicelist: Any, arrays: Any, default: Array = 0) -> Array:
    result = default
    for holds, formula in zip(condlist, choicelist, strict=True):
        result = where_it_holds(holds, formula, arrays, partial(as_value, result))
    return result


def _by_elements(*args: Any, **options: Any) -> Array:
    """SciPy would hand a Value to `np.nditer`, which in NumPy 2.0 crashes when the Value refuses."""
    raise TypeError("this works on plain numbers, one by one")


_AMENDMENTS: dict[str, dict[str, Any]] = {
    "np": {"asarray": _as_array, "broadcast_arrays": lambda *arrays: np.broadcast_arrays(*map(as_value, arrays))},
    "xpx": {"apply_where": _apply_where},
    "scu": BOOST,
    "_boost": BOOST,
}
_REPLACEMENTS = {
    "sc": Amended(special, i0e=i0e_from_the_right), "special": special, "logsumexp": special.logsumexp,
    "_lazywhere": _lazywhere, "_lazyselect": _lazyselect, "_log_gauss_mass": log_normal_mass,
    "xp_promote": lambda *arrays, **options: [floating(as_value(array)) for array in arrays],
    "kolmogn": _by_elements, "kolmognp": _by_elements, "kolmogni": _by_elements,
}  # fmt: skip


@cache
def _global_names() -> dict[str, dict[str, Any]]:
    """For each of SciPy's modules of distributions, what its code will see in place of its own globals."""
    names = {home: dict(vars(sys.modules[home])) for home in _HOMES}
    for members in names.values():
        for name, member in members.items():
            if name in _REPLACEMENTS:
                members[name] = _REPLACEMENTS[name]
            elif name in _AMENDMENTS:
                members[name] = Amended(member, **_AMENDMENTS[name])
            elif is_univariate(member):  # one distribution may be written in terms of another
                members[name] = LazyHooks(member)
            else:
                members[name] = _moved(member, names)
    return names


class LazyHooks:
    """A distribution's hooks, which are made when they are first asked for."""

    def __init__(self, family: Any) -> None:
        self._family = family

    def __getattr__(self, attribute: str) -> Any:
        return getattr(hooks_of(self._family), attribute)


def _moved(member: Any, names: dict[str, dict[str, Any]]) -> Any:
    """If `member` is a function in one of those modules, the same code among our `names`."""
    if type(member) is not FunctionType or member.__globals__.get("__name__") not in names:
        return member
    home = names[member.__globals__["__name__"]]
    moved = FunctionType(member.__code__, home, member.__name__, member.__defaults__, member.__closure__)
    moved.__kwdefaults__ = member.__kwdefaults__
    return moved


@cache
def hooks_of(family: Any) -> Any:
    """A twin of one of SciPy's distributions, whose hooks take Values."""
    twin = object.__new__(type(family))
    vars(twin).update(vars(family))
    for name in dir(type(family)):
        method = getattr(family, name, None)
        if type(method) is MethodType:
            vars(twin)[name] = MethodType(_moved(method.__func__, _global_names()), twin)
    vars(twin).update(HOOKS.get(family.name, {}))
    return twin
