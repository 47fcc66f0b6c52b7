"""Products of arrays, and the functions that are made of them."""

import math
import operator
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine.complex_numbers import conjugate
from ..engine.core import OPERATORS, Array, Node
from ..engine.dispatch import SUPPORTED
from ..engine.mode import MODE
from ..engine.traits import Pattern, Use
from ..engine.value import as_value, node_of, note_view
from .batching import as_first_axis, as_last_axis, one_by_one
from .define import Function, arraylike, implements, operation
from .elementwise import multiply, valued
from .rehearsal import no_out
from .shapes import diagonal, ravel, reshape


def _matmul_by_left(g: Array, out: Array, x: Array, y: Array) -> Array:
    if y.ndim == 1:
        return g * y if x.ndim == 1 else g[..., None] * y
    if x.ndim == 1:
        return y @ g if y.ndim == 2 else (y @ g[..., None])[..., 0]
    return g @ y.mT


def _matmul_by_right(g: Array, out: Array, x: Array, y: Array) -> Array:
    if x.ndim == 1:
        return g * x if y.ndim == 1 else x[:, None] * g[..., None, :]
    if y.ndim == 1:
        return g @ x if x.ndim == 2 else (g[..., None, :] @ x)[..., 0, :]
    return x.mT @ g


def _matmul_batch(node: Node, position: int, g: Array) -> Array:
    """The passes of a batch are more columns of `g`, so one large product serves them all."""
    mine, other = node.args[position], node.args[1 - position]
    if other.ndim > 2 or mine.ndim > 2:
        return (as_first_axis if min(other.ndim, mine.ndim) > 1 else one_by_one)(node, position, g)
    if other.ndim == 1 and position == 0:
        return g[..., None, :] * other[:, None]
    if other.ndim == 1:
        return other.reshape(-1, *[1] * g.ndim) * g
    if position == 0:
        return other @ g
    return (other.T @ g.reshape(len(g), math.prod(g.shape[1:]))).reshape(*mine.shape, g.shape[-1])


def _matmul(x: Array, y: Array) -> Array:
    try:
        return np.matmul(x, y)
    except ValueError:
        raise ValueError(
            f"shapes {np.shape(x)} and {np.shape(y)} do not fit for `@`: the last axis of the first must be as long as "
            "the rows of the second are many"
        ) from None


def _matmul_code(use: Use) -> str:
    quick = all(arg.in_c_order and len(arg.shape) <= 2 for arg in use.args)  # the same BLAS call, sooner
    return ("{0}.dot({1})" if quick else "{0} @ {1}").format(*use.operands)


matrix_product = operation(
    "matmul", _matmul, _matmul_by_left, _matmul_by_right,
    reads=("y", "x"), absorbs=lambda out, x, y: _matmul((x != 0) * 1.0, (y != 0) * 1.0) == 0, batch=_matmul_batch,
    notation="{0} @ {1}", code=_matmul_code, pattern=Pattern.CONTRACT,
)  # fmt: skip
OPERATORS[operator.matmul] = matrix_product.op


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Array, b: Array) -> Array:
    result = matrix_product(a, b)
    if MODE.get().zero_weights_win and node_of(result) and np.isnan(result).any():
        a, b = as_value(a), as_value(b)
        rows, columns = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        return reshape((rows[..., None] * columns[..., None, :, :]).sum(-2), result.shape).copy()
    return result


def _paired_off(a: Array, b: Array, axes: Any, times: Function) -> Array:
    """The sum of products over pairs of axes, as one product of matrices by `times`."""
    a, b = as_value(a), as_value(b)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not match along axes {of_a} and {of_b}")
    a, b = np.moveaxis(a, of_a, range(-len(of_a), 0)), np.moveaxis(b, of_b, range(len(of_b)))
    rows, inner, columns = a.shape[: a.ndim - len(of_a)], math.prod(b.shape[: len(of_b)]), b.shape[len(of_b) :]
    product = times(reshape(a, (math.prod(rows), inner)), reshape(b, (inner, math.prod(columns))))
    return reshape(product, rows + columns).copy()


_numpys_dot = operation("dot", lambda a, b: np.asarray(np.dot(a, b)))


