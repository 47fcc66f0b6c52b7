"""The generated code computes what the engine computes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from hypothesis import given, settings
from numpy.lib import NumpyVersion
from operations.table import ROWS, inputs

import tinygrad_gd as tg
from tinygrad_gd.tree import leaves

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

NUMPY_ROUNDINGS = 4 if NumpyVersion(np.__version__) < "2.4.0" else 0
"""An old `@` adds up a strided array, such as a real part, in another order than the `dot` that replaces it."""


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
        slack = (NUMPY_ROUNDINGS if backend == "numpy" else 1e4) * np.finfo(want.dtype).eps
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
def test_native_code_on_a_sample_of_the_operations(place):
    pytest.importorskip("llvmlite")
    assert_row_compiles(list(ROWS)[place], "native", np.float32 if place % 4 == 1 else float)


def assert_program_compiles(program, backend):
    f = tg.value_and_grad(lambda x: programs.run(program, x))
    assert_compiles(f, [programs.start(0)], [programs.start(1)], backend)


@given(programs.programs)
def test_random_programs_on_numpy(program):
    assert_program_compiles(program, "numpy")


@settings(max_examples=15)
@given(programs.programs)
def test_random_programs_in_native_code(program):
    pytest.importorskip("llvmlite")
    assert_program_compiles(program, "native")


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
    pytest.importorskip("llvmlite")
    sizes = np.concatenate([10 ** np.random.default_rng(0).uniform(-323, 308, 4000), np.linspace(0, 750, 4001)])
    x = np.concatenate([sizes, -sizes, 1 + sizes, [np.inf, -np.inf, np.nan, -1, 709.78], np.pi / 2 * np.arange(99)])
    unary = (np.exp, np.log, np.log1p, np.tanh, np.sign, tg.softplus, tg.sigmoid, tg.relu)

    def f(x, y):
        angle = np.clip(x, -1e14, 1e14)
        binary = [each(x, y) for each in (np.logaddexp, np.maximum, np.minimum)]
        return [*(each(x) for each in unary), *binary, np.sin(angle), np.cos(angle)]

    sine = tg.jit(np.sin, backend="native")
    assert [sine(1.0), sine(1e300)] == [np.sin(1.0), np.sin(1e300)]
    compiled = tg.jit(f, backend="native")
    for y in (np.roll(x, 1), np.roll(x, -1), x):
        compiled(x, y)
        for got, want in zip(replayed(compiled, x, y), f(x, y), strict=True):
            np.testing.assert_allclose(got, want, rtol=2e-15, atol=1e-307)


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


def test_results_are_never_overwritten_and_threads_do_not_collide(compiler):
    compiled = tg.jit(lambda x: (x * 1, (x + 1)[1:], np.sum((x * 2 + 1) ** 2), np.zeros(2)), backend=compiler)
    compiled(np.zeros(5000))
    assert compiled.mode == "replay", compiled.reason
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


def test_floor_division_is_numpys(compiler):
    divide = tg.jit(lambda x, y: x // y + 1, backend=compiler)
    divide(np.ones(3), np.ones(3))
    got = replayed(divide, np.array([np.inf, 1, -1]), np.array([2, 0.1, np.inf]))
    np.testing.assert_array_equal(got, [np.nan, 10, 0])


def test_settings_that_print_alike_are_not_merged():
    wide, narrow = np.linspace(-2, 2, 2001), np.linspace(-2, 2, 2001)
    narrow[3:-3] *= 0.6
    assert repr(wide) == repr(narrow)
    middle = tg.primitive(lambda x, table: x * table[1500], lambda g, out, x, table: g * table[1500])
    f = lambda x: (middle(x, table=wide) - middle(x, table=narrow), np.digitize(x, wide) - np.digitize(x, bins=narrow))
    both = tg.jit(f, backend="numpy")
    both(np.zeros(1))  # where the merged recording would agree
    assert replayed(both, np.array([1.0007])) == (pytest.approx([0.4 * 1.0007]), [-333])


def test_constants_that_print_alike_are_not_merged():
    near = np.float64(1 + 1e-14)
    difference = tg.jit(lambda x: x * near - x * np.float64(1 + 2e-14), backend="numpy")
    with np.printoptions(legacy="1.13"):
        difference(np.zeros(1))
    assert replayed(difference, np.ones(1)) == pytest.approx([-1e-14], rel=0.01, abs=0)


@pytest.mark.parametrize("name", list(ROWS)[::3])
def test_the_interpreter_gives_what_written_code_gives(name):
    function, shapes = ROWS[name]
    args, compiled = inputs(shapes), tg.jit(tg.value_and_grad(lambda args: np.sum(np.sin(function(*args)))))
    compiled._in_python((args,), {}, at_once=True)
    other = [arg * 1.00001 for arg in args]
    interpreted = replayed(compiled, other)
    assert compiled._latest.writer is None and "def " in compiled.source
    np.testing.assert_equal(interpreted, replayed(compiled, other))


def test_auto_goes_through_the_tiers_by_the_count_of_calls(monkeypatch):
    pytest.importorskip("llvmlite")
    monkeypatch.setattr("tinygrad_gd.compiler.compiled.LEEWAY", np.inf)
    x, compiled = np.linspace(0, 1, 30_000), tg.jit(lambda x: np.sum(np.exp(x) * x) if x[0] >= 0 else x[0])
    compiled._in_python((x,), {}, at_once=True)
    tiers = []
    for _ in range(2000):
        assert replayed(compiled, x) == pytest.approx(np.sum(np.exp(x) * x))
        assert not compiled._entries[0]((x - 1,), {})
        tiers.append(type(compiled._latest.writer).__name__)
        if tiers[-1] == "NativeWriter":
            break
    assert list(dict.fromkeys(tiers)) == ["NoneType", "NumpyWriter", "NativeWriter"]
    assert tiers.count("NoneType") == 15 and 100 < len(tiers) < 2000
