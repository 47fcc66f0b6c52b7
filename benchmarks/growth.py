"""Each feature at a usual size and at ten times that. Time should grow no faster than the job."""

import pickle
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import tinygrad_gd as tg

from .harness import duration, isolated, table
from .workloads import table as regression


def chain(n: int) -> Any:
    y = tg.Value(0.5)
    for _ in range(n):
        y = y * 0.5 + 1
    return y


def elements(x: Any) -> Any:
    return np.stack([x[i] * x[i - 1] for i in range(len(x))]).sum()


def filled(x: Any) -> Any:
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = out[i - 1] * 0.5 + x[i]
    return out.sum()


def bowl(x: Any) -> Any:
    return np.sum((x - 1) ** 2 + (x - 1) ** 4)


def regress(run: Callable[..., Any], rows: int, **options: Any) -> Any:
    X, y = regression(rows, 10)
    return run(lambda w, X, y: tg.mse(X @ w, y), {"w": np.zeros(10)}, {"X": X, "y": y}, **options)


def guarded(x: Any) -> Any:
    return sum(np.where(each > 0, np.sqrt(each), 0) for each in x)


JOBS: dict[str, tuple[int, Callable[[int], Any]]] = {
    "`backward`, steps of a chain": (20_000, lambda n: chain(n).backward()),
    "`grad`, elements indexed and stacked": (5_000, lambda n: tg.grad(elements)(np.ones(n))),
    "`grad`, elements assigned one by one": (2_000, lambda n: tg.grad(filled)(np.ones(n))),
    "`grad`, guarded square roots": (1_000, lambda n: tg.grad(guarded)(np.linspace(-1, 1, n))),
    "`grad`, parameters in a dict": (2_000, lambda n: tg.grad(lambda p: sum(p.values()))(dict.fromkeys(range(n), 1.0))),
    "`hessian`, parameters (100 times the entries)": (100, lambda n: tg.hessian(bowl)(np.zeros(n))),
    "`jit`, elements recorded": (500, lambda n: tg.jit(tg.grad(elements), "numpy")(np.ones(n))),
    "`pickle`, steps of a chain": (5_000, lambda n: pickle.loads(pickle.dumps(chain(n)))),
    "`minimize`, parameters": (20_000, lambda n: tg.minimize(bowl, np.linspace(-1, 0, n))),
    "`minimize`, rows": (50_000, lambda n: regress(tg.minimize, n)),
    "`fit` with a rate, rows": (20_000, lambda n: regress(tg.fit, n, lr=0.01, epochs=5, seed=0)),
    "`fit` with no rate, rows": (10_000, lambda n: regress(tg.fit, n, epochs=5, seed=0)),
    "`gradcheck`, parameters": (10_000, lambda n: tg.gradcheck(bowl, np.linspace(2, 3, n))),
    "`draw`, steps of a chain": (5_000, lambda n: tg.draw(chain(n)).source),
    "`explain`, elements indexed and stacked": (2_000, lambda n: str(tg.explain(elements, np.ones(n)))),
}


def measure(name: str) -> list[float]:
    warnings.simplefilter("ignore")
    size, job = JOBS[name]
    times = []
    for n in (size, size, 10 * size):  # the first run loads what it needs
        began = time.perf_counter()
        job(n)
        times.append(time.perf_counter() - began)
    return times[1:]


def main() -> None:
    rows = []
    for name, (size, _) in JOBS.items():
        usual, tenfold = isolated(measure, name)
        rows.append([name, f"{size:,}", duration(usual), duration(tenfold), f"{tenfold / usual:.0f}×"])
    table("Ten times the size", ["Job", "Size", "Time", "At ten times the size", "Growth"], rows)


if __name__ == "__main__":
    main()
