"""The loops of one nest, in assembly."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from ...ops.elementwise import maximum, minimum
from .assembly import Accumulator, Assembly, Pointer, Register, select, vector_of
from .elementary import evaluate, fma
from .formulas import FLOAT64, Apply, parse
from .statements import START, Access, Buffer, Statement
from .tiles import Tiling

Combine = Callable[[Register, Register], Register]


def _by_formula(text: Any) -> Combine:
    return lambda total, term: evaluate(parse(text), (total, term))


COMBINE: dict[str | None, Combine] = {
    None: lambda before, value: value,
    "add": Register.plus_in_any_order,
    "all": operator.and_,
    "any": operator.or_,
    "max": _by_formula(maximum.op.traits.native.floats),
    "min": _by_formula(minimum.op.traits.native.floats),
}


class Storage(NamedTuple):
    """What the buffers are, at this point of a kernel. One that is in neither table is passed on within its loop."""

    code: Assembly
    scalars: dict[Buffer, Register]
    pointers: dict[Buffer, Pointer]


class Stretch(NamedTuple):
    """A tile's extent along one axis: `length` elements, from a loop's `counter` if it is in one, plus `start`."""

    counter: Register | None
    start: int
    length: int


class Position(NamedTuple):
    """One vector of a tile: the loops' counters, and how far it is from those."""

    counters: tuple[Register | None, ...]
    offsets: tuple[int, ...]
    lanes: int


def value_of(statement: Statement, operands: list[Register], code: Assembly) -> Register:
    value, dtype = evaluate(statement.formula, operands), statement.target.buffer.dtype
    return value.astype(dtype) if type(value) is Register else code.constant(value, dtype)


def folded(parts: list[Register], combine: Combine) -> Register:
    """All the lanes of these vectors, combined by halves into one number."""
    while len(parts) > 1 or parts[0].lanes > 1:
        parts.sort(key=lambda part: part.lanes)
        widest = parts.pop()
        if parts and parts[-1].lanes == widest.lanes:
            parts.insert(0, combine(parts.pop(), widest))
        else:
            half = 2 ** math.ceil(math.log2(widest.lanes) - 1)
            parts += [widest.part(0, half), widest.part(half, widest.lanes - half)]
    return parts[0]


def smaller(one: Register, other: int) -> Register:
    return select(one < other, one, other)


class Elements:
    """Reads and writes the elements of arrays that belong to a position."""

    def __init__(self, storage: Storage, vector_axis: int) -> None:
        self.storage, self.axis = storage, vector_axis
        self.at_hand: dict[Any, Register] = {}
        """What the current tile has read or made."""

    def place(self, access: Access, position: Position) -> Any:
        """Equal for two positions of a tile if they have the same elements of `access`."""
        if access.lookups:
            return access, position.offsets, position.lanes
        offsets = [offset if stride else 0 for offset, stride in zip(position.offsets, access.strides, strict=True)]
        return access, *offsets, position.lanes if self.varies(access) else 1

    def varies(self, access: Access) -> bool:
        """Whether each lane has an element of its own."""
        if access.buffer.size == 1 or not access.shape:
            return False
        return access.strides[self.axis] != 0 or self._looks_up_each(access)

    def _looks_up_each(self, access: Access) -> bool:
        return any(self.varies(index) for index, _ in access.lookups)

    def _addresses(self, access: Access, position: Position) -> list[Pointer]:
        """One if the lanes' elements lie side by side, and otherwise one for each."""
        pointer = self.storage.pointers[access.buffer]
        for counter, stride in zip(position.counters, access.strides, strict=True):
            if counter is not None and stride:
                pointer = pointer.at(counter * stride)
        offset = access.offset + sum(map(math.prod, zip(position.offsets, access.strides, strict=True)))
        stride = access.strides[self.axis] if access.shape else 0
        side_by_side = stride in (0, 1) and not self._looks_up_each(access)
        addresses = []
        for lane in range(1 if side_by_side else position.lanes):
            address = pointer
            for index, index_stride in access.lookups:
                found = self.read(index, position)
                address = address.at(found.part(lane if found.lanes > 1 else 0) * index_stride)
            addresses.append(address.at(offset + lane * stride))
        return addresses

    def read(self, access: Access, position: Position) -> Register:
        if access.buffer.size == 1:
            return self.storage.scalars[access.buffer]
        place = self.place(access, position)
        if place not in self.at_hand:
            addresses = self._addresses(access, position)
            lanes = position.lanes // len(addresses) if self.varies(access) else 1
            self.at_hand[place] = vector_of([address.load(lanes) for address in addresses])
        return self.at_hand[place]

    def write(self, access: Access, position: Position, value: Register, combine: str | None = None) -> None:
        """Lanes that lie apart go one after another, so an element that is looked up twice gets both."""
        buffer, join = access.buffer, COMBINE[combine]
        if buffer.size == 1:
            scalars = self.storage.scalars
            scalars[buffer] = (join(scalars[buffer], value) if combine else value).astype(buffer.dtype)
            return
        if buffer.in_pieces:
            self.at_hand[self.place(access, position)] = value
        if buffer not in self.storage.pointers:
            return
        value = value.repeated(position.lanes) if self.varies(access) else value
        addresses = self._addresses(access, position)
        lanes = value.lanes // len(addresses)
        for lane, address in enumerate(addresses):
            part = value.part(lane, lanes)
            address.store(join(address.load(lanes), part) if combine else part)


