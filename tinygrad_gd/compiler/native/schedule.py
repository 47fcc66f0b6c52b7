"""Ordering statements into phases, and fusing those of a phase into as few loops as their dependencies allow.

Odd phases hold large work, which threads share by rows and run block by block, so that a table is read from memory
once. Within a phase, statements of one `level` and the same dimensions share a loop.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection

from .statements import OK, Access, Buffer, Nest, Statement, whole

THREADS_FROM = 600_000
"""The simple operations, over all statements with about as many rows, from which sharing them out pays."""
FEWEST_ROWS = 64
"""Fewer than this do not make a block for each of a few threads."""
HALO = 16
"""Statements whose numbers of rows differ by no more than this, as those of a stencil do, go through them together."""
SHORT_ROW = 16
"""Over fewer elements than this, much of the last vector is wasted."""

Readers = dict[Statement, list[tuple[Statement, bool]]]
"""For each statement, those that need it, and whether they can take its value straight from a register."""


def producer(access: Access) -> Statement | None:
    """The statement that writes just these elements, point for point, so that a loop can pass them in a register."""
    return access.buffer.pieces.get(access) if access.buffer.in_pieces else None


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
    if statement.is_product:
        return 0.3 * elements
    if statement.is_slow:
        return 12 * elements
    return 2 * elements if statement.combine else elements


def _is_better_flat(statement: Statement) -> bool:
    has_short_rows = len(statement.dims) >= 2 and statement.dims[-1] < SHORT_ROW
    if statement.combine or not statement.is_slow or not has_short_rows:
        return False
    in_order = whole(statement.target.buffer, statement.dims).strides
    return all(each.strides == in_order or not any(each.strides) for each in (statement.target, *statement.operands))


def _needed(statements: list[Statement], exported: Collection[Buffer]) -> list[Statement]:
    live, kept = {OK, *exported}, []
    for statement in reversed(statements):
        if statement.target.buffer in live:
            live.update([access.buffer for access in statement.reads])
            kept.append(statement)
    return kept[::-1]


def _large_work(statements: list[Statement]) -> set[Statement]:
    """The statements that go by rows. One that scatters does not, since two threads could meet in its target."""
    long = [statement for statement in statements if statement.dims and statement.dims[0] >= FEWEST_ROWS]
    work: dict[int, float] = defaultdict(float)
    for statement in long:
        work[statement.dims[0]] += _work(statement)
    heavy = [rows for rows in work if work[rows] >= THREADS_FROM]
    near = [statement for statement in long if any(abs(statement.dims[0] - rows) <= HALO for rows in heavy)]
    return {statement for statement in near if not statement.target.lookups}


def _as_early_as_may_be(statements: list[Statement]) -> Readers:
    """Give each statement the first phase and level at which all that it needs is there."""
    large = _large_work(statements)
    readers: Readers = defaultdict(list)
    latest: dict[Buffer, Statement] = {}
    for statement in statements:
        target, by_rows = statement.target, statement in large
        needs = [(writer, access) for access in statement.reads for writer in _sources(access)]
        if target.buffer in latest and not target.buffer.in_pieces:
            needs.append((latest[target.buffer], target))
        if statement.combine != "all":  # tests can be made in any order
            latest[target.buffer] = statement
        statement.flat = _is_better_flat(statement)
        statement.phase, statement.level = int(by_rows), 0 if statement.reads else -1
        for writer, access in needs:
            fuses = not statement.is_product and writer is producer(access) and writer.flat == statement.flat
            readers[writer].append((statement, fuses))
            if writer.phase % 2 != by_rows:
                earliest = writer.phase + 1
            elif not by_rows or fuses or _same_rows(writer.target, access):
                earliest = writer.phase
            else:  # it needs other rows, so it waits for the next phase of its kind
                earliest = writer.phase + 2
            statement.phase = max(statement.phase, earliest)
            shares_level = fuses or not writer.dims  # a level's scalars run in the program's order, before its loops
            statement.level = max(statement.level, writer.level if shares_level else writer.level + 1)
    return readers


def _join_their_readers(statements: list[Statement], readers: Readers) -> None:
    """What only later loops read joins the first of them, and need not be stored in between.

    Slow functions of one operand stay together, because they often share their work.
    """
    slow = Counter(statement.operands[0] for statement in statements if statement.is_slow)
    for statement in reversed(statements):
        if statement.is_slow and slow[statement.operands[0]] > 1:
            continue
        all_fuse = all(fuses for _, fuses in readers[statement])
        if statement.dims and readers[statement] and all_fuse:
            phase, level = min((reader.phase, reader.level) for reader, _ in readers[statement])
            if phase % 2 == statement.phase % 2:
                statement.phase, statement.level = phase, level


def schedule(statements: list[Statement], exported: Collection[Buffer]) -> dict[int, list[Nest]]:
    """Each phase's loops, in order."""
    statements = _needed(statements, exported)
    _join_their_readers(statements, _as_early_as_may_be(statements))
    nests: dict[tuple[int, int, tuple[int, ...], bool, int], Nest] = defaultdict(list)
    for place, statement in enumerate(statements):
        apart = place + 1 if statement.is_product else 0
        nests[statement.phase, statement.level, statement.dims, statement.flat, apart].append(statement)
    phases: dict[int, list[Nest]] = defaultdict(list)
    for key in sorted(nests):
        phases[key[0]].append(nests[key])
    return phases
