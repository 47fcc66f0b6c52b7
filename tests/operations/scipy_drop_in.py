"""`tinygrad_gd.scipy`. On plain arrays each of these is SciPy's own function."""

import numpy as np

from tinygrad_gd.scipy import linalg, special, stats

from .table import positive, row

for source in [
    "logsumexp(x)", "logsumexp(x, 1, b=y, keepdims=True)", "logsumexp(x, 0, y - 0.5, return_sign=True)[0]",
    "softmax(x * y)", "log_softmax(x * y, axis=0)", "polygamma(2, x * y)", "polygamma([0, 1, 3], x * y)",
    "multigammaln(x + y + 1, 3)", "factorial(x * y)", "comb(x + 1, y)",
    "spherical_jn([0, 1, 3], x + y)", "spherical_yn(1, x + y)", "spherical_in(2, x * y, derivative=True)",
    "spherical_kn([0, 1, 2], x + y)",
]:  # fmt: skip
    row(f"special.{source} * y[0]", (2, 3), (3,))
row("stats.ncx2.sf(x, 3, y)", (2,), ())

for source in [
    "cho_solve(linalg.cho_factor(positive(x) + x / 9), y)",
    "cho_solve((positive(x) + x, True), y)",
    "solve_triangular(positive(x) + x, y, lower=True)",
    "solve_triangular(positive(x) + x, y, 'T', unit_diagonal=True)",
    "solve(positive(x) + x, y, transposed=True)",
    "solve(positive(x) + x / 9, y, assume_a='pos')",
    "solve(positive(x) + x, y, lower=True, assume_a='sym')",
    "solve_banded((1, 1), x + np.float32([[0], [2], [0]]), y)",
    "solve_banded((2, 0), x + np.float32([[2], [0], [0]]), y)",
]:
    row(f"linalg.{source}", (3, 3), (3,))
row("linalg.solve_triangular(positive(x) + x, y)", (3, 3), (3, 2))
row("linalg.solve_banded((0, 1), x + np.float32([[0], [2]]), y)", (2, 3), (3, 2))
row("linalg.solve_sylvester(positive(x) + x, positive(y) + y, z)", (2, 2), (3, 3), (2, 3))
for source in ["solve_continuous_lyapunov(positive(x) + x, y)", "solve_discrete_lyapunov(x / 3, y)"]:
    row(f"linalg.{source}", (2, 2), (2, 2))
row("linalg.eigh(x, positive(y), subset_by_index=[1, 2])[1] ** 2", (3, 3), (3, 3))
for trans in (0, 1):
    row(f"linalg.lu_solve(linalg.lu_factor(x), y, {trans})", (3, 3), (3,))
row("linalg.block_diag(x, y)", (2, 3), (2,))
for source in ["svd(x, False)[0]", "svdvals(x)", "qr(x, mode='economic')[0]", "qr(x.T)[1]", "pinv(x)"]:
    row(f"linalg.{source}", (3, 2))
row("linalg.lstsq(x, y)[0] * linalg.lstsq(x, y)[1]", (3, 2), (3,))
row("linalg.toeplitz(x, y)", (3,), (2,))
for source in [
    "cholesky(positive(x) + x / 9)", "inv(positive(x) + x)", "det(x)", "norm(x)", "expm(x)", "sqrtm(positive(x) + x)",
    "eigh(x, lower=False)[1] ** 2", "eigvalsh(x)", "toeplitz(x[0])", "circulant(x[0])", "lu_factor(x)[0]",
    "logm(positive(x) + x / 9)", "eigvals(positive(x) + x / 9).real", "eig(positive(x) + x / 9)[1].real ** 2",
]:  # fmt: skip
    row(f"linalg.{source}", (3, 3))
row("linalg.expm(x)", (2, 2, 2))
row("abs(linalg.sqrtm(x + np.float32([[2, 0], [0, -3]])) + 1j)", (2, 2))
for source in [
    "expm(x + 1j * y)", "solve_triangular(positive(x) + 1j * y, y, 'C')", "solve_banded((1, 0), x + 1j, y)",
    "solve(positive(x) + 0.2j * np.triu(y, 1), y, assume_a='pos')", "toeplitz(x[0] + 1j * y[0])",
    "solve_sylvester(positive(x) + 1j * y, positive(y) + 1j * x, x)",
    "solve_continuous_lyapunov(positive(x) + 1j * y, y)",
    "solve_discrete_lyapunov((x + 1j * y) / 4, y)", "logm(positive(x) + 1j * y)", "lu_factor(x + 1j * y)[0]",
    "lu_solve(linalg.lu_factor(x + 1j * y), y, 2)", "eigh(x + 1j * np.tril(y, -1), positive(y))[1] ** 2",
    "eigh(x + 1j * np.triu(y, 1), lower=False)[1] ** 2",
]:  # fmt: skip
    row(f"(linalg.{source} * (1 + 2j)).real", (2, 2), (2, 2))
