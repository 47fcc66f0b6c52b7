"""Seeded random programs on arrays of awkward shapes give the same results on every back end."""

import random

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.compiler.scan import Scan

pytestmark = pytest.mark.filterwarnings("ignore::tinygrad_gd.BroadcastWarning")

LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 31, 33, 37, 64, 67, 70, 131]
UNARY = [
    np.sin, np.cos, np.tanh, np.arctan, np.abs, np.negative, tg.relu, tg.sigmoid, tg.softplus, np.transpose,
    lambda a: np.exp(-a * a), lambda a: np.log1p(a**2), lambda a: np.sqrt(a * a + 1), lambda a: (a * a + 0.5) ** 0.3,
]  # fmt: skip
BINARY = [
    np.add, np.subtract, np.multiply, np.logaddexp, lambda a, b: a / (1 + b * b),
    lambda a, b: np.maximum(a, b + 0.123), lambda a, b: np.where(a > b + 0.321, a, 2 * b),
]  # fmt: skip


def fitted(b, a):
    """`b`, or failing that a part or a total of it, which broadcasts with `a`."""
    for candidate in (b, np.transpose(b), np.mean(b, 0) if np.ndim(b) else b, np.ravel(b)[0]):
        pairs = zip(a.shape[::-1], candidate.shape[::-1], strict=False)
        broadcasts = all(1 in pair or pair[0] == pair[1] for pair in pairs)
        if broadcasts and np.prod(np.broadcast_shapes(a.shape, candidate.shape)) < 30_000:
            return candidate
    return np.ravel(b)[0]


def along_an_axis(draw, a, b):
    axis = draw.randrange(a.ndim)
    n, front = a.shape[axis], (slice(None),) * axis
    rows = np.array([draw.randrange(-n, n) for _ in range(draw.choice(LENGTHS[: 19 if a.size < 3000 else 3]))])
    table = np.sin(np.arange(a.shape[-1] * draw.choice(LENGTHS[:17]), dtype=a.dtype)).reshape(a.shape[-1], -1)

    def assigned():
        copy = a * 1
        copy[(*front, slice(draw.randrange(n), None, draw.choice([1, 2])))] = np.mean(b)
        return copy

    return draw.choice([
        lambda: np.sum(a, axis, keepdims=draw.random() < 0.5) / n,
        lambda: a - np.mean(a, axis, keepdims=True) / 2,
        lambda: np.max(a + np.arange(a.size, dtype=a.dtype).reshape(a.shape) / 97, axis),
        lambda: np.linalg.norm(a + 3, axis=axis) / n,
        lambda: a[(*front, slice(1, None))] - a[(*front, slice(-1))] ** 2 if n > 1 else a,
        lambda: a[(*front, slice(None, None, draw.choice([-1, 2, -3])))],
        lambda: a[(*front, draw.randrange(n))],
        lambda: a[(*front, rows)],
        lambda: np.concatenate([a, np.cos(a[(*front, slice(2))])], axis),
        lambda: np.moveaxis(a, axis, 0).reshape(n, -1),
        lambda: np.cumsum(a, axis) / n,
        lambda: a @ table / len(table),
        lambda: (a @ table) @ table.T / table.size,
        lambda: a.T @ np.sin(a) / len(a) if a.ndim < 3 and a.shape[-1] < 200 else a,
        lambda: a @ np.cos(a).T / a.shape[-1] if a.ndim < 3 and len(a) < 200 else a,
        lambda: np.einsum("...i,...i->...", a, np.cos(a)) / a.shape[-1],
        lambda: a[..., None] * np.ravel(b)[:3] if a.ndim < 3 else a,
        assigned,
    ])()  # fmt: skip


