"""Models and data for the tests of `fit`."""

from itertools import pairwise

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.optimize.sample import Sample


def line(w, b, X, y):
    return tg.mse(X @ w + b, y)


def zeros(X):
    return {"w": np.zeros(X.shape[1], X.dtype), "b": X.dtype.type(0)}


def least_squares(X, y):
    """The least mean squared error, by LAPACK on standardised columns."""
    design = np.c_[(X - X.mean(0)) / X.std(0), np.ones(len(X))]
    return np.mean((design @ np.linalg.lstsq(design, y)[0] - y) ** 2)


def targets(rng, X, size=5):
    """A signal of this size that every column has an equal part in, and noise of 1."""
    signal = (X - X.mean(0)) / X.std(0) @ rng.choice([-1, 1], X.shape[1])
    return size * signal / signal.std() + rng.normal(size=len(X))


def collinear_pairs(rng, rows, columns):
    """Columns in pairs that agree to three digits, and a signal of size 1 that lies in their differences."""
    common, differences = rng.normal(size=(2, rows, columns // 2))
    return np.c_[common, common + 0.001 * differences], differences.sum(1) / np.sqrt(columns // 2)


def wave_over(low, high, rows=300):
    """A wave along the first column, whose range this is, and a slope along the second. Its noise is 0.1."""
    rng = np.random.default_rng(0)
    place, other = rng.random(rows), rng.normal(size=rows)
    y = np.sin(7 * place) + 0.5 * other + 0.1 * rng.normal(size=rows)
    return {"X": np.c_[low + (high - low) * place, other], "y": y[:, None]}


def sampled(loss, start, data):
    with pytest.warns(tg.ConvergenceWarning):
        problem = tg.minimize(loss, start, data, max_iters=0, lr=1)._record.problem
    return Sample(problem), problem.parameters.start


def network(layers, X, activation=tg.relu):
    for W, b in layers[:-1]:
        X = activation(X @ W + b)
    return X @ layers[-1][0] + layers[-1][1]


def weights(sizes, scale, seed=0):
    rng = np.random.default_rng(seed)
    return [(scale * rng.normal(size=shape), np.zeros(shape[1])) for shape in pairwise(sizes)]


def classifier(layers, X, y):
    return tg.cross_entropy(network(layers, X), y)


def tanh_regressor(layers, X, y):
    return tg.mse(network(layers, X, np.tanh), y)


def pictures(rows=600, noise=0.3):
    """32 pixels between 0 and 1, in ten classes that hardly overlap."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=rows)
    return {"X": np.clip(rng.random((10, 32))[y] + noise * rng.normal(size=(rows, 32)), 0, 1), "y": y}
