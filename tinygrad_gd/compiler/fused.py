"""The `numba` back end: runs of operations become fused kernels, and NumPy does whatever lies between them."""

import math
import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import numba
import numpy as np

from . import native
from .kernel import INDICES, Kernel, by_value, touched
from .lower import Lowering, can_lower, is_view
from .program import Program, Var
from .schedule import schedule
from .source import Source
from .statements import START, Buffer
from .straight import Straight

_JOIN = {"add": np.add, "max": np.maximum, "min": np.minimum, "all": np.logical_and, "any": np.logical_or}
_LOCALS = ("ok", "low", "high", "start", "stop", "count", "step", *INDICES)


def _base(var: Var) -> Var:
    while is_view(var):
        var = var.args[0]
    return var


def kernel_source() -> Source:
    source = Source()
    names = {name: each for name, each in vars(native).items() if name.islower() and callable(each)} | {"math": math}
    source.namespace.update(names)
    source.taken.update(names, _LOCALS)
    return source


def define_kernel(source: Source, wish: str, parameters: dict[str, Any], lines: list[str], nogil: bool = False) -> str:
    """Add a kernel to `source`, and return its name."""
    name = source.name(wish)
    source.define(name, parameters, lines)
    function = _compiled(tuple(parameters.items()), tuple(lines), nogil)
    source.hold(function)  # which owns the machine code
    source.namespace[name] = function.get_overload(function.signatures[0])  # no dispatch: the types are settled
    return name


@lru_cache(64)
def _compiled(parameters: tuple[tuple[str, Any], ...], lines: tuple[str, ...], nogil: bool) -> Any:
    """Kept, because a second run, or the same loss on other data, has the same kernels."""
    names, types = zip(*parameters, strict=True) if parameters else ((), ())
    function = kernel_source().define("kernel", names, lines)
    return numba.njit([types], error_model="numpy", nogil=nogil, no_cfunc_wrapper=True)(function)


def array_type(shape: tuple[int, ...], dtype: Any) -> Any:
    return numba.types.Array(numba.from_dtype(dtype), max(len(shape), 1), "C")


class Fused(Straight):
    def __init__(self, program: Program) -> None:
        super().__init__(program, kernel_source())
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
        others = [var for var in self.program.body if var not in inside and not is_view(var)]
        needed_outside = [*(arg for var in others for arg in var.args), *self.program.outputs]
        exported = {lowering.access(var).buffer for var in map(_base, needed_outside) if var in inside}
        phases = schedule(lowering.statements, exported)
        users = Counter(buffer for nests in phases.values() for buffer in touched(nests))
        given = {buffer for buffer in users if not buffer.writers}
        between_kernels = {buffer for buffer in users if users[buffer] > 1}
        shared = given | between_kernels | (exported & users.keys())
        memory: dict[Buffer, str] = {}
        for phase, nests in phases.items():
            kernel = Kernel(self.source, nests, shared, by_rows=phase % 2 == 1)
            parameters = dict.fromkeys(("start", "stop") * kernel.by_rows, numba.int64)
            for buffer, array in kernel.arrays.items():
                memory[buffer] = memory.get(buffer) or self._memory(buffer)
                parameters[array] = (
                    numba.from_dtype(buffer.dtype) if by_value(buffer) else array_type(buffer.shape, buffer.dtype)
                )
            lines = [*kernel.setup, *kernel.loads, "ok = True", *kernel.body, *kernel.stores, "return ok"]
            name = define_kernel(self.source, "kernel", parameters, lines, nogil=kernel.by_rows)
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
    starts = {place: START[combine] for place, combine in sums.items()}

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
