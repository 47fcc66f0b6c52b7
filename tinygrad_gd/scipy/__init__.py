"""SciPy itself, but with `special`, `linalg` and `stats` that take Values: `from tinygrad_gd import scipy`."""

from importlib import import_module
from typing import Any

import scipy

from .drop_in import passed_on

_OURS = ("linalg", "special", "stats")


def __getattr__(name: str) -> Any:
    """Each part loads on first use, as in SciPy."""
    return import_module(f".{name}", __name__) if name in _OURS else passed_on(scipy, name)


def __dir__() -> list[str]:
    return dir(scipy)
