"""Bounds and fixed parameters."""

import math

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_gd as tg

RNG = np.random.default_rng(0)
X = RNG.normal(size=(64, 4)) + [0, 1, 1, 0]
Y = X @ [2, -1, 0.5, 3] + 0.1 * RNG.normal(size=64)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 8), st.sampled_from(["gauss-newton", "newton", "lbfgs", "differences"]))
def test_bounded_least_squares_is_scipys_and_the_loss_is_never_called_outside(seed, size, method):
    rng = np.random.default_rng(seed)
    A, y = (
        (rng.normal(size=(20, size)) + 2 * rng.normal(size=(20, 1))) * 10 ** rng.uniform(-2, 2, size),
        rng.normal(size=20),
    )
    low, high = rng.choice([-np.inf, -0.1, 0], size), rng.choice([np.inf, 0.01, 0.3], size)

    def loss(w):
        assert (w >= low).all() and (w <= high).all()
        return np.sum(((A.dot(w) if method == "differences" else A @ w) - y) ** 2)

    options = {} if method == "differences" else {"method": method}
    result = tg.minimize(loss, np.zeros(size), bounds=list(zip(low, high, strict=True)), **options)
    answer = scipy.optimize.lsq_linear(A, y, (low, high), "bvls", tol=1e-14)
    assert result.status == "converged" and A @ result.x == pytest.approx(A @ answer.x, abs=1e-6)
    assert result.at_bounds == [f"x[{k}]" for k in np.flatnonzero(answer.active_mask)]


@pytest.mark.parametrize("size", [150, 600])
def test_many_bounds_give_exact_zeros_in_few_steps(size):
    A, y = RNG.normal(size=(2 * size, size)), RNG.normal(size=2 * size)
    result, answer = (
        tg.minimize(lambda w: tg.mse(A @ w, y), np.ones(size), bounds=(0, None)),
        scipy.optimize.nnls(A, y)[0],
    )
    assert result.success and list(result.x == 0) == list(answer == 0) and result.iterations < 80
    assert result.x == pytest.approx(answer, abs=1e-8)


RUNS = {
    "search": (tg.minimize, {}),
    **{name: (tg.minimize, {"method": name, "lr": 0.02}) for name in ("gd", "momentum", "nesterov", "adam")},
    "rmsprop": (tg.minimize, {"method": "rmsprop", "lr": lambda step: 0.05 * 0.99**step}),
    "fit": (tg.fit, {"seed": 0}),
    "fit with a rate": (tg.fit, {"seed": 0, "lr": 0.01}),
    "fit on all rows": (tg.fit, {"batch_size": None, "lr": 0.1}),
}


@pytest.mark.parametrize("through", [lambda w: w, np.asarray], ids=["backprop", "differences"])
@pytest.mark.parametrize("name", RUNS)
def test_every_method_keeps_to_them(name, through):
    def loss(w, rest, X, y):
        assert w[0] <= 1 and w[2] == 0.25 and rest == 3
        return tg.mse(X[:, :3] @ through(w) + rest * X[:, 3], y)

    solve, options = RUNS[name]
    limits = {"w": ([None, None, 0.25], [1, None, 0.25])}
    result = solve(loss, {"w": [0, 0, 0.25], "rest": 3}, {"X": X, "y": Y}, bounds=limits, fixed=["rest"], **options)
    free = np.linalg.lstsq(X[:, 1:2], Y - X @ [1, 0, 0.25, 3])[0][0]
    assert result.success and result.at_bounds == ["w[0]"] and "never uses" not in result.message
    assert [*result.x["w"], result.x["rest"]] == [1, pytest.approx(free, abs=0.03), 0.25, 3]


def test_a_compiled_loop_keeps_to_them(compiler):
    run = lambda backend: tg.minimize(lambda w: tg.mse(X @ w, Y), np.zeros(4), lr=0.1, bounds=(0, 2), backend=backend)
    assert run(compiler).x == pytest.approx(run("eager").x) and run(compiler).at_bounds == ["x[1]", "x[3]"]


