"""How an operation is declared."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..engine.apply import apply
from ..engine.convert import as_array
from ..engine.errors import GradientError
from ..engine.op import SUPPORTED, Array, Op, Rule
from ..engine.value import Value, as_value, holds_values

Function = Callable[..., Array]
F = TypeVar("F", bound=Function)


def operation(name: str, forward: Function, *rules: Rule | None, **traits: Any) -> Function:
    """A function that runs `forward` on plain arrays, and also builds the graph when it is given a Value."""
    op = Op(name, forward, *rules, **traits)
    return lambda *operands, **params: apply(op, operands, params)


def ufunc(name: str, *rules: Rule | None, forward: Function | None = None, **traits: Any) -> Function:
    """An elementwise operation, which also serves the NumPy or SciPy ufunc of this name."""
    op = Op(name, forward or getattr(np, name), *rules, elementwise=True, **traits)
    SUPPORTED[name] = lambda *operands: apply(op, operands)
    return SUPPORTED[name]


def implements(*keys: Any) -> Callable[[F], F]:
    """Serve these NumPy functions, or ufuncs by name, with the decorated function."""

    def register(function: F) -> F:
        SUPPORTED.update(dict.fromkeys(keys, function))
        return function

    return register


def arraylike(data: Any) -> Array:
    """A Value if `data` holds any, otherwise a plain array."""
    return as_value(data) if holds_values(data) else as_array(data)


def floating(x: Array) -> Array:
    """Small integers would overflow, or be promoted only to float16."""
    return x if type(x) in (int, float) or x.dtype.kind == "f" else x.astype(float)


def detached(x: Array) -> Array:
    return x.detach() if type(x) is Value else x


def on_purpose(x: Array) -> Array:
    """Mark a result whose axes of length 1 were asked for, so that broadcasting along them is no accident."""
    if type(x) is Value:
        x._axis_on_purpose = True
    return x


def primitive(forward: Function, *rules: Rule | None, name: str | None = None) -> Function:
    """A custom operation. `forward` sees plain arrays. Each input has a rule, `(g, out, *inputs) -> gradient`.

    Rules written with supported NumPy functions can be differentiated again. `None` in place of a rule marks an
    input that has no gradient. Keyword arguments reach `forward` and the rules unchanged.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")
    >>> cube(Value(2.0))
    Value(8.0)
    """
    title = name or getattr(forward, "__name__", "<lambda>").replace("<lambda>", "primitive")
    if not rules:
        raise TypeError(f"`{title}` needs a rule for each input: `primitive(forward, lambda g, out, x: ...)`")
    checked = [rule and _CheckedRule(title, position, rule) for position, rule in enumerate(rules)]
    op = Op(title, _Sealed(forward), *checked, custom=True)

    def call(*operands: Any, **params: Any) -> Array:
        if len(operands) != len(rules):
            raise TypeError(f"`{title}` has rules for {len(rules)} inputs, but was given {len(operands)}")
        for position, (operand, rule) in enumerate(zip(operands, rules, strict=True)):
            if rule is None and holds_values(operand):
                as_value(operand)._refuse_to_drop(f"input {position} of `{title}`, which has no rule", "`v.detach()`")
        if holds_values(list(params.values())):
            raise GradientError(f"`{title}` was given a Value by keyword, where it has no rule: pass it by position")
        return apply(op, operands, params)

    call.__name__ = title
    return call


def _private(data: Array) -> Array:
    return data.copy() if type(data) is np.ndarray else data


class _Sealed:
    """A user's forward function, kept from changing the graph's arrays and from sharing its own with the graph."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, *inputs: Array, **params: Any) -> Array:
        out = self.function(*map(_private, inputs), **params)
        if holds_values(out):
            raise GradientError("a primitive's forward function used a Value from outside: pass it in as an input")
        out = as_array(out)
        return out.astype(out.dtype if out.dtype.kind == "f" else float)[()]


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
        stretched = False
        if result.shape == out.shape:  # the engine sums over the axes that broadcasting added
            stretched = all(a in (1, b) for shape in shapes for a, b in zip(shape[::-1], out.shape[::-1], strict=False))
            stretched = stretched and np.broadcast_shapes(*shapes) == out.shape
        if result.shape != shapes[self.position] and not stretched:
            raise GradientError(
                f"{culprit} returned shape {result.shape}, but that input has shape {shapes[self.position]}"
            )
        return result * 1.0 if result.dtype.kind != "f" else result
