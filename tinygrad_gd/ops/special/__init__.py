"""Stable activations, and the ufuncs of `scipy.special`. SciPy is imported only when one of those runs."""

from . import bessel, gamma, incomplete, logarithms, normal, series
from .activations import log_softmax, logsumexp, softmax, softplus

__all__ = [
    "bessel", "gamma", "incomplete", "logarithms", "normal", "series",
    "log_softmax", "logsumexp", "softmax", "softplus",
]  # fmt: skip
