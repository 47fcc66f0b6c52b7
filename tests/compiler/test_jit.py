"""Compiled code gives what the plain call gives."""

import dataclasses
import functools
import math
import pickle
import random
import time
import types
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import programs
import pytest
from hypothesis import given, settings
from operations import ROWS, inputs

import tinygrad_gd as tg
from tinygrad_gd.tree import leaves

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

SCALE = 2.0


def replayed(compiled, *args):
    """The result of the latest recording itself, with no way back to the plain call."""
    result = compiled._entries[0](args, {})
    assert result, "a guard failed"
    return result[0]


def assert_compiles(f, args, other, backend):
    """Record at `args`, then hold the compiled code to the plain call at `other`."""
    compiled = tg.jit(f, backend=backend)
    compiled(*args)
    assert (compiled.mode, compiled.backend) == ("replay", backend), compiled.reason
    for got, want in zip(leaves(replayed(compiled, *other)), leaves(f(*other)), strict=True):
        assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype)
        slack = 0 if backend == "numpy" else 1e4 * np.finfo(want.dtype).eps
        np.testing.assert_allclose(got, want, rtol=slack, atol=slack * np.max(np.abs(want), initial=0))
    return compiled


def assert_row_compiles(name, backend, dtype=float):
    function, shapes = ROWS[name]
    args = tuple(inputs(shapes, dtype))
    f = tg.value_and_grad(lambda args: np.sum(np.sin(function(*args))))
    assert_compiles(f, [args], [tuple(arg * dtype(1.00001) for arg in args)], backend)


@pytest.mark.parametrize("name", ROWS)
def test_numpy_gives_each_operation_bit_for_bit(name):
    assert_row_compiles(name, "numpy")


@pytest.mark.parametrize("place", range(0, len(ROWS), 17))
def test_numba_on_a_sample_of_the_operations(place):
    pytest.importorskip("numba")
    assert_row_compiles(list(ROWS)[place], "numba", np.float32 if place % 4 == 1 else float)


def assert_program_compiles(program, backend):
    f = tg.value_and_grad(lambda x: programs.run(program, x))
    assert_compiles(f, [programs.start(0)], [programs.start(1)], backend)


@given(programs.programs)
def test_random_programs_on_numpy(program):
    assert_program_compiles(program, "numpy")


@settings(max_examples=15)
@given(programs.programs)
def test_random_programs_on_numba(program):
    pytest.importorskip("numba")
    assert_program_compiles(program, "numba")


