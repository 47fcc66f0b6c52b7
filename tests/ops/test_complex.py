"""Complex numbers under a real loss. The oracle is NumPy's own function, moved along real and imaginary directions."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from operations.table import ROWS, inputs

import tinygrad_gd as tg
from tinygrad_gd.engine.value import as_value


def difference(f, h=1e-4):
    return (8 * (f(h) - f(-h)) - (f(2 * h) - f(-2 * h))) / (12 * h)


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def like(rng, array):
    """Random numbers of the shape and the kind of `array`."""
    real, imag = rng.uniform(-0.4, 0.4, (2, *np.shape(array)))
    return real + 1j * imag if np.iscomplexobj(array) else real


def numpys_result(function, args):
    with warnings.catch_warnings():
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        try:
            return np.asarray(function(*args))
        except (TypeError, ValueError, NotImplementedError, np.exceptions.ComplexWarning):
            return None


def check_row(function, args, rng):
    want = numpys_result(function, args)
    if want is None:
        return
    got = as_value(function(*map(tg.Value, args)))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert_allclose(got.data, want, rtol=1e-11, atol=1e-14)

    weights, direction = like(rng, want), tuple(like(rng, arg) for arg in args)
    loss = lambda args: np.sum(np.real(function(*args) * weights))
    moved = lambda t: tuple(arg + t * step for arg, step in zip(args, direction, strict=True))
    gradient = tg.grad(loss)(args)
    assert [part.dtype for part in gradient] == [arg.dtype for arg in args]
    slope = np.vdot(flat(gradient), flat(direction)).real
    assert slope == pytest.approx(difference(lambda t: loss(moved(t))), rel=1e-6, abs=1e-8)
    curvature = difference(lambda t: flat(tg.grad(loss)(moved(t))))
    assert_allclose(flat(tg.hvp(loss, args, direction)), curvature, rtol=1e-5, atol=1e-7)
    pushed = tg.jvp(lambda args: function(*args), args, direction)
    assert_allclose(pushed, difference(lambda t: np.asarray(function(*moved(t)))), rtol=1e-5, atol=1e-7)

    single = tuple(arg.astype(np.complex64 if np.iscomplexobj(arg) else np.float32) for arg in args)
    rough = tg.grad(loss)(single)
    assert [part.dtype for part in rough] == [arg.dtype for arg in single]
    assert_allclose(flat(rough), flat(gradient), atol=2e-3 * np.max(abs(flat(gradient))) + 1e-5)


@pytest.mark.parametrize("name", ROWS)
def test_every_row_is_right_or_refused(name):
    """With all its inputs complex, and with each of them alone."""
    function, shapes = ROWS[name]
    rng, places = np.random.default_rng(1), range(len(shapes))
    for chosen in {tuple(places), *[(place,) for place in places]}:
        args = [x + like(rng, 1j * x) if place in chosen else x for place, x in enumerate(inputs(shapes))]
        try:
            check_row(function, tuple(args), rng)
        except TypeError as refusal:
            assert "complex" in str(refusal) or "not supported for the input types" in str(refusal)
