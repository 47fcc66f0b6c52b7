"""How a row is written, and the helpers that rows may use."""

import sys

import numpy as np

UNARY = [(), (3,), (2, 3)]
BINARY = [((), ()), ((3,), (3,)), ((2, 3), (3,)), ((2, 1, 3), (2, 1)), ((), (2,)), ((2, 2), ())]
ROWS = {}
"""name: (function, shapes). Inputs are drawn from (0.1, 0.9)."""


def row(source, *shapes):
    """`source` is the body of a function of x, y and z. It may use whatever its file imports."""
    function = eval(f"lambda {', '.join('xyz'[: len(shapes)])}: {source}", sys._getframe(1).f_globals)
    ROWS[f"{source} {shapes}"] = function, shapes


def stored(array, index, new):
    array = array.copy()
    array[index] = new
    return array


def added(array, index, new):
    array = array.copy()
    array[index] += new
    return array


def written(array, write):
    array = array.copy()
    write(array)
    return array


def gappy(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 5 == 1, np.nan, x)


def positive(x):
    """A positive definite matrix, or a stack of them."""
    return x @ np.swapaxes(x, -1, -2) + np.eye(x.shape[-1], dtype=x.dtype)


def inputs(shapes, dtype=float):
    rng = np.random.default_rng(len(shapes))
    return [rng.uniform(0.1, 0.9, shape).astype(dtype)[()] for shape in shapes]
