"""`np.linalg`."""

import numpy as np

from .complex_numbers import parts
from .table import positive, row


def rebuilt(left, values, right):
    """A function of all three factors that no sign or phase can change."""
    rank = values.shape[-1]
    return (left[..., :rank] * np.cos(values)[..., None, :]) @ right[..., :rank, :]


def projector(columns):
    return columns @ columns.conj().mT


for order in ["None", "2", "1", "3", "4", "np.inf", "-np.inf", "0", "-1"]:
    row(f"np.linalg.norm(x - 0.5, {order}) + x[0]", (4,))
    row(f"np.linalg.norm(x, {order}, axis=0, keepdims=True) + x[0]", (3, 2))
for order in ["None", "'fro'", "2", "-2", "'nuc'", "1", "-1", "np.inf", "-np.inf"]:
    row(f"np.linalg.norm(x, {order})", (3, 2))
    row(f"np.linalg.norm(x, {order}, axis=(2, 0))", (3, 2, 2))

for shape in [(1, 1), (3, 3), (2, 2, 2)]:
    for source in [
        "np.linalg.inv(positive(x) + x)",
        "np.linalg.det(x)",
        "np.linalg.eigh(x)[0]",
        "np.linalg.eigh(x).eigenvectors ** 2 * np.linalg.eigh(x)[0][..., None]",
        "abs(np.linalg.eigh(x, 'U').eigenvectors) ** 2 * np.linalg.eigh(x, 'U')[0][..., None, :]",
        "np.linalg.eigh(x, 'U').eigenvectors",
        "np.linalg.eigvalsh(x)",
        "np.linalg.eigvalsh(x, 'U')",
        "parts(np.linalg.eigvals(x))",
        "parts(np.linalg.eig(x).eigenvectors)",
        "parts(np.linalg.eigvals(x - 2 * x.mT))",
        "parts(np.linalg.eig(x - 2 * x.mT).eigenvectors)",
        "np.linalg.svd(x, compute_uv=False, hermitian=True)",
        "rebuilt(*np.linalg.svd(x, hermitian=True))",
        "np.linalg.pinv(positive(x) + x, hermitian=True)",
        "np.linalg.matrix_power(x, 5)",
        "np.linalg.matrix_power(x, 0) * x",
        "np.linalg.matrix_power(positive(x) + x, -2)",
        "np.linalg.cond(positive(x) + x, 1).real",
        "np.linalg.slogdet(-positive(x) - x)[1]",
        "np.linalg.slogdet(positive(x) + x)[0] * x[..., 0, 0]",
        "parts(np.linalg.slogdet(x + 1j * x.mT**2)[0])",
        "np.linalg.cholesky(positive(x) + x / 9)",
        "np.linalg.cholesky(positive(x), upper=True)",
    ]:
        row(source, shape)
for shapes in [((3, 3), (3,)), ((3, 3), (3, 2)), ((2, 2, 2), (2,)), ((2, 2), (3, 2, 1))]:
    row("np.linalg.solve(positive(x) + x, y)", *shapes)

for shape in [(1, 1), (3, 3), (4, 2), (2, 3), (2, 3, 2)]:
    for source in """np.linalg.svdvals(x); np.linalg.svd(x, compute_uv=False); rebuilt(*np.linalg.svd(x))
        np.linalg.svd(x, False).U; np.linalg.svd(x, False).Vh
        abs(np.linalg.svd(x, False).U) * np.linalg.svd(x).S[..., :1, None]
        abs(np.linalg.svd(x).Vh); np.linalg.qr(x).Q; np.linalg.qr(x).R; np.linalg.qr(x, 'r')
        np.matmul(*[factor**2 for factor in np.linalg.qr(x)]); np.linalg.pinv(x); np.linalg.pinv(x, 0.5)
        np.linalg.cond(x); np.linalg.cond(x, -2); np.linalg.matrix_norm(x)
        np.linalg.matrix_norm(x, ord=2, keepdims=True)
        np.linalg.vector_norm(x, ord=3); np.linalg.vector_norm(x, axis=(0, 1), keepdims=True); np.linalg.trace(x)
        np.linalg.diagonal(x); np.linalg.matrix_transpose(x)""".replace("\n", ";").split(";"):
        row(source.strip(), shape)
row("projector(np.linalg.svd(x).U[:, 2:])", (4, 2))
row("projector(np.linalg.qr(x, 'complete').Q[:, 2:])", (4, 2))
row("np.linalg.qr(x, 'complete').R", (4, 2))
row("np.linalg.pinv(x @ y, 1e-4)", (4, 2), (2, 3))
row("np.linalg.pinv(x.T @ y, rtol=None)", (1, 2), (1, 3))
row("np.linalg.eigvalsh(np.ones_like(x)) * x", (2, 2))
row("np.linalg.matrix_rank(x) * x", (2, 2))
for shapes in [((4, 2), (4,)), ((4, 2), (4, 3)), ((2, 3), (2,)), ((3, 3), (3, 1))]:
    row("np.linalg.lstsq(x, y)[0]", *shapes)
    row("np.linalg.lstsq(x, y, 0.5)[0]", *shapes)
    row("np.linalg.lstsq(x, y)[1].sum() + np.linalg.lstsq(x, y)[3] * y.sum()", *shapes)
for source in """np.linalg.multi_dot([x, y.T]); np.linalg.multi_dot([x[0], y.T, x, y.T]); np.linalg.outer(x[0], y[1])
    np.linalg.multi_dot([x[0], y.T, x, y[1]]); np.linalg.cross(x.T, y.T, axis=0); np.linalg.vecdot(x, y, axis=0)
    np.linalg.tensordot(x, y, axes=(0, 0))""".replace("\n", ";").split(";"):
    row(source.strip(), (2, 3), (2, 3))
row("np.linalg.tensorinv(positive(x).reshape(4, 2, 2), 1)", (4, 4))
row("np.linalg.tensorsolve(positive(x).reshape(2, 2, 4), y)", (4, 4), (2, 2))
row("np.linalg.tensorsolve(positive(x).reshape(4, 2, 2), y, (0,))", (4, 4), (2, 2))
