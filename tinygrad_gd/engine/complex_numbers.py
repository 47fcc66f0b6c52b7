"""Complex numbers under a real loss L.

The gradient at z = x + iy is ∂L/∂x + i ∂L/∂y, so that `z -= lr * grad` descends. Inside a backward pass it travels as
its conjugate: the number g for which dL = Re(g dz). If w = f(z), then dw = f'(z) dz, so the chain rule is `g * f'(z)`,
just as for real numbers, and every rule serves as it stands. Only a function with no complex derivative, such as `abs`
or `conj`, needs to know more. `accumulation.py` conjugates on the way into a pass, and on the way out.
"""

from typing import Any

import numpy as np

from .core import Array, Variable

COMPLEX_DTYPES = frozenset(map(np.dtype, "FDG"))
_ARRAYS = (Variable, np.ndarray, np.generic)


def is_complex(x: Array) -> bool:
    return getattr(x, "dtype", None) in COMPLEX_DTYPES


def is_inexact(x: Array) -> bool:
    """Whether `x` holds floats or complex numbers, which can have a gradient."""
    return x.dtype.kind in "fc"


def conjugate(x: Array) -> Array:
    """`np.conj`, which leaves real numbers alone."""
    return np.conjugate(x) if is_complex(x) else x


def in_kind_of(g: Array, x: Array) -> Array:
    """The gradient `g`, real or complex as `x` is. A real `x` moves along the real axis alone, so dL = Re(g) dx."""
    if is_complex(g) == is_complex(x):
        return g
    return g.astype(x.dtype) if is_complex(x) else np.real(g)


def adapted(number: complex, operands: tuple[Any, ...]) -> Array:
    """Python's complex `number` as NumPy reads it among these operands: beside float32, it is complex64."""
    dtypes = [each.dtype for each in operands if isinstance(each, _ARRAYS)]  # type: ignore[union-attr]
    return np.result_type(number, *[dtype for dtype in dtypes if dtype.kind != "O"]).type(number)
