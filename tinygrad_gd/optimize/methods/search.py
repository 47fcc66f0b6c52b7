"""Minimising with no learning rate: cheap steps first, dearer ones where those falter, and a verdict at the end."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ...engine.core import Array
from ..curvature import DENSE, Spectrum
from ..diagnosis import causes
from ..diagnosis.kinks import SHARP, is_kinked
from ..diagnosis.surroundings import CLEARLY, ROUNDING, Surroundings
from ..diagnosis.valleys import Valley
from ..diagnosis.verdict import NEARLY_FLAT, REACH, Verdict, examine
from ..loop import Advance, Ending, Run
from ..parameters import FEW
from ..problem import Problem
from ..rough import Rough, goes_roughly
from .landing import LAST_STEP, NEAR, landing
from .points import Point, point_at
from .steppers import STEPPERS, rescuers, settle

TOLERANCE = 1e-10
REVIEW = 50
"""After every so many steps we ask whether they are getting anywhere."""
MOST_IDLE, NEXT_TO_NOTHING = 12, 1e-6
"""A search ends after this many verdicts in a row between which it gained no more than that share of the loss."""
SECOND_LOOK = 100
"""A very flat minimum cannot be placed as closely as others. So before giving up, we look this many times as far."""
DEAR_LEAP = 0.1
"""Among kinks or by differences a leap costs hundreds of steps, so some element must be growing by this share."""
STEPS_LEFT = 100
"""Steps that have shrunk to `tol` may still be this many of them from the minimum."""

Stage = Literal["rough", "near", "fine"]
"""How far steps go: near to the minimum on slopes by differences, as near on exact ones, or all the way."""


class SearchState(NamedTuple):
    stepper: str
    point: Point
    steps: int = 0
    """How many this stepper has taken."""
    reviewed: float = np.inf
    """The loss at the last review."""
    anchor: Array = None
    """The point from which a leap was last tried."""
    stuck: tuple[str, ...] = ()
    """The steppers that got no further than the loss `stuck_at`."""
    stuck_at: float = np.inf
    idle: int = 0
    stage: Stage = "fine"

    def turned_to(self, stepper: str, point: Point, stage: Stage = "fine") -> "SearchState":
        fresh = point._replace(memory=None)
        return self._replace(stepper=stepper, point=fresh, steps=0, reviewed=np.inf, stage=stage)


class Search:
    """One attempt from the start. A `careful` one takes no leaps."""

    def __init__(self, first: str, tol: float | None, careful: bool = False) -> None:
        self.first, self.tol, self.careful = first, TOLERANCE if tol is None else tol, careful
        self.found: Ending | None = None
        """The ending, once only its last step is left to record."""
        self.flat = False
        """Whether the minimum that was found is one of many."""

    def start(self, run: Run, stored: dict[str, Any] | None) -> SearchState:
        self.problem, self.parameters = run.problem, run.problem.parameters
        self.problem.repeated = ("slope", "hessian") if self.first == "newton" else ("slope",)
        self.origin, self.rescuers = point_at(self.problem, self.parameters.start), rescuers(self.problem)
        self.stepping = self.problem  # as the steppers see it
        if stored:
            return SearchState(**{**stored, "point": Point(**stored["point"])})
        if self.first == "newton" or self.parameters.size > FEW:
            return SearchState(self.first, self.origin)
        return SearchState(self.first, self.origin, stage="rough" if goes_roughly(self.problem, self.first) else "near")

    def step(self, run: Run, state: SearchState) -> Advance | Ending:
        x, loss, gradient, _ = state.point
        ending = self.found or causes.gone(self.problem, x, loss, gradient, self.origin.loss)
        outcome = ending or (self._roughly(state) if state.stage == "rough" else self._onward(state))
        if isinstance(outcome, Ending):
            return outcome
        return Advance(outcome, 0) if outcome.point.x is x else self.advance(outcome)

    def advance(self, state: SearchState) -> Advance:
        points = [leaf[None] for leaf in self.parameters.arrays(state.point.x)]
        return Advance(state, 1, np.array([state.point.loss]), points)

    def ending(self, run: Run, state: SearchState) -> Ending:
        return self.found or Ending(
            "max_iters", "No optimum was reached yet: raise max_iters, and pass `resume=result`."
        )

    def descent(self, here: Point) -> float:
        return self.origin.loss - here.loss

    def rounding(self, here: Point) -> float:
        """A change in the loss that is none, even where the loss has come down to 0."""
        return ROUNDING * (abs(here.loss) + ROUNDING * self.descent(here))

    # On the way

    @cached_property
    def rough(self) -> Rough:
        return Rough(self.problem, of_residuals=self.first == "gauss-newton")

    def _roughly(self, state: SearchState) -> SearchState | Ending:
        """A rough step. After the last comes a landing; failing that, Newton's rough steps; and then exact ones."""
        here = state.point
        is_tired = state.steps >= STEPPERS[self.first].patience(here.x.size)
        there = None if is_tired else self._stepped(self.rough, state, max(NEAR, self.tol))
        if there:
            return state._replace(point=there, steps=state.steps + 1)
        if goes_roughly(self.problem, "lbfgs"):  # so a Hessian by differences of the loss is cheap too
            if landed := self._landed(self.rough, state):
                return landed
            if state.stepper == "lbfgs" and state.steps:
                return state.turned_to("newton", here, "rough")
        exact = point_at(self.problem, here.x)
        if exact.loss == np.inf:  # the plain call has a value here, but backpropagation has no slope
            return state.turned_to(self.first, self.origin, "near")
        if is_tired or state.stepper != self.first:
            return state.turned_to(self.rescuers[0], exact)
        onward = state.turned_to(self.first, exact, "near")
        return self._at_rest(onward) if state.steps else onward

    def _stepped(self, problem: Problem, state: SearchState, tol: float) -> Point | None:
        here, bounds = state.point, problem.bounds
        slopes = here.gradient[bounds.free(here.x, here.gradient)] if bounds.any else here.gradient
        return STEPPERS[state.stepper].step(problem, here, self.parameters.scale(here.x), tol) if slopes.any() else None

    def _landed(self, problem: Problem, state: SearchState) -> SearchState | None:
        there = landing(self.problem, problem, state.point, self.tol, self.descent(state.point))
        if there is None:
            return None
        self.found, self.problem.confirmed_loss = self._converged(Verdict("minimum")), there.loss
        return state._replace(point=there)

    def _onward(self, state: SearchState) -> SearchState | Ending:
        here, stepper = state.point, STEPPERS[state.stepper]
        if self.rescuers and state.steps >= stepper.patience(here.x.size):
            return state.turned_to("bfgs" if state.stepper == "newton" else self.rescuers[0], here)
        if state.steps % REVIEW == 0:
            if state.reviewed - here.loss <= self.rounding(here):
                return self._at_rest(state)
            state = self._after_a_leap(state)._replace(reviewed=here.loss)
            if state.point is not here:
                return state
        least = max(NEAR, self.tol) if state.stage == "near" else stepper.fineness * self.tol
        there = self._stepped(self.stepping, state, least)
        return state._replace(point=there, steps=state.steps + 1) if there else self._at_rest(state)

    def _after_a_leap(self, state: SearchState) -> SearchState:
        """Overtake steps that creep along a valley. While leaps fail, they are tried ever more rarely."""
        problem, here, anchor = self.problem, state.point, state.anchor
        is_due = (state.steps // REVIEW).bit_count() <= 1
        if self.careful or here.x.size > FEW or not is_due:
            return state
        state = state._replace(anchor=here.x)
        creeping = state.reviewed - here.loss < abs(here.loss)
        if anchor is None or not creeping:
            return state
        growth = np.nan_to_num(np.log(here.x / anchor), nan=0, posinf=0, neginf=0)
        reach = REACH * self.parameters.scale(here.x)
        kinked = is_kinked(problem, here.x, reach)
        least_growth = DEAR_LEAP if kinked or problem.by_differences else 0
        if np.abs(growth).max() <= least_growth:
            return state
        around = Surroundings(problem, here.x, reach, self.descent(here))
        lower = Valley(around, growth * here.x, settle, kinked).leap()
        return state if lower is None else state._replace(point=point_at(problem, lower), steps=REVIEW)

    # At rest

    def _at_rest(self, state: SearchState) -> SearchState | Ending:
        """When a stepper can go no further: a lower point, another stepper to try, or the end."""
        problem, here, descent = self.problem, state.point, self.descent(state.point)
        may_land = here.x.size <= FEW and not problem.by_differences  # which has had its landing, on rough slopes
        if may_land and (landed := self._landed(problem, state)):
            return landed
        if state.stage == "near":
            return state._replace(stage="fine", reviewed=np.inf)
        snapped = self._onto_bounds(here)
        if snapped is not here:
            return state._replace(point=snapped, reviewed=np.inf)
        wobble = abs(problem.loss_at(here.x) - problem.loss_at(here.x))
        if wobble > NEXT_TO_NOTHING * abs(here.loss) + self.rounding(here):
            return Ending("stalled", "The loss differs from call to call: fix its random draws, or pass a rate `lr`.")
        if collapse := causes.collapsed(problem, here.x, here.loss):
            return collapse
        if pole := causes.pole(problem, here.x, here.loss, self.origin.loss):
            return pole
        reach = max(REACH, STEPS_LEFT * self.tol) * self.parameters.scale(here.x)
        verdict = examine(problem, here.x, reach, descent, settle)
        self.stepping = problem.sharper_than(SHARP * reach) if verdict.kinked else problem
        if verdict.finding == "minimum" and verdict.local:
            return self._polished(state, verdict, verdict.local, reach)
        if onward := self._rescued(self._noting_a_halt(state), verdict):
            return onward
        if verdict.finding in ("slope", "saddle"):
            sizes = np.maximum(reach, REACH * np.minimum(np.abs(self.origin.x), 1))
            second = examine(problem, here.x, SECOND_LOOK * sizes, descent, settle)
            verdict = second if second.finding in ("minimum", "plateau") else verdict
        if verdict.finding == "minimum":
            return self._converged(verdict)
        return causes.no_step_helps(problem, here.x, descent, verdict)

    def _noting_a_halt(self, state: SearchState) -> SearchState:
        loss, descent, gained = state.point.loss, self.descent(state.point), state.stuck_at - state.point.loss
        stuck = (*state.stuck, state.stepper)
        if gained > TOLERANCE * min(abs(loss), descent):
            # BFGS does better each time that it starts afresh, so only a run of it that gains nothing is stuck.
            stuck = () if state.stepper == "bfgs" else (state.stepper,)
        idle = state.idle + 1 if gained <= NEXT_TO_NOTHING * abs(loss) + ROUNDING * descent else 0
        return state._replace(stuck=stuck, stuck_at=loss, idle=idle)

    def _rescued(self, state: SearchState, verdict: Verdict) -> SearchState | None:
        """Go on from the lower point that the verdict saw, or with a stepper that has not yet been stuck here."""
        if state.idle >= MOST_IDLE or verdict.finding == "plateau":
            return None
        untried = [name for name in self.rescuers if name not in state.stuck]
        if verdict.finding == "minimum":  # at a kink, which only BFGS goes all the way into
            untried = [name for name in untried if name == "bfgs"]
        if verdict.lower is not None:
            there = point_at(self.problem, verdict.lower)
            if there.loss < np.inf:
                return state.turned_to(untried[0] if untried else state.stepper, there)
        if untried:
            return state.turned_to(untried[0], state.point)
        return None if verdict.finding == "minimum" else self._along_the_edge(state)

    def _along_the_edge(self, state: SearchState) -> SearchState | None:
        """The edge of the loss's domain stops every step. With the elements that touch it held, the others can move."""
        problem, here = self.problem, state.point
        edge, held = causes.at_the_edge(problem, here.x), problem
        if not 0 < len(edge) < here.x.size:
            return None
        for position in edge:
            held = held.holding(position, here.x[position])
        there = point_at(problem, settle(held, here.x, False)[0])
        is_lower = here.loss - there.loss > TOLERANCE * abs(here.loss)
        return state.turned_to(state.stepper, there) if is_lower else None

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
        problem, here, converged = self.problem, state.point, self._converged(verdict)
        step = local.newton_step(here.gradient)
        x = problem.bounds.clip(here.x + step)
        is_blurred = np.abs(step / reach).max() > 1
        if is_blurred or np.array_equal(x, here.x):
            return converged
        there, scale = self._onto_bounds(point_at(problem, x)), self.parameters.scale(x)
        length, next_length = (np.abs(each / scale).max() for each in (step, local.newton_step(there.gradient)))
        gained, rounding = here.loss - there.loss, ROUNDING * (abs(here.loss) + self.descent(here))
        is_nearer = gained >= 0 or (gained > -rounding and next_length < length)
        if not is_nearer:
            return converged
        stepper = "newton" if x.size <= DENSE else state.stepper
        more_digits = stepper != state.stepper and next_length > LAST_STEP * self.tol
        # A parameter may be so much smaller than `reach` supposes that even this short step matters.
        mattered = gained > rounding and gained > CLEARLY * problem.noise(x)
        # Beside the floor of a curved valley, the Hessian shows a bend along it, in proportion to the distance.
        may_be_flat = local.values[0] < CLEARLY * length * local.values[-1] and not local.flat(NEARLY_FLAT).any()
        if not (more_digits or mattered or may_be_flat):
            self.found = converged
        return state.turned_to(stepper, there)

    def _converged(self, verdict: Verdict) -> Ending:
        self.flat = bool(verdict.words)
        return Ending("converged", f"An optimum was found.{verdict.words}")
