"""Functions of functions: gradients, Jacobians and Hessians, and their products with vectors.

Each takes and returns plain numbers and arrays, or dicts, lists and tuples of them. Inside another transform, or
when the function uses a tracked Value from outside, the results are Values, and can be differentiated in turn.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .engine.mode import MODE, using
from .engine.op import Array
from .engine.pullback import Pullback, start
from .engine.value import Value, as_value
from .tree import flatten, leaves, tree_map, unflatten

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _input(leaf: Any) -> Value:
    value = as_value(leaf)
    return start(value if value._data.dtype.kind == "f" else value.astype(float))


def _plain(result: Array) -> Array:
    """A result as the caller gets it: a Value only if something outside is tracking or recording it."""
    if type(result) is not Value:
        return result
    tape = MODE.get().tape
    return result if result._node or (tape and tape.knows(result._data)) else result._frozen().copy()


class _Call:
    """One run of `f`, with fresh graph nodes for the arguments at `argnums`."""

    def __init__(self, f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        positions = (argnums,) if isinstance(argnums, int) else argnums
        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"argnums={argnums}, but the function was given {len(args)} arguments by position")
        if len({position % len(args) for position in positions}) < len(positions):
            raise ValueError(f"argnums={argnums} lists an argument twice")
        self.like = args[argnums] if isinstance(argnums, int) else tuple(args[position] for position in positions)
        inputs = [_input(leaf) for leaf in leaves(self.like)]
        self.nodes: list[Any] = [value._node for value in inputs]
        given, replaced = unflatten(self.like, inputs), list(args)
        for position, argument in zip(positions, (given,) if isinstance(argnums, int) else given, strict=True):
            replaced[position] = argument
        if MODE.get().tracking:
            self.result = f(*replaced, **kwargs)
        else:
            with using(tracking=True):
                self.result = f(*replaced, **kwargs)

    def outputs(self) -> list[Value]:
        return [_output(leaf) for leaf in leaves(self.result)]

    def forward_mode(self, output: Value) -> Callable[[list[Array]], Array]:
        """The map from tangents of the inputs to the tangent of `output`.

        A backward pass is linear in its seed, so a backward pass through that pass applies the Jacobian itself.
        """
        back = Pullback(output, self.nodes)
        with using(tracking=True):
            seed = start(as_value(np.ones(output.shape, output.dtype)))
            gradients = [as_value(gradient) for gradient in back(seed, loud=False)]
        pullbacks = [Pullback(gradient, [seed._node]) for gradient in gradients]  # type: ignore[list-item]
        for pullback in pullbacks:
            pullback.nested = back.nested  # our own inputs are older than the seed, but nothing outside follows them

        def push(tangents: list[Array]) -> Array:
            pairs = zip(pullbacks, tangents, strict=True)
            parts = [pullback(tangent)[0] for pullback, tangent in pairs if tangent is not None]
            return _plain(sum(parts[1:], parts[0]))

        return push


def _output(result: Any) -> Value:
    if result is None:
        raise TypeError("the function returned None: is a `return` missing?")
    value = as_value(result)
    return value if value._data.dtype.kind == "f" else as_value(value.astype(float))


def _derived(f: Function, kind: str) -> Callable[[Function], Function]:
    """Give a transform's result a telling name, and the parameter names of `f`."""
    if not callable(f):
        raise TypeError(f"`{kind}` takes a function, got {type(f).__name__}: for a Value, use `.backward()`")

    def label(derivative: Function) -> Function:
        derivative.__name__ = f"{kind}_{getattr(f, '__name__', 'f').replace('<lambda>', 'f')}"
        derivative.__wrapped__ = f  # type: ignore[attr-defined]
        return derivative

    return label


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives `f`'s scalar value and its gradient by the argument (or arguments) at `argnums`.

    >>> [float(each) for each in value_and_grad(lambda x: x**2)(3)]
    [9.0, 6.0]
    """

    @_derived(f, "value_and_grad")
    def derivative(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _Call(f, argnums, args, kwargs)
        if isinstance(call.result, tuple | dict):
            raise ValueError(f"the loss must be a scalar, but is a {type(call.result).__name__}: see `tg.jacobian`")
        output = _output(call.result)
        pullback = Pullback(output, call.nodes)
        gradients = unflatten(call.like, map(_plain, pullback()))
        return _plain(output if pullback.nested else output.detach()), gradients

    return derivative


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of the scalar `f` by the argument (or arguments) at `argnums`."""
    return _derived(f, "grad")(lambda *args, **kwargs: value_and_grad(f, argnums)(*args, **kwargs)[1])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every derivative of `f`, in blocks of shape `output.shape + input.shape`.

    It takes one pass for each output element, or for each input element where those are much fewer.
    """

    @_derived(f, "jacobian")
    def derivative(*args: Any, **kwargs: Any) -> Any:
        call = _Call(f, argnums, args, kwargs)
        blocks = [unflatten(call.like, _blocks(call, output)) for output in call.outputs()]
        return unflatten(call.result, blocks)

    return derivative


def _units(shape: tuple[int, ...], dtype: Any) -> Any:
    for place in np.ndindex(shape):
        unit = np.zeros(shape, dtype)
        unit[place] = 1
        yield unit


def _blocks(call: _Call, output: Value) -> list[Array]:
    """The derivatives of `output` by each input."""
    inputs = [(node.shape, node.out.dtype) for node in call.nodes]
    if sum(math.prod(shape) for shape, _ in inputs) + 4 < output.size:  # forward mode costs about four passes to set up
        push, axis, slices = call.forward_mode(output), -1, []
        for place, layout in enumerate(inputs):
            slices.append(
                [push([unit if n == place else None for n in range(len(inputs))]) for unit in _units(*layout)]
            )
    else:
        back, axis = Pullback(output, call.nodes), 0
        rows = [back(unit) for unit in _units(output.shape, output.dtype)]
        slices = [[row[place] for row in rows] for place in range(len(inputs))]
    return [
        _plain(as_value(np.stack(parts, axis) if parts else []).reshape(output.shape + shape).astype(dtype))
        for parts, (shape, dtype) in zip(slices, inputs, strict=True)
    ]


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the second derivatives of the scalar `f`. For a dict, `H["a"]["b"]` is one block."""
    return _derived(f, "hessian")(jacobian(grad(f, argnums), argnums))


def _matched(like: Any, vector: Any, shapes: list[tuple[int, ...]]) -> list[Value]:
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
    seeds = _matched(call.result, v, [output.shape for output in outputs])
    parts = [Pullback(output, call.nodes)(seed) for output, seed in zip(outputs, seeds, strict=True)]
    return unflatten(x, [_plain(sum(each[1:], each[0])) for each in zip(*parts, strict=True)])


def jvp(f: Function, x: Any, v: Any) -> Any:
    """The Jacobian of `f` at `x` times `v`: the slope along `v`. `v` is shaped as `x`, the result as `f(x)`."""
    call = _Call(f, 0, (x,), {})
    tangents = _matched(x, v, [node.shape for node in call.nodes])
    return unflatten(call.result, [call.forward_mode(output)(tangents) for output in call.outputs()])


def hvp(f: Function, x: Any, v: Any) -> Any:
    """The Hessian of `f` at `x` times `v`, at the cost of a few gradients."""
    return vjp(grad(f), x, v)
