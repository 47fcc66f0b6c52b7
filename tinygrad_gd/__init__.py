"""Automatic differentiation, gradient checking and gradient descent for plain NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import migration, stored  # noqa: F401 (they teach `pickle` about our objects)
from .engine.errors import BroadcastWarning, GradientError, GradientWarning
from .engine.mode import no_grad
from .engine.value import Value, constant
from .losses import binary_cross_entropy, cross_entropy, huber, mae, mse, rmse
from .ops.elementwise import relu, sigmoid
from .ops.primitive import primitive
from .ops.special import log_softmax, logsumexp, softmax, softplus
from .optimize import SGD, Adam, ConvergenceWarning, Result, RMSProp, fit, maximize, minimize
from .transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "Value", "constant", "no_grad", "primitive", "GradientError", "GradientWarning", "BroadcastWarning",
    "grad", "value_and_grad", "jacobian", "hessian", "vjp", "jvp", "hvp", "jit",
    "relu", "sigmoid", "softplus", "softmax", "log_softmax", "logsumexp",
    "mse", "rmse", "mae", "huber", "binary_cross_entropy", "cross_entropy",
    "minimize", "maximize", "fit", "Result", "ConvergenceWarning", "SGD", "Adam", "RMSProp",
    "numerical_diff", "tangent_line", "numerical_gradient", "gradcheck", "check_layer", "assert_gradients",
    "draw", "explain", "plot_tangent", "plot_results", "plot_paths", "plot_gradients", "plot_step_error",
]  # fmt: skip

if TYPE_CHECKING:
    from .check import assert_gradients, check_layer, gradcheck, numerical_diff, numerical_gradient, tangent_line
    from .compiler.jit import jit
    from .show import draw, explain, plot_gradients, plot_paths, plot_results, plot_step_error, plot_tangent
else:

    def __getattr__(name: str) -> Any:
        """Compiling, checking and showing load on first use, which keeps the start close to NumPy's own."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "jit":
            return import_module(".compiler.jit", __name__).jit
        check = import_module(".check", __name__)
        return getattr(check if name in check.__all__ else import_module(".show", __name__), name)

    def __dir__() -> list[str]:
        return __all__
