"""What a run returns."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..engine.core import Array
from ..tree import leaves
from .history import History
from .loop import Status
from .objective import quietly
from .problem import Problem
from .record import RunRecord
from .rules import Rate

if TYPE_CHECKING:  # error bars load on first use, which keeps a short script's start close to NumPy's own
    from .inference.covariance import Covariance, Kind
    from .inference.summary import Summary

SHOWN = 8
"""How many parameters a result prints."""


class ConvergenceWarning(UserWarning):
    """A run ended without reaching a minimum, or left a parameter untouched."""


class Result:
    """`x` has the structure of the start, and `loss` is the loss there, over all the data.

    `status` is "converged", "finished" (a `fit` that ran soundly), "stalled", "diverged", "max_iters" or "interrupted".
    After any but the first two, `x` is the best finite point seen and `message` says what to do.
    """

    def __init__(
        self,
        x: Any,
        loss: float,
        status: Status,
        message: str,
        lr: Rate | None,
        suggested_lr: float | None,
        record: RunRecord,
    ) -> None:
        self.x, self.loss, self.message, self.lr, self.suggested_lr = x, loss, message, lr, suggested_lr
        self.status: Status = status
        self._record, saved, settings = record, record.checkpoint, record.settings
        self.method: str = settings["method"]
        self.derivatives: Literal["backprop", "differences"] = "differences" if record.obstacle else "backprop"
        self.iterations: int = saved.iterations
        self.epochs: int = saved.last.entry if "batch_size" in settings else 0
        self.batch_size: int | None = settings.get("batch_size")
        iterations, losses, *points = saved.log.entries()
        self.history = History(record.parameters, iterations, record.sign * losses, *points, steps=saved.log.steps)
        self.validation_loss: Array = np.array(saved.validation_losses) if settings.get("validation") else None

    @property
    def success(self) -> bool:
        return self.status in ("converged", "finished")

    @cached_property
    def at_bounds(self) -> list[str]:
        """The names of the elements that ended on a bound."""
        parameters = self._record.parameters
        touching = parameters.bounds.touched(self._vector())
        return [parameters.element_name(k) for k in np.flatnonzero(parameters.movable)[touching]]

    def _vector(self) -> Array:
        parameters = self._record.parameters
        return parameters.point(parameters.read(self.x))

    def _problem(self) -> Problem:
        if self._record.problem is None:
            raise ValueError(
                "this result was pickled without its loss (a lambda, a local function, or one of data that is not in "
                "memory): call this before pickling, or on a new `minimize(loss, result.x)`"
            )
        return self._record.problem

    def loss_at(self, x: Any) -> float:
        """The loss over all the data, at a point structured as `self.x`."""
        problem = self._problem()
        with quietly():
            return problem.objective.sign * problem.loss(problem.parameters.read(x))

    def _covariance(self, kind: "Kind | None", observations: int | None) -> "Covariance":
        from .inference.covariance import covariance

        problem, first = self._problem(), self._record.checkpoint.first
        if not self.success:
            raise ValueError(f"standard errors hold only at a minimum, but the status is {self.status!r}")
        with quietly():
            # The start too, since a change to a penalty or a weight may not show at the minimum.
            for x, loss in (
                (problem.parameters.read(self.x), problem.objective.sign * self.loss),
                (first.x, first.loss),
            ):
                _check_unchanged(problem, x, loss)
            return covariance(problem, self._vector(), kind, observations, roughly=self.status == "finished")

    def cov(self, kind: "Kind | None" = None, observations: int | None = None) -> Array:
        """The covariance of the flattened parameters: 0 for a fixed one, and NaN for one on a bound.

        `kind` is "residuals" (the default for a sum of squares), "chi2" (for one whose residuals are divided by their
        known uncertainties), "likelihood" (the default otherwise) or "robust". `observations` is the number of
        residuals in a sum of squares that backpropagation cannot see into.
        """
        return self._covariance(kind, observations).whole()

    def stderr(
        self, observations: int | None = None, kind: "Kind | None" = None, of: Callable[..., Any] | None = None
    ) -> Any:
        """The standard errors from `cov`, structured as `x`; or those of `of`, a function of the parameters."""
        from .inference.delta import errors_of

        found, parameters = self._covariance(kind, observations), self._record.parameters
        if of is not None:
            return errors_of(of, parameters, self._vector(), found)
        return parameters.tree(parameters.layout.split(found.errors()))

    def summary(self, kind: "Kind | None" = None, level: float = 0.95, observations: int | None = None) -> "Summary":
        """A table of each parameter's estimate, standard error and confidence interval, and what those assume."""
        from .inference.summary import Summary

        parameters = self._record.parameters
        return Summary(parameters.layout.vector(parameters.read(self.x)), self._covariance(kind, observations), level)

    def plot(self, ax: Any = None) -> Any:
        """Draw the path of the descent, or the loss along it. This needs the `plot` extra."""
        from ..show.plots import plot_result  # loaded on first use, which keeps `import tinygrad_gd` light

        return plot_result(self, ax)

    def __repr__(self) -> str:
        epochs = f" ({self.epochs} epochs)" if self.epochs else ""
        lines = [f"{self.status} after {self.iterations} iterations{epochs} of {self.method}", self.message]
        lines.append(f"  loss = {self.loss:.8g}")
        names = self._record.parameters.layout.names
        lines += [f"  {name} = {_brief(leaf)}" for name, leaf in zip(names[:SHOWN], leaves(self.x), strict=False)]
        if len(names) > SHOWN:
            lines.append(f"  and {len(names) - SHOWN} more")
        return "\n".join(lines)

    def __copy__(self) -> "Result":
        return Result(self.x, self.loss, self.status, self.message, self.lr, self.suggested_lr, self._record)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Result":
        other = copy.copy(self)  # nothing changes the record, and its data may be large
        other.x = copy.deepcopy(self.x, memo)
        return other


def _check_unchanged(problem: Problem, x: Array, then: float) -> None:
    now = problem.loss(x)
    gap = abs(now - then)
    if gap <= problem.precision * abs(then) or gap <= 100 * problem.noise(problem.parameters.point(x)):
        return
    sign = problem.objective.sign
    raise ValueError(
        f"the loss has changed since the run: where it was {sign * then:.8g} it is now {sign * now:.8g}. It is random, "
        "or `x` or something that it reads was changed. Run again, or ask for errors before the change"
    )


def _brief(leaf: Any) -> str:
    if not np.ndim(leaf):
        return f"{leaf:.8g}"
    numbers = [f"{each:.8g}" for each in np.ravel(leaf)[:13]]
    if len(numbers) <= 12:
        return f"[{' '.join(numbers)}]"
    return f"[{' '.join(numbers[:4])} ...] of shape {np.shape(leaf)}"
