"""`np.linalg`. Nearly all of it works on stacks of matrices, and on complex ones."""

from . import chains, cholesky, eigen, least_squares, norms, singular
from .systems import solution

__all__ = ["chains", "cholesky", "eigen", "least_squares", "norms", "singular", "solution"]
