"""`fit`, and the optimizer classes that share its update rules."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
unfinished = pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(203, 3))
Y = X @ [2.0, -1.0, 0.5] + 4 + RNG.normal(size=203)
DATA, UNSCALED = {"X": X, "y": Y}, {"X": X * [1e-3, 1, 1e3] + [1, 50, 0], "y": Y}
START = {"w": np.zeros(3), "b": 0}


def mse(w, b, X, y):
    return tg.mse(X @ w + b, y)


def test_the_textbook_loop_is_ours_at_half_the_rate():
    w, b = np.zeros(3), 0.0
    for _ in range(50):
        error = X @ w + b - Y
        w, b = w - 0.1 * X.T @ error / len(Y), b - 0.1 * error.sum() / len(Y)
    result = tg.fit(mse, START, DATA, batch_size=None, epochs=50, lr=0.05)
    assert result.status == "finished" and [*result.x["w"], result.x["b"]] == pytest.approx([*w, b], rel=1e-12)


@unfinished
def test_every_row_once_an_epoch_and_a_short_batch_by_its_size():
    data = {"rows": np.arange(10), "unit": 2.0}
    result = tg.fit(lambda w, rows, unit: -unit * w[rows].mean(), np.ones(10), data, 4, 1, lr=1, seed=0)
    assert sorted(result.x) == [1.5] * 8 + [2] * 2
    assert (result.iterations, result.epochs, list(result.history.iterations)) == (3, 1, [0, 3])
    levels = tg.fit(lambda w, y: w**2 + y.mean(), 0, {"y": np.arange(10.0)}, 4, 2, lr=0.1, seed=0)
    assert levels.history.loss == pytest.approx([4.5] * 3)


def test_the_seed_decides_the_shuffles():
    ends = [tg.fit(mse, START, DATA, epochs=2, lr=0.05, seed=seed).x["b"] for seed in (1, 1, 2)]
    assert ends[0] == ends[1] != ends[2]


@pytest.mark.parametrize(
    "loss",
    [
        mse,
        lambda w, b, X, y: tg.mae(X @ w + b, y),
        lambda w, b, X, y: tg.binary_cross_entropy(X @ w + b, y > 4),
        lambda w, b, X, y: np.sum((X @ w + b - y) ** 2) + 100 * w @ w,
    ],
)
def test_no_rate_is_needed_on_unscaled_data(loss):
    result = tg.fit(loss, START, UNSCALED, seed=0)
    assert result.status == "finished" and result.loss < 1.02 * tg.minimize(loss, START, UNSCALED).loss
    assert (type(result.x["w"]), type(result.x["b"])) == (np.ndarray, float)


def test_no_rate_is_needed_for_a_network():
    rng = np.random.default_rng(0)
    start = {"W": rng.normal(size=(3, 40)) / 2, "c": np.zeros(40), "v": rng.normal(size=40) / 6}
    loss = lambda W, c, v, X, y: tg.mse(np.tanh(X @ W + c) @ v, y)
    assert tg.fit(loss, start, {"X": X, "y": X[:, 0] * X[:, 1]}, seed=0).loss < 0.02


@pytest.mark.parametrize("batch_size", [1, 32, None])
@pytest.mark.parametrize("lr, status", [(5, "diverged"), (1e-12, "stalled")])
def test_a_bad_rate_is_named_and_a_good_one_suggested(batch_size, lr, status):
    with pytest.warns(tg.ConvergenceWarning, match=status):
        result = tg.fit(mse, START, DATA, batch_size, 5, lr=lr, seed=0)
    assert result.loss <= result.history.loss[0]
    assert tg.fit(mse, START, DATA, batch_size, 5, lr=result.suggested_lr, seed=0).loss < 3


def test_early_stopping_returns_the_best_epoch():
    held_out = {"X": X, "y": Y / 2}  # passed on the way to the optimum
    result = tg.fit(mse, START, DATA, lr=0.01, seed=0, validation=held_out, patience=3)
    best = result.validation_loss.argmin()
    assert result.status == "finished" and 0 < best == result.epochs - 3
    assert mse(**result.x, **held_out) == pytest.approx(result.validation_loss[best])


@unfinished
@pytest.mark.parametrize("options", [{}, {"method": "momentum", "lr": lambda step: 0.01 / (1 + step)}])
def test_resuming_is_exact_between_epochs_and_within_one(options):
    calls = iter(range(10**6))

    def interrupted(**arguments):
        if len(arguments["y"]) == 2 and next(calls) == (90 if options else 170):
            raise KeyboardInterrupt
        return mse(**arguments)

    run = lambda loss, **more: tg.fit(loss, START, DATA, 2, seed=3, backend="eager", **options, **more)
    whole, shorter, broken = run(mse, epochs=5), run(mse, epochs=2), run(interrupted, epochs=5)
    assert broken.status == "interrupted" and broken.iterations % 102
    for earlier in (shorter, broken):
        resumed = run(mse, epochs=5, resume=pickle.loads(pickle.dumps(earlier)))
        assert resumed.x["b"] == whole.x["b"] and list(resumed.history.loss) == list(whole.history.loss)
    with pytest.raises(ValueError, match="5 are done"):
        run(mse, epochs=5, resume=whole)


@pytest.mark.parametrize(
    "data, options, words",
    [
        ({"X": X, "y": Y[:5]}, {}, "X has 203, y has 5"),
        ({"X": X[:0], "y": Y[:0]}, {}, "no rows"),
        ({"X": X, "y": ["a"] * 203}, {}, r"data\['y'\].*text"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, {}, "different orders"),
        (DATA, {"batch_size": 0}, "batch_size"),
        (DATA, {"method": "newton"}, "batch_size=None"),
    ],
)
def test_bad_input(data, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tg.fit(mse, START, data, **options)


STEPS = np.arange(1, 6)


@pytest.mark.parametrize(
    "make, moves",
    [
        (lambda p: tg.SGD(p, 0.1), 0.3 + 0 * STEPS),
        (lambda p: tg.SGD(p, lambda step: step), 3 * (STEPS - 1)),
        (lambda p: tg.SGD(p, 0.1, momentum=0.5), 0.6 * (1 - 0.5**STEPS)),
        (lambda p: tg.SGD(p, 0.1, momentum=0.5, nesterov=True), 0.6 * (1 - 0.5 ** (STEPS + 1))),
        (lambda p: tg.SGD(p, 0.1, weight_decay=2), 0.3 * 0.8 ** (STEPS - 1)),
        (lambda p: tg.Adam(p, 0.1, eps=1), 0.075 + 0 * STEPS),
        (lambda p: tg.RMSProp(p, 0.1, alpha=0.9, eps=1), 0.3 / (3 * np.sqrt(1 - 0.9**STEPS) + 1)),
    ],
)
def test_rules_match_their_closed_forms_on_a_constant_slope(make, moves):
    number, array = tg.Value(0.0), tg.Value(np.zeros(2, np.float32))
    optimizer, live = make({"numbers": [number], "array": array}), array.data
    for expected in -np.cumsum(moves):
        (3 * number + 3 * array.sum()).backward()
        optimizer.step()
        assert [number.data, *live] == pytest.approx([expected] * 3, rel=1e-5)
    assert array.dtype == np.float32


def test_a_spent_gradient_is_not_applied_again():
    w = tg.Value([1.0])
    optimizer = tg.SGD([w], 0.1)
    with pytest.raises(tg.GradientError, match="backward"):
        optimizer.step()
    (w @ w).backward()
    optimizer.step()
    optimizer.step()
    assert (w.data, w.grad) == ([0.8], [2])


def test_optimizers_refuse_bad_input():
    w = tg.Value(1.0)
    for params, lr, words in [([w, w], 1, "twice"), ([], 1, "no param"), ([w + 1], 1, "leaves"), ([w], -1, "positive")]:
        with pytest.raises((TypeError, ValueError), match=words):
            tg.SGD(params, lr)


@pytest.mark.parametrize("lr", [None, 0.01])
def test_a_loss_of_the_wrong_sign_does_not_finish(lr):
    with pytest.warns(tg.ConvergenceWarning, match="Check its sign"):
        assert tg.fit(lambda **arguments: -mse(**arguments), START, DATA, lr=lr, seed=0).status == "diverged"


def far_from_zero(rows):
    rng = np.random.default_rng(0)
    X = rng.normal([40, 17, 200], [5, 2, 14], size=(rows, 3))
    return {"w": np.zeros(3), "b": 0}, {"X": X, "y": X @ [3, 18, 50] - 6000 + 300 * rng.normal(size=rows)}


@pytest.mark.parametrize("batch_size", [32, None])
@pytest.mark.parametrize("measure", [tg.mse, tg.mae, tg.huber])
def test_the_few_steps_of_a_small_table_reach_a_distant_answer(measure, batch_size):
    loss = lambda w, b, X, y: measure(X @ w + b, y)
    start, data = far_from_zero(60)
    assert tg.fit(loss, start, data, batch_size, seed=0).loss < 1.02 * tg.minimize(loss, start, data).loss


def test_standard_errors_are_refused_far_from_the_minimum():
    start, data = far_from_zero(200)
    best = tg.minimize(mse, start, data).stderr(200)["b"]
    assert tg.fit(mse, start, data, seed=0).stderr(200)["b"] == pytest.approx(best, rel=0.01)
    x = np.linspace(-1, 1, 200)[:, None]
    short = tg.fit(
        mse, {"w": np.zeros(1), "b": 0}, {"X": x, "y": 3 * x[:, 0] + np.cos(40 * x[:, 0])}, epochs=3, lr=0.1, seed=0
    )
    with pytest.raises(ValueError, match="more epochs"):
        short.stderr(200)


def test_an_error_says_when_the_validation_data_is_at_fault():
    start, data = far_from_zero(60)
    for validation in 0.2, {**data, "y": data["y"] * np.nan}:
        with pytest.raises((TypeError, ValueError), match="`validation`"):
            tg.fit(mse, start, data, validation=validation)


@pytest.mark.parametrize("middle", [2, 4, 6])
def test_a_curve_far_below_its_data_is_not_driven_onto_a_plateau(middle):
    t = np.linspace(0, 10, 400)
    loss = lambda a, m, s, t, y: tg.mse(a * tg.sigmoid((t - m) * s), y)
    result = tg.fit(loss, {"a": 1, "m": middle, "s": 1}, {"t": t, "y": 500 / (1 + np.exp(6 - t))}, seed=0)
    assert result.x == pytest.approx({"a": 500, "m": 6, "s": 1}, rel=0.01)
