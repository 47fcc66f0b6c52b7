"""`finished` is said only of a run that took most of what there was to take."""

import re
import warnings

import numpy as np
import pytest
from fit_models import (
    classifier,
    collinear_pairs,
    least_squares,
    line,
    network,
    pictures,
    tanh_regressor,
    wave_over,
    weights,
    zeros,
)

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


def test_a_run_that_is_still_short_of_the_mean_is_no_success():
    data = {"X": X, "y": Y + 1000}  # the run gains most of the first loss, but the inputs explain only 13
    result = stalled("most of what the data can explain", line, zeros(X), data, epochs=20, lr=0.005)
    assert result.loss < 0.1 * result.history.loss[0]


def test_a_distribution_that_is_far_from_its_data_is_no_success():
    loss = lambda mean, log_sd, y: np.mean(((y - mean) / np.exp(log_sd)) ** 2 / 2 + log_sd)
    arguments = loss, {"mean": 0, "log_sd": 0}, {"y": 170 + 3 * Y}
    stalled("the rows' losses differ by", *arguments, lr=0.01, method="adam")
    stalled("the rows' losses differ by", *arguments, lr=0.01, method="adam", validation={"y": 170 - 3 * Y})


def test_a_perfect_fit_may_be_left_a_little_short():
    one_row = {"X": X[:1], "y": Y[:1]}
    assert tg.fit(line, zeros(X), one_row, lr=0.03).status == "finished"
    exact, near = {"X": X, "y": X @ [3, 2]}, {"w": np.array([3.01, 2]), "b": 0}
    assert tg.fit(line, near, exact, epochs=2, lr=1e-3, method="gd", seed=0).status == "finished"


def test_the_jitter_of_the_steps_is_not_held_against_a_weak_signal():
    data = {"X": X, "y": 0.05 * X[:, 0] + np.random.default_rng(1).normal(size=200)}
    best = tg.minimize(line, zeros(X), data).x
    assert tg.fit(line, best, data, epochs=5, lr=0.05, seed=0).status == "finished"


def test_noise_alone_is_not_asked_to_be_explained():
    data = {"X": X, "y": np.random.default_rng(1).normal(size=200)}
    assert tg.fit(line, zeros(X), data, epochs=5, lr=0.02, seed=0).status == "finished"
    assert tg.fit(tanh_regressor, weights((2, 4, 1), 0.5), {"X": X, "y": data["y"][:, None]}, seed=0).success


def test_a_gain_on_the_validation_data_that_may_be_chance_does_not_count():
    validation = {"X": np.zeros((4, 2)), "y": np.full(4, 0.6)}  # the optimum's intercept of 1 does a little better
    assert tg.fit(line, zeros(X), DATA, lr=3e-4, epochs=5, seed=0, validation=validation).status == "finished"


def hidden_signal(rows, columns):
    rng = np.random.default_rng(0)
    X, signal = collinear_pairs(rng, rows, columns)
    return zeros(X), {"X": X, "y": 5 * signal + rng.normal(size=rows)}


def test_a_long_run_with_a_rate_is_held_to_what_collinear_columns_hide():
    start, data = hidden_signal(800, 60)
    data["y"] = data["y"] + 3 * data["X"][:, :30].sum(1) / np.sqrt(30)
    stalled("could still fall", line, start, data, lr=1e-3, method="adam")


def test_so_is_a_run_with_no_rate_that_ends_before_its_thorough_leap():
    stalled("more epochs", line, *hidden_signal(2000, 200), epochs=3)


def test_what_a_distant_column_hides_from_a_short_run_is_found():
    rng = np.random.default_rng(0)
    times = np.c_[1.7e9 + np.arange(200), rng.normal(size=(200, 30))]
    y = np.arange(200) / 20 + rng.normal(size=200)
    result = stalled("fall", line, {**zeros(times), "b": y.mean()}, {"X": times, "y": y}, epochs=2, lr=1e-20)
    assert could_fall(result) == pytest.approx(result.loss - least_squares(times, y), rel=0.05)


def test_what_is_left_is_sought_on_all_the_rows_if_the_sample_has_too_few():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(6000, 400))
    y = wide[:, 0] + rng.normal(size=6000)
    result = tg.fit(line, zeros(wide), {"X": wide, "y": y}, 256, epochs=21, lr=0.05, seed=0)
    assert could_fall(result) == pytest.approx(result.loss - least_squares(wide, y), rel=0.1)


def test_a_search_on_all_rows_that_ends_short_of_the_optimum_is_no_success():
    start, data = hidden_signal(600, 80)
    data["y"] = data["y"] / 5 + 8 * data["X"][:, 0] + np.random.default_rng(1).normal(size=600)  # mostly easy to find
    stalled("which is far from the optimum", line, start, data, None, epochs=10)


