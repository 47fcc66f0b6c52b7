"""`fit` with no rate, beside the optimum of a convex task and beside Adam at the best of four rates."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tinygrad_gd as tg
from benchmarks.fit_tasks import HELD_BACK, LATER, TASKS, Task
from benchmarks.harness import duration, table

RATES = 1e-4, 1e-3, 1e-2, 1e-1
TINY_RATE = 1e-15


class Score(NamedTuple):
    loss: float
    status: str
    seconds: float
    epochs: int


def score(task: Task, seed: int = 0, **options: Any) -> Score:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tg.ConvergenceWarning)
        began = time.process_time()
        result = tg.fit(task.loss, task.start, task.data, seed=seed, **options)
    return Score(result.loss, result.status, time.process_time() - began, result.epochs)


def optimum(task: Task) -> float:
    """The least loss of a linear model, by SciPy on whitened columns, which span the same predictions."""
    from scipy.optimize import minimize

    X, y = task.data["X"], task.data["y"]
    white = np.linalg.qr((X - X.mean(0)) / X.std(0))[0] * np.sqrt(len(X))
    shape = X.shape[1] + 1, *task.start["b"].shape
    flat = lambda p: task.loss(p.reshape(shape)[1:], p.reshape(shape)[0], white, y)
    options = {"ftol": 1e-12, "maxls": 100}
    found = minimize(tg.value_and_grad(flat), np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    return float(found.fun)


def report(title: str, tasks: dict[str, Callable[[Any], Task]]) -> None:
    rows, to_optimum, to_adam, times = [], [], [], []
    for name, make in tasks.items():
        task = make(np.random.default_rng(0))
        ours, adam = score(task), {rate: score(task, method="adam", lr=rate) for rate in RATES}
        rate = min(RATES, key=lambda rate: adam[rate].loss)
        whole_runs = [each for each in adam.values() if each.epochs == ours.epochs]  # one that overflows stops at once
        whole_runs = whole_runs or [score(task, method="adam", lr=TINY_RATE)]
        times.append(ours.seconds / statistics.median(each.seconds for each in whole_runs))
        if task.convex:
            to_optimum.append(ours.loss / optimum(task))
            ratio = f"{to_optimum[-1]:.3f} of the optimum"
        else:
            to_adam.append(ours.loss / adam[rate].loss)
            ratio = f"{to_adam[-1]:.3g} of Adam's"
        best = f"{adam[rate].loss:.4g} at {rate:g}"
        rows.append([name, f"{ours.loss:.4g}", ours.status, best, ratio, duration(ours.seconds), f"{times[-1]:.1f}"])
    table(title, ["Task", "`fit`", "Status", "Adam's best", "Loss", "Time", "Adam runs"], rows)
    print(f"\nConvex: at worst {max(to_optimum):.3f} of the optimum.")
    for what, ratios in ("Others, loss over Adam's best", to_adam), ("Time in Adam runs", times):
        middle = f"geometric mean {statistics.geometric_mean(ratios):.2g}, median {statistics.median(ratios):.2g}"
        print(f"{what}: {middle}, at worst {max(ratios):.3g}.")


def main() -> None:
    report("Fitting with no rate", TASKS)
    report("Fitting with no rate: the held-back tasks", HELD_BACK)
    report("Fitting with no rate: a second set of held-back tasks", LATER)
