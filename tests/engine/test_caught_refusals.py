"""A loss that catches errors, as many written for SciPy do, must not turn a refusal into a wrong gradient."""

import math

import numpy as np
import pytest
import scipy.stats

import tinygrad_gd as tg

Y = np.array([1.0, 2.0, 6.0])


def guarded(fallback, weight):
    def loss(mean):
        try:
            misfit = -scipy.stats.norm.logpdf(Y, mean).sum()
        except Exception:
            misfit = fallback
        return misfit + weight * mean**2 / 2 if weight else misfit

    return loss


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("fallback", [np.inf, np.nan, 1e10, 0])
def test_the_refusal_is_raised_after_all_and_a_search_goes_by_differences(fallback, weight):
    loss = guarded(fallback, weight)
    for use in (tg.grad(loss), tg.hessian(loss), tg.jit(tg.grad(loss)), lambda x: tg.explain(loss, x)):
        with pytest.raises(tg.GradientError, match="tinygrad_gd.scipy"):
            use(1.0)
    result = tg.minimize(loss, 1.0)
    assert result.derivatives == "differences" and "tinygrad_gd.scipy" in result.message
    assert result.x == pytest.approx(Y.sum() / (3 + weight))


def test_a_branch_that_is_met_only_on_the_way():
    def loss(x):
        try:
            return (math.exp(x) if x > 1 else np.exp(x)) - 20 * x
        except TypeError:
            return np.inf

    assert tg.minimize(loss, 0.0).x == pytest.approx(math.log(20))
    assert tg.minimize(loss, 0.0, lr=0.02).x == pytest.approx(math.log(20))


def test_a_refusal_from_an_inner_transform():
    def slope(x):
        try:
            return tg.grad(lambda t: t * math.exp(x))(1.0)
        except TypeError:
            return 0.0

    with pytest.raises(tg.GradientError, match="plain number"):
        tg.grad(slope)(1.0)


def test_an_error_of_numpys_about_an_array_of_objects():
    def loss(x):
        try:
            return np.linalg.det(np.array([[x, 1], [2 * x, x]]))
        except Exception:
            return np.inf

    with pytest.raises(tg.GradientError, match="tinygrad_gd.numpy"):
        tg.grad(loss)(0.0)
    assert tg.minimize(loss, 0.0).x == pytest.approx(1)
    assert tg.grad(lambda x: float(np.array([x, 1])[0] > 0))(2.0) == 0  # which is constant of its own accord


def test_an_error_that_is_no_refusal():
    def loss(x):
        try:
            return (np.frombuffer(x.tobytes())[0] - 1) ** 2
        except Exception:
            return np.inf

    assert tg.minimize(loss, 0.0).x == pytest.approx(1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fallback_that_gives_the_same_up_to_rounding_is_followed(dtype):
    def cube(x):
        try:
            return math.exp(3 * math.log(x))
        except TypeError:
            return x**3

    assert tg.grad(cube)(dtype(1.7)) == pytest.approx(3 * 1.7**2)
