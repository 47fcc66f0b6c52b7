"""Making a schedule's phases ready to be kernels: large ones are shared among threads, and long ones are cut up."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from . import threads
from .formulas import COPY, FLOAT64
from .statements import START, Access, Buffer, Nest, Statement, whole

BLOCK_ELEMENTS = 2**13
"""A block of rows has up to this many elements, so that what one loop writes is still in the cache for the next."""
MOST_BLOCK_ROWS = 1024
"""Many vectors are at hand in each loop, so their blocks must be shorter than a table's."""
ROW_MULTIPLE = 8
"""A block has a multiple of this many rows, so that tiles fit it."""
CACHE_LINE = 64
LONGEST_KERNEL = 500
"""In statements. A function's frame on the stack grows with its length, and LLVM's time grows faster still."""


class Phase(NamedTuple):
    """One kernel. If it has `rows`, each of `shares` threads takes a part of them, a `block` at a time."""

    nests: list[Nest]
    rows: int = 0
    block: int = 0
    shares: int = 1
    partial: tuple[Buffer, ...] = ()
    """The buffers that have a row for each thread, of which its statements see only their own."""

    def accesses(self) -> Iterator[Access]:
        for nest in self.nests:
            for statement in nest:
                yield from statement.reads
                yield statement.target


def prepared(scheduled: dict[int, list[Nest]]) -> list[Phase]:
    phases: list[Phase] = []
    serial: list[Nest] = []
    for number, nests in scheduled.items():
        if number % 2 == 0:
            serial += nests
            continue
        before, shared, after = _shared_out(nests)
        phases += [*_cut_up(serial + before), shared]
        serial = after
    return phases + _cut_up(serial)


def _cut_up(nests: list[Nest]) -> list[Phase]:
    phases: list[Phase] = []
    room = 0
    for nest in nests:
        for start in range(0, len(nest), LONGEST_KERNEL):
            piece = nest[start : start + LONGEST_KERNEL]
            if len(piece) > room:
                phases.append(Phase([]))
                room = LONGEST_KERNEL
            phases[-1].nests.append(piece)
            room -= len(piece)
    return phases


def _row_length(statement: Statement) -> int:
    return max(statement.dims[1:]) if statement.is_product else math.prod(statement.dims[1:])


def _shared_out(nests: list[Nest]) -> tuple[list[Nest], Phase, list[Nest]]:
    """The phase, with the loops that go before and after it.

    What is reduced over the rows gets a partial result in each thread. Those are joined in a fixed order.
    """
    rows = max(nest[0].dims[0] for nest in nests)
    wanted = min(
        BLOCK_ELEMENTS // max(_row_length(nest[0]) for nest in nests), MOST_BLOCK_ROWS, rows // threads.count()
    )
    block = 2 ** int(math.log2(max(wanted, ROW_MULTIPLE)))
    shares = min(threads.count(), math.ceil(rows / block))

    partial: dict[Buffer, Buffer] = {}
    before, after = list[Nest](), list[Nest]()
    for statement in (statement for nest in nests for statement in nest):
        total = statement.target.buffer
        if not statement.combine or statement.target.strides[0]:
            continue
        if total not in partial:
            dtype = FLOAT64 if total.dtype.kind == "f" else total.dtype
            partial[total] = parts = Buffer((shares, total.size + CACHE_LINE), dtype)  # no two threads in one line
            parts.in_pieces = False
            used = whole(parts).indexed((slice(None), slice(total.size)))
            before.append([Statement(used, START[statement.combine], [])])
            spread = whole(total, (total.size,)).broadcast(used.shape)
            after.append([Statement(spread, COPY, [used], statement.combine)])
            parts.writers += before[-1]
        statement.target = statement.target._replace(buffer=partial[total])
    return before, Phase(nests, rows, block, shares, tuple(partial.values())), after
