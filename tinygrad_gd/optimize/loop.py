"""The one loop that runs every method, with what goes on around it: history, progress bar, callback and validation."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from ..engine.core import Array
from .history import PathLog
from .problem import Problem
from .rules import Arrays

BAR_DELAY = 1.0
"""Seconds before a progress bar appears by itself."""

Status = Literal["converged", "finished", "stalled", "diverged", "max_iters", "interrupted"]


class Ending(NamedTuple):
    status: Status
    message: str
    suggested_lr: float | None = None
    x: Arrays | None = None
    """The point to return, if the method knows better than the history."""


class Advance(NamedTuple):
    """Some `steps`, of which the last few make entries in the history, with these losses and points."""

    state: Any
    steps: int
    losses: Array = np.empty(0)
    points: Sequence[Array] = ()


class Method(Protocol):
    """A way downhill. Its state is a named tuple of numbers and arrays, so a run can be stored and resumed."""

    def start(self, run: "Run", stored: dict[str, Any] | None) -> Any:
        """The first state, or the one whose fields are `stored`."""

    def step(self, run: "Run", state: Any) -> Advance | Ending:
        """Go on by one step, or by as many as are quicker taken together; or say why the run is over."""

    def ending(self, run: "Run", state: Any) -> Ending:
        """How things stand when the iterations or epochs are used up."""


def iterate(method: Method, run: "Run") -> Ending:
    saved = run.saved
    try:
        saved.state = method.start(run, saved.state)
        while saved.last.entry < run.total:
            outcome = method.step(run, saved.state)
            if isinstance(outcome, Ending):
                return outcome
            run.record(outcome)
            if stop := run.consult(outcome):
                return stop
        return method.ending(run, saved.state)
    except KeyboardInterrupt:
        return Ending("interrupted", "Stopped by Ctrl-C: `resume=result` goes on with the run.")
    finally:
        saved.state = _fields(saved.state)
        run.close()


def _fields(state: Any) -> Any:
    """Named tuples as dicts, which name no class of ours."""
    if not hasattr(state, "_asdict"):
        return state
    return {name: _fields(field) for name, field in state._asdict().items()}


class Progress(NamedTuple):
    """What a callback is shown: after each iteration of `minimize`, or each epoch of `fit`."""

    x: Any
    loss: float
    iterations: int
    epochs: int
    validation_loss: float | None


class Mark(NamedTuple):
    loss: float
    x: Arrays
    entry: int = 0


class Checkpoint:
    """All that a run needs in order to go on. It holds only numbers, so it can always be stored."""

    def __init__(self, loss: float, x: Arrays, held_out: float) -> None:
        self.state: Any = None  # the method's own
        self.taken: dict[Any, int] = {}
        self.iterations = 0
        self.first = self.best = self.last = Mark(loss, x)
        self.best_validated = Mark(held_out, x)
        self.validation_losses = [held_out]
        self.newest = x  # ahead of `last` in the middle of an epoch
        self.log = PathLog(sum(leaf.size for leaf in x))
        self.log.add(tuple(np.array([each]) for each in (0, loss, *x)))


class Watchers(NamedTuple):
    """Who is told of a run's progress, and may stop it."""

    callback: Callable[[Progress], Any] | None
    progress: bool | None
    validation: Problem | None = None
    patience: int = 0


def _place_of_the_lowest(losses: Array) -> int:
    """Among the finite ones."""
    place = int(losses.argmin())
    return place if np.isfinite(losses[place]) else int(np.where(np.isfinite(losses), losses, np.inf).argmin())


def _bar_due(progress: bool | None) -> float:
    if progress is not None:
        return 0 if progress else np.inf
    on_a_terminal = sys.stderr is not None and sys.stderr.isatty()
    return time.monotonic() + BAR_DELAY if on_a_terminal or "ipykernel" in sys.modules else np.inf


class Run:
    """One call of `minimize` or `fit`. It makes an entry for each iteration of the one, or each epoch of the other."""

    def __init__(self, problem: Problem, saved: Checkpoint, total: int, by_epochs: bool, watchers: Watchers) -> None:
        self.problem, self.saved, self.total, self.by_epochs = problem, saved, total, by_epochs
        problem.taken = saved.taken
        self.watchers, self.watched = watchers, bool(watchers.callback or watchers.validation)
        self.bar_due = _bar_due(watchers.progress)
        self.bar: Any = None
        self.began = saved.iterations

    @property
    def iterations(self) -> int:
        return self.saved.iterations

    def stretch(self, left: int) -> int:
        """How many steps to ask for at once. Few at first, because Ctrl-C loses the stretch under way."""
        return min(left, 1 + 4 * (self.iterations - self.began))

    def record(self, advance: Advance) -> None:
        saved, (state, steps, losses, points) = self.saved, advance
        saved.state, saved.iterations = state, saved.iterations + steps
        if count := len(losses):
            seen = saved.log.seen
            mark: Callable[[int], Mark] = lambda k: Mark(float(losses[k]), tuple([x[k] for x in points]), seen + k)
            saved.log.add((range(saved.iterations - count + 1, saved.iterations + 1), losses, *points))
            saved.last = mark(count - 1)
            saved.newest = saved.last.x
            lowest = saved.last if count == 1 else mark(_place_of_the_lowest(losses))
            if -np.inf < lowest.loss < saved.best.loss:
                saved.best = lowest
        self._show()

    def consult(self, advance: Advance) -> Ending | None:
        """Show a new entry to the validation data and the callback, either of which may end the run."""
        saved, (callback, _, validation, patience) = self.saved, self.watchers
        loss, x, entry = saved.last
        if not (self.watched and len(advance.losses) and np.isfinite(loss)):
            return None
        held_out = answer = None
        if validation:
            held_out = validation.loss(x)
            saved.validation_losses.append(held_out)
            if held_out < saved.best_validated.loss:
                saved.best_validated = Mark(held_out, x, entry)
        if callback:
            tree, epochs = self.problem.parameters.tree(x), entry if self.by_epochs else 0
            answer = callback(Progress(tree, self.problem.objective.sign * loss, saved.iterations, epochs, held_out))
        best = saved.best_validated.entry
        if validation and entry - best >= patience:
            return Ending("finished", f"Stopped early: no epoch after number {best} did better on the validation data.")
        if isinstance(answer, bool | np.bool) and answer:
            return Ending("interrupted", "The callback stopped the run: `resume=result` goes on with it.")
        return None

    def _show(self) -> None:
        loss, _, entry = self.saved.last
        if self.bar is None and time.monotonic() >= self.bar_due:
            from tqdm.auto import tqdm

            self.bar = tqdm(total=self.total, initial=entry, unit="epoch" if self.by_epochs else "it")
        if self.bar is not None:
            self.bar.set_postfix_str(f"loss={self.problem.objective.sign * loss:.6g}", refresh=False)
            self.bar.update(entry - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
