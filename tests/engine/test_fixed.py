"""An element that the data fixes has no slope. A zero that depends on a parameter stays loud."""

import numpy as np
import pytest
import scipy.special as sp

import tinygrad_gd as tg
from tinygrad_gd.engine.mode import watching_stops, zero_weights_win

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

POINT = np.array([3.0, 0.6])
TIMES = np.array([0.0, 1, 2, 5])
CUTS = np.array([np.inf, 0.3, -0.2, 1.5])
ROWS = np.array([[0.0, 0], [1, 2], [3, 1], [0, 1]])

# The first row of each is fixed, so the derivatives are those of the other rows.
CASES = {
    "stretched exponential": (lambda p, t: np.exp(-((t / p[0]) ** p[1])), TIMES),
    "root": (lambda p, t: np.sqrt(p[0] * t) * p[1], TIMES),
    "dose response": (lambda p, t: 1 / (1 + (p[0] / t) ** p[1]), TIMES),
    "dose response by logarithms": (lambda p, t: sp.expit(p[1] * (np.log(t) - np.log(p[0]))), TIMES),
    "zero to a power": (lambda p, t: np.sqrt(t ** p[1] * p[0]), TIMES),
    "through a join": (lambda p, t: np.cbrt(np.concatenate([t * p[0], t * p[1]]).reshape(2, -1).sum(0)), TIMES),
    "zero weight": (lambda p, t: t * np.sqrt((p[0] - 3) ** 2 + t * p[1]), TIMES),
    "a tie": (lambda p, t: abs(t * p[0]) ** 3 + np.maximum(t * p[1], 0) ** 2, TIMES),
    "a tip": (lambda p, X: np.linalg.norm(X * p, axis=1), ROWS),
    "infinite exponent": (lambda p, c: sp.ndtr(p[0] ** c * p[1]), CUTS),
    "infinite term": (lambda p, c: sp.ndtr(np.logaddexp(c, p[0]) * p[1]), CUTS),
    "row of zeros": (lambda p, X: (X @ p) ** 0.7, ROWS),
    "infinite cut": (lambda p, c: np.log(sp.ndtr(c - p[0] * p[1])), CUTS),
    "infinite cut, scaled": (lambda p, c: np.log(sp.ndtr((c - p[0]) / p[1])), CUTS),
    "cut among parameters": (lambda p, c: sp.ndtr(np.append(c, p[0])[: len(c)] * p[0] - p[1]), CUTS),
    "overflow": (lambda p, z: 1 / (1 + np.exp(-p[0] * z - p[1])), np.array([-1000.0, 0.1, -0.5, 1])),
    "overflow of a power": (lambda p, z: 1 / (1 + 10 ** (p[0] * z + p[1])), np.array([1000.0, 0.1, -0.5, 1])),
}
DERIVATIVES = {
    "grad": tg.grad,
    "hessian": tg.hessian,
    "third": lambda f: tg.jacobian(tg.hessian(f)),
    "jvp": lambda f: lambda p, data: tg.jvp(lambda p: f(p, data), p, np.array([1.0, 2.0])),
    "compiled": lambda f: lambda p, data: [*map(tg.jit(tg.grad(f), backend="numpy"), [p + 1, p], [data] * 2)][1],
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("name", CASES)
def test_a_fixed_row_changes_no_derivative(name, derivative):
    model, data = CASES[name]
    f = DERIVATIVES[derivative](lambda p, data: np.sum(model(p, data)))
    np.testing.assert_allclose(f(POINT, data), f(POINT, data[1:]), rtol=1e-11, atol=1e-14, equal_nan=False)


def test_in_backward_on_arrays_large_enough_to_be_forgotten():
    t, k = np.arange(20_000.0), tg.Value(4.0)
    np.sum(np.sqrt(k * t + 0) + 1).backward()
    assert k.grad == pytest.approx(np.sqrt(t).sum() / 4)


def test_a_recording_follows_the_zeros_of_its_argument():
    compiled = tg.jit(tg.grad(lambda k, t: np.sum(np.sqrt(k * t))), backend="numpy")
    for t in ([0.0, 4, 9], [16.0, 0, 1], [1.0, 1, 1], [0.0, 0, 4]):
        assert compiled(1.0, np.array(t)) == np.sqrt(t).sum() / 2


@pytest.mark.parametrize("derivative", [tg.grad, tg.hessian, lambda f: lambda x: tg.jvp(f, x, 1.0)])
@pytest.mark.parametrize(
    "f, x",
    [
        (lambda x: np.sqrt(x) ** 2, 0.0),
        (lambda x: np.sqrt(x * x * 2), 0.0),
        (lambda x: np.sqrt(x * (x - x + 1)), 0.0),
        (lambda x: np.sign(x - 1) * np.sqrt(abs(x - 1)), 1.0),  # a plain 0, but not from the data
        (lambda x: np.sqrt(np.interp(x, [-1, 0, 1], [1, 0, 1])), 0.0),
        (lambda x: np.log(1 / (1 + np.exp(x))), 1000.0),  # an overflow that reaches the result
        (lambda x: np.log(1 + np.exp(x)), 1000.0),
    ],
)
def test_what_depends_on_the_parameter_stays_loud(f, x, derivative):
    with pytest.warns(tg.GradientWarning) as heard:
        derivative(f)(x)
    assert heard.pop(tg.GradientWarning).filename == __file__


@pytest.mark.parametrize(
    "total", [lambda y, terms: np.sum(y * terms), np.dot, lambda y, t: (y[None] @ t[:, None]).sum()]
)
def test_zero_weights_can_win_in_the_forward_pass(total):
    def loss(p):
        with zero_weights_win():
            return total(np.array([0.0, 2.0]), np.log(p))

    value, gradient = tg.value_and_grad(loss)(np.array([0.0, 1.0]))
    assert (value, list(gradient)) == (0, [0, 2])


def test_stops_on_purpose_can_be_watched():
    x = tg.Value([1.0, 2.0])
    with watching_stops() as stops:
        tg.softmax(x).std() + tg.constant(1.0).item()
        assert not stops
        assert x.detach()[0] == x[0].item() == x.data[0]
    assert stops == [".detach()", ".item()", ".data"]
