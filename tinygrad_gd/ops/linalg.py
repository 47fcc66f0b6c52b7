"""Norms, linear systems, determinants and factorisations. All but `norm` work on stacks of matrices too."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.complex_numbers import conjugate, is_complex
from ..engine.core import Array
from ..engine.dispatch import SUPPORTED
from ..engine.value import as_value, refuse_to_drop
from .batching import as_first_axis
from .define import floating, implements, operation, several
from .elementwise import mark_ties, where
from .reductions import Axes, length, of_nothing, reduction
from .rehearsal import plain, rehearse

_SINGULAR_HINT = "The matrix may be singular or not positive definite: adding a small multiple of `np.eye(n)` helps."
_MAY_BE_SINGULAR: dict[str, Any] = {"hint": _SINGULAR_HINT, "raises": True, "batch": as_first_axis}

solution = operation(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: np.linalg.solve(a.mT, g),
    reads=("out x", "x"), **_MAY_BE_SINGULAR,
)  # fmt: skip
_inv = operation("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, reads="out", **_MAY_BE_SINGULAR)
_log_det = operation(
    "slogdet",
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: g[..., None, None] * _inv(np.where(np.isfinite(out)[..., None, None], a, np.nan)).mT,
    reads="out x", batch=as_first_axis, hint=_SINGULAR_HINT, notation="log(abs(det({0})))",
)  # fmt: skip
_det_sign = operation("det_sign", lambda a: np.linalg.slogdet(a)[0])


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
        return (g * out)[..., None, None] * _inv(a).mT
    places = np.arange(a.shape[-1])
    others = np.array([np.delete(places, place) for place in places])
    minors = [_det(a[..., rows[None, :, None], others[:, None, :]]) for rows in others]
    return g[..., None, None] * np.stack(minors, -2) * (-1.0) ** np.add.outer(places, places)


_invertible = operation("can_invert", _can_invert)
_det = operation("det", np.linalg.det, _det_rule, reads="out x", batch=as_first_axis)


def _lower_half(a: Array) -> Array:
    """1 below the diagonal, and 1/2 on it."""
    return np.tri(a.shape[-1], dtype=a.dtype) - np.eye(a.shape[-1], dtype=a.dtype) / 2


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    half_diagonal = _lower_half(out)
    inner = np.linalg.solve(out.mT, conjugate(np.linalg.solve(out.mT, (out.mT @ np.tril(g)) * half_diagonal)).mT)
    return (inner + conjugate(inner).mT) * half_diagonal  # NumPy reads the lower triangle alone


_cholesky = operation("cholesky", np.linalg.cholesky, _cholesky_rule, reads="out", **_MAY_BE_SINGULAR)


EQUAL_SINGULAR_VALUES = 1e-14
"""Singular values this close, relatively, differ by the rounding of the SVD alone. They tie, and share."""
ZERO_SINGULAR_VALUE = 1e-15
"""A singular value this small beside the largest is a rounded 0: a tip, with slope 0."""


def _singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    left, _, right = np.linalg.svd(a, full_matrices=False)
    equal = np.isclose(out[..., :, None], out[..., None, :], rtol=EQUAL_SINGULAR_VALUES, atol=0)
    shared = (equal * g[..., None, :]).sum(-1) / equal.sum(-1) * (out > ZERO_SINGULAR_VALUE * out[..., :1])
    return (left * shared[..., None, :]) @ right


_singular_values = operation(
    "singular_values", np.linalg.svdvals, _singular_values_rule, reads="out x", batch=as_first_axis
)

EQUAL_EIGENVALUES = 16
"""Eigenvalues that are within this many roundings of each other are equal, and their vectors have no slope."""


def _eigh_rule(g: tuple[Array, Array], out: tuple[Array, Array], a: Array) -> Array:
    """The rule for a symmetric matrix, after Giles (2008)."""
    (by_values, by_vectors), (values, vectors) = g, out
    if not a.size:
        return by_vectors
    diagonal = np.eye(a.shape[-1], dtype=bool)
    gaps = values[..., None, :] - values[..., :, None]
    rounding = EQUAL_EIGENVALUES * np.finfo(a.dtype).eps * abs(values).max(-1, keepdims=True)[..., None]
    gaps = np.where(diagonal, 1, np.where(abs(gaps) <= rounding, 0, gaps))
    inner = vectors @ np.where(diagonal, by_values[..., None, :], (vectors.mT @ by_vectors) / gaps) @ vectors.mT
    return (inner + inner.mT) * _lower_half(a)  # NumPy reads the lower triangle alone


_eigh = several(
    "eigh", np.linalg.eigh, _eigh_rule, shapes=lambda a: [a.shape[:-1], a.shape],
    batch=as_first_axis, raises=True, hint="Two eigenvalues may be equal, and then their vectors have no slope.",
)  # fmt: skip


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    if UPLO.upper() == "U":  # the signs of the vectors depend on it, so a transpose would not give NumPy's
        raise NotImplementedError("UPLO='U'")
    if is_complex(a):
        raise NotImplementedError("complex numbers")
    return EighResult(*_eigh(floating(a)))


SUPPORTED[np.linalg.inv] = lambda a: _inv(a)
SUPPORTED[np.linalg.det] = lambda a: _det(a)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"`cholesky` takes a matrix or a stack of them, not shape {a.shape}")
    return _cholesky(a.mT).mT if upper else _cholesky(np.tril(a))


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    if is_complex(a):
        raise NotImplementedError("complex numbers")
    return SlogdetResult(_det_sign(a), _log_det(a))


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = as_value(b)
    return solution(a, b[:, None])[..., 0].copy() if b.ndim == 1 else solution(a, b)


def _vector_norm(x: Array, ord: float, axis: Axes) -> Array:
    if ord == 0:
        return (x != 0).astype(x.dtype).sum(axis)
    if ord == 1:
        return abs(x).sum(axis)
    if abs(ord) == np.inf:
        return abs(x).max(axis) if ord > 0 else abs(x).min(axis)
    total = (x**ord if ord % 2 == 0 and not is_complex(x) else abs(x) ** ord).sum(axis)
    root = total ** (1 / ord)
    return mark_ties(where(total == 0, 0, root), total == 0) if ord > 0 else root


def _norm(x: Array, ord: Any, axis: Axes) -> Array:
    if not x.size:
        return of_nothing(np.linalg.norm, x, axis, ord=ord)
    axes = tuple(range(x.ndim)) if axis is None else axis
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2), ("f", 2)):
        return length(x, axis, as_numpy=True)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(x, ord, axis)
    if len(axes) != 2 or ord not in (1, -1, 2, -2, np.inf, -np.inf, "nuc"):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    x = np.moveaxis(x, axes, (-2, -1))
    if ord == "nuc":
        return _singular_values(x).sum(-1)
    if abs(ord) == 2:
        return _singular_values(x)[..., 0 if ord > 0 else -1]
    sums = abs(x).sum(-2 if abs(ord) == 1 else -1)
    return sums.max(-1) if ord > 0 else sums.min(-1)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    if axis is not None:
        rehearse(np.linalg.norm, x, axis=axis)
        axis = axis if type(axis) is tuple else int(axis)
    refuse_to_drop(ord, "serving as the order of a norm", "`(abs(x) ** p).sum() ** (1 / p)`")
    ord = np.asarray(plain(ord)).item()  # a Python number leaves the dtype to `x`
    return reduction(lambda x, axis: _norm(x, ord, axis))(floating(x), axis, keepdims=keepdims)
