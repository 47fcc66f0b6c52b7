"""Elementwise functions, reductions, shapes, indexing and products."""

import numpy as np
import scipy.special as sp

import tinygrad_gd as tg

from .table import BINARY, UNARY, added, gappy, positive, row, stored, written

for name in """negative positive conjugate reciprocal square sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arctanh deg2rad rad2deg radians degrees copy real""".split():  # noqa: SIM905
    for shape in UNARY:
        row(f"np.{name}(x)", shape)
for (
    source
) in """np.arccosh(x + 1); abs(x - 0.5); np.fabs(x - 0.5); tg.relu(x - 0.5); tg.sigmoid(x); tg.softplus(x); -x; +x
    x**2; x**3; x**0; x**-1; x**0.5; 2**x; 2 - x; 2 / x; 3 * x + 1; (-x) ** 3.0; x % 0.3; 2 % x; np.modf(3 * x)[0]
    np.ldexp(x, 3); np.clip(x, 0.3, 0.6); np.clip(x, None, 0.5); np.clip(x, 0.5, None); np.nan_to_num(gappy(x), nan=2)
    np.astype(x * np.ones(1, x.dtype), x.dtype); x.astype(x.dtype); np.full_like(x, 2) * x; np.ones_like(x) + x
    np.zeros_like(x) + x; np.select([x < 0.3, x < 0.6], [x**2, -x], x**3)""".replace("\n", ";").split(";"):
    for shape in UNARY:
        row(source.strip(), shape)
for name in """add subtract multiply divide power float_power remainder fmod hypot arctan2 logaddexp logaddexp2 maximum
    minimum fmax fmin""".split():  # noqa: SIM905
    for shapes in BINARY:
        row(f"np.{name}(x, y)", *shapes)
for source in ["sp.xlogy(x, y)", "sp.xlog1py(x, y)", "np.where(x > y, x * y, y)", "np.copysign(x, y - 0.5) * y",
               "divmod(x, y)[1]", "np.clip(x, y / 2, y)", "np.add(*np.broadcast_arrays(x, y))"]:  # fmt: skip
    for shapes in BINARY:
        row(source, *shapes)

for name in ["sum", "mean", "prod", "max", "min", "amax", "amin", "var", "std", "median", "ptp", "average"]:
    for keywords in [
        "",
        "axis=0",
        "axis=-1, keepdims=True",
        "axis=(0, 2)",
        "axis=(-1, 0), keepdims=True",
        "keepdims=True",
    ]:
        row(f"np.{name}(x, {keywords})", (2, 3, 2))
for name in ["nansum", "nanmean", "nanprod", "nanmax", "nanmin", "nanvar", "nanstd"]:
    for keywords in ["", "axis=0", "axis=(0, -1), keepdims=True"]:
        row(f"np.{name}(gappy(x), {keywords})", (3, 2, 2))
for name in ["cumsum", "cumprod", "sort"]:
    for keywords in ["", "axis=0", "axis=-1", "axis=None"]:
        row(f"np.{name}(x, {keywords})", (3, 2, 2))
for name in ["add", "multiply", "maximum", "minimum", "logaddexp"]:
    row(f"np.{name}.reduce(x)", (3, 2))
for name in ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum"]:
    row(f"np.{name}.outer(x, y)", (3,), (2, 2))
