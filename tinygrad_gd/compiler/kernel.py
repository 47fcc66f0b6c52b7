"""The source of one kernel: a phase's loops, over raw pointers."""

import math
from typing import Any

import numpy as np

from .formulas import ON_FLOATS, cast
from .lower import OK, START, Access, Buffer, Statement
from .schedule import Nest, producer
from .source import Source, indented, number

STACK_BYTES = 2**17
BLOCK_ELEMENTS = 2**13
INDICES = [f"i{depth}" for depth in range(64)]

_COMBINE = {"add": "add({0}, {1})", "all": "{0} & ({1})", "any": "{0} | ({1})"}
_COMBINE |= {"max": ON_FLOATS["maximum"], "min": ON_FLOATS["minimum"]}


def touched(nests: list[Nest]) -> dict[Buffer, None]:
    return {access.buffer: None for nest in nests for each in nest for access in (*each.reads, each.target)}


def literal(buffer: Buffer) -> str | None:
    value = buffer.var.value if buffer.var and not buffer.shape else None
    return (
        None
        if value is None
        else cast(number(np.asarray(value).item()), np.asarray(np.asarray(value).item()).dtype, buffer.dtype)
    )


def loaded(element: str, buffer: Buffer) -> str:
    return f"({element} != 0)" if buffer.dtype == bool else element  # in memory, a boolean is a byte


def by_value(buffer: Buffer) -> bool:
    return not buffer.shape and not buffer.writers


class Kernel:
    """`shared` buffers outlive the kernel. They, and any too large for the stack, are its `arrays`.

    `results` are kept whole until the end of the kernel.
    """

    def __init__(
        self, source: Source, nests: list[Nest], shared: set[Buffer], by_rows: bool, results: Any = ()
    ) -> None:
        self.source, self.by_rows = source, by_rows
        self.rows = max(nest[0].dims[0] for nest in nests) if by_rows else 0
        self.written = {each.target.buffer for nest in nests for each in nest}
        self.names: dict[Buffer, str] = {OK: "ok"}
        self.arrays: dict[Buffer, str] = {}
        self.setup, self.loads, self.stores = list[str](), list[str](), list[str]()

        # A result that is read only by the loop that makes it stays in a variable.
        self.stored = {*shared, *results}
        for nest in nests:
            self.stored.update(each.target.buffer for each in nest if not each.target.buffer.in_pieces)
            self.stored.update(access.buffer for each in nest for access in each.reads if producer(access) not in nest)
        room = STACK_BYTES
        for buffer in [buffer for buffer in touched(nests) if buffer is not OK]:
            if constant := literal(buffer):
                self.names[buffer] = constant
            elif buffer.size == 1 or buffer in self.stored:
                self.names[buffer] = name = source.name("s" if buffer.size == 1 else "p", numbered=True)
                if buffer not in shared and buffer.size * buffer.dtype.itemsize <= (8 if buffer.size == 1 else room):
                    if buffer.size > 1:
                        room -= buffer.size * buffer.dtype.itemsize
                        self.setup.append(f"{name} = stack({buffer.size}, np.{buffer.dtype.type.__name__}(0))")
                    continue
                self.arrays[buffer] = array = source.name("a", numbered=True)
                if buffer.size > 1:
                    self.setup.append(f"{name} = pointer({array})")
                else:
                    self.loads.append(
                        f"{name} = {array if by_value(buffer) else loaded(f'pointer({array})[0]', buffer)}"
                    )
                    self.stores += [f"pointer({array})[0] = {name}"] * (buffer in self.written)

        self.body = [line for nest in nests for line in self._loops(nest)]
        if by_rows:
            widest = max(math.prod(nest[0].dims[1:]) for nest in nests)
            block = max(8, min(BLOCK_ELEMENTS // widest // 8 * 8, 2048))
            self.body = [
                f"for low in range(start, stop, {block}):",
                f"    high = min(low + {block}, stop)",
                *indented(self.body),
            ]
        self.sums = {
            each.target.buffer: each.combine
            for nest in nests
            for each in nest
            if by_rows and each.combine and not each.target.strides[0] and each.target.buffer is not OK
        }
        """What is reduced over the rows, so that each thread needs its own."""

    def _read(self, access: Access, values: dict[Access, str]) -> str:
        if access in values:
            return values[access]
        return (
            loaded(self._element(access, values), access.buffer)
            if access.buffer.size > 1
            else self.names[access.buffer]
        )

    def _element(self, access: Access, values: dict[Access, str]) -> str:
        name = self.names[access.buffer]
        if access.buffer.size == 1:
            return name
        terms = [
            i if stride == 1 else f"{stride} * {i}"
            for i, stride in zip(INDICES, access.strides, strict=False)
            if stride
        ]
        terms += [f"{stride} * {self._read(index, values)}" for index, stride in access.lookups]
        return f"{name}[{' + '.join([*terms, *[str(access.offset)] * bool(access.offset)]) or 0}]"

    def _loops(self, nest: Nest) -> list[str]:
        if nest[0].text == "blas":
            return [self._blas(nest[0])]
        dims, values = nest[0].dims, dict[Access, str]()
        before, after = ([list[str]() for _ in range(len(dims) + 1)] for _ in range(2))
        lines = before[-1]
        for each in nest:
            target, buffer = each.target, each.target.buffer
            text = each.text.format(*(self._read(operand, values) for operand in each.operands))
            place = self._element(target, values) if buffer in self.names else ""
            if not each.combine:
                text = cast(text, None, buffer.dtype) if not each.operands and buffer.dtype.kind == "f" else text
                if buffer.size > 1 and buffer.in_pieces:
                    values[target] = self.source.name("v", numbered=True)
                    lines.append(f"{values[target]} = {text}")
                    text = values[target]
                lines += [f"{place} = {text}"] * bool(place)
                continue
            # Over the innermost loops that leave the target where it is, the total stays in a register.
            depth = each.depth
            combine, wide = _COMBINE[each.combine], np.dtype(float) if buffer.dtype.kind == "f" else buffer.dtype
            text = cast(text, buffer.dtype, wide)
            if depth < len(dims):
                total = self.source.name("total", numbered=True)
                before[depth].append(f"{total} = {START[each.combine] if wide.kind != 'i' else 0}")
                lines.append(f"{total} = {combine.format(total, text)}")
                text = total
            earlier = cast(self._read(target, values), buffer.dtype, wide)
            joined = cast(text if each.at_once else combine.format(earlier, text), wide, buffer.dtype)
            (after[depth] if depth < len(dims) else lines).append(f"{place} = {joined}")
        for depth in reversed(range(len(dims))):
            span = f"low, min(high, {dims[0]})" if self.by_rows and not depth else dims[depth]
            lines = [*before[depth], f"for {INDICES[depth]} in range({span}):", *indented(lines), *after[depth]]
        return lines

    def _blas(self, product: Statement) -> str:
        """BLAS stores by columns, so we ask it for the transposed product."""
        (rows, columns, inner), operands = product.dims, list[Any]()
        for matrix in reversed(product.operands):
            flipped = matrix.strides[1] != 1 or matrix.strides[0] < matrix.shape[1]
            operands += [self.names[matrix.buffer], matrix.offset, matrix.strides[flipped], ord("NT"[flipped])]
        return f"gemm({', '.join(map(str, [columns, rows, inner, *operands, self.names[product.target.buffer]]))})"
