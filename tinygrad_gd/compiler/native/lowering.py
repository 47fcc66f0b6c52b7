"""Lowering operations to statements.

Slices, transposes, reshapes and broadcasts make no statement. They only change the offset and strides of an access.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, product
from typing import Any

import numpy as np

from ...engine.traits import Cost, Pattern
from ...ops.indexing import Slot
from ...ops.reductions import count, kept_shape
from ...ops.shapes import along
from ..program import GUARD, Var
from .formulas import COPY, INT64, NATIVE_TYPES, Apply, Formula, Operand, cost, formula, parse
from .statements import OK, START, Access, Buffer, Shape, Statement, spelled_out, whole

Box = tuple[range, ...]

BLAS_FROM = 1_000_000
"""The multiply-adds from which a product is left to NumPy's BLAS, unless it `_is_tall`."""
NARROW = 128 * 128
"""A matrix of up to this many elements stays in the cache, while the rows of a tall one pass by."""
LONG = 30_000
"""From this many elements on, an array is too large to go over once for each slice that is added to it."""
MAX_PIECES = 8
"""The ends of more slices than this cut an array into too many cells to give each a loop."""
DEEPEST_PART = 12
"""Computing a value again through more operations than this takes longer than reading it from memory."""


def is_view(var: Var) -> bool:
    return var.traits.view and len(var.args) == 1


def can_lower(var: Var) -> bool:
    if not all(each.dtype in NATIVE_TYPES and all(each.shape) for each in (var, *var.args)):
        return False
    match var.traits.pattern:
        case Pattern.MAP:
            return formula(var) is not None
        case Pattern.REDUCE:
            is_whole_test = var.dtype == np.bool and not var.shape  # `any` and `all` have their axes as users gave them
            return formula(var) is not None and (is_whole_test or var.dtype != np.bool)
        case Pattern.GATHER:
            return _can_index([var.params["index"]], var.args[1:])
        case Pattern.SCATTER:
            return _can_index(var.params["indices"], var.args[: -len(var.params["indices"])])
        case Pattern.STORE:
            return len(var.args) == 2  # it has no index arrays
        case Pattern.CONTRACT:
            return var.dtype.kind == "f" and _is_worth_loops(var)
    return var.op is GUARD or var.traits.pattern in (Pattern.JOIN, Pattern.ALL_FINITE)


def _can_index(indices: Sequence[tuple[Any, ...]], arrays: Sequence[Var]) -> bool:
    return all(map(_lookups_adjoin, indices)) and all(array.dtype.kind == "i" for array in arrays)


def _is_worth_loops(product: Var) -> bool:
    if "terms" in product.params:
        return math.prod(_lengths(product.params["terms"], product.args).values()) < BLAS_FROM
    return len(product.shape) < 2 or _multiply_adds(product) < BLAS_FROM or _is_tall(product)


def _lookups_adjoin(index: tuple[Any, ...]) -> bool:
    """Otherwise NumPy moves the indexed axes to the front."""
    places = [place for place, part in enumerate(index) if type(part) in (Slot, int)]
    return not any(type(part) is Slot for part in index) or places[-1] - places[0] < len(places)


def _box(index: tuple[Any, ...], shape: Shape) -> Box:
    """The range of each axis that an index of plain slices takes; empty for any other index."""
    parts = spelled_out(index, len(shape))
    plain = all(type(part) is slice and part.step in (None, 1) for part in parts)
    return tuple(range(n)[part] for part, n in zip(parts, shape, strict=True)) if plain else ()


def _spans(boxes: Sequence[Box], axis: int, length: int) -> list[range]:
    """One axis, cut at the ends of every box."""
    ends = {0, length}
    for box in boxes:
        ends |= {box[axis].start, box[axis].stop}
    return [range(*pair) for pair in pairwise(sorted(ends))]


def _holds(box: Box, cell: Box) -> bool:
    return all(inner.start in outer for inner, outer in zip(cell, box, strict=True))


def _seen_from(box: Box, cell: Box) -> Box:
    pairs = zip(cell, box, strict=True)
    return tuple(range(inner.start - outer.start, inner.stop - outer.start) for inner, outer in pairs)


