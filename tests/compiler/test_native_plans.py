"""What makes native code quick, read from the code itself. Each test holds one of the back end's thresholds."""

import re
import time
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.compiler import compiled
from tinygrad_gd.compiler.scan import Scan

machine = pytest.importorskip("tinygrad_gd.compiler.native.machine")
threads = pytest.importorskip("tinygrad_gd.compiler.native.threads")
COUNT = threads.count.__wrapped__


class Made(NamedTuple):
    source: str
    assembly: str
    is_optimised: bool


@pytest.fixture
def engines(monkeypatch):
    """The arguments of each compilation, which is for two threads and four lanes."""
    seen, engine, processor = [], machine._engine, machine.processor()._replace(vector_bytes=32)
    monkeypatch.setattr(machine, "_engine", lambda *args: seen.append(args) or engine(*args))
    monkeypatch.setattr(machine, "processor", lambda: processor)
    monkeypatch.setattr(threads, "count", lambda: 2)
    return seen


@pytest.fixture
def made(engines):
    def make(f, *shapes):
        fast = tg.jit(f, "native")
        fast(*[np.ones(shape) if type(shape) is tuple else shape for shape in shapes])
        assert fast.backend == "native", fast.reason
        text, _, is_optimised = engines[-1] if engines else ("", None, False)
        return Made(fast.source, text, is_optimised)

    return make


def blocks(code):
    return [tuple(map(int, found)) for found in re.findall(r"blocks\((\d+), size=(\d+)", code.source)]


def test_only_large_work_with_enough_rows_goes_to_threads(made):
    f = lambda x: np.sum(np.exp(x))
    assert not blocks(made(f, (10_000,)))
    assert not blocks(made(f, (4, 100_000)))
    assert blocks(made(f, (100_000,))) == [(100_000, 1024)]


def test_a_block_of_a_table_fits_the_cache_and_holds_whole_tiles(made):
    f = lambda X: np.sum(np.exp(X))
    assert blocks(made(f, (2000, 64))) == [(2000, 128)]
    assert blocks(made(f, (100, 5000))) == [(100, 8)]


def test_the_gradient_of_a_stencil_is_made_in_one_pass(made):
    code = made(tg.grad(lambda x: np.sum((x[1:] - x[:-1] ** 2) ** 2) + np.sum(x**2)), (200_000,))
    assert len(blocks(code)) == 1
    assert not re.search(r"v\d+\[i( \+ 1)?\] \+?=", code.source)  # nothing is stored on the way


def test_a_stencil_that_is_short_or_has_many_slices_is_added_up_in_memory(made):
    short = made(tg.grad(lambda x: np.sum(x[1:] * x[:-1])), (1000,))
    many = made(tg.grad(lambda x: sum(np.sum(x[k : k - 20] ** 2) for k in range(12))), (40_000,))
    assert "[i] = 0.0" in short.source and "[i] = 0.0" in many.source


def test_a_long_chain_is_not_computed_again_for_each_slice(made):
    def f(x):
        difference = x[1:] - x[:-1]
        for _ in range(60):
            difference = difference * 1.001 + 0.5
        return np.sum(difference**2)

    assert made(tg.grad(f), (40_000,)).source.count("1.001") < 200


def test_slow_functions_fill_their_vectors_though_rows_are_short(made):
    f = lambda X, v: np.exp(X * v)
    assert "<3 x i64>" not in made(f, (64, 3), (3,)).assembly
    assert made(f, (64, 32), (32,)).source.count("for i in") == 1


def test_a_product_is_ours_if_it_is_small_or_tall(made):
    assert "kernel" in made(np.matmul, (20, 20), (20, 20)).source
    assert "kernel" in made(np.matmul, (5000, 64), (64, 64)).source
    assert "kernel" not in made(np.matmul, (200, 200), (200, 200)).source


