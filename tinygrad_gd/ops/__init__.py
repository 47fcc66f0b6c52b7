"""The operations, a file for each family. Importing them fills the table of NumPy's dispatch."""

from . import (  # noqa: F401
    creation,
    curves,
    discrete,
    elementwise,
    fourier,
    indexing,
    linalg,
    products,
    reductions,
    shapes,
    sparse,
    special,
    statistics,
)
