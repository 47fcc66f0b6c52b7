"""The loss that is minimised is the one that Python runs: by differences where backpropagation cannot follow it."""

import math
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.optimize
import scipy.stats

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::tinygrad_gd.ConvergenceWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = X @ [1.0, 2.0] + 0.1 * RNG.normal(size=40)
ANSWER = np.linalg.lstsq(X, Y)[0]


def filled(w):
    residuals = np.zeros(len(Y))
    for k, row in enumerate(X):
        residuals[k] = row @ w - Y[k]
    return residuals @ residuals


OPAQUE = [
    filled,
    lambda w: -scipy.stats.norm.logpdf(Y, X @ w).sum(),
    lambda w: np.sum((X.dot(w) - Y) ** 2),
    lambda w: ((pd.DataFrame(X) @ w - Y) ** 2).sum(),
    lambda w: math.log(np.sum((X @ w - Y) ** 2)),
]


@pytest.mark.parametrize("loss", OPAQUE)
def test_it_runs_and_the_message_names_the_line(loss):
    result = tg.minimize(loss, np.zeros(2))
    assert result.derivatives == "differences" and result.x == pytest.approx(ANSWER, rel=1e-7)
    line = int(re.search(r"test_any_loss\.py:(\d+)", result.message)[1])
    assert line == loss.__code__.co_firstlineno + (3 if loss is filled else 0)


@pytest.mark.parametrize("options", [{}, {"lr": 0.1}, {"batch_size": None}, {"method": "adam", "lr": 0.02}])
def test_fit_runs_it_too(options):
    loss = lambda w, X, y: -scipy.stats.norm.logpdf(y, X @ w).mean()
    data = {"X": X, "y": Y}
    result = tg.fit(loss, np.zeros(2), data, seed=0, validation=data, **{"batch_size": 10, **options})
    assert result.derivatives == "differences" and result.x == pytest.approx(ANSWER, abs=0.02)


def test_data_in_parts():
    batches = lambda: ({"X": X[k : k + 15], "y": Y[k : k + 15]} for k in (0, 15, 30))
    result = tg.minimize(lambda w, X, y: -scipy.stats.norm.logpdf(y, X @ w).sum(), np.zeros(2), batches)
    assert result.x == pytest.approx(ANSWER)
    assert result.cov("likelihood") == pytest.approx(np.linalg.inv(X.T @ X), rel=1e-5)


@pytest.mark.parametrize("answer, width", [(3e8, 1e7), (2e-9, 1e-10), (1, 1e-6)])
def test_steps_suit_the_scale(answer, width):
    result = tg.minimize(lambda x: math.hypot(1, (x[0] - answer) / width) + math.cosh(x[1] - 1), [0, 0])
    assert result.x == pytest.approx([answer, 1], rel=1e-6)


@pytest.mark.parametrize(
    "blur", [lambda loss, w: np.float32(loss), lambda loss, w: loss + 1e-7 * math.sin(1e15 * (w @ [1, 0.37]))]
)
def test_steps_suit_the_noise(blur):
    result = tg.minimize(lambda w: blur(np.sum((X.dot(w) - Y) ** 2), w), np.zeros(2))
    assert result.x == pytest.approx(ANSWER, abs=1e-4)


def test_a_shape_that_starts_at_the_zero_which_its_formula_divides_by():
    sample = scipy.stats.genextreme.rvs(-0.2, 10, 2, size=100, random_state=0)
    result = tg.minimize(lambda p: -scipy.stats.genextreme.logpdf(sample, *p).sum(), [0, sample.mean(), sample.std()])
    assert result.x == pytest.approx(scipy.stats.genextreme.fit(sample, 0), rel=1e-3) and result.iterations < 40


def test_an_adaptive_solver():
    t = np.arange(1.0, 8)
    solved = lambda k, top: scipy.integrate.solve_ivp(lambda _, u: k * u * (1 - u / top), (0, 7), [1], t_eval=t).y[0]
    result = tg.minimize(
        lambda k, top: np.sum((solved(k, top) - 20 / (1 + 19 * np.exp(-t))) ** 2), {"k": 0.5, "top": 10}
    )
    assert result.x == pytest.approx({"k": 1, "top": 20}, rel=0.01)


