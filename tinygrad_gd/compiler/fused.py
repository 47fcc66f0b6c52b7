"""The `numba` back end: runs of operations become fused kernels, and NumPy does whatever lies between them."""

import math
import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import groupby
from typing import Any

import numba
import numpy as np

from . import native
from .formulas import is_native
from .kernel import INDICES, Kernel, by_value, loaded, touched
from .lower import START, Buffer, Lowering, can_lower, is_view
from .program import Program, Var
from .schedule import schedule
from .source import Source, indented
from .straight import Straight

_JOIN = {"add": np.add, "max": np.maximum, "min": np.minimum, "all": np.logical_and, "any": np.logical_or}
_LOCALS = ("ok", "low", "high", "start", "stop", "count", "step", *INDICES)


def _base(var: Var) -> Var:
    while is_view(var):
        var = var.args[0]
    return var


def _kernel_source() -> Source:
    source = Source()
    names = {name: each for name, each in vars(native).items() if name.islower() and callable(each)} | {"math": math}
    source.namespace.update(names)
    source.taken.update(names, _LOCALS)
    return source


def _compiled(source: Source, wish: str, parameters: dict[str, Any], lines: list[str], nogil: bool = False) -> str:
    """Define a kernel. We call its entry point, without Numba's dispatch: the types are settled by then."""
    name = source.name(wish)
    function = numba.njit(
        source.define(name, parameters, lines), error_model="numpy", nogil=nogil, no_cfunc_wrapper=True
    )
    source.hold(function)  # which owns the machine code
    source.namespace[name] = function.compile(tuple(parameters.values()))
    return name


def _array_type(shape: tuple[int, ...], dtype: Any) -> Any:
    return numba.types.Array(numba.from_dtype(dtype), max(len(shape), 1), "C")


class Fused(Straight):
    def __init__(self, program: Program) -> None:
        super().__init__(program, _kernel_source())
        self.calls_numpy = False
        self.last_use = {}  # kernels hold on to their buffers, and NumPy's results are few

    def write_body(self) -> None:
        steps = [var for var in self.program.body if not is_view(var)]
        for lowered, run in groupby(steps, can_lower):
            if lowered:
                self._write_kernels(list(run))
            else:
                self.calls_numpy = True
                for var in run:
                    self.write(var)

    def operand(self, var: Var, typed: bool = False) -> str:
        if var.op and var not in self.names:  # a view, which costs nothing in a kernel, is made only if NumPy needs it
            self.write(var)
        return super().operand(var, typed)

    def _write_kernels(self, run: list[Var]) -> None:
        lowering, inside = Lowering(run), set(run)
        outside = [arg for var in self.program.body if var not in inside and not is_view(var) for arg in var.args]
        exported = {
            lowering.access(var).buffer for var in map(_base, [*outside, *self.program.outputs]) if var in inside
        }
        phases = schedule(lowering.statements, exported)
        users = Counter(buffer for nests in phases.values() for buffer in touched(nests))
        shared = {buffer for buffer in users if users[buffer] > 1 or buffer in exported or not buffer.writers}
        memory: dict[Buffer, str] = {}
        for phase, nests in phases.items():
            kernel = Kernel(self.source, nests, shared, by_rows=phase % 2 == 1)
            parameters = dict.fromkeys(("start", "stop") * kernel.by_rows, numba.int64)
            for buffer, array in kernel.arrays.items():
                memory[buffer] = memory.get(buffer) or self._memory(buffer)
                parameters[array] = (
                    numba.from_dtype(buffer.dtype) if by_value(buffer) else _array_type(buffer.shape, buffer.dtype)
                )
            lines = [*kernel.setup, *kernel.loads, "ok = True", *kernel.body, *kernel.stores, "return ok"]
            name = _compiled(self.source, "kernel", parameters, lines, nogil=kernel.by_rows)
            if kernel.by_rows:
                sums = {list(kernel.arrays).index(buffer): combine for buffer, combine in kernel.sums.items()}
                name = self.source.hold(_threaded(self.source.namespace[name], kernel.rows, sums), f"threaded_{name}")
            self.lines += [
                f"if not {name}({', '.join(memory[buffer] for buffer in kernel.arrays)}):",
                "    return None",
            ]
        for buffer in [buffer for buffer in memory if buffer in exported and buffer.var]:
            self.names[buffer.var] = memory[buffer] + ("" if buffer.shape else "[0]")  # type: ignore[index]

    def _memory(self, buffer: Buffer) -> str:
        """The code for the array behind a buffer: given to the kernel, fresh because it is returned, or reused."""
        var, name = buffer.var, self.source.name("t", numbered=True)
        if var and not buffer.writers:
            if var.value is not None:
                return self.source.hold(np.ascontiguousarray(var.value), "constant")
            if not var.shape:
                return self.operand(var)
            self.lines.append(f"{name} = np.ascontiguousarray({self.operand(var)})")
        elif var and var.shape and var in self.returned:
            self.lines.append(f"{name} = np.empty({var.shape}{'' if var.dtype == float else f', {var.dtype.name!r}'})")
        else:
            self.shares_memory = True
            return self.source.hold(np.empty(buffer.shape or 1, buffer.dtype), "buffer")
        return name


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process: a fork does not inherit threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)


