"""What a run returns."""

import copy
import pickle
from typing import Any

import numpy as np

from ..engine.value import as_value, data_of
from ..transforms import matched_leaves
from ..tree import flatten
from .curvature import finite, taken_apart
from .history import History
from .objective import quietly
from .problem import Problem
from .rules import Rate
from .run import Checkpoint
from .verdict import named


class ConvergenceWarning(UserWarning):
    """A run ended without reaching a minimum, or left a parameter untouched."""


def _if_it_pickles(item: Any) -> Any:
    try:
        pickle.dumps(item)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return item


class Result:
    """`x` has the structure of the start, and `loss` is the loss there, over all the data.

    `status` is "converged", "finished" (a `fit` that ran soundly), "stalled", "diverged", "max_iters" or "interrupted".
    After any but the first two, `x` is the best finite point seen and `message` says what to do.
    """

    x: Any
    loss: float
    status: str
    message: str
    iterations: int
    epochs: int
    method: str
    lr: Rate | None
    suggested_lr: float | None
    history: History
    validation_loss: Any
    _checkpoint: Checkpoint
    _settings: dict[str, Any]
    _problem: Problem | None

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    @property
    def success(self) -> bool:
        return self.status in ("converged", "finished")

    def _whole_problem(self) -> Problem:
        if self._problem is None:
            raise ValueError(
                "this result was pickled without its loss (a lambda, a local function, or one of data that is not in "
                "memory): call this before pickling, or on a new `minimize(loss, result.x)`"
            )
        return self._problem

    def _vector(self, x: Any) -> Any:
        layout = self._whole_problem().layout
        parts = matched_leaves(layout.like, x, [leaf.shape for leaf in layout.arrays])
        return layout.vector(tuple(data_of(as_value(part)) for part in parts))

    def loss_at(self, x: Any) -> float:
        """The loss over all the data, at a point structured as `self.x`."""
        problem = self._whole_problem()
        with quietly():
            return problem.objective.sign * problem.loss_at(self._vector(x))

    def stderr(self, observations: int | None = None) -> Any:
        """The standard error of each parameter, from the Hessian at `x`.

        The loss must be a negative log-likelihood summed over the rows (after `maximize`, a log-likelihood). For a
        sum or a mean of squared residuals, give their number as `observations`: their variance is then estimated.
        """
        problem, x = self._whole_problem(), self._vector(self.x)
        if not self.success:
            raise ValueError(f"standard errors hold only at a minimum, but the status is {self.status!r}")
        if observations is not None and (isinstance(observations, bool) or not observations > x.size):
            raise ValueError(f"observations is the number of residuals, and must exceed the {x.size} parameters")
        with quietly():
            local, gradient = taken_apart(finite(problem.hessian(x)), np.ones(x.size)), problem.slope(x)[1]
        if local.values[0] <= 0 or local.flat(1e-13)[0]:
            raise ValueError(
                f"the loss does not curve up along `{named(problem.layout, local.directions[:, 0])}`, so that has no "
                "standard error: remove a parameter that the data cannot determine, or use a smooth loss"
            )
        factor = 1 if observations is None else 2 * abs(self.loss) / (observations - x.size)
        gain = -gradient @ local.newton_step(gradient) / 2
        # A `fit` ends only near the minimum. That will do if it is within the errors themselves, or the loss is close.
        if self.status == "finished" and gain > max(factor * x.size, 0.05 * abs(self.loss)):
            raise ValueError(
                f"standard errors hold only at a minimum, but the loss can still improve by about {gain:.3g}: "
                "run more epochs, or go on with `minimize(loss, result.x, data)`"
            )
        return problem.layout.tree(problem.layout.split(np.sqrt(factor * local.directions**2 @ (1 / local.values))))

    def plot(self, ax: Any = None) -> Any:
        """Draw the path of the descent, or the loss along it. This needs the `plot` extra."""
        from ..show.plots import plot_result

        return plot_result(self, ax)

    def __repr__(self) -> str:
        epochs = f" ({self.epochs} epochs)" if self.epochs else ""
        lines = [f"{self.status} after {self.iterations} iterations{epochs} of {self.method}", self.message]
        lines.append(f"  loss = {self.loss:.8g}")
        shown = [(name, leaf) for name, (_, leaf) in zip(self.history._layout.names, flatten(self.x), strict=True)]
        for name, leaf in shown[:8]:
            numbers = " ".join(f"{each:.8g}" for each in np.ravel(leaf)[: 12 if np.size(leaf) <= 12 else 4])
            more = f" ...] of shape {np.shape(leaf)}" if np.size(leaf) > 12 else "]"
            lines.append(f"  {name} = {f'[{numbers}{more}' if np.ndim(leaf) else numbers}")
        return "\n".join(lines + [f"  and {len(shown) - 8} more"] * (len(shown) > 8))

    def __getstate__(self) -> dict[str, Any]:
        problem = self._problem
        keep = problem and problem.table.in_memory and _if_it_pickles(problem.objective.function)
        return {**vars(self), "lr": _if_it_pickles(self.lr), "_problem": problem if keep else None}

    def __copy__(self) -> "Result":
        return Result(**vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Result":
        memo[id(self._problem)] = self._problem  # nothing changes it, and its data may be large
        return Result(**copy.deepcopy(vars(self), memo))
