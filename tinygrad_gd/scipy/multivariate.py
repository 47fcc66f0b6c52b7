"""The densities of several variables. SciPy's own code for these converts its inputs at every step.

Where it would raise for a parameter outside its domain, these give NaN or a `LinAlgError`, so that a search steps back.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.stats
from scipy.special import gammaln, xlogy

from ..engine.core import Array
from ..engine.value import as_value, detached
from ..ops.define import floating
from .linalg import solve_triangular
from .special import multigammaln

SINGULAR = 1e6 * np.finfo(float).eps
"""With `allow_singular`, SciPy leaves out the eigenvalues that are below this share of the largest."""
SUM_TOLERANCE = 1e-9
"""How far SciPy lets proportions be from adding up to 1."""


def _mahalanobis(x: Array, center: Array, scatter: Array, allow_singular: bool) -> tuple[int, Array, Array]:
    """The dimension, half the logarithm of the determinant, and the squared distance of each point from the center."""
    if isinstance(scatter, scipy.stats.Covariance):
        scatter = scatter.covariance
    x, scatter = as_value(x), floating(as_value(1 if scatter is None else scatter))
    if center is None:
        center = np.zeros(len(scatter) if scatter.ndim == 2 else 1)
    center = np.atleast_1d(as_value(center))
    size = center.size
    if scatter.ndim < 2:
        scatter = np.diag(scatter) if scatter.ndim else scatter * np.eye(size)
    if size == 1 and x.ndim < 2:
        x = x.reshape(-1, 1)
    if scatter.shape != (size, size) or (center.ndim > 1 and size > 1):
        raise ValueError(f"a mean of shape {center.shape} does not fit a covariance of shape {scatter.shape}")
    if allow_singular:
        values = np.linalg.eigvalsh(detached(scatter))
        if values[0] <= SINGULAR * values[-1]:
            raise NotImplementedError(" of a singular covariance")
    factor, offsets = np.linalg.cholesky(scatter), x - center.reshape(size)
    whitened = solve_triangular(factor, offsets.reshape(-1, size).T, lower=True)
    return size, np.log(np.diag(factor)).sum(), np.squeeze((whitened**2).sum(0).reshape(offsets.shape[:-1]))


def _normal(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    size, half_log_det, distance = _mahalanobis(x, mean, cov, allow_singular)
    return -(size * math.log(2 * math.pi) + distance) / 2 - half_log_det


def _normal_entropy(mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    size, half_log_det, _ = _mahalanobis(0, mean, cov, allow_singular)
    return size * math.log(2 * math.pi * math.e) / 2 + half_log_det


def _student(x: Array, loc: Array = None, shape: Array = 1, df: Array = 1, allow_singular: bool = False) -> Array:
    df = as_value(df)
    if df == np.inf:
        return _normal(x, loc, shape, allow_singular)
    size, half_log_det, distance = _mahalanobis(x, loc, shape, allow_singular)
    constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
    return np.where(df > 0, constant - half_log_det - (df + size) / 2 * np.log1p(distance / df), np.nan)


def _dirichlet(x: Array, alpha: Array) -> Array:
    """The proportions run along the first axis, and the last may be left out."""
    x, alpha = as_value(x), as_value(alpha)
    if alpha.ndim != 1:
        raise ValueError(f"alpha must be a vector, but has shape {alpha.shape}")
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
    if len(x) != len(alpha) or np.any(x < 0) or np.any(abs(x.sum(0) - 1) > SUM_TOLERANCE):
        raise ValueError(f"x must have {len(alpha)} proportions along its first axis, which add up to 1")
    log_density = gammaln(alpha.sum()) - gammaln(alpha).sum() + xlogy(alpha - 1, x.T).T.sum(0)
    return np.where(np.all(alpha > 0), np.squeeze(log_density), np.nan)


def _multinomial(x: Array, n: Array, p: Array) -> Array:
    x, n, p = as_value(x), as_value(n), as_value(p)
    if np.any(abs(p.sum(-1) - 1) > SUM_TOLERANCE):  # which SciPy's versions treat in different ways
        raise NotImplementedError(" of probabilities that do not add up to 1")
    log_mass = gammaln(n + 1) + (xlogy(x, p) - gammaln(x + 1)).sum(-1)
    are_counts = ((x >= 0) & (x == np.floor(x))).all(-1) & (x.sum(-1) == n)
    return np.where((n < 0) | (p < 0).any(-1), np.nan, np.where(are_counts, log_mass, -np.inf))


def _dirichlet_multinomial(x: Array, alpha: Array, n: Array) -> Array:
    x, alpha, n = floating(as_value(x)), as_value(alpha), floating(as_value(n))
    if np.any((x < 0) | (x != np.floor(x))) or x.shape[-1:] != alpha.shape[-1:]:
        raise ValueError("x must have a count for each element of alpha, along its last axis")
    total = alpha.sum(-1)
    log_mass = gammaln(total) + gammaln(n + 1) - gammaln(n + total)
    log_mass = log_mass + (gammaln(x + alpha) - gammaln(alpha) - gammaln(x + 1)).sum(-1)
    return np.where((alpha > 0).all(-1), np.where(x.sum(-1) == n, log_mass, -np.inf), np.nan)


def _wishart(is_inverse: bool, /, x: Array, df: Array, scale: Array) -> Array:
    """The matrices may be stacked along the last axis. In the inverse distribution, x and the scale change places."""
    x, df, scale = map(as_value, (x, df, scale))
    if scale.ndim != 2 or x.ndim < 2 or df.ndim:
        raise NotImplementedError(" of anything but whole matrices and one `df`")
    x, size = np.moveaxis(x, (0, 1), (-2, -1)), len(scale)
    root, scale_root = np.linalg.cholesky(x), np.linalg.cholesky(scale)
    log_det, scale_log_det = (2 * np.log(np.linalg.diagonal(each)).sum(-1) for each in (root, scale_root))
    if is_inverse:
        log_ratio, trace = scale_log_det - log_det, (np.linalg.solve(root, scale_root) ** 2).sum((-2, -1))
    else:
        log_ratio, trace = log_det - scale_log_det, np.linalg.trace(np.linalg.solve(scale_root @ scale_root.T, x))
    kernel = df * (log_ratio - size * math.log(2)) - (size + 1) * log_det - trace
    return np.squeeze(kernel / 2 - multigammaln(df / 2, size))


DENSITIES: dict[str, Any] = {
    "multivariate_normal": _normal, "multivariate_t": _student, "dirichlet": _dirichlet, "multinomial": _multinomial,
    "dirichlet_multinomial": _dirichlet_multinomial,
    "wishart": partial(_wishart, False), "invwishart": partial(_wishart, True),
}  # fmt: skip
"""The logarithm of each density or mass."""


def evaluate(name: str, method: str, /, *args: Any, **kwargs: Any) -> Array:
    if method.removeprefix("log") not in ("pdf", "pmf"):
        raise NotImplementedError(", which SciPy estimates by sampling")
    logarithm = DENSITIES[name](*args, **kwargs)
    return logarithm if method.startswith("log") else np.exp(logarithm)


def summary(name: str, method: str, /, *args: Any, **kwargs: Any) -> Array:
    if DENSITIES[name] is not _normal or method != "entropy":
        raise NotImplementedError(", which has no derivative here")
    return _normal_entropy(*args, **kwargs)
