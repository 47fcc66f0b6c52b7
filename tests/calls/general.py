"""Elementwise functions, reductions, shapes, indexing and products."""

import numpy as np

from .draw import ATTRIBUTES, among, either, given_any, in_whole_numbers, other_than, takes
from .draw import Draw as D

# Elementwise

takes(
    """invert logical_not isfinite isinf isnan signbit floor ceil trunc rint sign negative positive conjugate reciprocal
    modf deg2rad radians rad2deg degrees square sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos
    arctan sinh cosh tanh arcsinh arccosh arctanh absolute fabs""",
    "_x", "* dtype", _x=D.wide, unsupported=given_any("dtype"),
)  # fmt: skip
takes(
    """less less_equal equal greater greater_equal not_equal bitwise_and logical_and bitwise_or logical_or bitwise_xor
    logical_xor floor_divide add subtract multiply divide remainder fmod divmod float_power logaddexp logaddexp2
    arctan2 maximum minimum hypot copysign fmax fmin add.outer subtract.outer
    hypot.outer logaddexp.outer arctan2.outer less.outer less_equal.outer greater.outer greater_equal.outer
    equal.outer not_equal.outer heaviside
    multiply.outer divide.outer maximum.outer minimum.outer operator.add operator.sub operator.mul
    operator.truediv operator.floordiv operator.mod operator.lt operator.le operator.eq operator.ne
    operator.gt operator.ge operator.and_ operator.or_ operator.xor""",
    "_x _y", operands=2, _x=D.wide, _y=D.wide,
)  # fmt: skip


def exponent(draw):
    """No single 0.5 or 2. For those NumPy takes short cuts, in which `**` and `np.power` differ from each other."""
    drawn = draw.wide()
    return 3 if np.size(drawn) == 1 and np.ravel(drawn)[0] in (0.5, 2) else drawn


takes("power power.outer operator.pow", "_x _y", operands=2, _x=D.wide, _y=exponent)
takes("operator.neg operator.pos operator.abs operator.invert .conj .conjugate", "_a")
takes("ldexp", "_x _n", operands=2, _x=D.wide, _n=either(D.operand, among(1030, -1080, 20, np.array([100], "int8"))))
takes("where", "_condition _x _y", operands=3, _condition=either(D.where, D.operand), _x=D.operand, _y=D.operand)
takes(
    "select", "condlist choicelist", "default", operands=2, default=D.operand,
    condlist=lambda d: [d.alike() if d.rarely() else d.where() for _ in range(d.side + d.rarely())],
    choicelist=lambda d: [d.operand() for _ in range(d.side)],
)  # fmt: skip
BOUND = either(D.operand, D.operand, among(None, 1, 1.0, 300, -300))
takes("clip", "a a_min a_max", "out", operands=3, a=D.operand, a_min=BOUND, a_max=BOUND)
takes(".clip", "a min", "max out", min=either(D.operand, among(1, 1.0)), max=BOUND)
takes(
    "nan_to_num", "x", "copy nan posinf neginf",
    copy=D.flag, nan=D.number, posinf=either(D.number, D.out), neginf=D.number,
    unsupported=other_than("copy", True),
)  # fmt: skip
takes("real", "val", val=D.array)
takes("copy .copy ravel .ravel .flatten", "a", "order", unsupported=other_than("order", "C", "F", "f", None))
takes("astype", "_a _dtype", "* copy", _dtype=D.dtype, copy=D.flag)
takes(".astype", "a dtype", "order casting * copy", casting=among("safe", "same_kind", "unsafe", "no"), copy=D.flag)

# With no gradient

