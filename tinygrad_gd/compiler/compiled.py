"""A program made runnable, by NumPy at first and by Numba once that pays."""

import math
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.traits import Pattern
from .agreement import agree_across_tiers
from .program import Program, Var
from .straight import Straight

MAX_NATIVE_OPERATIONS = 2_000
"""Numba's compile time grows faster than the program, so longer ones stay with NumPy."""


def _seconds(var: Var) -> float:
    """About how long NumPy takes over one operation."""
    read = var.args[1:] if var.traits.pattern is Pattern.GATHER else var.args  # which touches only what it takes
    return 0.7e-6 + 0.7e-9 * max(math.prod(each.shape) for each in (var, *read))


def _patience(program: Program, backend: str) -> float:
    """The calls that NumPy serves before native code takes over.

    The two back ends add up in different orders. So that a seeded run gives the same digits every time, `auto` goes
    by the time that a count of calls should take, and not by the clock.
    """
    if backend == "numpy" or len(program.body) > MAX_NATIVE_OPERATIONS or not find_spec("numba"):
        return math.inf
    if backend == "numba":
        return 0
    price = 1.2 + 0.005 * len(program.body)  # seconds, to import Numba and compile
    return int(price / sum(map(_seconds, program.body), 1e-6))


def _quietly(function: Callable[..., Any], writer: Straight) -> Callable[..., Any]:
    return np.errstate(all="ignore")(function) if writer.calls_numpy else function


class Compiled:
    """`run(*inputs)` gives the outputs, or None when a guard fails. `uncounted` does so on the present tier."""

    def __init__(self, program: Program, backend: str) -> None:
        self.program, self.backend = program, "numpy"
        self.calls, self.patience = 0, _patience(program, backend)
        self.obstacle = ""
        """Why native code was tried and not used."""
        self.writer = Straight(program)
        self.bare = self.writer.build()
        self.uncounted = _quietly(self.bare, self.writer)
        self.run = self._counted if self.patience < math.inf else self.uncounted

    def _counted(self, *inputs: Array) -> Any:
        self.calls += 1
        if self.calls > self.patience:
            self.go_native(inputs)
        return self.uncounted(*inputs)

    def go_native(self, inputs: Sequence[Array]) -> None:
        """Move to native code, if that can be made and gives what NumPy gives for `inputs`."""
        expected = self.uncounted(*inputs)
        if expected is None:  # a guard failed, so there is nothing to compare with yet
            return
        self.patience = math.inf
        try:
            self._use_native(inputs, expected)
        except Exception as obstacle:
            self.obstacle = f"native code could not be made ({type(obstacle).__name__}: {obstacle})"
        self.run = self.uncounted

    def _use_native(self, inputs: Sequence[Array], expected: Sequence[Array]) -> None:
        from .fused import Fused  # imports Numba

        writer = Fused(self.program)
        bare = writer.build()
        run = _quietly(bare, writer)
        got = run(*inputs)  # None if these numbers are beyond a native formula, which then hands the call back
        if got is not None and not agree_across_tiers(got, expected, inputs):
            self.obstacle = "native code did not give NumPy's result"
            return
        self.writer, self.bare, self.uncounted, self.backend = writer, bare, run, "numba"
