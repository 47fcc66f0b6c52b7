"""`minimize`, `maximize` and `fit`: from the user's arguments to a `Job`."""

from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from typing import Any

from ..compiler.backends import Backend, check_backend
from .data import Chunks, named_columns, source
from .job import Job, about_validation
from .loop import Progress, Watchers
from .objective import Loss, Objective
from .parameters import Parameters
from .problem import Problem
from .result import Result
from .rules import Rate, checked
from .settings import MethodName, checked_count

Callback = Callable[[Progress], Any]


def minimize(
    loss: Loss,
    start: Any,
    data: Any = None,
    lr: Rate | None = None,
    method: MethodName | None = None,
    tol: float | None = None,
    max_iters: int = 10_000,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: Backend = "auto",
    resume: Result | None = None,
    *,
    bounds: Any = None,
    fixed: Iterable[Any] = (),
) -> Result:
    """Find a minimum of `loss`, going downhill from `start`.

    A dict `start` and the dict or DataFrame `data` reach the loss by keyword; any other `start` is its first argument.

    With no `lr`, the method needs no tuning. `lr` alone (a number, or a function of the step) means
    `x -= lr * gradient` until the absolute changes add up to at most `tol`.

    `bounds` is a dict from names in `start` to `(low, high)`; for an array it is one such pair, or one for each
    element. `fixed` lists names that keep their value.

    `callback` is shown each iteration, and stops the run by returning True. `resume=result` goes on with an earlier
    run of the same call, up to `max_iters` in all.

    >>> round(minimize(lambda x: (x + 8) ** 2, -3).x, 9)
    -8.0
    """
    problem = _problem(loss, 1, _parameters(start, bounds, fixed, resume), data, backend)
    return _on_all_rows(problem, lr, method, tol, max_iters, Watchers(_outside(callback), progress), resume)


def maximize(
    loss: Loss,
    start: Any,
    data: Any = None,
    lr: Rate | None = None,
    method: MethodName | None = None,
    tol: float | None = None,
    max_iters: int = 10_000,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: Backend = "auto",
    resume: Result | None = None,
    *,
    bounds: Any = None,
    fixed: Iterable[Any] = (),
) -> Result:
    """`minimize`, but uphill. The losses that it reports are the function's own values."""
    problem = _problem(loss, -1, _parameters(start, bounds, fixed, resume), data, backend)
    return _on_all_rows(problem, lr, method, tol, max_iters, Watchers(_outside(callback), progress), resume)


def fit(
    loss: Loss,
    start: Any,
    data: Any,
    batch_size: int | None = 32,
    epochs: int = 100,
    lr: Rate | None = None,
    method: MethodName | None = None,
    seed: int | None = None,
    validation: Any = None,
    patience: int = 10,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: Backend = "auto",
    resume: Result | None = None,
    *,
    bounds: Any = None,
    fixed: Iterable[Any] = (),
) -> Result:
    """Minimise `loss` by steps on shuffled batches of the rows of `data`: all of them if `batch_size` is None.

    `data` is a DataFrame, a dict of arrays, memmaps or Dask arrays, or a function that returns an epoch's batches.
    With no `lr` the steps are tuned to the loss, so the data need not be scaled.

    With `validation`, more data like `data`, the result is the epoch that did best on it, and the run ends after
    `patience` epochs that did no better. `callback` is shown each epoch. The rest is as for `minimize`.
    """
    parameters = _parameters(start, bounds, fixed, resume)
    problem, held_out = _problem(loss, 1, parameters, data, backend), None
    if validation is not None:
        with about_validation():
            held_out = _problem(loss, 1, parameters, validation, backend)
    table = problem.table
    table.check_rows()
    size = None if batch_size is None else table.batch_size(checked_count("batch_size", batch_size, 1))
    by_a_rule = lr is not None or method is not None
    if size == table.rows and by_a_rule and table.in_memory:
        size = None
    watchers = Watchers(_outside(callback), progress, held_out, checked_count("patience", patience, 1))
    job = Job(problem, method, lr, checked_count("epochs", epochs, 0), watchers, resume)
    in_parts = isinstance(table, Chunks) if size else not table.in_memory
    return job._replace(by_epochs=True, batch_size=size, seed=seed, in_parts=in_parts).result()


def _on_all_rows(
    problem: Problem, lr: Any, method: Any, tol: Any, max_iters: Any, watchers: Watchers, resume: Result | None
) -> Result:
    job = Job(problem, method, lr, checked_count("max_iters", max_iters, 0), watchers, resume)
    return job._replace(tol=None if tol is None else checked("tol", tol), in_parts=not problem.table.in_memory).result()


def _parameters(start: Any, bounds: Any, fixed: Iterable[Any], resume: Result | None) -> Parameters:
    """A run that is resumed keeps its first start, against which its steps and its verdict are measured."""
    parameters = Parameters(start, bounds, fixed)
    if resume is None:
        return parameters
    if not isinstance(resume, Result):
        raise TypeError(f"resume takes the Result of an earlier run, got {type(resume).__name__}")
    return resume._record.same_parameters(parameters)


def _problem(loss: Loss, sign: int, parameters: Parameters, data: Any, backend: Backend) -> Problem:
    check_backend(backend)
    if not callable(loss):
        raise TypeError(f"the loss must be a function of the parameters, got {type(loss).__name__}")
    table = source({} if data is None else data, partial(named_columns, loss=loss, start=parameters.layout.like))
    return Problem(Objective(loss, sign, parameters, table.containers), table, backend)


def _outside(callback: Callback | None) -> Callback | None:
    """The callback in its caller's context, where warnings are not silenced."""
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError(f"callback must be a function of one argument, got {type(callback).__name__}")
    context = copy_context()
    return lambda now: context.run(callback, now)
