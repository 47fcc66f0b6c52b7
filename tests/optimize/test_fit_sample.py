"""What `fit` reads from a sample of the rows: whether the loss is convex, and the preconditioner."""

import numpy as np
import pytest
from fit_models import classifier, line, pictures, sampled, weights, zeros

from tinygrad_gd.optimize.convexity import is_convex
from tinygrad_gd.optimize.objective import quietly
from tinygrad_gd.optimize.preconditioner import measure


@pytest.fixture(autouse=True)
def as_in_a_run():
    with quietly():
        yield


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sizes, convex", [((32, 10), True), ((32, 100, 10), False), ((32, 20, 20, 10), False)])
def test_only_a_network_without_hidden_layers_is_convex(sizes, convex, seed):
    assert is_convex(*sampled(classifier, weights(sizes, 0.1, seed), pictures())) == convex


def test_rows_whose_losses_are_all_alike_still_have_a_scale():
    sample, x = sampled(classifier, weights((32, 10), 0), pictures())
    assert sample.variation(x, np.random.default_rng(0), 32).spread == pytest.approx(np.log(10))


def years():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1990, 2025, 1000), rng.normal(size=(1000, 59))]
    return sampled(line, zeros(X), {"X": X, "y": rng.normal(size=1000)})


def test_the_coordinates_centre_a_column_and_keep_the_intercept_within_its_size():
    sample, x = years()
    coordinates = measure(sample, x, True, np.random.default_rng(0)).coordinates
    along_the_years = np.eye(x.size)[0]
    assert coordinates.move(along_the_years)[-1] == pytest.approx(-2007, abs=10)
    furthest = coordinates.move(along_the_years * coordinates.reach(np.ones(x.size)))
    assert np.abs(furthest).max() == pytest.approx(1)


def test_chance_correlations_are_dropped_unless_the_loss_is_convex():
    sample, x = years()
    coefficients = measure(sample, x, False, np.random.default_rng(0)).coordinates.coefficients
    assert coefficients[:, 0].any() and np.mean(coefficients != 0) < 0.05


def test_a_slight_downward_bend_shows_on_few_rows_only():
    rng = np.random.default_rng(0)
    data = {"X": rng.normal(size=(200, 3)), "y": rng.normal(size=200)}
    rippled = lambda w, X, y: np.mean((X @ w) ** 2 + 4 * y * np.abs(X @ w) ** 2) + w @ w
    assert not is_convex(*sampled(rippled, np.ones(3), data))


@pytest.mark.parametrize("bend", [lambda w: -np.maximum(w @ w - 100, 0), lambda w: np.sum(1e-4 * np.cos(300 * w))])
def test_a_downward_bend_may_be_far_off_or_very_short(bend):
    loss = lambda w, y: np.mean(y) * (w @ w / 2 + bend(w))
    assert not is_convex(*sampled(loss, np.ones(3), {"y": np.ones(8)}))


def test_an_element_that_only_repeats_the_pivots_gets_no_step():
    group = np.arange(300) % 6
    X = np.eye(6)[group]
    sample, x = sampled(line, zeros(X), {"X": X, "y": np.random.default_rng(0).normal(size=300)})
    assert np.count_nonzero(measure(sample, x, True, np.random.default_rng(0)).lengths) == 6


def test_the_intercept_is_the_first_pivot_though_other_gradients_are_larger():
    sample, x = years()
    assert measure(sample, x, True, np.random.default_rng(0), 1).coordinates.pivots[0] == x.size - 1


def test_a_single_parameter_is_measured_on_several_batches():
    y = np.random.default_rng(0).normal(size=1000)
    sample, x = sampled(lambda mean, y: np.mean((y - mean) ** 2), 0.0, {"y": y})
    assert measure(sample, x, False, np.random.default_rng(0), 0).spread == pytest.approx(np.std(y**2), rel=0.7)
