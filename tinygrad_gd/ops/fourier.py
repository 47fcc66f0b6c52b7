"""`np.fft`. A transform is a product with a matrix, so its rule is the product with that matrix's transpose.

The matrix of `fft` is symmetric, so its rule is `fft` again. Transforms along several axes are made of those along one.
NumPy loads its own module when that is first used, and we wait until then too.
"""

import operator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.complex_numbers import conjugate
from ..engine.core import Array
from ..engine.dispatch import NUMPY_FFT
from ..engine.traits import Use
from .batching import as_first_axis
from .define import Function, Operation, operation
from .rehearsal import plain

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The `norm` that makes the inverse transform scale as this one makes the forward transform."""


def _first(x: Array, count: int, axis: int) -> Array:
    """No more than `count` elements along `axis`."""
    if x.shape[axis] <= count:
        return x
    return x[(..., slice(count), *[slice(None)] * (-1 - axis))]


@lru_cache(16)
def _copies(length: int, n: int, axis: int, dtype: Any, power: int) -> Array:
    """How often each of the first frequencies of `n` real numbers is in their spectrum, to a `power`.

    Most have a mirror image. The `dtype` is that of what they multiply, which NumPy does several times sooner then.
    """
    copies = np.full(length, 2.0**power, dtype)
    copies[0] = 1
    if n % 2 == 0:
        copies[n // 2 :] = 1
    return copies.reshape(-1, *[1] * (-1 - axis))


def _fft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    return _first(_fft(g, n=n, axis=axis, norm=norm), x.shape[axis], axis)


def _ifft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    return _first(_ifft(g, n=n, axis=axis, norm=norm), x.shape[axis], axis)


def _rfft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    once_each = np.conjugate(g) * _copies(g.shape[axis], n, axis, g.dtype, -1)  # since `irfft` adds the mirror images
    return _first(_irfft(once_each, n=n, axis=axis, norm=_OPPOSITE[norm]), x.shape[axis], axis)


def _irfft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    half = _first(_rfft(g, n=n, axis=axis, norm=_OPPOSITE[norm]), x.shape[axis], axis)
    half = np.conjugate(half) if x.dtype.kind == "c" else half.real
    return half * _copies(half.shape[axis], n, axis, half.dtype, 1)


def _transform(name: str, rule: Function) -> Operation:
    """Its `axis` counts from the end. An input that is too short is padded with zeros, and none is too long."""

    def forward(x: Array, n: int, axis: int, norm: Any) -> Array:
        return getattr(np.fft, name)(x, n, axis, norm)

    def notation(use: Use) -> str:
        axis, norm = use.params["axis"], use.params["norm"]
        settings = {f"axis={axis}": axis != -1, f"norm={norm!r}": norm is not None}
        return f"{name}({', '.join([*use.operands, *filter(settings.get, settings)])})"

    return operation(name, forward, rule, reads="", batch=as_first_axis, notation=notation)


_fft, _ifft = _transform("fft", _fft_rule), _transform("ifft", _ifft_rule)
_rfft, _irfft = _transform("rfft", _rfft_rule), _transform("irfft", _irfft_rule)


def _along_one_axis(transform: Operation) -> Function:
    takes_half = transform is _irfft

    def function(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
        axis = normalize_axis_index(axis, a.ndim) - a.ndim
        if n is None:
            n = 2 * (a.shape[axis] - 1) if takes_half else a.shape[axis]
        n = operator.index(n)
        return transform(_first(a, n // 2 + 1 if takes_half else n, axis), n=n, axis=axis, norm=norm)

    return function


fft, ifft, rfft, irfft = map(_along_one_axis, (_fft, _ifft, _rfft, _irfft))


def _opposite(norm: Any) -> str:
    if norm not in _OPPOSITE:
        raise ValueError(f"the norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return _OPPOSITE[norm]


def hfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return irfft(conjugate(a), n, axis, _opposite(norm))


def ihfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return np.conjugate(rfft(a, n, axis, _opposite(norm)))


def _lengths_and_axes(a: Array, s: Any, axes: Any, takes_half: bool) -> list[tuple[Any, int]]:
    """The `n` and `axis` of each transform, the last first. A length of -1 stands for that of the input."""
    axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else plain(list(axes))
    if takes_half and not axes:
        raise ValueError("an inverse real transform needs at least one axis")
    if s is None:
        s = [a.shape[axis] for axis in axes]
        if takes_half:
            s[-1] = 2 * (s[-1] - 1)
    else:
        s = plain(list(s))
    if len(s) != len(axes):
        raise ValueError(f"there are {len(s)} lengths for {len(axes)} axes")
    return [(a.shape[axis] if n == -1 else n, axis) for n, axis in zip(s, axes, strict=True)][::-1]


def _along_several(last: Function, others: Function, usual_axes: Any) -> Function:
    """`last` works along the last of the axes, and `others` along the rest."""

    def function(a: Array, s: Any = None, axes: Any = usual_axes, norm: Any = None) -> Array:
        lengths_and_axes = _lengths_and_axes(a, s, axes, takes_half=last is irfft)
        steps = [(others, *each) for each in lengths_and_axes]
        if steps and last is not others:
            steps[0] = (last, *lengths_and_axes[0])
        if last is irfft:  # which gives real numbers, and so must come at the end
            steps.reverse()
        for transform, n, axis in steps:
            a = transform(a, n, axis, norm)
        return a

    return function


def _shifting(sign: int) -> Function:
    def shift(x: Array, axes: Any = None) -> Array:
        axes = range(x.ndim) if axes is None else np.atleast_1d(plain(axes))
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], tuple(axes))

    return shift


NUMPY_FFT.update(hfft=hfft, ihfft=ihfft, fftshift=_shifting(1), ifftshift=_shifting(-1))
for _name, _last, _others in [("fft", fft, fft), ("ifft", ifft, ifft), ("rfft", rfft, fft), ("irfft", irfft, ifft)]:
    NUMPY_FFT[_name] = _last
    NUMPY_FFT[f"{_name}2"] = _along_several(_last, _others, (-2, -1))
    NUMPY_FFT[f"{_name}n"] = _along_several(_last, _others, None)