def _threaded(kernel: Callable[..., bool], rows: int, sums: dict[int, Any]) -> Callable[..., bool]:
    """Share a kernel's rows among threads. Each has its own arrays at the places `sums`, and they are joined after."""
    edges = np.linspace(0, rows, min(numba.config.NUMBA_NUM_THREADS, 8) + 1).astype(int).tolist()
    starts = {place: eval(START[combine], {"np": np}) for place, combine in sums.items()}

    def run(*arrays: Any) -> bool:
        jobs = []
        for start, stop in zip(edges[1:-1], edges[2:], strict=True):
            own = [np.full_like(array, starts[place]) if place in sums else array for place, array in enumerate(arrays)]
            jobs.append((_pool(os.getpid()).submit(kernel, start, stop, *own), own))
        ok = kernel(edges[0], edges[1], *arrays)
        for job, own in jobs:
            ok &= job.result()
            for place, combine in sums.items():
                _JOIN[combine](arrays[place], own[place], out=arrays[place])
        return ok

    return run


def native_loop(program: Program, states: int, feeds: int) -> Callable[..., Any] | None:
    """A whole `Scan` loop as one kernel, or None if a step needs NumPy or threads.

    It takes `(count, *state, *feeds, *fixed, *logs)`, all as arrays, updates the state and logs in place, and returns
    the steps taken and whether the last said stop. A step whose guard fails is not taken.
    """
    run = [var for var in program.body if not is_view(var)]
    if not all(map(can_lower, run)) or not all(
        is_native(var.dtype) and all(var.shape) for var in [*program.inputs, *program.outputs]
    ):
        return None
    lowering, source = Lowering(run), _kernel_source()
    results = [lowering.result(var) for var in program.outputs]
    phases = schedule(lowering.statements, set(results))
    if list(phases) != [0]:
        return None
    given = {lowering.access(var).buffer: place for place, var in enumerate(program.inputs)}
    kernel = Kernel(source, phases[0], {buffer for buffer in touched(phases[0]) if not buffer.writers}, False, results)

    logs = results[states:-1]
    arrays = [kernel.arrays.get(buffer) or source.name("unread") for buffer in given] + [
        source.name("logged") for _ in logs
    ]
    parameters = {"count": numba.int64}
    for name, buffer in zip(arrays, [*given, *logs], strict=True):
        parameters[name] = _array_type((), buffer.dtype)
    extra = [buffer for buffer in kernel.arrays if buffer not in given]
    parameters |= {kernel.arrays[buffer]: _array_type((), buffer.dtype) for buffer in extra}
    held = [np.empty(buffer.size, buffer.dtype) if buffer.writers else np.ravel(buffer.var.value) for buffer in extra]  # type: ignore[union-attr]

    setup, fetch, commit = kernel.setup, list[str](), list[str]()
    for buffer, array in kernel.arrays.items():
        fed = states <= given.get(buffer, -1) < states + feeds
        if buffer.size == 1:
            fetch.append(f"{kernel.names[buffer]} = " + loaded(f"pointer({array})[{'step' if fed else 0}]", buffer))
        elif fed:
            fetch.append(f"{kernel.names[buffer]} = shifted(pointer({array}), {buffer.size} * step)")
    for array, buffer, logged in zip(
        [*arrays[:states], *arrays[len(given) :]], results, [False] * states + [True] * len(logs), strict=False
    ):
        row, name = f"{buffer.size} * step" if logged else "0", kernel.names[buffer]
        if buffer.size == 1:
            commit.append(f"pointer({array})[{row}] = {name}")
        else:
            commit += [f"for i0 in range({buffer.size}):", f"    pointer({array})[{row} + i0] = {name}[i0]"]
    step = [*fetch, "ok = True", *kernel.body, "if not ok:", "    return step, False", *commit]
    step += [f"if {kernel.names[results[-1]]}:", "    return step + 1, True"]
    name = _compiled(
        source, "loop", parameters, [*setup, "for step in range(count):", *indented(step), "return count, False"]
    )
    return lambda count, *given: source.namespace[name](count, *map(np.ravel, given), *held)
