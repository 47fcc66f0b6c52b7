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
