"""One phase as a function in assembly. It returns whether all its guards held."""

import math
from collections.abc import Iterable

import numpy as np

from .assembly import Assembly, Pointer, Register
from .calling import array_at
from .formulas import BOOL, INT64
from .loops import Elements, Loops, Position, Storage, smaller, value_of
from .phases import CACHE_LINE, Phase
from .placement import Placement, is_literal, share_length
from .statements import OK, Buffer, Nest
from .tiles import tiling

_NO_LOOP = Position((), (), 1)


class Kernel:
    """As it is made, it finds its buffers in memory. `number` is the function's second argument."""

    def __init__(self, name: str, phase: Phase, placement: Placement) -> None:
        self.phase, self.placement, self.code = phase, placement, Assembly(name)
        self.storage = Storage(self.code, {OK: self.code.constant(True, BOOL)}, {})
        self.number = Register(self.code, "%number", INT64)
        self.scratch = array_at(self.code, 0).aligned(CACHE_LINE)
        for buffer in dict.fromkeys(access.buffer for access in phase.accesses()):
            if is_literal(buffer):
                value = np.asarray(buffer.var.value).item()  # type: ignore[union-attr]
                self.storage.scalars[buffer] = self.code.constant(value, buffer.dtype)
            elif pointer := self._memory_of(buffer):
                self.storage.pointers[buffer] = pointer

    def _memory_of(self, buffer: Buffer) -> Pointer | None:
        placement = self.placement
        if buffer in placement.arrays:
            return array_at(self.code, placement.arrays[buffer]).of(buffer.dtype)
        if buffer in placement.on_stack:
            return self.code.on_stack(buffer.dtype, buffer.size)
        if buffer in placement.offsets:
            return self.scratch.at(placement.offsets[buffer]).of(buffer.dtype)
        return None

    def whole(self) -> Assembly:
        """Write the phase as a function of its own."""
        scalars, pointers = self.storage.scalars, self.storage.pointers
        self.load_scalars()
        if self.phase.rows:
            self._write_share()
        else:
            self.write(self.phase.nests)
        for buffer in dict.fromkeys(statement.target.buffer for nest in self.phase.nests for statement in nest):
            if buffer.size == 1 and buffer in pointers:
                pointers[buffer].store(scalars[buffer])
        self.code.leave(scalars[OK])
        return self.code

    def load_scalars(self) -> None:
        for buffer, pointer in self.storage.pointers.items():
            if buffer.size == 1:
                self.storage.scalars[buffer] = pointer.load()

    def write(self, nests: Iterable[Nest], rows: tuple[Register, Register] | None = None) -> None:
        for nest in nests:
            if nest[0].dims:
                Loops(self.storage, tiling(nest, self.phase.block), rows)
                continue
            for statement in nest:
                elements = Elements(self.storage, 0)
                value = value_of(statement, [elements.read(each, _NO_LOOP) for each in statement.operands], self.code)
                elements.write(statement.target, _NO_LOOP, value, None if statement.at_once else statement.combine)

    def _write_share(self) -> None:
        """The rows of the thread whose number this is, a block at a time."""
        phase, pointers, share = self.phase, self.storage.pointers, self.number
        for buffer in phase.partial:
            pointers[buffer] = pointers[buffer].at(share * buffer.shape[1])
        rows = {buffer: row for buffer, row in self.placement.block_rows.items() if buffer in pointers}
        blocks = {buffer: pointers[buffer].at(share * share_length(phase, row)) for buffer, row in rows.items()}

        length = math.ceil(phase.rows / phase.block / phase.shares) * phase.block
        start, stop = share * length, smaller(share * length + length, phase.rows)
        with self.code.only_if(start < stop), self.code.loop(start, stop, phase.block) as low:
            for buffer, row in rows.items():
                pointers[buffer] = blocks[buffer].at(low * -row)
            self.write(phase.nests, (low, low + phase.block))