N = 150_001
_rng = np.random.default_rng(0)
TABLE, COLUMN, LABELS = tg.constant(_rng.normal(size=(N, 5))), _rng.normal(size=N), _rng.integers(0, 3, N)
LARGE = {
    "stencil": (lambda x: np.sum((x[2:] - 2 * x[1:-1] + x[:-2] ** 2) ** 2) + np.max(np.exp(x[5:])), (N,)),
    "ends and strides": (lambda x: np.sum(x[::2] ** 3) * x[0] + np.sum(np.sin(x[::-1] * COLUMN)), (N,)),
    "table": (lambda w: np.mean(np.logaddexp(0, TABLE @ w * COLUMN)) + w @ w, (5,)),
    "two passes": (lambda w: np.std(TABLE @ w) + np.sum(np.var(TABLE * w, axis=0)), (5,)),
    "classes": (lambda W: tg.cross_entropy(np.tanh(TABLE @ W), LABELS), (5, 3)),
    "lookup": (lambda e: np.sum((e[LABELS] - COLUMN) ** 2), (3,)),
    "layers": (lambda W: np.sum(np.tanh(np.tanh(TABLE[:64, :1] * W[0] @ W.T) @ W[::-1]) ** 2), (40, 40)),
    "image": (
        lambda u: np.sum(np.hypot(u[1:, 1:] - u[1:, :-1], u[1:, 1:] - u[:-1, 1:] * u[0, 1:]) + u[:-1, 1:]),
        (400, 300),
    ),
    "grid": (lambda u: np.sum(np.sqrt((u[1:, 1:] - u[1:, :-1]) ** 2 + (u[1:, 1:] * u[:-1, 1:]) ** 2)), (400, 300)),
    "tall layers": (lambda W: np.mean((np.tanh(np.tanh(TABLE @ W[:5]) @ W.T) - 1) ** 2), (20, 20)),
    "through NumPy": (lambda x: np.sum(np.cumsum(np.sin(x))[::7] ** 2) + np.sum(np.sort(x * COLUMN)[:9]), (N,)),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_work(name, compiler):
    f, shape = LARGE[name]
    x, other = np.random.default_rng(1).normal(size=(2, *shape))
    assert_compiles(tg.value_and_grad(f), [x], [np.asfortranarray(other)], compiler)


def test_a_hessian(compiler):
    f = lambda b: np.sum((b[0] * np.exp(-b[1] * COLUMN[:20]) - 1) ** 2)
    assert_compiles(tg.hessian(f), [np.array([1.0, 0.5])], [np.array([2.0, -0.1])], compiler)


def test_native_functions_are_accurate_everywhere():
    pytest.importorskip("numba")
    sizes = np.concatenate([10 ** np.random.default_rng(0).uniform(-323, 308, 4000), np.linspace(0, 750, 4001)])
    x = np.concatenate([sizes, -sizes, 1 + sizes, [np.inf, -np.inf, np.nan, -1, 709.78], np.pi / 2 * np.arange(99)])
    unary = (np.exp, np.log, np.log1p, np.tanh, np.sign, tg.softplus, tg.sigmoid, tg.relu)

    def f(x, y):
        angle = np.clip(x, -1e14, 1e14)
        binary = [each(x, y) for each in (np.logaddexp, np.maximum, np.minimum)]
        return [*(each(x) for each in unary), *binary, np.sin(angle), np.cos(angle)]

    sine = tg.jit(np.sin, backend="numba")
    assert [sine(1.0), sine(1e300)] == [np.sin(1.0), np.sin(1e300)]
    compiled = tg.jit(f, backend="numba")
    for y in (np.roll(x, 1), np.roll(x, -1), x):
        compiled(x, y)
        for got, want in zip(replayed(compiled, x, y), f(x, y), strict=True):
            np.testing.assert_allclose(got, want, rtol=2e-15, atol=1e-307)


def test_guards_follow_branches_and_shapes(compiler):
    def f(x):
        while np.sum(x) < 10:
            x = 2 * x
        return np.sum(x[x > 3] ** 2)

    compiled = tg.jit(tg.grad(f), backend=compiler)
    for x in np.array([[1, 2], [2, 1], [0.1, 2], [6, 7], [1, 2]]):
        assert list(compiled(x)) == list(tg.grad(f)(x))


def test_the_cache_is_bounded():
    compiled = tg.jit(tg.grad(lambda x: np.sum(x**2)), backend="numpy")
    assert all(list(compiled(np.ones(n))) == [2] * n for n in range(1, 100))
    assert len(compiled._entries) <= 8


def test_errors_warnings_and_dropped_elements_are_as_in_eager_mode(compiler):
    pick = tg.jit(tg.grad(lambda x, at: np.sum(np.sqrt(x)[at])), backend=compiler)
    assert list(pick(np.array([1.0, 4.0]), np.array([0, 0]))) == [1, 0]
    assert list(pick(np.array([-1.0, 4.0]), np.array([1, -1]))) == [0, 0.5]
    with pytest.raises(IndexError):
        pick(np.ones(2), np.array([0, 10**9]))
    for _ in range(2):
        with pytest.warns(tg.GradientWarning, match=r"sqrt.*test_jit\.py"):
            pick(np.zeros(2), np.array([0, 1]))


@dataclasses.dataclass
class Model:
    weight: float
    unused: object = None

    @property
    def double(self):
        return 2 * self.weight

    def loss(self, x):
        return self.double * x


class Doubled(Model):
    def loss(self, x):
        return super().loss(x) * SCALE


def scaled(x, k=1.0):
    return SCALE * k * x


def test_nothing_that_the_function_reads_goes_stale(monkeypatch):
    k, table, listed, keyed = 1.0, np.ones((2, 2)), [1.0], {"k": [1.0]}
    space, model, fixed = (
        types.SimpleNamespace(inner=types.SimpleNamespace(k=1.0)),
        Doubled(1.0, random.Random()),
        tg.constant([1.0]),
    )
    column, series, helper = table[:, 0], pd.Series([1.0]), functools.partial(scaled, k=np.ones(()))

    def f(x):
        factors = [k, column.sum(), sum(listed), keyed["k"][0], space.inner.k, fixed[0], series.sum(), math.sqrt(4)]
        return model.loss(helper(x)) * math.prod(factor for factor in factors)

    compiled = tg.jit(tg.grad(f), backend="numpy")

    def rebind():
        nonlocal k
        k = 3.0

    changes = [
        lambda: None, rebind, lambda: table.fill(2), lambda: listed.append(1.0), lambda: keyed["k"].insert(0, 5.0),
        lambda: setattr(space.inner, "k", 7.0), lambda: setattr(model, "weight", 0.5), lambda: fixed.data.fill(3),
        lambda: fixed.data.fill(4), lambda: series.update(pd.Series([9.0])), lambda: helper.keywords["k"].fill(3),
        lambda: monkeypatch.setitem(globals(), "SCALE", 11.0), lambda: helper.keywords.update(k=13.0),
        lambda: monkeypatch.setattr(Model, "double", property(lambda self: 17.0)),
        lambda: monkeypatch.setattr(Model, "loss", lambda self, x: 19 * x),
    ]  # fmt: skip
    seen = []
    for change in changes:
        compiled = tg.jit(tg.grad(f), backend="numpy")
        compiled(1.0)
        assert compiled.mode == "replay", compiled.reason
        change()
        seen.append(tg.grad(f)(1.0))
        assert [compiled(1.0), compiled(1.0)] == [seen[-1]] * 2
    assert len(set(seen)) == len(changes)


def impure_functions():
    rng, stream, calls, count = np.random.default_rng(0), iter(range(1, 99)), [], np.zeros(1)
    draw, total, noisy = rng.random, 0, tg.primitive(lambda x: x, lambda g, out, x: g * random.random())

    def counted(x):
        nonlocal total
        total += 1
        return x * total

    def in_place(x):
        count[0] += 1
        return x * count[0]

    @np.errstate(all="ignore")
    def decorated(x):
        return x * draw()

    @functools.wraps(np.sum)
    def disguised(x):
        return x * draw()

    vectorized = np.vectorize(lambda k: draw())

    def importing(x):
        import random

        return x * random.random()

    return [
        lambda x: x * rng.normal(), lambda x: x * draw(), lambda x: x * np.random.rand(), lambda x: x * random.random(),
        lambda x: x * np.random.default_rng().random(), lambda x: x * time.perf_counter_ns(),
        lambda x: x * next(stream),
        lambda x: x * sum(n for n, _ in zip(stream, "a", strict=False)), lambda x: calls.append(1) or x * len(calls),
        counted, in_place, importing, noisy, decorated, disguised, lambda x: x * vectorized(1),
    ]  # fmt: skip


@pytest.mark.parametrize("place", range(len(impure_functions())))
def test_an_impure_function_runs_on_every_call(place):
    compiled = tg.jit(tg.grad(impure_functions()[place]), backend="numpy")
    assert len({compiled(1.0) for _ in range(20)}) == 20
    assert compiled.mode == "retrace" and compiled.reason


def test_an_impure_function_draws_as_the_plain_one(compiler):
    def dropout(seed):
        rng = np.random.default_rng(seed)
        return tg.value_and_grad(lambda x: np.sum(np.tanh(x * (rng.random(4) < 0.5)) * rng.normal() + x[1] ** 2))

    plain, compiled = dropout(0), tg.jit(dropout(0), backend=compiler)
    for x in np.random.default_rng(1).normal(size=(12, 4)):
        np.testing.assert_allclose(np.hstack(compiled(x)), np.hstack(plain(x)), rtol=1e-13)
    assert (compiled.mode, compiled.backend) == ("retrace", "eager") and "rng" in compiled.source


def test_arguments_of_every_kind():
    def f(p, data, power=2, mode="sum"):
        return {"y": getattr(np, mode)(p["w"] * data) ** power + p["b"][0], "n": 3}

    g = lambda p, data, power=2: {"y": np.sum(p["w"] * data) ** power + p["b"][0], "n": 3}
    for function in (f, g):
        compiled = tg.jit(function, backend="numpy")
        for data in (np.ones(2), tg.constant([1.0, 3.0]), 2.0, np.float32(3), pd.Series([5.0, 1.0]), np.arange(2)):
            for power in (2, 3, 2):
                p = {"w": np.array([1.0, 2.0]), "b": (float(power),)}
                assert compiled(p, data, power=power) == function(p, data, power=power)
    same = np.ones(2)
    difference = tg.jit(lambda a, b: a - b, backend="numpy")
    assert [difference(same, same)[0], difference(same, 3 * same)[0]] == [0, -2]


def test_a_function_that_changes_its_argument_goes_on_doing_so():
    def double(x):
        x *= 2
        return x.sum()

    compiled, x = tg.jit(double, backend="numpy"), np.ones(1)
    assert [compiled(x) for _ in range(3)] == [2, 4, 8]


def test_a_function_that_can_tell_it_is_recorded_is_not_replayed():
    weights = {True: 2.0}
    compiled = tg.jit(tg.grad(lambda x: x * weights.get(x > 0, 5.0)), backend="numpy")
    assert [compiled(x) for x in (1.0, 1.0, -1.0, -1.0, 1.0)] == [2, 2, 5, 5, 2]


def test_masks_change_in_place_and_print_as_in_the_plain_call():
    def f(x):
        mask = alias = x > 1.5
        mask &= x < 2.5
        return np.sum(x * alias)

    for function in (f, lambda x: x[0] * len(str(np.argmax(x)))):
        compiled, x = tg.jit(tg.value_and_grad(function), backend="numpy"), np.array([1.0, 2.0, 3.0])
        assert [compiled(x)[0] for _ in range(2)] == [function(x)] * 2


def test_a_float_argument_stays_a_python_float_where_that_shows():
    single = np.ones(2, np.float32)
    scale, count = (tg.jit(f, backend="numpy") for f in (lambda k: single * k, lambda k: (k > 0) + (k > 1)))
    assert [(scale(0.1).dtype, count(2.0)) for _ in range(2)] == [(np.float32, 2)] * 2


def test_changes_inside_arguments_go_on():
    def counts(w, state):
        state["t"] += 1
        return w * state["t"]

    def doubles(w, y):
        part = y[:1]
        part *= 2
        return w * part[0]

    class Scaled(NamedTuple):
        a: float

        def next(self):
            return self.a * stream.pop()

    stream = [4, 3, 2, 1]
    cases = [(counts, {"t": 0}, [1, 2, 3, 4]), (lambda w, q: w * q.pop(), stream[:], [1, 2, 3, 4])]
    cases += [(doubles, np.ones(2), [2, 4, 8, 16]), (lambda w, p: w * p.next(), Scaled(1.0), [1, 2, 3, 4])]
    for f, argument, slopes in cases:
        compiled = tg.jit(tg.grad(f), backend="numpy")
        assert [compiled(1.0, argument) for _ in slopes] == slopes


def test_empty_assignments_small_integers_and_checks(compiler):
    def f(x, counts):
        y = x * (counts > -1) * (counts < 300)
        y[:0] = y[3:] = 0
        return np.sum(y**2)

    args = [np.array([1.0, 2.0, 3.0]), np.array([0, 100, 255], np.uint8)]
    assert_compiles(tg.value_and_grad(f), args, args, compiler)
    checked = tg.jit(lambda A: (np.linalg.cholesky(A), A.sum())[1], backend=compiler)
    checked(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        checked(-np.eye(2))


def test_numbers_that_python_reads_are_guarded():
    compiled = tg.jit(tg.grad(lambda x, k: x * x.item() * math.sqrt(k)), backend="numpy")
    assert [compiled(*args) for args in [(1.0, 4.0), (2.0, 4.0), (2.0, 9.0), (1.0, 4.0)]] == [2, 4, 6, 2]


def test_results_are_never_overwritten_and_threads_do_not_collide(compiler):
    compiled = tg.jit(lambda x: (x, (x + 1)[1:], np.sum((x * 2 + 1) ** 2), np.zeros(2)), backend=compiler)
    compiled(np.zeros(5000))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: compiled(np.full(5000, float(k))), range(200)))
    results[0][3][0] = 1
    assert [(a[0], b[0], c, d[0]) for a, b, c, d in results[1:]] == [
        (k, k + 1, 5000 * (2 * k + 1) ** 2, 0) for k in range(1, 200)
    ]


