"""The source of one kernel: a phase's loops, over raw pointers."""

import math
from collections import defaultdict
from collections.abc import Collection
from itertools import chain

import numpy as np

from ..ops.elementwise import maximum, minimum
from .formulas import cast
from .schedule import Nest, producer
from .source import Source, indented, number
from .statements import BLAS, OK, START, Access, Buffer, Statement

STACK_BYTES = 2**18
BLOCK_ELEMENTS = 2**13
INDICES = [f"i{depth}" for depth in range(64)]

_COMBINE = {"add": "add({0}, {1})", "all": "{0} & ({1})", "any": "{0} | ({1})"}
_COMBINE |= {"max": str(maximum.op.traits.native.floats), "min": str(minimum.op.traits.native.floats)}


def touched(nests: list[Nest]) -> dict[Buffer, list[Access]]:
    accesses = defaultdict(list)
    for statement in chain.from_iterable(nests):
        for access in (*statement.reads, statement.target):
            accesses[access.buffer].append(access)
    accesses.pop(OK, None)
    return accesses


def loaded(element: str, buffer: Buffer) -> str:
    return f"({element} != 0)" if buffer.dtype == bool else element  # in memory, a boolean is a byte


def by_value(buffer: Buffer) -> bool:
    return not buffer.shape and not buffer.writers


