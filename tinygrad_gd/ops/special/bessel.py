"""Bessel functions. The slope of each is a sum of its neighbours in the order `v`, which must be a constant."""

import numpy as np

from ...engine.core import Array, Rule
from ..define import Function, Operation, elementwise
from .declare import on_vectors, scipys, special


def _of_any_order(name: str, below: int, above: int) -> Operation:
    """One whose slope is half the sum of its two neighbours, with these signs."""
    run: Operation = special(
        name, None, lambda g, out, v, x: g * (below * run(v - 1, x) + above * run(v + 1, x)) / 2,
        reads="x y", analytic=True,
    )  # fmt: skip
    return run


_jv, _yv = _of_any_order("jv", +1, -1), _of_any_order("yv", +1, -1)
_iv, _kv = _of_any_order("iv", +1, +1), _of_any_order("kv", -1, -1)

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


def _scaled_rule(name: str, sign: int) -> Rule:
    """The rule of `ive`, whose `sign` is +1, or of `kve`."""

    def derivative(v: Array, x: Array, order: int) -> Array:
        result, is_far = np.empty_like(x), x > FAR + v**2
        result[~is_far] = _by_neighbours(scipys(name), sign, v[~is_far], x[~is_far], order)
        if is_far.any():
            result[is_far] = _by_hankel(sign, v[is_far], x[is_far], order)
        return result

    def rule(g: Array, out: Array, v: Array, x: Array, order: int = 0) -> Array:
        return g * run(v, x, order=order + 1)

    run = elementwise(f"{name}_derivative", on_vectors(derivative), None, rule, reads="x y")
    return rule


_ive_rule, _kve_rule = _scaled_rule("ive", +1), _scaled_rule("kve", -1)
special("ive", None, _ive_rule, reads="x y", tie=lambda out, v, x: x == 0)
special("i0e", lambda g, out, x: _ive_rule(g, None, 0, x), reads="x", tie=lambda out, x: x == 0)
special("i1e", lambda g, out, x: _ive_rule(g, None, 1, x), reads="x", tie=lambda out, x: x == 0)
special("kve", None, _kve_rule, reads="x y")
special("k0e", lambda g, out, x: _kve_rule(g, None, 0, x), reads="x")
special("k1e", lambda g, out, x: _kve_rule(g, None, 1, x), reads="x")
# For a real x, these are not scaled at all.
special("jve", None, _jv.op.rules[1], reads="x y")
special("yve", None, _yv.op.rules[1], reads="x y")
