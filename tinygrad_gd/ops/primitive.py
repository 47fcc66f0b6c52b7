"""Operations that users define."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine.apply import apply
from ..engine.convert import as_array
from ..engine.core import Array, Op, Rule
from ..engine.errors import GradientError
from ..engine.mode import untraced
from ..engine.operations import define
from ..engine.value import as_value, holds_values, refuse_to_drop
from .define import Function, arraylike


def primitive(forward: Function, *rules: Rule | None, name: str | None = None) -> Callable[..., Any]:
    """A custom operation. `forward` sees plain arrays. Each input has a rule, `(g, out, *inputs) -> gradient`.

    Rules written with supported NumPy functions can be differentiated again. `None` in place of a rule marks an
    input that has no gradient. Keyword arguments reach `forward` and the rules unchanged.

    For complex numbers a rule stays `g` times the derivative, with no conjugate. In general it gives the `c` for which
    `Re(g * d_out) = Re(c * dx)`.

    >>> from tinygrad_gd import Value
    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")
    >>> cube(Value(2.0))
    Value(8.0)
    """
    title = name or getattr(forward, "__name__", "<lambda>").replace("<lambda>", "primitive")
    if not rules:
        raise TypeError(f"`{title}` needs a rule for each input: `primitive(forward, lambda g, out, x: ...)`")
    op = custom_op(title, forward, rules)

    def call(*operands: Any, **params: Any) -> Array:
        if len(operands) != len(rules):
            raise TypeError(f"`{title}` has rules for {len(rules)} inputs, but was given {len(operands)}")
        for position, (operand, rule) in enumerate(zip(operands, rules, strict=True)):
            if rule is None and holds_values(operand):
                refuse_to_drop(as_value(operand), f"input {position} of `{title}`, which has no rule", "`v.detach()`")
        if holds_values(list(params.values())):
            raise GradientError(f"`{title}` was given a Value by keyword, where it has no rule: pass it by position")
        return apply(op, operands, params)

    call.__name__ = title
    return call


def custom_op(name: str, forward: Function, rules: Sequence[Rule | None]) -> Op:
    checked = [rule and _CheckedRule(name, position, rule) for position, rule in enumerate(rules)]
    return define(name, _Sealed(forward), *checked, custom=True)


def users_functions(op: Op) -> list[Function | None]:
    """The forward function and the rules that a custom operation was made from."""
    parts: list[Any] = [op.forward, *op.rules]
    return [part and part.function for part in parts]


def _private(data: Array) -> Array:
    return data.copy() if type(data) is np.ndarray else data


class _Sealed:
    """A user's forward function, kept from changing the graph's arrays and from sharing its own with the graph."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, *inputs: Array, **params: Any) -> Array:
        with untraced():  # so that `tinygrad_gd.numpy.zeros` gives it plain arrays
            out = self.function(*map(_private, inputs), **params)
        if holds_values(out):
            raise GradientError("a primitive's forward function used a Value from outside: pass it in as an input")
        out = as_array(out)
        return out.astype(out.dtype if out.dtype.kind in "fc" else float)[()]


class _CheckedRule:
    """A user's rule, sealed likewise, whose result is held to the shape of its input."""

    def __init__(self, title: str, position: int, function: Rule) -> None:
        self.title, self.position, self.function = title, position, function

    def __call__(self, g: Array, out: Array, *inputs: Array, **params: Any) -> Array:
        result = self.function(*map(_private, (g, out, *inputs)), **params)
        culprit = f"the rule for input {self.position} of `{self.title}`"
        if result is None:
            raise GradientError(f"{culprit} returned None: it must return the gradient")
        result, shapes = _private(arraylike(result)), [np.shape(item) for item in inputs]
        stretched = result.shape == out.shape and _broadcast_to(shapes, out.shape)  # the engine then sums it
        if result.shape != shapes[self.position] and not stretched:
            raise GradientError(
                f"{culprit} returned shape {result.shape}, but that input has shape {shapes[self.position]}"
            )
        return result if result.dtype.kind in "fc" else result * 1.0


def _broadcast_to(shapes: list[tuple[int, ...]], shape: tuple[int, ...]) -> bool:
    try:
        return np.broadcast_shapes(*shapes) == shape
    except ValueError:
        return False
