"""The error function and its kin: the normal distribution, Faddeeva's function and the Voigt profile."""

import math
from typing import Any

import numpy as np

from ...engine.core import Array
from ..define import Function, Operation, elementwise
from ..elementwise import SLOW
from .declare import on_vectors, scipys, special

_ERF_SLOPE, _ROOT_2, _ROOT_2_PI = 2 / math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)

_ENTIRE: dict[str, Any] = {"reads": "x", "analytic": True}

erf = special("erf", lambda g, out, x: g * _ERF_SLOPE * np.exp(-x * x), native="math.erf({0})", cost=SLOW, **_ENTIRE)
special("erfc", lambda g, out, x: g * -_ERF_SLOPE * np.exp(-x * x), native="math.erfc({0})", cost=SLOW, **_ENTIRE)
special("erfi", lambda g, out, x: g * _ERF_SLOPE * np.exp(x * x), overflows=True, **_ENTIRE)
special("erfinv", lambda g, out, p: g / _ERF_SLOPE * np.exp(out * out), reads="out")
special("erfcinv", lambda g, out, p: g / -_ERF_SLOPE * np.exp(out * out), reads="out")

# erfcx(x) = exp(x**2) * erfc(x). Its slope is 2 x erfcx(x) - 2 / sqrt(pi), which cancels for large x.

FAR, DEPTH = 7, 24
"""From this distance on, a continued fraction of this depth is exact. Up to it, each derivative loses two digits."""


def _by_recurrence(x: Array, value: Array, before: Array, order: int) -> Array:
    """A derivative of the function that has this `value`, and the slope `2 * x * value + before`."""
    for n in range(order):
        before, value = 2 * (n + 1) * value, 2 * x * value + before
    return value


@np.errstate(all="ignore")
def _erfcx_derivative(x: Array, order: int) -> Array:
    """For real or complex x. Far out, the recurrence is stable only backwards (Gautschi 1970).

    That gives the part that falls as a power of x. The rest is exp(x**2): twice on the left of the imaginary axis, and
    once along it, where it is all of the real part.
    """
    value = scipys("erfcx")(x)
    forwards, is_far = _by_recurrence(x, value, -_ERF_SLOPE, order), abs(x) > FAR
    if not is_far.any():
        return forwards
    gaussian = np.select([x.real < -1, x.real < 1], [2 * np.exp(x * x), np.exp(x * x)])
    ratio, backwards = 0, value - gaussian
    for n in range(DEPTH + order, 0, -1):
        ratio = 2 * n / (ratio - 2 * x)  # of derivative n to derivative n - 1
        if n <= order:
            backwards = backwards * ratio
    return np.where(is_far & np.isfinite(value), backwards + _by_recurrence(x, gaussian, 0, order), forwards)


def _wofz_derivative(z: Array, order: int) -> Array:
    """Faddeeva's function is erfcx(-i z)."""
    return (-1j) ** order * _erfcx_derivative(-1j * z, order)


def _dawsn_derivative(x: Array, order: int) -> Array:
    return _wofz_derivative(x, order).imag / _ERF_SLOPE


def _derivatives(name: str, forward: Function) -> Operation:
    """An operation whose slope is itself, at the next `order`."""
    run: Operation = elementwise(name, forward, lambda g, out, x, order: g * run(x, order=order + 1), reads="x")
    return run


_erfcx_slope = _derivatives("erfcx_derivative", on_vectors(_erfcx_derivative))
_dawsn_slope = _derivatives("dawsn_derivative", on_vectors(_dawsn_derivative))
_erfcx = special("erfcx", lambda g, out, x: g * _erfcx_slope(x, order=1), overflows=True, **_ENTIRE)
special("wofz", lambda g, out, z: g * -1j * _erfcx_slope(-1j * z, order=1), **_ENTIRE)
special("dawsn", lambda g, out, x: g * _dawsn_slope(x, order=1), reads="x")

# The normal distribution


def _inverse_mills_rule(g: Array, out: Array, x: Array) -> Array:
    """The slope is -out * (x + out). In the lower tail that sum cancels, and the slope of log(erfcx) gives it."""
    is_lower = x < 0
    depth = np.where(is_lower, x, 0) / -_ROOT_2
    return -g * out * np.where(is_lower, _erfcx_slope(depth, order=1) / _erfcx(depth) / -_ROOT_2, x + out)


_inverse_mills = elementwise(  # the density over the distribution function
    "inverse_mills_ratio", lambda x: 2 / _ROOT_2_PI / scipys("erfcx")(x / -_ROOT_2), _inverse_mills_rule, reads="out x"
)
special("ndtr", lambda g, out, x: g / _ROOT_2_PI * np.exp(-x * x / 2), **_ENTIRE)
special("ndtri", lambda g, out, p: g * _ROOT_2_PI * np.exp(out * out / 2), reads="out")
special("log_ndtr", lambda g, out, x: g * _inverse_mills(x), reads="x")
special("ndtri_exp", lambda g, out, log_p: g / _inverse_mills(out), reads="out")
special(
    "owens_t",
    lambda g, out, h, a: g / (-2 * _ROOT_2_PI) * np.exp(-h * h / 2) * erf(a * h / _ROOT_2),
    lambda g, out, h, a: g / (2 * np.pi) * np.exp(-h * h * (1 + a * a) / 2) / (1 + a * a),
    reads="x y",
)

# The Voigt profile: a normal density of width sigma, convolved with a Cauchy density of width gamma


def _voigt_derivative(x: Array, sigma: Array, gamma: Array, by_x: int, by_gamma: int) -> Array:
    """The profile is the real part of an analytic function of x + i gamma."""
    z, order, width = x + 1j * gamma, by_x + by_gamma, sigma * _ROOT_2
    mixed = _wofz_derivative(z / width, order) / width ** (order + 1) / math.sqrt(math.pi)
    cauchy = -1j / np.pi * math.factorial(order) / (-z) ** (order + 1)
    return (1j**by_gamma * np.where(sigma == 0, cauchy, mixed)).real


def _voigt_by_x(g: Array, out: Array, *inputs: Array, by_x: int = 0, by_gamma: int = 0) -> Array:
    return g * _voigt_slope(*inputs, by_x=by_x + 1, by_gamma=by_gamma)


def _voigt_by_sigma(g: Array, out: Array, *inputs: Array, by_x: int = 0, by_gamma: int = 0) -> Array:
    """Widening a normal density is diffusion, so the heat equation holds."""
    return g * inputs[1] * _voigt_slope(*inputs, by_x=by_x + 2, by_gamma=by_gamma)


def _voigt_by_gamma(g: Array, out: Array, *inputs: Array, by_x: int = 0, by_gamma: int = 0) -> Array:
    return g * _voigt_slope(*inputs, by_x=by_x, by_gamma=by_gamma + 1)


_VOIGT_RULES = _voigt_by_x, _voigt_by_sigma, _voigt_by_gamma
_voigt_slope: Operation = elementwise("voigt_derivative", on_vectors(_voigt_derivative), *_VOIGT_RULES)
special("voigt_profile", *_VOIGT_RULES)
