"""`minimize`: the answers it finds, what it says when it finds none, and the inputs it refuses."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import tinygrad_gd as tg
from tinygrad_gd.optimize.objective import Backpropagation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
unfinished = pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def parabola(x):
    return (x + 8) ** 2


def regression(rows=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, X @ [2.0, -1.0, 0.0] + rng.normal(size=rows)


def test_a_rate_gives_the_digits_of_the_textbook_loop():
    path = [-3.0]
    while len(path) < 2 or abs(path[-1] - path[-2]) > 1e-6:
        path.append(path[-1] - 0.01 * 2 * (path[-1] + 8))
    result = tg.minimize(parabola, -3, lr=0.01)
    assert (result.status, result.iterations, list(result.history.x)) == ("converged", 571, path)
    assert result.history.loss == pytest.approx(parabola(np.array(path)))


@pytest.mark.parametrize("lr", [None, 0.1])
def test_maximize_reports_the_function_itself(lr):
    result = tg.maximize(lambda x: 3 - (x - 2) ** 2, 0, lr=lr, tol=1e-9)
    assert (result.x, result.loss, result.history.loss[0], result.loss_at(4)) == pytest.approx((2, 3, -1, -1))


CLASSICS = {
    "rosenbrock": (rosenbrock, [-1.2, 1], [1, 1]),
    "beale": (lambda x: np.sum(([1.5, 2.25, 2.625] - x[0] * (1 - x[1] ** np.arange(1, 4))) ** 2), [1, 1], [3, 0.5]),
    "brown": (lambda x: (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2, [1, 1], [1e6, 2e-6]),
    "origin": (lambda x: np.sum(x**2), [3, -4], [0, 0]),
    "quartic": (lambda x: x**4, 1, 0),
    "inflection": (lambda x: x**3 + x**4, 1, -0.75),
    "kink": (lambda x: np.sum(abs(x - [1, 2])), [5, -3], [1, 2]),
    "domain": (lambda x: x * np.log(x), 5, 1 / np.e),
    "many": (lambda x: np.sum(np.logspace(0, 3, 600) * (x - 1) ** 2), np.zeros(600), np.ones(600)),
}


@pytest.mark.parametrize("times, plus", [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e4)])
@pytest.mark.parametrize("name", CLASSICS)
def test_classic_problems_at_any_scale(name, times, plus):
    loss, start, answer = CLASSICS[name]
    result = tg.minimize(lambda x: times * loss(x) + plus, start)
    assert result.status == "converged"
    assert result.x == pytest.approx(answer, rel=1e-6, abs=1e-9)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from(["newton", "lbfgs", "gauss-newton"]))
def test_least_squares_in_any_units(seed, size, method):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(20, size)) * 10 ** rng.uniform(-3, 3, size), rng.normal(size=20)
    result = tg.minimize(lambda w: tg.mse(X @ w, y), np.zeros(size), method=method)
    assert result.success
    assert X @ result.x == pytest.approx(X @ np.linalg.lstsq(X, y)[0], abs=1e-6)


def test_least_absolute_deviations_match_a_linear_program():
    X, y = regression()
    bounds = [(None, None)] * 3 + [(0, None)] * 120
    exact = linprog([0] * 3 + [1] * 120, A_eq=np.c_[X, np.eye(60), -np.eye(60)], b_eq=y, bounds=bounds)
    result = tg.minimize(lambda w: tg.mae(X @ w, y), np.zeros(3))
    assert result.success and result.x == pytest.approx(exact.x[:3], abs=1e-7)


@pytest.mark.parametrize("size", [2, 100])
def test_an_exact_saddle_is_left(size):
    result = tg.minimize(lambda x: (x[0] ** 2 - 1) ** 2 + np.sum(x[1:] ** 2), np.zeros(size))
    assert result.success and abs(result.x[0]) == pytest.approx(1)


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov", "rmsprop", "adam"])
def test_each_method_with_a_schedule(method):
    result = tg.minimize(parabola, -3, method=method, lr=lambda step: 0.2 * 0.99**step * min(step, 1))
    assert result.success and result.x == pytest.approx(-8, abs=1e-3)


@pytest.mark.parametrize(
    "loss, start, options, status",
    [
        (parabola, -3, {"lr": 1.5}, "diverged"),
        (parabola, -3, {"lr": 1.001, "max_iters": 100}, "diverged"),
        (parabola, -3, {"lr": 1e-9}, "stalled"),
        (parabola, -3, {"lr": 0.01, "max_iters": 5}, "max_iters"),
        (lambda x: x * np.log(x), 5, {"lr": 10}, "diverged"),
        (lambda x: x[0] ** 2 - x[1] ** 2, [1, 0], {"lr": 0.1}, "stalled"),
        (lambda x: x[0] ** 2 + 1e-8 * x[1] ** 2, [100, 1], {"lr": 0.1}, "stalled"),
        (lambda x: -np.exp(-(x**2)), 10, {"lr": 0.1}, "stalled"),
        (lambda x: np.logaddexp(0, -x), 0, {}, "stalled"),
        (lambda x: 1 / x, 1, {}, "stalled"),
        (lambda x: x[0] + x[1] ** 2, [0, 1], {}, "diverged"),
        (rosenbrock, [-1.2, 1], {"max_iters": 3}, "max_iters"),
    ],
)
def test_failure_is_named_and_gives_the_best_point(loss, start, options, status):
    with pytest.warns(tg.ConvergenceWarning, match=status):
        result = tg.minimize(loss, start, **options)
    assert (result.status, result.success) == (status, False)
    assert result.loss == pytest.approx(np.nanmin(result.history.loss)) == loss(result.x)


@unfinished
@pytest.mark.parametrize("lr", [1e-12, 50])
def test_the_suggested_rate_works(lr):
    loss = lambda x: 30 * x[0] ** 2 + x[1] ** 2 + x[0] * x[1]
    result = tg.minimize(loss, [1, 2], lr=lr)
    assert result.iterations < 10
    assert tg.minimize(loss, [1, 2], lr=result.suggested_lr).success


def test_flat_directions_and_unused_parameters_are_named():
    assert "flat along `a - b`" in tg.minimize(lambda a, b: (a + b - 3) ** 2 + 1, {"a": 0, "b": 0}).message
    with pytest.warns(tg.ConvergenceWarning, match="never uses spare"):
        assert tg.minimize(lambda x, spare: parabola(x), {"x": 0, "spare": 1}).x == {"x": -8, "spare": 1}


def test_a_rule_that_cannot_be_differentiated_again_will_do():
    cosh = tg.primitive(np.cosh, lambda g, out, x: g * np.sinh(float(x)))
    assert tg.minimize(lambda x: cosh(x - 2), 0).x == pytest.approx(2)


@pytest.mark.parametrize("lr", [None, 0.1, lambda step: 0.1])
def test_structure_and_dtype_are_kept_and_inputs_untouched(lr):
    def loss(p, y):
        y -= 1
        return np.sum((p[0] - y) ** 2) + (p[1]["b"] - outside) ** 2

    start, y, outside = (np.zeros(2, np.float32), {"b": 0}), np.float32([2, 3]), tg.Value(5.0)
    x = tg.minimize(loss, start, {"y": y}, lr=lr).x
    assert x[0].dtype == np.float32 and [*x[0], x[1]["b"]] == pytest.approx([1, 2, 5], abs=1e-4)
    assert not start[0].any() and list(y) == [2, 3] and outside.grad is None


def test_standard_errors_match_the_closed_forms():
    X, y = regression()
    fitted = tg.minimize(lambda w: tg.mse(X @ w, y), np.zeros(3))
    variance = np.linalg.lstsq(X, y)[1] / (60 - 3)
    assert fitted.stderr(60) == pytest.approx(np.sqrt(variance * np.linalg.inv(X.T @ X).diagonal()))
    counts = tg.maximize(lambda rate: 40 * np.log(rate) - 10 * rate, 1)
    assert counts.stderr() == pytest.approx(40**0.5 / 10)
    with pytest.raises(ValueError, match="a - b"):
        tg.minimize(lambda a, b: (a + b) ** 2, {"a": 1, "b": 1}).stderr()


@unfinished
@pytest.mark.parametrize(
    "options", [{}, {"method": "lbfgs"}, {"method": "newton"}, {"method": "adam", "lr": lambda step: 0.1 / (1 + step)}]
)
def test_a_pickled_run_resumes_exactly(options):
    run = lambda **more: tg.minimize(lambda x: rosenbrock(x), [-1.2, 1], max_iters=100, **options, **more)
    stopped = run(callback=lambda now: now.iterations == 7)
    assert (stopped.status, stopped.iterations) == ("interrupted", 7)
    assert np.array_equal(run(resume=pickle.loads(pickle.dumps(stopped))).history.x, run().history.x)


def test_copies_keep_the_loss_and_pickles_say_when_they_cannot():
    result = tg.minimize(lambda x: parabola(x), 0)
    assert copy.copy(result).loss_at(0) == copy.deepcopy(result).loss_at(0) == 64
    assert pickle.loads(pickle.dumps(tg.minimize(parabola, 0))).loss_at(0) == 64
    with pytest.raises(ValueError, match="pickled without its loss"):
        pickle.loads(pickle.dumps(result)).stderr()


@pytest.mark.parametrize("lr", [None, 1e-3])
def test_ctrl_c_returns_the_best_point(lr):
    calls = iter(range(10**6))

    def loss(x):
        if next(calls) == 20:
            raise KeyboardInterrupt
        return rosenbrock(x)

    with pytest.warns(tg.ConvergenceWarning, match="interrupted"):
        result = tg.minimize(loss, [-1.2, 1], lr=lr, backend="eager")
    assert result.loss == min(result.history.loss) < 24


@unfinished
def test_history_is_thinned_evenly():
    history = tg.minimize(lambda x: np.sum(x**2), np.ones(2**17), lr=0.01, tol=0, max_iters=101).history
    assert list(history.iterations) == [*range(0, 101, 4), 101]
    assert history.x[:, 0] == pytest.approx(0.98**history.iterations)


def test_the_bar_and_the_summary(capsys):
    tg.minimize(parabola, 0)
    assert not capsys.readouterr().err
    result = tg.minimize(lambda w: np.sum((w - 1) ** 2), {"w": np.zeros(1000)}, progress=True)
    assert "loss=" in capsys.readouterr().err
    assert str(result).startswith("converged") and "w = [1 1" in str(result) and len(str(result)) < 300


@pytest.mark.parametrize(
    "loss, start, options, words",
    [
        (parabola, "3", {}, "text"),
        (parabola, [[1, 2], [3]], {}, "ragged"),
        (parabola, {}, {}, "no parameters"),
        (parabola, np.nan, {}, "start of x is not finite"),
        (parabola, [1, 2], {}, "must be a scalar"),
        (parabola, 0, {"lr": 0}, "positive"),
        (parabola, 0, {"lr": lambda step: -1}, r"lr\(0\)"),
        (parabola, 0, {"tol": -1}, "tol"),
        (parabola, 0, {"max_iters": 2.5}, "whole number"),
        (parabola, 0, {"method": "sgd"}, "choose from gd"),
        (parabola, 0, {"method": "newton", "lr": 1}, "pass no lr"),
        (lambda x: abs(x), 1, {"method": "gauss-newton"}, "needs a sum of squares"),
        (parabola, 0, {"data": [1]}, "must be a dict"),
        (parabola, {"x": 0}, {"data": {"x": [1]}}, "both start and data"),
        (lambda x: None, 0, {}, "returned NoneType"),
        (lambda x: 3.0, 0, {}, "does not depend"),
        (lambda x: np.log(x), -1, {}, "`log` gave nan for the input -1"),
        (lambda x: np.sqrt(x), 0, {}, "gradient is not finite at the start: `sqrt`"),
        (3.0, 0, {}, "must be a function"),
    ],
)
def test_bad_input(loss, start, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tg.minimize(loss, start, **options)


def test_only_a_missing_cell_that_matters_is_blamed():
    X, y = regression()
    y[3] = np.nan
    loss = lambda w, y, X: np.nanmean((X @ w - y) ** 2) + np.mean(X @ w) ** 2
    assert tg.minimize(loss, np.zeros(3), {"y": y, "X": X}).success
    X[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"'X'.*row 17, column 2"):
        tg.minimize(loss, np.zeros(3), {"y": y, "X": X})


def test_a_slow_valley_with_a_rate_is_no_saddle():
    result = tg.minimize(rosenbrock, [-1.2, 1], lr=1e-3, max_iters=50_000, backend="numpy")
    assert result.status == "converged" and result.x == pytest.approx([1, 1], abs=0.01)


def test_a_saddle_with_no_curvature_is_left():
    result = tg.minimize(lambda x: x[0] * x[1] * x[2] + np.sum(x**4), np.zeros(3))
    assert result.success and result.loss == pytest.approx(-1 / 256)


def test_the_tip_of_a_cone_is_not_called_flat():
    result = tg.minimize(lambda x: np.linalg.norm(x - 1), [3, 4])
    assert result.success and result.x == pytest.approx([1, 1]) and "flat" not in result.message


@pytest.mark.parametrize("method", ["newton", "lbfgs"])
def test_a_trial_point_that_cholesky_refuses_is_a_rejected_step(method):
    def loss(r):
        covariance = np.eye(2) + r * np.array([[0, 1], [1, 0]])
        spread = np.sum(np.log(np.diag(np.linalg.cholesky(covariance))))
        return 2 * spread + np.trace(np.linalg.solve(covariance, [[1, 0.9], [0.9, 1]]))

    assert tg.minimize(loss, 0, method=method).x == pytest.approx(0.9)


def test_a_loss_that_reaches_minus_infinity_has_diverged():
    with pytest.warns(tg.ConvergenceWarning, match="diverged"):
        assert np.isfinite(tg.minimize(np.log, 1).loss)


def test_cheap_steps_come_first_and_the_hessian_once(monkeypatch):
    X, y = regression(20_000)
    hessians = []
    monkeypatch.setattr(
        Backpropagation, "hessian", lambda *args, real=Backpropagation.hessian: hessians.append(1) or real(*args)
    )
    logit = tg.minimize(lambda w: tg.binary_cross_entropy(X @ w, y > 0), np.zeros(3), backend="eager")
    curve = tg.minimize(lambda w: tg.mse(np.tanh(X @ w / 5), y / 5), np.zeros(3), backend="eager")
    assert (logit.method, curve.method, len(hessians)) == ("lbfgs", "gauss-newton", 2) and curve.iterations < 15


def test_a_hard_valley_is_handed_on_to_newton():
    """Meyer's thermistor problem (Moré, Garbow and Hillstrom, 1981), with data that it fits exactly."""
    t, truth = 45 + 5 * np.arange(1, 17), np.array([0.0056, 6181, 345])
    model = lambda p: p[0] * np.exp(p[1] / (t + p[2]))
    for outer in (lambda total: total, np.log1p):
        result = tg.minimize(lambda p, outer=outer: outer(np.sum((model(p) - model(truth)) ** 2)), [0.02, 4000, 250])
        assert result.success and result.x == pytest.approx(truth) and result.iterations < 500


