"""Functions of functions: gradients, Jacobians and Hessians, and their products with vectors.

Each takes and returns plain numbers and arrays, or dicts, lists and tuples of them. Inside another transform, or
when the function uses a tracked Value from outside, the results are Values, and can be differentiated in turn.
"""

import math
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce
from types import MethodType
from typing import Any

import numpy as np

from .batched import unit_passes
from .caught import minding_refusals
from .engine.complex_numbers import is_complex, is_inexact
from .engine.core import Array
from .engine.errors import GradientError
from .engine.memory import check_fits
from .engine.mode import MODE, Tracing, using
from .engine.pullback import Pullback, start
from .engine.value import Value, as_value, data_of, detached, frozen, is_followed, node_of
from .tree import flatten, leaves, tree_map, unflatten

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]

FORWARD_SETUP = 4
"""What setting up forward mode costs, in passes."""


def _plain(result: Array) -> Array:
    """A result as the caller gets it: a Value only if something outside is tracking or recording it."""
    if type(result) is not Value:
        return result
    return result if is_followed(result) else frozen(result).copy()


class _Call:
    """One run of `f`, with fresh graph nodes for the arguments at `argnums`."""

    def __init__(self, f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.nodes: list[Any] = []
        replaced = list(args)
        try:
            self.like = args[argnums] if isinstance(argnums, int) else tuple([args[place] for place in argnums])
        except IndexError:
            raise TypeError(
                f"argnums={argnums}, but the function was given {len(args)} arguments by position"
            ) from None
        if isinstance(argnums, int):
            replaced[argnums] = tree_map(self._start, self.like)
        else:
            for place in argnums:
                if replaced[place] is not args[place]:
                    raise ValueError(f"argnums={argnums} lists an argument twice")
                replaced[place] = tree_map(self._start, args[place])
        with Tracing() if MODE.get().tracking else using(tracking=True):
            self.result = minding_refusals(f, *replaced, **kwargs)

    def _start(self, leaf: Any) -> Value:
        value = start(leaf)
        self.nodes.append(node_of(value))
        return value

    def outputs(self) -> list[Value]:
        return [_output(leaf) for leaf in leaves(self.result)]

    def forward_mode(self, output: Value) -> list[Pullback]:
        """For each input, the map from its tangent to the tangent of `output`.

        A backward pass is linear in its seed, so a backward pass through that pass applies the Jacobian itself.
        """
        back = Pullback(output, self.nodes)
        with using(tracking=True):
            weights = 2 + np.cos(np.arange(output.size))  # unequal, so that no kink can hide in a symmetric sum
            seed = start(weights.reshape(output.shape).astype(output.dtype))
            gradients = [as_value(gradient) for gradient in back(seed, loud=False)]
        pushes = [Pullback(gradient, [node_of(seed)]) for gradient in gradients]
        for push in pushes:
            push.nested = back.nested  # our own inputs are older than the seed, but nothing outside follows them
            push.constants_are_data = False
        return pushes


def _output(result: Any) -> Value:
    if result is None:
        raise TypeError("the function returned None: is a `return` missing?")
    value = result if type(result) is Value else as_value(result)
    return value if is_inexact(value) else as_value(value.astype(float))


class Derivative(partial[Any]):
    """A transform's result: a function with a telling name and the parameters of `f`, which pickles if `f` does."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return vars(self)["made_by"]

    def __repr__(self) -> str:
        return f"<function {vars(self)['__name__']}>"


def _derived(transform: Function, f: Function, argnums: Argnums) -> Callable[[Function], Function]:
    kind = transform.__name__
    if not callable(f):
        raise TypeError(f"`{kind}` takes a function, got {type(f).__name__}: for a Value, use `.backward()`")

    def label(function: Function) -> Function:
        derivative, name = Derivative(function), getattr(f, "__name__", "f").replace("<lambda>", "f")
        vars(derivative).update(__name__=f"{kind}_{name}", __wrapped__=f, made_by=(transform, (f, argnums)))
        return derivative

    return label


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives `f`'s scalar value and its gradient by the argument (or arguments) at `argnums`.

    >>> [float(each) for each in value_and_grad(lambda x: x**2)(3)]
    [9.0, 6.0]
    """

    @_derived(value_and_grad, f, argnums)
    def derivative(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _Call(f, argnums, args, kwargs)
        if type(call.result) is not Value and isinstance(call.result, tuple | dict):
            raise ValueError(f"the loss must be a scalar, but is a {type(call.result).__name__}: see `tg.jacobian`")
        output = _output(call.result)
        pullback = Pullback(output, call.nodes)
        if not pullback.nested and not MODE.get().tape:
            return data_of(output), unflatten(call.like, pullback())
        return _plain(output if pullback.nested else detached(output)), unflatten(call.like, map(_plain, pullback()))

    return derivative


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of the scalar `f` by the argument (or arguments) at `argnums`."""
    label, both = _derived(grad, f, argnums), value_and_grad(f, argnums)
    return label(lambda *args, **kwargs: both(*args, **kwargs)[1])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every derivative of `f`, in blocks of shape `output.shape + input.shape`.

    It takes one pass for each output element, or for each input element where those are much fewer.
    """

    @_derived(jacobian, f, argnums)
    def derivative(*args: Any, **kwargs: Any) -> Any:
        call = _Call(f, argnums, args, kwargs)
        blocks = [unflatten(call.like, _blocks(call, output)) for output in call.outputs()]
        return unflatten(call.result, blocks)

    return derivative


def _blocks(call: _Call, output: Value) -> list[Array]:
    """The derivatives of `output` by each input."""
    from_complex = any(is_complex(node.out) for node in call.nodes)
    if is_complex(output):
        if from_complex:
            raise TypeError(
                "one matrix cannot hold the derivatives of complex numbers by complex numbers, which have four real "
                "parts each: use `tg.jvp`, `tg.vjp` or `tg.hvp`, or take real `a` and `b` and write `z = a + 1j * b`"
            )
        parts = zip(_blocks(call, output.real), _blocks(call, output.imag), strict=True)
        return [real + 1j * imag for real, imag in parts]
    blocks, inputs = [], sum(math.prod(node.shape) for node in call.nodes)
    check_fits("the matrix of derivatives", (output.size, inputs))
    if inputs + FORWARD_SETUP < output.size and not from_complex:  # forward, each pass moves along the real axis alone
        with suppress(GradientError):  # from a user's rule that cannot take a Value, and so only goes backward
            blocks = [unit_passes(push)[0] for push in call.forward_mode(output)]
    blocks = blocks or [np.moveaxis(block, -1, 0) for block in unit_passes(Pullback(output, call.nodes))]
    pairs = zip(blocks, call.nodes, strict=True)
    return [_plain(block.reshape(output.shape + node.shape).astype(node.out.dtype)[()]) for block, node in pairs]


def _total(parts: Iterable[Array]) -> Array:
    return _plain(reduce(operator.add, parts))


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the second derivatives of the scalar `f`. For a dict, `H["a"]["b"]` is one block."""
    return _derived(hessian, f, argnums)(jacobian(grad(f, argnums), argnums))


def matched_leaves(like: Any, vector: Any, shapes: list[tuple[int, ...]]) -> list[Value]:
    """The leaves of `vector`, in the order of those of `like`, whose structure and shapes it must have."""
    paths, given = [path for path, _ in flatten(like)], {}
    with suppress(LookupError, TypeError):
        for path in paths:
            given[path] = vector
            for key in path:
                given[path] = given[path][key]
        parts = [as_value(given[path]) for path in paths]
        if [part.shape for part in parts] == shapes and len(leaves(vector)) <= len(paths):
            return parts
    found = tree_map(np.shape, vector)
    raise ValueError(f"the vector must have the shapes {unflatten(like, shapes)}, but has {found}")


def vjp(f: Function, x: Any, v: Any) -> Any:
    """`v` times the Jacobian of `f` at `x`, in one backward pass. `v` is shaped as `f(x)`, the result as `x`."""
    call = _Call(f, 0, (x,), {})
    outputs = call.outputs()
    seeds = matched_leaves(call.result, v, [output.shape for output in outputs])
    parts = [Pullback(output, call.nodes)(seed) for output, seed in zip(outputs, seeds, strict=True)]
    return unflatten(x, map(_total, zip(*parts, strict=True)))


def jvp(f: Function, x: Any, v: Any) -> Any:
    """The Jacobian of `f` at `x` times `v`: the slope along `v`. `v` is shaped as `x`, the result as `f(x)`."""
    call = _Call(f, 0, (x,), {})
    tangents = matched_leaves(x, v, [node.shape for node in call.nodes])
    pushes = map(call.forward_mode, call.outputs())
    return unflatten(
        call.result, [_total(push(v)[0] for push, v in zip(each, tangents, strict=True)) for each in pushes]
    )


def hvp(f: Function, x: Any, v: Any) -> Any:
    """The Hessian of `f` at `x` times `v`, at the cost of a few gradients."""
    return vjp(grad(f), x, v)
