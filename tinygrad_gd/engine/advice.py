"""The one change to make, when a tracked Value is about to be turned into plain numbers. It depends on who asked."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .caller import Caller
from .sparse import FOR_SPARSE

OUR_NUMPY = "`import tinygrad_gd.numpy as np` in place of `import numpy as np`"
_MADE_FILLABLE = "`a = tg.constant(a)` before the array `a` is changed"
_OWN_RULE = "the same formula in NumPy in place of {}, or give that a rule with `tg.primitive`"
_BY_LIBRARY = {
    "scipy.integrate": "fixed steps in place of `scipy.integrate`: a Runge-Kutta loop in NumPy, or `np.trapezoid`",
    "scipy.interpolate": "`np.interp` in place of `scipy.interpolate`, or give the spline a rule with `tg.primitive`",
    "scipy.signal": "`np.convolve` or a loop in place of `scipy.signal`",
    "scipy.spatial": "NumPy in place of `scipy.spatial`: all distances are `np.linalg.norm(a[:, None] - b, axis=-1)`",
    "scipy.fft": "`np.fft` in place of `scipy.fft`",
    "scipy.sparse.linalg": "`np.linalg` on `A.toarray()` in place of `scipy.sparse.linalg`",
    "scipy.sparse": FOR_SPARSE,
    "pandas": "`tg.constant(frame) @ w` in place of `frame @ w`, and operators in place of pandas' methods",
    "numpy.ma": "plain arrays in place of a masked array, as `array.compressed()` gives",
    "numpy.polynomial": "`list(c)` in place of the coefficients `c`, or `np.polyval(c[::-1], x)` for a power series",
}
_BY_CALL = {
    "dot": "`X @ w` in place of `X.dot(w)`",
    "fill": _MADE_FILLABLE,
    "poly1d": "`np.polyval(c, x)` in place of `np.poly1d(c)(x)`",
    "arange": "`start + step * np.arange(n)`, or `np.linspace`, in place of an `arange` with computed ends",
}
IN_OUR_SCIPY = {
    "linalg": """block_diag cho_factor cho_solve cholesky circulant det eigh eigvalsh expm inv lstsq norm pinv qr solve
        solve_banded solve_continuous_lyapunov solve_discrete_lyapunov solve_sylvester solve_triangular sqrtm svd
        svdvals toeplitz""",
    "special": "comb factorial log_softmax logsumexp multigammaln polygamma softmax",
}
"""The functions that changing the import would mend. A test holds this to `tinygrad_gd.scipy`."""
_FROM_MATH = {
    "asin": "np.arcsin", "acos": "np.arccos", "atan": "np.arctan", "atan2": "np.arctan2", "asinh": "np.arcsinh",
    "acosh": "np.arccosh", "atanh": "np.arctanh", "pow": "np.power", "fsum": "np.sum", "sumprod": "np.dot",
    "dist": "np.linalg.norm(a - b)", "phase": "np.angle", "erf": "scipy.special.erf", "erfc": "scipy.special.erfc",
    "gamma": "scipy.special.gamma", "lgamma": "scipy.special.gammaln",
}  # fmt: skip


def advice(caller: Caller, is_tracing: bool) -> str:
    name, function = caller.called()
    module = getattr(function, "__module__", None) or ""
    packages = module.partition(".")[0], caller.library.partition(".")[0]
    if caller.is_storing():
        return "a dict of Values in place of the table" if "pandas" in packages else for_filling(caller, is_tracing)
    if words := _for_a_library(module, name, caller) or _for_a_library(caller.library, name, caller):
        return words
    if module in ("math", "cmath") and (ours := _in_place_of_math(name)):
        return f"`{ours}` in place of `{module}.{name}`"
    if _is_a_subclass(function, np.integer):
        return f"`v.astype(int)`, which has no gradient, in place of `{name}(v)`"
    if function in (float, complex) or _is_a_subclass(function, np.number):
        return f"the Value itself in place of `{name}(v)`, or `v.item()` to drop the gradient on purpose"
    if name in _BY_CALL:
        return _BY_CALL[name]
    if hasattr(np.random.Generator, name) and not hasattr(np, name):
        return "a fixed draw that is moved and scaled, as `mu + sigma * rng.normal()` for `rng.normal(mu, sigma)`"
    is_a_method = function is None and hasattr(np.ndarray, name)
    is_numpy = "numpy" in packages or type(function) is np.ufunc or is_a_method
    if is_numpy and not _has_changed(caller, "numpy"):
        return OUR_NUMPY
    if not name or module == "builtins":  # as in `sum(map(math.log, v))`
        return "NumPy's functions in place of those that want plain numbers, or `v.data` to drop it on purpose"
    return _OWN_RULE.format(f"`{name}`")


def _for_a_library(module: str, name: str, caller: Caller) -> str:
    package, part, subpart, *_ = *module.split("."), "", ""
    if words := _BY_LIBRARY.get(f"{package}.{part}.{subpart}"):
        return words
    if package != "scipy" or f"scipy.{part}" in _BY_LIBRARY:
        return _BY_LIBRARY.get(f"{package}.{part}") or _BY_LIBRARY.get(package, "")
    is_mended = name in IN_OUR_SCIPY.get(part, "").split()
    if part == "stats":
        is_mended = not _has_changed(caller, "scipy") and not _has_changed(caller, "scipy.stats")
    if is_mended:
        return f"`from tinygrad_gd.scipy import {part}` in place of SciPy's own `{part}`"
    return _OWN_RULE.format(f"SciPy's `{name}`" if name else "SciPy's function")


def _in_place_of_math(name: str) -> str:
    return _FROM_MATH.get(name) or (f"np.{name}" if hasattr(np, name) else "")


def _is_a_subclass(function: Any, base: type) -> bool:
    return isinstance(function, type) and issubclass(function, base)


def for_filling(caller: Caller, is_tracing: bool) -> str:
    """For a Value that is stored in a plain array, or added to one in place."""
    if not is_tracing or _has_changed(caller, "numpy"):
        return _MADE_FILLABLE
    return f"{OUR_NUMPY}, whose `zeros`, `empty`, `array` and their like can be filled, or else {_MADE_FILLABLE}"


def _has_changed(caller: Caller, module: str) -> bool:
    """Whether the user's line can see our version of `module`, and not the original."""
    visible = {id(variable) for variable in caller.variables().values() if isinstance(variable, ModuleType)}
    originals = {id(sys.modules.get(name)) for name in (module, module.partition(".")[0])}
    return id(sys.modules.get(f"tinygrad_gd.{module}")) in visible and visible.isdisjoint(originals)