def test_a_first_step_does_not_overshoot_onto_a_plateau():
    t = np.linspace(9, 79, 9)
    model = lambda p: p[0] / (1 + np.exp(p[1] - p[2] * t))
    result = tg.minimize(lambda p: np.sum((model(p) - model([72, 2.6, 0.067])) ** 2) + 1, [100, 1, 0.1])
    assert result.x == pytest.approx([72, 2.6, 0.067]) and result.iterations < 60


def test_two_parts_of_a_model_that_merged_get_a_second_attempt():
    """Biggs's sum of three exponentials, whose rates Gauss-Newton makes equal."""
    t = 0.1 * np.arange(1, 14)
    model = lambda x: x[2] * np.exp(-t * x[0]) - x[3] * np.exp(-t * x[1]) + x[5] * np.exp(-t * x[4])
    loss, start = lambda x: np.sum((model(x) - model([1, 10, 1, 5, 4, 3])) ** 2), [10, 20, 10, 10, 10, 10]
    whole = tg.minimize(loss, start)
    assert whole.success and whole.loss < 1e-20
    with pytest.warns(tg.ConvergenceWarning, match="interrupted"):
        stopped = tg.minimize(loss, start, callback=lambda now: now.iterations == whole.iterations - 20)
    assert tg.minimize(loss, start, resume=pickle.loads(pickle.dumps(stopped))).loss < 1e-20


