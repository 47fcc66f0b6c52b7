"""The operations, a file for each family. Importing them fills the table of NumPy's dispatch."""

from . import (
    creation,
    curves,
    discrete,
    elementwise,
    indexing,
    linalg,
    products,
    reductions,
    shapes,
    sparse,
    special,
    statistics,
)

__all__ = [
    "creation",
    "curves",
    "discrete",
    "elementwise",
    "indexing",
    "linalg",
    "products",
    "reductions",
    "shapes",
    "sparse",
    "special",
    "statistics",
]
