"""How to call a user's function, read from its signature."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from ..tree import call_with
from .problem import Function

Parameter = inspect.Parameter


def _accepts(f: Function, /, *args: Any, **named: Any) -> bool:
    try:
        inspect.signature(f).bind(*args, **named)
    except TypeError:
        return False
    except ValueError:  # a built-in that does not say
        pass
    return True


def taking(f: Function, x: Any, spread: bool = False) -> Function:
    """`f` as a function of one tree like `x`.

    A dict goes by keyword, and a tuple or list as one argument, unless `f` can take it only the other way. With
    `spread`, a tuple is taken apart if it can be, as PyTorch's and JAX's own checkers do.
    """
    if isinstance(x, Mapping):
        by_keyword = all(isinstance(key, str) for key in x) and _accepts(f, **x)
        return f if _accepts(f, x) and not by_keyword else partial(call_with, f)
    if not isinstance(x, tuple | list) or not _accepts(f, *x):
        return f
    if spread and isinstance(x, tuple):
        return lambda items: f(*items)
    return f if _accepts(f, x) else lambda items: f(*items)


def named_parameters(f: Function) -> list[Parameter]:
    """Those that have a name of their own, unlike `*args`."""
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:
        return []
    return [each for each in parameters if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
