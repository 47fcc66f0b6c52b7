"""Assignment has NumPy's meaning, through slices and rows too, and costs no more than what is written."""

import copy
import math
import pickle
import random
import tracemalloc

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_gd as tg
import tinygrad_gd.numpy as np
from tinygrad_gd.engine.core import history
from tinygrad_gd.engine.value import node_of

P = numpy.array([0.5, 0.3, -0.7])


def random_index(shape, draw):
    def part(length):
        start = draw.randrange(length)
        span = slice(start, start + draw.choice([1, 2, 3, length]), draw.choice([None, None, 2]))
        return draw.choice([start, start, start - length, span, span, slice(None), slice(None, None, -1)])

    parts = [part(length) for length in shape[: draw.randint(1, len(shape))]]
    if draw.random() < 0.15:
        parts[0] = [draw.randrange(shape[0]) for _ in range(2)]
    return parts[0] if len(parts) == 1 else tuple(parts)


def random_layout(array, draw):
    layouts = [array.T, np.expand_dims(array, -1).T, np.moveaxis(array, 0, -1), array[::-1].T]
    if array.ndim == 1:
        layouts += [array.reshape(-1, 1), array[:2].reshape(2, 1).T, array[-3:].reshape(1, 3, order="F")]
    if array.size % 10 == 0 and array.ndim == 1:
        layouts += [array.reshape(-1, 5), array[::2].reshape(5, -1).T]
    return draw.choice(layouts)


def random_program(np, p, seed):
    """Reads, writes and updates of one array, some through views that are kept for later."""
    draw = random.Random(seed)
    ones = np.ones(draw.choice([(3,), (40,), (90,), (20, 3), (3, 20), (9, 9), (18, 2, 2)]), p.dtype)
    held = [draw.choice([ones, ones * p[1]])]
    total = p[0] * 0
    for step in range(draw.choice([4, 30])):
        array = draw.choice([held[0], draw.choice(held)])
        index, action = random_index(array.shape, draw), draw.random()
        shape = numpy.empty(array.shape)[index].shape
        ramp = numpy.cos(step + numpy.arange(numpy.prod(shape))).reshape(shape)
        new = draw.choice([2.0, p[step % 3], ramp * p[1], numpy.sin(total), ramp[..., :1] * total if shape else 1])
        if action < 0.4:
            array[index] = new
        elif action < 0.55:
            array[index] += new
        elif action < 0.6 and array is not held[0]:
            array *= p[2]
        elif action < 0.68 and array is held[0]:
            held.append(random_layout(array, draw))
        elif action < 0.8 and shape:
            held.append(array[index])
        else:
            total = 0.5 * total + numpy.mean(array[index] * ramp) * p[0]
    return total + sum(numpy.mean(array**2) for array in held[::-1])


def by_complex_steps(f, p):
    return numpy.array([f(p + 1e-30j * unit).imag / 1e-30 for unit in numpy.eye(len(p))])


@settings(max_examples=150)
@given(st.integers(0, 10**9))
def test_random_writes_mean_what_they_mean_in_numpy(seed):
    value, slope = tg.value_and_grad(random_program, 1)(np, P, seed)
    assert_allclose(value, random_program(numpy, P, seed), rtol=1e-12)
    assert_allclose(slope, by_complex_steps(lambda p: random_program(numpy, p, seed), P), rtol=1e-9, atol=1e-12)


@settings(max_examples=25)
@given(st.integers(0, 10**9))
def test_random_writes_to_second_order_and_compiled(seed):
    ours, exact = (lambda p: random_program(np, p, seed)), (lambda p: random_program(numpy, p, seed))
    bend = [(by_complex_steps(exact, P + h) - by_complex_steps(exact, P - h)) / 2e-6 for h in 1e-6 * numpy.eye(3)]
    assert_allclose(tg.hessian(ours)(P), bend, rtol=1e-5, atol=1e-6)
    compiled = tg.jit(tg.grad(ours), "numpy", _reads=())  # the generator is seeded, so it is pure
    compiled(P)
    assert compiled.mode == "replay"
    assert_allclose(compiled(P + 0.1), by_complex_steps(exact, P + 0.1), rtol=1e-9, atol=1e-12)


def recursion(p, n):
    out = np.ones(n)
    for k in range(1, len(out)):
        out[k] = p[0] * out[k - 1] + p[1]
    return out


def window(p, n):
    out = np.ones(n)
    for k in range(10, n):
        out[k] = p[0] * out[k - 10 : k].mean() + p[1]
    return out


