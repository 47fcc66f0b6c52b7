"""How an operation is declared. `engine/traits.py` lists the keywords, and `engine/operations.py` their short forms."""

import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from ..engine.apply import apply
from ..engine.complex_numbers import is_inexact
from ..engine.convert import as_operand
from ..engine.core import OPERATORS, Array, Op, Rule, pull
from ..engine.dispatch import SUPPORTED, UNARY
from ..engine.operations import define
from ..engine.value import as_value, holds_values

Function = Callable[..., Array]
F = TypeVar("F", bound=Function)


class Operation(Protocol):
    """The function that runs an `Op`: on plain arrays just its `forward`, and on Values with a node for the result."""

    op: Op

    def __call__(self, *operands: Any, **params: Any) -> Array: ...


def operation(name: str, forward: Function, *rules: Rule | None, **traits: Any) -> Operation:
    op = define(name, forward, *rules, **traits)
    return _with_op(lambda *operands, **params: apply(op, operands, params), op)


def _with_op(run: Any, op: Op) -> Operation:
    run.op = op
    return run  # type: ignore[no-any-return]


def elementwise(name: str, forward: Function, *rules: Rule | None, **traits: Any) -> Operation:
    return operation(name, forward, *rules, elementwise=True, **traits)


def ufunc(function: np.ufunc, *rules: Rule | None, operator: Function | None = None, **traits: Any) -> Operation:
    """The operation that serves one of NumPy's elementwise ufuncs, and Python's `operator` for it if there is one."""
    op = define(function.__name__, operator or function, *rules, elementwise=True, ufunc=function, **traits)
    if operator:
        OPERATORS[operator] = op
    if len(rules) == 1:
        UNARY[function] = op
    SUPPORTED[function] = run = _with_op(lambda *operands: apply(op, operands), op)
    return run


class Several:
    """An operation with several outputs. `forward` returns a tuple, and each rule gets `g` and `out` as tuples.

    `shapes(*inputs, **params)` lists the outputs' shapes. The graph holds the outputs end to end, in one array from
    which each is taken, so the backward pass needs to know nothing of this. An unused one has a gradient of zeros.
    """

    def __init__(self, name: str, forward: Function, *rules: Rule, shapes: Function, **traits: Any) -> None:
        def packed(*inputs: Array, **params: Any) -> Array:
            return np.concatenate([part.ravel() for part in forward(*inputs, **params)])

        traits.setdefault("notation", lambda use: f"outputs_end_to_end({name}({', '.join(use.operands)}))")
        self.shapes = shapes
        self.end_to_end = operation(name, packed, *map(self._unpacking, rules), **traits)

    def __call__(self, *inputs: Array, **params: Any) -> tuple[Array, ...]:
        packed, shapes = self.end_to_end(*inputs, **params), tuple(self.shapes(*inputs, **params))
        return tuple([_output(packed, shapes=shapes, place=place) for place in range(len(shapes))])

    def _unpacking(self, rule: Rule) -> Rule:
        def on_packed(g: Array, out: Array, *inputs: Array, live: Array = None, **params: Any) -> Array:
            if not out.size:
                return None
            shapes = self.shapes(*inputs, **params)
            if live is not None:
                params["live"] = _parts(live, shapes)
            return rule(_parts(g, shapes), _parts(out, shapes), *inputs, **params)

        return on_packed


def _part(packed: Array, shapes: Sequence[tuple[int, ...]], place: int) -> Array:
    """Any axes before the last are kept in front of it."""
    start, shape = sum(map(math.prod, shapes[:place])), shapes[place]
    part = packed[..., start : start + math.prod(shape)]
    return part if len(shape) == 1 else part.reshape(packed.shape[:-1] + shape)


def _parts(packed: Array, shapes: Sequence[tuple[int, ...]]) -> tuple[Array, ...]:
    return tuple([_part(packed, shapes, place) for place in range(len(shapes))])


def _among_zeros(g: Array, out: Array, packed: Array, shapes: Sequence[tuple[int, ...]], place: int) -> Array:
    passes = g.shape[len(shapes[place]) :]  # the axis of a batch, if there is one
    parts = [np.zeros((math.prod(shape), *passes), g.dtype) for shape in shapes]
    parts[place] = g.reshape(parts[place].shape)
    return np.concatenate(parts)


_output = operation(
    "output", lambda packed, shapes, place: _part(packed, shapes, place).copy(), _among_zeros,
    reads="", drops=True, batch=pull, notation=lambda use: f"{use.operands[0]}.output[{use.params['place']}]",
)  # fmt: skip


def shared(work: Function) -> Function:
    """For `work(g, *inputs)` that several rules of an operation need. Its result is kept for as long as `g` lives."""
    done: dict[int, tuple[tuple[Any, ...], Array, Any]] = {}

    def once(g: Array, *inputs: Any) -> Array:
        key = id(g)
        if key not in done or not all(map(operator.is_, done[key][0], inputs)):
            done[key] = inputs, work(g, *inputs), weakref.ref(g, lambda _: done.pop(key, None))
        return done[key][1]

    return once


def implements(*functions: Any) -> Callable[[F], F]:
    """Serve these NumPy functions with the decorated one."""

    def register(ours: F) -> F:
        SUPPORTED.update(dict.fromkeys(functions, ours))
        return ours

    return register


def arraylike(data: Any) -> Array:
    """A Value if `data` holds any, otherwise a plain array."""
    return as_value(data) if holds_values(data) else as_operand(data)


def floating(x: Array) -> Array:
    """Small integers would overflow, or be promoted only to float16."""
    return x if type(x) in (int, float) or is_inexact(x) else x.astype(float)


def in_double(x: Array) -> Array:
    """`x` as float64, or as complex128 if it is complex."""
    dtype = np.result_type(x.dtype, np.float64)
    return x if x.dtype == dtype else x.astype(dtype)
