"""Complex numbers under a real loss. The oracle is NumPy's own function, moved along real and imaginary directions."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from operations.table import ROWS, inputs

import tinygrad_gd as tg
from tinygrad_gd.engine.value import as_value
from tinygrad_gd.tree import Layout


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
        except tg.GradientError as refusal:
            assert "complex" in str(refusal)


Z = np.array([1 + 2j, 3 - 1j])


def distance(z):
    return np.sum(abs(z - (1 + 1j)) ** 2)


@pytest.mark.parametrize("z", [Z, Z.astype(np.complex64), [1 + 2j, 3], 2j], ids=repr)
def test_the_gradient_points_uphill(z):
    assert_allclose(tg.grad(distance)(z), 2 * (np.array(z) - (1 + 1j)), rtol=1e-6)


def test_leaves_and_intermediates_have_pytorchs_gradients():
    torch = pytest.importorskip("torch")
    found = []
    for xp, z in [(np, tg.Value(Z)), (torch, torch.tensor(Z, requires_grad=True))]:
        spectrum = xp.fft.fft(xp.exp(z) * z.conj())
        getattr(spectrum, "retain_grad", lambda: None)()
        xp.sum(xp.angle(spectrum) * spectrum.imag).backward()
        found.append([np.array(each.grad.tolist()) for each in (z, spectrum)])
    assert_allclose(*found)


@pytest.mark.parametrize("optimizer", [tg.SGD, tg.Adam, tg.RMSProp])
def test_an_optimizer_steps_each_part_as_a_real_parameter(optimizer):
    z, real, imag = tg.Value(Z), tg.Value(Z.real), tg.Value(Z.imag)
    stepper = optimizer([z, real, imag], 0.05)
    for _ in range(5):
        (distance(z) + distance(real + 1j * imag)).backward()
        stepper.step()
    assert_allclose(z.data, real.data + 1j * imag.data)


def test_jacobians():
    x = np.linspace(0, 1, 8)
    assert_allclose(tg.jacobian(np.fft.fft)(x), np.fft.fft(np.eye(8)), atol=1e-15)
    assert_allclose(tg.jacobian(lambda z: (z * x).imag)(1j), 1j * x)  # few inputs, where forward mode would be used
    assert_allclose(tg.vjp(lambda z: 1j * z, Z, Z), -1j * Z)


def test_a_python_number_keeps_single_precision():
    assert (tg.Value(np.float32([1, 2])) * 1j).dtype == np.complex64


@pytest.mark.parametrize("function, unit", [(np.arcsin, 1), (np.arccos, 1), (np.arccosh, 1), (np.arcsinh, 1j)])
@pytest.mark.parametrize("x", [2.0, -2.0])
def test_along_a_branch_cut(function, unit, x):
    f = lambda x: (function(x * np.complex128(unit)) * (1 + 2j)).real  # Python 3.14 would give -2 - 0j
    assert tg.grad(f)(x) == pytest.approx(difference(lambda t: f(x + t)))


def test_a_primitives_rule_has_no_conjugate():
    cube = tg.primitive(lambda z: z**3, lambda g, out, z: g * 3 * z**2)
    size = tg.primitive(np.abs, lambda g, out, z: g * np.conj(z) / out)
    assert_allclose(tg.grad(lambda z: size(cube(z) + 1).sum())(Z), tg.grad(lambda z: abs(z**3 + 1).sum())(Z))


def test_what_is_dropped_or_fixed_around_complex_numbers():
    """A NaN elsewhere forces the careful pass, whose masks must neither cancel in a transform nor lose a part."""
    x = np.array([1.0, 2, 3, 5])
    losses = [
        lambda x: distance(np.fft.fft(np.sin(x))[::2]),
        lambda x: np.sum((np.sin(x) * np.array([0, 1j, 1, 1j])).imag ** 2),
        lambda x: np.sum((np.sin(x) * 1j + np.array([np.inf, 0, 0, 0])).imag ** 2),
    ]
    for loss in losses:
        with np.errstate(invalid="ignore"):
            spoiled = tg.grad(lambda x, loss=loss: loss(x) + np.where(False, np.sqrt(-x[0]), 0))(x)
        assert_allclose(spoiled, tg.grad(loss)(x))


def test_blame():
    with pytest.warns(tg.GradientWarning, match="`angle` has no finite slope at the input 0.0j"):
        tg.grad(lambda x: np.angle(x * 1j))(0.0)


def stored_in_a_real_array(x):
    real = np.zeros_like(x)
    real[0] = x[0] * 1j
    return real.sum()


def written_through_a_part(x):
    z = x * 1j
    z.real[0] = 1
    return distance(z)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: tg.grad(lambda x: np.exp(1j * x))(1.0), "must be real"),
        (lambda: (tg.Value(1.0) * 1j).backward(), "must be real"),
        (lambda: tg.hessian(distance)(Z), "tg.hvp"),
        (lambda: tg.jvp(np.sin, 1.0, 1j), "direction is complex"),
        (lambda: Layout(Z), "a . 1j . b"),
        (lambda: tg.grad(stored_in_a_real_array)(Z.real), "dtype=complex"),
        (lambda: tg.grad(written_through_a_part)(Z.real), "write through"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(TypeError, match=words):
        call()
