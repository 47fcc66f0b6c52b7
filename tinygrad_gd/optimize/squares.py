"""Seeing from its graph that a loss is a sum of squares, or a multiple or root of one, and finding its residuals."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.accumulation import gradients
from ..engine.complex_numbers import is_complex
from ..engine.core import Array, Node, by_number, pull
from ..engine.mode import using
from ..engine.value import Value, data_of, node_of
from ..ops.elementwise import power, sqrt, square
from ..ops.reductions import euclidean, kept_shape
from ..transforms import grad, jacobian
from .containers import ComplexPairs
from .graph import (
    LossGraph,
    chain,
    constant_factor,
    explore,
    is_linear,
    is_product,
    size_of,
    tracked,
)

SAME_TOTAL = 1e-4
"""The share by which the squares may miss the loss: a long sum in float32 is off by far more than its last digit."""
DIAGONAL = 1e-12
"""A quadratic form that is this close to weighting each square on its own does so, but for rounding."""


class Squares(NamedTuple):
    """The loss is `sum(residuals**2) ** power`. The residuals have their weights, and their gradients, with them."""

    residuals: Value
    power: float
    multiple: float
    """The part of the weights that was applied to the finished sum, such as a half, or the 1/n of a mean."""


class Term(NamedTuple):
    """Each element of a node is the sum of those `weights * residuals**2` that broadcasting lines up with it."""

    residuals: Value
    weights: Array
    shape: tuple[int, ...]
    """The node's shape, with any axes that it summed over put back at length 1."""


def squares_in(loss: Value) -> Squares | None:
    graph = LossGraph(loss)
    found = _squares_under(graph, graph.root) if graph.root else None
    if found is None:
        return None
    # A step that looked linear may be so only piecewise, as a remainder is.
    residuals = data_of(found.residuals)
    total = (residuals @ residuals) ** found.power
    return found if abs(total - data_of(loss)) <= SAME_TOTAL * total else None


def _squares_under(graph: LossGraph, top: Node) -> Squares | None:
    linear, terms = explore(top, is_linear)
    if not all(map(_may_be_square, terms)):
        return None
    offset, weights = _linear_form(linear, terms)
    if offset != 0 or not all(each.min(initial=0) >= 0 for each in weights):
        return None
    if len(terms) == 1 and size_of(terms[0]) == 1:
        inner = _under_a_root(graph, terms[0])
        if inner:
            factor = weights[0].item() ** (1 / inner.power)
            return Squares(inner.residuals * np.sqrt(factor), inner.power, inner.multiple * factor)

    pieces, totals = [], []
    for node, weight in zip(terms, weights, strict=True):
        term = _as_squares(graph, node)
        if term is None or not np.all(term.weights >= 0):
            return None
        total = (weight.reshape(term.shape) if weight.shape else weight) * term.weights
        pieces.append(_weighted(_under_abs(graph, term.residuals), total))
        totals.append(total)
    multiple = math.prod([constant_factor(node) for node in chain(top) if node in linear])
    if all((total == multiple / 2).all() for total in totals):  # a half that was written inside the sum
        multiple /= 2
    return Squares(np.concatenate(pieces) if pieces[1:] else pieces[0], 1, float(multiple))  # type: ignore[arg-type]


def _linear_form(linear: list[Node], terms: list[Node]) -> tuple[Array, list[Array]]:
    """The newest of the `linear` nodes as a constant plus the `terms` times weights: that constant, and the weights."""
    nodes = sorted([*linear, *terms], key=by_number, reverse=True)
    at_zero = {term: np.zeros(term.shape) for term in terms}
    for node in reversed(nodes):
        if node not in at_zero:
            args = [at_zero.get(parent, arg) for parent, arg in zip(node.parents, node.args, strict=True)]
            at_zero[node] = node.op.forward(*args, **node.params)
    inside = set(linear)
    step = lambda node, position, g: pull(node, position, g) if node in inside else None
    found = dict(gradients(nodes, np.ones(nodes[0].shape)[()], step))
    return at_zero[nodes[0]], [found.get(term, np.float64(0)) for term in terms]


def _under_abs(graph: LossGraph, residuals: Value) -> Value:
    """The size of a complex residual hides that it is two."""
    node = node_of(residuals)
    if node and node.op.traits.ufunc is np.absolute and is_complex(node.args[0]):
        return graph.operand(node, 0)  # type: ignore[no-any-return]
    return residuals


