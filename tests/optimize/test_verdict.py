"""`converged` is said of every minimum and of nothing else."""

import re

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit, gammaln
from scipy.stats import norm, poisson

import tinygrad_gd as tg

pytestmark = [
    pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:each gradient takes"),
]
both_ways = pytest.mark.parametrize("through", [lambda p: p, np.asarray], ids=["backprop", "differences"])
T = np.linspace(0, 10, 21)


def assert_plateau(result, name):
    assert result.status == "stalled" and f"{name} runs away" in result.message and "penalty" in result.message


# Valleys that run to infinity


@both_ways
@pytest.mark.parametrize(
    "model, truth",
    [
        (lambda p: p[0] * np.exp(-p[1] * T) + p[2], [2, -0.3, 5]),
        (lambda p: p[0] * np.exp(-T / p[1]) + p[2], [2, -2.5, 5]),
        (lambda p: p[0] * (T + 1) ** p[1] + p[2], [-4, -0.8, 3]),
    ],
)
def test_a_valley_is_followed_through_infinity(model, truth, through):
    """By differences, rounding stalls one run in thirty on the way."""
    loss = lambda p: np.sum((model(through(p)) - model(truth)) ** 2)
    found = [result.x for k in range(3) if (result := tg.minimize(loss, np.ones(3) + k / 1000)).success]
    assert len(found) >= 2 and all(x == pytest.approx(truth, rel=1e-5) for x in found)


@pytest.mark.parametrize("start", [[1, 1, 1], [-1e7, 2e-7, 1e7]])
def test_a_valley_that_ends_at_infinity_is_a_plateau(start):
    """The limit is a straight line, and the bound keeps the valley from going on beyond."""
    y = 2 * T + 0.01 * T**2
    loss = lambda p: np.sum((p[0] * np.exp(-p[1] * T) + p[2] - y) ** 2)
    result = tg.minimize(loss, start, bounds=[(None, None), (0, None), (None, None)])
    assert not result.success and "run" in result.message and result.iterations < 2000
    assert result.loss == pytest.approx(np.polyfit(T, y, 1, full=True)[1][0], rel=1e-3)


def test_a_curve_that_never_saturates():
    y = np.exp(T / 2 + T**2 / 200)
    result = tg.minimize(
        lambda top, k, mid: np.sum((top * expit(k * (T - mid)) - y) ** 2), {"top": 1, "k": 1, "mid": 1}
    )
    assert_plateau(result, "top")


def test_a_valley_with_a_kink_for_its_floor():
    y = 2 * np.exp(0.25 * T) + 0.1 * np.cos(7 * T)
    loss = lambda p: np.sum(abs(p[0] * np.exp(-p[1] * T) + p[2] - y))
    result = tg.minimize(loss, np.ones(3))
    assert result.success and result.loss <= loss([2, -0.25, 0])


@pytest.mark.parametrize("others", [70, 600])
def test_a_valley_among_many_parameters(others):
    loss = lambda x, a, k, c: np.sum((x - 1) ** 2) + np.sum((a * np.exp(-k * T) + c - 2 * np.exp(0.3 * T)) ** 2)
    result = tg.minimize(loss, {"x": np.zeros(others), "a": 1, "k": 1, "c": 1})
    assert result.success == (result.loss < 1e-15)


@pytest.mark.parametrize("nudge", np.arange(12) / 1000)
def test_a_valley_that_looks_flat_is_searched_the_way_that_the_run_went(nudge):
    """Far out, the softest direction is lost among the errors of the other 70."""
    y = 2 * np.exp(0.3 * T)
    loss = lambda x, a, k, c: np.sum((x - 1) ** 2) + np.sum((a * np.exp(-k * T) + c - y) ** 2)
    result = tg.minimize(loss, {"x": np.zeros(70), "a": 1 + nudge, "k": 1, "c": 1})
    assert result.success == (result.loss < 1e-15)


def test_a_softmax_with_one_separable_class():
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(90), rng.normal(size=(90, 2))]
    labels = np.where(X[:, 1] > 0.8, 0, rng.integers(1, 3, 90))
    result = tg.minimize(lambda W: tg.cross_entropy(X @ W, labels), np.zeros((3, 3)))
    assert_plateau(result, "]")
    assert result.iterations < 500


