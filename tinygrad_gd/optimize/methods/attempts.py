"""A search, and a more careful one from the start again where the first ends badly.

Cheap steps can overshoot: onto a plateau, or to a flat minimum at which two parts of a model have merged into one.
"""

import math
from typing import Any, NamedTuple

from ...engine.core import Array
from ..diagnosis.surroundings import CLEARLY, ROUNDING
from ..loop import Advance, Ending, Run, Status
from ..parameters import FEW
from .search import Search, SearchState

SECOND_ATTEMPT = 1000
"""The steps that it gets. One that needs more is creeping along the valley that the first one leapt down."""


class Attempt(NamedTuple):
    """How one ended."""

    status: Status
    message: str
    x: Array
    loss: float
    """No lower than its noise allows us to say."""


class AttemptsState(NamedTuple):
    search: SearchState
    first: Attempt | None = None
    """Set once the second attempt is under way."""
    deadline: float = math.inf


class Attempts:
    def __init__(self, first: str, tol: float | None) -> None:
        self.search, self.second = Search(first, tol), Search("newton", tol, careful=True)

    def start(self, run: Run, stored: dict[str, Any] | None) -> AttemptsState:
        if stored is None:
            return AttemptsState(self.search.start(run, None))
        first = Attempt(**stored["first"]) if stored["first"] else None
        self.search = self.second if first else self.search
        return AttemptsState(self.search.start(run, stored["search"]), first, stored["deadline"])

    def step(self, run: Run, state: AttemptsState) -> Advance | Ending:
        if run.iterations >= state.deadline:
            return self.ending(run, state)
        outcome = self.search.step(run, state.search)
        if isinstance(outcome, Advance):
            return outcome._replace(state=state._replace(search=outcome.state))
        if state.first:
            return self._better(run, state.first, self._attempt(state.search, outcome))
        if not self._is_worth_another(state.search, outcome):
            return outcome
        first, self.search = self._attempt(state.search, outcome), self.second
        again = self.search.start(run, None)
        return self.search.advance(again)._replace(state=AttemptsState(again, first, run.iterations + SECOND_ATTEMPT))

    def ending(self, run: Run, state: AttemptsState) -> Ending:
        outcome = self.search.ending(run, state.search)
        return self._better(run, state.first, self._attempt(state.search, outcome)) if state.first else outcome

    def _is_worth_another(self, state: SearchState, ending: Ending) -> bool:
        search, here = self.search, state.point
        if search.first == "newton" or here.x.size > FEW or here.x is search.origin.x:
            return False
        is_a_perfect_fit = abs(here.loss) <= ROUNDING * search.descent(here)
        return ending.status != "converged" or (search.flat and not is_a_perfect_fit)

    def _attempt(self, state: SearchState, ending: Ending) -> Attempt:
        x, loss = state.point.x, state.point.loss
        noise = self.search.problem.noise(x) if ending.status == "stalled" else 0
        return Attempt(ending.status, ending.message, x, loss + CLEARLY * noise)

    def _better(self, run: Run, first: Attempt, second: Attempt) -> Ending:
        """The lower of the two. A minimum is a better answer than a way down that has no end."""
        if first.status == "diverged" or second.status == "max_iters":
            second_wins = second.status == "converged"
        elif abs(first.loss - second.loss) > ROUNDING * abs(first.loss):
            second_wins = second.loss < first.loss and second.status != "diverged"
        else:  # a flat minimum that is as low as a plateau is that plateau, seen from further out
            second_wins = second.status == "converged" and (first.status == "converged" or not self.search.flat)
        status, message, x, _ = second if second_wins else first
        return Ending(status, message, x=None if status == "diverged" else run.problem.parameters.arrays(x))
