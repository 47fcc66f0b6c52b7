"""`np.linalg`."""

import numpy as np

from .draw import Draw as D
from .draw import among, other_than, takes

takes("linalg.inv linalg.det linalg.slogdet", "a", a=D.matrix)
takes("linalg.eigh", "a", "UPLO", a=D.matrix, UPLO=among("L", "l", "U", "?"), unsupported=other_than("UPLO", "L", "l"))
takes("linalg.cholesky", "_a", "* upper", _a=D.matrix, upper=D.flag)
takes("linalg.solve", "a b", operands=2, a=D.matrix, b=D.factor)
takes(
    "linalg.norm", "x", "ord axis keepdims",
    ord=among(None, 0, 1, -1, 2, -2, 3, 4, 0.5, np.inf, -np.inf, "fro", "nuc"), axis=D.axes,
)  # fmt: skip