def _along(labels: Sequence[Any], term: Sequence[Any]) -> list[int | None]:
    """For each label, the axis of `term` that has it."""
    return [term.index(label) if label in term else None for label in labels]


def _slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def _chain(symbol: str, count: int, dtype: Any = None) -> Formula:
    """So many operands, with `symbol` between them."""
    operands: list[Formula] = [Operand(place, dtype) for place in range(count)]
    return reduce(lambda left, right: Apply(symbol, (left, right)), operands)


def _element(var: Var) -> Formula:
    found = formula(var)
    assert found is not None  # as `can_lower` has seen
    return found


def _is_tall(product: Var) -> bool:
    """A product of matrices with one long dimension, which can share its blocks with the loops around it."""
    if not all(len(arg.shape) == 2 for arg in product.args):
        return False
    return _multiply_adds(product) // max(*product.shape, product.args[0].shape[1]) <= NARROW


def _multiply_adds(product: Var) -> int:
    return math.prod(product.shape) * product.args[0].shape[-1]


def _lengths(terms: Sequence[Any], operands: Sequence[Any]) -> dict[Any, int]:
    pairs = [
        pair for term, operand in zip(terms, operands, strict=True) for pair in zip(term, operand.shape, strict=True)
    ]
    return dict(sorted(pairs, key=lambda pair: pair[1]))


