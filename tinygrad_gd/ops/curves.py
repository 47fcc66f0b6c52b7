"""Evenly spaced points, interpolation, and the curves `sinc` and `i0`."""

import math
import operator
from typing import Any

import numpy as np

from ..engine.complex_numbers import is_complex
from ..engine.core import Array
from ..engine.dispatch import SCIPY_SPECIAL, SUPPORTED
from ..engine.fixed import note_false_zero
from ..engine.value import as_value, node_of
from .define import Function, Operation, arraylike, elementwise, floating, implements, operation
from .elementwise import mark_ties, valued, where
from .rehearsal import common_dtype, in_dtype


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"the number of points cannot be negative, got {num}")
    ends = [end if type(end) in (int, float) else as_value(end) for end in (start, stop)]
    working = common_dtype(*ends, 1.0)
    start, stop = (in_dtype(as_value(end), working) for end in ends)
    width, steps = stop - start, num - 1 if endpoint else num
    step = width / steps if steps > 0 else np.nan
    places = np.arange(num, dtype=working).reshape(num, *[1] * width.ndim)
    has_step = steps > 0 and np.all(step != 0)  # a tiny one may have been rounded to 0
    points = start + (places * step if has_step else places / max(steps, 1) * width)
    if endpoint and num > 1:
        points = where(np.arange(num).reshape(places.shape) == steps, stop, points)  # exactly
    if axis != 0:
        points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = in_dtype(np.floor(points) if np.issubdtype(dtype, np.integer) else points, dtype)
    return (points, step) if retstep else points


def _spaced_as(points: Array, axis: int = 0, dtype: Any = None) -> Array:
    points = np.moveaxis(points, 0, axis).copy() if axis != 0 else points
    return points if dtype is None else in_dtype(points, dtype)


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, base: Any = 10.0, **layout: Any) -> Array:
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(*map(as_value, (start, stop, base)))
    return _spaced_as(np.power(base, linspace(start, stop, num, endpoint)), **layout)


_geometric = operation("geomspace", lambda start, stop, **options: np.geomspace(start, stop, **options))


@implements(np.geomspace)
def geomspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True, **layout: Any) -> Array:
    value = _geometric(start, stop, num=operator.index(num), endpoint=endpoint)
    start, stop = (in_dtype(as_value(end), value.dtype) for end in (start, stop))
    points = start * np.exp(linspace(0, np.log(stop / start), num, endpoint))
    return _spaced_as(valued(points, value), **layout)


_interpolated = operation("interp", lambda *inputs: np.asarray(np.interp(*inputs)))


def _slope(x: Array, xp: Array, fp: Array, side: Any) -> Array:
    """Of the piece on that side of `x`. Beyond the knots the function is flat."""
    passed = np.searchsorted(xp, x, side)
    start, end = np.maximum(passed - 1, 0), np.minimum(passed, len(xp) - 1)
    is_inside = start != end
    return where(is_inside, fp[end] - fp[start], 0) / where(is_inside, xp[end] - xp[start], 1)


def _by_parts(x: Array, xp: Array, *heights: Array) -> Array:
    def of(part: Function) -> Array:
        return interp(x, xp, *[None if each is None else part(each) for each in heights])

    return of(np.real) + 1j * of(np.imag)


def _periodic(x: Array, xp: Array, fp: Array, period: Array) -> Array:
    """With the knots of one period, and one more on each side."""
    if period == 0 or xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("the period cannot be 0, and xp and fp must be vectors of one length")
    x, xp = (in_dtype(each, np.float64) % period for each in (x, xp))
    order = np.argsort(xp)
    xp, fp = xp[order], fp[order]
    knots = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return interp(x, knots, np.concatenate([fp[-1:], fp, fp[:1]]))


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None) -> Array:
    if period is not None:
        return _periodic(as_value(x), as_value(xp), as_value(fp), abs(period))
    if is_complex(as_value(fp)):
        return _by_parts(x, xp, as_value(fp), left, right)
    x, xp, fp = (in_dtype(as_value(each), np.float64) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not of shapes {xp.shape} and {fp.shape}")
    if not np.all(xp[1:] >= xp[:-1]):  # then NumPy's answer depends on the order of its search
        raise NotImplementedError("knots `xp` that are not in increasing order")
    left = fp[0] if left is None else arraylike(left)
    right = fp[-1] if right is None else arraylike(right)
    value = _interpolated(x, xp, fp, left, right)

    with np.errstate(invalid="ignore"):  # from pieces that are not chosen
        knot = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)  # of a repeated one, the last
        slope = _slope(x, xp, fp, "right")
        at_knot = x == xp[knot]
        if has_corners := bool(np.any(at_knot)):
            slope = where(at_knot, (slope + _slope(x, xp, fp, "left")) / 2, slope)
            if node_of(x) and np.any(at_knot & (slope == 0)):  # the two sides have cancelled
                note_false_zero()
        line = fp[knot] + (x - xp[knot]) * slope
    line = where(x < xp[0], left, where(x > xp[-1], right, line))
    return valued(mark_ties(line, at_knot) if has_corners else line, value)


SINC_TERMS = 12
"""With this many terms, and one more for each order, the series is exact to rounding wherever it is used."""


def _sinc_derivative(x: Array, order: int) -> Array:
    """For f = sin(y) / y, Leibniz's rule gives y f⁽ⁿ⁾ + n f⁽ⁿ⁻¹⁾ = sin⁽ⁿ⁾. Near 0 that cancels, and a series serves."""
    y = np.pi * x
    is_near = abs(y) < order
    near, far = np.where(is_near, y, 0), np.where(is_near, 1, y)
    sine, cosine = np.sin(far), np.cos(far)
    derivative = sine / far
    for n in range(1, order + 1):
        sine, cosine = cosine, -sine
        derivative = (sine - n * derivative) / far
    series: Array = 0
    for power in reversed(range(order % 2, 2 * (SINC_TERMS + order), 2)):
        sign = (-1) ** ((power + order) // 2)
        series = series * near**2 + sign / ((power + order + 1) * math.factorial(power))
    return np.pi**order * np.where(is_near, series * near ** (order % 2), derivative)


_sinc_slope: Operation = elementwise(
    "sinc_derivative", _sinc_derivative, lambda g, out, x, order: g * _sinc_slope(x, order=order + 1), reads="x"
)
_sinc = elementwise("sinc", np.sinc, lambda g, out, x: g * _sinc_slope(x, order=1), reads="x")
SUPPORTED[np.sinc] = lambda x: _sinc(floating(x))


@implements(np.i0)
def i0(x: Array) -> Array:
    """NumPy has no `i1`, which is its slope, so this needs SciPy. A constant is left to NumPy."""
    if not node_of(x) or is_complex(x):
        raise NotImplementedError("complex numbers")
    return in_dtype(SCIPY_SPECIAL["i0"](x), x.dtype)
