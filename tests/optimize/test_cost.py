"""What a search spends, in calls of the loss, and that the savings cost no digit and no check."""

import gc
import math
import weakref
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tinygrad_gd as tg
from tinygrad_gd.compiler import program
from tinygrad_gd.optimize.methods.landing import landing
from tinygrad_gd.optimize.methods.line_search import line_search
from tinygrad_gd.optimize.methods.points import Point, point_at
from tinygrad_gd.optimize.problem import Problem
from tinygrad_gd.optimize.rough import Rough

pytestmark = pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")

T = np.linspace(0, 5, 200)
NOISE = np.random.default_rng(0).normal(size=200)


def counted(loss, start, **options):
    """The result, and how often the loss was called on plain arrays and on Values."""
    calls = Counter()

    def noting(x):
        calls["traced" if isinstance(x, tg.Value) else "plain"] += 1
        return loss(x)

    return tg.minimize(noting, start, **options), calls


def way_left(loss, x):
    """Newton's step from `x`, against each element's size."""
    return np.abs(np.linalg.solve(tg.hessian(loss)(x), tg.grad(loss)(x)) / x).max()


def decay(p):
    return np.sum((p[0] * np.exp(-p[1] * T) + p[2] - 5 * np.exp(-1.3 * T) - 1 - 0.1 * NOISE) ** 2)


def normal(p):
    return np.sum(p[1] + ((3 + 2 * NOISE - p[0]) / np.exp(p[1])) ** 2 / 2)


def garch(p, log=np.log):
    variance, total = 1e-4, 0
    for change in 0.01 * NOISE * (1.5 + np.sin(4 * T)):
        total += log(variance) + change**2 / variance
        variance = p[0] + p[1] * change**2 + p[2] * variance
    return total


