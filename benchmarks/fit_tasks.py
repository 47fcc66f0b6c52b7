"""The yardstick of `fit`: small tasks of many kinds, each with data that is made here."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import tinygrad_gd as tg

Array = Any


class Task(NamedTuple):
    loss: Callable[..., Any]
    start: Any
    data: dict[str, Array]
    convex: bool = False
    """Whether it is a linear model in `w`, `b`, `X` and `y`, whose optimum can be had from whitened columns."""


# Linear and generalised linear models. Each loss is 0 for a perfect fit, so that a ratio of two means something.


def poisson_deviance(score: Array, y: Array) -> Array:
    return np.mean(np.exp(score) - y * score - y + y * np.log(np.maximum(y, 1)))


def hinge(score: Array, y: Array) -> Array:
    return np.mean(np.maximum(0, 1 - (2 * y - 1) * score))


def upper_decile(score: Array, y: Array) -> Array:
    return np.mean(np.maximum(0.9 * (y - score), 0.1 * (score - y)))


def linear(measure: Callable[[Array, Array], Array], X: Array, y: Array, classes: tuple[int, ...] = ()) -> Task:
    start = {"w": np.zeros((X.shape[1], *classes)), "b": np.zeros(classes)}
    return Task(lambda w, b, X, y: measure(X @ w + b, y), start, {"X": X, "y": y}, convex=True)


def signal(rng: Any, X: Array, size: float, *classes: int) -> Array:
    """A combination of the standardised columns, whose standard deviation is `size`."""
    score = (X - X.mean(0)) / X.std(0) @ rng.normal(size=(X.shape[1], *classes))
    return size * score / score.std()


def regression(rng: Any, X: Array, measure: Any = tg.mse, offset: float = 0) -> Task:
    return linear(measure, X, offset + signal(rng, X, 5) + rng.normal(size=len(X)))


def two_classes(rng: Any, X: Array, measure: Any = tg.binary_cross_entropy) -> Task:
    return linear(measure, X, 1.0 * (signal(rng, X, 2) > rng.logistic(size=len(X))))


def counts(rng: Any, X: Array, level: float) -> Task:
    return linear(poisson_deviance, X, 1.0 * rng.poisson(level * np.exp(signal(rng, X, 0.7))))


def several_classes(rng: Any, X: Array, classes: int) -> Task:
    scores = signal(rng, X, 2, classes) + rng.gumbel(size=(len(X), classes))
    return linear(tg.cross_entropy, X, scores.argmax(1), (classes,))


def with_years(rng: Any, rows: int, columns: int) -> Array:
    return np.c_[rng.integers(1990, 2025, rows), rng.normal(size=(rows, columns - 1))]


def with_times(rng: Any, rows: int, columns: int) -> Array:
    return np.c_[1.7e9 + 10 * np.arange(rows), rng.normal(size=(rows, columns - 1))]


def in_any_units(rng: Any, rows: int, columns: int) -> Array:
    """Columns whose scales span six decades, and whose means are up to 30 standard deviations from 0."""
    return (rng.normal(size=(rows, columns)) + rng.uniform(-30, 30, columns)) * 10 ** rng.uniform(-3, 3, columns)


def collinear(rng: Any, rows: int, columns: int, correlation: float) -> Array:
    distances = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return rng.normal(size=(rows, columns)) @ np.linalg.cholesky(correlation**distances).T


def rare(rng: Any, rows: int, columns: int) -> Array:
    return 1.0 * (rng.random((rows, columns)) < np.geomspace(0.5, 0.01, columns))


def in_pairs(rng: Any, rows: int, columns: int) -> Task:
    """Columns in pairs that agree to two digits, with all the signal in their differences."""
    common, differences = rng.normal(size=(2, rows, columns // 2))
    return linear(
        tg.mse, np.c_[common, common + 0.01 * differences], signal(rng, differences, 5) + rng.normal(size=rows)
    )


def spectra(rng: Any, rows: int, columns: int) -> Array:
    """Each row is a smooth curve of overlapping peaks, on a baseline, with a little noise."""
    peaks = np.exp(-((np.subtract.outer(rng.random(30), np.linspace(0, 1, columns)) / 0.05) ** 2))
    return 2 + rng.gamma(2, size=(rows, 30)) @ peaks + 0.001 * rng.normal(size=(rows, columns))


def lags(rng: Any, rows: int, columns: int) -> Task:
    """The next value of a series with a trend and a season, from the last ones."""
    t = np.arange(rows + columns)
    series = 500 + np.cumsum(rng.normal(size=t.size)) + 20 * np.sin(t / 8)
    windows = np.lib.stride_tricks.sliding_window_view(series, columns + 1)
    return linear(tg.mse, windows[:, :-1].copy(), windows[:, -1].copy())


def panel(rng: Any, rows: int, groups: int) -> Array:
    """Dummies for the groups, a trend in years for each of them, and the year's square."""
    dummies, year = np.eye(groups)[np.arange(rows) % groups], rng.integers(1990, 2025, (rows, 1))
    return np.c_[dummies[:, 1:], dummies * year, year**2]


