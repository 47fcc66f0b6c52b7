"""Data in a file, from a function, in Dask chunks and on a cluster."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_gd as tg

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3)) * [1, 10, 100]
Y = X @ [2.0, -1.0, 0.5] + RNG.normal(size=500)
START = np.zeros(3)
mse = lambda w, X, y: np.mean((X @ w - y) ** 2)


def ridge(penalty):
    return np.linalg.solve(X.T @ X + penalty * np.eye(3), X.T @ Y)


def on_disk(path, rows):
    table = np.memmap(path, float, "w+", shape=(rows, 32))
    table[:] = np.random.default_rng(0).normal(size=table.shape)
    table[:, -1] += table[:, 0]
    table[:] = table[np.argsort(table[:, -1])]
    return {"X": table[:, :3], "y": table[:, -1], "rest": table[:, 3:-1]}


def test_a_sorted_file_is_fitted_in_memory_that_does_not_grow(tmp_path):
    peaks = []
    for rows in (60_000, 240_000):
        data = on_disk(tmp_path / str(rows), rows)
        tracemalloc.start()
        result = tg.fit(lambda w, X, y, rest: mse(w, X, y), START, data, 1000, 2, lr=0.02, seed=0, backend="numpy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result.x == pytest.approx([1, 0, 0], abs=0.2) and result.iterations == rows / 500
        assert result.loss == pytest.approx(mse(result.x, data["X"], data["y"]))
    assert peaks[1] < min(1.3 * peaks[0], data["rest"].nbytes / 2)


def test_a_missing_cell_deep_in_a_file_is_named(tmp_path):
    data = on_disk(tmp_path / "table", 40_000)
    data["y"][33_333] = np.nan
    with pytest.raises(ValueError, match=r"'y'.*row 33333"):
        tg.fit(lambda w, X, y, rest: mse(w, X, y), START, data)


def test_a_function_of_batches():
    batches = lambda: ({"X": X[k : k + 64], "y": Y[k : k + 64]} for k in range(0, 500, 64))
    w = START
    for batch in [*batches()] * 3:
        w = w - 2e-5 * 2 * batch["X"].T @ (batch["X"] @ w - batch["y"]) / len(batch["y"])
    result = tg.fit(mse, START, batches, epochs=3, lr=2e-5)
    assert result.x == pytest.approx(w) and result.loss == pytest.approx(mse(w, X, Y))
    assert tg.fit(mse, START, batches, seed=0).x == pytest.approx(ridge(0), abs=0.01)
    used_up = batches()
    with pytest.raises(ValueError, match="start again"):
        tg.fit(mse, START, lambda: used_up)


@pytest.fixture
def chunked():
    array = pytest.importorskip("dask.array")
    return {"X": array.from_array(X, ((300, 1, 0, 199), 2)), "y": array.from_array(Y, 77)}


@pytest.mark.parametrize("reduce, penalty", [(np.sum, 50), (np.mean, 50 * 500)])
def test_uneven_chunks_count_the_penalty_once(chunked, reduce, penalty):
    loss = lambda w, X, y, weight: reduce((X @ w - y) ** 2) + weight * w @ w
    result = tg.minimize(loss, START, {**chunked, "weight": 50})
    assert result.success and result.x == pytest.approx(ridge(penalty), rel=1e-9)
    assert result.loss == pytest.approx(loss(result.x, X, Y, 50))


@pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")
def test_rates_and_batches_on_chunks(chunked):
    run = lambda data: tg.minimize(mse, START, data, lr=1e-5, max_iters=5).history.x
    assert run({**chunked, "y": Y}) == pytest.approx(run({"X": X, "y": Y}))
    result = tg.fit(mse, START, chunked, epochs=20, seed=0)
    assert result.iterations == 20 * 16 and result.x == pytest.approx(ridge(0), abs=0.05)


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, X, y: tg.rmse(X @ w, y),
        lambda w, X, y: np.median(abs(X @ w - y)),
        lambda w, X, y: np.sum(y**2) + np.max(X @ w),
        lambda w, X, y: np.mean((X @ w - y)[y > 0] ** 2),
    ],
)
@pytest.mark.parametrize("solve", [tg.minimize, tg.fit])
def test_a_loss_that_does_not_add_up_is_refused(chunked, loss, solve):
    with pytest.raises(ValueError, match="sum or a mean over rows"):
        solve(loss, START, chunked)


def test_losing_a_worker_changes_nothing(chunked):
    distributed = pytest.importorskip("distributed")
    loss = lambda w, X, y: np.mean((X @ w - y) ** 2)
    options = {"host": "127.0.0.1", "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        data = {name: array.persist() for name, array in chunked.items()}
        unbroken, before = tg.minimize(loss, START, data, method="lbfgs"), set(client.nthreads())

        def kill_one(now):
            if now.iterations == 2:
                client.sync(cluster.workers[0].kill)

        broken = tg.minimize(loss, START, data, method="lbfgs", callback=kill_one)
        assert broken.iterations > 2 and before - set(client.nthreads())
    assert list(broken.x) == list(unbroken.x) == pytest.approx(ridge(0))
