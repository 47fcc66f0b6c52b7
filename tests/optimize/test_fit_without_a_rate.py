"""With no rate, `fit` ends near the optimum whatever the units, the offsets, the start and the number of parameters."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from fit_models import (
    classifier,
    least_squares,
    line,
    network,
    pictures,
    tanh_regressor,
    targets,
    weights,
    zeros,
)

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("error")


def beside(rng, column, others):
    return np.c_[column, rng.normal(size=(len(column), others))]


COLUMNS = {
    "years among 10": lambda rng: beside(rng, rng.integers(1990, 2025, 600), 9),
    "years among 129": lambda rng: beside(rng, rng.integers(1990, 2025, 600), 128),
    "years among 500": lambda rng: beside(rng, rng.integers(1990, 2025, 2000), 499),
    "Unix times": lambda rng: beside(rng, 1.7e9 + np.arange(600), 3),
    "any units": lambda rng: (rng.normal(size=(800, 150)) + 30) * np.logspace(-4, 4, 150),
    "tiny": lambda rng: 1e-9 * rng.normal(size=(300, 10)),
    "heavy tails": lambda rng: rng.lognormal(0, 2, (1000, 30)),
    "heavy tails beyond the sample": lambda rng: rng.lognormal(0, 2.5, (20_000, 30)),
    "rare features": lambda rng: 1.0 * (rng.random((1000, 60)) < 0.01),
    "powers": lambda rng: rng.uniform(0, 10, (400, 1)) ** np.arange(1, 7),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_least_squares_on_awkward_columns(kind):
    rng = np.random.default_rng(0)
    X = COLUMNS[kind](rng)
    y = targets(rng, X) + 1e4
    result = tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=30, seed=0)
    assert result.status == "finished" and result.loss < 1.02 * least_squares(X, y)


def test_a_signal_that_lies_in_the_differences_of_many_collinear_columns():
    rng = np.random.default_rng(0)
    common, differences = rng.normal(size=(2, 1500, 40))
    X, y = np.c_[common, common + 0.01 * differences], differences.sum(1) + rng.normal(size=1500)
    assert tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=50, seed=0).loss < 1.02 * least_squares(X, y)


def test_a_full_set_of_dummies_does_not_drift_along_the_direction_that_changes_nothing():
    rng = np.random.default_rng(0)
    group = rng.integers(6, size=300)
    X, y = np.eye(6)[group], group + rng.normal(size=300)
    result = tg.fit(line, zeros(X), {"X": X, "y": y}, seed=0)
    assert result.x["w"] + result.x["b"] == pytest.approx([y[group == k].mean() for k in range(6)], abs=0.02)
    assert np.abs(result.x["w"]).max() < 6


def test_logistic_regression_with_years():
    rng = np.random.default_rng(0)
    X = beside(rng, rng.integers(1990, 2025, 1000), 139)
    y = 1.0 * ((X[:, 0] - 2007) / 5 > rng.logistic(size=1000))
    design = np.c_[X - X.mean(0), np.ones(1000)]
    loss = lambda w: np.mean(np.logaddexp(0, design @ w) - y * (design @ w))
    slope = lambda w: design.T @ (scipy.special.expit(design @ w) - y) / 1000
    least = scipy.optimize.minimize(loss, np.zeros(141), jac=slope, method="L-BFGS-B").fun
    result = tg.fit(
        lambda w, b, X, y: tg.binary_cross_entropy(X @ w + b, y), zeros(X), {"X": X, "y": y}, epochs=30, seed=0
    )
    assert result.loss == pytest.approx(least, rel=0.01)


def test_classes_that_can_be_told_apart_do_not_send_the_weights_to_infinity():
    data = pictures()
    data["X"] = 16 * data["X"] * (np.random.default_rng(0).random((600, 32)) < np.geomspace(1, 0.005, 32))
    start = {"w": np.zeros((32, 10)), "b": np.zeros(10)}
    result = tg.fit(lambda w, b, X, y: tg.cross_entropy(X @ w + b, y), start, data, epochs=30, seed=0)
    assert np.abs(result.x["w"]).max() < 1000
    assert result.history.loss[1:].max() < result.history.loss[0]


@pytest.mark.parametrize("sizes, scale", [((32, 30, 10), 1e-5), ((32, 30, 30, 10), 1e-3), ((32, 30, 30, 10), 2)])
def test_a_relu_network_from_tiny_or_large_weights(sizes, scale):
    data = pictures()
    result = tg.fit(classifier, weights(sizes, scale), data, epochs=40, seed=0)
    assert np.mean(network(result.x, data["X"]).argmax(1) == data["y"]) > 0.99


@pytest.mark.parametrize("height, offset", [(1, 1000), (1, -1e7), (1e6, 0), (1e-6, 0), (1e4, 1e6)])
def test_a_network_whose_target_is_far_from_scale_one(height, offset):
    X = np.linspace(-2, 2, 400)[:, None]
    y = offset + height * np.sin(2 * X)
    assert tg.fit(tanh_regressor, weights((1, 16, 1), 0.5), {"X": X, "y": y}, seed=0).loss < 0.005 * y.var()


def test_a_distant_intercept_that_is_packed_in_one_vector_with_a_network():
    x = np.linspace(-2, 2, 400)
    loss = lambda p, x, y: tg.mse(np.tanh(x[:, None] * p[:16] + p[16:32]) @ p[32:48] + p[48], y)
    start = np.random.default_rng(0).normal(0, 0.5, 49)
    assert tg.fit(loss, start, {"x": x, "y": np.sin(2 * x) + 1000}, seed=0).loss < 0.002


def years(rows=400, others=3):
    rng = np.random.default_rng(0)
    X = beside(rng, rng.integers(1990, 2025, rows), others)
    return X, X @ np.resize([0.5, -2, 1], others + 1) - 900 + rng.normal(size=rows)


def test_bounds_beside_an_offset():
    X, y = years(others=8)
    design, low = np.c_[X, np.ones(len(X))], [0] * 9 + [-np.inf]
    best = scipy.optimize.lsq_linear(design, y, (low, np.inf), method="bvls").x
    result = tg.fit(line, zeros(X), {"X": X, "y": y}, seed=0, bounds={"w": (0, None)})
    assert result.loss == pytest.approx(np.mean((design @ best - y) ** 2), rel=0.002)
    assert result.at_bounds == [f"w[{k}]" for k in np.flatnonzero(best == 0)]


@pytest.mark.parametrize("seed", range(3))
def test_bounds_on_many_columns_that_move_together(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 30)) + 3 * rng.normal(size=(500, 1)) + 20
    y = X @ rng.normal(size=30) + rng.normal(size=500)
    least = scipy.optimize.nnls(X - X.mean(0), y - y.mean())[1] ** 2 / 500
    result = tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=50, seed=0, bounds={"w": (0, None)})
    assert result.loss < 1.01 * least


def test_a_curve_ends_on_the_bound_that_it_is_pressed_against():
    t = np.linspace(0, 5, 300)
    y = 2 * np.exp(-t) - 0.03 + 0.2 * np.random.default_rng(0).normal(size=300)
    loss = lambda a, k, floor, t, y: tg.mse(a * np.exp(-k * t) + floor, y)
    start, bounds = {"a": 1, "k": 2, "floor": 1}, {"floor": (0, None)}
    assert tg.fit(loss, start, {"t": t, "y": y}, epochs=30, seed=0, bounds=bounds).at_bounds == ["floor"]


def test_a_fixed_intercept():
    X, y = years()
    result = tg.fit(line, {"w": np.zeros(4), "b": -800}, {"X": X, "y": y}, epochs=20, seed=0, fixed=["b"])
    assert result.x["b"] == -800 and result.loss < 1.01 * np.linalg.lstsq(X, y + 800)[1][0] / len(y)


def test_a_penalty_on_a_sum_counts_once_though_the_sample_is_a_part():
    X, y = years(10_000)
    centred = X - X.mean(0)
    ridge = np.linalg.solve(centred.T @ centred + 1e4 * np.eye(4), centred.T @ y)
    loss = lambda w, b, X, y: np.sum((X @ w + b - y) ** 2) + 1e4 * w @ w
    assert tg.fit(loss, zeros(X), {"X": X, "y": y}, epochs=2, seed=0).x["w"] == pytest.approx(ridge, abs=0.03)


def test_float32_stays_float32():
    X, y = (each.astype(np.float32) for each in years())
    result = tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=20, seed=0)
    assert result.x["w"].dtype == np.float32 and result.loss < 1.02 * least_squares(X.astype(float), y)


def test_a_loss_that_runs_by_differences():
    X, y = years(200)
    loss = lambda w, b, X, y: math.fsum((X @ w + b - y) ** 2) / len(y)
    result = tg.fit(loss, zeros(X), {"X": X, "y": y}, epochs=10, seed=0)
    assert result.derivatives == "differences" and result.loss < 1.02 * least_squares(X, y)


def test_a_stream():
    X, y = years(3200)
    batches = lambda: ({"X": X[k : k + 64], "y": y[k : k + 64]} for k in range(0, 3200, 64))
    assert tg.fit(line, zeros(X), batches, epochs=5).loss < 1.02 * least_squares(X, y)


def test_early_stopping_still_keeps_a_wide_model_from_fitting_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 90))
    y = X[:, :10].sum(1) + 3 * rng.normal(size=1100)
    training, validation = {"X": X[:100], "y": y[:100]}, {"X": X[100:], "y": y[100:]}
    result = tg.fit(line, zeros(X), training, seed=0, validation=validation)
    assert result.status == "finished" and result.validation_loss.min() < 0.9 * result.validation_loss[0]


@pytest.mark.parametrize("stop", [1, 9])
def test_resuming_is_exact_before_and_after_the_rounds_look_at_all_the_rows(stop):
    X, y = years(2500)
    run = lambda **options: tg.fit(line, zeros(X), {"X": X, "y": y}, seed=0, **options)
    resumed, unbroken = run(epochs=14, resume=pickle.loads(pickle.dumps(run(epochs=stop)))), run(epochs=14)
    assert list(resumed.x["w"]) == list(unbroken.x["w"])


def test_memory_is_linear_in_the_parameters():
    rng, size = np.random.default_rng(0), 50_000
    data = {"k": rng.integers(size, size=256), "y": rng.normal(size=256)}
    tracemalloc.start()
    result = tg.fit(lambda w, k, y: tg.mse(w[k], y), np.zeros(size), data, epochs=5, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.loss < 0.1 and peak < 300 * 8 * size
