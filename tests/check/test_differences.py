"""numerical_diff, numerical_gradient and tangent_line, against closed forms and mpmath."""

import math
import random

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_gd as tg
from tinygrad_gd.check.ladder import estimate
from tinygrad_gd.check.problem import random_weights


def test_numerical_diff_is_the_textbook_formula():
    assert tg.numerical_diff(math.sin, 1) == (math.sin(1 + 1e-4) - math.sin(1 - 1e-4)) / 2e-4
    assert tg.numerical_diff(lambda x: x**3, 2, h=1) == 13
    assert tg.numerical_diff(np.exp, [0, 1]) == pytest.approx([1, math.e])


@pytest.mark.parametrize("h", [0, math.nan, math.inf])
def test_numerical_diff_refuses_a_useless_step(h):
    with pytest.raises(ValueError, match="step"):
        tg.numerical_diff(math.sin, 1, h)


def test_a_reused_output_buffer():
    buffer, x = np.empty(2), np.array([1.0, 2.0])
    f = lambda x: np.square(x, out=buffer)
    assert tg.numerical_diff(f, x) == pytest.approx([2, 4])
    assert tg.numerical_gradient(f, x) == pytest.approx(np.diag([2, 4]))


def test_tangent_line_of_a_black_box():
    assert tg.tangent_line(math.sin, 0)([0, 2]) == pytest.approx([0, 2])
    assert tg.tangent_line(math.log, 1e-7)(2e-7) == pytest.approx(math.log(1e-7) + 1)
    with pytest.raises(ValueError, match="one number"):
        tg.tangent_line(np.sum, [1, 2])


def test_numerical_gradient_keeps_the_structure():
    x = {"w": [[1, 2], [3, 4]], "rest": (2.0, {"b": np.array([3.0])})}
    found = tg.numerical_gradient(lambda w, rest: np.sum(w**2) + rest[0] * rest[1]["b"][0], x)
    assert found["w"] == pytest.approx(np.array([[2, 4], [6, 8]]))
    assert (found["rest"][0], *found["rest"][1]["b"]) == pytest.approx((3, 2))


def test_numerical_gradient_warns_only_where_there_is_no_slope_to_give():
    assert tg.numerical_gradient(lambda x: 5 + x[0] ** 2, [0, 1]) == pytest.approx([0, 0], abs=1e-12)
    with pytest.warns(tg.GradientWarning, match="0 on the left and 1 on the right"):
        assert tg.numerical_gradient(lambda x: max(x, 0), 0) == 0.5
    with pytest.warns(tg.GradientWarning):
        assert np.isnan(tg.numerical_gradient(np.log, -1))
    noise = np.random.default_rng(0)
    with pytest.warns(tg.GradientWarning):
        tg.numerical_gradient(lambda x: np.sin(x) + noise.normal(), 1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["sin", "exp", "log", "tanh", "atan", "erf"]), st.floats(0.1, 3), st.floats(-9, 9), st.floats(0, 9)
)
def test_the_bound_covers_the_error_and_is_small(name, place, power, lift):
    scale, offset = 10**power, 10**lift
    x, f = place * scale, lambda x: offset + getattr(math, name)(x / scale)

    def line(t):
        return np.array([f(x + t) if 0 < x + t < 700 * scale else np.nan])

    with np.errstate(all="ignore"):
        found = estimate(line, line(0), x)
    exact = float(mpmath.diff(getattr(mpmath, name), x / scale)) / scale
    assert abs(found.slope[0] - exact) <= found.bound[0] <= 1e-3 / scale


def test_numerical_gradient_is_sure_of_a_constant_but_not_of_noise_or_an_infinite_slope():
    assert tg.numerical_gradient(lambda x: 0 * math.sqrt(0.01 - x * x), 0) == tg.numerical_gradient(lambda x: 3, 1) == 0
    for f in (np.sqrt, lambda x: random.Random(float(x)).choice([-1, 1]), lambda x: 1e15 + np.sin(x)):
        with pytest.warns(tg.GradientWarning):
            tg.numerical_gradient(f, 0)


def test_at_a_kink_numerical_gradient_gives_the_mean_of_the_sides():
    with pytest.warns(tg.GradientWarning):
        assert tg.numerical_gradient(lambda x: 1e3 + max(x, 0) + max(x, 0) ** 2, 0) == pytest.approx(0.5, abs=1e-9)


def test_no_random_weight_is_near_zero():
    weights = random_weights(1000)
    assert abs(weights).min() >= 0.5 and weights.min() < 0 < weights.max()