def test_a_domain_error_is_a_rejected_step():
    assert tg.minimize(lambda x: math.log(x) + 1e-4 / x, 5).x == pytest.approx(1e-4)
    with pytest.warns(tg.ConvergenceWarning, match="give `bounds`"):
        tg.minimize(math.sqrt, 5)


def test_a_real_mistake_raises_its_own_error():
    with pytest.raises(ValueError, match="broadcast"):
        tg.minimize(lambda w: np.sum(X.dot(w) - Y[:5]), np.zeros(2))
    with pytest.raises(KeyError):
        tg.minimize(lambda x: math.cosh(x - 3) if x < 1 else {}["later"], 0)
    with pytest.raises(ValueError, match="broadcast"):
        tg.minimize(lambda x: math.cosh(x - 3) if x < 1 else np.sum(X + Y), 0)
    with pytest.raises(tg.GradientError):
        tg.minimize(lambda x: math.cosh(x) + x.detach(), 0)


@pytest.mark.parametrize("lr", [None, 0.1])
def test_a_branch_that_is_only_met_on_the_way(lr):
    result = tg.minimize(lambda x: (x - 3) ** 2 if x < 1 else math.cosh(x - 3), 0, lr=lr, tol=1e-9)
    assert result.derivatives == "differences" and result.x == pytest.approx(3)


def test_only_many_parameters_are_warned_of():
    with pytest.warns(tg.GradientWarning, match="140 calls"):
        assert tg.minimize(lambda x: math.fsum((x - 1) ** 2), np.zeros(70)).x == pytest.approx(np.ones(70))


def test_a_gradient_that_is_nan_only_at_the_start():
    result = tg.minimize(lambda w: np.sqrt(np.sum(w**2)) + np.sum((w - [3, 4]) ** 2), np.zeros(2))
    assert result.x == pytest.approx([2.7, 3.6]) and "`sqrt`" in result.message


# The check against the plain call

is_plain = lambda x: not isinstance(x, tg.Value)


@pytest.mark.parametrize(
    "loss, answer",
    [
        (lambda x: (x - (2 if is_plain(x) else 3)) ** 2, 2),
        (lambda x: x**2 - x * (4 if is_plain(x) else 6), 2),  # the same at the start
        (lambda x: (x - 3) ** 2 + (2 * np.maximum(x - 1, 0) if is_plain(x) else 0), 2),  # and near it
        (lambda x: ((x - 2) ** 2).item(), 2),
    ],
)
@pytest.mark.parametrize("solve", [tg.minimize, tg.fit])
def test_the_plain_function_wins(loss, answer, solve):
    result = solve(lambda x, y: loss(x) + y.mean(), 0, {"y": np.ones(64)}, lr=0.1)
    assert result.derivatives == "differences" and result.x == pytest.approx(answer, abs=1e-4)


def test_the_check_costs_five_plain_calls():
    plain = []
    result = tg.minimize(lambda x: plain.append(is_plain(x)) or np.cosh(x - 1), 0, lr=0.1)
    assert result.derivatives == "backprop" and sum(plain) == 5


def test_a_wrong_rule_is_named_and_only_a_rate_follows_it():
    bent = tg.primitive(lambda x: (x - 3) ** 2, lambda g, out, x: g * 2 * (x - 2), name="bent")
    with pytest.warns(tg.GradientWarning, match="`bent`"):
        assert tg.minimize(bent, 0).x == pytest.approx(3)
    with pytest.warns(tg.ConvergenceWarning, match="not the slope"), pytest.warns(tg.GradientWarning, match="`bent`"):
        assert tg.minimize(bent, 0, lr=0.1).history.x[-1] == pytest.approx(2, abs=1e-4)


def test_what_is_left_alone():
    rng = np.random.default_rng(0)
    stopped = lambda x: (x - 0.5 * (x if is_plain(x) else x.detach()) - 1) ** 2
    only_on_values = lambda x: (x.exp() - np.exp(2)) ** 2 / 50
    for loss in (stopped, only_on_values, lambda x: (x - 2 + 0.01 * rng.normal()) ** 2):
        result = tg.fit(lambda x, y, loss=loss: loss(x) + y.mean(), 1, {"y": np.ones(64)}, lr=0.2)
        assert result.derivatives == "backprop" and result.x == pytest.approx(2, abs=0.02)


