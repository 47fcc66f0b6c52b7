"""The covariance of the parameters at a minimum, for each way of reading the loss."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from ...engine.core import Array
from ...engine.errors import warn
from ...engine.memory import check_fits
from ...engine.mode import using
from ...engine.value import data_of
from ...transforms import grad, jacobian
from ..curvature import Curvature, Hessian, Spectrum, gauss_newton, spectrum
from ..data import cut, row_count
from ..diagnosis.kinks import is_kinked
from ..diagnosis.verdict import REACH
from ..objective import Backpropagation
from ..parameters import Parameters
from ..problem import Problem
from ..rules import Arrays
from .rows import Rows

Kind = Literal["residuals", "chi2", "likelihood", "robust"]

TRUSTED = 10
"""An eigenvalue must be this many times the resolution, so that its first digit is right."""
DEVIANCE = -2
"""The multiple of a log-likelihood that is minimised where it is to be read as a chi-squared."""


class Covariance(NamedTuple):
    parameters: Parameters
    root: Array
    """`root @ root.T` is the covariance of the vector, with the elements on a bound held."""
    free: Array
    assumption: str
    degrees_of_freedom: float = np.inf

    def _on_a_bound(self) -> Array:
        return np.flatnonzero(self.parameters.movable)[~self.free]

    def errors(self) -> Array:
        """Of every element, fixed ones included."""
        errors = np.zeros(self.parameters.layout.size)
        errors[self.parameters.movable] = np.linalg.norm(self.root, axis=1)
        errors[self._on_a_bound()] = np.nan
        return errors

    def whole(self) -> Array:
        movable = self.parameters.movable
        check_fits("the covariance", (movable.size, movable.size))
        matrix = np.zeros((movable.size, movable.size))
        matrix[np.ix_(movable, movable)] = self.root @ self.root.T
        matrix[self._on_a_bound()] = matrix[:, self._on_a_bound()] = np.nan
        return matrix


class LeastSquares(NamedTuple):
    """A sum of squares, with its gradient and its curvature."""

    total: float
    gradient: Array
    curvature: Curvature
    observations: int
    multiple: float = 1


def covariance(problem: Problem, x: Array, kind: Kind | None, observations: int | None, roughly: bool) -> Covariance:
    """`roughly` says that `x` was not shown to be a minimum, as after `fit`."""
    if kind is not None and kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {', '.join(map(repr, get_args(Kind)))}, got {kind!r}")
    if observations is not None and kind not in (None, "residuals"):
        raise ValueError(f'observations is for kind="residuals", and means nothing to {kind!r}')
    if not problem.table.in_memory:
        problem.check_combines()
    check_fits("the Hessian", (x.size, x.size))
    estimate = Estimation(problem, x, roughly)
    if kind == "robust":
        return estimate.sandwich()
    squares = None if kind == "likelihood" else estimate.least_squares()
    if kind == "chi2":
        return estimate.chi_squared(squares)
    if squares or observations is not None:
        return estimate.residuals(squares, observations)
    if kind == "residuals":
        raise ValueError(
            "the loss cannot be seen to be a sum of squares. If it is one, or a multiple of one, pass the number of "
            "its residuals as `observations`"
        )
    if kind is None and problem.by_differences:
        warn(
            "backpropagation cannot see into this loss, so it is taken for a negative log-likelihood: a sum, or a "
            'mean over the rows of `data`, but no other mean. Pass `kind="likelihood"` if it is one, and for a sum of '
            "squares the number of residuals as `observations`",
            UserWarning,
        )
    return estimate.likelihood()


def _over(rows: float) -> str:
    return "summed over its rows" if rows == 1 else f"averaged over {rows:,.6g} rows"


class Estimation:
    def __init__(self, problem: Problem, x: Array, roughly: bool) -> None:
        self.problem, self.x, self.roughly, self.parameters = problem, x, roughly, problem.parameters
        self.free = ~problem.bounds.touched(x)
        self.loss, self.gradient = problem.slope(x)

    # The four kinds

    def residuals(self, squares: LeastSquares | None, observations: int | None) -> Covariance:
        """s² (JᵀJ)⁻¹. The curvature of a sum of squares is 2 JᵀJ, and any multiple of the loss cancels."""
        squares, estimated = squares or self._unseen_squares(), int(self.free.sum())
        local = self._determined(squares.curvature)
        count = squares.observations if observations is None else observations
        if isinstance(count, bool) or not count > estimated:
            raise ValueError(
                f"the number of residuals (`observations`) must exceed the {estimated} parameters for their spread to "
                f'be estimated, but is {count}. If each is divided by its known uncertainty, pass `kind="chi2"`'
            )
        factor = 2 * squares.total / (count - estimated)
        assumption = f"Least squares: {count:,} independent residuals of one spread, which is estimated from them."
        root = self._root(local, squares.gradient, squares.total, factor)
        return Covariance(self.parameters, root, self.free, assumption, count - estimated)

    def chi_squared(self, squares: LeastSquares | None) -> Covariance:
        """(JᵀJ)⁻¹ of the residuals as they were before any half or mean was taken."""
        if squares is None and not self.problem.by_differences:
            raise ValueError('kind="chi2" is for a sum of squared residuals, and this loss cannot be seen to be one')
        squares = squares or self._unseen_squares()
        divisors = (1, squares.observations, squares.observations - self.x.size)
        if not np.isclose(1 / squares.multiple, np.outer((1, 2), divisors), rtol=1e-6, atol=0).any():
            raise ValueError(
                f"the sum of squares is multiplied by {squares.multiple:.6g}, which may be 1 / sigma**2 or a mere "
                'scale. For kind="chi2", write it as `np.sum((residuals / sigma) ** 2)`'
            )
        root = self._root(self._determined(squares.curvature), squares.gradient, squares.total, 2 * squares.multiple)
        assumption = "Chi-squared: independent residuals, each divided by its known uncertainty."
        return Covariance(self.parameters, root, self.free, assumption)

    def likelihood(self) -> Covariance:
        """The inverse Hessian of the sum over rows."""
        local = self._determined(self._hessian())
        multiple, form = self._form_of_likelihood()
        root = self._root(local, self.gradient, self.loss, multiple)
        return Covariance(self.parameters, root, self.free, f"Maximum likelihood: the loss is {form}.")

    def sandwich(self) -> Covariance:
        """H⁻¹ (Σ g gᵀ) H⁻¹, where g is one row's gradient (Huber, 1967; White, 1980)."""
        root = self._root(self._determined(self._hessian()), self.gradient, self.loss, 1)
        scores = self._scores()
        scores = np.where(self.free, scores - scores.mean(0), 0)
        influences: Array = np.linalg.qr(scores @ root @ root.T, mode="r")  # as many rows as parameters now
        assumption = f"Robust (sandwich): {len(scores):,} independent rows, whatever their spreads."
        return Covariance(self.parameters, influences.T, self.free, assumption)

    # What they are made of

    def _determined(self, curvature: Curvature) -> Spectrum:
        if not np.isfinite(curvature.along(np.ones(self.x.size))):
            raise ValueError("the loss has no finite curvature here, so there are no standard errors")
        local = spectrum(curvature, self.free, self.parameters.scale(self.x))
        for k in np.flatnonzero((local.values <= 0) | local.flat(TRUSTED))[:1]:
            raise ValueError(
                f"the loss does not curve up along `{self.parameters.spell(local.directions[:, k])}`, so that has no "
                "standard error: remove or fix a parameter that the data cannot determine, or use a smooth loss"
            )
        return local

    def _root(self, local: Spectrum, gradient: Array, loss: float, factor: float) -> Array:
        """A square root of `factor` times the inverse of the curvature."""
        if self.roughly:
            self._check_close(local, gradient, loss, factor)
        return local.directions * np.sqrt(factor / local.values)

    def _check_close(self, local: Spectrum, gradient: Array, loss: float, factor: float) -> None:
        """A `fit` ends only near the minimum. That will do if it is within the errors, or the loss is close."""
        gain = -gradient @ local.newton_step(gradient) / 2
        if gain > max(factor * self.x.size, 0.05 * abs(loss)):
            raise ValueError(
                f"standard errors hold only at a minimum, but the loss can still improve by {gain / abs(loss):.0%}"
                ": run more epochs, or go on with `minimize(loss, result.x, data)`"
            )

    def _hessian(self) -> Hessian:
        reach = REACH * self.parameters.scale(self.x) * self.free
        if not self.problem.by_differences and is_kinked(self.problem, self.x, reach):
            raise ValueError(
                "the slope of the loss jumps at this minimum, as an absolute error's or a lasso's does, so its "
                "curvature gives no standard errors: use a smooth loss, or the bootstrap"
            )
        return self.problem.hessian(self.x, self.free)

    def _unseen_squares(self) -> LeastSquares:
        """The user's word that the loss is a sum of squares. Near a good fit, its Hessian is nearly 2 JᵀJ."""
        return LeastSquares(abs(self.loss), self.gradient, self._hessian(), 0)

    def least_squares(self) -> LeastSquares | None:
        problem, table = self.problem, self.problem.table
        found = problem.linearised(self.x, table.columns if table.in_memory else table.sample)
        if found is None:
            return None
        (residuals, _, multiple), matrix = found
        if table.in_memory:
            matrix = np.where(self.free, matrix, 0)
            total = float(residuals @ residuals)
            return LeastSquares(total, 2 * residuals @ matrix, gauss_newton(matrix), residuals.size, multiple)

        def normal_matrix(x: Array, *part: Array) -> Arrays:
            slopes = problem.linearised(x, part)[1]  # type: ignore[index]
            return (2 * slopes.T @ slopes,)

        counted = lambda x, *part: (len(problem.linearised(x, part)[1]),)  # type: ignore[index]
        count = round(float(problem.over_parts(counted, (self.x,), "sum")[0]))
        if problem.reduction == "mean":
            multiple *= residuals.size / count
        curvature = Hessian(problem.over_parts(normal_matrix, (self.x,))[0])
        return LeastSquares(self.loss, self.gradient, curvature, count, multiple)

    def _reduction_of_data(self) -> str:
        """How the loss combines the rows of `data`. It may have none, or close over other arrays of rows."""
        try:
            self.problem.table.check_rows()
            return self.problem.reduction
        except (ValueError, IndexError):
            return "other"

    def _form_of_likelihood(self) -> tuple[float, str]:
        """How many times the Hessian of the summed negative log-likelihood that of the loss is, and why."""
        problem = self.problem
        if problem.by_differences or not problem.table.in_memory:
            count: float = problem.table.rows if self._reduction_of_data() == "mean" else 1
            return 1 / count, f"a log-likelihood, {_over(count)}"
        rows = Rows(problem.traced(self.x))
        if self.loss < 0 and rows.is_a_product():  # at a peak of L, the Hessian of log L is that of L over L
            return -self.loss, "a likelihood, of which the logarithm is taken"
        count, factor = rows.averaged_over(), rows.outer_factor()
        if np.isclose(factor * count, DEVIANCE):
            return 2 / count, f"-2 times a log-likelihood, {_over(count)}"
        may_be_a_deviance = np.isclose(factor * count, -DEVIANCE)
        if may_be_a_deviance or (count == 1 and abs(factor) < 0.5):
            warn(
                f"the whole loss is multiplied by {abs(factor) * count:.6g}, which is not one over its number of rows. "
                'The errors hold only if it is a negative log-likelihood as it stands; those of `kind="robust"` hold '
                "at any scale",
                UserWarning,
            )
        return 1 / count, f"a log-likelihood, {_over(count)}"

    def _scores(self) -> Array:
        """Each row's part of the gradient."""
        problem, x, reduction = self.problem, self.x, self._reduction_of_data()
        if reduction != "other":
            check_fits("the rows' gradients", (problem.table.rows, x.size))
            found = []
            for part in problem.table.parts():
                found += [problem.on("slope", cut(part, slice(k, k + 1)), x)[1] for k in range(row_count(part))]
            return np.array(found) / (len(found) if reduction == "mean" else 1)

        rows = None if problem.by_differences else Rows(problem.traced(x))
        if rows is None or rows.in_a_loop:
            raise ValueError(
                "robust errors need the rows of the loss, and none can be seen: pass them in `data`, to a loss that is "
                "a sum or a mean over them"
            )
        check_fits("the rows' gradients", (rows.count, x.size))
        # A row's gradient is how the whole gradient changes with that row's weight.
        loss = Backpropagation(problem.objective).of_vector(problem.table.columns)
        ones = {length: np.ones(length) for length in rows.groups(x.size)}
        by_weight = lambda vector: grad(Rows(loss(vector)).reweighted)(ones)
        with using(tracking=False):
            scores = np.vstack([data_of(group) for group in jacobian(by_weight)(x).values()])
        unexplained = np.abs(self.gradient - scores.sum(0)) > 1e-6 * np.abs(scores).sum(0)
        if unexplained[self.free].any():
            warn(
                "some terms of the loss lie outside its sum over rows. They are taken to be the same for each row, as "
                "a penalty is. If they hold sums of the data, pass the rows in `data`",
                UserWarning,
            )
        return scores
