"""A whole `Scan` loop as one kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.traits import Pattern
from ...ops.indexing import Slot
from ..program import Program, Var
from .assembly import Pointer, Register, select
from .calling import array_at
from .formulas import INT64, NATIVE_TYPES
from .kernel import Kernel
from .lowering import Lowering, can_lower, is_view
from .machine import compiled
from .phases import CACHE_LINE, Phase, prepared
from .placement import TINY, Placement
from .schedule import schedule
from .statements import OK, Buffer

MOST_PREFETCHED = 4096
"""A batch of more elements than this would not wait in the nearest cache until its step."""
ROWS_AHEAD = 8
"""Memory takes about as long to answer as steps on this many rows do."""
LINES_OF_A_ROW = 8
"""After so many cache lines of one row, the processor goes on fetching by itself."""


def native_loop(program: Program, states: int, feeds: int) -> Callable[..., int] | None:
    """None if a step needs NumPy or threads, or is too long for one kernel.

    The loop takes `(count, *state, *feeds, *fixed, *logs)`, all as arrays, with `stop` as the last log. It updates the
    state and the logs in place, and returns the number of steps taken. A step whose guard fails is not taken.
    """
    run, inputs = [var for var in program.body if not is_view(var)], list(program.inputs)
    can_be_passed = all(var.dtype in NATIVE_TYPES and all(var.shape) for var in (*inputs, *program.outputs))
    are_in_order = all(var.order != "F" for var in inputs[: states + feeds])
    if not can_be_passed or not are_in_order or not all(map(can_lower, run)):
        return None
    lowering = Lowering(run)
    results = [lowering.result(var) for var in program.outputs]
    phases = prepared(schedule(lowering.statements, results))
    if len(phases) > 1:
        return None

    placement = Placement(phases, kept=results)
    constants = [buffer.var for buffer in placement.arrays if buffer.var and buffer.var not in program.inputs]
    buffers = {var: lowering.access(var).buffer for var in (*constants, *inputs)}
    placement.arrays = {buffer: 1 + place for place, buffer in enumerate(buffers.values())}
    state, fed = inputs[:states], inputs[states : states + feeds]
    gathers = [var.args for var in run if _gathers_rows(var, inputs, fed)]
    loop = LoopKernel(phases[0], placement, buffers)
    loop.write_steps(dict(zip(state, results, strict=False)), fed, results[states:], gathers)
    (kernel,) = compiled([loop.code])

    scratch = np.empty(placement.scratch_bytes + CACHE_LINE, np.uint8)
    held = [_as_recorded(var.value, var) for var in constants]

    def steps(count: int, *arrays: Any) -> int:
        return kernel((scratch, *held, *map(_as_recorded, arrays, inputs), *arrays[len(inputs) :]), count)

    return steps


def _as_recorded(array: Any, var: Var) -> Any:
    return np.asarray(array, var.dtype, var.order or "C")  # type: ignore[call-overload]


def _gathers_rows(var: Var, inputs: list[Var], fed: list[Var]) -> bool:
    is_take = var.traits.pattern is Pattern.GATHER and var.params["index"] == (Slot(0),)
    if not is_take or is_view(var):
        return False
    table, rows = var.args
    return table in inputs and rows in fed and math.prod(var.shape) <= MOST_PREFETCHED


class LoopKernel(Kernel):
    """Its `number` is the count of steps to take."""

    def __init__(self, phase: Phase, placement: Placement, buffers: dict[Var, Buffer]) -> None:
        super().__init__("loop", phase, placement)
        self.buffers = buffers
        self.given = {var: array_at(self.code, placement.arrays[each]).of(var.dtype) for var, each in buffers.items()}

    def write_steps(
        self, state: dict[Var, Buffer], feeds: list[Var], logs: list[Buffer], gathers: list[tuple[Var, ...]]
    ) -> None:
        """`state` has the buffer that holds each input's next value."""
        code, scalars, pointers = self.code, self.storage.scalars, self.storage.pointers
        first_log = 1 + len(self.placement.arrays)
        columns = [array_at(code, first_log + place).of(log.dtype) for place, log in enumerate(logs)]
        for var, new in state.items():
            pointers[self.buffers[var]] = code.on_stack(var.dtype, new.size) if new.size <= TINY else self.given[var]
        tiny = [var for var, new in state.items() if new.size <= TINY]
        for var in tiny:
            pointers[self.buffers[var]].copy_from(self.given[var], state[var].size)

        def leave(steps: Register) -> None:
            for var in tiny:
                self.given[var].copy_from(pointers[self.buffers[var]], state[var].size)
            code.leave(steps)

        with code.loop(0, self.number) as step:
            for table, rows in gathers:
                self._prefetch(table, rows, step)
            for var in feeds:
                pointers[self.buffers[var]] = self.given[var].at(step * self.buffers[var].size)
            self.load_scalars()
            self.write(self.phase.nests)
            with code.only_if(scalars[OK] ^ True):
                leave(step)
            for var, new in state.items():
                self._save(new, pointers[self.buffers[var]])
            for log, column in zip(logs, columns, strict=True):
                self._save(log, column.at(step * log.size))
            with code.only_if(scalars[logs[-1]]):
                leave(step + 1)
        leave(self.number)

    def _save(self, buffer: Buffer, destination: Pointer) -> None:
        if buffer.size == 1:
            destination.store(self.storage.scalars[buffer])
        else:
            destination.copy_from(self.storage.pointers[buffer], buffer.size)

    def _prefetch(self, table: Var, rows: Var, step: Register) -> None:
        """Shuffled rows are not in the cache, but we know which come next, and can ask for them in good time."""
        batch, width = math.prod(rows.shape), math.prod(table.shape[1:])
        later = step + 1 + ROWS_AHEAD // batch
        coming = self.given[rows].at(select(later < self.number, later, step) * batch)
        lines = range(0, width, CACHE_LINE // table.dtype.itemsize)[:LINES_OF_A_ROW]
        with self.code.loop(0, batch) as place:
            row = self.given[table].at(coming.at(place).load().astype(INT64) * width)
            for element in dict.fromkeys([*lines, width - 1]):
                row.at(element).prefetch()
