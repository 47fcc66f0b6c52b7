"""How one of SciPy's ufuncs is declared: SciPy computes it, and we add the rules."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ...engine.core import Array, Rule
from ...engine.value import refuse_to_drop
from ..define import Function, Operation, arraylike, elementwise

SERVED: dict[str, Function] = {}
"""By the name of SciPy's ufunc, what runs when it meets a Value."""

_INSTEAD = "a constant there, or give it a rule with `tg.primitive`"


def scipys(name: str) -> Function:
    """SciPy's function of this name, for plain arrays."""
    module = "scipy.special._ufuncs" if name.startswith("_") else "scipy.special"
    return lambda *args: getattr(import_module(module), name)(*args)


def special(name: str, *rules: Rule | None, analytic: bool = False, whole: bool = False, **traits: Any) -> Operation:
    """The operation behind `scipy.special.<name>`. An argument whose rule is None must be a constant.

    If it is `analytic`, the rules hold for complex numbers too. If it has a loop for `whole` numbers, they stay so.
    """
    has_a_namesake = hasattr(np, name)  # SciPy's `log1p` is not NumPy's, and may differ in the last digit
    run = elementwise(f"scipy_{name}" if has_a_namesake else name.lstrip("_"), scipys(name), *rules, **traits)

    def serve(*operands: Any) -> Array:
        arrays = _as_arrays(operands) if whole else as_scipy_reads(name, *operands)
        for position, (rule, array) in enumerate(zip(rules, arrays, strict=True), 1):
            if rule is None:
                refuse_to_drop(array, f"argument {position} of `{name}`, in which it has no derivative here", _INSTEAD)
        if not analytic:
            _refuse_complex(name, arrays)
        return run(*arrays)

    SERVED[name] = serve
    return run


def several(name: str, **rules: Rule) -> list[Operation]:
    """For a ufunc of one real argument and several results: an operation for each result, by its own name."""
    parts = [
        elementwise(part, partial(_one_result, name, place), rule, reads="x")
        for place, (part, rule) in enumerate(rules.items())
    ]

    def serve(x: Any) -> tuple[Array, ...]:
        arrays = as_scipy_reads(name, x)
        _refuse_complex(name, arrays)
        return tuple(part(*arrays) for part in parts)

    SERVED[name] = serve
    return parts


def _one_result(name: str, place: int, x: Array) -> Array:
    return scipys(name)(x)[place]


def _refuse_complex(name: str, arrays: list[Array]) -> None:
    if any(map(np.iscomplexobj, arrays)):
        for array in arrays:
            refuse_to_drop(array, f"`{name}` of complex numbers, which has no derivative here", _INSTEAD)


def _as_arrays(operands: tuple[Any, ...]) -> list[Array]:
    return [each if type(each) in (int, float) else arraylike(each) for each in operands]


def as_scipy_reads(name: str, *operands: Any) -> list[Array]:
    """SciPy computes in float32 or float64, and has its own rule for which of them other types become."""
    arrays = _as_arrays(operands)
    if all(map(_is_ready, arrays)):
        return arrays
    empty = [each if type(each) in (int, float) else np.empty(0, each.dtype) for each in arrays]
    real = np.finfo(np.asarray(scipys(name)(*empty)).dtype).dtype
    return [each if _is_ready(each) else each.astype(real) for each in arrays]


def _is_ready(operand: Array) -> bool:
    return type(operand) in (int, float) or operand.dtype.char in "dfDF"


def on_vectors(function: Function) -> Function:
    """An elementwise forward function, from one that is written for vectors in double precision, of one length."""

    def forward(*operands: Array, **params: Any) -> Array:
        arrays = np.broadcast_arrays(*operands)
        with np.errstate(all="ignore"):
            result = function(*[array.astype(np.result_type(array, float)).ravel() for array in arrays], **params)
            return result.reshape(arrays[0].shape).astype(np.result_type(*operands, 1.0), copy=False)

    return forward