def powers(rng: Any, rows: int, degree: int) -> Task:
    t = rng.uniform(0, 10, rows)
    return linear(tg.mse, t[:, None] ** np.arange(1, degree + 1), np.sin(t) + 0.2 * rng.normal(size=rows))


# Networks


def network(layers: Sequence[Any], X: Array, activation: Any) -> Array:
    for W, b in layers[:-1]:
        X = activation(X @ W + b)
    return X @ layers[-1][0] + layers[-1][1]


def layered(rng: Any, data: Any, hidden: Sequence[int], activation: Any, scale: float | None = None) -> Task:
    """Whole-number targets are classes. With no `scale`, the weights start at 1 over the root of their inputs."""
    X, y = data
    measure, outputs = (tg.cross_entropy, y.max() + 1) if y.dtype.kind == "i" else (tg.mse, y.shape[1])
    shapes = pairwise([X.shape[1], *hidden, outputs])
    start = [((scale or a**-0.5) * rng.normal(size=(a, b)), np.zeros(b)) for a, b in shapes]
    return Task(lambda layers, X, y: measure(network(layers, X, activation), y), start, {"X": X, "y": y})


def pictures(rng: Any, rows: int = 1000) -> tuple[Array, Array]:
    """64 pixels between 0 and 1, in ten classes of three noisy patterns each."""
    pattern = rng.integers(30, size=rows)
    return np.clip(rng.random((30, 64))[pattern] ** 2 + 0.5 * rng.normal(size=(rows, 64)), 0, 1), pattern % 10


def spirals(rng: Any, rows: int = 600) -> tuple[Array, Array]:
    arm, radius = rng.integers(3, size=rows), rng.random(rows)
    angle = 2 * np.pi * arm / 3 + 6 * radius + 0.35 * rng.normal(size=rows)
    return radius[:, None] * np.c_[np.sin(angle), np.cos(angle)], arm


def wave(rng: Any, height: float = 1, offset: float = 0) -> tuple[Array, Array]:
    x = np.linspace(-2, 2, 400)[:, None]
    return x, offset + height * (np.sin(2 * x) + 0.03 * rng.normal(size=x.shape))


def friedman(rng: Any, units: Array = 1, height: float = 1, offset: float = 0) -> tuple[Array, Array]:
    X = rng.random((800, 8))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X * units, offset + height * (y + 0.5 * rng.normal(size=800))[:, None]


def over_the_years(rng: Any) -> tuple[Array, Array]:
    X = with_years(rng, 600, 3)
    return X, np.sin((X[:, :1] - 2007) / 5) + 0.5 * X[:, 1:2] + 0.1 * rng.normal(size=(600, 1))


def houses(rng: Any) -> tuple[Array, Array]:
    """Prices from the floor area, the year of building, the latitude and the longitude."""
    area, year = rng.lognormal(7.3, 0.4, 800), rng.integers(1900, 2020, 800)
    north, east = rng.normal([[47.6], [-122.3]], 0.1, (2, 800))
    central = np.exp(-((north - 47.6) ** 2 + (east + 122.3) ** 2) / 0.01)
    price = area * (150 + 300 * central + 0.02 * (year - 1960) ** 2) + 2e4 * rng.normal(size=800)
    return np.c_[area, year, north, east], price[:, None]