def test_a_random_loss_is_named():
    rng = np.random.default_rng(0)
    with pytest.warns(tg.ConvergenceWarning, match="differs from call to call"):
        tg.minimize(lambda x: x**2 + 1e-3 * rng.random(), 1)


@unfinished
@pytest.mark.parametrize(
    "loss, options, words",
    [
        (lambda x: x**2, {"lr": 1.0}, "bounce"),
        (abs, {"lr": 0.3}, "bounce"),
        (lambda x: x**2, {"lr": 1e-10, "tol": 1e-14}, "too small"),
        (lambda x: np.logaddexp(0, -x), {"lr": 0.5}, "penalty"),
        (lambda x: np.logaddexp(0, -x), {"lr": 0.5, "tol": 0.01}, "penalty"),
    ],
)
def test_more_iterations_are_not_advised_where_they_cannot_help(loss, options, words):
    result = tg.minimize(loss, 1, **options)
    assert result.status == "stalled" and words in result.message and "max_iters" not in result.message
    assert result.suggested_lr != options["lr"]


@unfinished
def test_the_rate_that_was_too_slow_is_not_suggested_again():
    result = tg.minimize(lambda x: x[0] ** 2 + 1e-4 * x[1] ** 2, [1, 1], lr=0.5, max_iters=100)
    assert (result.status, result.suggested_lr) == ("max_iters", None) and "raise max_iters" in result.message


def test_pytorchs_dampening_is_not_taken_for_nesterov():
    with pytest.raises(TypeError, match="dampening"):
        tg.SGD([tg.Value(1.0)], 0.1, 0.9, 0.5)


@pytest.mark.parametrize("lr", [None, 0.1])
@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_a_loss_with_one_element(shape, lr):
    assert tg.minimize(lambda x: (x - 3) ** 2, np.zeros(shape), lr=lr).x == pytest.approx(np.full(shape, 3), abs=1e-4)


def test_a_hessian_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match="3,000,000 x 3,000,000"):
        tg.minimize(lambda x: np.sum((x - 1) ** 2), np.zeros(3_000_000), method="newton")


def test_a_long_history_is_thinned_evenly_however_its_entries_arrive(monkeypatch):
    monkeypatch.setattr("tinygrad_gd.optimize.history.MAX_ENTRIES", 10)
    log, done = tg.optimize.history.PathLog(1), 0
    for count in [1, 1, 3, 7, 1, 20, 2, 1, 40, 5]:
        log.add((range(done, done + count), np.arange(done, done + count) / 2))
        done += count
    iterations, losses = log.entries()
    assert list(iterations) == list(2 * losses) == [0, 16, 32, 48, 64, 80]