takes("argmax argmin .argmax .argmin nanargmax nanargmin", "a", "axis out * keepdims")
takes("argsort .argsort sort .sort", "a", "axis kind * stable", kind=among(None, "stable", "?"), stable=D.flag)
takes("argpartition .argpartition partition .partition", "a kth", "axis", kth=D.smalls)
takes("count_nonzero", "a", "axis * keepdims", axis=D.axes)
takes("round around .round", "a", "decimals out", decimals=D.small)
takes("fix isneginf isposinf iscomplexobj isrealobj", "x")
takes("any all .any .all", "a", "axis * out keepdims where", axis=D.axes)
takes(
    "searchsorted", "a v", "side sorter", operands=2,
    a=D.ascending, v=D.operand, side=among("left", "right"), sorter=lambda d: np.arange(d.side + 1),
)  # fmt: skip
takes(".searchsorted", "a v", "side", _a=D.ascending, v=D.operand, side=among("left", "right"))
takes("digitize", "x bins", "right", operands=2, x=D.operand, bins=either(D.ascending, D.vector), right=D.flag)
takes(
    "isclose allclose", "a b", "rtol atol equal_nan", operands=2,
    b=D.operand, rtol=among(0.5, np.array(0.1)), atol=among(0, 1, np.array(0.5)), equal_nan=D.flag,
)  # fmt: skip
takes(
    "isin", "element test_elements", "assume_unique invert", operands=2,
    element=D.operand, test_elements=D.unrelated, assume_unique=D.flag, invert=D.flag,
)  # fmt: skip
takes("array_equal", "a1 a2", "equal_nan", operands=2, a1=D.array, a2=D.alike, equal_nan=D.flag)
takes("nonzero .nonzero flatnonzero argwhere shape ndim .tolist " + " ".join(sorted(ATTRIBUTES)), "a")
takes("size", "a", "axis")
takes("result_type", "_a _b", operands=2, _b=either(D.number, D.array, among("float32", int)))
takes(".item", "a", "_index", _index=D.small)
takes("zeros_like ones_like", "a", "dtype order subok shape", subok=D.flag)
takes("empty_like", "_a", "dtype order subok shape", subok=D.flag)
takes("full_like", "a fill_value", "dtype order subok shape", fill_value=D.operand, subok=D.flag)

# Moving elements about

IN_MEMORY_ORDER = other_than("order", "C", "F", "f", None)
takes("reshape .reshape", "_a _shape", "* order", _shape=D.shape, unsupported=IN_MEMORY_ORDER)
takes("transpose", "a", "axes", axes=D.permutation)
takes(".transpose", "a", "_axes", _axes=D.permutation)
takes("broadcast_to", "array shape", "subok", array=either(D.array, D.operand), subok=D.flag)
takes("squeeze .squeeze", "a", "axis", axis=D.axes)
takes("expand_dims", "a axis", axis=D.axes)
takes("atleast_1d atleast_2d atleast_3d broadcast_arrays", "_a", "_b", operands=2, _b=D.operand)
takes("swapaxes", "a axis1 axis2")
takes(".swapaxes", "a _first _second", _first=D.axis, _second=D.axis)
takes("moveaxis", "a source destination", source=D.axes, destination=D.axes)
takes("rollaxis", "a axis", "start", start=D.axis)
takes("matrix_transpose", "_a")
takes("concatenate", "_arrays", "axis out * dtype", _arrays=D.arrays, unsupported=given_any("dtype"))
takes("stack", "arrays", "axis out * dtype", unsupported=given_any("dtype"))
takes("vstack hstack dstack column_stack", "tup", tup=D.arrays)
takes("append", "arr values", "axis", operands=2, arr=D.alike, values=D.alike)
takes("array_split split", "ary indices_or_sections", "axis", ary=D.array, indices_or_sections=D.smalls)
takes("vsplit hsplit dsplit", "ary indices_or_sections", ary=D.array, indices_or_sections=D.smalls)
takes("tile", "A reps", operands=2, A=D.array, reps=D.smalls)
takes("repeat .repeat", "a repeats", "axis", repeats=D.smalls)
takes("rot90", "m", "k axes")
takes("delete", "arr obj", "axis", operands=2, arr=D.array, obj=either(D.indices, D.smalls, among(slice(1, None))))
takes("flip", "m", "axis", axis=D.axes)
takes("flipud fliplr", "m")
takes("roll", "a shift", "axis", shift=D.smalls, axis=D.axes)
MODES = ["constant", "edge", "reflect", "symmetric", "wrap", "mean", "median", "maximum", "minimum", "linear_ramp", "?"]
takes(
    "pad", "array pad_width", "mode * constant_values stat_length end_values reflect_type",
    pad_width=either(D.smalls, among(1, (1, 2), ((1, 0), (0, 2)), 7)), mode=among(*MODES),
    constant_values=either(D.number, among((1, 2.5), ((1, 2), (3, 4)), (1, 2, 3))), reflect_type=among("even", "odd"),
    stat_length=among(None, 1, 2, (1, 9)), end_values=either(D.number, among((1, 2.5))),
    unsupported=lambda given: given["array"].dtype.kind != "f" or not given["array"].size,
)  # fmt: skip
takes("diagonal .diagonal", "a", "offset axis1 axis2")
takes("trace .trace", "a", "offset axis1 axis2 dtype out")
takes("diag", "v", "k", v=D.array)
takes("tril triu", "m", "k")
takes("take .take", "a indices", "axis out mode", mode=D.mode_of_take)
takes("take_along_axis", "arr indices axis", operands=2, arr=D.array)
INDEX = either(D.indices, D.where, D.small, among((), ..., None, slice(1, 3)))
takes("operator.getitem", "_a _index", _index=INDEX)

