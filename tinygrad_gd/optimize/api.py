"""`minimize`, `maximize` and `fit`: check what was asked for, choose the method, run it and report."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from ..engine.errors import warn
from .curvature import FEW
from .data import Batches, Chunks, source
from .descent import descend, suggestion
from .objective import Layout, Objective, quietly
from .problem import Problem
from .result import ConvergenceWarning, Result
from .rules import RULES, USUAL_RATES, Rate, checked, checked_rate
from .run import Checkpoint, Ending, Progress, Run, Stop
from .search import search
from .start import check_start
from .stochastic import FixedRule, batch_suggestion, train
from .tuned import SelfTuned

Loss = Callable[..., Any]
Callback = Callable[[Progress], Any]
SEARCHES = ("newton", "lbfgs")


def minimize(
    loss: Loss,
    start: Any,
    data: Any = None,
    lr: Rate | None = None,
    method: str | None = None,
    tol: float | None = None,
    max_iters: int = 10_000,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    resume: Result | None = None,
) -> Result:
    """Find a minimum of `loss`, going downhill from `start`.

    A dict `start` and the dict `data` reach the loss by keyword; any other `start` is its first argument.

    With no `lr`, the method is "newton" for few parameters and "lbfgs" for many, and needs no tuning. `lr` alone (a
    number, or a function of the step) means `x -= lr * gradient` until the absolute changes add up to at most `tol`.
    The other methods are "momentum", "nesterov", "rmsprop" and "adam".

    `callback` is shown each iteration, and stops the run by returning True. `resume=result` goes on with an earlier
    run of the same call, up to `max_iters` in all.

    >>> round(minimize(lambda x: (x + 8) ** 2, -3).x, 9)
    -8.0
    """
    return _optimize(1, loss, start, data, lr, method, tol, max_iters, callback, progress, backend, resume)


def maximize(
    loss: Loss,
    start: Any,
    data: Any = None,
    lr: Rate | None = None,
    method: str | None = None,
    tol: float | None = None,
    max_iters: int = 10_000,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    resume: Result | None = None,
) -> Result:
    """`minimize`, but uphill. The losses that it reports are the function's own values."""
    return _optimize(-1, loss, start, data, lr, method, tol, max_iters, callback, progress, backend, resume)


def _optimize(
    sign: int,
    loss: Loss,
    start: Any,
    data: Any,
    lr: Rate | None,
    method: str | None,
    tol: float | None,
    max_iters: int,
    callback: Callback | None,
    progress: bool | None,
    backend: str,
    resume: Result | None,
) -> Result:
    problem = _problem(loss, start, {} if data is None else data, sign, backend)
    tol, max_iters = None if tol is None else checked("tol", tol), _count("max_iters", max_iters, 0)
    method, lr = _chosen(problem, method, lr, None)
    settings = {"method": method, "sign": sign}
    with quietly():
        if not problem.table.in_memory:
            problem.check_combines()
        run = Run(problem, _checkpoint(problem, settings, resume), max_iters, "it", callback, progress, None, 0)
        return _report(run, settings, lr, lambda rate: _whole(run, method, rate, max_iters, tol))


def fit(
    loss: Loss,
    start: Any,
    data: Any,
    batch_size: int | None = 32,
    epochs: int = 100,
    lr: Rate | None = None,
    method: str | None = None,
    seed: int | None = None,
    validation: Any = None,
    patience: int = 10,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    resume: Result | None = None,
) -> Result:
    """Minimise `loss` by steps on shuffled batches of the rows of `data`: all of them if `batch_size` is None.

    `data` is a dict of arrays, memmaps or Dask arrays, or a function that returns an epoch's batches as such dicts.
    With no `lr` the steps are tuned to the loss, so the data need not be scaled.

    With `validation`, more data like `data`, the result is the epoch that did best on it, and the run ends after
    `patience` epochs that did no better. `callback` is shown each epoch. The rest is as for `minimize`.
    """
    problem = _problem(loss, start, data, 1, backend)
    table, epochs, patience = problem.table, _count("epochs", epochs, 0), _count("patience", patience, 1)
    table.check_rows()
    size = None if batch_size is None else min(_count("batch_size", batch_size, 1), table.rows)
    if size == table.rows and (lr is not None or method) and table.in_memory:
        size = None
    if size and isinstance(table, Batches):
        size = table.batch_size
    method, lr = _chosen(problem, method, lr, size)
    held_out = None if validation is None else _problem(loss, start, validation, 1, backend)
    seed = int(np.random.default_rng(seed).integers(2**63)) if size else 0
    settings = {"method": method, "sign": 1, "batch_size": size, "rows": table.rows}

    def solve(rate: Rate | None) -> Ending:
        if size:
            stepper = SelfTuned(problem, size) if rate is None else FixedRule(problem, RULES[method], rate, size)
            return train(run, stepper, size, epochs, seed)
        ending = _whole(run, method, rate, epochs, 0 if rate else None)
        return Ending("finished", f"All {epochs} epochs were run.") if ending.status == "max_iters" else ending

    with quietly():
        if isinstance(table, Chunks) or not (size or table.in_memory):
            problem.check_combines()
        if held_out:
            check_start(held_out)
        run = Run(
            problem, _checkpoint(problem, settings, resume), epochs, "epoch", callback, progress, held_out, patience
        )
        return _report(run, settings, lr, solve)


