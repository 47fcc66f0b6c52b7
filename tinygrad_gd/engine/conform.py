"""Holding a call to NumPy's own signature and exceptions, which our versions then need not repeat.

Both are looked up only after our version has raised, so they cost a call that works nothing.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .core import Variable

Function = Callable[..., Any]
Call = tuple[tuple[Any, ...], dict[str, Any]]

_signature = cache(inspect.signature)
_SETTINGS = (int, float, complex, str, slice, type, np.generic, np.dtype, type(None), type(...))


def accepts(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # written in C, with no signature to object
        pass
    return True


def respelled(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """The same call to NumPy's `function`: what it requires by position, and by keyword what is not at its default."""
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return args, kwargs
    required, options = [], {}
    for name, item in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            required.extend(item)
        elif parameter.kind is parameter.VAR_KEYWORD:
            options.update(item)
        elif parameter.default is parameter.empty:
            required.append(item)
        elif type(item) is not type(parameter.default) or item != parameter.default:
            options[name] = item
    return tuple(required), options


def raise_as_numpy(error: Exception, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """If NumPy objects to this call with another type of exception than `error`, raise that: callers may catch it."""
    if not accepts(function, args, kwargs) or not _is_known([args, *kwargs.values()]):
        return
    try:
        with np.errstate(all="ignore"):
            function(*_copied(args), **{name: _copied(item) for name, item in kwargs.items()})
    except Exception as theirs:
        if not isinstance(error, type(theirs)):
            raise theirs from None


def _is_known(item: Any) -> bool:
    """Anything else might hide a Value, or be used up by a second call."""
    if type(item) in (list, tuple):
        return all(map(_is_known, item))
    if type(item) is np.ndarray:
        return item.dtype.kind in "fiubc"
    return isinstance(item, (Variable, *_SETTINGS))


def _copied(item: Any) -> Any:
    """With plain arrays for Values, and nothing that the user could see written to."""
    if type(item) in (list, tuple):
        return type(item)(map(_copied, item))
    if isinstance(item, Variable):
        return np.array(item._array)
    return item.copy() if type(item) is np.ndarray else item
