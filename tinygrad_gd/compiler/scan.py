"""A loop of steps: what `minimize` and `fit` hand to the compiler."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.mode import MODE
from ..engine.value import Value, read
from .compiled import Compiled
from .gate import MAX_RECORDINGS, Gate
from .program import NotRecordable, record

Arrays = tuple[Array, ...]
StepFunction = Callable[[Arrays, Arrays, Arrays], tuple[Arrays, Arrays, Any]]
Outcome = tuple[Arrays, Arrays, int, bool]

TURN = 0.05
"""Seconds between the caller's turns, for progress and Ctrl-C."""


class Scan:
    """Repeats `state, log, stop = step(state, feed, fixed)`.

    `step` is plain NumPy, may call `value_and_grad`, and must be pure apart from `reads`, the user's function in it.
    `state` holds arrays and NumPy scalars that keep their shapes and dtypes, and `fixed` holds constants.
    `taken` counts the steps by the shapes of their inputs, and alone decides when `auto` moves to Numba, so a run that
    is resumed with it gives the digits of an unbroken one.
    """

    def __init__(self, step: StepFunction, backend: str, reads: Any, taken: dict[Any, int]) -> None:
        self.step, self.gate, self.taken = step, Gate(reads, backend), taken
        self.loops: dict[Any, list[_Loop]] = {}

    def __call__(self, state: Arrays, feeds: Arrays, fixed: Arrays, count: int, remaining: float = math.inf) -> Outcome:
        """Run at most `count` steps, the k-th with row k of each of `feeds`, and end after one that says `stop`.

        Returns the state, each log with a row for each step taken, the number taken, and whether the last said stop.
        At least one step is taken, and fewer than `count` if they are slow, so that the caller has its turn often.
        `remaining` bounds the steps still to come in the whole run: a short run is not worth compiling.
        """
        shapes = tuple([(each.shape, each.dtype) for each in (*state, *[feed[0] for feed in feeds], *fixed)])
        taken, count = self.taken.get(shapes, 0), min([count, *map(len, feeds)])

        def compiled() -> Outcome | None:
            if shapes not in self.loops or MODE.get().tape or not self.gate.unchanged():
                return None
            data = tuple(map(read, fixed))
            outcomes = (loop(state, feeds, data, count, taken, remaining) for loop in self.loops[shapes])
            return next(filter(None, outcomes), None)

        if not (outcome := compiled()):
            if taken and not self.gate.attempts and not self.gate.latest:
                self.gate.spent = math.inf  # resumed: the time was spent before
            attempts, outcome = self.gate.attempts, self._eagerly(state, feeds, fixed, count, shapes)
            if self.gate.attempts > attempts:  # just recorded, and pure: let each step have the same tier's digits
                outcome = compiled() or outcome
        self.taken[shapes] = taken + outcome[2]
        return outcome

    def _eagerly(self, state: Arrays, feeds: Arrays, fixed: Arrays, count: int, shapes: Any) -> Outcome:
        def compile_step() -> None:
            loops = self.loops.setdefault(shapes, [])
            loops[:] = [_Loop(self.step, state, feed, fixed, self.gate.backend), *loops[: MAX_RECORDINGS - 1]]

        logs, deadline = list[Arrays](), perf_counter() + TURN
        for k in range(count):
            feed, records = tuple([each[k] for each in feeds]), self.gate.due()
            if records and logs:  # a step that is recorded has a turn of its own
                break
            state, log, stop = self.gate.run(partial(self.step, state, feed, fixed), compile_step, self.loops.clear)
            state = tuple(map(read, state))
            logs.append(tuple(map(read, log)))
            if stop or records or shapes in self.loops or perf_counter() > deadline:
                break
        return state, _columns(logs), len(logs), bool(stop)


def _columns(logs: list[Arrays]) -> Arrays:
    if len(logs) == 1:  # as for large steps, whose logs are worth not copying
        return tuple([np.asarray(log)[None] for log in logs[0]])
    return tuple(map(np.array, zip(*logs, strict=True)))


class _Loop:
    """One recording of the step, repeated until its guards fail."""

    def __init__(self, step: StepFunction, state: Arrays, feed: Arrays, fixed: Arrays, backend: str) -> None:
        self.states, self.feeds = states, feeds = len(state), len(feed)

        def flat(*inputs: Value) -> Arrays:
            new, log, stop = step(inputs[:states], inputs[states : states + feeds], inputs[states + feeds :])
            return *new, *log, stop if type(stop) is Value else np.bool(stop)

        program = record("step", flat, [*state, *feed, *map(read, fixed)])
        if any(
            (new.shape, new.dtype) != (old.shape, old.dtype) for new, old in zip(program.outputs, state, strict=False)
        ):
            raise NotRecordable("the state changes its shape or dtype")
        self.compiled = Compiled(program._replace(private=True), backend)
        self.native: Callable[..., Any] | None = None
        self.stride = 16

    def __call__(
        self, state: Arrays, feeds: Arrays, fixed: Arrays, count: int, taken: int, remaining: float
    ) -> Outcome | None:
        compiled = self.compiled
        if taken < compiled.patience:
            count = int(min(count, compiled.patience - taken))
        elif taken + remaining >= 2 * compiled.patience:
            from .loop import native_loop  # imports Numba

            self.native, compiled.patience = native_loop(compiled.program, self.states, self.feeds), math.inf
            if not self.native:
                compiled.go_native()
        if not self.native:
            return self._by_python(state, feeds, fixed, count)

        count, began = min(count, self.stride), perf_counter()
        state = tuple([np.array(each, order="C") for each in state])
        logs = [np.empty((count, *var.shape), var.dtype) for var in compiled.program.outputs[self.states : -1]]
        done, stop = self.native(count, *state, *[feed[:count] for feed in feeds], *fixed, *logs)
        if done == self.stride:
            self.stride = max(1, int(done * min(16, TURN / (perf_counter() - began))))
        return (tuple([each[()] for each in state]), tuple([log[:done] for log in logs]), done, stop) if done else None

    def _by_python(self, state: Arrays, feeds: Arrays, fixed: Arrays, count: int) -> Outcome | None:
        run, states, logs, stop = self.compiled.bare, self.states, list[Arrays](), False
        deadline = perf_counter() + TURN
        with np.errstate(all="ignore"), suppress(Exception):  # the eager step will raise it in its own words
            for _, *feed in zip(range(count), *feeds, strict=False):
                out = run(*state, *feed, *fixed)
                if out is None:
                    break
                state, stop = out[:states], out[-1]
                logs.append(out[states:-1])
                if stop or perf_counter() > deadline:
                    break
        return (state, _columns(logs), len(logs), bool(stop)) if logs else None
