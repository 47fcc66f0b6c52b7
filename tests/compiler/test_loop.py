"""The compiled loop of `minimize` and `fit` takes the steps of the eager one."""

import functools
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as tg
from tinygrad_gd.compiler.scan import Scan, _Loop

_rng = np.random.default_rng(0)
TABLE, COLUMN = tg.constant(_rng.normal(size=(101, 5))), _rng.normal(size=101)


@pytest.mark.parametrize("options", [{"lr": 0.01}, {"lr": 0.01, "method": "adam"}, {}])
@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")
def test_the_compiled_loop_follows_the_eager_one(compiler, options, batch_size):
    loss = lambda w, b, X, y: np.mean(np.logaddexp(0, -y * (X @ w + b)))
    data = {"X": TABLE[:101], "y": np.sign(COLUMN[:101])}
    eager, compiled = (
        tg.fit(
            loss, {"w": np.zeros(5), "b": 0}, data, batch_size=batch_size, epochs=3, seed=0, backend=backend, **options
        )
        for backend in ("eager", compiler)
    )
    np.testing.assert_allclose(compiled.x["w"], eager.x["w"], rtol=0 if compiler == "numpy" else 1e-9)
    np.testing.assert_allclose(compiled.history.loss, eager.history.loss, rtol=1e-9)


def test_the_compiled_loop_keeps_the_exact_digits(compiler):
    result = tg.minimize(lambda x: (x + 8) ** 2, -3, lr=0.01, tol=1e-6, backend=compiler)
    assert (result.iterations, result.x) == (571, -7.999951128099857)


def test_a_resumed_run_has_the_digits_of_an_unbroken_one(compiler):
    loss, data = lambda w, X, y: np.mean(np.logaddexp(0, -y * (X @ w))), {"X": TABLE[:96], "y": COLUMN[:96]}
    run = functools.partial(tg.fit, loss, {"w": np.zeros(5)}, data, lr=0.1, method="adam", seed=0, backend=compiler)
    assert list(run(epochs=9, resume=run(epochs=4)).x["w"]) == list(run(epochs=9).x["w"])


def test_a_loop_sees_what_a_callback_changes(compiler):
    target = np.array([1.0])
    options = {"lr": 0.5, "tol": 0, "max_iters": 6, "callback": lambda now: target.fill(now.iterations // 3 * 5)}
    with pytest.warns(tg.ConvergenceWarning):
        result = tg.minimize(lambda x: (x - target[0]) ** 2, 0, backend=compiler, **options)
    with pytest.warns(tg.ConvergenceWarning):
        target.fill(1)
        assert list(result.history.x) == list(
            tg.minimize(lambda x: (x - target[0]) ** 2, 0, backend="eager", **options).history.x
        )


def scanned(change, backend, fixed=(), steps=4):
    """The state after some steps of `x = change(x, *fixed)`, and the Scan that took them."""
    step = lambda state, feed, fixed: ((change(state[0], *fixed),), (), False)
    scan, state = Scan(step, backend, change, {}), (np.ones(2),)
    while steps:
        state, _, taken, _ = scan(state, (), fixed, steps)
        steps -= taken
    return list(state[0]), scan


def test_a_step_whose_recording_differs_is_not_replayed():
    step = lambda state, feed, fixed: ((state[0] + (1 if type(state[0]) is np.ndarray else 2),), (), False)
    scan = Scan(step, "numpy", abs, {})
    state, _, taken, _ = scan((np.zeros(1),), (), (), 1)
    assert (state[0][0], taken, scan.gate.mode) == (1, 1, "retrace")
    assert "did not give" in scan.gate.reason


def test_data_with_labels_keeps_pandas_meaning():
    column = tg.constant(pd.Series([0.0, 2.0]))
    x, _ = scanned(lambda x, column: x + column.var(), "numpy", (column,))
    assert x == [9, 9]


@pytest.mark.parametrize("options", [{"lr": 0.01, "method": "adam"}, {}])
@pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")
def test_native_code_takes_every_step_of_a_fit(options):
    pytest.importorskip("llvmlite")
    by_python = mock.patch.object(_Loop, "_by_python", autospec=True, side_effect=_Loop._by_python)
    loss = lambda w, b, X, y: np.mean(np.logaddexp(0, -y * (X @ w + b)))
    data = {"X": TABLE, "y": np.sign(COLUMN)}
    natively = mock.patch.object(_Loop, "_natively", autospec=True, side_effect=_Loop._natively)
    with natively as spy, by_python as slowly:
        tg.fit(loss, {"w": np.zeros(5), "b": 0}, data, batch_size=32, epochs=3, seed=0, backend="native", **options)
    looks_at_a_sample = lambda loop: loop.states == 1
    assert spy.called and all(looks_at_a_sample(call.args[0]) for call in slowly.call_args_list)


@pytest.mark.parametrize("fault", ["raises", "is wrong"])
def test_a_faulty_native_loop_leaves_the_steps_to_numpy(monkeypatch, fault):
    pytest.importorskip("llvmlite")

    def faulty(*args):
        if fault == "raises":
            raise RuntimeError("no native code today")
        return lambda count, *arrays: count  # which leaves the state as it was

    monkeypatch.setattr("tinygrad_gd.compiler.native.whole_loop.native_loop", faulty)
    monkeypatch.setattr("tinygrad_gd.compiler.native.writer.NativeWriter", None)
    x, scan = scanned(lambda x: 2 * x, "native")
    assert (x, scan.gate.mode) == ([16, 16], "replay")


FRAME = pd.DataFrame({"group": list("abab"), "x": [1.0, 2, 3, 4], "y": [2.0, 6, 6, 12]})
GROUPS = pd.Categorical(FRAME.group)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("codes", [lambda: GROUPS.codes, lambda: (FRAME.group == "b").to_numpy(int)])
def test_categories_and_text_in_the_closure(codes, backend):
    x, y = FRAME.x.to_numpy(), FRAME.y.to_numpy()
    result = tg.minimize(lambda w: np.sum((w[codes()] * x - y) ** 2), np.zeros(2), lr=0.02, tol=1e-7, backend=backend)
    np.testing.assert_allclose(result.x, [2, 3], rtol=1e-6)
