"""The functions that are made of others: grids, padding, groups, polynomials, quantiles, differences, masks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .table import UNARY, gappy, row, written

MASK = np.arange(12).reshape(3, 4) % 5 != 1

for shape in UNARY:
    row("np.sinc(3 * x - 1)", shape)
for source in """
    np.i0(3 * x - 1); np.union1d(x[0], [0.5, 0.6])
    np.polyfit(x[0], x[1], 2); np.polyfit(x[0], x[1:].T, 1, w=x[2]); abs(np.roots(x[0])).sum()
    np.stack(np.meshgrid(x[0], x[:, 1])); np.meshgrid(x, [1, 2], indexing='ij', sparse=True)[0]
    np.diagflat(x[:2, :2], 1); sliding_window_view(x, 2, axis=1); sliding_window_view(x, (2, 3))
    np.block([[x, x[:, :1]], [x[:1] ** 2, x[0, 0]]]); np.insert(x, 1, x[0] ** 2, 0); np.insert(x[0], [0, 4], 2)
    np.resize(x, (2, 7)); np.choose([0, 1, 1, 0], [x, x[0] ** 2]); np.compress([True, False, True], x, 0)
    np.extract(MASK, x); np.unstack(x, axis=1)[2]; np.unique(x)
    np.piecewise(x, [x.real < 0.5], [np.sin, lambda t: t**2]); np.apply_along_axis(lambda v: np.outer(v, v), 0, x)
    written(x, lambda a: np.put(a, [1, 7, 1], x[0, :2] ** 2)); written(x, lambda a: np.putmask(a, MASK, x[0] ** 2))
    written(x, lambda a: np.put_along_axis(a, np.array([[0], [3], [1]]), x[:, :1] ** 2, 1))
    written(x, lambda a: np.place(a, MASK, x[0] ** 2)); written(x, lambda a: np.copyto(a, x[0] ** 2, where=MASK))
    written(x, lambda a: np.subtract.at(a, [0, 0], x[1:] ** 2)); written(x, lambda a: np.log(x, out=a, where=MASK))
    np.pad(x, 1, 'mean'); np.pad(x, (1, 2), 'maximum', stat_length=2); np.pad(x, 1, 'minimum'); np.pad(x, 1, 'median')
    np.pad(x, (2, 1), 'linear_ramp', end_values=x[0, 0]); np.pad(x, 1, 'empty')[1:-1, 1:-1]
    np.pad(x[0], (7, 2), 'reflect', reflect_type='odd'); np.pad(x, ((4, 1), (0, 1)), 'symmetric', reflect_type='odd')
    np.sum(x, 1, where=MASK); x.prod(where=MASK[0], initial=2); np.max(x, 0, where=MASK, initial=0.5, keepdims=True)
    x.min(initial=0.2); np.mean(x, 0, where=MASK); x.var(1, where=MASK, ddof=1); np.std(x, where=MASK)
    np.var(x, 0, correction=1); np.nanstd(x, correction=1, where=MASK)
    np.nansum(gappy(x.T).T, where=MASK); np.logaddexp.reduce(x, where=MASK); np.add.reduce(x, initial=1)
    np.bincount([0, 2, 2, 0], x[0], 4); np.histogram([0.1, 0.5, 1, 2], 2, (0, 1), weights=x[0])[0]
    np.histogram([0, 1, 1, 3], [0, 1, 3], density=True, weights=x[0])[0]; np.add.reduceat(x, [0, 3, 1], 1)
    np.vander(x[0]); np.vander(x[0] - x[0, 0], 3, True); np.polyadd(x[0], x[1, :2]); np.polysub(x[0, :1], x[1])
    np.polymul(x[0], x[1, :2]); np.polyder(x[0], 2); np.polyint(x[0], 2, x[1, :2]); np.poly(x[0]); np.trim_zeros(x[0])
    np.nanmedian(gappy(x), 0); np.nanquantile(gappy(x), [0.3, 0.8], 1); np.nanpercentile(gappy(x), 40)
    np.quantile(x, 0.3, method='nearest'); np.percentile(x, [30, 60], 1, method='hazen'); np.partition(x, 1)
    np.partition(x, [2, 7], None); np.cov(x); np.cov(x[0], x[1], bias=True); np.cov(x, rowvar=False, ddof=2)
    np.cov(x[:2], fweights=[1, 2, 1, 3], aweights=abs(x[2])); np.corrcoef(x); np.corrcoef(x[0], x[1])
    np.correlate(x[0], x[1, :2]); np.correlate(x[0, :2], x[1], 'same'); np.correlate(x[0], x[1], 'full')
    np.logaddexp.accumulate(x, 1); np.maximum.accumulate(x, 1); np.minimum.accumulate(x.ravel()); np.nancumsum(gappy(x))
    np.nancumprod(gappy(x), 1); np.cumulative_sum(x, axis=1, include_initial=True); np.cumulative_prod(x[0])
    np.stack(np.gradient(x)); np.gradient(x, x[0, 0], axis=0, edge_order=2); np.gradient(x[0], np.cumsum(x[1]).real)
    np.gradient(x, np.cumsum(x[1]).real, axis=1, edge_order=2); np.ediff1d(x, x[0, 0], 1); np.unwrap(9 * x.real)
    np.logspace(x[0, 0], x[1], 3, base=x[2, 0]); np.geomspace(-x[0], -2, 3, axis=1); np.heaviside([0, 1, 0, -1], x)
    np.interp(3 * x[0], x[1], x[2], period=1.25); np.cross(x, x[::-1] ** 2, axis=0); np.cross(x[:, 0], x.T, axisc=0)
    np.einsum(x, [0, 1], x[0], [1], [0]); np.einsum(x, [30, ...], x, [2, ...]); np.matvec(x, x[0])
    np.vecmat(x[:, 0], x); np.hypot.outer(x[0], x[1]); np.logaddexp.outer(x[0], x[1]); np.arctan2.outer(x[0], x[1])
    """.strip().replace("\n    ", "; ").split("; "):  # fmt: skip
    name = source.removeprefix("np.").partition("(")[0]
    if not source.startswith("np.") or hasattr(np, name.partition(".")[0]):  # some came after NumPy 2.0
        row(source, (3, 4))
