"""Products of arrays, and the functions that are made of them."""

import math
import string
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine.apply import apply, note_view
from ..engine.op import SUPPORTED, Array, Op
from ..engine.value import as_value
from .define import Function, arraylike, floating, implements, operation
from .elementwise import mark_ties, where
from .shapes import diagonal, ravel, reshape


def _matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    return (b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]) if a.ndim == 1 else g @ b.mT


def _matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    return (g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]) if b.ndim == 1 else a.mT @ g


def _matmul(a: Array, b: Array) -> Array:
    try:
        return np.matmul(a, b)
    except ValueError:
        raise ValueError(
            f"shapes {np.shape(a)} and {np.shape(b)} do not fit for `@`: the last axis of the first must be as long as "
            "the rows of the second are many"
        ) from None


_MATMUL = Op("matmul", _matmul, _matmul_by_left, _matmul_by_right)


@implements("matmul", np.linalg.matmul)
def matmul(a: Array, b: Array) -> Array:
    return apply(_MATMUL, (a, b))


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = as_value(a), as_value(b)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not match along axes {of_a} and {of_b}")
    a, b = np.moveaxis(a, of_a, range(-len(of_a), 0)), np.moveaxis(b, of_b, range(len(of_b)))
    rows, inner, columns = a.shape[: a.ndim - len(of_a)], math.prod(b.shape[: len(of_b)]), b.shape[len(of_b) :]
    product = reshape(a, (math.prod(rows), inner)) @ reshape(b, (inner, math.prod(columns)))
    return reshape(product, rows + columns).copy()


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    dimensions = arraylike(a).ndim, arraylike(b).ndim
    if 0 in dimensions:
        return SUPPORTED["multiply"](a, b)
    return matmul(a, b) if dimensions[1] <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    return tensordot(a, b, (-1, -1) if arraylike(a).ndim and arraylike(b).ndim else 0)


def _outer(name: str) -> Function:
    return lambda a, b: SUPPORTED[name](as_value(a)[(..., *[None] * arraylike(b).ndim)], b)


for _name in ("add", "subtract", "multiply", "divide", "power", "maximum", "minimum"):
    SUPPORTED[f"{_name}.outer"] = _outer(_name)
SUPPORTED[np.outer] = lambda a, b: ravel(as_value(a))[:, None] * ravel(as_value(b))
SUPPORTED[np.vdot] = lambda a, b: ravel(as_value(a)) @ ravel(as_value(b))
SUPPORTED["vecdot"] = lambda a, b: np.einsum("...i,...i->...", a, b)


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_value(a), as_value(b)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape, strict=True))
    product = reshape(a, [n for m, _ in pairs for n in (m, 1)]) * reshape(b, [n for _, m in pairs for n in (1, m)])
    return reshape(product, [m * n for m, n in pairs])


@implements(np.cross)
def cross(a: Array, b: Array) -> Array:
    a, b, after, before = as_value(a), as_value(b), (..., [1, 2, 0]), (..., [2, 0, 1])
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise NotImplementedError("vectors that do not have three elements")
    return a[after] * b[before] - a[before] * b[after]


# einsum


def _contract(*operands: Array, terms: tuple[str, ...], output: str) -> Array:
    large = len(operands) > 1 and math.prod(map(np.size, operands)) > 1e6  # worth the search for a path through BLAS
    return np.array(np.einsum(f"{','.join(terms)}->{output}", *operands, optimize=large))


def _contract_rule(position: int, g: Array, out: Array, inputs: Any, terms: tuple[str, ...], output: str) -> Array:
    """The same contraction with the roles of this input and the output swapped."""
    others = [(term, x) for place, (term, x) in enumerate(zip(terms, inputs, strict=True)) if place != position]
    given = [(output, g), *others]
    lengths = {pair for term, x in given for pair in zip(term, np.shape(x), strict=True)}
    mine = zip(terms[position], inputs[position].shape, strict=True)
    given += [(label, np.ones(n, g.dtype)) for label, n in mine if (label, n) not in lengths]  # summed over here alone
    return _einsum(*[x for _, x in given], terms=tuple(term for term, _ in given), output=terms[position])


_einsum = operation("einsum", _contract, each=_contract_rule)


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Array, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        raise NotImplementedError("lists of axes in place of a string")
    arrays = [as_value(operand) for operand in operands]
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(arrays):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but {len(arrays)} were given")
    hidden = [array.ndim - len(term) + 3 if "..." in term else 0 for term, array in zip(terms, arrays, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(label for label, uses in Counter(left).items() if uses == 1 and label != ","))
    for place, width in enumerate(hidden):
        term = terms[place].replace("...", spare[len(spare) - width :])
        if len(term) != arrays[place].ndim:
            raise ValueError(f"{terms[place]!r} does not fit operand {place}, of shape {arrays[place].shape}")
        while twice := next((label for label in term if term.count(label) > 1), None):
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


# Polynomials, interpolation and convolution


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_value(x)
    total = np.zeros_like(x)
    for coefficient in as_value(p):
        total = total * x + coefficient
    return total


@implements(np.linspace)
def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    width = as_value(SUPPORTED["subtract"](stop, start))
    fraction = np.linspace(0, 1, num, endpoint, dtype=np.result_type(width.dtype, 0.5)).reshape(-1, *[1] * width.ndim)
    return start + width * fraction


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = (floating(as_value(each)) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not of shapes {xp.shape} and {fp.shape}")

    def line(side: Any, before: Array, after: Array) -> Array:
        end = np.clip(np.searchsorted(xp, x, side), 1, len(xp) - 1)
        inside = fp[end - 1] + (x - xp[end - 1]) * ((fp[end] - fp[end - 1]) / (xp[end] - xp[end - 1]))
        return where(before, fp[0], where(after, fp[-1], inside))

    with np.errstate(invalid="ignore", divide="ignore"):  # from pieces that are not chosen
        result = line("right", x < xp[0], x >= xp[-1])
        if np.any(at_knot := np.isin(x, xp)):  # the mean of the two pieces that meet there
            other = line("left", x <= xp[0], x > xp[-1])
            result = mark_ties(where(other == other, (result + other) / 2, result), at_knot)
    result = result if left is None else where(x < xp[0], left, result)
    return result if right is None else where(x > xp[-1], right, result)


_convolve = operation(
    "convolve",
    lambda long, short, mode: np.convolve(long, short, mode),
    lambda g, out, long, short, mode: np.convolve(g, short[::-1], "full" if mode == "valid" else "valid"),
    lambda g, out, long, short, mode: np.convolve(g, long[::-1], "valid"),
)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    short, long = sorted((np.atleast_1d(as_value(v)), np.atleast_1d(as_value(a))), key=len)
    if mode != "same":
        return _convolve(long, short, mode=mode)
    return _convolve(long, short, mode="full")[(len(short) - 1) // 2 :][: len(long)].copy()
