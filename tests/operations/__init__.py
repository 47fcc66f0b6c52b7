"""The table of operations under test. To add an operation, add a row: a function of arrays, and their shapes."""

import pkgutil
from importlib import import_module

for family in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{family.name}")
