"""How one of SciPy's ufuncs is declared: SciPy computes it, and we add the rules."""

from importlib import import_module
from typing import Any

import numpy as np

from ...engine.core import Array, Rule
from ...engine.dispatch import SCIPY_PRIVATE, SCIPY_SPECIAL
from ...engine.value import refuse_to_drop
from ..define import Function, Operation, arraylike, elementwise
from ..rehearsal import in_dtype


def scipys(name: str) -> Function:
    """SciPy's function of this name, for plain arrays."""
    module = "scipy.special._ufuncs" if name.startswith("_") else "scipy.special"
    return lambda *args: getattr(import_module(module), name)(*args)


def special(name: str, *rules: Rule | None, **traits: Any) -> Operation:
    """The operation behind `scipy.special.<name>`. An argument whose rule is None must be a constant."""
    has_a_namesake = hasattr(np, name)  # SciPy's `log1p` is not NumPy's, and may differ in the last digit
    run = elementwise(f"scipy_{name}" if has_a_namesake else name.lstrip("_"), scipys(name), *rules, **traits)

    def serve(*operands: Any) -> Array:
        arrays = as_scipy_reads(name, *operands)
        for position, rule in enumerate(rules):
            if rule is None:
                action = f"argument {position + 1} of `{run.op.name}`, in which it has no derivative here"
                refuse_to_drop(arrays[position], action, "a constant there, or give it a rule with `tg.primitive`")
        return run(*arrays)

    (SCIPY_PRIVATE if name.startswith("_") else SCIPY_SPECIAL)[name] = serve
    return run


def as_scipy_reads(name: str, *operands: Any) -> list[Array]:
    """SciPy computes in float32 or float64, and has its own rule for which of them other types become."""
    arrays = [each if type(each) in (int, float) else arraylike(each) for each in operands]
    if all(type(each) in (int, float) or each.dtype.char in "df" for each in arrays):
        return arrays
    empty = [each if type(each) in (int, float) else np.empty(0, each.dtype) for each in arrays]
    dtype = scipys(name)(*empty).dtype
    return [each if type(each) in (int, float) else in_dtype(each, dtype) for each in arrays]


def on_vectors(function: Function) -> Function:
    """An elementwise forward function, from one that is written for vectors of float64 that have one length."""

    def forward(*operands: Array, **params: Any) -> Array:
        arrays = np.broadcast_arrays(*operands)
        with np.errstate(all="ignore"):
            result = function(*[array.astype(float).ravel() for array in arrays], **params)
            return result.reshape(arrays[0].shape).astype(np.result_type(*operands, 1.0), copy=False)

    return forward
