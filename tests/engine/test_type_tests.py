"""A function that asks what it was given takes the same branch on Values as in the plain call."""

import functools
import numbers

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import chebyshev, polynomial

import tinygrad_gd as tg
import tinygrad_gd.numpy as tnp


def matched(x):
    match x:
        case float():
            return "number"
        case np.ndarray():
            return "array"


dispatched = functools.singledispatch(lambda x: "other")
dispatched.register(np.ndarray, lambda x: "array")
KINDS = [float, complex, int, np.ndarray, np.generic, np.float32, numbers.Real, numbers.Number, list, str]
KINDS += [pd.Series, pd.DataFrame]


def answers(x):
    return [isinstance(x, kind) for kind in KINDS], np.isscalar(x), matched(x), dispatched(x)


TABLE = pd.DataFrame(np.ones((2, 2)))


@pytest.mark.parametrize(
    "x", [np.float64(2), np.float32(2), np.complex128(2j), np.ones(2), np.ones((2, 2), np.float32), TABLE, TABLE[0]]
)
def test_the_answers_are_those_of_the_plain_call(x):
    def f(x):
        seen.append([answers(each) for each in (x, 2 * x, np.sum(x))])
        return 0.0

    seen = []
    f(x)
    tg.grad(f)(x)
    assert seen[0] == seen[1]


def test_a_value_is_still_a_value_and_outside_a_transform_nothing_else():
    assert tg.grad(lambda x: x if isinstance(x, tg.Value) else 0)(1.0) == 1
    assert answers(tg.Value(1.0)) == answers(tg.Value([1.0])) == answers(object())


def bowl(x):
    return np.sum((x - 2) ** 2) if isinstance(x, np.ndarray) else np.sum((x - 3) ** 4)


def test_each_transform_follows_the_plain_branch():
    x = np.zeros(2)
    np.testing.assert_allclose(tg.grad(bowl)(x), -4)
    np.testing.assert_allclose(tg.hessian(bowl)(x), 2 * np.eye(2))
    np.testing.assert_allclose(tg.jit(tg.grad(bowl))(x), -4)
    assert tg.gradcheck(bowl, x)


@pytest.mark.parametrize("lr", [None, 0.2])
@pytest.mark.parametrize("solve", [tg.minimize, tg.fit])
def test_a_search_keeps_exact_gradients(solve, lr):
    result = solve(lambda x, y: bowl(x) + y.mean(), np.zeros(2), {"y": np.ones(64)}, lr=lr)
    assert result.derivatives == "backprop" and result.x == pytest.approx(2, abs=1e-4)


def test_an_array_that_is_being_filled():
    def f(x):
        filled = tnp.zeros(1000)
        filled[0] = x
        return filled[0] * isinstance(filled, np.ndarray)

    assert tg.grad(f)(1.0) == 1


@pytest.mark.parametrize("evaluate", [polynomial.polyval, chebyshev.chebval])
def test_numpys_own_series_with_a_table_of_coefficients(evaluate):
    f = lambda x: np.sum(evaluate(x, np.arange(6.0).reshape(3, 2)) ** 2)
    x = np.array([0.3, 0.8])
    np.testing.assert_allclose(tg.grad(f)(x), [f(x + 1e-20j * axis).imag * 1e20 for axis in np.eye(2)])


def test_the_errors_of_a_function_are_by_backpropagation():
    calls = []
    result = tg.minimize(lambda x: np.sum(np.cosh(x - 1)), np.zeros(2))
    errors = result.stderr(of=lambda x: calls.append(x) or bowl(x))
    assert errors == pytest.approx(np.sqrt(8)) and sum(type(x) is np.ndarray for x in calls) == 1
