"""Standing in for SciPy: a call with a Value in it is ours, and any other is SciPy's own."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from ..engine.composed import composed
from ..engine.labelled import unlabelled
from ..engine.value import as_value, holds_values, read, refuse_to_drop

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


def passed_on(module: ModuleType, name: str) -> Any:
    """SciPy's own member, for a module's `__getattr__`. What tells Python where a module lives is not passed on."""
    if name.startswith("__") and name not in ("__all__", "__version__"):
        raise AttributeError(name)
    return getattr(module, name)


def _tidied(item: Any) -> Any:
    """SciPy reads labelled data by position. A list is not stacked yet, since `[factor, lower]` is no array."""
    if type(item) is np.ndarray and holds_values(item):
        return as_value(item)
    return unlabelled(tuple(item) if type(item) is list and holds_values(item) else item)


def named(name: str, function: Function) -> Function:
    """`function`, which drawings and messages know by this name."""
    renamed: Any = partial(function)
    renamed.__name__ = name.removeprefix("scipy.")
    return composed(renamed)  # type: ignore[no-any-return]


def either(name: str, ours: Function, theirs: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `ours` if there is a Value to follow. If it raises `NotImplementedError`, constants still go to SciPy."""
    if not holds_values((*args, *kwargs.values())):
        return theirs(*args, **kwargs)
    try:
        return ours(*map(_tidied, args), **{key: _tidied(item) for key, item in kwargs.items()})
    except NotImplementedError as limit:
        action = f"`{name}`{limit}"

    def plain(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(plain, item))
        if not holds_values(item):
            return item
        refuse_to_drop(as_value(item), action, "its formula in NumPy and `scipy.special`, or `tg.primitive`")
        return read(as_value(item)).copy()  # SciPy may be asked to overwrite it

    return theirs(*plain(args), **{key: plain(item) for key, item in kwargs.items()})


def drop_in(ours: F) -> F:
    """Serve SciPy's function of the same name, in the module of the same name. `ours` has its signature."""
    module, name = ours.__module__.removeprefix("tinygrad_gd."), ours.__name__
    as_one_step = named(f"{module}.{name}", ours)

    @wraps(ours)
    def function(*args: Any, **kwargs: Any) -> Any:
        return either(f"{module}.{name}", as_one_step, getattr(sys.modules[module], name), args, kwargs)

    function.__doc__ = f"`{module}.{name}`, which also takes Values."
    return function  # type: ignore[return-value]
