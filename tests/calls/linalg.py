"""`np.linalg`."""

import numpy as np

from .draw import FLOATS, among, other_than, takes
from .draw import Draw as D


def rectangle(draw):
    """Mostly of full rank, for which the factors are decided to rounding."""
    if draw.rarely():
        return draw.filled(draw.lengths(draw.one_of(0, 1)))
    shape = (*draw.lengths(draw.one_of(0, 0, 1)), draw.side, draw.one_of(0, 1, 2, 3))
    matrix = draw.filled(shape, floats=[0.5, 1.0, -1.0, 2.0]).clip(None, 3).astype(draw.main_dtype)
    return matrix + np.eye(*shape[-2:], dtype=matrix.dtype) * matrix.dtype.type(20)


def targets(draw):
    return draw.filled(
        (draw.one_of(*[draw.side] * 6, 1), *draw.lengths(draw.one_of(0, 1))), draw.one_of(*FLOATS), [0.5, 1.0, -2.0]
    )


def factors(draw):
    return [
        draw.filled([draw.side] * draw.one_of(1, 2, 2, 2), draw.main_dtype, [0.5, 1.0, -2.0])
        for _ in range(draw.one_of(1, 2, 3, 4))
    ]


ORDER = among(None, 0, 1, -1, 2, -2, 3, 4, 0.5, np.inf, -np.inf, "fro", "nuc")

takes("linalg.eigh linalg.eigvalsh", "a", "UPLO", a=D.matrix, UPLO=among("L", "l", "U", "?"))
takes("linalg.eig linalg.eigvals", "a", a=D.matrix)
takes(
    "linalg.svd",
    "a",
    "full_matrices compute_uv hermitian",
    a=rectangle,
    full_matrices=D.flag,
    compute_uv=D.flag,
    hermitian=D.flag,
)
takes("linalg.svdvals linalg.matrix_transpose", "_a", _a=rectangle)
takes(
    "linalg.qr",
    "a",
    "mode",
    a=rectangle,
    mode=among("reduced", "complete", "r", "raw", "?"),
    unsupported=other_than("mode", "reduced", "complete", "r"),
)
takes(
    "linalg.pinv",
    "a",
    "rcond hermitian * rtol",
    a=rectangle,
    rcond=among(None, 1e-3, 0.97),
    hermitian=D.flag,
    rtol=among(None, 0.1),
)
takes("linalg.lstsq", "a b", "rcond", operands=2, a=rectangle, b=targets, rcond=among(None, -1, 1e-3, 0.97))
takes("linalg.matrix_rank", "A", "tol hermitian", A=rectangle, tol=among(None, 21), hermitian=D.flag)
takes("linalg.matrix_power", "a n", a=rectangle, n=among(0, 1, 2, 3, 6, -1, -2, 2.0))
takes("linalg.multi_dot", "arrays", arrays=factors)
takes("linalg.cond", "x", "p", x=rectangle, p=ORDER)
takes("linalg.tensorinv", "a", "ind", a=rectangle, ind=among(1, 1, 2, 0))
takes("linalg.tensorsolve", "a b", "axes", operands=2, a=rectangle, b=targets, axes=among(None, (0,), (1,)))
takes("linalg.matrix_norm", "_a", "* keepdims ord", ord=ORDER)
takes("linalg.vector_norm", "_a", "* axis keepdims ord", ord=ORDER, axis=D.axes)
takes("linalg.diagonal", "_a", "* offset")
takes("linalg.trace", "_a", "* offset dtype")
takes("linalg.outer", "_a _b", operands=2, _a=D.vector, _b=D.vector)
takes("linalg.cross linalg.vecdot", "_a _b", "* axis", operands=2, _a=D.factor, _b=D.factor, axis=among(0, -1, 1))
takes("linalg.tensordot", "_a _b", "* axes", operands=2, _a=D.factor, _b=D.factor, axes=among(0, 1, 2, (0, -1)))
takes("linalg.inv linalg.det linalg.slogdet", "a", a=D.matrix)
takes("linalg.cholesky", "_a", "* upper", _a=D.matrix, upper=D.flag)
takes("linalg.solve", "a b", operands=2, a=D.matrix, b=D.factor)
takes("linalg.norm", "x", "ord axis keepdims", ord=ORDER, axis=D.axes)