def test_rounding_is_no_difference():
    lopsided = lambda w: (w + 1e8 - 1e8) if is_plain(w) else w
    assert tg.minimize(lambda w: np.sum((X @ lopsided(w) - X @ [1, 0.3]) ** 2), np.ones(2)).derivatives == "backprop"


# The textbook log loss

FEATURES = np.c_[[-3, -2, -1, -0.5, 0.5, -0.5, 0.5, 1, 2, 3, 70], np.ones(11)]
LABELS = np.repeat([0.0, 1], [5, 6])
STABLE = scipy.optimize.minimize(
    lambda w: np.mean(np.logaddexp(0, (1 - 2 * LABELS) * (FEATURES @ w))), [0, 0], tol=1e-9
)


def log_loss(w, X, y):
    p = 1 / (1 + np.exp(-(X @ w)))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def log_loss_by_dots(w, X, y):
    p = 1 / (1 + np.exp(-np.asarray(X).dot(w)))
    return -(np.dot(y, np.log(p)) + (1 - y) @ np.log(1 - p)) / len(y)


@pytest.mark.parametrize("loss", [log_loss, log_loss_by_dots])
@pytest.mark.parametrize("start", [[0, 0], [1, 0]])
@pytest.mark.parametrize(
    "solve, options",
    [(tg.minimize, {}), (tg.minimize, {"lr": 0.5}), (tg.fit, {"lr": 0.1, "batch_size": 4, "seed": 0})],
)
def test_one_confident_row(loss, start, solve, options):
    result = solve(loss, start, {"X": FEATURES, "y": LABELS}, **options)
    assert result.loss == pytest.approx(STABLE.fun, rel=1e-2 if solve is tg.fit else 1e-8) and "NaN" in result.message


def test_a_row_that_pandas_would_skip_still_counts_in_the_mean():
    result = tg.minimize(log_loss, [0, 0], {"X": FEATURES, "y": pd.Series(LABELS)})
    assert result.derivatives == "backprop" and result.loss == pytest.approx(STABLE.fun)


def test_the_message_is_silent_where_the_loss_is_a_number():
    assert "NaN" not in tg.minimize(log_loss, [0, 0], {"X": FEATURES[:10], "y": LABELS[:10]}).message


@pytest.mark.parametrize("loss", [log_loss, log_loss_by_dots])
@pytest.mark.parametrize("options", [{}, {"lr": 0.5, "max_iters": 300}])
def test_separable_classes_are_advised_a_penalty(loss, options):
    with pytest.warns(tg.ConvergenceWarning, match="plateau.*penalty"):
        tg.minimize(loss, [0, 0], {"X": FEATURES, "y": 1.0 * (FEATURES[:, 0] > 0)}, **options)


@pytest.mark.parametrize("seed", (1, 2, 3, 5))
@pytest.mark.parametrize("through", [lambda w: w, np.asarray], ids=["backprop", "differences"])
def test_a_cone_of_minima_at_which_the_terms_cancel(through, seed):
    rng = np.random.default_rng(seed)
    mixing, target = rng.normal(size=(3, 6)), rng.normal(size=3)

    def one_minus_cosine(w):
        v = mixing @ through(w)
        return 1 - v @ target / np.linalg.norm(v) / np.linalg.norm(target)

    result = tg.minimize(one_minus_cosine, rng.normal(size=6))
    assert result.status == "converged" and result.loss < 1e-14


def test_a_valley_that_differences_hardly_resolve_is_no_minimum():
    rng = np.random.default_rng([4, 7])
    t, truth = np.linspace(0, 10, rng.integers(12, 60)), rng.uniform([1, 2, 0.5, -5], [20, 8, 3, 5])
    peak = lambda a, middle, width, c: a * np.exp(-(((t - middle) / width) ** 2)) + c
    y = peak(*truth) + rng.choice([0.01, 0.03, 0.1]) * peak(*truth).std() * rng.normal(size=t.size)
    start = np.ones(4) if rng.random() < 0.5 else truth * 10 ** rng.uniform(-1, 1, 4)
    with warnings.catch_warnings(action="ignore"):
        result = tg.minimize(lambda p: np.sum((peak(*np.asarray(p)) - y) ** 2), start)
    assert not result.success or np.abs(result.x).max() < 100
