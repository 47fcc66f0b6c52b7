"""The one change to make, when a tracked Value is about to be turned into plain numbers. It depends on who asked."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .caller import Caller
from .sparse import FOR_SPARSE

OUR_NUMPY = "`import tinygrad_gd.numpy as np` in place of `import numpy as np`"
_MADE_FILLABLE = "`out = tg.constant(out)` first, if `out` is the array that is changed"
_COPIED_TO_FILL = "`out = np.array(out)` first, if `out` is the array that is changed: that gives a copy to fill"
FOR_TRIMMING = "`np.polyval(c, x)` for a polynomial and `np.convolve` for a product, which keep every coefficient"
_OWN_RULE = "the same formula in NumPy in place of {}, or give that a rule with `tg.primitive`"
_BY_LIBRARY = {
    "scipy.integrate": "fixed steps in place of `scipy.integrate`: a Runge-Kutta loop in NumPy, or `np.trapezoid`",
    "scipy.interpolate": "`np.interp` in place of `scipy.interpolate`, or give the spline a rule with `tg.primitive`",
    "scipy.signal": "`np.convolve` or a loop in place of `scipy.signal`",
    "scipy.spatial": "NumPy in place of `scipy.spatial`: all distances are `np.linalg.norm(a[:, None] - b, axis=-1)`",
    "scipy.fft": "`np.fft` in place of `scipy.fft`, or for what that lacks a matrix, as `dct(np.eye(n), axis=0) @ v`",
    "scipy.sparse.linalg": "`np.linalg` on `A.toarray()` in place of `scipy.sparse.linalg`",
    "scipy.sparse": FOR_SPARSE,
    "pandas": "`tg.constant(frame) @ w` in place of `frame @ w`, and operators in place of pandas' methods",
    "numpy.ma": "plain arrays in place of a masked array, as `array.compressed()` gives",
    np.emath.sqrt.__module__: "`np.sqrt(v + 0j)` in place of `np.emath.sqrt(v)`, and likewise for the others there",
    "numpy.testing": "`v.data` in an assertion",
}
_WRITERS = ("copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
_UNDISPATCHED_METHODS = ("clip", "searchsorted")
"""A plain array's method takes no Value, where the function of that name does."""
_BY_CALL = {
    "dot": "`X @ w` in place of `X.dot(w)`",
    "complex": "`a + 1j * b` in place of `complex(a, b)`",
    "int": "`math.trunc(v)`, which is a step and so loses none, in place of `int(v)`",
    "broadcast": "`np.broadcast_arrays` in place of `np.broadcast`",
    **dict.fromkeys(["ndenumerate", "nditer"], "`v[index] for index in np.ndindex(v.shape)` to visit the elements"),
    **dict.fromkeys(["matrix", "asmatrix"], "arrays and `@` in place of `np.matrix`"),
    **dict.fromkeys(["require", "asarray_chkfinite"], "`asarray` from `tinygrad_gd.numpy` in place of this call"),
    "poly1d": "`np.polyval(c, x)` in place of `np.poly1d(c)(x)`",
    "arange": "`start + step * np.arange(n)`, or `np.linspace`, in place of an `arange` with computed ends",
}
IN_OUR_SCIPY = {
    "linalg": """block_diag cho_factor cho_solve cholesky circulant det eig eigh eigvals eigvalsh expm inv logm lstsq
        lu_factor lu_solve norm pinv qr solve solve_banded solve_continuous_lyapunov solve_discrete_lyapunov
        solve_sylvester solve_triangular sqrtm svd svdvals toeplitz""",
    "special": """comb factorial log_softmax logsumexp multigammaln polygamma softmax spherical_in spherical_jn
        spherical_kn spherical_yn""",
}
"""The functions that changing the import would mend. A test holds this to `tinygrad_gd.scipy`."""
_FROM_MATH = {
    "asin": "np.arcsin", "acos": "np.arccos", "atan": "np.arctan", "atan2": "np.arctan2", "asinh": "np.arcsinh",
    "acosh": "np.arccosh", "atanh": "np.arctanh", "pow": "np.power", "fsum": "np.sum", "sumprod": "np.dot",
    "dist": "np.linalg.norm(a - b)", "phase": "np.angle", "erf": "scipy.special.erf", "erfc": "scipy.special.erfc",
    "gamma": "scipy.special.gamma", "lgamma": "scipy.special.gammaln",
}  # fmt: skip


