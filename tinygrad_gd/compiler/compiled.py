"""A program made runnable, by NumPy at first and by native code once that pays."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.traits import Pattern
from .agreement import agree_across_tiers
from .interpreter import interpret
from .numpy_writer import FREE_FROM, NumpyWriter
from .program import Program, Var

INTERPRETED_CALLS = 30
"""Writing an operation as Python takes about as long as interpreting it this many times loses."""
MAX_NATIVE_ARRAYS = 5_000
"""An operation on arrays takes about a millisecond to compile, so a program with more of them stays with NumPy."""
RACES, LEEWAY = 5, 1.1
"""Native code is turned down only if, time after time, it takes this much longer than NumPy. Noise will not do that."""


def _seconds(var: Var) -> float:
    """About how long NumPy takes over one operation."""
    read = var.args[1:] if var.traits.pattern is Pattern.GATHER else var.args  # which touches only what it takes
    size = max([math.prod(each.shape) for each in (var, *read)])
    return 0.7e-6 + 0.7e-9 * size if size > 1 else 0.1e-6


def _patience(program: Program, backend: str) -> float:
    """The calls that NumPy serves before native code takes over.

    The two back ends add up in different orders. So that a seeded run gives the same digits every time, `auto` goes
    by the time that a count of calls should take, and not by the clock.
    """
    arrays = sum(1 for var in program.body if var.shape)
    if backend == "numpy" or arrays > MAX_NATIVE_ARRAYS or not find_spec("llvmlite"):
        return math.inf
    if backend == "native":
        return 0
    price = 0.05 + 1e-3 * arrays + 1e-4 * len(program.body)  # seconds, to import llvmlite and compile
    return int(price / sum(map(_seconds, program.body), 1e-6))


def _quietly(function: Callable[..., Any], writer: NumpyWriter) -> Callable[..., Any]:
    return np.errstate(all="ignore")(function) if writer.calls_numpy else function


def _is_slower(native: Callable[..., Any], numpy: Callable[..., Any], inputs: Sequence[Array]) -> bool:
    """As it can be where NumPy has many threads for BLAS, or wider vectors for a function than the C library has."""
    best = {native: math.inf, numpy: math.inf}
    for _ in range(RACES):
        for contender in best:
            began = perf_counter()
            contender(*inputs)
            best[contender] = min(best[contender], perf_counter() - began)
        if best[native] <= LEEWAY * best[numpy]:
            return False
    return True


class Compiled:
    """`run(*inputs)` gives the outputs, or None when a guard fails. `uncounted` does so on the present tier.

    A program is interpreted, then written as Python, then made native, each when the calls so far have paid for it.
    """

    def __init__(self, program: Program, backend: str) -> None:
        self.program, self.backend, self.wanted = program, "numpy", backend
        self.obstacle = ""
        """Why native code was tried and not used."""
        self.writer: NumpyWriter | None = None
        self.bare: Callable[..., Any] = partial(interpret, program)
        self.uncounted: Callable[..., Any] = np.errstate(all="ignore")(self.bare)
        self.calls, self.run = 0, self._counted
        self.patience = _patience(program, backend) if backend == "native" else math.inf
        if backend == "numpy" or any(math.prod(var.shape) > FREE_FROM for var in program.body if var.shape):
            self.write()

    def write(self) -> NumpyWriter:
        """Leave the interpreter behind, if that has not been done."""
        if self.writer is None:
            writer = NumpyWriter(self.program)
            self.bare = writer.build()
            self.writer, self.uncounted = writer, _quietly(self.bare, writer)
            self.patience = _patience(self.program, self.wanted)
        return self.writer

    def _counted(self, *inputs: Array) -> Any:
        self.calls += 1
        if self.calls > INTERPRETED_CALLS:
            self.write()
        if self.calls > self.patience:
            self.go_native(inputs)
        if self.writer and self.patience == math.inf:
            self.run = self.uncounted
        return self.uncounted(*inputs)

    def go_native(self, inputs: Sequence[Array]) -> None:
        """Move to native code, if that can be made and gives what NumPy gives for `inputs`."""
        expected = self.uncounted(*inputs)
        if expected is None:  # a guard failed, so there is nothing to compare with yet
            return
        try:
            self._use_native(inputs, expected)
        except Exception as obstacle:
            self.obstacle = f"native code could not be made ({type(obstacle).__name__}: {obstacle})"
        self.patience = math.inf

    def _use_native(self, inputs: Sequence[Array], expected: Sequence[Array]) -> None:
        from .native.writer import NativeWriter  # imports llvmlite

        writer = NativeWriter(self.program)
        bare = writer.build()
        run = _quietly(bare, writer)
        got = run(*inputs)  # None if these numbers are beyond a native formula, which then hands the call back
        if got is not None and not agree_across_tiers(got, expected, inputs):
            self.obstacle = "native code did not give NumPy's result"
        elif self.wanted == "auto" and _is_slower(run, self.uncounted, inputs):
            self.obstacle = "native code was slower than NumPy"
        else:
            self.writer, self.bare, self.uncounted, self.backend = writer, bare, run, "native"
