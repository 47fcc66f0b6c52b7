"""Bessel functions. The slope of each is a sum of its neighbours in the order `v`. Only K has a slope in that order."""

import numpy as np

from ...engine.complex_numbers import is_complex
from ...engine.core import Array, Rule
from ...engine.errors import GradientError
from ..define import Function, Operation, elementwise
from .declare import on_vectors, scipys, several, special

# kve(v, x) = kv(v, x) * exp(x) is the integral of exp(-x (cosh(t) - 1)) cosh(v t) over t > 0. We differentiate that.

REACH, STEP = 50, 0.2
"""The integrand is followed until it has fallen by e**REACH, in steps that are at most this long."""
ROUNDS = 8
"""Of the iteration that finds where it has. Each halves the error at least."""


def _kve_integral(v: Array, x: Array, by_order: int, by_x: int) -> Array:
    """By the midpoint rule, whose error on a smooth peak falls exponentially (Trefethen and Weideman 2014)."""
    x = np.where(np.isfinite(scipys("kve")(v, x)), x, np.nan)
    end = np.ones_like(x)
    for _ in range(ROUNDS):  # solves x (cosh(end) - 1) = REACH + growth * end
        end = 2 * np.arcsinh(np.sqrt((REACH + (abs(v) + by_x) * end) / (2 * x)))
    longest = STEP / np.maximum(np.sqrt(np.hypot(v, x)) / 3, 1)  # a narrow peak needs shorter steps
    count = int(np.nanmax(end / longest, initial=0)) + 1
    total, step = np.zeros_like(x), end / count
    for node in range(count):
        t = (node + 0.5) * step
        rise = 2 * np.sinh(t / 2) ** 2
        both_signs = np.exp(v * t - x * rise) + (-1) ** by_order * np.exp(-v * t - x * rise)
        total += t**by_order * (-rise) ** by_x * both_signs * (step / 2)
    return total


_kve_mixed: Operation = elementwise(
    "kve_by_order",
    on_vectors(_kve_integral),
    lambda g, out, v, x, by_order, by_x: g * _kve_mixed(v, x, by_order=by_order + 1, by_x=by_x),
    lambda g, out, v, x, by_order, by_x: g * _kve_mixed(v, x, by_order=by_order, by_x=by_x + 1),
    reads="x y",
)


def _kve_by_order(g: Array, out: Array, v: Array, x: Array, order: int = 0) -> Array:
    return g * _kve_mixed(v, x, by_order=1, by_x=order)


def _kv_by_order(g: Array, out: Array, v: Array, x: Array) -> Array:
    if is_complex(x):
        raise GradientError("`kv` of complex numbers has no derivative in its order here. Use a constant there")
    return _kve_by_order(g * np.exp(-x), None, v, x)


def _of_any_order(name: str, below: int, above: int, by_order: Rule | None = None) -> Operation:
    """One whose slope is half the sum of its two neighbours, with these signs."""
    run: Operation = special(
        name, by_order, lambda g, out, v, x: g * (below * run(v - 1, x) + above * run(v + 1, x)) / 2,
        reads="x y", analytic=True,
    )  # fmt: skip
    return run


_jv, _yv = _of_any_order("jv", +1, -1), _of_any_order("yv", +1, -1)
_iv, _kv = _of_any_order("iv", +1, +1), _of_any_order("kv", -1, -1, _kv_by_order)
_of_any_order("hankel1", +1, -1)
_of_any_order("hankel2", +1, -1)

_j0: Operation = special("j0", lambda g, out, x: -g * _j1(x), reads="x")
_j1: Operation = special("j1", lambda g, out, x: g * (_j0(x) - _jv(2, x)) / 2, reads="x")
_y0: Operation = special("y0", lambda g, out, x: -g * _y1(x), reads="x")
_y1: Operation = special("y1", lambda g, out, x: g * (_y0(x) - out / x), reads="out x")
_i0: Operation = special("i0", lambda g, out, x: g * _i1(x), reads="x", overflows=True)
_i1: Operation = special("i1", lambda g, out, x: g * (_i0(x) + _iv(2, x)) / 2, reads="x", overflows=True)
_k0: Operation = special("k0", lambda g, out, x: -g * _k1(x), reads="x")
_k1: Operation = special("k1", lambda g, out, x: -g * (_k0(x) + out / x), reads="out x")
special("yn", None, lambda g, out, n, x: g * (_yv(np.trunc(n) - 1, x) - _yv(np.trunc(n) + 1, x)) / 2)
special("kn", None, lambda g, out, n, x: -g * (_kv(np.trunc(n) - 1, x) + _kv(np.trunc(n) + 1, x)) / 2)

