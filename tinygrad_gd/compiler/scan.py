"""A loop of steps: what `minimize` and `fit` hand to the compiler."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.labelled import Labelled
from ..engine.mode import MODE
from ..engine.value import Value, read
from .agreement import Differs, agree, agree_across_tiers
from .compiled import INTERPRETED_CALLS, Compiled
from .gate import MAX_RECORDINGS, Gate
from .program import NotRecordable, record

Arrays = tuple[Array, ...]
Step = tuple[Arrays, Arrays, Any]
StepFunction = Callable[[Arrays, Arrays, Arrays], Step]
Outcome = tuple[Arrays, Arrays, int, bool]

TURN = 0.05
"""Seconds between the caller's turns, for progress and Ctrl-C."""
FIRST_STRIDE = 16
"""Native code cannot look at the clock, so it starts with this many steps a turn, and grows by at most this factor."""


class Scan:
    """Repeats `state, log, stop = step(state, feed, fixed)`.

    `step` is plain NumPy, may call `value_and_grad`, and must be pure apart from `reads`, the user's function in it.
    `state` holds arrays and NumPy scalars that keep their shapes and dtypes, and `fixed` holds constants.
    `taken` counts the steps by the shapes of their inputs, and alone decides when `auto` moves to native code, so a run
    that is resumed with it gives the digits of an unbroken one.
    """

    def __init__(self, step: StepFunction, backend: str, reads: Any, taken: dict[Any, int]) -> None:
        self.step, self.taken = step, taken
        self.loops: dict[Any, list[_Loop]] = {}
        self.gate = Gate(reads, backend, self.loops.clear)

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
            if not _are_bare(fixed):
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
        def compile_step(plain: Step) -> None:
            loop = _Loop(self.step, state, feed, fixed, plain, self.gate.backend)
            self.loops[shapes] = [loop, *self.loops.get(shapes, [])[: MAX_RECORDINGS - 1]]

        logs, deadline = list[Arrays](), perf_counter() + TURN
        for k in range(count):
            feed, records = tuple([each[k] for each in feeds]), self.gate.due()
            if records and logs:  # a step that is recorded has a turn of its own
                break
            state, log, stop = self.gate.run(partial(self.step, state, feed, fixed), compile_step)
            state = tuple(map(read, state))
            logs.append(tuple(map(read, log)))
            may_replay = records or shapes in self.loops
            if stop or may_replay or perf_counter() > deadline:
                break
        return state, _columns(logs), len(logs), bool(stop)


def _are_bare(fixed: Arrays) -> bool:
    """A recording is given the numbers alone, so it would not do what pandas' labels make a step do."""
    return Labelled not in map(type, fixed)


def _as_arrays(items: Iterable[Array]) -> list[Array]:
    return [np.asarray(read(item)) for item in items]


def _columns(logs: list[Arrays]) -> Arrays:
    if len(logs) == 1:  # as for large steps, whose logs are worth not copying
        return tuple([np.asarray(log)[None] for log in logs[0]])
    return tuple(map(np.array, zip(*logs, strict=True)))


class _Loop:
    """One recording of the step, repeated until its guards fail."""

    def __init__(
        self, step: StepFunction, state: Arrays, feed: Arrays, fixed: Arrays, plain: Step, backend: str
    ) -> None:
        if not _are_bare(fixed):
            raise NotRecordable("its data has labels")
        self.states, self.feeds = states, feeds = len(state), len(feed)

        def flat(*inputs: Value) -> Arrays:
            new, log, stop = step(inputs[:states], inputs[states : states + feeds], inputs[states + feeds :])
            return *new, *log, stop if type(stop) is Value else np.bool(stop)

        inputs = [*state, *feed, *map(read, fixed)]
        program = record("step", flat, inputs)
        for new, old in zip(program.outputs, state, strict=False):
            if (new.shape, new.dtype) != (old.shape, old.dtype):
                raise NotRecordable("the state changes its shape or dtype")
        self.compiled = Compiled(program._replace(private=True), backend)
        self.native: Callable[..., Any] | None = None
        self.stride = FIRST_STRIDE

        outputs = self.compiled.uncounted(*inputs)
        if outputs is None:
            raise NotRecordable("it turns on a number that is not finite")
        new_state, log, stop = plain
        if not agree(_as_arrays(outputs), _as_arrays([*new_state, *log, stop])):
            raise Differs

    def __call__(
        self, state: Arrays, feeds: Arrays, fixed: Arrays, count: int, taken: int, remaining: float
    ) -> Outcome | None:
        """None if not even one step could be taken."""
        with suppress(Exception):  # the eager step will raise it in its own words
            if taken + count > INTERPRETED_CALLS and not self.native:
                self.compiled.write()
            patience = self.compiled.patience
            if taken < patience:
                count = int(min(count, patience - taken))
            elif taken + remaining >= 2 * patience:
                self._go_native(state, feeds, fixed)
            if self.native:
                return self._natively(self.native, state, feeds, fixed, count)
            return self._by_python(state, feeds, fixed, count)
        return None

    def _go_native(self, state: Arrays, feeds: Arrays, fixed: Arrays) -> None:
        """Make the whole loop native if one step of it gives what NumPy gives, or failing that the step alone."""
        compiled, inputs = self.compiled, [*state, *[feed[0] for feed in feeds], *fixed]
        expected = compiled.uncounted(*inputs)
        if expected is None:  # a guard failed, so there is nothing to compare with yet
            return
        with suppress(Exception):
            from .native.whole_loop import native_loop  # imports llvmlite

            loop = native_loop(compiled.program, self.states, self.feeds)
            if loop and self._agrees(self._natively(loop, state, feeds, fixed, 1), expected, inputs):
                self.native, compiled.patience = loop, math.inf
                return
        compiled.go_native(inputs)

    @staticmethod
    def _agrees(one_step: Outcome | None, expected: Arrays, inputs: list[Array]) -> bool:
        if one_step is None:
            return False
        state, logs, _, _ = one_step  # `stop` compares with a threshold, which rounding may tip either way
        return agree_across_tiers([*state, *[log[0] for log in logs]], expected[:-1], inputs)

    def _natively(
        self, loop: Callable[..., Any], state: Arrays, feeds: Arrays, fixed: Arrays, count: int
    ) -> Outcome | None:
        count, began = min(count, self.stride), perf_counter()
        state = tuple([np.array(each, order="C") for each in state])
        *logs, stops = [
            np.empty((count, *var.shape), var.dtype) for var in self.compiled.program.outputs[self.states :]
        ]
        done = loop(count, *state, *[feed[:count] for feed in feeds], *fixed, *logs, stops)
        if not done:
            return None
        if done == self.stride:
            self.stride = max(1, int(done * min(FIRST_STRIDE, TURN / (perf_counter() - began))))
        return tuple([each[()] for each in state]), tuple([log[:done] for log in logs]), done, bool(stops[done - 1])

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