# Writing


def into_whole_numbers(given):
    """Which could not keep a gradient."""
    return next(iter(given.values())).dtype.kind != "f"


def writes(*names, **keywords):
    takes(*names, unsupported=into_whole_numbers, **keywords)


writes("fill_diagonal", "a val", "wrap", val=D.storable, wrap=D.flag)
writes(
    "add.at subtract.at",
    "_a _indices _b",
    _indices=either(D.where, lambda d: np.ravel(d.indices())),
    _b=either(D.number, D.operand),
)
writes(".fill", "a _value", _value=among(1, 2.5, -1, 300, True, np.array(0.5), np.array(3), np.arange(2)))
writes("operator.setitem", "_a _index _new", _index=INDEX, _new=D.storable)
writes(
    "operator.iadd operator.isub operator.imul operator.itruediv operator.ifloordiv operator.imod operator.iand",
    "_a _b", _a=lambda d: np.atleast_1d(d.array()), _b=D.fitting,
)  # fmt: skip

# Reductions

takes("sum prod nansum nanprod .sum .prod", "a", "axis dtype out keepdims initial where", axis=D.axes)
takes("mean nanmean .mean", "a", "axis dtype out keepdims * where", axis=D.axes, unsupported=in_whole_numbers)
takes("max amax min amin nanmax nanmin .max .min", "a", "axis out keepdims initial where", axis=D.axes)
takes("ptp", "a", "axis out keepdims", axis=D.axes)
takes("median nanmedian", "a", "axis out overwrite_input keepdims", axis=D.axes, overwrite_input=among(False))
takes(
    "var std nanvar nanstd .var .std",
    "a",
    "axis dtype out ddof keepdims * where",
    axis=D.axes,
    unsupported=in_whole_numbers,
)
takes(
    "add.reduce multiply.reduce maximum.reduce minimum.reduce logaddexp.reduce",
    "_a", "axis dtype * keepdims initial where", axis=D.axes,
)  # fmt: skip
takes("cumsum cumprod nancumsum nancumprod .cumsum .cumprod", "a", "axis dtype out")
takes(
    "add.accumulate multiply.accumulate logaddexp.accumulate maximum.accumulate minimum.accumulate", "_a", "axis dtype"
)
takes(
    "cumulative_sum cumulative_prod",
    "_a",
    "* axis dtype include_initial",
    include_initial=D.flag,
    axis=among(None, 0, -1, 1),
)


def is_unusual_quantile(given):
    """A tracked level is refused, and the rest when NaN is skipped."""
    is_odd = given.get("method", "linear") != "linear" or not given["a"].size or np.ndim(given["q"]) > 1
    return is_odd or type(given["q"]) is np.ndarray