def test_tiles(made):
    product = made(np.matmul, (8, 9), (9, 24)).assembly
    assert [product.count(f"call <{lanes} x double> @llvm.fmuladd") for lanes in (8, 4)] == [4, 4]
    assert made(np.matmul, (100,), (100, 20)).assembly.count("phi") == 1  # a short row needs no loop of its own
    assert made(np.matmul, (100,), (100, 64)).assembly.count("phi") > 1
    assert "<16 x double>" in made(np.sum, (1024,)).assembly
    assert "<16 x double>" not in made(lambda x: sum(x * k for k in range(2, 9)), (1024,)).assembly


def recursion(steps):
    def f(x):
        for _ in range(steps):
            x = np.sin(x) * 0.5 + x
        return x

    return f


def test_a_long_program_is_cut_up_and_not_optimised(made):
    short, long = made(recursion(10), ()), made(recursion(5000), ())
    assert short.is_optimised and short.assembly.count("define i64") == 1
    assert not long.is_optimised and long.assembly.count("define i64") >= 20


def test_only_a_few_tiny_arrays_go_on_the_stack(made):
    def f(x):
        for _ in range(100):
            x = x[::-1] + x
        return x

    assert made(f, (16,)).assembly.count("alloca [") == 64
    assert "alloca [" not in made(f, (17,)).assembly


def peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("backend", ["auto", "numpy", "native"])
def test_many_steps_on_a_large_array_take_the_memory_of_a_few(backend):
    def f(x):
        for _ in range(30):
            x = np.cumsum(x[::-1] + x)[::-1] / x.size
            x = x[::-1] + x
        return x

    x, fast = np.ones(50_000), tg.jit(f, backend)
    tg.jit(np.sin, backend)(x)
    assert peak(lambda: (fast._in_python((x,), {}, at_once=True), fast(x))) < 15 * x.nbytes
    assert fast.mode == "replay"


def test_a_table_in_fortran_order_and_a_broadcast_constant_are_not_copied():
    X, fast = np.ones((20_000, 10), order="F"), tg.jit(tg.grad(lambda w, X: np.sum(np.sum(X * w, 1) ** 2)), "native")
    fast(np.ones(10), X)
    assert peak(lambda: fast(np.ones(10), X)) < X.nbytes / 10
    spread = tg.jit(lambda x: x * np.broadcast_to(tg.constant([1.0, 2.0]), (20_000, 2)), "native")
    spread(np.ones((20_000, 2)))
    assert "constant[j]" in spread.source


@pytest.mark.parametrize("batch, width, hints", [(4, 8, 2), (4, 200, 9), (100, 200, 0)])
def test_the_rows_of_a_coming_small_batch_are_fetched_ahead(engines, batch, width, hints):
    step = lambda state, feed, fixed: ((state[0] + np.sum(fixed[0][feed[0]]),), (), False)
    rows, table = np.zeros((3, batch), int), tg.constant(np.ones((5, width)))
    Scan(step, "native", abs, {})((np.float64(0),), (rows,), (table,), 3)
    text = engines[-1][0]
    assert text.count("call void @llvm.prefetch") == hints
    assert not hints or re.search(r"add i64 %r\d+, 2\n", text)  # eight rows are two batches


def test_the_number_of_threads(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert COUNT() == 3
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert COUNT() == 8


@pytest.mark.parametrize("seconds, tier", [([1.05], "native"), ([9, 9, 9, 0.5], "native"), ([1.5] * 5, "numpy")])
def test_auto_turns_down_native_code_that_is_slower_time_after_time(monkeypatch, seconds, tier):
    fast, x = tg.jit(np.exp), np.ones(3)
    fast._in_python((x,), {}, at_once=True)
    ticks = iter([tick for each in seconds for tick in (0, each, 0, 1)])  # NumPy takes 1 on this clock
    monkeypatch.setattr(compiled, "perf_counter", lambda: next(ticks, time.perf_counter()))
    fast._latest.go_native([x])
    assert fast.backend == tier and ("slower" in fast.reason) == (tier == "numpy")
