"""Linear algebra, FFTs and sparse data: loss plus gradient with no compiling, beside PyTorch and autograd."""

import operator
import warnings
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse

from .contenders import CONTENDERS, Call
from .harness import duration, isolated, seconds_per_call, table
from .workloads import Workload

OURS, PEERS = "value_and_grad", ["PyTorch", "autograd"]


def _lower_solver(xp: Any) -> Callable[[Any, Any], Any]:
    """Each library's own solver for a lower triangle."""
    if xp.__name__ == "torch":
        return partial(xp.linalg.solve_triangular, upper=False)
    if xp is np:
        from tinygrad_gd.scipy.linalg import solve_triangular
    else:
        from autograd.scipy.linalg import solve_triangular
    return partial(solve_triangular, lower=True)


def _by_cholesky(xp: Any, K: Any, y: Any) -> Any:
    L = xp.linalg.cholesky(K)
    return xp.sum(_lower_solver(xp)(L, y) ** 2) / 2 + xp.sum(xp.log(xp.diag(L)))


def _by_solve(xp: Any, K: Any, y: Any) -> Any:
    return (xp.sum(y * xp.linalg.solve(K, y)) + xp.linalg.slogdet(K)[1]) / 2


def _by_two_solves(xp: Any, K: Any, y: Any) -> Any:
    """As textbooks write it with NumPy alone."""
    L = xp.linalg.cholesky(K)
    return xp.sum(y * xp.linalg.solve(L.T, xp.linalg.solve(L, y))) / 2 + xp.sum(xp.log(xp.diag(L)))


def gaussian_process(likelihood: Callable[..., Any], points: int) -> Workload:
    """The negative log-likelihood, by the logarithms of the height, the inverse squared length and the noise."""

    def loss(xp: Any, logs: Any, squared_distances: Any, identity: Any, y: Any) -> Any:
        height, sharpness, noise = xp.exp(logs)
        return likelihood(xp, height * xp.exp(-sharpness * squared_distances) + noise * identity, y)

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (points, 1))
    y = np.sin(x) + 0.1 * rng.normal(size=x.shape)
    return Workload(loss, (np.array([0.0, -1.0, -3.0]),), ((x - x.T) ** 2, np.eye(points), y))


def deconvolution(*shape: int) -> Workload:
    """Undoing a known blur of a signal or a picture, with a ridge penalty."""

    def loss(xp: Any, sharp: Any, transfer: Any, blurred: Any) -> Any:
        model = xp.fft.irfftn(xp.fft.rfftn(sharp) * transfer)
        return xp.sum((model - blurred) ** 2) + 0.01 * xp.sum(sharp**2)

    sharp, blur, blurred = np.random.default_rng(0).uniform(size=(3, *shape))
    return Workload(loss, (sharp,), (np.fft.rfftn(blur / blur.sum()), blurred))


def smooth_deconvolution(size: int) -> Workload:
    """The same by the complex transform, with a penalty on the steps."""

    def loss(xp: Any, sharp: Any, transfer: Any, blurred: Any) -> Any:
        model = xp.real(xp.fft.ifft(xp.fft.fft(sharp) * transfer))
        return xp.mean((model - blurred) ** 2) + 0.01 * xp.mean((sharp[1:] - sharp[:-1]) ** 2)

    sharp, blur, blurred = np.random.default_rng(0).uniform(size=(3, size))
    return Workload(loss, (sharp,), (np.fft.fft(blur / blur.sum()), blurred))


def lowest_mode(size: int) -> Workload:
    """The symmetric matrix whose spectrum and lowest mode are as wanted."""

    def loss(xp: Any, half: Any, wanted: Any) -> Any:
        values, vectors = xp.linalg.eigh(half + half.T)
        return xp.sum((values - wanted) ** 2) - xp.sum(vectors[:, 0] * wanted) ** 2

    return Workload(loss, (np.random.default_rng(0).normal(size=(size, size)),), (np.linspace(-5, 5, size),))