for name, whole in [("quantile", 1), ("percentile", 100)]:
    LEVELS = [0, whole, whole / 2, whole * 0.3, whole * 0.9, -1, np.nan, [], [0, whole / 4], [[whole / 2], [whole]]]
    takes(
        f"{name} nan{name}", "a q", "axis out overwrite_input method keepdims", operands=2,
        q=among(*LEVELS, np.array([0.25, 1]), np.array(0.5, "float32")), axis=D.axes, overwrite_input=among(False),
        method=among("linear", "linear", "nearest", "midpoint", "weibull", "inverted_cdf"),
        unsupported=is_unusual_quantile,
    )  # fmt: skip
takes(
    "average", "a", "axis weights returned * keepdims",
    axis=D.axes, weights=either(D.alike, D.vector), returned=D.flag,
)  # fmt: skip
takes("diff", "a", "n axis prepend append", n=D.small, prepend=either(D.number, D.alike), append=D.operand)
takes("trapezoid", "y", "x dx axis", y=D.array, x=either(D.alike, D.vector), dx=D.operand)

# Products and linear algebra

takes("matmul linalg.matmul operator.matmul inner vdot matvec vecmat", "_x _y", operands=2, _x=D.factor, _y=D.factor)
takes("vecdot", "_x _y", operands=2, _x=D.array, _y=either(D.array, lambda d: np.asarray(d.operand())))
takes("dot outer", "a b", "out", operands=2, a=D.factor, b=D.factor)
takes(".dot", "a _b", _b=D.factor)
takes("kron", "a b", operands=2, a=D.factor, b=D.factor)
takes(
    "tensordot", "a b", "axes", operands=2, a=D.factor, b=D.factor,
    axes=among(0, 1, 1, 2, -1, (0, 0), (-1, 0), ([0, 1], [1, 0]), ([0], [0, 1]), (3, 0), ([0, 0], [0, 1]), 1.0),
)  # fmt: skip
TRIPLES = either(lambda d: d.filled((*d.lengths(d.one_of(0, 1)), 3)), lambda d: d.filled((3, 3)), D.factor)
takes(
    "cross", "a b", "axisa axisb axisc axis", operands=2, a=TRIPLES, b=TRIPLES,
    axisa=among(-1, 0, 2), axisb=among(-1, 0), axisc=among(-1, 0, 2), axis=among(None, None, 0, -1),
    unsupported=lambda given: 2 in (*np.shape(given["a"]), *np.shape(given["b"])),
)  # fmt: skip
SUBSCRIPTS = """i,i ij,jk ij,j->i ...i,...i->... ii,i i,j->ji ij,ij-> ,i ...,... i...,i->i ij,jk->iik i,j->k i1,i iij,j
    ...i,i-> Ba,aA ii ij ij->ji ii->i ...i->... i-> ij->... .i""".split()  # noqa: SIM905
takes(
    "einsum", "_subscripts _x", "_y * optimize", operands=3,
    _subscripts=among(*SUBSCRIPTS), _y=D.factor, optimize=among(False),
    _x=lambda d: d.factor() if d.side else d.filled((0, 0)),  # for `ii` of shape (0, 3) NumPy reads stray memory
)  # fmt: skip
takes("polyval", "p x", operands=2, p=either(D.vector, D.factor), x=D.operand)
takes(
    "linspace", "start stop", "num endpoint retstep dtype axis", operands=2,
    start=D.operand, stop=D.operand, num=D.small, endpoint=D.flag, retstep=D.flag,
)  # fmt: skip
takes(
    "interp", "x xp fp", "left right period", operands=3,
    x=D.operand, xp=D.ascending, fp=D.vector, left=D.number, right=D.number, period=among(None, None, 0, 2.2),
    unsupported=lambda given: given.get("period") and np.isinf(given["xp"]).any(),
)  # fmt: skip
takes(
    "convolve correlate", "a v", "mode", operands=2, a=D.vector, v=D.unrelated,
    mode=among("full", "same", "valid", "?", 1), unsupported=other_than("mode", "full", "same", "valid"),
)  # fmt: skip