@pytest.mark.parametrize(
    "loss, start, bounds, answer",
    [
        (lambda x: x**2, 5, (0, None), 0),
        (lambda x: x**4 + 1, 5, (0, None), 0),
        (np.sqrt, 5, (0, None), 0),
        (math.sqrt, 5, (0, None), 0),
        (lambda x: 1 + np.exp(-x), 0, (None, 100), 100),
        (lambda x: np.exp(-x), 0, (None, 1e4), 1e4),
        (lambda x: x @ [1, -2.0], [0, 0], (-1, 1), [-1, 1]),
        (lambda x: -x @ x, [0.1, 0], scipy.optimize.Bounds(0, [1, 2]), [1, 2]),
        (lambda x: x[0] * x[1], [0, 0], zip([0, 0], [1, 1], strict=True), [0, 0]),
        (lambda x: np.sum(x), np.float32([1, 1]), (0.1, None), np.float32([0.1, 0.1])),
    ],
)
def test_an_optimum_on_a_bound_is_exactly_on_it(loss, start, bounds, answer):
    result = tg.minimize(loss, start, bounds=bounds)
    assert (
        result.status == "converged" and np.array_equal(result.x, answer) and len(result.at_bounds) == np.size(answer)
    )


def test_a_start_on_a_bound_where_the_slope_is_infinite():
    assert tg.minimize(lambda x: x - np.sqrt(x), 0, bounds=(0, None)).x == pytest.approx(0.25)
    assert tg.maximize(lambda p: -np.sum(p * np.log(p)), [0.9, 0.1], bounds=(0, 1)).x == pytest.approx(1 / np.e)


def test_names_reach_into_nested_starts_and_arrays():
    loss = lambda layers, w: np.sum((layers[0] - 5) ** 2) + (layers[1] - 5) ** 2 + np.sum((w - 5) ** 2)
    start = {"layers": (np.zeros((1, 2)), 0), "w": [0, 0]}
    result = tg.minimize(loss, start, bounds={"layers": (None, 1), "layers[1]": (0, 2)}, fixed="w[1]")
    assert np.hstack([result.x["layers"][0][0], result.x["layers"][1], result.x["w"]]) == pytest.approx([1, 1, 2, 5, 0])
    assert list(tg.minimize(lambda x: np.sum((x - 5) ** 2), [0, 0], fixed=[0]).x) == [0, 5]


@pytest.mark.parametrize("cosh", [np.cosh, math.cosh])
def test_the_loss_can_be_asked_for_at_another_fixed_value(cosh):
    result = tg.minimize(lambda a, b: cosh(a) + b, {"a": 1, "b": 0}, fixed=["b"])
    assert result.loss_at({"a": 0, "b": 2}) == 3


def test_a_large_fixed_array_costs_no_curvature():
    result = tg.minimize(
        lambda a, table: np.sum((a * table - 2) ** 2), {"a": 0, "table": np.ones(200_000)}, fixed=["table"]
    )
    assert result.method == "gauss-newton" and result.x["a"] == pytest.approx(2)


@pytest.mark.parametrize(
    "start, options, words",
    [
        ({"a": 0}, {"bounds": {"a": (1, 2)}}, r"start of a, 0, is outside its bounds \(1, 2\)"),
        ({"a": [0, 0]}, {"bounds": {"a": ([0, 1], [1, -1])}}, r"bounds of a\[1\] are reversed"),
        ({"a": 0}, {"bounds": {"b": (0, 1)}}, "bounds names 'b'"),
        ({"a": 0}, {"fixed": ["b"]}, "fixed names 'b'"),
        ({"a": 0}, {"fixed": ["a"]}, "every parameter is fixed"),
        ({"a": 0}, {"bounds": {"a": 1}}, "bounds of a must be one pair"),
        ({"a": 0}, {"bounds": {"a": (np.nan, 1)}}, "bound of a is NaN"),
        ({"a": 0}, {"bounds": {"a": ("0", 1)}}, "bound of a must be a number"),
        ({"a": [0, 0, 0]}, {"bounds": {"a": ([0, 0], 1)}}, r"fits its shape \(3,\)"),
        ([0, 0, 0, 0], {"bounds": [(0, 1)] * 3}, "a pair for each element"),
        ([0, 0], {"bounds": ([0, 0], [1, 1])}, "list of pairs"),
    ],
)
def test_bad_ones_are_named(start, options, words):
    with pytest.raises(ValueError, match=words):
        tg.minimize(lambda a: np.sum(a**2), start, **options)


def test_a_resumed_run_must_keep_them():
    with pytest.warns(tg.ConvergenceWarning):
        first = tg.minimize(lambda x: x**2, 5, lr=0.1, max_iters=2, bounds=(1, None))
    assert tg.minimize(lambda x: x**2, 5, lr=0.1, bounds=(1, None), resume=first).x == 1
    with pytest.raises(ValueError, match=r"was \(1, inf\)"):
        tg.minimize(lambda x: x**2, 5, lr=0.1, resume=first)
