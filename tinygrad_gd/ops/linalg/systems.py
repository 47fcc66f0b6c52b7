"""Linear systems, inverses and determinants."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...engine.complex_numbers import is_complex
from ...engine.core import Array
from ...engine.dispatch import SUPPORTED
from ...engine.value import as_value
from ..batching import as_first_axis
from ..define import Operation, implements, operation, shared

_SINGULAR_HINT = "The matrix may be singular or not positive definite: adding a small multiple of `np.eye(n)` helps."
MAY_BE_SINGULAR: dict[str, Any] = {"hint": _SINGULAR_HINT, "raises": True, "batch": as_first_axis}

BLOCK = 64
"""NumPy has no solver for triangles. Beyond this size, going by halves is quicker than its general one."""


def _solve(a: Array, b: Array) -> Array:
    """`np.linalg.solve`. Where a corner of `a` is zero, as in a Cholesky factor, one half is solved first."""
    is_large = a.ndim == 2 and len(a) > BLOCK
    if is_large and a.shape == (b.shape[-2],) * 2:
        top, bottom = slice(len(a) // 2), slice(len(a) // 2, None)
        for first, last in ((top, bottom), (bottom, top)):
            corner = a[first, last]
            if corner[0, 0] == 0 and not corner.any():
                known = _solve(a[first, first], b[..., first, :])
                rest = _solve(a[last, last], b[..., last, :] - a[last, first] @ known)
                return np.concatenate([known, rest] if first is top else [rest, known], -2)
    return np.linalg.solve(a, b)


def times_transposed(a: Array, b: Array) -> Array:
    """`a @ b.mT`. Of two long columns, `*` gives the same in half the time. Short ones keep the textbook's form."""
    is_long_column = a.shape[-1] == 1 and a.shape[-2] > BLOCK
    return a * b.mT if is_long_column else a @ b.mT


_by_right = shared(lambda g, a: solution(a.mT, g))
solution: Operation = operation(
    "solve",
    _solve,
    lambda g, out, a, b: times_transposed(-_by_right(g, a), out),
    lambda g, out, a, b: _by_right(g, a),
    linear_in=1,
    reads=("out x", "x"), **MAY_BE_SINGULAR,
)  # fmt: skip
inverse = operation("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, reads="out", **MAY_BE_SINGULAR)


def _inverses(a: Array) -> Array:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        is_singular = np.linalg.slogdet(a)[0] == 0
        return np.linalg.inv(np.where(is_singular[..., None, None], np.nan, a))


_inverse_or_nan = operation(
    "inv_or_nan", _inverses, *inverse.op.rules, reads="out", batch=as_first_axis, hint=_SINGULAR_HINT,
    notation="inv({0})",
)  # fmt: skip
"""`slogdet` has a value at a singular matrix, and the loss may leave that out."""


def _log_det_rule(g: Array, out: Array, a: Array) -> Array:
    return g[..., None, None] * _inverse_or_nan(a).mT


def _det_phase_rule(g: Array, out: Array, a: Array) -> Array:
    """The phase is exp(i Im(log det))."""
    return _log_det_rule(np.imag(g * out) * 1j, out, a)


_OF_LOG_DET: dict[str, Any] = {"batch": as_first_axis, "hint": _SINGULAR_HINT}
_log_det = operation(
    "slogdet", lambda a: np.linalg.slogdet(a)[1], _log_det_rule,
    reads="x", notation="log(abs(det({0})))", **_OF_LOG_DET,
)  # fmt: skip
_det_phase = operation(
    "det_phase", lambda a: np.linalg.slogdet(a)[0], _det_phase_rule,
    reads="out x", notation="sign(det({0}))", **_OF_LOG_DET,
)  # fmt: skip
_sign_and_log_det = operation(
    "real_slogdet",
    lambda a: np.concatenate([part[..., None] for part in np.linalg.slogdet(a)], -1),
    lambda g, out, a: _log_det_rule(g[..., 1], None, a),
    reads="x", notation="slogdet({0})", **_OF_LOG_DET,
)  # fmt: skip
"""Of a real matrix, whose sign has no slope. One factorisation serves both."""
_det_sign = operation("det_sign", lambda both: both[..., 0].copy())


WELL_CONDITIONED = 1e6
"""Below this condition number an inverse keeps ten digits."""
FEW_ROWS = 16
"""Beyond this size minors are too slow for any matrix that has an inverse at all."""


def _can_invert(a: Array) -> Any:
    """Whether det(a) * inv(a) is the better way to the cofactors. Minors are exact, but cost n**5."""
    if not a.size or not np.isfinite(a).all():
        return np.bool(not a.size)
    if a.shape[-1] <= FEW_ROWS:
        return np.all(np.linalg.cond(a, 1) < WELL_CONDITIONED)
    return np.all(np.linalg.slogdet(a)[0] != 0)


def _det_rule(g: Array, out: Array, a: Array) -> Array:
    if _invertible(a):
        return (g * out)[..., None, None] * inverse(a).mT
    places = np.arange(a.shape[-1])
    others = np.array([np.delete(places, place) for place in places])
    minors = [_det(a[..., rows[None, :, None], others[:, None, :]]) for rows in others]
    return g[..., None, None] * np.stack(minors, -2) * (-1.0) ** np.add.outer(places, places)


_invertible = operation("can_invert", _can_invert)
_det = operation("det", np.linalg.det, _det_rule, reads="out x", batch=as_first_axis)


SUPPORTED[np.linalg.inv] = lambda a: inverse(a)
SUPPORTED[np.linalg.det] = lambda a: _det(a)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    if is_complex(a):
        return SlogdetResult(_det_phase(a), _log_det(a))
    both = _sign_and_log_det(a)
    return SlogdetResult(_det_sign(both), both[..., 1].copy())


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = as_value(b)
    return solution(a, b[:, None])[..., 0].copy() if b.ndim == 1 else solution(a, b)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array, axes: Any = None) -> Array:
    a, b = as_value(a), as_value(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim - a.ndim :]
    size = math.prod(shape)
    if a.size != size**2:
        raise np.linalg.LinAlgError(f"shapes {a.shape} and {b.shape} do not give as many equations as unknowns")
    return solve(a.reshape(size, size), b.ravel()).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError(f"`ind` counts the axes that are summed over, and must be positive, not {ind}")
    return inverse(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(*a.shape[ind:], *a.shape[:ind])
