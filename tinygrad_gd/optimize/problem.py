"""A loss together with its data: its value and derivatives over all the rows, however they are stored."""

import copy
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..compiler.backends import Backend
from ..engine.core import Array
from ..engine.memory import check_fits
from ..engine.mode import using
from ..engine.pullback import Pullback
from ..engine.value import Value, as_value, data_of, node_of
from ..transforms import grad, jacobian
from .curvature import Curvature, Hessian, gauss_newton
from .data import Columns, Table, cut
from .differences import NOISE_SPACING, Differences
from .noise import dip, noise_at, rounding_in
from .objective import Backpropagation, Objective
from .parts import PartFunction, Reduction, adds_up, combined, on_part, penalty
from .recordings import SHORT_RUN, Recordings, compiled
from .rules import Arrays
from .squares import Squares, squares_in
from .survey import Survey

if TYPE_CHECKING:
    from ..compiler.scan import Outcome, StepFunction

T = TypeVar("T")

EXACT_SPACING = 1e-9
"""For measuring noise where no step has to overcome it: short, so that no feature of the loss is taken for noise."""
DIFFERENCE_RESOLUTION = 1e-8
"""A Hessian by differences holds about half the digits of an exact one."""
GRADIENT_STEP = 1e-5
"""Of each element's size, for differences of the gradient. This is the cube root of a float's precision."""
RECORDED_NUMBERS = 2**21
"""A recorded Hessian keeps a copy of the graph's arrays for each parameter, where an eager one has a few at a time."""
RETREAT = 1, 0.999, 0.99, 0.9, 0.5, 0
"""Shares of the way from the start. A point that only a few rows refuse is mostly just outside."""
NO_SLOPE = b"", np.nan, None