def _block_rows(nests: list[Nest]) -> int:
    """Few enough rows to stay in the cache, and for BLAS to multiply them without threads of its own."""
    widest = max(math.prod(nest[0].dims[1:]) // (32 if nest[0].text == BLAS else 1) for nest in nests)
    return max(8, min(BLOCK_ELEMENTS // max(widest, 1) // 8 * 8, 2048))


class Kernel:
    """`shared` buffers outlive the kernel. They, and any too large for the stack, are its `arrays`.

    With `by_rows` it works on the rows from `start` to `stop`, a block at a time. `results` are kept whole to its end.
    """

    def __init__(
        self, source: Source, nests: list[Nest], shared: set[Buffer], by_rows: bool, results: Collection[Buffer] = ()
    ) -> None:
        self.source, self.by_rows, statements = source, by_rows, [each for nest in nests for each in nest]
        self.rows, self.block = (max(each.dims[0] for each in statements), _block_rows(nests)) if by_rows else (0, 0)
        self.names: dict[Buffer, str] = {OK: "ok"}
        self.arrays: dict[Buffer, str] = {}
        self.setup, self.loads, self.stores, self.body = list[str](), list[str](), list[str](), list[str]()
        self.room = STACK_BYTES

        # A result that is read only by the loop that makes it stays in a variable.
        stored = {*shared, *results, *(each.target.buffer for each in statements if not each.target.buffer.in_pieces)}
        for nest in nests:
            stored |= {read.buffer for each in nest for read in each.reads if producer(read) not in nest}
        for buffer, accesses in touched(nests).items():
            if buffer.var and buffer.var.value is not None and not buffer.shape:
                value = np.asarray(buffer.var.value).item()
                self.names[buffer] = cast(number(value), np.result_type(value), buffer.dtype)
            elif buffer.size == 1 or buffer in stored:
                self.names[buffer] = source.name("s" if buffer.size == 1 else "p", numbered=True)
                if buffer in shared or not self._fits_on_stack(buffer, accesses):
                    self._pass_in(buffer, any(each.target.buffer is buffer for each in statements))

        self.body += [line for nest in nests for line in self._loops(nest)]
        if by_rows:
            blocks = [f"for low in range(start, stop, {self.block}):", f"    high = min(low + {self.block}, stop)"]
            self.body = blocks + indented(self.body)
        reductions = [each for each in statements if each.combine]
        over_rows = [each for each in reductions if by_rows and not each.target.strides[0]]
        self.sums = {each.target.buffer: each.combine for each in over_rows if each.target.buffer is not OK}
        """What is reduced over the rows, so that each thread needs its own."""

    def _fits_on_stack(self, buffer: Buffer, accesses: list[Access]) -> bool:
        if buffer.size == 1:
            return True
        name, row = self.names[buffer], accesses[0].strides[0] if self.by_rows else 0
        one_block = row > 0 and all((each.offset, each.strides[0]) == (0, row) for each in accesses)
        runs_forward = all(stride >= 0 for each in accesses for stride in each.strides)
        one_block = one_block and runs_forward and buffer.size == row * accesses[0].shape[0]
        size = row * self.block if one_block else buffer.size
        if size * buffer.dtype.itemsize > self.room:
            return False
        self.room -= size * buffer.dtype.itemsize
        memory = self.source.name("block", numbered=True) if one_block else name
        self.setup.append(f"{memory} = stack({size}, np.{buffer.dtype.type.__name__}(0))")
        self.body += [f"{name} = shifted({memory}, -{row} * low)"] * one_block
        return True

    def _pass_in(self, buffer: Buffer, written: bool) -> None:
        name = self.names[buffer]
        self.arrays[buffer] = array = self.source.name("a", numbered=True)
        if buffer.size > 1:
            self.setup.append(f"{name} = pointer({array})")
        else:
            self.loads.append(f"{name} = {array if by_value(buffer) else loaded(f'pointer({array})[0]', buffer)}")
            self.stores += [f"pointer({array})[0] = {name}"] * written

    def _read(self, access: Access, values: dict[Access, str]) -> str:
        if access in values or access.buffer.size == 1:
            return values.get(access) or self.names[access.buffer]
        return loaded(self._element(access, values), access.buffer)

    def _element(self, access: Access, values: dict[Access, str]) -> str:
        if access.buffer.size == 1:
            return self.names[access.buffer]
        steps = [(stride, index) for stride, index in zip(access.strides, INDICES, strict=False) if stride]
        steps += [(stride, self._read(index, values)) for index, stride in access.lookups]
        terms = [index if stride == 1 else f"{stride} * {index}" for stride, index in steps]
        return f"{self.names[access.buffer]}[{' + '.join(terms + [str(access.offset)] * bool(access.offset)) or 0}]"

    def _loops(self, nest: Nest) -> list[str]:
        if nest[0].text == BLAS:
            return [self._blas(nest[0])]
        dims, values = nest[0].dims, dict[Access, str]()
        before, after = ([list[str]() for _ in range(len(dims) + 1)] for _ in range(2))
        lines = before[-1]
        # A flat loop runs over all the elements with one index, which we let be the innermost.
        seen = (lambda access: access._replace(strides=(min(access.strides[-1], 1),))) if nest[0].flat else None
        for each in nest:
            target, *operands = map(seen, (each.target, *each.operands)) if seen else (each.target, *each.operands)
            text, buffer = each.text.format(*(self._read(operand, values) for operand in operands)), target.buffer
            place = self._element(target, values) if buffer in self.names else ""
            if not each.combine:
                text = cast(text, None, buffer.dtype) if not operands and buffer.dtype.kind == "f" else text
                if buffer.size > 1 and buffer.in_pieces:
                    values[target] = self.source.name("v", numbered=True)
                    lines.append(f"{values[target]} = {text}")
                    text = values[target]
                lines += [f"{place} = {text}"] * bool(place)
                continue
            combine, wide = _COMBINE[each.combine], np.dtype(float) if buffer.dtype.kind == "f" else buffer.dtype
            text = cast(text, buffer.dtype, wide)
            if each.depth < len(dims):  # over the loops that leave the target where it is, the total is in a register
                total = self.source.name("total", numbered=True)
                before[each.depth].append(f"{total} = {number(START[each.combine]) if wide.kind != 'i' else 0}")
                lines.append(f"{total} = {combine.format(total, text)}")
                text = total
            earlier = cast(self._read(target, values), buffer.dtype, wide)
            joined = cast(text if each.at_once else combine.format(earlier, text), wide, buffer.dtype)
            (after[each.depth] if each.depth < len(dims) else lines).append(f"{place} = {joined}")

        first = ("low", f"min(high, {dims[0]})") if self.by_rows else dims[:1]
        if nest[0].flat:
            return [
                f"for i0 in range({', '.join(f'{math.prod(dims[1:])} * {end}' for end in first)}):",
                *indented(lines),
            ]
        for depth in reversed(range(len(dims))):
            span = dims[depth] if depth else ", ".join(map(str, first))
            lines = [*before[depth], f"for {INDICES[depth]} in range({span}):", *indented(lines), *after[depth]]
        return lines

    def _blas(self, product: Statement) -> str:
        """BLAS stores by columns, so we ask it for the transposed product."""
        target, (left, right) = product.target, product.operands
        column, row, inner = (access.strides.index(0) for access in (left, right, target))
        lengths = [*map(str, product.dims)]
        lengths[0] = f"max(min(high, {lengths[0]}) - low, 0)" if self.by_rows else lengths[0]
        arguments = [f"({lengths[column]}, {lengths[row]}, {lengths[inner]})"]
        for matrix, major, minor in ((right, inner, column), (left, row, inner), (target, row, column)):
            flipped = matrix.strides[minor] != 1 or matrix.strides[major] < product.dims[minor]
            offset = f"{matrix.offset} + {matrix.strides[0]} * low" if self.by_rows else matrix.offset
            memory, leading = (
                f"shifted({self.names[matrix.buffer]}, {offset})",
                matrix.strides[minor if flipped else major],
            )
            arguments.append(f"({memory}, {leading}, {not product.at_once if matrix is target else flipped})")
        return f"gemm({', '.join(arguments)})"
