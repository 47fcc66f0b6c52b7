"""The losses that are timed, each written once for any array library `xp`. All are float64."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    loss: Callable[..., Any]
    """(xp, *parameters, *data) -> scalar"""
    parameters: tuple[Any, ...]
    data: tuple[Any, ...] = ()


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def parabola() -> Workload:
    return Workload(lambda xp, x: (x + 8) ** 2, (np.float64(-3),))


def rosenbrock(n: int) -> Workload:
    if n == 2:
        return Workload(lambda xp, x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, (np.array([-1.2, 1]),))
    loss = lambda xp, x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    return Workload(loss, (_rng().uniform(-1, 1, n),))


def table(rows: int, columns: int) -> tuple[Any, Any]:
    rng = _rng()
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def mse(rows: int, columns: int) -> Workload:
    loss = lambda xp, w, b, X, y: xp.mean((X @ w + b - y) ** 2)
    return Workload(loss, (np.full(columns, 0.1), np.float64(0)), table(rows, columns))


def logistic(rows: int, columns: int) -> Workload:
    X, y = table(rows, columns)
    loss = lambda xp, w, b, X, y: xp.mean(xp.log1p(xp.exp(-y * (X @ w + b))))
    return Workload(loss, (np.full(columns, 0.1), np.float64(0)), (X, np.sign(y)))


def peaks(points: int) -> Workload:
    def model(xp: Any, b: Any, x: Any) -> Any:
        first, second = b[2] * xp.exp(-((x - b[3]) ** 2) / b[4] ** 2), b[5] * xp.exp(-((x - b[6]) ** 2) / b[7] ** 2)
        return b[0] * xp.exp(-b[1] * x) + first + second

    x, truth = np.linspace(1, 250, points), np.array([100, 0.01, 100, 70, 20, 70, 180, 18])
    y = model(np, truth, x) + _rng().normal(size=points)
    return Workload(lambda xp, b, x, y: xp.sum((model(xp, b, x) - y) ** 2), (truth * 1.03,), (x, y))


def network(rows: int) -> Workload:
    rng = _rng()
    loss = lambda xp, W1, b1, W2, b2, X, Y: xp.mean((xp.tanh(X @ W1 + b1) @ W2 + b2 - Y) ** 2)
    parameters = rng.normal(size=(64, 64)) / 8, np.zeros(64), rng.normal(size=(64, 10)) / 8, np.zeros(10)
    return Workload(loss, parameters, (rng.normal(size=(rows, 64)), rng.normal(size=(rows, 10))))


def softmax_regression(rows: int) -> Workload:
    def loss(xp: Any, W: Any, X: Any, Y: Any) -> Any:
        scores = X @ W
        return xp.mean(xp.log(xp.sum(xp.exp(scores), 1)) - xp.sum(scores * Y, 1))

    rng = _rng()
    return Workload(
        loss, (rng.normal(size=(12, 5)) / 4,), (rng.normal(size=(rows, 12)), np.eye(5)[rng.integers(0, 5, rows)])
    )


def waves(points: int) -> Workload:
    t = np.linspace(0, 20, points)
    loss = lambda xp, p, t, y: xp.mean((p[0] * xp.exp(-p[1] * t) * xp.cos(p[2] * t + p[3]) - y) ** 2)
    return Workload(loss, (np.array([1, 0.2, 2.9, 0.1]),), (t, np.exp(-t / 10) * np.cos(3 * t)))


def smoothing(side: int) -> Workload:
    def loss(xp: Any, u: Any, image: Any) -> Any:
        across, down = u[1:, 1:] - u[1:, :-1], u[1:, 1:] - u[:-1, 1:]
        return xp.sum((u - image) ** 2) + xp.sum(xp.sqrt(across**2 + down**2 + 0.01))

    return Workload(loss, (_rng().normal(size=(side, side)),), (np.zeros((side, side)),))


def distances(points: int) -> Workload:
    """Points in the plane whose distances are to match a table. It sums along a short last axis."""

    def loss(xp: Any, x: Any, table: Any) -> Any:
        squares = xp.sum((x[:, None, :] - x[None, :, :]) ** 2, 2)
        return xp.sum((xp.sqrt(squares + 1e-9) - table) ** 2)

    rng = _rng()
    return Workload(loss, (rng.normal(size=(points, 2)),), (rng.uniform(size=(points, points)),))


def factorisation(rows: int, columns: int, rank: int) -> Workload:
    loss = lambda xp, U, V, M, seen: xp.sum(seen * (U @ V.T - M) ** 2) + 0.1 * (xp.sum(U**2) + xp.sum(V**2))
    rng = _rng()
    data = rng.normal(size=(rows, columns)), 1.0 * (rng.random((rows, columns)) < 0.5)
    return Workload(loss, (rng.normal(size=(rows, rank)), rng.normal(size=(columns, rank))), data)


def mixture(points: int) -> Workload:
    def loss(xp: Any, weights: Any, means: Any, spreads: Any, x: Any) -> Any:
        densities = xp.exp(weights - spreads - ((x[:, None] - means) / xp.exp(spreads)) ** 2 / 2)
        return xp.log(xp.sum(xp.exp(weights))) - xp.mean(xp.log(xp.sum(densities, 1)))

    return Workload(loss, (np.zeros(3), np.array([-1.0, 0, 1]), np.zeros(3)), (_rng().normal(size=points),))


def counts(rows: int) -> Workload:
    def loss(xp: Any, w: Any, X: Any, y: Any) -> Any:
        log_rate = X @ w
        return xp.sum(xp.exp(log_rate) - y * log_rate) + 0.5 * xp.sum(w * w)

    rng = _rng()
    return Workload(loss, (np.full(8, 0.1),), (rng.normal(size=(rows, 8)), 1.0 * rng.poisson(2, rows)))


def network_of_one_vector() -> Workload:
    """An 8-10-1 tanh network, with its 100 parameters in one vector."""

    def loss(xp: Any, p: Any, X: Any, y: Any) -> Any:
        return xp.mean((xp.tanh(X @ p[:80].reshape(8, 10) + p[80:90]) @ p[90:] - y) ** 2)

    return Workload(loss, (_rng().normal(size=100) / 3,), table(100, 8))


def softmax_of_one_vector() -> Workload:
    """20 features and 5 classes."""

    def loss(xp: Any, p: Any, X: Any, Y: Any) -> Any:
        scores = X @ p.reshape(20, 5)
        return xp.mean(xp.log(xp.sum(xp.exp(scores), 1)) - xp.sum(scores * Y, 1))

    rng = _rng()
    return Workload(loss, (rng.normal(size=100) / 4,), (rng.normal(size=(100, 20)), np.eye(5)[rng.integers(0, 5, 100)]))


def growth(points: int) -> Workload:
    """A logistic curve, under a loss that is robust to outliers."""

    def loss(xp: Any, p: Any, t: Any, y: Any) -> Any:
        return xp.sum(xp.log1p((p[0] / (1 + xp.exp(-p[1] * (t - p[2]))) + p[3] - y) ** 2))

    t = np.linspace(0, 10, points)
    return Workload(loss, (np.array([4.0, 1.2, 4.5, 0.1]),), (t, 5 / (1 + np.exp(5 - t)) + _rng().normal(size=points)))


def spread_regression(rows: int, columns: int) -> Workload:
    """A normal likelihood whose mean and log spread are both linear."""

    def loss(xp: Any, w: Any, v: Any, X: Any, y: Any) -> Any:
        log_spread = X @ v
        return xp.mean(log_spread + ((y - X @ w) * xp.exp(-log_spread)) ** 2 / 2)

    return Workload(loss, (np.full(columns, 0.1), np.full(columns, 0.01)), table(rows, columns))


def charges(count: int) -> Workload:
    """Points in space that repel each other, in a bowl."""

    def loss(xp: Any, x: Any, diagonal: Any) -> Any:
        squares = xp.sum((x[:, None, :] - x[None, :, :]) ** 2, 2)
        return xp.sum(1 / xp.sqrt(squares + diagonal)) + xp.sum(x**2)

    return Workload(loss, (_rng().normal(size=(count, 3)),), (np.eye(count),))


def autoencoder(rows: int, width: int, code: int) -> Workload:
    loss = lambda xp, W, b, X: xp.mean((xp.tanh(X @ W + b) @ W.T - X) ** 2)
    rng = _rng()
    return Workload(loss, (rng.normal(size=(width, code)) / width, np.zeros(code)), (rng.normal(size=(rows, width)),))


def spline(points: int) -> Workload:
    """A smoother with a penalty on second differences."""
    loss = lambda xp, u, y: xp.sum((u - y) ** 2) + 50 * xp.sum((u[2:] - 2 * u[1:-1] + u[:-2]) ** 2)
    return Workload(loss, (_rng().normal(size=points),), (np.sin(np.linspace(0, 9, points)),))


def volatility(days: int) -> Workload:
    """GARCH(1, 1), as a Python loop over time."""

    def loss(xp: Any, p: Any, returns: Any) -> Any:
        variance, total = 1.0, 0.0
        for change in returns:
            total = total + xp.log(variance) + change**2 / variance
            variance = p[0] + p[1] * change**2 + p[2] * variance
        return total

    return Workload(loss, (np.array([0.1, 0.1, 0.8]),), (_rng().normal(size=days),))


SMALL = {
    "parabola": parabola,
    "Rosenbrock, 2-D": lambda: rosenbrock(2),
    "MSE, 1000×10": lambda: mse(1000, 10),
    "logistic, 32×20": lambda: logistic(32, 20),
    "peaks, 250 points": lambda: peaks(250),
    "tanh network, 64 rows": lambda: network(64),
}
LARGE = {
    "Rosenbrock, 10⁶-D": lambda: rosenbrock(10**6),
    "peaks, 200,000 points": lambda: peaks(200_000),
    "MSE, 200,000×50": lambda: mse(200_000, 50),
}
MORE_SMALL = {
    "softmax, 150 rows": lambda: softmax_regression(150),
    "damped wave, 400 points": lambda: waves(400),
    "smoothing, 16×16": lambda: smoothing(16),
    "distances, 40 points": lambda: distances(40),
    "factorisation, 30×20": lambda: factorisation(30, 20, 4),
    "mixture, 200 points": lambda: mixture(200),
    "Poisson, 500 rows": lambda: counts(500),
}
MORE_LARGE = {
    "softmax, 100,000 rows": lambda: softmax_regression(100_000),
    "damped wave, 500,000 points": lambda: waves(500_000),
    "smoothing, 700×700": lambda: smoothing(700),
    "tanh network, 8192 rows": lambda: network(8192),
}
HELD_BACK_SMALL = {
    "robust growth curve, 300 points": lambda: growth(300),
    "mean and spread, 400×6": lambda: spread_regression(400, 6),
    "charges, 30 points": lambda: charges(30),
    "autoencoder, 50×20": lambda: autoencoder(50, 20, 6),
    "spline, 500 points": lambda: spline(500),
}
HELD_BACK_LARGE = {
    "robust growth curve, 400,000 points": lambda: growth(400_000),
    "mean and spread, 150,000×16": lambda: spread_regression(150_000, 16),
    "charges, 700 points": lambda: charges(700),
    "autoencoder, 10,000×100": lambda: autoencoder(10_000, 100, 20),
    "spline, 10⁶ points": lambda: spline(10**6),
}
"""The native back end was not tuned on these."""
LOOPS = {"GARCH, 500 days": lambda: volatility(500)}
HESSIANS = {
    "Rosenbrock": lambda: rosenbrock(100),
    "a tanh network": network_of_one_vector,
    "a softmax": softmax_of_one_vector,
}
WORKLOADS: dict[str, Callable[[], Workload]] = (
    SMALL | LARGE | MORE_SMALL | MORE_LARGE | HELD_BACK_SMALL | HELD_BACK_LARGE | LOOPS
)
