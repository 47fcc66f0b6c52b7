"""A slope that no float can hold must not be formed before the gradient has scaled it."""

import numpy as np
import pytest

import tinygrad_gd as tg

P = 1.3  # its 2000th power is about 1e228


@pytest.mark.parametrize(
    "f, twin",
    [
        (lambda p: np.log(p**2000), lambda p: 2000 * np.log(p)),
        (lambda p: np.log(1 / p**2000), lambda p: -2000 * np.log(p)),
        (lambda p: np.log((p**2000) ** -1), lambda p: -2000 * np.log(p)),
        (lambda p: p**2000 / p**1999, lambda p: p),
        (lambda p: (p**2000) ** 0.25, lambda p: p**500),
        (lambda p: (p**2000) ** (p - 1), lambda p: np.exp(2000 * np.log(p) * (p - 1))),
        (lambda p: np.log(np.arctan2(1, p**2000)), lambda p: -2000 * np.log(p)),
    ],
)
def test_two_derivatives_through_a_huge_power(f, twin):
    assert tg.grad(f)(P) == pytest.approx(tg.grad(twin)(P), rel=1e-9)
    assert tg.hessian(f)(P) == pytest.approx(tg.hessian(twin)(P), rel=1e-9, abs=1e-6)


def by_backward(f):
    def slope(x):
        value = tg.Value(x)
        f(value).backward()
        return value.grad

    return slope


def compiled_elsewhere(f):
    slope = tg.jit(tg.grad(f))
    for _ in range(3):
        slope(1.0)
    assert slope.source
    return slope


TINY = [
    (lambda p: 1 / p**2000, lambda p: p**-2000),
    (lambda p: 1 / p**2650, lambda p: p**-2650),
    (lambda p: 1e20 * (1e-20 / p**2400), lambda p: p**-2400),
    (lambda p: 1e100 * (1 / p**2000) * 1e-100, lambda p: p**-2000),
    (lambda p: 1e-100 * (1e100 / p**2000), lambda p: p**-2000),
    (lambda p: 1e100 * (1e-100 / p**1700), lambda p: p**-1700),
    (lambda p: np.reciprocal(np.cosh(400 * p)), lambda p: 2 * np.exp(-400 * p)),
    (lambda p: 1 / (1 + np.exp(400 * p)), lambda p: tg.sigmoid(-400 * p)),
    (lambda p: 1e-200 * (1e-200 * (1e200 * p) ** (1.5 - 0.5)), lambda p: 1e-200 * p),
]


@pytest.mark.parametrize("f, twin", TINY)
@pytest.mark.parametrize(
    "derivative",
    [tg.grad, by_backward, tg.hessian, lambda f: lambda p: tg.jvp(f, p, 1.0), lambda f: tg.jit(tg.grad(f))],
)
def test_a_gradient_that_underflows_on_the_way_comes_back(derivative, f, twin):
    assert derivative(f)(P) == pytest.approx(derivative(twin)(P), rel=1e-9, abs=0)


def test_compiled_code_hands_such_a_point_back():
    assert compiled_elsewhere(lambda p: 1 / p**2000)(P) == pytest.approx(-2000 * P**-2001, rel=1e-12, abs=0)


def test_one_element_comes_back_beside_ordinary_ones():
    x = np.array([1.0, P, 1.1])
    for slope in (tg.grad, by_backward):
        np.testing.assert_allclose(slope(lambda p: np.sum(1 / p**2000))(x), -2000 * x**-2001, rtol=1e-12)
    np.testing.assert_allclose(tg.jacobian(lambda p: 1 / p**2000)(x), np.diag(-2000 * x**-2001), rtol=1e-12)


def test_it_comes_back_in_float32():
    slope = tg.grad(lambda x: 1 / (1 + np.exp(x)))(np.float32(60))
    assert slope.dtype == np.float32 and slope == pytest.approx(-np.exp(-60.0), rel=1e-6, abs=0)


def test_the_values_on_the_way_get_their_gradients_too():
    x = tg.Value(P)
    doubled = 2 * x
    (1 / (doubled / 2) ** 2000).backward()
    assert doubled.grad == pytest.approx(-1000 * P**-2001, rel=1e-12, abs=0)


def test_an_underflow_that_is_final_costs_no_second_pass(monkeypatch):
    monkeypatch.setattr("tinygrad_gd.engine.underflow.recovered", None)
    slopes = tg.grad(lambda x: 1e-9 * np.sum(np.exp(-x)))(np.array([1.0, 705.0]))
    np.testing.assert_allclose(slopes, [-1e-9 / np.e, 0], atol=1e-300)


def test_a_rule_that_clips_is_never_given_a_larger_seed():
    clipped = tg.primitive(lambda x: x, lambda g, out, x: np.clip(g, -1, 1))
    assert tg.grad(lambda x: 1e-20 * clipped(x) + clipped(1 / x**2000) * 0 + 1e-300 * (1e-300 * x) * 1e20)(P) == 1e-20
