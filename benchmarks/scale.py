"""`fit` on a file several times larger than a cap on the heap, and `minimize` on one Dask worker against two."""

import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_gd as tg
from benchmarks.harness import duration, isolated, table

CAP, COLUMNS, ROWS = 2**28, 64, 2**21


def write(path: Path) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(ROWS // 2**14):
            rows = rng.normal(size=(2**14, COLUMNS))
            rows[:, -1] += rows[:, :-1].sum(1)  # so the best loss is 1
            rows.tofile(file)


def fit_under_cap(path: Path) -> tuple[float, float]:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    rows = np.memmap(path, float, "r", shape=(ROWS, COLUMNS))
    data, began = {"X": rows[:, :-1], "y": rows[:, -1]}, time.perf_counter()
    # LLVM alone would take most of the cap.
    result = tg.fit(lambda w, X, y: tg.mse(X @ w, y), np.zeros(COLUMNS - 1), data, 256, 1, seed=0, backend="numpy")
    return time.perf_counter() - began, result.loss


def minimize_on(workers: int) -> tuple[float, float]:
    import dask.array
    from distributed import Client, LocalCluster, wait

    def loss(w: Any, X: Any, y: Any) -> Any:
        return np.mean(np.logaddexp(0, -y * (X @ w)))

    options: Any = {"host": "127.0.0.1", "n_workers": workers, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        rng = dask.array.random.default_rng(0)
        X = rng.normal(size=(1_000_000, 10), chunks=(250_000, 10)).persist()
        y = np.sign(X.sum(1) + 3 * rng.normal(size=1_000_000, chunks=250_000)).persist()
        wait([X, y])
        began = time.perf_counter()
        result = tg.minimize(loss, np.zeros(10), {"X": X, "y": y})
        return time.perf_counter() - began, result.loss


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "rows"))
        name = f"one epoch of a {path.stat().st_size >> 20} MB file, heap capped at {CAP >> 20} MB (best loss: 1)"
        results = {name: isolated(fit_under_cap, path)}
    for workers in (1, 2):
        results[f"logistic regression on 1,000,000 x 10, Dask workers: {workers}"] = isolated(minimize_on, workers)
    rows = [[name, duration(seconds), f"{loss:.10f}"] for name, (seconds, loss) in results.items()]
    table("Data beyond memory", ["Job", "Time", "Loss"], rows)


if __name__ == "__main__":
    main()
