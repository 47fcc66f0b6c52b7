"""The operations, a file for each family. Importing them fills the table of NumPy's dispatch."""

from . import discrete, elementwise, indexing, linalg, products, reductions, shapes, special

__all__ = ["discrete", "elementwise", "indexing", "linalg", "products", "reductions", "shapes", "special"]
