"""The one change to make, when a tracked Value is about to be turned into plain numbers. It depends on who asked."""

import sys
from typing import Any

import numpy as np

from .caller import Caller
from .sparse import FOR_SPARSE

OUR_NUMPY = "`import tinygrad_gd.numpy as np` in place of `import numpy as np`"
_OWN_RULE = "the same formula in NumPy in place of {}, or give that a rule with `tg.primitive`"
_BY_LIBRARY = {
    "scipy.integrate": "fixed steps in place of `scipy.integrate`: a Runge-Kutta loop in NumPy, or `np.trapezoid`",
    "scipy.interpolate": "`np.interp` in place of `scipy.interpolate`, or give the spline a rule with `tg.primitive`",
    "scipy.signal": "`np.convolve` or a loop in place of `scipy.signal`",
    "scipy.spatial": "NumPy in place of `scipy.spatial`: all distances are `np.linalg.norm(a[:, None] - b, axis=-1)`",
    "scipy.fft": "`np.fft` in place of `scipy.fft`",
    "scipy.sparse": FOR_SPARSE,
    "pandas": "`tg.constant(frame) @ w` in place of `frame @ w`, and operators in place of pandas' methods",
    "numpy.ma": "plain arrays in place of a masked array, as `array.compressed()` gives",
    "numpy.polynomial": "`list(c)` in place of the coefficients `c`, or `np.polyval(c[::-1], x)` for a power series",
}
_METHODS_IN_C = {
    "dot": "`X @ w` in place of `X.dot(w)`",
    "fill": "`a = np.full_like(v, v, shape=a.shape)` for `a.fill(v)`",
}
_OUR_SCIPY = ("linalg", "special", "stats")
_FROM_MATH = {
    "asin": "np.arcsin", "acos": "np.arccos", "atan": "np.arctan", "atan2": "np.arctan2", "asinh": "np.arcsinh",
    "acosh": "np.arccosh", "atanh": "np.arctanh", "pow": "np.power", "fsum": "np.sum", "sumprod": "np.dot",
    "dist": "np.linalg.norm(a - b)", "phase": "np.angle", "erf": "scipy.special.erf", "erfc": "scipy.special.erfc",
    "gamma": "scipy.special.gamma", "lgamma": "scipy.special.gammaln",
}  # fmt: skip


def advice(caller: Caller, is_tracing: bool) -> str:
    name, function = caller.called()
    module = getattr(function, "__module__", None) or ""
    if words := _for_a_library(module, name, caller) or _for_a_library(caller.library, name, caller):
        return words
    if caller.is_storing():
        return for_filling(caller, is_tracing)
    if module in ("math", "cmath") and (ours := _in_place_of_math(function.__name__)):
        return f"`{ours}` in place of `{module}.{function.__name__}`"
    if function in (float, complex) or _is_a_number_type(function):
        return f"the Value itself in place of `{name}(v)`, or `v.item()` to drop the gradient on purpose"
    if name in _METHODS_IN_C:
        return _METHODS_IN_C[name]
    if hasattr(np.random.Generator, name) and not hasattr(np, name):
        return "a fixed draw that is moved and scaled, as `mu + sigma * rng.normal()` for `rng.normal(mu, sigma)`"
    is_numpy = "numpy" in (module.partition(".")[0], caller.library.partition(".")[0])
    if is_numpy and not _has_ours(caller, "numpy"):
        return OUR_NUMPY
    return _OWN_RULE.format(f"`{name}`" if name else "this call")


def _for_a_library(module: str, name: str, caller: Caller) -> str:
    package, part, *_ = *module.split("."), ""
    is_changed = _has_ours(caller, "scipy") or _has_ours(caller, f"scipy.{part}")  # so ours lacks this function
    if package == "scipy" and part in _OUR_SCIPY and not is_changed:
        return f"`from tinygrad_gd.scipy import {part}` in place of SciPy's own `{part}`"
    if package == "scipy" and f"scipy.{part}" not in _BY_LIBRARY:
        return _OWN_RULE.format(f"SciPy's `{name}`" if name else "SciPy's function")
    return _BY_LIBRARY.get(f"{package}.{part}") or _BY_LIBRARY.get(package, "")


def _in_place_of_math(name: str) -> str:
    return _FROM_MATH.get(name) or (f"np.{name}" if hasattr(np, name) else "")


def _is_a_number_type(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, np.number)


def for_filling(caller: Caller, is_tracing: bool) -> str:
    """For a Value that is stored in a plain array, or added to one in place."""
    if not is_tracing:
        return "`a = tg.constant(a)` before the array `a` is changed"
    if _has_ours(caller, "numpy"):
        return (
            "`a = tg.constant(a)` before the array `a` is changed. `tinygrad_gd.numpy` does that for you only in "
            "`zeros`, `ones`, `empty`, `full` and `eye`, called inside the function"
        )
    return f"{OUR_NUMPY}, whose `zeros`, `ones`, `empty`, `full` and `eye` can be filled inside the function"


def _has_ours(caller: Caller, module: str) -> bool:
    ours = sys.modules.get(f"tinygrad_gd.{module}")
    variables = [*caller.frame.f_globals.values(), *caller.frame.f_locals.values()]
    return ours is not None and any(variable is ours for variable in variables)
