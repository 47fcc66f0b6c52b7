"""The rates that a failed run suggests, and the curvature that they come from."""

import math

import numpy as np
import pytest
from fit_models import sampled

import tinygrad_gd as tg
from tinygrad_gd.optimize.diagnosis import advice
from tinygrad_gd.optimize.krylov import _equilibrated, steepest
from tinygrad_gd.optimize.rules import RULES


def problem_of(loss, start, **data):
    return sampled(loss, start, data or {"y": np.ones(2)})[0].problem


def test_the_largest_curvature_is_found_among_many_that_are_near_it():
    curvatures = np.linspace(0, 10, 500)
    problem = problem_of(lambda x, y: curvatures @ x**2 / 2, np.ones(500))
    assert steepest(problem, np.ones(500)) == pytest.approx(10, rel=0.01)


def test_rows_that_are_alike_keep_their_units_after_one_round():
    products = []

    def times(vector):  # a chain of springs, whose rows all have one length
        products.append(vector)
        return 3 * vector - np.roll(vector, 1) - np.roll(vector, -1)

    units = _equilibrated(times, np.ones(1000), np.random.default_rng(0))
    assert units.max() < 1.01 * units.min() and len(products) < 8


def test_rows_of_very_different_lengths_are_evened_out():
    scales = np.geomspace(1e-6, 1e6, 1000)
    springs = lambda vector: 2 * vector - np.roll(vector, 1) - np.roll(vector, -1)
    units = _equilibrated(lambda vector: scales * springs(scales * vector), np.ones(1000), np.random.default_rng(0))
    assert np.ptp(np.log10(units * scales)) < 2


def test_a_run_down_an_endless_slope_is_told_from_one_to_a_deep_minimum():
    data = {"y": np.ones(64)}
    with pytest.warns(tg.ConvergenceWarning, match="no optimum"):
        tg.fit(lambda x, y: np.mean(x * y), 0.001, data, lr=0.1)
    assert tg.fit(lambda x, y: np.mean(x * y + 0.1 * x**2), 0.001, data, lr=0.1).status == "finished"


def test_the_best_rate_for_a_parabola_is_not_refused():
    problem = problem_of(lambda x, y: 5 * (x - 1) ** 2, 3.0)
    assert advice.starting_rate(problem, RULES["gd"], None) == 0.1


def test_a_rate_is_halved_for_as_long_as_the_curvature_at_the_start_misleads():
    problem = problem_of(lambda x, y: np.logaddexp(x, -x), 12.0)
    assert 1 < advice.starting_rate(problem, RULES["gd"], None) < 24


def test_adam_is_advised_steps_of_a_small_share_of_the_parameters():
    problem = problem_of(lambda x, y: x**2, 500.0)
    assert 0.5 <= advice.starting_rate(problem, RULES["adam"], None) <= 20


@pytest.mark.parametrize("batch_size, every", [(1, 40), (100, 800)])
def test_the_rate_suits_the_batches_that_hold_an_outlier(batch_size, every):
    x = np.where(np.arange(800) % every == 7, 100.0, 1.0)
    problem = problem_of(lambda w, x: np.mean((w * x - 1) ** 2), 0.0, x=x)
    stiffest = 2 * (100**2 + batch_size - 1) / batch_size
    assert advice.starting_rate(problem, RULES["gd"], batch_size) < 2 / stiffest


# The edge of the domain


def shifted_exponential(log, waits, calls):
    def loss(shift, scale):
        calls.append(shift)
        if shift > waits.min() or scale <= 0:
            return np.inf
        return len(waits) * log(scale) + np.sum(waits - shift) / scale

    return loss


@pytest.mark.parametrize("log", [np.log, math.log], ids=["backprop", "differences"])
def test_the_other_parameters_settle_along_the_end_of_a_support(log):
    waits, calls = 3 + np.random.default_rng(1).exponential(2, 100), []
    with pytest.warns(tg.ConvergenceWarning, match=r"stalled: .*just beyond shift = 3\.014"):
        result = tg.minimize(shifted_exponential(log, waits, calls), {"shift": 0, "scale": 1})
    assert result.x == pytest.approx({"shift": waits.min(), "scale": waits.mean() - waits.min()}, rel=1e-6)
    assert len(calls) < 10_000


@pytest.mark.parametrize("exp", [np.exp, lambda z: np.exp(np.asarray(z))], ids=["backprop", "differences"])
def test_a_mixture_that_collapses_onto_one_point(exp):
    x = np.r_[np.random.default_rng(1).normal(size=30), 6]
    loss = lambda m, s: -np.sum(np.log(9 * np.exp(-(x**2) / 2) + exp(-(((x - m) / s) ** 2) / 2) / s))
    with pytest.warns(tg.ConvergenceWarning, match="diverged: .* s shrinks to 0"):
        tg.minimize(loss, {"m": 6, "s": 1}, fixed=["m"])
    assert tg.minimize(loss, {"m": 5, "s": 1}, bounds={"s": (0.1, None)}).at_bounds == ["s"]


def test_a_tiny_spread_is_no_collapse():
    result = tg.minimize(lambda s: np.log(s) + (1e-12 / s) ** 2 / 2, 1)
    assert result.success and result.x == pytest.approx(1e-12, rel=1e-6, abs=0)


def test_a_loss_that_is_infinite_whatever_the_parameters_says_so():
    with pytest.raises(ValueError, match="the loss is inf at the start"):
        tg.minimize(lambda rate: np.inf if rate < 5 else rate, 2)


@pytest.mark.parametrize("through", [lambda w: w, np.asarray], ids=["backprop", "differences"])
@pytest.mark.parametrize("power", [0.5, 1])
def test_a_division_by_zero_is_no_plateau_and_no_optimum(through, power):
    with pytest.warns(tg.ConvergenceWarning, match="diverged: .*division by 0"):
        tg.maximize(lambda w: np.sum((through(w) ** 2 - [2, 3]) ** 2) ** -power, np.ones(2))


def test_the_logarithm_of_a_perfect_fit_is_an_answer():
    t = np.arange(9)
    result = tg.minimize(lambda a, k: np.log(np.sum((a * np.exp(-k * t) - 3.1 * 0.4**t) ** 2)), {"a": 1, "k": 1})
    assert "division" not in result.message and result.x == pytest.approx({"a": 3.1, "k": -np.log(0.4)})


def test_a_narrow_well_is_no_division_by_zero():
    centre = 1.7e9
    result = tg.maximize(lambda t: 1 / (1 + (t - centre) ** 2 / 100), centre + 50)
    assert result.success and abs(result.x - centre) < 1e-3


def test_a_start_outside_a_support_is_told_in_the_terms_of_the_call():
    from tinygrad_gd.scipy import stats

    words = r"`stats.gamma.logpdf` gave -inf \(element \[1\]\) for -4 \(element \[1\]\), 2, scale=3"
    with pytest.raises(ValueError, match=words):
        tg.minimize(lambda a, s: -stats.gamma.logpdf(np.array([1.0, -4]), a, scale=s).sum(), {"a": 2, "s": 3})
