"""The parts of a complex number. None has a complex derivative, so each rule is the c for which dL = Re(c dz).

For `imag`, dL = g Im(dz), and Im(dz) = Re(-i dz). `engine/complex_numbers.py` has the convention.
"""

import math

import numpy as np

from ..engine.complex_numbers import is_complex
from ..engine.core import Array
from ..engine.value import Value, note_view
from .define import elementwise, implements

_real = elementwise("real", lambda z: z.real.copy("K"), lambda g, out, z: g, reads="")
_imag = elementwise("imag", lambda z: z.imag.copy("K"), lambda g, out, z: g * -1j, reads="")
_angle = elementwise(
    "angle", np.angle, lambda g, out, z: g * -1j / z if is_complex(z) else None,  # it is Im(log(z))
    reads="x", hint="The number 0 has no angle.",
)  # fmt: skip
direction = elementwise(
    "direction", np.sign, lambda g, out, z: np.imag(g * out) * 1j / (z + (z == 0)),  # it is exp(i angle(z))
    tie=lambda out, z: z == 0, reads="out x", notation="sign({0})",
)  # fmt: skip
"""z / |z|. Like the sign of a real number, it is 0 at 0, and has no slope there."""


def _shared_with(z: Array, part: Array) -> Array:
    """In NumPy a write to a part shows in the whole."""
    if type(part) is Value and part.shape:
        note_view(z, part)
    return part


@implements(np.real)
def real(val: Array) -> Array:
    return _shared_with(val, _real(val)) if is_complex(val) else val


@implements(np.imag)
def imag(val: Array) -> Array:
    return _shared_with(val, _imag(val)) if is_complex(val) else np.zeros_like(val)


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    return _angle(z) * (180 / math.pi) if deg else _angle(z)


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if not is_complex(a):
        return a
    limit = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return real(a) if np.all(abs(imag(a)) < limit) else a


def squared_size(x: Array) -> Array:
    """|x|², spelled so that it is smooth at 0."""
    return real(x) ** 2 + imag(x) ** 2 if is_complex(x) else x**2
