"""Compiled calls, loops and whole processes, beside JAX, PyTorch, autograd and scikit-learn."""

import statistics
import subprocess
import sys
import time
import timeit
from functools import partial
from typing import Any

import numpy as np

from .contenders import CONTENDERS, compare, jax_in_float64
from .harness import duration, isolated, table
from .workloads import HELD_BACK_LARGE, HELD_BACK_SMALL, LARGE, LOOPS, MORE_LARGE, MORE_SMALL, SMALL, WORKLOADS
from .workloads import table as regression

HELD_BACK = HELD_BACK_SMALL | HELD_BACK_LARGE

Ratios = dict[str, float]


def _summary(title: str, ratios: Ratios) -> list[str]:
    held_back = [ratios[name] for name in ratios if name in HELD_BACK]
    means = [statistics.geometric_mean(each) for each in (ratios.values(), held_back)]
    return [title, *(f"{ratio:.2f}×" for ratio in (*means, min(ratios.values())))]


def _label(name: str) -> str:
    return f"{name} \\*" if name in HELD_BACK else name


def calls(title: str, workloads: dict[str, Any], peers: list[str]) -> tuple[Ratios, Ratios]:
    """The ratios of later calls, and of the first."""
    rows, ratios, firsts = [], Ratios(), Ratios()
    for name in workloads:
        timings = compare(["numpy", "native", *peers], name)
        ours, jax = timings["native"], timings["jax.jit"]
        ratios[name] = min(timings[peer].seconds for peer in peers) / ours.seconds
        firsts[name] = jax.first_call / ours.first_call
        later = [duration(timing.seconds) for timing in timings.values()]
        first = f"{duration(ours.first_call)} / {duration(jax.first_call)}"
        rows.append([_label(name), *later, f"{ratios[name]:.1f}×", first])
    table(title, ["Work", "numpy", "native", *peers, "Ratio", "First call: native / jax.jit"], rows)
    return ratios, firsts


def recordings() -> None:
    rows = []
    for name in SMALL | MORE_SMALL | HELD_BACK_SMALL | LOOPS:
        rows.append([name, *isolated(recording_price, name)])
    _, first, again = zip(*rows, strict=True)
    summary = [[title, *(f"{each(prices):.1f}" for prices in (first, again))] for title, each in _SUMMARIES.items()]
    table(f"Recording, in eager gradients, over {len(rows)} losses", ["", "A new loss", "The same code again"], summary)


_SUMMARIES: dict[str, Any] = {"geometric mean": statistics.geometric_mean, "most": max}


def recording_price(name: str) -> tuple[float, float]:
    """What the call that `auto` records takes beyond a plain one: the least of several tries."""
    import tinygrad_gd as tg
    from tinygrad_gd.compiler.source import bytecode

    plain = CONTENDERS["value_and_grad"](WORKLOADS[name]())

    def seconds(call: Any, prepare: Any = tuple) -> float:
        return min(timeit.repeat(call, prepare, number=1, repeat=15))

    def record() -> None:
        tg.jit(plain.func)._in_python(plain.args, {}, at_once=True)

    eager = seconds(plain)
    return seconds(record, bytecode.cache_clear) / eager - 1, seconds(record) / eager - 1


def _steady(run: Any, steps: int) -> tuple[float, Any]:
    """Seconds a step, from the difference between a long and a short run, so that compiling cancels out."""
    run(10)

    def timed(count: int) -> float:
        began = time.perf_counter()
        run(count)
        return time.perf_counter() - began

    short = min(timed(10) for _ in range(2))
    while (long := timed(steps)) < short + 0.5 and steps < 10**9:
        steps *= 4
    return (min(long, timed(steps)) - short) / (steps - 10), run(100)


def descent_step(contender: str, name: str) -> tuple[float, Any]:
    work = WORKLOADS[name]()
    rate = 1e-9 / (len(work.data[0]) if work.data else 1)  # so small that no workload diverges or arrives
    if contender == "JAX":
        jax = jax_in_float64()
        gradient, data = jax.grad(lambda p, data: work.loss(jax.numpy, *p, *data)), jax.device_put(work.data)
        step = lambda data, _, p: tuple(x - rate * g for x, g in zip(p, gradient(p, data), strict=True))
        loop = jax.jit(lambda p, data, count: jax.lax.fori_loop(0, count, partial(step, data), p))
        return _steady(lambda count: np.hstack([*map(np.ravel, loop(work.parameters, data, count))]), 250)
    import warnings

    import tinygrad_gd as tg

    warnings.simplefilter("ignore", tg.ConvergenceWarning)
    formula, data = work.loss, [*map(tg.constant, work.data)]
    run = partial(tg.minimize, lambda p: formula(np, *p, *data), work.parameters, lr=rate, tol=0, backend=contender)
    return _steady(lambda count: np.hstack([*map(np.ravel, run(max_iters=count, progress=False).x)]), 250)


def stochastic_row(contender: str) -> tuple[float, Any]:
    X, y = regression(100_000, 20)
    if contender == "scikit-learn":
        from sklearn.linear_model import SGDRegressor

        # Its loss is half the squared error, so it gets twice the rate.
        model = partial(SGDRegressor, penalty=None, learning_rate="constant", eta0=2e-4, tol=None, random_state=0)
        run = lambda epochs: model(max_iter=epochs).fit(X, y).coef_
    else:
        import tinygrad_gd as tg

        loss, start = lambda w, b, X, y: np.mean((X @ w + b - y) ** 2), {"w": np.zeros(20), "b": 0}
        fit = partial(tg.fit, loss, start, {"X": X, "y": y}, batch_size=1, lr=1e-4, seed=0, progress=False)
        run = lambda epochs: fit(epochs=epochs, backend=contender).x["w"]
    seconds, weights = _steady(run, 60)
    return seconds / len(y), weights


