"""The operations, a file for each family. Importing one fills its part of the table of NumPy's dispatch."""

from functools import cache
from importlib import import_module

from ..engine.dispatch import LOADERS
from . import (  # noqa: F401
    creation,
    discrete,
    elementwise,
    indexing,
    partial,
    products,
    reductions,
    shapes,
    sparse,
    special,
    statistics,
)

RARER = "arranging correlation curves differences fourier groups linalg padding polynomials quantiles writing"
"""These load when a function is not found among the others, which keeps a short script's start close to NumPy's."""


@cache
def load_rarer() -> None:
    for family in RARER.split():
        import_module(f".{family}", __name__)


def load_all() -> None:
    load_rarer()
    special.load_rules()


LOADERS.append(load_rarer)