def rows(p, n):
    out = np.zeros((n, 3))
    for k in range(1, out.shape[0]):
        out[k] = p * out[k - 1]
        out[k] += p
    return out


def two_indexes(p, n):
    out = np.zeros((2, n))
    for k in range(np.shape(out)[1]):
        out[0][k] = p[0] * out[1][k - 1] + p[1]
        out[1, k] += out[0, k]
    return out


def named_columns(p, n):
    out = np.ones((n, 2))
    prey, hunters = out[:, 0], out[:, 1]
    for k in range(n - 1):
        prey[k + 1], hunters[k + 1] = p[0] * hunters[k], p[1] * prey[k] + 1
    return out


def as_a_table(p, n):
    out = np.ones(2 * n)
    prey, hunters = out.reshape(n, 2).T
    for k in range(n - 1):
        prey[k + 1], hunters[k + 1] = p[0] * hunters[k], p[1] * prey[k] + 1
    return out


def flattened(p, n):
    out = np.zeros((n // 10, 10))
    elements = out.ravel()
    for k in range(1, n):
        elements[k] = p[0] * out.flat[k - 1] + p[1]
        out.flat[k] += p[2]
    return out


def turned(p, n):
    out = np.ones((2, 2))
    for _ in range(n):
        out = out.T
        out += p[:2]
    return out


def assembly(p, n):
    out = np.zeros((n // 10, 10))
    for k in range(n):
        out[np.ix_([k // 10, 0], [k % 10, 3])] += p[0]
    return out


def graph(fill, n):
    found = []
    tg.grad(lambda p: found.extend(history(node_of(loss := fill(p, n).sum()))) or loss)(P)
    return found


FILLS = [recursion, window, rows, two_indexes, named_columns, as_a_table, flattened, turned, assembly]


@pytest.mark.parametrize("fill", FILLS)
def test_the_work_of_filling_is_linear(fill):
    """Forward and backward, a node costs as much as it has elements and inputs."""
    short, long = (sum(node.out.size + len(node.args) for node in graph(fill, n)) for n in (200, 800))
    assert long < 4.5 * short
    compiled = tg.jit(tg.grad(lambda p: fill(p, 40).sum()), "numpy")
    compiled(P)
    assert compiled.mode == "replay"
    assert_allclose(compiled(-P), [(fill(-P + h, 40) - fill(-P - h, 40)).sum() / 2e-6 for h in 1e-6 * numpy.eye(3)])


@pytest.mark.parametrize(
    "source",
    """np.clip(a, 0, 0.4, out=a); a.clip(0, out=a); np.cumsum(a**2, 1, out=a); np.dot(a * 2, p, out=b[0])
    b.flat = p[:2]; b.flat[-1] = p[0]; b.reshape(-1)[::4] += p; b.T[0] = p**2; a.T[1] *= p; a.conj()[0] = 0
    z.real = p; z.imag = p**2; z.imag, z.real = p, p[0]; a.real = p; a.partition(1, kind='introselect')
    b[round(4 * p[1])] = p; b[math.floor(p[2])] = p; b[math.ceil(p[1])] = p; b[math.trunc(p[2])] = p
    b[0] = copy.deepcopy({'p': p})['p']; copy.deepcopy(a)[0] = 0
    np.add.accumulate(a, out=b); P.sum(keepdims=True, out=b[0, :1])""".replace("\n    ", "; ").split("; "),
)
def test_other_ways_to_write(source):
    def f(np, p):
        a, b, z = np.outer(p, p + 1), np.ones((3, 3)), np.full(3, 1 + 2j)
        exec(source, {"np": np, "math": math, "copy": copy, "P": P, "p": p, "a": a, "b": b, "z": z})
        return np.sum(np.sin(a + 2 * b + z.real * z.imag) * np.arange(9).reshape(3, 3))

    value, slope = tg.value_and_grad(f, 1)(np, P)
    assert_allclose(value, f(numpy, P))
    assert_allclose(slope, [(f(numpy, P + h) - f(numpy, P - h)) / 2e-6 for h in 1e-6 * numpy.eye(3)], atol=1e-6)


def test_a_moving_window_is_not_joined_afresh():
    assert max(len(node.args) for node in graph(window, 400) if node.shape == (10,)) <= 3


def test_a_few_writes_or_a_large_one_are_plain_assignments():
    def edges(p, n):
        u = np.zeros(n)
        u[0], u[-1] = p[0], p[1]
        u[1:-1] = p[2]
        return u

    assert [node.op.name for node in graph(edges, 100) if node.shape == (100,)] == ["setitem"] * 3


def test_a_single_write_needs_no_ledger():
    a = tg.Value(numpy.ones(100_000)) * 2
    tracemalloc.start()
    a[0] = 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * a.size


def filled_by_hand():
    x = tg.Value(2.0)
    a = numpy.zeros_like(x, shape=50)
    for k in range(9):
        a[k] = x
    return x, a


def test_a_look_under_no_grad_loses_no_gradient():
    x, a = filled_by_hand()
    with tg.no_grad():
        assert node_of(a[1]) is None and a[:2].sum() == 4 and a.max() == 2
    a.sum().backward()
    assert x.grad == 9


def test_a_stored_parameter_keeps_the_number_that_it_had():
    x, a = filled_by_hand()
    x.data = 5.0
    assert a[3] == 2 and a.sum() == 18


def test_a_view_of_a_half_filled_array_never_misses_a_write():
    x, a = filled_by_hand()
    column = a.reshape(-1, 1)
    a[0] = 3 * x
    elements = a.ravel()
    a[1] = 0
    assert column.sum() == 20
    with pytest.raises(tg.GradientError, match="view"):
        elements.sum()


def test_a_view_of_what_no_one_holds_is_an_array_of_its_own():
    turned, column, table = tg.Value(numpy.ones((2, 3))).T, tg.constant(P).reshape(3, 1), (tg.Value(P) * 2)[None]
    turned.data -= 1
    column.data = numpy.ones((3, 1))
    table += 1
    assert (turned.sum(), column.sum(), node_of(table).op.name) == (0, 3, "add")


@pytest.mark.parametrize("lift", [numpy.atleast_1d, numpy.ravel, lambda number: number[None]])
def test_a_write_never_reaches_a_number(lift):
    def f(x):
        number = x * 2
        array = lift(number)
        array[0] = 5
        return array[0] * number

    assert tg.grad(f)(1.0) == 10


def test_a_half_filled_array_can_be_pickled():
    assert pickle.loads(pickle.dumps(filled_by_hand()[1])).sum() == 18


def test_a_parameter_is_updated_through_a_view_under_no_grad():
    w = tg.Value(numpy.ones((30, 2)))
    with tg.no_grad():
        for k in range(3):
            w[k][1] = 5
            w[k] -= 1
    (w * w).sum().backward()
    assert_allclose(w.grad[2:4], [[0, 8], [2, 2]])


def test_positions_that_are_arguments_stay_arguments_when_compiled():
    def f(p, at):
        out = np.zeros((20, 2))
        for k in range(len(at)):
            out[at[k]][0] += p[k]
            out[k, 1] = p[k]
        return np.sum(out[:, 0] ** 2 * np.arange(20))

    compiled = tg.jit(tg.grad(f), "numpy")
    compiled(P, numpy.array([1, 2, 3]))
    source = compiled.source
    assert_allclose(compiled(P, numpy.array([4, 4, 9])), [6.4, 6.4, -12.6])
    assert compiled.mode == "replay" and compiled.source == source


def test_an_element_that_is_overwritten_or_unused_cannot_spoil_the_gradient():
    def f(p):
        out = np.zeros(40)
        for k in range(40):
            out[k] = np.sqrt(p[0] - k)
        out[1:3] = p[1]
        return out[:3].sum()

    with numpy.errstate(invalid="ignore"):
        assert_allclose(tg.grad(f)(numpy.array([0.25, 1])), [1, 2])


def test_a_failed_write_changes_nothing():
    x, a = filled_by_hand()
    with pytest.raises(IndexError):
        a[50] = x
    with pytest.raises(ValueError):
        a[:2] = numpy.ones(3)
    assert a.sum() == 18


def test_a_slice_from_before_the_first_write_follows_it_or_is_refused():
    a = numpy.zeros(3) + tg.constant(0.0)
    early, other, x = a[:2], a[:2], tg.Value(2.0)
    a[0] = x
    early.sum().backward()
    assert x.grad == 1
    with pytest.raises(tg.GradientError):
        numpy.asarray(other)


def test_a_write_through_more_slices_than_python_has_frames():
    def loss(w):
        whole = part = w * numpy.ones(1202)
        for _ in range(1200):
            part = part[:-1]
        part[0] = w**2
        part[1] = w**3
        return whole.sum() + part.sum()

    assert tg.grad(loss)(2.0) == 1200 + 2 * (4 + 12)