@pytest.mark.parametrize("groups", [8, 100, 600])
def test_a_group_with_no_events(groups):
    rng = np.random.default_rng(0)
    group = np.arange(30 * groups) % groups
    y = rng.random(group.size) < 0.5
    loss = lambda a: np.sum(np.logaddexp(0, a[group]) - y * a[group])
    assert tg.minimize(loss, np.zeros(groups)).message == "An optimum was found."
    y[group == 7] = False
    assert_plateau(tg.minimize(loss, np.zeros(groups)), "x[7]")


@pytest.mark.parametrize(
    "loss",
    [lambda x: np.exp(-x), lambda x: np.exp(-x * x), lambda x: np.exp(-np.exp(x)), lambda x: 1e9 + np.logaddexp(0, -x)],
)
def test_a_tail_that_rounds_to_a_level(loss):
    assert_plateau(tg.minimize(loss, 0.1), "x")


@both_ways
def test_a_rate_so_large_that_it_has_no_effect(through):
    y = 3 * np.exp(T / 5)
    result = tg.minimize(lambda p: np.sum((p[0] * np.exp(-through(p)[1] * T) + p[2] - y) ** 2), [1, 2e4, 1])
    assert result.success == (result.loss < 1e-12)


def test_a_peak_that_has_shrunk_onto_one_row():
    peak = lambda p: p[0] * np.exp(-(((T - p[1]) / p[2]) ** 2))
    result = tg.minimize(lambda p: np.sum((peak(p) - peak([5, 4, 1])) ** 2), [5, 4.02, 0.06])
    assert result.success and abs(result.x) == pytest.approx([5, 4, 1])


# Rounding noise


@both_ways
@pytest.mark.parametrize("seed", [5, 9, 22])
def test_students_t_on_normal_data(seed, through):
    z = np.random.default_rng(seed).normal(size=200)

    def loss(p):
        mean, spread, freedom = through(p)[0], *np.exp(through(p)[1:])
        scale = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(freedom * np.pi) / 2 - np.log(spread)
        return -np.sum(scale - (freedom + 1) / 2 * np.log1p(((z - mean) / spread) ** 2 / freedom))

    result, limit = tg.minimize(loss, [0, 0, 1]), -norm.logpdf(z, z.mean(), z.std()).sum()
    assert np.mean((z - z.mean()) ** 4) < 3 * z.var() ** 2  # so that no finite freedom is best
    assert not result.success and "x[2]" in result.message and result.loss == pytest.approx(limit, abs=0.01)


@both_ways
@pytest.mark.parametrize("seed", range(3))
def test_a_negative_binomial_stays_above_its_infimum(seed, through):
    y = np.random.default_rng(seed).binomial(10, 0.4, 150)

    def loss(p):
        mean, size = np.exp(through(p))
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return -np.sum(ways + size * np.log(size / (size + mean)) + y * np.log(mean / (size + mean)))

    result = tg.minimize(loss, [0, 0])
    assert not result.success and result.loss == pytest.approx(-poisson.logpmf(y, y.mean()).sum(), abs=0.01)


def test_a_location_that_is_huge_beside_its_width():
    t = 1.7e9 + np.linspace(-3, 3, 50)
    peak = lambda middle: np.exp(-((t - middle) ** 2))
    for through in (lambda x: x, float):
        loss = lambda x, through=through: np.sum((peak(through(x)) - 0.9 * peak(1.7e9)) ** 2)
        result = tg.minimize(loss, 1.7e9 + 0.5)
        assert result.success and result.x == pytest.approx(1.7e9, abs=1e-4)


# Many parameters


@pytest.mark.parametrize("size", [70, 2500])
@pytest.mark.parametrize("bump, least", [(lambda a: 1e-3 * (a * a - 1) ** 2, 0), (lambda a: a**3 + a**4, -27 / 256)])
def test_a_faint_way_down_among_many(size, bump, least):
    weights = np.logspace(0, 3, size)
    result = tg.minimize(lambda x, a: weights @ (x - 1) ** 2 + bump(a) + 1, {"x": np.zeros(size), "a": 0})
    assert result.success and result.loss == pytest.approx(1 + least)


