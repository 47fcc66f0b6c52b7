"""Ordering statements into kernels, and fusing those of a kernel into as few loops as their dependencies allow.

A statement's `phase` is its kernel. Odd phases hold large work, which threads share by rows and run block by block,
so that a table is read from memory once. Within a phase, statements of one `level` and the same dimensions share a
loop.
"""

import math
from collections import Counter, defaultdict

from .statements import BLAS, OK, Access, Buffer, Statement, whole

THREADS_FROM = 600_000
"""The simple operations, over all statements with about as many rows, from which sharing them out pays."""
SHORTEST_VECTOR_LOOP = 16
"""Over fewer elements, a loop ends before its vector code begins."""

Nest = list[Statement]


def producer(access: Access) -> Statement | None:
    """The statement that writes just these elements, point for point, so that a loop can pass them in a variable."""
    pieces = access.buffer.writers if access.buffer.in_pieces else ()
    return next((writer for writer in pieces if writer.target == access), None)


def _sources(access: Access) -> list[Statement]:
    return [writer] if (writer := producer(access)) else access.buffer.writers


def _same_rows(one: Access, other: Access) -> bool:
    """Whether row i of each stays within the same stretch of memory."""
    if one.lookups or other.lookups or (one.offset, one.strides[0]) != (other.offset, other.strides[0]):
        return False
    reaches = [sum((n - 1) * step for n, step in zip(a.shape[1:], a.strides[1:], strict=True)) for a in (one, other)]
    return min(*one.strides, *other.strides) >= 0 and max(reaches) < one.strides[0]


def _work(statement: Statement) -> float:
    """In additions."""
    elements = math.prod(statement.dims)
    if statement.text == BLAS:
        return 0.3 * elements
    if statement.slow:
        return 12 * elements
    return 2 * elements if statement.combine else elements


def _is_better_flat(statement: Statement) -> bool:
    has_short_rows = len(statement.dims) >= 2 and statement.dims[-1] < SHORTEST_VECTOR_LOOP
    if statement.combine or not statement.slow or not has_short_rows:
        return False
    in_order = whole(statement.target.buffer, statement.dims).strides
    return all(each.strides == in_order or not any(each.strides) for each in (statement.target, *statement.operands))


def _needed(statements: list[Statement], exported: set[Buffer]) -> list[Statement]:
    live, kept = {OK, *exported}, []
    for statement in reversed(statements):
        if statement.target.buffer in live:
            live.update(access.buffer for access in statement.reads)
            kept.append(statement)
    return kept[::-1]


def schedule(statements: list[Statement], exported: set[Buffer]) -> dict[int, list[Nest]]:
    """Each phase's loops, in order."""
    statements = _needed(statements, exported)
    work: dict[int, float] = defaultdict(float)
    for statement in statements:
        if statement.dims and statement.dims[0] >= 64:
            work[statement.dims[0]] += _work(statement)
    heavy = [rows for rows in work if work[rows] >= THREADS_FROM]

    readers: dict[Statement, list[tuple[Statement, bool]]] = defaultdict(list)
    for statement in statements:
        target = statement.target
        by_rows = bool(statement.dims) and any(abs(statement.dims[0] - rows) <= 16 for rows in heavy)
        by_rows, statement.flat = by_rows and not target.lookups, _is_better_flat(statement)
        if statement.text == BLAS:  # whose threads, on a wide block, would get in the way of ours
            by_rows = by_rows and math.prod(statement.dims[1:]) <= 128 * 128
        earlier = [] if target.buffer.in_pieces else target.buffer.writers[: target.buffer.writers.index(statement)]
        needs = [(writer, access) for access in statement.reads for writer in _sources(access)]
        statement.phase, statement.level = int(by_rows), 0 if statement.reads else -1
        for writer, access in [*needs, *((writer, target) for writer in earlier[-1:])]:
            fused = statement.text != BLAS and writer is producer(access) and writer.flat == statement.flat
            readers[writer].append((statement, fused))
            if writer.phase % 2 != by_rows:
                earliest = writer.phase + 1
            elif not by_rows or fused or _same_rows(writer.target, access):
                earliest = writer.phase
            else:  # it needs other rows, so it waits for the next phase of its kind
                earliest = writer.phase + 2
            statement.phase = max(statement.phase, earliest)
            first = not writer.dims and bool(statement.dims)  # a level's scalars come before its loops
            in_order = not writer.dims and not statement.dims  # and run in the program's order
            statement.level = max(statement.level, writer.level + (not (fused or first or in_order)))

    # What only later loops read joins the first of them, and need not be stored in between.
    # Slow functions of one operand stay together, because they often share their work.
    slow = Counter(statement.operands[0] for statement in statements if statement.slow)
    for statement in reversed(statements):
        if statement.slow and slow[statement.operands[0]] > 1:
            continue
        all_fused = all(fused for _, fused in readers[statement])
        if statement.dims and readers[statement] and all_fused:
            phase, level = min((reader.phase, reader.level) for reader, _ in readers[statement])
            if phase % 2 == statement.phase % 2:
                statement.phase, statement.level = phase, level

    nests: dict[tuple[int, int, tuple[int, ...], int], Nest] = defaultdict(list)
    for place, statement in enumerate(statements):
        nests[
            statement.phase, statement.level, statement.dims, place + 2 if statement.text == BLAS else statement.flat
        ].append(statement)
    phases: dict[int, list[Nest]] = defaultdict(list)
    for key in sorted(nests):
        phases[key[0]].append(nests[key])
    return phases
