"""`np.linalg`."""

import numpy as np

from .table import positive, row

for order in ["None", "2", "1", "3", "4", "np.inf", "-np.inf", "0", "-1"]:
    row(f"np.linalg.norm(x - 0.5, {order}) + x[0]", (4,))
    row(f"np.linalg.norm(x, {order}, axis=0, keepdims=True) + x[0]", (3, 2))
for order in ["None", "'fro'", "1", "-1", "np.inf", "-np.inf"]:
    row(f"np.linalg.norm(x, {order})", (3, 2))
    row(f"np.linalg.norm(x, {order}, axis=(2, 0))", (3, 2, 2))

for shape in [(1, 1), (3, 3), (2, 2, 2)]:
    for source in [
        "np.linalg.inv(positive(x) + x)",
        "np.linalg.det(x)",
        "np.linalg.eigh(x)[0]",
        "np.linalg.eigh(x).eigenvectors ** 2 * np.linalg.eigh(x)[0][..., None]",
        "np.linalg.slogdet(-positive(x) - x)[1]",
        "np.linalg.cholesky(positive(x) + x / 9)",
        "np.linalg.cholesky(positive(x), upper=True)",
    ]:
        row(source, shape)
for shapes in [((3, 3), (3,)), ((3, 3), (3, 2)), ((2, 2, 2), (2,)), ((2, 2), (3, 2, 1))]:
    row("np.linalg.solve(positive(x) + x, y)", *shapes)

FIRST_ORDER_ONLY = {}
"""Differentiating these twice raises `GradientError`."""
for order in [2, -2, "nuc"]:
    FIRST_ORDER_ONLY[f"norm {order}"] = lambda x, order=order: np.linalg.norm(x, order), ((3, 2),)