@implements(np.dot)
def dot(a: Array, b: Array, out: None = None) -> Array:
    no_out(out)
    a, b = arraylike(a), arraylike(b)  # here a Python number does not adapt to float32
    if not a.ndim or not b.ndim:
        result = multiply(a, b)
    else:
        result = matmul(a, b) if b.ndim <= 2 else _paired_off(a, b, (-1, -2), matmul)
    if 1 in (a.size, b.size) and np.isnan(result).any():  # BLAS may take a single 0 times anything for 0
        return valued(result, _numpys_dot(a, b))
    return result


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    return _paired_off(a, b, axes, dot)


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    return dot(a, b.mT if a.ndim and b.ndim > 1 else b)


def _outer(ufunc: np.ufunc) -> Function:
    def outer(a: Array, b: Array) -> Array:
        has_a_number = not {type(a), type(b)}.isdisjoint((int, float, complex))
        if has_a_number and np.add.outer(np.float32(0), 0.0).dtype == np.float32:  # NumPy keeps it weak from 2.6 on
            return ufunc(a, b)
        return ufunc(as_value(a)[(..., *[None] * arraylike(b).ndim)], arraylike(b))

    return outer


for _ufunc in (np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.hypot, np.logaddexp,
               np.arctan2, np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal):  # fmt: skip
    SUPPORTED[_ufunc.outer] = _outer(_ufunc)
SUPPORTED[np.outer] = lambda a, b: ravel(as_value(a))[:, None] * ravel(as_value(b))
SUPPORTED[np.vdot] = lambda a, b: conjugate(ravel(as_value(a))) @ ravel(as_value(b))


@implements(np.vecdot)
def vecdot(a: Array, b: Array) -> Array:
    a, b = as_value(a), as_value(b)
    if not a.ndim or a.shape[-1:] != b.shape[-1:]:  # `einsum` would broadcast a length of 1
        raise ValueError(f"shapes {a.shape} and {b.shape} do not end in axes of one length")
    return np.einsum("...i,...i->...", conjugate(a), b)


def _with_axes(a: Array, fewest: int) -> Array:
    a = as_value(a)
    if a.ndim < fewest:
        raise ValueError(f"this operand needs at least {fewest} axes, but has shape {a.shape}")
    return a


if hasattr(np, "matvec"):  # from NumPy 2.2 on
    SUPPORTED[np.matvec] = lambda a, v: matmul(_with_axes(a, 2), _with_axes(v, 1)[..., None])[..., 0].copy()
    SUPPORTED[np.vecmat] = lambda v, a: np.matvec(_with_axes(a, 2).mT, conjugate(as_value(v)))


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_value(a), as_value(b)
    ndim = max(a.ndim, b.ndim)
    blocks, within = ((1,) * (ndim - each.ndim) + each.shape for each in (a, b))
    left = np.expand_dims(reshape(a, blocks), tuple(range(1, 2 * ndim, 2)))  # their axes take turns
    right = np.expand_dims(reshape(b, within), tuple(range(0, 2 * ndim, 2)))
    return reshape(left * right, tuple(map(operator.mul, blocks, within)))


