"""A program as Python that calls kernels for its runs of operations, and NumPy for whatever lies between them."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..numpy_writer import NumpyWriter
from ..program import Program, Var, root
from .calling import Native
from .kernel import Kernel
from .listing import Listing
from .lowering import Lowering, can_lower, is_view
from .machine import compiled
from .phases import CACHE_LINE, Phase, prepared
from .placement import Placement
from .schedule import schedule
from .statements import Buffer
from .threads import run_shares


class Kernels(NamedTuple):
    """Those for one run of operations, and what the Python code calls them and their arrays."""

    name: str
    phases: list[Phase]
    placement: Placement
    arrays: dict[Buffer, str]


def _base(var: Var) -> Var:
    while is_view(var):
        var = var.args[0]
    return var


def _in_turn(kernels: list[tuple[Native, Phase]], arrays: tuple[Any, ...], _: int) -> bool:
    for kernel, phase in kernels:
        if phase.rows:
            run_shares(kernel, arrays, phase.shares)
        elif not kernel(arrays, 0):
            return False
    return True


class NativeWriter(NumpyWriter):
    reuses_buffers = False  # the kernels have their scratch memory, and NumPy's results are few

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.calls_numpy = False
        self.runs: list[Kernels] = []
        self.steps = [var for var in program.body if not is_view(var)]
        self.last_use = {root(arg): var for var in self.steps for arg in var.args}
        self.last_reader = {_base(arg): var for var in self.steps for arg in var.args}
        self.outputs = set(map(_base, program.outputs))
        self.scratch = self.source.name("scratch")

    def write_body(self) -> None:
        for lowered, run in groupby(self.steps, can_lower):
            if lowered:
                self._write_run(list(run))
            else:
                self.calls_numpy = True
                for var in run:
                    self.write(var)
        if self.runs:
            size = max(run.placement.scratch_bytes for run in self.runs) + CACHE_LINE
            self.workspace[self.scratch] = (size,), np.dtype(np.uint8)
            self._compile()

    def operand(self, var: Var, typed: bool = False) -> str:
        if var.op and var not in self.names:  # a view, which costs nothing in a kernel, is made only if NumPy needs it
            self.write(var)
        return super().operand(var, typed)

    def _write_run(self, run: list[Var]) -> None:
        lowering, inside = Lowering(run), set(run)
        needed_later = [var for var in run if var in self.outputs or self.last_reader.get(var, var) not in inside]
        exported = {lowering.access(var).buffer: var for var in needed_later}
        phases = prepared(schedule(lowering.statements, exported))
        placement = Placement(phases, exported)
        arrays = {buffer: self._array_for(buffer) for buffer in placement.arrays}
        name = self.source.name("kernel")
        self.runs.append(Kernels(name, phases, placement, arrays))
        given = ", ".join([self.scratch, *arrays.values()]) if arrays else f"{self.scratch},"
        self.lines += [f"if not {name}(({given}), 0):", "    return None"]
        for buffer, var in exported.items():
            self.names[var] = arrays[buffer] if var.shape else self.assign(f"{arrays[buffer]}[0]")
        read = dict.fromkeys(root(arg) for var in run for arg in var.args)
        self.free([var for var in read if self.last_use[var] in inside])

    def _array_for(self, buffer: Buffer) -> str:
        """The code for the contiguous array behind a buffer, which the kernels either read or write."""
        var, dtype = buffer.var, self.source.hold(buffer.dtype, buffer.dtype.name)
        assert var
        if buffer.writers:
            return self.assign(f"np.empty({var.shape}, {dtype})") if var.shape else self.new_buffer((1,), var.dtype)
        order = var.order or "C"
        if var.value is not None:
            return self.source.hold(np.asarray(var.value, order=order), "constant")  # type: ignore[call-overload]
        return f"np.asarray({self.operand(var)}, {dtype}, {order!r})"

    def _compile(self) -> None:
        phases = [(phase, run.placement) for run in self.runs for phase in run.phases]
        natives = iter(compiled([Kernel(f"kernel{number}", *each).whole() for number, each in enumerate(phases)]))
        for run in self.runs:
            kernels = [(next(natives), phase) for phase in run.phases]
            is_one = len(kernels) == 1 and not run.phases[0].rows
            call: Callable[..., Any] = kernels[0][0] if is_one else partial(_in_turn, kernels)
            self.source.namespace[run.name] = call

    def text(self) -> str:
        listings = []
        for name, phases, placement, arrays in self.runs:
            names = {buffer: self.names.get(buffer.var, code) for buffer, code in arrays.items()}  # type: ignore[arg-type]
            listings.append(Listing(names, {*arrays, *placement.on_stack, *placement.offsets}).text(name, phases))
        return "\n\n".join([*listings, super().text()])
