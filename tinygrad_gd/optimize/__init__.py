"""Finding minima: `minimize` and `fit`, and optimizers for loops written by hand."""

from .api import fit, maximize, minimize
from .optimizers import SGD, Adam, RMSProp
from .result import ConvergenceWarning, Result

__all__ = ["SGD", "Adam", "ConvergenceWarning", "RMSProp", "Result", "fit", "maximize", "minimize"]