def test_a_saddle_that_only_a_product_of_two_parameters_leaves():
    rng, scales = np.random.default_rng(0), np.logspace(0, 2, 70)
    X, z = rng.normal(size=(300, 70)) * scales, rng.normal(size=300)
    y = X @ (rng.normal(size=70) / scales) + 3 * z + 0.1 * rng.normal(size=300)
    result = tg.minimize(lambda w, a, b: tg.mse(X @ w + a * b * z, y), {"w": np.zeros(70), "a": 0, "b": 0})
    assert result.success and result.loss == pytest.approx(np.linalg.lstsq(np.c_[X, z], y)[1][0] / 300)


@pytest.mark.parametrize("columns", [4, 70])
@pytest.mark.parametrize("offset, spread", [(1.7e18, 1e13), (1.7e9, 1e3)])
def test_a_column_of_timestamps(columns, offset, spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, columns))
    y = 3 * X[:, :3].sum(1) + rng.normal(size=300)
    least = np.linalg.lstsq(np.c_[X, np.ones(300)], y)[1][0] / 300
    X[:, 0] = offset + spread * X[:, 0]
    result = tg.minimize(lambda w, b: tg.mse(X @ w + b, y), {"w": np.zeros(columns), "b": 0})
    assert result.message == "An optimum was found." and result.loss == pytest.approx(least)


def test_a_full_rank_logit_in_unlike_units_is_not_called_flat():
    rng = np.random.default_rng(0)
    group, income, age = rng.integers(0, 70, 3000), rng.lognormal(10.5, 0.6, 3000), rng.uniform(20, 70, 3000)
    X = np.column_stack([income, age, age**2, np.eye(70)[group]])
    y = rng.random(3000) < expit(2e-5 * income + 0.1 * age - 0.001 * age**2 - 3)
    result = tg.minimize(lambda w: tg.binary_cross_entropy(X @ w, y), np.zeros(73))
    assert result.message == "An optimum was found."


# Kinks, cusps and stairs


@pytest.mark.parametrize("start, power", [([-1.2, 2], 0.5), ([0.3, -1], 0.3), ([-1.6, 0.5], 0.3), ([0.1, 2], 0.5)])
def test_the_floor_of_a_cusp(start, power):
    result = tg.minimize(lambda x: 10 * abs(x[1] - x[0] ** 2) ** power + (x[0] - 1) ** 2, start, max_iters=1500)
    assert not result.success or result.x[0] == pytest.approx(1, abs=0.02)


def test_the_tip_of_a_cusp_is_a_minimum():
    result = tg.minimize(lambda x: np.sum(np.sqrt(abs(x - [0.3, 1.7]))), [0.5, 1.4])
    assert result.success and result.x == pytest.approx([0.3, 1.7])


@pytest.mark.parametrize("low", [None, 0])
def test_absolute_errors_with_a_column_of_timestamps_or_with_bounds(low):
    rng = np.random.default_rng(1)
    X = np.c_[np.ones(50), rng.normal(size=(50, 3))]
    y = X @ [1, 2, -1, 0.5] + rng.normal(size=50)
    limits = [(low, None)] * 4 + [(0, None)] * 100
    least = linprog([0] * 4 + [1] * 100, A_eq=np.c_[X, np.eye(50), -np.eye(50)], b_eq=y, bounds=limits).fun
    if low is None:
        X[:, 1] = 1.7e9 + 1e5 * X[:, 1]
    result = tg.minimize(lambda w: np.sum(abs(X @ w - y)), np.zeros(4), bounds=(low, None))
    assert result.success and result.loss == pytest.approx(least)


@pytest.mark.parametrize("size, low", [(40, None), (10, 0)])
def test_a_lasso_is_soft_thresholding(size, low):
    rng = np.random.default_rng(0)
    X, y = np.linalg.qr(rng.normal(size=(60, size)))[0], rng.normal(size=60)
    answer = np.clip(np.sign(y @ X) * np.maximum(abs(y @ X) - 0.5, 0), low, np.inf)
    result = tg.minimize(lambda w: np.sum((X @ w - y) ** 2) + np.sum(abs(w)), np.zeros(size), bounds=(low, None))
    assert result.success and result.x == pytest.approx(answer, abs=3e-6)


