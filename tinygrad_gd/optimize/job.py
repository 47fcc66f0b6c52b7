"""One call of `minimize` or `fit`: try the loss, choose the method, run it, check the answer, and report."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..engine.errors import GradientWarning, warn
from .differences import Differences
from .loop import Checkpoint, Ending, Method, Run, Watchers, iterate
from .methods.attempts import Attempts
from .methods.steppers import cheapest
from .objective import quietly
from .parameters import FEW
from .problem import Problem
from .record import RunRecord
from .result import ConvergenceWarning, Result
from .rough import goes_roughly
from .rules import RULES, Arrays, Rate
from .self_check import (
    has_its_slope_at_the_start,
    is_gradient_error,
    obstacle_in,
    other_slope,
    other_value,
    other_value_at_the_end,
)
from .settings import SEARCHES, chosen
from .start import check_start

SUCCESSES = ("converged", "finished")
OUTSIDE = Ending(
    "stalled",
    "The run ended where the loss of some rows is not finite, as outside a distribution's support, so `x` is a point "
    "on the way there: go on with `minimize(loss, result.x, data)`.",
)


@contextmanager
def about_validation() -> Iterator[None]:
    """An error speaks of `data`, so say which data is meant."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note("This is about the data in `validation`.")
        raise


class Job(NamedTuple):
    problem: Problem
    method: str | None
    lr: Rate | None
    total: int
    """The iterations or epochs."""
    watchers: Watchers
    resume: Result | None
    tol: float | None = None
    by_epochs: bool = False
    batch_size: int | None = None
    seed: int | None = None
    in_parts: bool = False
    """Whether results for parts of the data will be put together."""

    def result(self) -> Result:
        """Should backpropagation fail on the way, or turn out to have followed a look-alike, start again without it."""
        problem = self.problem
        if self.resume and self.resume._record.obstacle:
            problem.use_differences(self.resume._record.obstacle)
        with quietly():
            try:
                result = self._attempt()
                obstacle = "" if problem.by_differences else self._look_alike(result)
            except (TypeError, ValueError) as error:
                if not (problem.started and is_gradient_error(error)) or problem.by_differences:
                    raise
                obstacle = obstacle_in(error)
            if obstacle:
                problem.use_differences(obstacle)
                result = self._replace(resume=None)._attempt()
        if result._record.idle or not result.success:
            warn(f"{result.status}: {result.message}", ConvergenceWarning)
        return result

    def _look_alike(self, result: Result) -> str:
        """Why the run is not one of the plain function, if it is not."""
        problem, parameters = self.problem, self.problem.parameters
        loss = problem.objective.sign * result.loss
        if problem.plain_loss and loss == problem.confirmed_loss:
            return ""
        reason = other_value_at_the_end(problem, parameters.point(parameters.read(result.x)), loss)
        if not (reason or result.success) and problem.plain_loss:  # its slope may have been checked at the start alone
            return other_slope(problem)[0]
        return reason

    def _attempt(self) -> Result:
        problem = self.problem
        loss, unused = self._checked_start()
        if self.in_parts:
            problem.check_combines()
        method = self.method
        if self.resume and self.resume.method in SEARCHES and self._is_a_search():
            method = method or self.resume.method  # whichever was the default then
        name, lr = chosen(problem, method, self.lr, self.batch_size)
        settings = self._settings(name)
        held_out = self._validation_loss()
        if self.resume is None:
            saved = Checkpoint(loss, problem.parameters.layout.arrays, held_out)
        else:
            saved = self.resume._record.resumed(self.resume.status, settings, self.total)
        run = Run(problem, saved, self.total, self.by_epochs, self.watchers)
        return self._report(run, iterate(self._method(name, lr), run), settings, lr, unused)

    def _checked_start(self) -> tuple[float, list[int]]:
        """The loss at the start and the unused parameters, once it is settled how the loss is to be differentiated."""
        problem = self.problem
        loss, unused = check_start(problem, self._is_a_search())
        problem.started = True
        if not problem.by_differences:
            reason, by_a_rule = self._doubt(loss)
            if by_a_rule:
                warn(f"{reason}.", GradientWarning)
            # A rule may be meant to differ, as a straight-through one is. Only a search needs the true slope.
            if reason and (not by_a_rule or self._is_a_search()):
                problem.use_differences(reason)
                loss, unused = check_start(problem)
        size = problem.parameters.size
        if isinstance(problem.derivatives, Differences) and size > FEW:
            cost = f"each gradient takes {2 * size:,} calls of the loss, by differences"
            warn(f"{cost}. {problem.derivatives.reason}.", GradientWarning)
        return loss, unused

    def _doubt(self, loss: float) -> tuple[str, bool]:
        """Why not to trust the traced `loss` at the start, or its slope; and whether a custom rule is at fault."""
        problem = self.problem
        if not problem.plain_loss and (reason := other_value(problem, problem.parameters.start, loss)):
            return reason, False
        # Rough steps follow the plain call, and end only where the traced slope agrees with it once more.
        is_rough = problem.plain_loss and goes_roughly(problem, self.method or cheapest(problem))
        if is_rough and has_its_slope_at_the_start(problem):
            return "", False
        return other_slope(problem)

    def _is_a_search(self) -> bool:
        return self.lr is None and self.batch_size is None and self.method in (None, *SEARCHES)

    def _validation_loss(self) -> float:
        held_out, derivatives = self.watchers.validation, self.problem.derivatives
        if held_out is None:
            return np.inf
        if isinstance(derivatives, Differences):
            held_out.use_differences(derivatives.reason)
        with about_validation():
            return check_start(held_out)[0]

    def _settings(self, method: str) -> dict[str, Any]:
        """Those that a resumed run must share."""
        if not self.by_epochs:
            return {"method": method, "direction": "down" if self.problem.objective.sign > 0 else "up"}
        validation = self.watchers.validation is not None
        return {
            "method": method,
            "batch_size": self.batch_size,
            "rows": self.problem.table.rows,
            "validation": validation,
        }

    def _method(self, name: str, lr: Rate | None) -> Method:
        """All but the default load on first use, which keeps a short script's start close to NumPy's own."""
        if lr is None and self.batch_size:
            from .methods.preconditioned_adam import PreconditionedAdam

            return PreconditionedAdam(self.batch_size, self.seed)
        if lr is None:
            return Attempts(name, self.tol)
        from .methods.descent import BatchDescent, Descent
        from .methods.stochastic import StochasticDescent

        if self.batch_size:
            return StochasticDescent(RULES[name], lr, self.batch_size, self.seed)
        return BatchDescent(RULES[name], lr) if self.by_epochs else Descent(RULES[name], lr, self.tol)

    def _candidates(self, saved: Checkpoint, ending: Ending) -> list[Arrays]:
        """The points of which the lowest is the answer."""
        if self.watchers.validation:
            return [saved.best_validated.x]
        if ending.x is not None:
            return [ending.x]
        if ending.status in SUCCESSES:
            return [saved.last.x]
        return [saved.best.x, saved.newest, saved.first.x]

    def _report(self, run: Run, ending: Ending, settings: dict[str, Any], lr: Rate | None, unused: list[int]) -> Result:
        problem, saved, layout = self.problem, run.saved, self.problem.parameters.layout
        if self.by_epochs and ending.status == "max_iters":
            ending = Ending("finished", f"All {self.total} epochs were run.")
        if problem.plain_loss and ending.status == "converged" and ending.x is None:  # which needs no rounding
            loss, x = saved.last.loss, saved.last.x
        else:
            loss, x = problem.lowest([layout.rounded(x) for x in self._candidates(saved, ending)])
        if ending.status == "finished" and not np.isfinite(loss):
            (loss, x), ending = problem.retreat(problem.parameters.point(x)), OUTSIDE
        if ending.status == "stalled" and isinstance(problem.derivatives, Differences):
            problem.derivatives.raise_mistake(problem.loss_at, problem.parameters.point(x))
        if self.by_epochs and ending.status == "finished":
            from .diagnosis.finish import Steps, judged
            from .leaps import Spot

            steps = None if lr is None else Steps(RULES[settings["method"]], lr)
            try:
                ending = judged(run, ending, Spot(loss, problem.parameters.point(x)), self.batch_size, steps)
            except KeyboardInterrupt:
                ending = Ending("interrupted", "Ctrl-C came after the last epoch, while the result was being checked.")
        idle = [layout.names[k] for k in unused if np.array_equal(x[k], layout.arrays[k])]
        return Result(
            x=problem.parameters.tree(x),
            loss=problem.objective.sign * loss,
            status=ending.status,
            message=" ".join([ending.message, *self._remarks(x, idle)]),
            lr=lr,
            suggested_lr=ending.suggested_lr,
            record=RunRecord(problem.parameters, saved, settings, problem.obstacle, idle, problem),
        )

    def _remarks(self, x: Arrays, idle: list[str]) -> Iterator[str]:
        problem = self.problem
        if not problem.table.in_memory and problem.reduction == "other":
            yield "The loss is no sum or mean over rows, so `.loss` is only the mean over parts of the data."
        if idle:
            yield f"The loss never uses {', '.join(idle)}: remove it from start, or use it."
        ends = problem.parameters.point(x), problem.parameters.start
        if any(map(problem.needs_zero_weights, ends)):
            yield (
                "As written the loss gives NaN, from 0 * inf, so terms that the data multiplies by zero were left out. "
                "`tg.binary_cross_entropy` and `scipy.special.xlogy` never give that NaN."
            )
        if problem.obstacle:
            yield f"Derivatives were taken by differences. {problem.obstacle}."