class Problem:
    """The methods see only this. Its points are vectors, except where a tuple `x` of arrays is asked for."""

    def __init__(self, objective: Objective, table: Table, backend: Backend) -> None:
        self.objective, self.table, self.backend = objective, table, backend
        self.parameters, self.bounds = objective.parameters, objective.parameters.bounds
        self.derivatives: Backpropagation | Differences = Backpropagation(objective)
        self.started = self.stops_on_purpose = self.inset = False
        self.twice_differentiable = True
        self.repeated: tuple[str, ...] = ()  # what a method needs at every step; the rest is not worth native code
        self.compiled: dict[tuple[str, bool], PartFunction] = {}
        self.taken: dict[Any, int] = {}  # for `Scan`
        self.calls = Counter[str]()
        self.survey: Survey | None = None
        self.recordings: Recordings | None = None
        self.plain_loss: Callable[[Array], float] | None = None
        """The plain call at a vector, once it is known to give the traced loss. It costs far less."""
        self.confirmed_loss = np.nan
        """That of a minimum around which plain calls gave just what the traced loss and its slope foretold."""
        self.last_slope: tuple[bytes, float, Array] = NO_SLOPE
        self._last_hessian: tuple[Array, Array] = None, None

    def use_differences(self, reason: str) -> None:
        self.derivatives, self.backend = Differences(self.objective, reason), "eager"
        self.twice_differentiable, self._last_hessian = False, (None, None)
        self.survey = self.recordings = self.plain_loss = None
        self.last_slope = NO_SLOPE
        vars(self).pop("reduction", None)

    @property
    def by_differences(self) -> bool:
        return isinstance(self.derivatives, Differences)

    @property
    def obstacle(self) -> str:
        """Why derivatives are taken by differences, if they are."""
        return self.derivatives.reason if isinstance(self.derivatives, Differences) else ""

    def restricted(self, columns: Columns) -> "Problem":
        """The same loss on some of the rows."""
        other = Problem(self.objective, Table(dict(zip(self.table.names, columns, strict=True))), self.backend)
        if isinstance(self.derivatives, Differences):
            other.use_differences(self.derivatives.reason)
        return other

    def holding(self, position: int, value: float) -> "Problem":
        """The same loss with one more element fixed."""
        other = copy.copy(self)
        other.bounds = self.bounds.holding(position, value)
        return other

    def from_inside(self) -> "Problem":
        """The same loss, whose slope on a bound is taken just inside it. That of `abs` at a bound of 0 is then 1."""
        other = copy.copy(self)
        other.inset, other.last_slope = bool(self.bounds.any), NO_SLOPE
        return other

    def sharper_than(self, lengths: Array) -> "Problem":
        """The same loss, whose differences span no more than `lengths`, so that they do not smear a kink."""
        other = copy.copy(self)
        if isinstance(self.derivatives, Differences):
            other.derivatives = sharp = Differences(self.objective, self.obstacle)
            sharp.longest, other.last_slope = lengths, NO_SLOPE
        return other

    # Rows

    @cached_property
    def precision(self) -> float:
        """The share by which two ways of computing one loss or gradient may differ."""
        single = any(each.dtype == np.float32 for each in (*self.table.columns, *self.parameters.layout.arrays))
        return 1e-5 if single or self.by_differences else 1e-9

    @cached_property
    def reduction(self) -> Reduction:
        """Whether the loss is a "mean" or a "sum" over rows, plus terms in the parameters alone; or else "other"."""
        sample, slope = self.table.sample, self.derivatives.slope
        points = self.parameters.start, self.parameters.nearby()
        for reduction in ("mean", "sum"):
            if all(adds_up(reduction, slope, x, sample, self.precision, sample) for x in points):
                return reduction
        return "other"

    def has_penalty(self) -> bool:
        x, few, slope = self.parameters.nearby(), cut(self.table.sample, slice(2)), self.derivatives.slope
        extra, whole = penalty(slope, (x,), few)[1], slope(x, *few)[1]
        return bool((np.abs(extra) > self.precision * np.abs(whole).max()).any())

    def check_combines(self) -> None:
        """Refuse a loss that cannot be put together from parts. Rows unlike the sample's may show it, so try all."""
        slope, point = self.derivatives.slope, self.parameters.nearby()
        test = partial(adds_up, self.reduction, slope, point, self.table.sample, self.precision)
        if self.reduction == "other" or not all(self.table.map(test)):
            raise ValueError(
                "this data is worked on in chunks, whose results can be combined only for a loss that is a sum or a "
                "mean over rows, plus terms in the parameters alone. This loss is neither: split in two, some rows "
                "gave another answer than together (as for an RMSE, a median, a maximum or a mean of some rows only). "
                "Use a loss with the same minimum, such as the MSE for the RMSE, or load the data with `np.array`"
            )

    def over_parts(self, function: PartFunction, args: Arrays, reduction: Reduction | None = None) -> Arrays:
        parts = self.table.map(partial(on_part, function, args))
        return combined(reduction or self.reduction, function, args, parts, self.table.sample)

    def total(self, name: str, *args: Any) -> Arrays:
        """The result of the method of `derivatives` that has this name, over all the rows."""
        if self.table.in_memory:
            return self.on(name, self.table.columns, *args)
        return self.over_parts(getattr(self.derivatives, name), args)

    def on(self, name: str, columns: Columns, *args: Any) -> Arrays:
        function, key = getattr(self.derivatives, name), (name, self.objective.zero_weights_win)
        self.calls[name] += 1
        if self._is_worth_recording(name):
            if key not in self.compiled:
                backend = "auto" if self.backend == "native" and name not in self.repeated else self.backend
                self.compiled[key] = compiled(function, backend, self.objective)
            function = self.compiled[key]
        elif self.recordings and not self.objective.zero_weights_win:
            function = self.recordings.function(name) or function
        return tuple(map(data_of, function(*args, *columns)))

    def _is_worth_recording(self, name: str) -> bool:
        if self.backend == "eager" or (self.backend == "auto" and self.calls[name] <= SHORT_RUN):
            return False
        if name == "hessian":
            return self.survey is not None and self.survey.elements * self.parameters.size <= RECORDED_NUMBERS
        return True

    def scan(self, step: "StepFunction", compile_it: bool = True) -> Callable[..., "Outcome"]:
        """A `Scan` of `step`, which calls the loss, logs it first, and stops if it is NaN."""
        from ..compiler.scan import Scan  # on first use, which keeps `import tinygrad_gd` light

        backend, objective = self.backend if compile_it else "eager", self.objective
        scans = [Scan(step, backend, objective.function, self.taken) for _ in range(2)]
        last_loss = lambda outcome: outcome[1][0][-1]
        return lambda *args: self._past_zero_weights(lambda: scans[objective.zero_weights_win](*args), last_loss)

    def _past_zero_weights(self, compute: Callable[[], T], loss_in: Callable[[T], Array]) -> T:
        """Where the loss is NaN only by `0 * inf`, as a log loss's is for one confident row, that term is left out."""
        found, objective = compute(), self.objective
        if objective.zero_weights_win or not math.isnan(loss_in(found)):
            return found
        objective.zero_weights_win = True
        found = compute()
        objective.zero_weights_win = not math.isnan(loss_in(found))
        return found

    def needs_zero_weights(self, vector: Array) -> bool:
        """Whether the loss as it is written is NaN at `vector`, and has a value only because zero weights win."""
        if not self.objective.zero_weights_win:
            return False
        self.objective.zero_weights_win = False
        try:
            return math.isnan(self.total("value", self.parameters.arrays(vector))[0])
        finally:
            self.objective.zero_weights_win = True

    # Values and slopes

    def loss(self, x: Arrays) -> float:
        is_a_vector = self.parameters.size == self.parameters.layout.size  # `x` may change a fixed element
        if self.plain_loss and is_a_vector:
            return self.loss_at(self.parameters.point(x))
        return self._traced_loss(x)

    def _traced_loss(self, x: Arrays) -> float:
        try:
            return float(self._past_zero_weights(partial(self.total, "value", x), itemgetter(0))[0])
        except np.linalg.LinAlgError:  # how `cholesky` says what `log` says with a NaN: this is outside the domain
            return np.nan

    def loss_at(self, vector: Array) -> float:
        if self.plain_loss:
            try:
                loss = self.plain_loss(vector)
            except (ArithmeticError, ValueError):
                loss = np.nan
            if loss == loss:  # for a NaN or an error, the traced call knows what is meant
                return loss
        return self._traced_loss(self.parameters.arrays(vector))

    def lowest(self, points: list[Arrays]) -> tuple[float, Arrays]:
        """The lowest finite loss among `points`, with its point."""
        found = [(self.loss(x), x) for x in points if np.isfinite(self.parameters.vector(x)).all()]
        return min(found, key=lambda pair: pair[0] if np.isfinite(pair[0]) else np.inf)

    def retreat(self, vector: Array) -> tuple[float, Arrays]:
        """`lowest` on the way back to the start, from a point that may be outside the domain of some rows."""
        parameters = self.parameters
        points = [parameters.start + share * (vector - parameters.start) for share in RETREAT]
        return self.lowest([parameters.layout.rounded(parameters.arrays(point)) for point in points])

    def noise(self, vector: Array) -> float:
        """About how much of the loss at `vector` is rounding."""
        if self.table.in_memory and not self.by_differences:
            with suppress(np.linalg.LinAlgError):
                loss = self.traced(vector)
                rounding = rounding_in(loss)
                if rounding is not None:
                    return max(rounding, np.nan_to_num(dip(self.loss_at, vector, data_of(loss), self.parameters)))
        spacing = NOISE_SPACING if self.by_differences else EXACT_SPACING
        return noise_at(self.loss_at, vector, self.parameters, spacing)

    def slope(self, vector: Array) -> tuple[float, Array]:
        """The loss and its gradient. The loss is infinite wherever either is not a number."""
        key = vector.tobytes()
        if key != self.last_slope[0]:  # the verdict looks where the last step has just looked
            self.last_slope = key, *self._slope(vector)
        return self.last_slope[1:]

    def _slope(self, vector: Array) -> tuple[float, Array]:
        if self.inset:
            vector = self.bounds.just_inside(vector)
        try:
            loss, gradient = self._past_zero_weights(partial(self.total, "slope", vector), itemgetter(0))
        except np.linalg.LinAlgError:
            return np.inf, np.full_like(vector, np.nan)
        gradient = gradient.astype(float, copy=False)
        if loss == -np.inf or (not np.isnan(loss) and np.isfinite(gradient).all()):
            return float(loss), gradient
        # A root is infinitely steep at a bound of 0. All that matters there is which way it slopes.
        steep = np.isinf(gradient) & self.bounds.touched(vector)
        gradient = np.where(steep, np.sign(gradient) * (np.abs(gradient[~steep]).max(initial=0) or 1), gradient)
        sound = not np.isnan(loss) and np.isfinite(gradient).all()
        return float(loss) if sound else np.inf, gradient

    # Curvature

    def hvp(self, vector: Array, direction: Array) -> Array:
        """The Hessian times `direction`."""
        exact = self._exactly("hvp", vector, direction)
        if exact is not None and np.isfinite(exact).all():
            return exact
        return self._change_in_slope(vector, direction)

    def hessian_times(self, vector: Array) -> Callable[[Array], Array]:
        """`hvp` at one point. The graph of the gradient is built once, and each product is one pass back through it."""
        if not (self.twice_differentiable and self.table.in_memory):
            return partial(self.hvp, vector)
        point, loss = Value(vector), Backpropagation(self.objective).of_vector(self.table.columns)
        try:
            with using(tracking=True):
                back = Pullback(as_value(grad(loss)(point)), [node_of(point)])
        except (TypeError, ValueError):  # from a rule that cannot be differentiated
            return partial(self.hvp, vector)

        def times(direction: Array) -> Array:
            with using(tracking=False):
                product = back(direction, loud=False)[0]
            return product if np.isfinite(product).all() else self._change_in_slope(vector, direction)

        return times

    def _change_in_slope(self, vector: Array, direction: Array) -> Array:
        sizes = np.minimum(self.parameters.scale(vector), self.bounds.high - self.bounds.low)
        h = GRADIENT_STEP / np.abs(direction / sizes)[direction != 0].max()
        behind, ahead = self.bounds.segment(vector, h * direction)
        return (self.slope(ahead)[1] - self.slope(behind)[1]) / (2 * h)

    def hessian(self, vector: Array, free: Array) -> Hessian:
        """In the `free` elements, and zero in the others. It holds NaN where the curvature cannot be had."""
        check_fits("the Hessian", (vector.size, vector.size))
        if self.by_differences:
            return Hessian(self.total("hessian", vector, free)[0], DIFFERENCE_RESOLUTION)
        if vector is not self._last_hessian[0]:  # the verdict looks where Newton's method has just looked
            self._last_hessian = vector, self._exactly("hessian", vector)
        exact = np.nan if self._last_hessian[1] is None else self._last_hessian[1]
        matrix = np.where(free & free[:, None], exact, 0.0)
        # Where a rule has no second derivative, as for `abs(x)**1.5` at 0, the gradients nearby still show one.
        missing = np.flatnonzero(~np.isfinite(matrix).all(1))
        for k in missing:
            matrix[k] = matrix[:, k] = np.where(free, self._change_in_slope(vector, self.parameters.axis(k)), 0)
        symmetric = matrix / 2 + matrix.T / 2
        return Hessian(symmetric, DIFFERENCE_RESOLUTION) if len(missing) else Hessian(symmetric)

    def _exactly(self, name: str, *args: Array) -> Array:
        """A second derivative, or None if the rule of a `tg.primitive` cannot be differentiated."""
        if self.twice_differentiable:
            try:
                return self.total(name, *args)[0]
            except (TypeError, ValueError):  # the gradient was had, so the loss itself is sound
                self.twice_differentiable = False
        return None

    def traced(self, vector: Array) -> Value:
        """The loss on the data in memory, with its graph."""
        with using(tracking=True):
            return Backpropagation(self.objective).of_vector(self.table.columns)(Value(vector))

    def is_sum_of_squares(self) -> bool:
        if self.survey and self.survey.residuals:
            return True
        return not self.by_differences and squares_in(self.traced(self.parameters.start)) is not None

    def linearised(self, vector: Array, columns: Columns) -> tuple[Squares, Array] | None:
        """If the loss on these rows is a sum of squares: that, and the Jacobian of its residuals."""
        if isinstance(self.derivatives, Differences):
            return None
        loss, found = self.derivatives.of_vector(columns), list[Squares]()

        def residuals(x: Array) -> Array:
            squares = squares_in(loss(x))
            if squares is None:
                return x[:0]
            found.append(squares._replace(residuals=data_of(squares.residuals)))
            return squares.residuals

        with using(tracking=False):
            matrix = jacobian(residuals)(vector)
        return (found[0], matrix) if found else None

    def gauss_newton(self, vector: Array, free: Array) -> Curvature | None:
        """The curvature that the residuals' slopes imply, if the loss is a sum of squares."""
        found = self.linearised(vector, self.table.columns) if self.table.in_memory else None
        if found is None:
            return None
        (residuals, power, _), matrix = found
        outer_slope = power * (residuals @ residuals) ** (power - 1)
        return gauss_newton(np.sqrt(outer_slope) * np.where(free, matrix, 0))