def test_the_source_is_readable_and_users_text_stays_text():
    compiled = tg.jit(tg.grad(lambda weight: np.sin(weight) * np.sin(weight) + 0 * 5))
    compiled(1.0)
    assert "(weight):" in compiled.source and compiled.source.count("np.sin(weight)") == 1
    keys = ["np", "for", "a): raise SystemExit #\n", "t1", "", "1", "ﬁ", "fi"]
    total = tg.jit(tg.grad(lambda p: sum(n * p[key] ** 2 for n, key in enumerate(keys))), backend="numpy")
    total(dict.fromkeys(keys, 1.0))
    assert list(replayed(total, dict.fromkeys(keys, 2.0)).values()) == [4 * n for n in range(8)]


def test_auto_climbs_only_as_time_is_spent():
    compiled = tg.jit(tg.grad(np.sin))
    assert (compiled(0.0), compiled.backend) == (1, "eager")
    assert {compiled(0.0) for _ in range(3000)} == {1} and compiled.backend == "numpy"
    assert pickle.loads(pickle.dumps(tg.jit(np.sin)))(0.0) == 0
    with pytest.raises(ValueError, match="backend"):
        tg.jit(np.sin, backend="gpu")


@pytest.mark.parametrize("options", [{"lr": 0.01}, {"lr": 0.01, "method": "adam"}, {}])
@pytest.mark.parametrize("batch_size", [1, 32])
def test_the_compiled_loop_follows_the_eager_one(compiler, options, batch_size):
    loss = lambda w, b, X, y: np.mean(np.logaddexp(0, -y * (X @ w + b)))
    data = {"X": TABLE[:101], "y": np.sign(COLUMN[:101])}
    eager, compiled = (
        tg.fit(
            loss, {"w": np.zeros(5), "b": 0}, data, batch_size=batch_size, epochs=3, seed=0, backend=backend, **options
        )
        for backend in ("eager", compiler)
    )
    np.testing.assert_allclose(compiled.x["w"], eager.x["w"], rtol=0 if compiler == "numpy" else 1e-9)
    np.testing.assert_allclose(compiled.history.loss, eager.history.loss, rtol=1e-9)