def logit(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return {"X": X, "y": 1.0 * (rng.random(rows) < expit(X.sum(1) / columns**0.5))}


def log_loss(w, X, y):
    return np.mean(np.logaddexp(0, X @ w) - y * (X @ w))


@pytest.fixture
def recordings(monkeypatch):
    made = []
    monkeypatch.setattr(
        program.Recording, "__init__", lambda self, real=program.Recording.__init__: made.append(1) or real(self)
    )
    return made


# Rough steps


@pytest.mark.parametrize(
    "loss, start, bounds, most_calls",
    [
        (decay, [1, 1, 1], None, 30),
        (normal, [0, 0], None, 50),
        (garch, [1e-5, 0.1, 0.8], None, 95),
        (garch, [1e-5, 0.1, 0.8], [(1e-9, None), (0, 1), (0, 1)], 95),
    ],
)
def test_a_small_problem_is_traced_at_its_two_ends_alone(loss, start, bounds, most_calls):
    result, calls = counted(loss, start, bounds=bounds)
    assert (result.status, result.derivatives, calls["traced"]) == ("converged", "backprop", 2)
    assert calls["plain"] <= most_calls and way_left(loss, result.x) < 1e-10
    assert list(result.history.loss) == [loss(x) for x in result.history.x]


@pytest.mark.parametrize("start", [[500, 1e-4], [300, 2e-4], [250, 5e-4]])
def test_an_ill_conditioned_curve_keeps_its_digits(start):
    pressure = np.linspace(80, 760, 14)
    volume = 338 * (1 - (1 + 3.9e-4 * pressure / 2) ** -2) + 0.1 * NOISE[:14]
    loss = lambda p: np.sum((p[0] * (1 - (1 + p[1] * pressure / 2) ** -2) - volume) ** 2)
    assert way_left(loss, tg.minimize(loss, start).x) < 1e-11


def test_a_loop_that_backpropagation_cannot_follow_lands_too():
    result, calls = counted(lambda p: garch(p, math.log), [1e-5, 0.1, 0.8])
    assert result.success and calls["plain"] < 180 and way_left(garch, result.x) < 1e-7


def test_the_residuals_of_a_loop_are_not_looked_for():
    assert tg.minimize(lambda p: sum((p - z) ** 2 for z in NOISE[:20]), 1).method == "gauss-newton"
    assert tg.minimize(lambda p: sum((p - z) ** 2 for z in NOISE), 1).method == "lbfgs"


def test_large_arrays_take_exact_steps_and_one_hessian():
    data = logit(20_000, 8)
    result, calls = counted(lambda w: log_loss(w, **data), np.zeros(8))
    assert result.success and calls["plain"] <= 7 and calls["traced"] <= 12
    assert way_left(lambda w: log_loss(w, **data), result.x) < 1e-11


def test_a_mask_that_moves_with_the_parameters_is_not_replayed():
    def loss(p):
        return np.sum((np.where(p[1] * T < 4, p[0] + p[1] * T, p[0] + 4) - np.minimum(1 + 2 * T, 5) - NOISE / 99) ** 2)

    result, calls = counted(loss, [0, 1.2])
    assert result.success and result.x == pytest.approx([1, 2], abs=0.02) and calls["plain"] < 120
    elsewhere, rough = np.array([1, 3.0]), Rough(result._record.problem, of_residuals=True)
    assert rough.slope(elsewhere)[1] == pytest.approx(tg.grad(loss)(elsewhere), rel=1e-5)


def test_a_curve_of_many_rows_takes_its_jacobian_by_differences():
    t = np.linspace(0, 5, 50_000)
    result, calls = counted(lambda p: np.sum((p[0] * np.exp(-p[1] * t) + p[2] - 1 / (1 + t)) ** 2), [1, 1, 1])
    assert result.success and calls["traced"] <= 5


def test_a_rough_slope_that_is_wrong_is_soon_given_up():
    result, calls = counted(normal, [0, 0])
    rough, before = Rough(result._record.problem, of_residuals=False), calls["plain"]
    assert line_search(rough, Point(result.x, result.loss - 1, np.ones(2)), -np.ones(2)) is None
    assert calls["plain"] - before < 15


def test_rough_steps_stay_within_the_bounds():
    def loss(p):
        assert isinstance(p, tg.Value) or (p[0] <= 2 and 0 <= p[1] <= 1)
        return normal(p)

    result, calls = counted(loss, [2, 0.5], bounds=[(None, 2), (0, 1)])
    assert result.at_bounds == ["x[0]"] and calls["traced"] == 2
    assert np.exp(result.x[1]) == pytest.approx(np.sqrt(np.mean((1 + 2 * NOISE) ** 2)), rel=1e-11)


def test_a_loss_too_noisy_for_rough_slopes_soon_gets_exact_ones():
    result, calls = counted(lambda x: np.sum(np.cosh(x - [2, 3])) + 1e9 - 1e9, [1, 1])
    assert result.x == pytest.approx([2, 3], abs=1e-3) and result.iterations < 40 and calls["plain"] < 400


def test_a_loss_may_change_its_arguments():
    def loss(p, z):
        p *= 2
        z -= 1
        return np.sum(np.cosh(p - z))

    z = np.array([3.0, 7])
    assert tg.minimize(loss, [0, 0], {"z": z}).x == pytest.approx([1, 3]) and list(z) == [3, 7]


@pytest.mark.parametrize("hidden", [lambda x: x**2 * (x - 2), lambda x: x**3, lambda x: np.maximum(x - 1, 0) ** 2])
def test_a_look_alike_that_agrees_at_the_start_is_found_out(hidden):
    loss = lambda x: np.cosh(x - 2) + (hidden(x) if isinstance(x, tg.Value) else 0)
    result = tg.minimize(loss, 0)
    assert (result.status, result.derivatives) == ("converged", "differences") and result.x == pytest.approx(2)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 5))
def test_a_landing_has_all_the_digits_in_any_units(seed, size):
    rng = np.random.default_rng(seed)
    units, truth, mixing = 10 ** rng.uniform(-4, 4, size), rng.uniform(1, 2, size), rng.normal(size=(size + 3, size))
    result = tg.minimize(lambda x: np.sum(np.cosh(mixing @ (x / units - truth))), units)
    assert result.success and result.x == pytest.approx(truth * units, rel=1e-10)


# The landing


@pytest.mark.parametrize(
    "trap, least",
    [
        (lambda a: 1e-9 * a**2 + a**3 + a**4, -27 / 256),
        (lambda a: a**2 - 1e-4 * abs(a), -2.5e-9),
        (lambda a: 2 * a**2 - 3 * np.maximum(a - 1e-9, 0) ** 2 + a**4, -0.25),
    ],
    ids=["inflection", "kink", "one side"],
)
@pytest.mark.parametrize("size", [1, 30])
def test_one_false_direction_among_true_ones_spoils_a_landing(trap, least, size):
    result = tg.minimize(lambda x, a: np.sum(np.cosh(x - 1)) + trap(a), {"x": np.zeros(size), "a": 0})
    assert result.success and result.loss - size == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("loss", [lambda x: np.sum((x - [1, 2]) ** 2 + (x - [1, 2]) ** 4), lambda x: 1e5 + normal(x)])
