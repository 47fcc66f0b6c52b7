"""The compiler: record a function's operations once, simplify them, and emit code. The engine never imports it.

gate, purity      when a recording is worth making, and whether it is still valid
program           the recording
straight          the `numpy` back end
fused             the `numba` back end, through lower, statements, formulas, schedule, kernel, native and loop
jit, scan         a compiled function (with its entry), and a compiled loop
"""

from .jit import jit

__all__ = ["jit"]
