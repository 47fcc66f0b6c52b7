"""A recording is held to the plain call, and no failure to compile reaches the user."""

import gc
import tracemalloc

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.compiler import agreement, arguments, program, watch


def fail(*args, **options):
    raise RuntimeError("out of order")


@pytest.mark.parametrize("stage", ["gate.Watch", "program.Recording", "compiled.NumpyWriter", "source.Source.define"])
def test_a_failure_leaves_the_call_to_python(monkeypatch, stage):
    monkeypatch.setattr(f"tinygrad_gd.compiler.{stage}", fail)
    slope = tg.jit(tg.grad(lambda x: x**2), backend="numpy")
    assert [slope(1.0), slope(2.0)] == [2, 4]
    assert slope.mode == "retrace" and "out of order" in slope.reason
    assert tg.minimize(lambda x: (x - 3) ** 2, 0.0, lr=0.5, backend="numpy").x == 3


def test_an_interrupt_is_not_swallowed(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("tinygrad_gd.compiler.compiled.NumpyWriter", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tg.jit(np.sin, backend="numpy")(1.0)


def test_a_failure_in_looking_for_changes_counts_as_a_change():
    class Touchy:
        __eq__ = fail

    class Settings:
        weight, note = 1.0, None

    slope = tg.jit(tg.grad(lambda x: x * Settings.weight), backend="numpy")
    assert (slope(1.0), slope.mode) == (1, "replay")
    Settings.note = Touchy()
    assert slope(1.0) == 1


@pytest.mark.parametrize("build, words", [(fail, "out of order"), (lambda self: lambda x: (x,), "did not give")])
def test_faulty_native_code_leaves_the_call_to_numpy(monkeypatch, build, words):
    pytest.importorskip("llvmlite")
    monkeypatch.setattr("tinygrad_gd.compiler.native.writer.NativeWriter.build", build)
    slope = tg.jit(tg.grad(lambda x: x**2), backend="native")
    assert [slope(1.0), slope(2.0)] == [2, 4]
    assert (slope.mode, slope.backend) == ("replay", "numpy") and words in slope.reason


def test_native_code_is_accepted_where_a_gradient_is_all_rounding():
    pytest.importorskip("llvmlite")
    y = np.random.default_rng(0).normal(size=1000)
    slope = tg.jit(tg.grad(lambda m, y: np.sum((y - m) ** 2)), backend="native")
    slope(y.mean(), y)
    assert slope.backend == "native", slope.reason


WHEN_RECORDED = {
    "number": lambda x: 2 * x,
    "shape": lambda x: x[None],
    "dtype": lambda x: x.astype(np.float32),
    "structure": lambda x: [x],
    "NaN": lambda x: x * np.nan,
}


@pytest.mark.parametrize("name", WHEN_RECORDED)
def test_a_recording_that_differs_is_never_replayed(name):
    f = lambda x: x + 0 if type(x) is np.ndarray else WHEN_RECORDED[name](x)
    fast = tg.jit(f, backend="numpy", _reads=abs)  # as if `type` were harmless
    for x in np.array([[1.0], [0.0], [3.0]]):  # agreeing at 0 does not make up for it
        assert repr(fast(x)) == repr(x)
    assert fast.mode == "retrace" and "did not give" in fast.reason


def test_agreement_allows_for_rounding_and_no_more():
    want = np.array([1.0, 0.0, np.inf, np.nan])
    assert agreement.agree(want + 1e-14, want)
    assert not agreement.agree(want + 1e-11, want)
    assert not agreement.agree(want * [1, 1, -1, 1], want)
    assert not agreement.agree({"a": 1}, {"a": True})


@pytest.mark.parametrize(
    "module, limit, words",
    [
        (watch, "MAX_OBJECTS", "objects"),
        (watch, "MAX_BYTES", "too large"),
        (arguments, "MAX_INPUTS", "arguments"),
        (program, "MAX_OPERATIONS", "operations"),
    ],
)
def test_past_a_limit_python_runs(monkeypatch, module, limit, words):
    monkeypatch.setattr(module, limit, 1)
    weights = np.ones(2)
    fast = tg.jit(lambda a, b: np.sum(weights * a + b), backend="numpy")
    assert (fast(np.ones(2), 2.0), fast.mode) == (6, "retrace") and words in fast.reason


def test_a_long_program_stays_with_numpy(monkeypatch):
    pytest.importorskip("llvmlite")
    monkeypatch.setattr("tinygrad_gd.compiler.compiled.MAX_NATIVE_ARRAYS", 1)
    fast = tg.jit(lambda x: 2 * x + 1, backend="native")
    assert (list(fast(np.ones(2))), fast.backend) == ([3, 3], "numpy")


def test_native_code_lets_go_of_the_buffers_of_the_tier_below():
    pytest.importorskip("llvmlite")
    compiled, x = tg.jit(lambda x: np.sum(np.sin(x) * np.cos(x)), backend="native"), np.ones(200_000)
    tg.jit(np.sin, backend="native")(x)  # which loads llvmlite
    gc.disable()
    tracemalloc.start()
    try:
        compiled(x)
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert compiled.backend == "native" and sum(trace.size for trace in arrays.traces) < x.nbytes
