"""Minimising with no learning rate: cheap steps first, dearer ones where those falter, and a verdict at the end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...engine.core import Array
from ..curvature import DENSE, Spectrum
from ..diagnosis.advice import PLATEAU, levels_off
from ..diagnosis.kinks import is_kinked
from ..diagnosis.surroundings import CLEARLY, ROUNDING, Surroundings
from ..diagnosis.valleys import Valley
from ..diagnosis.verdict import Verdict, examine
from ..loop import Advance, Ending, Run
from ..parameters import FEW
from ..problem import Problem
from .newton_cg import newton_cg
from .points import Point, point_at
from .quasi_newton import bfgs, lbfgs
from .trust_region import levenberg_marquardt, newton

TOLERANCE = 1e-10
REACH = 1e-6
"""Of each parameter's size: the verdict looks this far for the minimum, and one Newton step makes up the rest."""
RUNAWAY = 1e50
"""A parameter that has grown by this factor, or a loss or slope that has changed by its square or cube, is gone."""
SETTLING_STEPS = 20
MOST_IDLE, NEXT_TO_NOTHING = 12, 1e-6
"""A search ends after this many verdicts in a row between which it gained no more than that share of the loss."""
REVIEW = 50
"""After every so many steps we ask whether they are getting anywhere."""


class Stepper(NamedTuple):
    step: Callable[[Problem, Point, Array, float], Point | None]
    """To a lower point, or to None if it can go no further than the last argument, times each parameter's size."""
    fineness: float
    """Its steps end at this multiple of `tol`."""
    patience: Callable[[int], float]
    """The steps that it gets, for so many parameters, before the next takes over."""


STEPPERS = {
    "gauss-newton": Stepper(levenberg_marquardt, 100, lambda size: 30),
    "lbfgs": Stepper(lbfgs, 1, lambda size: (20 if size <= FEW else 200) + 2 * size),
    "newton": Stepper(newton, 1e-3, lambda size: 1000),
    "bfgs": Stepper(bfgs, 1e-4, lambda size: np.inf),
}


def cheapest(problem: Problem) -> str:
    """The stepper to begin with."""
    few = problem.parameters.size <= FEW and problem.table.in_memory
    return "gauss-newton" if few and problem.is_sum_of_squares() else "lbfgs"


def settle(problem: Problem, x: Array, kinked: bool) -> Array | None:
    """Where the steps from `x` come to rest, if they soon do."""
    here = point_at(problem, x)
    if not np.isfinite(here.loss):
        return None
    if x.size > DENSE:
        plan = [(newton_cg, SETTLING_STEPS)]
    elif kinked or problem.by_differences:
        plan = [(bfgs, 10 * SETTLING_STEPS)]
    else:  # Gauss-Newton is safer far from the floor, and Newton quicker near it
        plan = [(levenberg_marquardt, SETTLING_STEPS), (newton, SETTLING_STEPS)]
    for stepper, steps in plan:
        here = here._replace(memory=None)
        for _ in range(steps):
            there = stepper(problem, here, problem.parameters.scale(here.x), 0)
            at_rest = there is None or here.loss - there.loss <= ROUNDING * abs(here.loss) / 100
            here = there or here
            if at_rest:
                break
    return here.x if at_rest else None


class SearchState(NamedTuple):
    stepper: str
    point: Point
    steps: int = 0
    """How many this stepper has taken."""
    reviewed: tuple[float, Array] | None = None
    """The loss and the point at the last review."""
    stuck: tuple[str, ...] = ()
    """The steppers that got no further than the loss `stuck_at`."""
    stuck_at: float = np.inf
    idle: int = 0
    failure: dict[str, Any] | None = None
    """How the first attempt ended, once a second is under way."""


