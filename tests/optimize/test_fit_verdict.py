"""`finished` is said only of a run that took most of what there was to take."""

import re

import numpy as np
import pytest
from fit_models import classifier, least_squares, line, pictures, tanh_regressor, weights, zeros

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X @ [3, 2] + 1 + RNG.normal(size=200)
DATA = {"X": X, "y": Y}


def stalled(words, *arguments, **options):
    with pytest.warns(tg.ConvergenceWarning, match=f"stalled: .*{words}"):
        result = tg.fit(*arguments, seed=0, **options)
    assert not result.success
    return result


def could_fall(result):
    return float(re.search(r"could still fall by about (\S*\d)", result.message)[1])


@pytest.mark.parametrize("batch_size", [32, None])
@pytest.mark.parametrize("method, lr", [("gd", 3e-4), ("adam", 1e-3), ("momentum", 3e-5)])
def test_a_rate_that_leaves_most_of_the_way_is_no_success(method, lr, batch_size):
    result = stalled("too small", line, zeros(X), DATA, batch_size, 20, lr, method)
    assert could_fall(result) == pytest.approx(result.loss - least_squares(X, Y), rel=0.01)
    assert result.suggested_lr >= 10 * lr


def test_a_run_that_took_most_is_finished_and_says_what_is_left():
    result = tg.fit(line, zeros(X), DATA, epochs=20, lr=0.005, seed=0)
    assert result.status == "finished"
    assert could_fall(result) == pytest.approx(result.loss - least_squares(X, Y), rel=0.01)


def test_a_stalled_run_can_be_resumed():
    first = stalled("more than the run gained", line, zeros(X), DATA, epochs=2, lr=0.005)
    assert tg.fit(line, zeros(X), DATA, epochs=50, lr=0.005, resume=first).status == "finished"


@pytest.mark.parametrize("lr", [None, 1e-3])
@pytest.mark.parametrize("y", [Y, X @ [0.3, 0.7] + 0.1])
def test_a_start_at_the_optimum_is_not_turned_away(y, lr):
    best = tg.minimize(line, zeros(X), {"X": X, "y": y}).x
    assert tg.fit(line, best, {"X": X, "y": y}, epochs=5, lr=lr, seed=0).status == "finished"


def test_a_start_near_the_optimum_is_not_turned_away():
    best = tg.minimize(line, zeros(X), DATA).x
    assert tg.fit(line, {**best, "b": best["b"] + 0.1}, DATA, epochs=5, lr=1e-3, seed=0).status == "finished"


def test_learning_only_the_mean_of_the_target_is_no_success():
    years = np.c_[RNG.integers(1990, 2025, 200), X]
    y = 3 * years[:, 0] - 5000 + Y  # the mean is 1000, so nearly all of the first loss is soon gone
    result = stalled("most of what the data can explain", line, zeros(years), {"X": years, "y": y}, lr=1e-7)
    assert result.loss < 0.001 * result.history.loss[0]
    assert could_fall(result) == pytest.approx(result.loss - least_squares(years, y), rel=0.01)


def test_a_network_with_a_tiny_rate_is_no_success():
    stalled("too small", classifier, weights((32, 20, 10), 0.2), pictures(), epochs=10, lr=1e-3)


def test_the_rows_beyond_the_sample_count():
    many = RNG.normal(size=(6000, 2))
    y = many @ [3, 2] + RNG.normal(size=6000)
    summed = lambda w, b, X, y: np.sum((X @ w + b - y) ** 2)
    result = stalled("too small", summed, zeros(many), {"X": many, "y": y}, epochs=1, lr=1e-5)
    assert could_fall(result) == pytest.approx(result.loss - 6000 * least_squares(many, y), rel=0.01)


def test_a_loss_that_cannot_be_cut_into_rows_is_judged_whole():
    importance = RNG.random(200)
    loss = lambda w, b, X, y: np.mean(importance * (X @ w + b - y) ** 2)
    stalled("too small", loss, zeros(X), DATA, None, lr=1e-3)
    assert tg.fit(loss, zeros(X), DATA, None, lr=0.1).status == "finished"


