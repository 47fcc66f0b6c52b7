"""Values, the backward pass, and what becomes of `.grad` and `.data`."""

import copy
import gc
import inspect
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import programs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_gd as tg
from tinygrad_gd.engine.memory import keep_freed_memory


@given(programs.programs, st.integers(0, 999))
def test_random_graphs_agree_with_dual_numbers(program, seed):
    inputs, tangents = programs.start(seed), programs.start(seed + 1)
    leaves = [tg.Value(each) for each in inputs]
    programs.run(program, leaves).backward()
    got = sum(
        np.sum(leaf.grad * tangent) for leaf, tangent in zip(leaves, tangents, strict=True) if leaf.grad is not None
    )
    want = programs.slope(program, inputs, tangents)
    assert got == pytest.approx(want, rel=1e-9, abs=1e-12)
    assert tg.jvp(lambda x: programs.run(program, x), inputs, tangents) == pytest.approx(want, rel=1e-9, abs=1e-12)


def chain(x, length):
    for _ in range(length):
        x = x * 1.0
    return x


def test_a_deep_chain_is_differentiated_and_freed_without_recursion():
    x = tg.Value(2.0)
    y = chain(x, 1_000_000)
    y.backward()
    del y
    assert x.grad == 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_deep_graphs_copy_and_pickle(clone):
    x = tg.Value(np.arange(3000.0), name="x")
    x2, loss = clone((x, chain(np.sum((x + 1)[1:] ** 2), 5000)))
    (loss + x2[0]).backward()
    assert (x.grad, x2.name, list(x2.grad[:3])) == (None, "x", [1, 4, 6])


def test_a_shallow_copy_of_a_leaf_is_a_leaf_of_its_own():
    x = tg.Value([1.0])
    twin = copy.copy(x)
    twin.data[0] = 5
    (twin * twin).sum().backward()
    assert (x.data[0], x.grad, twin.grad[0]) == (1, None, 10)


def test_graphs_hold_no_cycles():
    gc.collect()
    gc.disable()
    try:
        x = tg.Value(np.ones(3))
        np.sum(np.sin(x[1:]) * x.max()).backward()
        tg.grad(lambda x: np.sum(x**3))(np.ones(2))
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_large_intermediates_that_no_rule_needs_are_freed():
    x = y = tg.Value(np.ones(100_000))
    keep_freed_memory()  # whose block is never touched, but would be counted
    tracemalloc.start()
    for _ in range(50):
        y = 2 * y + 1
    y.sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.grad[0] == 2**50 and peak < 8 * x.size * 8


def test_filling_an_array_keeps_one_version_of_it():
    x = tg.Value(np.ones(2000))
    tracemalloc.start()
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = out[i - 1] + x[i]
    out[-1].backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.grad.sum() == 1999 and peak < 8e6  # every version would be 32 MB


def test_gradients_add_up_on_leaves_until_the_data_changes():
    def assign(w):
        w.data = w.data + 1

    def subtract(w):
        w.data -= -1

    def poke(w):
        w.data[0] += 1

    def quietly(w):
        with tg.no_grad():
            w += 1

    def quietly_by_index(w):
        with tg.no_grad():
            w[:1] += 1

    for update in (assign, subtract, poke, quietly, quietly_by_index):
        w = tg.Value([1.0])
        for _ in range(2):
            np.sum(w**2).backward()
            assert w.data[0] == 1  # looking is not updating
        assert w.grad[0] == 4
        update(w)
        assert w.grad[0] == 4
        np.sum(3 * w**2).backward()
        assert w.grad[0] == 12, update.__name__


def test_scalar_leaves_update_in_place_only_under_no_grad():
    w = same = tg.Value(1.0)
    with tg.no_grad():
        w -= 0.25
    assert w is same and same.data == 0.75
    w += 1
    assert w is not same and same.data == 0.75


def test_an_intermediate_shows_the_last_pass_and_no_gradients_share_memory():
    a, b = tg.Value([1.0, 2.0]), tg.Value([3.0, 4.0])
    total = a + b
    seed = np.array([1.0, 2.0])
    for _ in range(2):
        total.backward(seed)
    assert (list(a.grad), list(total.grad)) == ([2, 4], [1, 2])
    grads = [a.grad, b.grad, total.grad, seed]
    assert not any(np.shares_memory(p, q) for p in grads for q in grads if p is not q)


def test_grad_can_be_assigned():
    w = tg.Value([1.0, 2.0])
    w.grad = 1
    w.sum().backward()
    assert list(w.grad) == [2, 2]
    w.grad = None
    assert w.grad is None
    with pytest.raises(ValueError, match=r"\(3,\)"):
        w.grad = np.ones(3)


@pytest.mark.parametrize("size", [2, 5000])
def test_changing_data_after_use_leaves_the_gradient_alone(size):
    source, table = np.full(size, 3.0), np.full(size, 2.0)
    w, c = tg.Value(source), tg.constant(table)
    live = w.data
    loss = np.sum(w[:] * w * table * c)
    source[:], table[:], live[:], c.data[:] = 0, 0, 0, 0
    loss.backward()
    assert np.all(w.grad == 24)


def test_dtypes():
    assert tg.Value([1, 2]).dtype == tg.Value(True).dtype == np.float64
    assert (tg.constant([1, 2]).dtype, tg.constant([True]).dtype) == (np.int64, bool)
    x = tg.Value(np.ones(2, np.float32))
    (x * np.ones(2)).sum().backward()
    assert ((x * 2.5).dtype, x.grad.dtype) == (np.float32, np.float32)
    assert tg.Value(pd.Series([1, None], dtype="Int64")).data[0] == 1