def test_a_loss_of_zero_or_with_a_large_constant_lands(loss, monkeypatch):
    monkeypatch.setattr(Problem, "noise", None)  # which the full verdict would call
    assert tg.minimize(loss, [2.5, 0.5]).success


@pytest.mark.parametrize("loss, x, most", [(lambda x: np.cosh(x - 1), 1.5, 0), (lambda x: (x - 1) ** 3, 1.001, 1)])
def test_a_landing_far_from_a_minimum_or_beside_an_inflection_is_soon_given_up(loss, x, most):
    problem = tg.minimize(loss, x, max_iters=0)._record.problem
    here, before = point_at(problem, np.array([x])), problem.calls["slope"]
    assert landing(problem, problem, here, 1e-10, 0) is None and problem.calls["slope"] - before <= most


def test_a_loose_tolerance_does_not_land_far_off():
    assert tg.minimize(lambda x: np.exp(x) - 2 * x, 3, tol=0.1).x == pytest.approx(np.log(2), abs=0.1)


@pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")
def test_a_search_that_gains_next_to_nothing_ends_and_takes_a_wider_look():
    """By differences, a sixth power at 0 cannot be placed to a millionth, and each restart gains a little.

    Rounding decides where each run ends, and one in thirty ends just beyond the wider look. Without it, half do.
    """

    def loss(x):
        z = np.array([[-2.5, 1, -2], [-3, 1.5, 1], [-1, 1, 3.5]]) @ np.asarray(x)
        return z[0] ** 2 + np.sum(abs(z[1:]) ** 6)

    results = [tg.minimize(loss, [3 + k / 100, 4, -3], max_iters=400) for k in range(16)]
    statuses = [result.status for result in results]
    assert "max_iters" not in statuses and statuses.count("converged") >= 12
    assert max(abs(result.x).max() for result in results) < 1e-3


# Recordings


def test_a_short_run_records_nothing(recordings):
    assert tg.minimize(lambda w, X, y: log_loss(w, X, y), np.zeros(20), logit(300, 20)).success and not recordings


def test_refits_share_their_recordings_and_keep_their_digits(recordings):
    for seed in range(25):
        data = logit(200, 8, seed)
        refit = tg.minimize(lambda w, X, y: log_loss(w, X, y), np.zeros(8), data)
        assert np.array_equal(refit.history.x, tg.minimize(log_loss, np.zeros(8), data, backend="eager").history.x)
    assert len(recordings) == 2  # of the gradient and of the Hessian


def test_refits_keep_neither_the_loss_nor_its_arrays_alive(recordings):
    def refits(penalty):
        loss = lambda w, X, y: log_loss(w, X, y) + penalty @ w**2
        for seed in range(10):
            tg.minimize(loss, np.zeros(8), logit(200, 8, seed))
        return weakref.ref(loss), weakref.ref(penalty)

    kept = refits(np.full(8, 0.01))
    gc.collect()
    assert recordings and all(reference() is None for reference in kept)


def test_refits_see_a_change_in_what_the_loss_reads():
    data, penalty = logit(200, 8), np.zeros(8)
    loss = lambda w, X, y: log_loss(w, X, y) + penalty @ w**2
    for strength in (0, 0, 0, 0, 1):
        penalty[:] = strength
        result = tg.minimize(loss, np.zeros(8), data)
    assert result.derivatives == "backprop" and way_left(lambda w: loss(w, **data), result.x) < 1e-10


@pytest.mark.parametrize("rows, made", [(100, 3), (20_000, 2)])
def test_a_hessian_is_recorded_only_if_that_takes_little_memory(rows, made, recordings):
    tg.minimize(log_loss, np.zeros(12), logit(rows, 12), method="newton", max_iters=1, backend="numpy")
    assert len(recordings) == made  # those of the value and the gradient, and perhaps of the Hessian


def test_the_steps_keep_the_symmetry_of_a_softmax():
    rng = np.random.default_rng(0)
    X, chosen = rng.normal(size=(500, 10)), np.eye(8)[rng.integers(8, size=500)]
    result = tg.minimize(lambda W: tg.cross_entropy(X @ W, chosen) + 1e-4 * np.sum(W**2), np.zeros((10, 8)))
    assert result.success and result.iterations < 25
    assert np.abs(result.x.sum(1)).max() < 1e-12


def test_the_steps_learn_uneven_scales():
    stiffness = np.logspace(0, 4, 200)
    result = tg.minimize(lambda x: np.sum(stiffness * (x - 1) ** 2 + (x - 1) ** 4), np.zeros(200))
    assert result.success and result.iterations < 400
