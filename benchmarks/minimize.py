"""The gradient that is left at the answer, and many bounds, beside SciPy with default settings."""

import time
from typing import Any

import numpy as np

from benchmarks.harness import duration, isolated, table


def problems(xp: Any) -> dict[str, Any]:
    """Each loss, written for the NumPy-like module `xp`, with its start."""
    rng = np.random.default_rng(0)
    t = np.linspace(0, 5, 250)
    decay = 5 * np.exp(-1.3 * t) + 1 + 0.1 * rng.normal(size=250)
    X = rng.normal(size=(20_000, 20))
    signs = np.sign(X.sum(1) + 3 * rng.normal(size=20_000))
    weights = np.logspace(0, 4, 10_000)
    rosenbrock = lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    return {
        "Rosenbrock, 2 parameters": (rosenbrock, np.array([-1.2, 1])),
        "Rosenbrock, 100": (rosenbrock, np.zeros(100)),
        "decay curve, 3": (lambda p: xp.sum((p[0] * xp.exp(-p[1] * t) + p[2] - decay) ** 2), np.ones(3)),
        "logistic loss, 20,000 x 20": (lambda w: xp.mean(xp.logaddexp(0, -signs * xp.dot(X, w))), np.zeros(20)),
        "ill-conditioned quartic, 10,000": (lambda x: xp.sum(weights * (x - 1) ** 2 + (x - 1) ** 4), np.zeros(10_000)),
    }


def solve(contender: str, name: str) -> tuple[float, float]:
    """The seconds that a first solution takes, imports aside, and the largest element of the gradient there."""
    import autograd
    import autograd.numpy
    import scipy.optimize

    from tinygrad_gd import minimize

    loss, start = problems(np if contender == "ours" else autograd.numpy)[name]
    began = time.perf_counter()
    if contender == "ours":
        result: Any = minimize(loss, start)
    else:
        method = "BFGS" if start.size <= 100 else "L-BFGS-B"
        result = scipy.optimize.minimize(autograd.value_and_grad(loss), start, jac=True, method=method)
    seconds = time.perf_counter() - began
    return seconds, float(np.abs(autograd.grad(problems(autograd.numpy)[name][0])(result.x)).max())


def solve_bounded(contender: str) -> tuple[float, int]:
    """The seconds for least squares with 300 parameters that must not be negative, and how many end at exactly 0."""
    import autograd
    import autograd.numpy
    import scipy.optimize

    from tinygrad_gd import minimize

    rng, xp = np.random.default_rng(0), autograd.numpy if "autograd" in contender else np
    A, y, start, bounds = rng.normal(size=(900, 300)), rng.normal(size=900), np.ones(300), [(0, None)] * 300
    loss = lambda w: xp.sum((xp.dot(A, w) - y) ** 2)
    began = time.perf_counter()
    if contender == "tinygrad_gd":
        result: Any = minimize(loss, start, bounds=bounds)
    elif xp is np:
        result = scipy.optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds)
    else:
        result = scipy.optimize.minimize(
            autograd.value_and_grad(loss), start, jac=True, method="L-BFGS-B", bounds=bounds
        )
    return time.perf_counter() - began, int(np.sum(result.x == 0))


def main() -> None:
    rows = []
    for name in problems(np):
        (ours, our_slope), (theirs, their_slope) = (isolated(solve, each, name) for each in ("ours", "scipy"))
        rows.append([name, duration(ours), duration(theirs), f"{our_slope:.0e}", f"{their_slope:.0e}"])
    header = ["Problem", "tinygrad_gd", "SciPy with autograd", "Gradient left, ours", "Gradient left, SciPy's"]
    table("Digits at the answer", header, rows)
    contenders = ("tinygrad_gd", "SciPy's L-BFGS-B", "SciPy's L-BFGS-B with autograd")
    found = {name: isolated(solve_bounded, name) for name in contenders}
    rows = [[name, duration(seconds), zeros] for name, (seconds, zeros) in found.items()]
    table("300 bounds", ["Solver", "Time", "Parameters at 0"], rows)


if __name__ == "__main__":
    main()
