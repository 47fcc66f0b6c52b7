"""`minimize`, `maximize` and `fit`: check what was asked for, choose the method, run it and report."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import wraps
from numbers import Integral
from typing import Any

import numpy as np

from ..compiler.gate import check_backend
from ..engine.errors import warn
from .curvature import FEW
from .data import Chunks, source
from .descent import descend, unbounded
from .objective import Objective, Uphill, layout_of, quietly
from .problem import Problem
from .result import ConvergenceWarning, Result
from .rules import RULES, USUAL_RATES, Rate, checked, checked_rate
from .run import Checkpoint, Ending, Progress, Run, Stop
from .search import search
from .start import check_start
from .stochastic import FixedRule, batch_suggestion, stalled, train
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
    problem = _problem(loss, start, {} if data is None else data, backend)
    tol, max_iters = None if tol is None else checked("tol", tol), _count("max_iters", max_iters, 0)
    callback = _outside(callback)
    with quietly():
        method, lr = _chosen(problem, method, lr, None)
        settings = {"method": method, "direction": "down" if problem.objective.sign > 0 else "up"}
        saved = _checkpoint(problem, None, settings, max_iters, resume)
        if not problem.table.in_memory:
            problem.check_combines()
        run = Run(problem, saved, max_iters, "it", callback, progress, None, 0)
        return _report(run, settings, lr, lambda: _on_all_rows(run, method, lr, tol))


@wraps(minimize, assigned=())
def maximize(loss: Loss, *args: Any, **options: Any) -> Result:
    """`minimize`, but uphill. The losses that it reports are the function's own values."""
    return minimize(Uphill(loss), *args, **options)  # type: ignore[arg-type]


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
    problem = _problem(loss, start, data, backend)
    with _about_validation():
        held_out = None if validation is None else _problem(loss, start, validation, backend)
    table, epochs, patience = problem.table, _count("epochs", epochs, 0), _count("patience", patience, 1)
    table.check_rows()
    size = None if batch_size is None else table.batch_size(_count("batch_size", batch_size, 1))
    if size == table.rows and (lr is not None or method) and table.in_memory:
        size = None

    def solve() -> Ending:
        if size:
            stepper = SelfTuned(problem, size) if rate is None else FixedRule(problem, RULES[name], rate, size)
            ending = train(run, stepper, size, np.random.default_rng(np.random.default_rng(seed).integers(2**63)))
        elif (ending := _on_all_rows(run, name, rate, 0 if rate else None)).status == "max_iters":
            ending = stalled(run, RULES[name], rate, None) if rate else None
        return ending or unbounded(run) or Ending("finished", f"All {epochs} epochs were run.")

    callback = _outside(callback)
    with quietly():
        name, rate = _chosen(problem, method, lr, size)
        settings = {"method": name, "batch_size": size, "rows": table.rows, "validation": bool(held_out)}
        saved = _checkpoint(problem, held_out, settings, epochs, resume)
        if isinstance(table, Chunks) or not (size or table.in_memory):
            problem.check_combines()
        run = Run(problem, saved, epochs, "epoch", callback, progress, held_out, patience)
        return _report(run, settings, rate, solve)


def _on_all_rows(run: Run, method: str, lr: Rate | None, tol: float | None) -> Ending:
    return search(run, method, tol) if lr is None else descend(run, RULES[method], lr, tol)


def _outside(callback: Callback | None) -> Callback | None:
    """The callback in its caller's context, where warnings are not silenced."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one argument, got {type(callback).__name__}")
    context = copy_context()
    return None if callback is None else lambda now: context.run(callback, now)


@contextmanager
def _about_validation() -> Iterator[None]:
    """An error speaks of `data`, so say which data is meant."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note("This is about the data in `validation`.")
        raise


def _count(name: str, number: Any, least: int) -> int:
    whole = isinstance(number, Integral) or (isinstance(number, float) and number.is_integer())
    if not whole or isinstance(number, bool) or number < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {number!r}")
    return int(number)


def _problem(loss: Loss, start: Any, data: Any, backend: str) -> Problem:
    check_backend(backend)
    layout, table = layout_of(start), source(data)
    return Problem(Objective(loss, layout, table.names), table, backend)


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
        check_start(problem)
        lr = batch_suggestion(problem, RULES[method], batch_size) or 0.01
    return method, checked_rate(lr)


def _checkpoint(
    problem: Problem, held_out: Problem | None, settings: dict[str, Any], total: int, resume: Result | None
) -> Checkpoint:
    """Where the run begins. `settings` are those that a resumed run must share."""
    layout, (loss, unused) = problem.layout, check_start(problem)
    settings["start"] = [(name, x.shape, x.dtype.name) for name, x in zip(layout.names, layout.arrays, strict=True)]
    if resume is None:
        with _about_validation():
            return Checkpoint(loss, layout.arrays, unused, check_start(held_out)[0] if held_out else np.inf)
    if not isinstance(resume, Result):
        raise TypeError(f"resume takes the Result of an earlier run, got {type(resume).__name__}")
    if resume.status == "diverged":
        raise ValueError("a run that diverged cannot be resumed: start a new one from `result.x`")
    if (done := resume._checkpoint.last.entry) > total - (resume.status != "interrupted"):
        raise ValueError(
            f"max_iters and epochs count from the first start, and {done} are done: ask for more than that"
        )
    for name in {**settings, **resume._settings}:
        if (now := settings.get(name)) != (before := resume._settings.get(name)):
            raise ValueError(
                f"resume goes on with the same call, but {name} was {before} and is now {now}. "
                "To change it, start a new run from `result.x`"
            )
    layout.arrays = resume._checkpoint.first.x
    return copy.deepcopy(resume._checkpoint)


def _report(run: Run, settings: dict[str, Any], lr: Rate | None, solve: Callable[[], Ending]) -> Result:
    """Run `solve` until it ends or is stopped, and choose the point to return."""
    problem, saved, layout, sign = run.problem, run.saved, run.problem.layout, run.problem.objective.sign
    try:
        status, message, suggested_lr = solve()
    except Stop as stop:
        status, message, suggested_lr = stop.args[0]
    except KeyboardInterrupt:
        status, message, suggested_lr = Ending(
            "interrupted", "Stopped by Ctrl-C: `resume=result` goes on with the run."
        )
    finally:
        run.close()

    success = status in ("converged", "finished")
    if success:
        points = [saved.best_validated.x if run.validation else saved.last.x]
    else:
        points = [saved.best_validated.x] if run.validation else [saved.best.x, saved.newest, saved.first.x]
    loss, x = problem.lowest([layout.rounded(x) for x in {id(x): x for x in points}.values()])
    if not problem.table.in_memory and problem.kind == "other":
        message += " The loss is no sum or mean over rows, so `.loss` is only the mean over parts of the data."
    if idle := [layout.names[k] for k in saved.unused if np.array_equal(x[k], layout.arrays[k])]:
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
