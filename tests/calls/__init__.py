"""Generated calls of every supported function and method. To add one, name it in a `takes` in its family's file."""

import pkgutil
from importlib import import_module

for family in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{family.name}")
