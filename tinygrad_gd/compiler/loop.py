"""A whole `Scan` loop as one Numba kernel."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..engine.traits import Pattern
from ..ops.indexing import Slot
from .formulas import is_native
from .fused import array_type, define_kernel, kernel_source
from .kernel import Kernel, loaded, touched
from .lower import Lowering, can_lower, is_view
from .program import Program, Var
from .schedule import schedule
from .source import indented

MAX_PREFETCH = 4096
"""A batch of more elements than this would not wait in the nearest cache until its step."""


def native_loop(program: Program, states: int, feeds: int) -> Callable[..., Any] | None:
    """None if a step needs NumPy or threads.

    The loop takes `(count, *state, *feeds, *fixed, *logs)`, all as arrays, updates the state and the logs in place, and
    returns the steps taken and whether the last said stop. A step whose guard fails is not taken.
    """
    run, ends = [var for var in program.body if not is_view(var)], [*program.inputs, *program.outputs]
    can_be_passed = all(is_native(var.dtype) and all(var.shape) for var in ends)
    if not can_be_passed or not all(map(can_lower, run)):
        return None
    lowering, source = Lowering(run), kernel_source()
    results = [lowering.result(var) for var in program.outputs]
    phases = schedule(lowering.statements, set(results))
    if list(phases) != [0]:
        return None
    kernel = Kernel(source, phases[0], {buffer for buffer in touched(phases[0]) if not buffer.writers}, False, results)

    given = {var: lowering.access(var).buffer for var in program.inputs}
    arrays = {var: kernel.arrays.get(buffer) or source.name("unread") for var, buffer in given.items()}
    logs = [(source.name("logged"), buffer) for buffer in results[states:-1]]
    extra = [buffer for buffer in kernel.arrays if buffer.var not in given]  # constants, and scratch memory
    held = [np.empty(each.size, each.dtype) if each.writers else np.ravel(each.var.value) for each in extra]  # type: ignore[union-attr]
    everything = [*zip(arrays.values(), given.values(), strict=True), *logs, *((kernel.arrays[b], b) for b in extra)]
    parameters = {"count": numba.int64} | {name: array_type((), buffer.dtype) for name, buffer in everything}

    fed = list(given)[states : states + feeds]
    step = [line for var in run if _gathers_rows(var, arrays, fed) for line in _prefetch(var, arrays)]
    for buffer, array in kernel.arrays.items():
        name, row = kernel.names[buffer], f"{buffer.size} * step" if buffer.var in fed else 0
        if buffer.size == 1:
            (step if row else kernel.setup).append(f"{name} = {loaded(f'pointer({array})[{row}]', buffer)}")
        elif row:
            step.append(f"{name} = shifted(pointer({array}), {row})")
    step += ["ok = True", *kernel.body, "if not ok:", "    return step, False"]
    targets = [*zip(arrays.values(), results[:states], strict=False), *logs]
    for place, (array, buffer) in enumerate(targets):
        name, row = kernel.names[buffer], f"{buffer.size} * step" if place >= states else 0
        copy = [f"for i0 in range({buffer.size}):", f"    pointer({array})[{row} + i0] = {name}[i0]"]
        step += copy if buffer.size > 1 else [f"pointer({array})[{row}] = {name}"]
    scalars = [(old, new) for old, new in zip(given.values(), results[:states], strict=False) if old.size == 1]
    step += [
        f"{kernel.names[old]} = {kernel.names[new]}" for old, new in scalars if old in kernel.names
    ]  # in registers
    step += [f"if {kernel.names[results[-1]]}:", "    return step + 1, True"]

    lines = [*kernel.setup, "for step in range(count):", *indented(step), "return count, False"]
    loop = source.namespace[define_kernel(source, "loop", parameters, lines)]
    return lambda count, *given: loop(count, *map(np.ravel, given), *held)


def _gathers_rows(var: Var, inputs: dict[Var, str], fed: list[Var]) -> bool:
    is_take = var.traits.pattern is Pattern.GATHER and var.params["index"] == (Slot(0),)
    if not is_take:
        return False
    table, rows = var.args
    return table in inputs and rows in fed and math.prod(var.shape) <= MAX_PREFETCH


def _prefetch(gather: Var, arrays: dict[Var, str]) -> list[str]:
    """Shuffled rows are not in the cache, but we know which come next, and can ask for them in good time."""
    table, rows = gather.args
    batch, width = math.prod(rows.shape), math.prod(table.shape[1:])
    later = f"pointer({arrays[rows]})[{batch} * min(step + {1 + 8 // batch}, count - 1) + i0]"
    places = dict.fromkeys([*range(0, width, 64 // table.dtype.itemsize)[:8], width - 1])
    asks = [f"prefetch(shifted(pointer({arrays[table]}), low + {place}))" for place in places]
    return [f"for i0 in range({batch}):", *indented([f"low = {width} * {later}", *asks])]