for source in """x.sum(1); x.mean((0, 1)); x.prod(-1); x.max(); x.min(0); x.var(1, ddof=1); x.std(ddof=1); x.cumsum(1)
    x.cumprod(); np.sum(x, dtype=x.dtype); np.add.accumulate(x); np.multiply.accumulate(x); np.quantile(x, 0.3)
    np.percentile(x, [10, 50], axis=1); np.diff(x); np.diff(x, 2, axis=0); np.diff(x, prepend=x[0, 0], append=x[:, :1])
    np.trapezoid(x); np.trapezoid(x, dx=0.5, axis=0); np.trapezoid(x, x**2); np.trapezoid(x, x[:, 0], axis=0)
    np.average(x, 1, x[0]); np.average(x, weights=x**2); np.average(x, (1, 0), x.T); np.average(x, 0, x, True)[1]
    tg.softmax(x); tg.softmax(x, 0); tg.log_softmax(x); tg.logsumexp(x); tg.logsumexp(x, 1, keepdims=True)
    x.T; x.mT; x.transpose(1, 0); x.transpose(); x.reshape(2, -1); x.reshape((12,)); np.reshape(x, (2, 6), order='F')
    x.ravel(); x.flatten('F'); x.T.ravel(); x.swapaxes(0, -1); np.matrix_transpose(x); np.expand_dims(x, (0, -1))
    x[None, :, None].squeeze(0); np.squeeze(x[:1]); np.broadcast_to(x[:, :1], (2, 3, 4)); np.atleast_1d(x[0, 0])
    np.atleast_2d(x[0]); np.atleast_3d(x); np.split(x, 2, 1)[1]; np.split(x, [1, 2, 9])[2]; np.array_split(x, 2)[0]
    np.hsplit(x, 4)[2]; np.vsplit(x, 3)[1]; np.dsplit(x[None], 2)[1]; np.tile(x, 2); np.tile(x, (2, 1, 2))
    x.repeat(2); np.repeat(x, [1, 0, 3], axis=0); np.roll(x, 5); np.roll(x, -1, 1); np.roll(x, (1, 2), (0, 1))
    np.flip(x); np.flip(x, -1); np.flipud(x); np.fliplr(x); np.rot90(x); np.delete(x, 1, 0); np.pad(x, 1)
    np.pad(x, ((1, 0), (2, 1)), constant_values=(3, 4)); np.pad(x, 2, 'reflect'); np.pad(x, 1, constant_values=x[0, 0])
    np.diag(x); np.diag(x, -1); np.diag(x[0], 1); x.diagonal(2); x.trace(); np.trace(x, 1); np.tril(x); np.triu(x, 1)
    np.take(x, [0, 5, 5]); x.take([[0, 1], [1, -1]], axis=1); np.take(x, [14, -1], mode='wrap'); x.take(2, 0)
    np.take_along_axis(x, np.argsort(x, 0), 0); np.take_along_axis(x, np.array([[0, 0]] * 3), 1); x.clip(0.2, 0.7)
    x[1]; x[-1, 2]; x[1:]; x[::-1, ::2]; x[..., 1]; x[None, 1, :, None]; x[[0, 0, 2]]; x[[0, 2], [1, 1]]; x[x > 0.5]
    x[:, [True, False, True, True]]; x[np.array([[0], [2]]), 1:3]; x[np.int64(1)]; x[[]].sum() + x; x[()]; x[True]
    x[np.ix_([0, 0], [1, 3])]; x[1:, 0] * x[:-1, 1] + x[0, 0]; sum(x); np.array([x[0, 0], x[1, 1]]) * x[2, 2]
    stored(x, 1, 0); stored(x, (1, 2), x[0, 0] ** 2); stored(x, x > 0.5, 2.0); stored(x, [0, 0], x[1:] ** 2)
    stored(x, slice(1, None), x[0] ** 2); stored(x, (..., 0), x[None, :, 1]); added(x, 0, x[1] ** 2)
    written(x, lambda a: np.add.at(a, [0, 0], x[1:] ** 2)); written(x, lambda a: np.add.at(a, ([0, 2, 0], 1), x[0, 0]))
    written(x, lambda a: np.fill_diagonal(a, x[0, 1])); written(x, lambda a: np.multiply(a, x, out=a))
    x.astype(x.dtype, copy=False); np.sum(x, 0, out=None); stored(x, slice(0), 1.0)
    added(x, [0, 0], x[1:]); np.linspace(x[0], x[1, 0], 3); np.linspace(0, x[0, 0], 4, endpoint=False)
    np.linspace(x[0], x[1], 3, axis=1); np.linspace(x[0], 2, 3, retstep=True)[1]; np.cumsum(x, 1, x.dtype)
    np.quantile(x, [[0.1], [0.9]], 1, keepdims=True); np.mean(x, 0, x.dtype); np.full_like(x, x[0] ** 2)
    written(x, lambda a: np.fill_diagonal(a, x[0, :2] ** 2)); np.ldexp(x, np.int8([1, -2, 3, 0]))
    np.sort(x, 0, 'stable')
    np.einsum('ij->j', x); np.einsum('ji', x); np.einsum('ii', x[:, 1:]); np.einsum('ii->i', x[:, 1:])
    """.strip().replace("\n", ";").split(";"):  # fmt: skip
    row(source.strip(), (3, 4))
for source in [
    "np.moveaxis(x, 0, -1)",
    "np.moveaxis(x, (0, 1), (2, 0))",
    "np.transpose(x, (1, -1, 0))",
    "np.rollaxis(x, 2)",
    "x[[0, 1], :, [1, 1]]",
    "np.einsum('iji->j', x)",
    "np.einsum('...i->...', x)",
    "np.trace(x, 0, 0, 2)",
]:
    row(source, (2, 3, 2))