# ive(v, x) = iv(v, x) * exp(-|x|) and kve(v, x) = kv(v, x) * exp(x). For large x their neighbours cancel.

FAR, TERMS = 40, 20
"""From x = FAR + v**2 on, so many terms of Hankel's expansion are exact."""


def _by_neighbours(function: Function, sign: int, v: Array, x: Array, order: int) -> Array:
    if order == 0:
        return function(v, x)
    below, same, above = (_by_neighbours(function, sign, v + step, x, order - 1) for step in (-1, 0, 1))
    return sign * ((below + above) / 2 - np.sign(x) * same)


def _by_hankel(sign: int, v: Array, x: Array, order: int) -> Array:
    """The expansion in powers of 1 / x, differentiated term by term."""
    term = 1 / np.sqrt(2 * np.pi * x) if sign > 0 else np.sqrt(np.pi / (2 * x))
    total = np.zeros_like(x)
    for k in range(TERMS):
        total += term * np.prod(-0.5 - k - np.arange(order))
        term = term * -sign * (4 * v**2 - (2 * k + 1) ** 2) / (8 * (k + 1) * x)
    return total / x**order


def _scaled_rule(name: str, sign: int, by_order: Rule | None) -> Rule:
    """The rule of `ive`, whose `sign` is +1, or of `kve`."""

    def derivative(v: Array, x: Array, order: int) -> Array:
        result, is_far = np.empty_like(x), abs(x) > FAR + v**2
        result[~is_far] = _by_neighbours(scipys(name), sign, v[~is_far], x[~is_far], order)
        if is_far.any():
            v, x = v[is_far], x[is_far]
            result[is_far] = np.sign(x) ** (v + order) * _by_hankel(sign, v, abs(x), order)
        return result

    def rule(g: Array, out: Array, v: Array, x: Array, order: int = 0) -> Array:
        return g * run(v, x, order=order + 1)

    run = elementwise(f"{name}_derivative", on_vectors(derivative), by_order, rule, reads="x y")
    return rule


_ive_rule, _kve_rule = _scaled_rule("ive", +1, None), _scaled_rule("kve", -1, _kve_by_order)
special("ive", None, _ive_rule, reads="x y", tie=lambda out, v, x: x == 0)
special("i0e", lambda g, out, x: _ive_rule(g, None, 0, x), reads="x", tie=lambda out, x: x == 0)
special("i1e", lambda g, out, x: _ive_rule(g, None, 1, x), reads="x", tie=lambda out, x: x == 0)
special("kve", _kve_by_order, _kve_rule, reads="x y")
special("k0e", lambda g, out, x: _kve_rule(g, None, 0, x), reads="x")
special("k1e", lambda g, out, x: _kve_rule(g, None, 1, x), reads="x")
# For a real x, these are not scaled at all.
special("jve", None, _jv.op.rules[1], reads="x y")
special("yve", None, _yv.op.rules[1], reads="x y")


def _spherical(name: str, below: int, above: int) -> Operation:
    """SciPy writes these in Python, so they come to us through `tinygrad_gd.scipy.special`."""

    def rule(g: Array, out: Array, n: Array, x: Array) -> Array:
        lower, higher = run(np.maximum(n - 1, 0), x), run(n + 1, x)
        return g * (below * n * lower + above * (n + 1) * higher) / (2 * n + 1)

    run = elementwise(name, scipys(name), None, rule, reads="x y")
    return run


spherical_jn, spherical_yn = _spherical("spherical_jn", +1, -1), _spherical("spherical_yn", +1, -1)
spherical_in, spherical_kn = _spherical("spherical_in", +1, +1), _spherical("spherical_kn", -1, -1)

# Airy's functions, which come with their slopes, solve y'' = x y.

_airy: list[Operation] = several(
    "airy",
    airy_ai=lambda g, out, x: g * _airy[1](x),
    airy_ai_slope=lambda g, out, x: g * x * _airy[0](x),
    airy_bi=lambda g, out, x: g * _airy[3](x),
    airy_bi_slope=lambda g, out, x: g * x * _airy[2](x),
)
