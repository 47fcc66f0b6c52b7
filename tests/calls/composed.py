"""The functions that are made of others: grids, groups, polynomials, differences and covariances."""

import numpy as np

from .draw import Draw as D
from .draw import among, either, in_whole_numbers, takes
from .general import writes

takes("sinc", "x", x=D.operand)
takes(
    "meshgrid", "_x", "_y * sparse indexing", operands=2,
    _x=D.vector, _y=D.operand, sparse=D.flag, indexing=among("xy", "ij", "?"),
)  # fmt: skip
takes("lib.stride_tricks.sliding_window_view", "x window_shape", "axis", window_shape=D.smalls, axis=D.axes)
takes("block", "arrays", arrays=lambda d: [d.array(), d.one_of(d.alike(), 1.0)])
takes(
    "insert", "arr obj values", "axis", operands=3, arr=D.array, obj=D.smalls, values=D.storable,
    unsupported=lambda given: given["arr"].dtype.kind != "f",
)  # fmt: skip
takes("resize", "a new_shape", new_shape=among(0, 5, (2, 3), [1, 7], (), -1))
takes(
    "choose", "a choices", "* mode", operands=2,
    a=among(0, [1, 0], np.array([[0], [1]])), choices=lambda d: [d.array(), d.operand()], mode=among("raise", "clip"),
)  # fmt: skip
takes("compress", "condition a", "axis out", operands=2, condition=either(D.vector, among([True], [])))
takes("extract", "condition arr", operands=2, condition=either(D.where, D.alike), arr=D.array)
takes("diagflat", "v", "k", v=D.array)
takes("unstack", "_a", "* axis")
takes("i0", "x", x=lambda d: d.filled(d.main_shape, floats=[0, 0.5, -2.5]))
takes("union1d", "ar1 ar2", operands=2, ar1=D.array, ar2=D.alike)
takes("unique", "ar", ar=D.array)
takes("array_equiv", "a1 a2", operands=2, a1=D.array, a2=D.operand)
takes("lexsort", "_a", "axis")
takes("diag_indices_from tril_indices_from triu_indices_from", "_a")
takes(
    "piecewise", "x condlist funclist", condlist=lambda d: [d.where() for _ in range(d.one_of(1, 2))],
    funclist=among([abs, 1], [2, np.square, abs], [abs]),
)  # fmt: skip
takes("apply_along_axis", "func1d axis arr", operands=3, arr=D.array, func1d=among(np.sum, np.argsort, np.diag, abs))

writes("put .put", "a _ind _v", "mode", _ind=D.smalls, _v=D.storable, mode=D.mode_of_take)
writes(
    "put_along_axis", "arr indices values axis",
    arr=D.array, values=D.storable, indices=lambda d: np.zeros(d.main_shape, int),
)  # fmt: skip
SAME_KIND = lambda d: d.filled(d.one_of((), (2,), d.main_shape), d.main_dtype)
writes("putmask place", "_a _mask _values", _mask=D.where, _values=SAME_KIND)
writes("copyto", "dst src", "casting where", dst=D.array, src=D.storable, casting=among("same_kind", "unsafe", "safe"))

GROUPS = lambda d: d.or_python(np.array(d.random.choices([0, 1, 3, -1 if d.rarely() else 1], k=d.side + 1)))
takes("bincount", "_x", "weights minlength", operands=2, _x=GROUPS, weights=D.vector, minlength=among(0, 6, -1))
takes(
    "histogram", "a", "bins range density weights", bins=among(3, [0, 1, 3], [-1, 0.5]), range=among(None, (0, 2)),
    density=D.flag, weights=lambda d: d.filled(d.main_shape, "float64", [0.5, 1, 3]),
    unsupported=lambda given: given.get("range") is None and not np.ndim(given.get("bins")),
)  # fmt: skip
takes("add.reduceat", "_a _indices", "axis dtype", _indices=among([0], [0, 1], [1, 0, 2], np.array([0, 0]), [-1]))