@pytest.mark.parametrize("loss, start, most", [(line, zeros(X), 35), (tanh_regressor, weights((2, 8, 1), 0.5), 50)])
def test_the_verdict_on_a_short_run_takes_few_evaluations(loss, start, most):
    epochs, late = [], []

    def counted(*arguments, **named):
        late.extend(epochs[19:])
        return loss(*arguments, **named)

    data = DATA if loss is line else {"X": X * [1, 5], "y": Y[:, None] + 2 * X[::-1, :1]}  # too little for a trial
    assert tg.fit(counted, start, data, epochs=20, lr=0.02, seed=0, callback=epochs.append, backend="eager").success
    assert len(late) <= most


def regressor(layers, X, y):
    return tg.mse(network(layers, X), y)


def test_raw_years_that_spoil_a_run_with_a_rate_are_named():
    data = wave_over(1990, 2025)
    stalled("X standardised", regressor, weights((2, 24, 1), 0.5), data, epochs=30, lr=1e-3, method="adam")


def test_raw_years_that_no_first_layer_is_found_for_are_named():
    loss = lambda layers, year, other, y: regressor(layers, np.stack([year, other], 1), y)
    waves = wave_over(1990, 2025)
    data = {"year": waves["X"][:, 0], "other": waves["X"][:, 1], "y": waves["y"]}
    stalled("with year standardised", loss, weights((2, 24, 1), 0.5), data, epochs=30)


@pytest.mark.parametrize("target_first", [False, True])
def test_raw_years_are_not_blamed_for_noise(target_first):
    data = wave_over(1990, 2025)
    data["y"] = 20 * (data["y"] + np.random.default_rng(1).normal(size=(300, 1)))
    data = dict(reversed(data.items())) if target_first else data
    assert tg.fit(regressor, weights((2, 8, 1), 0.5), data, epochs=30, seed=0).status == "finished"


def test_raw_years_that_the_run_has_standardised_are_not_blamed_for_a_short_run():
    with warnings.catch_warnings(action="ignore", category=tg.ConvergenceWarning):
        result = tg.fit(regressor, weights((2, 24, 1), 0.5), wave_over(1990, 2025), epochs=1, seed=0)
    assert result.loss > 0.3 and "standardise" not in result.message


def test_a_loss_that_refuses_the_trial_on_half_of_the_rows_is_not_ended_by_it():
    def loss(layers, X, y):
        assert len(y) == 300
        return regressor(layers, X, y)

    data = wave_over(-100, 100)
    with warnings.catch_warnings(action="ignore", category=tg.ConvergenceWarning):
        assert tg.fit(loss, weights((2, 8, 1), 0.01), data, None, epochs=20, lr=1e-3).epochs == 20


def test_the_inputs_of_a_formula_are_not_blamed_for_a_short_run():
    t = np.linspace(0, 50, 120)
    loss, data = lambda a, k, t, y: tg.mse(a * np.exp(-k * t), y), {"t": t, "y": 80 * np.exp(-0.1 * t)}
    stalled("could still fall", loss, {"a": 1, "k": 0.5}, data, lr=0.01, method="adam")


def bounded_tail(shape, scale, x):
    """Of the generalised Pareto distribution, whose support ends at `-scale / shape`."""
    return np.mean(np.log(scale) + (1 + 1 / shape) * np.log1p(shape * x / scale))


@pytest.mark.parametrize("seed", range(3))
def test_rows_outside_the_sample_may_end_the_domain(seed):
    data, start = {"x": np.random.default_rng(seed).beta(1, 2.2, 20_000)}, {"shape": -0.1, "scale": 1}
    result = tg.fit(bounded_tail, start, data, batch_size=256, epochs=20, seed=0)
    assert result.success and result.loss == pytest.approx(tg.minimize(bounded_tail, start, data).loss, abs=1e-3)
    first = tg.fit(bounded_tail, start, data, batch_size=256, epochs=10, seed=0)
    assert tg.fit(bounded_tail, start, data, batch_size=256, epochs=20, resume=first).loss == pytest.approx(result.loss)


def test_a_last_step_out_of_the_domain_is_no_success():
    loss = lambda w, y: np.mean(np.log(y - w))
    with pytest.warns(tg.ConvergenceWarning, match="stalled: .*not finite"):
        result = tg.fit(loss, 0, {"y": np.ones(4)}, batch_size=2, epochs=1, lr=0.4)
    assert 0 < result.x < 1 and result.loss == loss(result.x, 1)


def test_the_last_search_heeds_rows_that_the_sample_lacks():
    data = {"x": np.random.default_rng(0).beta(1, 2.2, 20_000)}
    with pytest.warns(tg.ConvergenceWarning, match="stalled: .*could still fall"):
        tg.fit(bounded_tail, {"shape": -0.55, "scale": 0.56}, data, batch_size=256, epochs=1, lr=1e-5, seed=0)
