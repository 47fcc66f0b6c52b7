"""The searches that take a convex loss to its optimum, however collinear its columns are."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from fit_models import collinear_pairs, least_squares, line, sampled, zeros

import tinygrad_gd as tg
from tinygrad_gd.optimize import leaps
from tinygrad_gd.optimize.objective import quietly
from tinygrad_gd.optimize.preconditioner import diagonal, measure

pytestmark = pytest.mark.filterwarnings("error")


def fading_directions(rng, rows, columns):
    """The target depends on the strongest direction, and on one that is 10,000 times weaker."""
    hidden, rotation = rng.normal(size=(rows, columns)), np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return hidden * np.geomspace(1, 1e-4, columns) @ rotation, 0.7 * (hidden[:, 0] + hidden[:, -1])


def monomials(rng, rows, _):
    Z = rng.uniform(1, 10, (rows, 6))
    terms = [list(term) for k in range(1, 5) for term in itertools.combinations_with_replacement(range(6), k)]
    return np.transpose([Z[:, term].prod(1) for term in terms]), 2 * np.sin(Z[:, 0] / 2) * np.cos(Z[:, 1] / 3)


def dummies_and_years(rng, rows, columns):
    group, year = np.arange(rows) % columns, rng.integers(1990, 2025, rows)
    signal = rng.normal(size=columns)[group] + ((year - 2007) / 10) ** 2
    return np.c_[np.eye(columns)[group, 1:], year, year**2], signal


@pytest.mark.parametrize("columns", [collinear_pairs, fading_directions, monomials, dummies_and_years])
def test_least_squares_on_hundreds_of_collinear_columns(columns):
    rng = np.random.default_rng(0)
    X, signal = columns(rng, 1500, 300)
    y = 5 * signal + rng.normal(size=1500)
    result = tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=10, seed=0)
    assert result.status == "finished" and result.loss < 1.002 * least_squares(X, y)


def poisson(score, y):
    return np.mean(np.exp(score) - y * score - y + y * np.log(np.maximum(y, 1)))


@pytest.mark.parametrize(
    "measure, draw",
    [
        (tg.binary_cross_entropy, lambda rng, signal: 1.0 * (2 * signal > rng.logistic(size=signal.size))),
        (poisson, lambda rng, signal: 1.0 * rng.poisson(10 * np.exp(signal / 2))),
        (tg.mae, lambda rng, signal: 5 * signal + rng.normal(size=signal.size)),
    ],
)
def test_other_linear_models_on_collinear_columns(measure, draw):
    rng = np.random.default_rng(0)
    X, signal = collinear_pairs(rng, 1200, 200)
    y, white = draw(rng, signal), np.linalg.qr(np.c_[X, np.ones(1200)])[0] * np.sqrt(1200)
    easy = tg.value_and_grad(lambda w: measure(white @ w, y))
    least = scipy.optimize.minimize(easy, np.zeros(201), jac=True, method="L-BFGS-B", options={"maxiter": 300}).fun
    result = tg.fit(lambda w, b, X, y: measure(X @ w + b, y), zeros(X), {"X": X, "y": y}, epochs=10, seed=0)
    assert result.status == "finished" and result.loss < 1.01 * least


def hidden_signal(rows=1200, columns=200):
    rng = np.random.default_rng(0)
    X, signal = collinear_pairs(rng, rows, columns)
    return X, 5 * signal + rng.normal(size=rows)


@pytest.mark.parametrize("seed, columns, together", [(3, 10, 100), (4, 5, 1000), (10, 5, 1000), (11, 60, 300)])
def test_bounds_on_collinear_columns(seed, columns, together):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, columns)) + together * rng.normal(size=(300, 1)) + 20
    y = X @ rng.normal(0.5, 1, columns) + rng.normal(size=300)
    least = scipy.optimize.lsq_linear(X - X.mean(0), y - y.mean(), (0, 1), method="bvls").cost / 150
    assert tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=20, seed=0, bounds={"w": (0, 1)}).loss < 1.005 * least


def test_one_search_that_a_kink_cuts_short_does_not_end_a_leap():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 100))
    y, design = X[:, 0] + rng.normal(size=400), np.c_[X, np.ones(400)]
    least = -scipy.optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(101), bounds=(-1, 1)).fun / 400  # the dual
    result = tg.fit(lambda w, b, X, y: tg.mae(X @ w + b, y), zeros(X), {"X": X, "y": y}, epochs=10, seed=0)
    assert result.loss < 1.008 * least


def test_a_preconditioner_that_still_holds_is_not_measured_again(monkeypatch):
    points = []
    monkeypatch.setattr(leaps, "measure", lambda sample, x, *rest: points.append(x) or measure(sample, x, *rest))
    X, y = hidden_signal(100, 4)
    tg.fit(line, zeros(X), {"X": X, "y": y}, seed=0)
    assert len(points) <= 6


def test_collinear_columns_in_a_stream():
    X, y = hidden_signal(2400)
    batches = lambda: ({"X": X[k : k + 800], "y": y[k : k + 800]} for k in range(0, 2400, 800))
    assert tg.fit(line, zeros(X), batches, epochs=20).loss < 1.01 * least_squares(X, y)


def test_validation_data_that_gains_by_the_optimum_gets_it():
    X, y = hidden_signal(1500)
    training, validation = {"X": X[300:], "y": y[300:]}, {"X": X[:300], "y": y[:300]}
    assert tg.fit(line, zeros(X), training, seed=0, validation=validation).validation_loss.min() < 1.5


def test_searches_that_are_used_up_are_no_success(monkeypatch):
    monkeypatch.setattr(leaps, "MOST_SEARCHES", 10)
    X, y = hidden_signal()
    with pytest.warns(tg.ConvergenceWarning, match="stalled: .*collinear"):
        tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=10, seed=0)


def test_a_short_run_on_many_rows_measures_more_pivots_as_its_rounds_grow():
    X, y = hidden_signal(30_000, 60)
    assert tg.fit(line, zeros(X), {"X": X, "y": y}, epochs=2, seed=0).loss < 1.02 * least_squares(X, y)


def test_a_short_run_on_many_rows_makes_no_search_on_all_of_them():
    (X, y), sizes = hidden_signal(5000, 4), []

    def loss(w, b, X, y):
        sizes.append(len(y))
        return line(w, b, X, y)

    tg.fit(loss, zeros(X), {"X": X, "y": y}, 256, epochs=3, seed=0, backend="eager")
    assert sizes.count(5000) < 13


def evaluations_of_a_thorough_leap(loss, X, y):
    sample, x = sampled(loss, zeros(X), {"X": X, "y": y})
    slope, points = sample.slope, []
    with quietly():
        local = measure(sample, x, True, np.random.default_rng(0), x.size)
        sample.slope = lambda x: points.append(x) or slope(x)
        assert leaps.thorough_leap(sample, leaps.spot_at(sample, x), local).settled
    return len(points)


def test_a_leap_ends_soon_after_its_gains_do():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 300))
    y = X[:, 0] + rng.normal(size=1000)
    absolute = lambda w, b, X, y: tg.mae(X @ w + b, y)
    assert evaluations_of_a_thorough_leap(line, X[:, :20], y) < 20
    assert evaluations_of_a_thorough_leap(absolute, X[:, :20], y) < 150


@pytest.mark.parametrize("loss", [line, lambda w, b, X, y: np.mean(np.logaddexp(0, X @ w + b) - (y > 0) * (X @ w + b))])
def test_the_hessian_fits_more_directions_than_the_searches_remember(loss, monkeypatch):
    monkeypatch.setattr(leaps, "MEMORY", 0)
    rng = np.random.default_rng(0)
    X, y = fading_directions(rng, 1000, 300)
    y = y + rng.normal(size=1000)
    whitened = {"X": np.linalg.qr(X)[0] * 30, "y": y}
    result = tg.fit(loss, zeros(X), {"X": X, "y": y}, epochs=10, seed=0)
    assert result.loss == pytest.approx(tg.minimize(loss, zeros(X), whitened).loss, rel=1e-4)


@pytest.mark.parametrize("rows, columns, hessians", [(1000, 300, 1), (120, 300, 0), (1000, 20, 0)])
def test_no_hessian_is_taken_that_outgrows_the_data_or_costs_more_than_the_searches(rows, columns, hessians):
    X, y = fading_directions(np.random.default_rng(0), rows, columns)
    sample, x = sampled(line, zeros(X), {"X": X, "y": y})
    with quietly():
        leaps.thorough_leap(sample, leaps.spot_at(sample, x), measure(sample, x, True, np.random.default_rng(0)))
    assert sample.source.calls["hessian"] == hessians


def test_the_memory_of_a_leap_is_bounded():
    size = 40_000
    sample, x = sampled(lambda w, k: np.mean((w[k] - 1) ** 2), np.zeros(size), {"k": np.arange(64)})
    start, local = leaps.spot_at(sample, x), diagonal(sample, x)
    tracemalloc.start()
    assert leaps.thorough_leap(sample, start, local).spot.loss < 1e-9
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


@pytest.mark.parametrize("steps", [3, 10, 25])
def test_the_compact_form_is_the_bfgs_update_of_the_latest_ten_steps(steps, monkeypatch):
    monkeypatch.setattr(leaps, "MEMORY", 0)
    rng = np.random.default_rng(0)
    sample, x = sampled(lambda w, y: np.mean((w.sum() - y) ** 2), rng.normal(size=12), {"y": np.ones(4)})
    local, root = diagonal(sample, x), rng.normal(size=(12, 12))
    pairs = [(step, root @ root.T @ step) for step in rng.normal(size=(steps, 12))]
    inverse = leaps.InverseHessian(local.times, 0.5, x.size, limit=100)
    for pair in pairs:
        inverse.learn(*pair)

    matrix = inverse.scale * np.diag(local.lengths**2)
    for step, change in pairs[-10:]:
        projection = np.eye(12) - np.outer(step, change) / (step @ change)
        matrix = projection @ matrix @ projection.T + np.outer(step, step) / (step @ change)
    assert inverse.times(x) == pytest.approx(matrix @ x)
