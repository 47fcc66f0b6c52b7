"""Functions that are defined as integrals, so that the slope of each is its integrand."""

import numpy as np

from ...engine.core import Array
from ..define import Operation
from .declare import several, special
from .logarithms import exprel


def _expn_rule(g: Array, out: Array, n: Array, x: Array) -> Array:
    """The slope is that of the order below. SciPy has none below order 0, which is exp(-x) / x."""
    lower = _expn(np.maximum(n, 1) - 1, x)
    return -g * np.where(n < 1, lower * (1 + 1 / np.where(n < 1, x, 1)), lower)


special("expi", lambda g, out, x: g * np.exp(x) / x, reads="x", analytic=True)
special("exp1", lambda g, out, x: -g * np.exp(-x) / x, reads="x", analytic=True)
_expn: Operation = special("expn", None, _expn_rule)
special("spence", lambda g, out, x: -g / exprel(np.log(x)), reads="x")  # log(x) / (1 - x), but for 0 / 0 at 1
several(
    "sici",
    sine_integral=lambda g, out, x: g * np.sinc(x / np.pi),
    cosine_integral=lambda g, out, x: g * np.cos(x) / x,
)
several(
    "fresnel",
    fresnel_sine=lambda g, out, x: g * np.sin(np.pi / 2 * x * x),
    fresnel_cosine=lambda g, out, x: g * np.cos(np.pi / 2 * x * x),
)