def _weighted(residuals: Value, weights: Array) -> Value:
    """As a vector. A residual of weight 0, as a mask leaves it, is no observation, and a complex one is two."""
    if is_complex(residuals):
        residuals, weights = ComplexPairs.parts(residuals), np.asarray(weights)[..., None]
    if residuals.ndim != 1 or weights.shape:
        residuals, weights = residuals.ravel(), np.broadcast_to(weights, residuals.shape).ravel()
    if not weights.all():
        kept = np.broadcast_to(weights > 0, residuals.shape)
        residuals, weights = residuals[kept], np.broadcast_to(weights, kept.shape)[kept]
    return residuals if (weights == 1).all() else residuals * np.sqrt(weights)


def _may_be_square(node: Node) -> bool:
    return is_product(node) or node.op in (square.op, power.op, sqrt.op, euclidean.op)


def _exponent(node: Node) -> float | None:
    """The constant power to which `node` raises its first input, if that is what it does."""
    if node.op is power.op and tracked(node) == [0] and np.size(node.args[1]) == 1:
        return float(np.ravel(node.args[1])[0])
    return {square.op: 2, sqrt.op: 0.5}.get(node.op)


def _under_a_root(graph: LossGraph, node: Any) -> Squares | None:
    """`node`, a single number, as a root or another power of a sum of squares."""
    if node.op is euclidean.op:
        return Squares(graph.operand(node, 0).ravel(), 0.5, 1)
    exponent = _exponent(node)
    if exponent is None or exponent <= 0:
        return None
    inner = _squares_under(graph, node.parents[0])
    return inner._replace(power=inner.power * exponent) if inner else None


def _as_squares(graph: LossGraph, node: Any) -> Term | None:
    if is_product(node):
        return _product_of_twins(graph, node)
    if _exponent(node) != 2:
        return None
    base = node.parents[0]
    if base.op is not euclidean.op:
        return Term(_shaped(graph.operand(node, 0), node.shape), 1, node.shape)
    residuals, axes = graph.operand(base, 0), base.params["axis"]
    return Term(residuals, 1, kept_shape(residuals.shape, axes))


def _shaped(value: Value, shape: tuple[int, ...]) -> Value:
    return value if value.shape == shape else value.reshape(shape)


def _is_weighting(node: Node) -> bool:
    """Whether `node` is a linear map of one input, with no constant added."""
    if len(tracked(node)) != 1 or not is_linear(node):
        return False
    return is_product(node) or node.op.traits.linear_in is not None or len(node.parents) == 1


def _weightings(graph: LossGraph, node: Any, position: int) -> list[tuple[Node, Value]]:
    """An input of `node`, then what that is a weighting of, and so on: each as its node and its Value."""
    found = [(node.parents[position], graph.operand(node, position))]
    while _is_weighting(found[-1][0]):
        node = found[-1][0]
        position = tracked(node)[0]
        found.append((node.parents[position], graph.operand(node, position)))
    return found


def _are_twins(one: tuple[Node, Value], other: tuple[Node, Value]) -> bool:
    """One node, or one expression written out twice."""
    if one[0] is other[0]:
        return True
    alike = one[0].op is other[0].op and size_of(one[0]) > 1
    return alike and np.array_equal(data_of(one[1]), data_of(other[1]))


def _product_of_twins(graph: LossGraph, node: Node) -> Term | None:
    """`r * r`, `r @ r`, and the same with weights on either side: `w * r * r`, `r @ W @ r`."""
    if tracked(node) != [0, 1] or len(node.parents) != 2:
        return None
    left, right = _weightings(graph, node, 0), _weightings(graph, node, 1)
    for i, j in np.ndindex(len(left), len(right)):
        if _are_twins(left[i], right[j]):
            return _quadratic_form(graph, node, left[: i + 1], right[: j + 1])
    return None


def _quadratic_form(graph: LossGraph, node: Node, *sides: list[tuple[Node, Value]]) -> Term | None:
    """`node` multiplies the first of each of `sides`, which are weightings of the same residuals, their last."""
    residuals = sides[0][-1][1]
    between = {each for side in sides for each, _ in side[:-1]}
    slopes = grad(lambda r: graph.recomputed([node, *between], {side[-1][0]: r for side in sides}).sum())
    if node.shape != residuals.shape and size_of(node) > 1:
        return None
    with using(tracking=False):
        # A form that weights each square on its own has half of those weights for its gradient at ones.
        weights = slopes(np.ones(residuals.shape)) / 2
        uneven = np.cos(np.arange(residuals.size)).reshape(residuals.shape)
        if np.allclose(slopes(uneven), 2 * weights * uneven, rtol=DIAGONAL, atol=0):
            return Term(residuals, weights, node.shape if size_of(node) > 1 else ())
        if size_of(node) > 1:
            return None
        matrix = jacobian(slopes)(uneven).reshape(residuals.size, -1) / 2
    try:  # generalised least squares
        return Term(residuals.ravel() @ np.linalg.cholesky(matrix), 1, ())
    except np.linalg.LinAlgError:
        return None
