"""Interrupts, forks, small stacks and a broken compiler. Each runs in a process of its own, which it could wreck."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tinygrad_gd as tg

pytest.importorskip("llvmlite")
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")

SETUP = """
import os, signal, sys, threading, warnings
import numpy as np
import tinygrad_gd as tg

warnings.simplefilter("ignore", tg.ConvergenceWarning)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(40_000, 8)), rng.normal(size=40_000)
slope = tg.grad(lambda w, X: np.mean(np.tanh(X @ w) ** 2) + np.var(np.sin(X @ w)))
points = [np.full(8, k / 10) for k in range(1, 4)]

def fit(backend="auto"):
    loss = lambda w, X, y: np.mean((X @ w - y) ** 2)
    options = {"batch_size": 4, "epochs": 3, "lr": 1e-3, "seed": 0, "progress": False, "backend": backend}
    return tg.fit(loss, {"w": np.zeros(8)}, {"X": X, "y": y}, **options)

class Importing:
    "Raises `error`, this many times, when llvmlite is half imported."
    def __init__(self, error, times):
        self.error, self.times = error, times
        sys.meta_path.insert(0, self)
    def find_spec(self, name, *_):
        if name == "llvmlite.binding.targets" and self.times:
            self.times -= 1
            raise self.error
"""


def run(program):
    environment = os.environ | {"OMP_NUM_THREADS": "3", "PYTHONPATH": str(Path(tg.__file__).parents[1])}
    command = [sys.executable, "-c", SETUP + textwrap.dedent(program)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_a_compiler_that_is_installed_but_unusable():
    run("""
        broken = Importing(OSError("wrong architecture"), 100)
        assert list(fit().x["w"]) == list(fit("numpy").x["w"]) and broken.times < 100
        fast = tg.jit(slope, "native")
        assert np.allclose(fast(points[0], X), slope(points[0], X))
        assert fast.backend == "numpy" and "wrong architecture" in fast.reason
    """)


def test_ctrl_c_while_the_compiler_is_imported():
    run("""
        Importing(KeyboardInterrupt, 1)
        stopped = fit()
        assert stopped.status == "interrupted" and stopped.iterations > 0, stopped
        assert np.allclose(fit().x["w"], fit("numpy").x["w"]) and "llvmlite.binding" in sys.modules
    """)


@on_posix
def test_ctrl_c_in_a_threaded_kernel():
    run("""
        fast, right = tg.jit(slope, "native"), [slope(w, X) for w in points]
        fast(points[0], X)
        assert "threads=3" in fast.source
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in rng.uniform(1e-5, 1e-3, 200):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    fast(points[0], X)
            except KeyboardInterrupt:
                np.testing.assert_allclose([fast(w, X) for w in points[1:]], right[1:], rtol=1e-10)
    """)


@on_posix
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_fork_while_other_threads_run_and_compile(backend):
    run(f"""
        fast, right = tg.jit(slope, {backend!r}), slope(points[0], X)
        fast(points[0], X)

        def call():
            while True:
                fast(points[1], X)

        def compile_others():
            for size in range(2, 10**6):
                tg.jit(np.exp, {backend!r})(np.ones(size))

        for work in (call, compile_others):
            threading.Thread(target=work, daemon=True).start()
        for _ in range(10):
            child = os.fork()
            if not child:
                signal.alarm(60)
                is_right = np.allclose(fast(points[0], X), right) and tg.jit(np.sin, {backend!r})(0.0) == 0
                os._exit(0 if is_right else 1)
            assert os.waitpid(child, 0)[1] == 0
        os._exit(0)
    """)


def test_a_thread_with_a_small_stack():
    run("""
        def recursion(p):
            level = total = 0.0
            for observed in y[:1000]:
                level = p[0] * np.tanh(level) + p[1] * observed
                total = total + (level - observed) ** 2
            return total

        def network(W):
            return np.mean(np.tanh(np.tanh(X @ W[:8]) @ W) ** 2)

        def work():
            for f, x in [(recursion, np.array([0.5, 0.1])), (network, rng.normal(size=(30, 30)) / 5)]:
                fast = tg.jit(tg.grad(f), "native")
                fast(x)
                found.append(fast.backend == "native" and np.allclose(fast(x), tg.grad(f)(x)))

        found = []
        threading.stack_size(128 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert found == [True, True]
    """)