def test_what_a_bound_forbids_is_not_counted():
    result = tg.fit(line, zeros(X), DATA, lr=0.01, seed=0, bounds={"w": (None, 0.5)})
    assert result.status == "finished" and list(result.x["w"]) == [0.5, 0.5]


@pytest.mark.parametrize("validation", [None, pictures(100)])
def test_dead_units_are_no_success(validation):
    start = weights((32, 20, 10), 0.2)
    result = stalled("dead", classifier, start, pictures(), epochs=15, lr=1, method="adam", validation=validation)
    assert result.suggested_lr < 1


def test_a_network_of_zeros_is_told_to_start_from_random_weights():
    stalled("random weights", classifier, weights((32, 20, 10), 0), pictures(), epochs=2)


def test_the_few_live_units_of_a_wide_network_may_be_enough():
    data, start = pictures(), weights((32, 300, 10), 0.2)
    start[0][0][:, 20:], start[0][1][20:] = 0, -1e-9  # a nudge would wake these, but they never get one
    assert tg.fit(classifier, start, data, epochs=20, lr=0.01, method="adam", seed=0).status == "finished"


def test_a_network_that_saturated_is_no_success():
    inputs = np.linspace(1, 3, 200)[:, None]
    data = {"X": inputs, "y": np.sin(4 * inputs) + 100}
    stalled("ignores its inputs", tanh_regressor, weights((1, 8, 1), 0.5), data, lr=1, method="adam")


def test_early_stopping_leaves_what_would_not_help_the_validation_data():
    result = tg.fit(line, zeros(X), DATA, lr=0.001, seed=0, validation={"X": X, "y": Y / 5}, patience=2)
    assert result.status == "finished" and could_fall(result) > result.history.loss[0] - result.loss


def test_ctrl_c_during_the_verdict_keeps_the_result():
    over = []

    def loss(w, b, X, y):
        if len(over) == 9 and len(y) < len(Y):
            raise KeyboardInterrupt
        return line(w, b, X, y)

    with pytest.warns(tg.ConvergenceWarning, match="interrupted"):
        result = tg.fit(loss, zeros(X), DATA, epochs=9, lr=0.1, seed=0, callback=over.append, backend="eager")
    assert result.epochs == 9 and result.loss < 1.1 * least_squares(X, Y)


@pytest.mark.parametrize("lr", [None, 0.05])
def test_a_loss_may_refuse_the_points_that_only_the_search_asks_for(lr):
    def loss(mean, sd, y):
        assert 0.5 < sd < 20 and abs(mean) < 4
        return np.mean(((y - mean) / sd) ** 2 / 2 + np.log(sd))

    result = tg.fit(loss, {"mean": 0, "sd": 3}, {"y": Y}, epochs=30, lr=lr, seed=0)
    assert result.status == "finished" and result.x["sd"] == pytest.approx(Y.std(), rel=0.05)


def test_rows_that_are_too_few_for_the_loss_are_not_forced_on_it():
    def loss(w, b, X, y):
        assert len(y) == 200
        return line(w, b, X, y)

    assert tg.fit(loss, zeros(X), DATA, None, lr=0.1).status == "finished"


def test_a_network_that_was_saturated_from_the_start_is_no_success():
    years = np.linspace(1990, 2025, 200)[:, None]
    data = {"X": years, "y": np.sin(years / 5)}
    stalled("ignores its inputs", tanh_regressor, weights((1, 8, 1), 2), data, epochs=10, lr=0.01)


def test_a_linear_model_or_a_distribution_may_have_no_use_for_the_order_of_rows():
    lasso = lambda w, b, X, y: line(w, b, X, y) + 100 * w.sum()
    assert tg.fit(lasso, zeros(X), DATA, epochs=10, seed=0, bounds={"w": (0, None)}).status == "finished"
    cauchy = lambda centre, y: np.mean(np.log1p((y - centre) ** 2))
    assert tg.fit(cauchy, {"centre": 0}, {"y": Y}, epochs=10, seed=0).status == "finished"
