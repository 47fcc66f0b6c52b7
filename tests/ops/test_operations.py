"""Every row of the table, against NumPy's forward value and differences of NumPy's own function."""

import numpy as np
import pytest
import scipy.special
from operations.general import WITHOUT_GRADIENT
from operations.table import ROWS, inputs

import tinygrad_gd as tg
from tinygrad_gd.engine import value
from tinygrad_gd.engine.dispatch import NUMPY_FFT, SCIPY_SPECIAL, SUPPORTED, UNARY, implementation
from tinygrad_gd.engine.operations import OPS

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")


def weighted(function, args):
    """A scalar function of all the inputs, in which each output element has its own weight."""
    weights = np.random.default_rng(7).uniform(0.5, 1.5, np.shape(function(*args)))
    return lambda args: np.sum(function(*args) * weights)


def difference(f, h):
    """The slope of f at 0, to fourth order."""
    return (8 * (f(h) - f(-h)) - (f(2 * h) - f(-2 * h))) / (12 * h)


def moved(args, direction, t):
    return tuple(arg + t * step for arg, step in zip(args, direction, strict=True))


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def units(args):
    for unit in np.eye(len(flat(args))):
        parts = np.split(unit, np.cumsum([arg.size for arg in args])[:-1])
        yield [part.reshape(arg.shape) for part, arg in zip(parts, args, strict=True)]


@pytest.mark.parametrize("name", ROWS)
def test_value_and_two_derivatives(name, monkeypatch):
    function, shapes = ROWS[name]
    args = tuple(inputs(shapes))
    want, got = function(*args), value.as_value(function(*map(tg.Value, args)))
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got.data, want, rtol=1e-12, atol=1e-15)

    loss = weighted(function, args)
    gradient = tg.grad(loss)(args)
    assert [part.shape for part in gradient] == list(shapes)
    slopes = [difference(lambda t, unit=unit: loss(moved(args, unit, t)), 1e-5) for unit in units(args)]
    np.testing.assert_allclose(flat(gradient), slopes, rtol=1e-7, atol=1e-8 * (1 + abs(loss(args))))

    direction = tuple(np.cos(9 * arg) for arg in args)
    curvature = difference(lambda t: flat(tg.grad(loss)(moved(args, direction, t))), 1e-5)
    np.testing.assert_allclose(flat(tg.hvp(loss, args, direction)), curvature, rtol=1e-6, atol=1e-7)
    hessian = np.block(
        [
            [block.reshape(a.size, -1) for block in blocks]
            for a, blocks in zip(args, tg.hessian(loss)(args), strict=True)
        ]
    )
    np.testing.assert_allclose(hessian @ flat(direction), curvature, rtol=1e-6, atol=1e-7)
    jacobian = np.hstack([block.reshape(got.size, -1) for block in tg.jacobian(lambda args: function(*args))(args)])
    pushed = difference(lambda t: np.ravel(function(*moved(args, direction, t))), 1e-5)
    np.testing.assert_allclose(jacobian @ flat(direction), pushed, rtol=1e-6, atol=1e-7)
    assert tg.jvp(loss, args, direction) == pytest.approx(flat(gradient) @ flat(direction), rel=1e-9, abs=1e-12)

    # With every array taken for large, the graph keeps only what it believes the rules need.
    for op in OPS.values():
        monkeypatch.setattr(op.traits, "small", 0)
    np.testing.assert_array_equal(flat(tg.grad(loss)(args)), flat(gradient))
    np.testing.assert_allclose(flat(tg.hvp(loss, args, direction)), curvature, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ROWS)
def test_float32_stays_float32(name):
    function, shapes = ROWS[name]
    args = tuple(inputs(shapes, np.float32))
    if np.asarray(function(*args)).dtype == np.float32:
        assert value.as_value(function(*map(tg.Value, args))).dtype == np.float32
    loss = weighted(function, args)
    gradient = tg.grad(loss)(args)
    assert {part.dtype for part in gradient} == {np.dtype(np.float32)}
    want = flat(tg.grad(loss)(tuple(arg.astype(float) for arg in args)))
    np.testing.assert_allclose(flat(gradient), want, rtol=1e-3, atol=1e-4 * np.max(np.abs(want)) + 1e-6)


@pytest.mark.parametrize("name", ROWS)
def test_a_dropped_output_cannot_spoil_the_gradient(name):
    """The careful pass, forced by a NaN elsewhere, must agree with the bare one when half the outputs are left out."""
    function, shapes = ROWS[name]
    args = tuple(inputs(shapes))

    def half(args):
        return np.sum(np.ravel(value.as_value(function(*args)))[::2] ** 2)

    def spoiled(args):
        return half(args) + np.sum(np.where(False, np.sqrt(-args[0]), 0))

    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(flat(tg.grad(spoiled)(args)), flat(tg.grad(half)(args)), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("source", WITHOUT_GRADIENT)
def test_results_without_a_gradient_are_plain(source):
    x, y = inputs([(2, 3), (2, 3)])
    got = eval(source.strip(), {"np": np, "x": tg.Value(x), "y": tg.Value(y)})
    assert not isinstance(got, tg.Value)
    np.testing.assert_array_equal(got, eval(source.strip(), {"np": np, "x": x, "y": y}))


def test_every_operation_has_a_row(monkeypatch):
    used = set()

    def noted(key, function):
        return lambda *args, **kwargs: (used.add(key), function(*args, **kwargs))[1]

    for name in SCIPY_SPECIAL:
        assert implementation(getattr(scipy.special, name))
    for name in NUMPY_FFT:
        assert implementation(getattr(np.fft, name))
    for key, function in SUPPORTED.items():
        monkeypatch.setitem(SUPPORTED, key, noted(key, function))
    for op in OPS.values():
        monkeypatch.setattr(op, "forward", noted(op, op.forward))
    for function, shapes in ROWS.values():
        args = tuple(inputs(shapes))
        loss = weighted(function, args)
        tg.hvp(loss, args, args)
    x, y = map(tg.Value, inputs([(2, 3), (2, 3)]))
    for source in WITHOUT_GRADIENT:
        eval(source.strip(), {"np": np, "x": x, "y": y})
    mask = tg.constant([True, False])
    assert [*(mask & mask), *(mask | mask), *(mask ^ mask), *~mask] == [1, 0, 1, 0, 0, 0, 0, 1]
    assert x.relu().shape == x.shape

    used |= {ufunc for ufunc, op in UNARY.items() if op in used}  # which a Value runs directly
    internal = {OPS["input"], OPS["at_tie"], OPS["in_range"], OPS["limit"], OPS["all_finite"], OPS["slope_at_tip"]}
    assert [getattr(key, "name", key) for key in {*SUPPORTED, *OPS.values()} - used - internal] == []
