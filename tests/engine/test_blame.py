"""An overflow in the backward pass is told from a slope that is not finite."""

import warnings

import numpy as np
import pytest

import tinygrad_gd as tg


def complaint(f, x):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        assert not np.isfinite(tg.grad(f)(x)).all()
    [message] = [str(each.message) for each in heard if each.category is tg.GradientWarning]
    return message


@pytest.mark.parametrize(
    "f, x, operation",
    [
        (lambda x: x * 1e200 * 1e200, 1e-300, "`multiply`"),
        (lambda x: np.sum(np.log(x) * 1e200), np.array([1, 1e-200]), "`log`"),
        (lambda x: np.sum(np.full((3, 2), 1e308) @ x), np.full(2, 1e-300), "`matmul`"),
        (lambda x: np.sqrt(x)[1] * 1e300, np.array([0, 1e-100]), "`sqrt`"),
        (lambda x: tg.mse(x * 1e200, [0.0]) * 1e200, np.array([1e-200]), "`multiply`"),
    ],
)
def test_a_product_that_overflows_is_not_blamed_on_a_finite_slope(f, x, operation):
    message = complaint(f, x)
    assert f"overflowed in {operation}, at test_blame.py" in message and "no finite slope" not in message


@pytest.mark.parametrize(
    "f, holder",
    [
        (lambda x: x * 1e308 + x * 1e308, "an input"),
        (lambda x: (lambda u: u * 1e308 + u * 1e308)(np.sin(x)), "the result of `sin`"),
        (lambda x: np.sum((x + np.zeros(4)) * 1e308), "an input"),
    ],
)
def test_nor_is_a_sum_that_overflows(f, holder):
    assert f"overflowed in the sum of the contributions to {holder}" in complaint(f, 1e-300)


@pytest.mark.parametrize("factor", [1e300, 0.0])
def test_a_slope_that_is_not_finite_is_blamed_whatever_arrives(factor):
    assert "`sqrt` has no finite slope" in complaint(lambda x: np.sqrt(x) * (factor + x), 0.0)