def test_the_compiled_loop_keeps_the_exact_digits(compiler):
    result = tg.minimize(lambda x: (x + 8) ** 2, -3, lr=0.01, tol=1e-6, backend=compiler)
    assert (result.iterations, result.x) == (571, -7.999951128099857)


def test_a_resumed_run_has_the_digits_of_an_unbroken_one(compiler):
    loss, data = lambda w, X, y: np.mean(np.logaddexp(0, -y * (X @ w))), {"X": TABLE[:96], "y": COLUMN[:96]}
    run = functools.partial(tg.fit, loss, {"w": np.zeros(5)}, data, lr=0.1, method="adam", seed=0, backend=compiler)
    assert list(run(epochs=9, resume=run(epochs=4)).x["w"]) == list(run(epochs=9).x["w"])


def test_a_loop_sees_what_a_callback_changes(compiler):
    target = np.array([1.0])
    options = {"lr": 0.5, "tol": 0, "max_iters": 6, "callback": lambda now: target.fill(now.iterations // 3 * 5)}
    with pytest.warns(tg.ConvergenceWarning):
        result = tg.minimize(lambda x: (x - target[0]) ** 2, 0, backend=compiler, **options)
    with pytest.warns(tg.ConvergenceWarning):
        target.fill(1)
        assert list(result.history.x) == list(
            tg.minimize(lambda x: (x - target[0]) ** 2, 0, backend="eager", **options).history.x
        )
