"""What kernels call: a few machine primitives, and elementary functions that the compiler can vectorise.

The C library's `exp` and `log` take one number at a time and would keep a whole fused loop scalar. These are
branch-free, right to about one unit in the last place, and exact about NaN and infinity.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

DOUBLE, INT = types.float64, types.int64


def _memory_of(element: Any) -> Any:
    return types.CPointer(types.uint8 if element == types.boolean else element)


# An intrinsic takes the typing context and its arguments' types, and gives a signature and a code generator.


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """An array's memory. Indexing it has no checks and no negative indices to stand in the way of vector code."""
    return _memory_of(array.dtype)(
        array
    ), lambda context, builder, _, args: context.make_array(array)(context, builder, args[0]).data


@intrinsic
def shifted(typing: Any, memory: Any, offset: Any) -> Any:
    return memory(memory, INT), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def prefetch(typing: Any, memory: Any) -> Any:
    """A hint, which is harmless at any address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = [
            builder.bitcast(args[0], cgutils.voidptr_t),
            *map(cgutils.int32_t, (0, 3, 1)),
        ]  # read, keep, data
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given)

    return types.void(memory), generate


@intrinsic(prefer_literal=True)
def stack(typing: Any, size: Any, like: Any) -> Any:
    """Scratch memory, which the optimiser knows to overlap nothing else."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(like), size.literal_value)
        memory.align = 32
        return memory

    return _memory_of(like)(size, like), generate


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    kind = typing.unify_types(types.unliteral(chosen), types.unliteral(other))
    return kind(types.boolean, kind, kind), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def add(typing: Any, total: Any, term: Any) -> Any:
    """A sum's addition, the only arithmetic that may be reordered."""
    if total == DOUBLE:
        return DOUBLE(DOUBLE, DOUBLE), lambda context, builder, _, args: builder.fadd(*args, flags=["reassoc", "nsz"])
    return INT(INT, INT), lambda context, builder, _, args: builder.add(*args)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fma", [ir.DoubleType()], kind), args)

    return DOUBLE(DOUBLE, DOUBLE, DOUBLE), generate


@intrinsic
def bits(typing: Any, x: Any) -> Any:
    """A float's bits as an integer, or the reverse."""
    given, wanted = (DOUBLE, INT) if x == DOUBLE else (INT, DOUBLE)
    return wanted(given), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(wanted))


