"""Making and filling arrays."""

import numpy as np

import tinygrad_gd.numpy as tnp

from .table import row


def recursion(x):
    out = np.ones(20, x.dtype, like=x)
    for k in range(2, 20):
        out[k] = x[0, 0] * out[k - 1] + x[1, k % 4] * out[max(k - 3, 0) : k].mean()
    return out


def by_rows(x):
    out = np.zeros((18, 2), x.dtype, like=x)
    for k in range(1, 7):
        out[k] = x[0, :2] * out[k - 1] + x[1, 2:]
        out[k][1] += x[2, 0]
    return out


for source in """recursion(x); by_rows(x); np.array([x[0], x[1] ** 2], like=x); np.array(x, ndmin=3, like=x)
    np.asarray([[x[0, 0], 1], [2, x[1, 1]]], x.dtype, like=x); np.asanyarray(x, like=x); np.full((2, 4), x[0], like=x)
    np.ascontiguousarray(x[0, 0], like=x); np.asfortranarray(x, like=x); np.eye(4, like=x) * x[0]
    np.identity(4, like=x) * x[0]; np.empty((0, 1), like=x).sum() + x; tnp.r_[0, x[0], x[1, 1], 1:3]
    tnp.c_[x, x[:, 0] ** 2]; tnp.r_['0,2', x[0], x[1]]; tnp.r_[x[0, 0] : 2 : 3j]; tnp.mean([x[0, 0], x[1, 1] ** 2])
    """.strip().replace("\n", ";").split(";"):  # fmt: skip
    row(source.strip(), (3, 4))
