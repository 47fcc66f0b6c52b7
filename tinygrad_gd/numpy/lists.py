"""NumPy does not look inside a list for Values. These wrappers do, and join such a list into one Value first."""

from collections.abc import Callable
from functools import partial, update_wrapper
from types import ModuleType
from typing import Any

import numpy as np
from numpy import ndarray

from ..engine.mode import MODE, is_tracing
from ..engine.value import Value, as_value, node_of

Function = Callable[..., Any]

_LISTS, _NUMBERS, _OBJECT = (list, tuple), {int, float, np.float64}, np.dtype(object)
_TAKE_SEVERAL = {
    np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.select, np.choose, np.lexsort,
    np.linalg.multi_dot,
}  # fmt: skip
"""To these a list means several arrays, which need not have one shape."""
_WRITE_TO_THE_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_OVERLOOK_KEYWORDS = {np.pad, np.trapezoid, np.interp, np.nan_to_num}
"""NumPy does not dispatch on `constant_values=`, `dx=`, `left=` or `nan=`."""
_METHODS_OF_UFUNCS = ("reduce", "accumulate", "reduceat", "outer")


def in_play(item: Any) -> bool:
    """Whether `item` is, or holds, a Value that must stay one. While a function is traced, even a constant may."""
    if isinstance(item, _LISTS):
        return not _NUMBERS.issuperset(map(type, item)) and any(map(in_play, item))
    if type(item) is ndarray:
        return item.dtype is _OBJECT and in_play(item.tolist())
    if not isinstance(item, Value):
        return False
    return is_tracing() or bool(node_of(item) and MODE.get().tracking)


def joined(item: Any) -> Any:
    return as_value(item) if not isinstance(item, Value) and in_play(item) else item


def _each_joined(items: Any) -> Any:
    return list(map(joined, items)) if type(items) in _LISTS else joined(items)


def _call_on_joined(function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    join = _each_joined if function in _TAKE_SEVERAL else joined
    given = list(map(join, args))
    options = {name: item if name == "out" else join(item) for name, item in options.items()}
    if function in _WRITE_TO_THE_FIRST:
        given[:1] = args[:1]
    if function in _OVERLOOK_KEYWORDS and given and in_play(list(options.values())):
        given[0] = as_value(given[0])
    return function(*given, **options)


def _taking_lists(function: Function) -> Function:
    needs_a_look = function in _OVERLOOK_KEYWORDS

    def wrapper(*args: Any, **options: Any) -> Any:
        for arg in (*args, *options.values()) if options else args:
            may_hide_values = arg.dtype is _OBJECT if type(arg) is ndarray else type(arg) in _LISTS
            if may_hide_values or needs_a_look:
                return _call_on_joined(function, args, options)
        return function(*args, **options)

    return wrapper


def _method(ufunc: np.ufunc, name: str) -> Function:
    return lambda *args, **options: _call_on_joined(getattr(ufunc, name), args, options)


def _wrapped(function: Any) -> Function:
    wrapper = _taking_lists(function)
    if type(function) is np.ufunc:
        vars(wrapper).update({name: getattr(function, name) for name in dir(np.ufunc) if not name.startswith("_")})
        vars(wrapper).update({name: _method(function, name) for name in _METHODS_OF_UFUNCS})
        wrapper.at = lambda a, *rest: function.at(a, *rest[:1], *map(joined, rest[1:]))  # type: ignore[attr-defined]
    return wrapper


def mirror(module: ModuleType, home: str, replacements: dict[str, Any]) -> dict[str, Any]:
    """The contents of the module `home`, which stands for one of NumPy's."""
    members = {name: member for name, member in vars(module).items() if name in module.__all__}
    for name, member in members.items():
        dispatches = type(member) in (np.ufunc, type(np.sum)) and member is not np.block  # which does look inside
        ours = replacements.get(name) or (_wrapped(member) if dispatches else None)
        if ours is not None and callable(member) and not isinstance(member, type):
            members[name] = update_wrapper(ours, member, (), ())
            ours.__doc__ = f"`{module.__name__}.{name}`, which see. This one also finds the Values in a list."
            ours.__module__, ours.__name__, ours.__qualname__ = home, name, name  # by which `pickle` finds it
    loaded_on_use = {"__getattr__": partial(getattr, module), "__dir__": partial(dir, module)}
    return members | replacements | loaded_on_use | {"__all__": module.__all__}
