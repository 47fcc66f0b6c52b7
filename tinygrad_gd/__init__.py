"""Automatic differentiation, gradient checking and gradient descent for plain NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import ops as ops
from .engine.errors import BroadcastWarning, GradientError, GradientWarning
from .engine.mode import no_grad
from .engine.value import Value, constant
from .losses import binary_cross_entropy, cross_entropy, huber, mae, mse, rmse
from .ops.define import primitive
from .ops.elementwise import relu, sigmoid
from .ops.special import log_softmax, logsumexp, softmax, softplus
from .transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp

_LAYERS = {
    "check": "numerical_diff tangent_line numerical_gradient gradcheck assert_gradients",
    "optimize": "minimize maximize fit Result ConvergenceWarning SGD Adam RMSProp",
    "compiler": "jit",
    "show": "draw explain plot_tangent plot_results plot_step_error",
}


def __getattr__(name):
    for layer, names in _LAYERS.items():
        if name in names.split():
            return getattr(import_module(f".{layer}", __name__), name)
    raise AttributeError(name)