class Loops:
    """Writes the loops of a tiled nest: over the rows from `low` to `high`, if those are given, or else over all."""

    def __init__(self, storage: Storage, tiling: Tiling, rows: tuple[Register, Register] | None = None) -> None:
        self.code, self.tiling, self.rows = storage.code, tiling, rows
        self.dims, self.elements = tiling.nest[0].dims, Elements(storage, tiling.vector_axis)
        self.totals: dict[Statement, dict[Any, tuple[Position, dict[Any, Accumulator]]]] = defaultdict(dict)
        """For each reduction, and each place of its target that is being worked on, the running totals."""
        self.depths = {each: self._depth(each.target) for each in tiling.nest if each.combine}
        self._from_depth(0, {})

    def _has_loop(self, axis: int) -> bool:
        return self.dims[axis] > self.tiling.steps[axis] or (axis == 0 and self.rows is not None)

    def _depth(self, target: Access) -> int:
        """How many loops, from the outside, move a target. Within the rest, its total stays in registers."""
        if target.buffer.size == 1:
            return 0
        if target.lookups:
            return len(self.dims)
        moves = [self._has_loop(axis) and target.strides[axis] != 0 for axis in self.tiling.order]
        return max((depth + 1 for depth, moved in enumerate(moves) if moved), default=0)

    def _from_depth(self, depth: int, tile: dict[int, Stretch]) -> None:
        if depth == len(self.dims):
            self._tile([tile[axis] for axis in range(depth)])
        else:
            axis = self.tiling.order[depth]
            for stretch in self._stretches(axis):
                self._from_depth(depth + 1, tile | {axis: stretch})
        for reduction, its_depth in self.depths.items():
            if its_depth == depth:
                self._store_totals(reduction)

    def _stretches(self, axis: int) -> Iterator[Stretch]:
        """A loop of whole tiles, and then what is left over. The caller writes the inside of each."""
        length, step, code = self.dims[axis], self.tiling.steps[axis], self.code
        end = length - length % step
        rest = Stretch(None, end, length - end)
        if axis == 0 and self.rows:
            low, high = (each * self.tiling.row for each in self.rows)
            stop = smaller(high, end)
            with code.only_if(low < stop), code.loop(low, stop, step) as counter:
                yield Stretch(counter, 0, step)
            if rest.length:
                with code.only_if((low <= end) & (high > end)):
                    yield rest
            return
        if end > step:
            with code.loop(0, end, step) as counter:
                yield Stretch(counter, 0, step)
        elif end:
            yield Stretch(None, 0, step)
        if rest.length:
            yield rest

    def _tile(self, tile: list[Stretch]) -> None:
        axis, counters = self.tiling.vector_axis, tuple([stretch.counter for stretch in tile])
        pieces = [[(start, 1) for start in range(stretch.length)] for stretch in tile]
        pieces[axis] = self.tiling.vectors(tile[axis].length)
        self.elements.at_hand = {}
        for chosen in product(*pieces):
            offsets = tuple([stretch.start + start for stretch, (start, _) in zip(tile, chosen, strict=True)])
            position = Position(counters, offsets, chosen[axis][1])
            for statement in self.tiling.nest:
                operands = [self.elements.read(operand, position) for operand in statement.operands]
                if statement.combine:
                    self._accumulate(statement, position, operands)
                else:
                    self.elements.write(statement.target, position, value_of(statement, operands, self.code))

    def _accumulate(self, reduction: Statement, position: Position, operands: list[Register]) -> None:
        assert reduction.combine
        dtype, formula = reduction.target.buffer.dtype, reduction.formula
        if dtype.kind == "f" and not reduction.is_product:  # a long sum in float32 would lose digits that NumPy's keeps
            dtype = FLOAT64
        _, totals = self.totals[reduction].setdefault(self.elements.place(reduction.target, position), (position, {}))
        if position.lanes not in totals:
            totals[position.lanes] = Accumulator(self.code.constant(START[reduction.combine], dtype, position.lanes))
        total = totals[position.lanes]
        is_dot = reduction.combine == "add" and type(formula) is Apply and formula.function == "*"
        if is_dot and dtype.kind == "f":
            factors = [evaluate(factor, operands) for factor in formula.operands]  # type: ignore[union-attr]
            total.set(fma(*[factor.astype(dtype) for factor in factors], total.get()))
        else:
            total.set(COMBINE[reduction.combine](total.get(), value_of(reduction, operands, self.code)))

    def _store_totals(self, reduction: Statement) -> None:
        target, combine = reduction.target, reduction.combine
        for position, totals in self.totals.pop(reduction, {}).values():
            parts = [total.take() for total in totals.values()]
            total = parts[0] if self.elements.varies(target) else folded(parts, COMBINE[combine])
            self.elements.write(target, position, total, None if reduction.at_once else combine)