class Lowering:
    """The statements for a run of operations. Whatever it reads from outside is a buffer with a `var` and no writer."""

    def __init__(self, run: list[Var]) -> None:
        self.statements: list[Statement] = []
        self.accesses: dict[Var, Access] = {}
        self.parts: dict[tuple[Var, Box], Access] = {}
        self.cells: dict[Var, list[Box]] = {}
        """For what is computed in parts, each by a loop of its own."""
        self.own = set(run)
        for var in run:
            self._lower(var)

    def access(self, var: Var) -> Access:
        if var not in self.accesses:
            self.accesses[var] = self._view(var) if is_view(var) else self._own_buffer(var)
        return self.accesses[var]

    def _own_buffer(self, var: Var) -> Access:
        if var.shape and var.value is not None and 0 in var.value.strides:  # a broadcast, which need not be filled in
            distinct = var.value[tuple(slice(None if stride else 1) for stride in var.value.strides)]
            small = Var.constant(distinct.reshape(())[()] if distinct.size == 1 else distinct.copy())
            return self.access(small).broadcast(var.shape)
        if var.order == "F" and var not in self.own:  # read as it lies, which saves a copy on every call
            axes = range(len(var.shape))[::-1]
            return whole(Buffer(var.shape[::-1], var.dtype, var)).arranged(var.shape, axes)
        return whole(Buffer(var.shape, var.dtype, var))

    def result(self, var: Var) -> Buffer:
        """A buffer that these statements write, and that holds just `var`."""
        access = self.access(var)
        return (access if var in self.own else self._map(var.shape, var.dtype, COPY, [access])).buffer

    def _view(self, var: Var) -> Access:
        base = self.access(var.args[0])
        if var.traits.pattern is Pattern.GATHER:
            return base.indexed(var.params["index"])
        if var.traits.pattern is Pattern.TRANSPOSE:
            return base.arranged(var.shape, var.params["axes"])
        if var.traits.pattern is Pattern.BROADCAST:
            return base.broadcast(var.shape)
        if [n for n in base.shape if n > 1] == [n for n in var.shape if n > 1]:
            axes = (axis for axis, n in enumerate(base.shape) if n > 1)
            return base.arranged(var.shape, [next(axes) if n > 1 else None for n in var.shape])
        base = self._contiguous(base)
        return whole(base.buffer, var.shape, base.offset)

    def _contiguous(self, access: Access) -> Access:
        in_order = access.broadcast(access.shape).strides == whole(access.buffer, access.shape).strides
        return access if in_order else self._map(access.shape, access.buffer.dtype, COPY, [access])

    def _emit(self, target: Access, element: Formula, operands: Sequence[Access], combine: str | None = None) -> None:
        if 0 not in target.shape:  # as it is in an assignment to an empty slice
            self._append(Statement(target, element, [each.broadcast(target.shape) for each in operands], combine))

    def _append(self, statement: Statement) -> None:
        self.statements.append(statement)
        buffer = statement.target.buffer
        if buffer is not OK:
            buffer.writers.append(statement)
            buffer.pieces[statement.target] = statement
            buffer.in_pieces &= not statement.combine

    def _map(self, shape: Shape, dtype: Any, element: Formula, operands: Sequence[Access]) -> Access:
        self._emit(target := whole(Buffer(shape, dtype)), element, operands)
        return target

    def _require(self, test: Formula, operands: Sequence[Access]) -> None:
        self._emit(whole(OK).broadcast(operands[0].shape), test, operands, "all")

    def _reduce(self, out: Access, reduction: Statement) -> None:
        """The target of `reduction` is `out`, as seen from the dimensions that it runs over."""
        assert reduction.combine
        reduction.at_once = reduction.finishes_each_element()
        if not reduction.at_once:
            self._emit(out, START[reduction.combine], [])
        self._append(reduction)

    def _lower(self, var: Var) -> None:
        args = [self.access(arg) for arg in var.args]
        if var.op is GUARD:
            return self._require(_chain("==", 2), args)
        out = self.access(var)
        if var.traits.native.valid:
            self._require(parse(var.traits.native.valid, (var.dtype,) * len(args)), args)
        match var.traits.pattern:
            case Pattern.MAP:
                self._elementwise(var, out, args)
            case Pattern.REDUCE:
                self._reduction(var, out, args)
            case Pattern.CONTRACT:
                self._contract(var, out, args)
            case Pattern.GATHER:
                self._emit(out, COPY, [self._indexed(args[0], var.params["index"], args[1:])])
            case Pattern.SCATTER:
                self._scatter(var, out, args)
            case Pattern.STORE:
                self._emit(out, COPY, args[:1])
                self._emit(out.indexed(var.params["index"]), COPY, args[1:])
                out.buffer.in_pieces = False
            case Pattern.JOIN:
                self._join(var, out, args)
            case Pattern.ALL_FINITE:
                self._all_finite(var, out, args[0])

    def _elementwise(self, var: Var, out: Access, args: list[Access]) -> None:
        """Cheap work on what is computed in cells goes cell by cell too, and so joins those loops."""
        in_cells = [arg for arg in var.args if arg in self.cells and arg.shape == var.shape]
        if in_cells and cost(var) is Cost.CHEAP:
            self.cells[var] = self.cells[in_cells[0]]
            for cell in self.cells[var]:
                self._cell(var, cell, _element(var), self._operands_parts(var, cell, DEEPEST_PART))
            return
        self._emit(out, _element(var), args)
        self.statements[-1].is_slow = cost(var) is Cost.SLOW

    def _reduction(self, var: Var, out: Access, args: list[Access]) -> None:
        native, shape = var.traits.native, var.args[0].shape
        axis = var.params.get("axis") if var.shape else None
        total = whole(Buffer(var.shape, var.dtype)) if native.finish else out
        spread = whole(total.buffer, kept_shape(shape, axis)).broadcast(shape)
        self._reduce(total, Statement(spread, _element(var), args, native.combine))
        if native.finish:
            self._emit(out, parse(native.finish.format("{0}", count=count(shape, axis))), [total])

    def _join(self, var: Var, out: Access, args: list[Access]) -> None:
        edges = var.params.get("edges")
        places = [slice(*ends) for ends in pairwise(edges)] if edges else range(len(args))
        for place, arg in zip(places, args, strict=True):
            self._emit(out.indexed(along(var.params["axis"], place)), COPY, [arg])

    def _all_finite(self, var: Var, out: Access, tested: Access) -> None:
        """Piece by piece, to join the loops that write the pieces."""
        writers = tested.buffer.writers if tested.buffer.in_pieces and not is_view(var.args[0]) else []
        test = parse("abs({0}) < np.inf") if tested.buffer.dtype.kind == "f" else True
        self._emit(out, True, [])
        for piece in [writer.target for writer in writers] or [tested]:
            self._emit(out.broadcast(piece.shape), test, [piece], "all")

    def _indexed(self, base: Access, index: tuple[Any, ...], arrays: Sequence[Access]) -> Access:
        """Index arrays are checked and made safe first: native code must not leave its memory, even in a failed run."""
        safe, parts = [], [part for part in spelled_out(index, len(base.shape)) if part is not None]
        for part, n in zip(parts, base.shape, strict=True):
            if type(part) is Slot:
                given, index_itself = arrays[part.position], Operand(0, INT64)
                inside = Apply("&", (Apply(">=", (index_itself, -n)), Apply("<", (index_itself, n))))
                self._require(inside, [given])
                from_the_end = Apply("+", (index_itself, n))
                place = Apply("select", (Apply("<", (index_itself, 0)), from_the_end, index_itself))
                safe.append(self._map(given.shape, INT64, Apply("select", (inside, place, 0)), [given]))
        return base.indexed(index, safe)

    def _scatter(self, var: Var, out: Access, args: list[Access]) -> None:
        indices = var.params["indices"]
        pieces = list(zip(indices, var.args[-len(indices) :], strict=True))
        boxes = [_box(at, var.shape) for at, _ in pieces]
        has_few_cells = len(var.shape) <= 2 and len(pieces) <= MAX_PIECES
        if out.buffer.size < LONG or not has_few_cells or not all(boxes):
            self._emit(out, 0.0, [])
            for at, piece in pieces:
                self._emit(self._indexed(out, at, args), COPY, [self.access(piece)], "add")
            return
        # Between the slices' ends the same pieces overlap, so each such cell is a plain sum of parts of them.
        self.cells[var] = list(product(*(_spans(boxes, axis, length) for axis, length in enumerate(var.shape))))
        for cell in self.cells[var]:
            placed = zip(boxes, pieces, strict=True)
            parts = [self._part(piece, _seen_from(box, cell)) for box, (_, piece) in placed if _holds(box, cell)]
            self._cell(var, cell, _chain("+", len(parts)) if parts else 0.0, parts)

    def _cell(self, var: Var, cell: Box, element: Formula, operands: Sequence[Access]) -> None:
        """The whole of `var` is filled from its cells, and so need not be stored if only they are read."""
        self.parts[var, cell] = part = self._map(tuple(map(len, cell)), var.dtype, element, operands)
        self._emit(self.access(var).indexed(_slices(cell)), COPY, [part])

    def _part(self, var: Var, box: Box, depth: int = DEEPEST_PART) -> Access:
        """A part of `var`. Where that is cheap, it is computed afresh from its operands' parts, to save storing it."""
        if (var, box) not in self.parts:
            part = self.access(var).indexed(_slices(box))
            if depth and var in self.own and cost(var) is Cost.CHEAP:
                part = self._map(part.shape, var.dtype, _element(var), self._operands_parts(var, box, depth - 1))
            self.parts[var, box] = part
        return self.parts[var, box]

    def _operands_parts(self, var: Var, box: Box, depth: int) -> list[Access]:
        parts = []
        for arg in var.args:
            if arg.shape == var.shape:
                parts.append(self._part(arg, box, depth))
            else:
                parts.append(self.access(arg).broadcast(var.shape).indexed(_slices(box)))
        return parts

    def _contract(self, var: Var, out: Access, args: list[Access]) -> None:
        is_product = False
        if "terms" in var.params:
            terms, output = var.params["terms"], var.params["output"]
        else:
            a, b = (len(arg.shape) for arg in args)
            is_product = a == b == 2 and min(*var.shape, args[0].shape[1]) > 1
            if is_product and args[1].strides[1] != 1:  # its rows are read as vectors, many times over
                args = [args[0], self._contiguous(args[1])]
            terms = [(*range(2 - a, 0), *"ik"[a == 1 :]), (*range(2 - b, 0), *"kj"[: min(b, 2)])]
            output = (*range(2 - max(a, b), 0), *"i" * (a > 1), *"j" * (b > 1))
        lengths = _lengths(terms, args)
        labels = list(dict.fromkeys(label for term in terms for label in term))
        dims = tuple(lengths[label] for label in labels)
        spread, *operands = (
            access.arranged(dims, _along(labels, term))
            for term, access in zip([output, *terms], [out, *args], strict=True)
        )
        self._reduce(out, Statement(spread, _chain("*", len(args), var.dtype), operands, "add", is_product))