@implements(np.cross)
def cross(a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_value(a), as_value(b)
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    np.cross(np.zeros(a.shape[-1]), np.zeros(b.shape[-1]))  # for what this NumPy says of these lengths
    if a.shape[-1] != b.shape[-1]:
        raise NotImplementedError("vectors of two elements beside vectors of three")
    if a.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    after, before = (..., [1, 2, 0]), (..., [2, 0, 1])
    product = a[after] * b[before] - a[before] * b[after]
    return product if axisc == -1 else np.moveaxis(product, -1, axisc).copy()


# einsum


LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
"""The labels of axes, by their number. The module `string` has them too, but is slow to load."""

LARGE_CONTRACTION = 1e6
"""From this product of the operands' sizes on, the search for a path through BLAS repays its own time."""


def _contract(*operands: Array, terms: tuple[str, ...], output: str) -> Array:
    large = len(operands) > 1 and math.prod(map(np.size, operands)) > LARGE_CONTRACTION
    return np.array(np.einsum(f"{','.join(terms)}->{output}", *operands, optimize=large))


def _contract_rule(position: int, g: Array, out: Array, inputs: Any, terms: tuple[str, ...], output: str) -> Array:
    """The same contraction with the roles of this input and the output swapped."""
    others = [(term, x) for place, (term, x) in enumerate(zip(terms, inputs, strict=True)) if place != position]
    given = [(output, g), *others]
    lengths = {pair for term, x in given for pair in zip(term, np.shape(x), strict=True)}
    mine = zip(terms[position], inputs[position].shape, strict=True)
    given += [(label, np.ones(n, g.dtype)) for label, n in mine if (label, n) not in lengths]  # summed over here alone
    return _einsum(*[x for _, x in given], terms=tuple(term for term, _ in given), output=terms[position])


def _with_a_batch_label(node: Node, position: int) -> dict[str, Any]:
    terms = list(node.params["terms"])
    label = next(letter for letter in LETTERS if letter not in "".join(terms))
    terms[position] += label
    return {"terms": tuple(terms), "output": node.params["output"] + label}


def _einsum_notation(use: Use) -> str:
    return f"einsum('{','.join(use.params['terms'])}->{use.params['output']}', {', '.join(use.operands)})"


_einsum = operation(
    "einsum", _contract, each=_contract_rule,
    batch=as_last_axis(_with_a_batch_label), notation=_einsum_notation, pattern=Pattern.CONTRACT,
)  # fmt: skip


def _letters(axes: Any) -> str:
    numbers = [operator.index(axis) for axis in axes if axis is not ...]
    if not set(numbers) <= set(range(len(LETTERS))):
        raise ValueError(f"axes are numbered from 0 to {len(LETTERS) - 1}, unlike those in {axes}")
    return "".join("..." if axis is ... else LETTERS[axis] for axis in axes)


def _as_subscripts(given: list[Any]) -> list[Any]:
    """From `x, [0, 1], y, [1], [0]` to `"AB,B->A", x, y`."""
    output = "->" + _letters(given.pop()) if len(given) % 2 else ""
    return [",".join(map(_letters, given[1::2])) + output, *given[::2]]


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Array, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        return einsum(*_as_subscripts([subscripts, *operands]))
    arrays = [as_value(operand) for operand in operands]
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(arrays):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but {len(arrays)} were given")
    hidden = [array.ndim - len(term) + 3 if "..." in term else 0 for term, array in zip(terms, arrays, strict=True)]
    spare = "".join(letter for letter in LETTERS if letter not in subscripts)[: max(hidden)]
    if arrow and spare and "..." not in output:
        raise ValueError(f"the output of {subscripts!r} needs a `...` for the axes that have no name")
    if not arrow:
        uses = Counter("".join(terms))
        output = "..." + "".join(sorted(label for label in uses if uses[label] == 1))
    for place, width in enumerate(hidden):
        term = terms[place].replace("...", spare[len(spare) - width :])
        if len(term) != arrays[place].ndim:
            raise ValueError(f"{terms[place]!r} does not fit operand {place}, of shape {arrays[place].shape}")
        while len(set(term)) < len(term):
            twice = max(term, key=term.count)
            first, last = term.index(twice), term.rindex(twice)
            if arrays[place].shape[first] != arrays[place].shape[last]:
                raise ValueError(f"the axes named {twice!r} differ in length in shape {arrays[place].shape}")
            arrays[place] = diagonal(arrays[place], 0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + twice
        terms[place] = term
    result = _einsum(*arrays, terms=tuple(terms), output=output.replace("...", spare))
    if len(arrays) == 1 and result.ndim == arrays[0].ndim > 0:  # nothing is summed
        note_view(arrays[0], result)
    return result


# Convolution

_convolve = operation(
    "convolve",
    lambda long, short, mode: np.convolve(long, short, mode),
    lambda g, out, long, short, mode: np.convolve(g, short[::-1], "full" if mode == "valid" else "valid"),
    lambda g, out, long, short, mode: np.convolve(g, long[::-1], "valid"),
    reads=("y", "x"), batch=one_by_one,  # `np.convolve` takes nothing but vectors
)  # fmt: skip


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    if mode not in ("full", "same", "valid"):
        raise NotImplementedError(f"mode={mode!r}")
    short, long = sorted((np.atleast_1d(as_value(v)), np.atleast_1d(as_value(a))), key=len)
    if mode != "same":
        return _convolve(long, short, mode=mode)
    return _convolve(long, short, mode="full")[(len(short) - 1) // 2 :][: len(long)].copy()
