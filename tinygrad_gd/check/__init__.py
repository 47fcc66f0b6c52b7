"""Numerical derivatives, and the gradient checker that is built on them."""

from .checker import assert_gradients, gradcheck
from .estimates import numerical_gradient, tangent_line
from .ladder import numerical_diff
from .layer import check_layer
from .report import Report

__all__ = [
    "Report",
    "assert_gradients",
    "check_layer",
    "gradcheck",
    "numerical_diff",
    "numerical_gradient",
    "tangent_line",
]
