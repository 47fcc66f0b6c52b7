"""A Value that meets another library's array gives what the plain call gives, or is refused by name."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from operations.table import ROWS, inputs

import tinygrad_gd as tg
from tinygrad_gd.engine.labelled import labels_of
from tinygrad_gd.engine.value import as_value

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::FutureWarning")

POINT, x = np.array([1.3, 0.7]), np.arange(1.0, 5)
shuffled, gappy = pd.Series([1.0, 2, 4, 7], [3, 1, 0, 2]), pd.Series([1.0, np.nan, 4, 7])
dated = pd.Series([1.0, 2, 4, 7], pd.date_range("2020", periods=4))
nested = pd.Series(x, pd.MultiIndex.from_product([["a", "b"], [1, 2]]))
frame = pd.DataFrame({"a": [1.0, 3, 5], "b": [2.0, 4, 9]}, [5, 6, 7])
masked, matrix = np.ma.masked_invalid([2, 4, np.nan, 8]), np.array([[1.0, 2], [0, 1]]).view(np.matrix)
sparse = scipy.sparse.csr_matrix(matrix)


def assigned(p):
    column = p[0] * shuffled
    column[0] = p[1] ** 2
    column.iloc[0] = p[0] * p[1]
    column[column > 2.5] *= 2
    column += shuffled
    return (column * x).std()


def assert_as_plain(f):
    value, gradient = tg.value_and_grad(f)(POINT)
    slopes = [(float(f(POINT + h)) - float(f(POINT - h))) / 2e-6 for h in 1e-6 * np.eye(2)]
    assert value == pytest.approx(float(f(POINT)), rel=1e-12)
    assert gradient == pytest.approx(slopes, rel=1e-6, abs=1e-7)


def function_of(source, **names):
    """In `source`, a and b are the two parameters, and p is both."""
    return eval(f"lambda p: (lambda a, b: {source})(*p)", globals() | names)


@pytest.mark.parametrize(
    "source",
    """(a * shuffled).std(); np.std(a * shuffled); np.var(shuffled * a, ddof=1); np.exp(a * shuffled).var()
    (a * shuffled)[0]; (a / shuffled)[[0, 1]].sum(); (a * shuffled)[1:].sum(); (shuffled**a).iloc[0]
    (a * shuffled).loc[1:0].sum(); (a * dated)['2020-01-02':].sum(); (a * nested)['a', 2]; (0 in a * shuffled) * b
    np.sum(a * gappy); np.mean((a * gappy - 1) ** 2); (a * gappy).cumsum().sum(); (a * gappy).max(); (a * gappy).std()
    (a * gappy).argmax() * b; (a * dated - dated.shift()).std(); (a * pd.Series([1, None], dtype='Int64')).sum()
    (frame * p).mean()['b']; (frame * p).sum(axis=1)[6]; np.mean(frame * p); (frame * p).b.std(); (frame * p).T[5].sum()
    (frame * p).iloc[1, 0]; (frame * p).loc[6, 'a']; (frame * p)[frame.a > 1].sum().sum(); (frame * p).to_numpy().std()
    (frame * p - frame.mean()).abs().max().sum(); ((frame * p) @ frame.T)[5].std(); (p @ frame.T)[7]
    sum(map(len, frame * p)) * b; (a * shuffled > 2.5)[0] * b; np.clip(a * x, shuffled, 9).std()
    (a * shuffled).clip(upper=gappy[0] + 2).std(); np.where(shuffled > 2, a * shuffled, 0).std()
    np.dot(a * shuffled, dated); scipy.special.expit(a * shuffled)[0]; tg.sigmoid(a * shuffled)[0]; assigned(p)
    p[(shuffled > 2) * 1].std(); np.sum(a * np.ma.array(x))""".replace("\n", ";").split(";"),
)
def test_what_pandas_means(source):
    assert_as_plain(function_of(source))


@pytest.mark.parametrize(
    "source, words",
    [
        ("(a * dated[1:] - dated[:-1]).sum()", "different labels.*2020-01-02"),
        ("tg.mse(a * dated[1:], dated[:-1])", "different labels"),
        ("(a * shuffled + shuffled.sort_index()).sum()", "different orders"),
        ("(frame * p - frame.a).sum()", "different labels"),
        ("(a * dated).rolling(2).mean().sum()", "`.rolling`.*to_numpy"),
        ("np.flip(a * shuffled)[0]", "np.flip"),
        ("(frame * p)[frame > 3].sum().sum()", "NaN"),
        ("np.sum(masked - a * x)", "masked array"),
        ("np.sum(masked * a)", "masked array"),
        ("np.sum(a * x - masked)", "mask"),
        ("np.sum(matrix * p[:, None])", "numpy.matrix.*`@`"),
        ("np.sum(p * matrix)", "numpy.matrix"),
        ("np.sum(np.concatenate([matrix, p[None]]))", "numpy.matrix"),
        ("(a * sparse).sum()", "csr_matrix.*toarray"),
        ("np.sum(p * x[:2].view(type('Metres', (np.ndarray,), {})))", "Metres"),
        ("tg.grad(np.sum)(matrix)", "numpy.matrix"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(source, words):
    with pytest.raises(tg.GradientError, match=words):
        tg.grad(function_of(source))(POINT)


def labelled(array):
    """With labels that run backwards, so that a label is never a position."""
    axes = [np.arange(length)[::-1] for length in array.shape]
    return {1: pd.Series, 2: pd.DataFrame}.get(array.ndim, lambda array, *axes: array)(array, *axes)


def means_something_to_pandas(name):
    function, shapes = ROWS[name]
    with warnings.catch_warnings(action="error"), contextlib.suppress(Exception):
        function(*map(labelled, inputs(shapes)))
        return len(shapes[0]) in (1, 2)


@pytest.mark.parametrize("name", list(filter(means_something_to_pandas, ROWS)))
def test_each_operation_on_pandas_objects(name):
    if "spherical" in name and isinstance(scipy.special.spherical_jn(0, pd.Series([1.0])), pd.Series):
        pytest.xfail("an old SciPy keeps the labels here; we follow the new one, which drops them")
    function, shapes = ROWS[name]
    given = [labelled(array) for array in inputs(shapes)]
    want = function(*given)
    try:
        got = function(*map(tg.Value, given))
    except tg.GradientError as refusal:
        assert "pandas" in str(refusal) or "to_numpy" in str(refusal)
        return
    np.testing.assert_allclose(as_value(got).data, np.asarray(want, float), rtol=1e-12)
    axes = [[list(axis) for axis in getattr(labels_of(each), "axes", ())] for each in (got, want)]
    assert axes[0] == axes[1]


@pytest.mark.parametrize("function", [np.argmax, np.argmin, np.argsort])
def test_positions_in_a_table_and_a_column(function):
    for data in (frame, dated):
        np.testing.assert_array_equal(function(tg.Value(data)), function(data))


def test_a_key_that_means_nothing_to_pandas_goes_by_position():
    table, column = tg.constant(frame), tg.constant(dated)
    assert (list(table[:, 1].data), column[0], column[:, None].shape) == ([2, 4, 9], 1, (4, 1))
    with pytest.raises(KeyError):
        table["a"][0]


def test_a_constant_leaves_the_rest_to_pandas_and_a_series_can_be_the_point():
    assert tg.constant(dated).rolling(2).mean().iloc[1] == 1.5
    assert list(tg.grad(lambda p: p.b * p.std())(pd.Series({"a": 1.0, "b": 3.0}))) == pytest.approx(
        [-3 / 2**0.5, 2**0.5 + 3 / 2**0.5]
    )


@pytest.mark.parametrize(
    "source",
    ["np.sum((a * t - 1) ** 2)", "((t * a - u) ** 2).mean()", "(a * t.where(t > 1)).mean()", "tg.mse(a * t, t)"],
)
def test_xarray_keeps_its_dimensions(source):
    xarray = pytest.importorskip("xarray")
    t, u = xarray.DataArray([1.0, 2, 3], dims="t"), xarray.DataArray([1.0, 5, 3], dims="u")
    assert_as_plain(function_of(source, t=t, u=u))
    with pytest.raises(tg.GradientError, match="dimensions"):
        tg.mse(t, u)


def test_a_polars_column():
    polars = pytest.importorskip("polars")
    assert_as_plain(function_of("(a * column - column).std() + (b * column)[1]", column=polars.Series([1.0, 2, 4])))
    with pytest.raises(tg.GradientError, match="missing"):
        tg.Value(1.0) * polars.Series([1.0, None])


def test_a_type_with_ufuncs_of_its_own_gets_its_turn():
    class Unit:
        __array_ufunc__ = None

        def __rmul__(self, number):
            return number, "metres"

    x = tg.Value(2.0)
    assert (x * Unit())[1] == "metres"


def test_an_object_is_no_number_just_because_it_has_a_float():
    class Uncertain:
        def __float__(self):
            return 1.0

    with pytest.raises(TypeError, match="Uncertain"):
        tg.Value(2.0) * Uncertain()


def test_a_ufunc_is_not_known_by_its_name():
    numba = pytest.importorskip("numba")

    def relu(x):
        return 3 * x

    def erf(x):
        return 3 * x

    for function in (relu, erf):
        own = numba.vectorize(["float64(float64)"])(function).ufunc
        assert own(tg.constant(-1.0)) == -3
        with pytest.raises(tg.GradientError, match=function.__name__):
            tg.grad(own)(1.0)


def test_constant_numbers_are_keys_and_members():
    labels = tg.constant([0, 1, 1])
    assert [{1: 9}.get(label, 1) for label in labels] == [1, 9, 9] and set(labels) == {0, 1}
    weighted = tg.jit(lambda labels: labels * {1: 9}.get(labels[0], 1), backend="numpy")
    assert [weighted(np.array([k]))[0] for k in (1, 2, 1, 2)] == [9, 2, 9, 2]


def test_a_loss_with_one_element():
    assert tg.grad(lambda w: w.T @ w)(np.ones((2, 1))).tolist() == [[2], [2]]
    assert tg.hessian(lambda w: w**3)([2.0]).tolist() == [[12]]
