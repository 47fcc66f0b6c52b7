"""Seeing what happens: drawings and explanations of the backward pass, and plots."""

from .drawing import draw
from .explanation import explain
from .layers import plot_gradients
from .paths import plot_paths
from .plots import plot_results, plot_step_error, plot_tangent

__all__ = ["draw", "explain", "plot_gradients", "plot_paths", "plot_results", "plot_step_error", "plot_tangent"]
