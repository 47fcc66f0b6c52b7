"""Orthogonal polynomials. The slope of each is a multiple of one of the next lower degree (DLMF, section 18.9)."""

from typing import Any

import numpy as np

from ...engine.core import Array
from ...engine.value import refuse_to_drop
from ..define import Function, Operation, arraylike
from .declare import SERVED, special


def _polynomial(name: str, parameters: int, slope: Function) -> Operation:
    """`slope(m, *parameters, x)` is that of the polynomial of degree m + 1."""

    def rule(g: Array, out: Array, n: Array, *inputs: Array) -> Array:
        return g * np.where(n > 0, slope(np.maximum(n, 1) - 1, *inputs), 0)

    run = special(name, *[None] * (1 + parameters), rule, whole=True)
    of_any_degree = SERVED[name]

    def serve(n: Any, *inputs: Any) -> Array:
        degree = arraylike(n)
        if np.any((degree < 0) | (degree != np.floor(degree))):
            refuse_to_drop(inputs[-1], f"`{name}` of a degree that is not 0, 1, 2, ...", "`hyp2f1` or `hyp1f1`")
        return of_any_degree(n, *inputs)

    SERVED[name] = serve
    return run


_gegenbauer: Operation = _polynomial("eval_gegenbauer", 1, lambda m, a, x: 2.0 * a * _gegenbauer(m, a + 1.0, x))
_polynomial("eval_legendre", 0, lambda m, x: _gegenbauer(m, 1.5, x))
_polynomial("eval_chebyt", 0, lambda m, x: (m + 1.0) * _gegenbauer(m, 1.0, x))
_polynomial("eval_chebyu", 0, lambda m, x: 2 * _gegenbauer(m, 2.0, x))
_jacobi: Operation = _polynomial(
    "eval_jacobi", 2, lambda m, a, b, x: (m + 2.0 + a + b) / 2 * _jacobi(m, a + 1.0, b + 1.0, x)
)
_laguerre: Operation = _polynomial("eval_genlaguerre", 1, lambda m, a, x: -_laguerre(m, a + 1.0, x))
_polynomial("eval_laguerre", 0, lambda m, x: -_laguerre(m, 1.0, x))
_hermite: Operation = _polynomial("eval_hermite", 0, lambda m, x: 2 * (m + 1.0) * _hermite(m, x))
_hermitenorm: Operation = _polynomial("eval_hermitenorm", 0, lambda m, x: (m + 1.0) * _hermitenorm(m, x))
