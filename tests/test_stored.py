"""Pickles: those of today, and those of format 1, which commit 3217d4d wrote into data/."""

import copy
import math
import pickle
import pickletools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored_rules import cube, cube_slope
from stored_runs import DATA, RUNS, START, T, corner, line, optimizers, stepped

import tinygrad_gd as tg
from tinygrad_gd import stored


def old(name):
    return pickle.loads((Path(__file__).parent / "data" / f"{name}-1.pickle").read_bytes())


def values():
    """What `values-1.pickle` holds: lent data, index arrays, an assignment, a forgotten array, a primitive."""
    w, b, X = tg.Value([1.0, 2.0], name="w"), tg.Value(0.5), tg.constant([[1, 2]])
    X.name = "X"
    assert list(w.data) == [1, 2]
    hidden = np.tanh(w[[0, 1, 1]] * b)
    filled = np.zeros_like(hidden)
    filled[1:] = hidden[:2]
    loss = np.sum(np.broadcast_to(filled, (3000, 3)) + 1) / 3000 + np.concatenate([w, w]).max()
    loss.backward()
    return {"w": w, "b": b, "hidden": hidden, "loss": loss, "X": X, "cubed": tg.primitive(cube, cube_slope)(b)}


@pytest.mark.parametrize(
    "load",
    [lambda: old("values"), lambda: pickle.loads(pickle.dumps(values())), lambda: copy.deepcopy(values())],
    ids=["format 1", "today's", "deep copy"],
)
def test_values_open_whole(load):
    w, b, hidden, loss, X, cubed = load().values()
    slopes = np.array([0, 1]) + 0.5 / np.cosh([0.5, 1]) ** 2
    assert (w.name, X.name, X.dtype, X.grad, list(hidden.grad)) == ("w", "X", int, None, pytest.approx([1, 1, 0]))
    assert loss.item() == pytest.approx(5 + np.tanh([0.5, 1]).sum()) and w.grad == pytest.approx(slopes)
    loss.backward()
    assert w.grad == pytest.approx(2 * slopes)
    w.data[0] += 1  # which spends the gradient
    loss.backward()
    assert w.grad == pytest.approx(slopes)
    b.grad = None
    cubed.backward()
    assert b.grad == 0.75 and "tanh(v2)" in str(tg.explain(loss))


def results():
    """What `results-1.pickle` holds."""
    with warnings.catch_warnings(action="ignore", category=tg.ConvergenceWarning):
        found = {name: run(2) for name, run in RUNS.items()} | {"bfgs": RUNS["default"](20)}
        history = RUNS["momentum"](2).history
    return found | {"converged": RUNS["newton"](99), "history": history, "optimizers": optimizers()}


def by_label(p, t, y):
    return math.fsum((p["w"] * t + p["b"] + p["c"] - y) ** 2)


def bounded():
    start = pd.Series({"w": 0.0, "b": 0.0, "c": 0.0})
    return tg.minimize(by_label, start, pd.DataFrame(DATA), bounds={"w": (None, 1.5)}, fixed=["c"])


@pytest.fixture(scope="module", params=["format 1", "today's"])
def opened(request):
    return old("results") if request.param == "format 1" else pickle.loads(pickle.dumps(results()))


@pytest.mark.parametrize("name", [*RUNS, "bfgs"])
def test_a_stored_run_goes_on(opened, name):
    before, run = opened[name], RUNS.get(name, RUNS["default"])
    assert before.status in repr(before) and (before.derivatives, before.at_bounds) == ("backprop", [])
    after = run(500, resume=before)
    assert after.success and list(after.history.loss[:3]) == list(before.history.loss[:3])
    assert after.history.x[0]["b"] == 0 and after.loss == pytest.approx(run(500).loss, rel=0.01)
    if after.lr is not None:  # whose steps leave nothing to choose
        assert after.history.loss == pytest.approx(run(500).history.loss, rel=1e-9)


def test_a_stored_result_keeps_its_loss_and_data_if_they_pickle(opened):
    assert opened["default"].loss_at(START) == corner(**START, **DATA)
    assert opened["lbfgs"].loss_at(START) == -line(**START, **DATA)
    errors = np.sqrt(np.polyfit(T, DATA["y"], 1, cov=True)[1].diagonal())
    assert np.hstack([*opened["converged"].stderr().values()]) == pytest.approx(errors)
    with pytest.raises(ValueError, match="pickled without its loss"):
        opened["gd"].loss_at(START)


def test_a_stored_history(opened):
    history = opened["history"]
    assert [line(**x, **DATA) for x in history.x] == pytest.approx(history.loss) and len(history) == 3


def test_stored_optimizers_take_their_next_steps(opened):
    assert list(map(stepped, opened["optimizers"])) == list(map(stepped, optimizers()))


def test_labels_bounds_and_differences_are_stored():
    result = pickle.loads(pickle.dumps(bounded()))
    assert (result.derivatives, result.at_bounds, result.x["w"]) == ("differences", ["x['w']"], 1.5)
    spread = np.std(DATA["y"] - 1.5 * T, ddof=1)
    assert list(result.stderr(observations=12)) == pytest.approx([np.nan, spread / 12**0.5, 0], nan_ok=True)


def test_a_pickle_names_no_private_class():
    both = values(), tg.mse(tg.Value(pd.Series([1.0, 2.0])), [0, 0]), results(), bounded()
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(both)) if isinstance(word, str)}
    assert {word for word in words if word.startswith("tinygrad_gd")} == {"tinygrad_gd.stored"}


def test_labels_are_stored():
    column = pickle.loads(pickle.dumps(tg.Value(pd.Series([1.0, 3.0], ["a", "b"]))))
    assert (column["b"].item(), column.var().item()) == (3, 2)


def test_a_later_format_is_refused(monkeypatch):
    text = pickle.dumps(tg.Value(1.0))
    monkeypatch.setattr(stored, "VERSION", 1)
    with pytest.raises(ValueError, match="upgrade"):
        pickle.loads(text)
