"""Products with SciPy's sparse matrices."""

import numpy as np
import scipy.sparse

from .table import row

DENSE = np.array([[0, 2, 0], [0, 0, 0], [1, -1, 0], [3, 0, -3]], np.float32)  # signs that cancel, and an empty row
A, M = scipy.sparse.csr_array(DENSE), scipy.sparse.coo_matrix(DENSE)

for source in ["A @ x", "x.T @ A.T", "M * x", "M.dot(x)"]:
    row(f"({source}) ** 2", (3,))
    row(f"({source}) ** 2", (3, 2))
row("(x - A) ** 2", (4, 3))
