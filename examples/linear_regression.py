"""Linear regression by batch, stochastic and mini-batch descent, with its gradient found three ways."""

from importlib.util import find_spec

import numpy as np

import tinygrad_gd as tg

rng = np.random.default_rng(0)
X = rng.normal(size=(203, 3))
y = X @ [2.0, -1.0, 0.5] + 4 + 0.1 * rng.normal(size=203)


def loss(w, b, X, y):
    return tg.mse(X @ w + b, y)


w, b = np.zeros(3), 0.0
error = X @ w + b - y
dw, db = tg.grad(loss, (0, 1))(w, b, X, y)
slopes = [tg.numerical_diff(lambda t, unit=unit: loss(w + t * unit, b, X, y), 0) for unit in np.eye(3)]
print("autodiff:      ", dw, db)
print("by formula:    ", 2 / len(y) * X.T @ error, 2 / len(y) * error.sum())
print("numerical_diff:", np.array(slopes), tg.numerical_diff(lambda b: loss(w, b, X, y), b))

results = {}
for name, batch_size, lr, epochs in [
    ("batch", None, 0.1, 100),
    ("stochastic", 1, 0.01, 5),
    ("mini-batch", 32, 0.05, 30),
]:
    results[name] = tg.fit(loss, {"w": w, "b": b}, {"X": X, "y": y}, batch_size, epochs, lr, seed=0)
    x = results[name].x
    print(f"{name:>10}: w = {x['w'].round(2)}, b = {x['b']:.2f}, RMSE = {tg.rmse(X @ x['w'] + x['b'], y):.4f}")

if find_spec("matplotlib"):  # the `plot` extra
    tg.plot_results(results).figure.savefig("linear_regression.png")
