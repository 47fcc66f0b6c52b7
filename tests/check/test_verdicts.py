"""A right gradient never fails and a wrong one never passes, and the checker says when it cannot tell."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import tinygrad_gd as tg

single = np.float32
generator = np.random.default_rng(0)
X, y, w = generator.normal(size=(200, 4)), generator.normal(size=200), generator.normal(size=4)
X32, y32 = single(X), single(y)


def only_above_one(x):
    assert x >= 1
    return math.exp(x)


RIGHT = {
    "tiny": (lambda x: 1e-200 * x * x, lambda x: 2e-200 * x, 1.0),
    "far out": (lambda x: x * x, lambda x: 2 * x, 1e100),
    "far along a wave": (math.sin, math.cos, 1e11),
    "raises below 0": (math.log, lambda x: 1 / x, 1e-150),
    "on the edge": (only_above_one, math.exp, 1.0),
    "exactly 0": (lambda x: math.exp(1e9 * x), lambda x: 1e9 * math.exp(1e9 * x), 0),
    "almost 0": (math.exp, math.exp, 1e-40),
    "offset": (lambda x: 1e14 + x * x, lambda x: 2 * x, 1.0),
    "cancellation": (lambda x: (1e8 + np.sin(x) - 1e8) / 3, lambda x: np.cos(x) / 3, 1.0),
    "cancellation beside a smooth term": (lambda x: np.log(1 + x) + x, lambda x: 1 / (1 + x) + 1, 0.0),
    "float32": (lambda x: np.sin(single(x)), lambda x: np.cos(single(x)), 1.0),
    "float32 beside float64": (lambda x: float(np.exp(single(x))) + x * x, lambda x: np.exp(x) + 2 * x, 0.7),
    "float32 loss": (lambda w: np.mean((X32 @ single(w) - y32) ** 2), lambda w: X.T @ (X @ w - y) / 100, w),
    "float32 gradient": (lambda x: np.sin(x), lambda x: np.cos(single(x)), 1.1),
    "beside a jump": (lambda x: (x > 1) + x * x, lambda x: 2 * x, 1 - 1e-8),
    "between two kinks": (lambda x: np.clip(x, -1e-6, 1e-6), lambda x: 1.0, 0.0),
    "among many kinks": (lambda w: np.mean(abs(X @ w - y)), lambda w: X.T @ np.sign(X @ w - y) / 200, w),
    "on a stair": (lambda x: np.floor(x) + x, lambda x: 1.0, 0.5),
    "unlike entries": (lambda x: 1e6 * x[0] ** 2 + 1e-3 * x[1] ** 2, lambda x: x * [2e6, 2e-3, 0], [1, 1, 1]),
    "jacobian": (softmax, lambda x: np.diag(softmax(x)) - np.outer(softmax(x), softmax(x)), w),
    "elementwise": (np.sin, np.cos, X[:2]),
    "many outputs": (lambda a: np.sin(a * y.repeat(10)), lambda a: y.repeat(10) * np.cos(a * y.repeat(10)), 0.3),
}


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize("factor, verdict", [(1, "pass"), (-1, "fail"), (0, "fail"), (1.001, "fail")])
def test_right_and_wrong(name, factor, verdict):
    f, slope, x = RIGHT[name]
    assert tg.gradcheck(f, x, grad=lambda x: factor * slope(x)).verdict == verdict


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.floats(-12, 12), st.floats(-9, 9), st.floats(-3, 17), st.floats(0.1, 1.4), st.sampled_from([float, single]))
def test_never_the_opposite_verdict(height, width, lift, place, rounding):
    a, s = 10**height, 10**width
    f = lambda x: a * (10**lift + float(np.sin(rounding(x / s))))
    slope = lambda x: a * np.cos(x / s) / s
    assert tg.gradcheck(f, place * s, slope).verdict in ("pass", "inconclusive")
    assert tg.gradcheck(f, place * s, lambda x: 1.001 * slope(x)).verdict in ("fail", "inconclusive")


@pytest.mark.parametrize(
    "f, x",
    [
        (lambda x: 1e9 + np.cos(x), 0),
        (np.cos, np.pi),
        (lambda x: x**3, 0),
        (lambda x: tg.relu(x) ** 2, 0),
        (lambda x: x - np.clip(x, -2e-3, 2e-3), 1e-3),
        (np.floor, 0.5),
        (lambda x: 3.0, 1),
        (lambda x: np.sum(tg.softmax(x)), w),
        (lambda x: np.sum(np.tanh(x)), [0.5, 17, 40]),
        (lambda w: tg.mse(X @ w, y), np.linalg.lstsq(X, y)[0]),
        (lambda z, shift: tg.logsumexp(z + shift) - shift, {"z": w, "shift": 0}),
    ],
)
def test_slopes_of_zero_pass(f, x):
    tg.assert_gradients(f, x)


@pytest.mark.parametrize(
    "f, claimed, words",
    [
        (abs, 0, "-1 on the left and 1 on the right, and the gradient, 0, lies between"),
        (lambda x: 5 + max(x, 0) + np.sin(x), 3, "1 on the left and 2 on the right, and the gradient, 3, does NOT"),
        (np.sign, 0, "inf on the left"),
        (lambda x: float(x > 0), 0, "jump"),
        (lambda x: abs(x) ** 0.5, 0, "cusp"),
        (lambda x: float(x == 0), 0, "jump"),
    ],
)
def test_kinks(f, claimed, words):
    report = tg.gradcheck(f, 0, lambda x: claimed)
    assert report.verdict == "kink" and words in report.reason and not report


@pytest.mark.parametrize(
    "f, slope, x, words",
    [
        (np.log, lambda x: 1 / x, -1, "outside the domain"),
        (math.log, lambda x: 1 / x, -1, "ValueError"),
        (np.sin, np.cos, np.nan, "outside the domain"),
        (np.sqrt, lambda x: 0.5 / np.sqrt(x), 0, "infinite"),
        (lambda x: x + generator.normal(), lambda x: 1, 1, "not deterministic"),
        (lambda x: np.sin(np.float16(x)), np.cos, 1, "noisy"),
        (lambda x: 1e17 + np.sin(x), np.cos, 1, "lost in rounding"),
        (lambda x: 1e20 * x[0] + np.sin(x[1]), lambda x: [1e20, -np.cos(x[1])], [1, 1], "lost in rounding"),
    ],
)
def test_inconclusive_says_why(f, slope, x, words):
    report = tg.gradcheck(f, x, slope)
    assert report.verdict == "inconclusive" and words in report.reason and not report


def test_a_gradient_that_is_wrong_only_at_the_point_fails():
    assert tg.gradcheck(np.sin, 0, lambda x: np.cos(x) * (x != 0)).verdict == "fail"
    assert tg.gradcheck(np.sinc, 0, lambda x: (np.cos(np.pi * x) - np.sinc(x)) / x).verdict == "fail"


@pytest.mark.parametrize(
    "x",
    [np.arange(1, 4), [1, 2, 3], single([1, 2, 3]), pd.Series([1, 2, 3]), pd.DataFrame({"a": [1, 2], "b": [3.0, 4]})],
)
def test_kinds_of_input(x):
    assert tg.gradcheck(lambda x: np.sum(x**3), x)
    assert tg.gradcheck(lambda x: np.sum(x**3), x, lambda x: (3 * x**2).tolist())


def test_a_value_as_the_point_and_a_tracked_value_from_outside():
    x, outside = tg.Value([1.0, 2.0]), tg.Value(3.0)
    assert tg.gradcheck(lambda x: (outside * x.tanh()).sum(), x, order=2)
    assert x.grad is None and outside.grad is None


def test_functions_that_overwrite_their_input_and_share_a_buffer():
    buffer, x = np.empty(2), np.array([1.0, 2.0])

    def f(x):
        x *= 2
        return np.square(x, out=buffer)

    def slope(x):
        x *= 8
        buffer[:] = x
        return buffer

    assert tg.gradcheck(f, x, slope)
    assert x.tolist() == [1, 2]


def test_nested_parameters():
    x = {"layers": [{"w": X[:2]}, {"w": X[2:4]}], "b": 1}
    f = lambda layers, b: np.sum(layers[0]["w"] * layers[1]["w"]) * b

    def slope(layers, b):
        second = layers[0]["w"] * b
        second[1, 2] += 1
        return {"b": f(layers, 1), "layers": ({"w": layers[1]["w"] * b}, {"w": second})}

    assert tg.gradcheck(f, x, order=2)
    assert tg.gradcheck(f, x, slope).worst == ("layers", 1, "w", 1, 2)
    assert tg.gradcheck(lambda a, b: {"sum": a + b, "both": (a * b, np.sin(a))}, {"a": w, "b": 2.0}, order=2)


@pytest.mark.parametrize(
    "arguments, error, words",
    [
        ((np.sin, "one"), TypeError, "text"),
        ((np.sin, []), ValueError, "no numbers"),
        ((np.sin, [[1], [1, 2]]), ValueError, "ragged"),
        ((lambda x: None, 1), TypeError, "return"),
        ((np.sin, 1, lambda x: None), TypeError, "return"),
        ((0.84, 1, 0.54), TypeError, "function"),
        ((np.sin, 1, None, 3), ValueError, "1 or 2"),
        ((np.sin, 1, np.cos, 2), ValueError, "hessian"),
        ((lambda a: a, {"a": 1}, lambda a: (1,)), TypeError, "structure"),
        ((math.sin, 1), tg.GradientError, "Value"),
    ],
)
def test_bad_input(arguments, error, words):
    with pytest.raises(error, match=words):
        tg.gradcheck(*arguments)


BIG = generator.normal(size=20_000)


@pytest.mark.parametrize("factor", [1, 0, 1.0001, np.nan])
@pytest.mark.parametrize(
    "f, slope, x",
    [
        (lambda x: np.sum(x**2), lambda x: 2 * x, BIG),
        (lambda x: np.sum(np.log(x)), lambda x: 1 / x, 10 ** (2 * BIG)),
        (lambda x: np.sum(np.exp(x)), np.exp, 0 * BIG),
        (lambda x: np.sum(abs(x)), np.sign, BIG),
        (logsumexp, softmax, BIG),
    ],
)
def test_one_bad_entry_among_many(f, slope, x, factor):
    calls, spoil = [], np.where(np.arange(x.size) == 12_345, factor, 1)
    report = tg.gradcheck(lambda x: calls.append(1) or f(x), x, lambda x: spoil * slope(x))
    assert report if factor == 1 else (report.verdict, report.worst) == ("fail", (12_345,))
    assert "sampled" in str(report) and len(calls) < 2000


def test_one_kink_among_many_and_many_outputs():
    report = tg.gradcheck(lambda x: np.sum(abs(x)), np.where(np.arange(2000) == 77, 0, BIG[:2000]))
    assert (report.verdict, report.worst) == ("kink", (77,))
    assert "outputs were sampled" in str(report := tg.gradcheck(np.tanh, BIG[:2000])) and report


def test_rounding_at_the_narrowest_steps_is_not_taken_for_a_cusp():
    points = np.random.default_rng(2).uniform(-26, 26, 300)
    assert {tg.gradcheck(lambda x: np.exp(-x * x), x, lambda x: 0).verdict for x in points} == {"fail"}


def test_the_residue_of_terms_that_cancel_never_fails():
    for seed in range(300):
        random = np.random.default_rng(seed)
        c = random.normal(size=100)
        c -= c.mean()
        d = random.normal(size=100) + 10 ** random.uniform(0, 3)
        assert tg.gradcheck(lambda x, c=c, d=d: np.sum(d + c * x), random.normal()).verdict != "fail"


def test_a_point_that_is_not_finite_is_outside_even_a_domain_that_takes_it():
    assert "x holds NaN or infinity" in tg.gradcheck(np.tanh, np.inf).reason


def test_arithmetic_errors_and_nan_at_the_point_are_outside_the_domain():
    assert "ZeroDivisionError" in tg.gradcheck(lambda x: 1 / float(x), 0, lambda x: 0).reason
    assert "NaN or infinite at x" in tg.gradcheck(np.log, -1).reason


def test_infinity_away_from_the_point_is_outside_the_domain():
    assert tg.gradcheck(lambda x: np.exp(x) if x >= 0 else np.inf, 0, np.exp)


def test_a_function_with_no_outputs():
    with pytest.raises(ValueError, match="returned no numbers"):
        tg.numerical_gradient(lambda x: np.zeros(0), 1)


def test_a_tensor_is_detached_before_it_is_read():
    class Tensor:
        def __init__(self, data):
            self.detach = lambda: data

    assert tg.gradcheck(lambda x: Tensor(np.sin(x)), 1, lambda x: Tensor(np.cos(x)))


def test_one_output_or_one_slope_may_sit_in_an_array():
    assert tg.gradcheck(lambda x: np.array([x @ x]), w, lambda x: 2 * x)
    assert tg.gradcheck(np.sin, 1, lambda x: np.array([[np.cos(x)]]))


@pytest.mark.parametrize("changed", [{2}, range(5, 1000)], ids=["once, early", "for good, late"])
def test_a_function_that_changes_only_now_and_then(changed):
    calls = itertools.count()
    report = tg.gradcheck(lambda x: x + (next(calls) in changed), 1, lambda x: 1)
    assert "not deterministic" in report.reason


def test_a_sum_in_another_order_is_still_deterministic():
    random = np.random.default_rng(0)
    assert tg.gradcheck(lambda x: np.sum(random.permutation(x * y**2)), 1, lambda x: np.sum(y**2))