def advice(caller: Caller, is_tracing: bool, is_integer: bool = False) -> str:
    name, function = caller.called()
    module = getattr(function, "__module__", None) or ""
    packages = module.partition(".")[0], caller.library.partition(".")[0]
    if caller.is_storing() and is_integer:
        return "an array of floats, as `dtype=float` makes: this one holds integers, and NumPy would cut the number"
    if caller.is_storing() or name in _WRITERS:
        return "a dict of Values in place of the table" if "pandas" in packages else for_filling(caller, is_tracing)
    if words := for_a_library(module, name, caller) or for_a_library(caller.library, name, caller):
        return words
    if module in ("math", "cmath") and (ours := _in_place_of_math(name)):
        return f"`{ours}` in place of `{module}.{name}`"
    if _is_a_subclass(function, np.integer):
        return f"`v.astype(int)`, which has no gradient, in place of `{name}(v)`"
    if function is float or _is_a_subclass(function, np.number):
        return f"the Value itself in place of `{name}(v)`, or `v.item()` to drop the gradient on purpose"
    if name in _BY_CALL:
        return _BY_CALL[name]
    if function is None and name in _UNDISPATCHED_METHODS:
        return f"`np.{name}(a, ...)` in place of `a.{name}(...)`"
    is_direct = packages[1] in ("tinygrad_gd", "numpy")  # and not through someone's function of the same name
    if is_direct and hasattr(np.random.Generator, name) and not hasattr(np, name):
        return "a fixed draw that is moved and scaled, as `mu + sigma * rng.normal()` for `rng.normal(mu, sigma)`"
    is_a_method = function is None and hasattr(np.ndarray, name)
    is_numpy = "numpy" in packages or type(function) is np.ufunc or is_a_method
    if is_numpy and not _has_changed(caller, "numpy"):
        return OUR_NUMPY
    if not name or module == "builtins":  # as in `sum(map(math.log, v))`
        return "NumPy's functions in place of those that want plain numbers, or `v.data` to drop it on purpose"
    return _OWN_RULE.format(f"`{name}`")


def for_a_library(module: str, name: str, caller: Caller) -> str:
    package, part, subpart, *_ = *module.split("."), "", ""
    if words := _BY_LIBRARY.get(f"{package}.{part}.{subpart}"):
        return words
    if (package, part) == ("numpy", "polynomial"):
        return _for_a_series(name)
    if package != "scipy" or f"scipy.{part}" in _BY_LIBRARY:
        return _BY_LIBRARY.get(f"{package}.{part}") or _BY_LIBRARY.get(package, "")
    is_mended = name in IN_OUR_SCIPY.get(part, "").split()
    if part == "stats":
        is_mended = not _has_changed(caller, "scipy") and not _has_changed(caller, "scipy.stats")
    if is_mended:
        return f"`from tinygrad_gd.scipy import {part}` in place of SciPy's own `{part}`"
    return _OWN_RULE.format(f"SciPy's `{name}`" if name else "SciPy's function")


def _for_a_series(name: str) -> str:
    if name.endswith("val"):
        return f"`{name}` from `tinygrad_gd.numpy.polynomial` in place of NumPy's own"
    if name.endswith("fit"):
        return "`np.polyfit`, or `np.linalg.lstsq` on the series' Vandermonde matrix"
    if name.endswith(("2d", "3d")):
        return "a product with the series' Vandermonde matrix, as `polyvander2d(x, y, degrees) @ c.ravel()`"
    return "`list(v)` in place of the vector `v`, or for speed `polyval` and its kin in `tinygrad_gd.numpy.polynomial`"


def _in_place_of_math(name: str) -> str:
    return _FROM_MATH.get(name) or (f"np.{name}" if hasattr(np, name) else "")


def _is_a_subclass(function: Any, base: type) -> bool:
    return isinstance(function, type) and issubclass(function, base)


def for_filling(caller: Caller, is_tracing: bool) -> str:
    """For a Value that is stored in a plain array, or added to one in place."""
    if not is_tracing:
        return _MADE_FILLABLE
    if _has_changed(caller, "numpy"):
        return _COPIED_TO_FILL
    return f"{OUR_NUMPY}, whose `zeros`, `empty`, `array` and their like can be filled, or else {_MADE_FILLABLE}"


def _has_changed(caller: Caller, module: str) -> bool:
    """Whether the user's line can see our version of `module`, and not the original."""
    visible = {id(variable) for variable in caller.variables().values() if isinstance(variable, ModuleType)}
    originals = {id(sys.modules.get(name)) for name in (module, module.partition(".")[0])}
    return id(sys.modules.get(f"tinygrad_gd.{module}")) in visible and visible.isdisjoint(originals)