@both_ways
def test_the_edge_of_the_domain_is_no_optimum_but_a_minimum_may_lie_close_to_it(through):
    assert not tg.minimize(lambda x: np.cosh(through(x) - 3) + 1e-30 * np.sqrt(1 - x), 0).success
    result = tg.minimize(lambda x: through(x) - 1e-10 * np.log(x), 5)
    assert result.success and result.x == pytest.approx(1e-10, rel=1e-4)


def test_a_stair_is_no_optimum():
    result = tg.minimize(lambda a: np.sum((np.floor(a * T) - 2.5 * T) ** 2) + 0 * a, 1.0)
    assert not result.success and "jumps" in result.message


# Good answers are not turned away


@pytest.mark.parametrize(
    "loss, start, options",
    [
        (lambda x: x**2 + 1, 1e-8, {}),
        (lambda x: np.maximum(1 - x, 0) ** 2 + 1, 0, {"lr": 0.5}),
        (lambda x: np.maximum(1 - x, 0) + 1, 0, {}),
        (lambda x: np.maximum(x, 0) ** 2 + 1, 3, {}),
        (lambda x: np.sum(np.maximum(0, 1 - np.array([[1, 2], [-1, 3], [0.5, 1]]) @ x)) + 1, [0, 0], {}),
        (lambda x: abs(x[0]) ** 1.5 + (x[1] - 1) ** 2 + 1, [0, 0], {}),
        (lambda x: (x[0] + 10 * x[1]) ** 2 + (x[0] - x[1]) ** 4 + 1, [3, -1], {}),
    ],
)
def test_a_minimum_that_a_step_lands_on_or_that_has_no_curvature(loss, start, options):
    result = tg.minimize(loss, start, **options)
    assert result.status == "converged" and result.loss == pytest.approx(1, abs=1e-12) and np.abs(result.x).max() < 1e7


def test_a_hessian_of_nan_is_made_up_by_differences():
    """The second derivative of the first term is 0 * inf, for the row at 0."""
    result = tg.minimize(lambda x: np.sum(np.maximum(x[0] * T, 0) ** 1.5) / 100 + np.sum((x - 1) ** 2), [2, 2])
    slope = 1.5 * np.sqrt(result.x[0]) * np.sum(T**1.5) / 100 + 2 * (result.x[0] - 1)
    assert result.message == "An optimum was found." and slope == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "loss", [lambda x: (x[0] * x[1] - 6) ** 2, lambda x: (x[0] * x[1] - 1e8) ** 2 + 1, lambda x: (x @ x - 1) ** 2]
)
def test_a_curved_valley_that_is_level_is_a_flat_minimum(loss):
    result = tg.minimize(loss, [1, 2])
    assert result.success and "flat along" in result.message


def test_shares_of_a_total_are_a_flat_minimum():
    result = tg.minimize(lambda w: -np.sum([3, 5, 9] * np.log(w / w.sum())), np.ones(3), bounds=(0, None))
    assert result.success and "flat" in result.message and result.x / result.x[0] == pytest.approx([1, 5 / 3, 3])


def test_what_is_left_of_the_way_at_a_rate_is_no_saddle():
    assert tg.minimize(lambda x: x**2, 1, lr=0.005, tol=1.6e-4).status == "converged"


def test_a_spike_on_one_row_is_widened():
    y = 5 * np.exp(-((T - 4) ** 2))
    loss = lambda p: np.sum((p[0] * np.exp(-(((T - p[1]) / p[2]) ** 2)) + p[3] - y) ** 2)
    base = np.delete(y, 8).mean()
    assert tg.minimize(loss, [(5 - base) * np.exp(0.25), 4.025, 0.05, base]).loss < 1e-15