takes("vander", "x", "N increasing", x=D.vector, N=among(None, 0, 1, 3, -1), increasing=D.flag)
POLYNOMIAL = lambda d: d.or_python(d.filled((d.one_of(1, 2, 4),)))
takes("polyadd polysub", "a1 a2", operands=2, a1=POLYNOMIAL, a2=POLYNOMIAL)
takes(
    "polymul", "a1 a2", operands=2, a1=POLYNOMIAL, a2=POLYNOMIAL,
    unsupported=lambda given: 0 in (given["a1"][0], given["a2"][0]),
)  # fmt: skip
takes(
    "trim_zeros", "filt", "trim", filt=POLYNOMIAL, trim=among("f", "b", "fb"),
    unsupported=lambda given: np.ndim(given["filt"]) != 1 or not np.all(given["filt"]),
)  # fmt: skip
takes("polyder", "p", "m", p=POLYNOMIAL, m=D.small)
takes("polyint", "p", "m k", p=POLYNOMIAL, m=D.small, k=either(D.number, POLYNOMIAL))
takes(
    "polyfit", "x y deg", "* w", operands=2, x=lambda d: d.or_python(np.array([0.5, 1, -2, 3])), deg=among(0, 1, 2, -1),
    y=lambda d: d.filled(d.one_of((4,), (4, 2), (3,)), "float64", [1, -2.5, 7]), w=among(None, [1, 2, 3, 1], [1]),
)  # fmt: skip
takes("roots", "p", p=among(*map(np.array, [[2, -1], [1.0, -3, 1], [1.0, 1, 3], [0.5, 4, 1, -2]])))
takes("poly", "seq_of_zeros", seq_of_zeros=POLYNOMIAL)

takes("ediff1d", "ary", "to_end to_begin", ary=D.array, to_end=D.operand, to_begin=D.number)
takes("unwrap", "p", "discont axis * period", p=D.array, discont=among(None, 2), period=among(2, 1.5))
SPACING = either(among(0.5, 2, np.array(0.25)), lambda d: np.cumsum(np.arange(1.0, 1 + sum(d.main_shape[:1]))))
takes(
    "gradient", "_f", "_spacing * axis edge_order", operands=2, _f=D.array, _spacing=SPACING,
    axis=either(among(0), D.axes), edge_order=among(1, 2, 2, 3), unsupported=lambda given: given["_f"].dtype == bool,
)  # fmt: skip
ENDS = {"operands": 2, "start": D.operand, "stop": D.operand, "num": D.small, "endpoint": D.flag}
ENDS["dtype"] = among(None, float)
takes("logspace", "start stop", "num endpoint base dtype axis", base=among(2, 0.5, np.array(3.0)), **ENDS)
BELOW_ZERO = lambda d: d.filled(d.main_shape[d.one_of(0, 1, 3) :], "float64", [-0.1, -1, -30])
takes("geomspace", "start stop", "num endpoint dtype axis", **ENDS | {"start": BELOW_ZERO, "stop": BELOW_ZERO})


def is_degenerate(given):
    tables = [np.asarray(given[name]) for name in ("m", "x", "y") if given.get(name) is not None]
    return in_whole_numbers(given) or any(not table.size or table.shape[:1] == (1,) for table in tables)


WEIGHTS = lambda d: d.filled([max([1, *d.main_shape[-1:]])], "float64", [1, 2, 3, 3, 5, 0.5])
takes(
    "cov", "m", "y rowvar bias ddof fweights aweights", operands=2, y=D.alike, rowvar=D.flag, bias=D.flag,
    ddof=among(None, 0, 1, 0.5), fweights=WEIGHTS, aweights=WEIGHTS, unsupported=is_degenerate,
)  # fmt: skip
takes("corrcoef", "x", "y rowvar", operands=2, y=D.alike, rowvar=D.flag, unsupported=is_degenerate)
