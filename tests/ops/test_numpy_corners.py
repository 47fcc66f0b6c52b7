"""Calls on which a version of ours can easily part from NumPy. `v` makes each array a Value, or leaves it plain."""

import numpy as np
import pytest
import scipy.special

import tinygrad_gd as tg

NAMES = {"np": np, "sp": scipy.special, "nan": np.nan, "inf": np.inf}

SAME_RESULT = """
np.interp(v([0.5, 1, 1.5]), [0, 1, 1, 2], v([0.0, 1, 5, 6]))
np.interp(v([1.0, 0.5]), [0, 1, 2], [inf, inf, 1])
np.interp(v(0.5, "f"), v([0, 1], "f"), v([0, 1], "f"))
np.clip(v(nan), 1, 1)
np.clip(v([3, 1], "b"), 300, v([3.0]))
v([1.0, 3.0]).clip(2)
v([1, 3]).clip(min=2)
np.ldexp(v([1.0, 0.0]), np.int8([100, 100]))
np.ldexp(v([0.0, 2.0**-100]), 1030)
np.modf(v([inf, -1.0]))
np.copysign(-1.0, v([1], "f"))
np.fabs(v([-128], "b"))
np.deg2rad(v([90], "b"))
np.float_power(v([-inf]), 0.5)
sp.expit(v([1], "e"))
sp.log_expit(v([200], "B"))
np.nan_to_num(v([inf], "f"), True, 0.0, np.array(nan))
np.nan_to_num(v([1, 2]))
np.full_like(v([1.0]), -0.0, float, "C")
v([True]).conj()
v([1.5]).astype("f", "C")
np.add.outer(v([1], "f"), 2.0)
np.dot(v([1], "f"), 2.0)
np.dot(v(0.0), [nan, 1.0])
np.vstack([v([1], "e"), np.float16([2])])
np.tril(v([[True, True]]))
np.tile(A=v([1.0]), reps=2)
np.delete(v([1.0, 2.0]), v([0]))
np.take(v([1.0]), [])
np.trace(v([[100, 0], [0, 100]], "b"), dtype="b")
np.sum(v([1.0, 2.0]), dtype=bool)
np.sum(v([1.0, 2.0]), 0, None, None, True)
np.sum(v(1.0), axis=0)
np.cumsum(v([100, 100]), dtype="b")
np.mean(v([60000, 60000], "e"))
np.mean(v([1.5, 2.5]), dtype=int)
np.nanmax(v([1, 2], "b"))
np.nanvar(v([1.0, 2.0, nan]), ddof=5)
np.sort(v([nan, inf, 0.0, -0.0]), stable=True)
np.take(v([[]]).T, [5], axis=1)
np.median(v([]))
np.var(v([1, 2] * 40000, "e"))
np.concatenate([v([1], "f"), 2.0], axis=None)
np.quantile(v([0.0, 1.0, inf]), [0.5, 0.9])
np.quantile(v([1.0]), [])
np.average(v([1, 2], "B"), weights=v([1, 3], "f"), returned=True)
np.logaddexp.reduce(v([]))
np.linalg.norm(v([3e200, 4e200]))
np.linalg.norm(v([]), -2)
np.std(v([1e-200, -1e-200]))
np.linspace(v(nan), 0.0, 2)
np.digitize(x=v([0.5]), bins=v([0.0, 1.0]))
np.isin(element=v([1.0]), test_elements=v([1.0]))
np.isclose(a=v(1.0), b=v(1.1), atol=v(0.5))
""".strip().splitlines()

SAME_EXCEPTION = """
np.cumsum(v([1.0]), axis=1)
np.sort(v(1.0))
np.sum(v([[1.0]]), axis=(True,))
np.transpose(v([[1.0]]), (True, False))
np.clip(v([1.0]), 2)
np.sort(v([1.0]), kind="?")
np.add.accumulate(v([[1.0]]), axis=None)
np.sum(v([1.0]), axis=[0])
np.nanmean(v([1.0]), dtype=int)
np.average(v([1.0, 2.0]), weights=[1, -1])
np.average(v([1.0, 2.0]), weights=[1])
np.vecdot(v([1.0, 2.0]), v([1.0]))
np.einsum("i...->i", v([[1.0]]))
np.linalg.cholesky(v([1.0]))
v([1.0]).reshape(1.0)
v([1.0]).reshape(True)
v([1.0]).reshape()
v([1.0, 2.0]).fill([1, 2])
np.vsplit(v([1.0]), 1)
np.ldexp(v(1.0), 2.0)
np.select([v([1.0])], [1.0])
np.full_like(v([1.0]), [1, 2])
np.fill_diagonal(v([1.0]), 0)
np.take(v([1.0]), 0, mode="?")
np.take_along_axis(v([1.0]), np.array([True]), 0)
""".strip().splitlines()


def as_a_value(data, dtype=None):
    array = np.array(data, dtype)
    return tg.Value(array).astype(array.dtype) if array.dtype.kind == "f" else tg.constant(array)


def run(source, v):
    return eval(source, {**NAMES, "v": v})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", SAME_RESULT)
def test_same_result(source):
    results = [run(source, v) for v in (as_a_value, np.array)]
    for got, want in zip(*[each if type(each) is tuple else [each] for each in results], strict=True):
        got = got.data if isinstance(got, tg.Value) else got
        np.testing.assert_array_equal(got, want, strict=True)
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0))


@pytest.mark.parametrize("source", SAME_EXCEPTION)
def test_same_exception(source):
    with pytest.raises((TypeError, ValueError, IndexError, ZeroDivisionError)) as theirs:
        run(source, np.array)
    with pytest.raises(theirs.type) as ours:
        run(source, as_a_value)
    assert ours.type is not tg.GradientError


def test_at_a_repeated_knot_the_last_height_gets_the_gradient():
    gradient = tg.grad(lambda heights: np.interp(1.0, [0, 1, 1, 2], heights))(np.array([0.0, 1, 5, 6]))
    assert gradient.tolist() == [0, 0, 1, 0]


def test_knots_out_of_order_are_refused_or_left_to_numpy():
    knots, heights = [2.0, 0.0, 1.0], [1.0, 2.0, 3.0]
    assert np.interp(tg.constant(0.5), knots, heights) == np.interp(0.5, knots, heights)
    with pytest.raises(tg.GradientError, match="increasing"):
        np.interp(tg.Value(0.5), knots, heights)


def test_a_float16_mean_of_many_has_a_gradient():
    gradient = tg.grad(lambda x: x.astype(np.float16).mean())(np.ones(70_000))
    np.testing.assert_allclose(gradient, 1 / 70_000, rtol=1e-2)


def test_integer_constants_can_be_written_to():
    single, small = tg.constant(1), tg.constant(np.int8([1]))
    single.fill(2)
    small += tg.constant([2])
    assert (single.item(), small.item(), small.dtype) == (2, 3, np.int8)


def test_a_running_logaddexp_may_start_from_an_unused_log_of_zero():
    def total(p):
        return np.logaddexp.accumulate(np.concatenate([[-np.inf], p]))[1:].sum()

    assert np.allclose(tg.hessian(total)(np.zeros(2)), [[0.25, -0.25], [-0.25, 0.25]])
