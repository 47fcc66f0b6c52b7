"""Where each buffer of some phases lives: in an array that they are given, on the stack, or in their scratch memory.

One that is in none of those is only ever in registers.
"""

from collections import defaultdict
from collections.abc import Collection

from .phases import CACHE_LINE, Phase
from .schedule import producer
from .statements import OK, Access, Buffer

TINY = 16
"""Up to this many elements go on the stack, from where the optimiser can move them into registers."""
MOST_ON_STACK = 64
"""So many tiny buffers take 8 kB. A thread's whole stack may be as small as 128 kB."""


def is_literal(buffer: Buffer) -> bool:
    return not buffer.shape and buffer.var is not None and buffer.var.value is not None


class Placement:
    """`exported` buffers are arrays that are handed back. `kept` ones must still be whole after the last statement."""

    def __init__(self, phases: list[Phase], exported: Collection[Buffer] = (), kept: Collection[Buffer] = ()) -> None:
        self.arrays: dict[Buffer, int] = {}
        """By their place in the kernels' tuple. The scratch memory comes first."""
        self.on_stack: set[Buffer] = set()
        self.offsets: dict[Buffer, int] = {}
        self.block_rows: dict[Buffer, int] = {}
        """The length of a row, for each buffer of which a thread holds just the block that it is working on."""
        self.scratch_bytes = 0

        users: dict[Buffer, dict[int, list[Access]]] = defaultdict(lambda: defaultdict(list))
        for number, phase in enumerate(phases):
            for access in phase.accesses():
                users[access.buffer][number].append(access)
        users.pop(OK, None)
        stored, sizes = _stored(phases) | set(kept), dict[Buffer, int]()
        for buffer, by_phase in users.items():
            phase = phases[min(by_phase)]
            if is_literal(buffer):
                continue
            if buffer in exported or not buffer.writers:
                self.arrays[buffer] = 1 + len(self.arrays)
            elif len(by_phase) > 1:
                sizes[buffer] = buffer.size
            elif buffer.size == 1 or buffer not in stored:
                continue
            elif phase.rows and (row := _row_if_blockwise(buffer, by_phase[min(by_phase)])):
                self.block_rows[buffer], sizes[buffer] = row, phase.shares * share_length(phase, row)
            elif buffer.size <= TINY and len(self.on_stack) < MOST_ON_STACK:
                self.on_stack.add(buffer)
            else:
                sizes[buffer] = buffer.size
        self._allocate(phases, sizes, kept)

    def _allocate(self, phases: list[Phase], sizes: dict[Buffer, int], kept: Collection[Buffer]) -> None:
        """A buffer takes over the memory of one of the same size that has had its last use."""
        steps = []
        for phase in phases:
            parts = [phase] if phase.rows else [Phase([nest]) for nest in phase.nests]  # blocks go round all the nests
            steps += [dict.fromkeys(each.buffer for each in part.accesses() if each.buffer in sizes) for part in parts]
        last_use = {buffer: number for number, buffers in enumerate(steps) for buffer in buffers}
        spare: dict[int, list[int]] = defaultdict(list)
        for number, buffers in enumerate(steps):
            for buffer in buffers:
                size = _bytes(buffer, sizes[buffer])
                if buffer not in self.offsets:
                    self.offsets[buffer] = spare[size].pop() if spare[size] else self._more(size)
            for buffer in buffers:
                # A scalar is read as its kernel begins, and written as it ends.
                if last_use[buffer] == number and buffer.size > 1 and buffer not in kept:
                    spare[_bytes(buffer, sizes[buffer])].append(self.offsets[buffer])

    def _more(self, size: int) -> int:
        self.scratch_bytes += size
        return self.scratch_bytes - size


def share_length(phase: Phase, row: int) -> int:
    """The elements from one thread's block of a buffer to the next one's."""
    return row * phase.block + CACHE_LINE


def _bytes(buffer: Buffer, elements: int) -> int:
    """Whole cache lines, and one more, so that buffers whose size is a power of two do not compete for the same."""
    lines: int = elements * buffer.dtype.itemsize // CACHE_LINE + 1
    return lines * CACHE_LINE


def _stored(phases: list[Phase]) -> set[Buffer]:
    """All but what is read only by the loop that makes it."""
    stored = set()
    for nest in (nest for phase in phases for nest in phase.nests if nest[0].dims):
        together = set(nest)
        for statement in nest:
            stored.update([read.buffer for read in statement.reads if producer(read) not in together])
    for access in (access for phase in phases for access in phase.accesses()):
        if not access.buffer.in_pieces or not access.shape:
            stored.add(access.buffer)
    return stored


def _row_if_blockwise(buffer: Buffer, accesses: list[Access]) -> int:
    """The length of a row, if each use of `buffer` goes through all its rows in order, and otherwise 0."""
    row = accesses[0].strides[0]
    for access in accesses:
        in_order = (access.offset, access.strides[0]) == (0, row) and min(access.strides) >= 0
        if not in_order or access.lookups or buffer.size != row * access.shape[0]:
            return 0
    return row