def test_several_columns_of_timestamps_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 70))
    y = X[:, :3] @ [3, 0.01, -0.01] + rng.normal(size=300)
    least = np.linalg.lstsq(np.c_[X, np.ones(300)], y)[1][0] / 300
    X[:, :3] = 1.7e9 + [1e5, 1e4, 1e3] * X[:, :3]
    result = tg.minimize(lambda w, b: tg.mse(X @ w + b, y), {"w": np.zeros(70), "b": 0})
    assert result.success and result.loss == pytest.approx(least)


def test_a_parameter_far_smaller_than_its_start_suggests():
    result = tg.minimize(lambda x: np.cosh(1e14 * x - 3), 0)
    assert result.success and result.x == pytest.approx(3e-14, rel=1e-5, abs=0)


def test_a_very_flat_minimum_by_differences():
    """Powell's singular function, three times over."""

    def loss(x):
        a, b, c, d = np.asarray(x).reshape(4, -1)
        return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)

    result = tg.minimize(loss, np.repeat([3, -1, 0, 1], 3))
    assert result.success and result.x == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("start", [[1, 1, 1], [-10, 0.1, 10]])
def test_a_kinked_valley_that_ends_at_infinity(start):
    loss = lambda p: np.sum(abs(p[0] * np.exp(-p[1] * T) + p[2] - 2 * T - 0.01 * T**2))
    result = tg.minimize(loss, start, bounds=[(None, None), (0, None), (None, None)], max_iters=1500)
    assert not result.success


@pytest.mark.parametrize("seed", range(8))
def test_bfgs_starts_afresh_while_that_helps(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=60)
    y, t = 3 * z + rng.normal(size=60), 1.7e9 + 10 ** rng.uniform(3, 6) * z
    least = linprog(
        [0, 0] + [1] * 120,
        A_eq=np.c_[z, 1 + 0 * z, np.eye(60), -np.eye(60)],
        b_eq=y,
        bounds=[(None, None)] * 2 + [(0, None)] * 120,
    ).fun
    result = tg.minimize(lambda w: np.sum(abs(w[0] * t + w[1] - y)), np.zeros(2))
    assert result.success and result.loss == pytest.approx(least)


def test_rounding_that_the_run_ran_into_is_no_end_of_a_valley():
    """The data are normal, so the degrees of freedom run away, until the two `gammaln`s cancel."""
    rng = np.random.default_rng([6, 35])
    rng.choice(3)
    z = 5 + 2 * rng.standard_t(1e6, 150)

    def loss(p):
        centre, log_scale, log_freedom = np.asarray(p)
        s, v = np.exp(log_scale), np.exp(log_freedom)
        constant = gammaln((v + 1) / 2) - gammaln(v / 2) - np.log(v * np.pi) / 2 - log_scale
        return -np.sum(constant - (v + 1) / 2 * np.log1p(((z - centre) / s) ** 2 / v))

    result = tg.minimize(loss, rng.normal(size=3))
    assert result.status == "stalled" and re.search(r"x\[2\] (runs|has run) away", result.message)


@pytest.mark.parametrize("seed", range(3))
def test_a_floor_along_which_the_hessian_curves_down_is_a_minimum(seed):
    """Any basis of the lowest two modes will do."""
    B = np.diag([1.0, 2, 3, 4, 5])
    start = np.random.default_rng(seed).normal(size=(5, 2))
    result = tg.minimize(lambda V: np.trace(np.linalg.solve(V.T @ V, V.T @ B @ V)), start)
    assert result.status == "converged" and "flat" in result.message and result.loss == pytest.approx(3)


def test_large_factors_of_a_matrix_have_not_run_away():
    rng = np.random.default_rng(0)
    for size in np.geomspace(1e4, 1e7, 6):
        M = size * (rng.normal(size=(6, 2)) @ rng.normal(size=(2, 5)) + rng.normal(size=(6, 5)) / 100)
        start = {"U": rng.normal(1, 0.1, (6, 2)), "V": rng.normal(1, 0.1, (2, 5))}
        result = tg.minimize(lambda U, V, M=M: np.sum((U @ V - M) ** 2), start)
        assert result.success and result.loss == pytest.approx(np.sum(np.linalg.svdvals(M)[2:] ** 2))