@intrinsic
def gemm(typing: Any, sizes: Any, a: Any, b: Any, c: Any) -> Any:
    """BLAS's `c = a @ b`. Each matrix is (memory, leading dimension, flag): transposed, or for `c` to be added to."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (m, n, k), (a, lda, ta), (b, ldb, tb), (c, ldc, adds) = (cgutils.unpack_tuple(builder, each) for each in args)
        letters = [builder.select(flag, ir.IntType(8)(ord("T")), ir.IntType(8)(ord("N"))) for flag in (ta, tb)]
        m, n, k, lda, ldb, ldc = (builder.trunc(each, ir.IntType(32)) for each in (m, n, k, lda, ldb, ldc))
        given = [*letters, m, n, k, ir.DoubleType()(1), a, lda, b, ldb, builder.uitofp(adds, ir.DoubleType()), c, ldc]
        given = [each if each in (a, b, c) else cgutils.alloca_once_value(builder, each) for each in given]
        address = ir.IntType(64)(get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        builder.call(builder.inttoptr(address, kind.as_pointer()), given)

    matrix = types.Tuple([types.CPointer(DOUBLE), INT, types.boolean])
    return types.void(types.UniTuple(INT, 3), matrix, matrix, matrix), generate


def inlined(function: Callable[..., Any]) -> Any:
    return njit(function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which then sits in the low bits
LOG2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short enough for its multiples to be exact
LOG2_LOW = 1.9082149292705877e-10  # log(2) - LOG2_HIGH
ONE, ROOT_HALF = (int(np.float64(x).view(np.int64)) for x in (1, math.sqrt(0.5)))


@inlined
def _exp_parts(x: float) -> tuple[float, float, float]:
    """q, a and b with exp(x) = (1 + q) * a * b. The power of two comes in halves, so that neither overflows."""
    x = select(x < -746.0, -746.0, select(x > 710.0, 710.0, x))
    rounded = fma(x, 1 / 0.6931471805599453, ROUNDER)
    k = rounded - ROUNDER
    r = fma(k, -LOG2_LOW, fma(k, -LOG2_HIGH, x))
    s = r * r  # Taylor's series to r**13, in pairs of terms that need not wait for each other
    high = fma(
        fma(fma(r, 1 / 6227020800, 1 / 479001600), s, fma(r, 1 / 39916800, 1 / 3628800)),
        s,
        fma(r, 1 / 362880, 1 / 40320),
    )
    low = fma(fma(fma(r, 1 / 5040, 1 / 720), s, fma(r, 1 / 120, 1 / 24)), s, fma(r, 1 / 6, 0.5))
    half = bits(fma(k, 0.5, ROUNDER))
    return fma(fma(high, s * s * s, low), s, r), bits((half + 1023) << 52), bits((bits(rounded) - half + 1023) << 52)


@inlined
def exp(x: float) -> float:
    q, a, b = _exp_parts(x)
    return (1.0 + q) * a * b  # type: ignore[no-any-return]


@inlined
def tanh(x: float) -> float:
    q, a, b = _exp_parts(-2.0 * abs(x))
    less_one = fma(q, a * b, a * b - 1.0)
    return math.copysign(less_one / (2.0 + less_one), x)


@inlined
def expit(x: float) -> Any:
    small = exp(-abs(x))  # the same for x and -x, and as in `logaddexp`, so one loop computes it once
    return select(x < 0.0, small, 1.0) / (1.0 + small)


@inlined
def log(x: float) -> Any:
    tiny = x < 1e-300
    pattern = bits(select(tiny, x * 2.0**54, x)) + (ONE - ROOT_HALF)
    exponent = bits(((pattern >> 52) & 0x7FF) + bits(ROUNDER)) - select(tiny, ROUNDER + 1077.0, ROUNDER + 1023.0)
    f = bits((pattern & (2**52 - 1)) + ROOT_HALF) - 1.0  # x = 2**exponent * (1 + f), with 1 + f near 1
    s = f / (2.0 + f)  # log(1 + f) = 2 * (s + s**3 / 3 + ...)
    z = s * s
    w = z * z
    odd = fma(fma(fma(fma(2 / 19, w, 2 / 15), w, 2 / 11), w, 2 / 7), w, 2 / 3)
    even = fma(fma(fma(fma(2 / 21, w, 2 / 17), w, 2 / 13), w, 2 / 9), w, 2 / 5)
    result = fma(exponent, LOG2_HIGH, f - fma(s, f - fma(even, w, odd * z), exponent * -LOG2_LOW))
    return select((x > 0.0) & (x < np.inf), result, select(x == 0.0, -np.inf, select(x < 0.0, np.nan, x)))


@inlined
def log1p(x: float) -> Any:
    rounded = 1.0 + x
    return log(rounded) + select((rounded > 0.0) & (rounded < np.inf), (x - (rounded - 1.0)) / rounded, 0.0)


@inlined
def logaddexp(x: float, y: float) -> Any:
    larger = select(x > y, x, y)
    return select(abs(larger) == np.inf, select((x == x), larger, x), larger + log1p(exp(-abs(x - y))))


HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
"""Their sum is right to 160 bits, which serves for angles up to 1e14."""


@inlined
def _sine(x: float, quarter_turns: int) -> Any:
    """sin(x + quarter_turns * pi / 2)."""
    rounded = fma(x, 1 / HALF_PI[0], ROUNDER)
    k, turns = rounded - ROUNDER, bits(rounded) + quarter_turns
    r = fma(k, -HALF_PI[2], fma(k, -HALF_PI[1], fma(k, -HALF_PI[0], x)))
    z = r * r
    odd = fma(fma(fma(1 / 355687428096000, z, -1 / 1307674368000), z, 1 / 6227020800), z, -1 / 39916800)
    odd = fma(fma(fma(fma(odd, z, 1 / 362880), z, -1 / 5040), z, 1 / 120), z, -1 / 6)
    even = fma(fma(fma(1 / 20922789888000, z, -1 / 87178291200), z, 1 / 479001600), z, -1 / 3628800)
    even = fma(fma(fma(fma(even, z, 1 / 40320), z, -1 / 720), z, 1 / 24), z, -0.5)
    size = select((turns & 1) == 0, r * fma(odd, z, 1.0), fma(even, z, 1.0))
    return select((turns & 2) == 0, size, -size)


@inlined
def sin(x: float) -> Any:
    return _sine(x, 0)


@inlined
def cos(x: float) -> Any:
    return _sine(x, 1)
