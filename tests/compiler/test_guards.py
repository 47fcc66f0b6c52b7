"""What Python looked at while it was recorded is tested on each call."""

import math

import numpy as np
import pytest

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")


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
        with pytest.warns(tg.GradientWarning, match=r"sqrt.*test_guards\.py"):
            pick(np.zeros(2), np.array([0, 1]))


def test_numbers_that_python_reads_are_guarded():
    compiled = tg.jit(tg.grad(lambda x, k: x * x.item() * math.sqrt(k)), backend="numpy")
    assert [compiled(*args) for args in [(1.0, 4.0), (2.0, 4.0), (2.0, 9.0), (1.0, 4.0)]] == [2, 4, 6, 2]


def test_a_guard_tells_the_two_zeros_apart():
    sign = tg.jit(lambda x: math.copysign(1, x[0]), backend="numpy")
    assert [sign(np.array([zero])) for zero in (0.0, -0.0, 0.0)] == [1, -1, 1]
    assert sign.mode == "replay"
