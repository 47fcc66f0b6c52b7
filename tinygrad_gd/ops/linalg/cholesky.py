"""The Cholesky factor. Its rule goes by halves, so that nearly all the work is in matrix products (Murray, 2016)."""

import numpy as np

from ...engine.core import Array
from ..define import implements, operation
from .bases import adjoint, check_matrices, lower_half, lower_triangle
from .systems import BLOCK, MAY_BE_SINGULAR, inverse


class Small:
    """The transpose `upper` of a factor, small enough to invert."""

    def __init__(self, upper: Array) -> None:
        self.upper, self.inverse = upper, inverse(upper)

    def solve(self, b: Array) -> Array:
        """The x for which `upper @ x = b`."""
        return self.inverse @ b

    def pull(self, g: Array) -> Array:
        """From the gradient `g` at the factor, that at the matrix: Hermitian, with its diagonal counted twice."""
        inner = (self.upper @ lower_triangle(g)) * lower_half(g)
        return self.solve(adjoint(self.solve(inner + adjoint(inner))))


class Halved:
    """The same for a larger one, which is `[[first, corner], [0, last]]`."""

    def __init__(self, upper: Array) -> None:
        self.half = half = upper.shape[-1] // 2
        self.first, self.last = _triangle(upper[..., :half, :half]), _triangle(upper[..., half:, half:])
        self.corner = upper[..., :half, half:]

    def solve(self, b: Array) -> Array:
        below = self.last.solve(b[..., self.half :, :])
        above = self.first.solve(b[..., : self.half, :] - self.corner @ below)
        return np.concatenate([above, below], -2)

    def pull(self, g: Array) -> Array:
        """The factorisation finds the first block, then the corner, then the last. This goes the other way."""
        half = self.half
        by_last = self.last.pull(g[..., half:, half:])
        by_corner = self.first.solve(adjoint(g[..., half:, :half]) - self.corner @ by_last)
        by_first = self.first.pull(g[..., :half, :half] - by_corner @ adjoint(self.corner))
        above, below = np.concatenate([by_first, by_corner], -1), np.concatenate([adjoint(by_corner), by_last], -1)
        return np.concatenate([above, below], -2)


def _triangle(upper: Array) -> Small | Halved:
    return Small(upper) if upper.shape[-1] <= BLOCK else Halved(upper)


def _rule(g: Array, out: Array, a: Array) -> Array:
    return _triangle(out.mT).pull(g) * lower_half(out)  # NumPy reads the lower triangle alone


_cholesky = operation("cholesky", np.linalg.cholesky, _rule, reads="out", **MAY_BE_SINGULAR)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    check_matrices(a)
    return _cholesky(a.mT).mT if upper else _cholesky(np.tril(a))