class Search:
    def __init__(self, first: str, tol: float | None) -> None:
        self.first, self.tol = first, TOLERANCE if tol is None else tol
        self.found: Ending | None = None
        self.flat = False

    def start(self, run: Run, stored: dict[str, Any] | None) -> SearchState:
        self.problem, self.parameters = run.problem, run.problem.parameters
        self.problem.repeated = ("slope", "hessian") if self.first == "newton" else ("slope",)
        self.origin = point_at(self.problem, self.parameters.start)
        if stored:
            return SearchState(**{**stored, "point": Point(**stored["point"])})
        return SearchState(self.first, self.origin)

    def step(self, run: Run, state: SearchState) -> Advance | Ending:
        outcome = self.found or self._gone(state.point) or self._onward(state)
        if isinstance(outcome, Ending):
            outcome, self.found = self._second_attempt(state, outcome), None
        if isinstance(outcome, Ending):
            return outcome
        if outcome.point.x is state.point.x:
            return Advance(outcome, 0)
        points = [leaf[None] for leaf in self.parameters.arrays(outcome.point.x)]
        return Advance(outcome, 1, np.array([outcome.point.loss]), points)

    def ending(self, run: Run, state: SearchState) -> Ending:
        if self.found or state.failure:
            return self.found or self._first_failure(state)
        losses = run.saved.log.entries()[1]
        if run.iterations > 2 * REVIEW and losses[len(losses) // 2] - losses[-1] <= 1e-9 * abs(losses[-1]):
            return Ending(
                "stalled", "The loss stood still for half of the run, short of an optimum: try another start."
            )
        return Ending("max_iters", "No optimum was reached yet: raise max_iters, and pass `resume=result`.")

    def _rescuers(self) -> list[str]:
        """The steppers to turn to, in order. BFGS follows kinks, and Gauss-Newton sees the least curvature."""
        if self.parameters.size > DENSE:
            return [self.first]
        newton_pays = self.parameters.size <= FEW and not self.problem.by_differences
        return ["newton", "bfgs", "gauss-newton"] if newton_pays else ["bfgs", "newton", "gauss-newton"]

    def _onward(self, state: SearchState) -> SearchState | Ending:
        here, stepper, rescuers = state.point, STEPPERS[state.stepper], self._rescuers()
        if state.steps >= stepper.patience(here.x.size) and len(rescuers) > 1:
            if state.failure and state.stepper == "newton":
                return self._first_failure(state)
            successor = "bfgs" if state.stepper == "newton" else rescuers[0]
            return state._replace(stepper=successor, point=here._replace(memory=None), steps=0)
        if state.steps % REVIEW == 0 and (other := self._review(state)):
            return other
        if state.steps % REVIEW == 0:
            state = state._replace(reviewed=(here.loss, here.x))
        if here.gradient[self.problem.bounds.free(here.x, here.gradient)].any():
            there = stepper.step(self.problem, here, self.parameters.scale(here.x), stepper.fineness * self.tol)
            if there:
                return state._replace(point=there, steps=state.steps + 1)
        return self._at_rest(state)

    def _review(self, state: SearchState) -> SearchState | Ending | None:
        """Steps that gain nothing are at rest. Those that creep along a valley are overtaken by a leap."""
        if not state.steps or state.reviewed is None:
            return None
        here, (loss, x) = state.point, state.reviewed
        descent = self.origin.loss - here.loss
        if loss - here.loss <= ROUNDING * (abs(here.loss) + ROUNDING * descent):
            return self._at_rest(state)
        if (
            state.failure or here.x.size > FEW or (state.steps // REVIEW).bit_count() > 1
        ):  # ever more rarely, while leaps fail
            return None
        growth = np.nan_to_num(np.log(here.x / x), nan=0, posinf=0, neginf=0)
        around = Surroundings(self.problem, here.x, REACH * self.parameters.scale(here.x), descent)
        kinked = state.stepper == "bfgs"
        creeping = loss - here.loss < 0.5 * abs(loss)
        if not creeping or np.abs(growth).max() < 0.1:
            return None
        lower = Valley(around, growth * here.x, settle, kinked).leap()
        if lower is None:
            return None
        there = point_at(self.problem, lower)
        return state._replace(point=there, steps=REVIEW, reviewed=(here.loss, here.x))

    def _gone(self, here: Point) -> Ending | None:
        """End a run whose parameters or loss are on their way to overflow, or whose slope is about to vanish."""
        origin, scale, steepness = self.origin, self.parameters.scale(here.x), np.abs(here.gradient).max()
        bottomless = here.loss < -(RUNAWAY**3) * max(abs(origin.loss), 1)
        escaped = scale.max() > RUNAWAY * max(np.abs(origin.x).max(), 1)
        faded = 0 < steepness < min(np.abs(origin.gradient).max(), 1) / RUNAWAY**2
        on_a_tail = faded and (scale > self.parameters.floor).any() and not self.problem.bounds.any
        if not (bottomless or escaped or on_a_tail):
            return None
        far = self.parameters.name(int(np.argmax(np.abs(here.x - origin.x))))
        if on_a_tail or steepness * scale.max() < 1e-20 * (origin.loss - here.loss):
            return Ending("stalled", PLATEAU.format(f"the loss only levels off as {far} runs away"))
        return Ending("diverged", f"The loss has no optimum: it improves for ever along {far}. Check its sign.")

    def _at_rest(self, state: SearchState) -> SearchState | Ending:
        """When a stepper can go no further: another to try, a lower point, or the end."""
        problem, here = self.problem, state.point
        snapped = self._onto_bounds(here)
        if snapped is not here:
            return state._replace(point=snapped)
        descent = self.origin.loss - here.loss
        if abs(problem.loss_at(here.x) - here.loss) > 1000 * problem.precision * (abs(here.loss) + descent):
            return Ending("stalled", "The loss differs from call to call: fix its random draws, or pass a rate `lr`.")
        reach = max(REACH, 100 * self.tol) * self.parameters.scale(here.x)
        verdict = examine(problem, here.x, reach, descent, settle)
        self.flat = bool(verdict.words) and here.loss > ROUNDING * descent
        if verdict.finding == "minimum" and verdict.local:
            return self._polished(state, verdict, verdict.local, reach)

        gained = state.stuck_at - here.loss
        if gained > TOLERANCE * min(abs(here.loss), descent):
            # BFGS does better each time that it starts afresh, so only a run of it that gains nothing is stuck.
            stuck: tuple[str, ...] = () if state.stepper == "bfgs" else (state.stepper,)
        else:
            stuck = (*state.stuck, state.stepper)
        idle = state.idle + 1 if gained <= NEXT_TO_NOTHING * abs(here.loss) + ROUNDING * descent else 0
        state = state._replace(stuck=stuck, stuck_at=here.loss, idle=idle, steps=0)
        untried = [name for name in self._rescuers() if name not in stuck]
        if verdict.finding == "minimum":  # at a kink, which only BFGS goes all the way into
            untried = [name for name in untried if name == "bfgs"]
        if idle < MOST_IDLE and verdict.lower is not None:
            there = point_at(problem, verdict.lower)
            if there.loss < np.inf:
                return state._replace(stepper=(*untried, state.stepper)[0], point=there)
        if idle < MOST_IDLE and untried and verdict.finding != "plateau":
            return state._replace(stepper=untried[0], point=here._replace(memory=None))
        if verdict.finding in ("slope", "saddle"):  # a very flat minimum cannot be placed as closely as others
            wider = 100 * REACH * np.maximum(self.parameters.scale(here.x), np.minimum(np.abs(self.origin.x), 1))
            second_look = examine(problem, here.x, np.maximum(wider, reach), descent, settle)
            verdict = second_look if second_look.finding in ("minimum", "plateau") else verdict
        return self._conclusion(verdict, here)

    def _onto_bounds(self, here: Point) -> Point:
        """A minimum that only just touches its bound is exactly on it."""
        x, bounds = here.x, self.problem.bounds
        if not bounds.any:
            return here
        for bound in (bounds.low, bounds.high):
            x = np.where(np.abs(x - bound) <= REACH * self.parameters.scale(x), bound, x)
        if np.array_equal(x, here.x):
            return here
        there = point_at(self.problem, x)
        return there if there.loss <= here.loss + ROUNDING * abs(here.loss) else here

    def _polished(self, state: SearchState, verdict: Verdict, local: Spectrum, reach: Array) -> SearchState | Ending:
        """Use the verdict's curvature for a last Newton step. If that is not the last after all, Newton goes on."""
        problem, here, scale = self.problem, state.point, self.parameters.scale(state.point.x)
        converged, bounds = self._conclusion(verdict, here), problem.bounds
        step = local.newton_step(here.gradient)
        if np.abs(step / reach).max(initial=0) > 1:  # the loss is too blurred to show the way
            return converged
        x = bounds.clip(here.x + step)
        if np.array_equal(x, here.x):
            return converged
        there = self._onto_bounds(point_at(problem, x))
        length, next_length = (np.abs(each / scale).max() for each in (step, local.newton_step(there.gradient)))
        rounding = ROUNDING * (abs(here.loss) + self.origin.loss - here.loss)
        gained = here.loss - there.loss
        if not (gained > -rounding and (next_length < length or gained >= 0)):
            return converged
        stepper = "newton" if x.size <= DENSE else state.stepper
        unfinished = next_length > self.tol / 10 and state.stepper != stepper
        if not (unfinished or gained > max(rounding, CLEARLY * problem.noise(x) if gained > rounding else 0)):
            self.found = converged
        return state._replace(stepper=stepper, point=there, steps=0)

    def _conclusion(self, verdict: Verdict, here: Point) -> Ending:
        if verdict.finding == "minimum":
            return Ending("converged", f"An optimum was found.{verdict.words}")
        if verdict.finding == "plateau":
            return Ending("stalled", PLATEAU.format(verdict.words))
        return levels_off(self.problem, here.x, self.origin.loss - here.loss) or Ending(
            "stalled", f"No step helps any more, though {verdict.words}. {self._obstacle(here)}"
        )

    def _obstacle(self, here: Point) -> str:
        """What stands in the way on a slope."""
        problem, scale = self.problem, self.parameters.scale(here.x)
        downhill = -here.gradient * scale**2 / (np.abs(here.gradient * scale).max() or 1)
        if not np.isfinite(problem.slope(problem.bounds.clip(here.x + REACH * downhill))[0]):
            return (
                "The loss or its gradient is not a number just beyond. At the edge of its domain, give `bounds`; "
                "where it overflows or takes log(0), use a stable spelling such as `np.logaddexp`."
            )
        if is_kinked(problem, here.x, REACH * scale):
            return "The loss has a kink, a cusp or a jump here: try a smooth spelling, or another start."
        largest = self.parameters.name(int(np.argmax(np.abs(here.x))))
        return (
            f"Rounding hides the way on. If {largest} has run away, give it a bound or a penalty, or start elsewhere; "
            "otherwise centre and scale the data."
        )

    def _second_attempt(self, state: SearchState, ending: Ending) -> SearchState | Ending:
        """Cheap steps can overshoot to where there is no minimum. Newton's, from the start again, are more careful."""
        here = state.point
        if ending.status == "converged" and not (self.flat or state.failure):
            return ending
        # The loss is no lower than its noise allows us to say.
        outcome = {"status": ending.status, "message": ending.message, "x": here.x, "loss": here.loss}
        if ending.status == "stalled":
            outcome["loss"] += CLEARLY * self.problem.noise(here.x)
        if state.failure:
            margin = ROUNDING * (abs(here.loss) + ROUNDING * (self.origin.loss - here.loss))
            margin = -margin if self.flat and state.failure["status"] == "stalled" else margin
            unbeaten = state.failure["status"] != "diverged" and state.failure["loss"] < outcome["loss"] - margin
            if unbeaten or ending.status == "diverged":
                return self._first_failure(state)
            return ending._replace(x=self.parameters.arrays(here.x))
        if self.first == "newton" or here.x.size > FEW or here.x is self.origin.x:
            return ending
        return SearchState("newton", self.origin, failure=outcome)

    def _first_failure(self, state: Any) -> Ending:
        failure = state.failure
        x = self.parameters.arrays(failure["x"]) if failure["status"] != "diverged" else None
        return Ending(failure["status"], failure["message"], x=x)
