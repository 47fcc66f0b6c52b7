"""A program made runnable, by NumPy at first and by Numba once that pays."""

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..engine.traits import Pattern
from .program import Program, Var
from .straight import Straight

MAX_NATIVE_OPERATIONS = 2_000
"""Numba's compile time grows faster than the program, so longer ones stay with NumPy."""


def _seconds(var: Var) -> float:
    """About how long NumPy takes over one operation."""
    read = var.args[1:] if var.traits.pattern is Pattern.GATHER else var.args  # which touches only what it takes
    return 0.7e-6 + 0.7e-9 * max(math.prod(each.shape) for each in (var, *read))


class Compiled:
    """`run(*inputs)` gives the outputs, or None when a guard fails.

    The two back ends add up in different orders. So that a seeded run gives the same digits every time, `auto` goes
    by the time that a count of calls should take, and not by the clock.
    """

    def __init__(self, program: Program, backend: str) -> None:
        self.program, self.backend = program, "numpy"
        self.calls, self.patience = 0, math.inf
        if backend != "numpy" and len(program.body) <= MAX_NATIVE_OPERATIONS and find_spec("numba"):
            price = 1.2 + 0.005 * len(program.body)  # seconds, to import Numba and compile
            self.patience = 0 if backend == "numba" else int(price / sum(map(_seconds, program.body), 1e-6))
        if self.patience:
            self._use(Straight(program))
        if self.patience < math.inf:
            self.run: Callable[..., Any] = self._counted

    def _use(self, writer: Straight) -> None:
        self.bare, self.writer = writer.build(), writer
        self.run = self._quiet = np.errstate(all="ignore")(self.bare) if writer.calls_numpy else self.bare

    def _counted(self, *inputs: Any) -> Any:
        self.calls += 1
        if self.calls > self.patience:
            self.go_native()
        return self._quiet(*inputs)

    def go_native(self) -> None:
        from .fused import Fused  # imports Numba

        self.patience = math.inf
        self._use(Fused(self.program))
        self.backend = "numba"
