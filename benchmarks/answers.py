"""From the call of `minimize` to its answer, beside the fastest of SciPy's solvers that reaches the same loss.

Each contender has a fresh process. Imports are not timed, and compiling is. `python -m benchmarks.answers small loops`
runs only those groups.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.answer_tasks import HEAVY, HELD_BACK, LOOPS, REFITTED, SMALL, Task
from benchmarks.harness import duration, isolated, table

OURS = "tinygrad_gd"
SAME_LOSS = 1e-6
REFITS = 200
LATER_CALLS = 5
MOST_FOR_DIFFERENCES, MOST_FOR_BFGS = 40, 400
"""With more parameters these take many times as long as the other peers, so they are not run."""
TIGHTER = {"BFGS": {"gtol": 1e-7}, "L-BFGS-B": {"ftol": 1e-11, "gtol": 1e-8}}
"""For a peer whose default settings stop short of the loss."""

GROUPS: dict[str, dict[str, Any]] = {"small": SMALL, "heavy": HEAVY, "loops": LOOPS}
MAKERS = {name: make for group in (*GROUPS.values(), *HELD_BACK.values()) for name, make in group.items()}

Solver = Callable[[dict[str, Any]], float]
"""From data to the least loss."""


class Peer(NamedTuple):
    method: str
    gradient: str
    tight: bool = False

    def __str__(self) -> str:
        return f"{self.method}, {self.gradient}" + (", tighter" if self.tight else "")


def numpy_for(contender: Any) -> Any:
    """Import all that a contender needs, and give the module in which its loss is written."""
    warnings.simplefilter("ignore")
    if contender == OURS:
        import tinygrad_gd  # noqa: F401

        return np
    import scipy.optimize  # noqa: F401

    if contender.gradient == "autograd":
        import autograd.numpy

        return autograd.numpy
    if contender.gradient == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.numpy.zeros(1).block_until_ready()
        return jax.numpy
    return np


def flattened(function: Any, start: Any) -> tuple[Callable[..., Any], Any]:
    """`function` of one vector, as SciPy wants it, and the start as such a vector."""
    if not isinstance(start, dict):
        if start.ndim == 1:
            return function, start
        return lambda vector, **data: function(vector.reshape(start.shape), **data), start.ravel()
    ends = np.cumsum([np.size(each) for each in start.values()]).tolist()
    parts = [
        (name, np.shape(each), end - np.size(each), end) for (name, each), end in zip(start.items(), ends, strict=True)
    ]

    def of_vector(vector: Any, **data: Any) -> Any:
        named = {
            name: vector[first:end].reshape(shape) if shape else vector[first] for name, shape, first, end in parts
        }
        return function(**named, **data)

    return of_vector, np.concatenate([np.ravel(each) for each in start.values()])


def peer_solver(peer: Peer, task: Task) -> Solver:
    """JAX compiles once for all the data that the solver is given."""
    import scipy.optimize

    loss, start = flattened(task.loss, task.start)
    if peer.method == "least_squares":
        residuals = flattened(task.residuals, task.start)[0]
        return lambda data: 2 * scipy.optimize.least_squares(residuals, start, kwargs=data).cost
    if peer.gradient == "autograd":
        import autograd

        loss = autograd.value_and_grad(loss)
    if peer.gradient == "jax.jit":
        import jax

        compiled = jax.jit(jax.value_and_grad(loss))
        loss = lambda vector, **data: tuple(map(np.asarray, compiled(vector, **data)))

    def solve(data: dict[str, Any]) -> float:
        if peer.gradient == "jax.jit":
            data = jax.device_put(data)
        options, exact = TIGHTER[peer.method] if peer.tight else {}, peer.gradient != "differences"
        return float(scipy.optimize.minimize(partial(loss, **data), start, (), peer.method, exact, options=options).fun)

    return solve


def our_solver(task: Task, by_closure: bool) -> Solver:
    from tinygrad_gd import minimize

    def solve(data: dict[str, Any]) -> float:
        if by_closure:
            result = minimize(lambda *args, **named: task.loss(*args, **named, **data), task.start)
        else:
            result = minimize(task.loss, task.start, data)
        return result.loss if result.success else np.inf

    return solve


def solver(contender: Any, task: Task, by_closure: bool = False) -> Solver:
    return our_solver(task, by_closure) if contender == OURS else peer_solver(contender, task)


class Timing(NamedTuple):
    first: float
    """Seconds for the first call in a process."""
    later: float
    """The median for the same problem, written out afresh, later in that process."""
    losses: Any


def solved(contender: Any, name: str) -> Timing:
    xp, seconds = numpy_for(contender), list[float]()
    while len(seconds) < 2 or (len(seconds) <= LATER_CALLS and sum(seconds) < 1):
        task = MAKERS[name](xp, np.random.default_rng(0))
        began = time.perf_counter()
        loss = solver(contender, task)(task.data or {})
        seconds.append(time.perf_counter() - began)
    return Timing(seconds[0], statistics.median(seconds[1:]), np.array([loss]))


def refitted(contender: Any, name: str, by_closure: bool = False) -> Timing:
    rng = np.random.default_rng(0)
    task = REFITTED[name](numpy_for(contender), rng)  # type: ignore[operator]
    rows = len(task.data["y"])
    samples = [
        {key: column[picked] for key, column in task.data.items()} for picked in rng.choice(rows, (REFITS, rows))
    ]
    began = time.perf_counter()
    losses = list(map(solver(contender, task, by_closure), samples))
    seconds = time.perf_counter() - began
    return Timing(seconds, seconds, np.array(losses))


def peers(task: Task, group: str) -> list[Peer]:
    size = flattened(task.loss, task.start)[1].size
    methods = ["BFGS", "L-BFGS-B"] if size <= MOST_FOR_BFGS else ["L-BFGS-B"]
    gradients = ["differences", "autograd"] if size <= MOST_FOR_DIFFERENCES else ["autograd"]
    if group != "loops":  # which JAX unrolls, and takes many seconds to compile
        gradients.append("jax.jit")
    found = [Peer(method, gradient) for method in methods for gradient in gradients]
    return [*found, Peer("least_squares", "differences")] if group == "heavy" and task.residuals else found


def arrivals(run: Callable[[Any], Timing], entrants: list[Peer], ours: Timing) -> dict[Peer, Timing]:
    """The peers that reach our loss. None may get clearly below it."""
    found, slack = {}, SAME_LOSS * np.abs(ours.losses)
    for peer in entrants:
        timing = run(peer)
        if not (timing.losses <= ours.losses + slack).all() and peer.method in TIGHTER:
            peer = peer._replace(tight=True)
            timing = run(peer)
        assert np.isfinite(ours.losses).all() and not (timing.losses < ours.losses - slack).any(), (peer, timing, ours)
        if (timing.losses <= ours.losses + slack).all():
            found[peer] = timing
    return found


Results = dict[str, tuple[Timing, dict[Peer, Timing]]]


def fastest(others: dict[Peer, Timing], call: str) -> tuple[float, Peer]:
    return min((getattr(timing, call), peer) for peer, timing in others.items())


def summary(results: Results, call: str) -> str:
    ratios = [fastest(others, call)[0] / getattr(ours, call) for ours, others in results.values()]
    return f"{statistics.geometric_mean(ratios):.2f}×; {min(ratios):.2f}×"


def report(title: str, results: Results) -> None:
    """A bootstrap is timed once, as a whole, and so has one ratio."""
    is_repeated = any(ours.first != ours.later for ours, _ in results.values())
    rows, calls = [], ["First call", "A later call"] if is_repeated else ["Ratio"]
    for name, (ours, others) in results.items():
        (first, peer), (later, _) = fastest(others, "first"), fastest(others, "later")
        speeds = f"{first / ours.first:.2f}×", f"{later / ours.later:.2f}×"
        rows.append([name, duration(ours.first), duration(first), peer, *speeds[: len(calls)]])
    table(title, ["Problem", "Ours", "Fastest peer", "Which", *calls], rows)


def single_fits(group: str) -> Results:
    results = {}
    for name, make in (GROUPS[group] | HELD_BACK[group]).items():
        run = partial(isolated, partial(solved, name=name))
        ours, label = run(OURS), f"{name} \\*" if name in HELD_BACK[group] else name
        results[label] = ours, arrivals(run, peers(make(np, np.random.default_rng(0)), group), ours)
    return results


def bootstrap() -> Results:
    results = {}
    for name, make in REFITTED.items():
        run = partial(isolated, partial(refitted, name=name))
        ours = run(OURS)
        others = arrivals(run, peers(make(np, np.random.default_rng(0)), "small"), ours)  # type: ignore[operator]
        results[f"{name}, by `data=`"] = ours, others
        results[f"{name}, by closure"] = isolated(refitted, OURS, name, True), others
    return results


def main(groups: Any = (*GROUPS, "bootstrap")) -> None:
    rows = []
    for group in groups:
        results = bootstrap() if group == "bootstrap" else single_fits(group)
        report(group.capitalize(), results)
        rows.append([group, len(results), summary(results, "first"), summary(results, "later")])
    table("Geometric mean; worst", ["Work", "Problems", "First call", "A later call"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or (*GROUPS, "bootstrap"))
