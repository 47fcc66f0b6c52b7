"""What happens before and between the rounds of a `fit` with no rate."""

import numpy as np
import pytest
from fit_models import classifier, line, network, pictures, sampled, tanh_regressor, wave_over, weights, zeros

import tinygrad_gd as tg
from tinygrad_gd.optimize.leaps import spot_at
from tinygrad_gd.optimize.methods.preconditioned_adam import PreconditionedAdam
from tinygrad_gd.optimize.objective import quietly
from tinygrad_gd.optimize.rescaling import rescaled

pytestmark = pytest.mark.filterwarnings("error")

WAVE = wave_over(-2, 2)
XOR = {"X": np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), "y": np.array([0, 1, 1, 0])}


@pytest.fixture
def rounds(monkeypatch):
    seen, next_round = [], PreconditionedAdam._next_round

    def noted(*arguments, **options):
        state = next_round(*arguments, **options)
        seen.append(state.tuning)
        return state

    monkeypatch.setattr(PreconditionedAdam, "_next_round", noted)
    return seen


def test_the_rounds_are_few_and_their_steps_first_grow_and_then_shrink(rounds):
    result = tg.fit(tanh_regressor, weights((2, 12, 1), 0.5), WAVE, 4, epochs=60, seed=0)
    shares = [each.share for each in rounds]
    assert len(rounds) <= 15 and shares[0] < max(shares) / 2 and shares[-1] < max(shares) / 3
    assert result.loss < 0.0105


def test_a_round_that_leaves_the_domain_is_undone_and_tried_with_shorter_steps(rounds):
    loss = lambda p, y: np.mean(np.log(p - 1) + y / (p - 1))  # the optimum is just inside the domain
    result = tg.fit(loss, 1.5, {"y": np.linspace(0.0005, 0.0015, 200)}, seed=0)
    assert result.x == pytest.approx(1.001, abs=1e-5)
    assert any(a.loss == b.loss and b.share < a.share for a, b in zip(rounds, rounds[1:], strict=False))


def test_the_average_of_the_points_is_lower_than_they_are(monkeypatch):
    ratios, ends = [], PreconditionedAdam._ends

    def noted(*arguments):
        latest, average = ends(*arguments)
        ratios.append(average.loss / latest.loss)
        return [latest, average]

    monkeypatch.setattr(PreconditionedAdam, "_ends", noted)
    tg.fit(tanh_regressor, weights((2, 12, 1), 0.5), WAVE, 4, epochs=20, seed=0)
    assert np.mean(ratios[-5:]) < 0.85


def test_a_distant_target_of_an_absolute_error():
    loss = lambda layers, X, y: tg.mae(network(layers, X, np.tanh), y)
    assert tg.fit(loss, weights((2, 12, 1), 0.5), {**WAVE, "y": WAVE["y"] + 1e5}, seed=0).loss < 0.15


def test_the_units_of_the_loss_do_not_matter():
    small = lambda layers, X, y: 1e-12 * tanh_regressor(layers, X, y)
    assert tg.fit(small, weights((2, 12, 1), 0.5), WAVE, epochs=50, seed=0).loss < 0.02e-12


@pytest.mark.parametrize("seed", range(4))
def test_a_network_on_four_rows(seed):
    loss = lambda layers, X, y: tg.cross_entropy(network(layers, X, tg.sigmoid), y)
    assert tg.fit(loss, weights((2, 4, 2), 1, seed), XOR, seed=0).loss < 0.001


def test_a_network_on_few_rows_trusts_few_correlations():
    assert tg.fit(classifier, weights((32, 20, 10), 0.01), pictures(60, 0.5), seed=0).loss < 1e-3


def test_a_single_epoch_on_a_convex_loss_gets_close():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(64, 5)) + 100
    assert tg.fit(line, zeros(X), {"X": X, "y": X @ np.arange(5) + 1e4}, epochs=1, seed=0).loss < 1e-6


def test_a_network_ends_on_the_bounds_that_it_is_pressed_against():
    Z = np.random.default_rng(1).normal(size=(300, 10))
    loss = lambda layers, tilts, X, Z, y: tanh_regressor(layers, X, y - Z @ tilts)
    start = {"layers": weights((2, 12, 1), 0.5), "tilts": np.zeros((10, 1))}
    data = {**WAVE, "Z": Z, "y": WAVE["y"] - 0.04 * Z.sum(1, keepdims=True)}
    assert len(tg.fit(loss, start, data, 8, epochs=30, seed=0, bounds={"tilts": (0, None)}).at_bounds) == 10


def moved_by_rescaling(loss, start, data):
    sample, x = sampled(loss, start, data)
    with quietly():
        return not np.array_equal(rescaled(sample, spot_at(sample, x)).x, x)


def test_only_a_last_layer_that_is_far_off_scale_is_rescaled():
    assert not moved_by_rescaling(classifier, weights((32, 20, 20, 10), 1e-3), pictures())
    assert not moved_by_rescaling(tanh_regressor, weights((2, 12, 1), 0.5), WAVE)
    assert moved_by_rescaling(tanh_regressor, weights((2, 12, 1), 0.5), {**WAVE, "y": 100 * WAVE["y"]})
