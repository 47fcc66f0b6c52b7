"""Norms, linear systems, determinants and factorisations. All but `norm` work on stacks of matrices too."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.op import SUPPORTED, Array
from ..engine.value import as_value
from .define import floating, implements, operation
from .elementwise import mark_ties, where
from .reductions import Axes, length, reduction

_SINGULAR_HINT = "The matrix may be singular or not positive definite: adding a small multiple of `np.eye(n)` helps."

_solve = operation(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: np.linalg.solve(a.mT, g),
    hint=_SINGULAR_HINT,
)
_inv = operation("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, hint=_SINGULAR_HINT)
_log_det = operation(
    "slogdet",
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: g[..., None, None] * _inv(np.where(np.isfinite(out)[..., None, None], a, np.nan)).mT,
    hint=_SINGULAR_HINT,
)
_det_sign = operation("det_sign", lambda a: np.linalg.slogdet(a)[0])


def _can_invert(a: Array) -> Any:
    """Whether det(a) * inv(a) is the better way to the cofactors. Minors are exact, but cost n**5."""
    if not a.size or not np.isfinite(a).all():
        return np.bool(not a.size)
    return np.all(np.linalg.cond(a, 1) < 1e6 if a.shape[-1] <= 16 else np.linalg.slogdet(a)[0] != 0)


def _det_rule(g: Array, out: Array, a: Array) -> Array:
    if _invertible(a):
        return (g * out)[..., None, None] * _inv(a).mT
    places = np.arange(a.shape[-1])
    others = np.array([np.delete(places, place) for place in places])
    minors = [_det(a[..., rows[None, :, None], others[:, None, :]]) for rows in others]
    return g[..., None, None] * np.stack(minors, -2) * (-1.0) ** np.add.outer(places, places)


_invertible = operation("can_invert", _can_invert)
_det = operation("det", np.linalg.det, _det_rule)


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    half_diagonal = np.tri(a.shape[-1], dtype=a.dtype) - np.eye(a.shape[-1], dtype=a.dtype) / 2
    inner = np.linalg.solve(out.mT, np.linalg.solve(out.mT, (out.mT @ np.tril(g)) * half_diagonal).mT)
    return (inner + inner.mT) * half_diagonal  # NumPy reads the lower triangle alone


_cholesky = operation("cholesky", np.linalg.cholesky, _cholesky_rule, hint=_SINGULAR_HINT)


def _singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    left, _, right = np.linalg.svd(a, full_matrices=False)
    equal = np.isclose(out[..., :, None], out[..., None, :], rtol=1e-14, atol=0)  # ties share, and zeros are tips
    shared = (equal * g[..., None, :]).sum(-1) / equal.sum(-1) * (out > 1e-15 * out[..., :1])
    return (left * shared[..., None, :]) @ right


_singular_values = operation("singular_values", np.linalg.svdvals, _singular_values_rule)

SUPPORTED[np.linalg.inv] = lambda a: _inv(a)
SUPPORTED[np.linalg.det] = lambda a: _det(a)
SUPPORTED[np.linalg.cholesky] = lambda a, *, upper=False: _cholesky(a.mT).mT if upper else _cholesky(np.tril(a))


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


SUPPORTED[np.linalg.slogdet] = lambda a: SlogdetResult(_det_sign(a), _log_det(a))


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = as_value(b)
    return _solve(a, b[:, None])[..., 0].copy() if b.ndim == 1 else _solve(a, b)


def _norm(x: Array, ord: Any, axis: Axes) -> Array:
    axes = tuple(range(x.ndim)) if axis is None else axis
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2), ("f", 2)):
        return length(x, axis)
    if len(axes) == 1 and not isinstance(ord, str):
        if ord in (0, 1):
            return (abs(x) if ord else (x != 0).astype(x.dtype)).sum(axis)
        if abs(ord) == np.inf:
            return abs(x).max(axis) if ord > 0 else abs(x).min(axis)
        total = (x**ord if ord % 2 == 0 else abs(x) ** ord).sum(axis)
        return mark_ties(where(total == 0, 0, total ** (1 / ord)), total == 0)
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
    return reduction(lambda x, axis: _norm(x, ord, axis))(floating(x), axis, keepdims=keepdims)
