"""What every method needs around its steps: the history, the best point, the progress bar and the callback."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from .history import Recorder
from .problem import Problem
from .rules import Arrays

BAR_DELAY = 1.0


class Ending(NamedTuple):
    status: str
    message: str
    suggested_lr: float | None = None


class Stop(Exception):
    """Ends a run from outside its method. The argument is the `Ending`."""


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
    """All that a run needs in order to go on. It holds only numbers, so it can always be pickled."""

    def __init__(self, loss: float, x: Arrays, unused: list[int], held_out: float) -> None:
        self.state: Any = None  # the method's own
        self.unused = unused
        self.taken: dict[Any, int] = {}
        self.iterations = 0
        self.first = self.best = self.last = Mark(loss, x)
        self.newest = x  # ahead of `last` in the middle of an epoch
        self.best_validated = Mark(held_out, x)
        self.validation_losses = [held_out]
        self.recorder = Recorder(sum(leaf.size for leaf in x))
        self.recorder.add(tuple(np.array([each]) for each in (0, loss, *x)))


class Run:
    """One call of `minimize` or `fit`. It makes an entry for each iteration of the one, or each epoch of the other."""

    def __init__(
        self,
        problem: Problem,
        saved: Checkpoint,
        total: int,
        unit: str,
        callback: Callable[[Progress], Any] | None,
        progress: bool | None,
        validation: Problem | None,
        patience: int,
    ) -> None:
        self.problem, self.saved, self.total, self.unit = problem, saved, total, unit
        problem.taken = saved.taken
        self.callback, self.validation, self.patience = callback, validation, patience
        watched = progress is None and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()))
        self.bar_due = 0 if progress else time.monotonic() + BAR_DELAY if watched else np.inf
        self.bar: Any = None
        self.began = saved.iterations

    @property
    def state(self) -> Any:
        return self.saved.state

    @property
    def iterations(self) -> int:
        return self.saved.iterations

    def stretch(self, left: int) -> int:
        """How many steps to ask for at once. Few at first, because Ctrl-C loses the stretch under way."""
        return min(left, 1 + 4 * (self.iterations - self.began))

    def advance(self, state: Any, steps: int, losses: Array, points: Sequence[Array]) -> None:
        """Note that `steps` more were taken, of which the last few make entries with these losses and points."""
        saved, count = self.saved, len(losses)
        saved.state, saved.iterations = state, saved.iterations + steps
        if count:
            seen = saved.recorder.seen
            mark: Callable[[int], Mark] = lambda k: Mark(float(losses[k]), tuple([x[k] for x in points]), seen + k)
            saved.recorder.add((np.arange(saved.iterations - count + 1, saved.iterations + 1), losses, *points))
            saved.last = mark(count - 1)
            saved.newest = saved.last.x
            lowest = int(losses[: max(count - (not np.isfinite(losses[-1])), 1)].argmin())  # such a loss ends a stretch
            if -np.inf < losses[lowest] < saved.best.loss:
                saved.best = saved.last if lowest == count - 1 else mark(lowest)
        self._show()
        if count and (self.callback or self.validation) and np.isfinite(saved.last.loss):
            self._consult()

    def _consult(self) -> None:
        saved, sign, held_out = self.saved, self.problem.objective.sign, None
        loss, x, entry = saved.last
        if self.validation:
            held_out = self.validation.loss(x)
            saved.validation_losses.append(held_out)
            if held_out < saved.best_validated.loss:
                saved.best_validated = Mark(held_out, x, entry)
        epochs, best = entry if self.unit == "epoch" else 0, saved.best_validated.entry
        answer = self.callback and self.callback(
            Progress(self.problem.layout.tree(x), sign * loss, saved.iterations, epochs, held_out)
        )
        if self.validation and entry - best >= self.patience:
            raise Stop(
                Ending("finished", f"Stopped early: no epoch after number {best} did better on the validation data.")
            )
        if isinstance(answer, bool | np.bool) and answer:
            raise Stop(Ending("interrupted", "The callback stopped the run: `resume=result` goes on with it."))

    def _show(self) -> None:
        loss, _, entry = self.saved.last
        if self.bar is None and time.monotonic() >= self.bar_due:
            from tqdm.auto import tqdm

            self.bar = tqdm(total=self.total, initial=entry, unit=self.unit)
        if self.bar is not None:
            self.bar.set_postfix_str(f"loss={self.problem.objective.sign * loss:.6g}", refresh=False)
            self.bar.update(entry - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
