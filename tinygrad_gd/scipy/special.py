"""`scipy.special`. Its ufuncs take Values as they are; these are the functions that it writes in Python."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from ..engine.core import Array
from ..engine.value import as_value, detached, refuse_to_drop
from ..ops import special as ops
from ..ops.define import Operation, floating
from ..ops.elementwise import gap
from ..ops.rehearsal import plain
from ..ops.special import bessel
from ..ops.special.gamma import polygamma as _polygamma
from .drop_in import Function, drop_in, passed_on

__getattr__, __dir__ = partial(passed_on, scipy.special), partial(dir, scipy.special)

LARGEST_EXPONENT = 80
"""Its exponential is finite even in float32, so that a weight of 0 times it is 0."""


@drop_in
def logsumexp(a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = np.atleast_1d(floating(as_value(a)))
    if b is None and not return_sign:
        return ops.logsumexp(a, axis, keepdims)
    a, b = np.broadcast_arrays(a, as_value(np.ones((), a.dtype) if b is None else b))
    top = np.where(b == 0, -np.inf, detached(a).real).max(axis, keepdims=True)  # the shift cancels
    shifted = gap(a, top)
    total = (b * np.exp(np.where(shifted > LARGEST_EXPONENT, LARGEST_EXPONENT, shifted))).sum(axis, keepdims=keepdims)
    result = np.log(abs(total) if return_sign else total) + top.reshape(total.shape)
    return (result, np.sign(total)) if return_sign else result


@drop_in
def softmax(x: Array, axis: Any = None) -> Array:
    return ops.softmax(x, axis)


@drop_in
def log_softmax(x: Array, axis: Any = None) -> Array:
    return ops.log_softmax(x, axis)


@drop_in
def polygamma(n: Any, x: Array) -> Array:
    refuse_to_drop(n, "serving as the order of `polygamma`", "a whole number there")
    orders, x = np.asarray(plain(n)), as_value(x).astype(float, copy=False)
    if np.any(orders < 0) or np.any(orders % 1):
        raise NotImplementedError(" of an order that is not 0, 1, 2, ...")
    if not orders.ndim:
        return _polygamma(x, order=orders.item())
    distinct = np.unique(orders).tolist()
    return np.select([orders == n for n in distinct], [_polygamma(x, order=n) for n in distinct])


@drop_in
def multigammaln(a: Array, d: int) -> Array:
    a, d = as_value(a), plain(d)
    if d != int(d):
        raise ValueError(f"the dimension of `multigammaln` must be a whole number, not {d}")
    total = d * (d - 1) / 4 * math.log(math.pi) + scipy.special.gammaln(a[..., None] - np.arange(d) / 2).sum(-1)
    return np.where(a > (d - 1) / 2, total, np.nan)  # where SciPy raises, so that a search steps back


@drop_in
def factorial(n: Array, exact: bool = False, **options: Any) -> Array:
    if exact or options:
        raise NotImplementedError(" with `exact` or `extend`")
    n = as_value(n).astype(float)
    return np.where(n < 0, 0, scipy.special.gamma(n + 1))


@drop_in
def comb(N: Array, k: Array, exact: bool = False, repetition: bool = False) -> Array:
    if exact or repetition:
        raise NotImplementedError(" with `exact` or `repetition`")
    N, k = as_value(N), as_value(k)
    return np.where((k >= 0) & (k <= N), scipy.special.binom(N, k), 0)


def _spherical(function: Operation) -> Function:
    name = function.op.name
    slope: Any = function.op.rules[1]

    def ours(n: Any, z: Array, derivative: bool = False) -> Array:
        refuse_to_drop(n, f"serving as the order of `{name}`", "a whole number there")
        n, z = as_value(n).astype(int), as_value(z)
        return slope(1, None, n, z) if plain(derivative) else function(n, z)

    ours.__name__ = ours.__qualname__ = name
    return drop_in(ours)


spherical_jn, spherical_yn = _spherical(bessel.spherical_jn), _spherical(bessel.spherical_yn)
spherical_in, spherical_kn = _spherical(bessel.spherical_in), _spherical(bessel.spherical_kn)