_SETUP = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(32_000, 20))
y = np.sign(X @ rng.normal(size=20) + rng.normal(size=32_000))
loss = lambda w, b, X, y: xp.mean(xp.log1p(xp.exp(-y * (X @ w + b))))
batches = (rows for _ in range(150) for rows in rng.permutation(32_000).reshape(-1, 32))
w, b = np.zeros(20), np.float64(0)
"""
_REPORT = "\nprint(np.mean(np.logaddexp(0, -y * (X @ np.asarray(w) + float(b)))))"
MINI_BATCH_PROGRAMS = {
    "tinygrad_gd": """
import tinygrad_gd as tg
xp = np
w, b = tg.fit(loss, {"w": w, "b": b}, {"X": X, "y": y}, batch_size=32, epochs=150, lr=0.1, seed=0).x.values()""",
    "autograd": """
import autograd, autograd.numpy as xp
gradient = autograd.grad(loss, (0, 1))
for rows in batches:
    dw, db = gradient(w, b, X[rows], y[rows])
    w, b = w - 0.1 * dw, b - 0.1 * db""",
    "PyTorch": """
import torch as xp
w, b, A, t = xp.tensor(w, requires_grad=True), xp.tensor(b, requires_grad=True), xp.tensor(X), xp.tensor(y)
for rows in map(xp.from_numpy, batches):
    dw, db = xp.autograd.grad(loss(w, b, A[rows], t[rows]), (w, b))
    with xp.no_grad():
        w -= 0.1 * dw
        b -= 0.1 * db
w, b = w.detach(), b.detach()""",
    "JAX, a jitted step": """
import jax, jax.numpy as xp
jax.config.update("jax_enable_x64", True)
@jax.jit
def step(w, b, X, y):
    dw, db = jax.grad(loss, (0, 1))(w, b, X, y)
    return w - 0.1 * dw, b - 0.1 * db
for rows in batches:
    w, b = step(w, b, X[rows], y[rows])""",
    "JAX, `lax.scan`": """
import jax, jax.numpy as xp
jax.config.update("jax_enable_x64", True)
@jax.jit
def run(p, X, y, batches):
    def step(p, rows):
        dw, db = jax.grad(loss, (0, 1))(*p, X[rows], y[rows])
        return (p[0] - 0.1 * dw, p[1] - 0.1 * db), None
    return jax.lax.scan(step, p, batches)[0]
w, b = run((w, b), X, y, np.array(list(batches)))""",
}
PARABOLA_PROGRAMS = {
    "`import numpy`": "import numpy",
    "tinygrad_gd": "import tinygrad_gd as tg; tg.minimize(lambda x: (x + 8) ** 2, -3, lr=0.01)",
}


def _process(code: str) -> tuple[float, str]:
    began = time.perf_counter()
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - began, printed


def loops() -> Ratios:
    rows, ratios = [], Ratios()
    for name in SMALL | LARGE | HELD_BACK:
        (ours, got), (theirs, want) = (isolated(descent_step, contender, name) for contender in ("native", "JAX"))
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-14)
        ratios[name] = theirs / ours
        rows.append([_label(name), duration(ours), duration(theirs), f"{ratios[name]:.1f}×"])
    table("A step of `minimize` with a rate", ["Work", "native", "JAX's `fori_loop`", "Ratio"], rows)

    (ours, got), (theirs, want) = (isolated(stochastic_row, contender) for contender in ("native", "scikit-learn"))
    np.testing.assert_allclose(got, want, atol=0.1)  # the shuffles differ
    row = ["MSE, 100,000×20", duration(ours), duration(theirs), f"{theirs / ours:.1f}×"]
    table("A row of `fit` with `batch_size=1`", ["Work", "native", "`SGDRegressor`", "Ratio"], [row])
    return ratios


def processes() -> None:
    runs = {
        name: min(_process(_SETUP + code + _REPORT) for _ in range(2)) for name, code in MINI_BATCH_PROGRAMS.items()
    }
    ours, loss = runs["tinygrad_gd"]
    np.testing.assert_allclose([float(printed) for _, printed in runs.values()], float(loss), rtol=0.02)
    rows = [[name, duration(seconds), f"{seconds / ours:.1f}×"] for name, (seconds, _) in runs.items()]
    table("A whole process: 150,000 mini-batch steps of logistic loss", ["Program", "Time", "Over ours"], rows)

    rounds = [[_process(code)[0] for code in PARABOLA_PROGRAMS.values()] for _ in range(31)]
    times = dict(zip(PARABOLA_PROGRAMS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    rows = [[name, duration(seconds), f"{seconds / times['`import numpy`']:.2f}×"] for name, seconds in times.items()]
    table("A whole process: the minimum of (x + 8)²", ["Program", "Time", "Over `import numpy`"], rows)


def main() -> None:
    small, first = calls("A compiled call, small", SMALL | MORE_SMALL | HELD_BACK_SMALL, ["jax.jit"])
    large, more = calls("A compiled call, large", LARGE | MORE_LARGE | HELD_BACK_LARGE, ["jax.jit", "torch.compile"])
    rows = [
        _summary("the first call, with importing llvmlite, beside `jax.jit`'s first", first | more),
        _summary("a small call, beside `jax.jit`", small),
        _summary("a large call, beside the faster of `jax.jit` and `torch.compile`", large),
        _summary("a step with a rate, beside `fori_loop`", loops()),
    ]
    table("Native code", ["Work", "Geometric mean", "Held back alone", "Worst"], rows)
    recordings()
    processes()


if __name__ == "__main__":
    main()