def rings(rng: Any, rows: int) -> tuple[Array, Array]:
    """Three classes by the distance from a point of a map, in metres."""
    offsets = rng.normal(size=(rows, 2))
    return [4e5, 5e6] + 300 * offsets, np.digitize(np.hypot(*offsets.T), [0.9, 1.5])


def as_bytes(data: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.round(255 * data[0]), data[1]


def autoencoder(rng: Any) -> Task:
    X = np.tanh(rng.normal(size=(600, 3)) @ rng.normal(size=(3, 16)))
    return layered(rng, (X, X), [24, 3, 24], np.tanh)


def embedding(rng: Any, words: int, scale: float) -> Task:
    """The next word from this one, where some words are far more common than others."""
    frequencies = 1 / np.arange(1, words + 1)
    word = rng.choice(words, 1500, p=frequencies / frequencies.sum())
    scores = rng.normal(size=(words, 4)) @ rng.normal(size=(4, 20))
    following = (scores[word] + rng.gumbel(size=(1500, 20))).argmax(1)
    start = {"E": scale * rng.normal(size=(words, 6)), "W": scale * rng.normal(size=(6, 20))}
    return Task(lambda E, W, word, y: tg.cross_entropy(E[word] @ W, y), start, {"word": word, "y": following})


def factorisation(rng: Any, scale: float, height: float) -> Task:
    i, j = rng.integers(50, size=1500), rng.integers(40, size=1500)
    y = height * ((rng.normal(size=(50, 3))[i] * rng.normal(size=(40, 3))[j]).sum(1) + 0.2 * rng.normal(size=1500))
    start = {"U": scale * rng.normal(size=(50, 4)), "V": scale * rng.normal(size=(40, 4))}
    return Task(lambda U, V, i, j, y: tg.mse((U[i] * V[j]).sum(1), y), start, {"i": i, "j": j, "y": y})


TASKS: dict[str, Callable[[Any], Task]] = {
    "least squares, 20 columns": lambda rng: regression(rng, rng.normal(size=(1000, 20))),
    "least squares, years among 300": lambda rng: regression(rng, with_years(rng, 2000, 300)),
    "least squares, Unix times among 4": lambda rng: regression(rng, with_times(rng, 1000, 4)),
    "least squares, 150 in any units": lambda rng: regression(rng, in_any_units(rng, 1500, 150), offset=1e4),
    "least squares, 60 collinear": lambda rng: regression(rng, collinear(rng, 1000, 60, 0.99)),
    "least squares, 300 in collinear pairs": lambda rng: in_pairs(rng, 2000, 300),
    "least squares, 1,000 in collinear pairs": lambda rng: in_pairs(rng, 3000, 1000),
    "least squares, 6 powers": lambda rng: powers(rng, 500, 6),
    "least squares, 30 heavy-tailed": lambda rng: regression(rng, rng.lognormal(0, 2, (1000, 30))),
    "least squares, 6,000 rows, years": lambda rng: regression(rng, with_years(rng, 6000, 100)),
    "absolute error, 60 rows in any units": lambda rng: regression(rng, in_any_units(rng, 60, 3), tg.mae, 1e3),
    "logistic, years among 140": lambda rng: two_classes(rng, with_years(rng, 1500, 140)),
    "logistic, 100 rare features": lambda rng: two_classes(rng, rare(rng, 1500, 100)),
    "Poisson, 10 in any units": lambda rng: counts(rng, in_any_units(rng, 800, 10), 50),
    "softmax, years among 30": lambda rng: several_classes(rng, with_years(rng, 1000, 30), 5),
    "ReLU 64-50-10, usual start": lambda rng: layered(rng, pictures(rng), [50], tg.relu),
    "ReLU 64-50-10, weights of 1e-4": lambda rng: layered(rng, pictures(rng), [50], tg.relu, 1e-4),
    "ReLU 64-30-30-10, weights of 1e-3": lambda rng: layered(rng, pictures(rng), [30, 30], tg.relu, 1e-3),
    "ReLU, 5 layers on spirals": lambda rng: layered(rng, spirals(rng), [16] * 4, tg.relu),
    "tanh on spirals, weights of 3": lambda rng: layered(rng, spirals(rng), [20, 20], np.tanh, 3),
    "tanh on a wave": lambda rng: layered(rng, wave(rng), [16], np.tanh, 0.5),
    "tanh on a wave + 1000": lambda rng: layered(rng, wave(rng, offset=1000), [16], np.tanh, 0.5),
    "tanh on a wave x 1000": lambda rng: layered(rng, wave(rng, 1000), [16], np.tanh, 0.5),
    "ReLU on a wave / 1000": lambda rng: layered(rng, wave(rng, 1e-3), [32], tg.relu),
    "ReLU on Friedman's function": lambda rng: layered(rng, friedman(rng), [32, 32], tg.relu),
    "ReLU on raw years": lambda rng: layered(rng, over_the_years(rng), [32], tg.relu),
    "embedding of 100 words": lambda rng: embedding(rng, 100, 0.1),
    "factorisation, 50 x 40": lambda rng: factorisation(rng, 0.1, 1),
}

HELD_BACK: dict[str, Callable[[Any], Task]] = {
    "least squares, Unix times among 200": lambda rng: regression(rng, with_times(rng, 1500, 200)),
    "Huber, 40 collinear + 100": lambda rng: regression(rng, collinear(rng, 1000, 40, 0.9) + 100, tg.huber),
    "upper decile, years among 20": lambda rng: regression(rng, with_years(rng, 1000, 20), upper_decile, 500),
    "hinge, 25 in any units": lambda rng: two_classes(rng, in_any_units(rng, 1000, 25), hinge),
    "Poisson, 80 rare features": lambda rng: counts(rng, rare(rng, 1500, 80), 2),
    "logistic, 20 heavy-tailed": lambda rng: two_classes(rng, rng.standard_t(2, (1000, 20))),
    "sigmoid 64-40-10, weights of 0.01": lambda rng: layered(rng, pictures(rng), [40], tg.sigmoid, 0.01),
    "ReLU, 4 layers on spirals, weights of 0.01": lambda rng: layered(rng, spirals(rng), [24] * 3, tg.relu, 0.01),
    "ReLU 64-30-30-10, weights of 1": lambda rng: layered(rng, pictures(rng), [30, 30], tg.relu, 1),
    "ReLU on prices, raw inputs": lambda rng: layered(rng, friedman(rng, np.logspace(0, 3, 8), 1e4), [32], tg.relu),
    "tanh on Friedman's function - 5000": lambda rng: layered(rng, friedman(rng, offset=-5000), [24], np.tanh),
    "autoencoder 16-24-3-24-16": autoencoder,
    "factorisation x 100, start of 0.001": lambda rng: factorisation(rng, 0.001, 100),
}
"""Never tune on these: they show whether what suits the tasks above holds for others."""

LATER: dict[str, Callable[[Any], Task]] = {
    "least squares, 250 lags of a series": lambda rng: lags(rng, 1500, 250),
    "least squares, 400 points of a spectrum": lambda rng: regression(rng, spectra(rng, 1500, 400)),
    "logistic, 200 points of a spectrum": lambda rng: two_classes(rng, spectra(rng, 2000, 200)),
    "Poisson, a trend for each of 80 groups": lambda rng: counts(rng, panel(rng, 2400, 80), 20),
    "Huber, a trend for each of 40 groups": lambda rng: regression(rng, panel(rng, 1200, 40), tg.huber, 100),
    "softmax, 50 collinear + 1000": lambda rng: several_classes(rng, collinear(rng, 1500, 50, 0.999) + 1000, 4),
    "least squares, 12 rows with years": lambda rng: regression(rng, with_years(rng, 12, 3)),
    "ReLU on house prices, raw inputs": lambda rng: layered(rng, houses(rng), [32, 16], tg.relu),
    "tanh on map coordinates": lambda rng: layered(rng, rings(rng, 500), [16], np.tanh),
    "sigmoid on pixels up to 255": lambda rng: layered(rng, as_bytes(pictures(rng)), [30], tg.sigmoid),
    "ReLU on 24 rows of spirals": lambda rng: layered(rng, spirals(rng, 24), [16], tg.relu),
    "tanh on 90 rows of spirals": lambda rng: layered(rng, spirals(rng, 90), [12, 12], np.tanh),
}
"""Never tune on these either. Their columns are more collinear, their inputs rawer and their rows fewer."""