for source in """np.concatenate([x, y, x]); np.concatenate((x, y), -1); np.concatenate([x, y], None); np.stack([x, y])
    np.stack([x, y], -1); np.hstack([x, y]); np.vstack([x, y[0]]); np.dstack([x, y]); np.column_stack([x[:, 0], y])
    np.hstack([x[0, 0], y[0]]); np.append(x, y); np.stack([x[0, 0], y[1, 1]]); np.vdot(x, y); np.vecdot(x, y[0])
    np.outer(x, y); np.inner(x, y); np.kron(x, y[0]); np.cross(x, y); np.tensordot(x, y); np.tensordot(x, y, 0)
    np.tensordot(x, y, (0, 0)); np.tensordot(x, y.T, ([0, 1], [1, 0])); np.polyval(x[0], y); np.linalg.matmul(x, y.T)
    np.einsum('ij,kj', x, y); np.einsum('ij,ij->i', x, y); np.einsum('ij,kl->k', x, y); np.einsum('...j,...j', x, y[0])
    np.einsum('ij,ij->ij', x[:1], y); np.einsum('ij,kj,kl->il', x, y, x); np.einsum('i...,->...', x, y[0, 0])
    np.interp(4 * x - 1, np.cumsum(y[0]), y[1]); np.interp(4 * x - 1, np.cumsum(y[0]), y[1], left=-1, right=y[0, 0])
    tg.mse(x, y); tg.rmse(x, y); tg.mae(x, y); tg.huber(x, y, 0.2); tg.binary_cross_entropy(x, y)
    tg.cross_entropy(x, y); tg.cross_entropy(x * y, [2, 0])""".replace("\n", ";").split(";"):  # fmt: skip
    row(source.strip(), (2, 3), (2, 3))
for shapes in [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((2, 2, 3), (3,)), ((3,), (2, 3, 2)),
               ((2, 2, 3), (3, 2)), ((2, 1, 2, 3), (2, 3, 2))]:  # fmt: skip
    row("x @ y", *shapes)
    row("np.dot(x, y)", *shapes)
row("np.dot(x, y)", (), (2,))
row("np.nansum(np.dot(x, gappy(y)))", (), (3,))
row("np.matmul(x, y)", (2, 3), (3,))
for mode in ["full", "same", "valid"]:
    for shapes in [((5,), (2,)), ((3,), (6,)), ((3,), (3,))]:
        row(f"np.convolve(x, y, '{mode}')", *shapes)
WITHOUT_GRADIENT = """x < y; x <= y; x > y; x >= y; x == y; x != y; x // y
    np.sign(x - y); np.signbit(x - y); np.floor(3 * x)
    np.ceil(3 * x); np.trunc(3 * x); np.rint(3 * x); np.round(x, 1); np.around(x, 1); np.isfinite(x); np.isinf(x)
    np.isnan(x); np.isneginf(x); np.isposinf(x); np.logical_and(x, y); np.logical_or(x, y); np.logical_xor(x, y)
    np.logical_not(x); x.argmax(); np.argmin(x, 1); x.argsort(axis=0); np.argpartition(x, 1); np.nanargmax(x)
    np.nanargmin(x); x.any(); np.all(x, axis=0); np.count_nonzero(x); np.searchsorted([0.5], x); np.digitize(x, [0.5])
    np.isclose(x, y); np.isin(x, y); np.allclose(x, y); np.array_equal(x, x); np.nonzero(x); np.flatnonzero(x)
    np.argwhere(x); np.where(x); np.shape(x); np.ndim(x); np.size(x); np.iscomplexobj(x); np.isrealobj(x)
    (3 * x).astype(int); np.empty_like(x).shape; np.result_type(x, 1)
    np.fix(3 * x); np.array_equiv(x, y); np.lexsort(x); np.diag_indices_from(x[:, 1:]); np.tril_indices_from(x)
    np.triu_indices_from(x); np.less.outer(x, y); np.less_equal.outer(x, y); np.greater.outer(x, y)
    np.greater_equal.outer(x, y); np.equal.outer(x, y); np.not_equal.outer(x, y); np.histogram(x, [0, 0.5, 1])[0]
    np.linalg.slogdet(x @ y.T)[0]""".replace("\n", ";").split(";")  # fmt: skip
