"""What to write instead, when a tracked Value is about to be turned into plain numbers. It depends on who asked."""

import sys
from opcode import opname
from types import FrameType

from .sparse import FOR_SPARSE

FOR_AN_ARRAY = (
    "`X @ w` in place of `X.dot(w)`, `np.stack` or `np.concatenate` in place of `np.array` to join Values, "
    "or `v.data` to drop it on purpose"
)
FOR_A_NUMBER = (
    "`np.sin(v)` and its like in place of `math.sin(v)`, `np.stack(values)` in place of a list of them, "
    "or `v.item()` to drop it on purpose"
)
_FOR_FILLING = "`np.zeros_like(v, shape=...)` for the array that is filled, or collect the parts and `np.stack` them"
_BY_LIBRARY = {
    "scipy.stats": "the distribution's formula in place of `scipy.stats`, with NumPy, `gammaln`, `ndtr` and `xlogy`",
    "scipy.integrate": "fixed steps in place of `scipy.integrate`: a Runge-Kutta loop in NumPy, or `np.trapezoid`",
    "scipy.special": "`tg.logsumexp`, `tg.softmax` and `tg.log_softmax` in place of SciPy's, or else `tg.primitive`",
    "scipy.linalg": "`np.linalg.solve`, `np.linalg.cholesky` and their like in place of `scipy.linalg`",
    "scipy.sparse": FOR_SPARSE,
    "scipy": "the same formula in NumPy in place of SciPy's function, or give that a rule with `tg.primitive`",
    "pandas": "`tg.constant(frame) @ w` in place of `frame @ w`, and operators in place of pandas' methods",
    "numpy.ma": "plain arrays in place of a masked array, as `array.compressed()` gives",
}
_LIBRARIES = ("tinygrad_gd", "numpy", "scipy", "pandas")


def _library_called() -> tuple[str, FrameType]:
    """The module that the user's code has called into, and the user's frame."""
    frame, module = sys._getframe(), ""
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, module = frame.f_back, frame.f_globals["__name__"]
    return module, frame


def advice(usual: str) -> str:
    """The advice that fits what the user's code is doing now, or else the `usual` one."""
    module, frame = _library_called()
    for library, words in _BY_LIBRARY.items():
        if f"{module}.".startswith(f"{library}."):
            return words
    is_storing = opname[frame.f_code.co_code[frame.f_lasti]] in ("STORE_SUBSCR", "STORE_SLICE")
    return _FOR_FILLING if is_storing else usual
