"""How a nest goes through its points: in tiles, each written out in full, with vectors along one of its axes.

A tile that spans several rows shares their loads, and holds several running totals, whose additions need not wait for
each other. That is unroll-and-jam (Callahan, Cocke and Kennedy, 1988), and for a product, register blocking.
"""

import math
from copy import copy
from typing import NamedTuple

from . import machine
from .statements import Access, Nest, Statement

LIGHT = 8
"""A nest of up to this many quick statements would spend its time waiting for totals, unless its tiles are wide."""
WHOLE_ROW = 8
"""A light nest needs no loop for a row of up to this many vectors. Totals along that row then stay in registers."""
PRODUCT_TILE = 4, 3
"""The rows, and the vectors in each. With their operands, these totals fill the 16 registers of an x86 processor."""


class Tiling(NamedTuple):
    nest: Nest
    order: tuple[int, ...]
    """The axes, from the outermost loop in."""
    steps: tuple[int, ...]
    """A tile's length along each axis."""
    vector_axis: int
    lanes: int
    """How many elements the processor's vectors hold."""
    row: int = 1
    """How many steps along the first axis make one of the nest's own rows, now that axes have been merged."""

    def vectors(self, length: int) -> list[tuple[int, int]]:
        """The start and length of each vector in a tile. LLVM does well with those that fill whole registers."""
        start, found = 0, []
        while start < length:
            left = length - start
            found.append((start, 2 ** int(math.log2(left)) if left >= self.lanes else left))
            start += found[-1][1]
        return found


def _accesses(nest: Nest) -> list[Access]:
    return [access for each in nest for access in (each.target, *each.reads)]


def tiling(nest: Nest, block: int) -> Tiling:
    """`block` is the number of rows that it is given at a time, or 0 for all of them."""
    widest = max(access.buffer.dtype.itemsize for access in _accesses(nest))
    lanes = machine.processor().vector_bytes // max(widest, 4)
    plan = _of_product(nest[0], lanes) if nest[0].is_product else _of_loops(nest, lanes)
    first, *others = plan.steps
    if block:  # tiles must not reach from one block into the next
        first = math.gcd(2 ** int(math.log2(first)), block * plan.row)
    return plan._replace(steps=(first, *others))


def _of_product(product: Statement, lanes: int) -> Tiling:
    rows, vectors = PRODUCT_TILE
    inner = product.target.strides.index(0)
    row, column = [axis for axis in range(3) if axis != inner]
    if product.target.strides[row] < product.target.strides[column]:
        row, column = column, row
    if product.dims[column] <= lanes:
        rows *= 2
    steps = {row: rows, column: vectors * lanes, inner: 1}
    return Tiling([product], (row, column, inner), tuple(steps[axis] for axis in range(3)), column, lanes)


def _of_loops(given: Nest, lanes: int) -> Tiling:
    nest = _merged(given)
    dims = nest[0].dims
    steps = [1] * len(dims)
    if any(each.is_slow for each in nest) or len(nest) > LIGHT:
        steps[-1] = 2 * lanes if dims[-1] >= 2 * lanes else dims[-1]
    elif dims[-1] <= WHOLE_ROW * lanes:
        steps[-1] = dims[-1]
    elif len(dims) > 1 and any(each.combine for each in nest):
        steps[-2:] = 4, 2 * lanes
    else:
        steps[-1] = 4 * lanes
    return Tiling(nest, tuple(range(len(dims))), tuple(steps), len(dims) - 1, lanes, dims[0] // given[0].dims[0])


def _merged(nest: Nest) -> Nest:
    """With the last two axes as one, for as long as every array runs on from each row into the next."""
    while len(nest[0].dims) > 1 and all(access.adjoin() for access in _accesses(nest)):
        nest = list(map(copy, nest))
        for each in nest:
            each.target = each.target.merged()
            each.operands = [operand.merged() for operand in each.operands]
            each.reads = [read.merged() for read in each.reads]
            each.dims = each.target.shape
    return nest
