"""The names of the back ends. Checking one loads nothing else of the compiler."""

from importlib.util import find_spec
from typing import Literal, get_args

Backend = Literal["auto", "eager", "numpy", "native"]
BACKENDS = get_args(Backend)


def check_backend(backend: str) -> None:
    if backend == "numba":
        raise ValueError('there is no backend="numba": write backend="native", which needs the `fast` extra (llvmlite)')
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}")
    if backend == "native" and not find_spec("llvmlite"):
        raise ImportError('backend="native" needs the `fast` extra: `pip install ".[fast]"` in the project folder')