def test_scalars_follow_numpy():
    with np.errstate(all="ignore"):
        assert (1 / tg.Value(0.0)).item() == np.inf
        assert np.isnan((tg.Value(-8.0) ** 0.5).item())
    x = tg.Value(2.0)
    assert (f"{x:.2f}", repr(x), x > 1, bool(x), x == "2", len({x, x + 0})) == (
        "2.00",
        "Value(2.0)",
        True,
        True,
        False,
        2,
    )


@pytest.mark.parametrize(
    "bad, error, words",
    [
        (lambda: tg.Value("1.5"), TypeError, "text '1.5'"),
        (lambda: tg.Value(1.0) + "a", TypeError, "text"),
        (lambda: tg.Value(pd.DataFrame({"a": [1.0], "b": ["Adelie"]})), TypeError, "Adelie"),
        (lambda: tg.Value(None), TypeError, "NoneType"),
        (lambda: tg.Value([[1, 2], [3]]), ValueError, "ragged"),
        (lambda: tg.Value(np.ma.masked_invalid([1, np.nan])), TypeError, "mask"),
        (lambda: tg.Value(np.ones(2)) + np.ones(3), ValueError, r"\(2,\) \(3,\)"),
        (lambda: np.ones((4, 3)) @ tg.Value(np.ones(2)), ValueError, r"\(4, 3\) and \(2,\)"),
        (lambda: tg.Value([1, 2]).backward(), ValueError, "scalar"),
        (lambda: tg.Value([1, 2]).backward([1, 2, 3]), ValueError, "seed"),
        (lambda: tg.constant(1.0).backward(), tg.GradientError, "constant"),
        (lambda: tg.mse(tg.Value(np.ones((3, 1))), np.ones(3)), ValueError, r"\(3, 1\)"),
        (lambda: tg.mae(np.ones(0), np.ones(0)), ValueError, "no rows"),
        (lambda: tg.binary_cross_entropy([0.0], [-1]), ValueError, "between 0 and 1"),
        (lambda: tg.cross_entropy(np.ones((2, 3)), [0, -1]), ValueError, "from 0 to 2"),
        (lambda: tg.cross_entropy(np.ones((2, 3)), [0, 1, 2]), ValueError, r"\(3,\)"),
    ],
)
def test_bad_input_is_named(bad, error, words):
    with pytest.raises(error, match=words):
        bad()


def test_no_grad_and_detach():
    x = tg.Value(3.0)
    with tg.no_grad():
        frozen = x * x
        assert float(x) == 3 and tg.grad(np.sin)(0.0) == 1
    (x * frozen * x.detach()).backward()
    assert x.grad == 27


def test_threads_do_not_disturb_each_other():
    meeting = threading.Barrier(4)

    def work(k):
        x = tg.Value(float(k))
        if k % 2:
            with tg.no_grad():
                meeting.wait()
                return chain(x, 5000)._node
        meeting.wait()
        chain(x * x, 5000).backward()
        return x.grad

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, None, 4, None]


def test_a_training_loop_leaks_nothing():
    w = tg.Value(np.ones((3, 3)))
    optimizer = tg.SGD([w], lr=1e-3)

    def objects_after(steps):
        for _ in range(steps):
            np.sum(w.T[1:] ** 2).backward()
            optimizer.step()
        gc.collect()
        return len(gc.get_objects())

    assert objects_after(10) >= objects_after(1000) - 20


def test_named_losses_against_closed_forms():
    z, y = np.array([-1.0, 0.5, 3.0]), np.array([0.0, 1.0, 1.0])
    p = 1 / (1 + np.exp(-z))
    assert [tg.mse(z, y), tg.rmse(z, y), tg.mae(z, y)] == pytest.approx([1.75, 1.75**0.5, 3.5 / 3])
    assert tg.huber(z, y) == pytest.approx((0.5 + 0.125 + 1.5) / 3)
    assert tg.binary_cross_entropy(z, y) == pytest.approx(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
    logits = np.column_stack([0 * z, z])
    assert tg.cross_entropy(logits, y) == pytest.approx(tg.binary_cross_entropy(z, y))
    assert tg.cross_entropy(logits, np.column_stack([1 - y, y])) == pytest.approx(tg.binary_cross_entropy(z, y))
    assert tg.mse(np.array([0], np.uint8), np.array([20], np.uint8)) == 400
    assert tg.logsumexp([1000, 1000]) == pytest.approx(1000 + np.log(2))
    assert list(tg.softmax([1000, -np.inf])) == [1, 0]


def test_a_debugger_can_list_every_attribute():
    assert "grad" in dict(inspect.getmembers(tg.Value(np.ones((2, 2)))))


def test_a_large_intermediate_that_is_held_shows_its_gradient():
    x = tg.Value(np.ones(20_000))
    held = x + 1
    held *= 3
    np.sum(held * held).backward()
    assert (held.grad[0], x.grad[0]) == (12, 36) and held.grad is held.grad


def test_a_number_can_be_indexed_and_filled():
    def cube(x):
        y = np.zeros_like(x)
        y[()] = x[...] ** 2
        return y * x[()]

    assert tg.grad(tg.grad(cube))(2.0) == 12
