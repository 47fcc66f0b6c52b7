"""`tinygrad_gd.numpy` is NumPy, and keeps the gradient where NumPy's dispatch does not reach."""

import pickle
from inspect import signature

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_gd as tg
import tinygrad_gd.numpy as ours
from tinygrad_gd.engine.core import history
from tinygrad_gd.engine.value import node_of

P = numpy.array([0.7, 1.3, 2.1])
T = numpy.linspace(0.0, 3.0, 5)


def filled(array, p):
    array[0] = p[0]
    array[1:] += p[1] * array[0]
    array *= p[2]
    return array


def aliased(np, p):
    a = p * 1
    np.asarray(a, float)[0] = p[1] ** 2
    np.array(a)[1] = 0
    return a


def damped(np, p):
    K = np.outer(p, p)
    K.flat[:: len(p) + 1] += p[0]
    return K


SOURCES = """np.array([[p[0], 1], [2, p[1]]], dtype=float); np.array([p, p**2]).T; np.array(p, ndmin=2); aliased(np, p)
    np.asarray((p[0], 3)); np.array(object=[p[0]]); np.r_[0, p, p[0], 1:3]; np.r_[0 : p[0] : 4j]; np.c_[p, [1, 2, 3]]
    np.c_[np.ones(3), p, np.outer(p, p)]; np.r_['1,2,0', p, p**2]; np.r_[[p[0], 1], 2]; np.mean([p[0], p[1] ** 2])
    np.sum([p, p**2], axis=0); np.arctan([p[0], p[1]]); np.maximum([p[0], p[2]], 1); np.add.reduce([p, p])
    np.linalg.det([[p[0], 1], [1, p[1]]]); np.linalg.solve([[p[0], 1], [0, p[1]]], [1, p[2]]); np.diag([p[0], 2])
    np.linalg.norm([p[0], p[1]]); np.concatenate([[p[0]], p, [1, p[1]]]); np.hstack([p[0], [p[1], 1]]); damped(np, p)
    np.average(T[:2], weights=[p[0], p[1]]); np.polyval([p[0], 0, p[1]], T); np.interp(T, [-1, 4], [p[0], p[1]])
    np.dot(T[:2], [p[0], p[1]]); np.exp(numpy.array([p[0], p[1]])).mean(); np.trapezoid(T, dx=p[0])
    np.pad(T, 1, constant_values=p[0]); np.where(T[:2] > 0, [p[0], p[1]], 0); np.full(3, p[0]); np.full_like(T, p[0])
    filled(np.zeros(3), p); filled(np.ones((2, 3)), p); filled(np.full(2, 0.5), p); filled(np.eye(2), p)
    filled(np.zeros_like(T), p); filled(np.ones_like(a=T), p); filled(np.full_like(T, 2), p); filled(np.identity(2), p)
    filled(np.array([1.0, 2.0]), p); filled(np.copy(T), p) + T; np.array([1.0, 2, 3]).dot(p)
    filled(np.empty(1), p); filled(np.empty_like(T[:1]), p); np.ones(3).dot(p); np.fromiter((x**2 for x in p), float)
    np.piecewise(T, [T < 1], [lambda t: p[0] * t, lambda t: p[1] + p[2] * t**2]); np.piecewise(p, [p > 1], [np.log, 1])
    np.piecewise(T, [T < 1, T > 2], [p[0], p[1] ** 2]); np.apply_along_axis(lambda row: row @ p**2, 1, np.tri(3))
    np.vectorize(lambda t: p[0] * t if t < 2 else p[1] ** 2)(T); np.vectorize(lambda t, k: t**k)(T[1:, None], k=p)
    np.vectorize(lambda x: (x, x**2))(p)[1]; np.vectorize(lambda t, q: q[0] * t, excluded=[1])(T, p)
    filled(np.asarray([1, 2], float), p); p[0] * T if np.isscalar(p[0]) and not np.isscalar(p) else T
    np.polynomial.polynomial.polyval(T, p); np.polynomial.chebyshev.chebval(p / 3, [1, 2, 3]); np.poly1d(p).deriv()(T)
    np.polynomial.legendre.legval(p / 3, np.outer(T, p)); np.polynomial.hermite.hermval(0.5, [p[0], 0 * p[1], p[2]])
    np.polynomial.laguerre.lagval(T[:3], np.outer(p, p), tensor=False); np.polynomial.hermite_e.hermeval(T, p[0])
    """.strip().replace("\n", ";").split(";")  # fmt: skip