def inverse_eigenvalues(size: int) -> Workload:
    """The potential on a graph's nodes that gives it a wanted spectrum. autograd has `eigh` alone."""

    def loss(xp: Any, potential: Any, couplings: Any, wanted: Any) -> Any:
        matrix = couplings + xp.diag(potential)
        values = xp.linalg.eigh(matrix)[0] if "autograd" in xp.__name__ else xp.linalg.eigvalsh(matrix)
        return xp.sum((values - wanted) ** 2)

    rng = np.random.default_rng(0)
    half = rng.normal(size=(size, size))
    return Workload(loss, (rng.normal(size=size),), (half + half.T, np.linspace(-5, 5, size)))


def _sparse_product(xp: Any, A: Any, as_constant: bool) -> Callable[[Any], Any]:
    """`A @ w`, as each library takes it. autograd needs a rule of the user's."""
    if xp is np:
        import tinygrad_gd as tg

        return partial(operator.matmul, tg.constant(A) if as_constant else A)
    if xp.__name__ == "torch":
        return xp.sparse_csr_tensor(A.indptr, A.indices, A.data, A.shape, check_invariants=False).__matmul__
    from autograd.extend import defvjp, primitive

    times = primitive(lambda w: A @ w)
    defvjp(times, lambda out, w: lambda g: A.T @ g)
    return times


def sparse_logit(rows: int, columns: int, as_constant: bool = True, per_row: int = 10) -> Workload:
    rng, products = np.random.default_rng(0), {}
    places = np.repeat(np.arange(rows), per_row), rng.integers(columns, size=rows * per_row)
    A = scipy.sparse.csr_array((rng.normal(size=rows * per_row), places), (rows, columns))

    def loss(xp: Any, w: Any, y: Any) -> Any:
        if xp not in products:
            products[xp] = _sparse_product(xp, A, as_constant)
        return xp.mean(xp.log1p(xp.exp(-y * products[xp](w))))

    return Workload(loss, (np.full(columns, 0.1),), (rng.choice([-1.0, 1.0], rows),))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "Gaussian process by `cholesky`, 50 points": partial(gaussian_process, _by_cholesky, 50),
    "the same, 500 points": partial(gaussian_process, _by_cholesky, 500),
    "Gaussian process by `solve` and `slogdet`, 50 points": partial(gaussian_process, _by_solve, 50),
    "the same by `solve`, 500 points": partial(gaussian_process, _by_solve, 500),
    "FFT deconvolution, 1,024 samples": partial(deconvolution, 1024),
    "FFT deconvolution, 256×256": partial(deconvolution, 256, 256),
    "eigenvalues, 10×10": partial(inverse_eigenvalues, 10),
    "eigenvalues, 200×200": partial(inverse_eigenvalues, 200),
    "sparse logit, 1,000×200": partial(sparse_logit, 1000, 200),
    "sparse logit, 100,000×10,000": partial(sparse_logit, 100_000, 10_000),
    "Gaussian process by `cholesky` and two `solve`s, 150 points": partial(gaussian_process, _by_two_solves, 150),
    "deconvolution by the complex FFT, 8,192 samples": partial(smooth_deconvolution, 8192),
    "eigenvalues and a vector, 40×40": partial(lowest_mode, 40),
    "sparse logit, a plain matrix, 20,000×2,000": partial(sparse_logit, 20_000, 2000, as_constant=False),
}


def prepared(contender: str, name: str) -> Call:
    return CONTENDERS[contender](WORKLOADS[name]())


def _measure(contender: str, name: str) -> tuple[float, Any]:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    call = prepared(contender, name)
    value, (gradient,) = call()
    return seconds_per_call(call), np.append(np.asarray(gradient), float(value))


def main() -> None:
    rows, ratios = [], []
    for name in WORKLOADS:
        times, results = zip(*[isolated(_measure, each, name) for each in (OURS, *PEERS)], strict=True)
        for result in results[1:]:
            np.testing.assert_allclose(result, results[0], rtol=1e-7, atol=1e-9, err_msg=name)
        ratios.append(min(times[1:]) / times[0])
        rows.append([name, *map(duration, times), f"{ratios[-1]:.2f}×"])
    rows.append(["geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}×"])
    table("Linear algebra, FFTs and sparse data", ["Work", "Ours", *PEERS, "Faster peer over ours"], rows)
