"""NumPy's dispatch: finding our version of a function that has met a Value. Functions are known by their identity."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .advice import advice, for_a_library, for_filling
from .caller import caller_now
from .conform import accepts, raise_as_numpy, respelled
from .core import Op, Variable
from .errors import GradientError
from .mode import is_tracing
from .spellings import refuse_foreign

Function = Callable[..., Any]

SUPPORTED: dict[Any, Function] = {}
"""By NumPy's function, ufunc or ufunc method, such as `np.sum`, `np.sin` or `np.add.reduce`. `ops/` fills it."""

SCIPY_SPECIAL: dict[str, Function] = {}
"""By the name in `scipy.special`, which we do not import. Each moves to `SUPPORTED` when its ufunc is first seen."""

SCIPY_PRIVATE: dict[str, Function] = {}
"""The same for the ufuncs that SciPy wraps in a Python function, as it wraps `_zeta` in `zeta`."""

NUMPY_FFT: dict[str, Function] = {}
"""The same for `numpy.fft`, which NumPy loads on first use."""

PARTIAL: dict[Any, Function] = {}
"""By a reduction, the version of it that takes `where=` and `initial=`. The usual one is spared asking about them."""

UNARY: dict[np.ufunc, Op] = {}
"""The ufuncs among those that are just one differentiable operation of one input, which a Value runs directly."""

METHODS: dict[Any, Function] = {}
"""For the methods of a Value that NumPy has no function for, such as `relu`, by the method."""

LOADERS: list[Callable[[], None]] = []
"""Each adds more to these tables. They are called when a function is not found."""

_BY_NAME = [("scipy.special", SCIPY_SPECIAL), ("scipy.special._ufuncs", SCIPY_PRIVATE), ("numpy.fft", NUMPY_FFT)]
_NUMPYS_TOO = {"dtype", "device"}


class PlainTarget(Exception):
    """Our version of a function that writes was given a plain array to write to."""


def implementation(function: Any) -> Function | None:
    if not _is_known(function):
        for load in LOADERS:
            load()
    return SUPPORTED[function] if _is_known(function) else None


def _is_known(function: Any) -> bool:
    if function not in SUPPORTED:
        name = function.__name__
        for module, by_name in _BY_NAME:
            if name in by_name and function is getattr(sys.modules.get(module), name, None):
                SUPPORTED[function] = by_name[name]
    return function in SUPPORTED


def dispatch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run our version of `function`. Without one, the function itself will do, provided that nothing is tracked."""
    ours, keywords, into_plain = SUPPORTED.get(function) or implementation(function), "", False
    if ours:
        if kwargs:
            if isinstance(kwargs.get("out"), Variable):
                return _into_a_value(function, args, **kwargs)
            kwargs = {name: item for name, item in kwargs.items() if item is not None or name not in ("out", "dtype")}
            ours = _version_for(kwargs, function, ours)
        try:
            return ours(*args, **kwargs)
        except PlainTarget:
            into_plain = True
        except NotImplementedError as limit:
            keywords = f" with {limit}"
        except GradientError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            if accepts(ours, args, kwargs):
                raise_as_numpy(error, function, args, kwargs)
                raise
            call = respelled(function, args, kwargs)
            if accepts(_version_for(call[1], function, ours), *call):
                return dispatch(function, *call)
            refuse_foreign([name for name in kwargs if name not in _NUMPYS_TOO], function.__name__)
            keywords = f" with these arguments ({', '.join(f'{name}=' for name in kwargs) or len(args)})"
    action = f"`{_name(function)}`{keywords}, which is not supported"
    if kwargs.get("out") is not None:
        action, into_plain = f"`{_name(function)}` into a plain array, as in `a += v` or with `out=a`", True
    elif into_plain:
        action = f"`{_name(function)}` into a plain array"

    def plain(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(plain, item))
        if not isinstance(item, Variable):
            return item
        mend = _mend(function, into_plain, bool(keywords) and "dtype" in kwargs) if item._node else ""
        return item._plain(action, mend)  # type: ignore[attr-defined]

    return function(*plain(args), **{name: plain(item) for name, item in kwargs.items()})


def _into_a_value(function: Function, args: tuple[Any, ...], /, out: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    if np.shape(result) != out.shape:
        raise ValueError(f"a result of shape {np.shape(result)} does not fit an `out` of shape {out.shape}")
    out[...] = result
    return out


def _mend(function: Any, into_plain: bool, casts: bool) -> str:
    caller = caller_now()
    if caller.library.partition(".")[0] != "tinygrad_gd":  # the user did not make this call, but a library
        return advice(caller, is_tracing())
    if into_plain:
        return for_filling(caller, is_tracing())
    if casts:
        return "`v.astype(dtype)` on the operands in place of `dtype=`"
    if words := for_a_library(getattr(function, "__module__", None) or "", function.__name__, caller):
        return words
    return "the functions listed in docs/operations.md, `tg.primitive` to add your own, or `v.data` to drop it"


def _version_for(kwargs: dict[str, Any], function: Any, usual: Function) -> Function:
    return PARTIAL.get(function, usual) if "where" in kwargs or "initial" in kwargs else usual


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if type(owner) is np.ufunc else str(function.__name__)