def as_loss(source, np):
    function = eval(f"lambda p: {source}", {**globals(), "np": np})
    return lambda p: numpy.sum(numpy.sin(function(p))), function


@pytest.mark.parametrize("source", [source.strip() for source in SOURCES])
def test_one_import_changed(source):
    (loss, function), (plain_loss, plain) = as_loss(source, ours), as_loss(source, numpy)
    assert type(function(P)) is type(plain(P))
    assert_array_equal(function(P), plain(P), strict=True)

    steps = 1e-5 * numpy.eye(3)
    value, slope = tg.value_and_grad(loss)(P)
    assert tg.jacobian(function)(P).shape == (*numpy.shape(plain(P)), 3)
    assert_allclose(value, plain_loss(P), rtol=1e-12)
    assert_allclose(slope, [(plain_loss(P + h) - plain_loss(P - h)) / 2e-5 for h in steps], rtol=1e-5, atol=1e-7)
    bend = [(tg.grad(loss)(P + h) - tg.grad(loss)(P - h)) / 2e-5 for h in steps]
    assert_allclose(tg.hessian(loss)(P), bend, rtol=1e-5, atol=1e-6)
    compiled = tg.jit(tg.grad(loss), "numpy")
    compiled(P)
    assert_allclose(compiled(P + 0.01), tg.grad(loss)(P + 0.01), rtol=1e-12)


def test_it_has_all_of_numpy():
    from tinygrad_gd.numpy.linalg import LinAlgError, norm

    assert ours.random is numpy.random and ours.float64 is numpy.float64 and ours.__version__ == numpy.__version__
    assert LinAlgError is numpy.linalg.LinAlgError and norm([3, 4]) == 5 and ours.add.nin == 2
    assert all(hasattr(ours, name) for name in numpy.__all__ if name in vars(numpy))
    assert signature(ours.mean) == signature(numpy.mean) and pickle.loads(pickle.dumps(ours.mean)) is ours.mean
    with pytest.raises(AttributeError):
        ours.no_such_function  # noqa: B018


def test_a_series_is_imported_as_numpys_is_and_takes_all_points_at_once():
    from tinygrad_gd.numpy.polynomial.legendre import legval, legvander

    from tinygrad_gd.numpy.polynomial import Legendre

    assert Legendre is numpy.polynomial.Legendre and pickle.loads(pickle.dumps(legval)) is legval
    points, c = numpy.linspace(-1, 1, 500), tg.Value(numpy.zeros(4))
    total = legval(points, c).sum()
    total.backward()
    assert_allclose(c.grad, legvander(points, 3).sum(0), atol=1e-12)
    assert len(history(node_of(total))) < 30


def test_arrays_are_plain_unless_they_could_be_given_a_gradient():
    def f(p):
        made = [ours.zeros(2, int), ours.ones(2, bool), ours.full(2, "a"), ours.asarray(P), ours.r_[1.0, 2]]
        assert {type(each) for each in made} == {numpy.ndarray}
        raise KeyError

    with pytest.raises(KeyError):
        tg.grad(f)(P)
    assert type(ours.zeros(2)) is type(ours.array(tg.constant(P))) is numpy.ndarray


def test_lists_of_values_work_outside_a_transform_too():
    x = tg.Value(2.0)
    ours.sum(ours.array([x, x**2]) * ours.r_[x, 1] + ours.full(2, x)).backward()
    assert x.grad == 10


def test_the_forward_function_of_a_primitive_gets_plain_arrays():
    def forward(x):
        out = ours.zeros(3)
        out[:] = x**2
        return out

    square = tg.primitive(forward, lambda g, out, x: 2 * g * x)
    assert_allclose(tg.grad(lambda x: square(x).sum())(P), 2 * P)


def decay(p):
    level = ours.zeros(20)
    level[0] = p[0]
    for k in range(1, 20):
        level[k] = p[1] * level[k - 1]
    return ours.sum((level - 2 * 0.9 ** ours.arange(20)) ** 2)


def test_every_tool_can_fill_an_array():
    result = tg.minimize(decay, numpy.array([1.0, 0.5]))
    assert result.derivatives == "backprop"
    assert_allclose(result.x, [2, 0.9], rtol=1e-6)
    assert tg.gradcheck(decay, P[:2] / 2, order=2)
    assert "stack" in tg.draw(decay, P[:2] / 2).source

    compiled = tg.jit(decay, "numpy")
    compiled(P)
    source = compiled.source
    assert compiled(P / 2) == pytest.approx(decay(P / 2)) and (compiled.mode, compiled.source) == ("replay", source)
