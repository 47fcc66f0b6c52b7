"""Losses as users write them, for timing `minimize`. Each is made from a NumPy-like module and a random generator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Task(NamedTuple):
    """The loss takes a dict `start` and `data` by keyword. `residuals`, if it is a sum of squares, takes the same."""

    loss: Callable[..., Any]
    start: Any
    data: Any = None
    residuals: Callable[..., Any] | None = None


def squares(xp: Any, residuals: Callable[..., Any], start: Any, data: Any = None) -> Task:
    return Task(lambda *args, **named: xp.sum(residuals(*args, **named) ** 2), start, data, residuals)


# Small


def decay(xp: Any, rng: Any, rows: int = 250) -> Task:
    t = np.linspace(0, 5, rows)
    y = 5 * np.exp(-1.3 * t) + 1 + 0.1 * rng.normal(size=rows)
    return squares(xp, lambda p: p[0] * xp.exp(-p[1] * t) + p[2] - y, np.ones(3))


def saturation(xp: Any, rng: Any) -> Task:
    dose = rng.uniform(0.1, 20, 100)
    rate = 12 * dose / (3 + dose) + 0.3 * rng.normal(size=100)
    loss = lambda top, half, dose, rate: xp.mean((top * dose / (half + dose) - rate) ** 2)
    return Task(loss, {"top": 10.0, "half": 1.0}, {"dose": dose, "rate": rate})


def two_peaks(xp: Any, rng: Any, rows: int = 500) -> Task:
    t = np.linspace(0, 10, rows)
    peak = lambda xp, height, middle, width: height * xp.exp(-(((t - middle) / width) ** 2))
    y = peak(np, 4, 3, 0.8) + peak(np, 2.5, 6.5, 1.2) + 0.5 + 0.1 * t + 0.1 * rng.normal(size=rows)
    residuals = lambda p: peak(xp, p[0], p[1], p[2]) + peak(xp, p[3], p[4], p[5]) + p[6] + p[7] * t - y
    return squares(xp, residuals, np.array([3, 2.7, 1, 2, 7, 1, 0, 0]))


def normal(xp: Any, rng: Any) -> Task:
    z = rng.normal(3, 2, 500)
    loss = lambda mean, log_spread: xp.sum(log_spread + 0.5 * ((z - mean) / xp.exp(log_spread)) ** 2)
    return Task(loss, {"mean": 0.0, "log_spread": 0.0})


def logit(xp: Any, rng: Any, rows: int = 500, columns: int = 5) -> Task:
    X = rng.normal(size=(rows, columns))
    y = 1.0 * (X @ rng.normal(size=columns) * 2 / columns**0.5 + 0.5 + rng.logistic(size=rows) > 0)

    def loss(w: Any, b: Any, X: Any, y: Any) -> Any:
        score = X @ w + b
        return xp.mean(xp.logaddexp(0, score) - y * score)

    return Task(loss, {"w": np.zeros(columns), "b": 0.0}, {"X": X, "y": y})


def poisson(xp: Any, rng: Any) -> Task:
    X = np.c_[np.ones(1000), rng.normal(size=(1000, 3))]
    counts = rng.poisson(np.exp(X @ [1, 0.4, -0.3, 0.1]))
    return Task(lambda w: xp.sum(xp.exp(X @ w) - counts * (X @ w)), np.zeros(4))


def weibull(xp: Any, rng: Any) -> Task:
    lives = 8 * rng.weibull(1.7, 300)
    hours, failed = np.minimum(lives, 10), 1.0 * (lives < 10)

    def loss(p: Any) -> Any:
        shape, z = xp.exp(p[0]), xp.log(hours) - p[1]
        return xp.sum(xp.exp(shape * z) - failed * (p[0] + shape * z))

    return Task(loss, np.array([0.0, 1.0]))


def mixture(xp: Any, rng: Any) -> Task:
    z = np.where(rng.random(600) < 0.4, rng.normal(0, 1, 600), rng.normal(4, 1.5, 600))

    def loss(p: Any) -> Any:
        share = 1 / (1 + xp.exp(-p[0]))
        first, second = (xp.exp(-0.5 * ((z - p[k]) / xp.exp(p[k + 1])) ** 2 - p[k + 1]) for k in (1, 3))
        return -xp.sum(xp.log(share * first + (1 - share) * second))

    return Task(loss, np.array([0.0, -1, 0, 5, 0]))


def dose_response(xp: Any, rng: Any) -> Task:
    x = np.linspace(-3, 3, 120)
    y = 10 + 80 / (1 + np.exp(-1.8 * (x - 0.4))) + 3 * rng.normal(size=120)
    residuals = lambda low, high, middle, slope: low + (high - low) / (1 + xp.exp(-slope * (x - middle))) - y
    return squares(xp, residuals, {"low": 0.0, "high": 100.0, "middle": 0.0, "slope": 1.0})


def damped_wave(xp: Any, rng: Any) -> Task:
    t = np.linspace(0, 6, 400)
    y = 2 * np.exp(-0.4 * t) * np.cos(3 * t + 0.5) + 0.2 + 0.05 * rng.normal(size=400)
    residuals = lambda p, t, y: p[0] * xp.exp(-p[1] * t) * xp.cos(p[2] * t + p[3]) + p[4] - y
    return squares(xp, residuals, np.array([1.5, 0.5, 2.9, 0.3, 0]), {"t": t, "y": y})


def robust_line(xp: Any, rng: Any) -> Task:
    x = rng.uniform(0, 10, 800)
    y = 2 + 0.7 * x + 0.5 * rng.standard_t(4, 800)
    loss = lambda a, b, s, x, y: xp.sum(s + 2.5 * xp.log1p(((y - a - b * x) / xp.exp(s)) ** 2 / 4))
    return Task(loss, {"a": 0.0, "b": 1.0, "s": 0.0}, {"x": x, "y": y})


def uneven_noise(xp: Any, rng: Any) -> Task:
    X = np.c_[np.ones(700), rng.normal(size=(700, 2))]
    y = X @ [1, 2, -1] + np.exp(X @ [-0.5, 0.3, 0]) * rng.normal(size=700)
    loss = lambda beta, gamma: xp.mean(X @ gamma + 0.5 * (y - X @ beta) ** 2 * xp.exp(-2 * (X @ gamma)))
    return Task(loss, {"beta": np.zeros(3), "gamma": np.zeros(3)})


# Heavy


def softmax(xp: Any, rng: Any) -> Task:
    X = rng.normal(size=(5000, 30))
    chosen = np.eye(10)[np.argmax(X @ rng.normal(size=(30, 10)) / 3 + rng.gumbel(size=(5000, 10)), 1)]

    def loss(W: Any, b: Any) -> Any:
        scores = X @ W + b
        misfit = xp.log(xp.sum(xp.exp(scores), axis=1)) - xp.sum(chosen * scores, axis=1)
        return xp.mean(misfit) + 1e-3 * (xp.sum(W**2) + xp.sum(b**2))

    return Task(loss, {"W": np.zeros((30, 10)), "b": np.zeros(10)})


def gaussian_process(xp: Any, rng: Any) -> Task:
    t = np.sort(rng.uniform(0, 10, 300))
    y, gaps = np.sin(t) + 0.2 * rng.normal(size=300), (t[:, None] - t) ** 2

    def loss(p: Any) -> Any:
        K = xp.exp(2 * p[0] - 0.5 * gaps / xp.exp(2 * p[1])) + xp.exp(2 * p[2]) * np.eye(300)
        return 0.5 * (y @ xp.linalg.solve(K, y) + xp.linalg.slogdet(K)[1])

    return Task(loss, np.zeros(3))


def denoising(xp: Any, rng: Any) -> Task:
    noisy = np.kron(rng.random((8, 8)), np.ones((16, 16))) + 0.1 * rng.normal(size=(128, 128))

    def loss(image: Any) -> Any:
        down, across = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
        return 0.5 * xp.sum((image - noisy) ** 2) + 0.1 * xp.sum(xp.sqrt(down**2 + across**2 + 1e-3))

    return Task(loss, noisy)


def factorisation(xp: Any, rng: Any) -> Task:
    ratings = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 150)) + 0.3 * rng.normal(size=(200, 150))
    seen = rng.random((200, 150)) < 0.3
    loss = lambda U, V: xp.sum(seen * (U @ V - ratings) ** 2) + xp.sum(U**2) + xp.sum(V**2)
    return Task(loss, {"U": 0.1 * rng.normal(size=(200, 5)), "V": 0.1 * rng.normal(size=(5, 150))})


def large_poisson(xp: Any, rng: Any) -> Task:
    X = 0.7 * rng.normal(size=(40_000, 12)) + 0.5 * rng.normal(size=(40_000, 1))
    counts = rng.poisson(np.exp(X @ rng.normal(size=12) / 6))
    return Task(lambda w: xp.mean(xp.exp(X @ w) - counts * (X @ w)) + 1e-4 * (w @ w), np.zeros(12))


# Loops over time


def garch(xp: Any, rng: Any) -> Task:
    returns, variance = np.zeros(500), 1.0
    for k in range(500):
        returns[k] = variance**0.5 * rng.normal()
        variance = 0.1 + 0.15 * returns[k] ** 2 + 0.75 * variance

    def loss(p: Any) -> Any:
        omega, alpha, beta = xp.exp(p[0]), 1 / (1 + xp.exp(-p[1])), 1 / (1 + xp.exp(-p[2]))
        variance, total = returns.var(), 0.0
        for r in returns:
            total = total + xp.log(variance) + r**2 / variance
            variance = omega + alpha * r**2 + beta * variance
        return total / 2

    return Task(loss, np.array([-2.0, -2, 1]))


def kalman(xp: Any, rng: Any) -> Task:
    readings = np.cumsum(0.5 * rng.normal(size=300)) + rng.normal(size=300)

    def loss(log_drift: Any, log_noise: Any) -> Any:
        drift, noise = xp.exp(log_drift), xp.exp(log_noise)
        level, doubt, total = 0.0, 10.0, 0.0
        for reading in readings:
            doubt = doubt + drift
            surprise, spread = reading - level, doubt + noise
            total = total + 0.5 * (xp.log(spread) + surprise**2 / spread)
            level, doubt = level + doubt / spread * surprise, doubt * noise / spread
        return total

    return Task(loss, {"log_drift": 0.0, "log_noise": 0.0})


def epidemic(xp: Any, rng: Any) -> Task:
    def infected(contact: Any, recovery: Any) -> Any:
        healthy, ill = 0.99, 0.01
        for _ in range(200):
            new = 0.25 * contact * healthy * ill
            healthy, ill = healthy - new, ill + new - 0.25 * recovery * ill
            yield ill

    seen = np.array(list(infected(0.5, 0.15))) + 0.01 * rng.normal(size=200)
    loss = lambda p: sum((ill - count) ** 2 for ill, count in zip(infected(p[0], p[1]), seen, strict=True))
    return Task(loss, np.array([0.4, 0.2]))


def smoothing(xp: Any, rng: Any) -> Task:
    sales = np.cumsum(np.cumsum(0.05 * rng.normal(size=250)) + 0.5 * rng.normal(size=250)) + rng.normal(size=250)

    def loss(alpha: Any, beta: Any, level: Any, trend: Any) -> Any:
        total = 0.0
        for sold in sales:
            error = sold - level - trend
            level, trend, total = level + trend + alpha * error, trend + beta * error, total + error * error
        return total / len(sales)

    return Task(loss, {"alpha": 0.5, "beta": 0.1, "level": 0.0, "trend": 0.0})


SMALL = {
    "decay curve": decay,
    "saturation curve": saturation,
    "two peaks": two_peaks,
    "normal": normal,
    "logit": logit,
    "Poisson regression": poisson,
    "censored Weibull": weibull,
    "normal mixture": mixture,
}
HEAVY = {
    "logit, 60,000 x 30": lambda xp, rng: logit(xp, rng, 60_000, 30),
    "softmax, 5,000 x 30 x 10": softmax,
    "Gaussian process, 300 points": gaussian_process,
    "denoising, 128 x 128": denoising,
    "factorisation, 200 x 150 x 5": factorisation,
    "decay curve, 200,000 points": lambda xp, rng: decay(xp, rng, 200_000),
}
LOOPS = {"GARCH, 500 steps": garch, "Kalman filter, 300 steps": kalman, "epidemic by Euler, 200 steps": epidemic}
HELD_BACK = {
    "small": {
        "dose and response": dose_response,
        "damped wave": damped_wave,
        "robust line": robust_line,
        "uneven noise": uneven_noise,
    },
    "heavy": {
        "Poisson regression, 40,000 x 12": large_poisson,
        "two peaks, 50,000 points": lambda xp, rng: two_peaks(xp, rng, 50_000),
    },
    "loops": {"Holt's smoothing, 250 steps": smoothing},
}
"""These were not looked at while the search was tuned."""


# For the bootstrap: models that take their rows as `data`


def decay_by_rows(xp: Any, rng: Any) -> Task:
    t = rng.uniform(0, 5, 200)
    y = 5 * np.exp(-1.3 * t) + 1 + 0.1 * rng.normal(size=200)
    return squares(xp, lambda p, t, y: p[0] * xp.exp(-p[1] * t) + p[2] - y, np.ones(3), {"t": t, "y": y})


REFITTED = {"decay curve": decay_by_rows, "logit": logit}