def _whole(run: Run, method: str, lr: Rate | None, max_iters: int, tol: float | None) -> Ending:
    return search(run, method, max_iters, tol) if lr is None else descend(run, RULES[method], lr, max_iters, tol)


def _count(name: str, number: Any, least: int) -> int:
    whole = isinstance(number, Integral) or (isinstance(number, float) and number.is_integer())
    if not whole or isinstance(number, bool) or number < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {number!r}")
    return int(number)


def _problem(loss: Loss, start: Any, data: Any, sign: int, backend: str) -> Problem:
    layout, table = Layout(start), source(data)
    return Problem(Objective(loss, layout, table.names, sign), table, backend)


def _chosen(problem: Problem, method: str | None, lr: Any, batch_size: int | None) -> tuple[str, Rate | None]:
    """The method, and its rate unless it needs none."""
    if method is None:
        if lr is None:
            return "auto" if batch_size else SEARCHES[problem.layout.size > FEW], None
        method = "gd"
    if method in SEARCHES:
        if lr is not None or batch_size:
            raise ValueError(
                f"{method} chooses its own steps on all the data: pass no lr, and to `fit` batch_size=None"
            )
        return method, None
    if method not in RULES:
        raise ValueError(f"unknown method {method!r}: choose from {', '.join([*RULES, *SEARCHES])}")
    if lr is None and not (lr := USUAL_RATES.get(method)):
        rule, x = RULES[method], problem.layout.vector(problem.layout.start)
        with quietly():
            check_start(problem)
            lr = (batch_suggestion(problem, rule, batch_size) if batch_size else suggestion(problem, rule, x)) or 0.01
    return method, checked_rate(lr)


def _checkpoint(problem: Problem, settings: dict[str, Any], resume: Result | None) -> Checkpoint:
    """Where the run begins. `settings` are those that a resumed run must share."""
    loss, unused = check_start(problem)
    layout = problem.layout
    settings["parameters"] = {name: (x.shape, x.dtype.name) for name, x in zip(layout.names, layout.start, strict=True)}
    if resume is None:
        return Checkpoint(loss, layout.start, unused)
    if not isinstance(resume, Result):
        raise TypeError(f"resume takes the Result of an earlier run, got {type(resume).__name__}")
    if resume.status == "diverged":
        raise ValueError("a run that diverged cannot be resumed: start a new one from `result.x`")
    for name in {**settings, **resume._settings}:
        if repr(now := settings.get(name)) != repr(before := resume._settings.get(name)):
            raise ValueError(
                f"resume goes on with the same call, but {name} was {before} and is now {now}. "
                "To change it, start a new run from `result.x`"
            )
    layout.start = resume._checkpoint.first.x
    return copy.deepcopy(resume._checkpoint)


def _report(run: Run, settings: dict[str, Any], lr: Rate | None, solve: Callable[[Rate | None], Ending]) -> Result:
    """Run `solve` until it ends or is stopped, and choose the point to return."""
    problem, saved, layout, sign = run.problem, run.saved, run.problem.layout, run.problem.objective.sign
    try:
        status, message, suggested_lr = solve(lr)
    except Stop as stop:
        status, message, suggested_lr = stop.args[0]
    except KeyboardInterrupt:
        status, message, suggested_lr = Ending(
            "interrupted", "Stopped by Ctrl-C: `resume=result` goes on with the run."
        )
    finally:
        run.close()

    success = status in ("converged", "finished")
    marks = (
        [saved.best_validated if run.validation else saved.last] if success else [saved.best, saved.last, saved.first]
    )
    points = [layout.rounded(mark.x) for mark in marks if np.isfinite(layout.vector(mark.x)).all()]
    loss, x = min([(problem.loss(x), x) for x in points], key=lambda pair: pair[0] if np.isfinite(pair[0]) else np.inf)
    if sign < 0:
        message = " ".join(UPHILL.get(word, word) for word in message.split(" "))
    if idle := [layout.names[k] for k in saved.unused if np.array_equal(x[k], layout.start[k])]:
        message += f" The loss never uses {', '.join(idle)}: remove it from start, or use it."
    if idle or not success:
        warn(f"{status}: {message}", ConvergenceWarning)
    return Result(
        x=layout.tree(x),
        loss=sign * loss,
        status=status,
        message=message,
        iterations=saved.iterations,
        epochs=saved.last.entry if run.unit == "epoch" else 0,
        method=settings["method"],
        lr=lr,
        suggested_lr=suggested_lr,
        history=saved.recorder.history(layout, sign),
        validation_loss=np.array(saved.validation_losses) if run.validation else None,
        _checkpoint=saved,
        _settings=settings,
        _problem=problem,
    )


UPHILL = {"minimum": "maximum", "minimum.": "maximum.", "minimum:": "maximum:", "falls": "rises", "lowers": "raises"}