def random_loss(seed):
    def loss(inputs):
        draw, values = random.Random(seed), list(inputs)
        for _ in range(draw.randint(3, 12)):
            a, b, kind = draw.choice(values[-3:]), draw.choice(values), draw.random()
            if kind < 0.25 or not a.ndim:
                values.append(draw.choice(UNARY)(a))
            elif kind < 0.5:
                values.append(draw.choice(BINARY)(a, fitted(b, a)))
            else:
                values.append(along_an_axis(draw, a, b))
        return sum(np.mean(np.sin(value)) for value in values[-3:])

    return loss


def random_inputs(seed, point):
    draw, rng = random.Random(seed), np.random.default_rng([seed, point])
    rows, columns, dtype = draw.choice(LENGTHS[-8:]), draw.choice(LENGTHS), draw.choice([float] * 4 + [np.float32])
    shapes = [(), (columns,), (rows, 1), (rows,), (rows, columns)]
    return [rng.normal(size=shape).astype(dtype)[()] for shape in shapes]


def assert_agrees(seed, backend):
    f = tg.value_and_grad(random_loss(seed))
    compiled, point = tg.jit(f, backend, _reads=abs), random_inputs(seed, 1)  # which draws the same on every call
    compiled(random_inputs(seed, 0))
    assert compiled.backend == backend, compiled.reason
    (loss, gradients), (right_loss, right_gradients) = compiled(point), f(point)
    slack = 3e3 * np.finfo(point[0].dtype).eps
    for got, want in zip([loss, *gradients], [right_loss, *right_gradients], strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=slack, atol=slack * max(np.max(np.abs(want)), 0.01))


@pytest.mark.parametrize("seed", range(25))
def test_as_they_come(seed, compiler):
    assert_agrees(seed, compiler)


def squeeze(monkeypatch):
    """Small arrays then take the ways of large ones: three threads, short blocks, cells, and several kernels."""
    native = "tinygrad_gd.compiler.native"
    monkeypatch.setattr(f"{native}.schedule.THREADS_FROM", 100)
    monkeypatch.setattr(f"{native}.phases.BLOCK_ELEMENTS", 16)
    monkeypatch.setattr(f"{native}.phases.LONGEST_KERNEL", 7)
    monkeypatch.setattr(f"{native}.lowering.LONG", 20)
    monkeypatch.setattr(f"{native}.threads.count", lambda: 3)


@pytest.mark.parametrize("seed", range(40, 65))
def test_in_blocks_on_threads(seed, monkeypatch):
    pytest.importorskip("llvmlite")
    squeeze(monkeypatch)
    assert_agrees(seed, "native")


@pytest.mark.parametrize("seed", range(80, 90))
def test_on_a_plain_processor_and_not_optimised(seed, monkeypatch, plain_processor):
    monkeypatch.setattr("tinygrad_gd.compiler.native.machine.MOST_OPTIMISED", 0 if seed % 2 else 10**6)
    assert_agrees(seed, "native")


def assert_descends_alike(seed):
    start, loss = random_inputs(seed, 0), random_loss(seed)

    def step(state, feed, fixed):
        value, gradients = tg.value_and_grad(loss)([*state, *fixed])
        moved = [x - feed[0] * g for x, g in zip(state, gradients, strict=False)]
        return moved, (value, moved[1]), feed[0] > 0.05

    rates = np.array([0.01, 0.02, 0.03, 0.06, 0.01], start[0].dtype)
    ends = []
    for backend in ("eager", "native"):
        scan, state, logs, stop = Scan(step, backend, abs, {}), tuple(start[:4]), [], False
        while not stop:
            state, (values, points), _, stop = scan(state, (rates[len(logs) :],), (start[4],), 5)
            logs += list(np.column_stack([values, points]))
        ends.append(np.hstack([*map(np.ravel, state), *logs]))
    slack = 3e3 * np.finfo(rates.dtype).eps
    np.testing.assert_allclose(*ends, rtol=slack, atol=slack)
    assert scan.gate.mode == "replay"


@pytest.mark.parametrize("seed", range(90, 105))
def test_as_the_steps_of_a_loop(seed):
    pytest.importorskip("llvmlite")
    assert_descends_alike(seed)
