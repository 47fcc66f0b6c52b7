"""With no rate, a network learns from raw inputs as it does from standardised ones."""

import math
import pickle

import numpy as np
import pytest
from fit_models import network, sampled, wave_over, weights

import tinygrad_gd as tg
from tinygrad_gd.optimize.objective import quietly
from tinygrad_gd.optimize.standardising import first_layers, off_scale

pytestmark = pytest.mark.filterwarnings("error")

YEARS = wave_over(1990, 2025)


def regressor(layers, X, y):
    return tg.mse(network(layers, X), y)


def plain_loss(layers, data):
    return np.mean((network(layers, data["X"], lambda z: np.maximum(z, 0)) - data["y"]) ** 2)


@pytest.mark.parametrize("low, high", [(1990, 2025), (1.7e9, 1.8e9), (-1e4, 1e4), (-1e-5, 1e-5), (50, 50.1)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_inputs_in_any_units(low, high, dtype):
    data = {name: column.astype(dtype) for name, column in wave_over(low, high).items()}
    start = [(W.astype(dtype), b.astype(dtype)) for W, b in weights((2, 24, 1), 0.5)]
    result = tg.fit(regressor, start, data, epochs=50, seed=0)
    assert result.status == "finished" and result.x[0][0].dtype == dtype
    assert plain_loss(result.x, data) == pytest.approx(result.loss, rel=1e-3) and result.loss < 0.03


def test_a_few_rows():
    assert tg.fit(regressor, weights((2, 24, 1), 0.5), wave_over(1990, 2025, 8), seed=0).loss < 0.01


def test_weights_on_the_left_with_a_penalty_on_everything():
    def loss(W1, W2, b1, b2, X, y):
        penalty = 1e-8 * (np.sum(W1**2) + np.sum(W2**2) + np.sum(b1**2))
        return tg.mse((W2 @ np.tanh(W1 @ X.T + b1) + b2).T, y) + penalty

    (W1, b1), (W2, b2) = weights((2, 12, 1), 0.5)
    start = {"W1": W1.T, "W2": W2.T, "b1": b1[:, None], "b2": b2}
    assert tg.fit(loss, start, YEARS, epochs=50, seed=0).loss < 0.05


def test_two_inputs_that_share_the_biases():
    loss = lambda u, v, b, w, year, size, y: tg.mse(np.tanh(year[:, None] * u + size[:, None] * v + b) @ w, y)
    start = dict(zip("uvbw", np.random.default_rng(0).normal(0, 0.5, (4, 12)), strict=True))
    data = {"year": YEARS["X"][:, 0], "size": 500 + 100 * YEARS["X"][:, 1], "y": YEARS["y"][:, 0]}
    assert tg.fit(loss, start, data, epochs=50, seed=0).loss < 0.03


def test_a_network_that_runs_by_differences():
    loss = lambda layers, X, y: math.fsum((network(layers, X, np.tanh) - y).ravel() ** 2) / len(y)
    result = tg.fit(loss, weights((2, 3, 1), 0.5), YEARS, 100, epochs=25, seed=0)
    assert result.derivatives == "differences" and result.loss < 0.35


def test_the_history_and_the_validation_data_see_the_weights_for_the_raw_inputs():
    seen = []
    result = tg.fit(
        regressor, weights((2, 24, 1), 0.5), YEARS, epochs=30, seed=0, validation=YEARS, callback=seen.append
    )
    assert [plain_loss(now.x, YEARS) for now in seen] == pytest.approx(result.validation_loss[1:])
    assert result.loss < 0.1


def test_resuming_is_exact():
    run = lambda **options: tg.fit(regressor, weights((2, 24, 1), 0.5), YEARS, seed=0, **options)
    resumed = run(epochs=30, resume=pickle.loads(pickle.dumps(run(epochs=20))))
    assert np.array_equal(resumed.x[0][0], run(epochs=30).x[0][0])


@pytest.mark.parametrize("low, high", [(1990, 2025), (-6, 6)])
def test_a_trained_start_is_kept(low, high):
    data = wave_over(low, high)
    trained = tg.fit(regressor, weights((2, 24, 1), 1), data, epochs=40, seed=0)
    assert tg.fit(regressor, trained.x, data, epochs=1, seed=0).loss <= 1.001 * trained.loss


def test_units_that_were_placed_among_the_raw_inputs_are_kept():
    bends = np.linspace(1985, 2025, 20)
    start = [(np.array([[0.1], [0]]) * np.ones(20), -0.1 * bends), (np.zeros((20, 1)), np.zeros(1))]
    assert tg.fit(regressor, start, YEARS, epochs=60, seed=0).loss < 0.1


def layers_in(loss, start, data):
    with quietly():
        return first_layers(sampled(loss, start, data)[0])


@pytest.mark.parametrize("prepare", [lambda X: X / 2000, lambda X: (X - [2007, 0]) / 10, lambda X: np.log1p(X**2)])
def test_a_loss_that_scales_its_own_inputs_is_left_alone(prepare):
    assert layers_in(regressor, weights((2, 8, 8, 1), 0.5), YEARS)
    assert not layers_in(lambda layers, X, y: regressor(layers, prepare(X), y), weights((2, 8, 8, 1), 0.5), YEARS)


def test_positions_are_not_taken_for_inputs():
    data = {"k": np.arange(50), "y": np.ones(50)}
    assert not layers_in(lambda u, v, k, y: tg.mse(u[k] * v[k], y), {"u": np.ones(50), "v": np.ones(50)}, data)


def test_usual_columns_are_not_touched():
    rng = np.random.default_rng(0)
    usual = np.c_[rng.normal(size=500), rng.random(500), rng.random(500) < 0.004, np.ones(500), np.zeros(500)]
    sample = sampled(lambda w, X: np.mean((X @ w) ** 2), np.ones(6), {"X": np.c_[usual, np.full(500, 2020)]})[0]
    (found,) = off_scale(sample)
    assert list(found.centres) == [0, 0, 0, 0, 0, 2020] and list(found.spreads) == [1] * 6
