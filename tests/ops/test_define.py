"""Declaring an operation: its traits hold, and no way of writing a rule is a trap."""

import dis
import inspect
import weakref
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.engine import operations
from tinygrad_gd.engine.core import history
from tinygrad_gd.engine.operations import OPS, is_differentiable
from tinygrad_gd.engine.traits import OUT
from tinygrad_gd.engine.value import node_of
from tinygrad_gd.ops.define import Several, operation

DECLARED = [op for op in OPS.values() if op.traits.reads is not None]


@pytest.fixture(autouse=True)
def own_list_of_operations(monkeypatch):
    monkeypatch.setattr(operations, "OPS", {})


def names_read(rule):
    """The variables whose numbers a rule mentions. Asking for `x.shape` does not read `x`."""
    names = set()
    for step, following in pairwise(dis.get_instructions(rule)):
        mentioned = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        only_shape = following.opname == "LOAD_ATTR" and following.argval in ("shape", "ndim", "size", "dtype")
        names.update(name for name in (mentioned[:-1] if only_shape else mentioned) if isinstance(name, str))
    return names


@pytest.mark.parametrize("op", DECLARED, ids=lambda op: op.name)
def test_a_rule_reads_what_its_operation_declares(op):
    if op.each:
        assert op.traits.reads == (frozenset(),) and not {"out", "inputs"} & names_read(op.each)
    for rule, declared in zip(op.rules, op.traits.reads, strict=False):
        if rule:
            names = list(inspect.signature(rule).parameters)[1 : len(op.rules) + 2]
            assert {place for place, name in enumerate(names, OUT) if name in names_read(rule)} == declared


def test_every_operation_says_how_it_is_batched():
    mixing = [op for op in OPS.values() if is_differentiable(op) and not op.traits.elementwise]
    assert [op.name for op in mixing if op.traits.batch is None] == []


def scaled_by_the_other(scale, position, g, out, factors):
    return scale * g * factors[1 - position]


@pytest.mark.parametrize("size", [100, 10_000])
@pytest.mark.parametrize(
    "rules",
    [
        lambda: {"each": lambda position, g, out, inputs: g * inputs[1 - position]},
        lambda: {"each": lambda position, g, out, factors: g * factors[1 - position]},
        lambda: {"each": partial(scaled_by_the_other, 1)},
    ],
    ids=["two inputs", "any name", "partial"],
)
def test_a_rule_for_each_input(rules, size):
    times = operation("times", np.multiply, **rules())
    x = np.linspace(1, 2, size)
    np.testing.assert_allclose(tg.grad(lambda x: times(x + 1, 2 * x).sum())(x), 4 * x + 2)


@pytest.mark.parametrize("size", [100, 10_000])
def test_a_rule_made_by_partial(size):
    cube = operation("cube", lambda x: x**3, partial(lambda n, g, out, x: g * n * x ** (n - 1), 3))
    x = np.linspace(1, 2, size)
    np.testing.assert_allclose(tg.grad(lambda x: cube(x + 1).sum())(x), 3 * (x + 1) ** 2)


def test_several_outputs_of_which_one_may_go_unused():
    rule = lambda g, out, x: g[0] * 2 * x + g[1]
    squares_and_sum = Several("both", lambda x: (x**2, x.sum()), rule, shapes=lambda x: [x.shape, ()])
    x = np.array([1.0, 2.0])
    assert list(tg.grad(lambda x: squares_and_sum(x)[1])(x)) == [1, 1]

    def both(x):
        squares, total = squares_and_sum(x)
        return squares[0] * total

    assert tg.hessian(both)(x).tolist() == [[10, 2], [2, 0]]
    assert list(tg.jit(tg.grad(both), backend="numpy")(x)) == [7, 1]


def test_equal_eigenvalues_are_loud():
    with pytest.warns(tg.GradientWarning, match="eigenvalues may be equal"):
        tg.grad(lambda a: np.linalg.eigh(a).eigenvectors[0, 0])(np.eye(2) + 1e-16)


def test_a_composed_function_is_known_by_its_outermost_name():
    logits = tg.Value([[1.0, 2.0]]) * 2
    loss = tg.cross_entropy(logits, [1])
    *own, product, _ = history(node_of(loss))
    assert {(node.call.name, node.call.inputs) for node in own} == {("cross_entropy", (node_of(logits),))}
    assert product.call is None
    with pytest.warns(tg.GradientWarning, match="`subtract` in `tg.mse` gave nan"):
        tg.grad(tg.mse)([1.0], [np.nan])


@pytest.mark.parametrize("rows, columns", [(300, 2), (300, 7), (3, 2), (300, 8)])
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_short_rows_are_added_up_with_numpys_digits(rows, columns, dtype):
    table = np.random.default_rng(0).normal(size=(2, rows, columns)).astype(dtype)
    assert np.array_equal(tg.Value(table).sum(-1).data, table.sum(-1))
    weights = np.arange(2 * rows).reshape(2, rows)
    gradient = tg.grad(lambda x: np.sum((table + x).sum(-1) * weights))(np.ones((2, 1, columns)))
    assert np.array_equal(gradient, np.broadcast_to(weights.sum(1)[:, None, None], gradient.shape))


def test_two_rules_share_one_solve_and_keep_nothing(monkeypatch):
    a, b = np.array([[2.0, 1], [0, 3]]), np.array([[1.0], [2]])
    solved, solve = [], np.linalg.solve

    def loss(a, b):
        result = np.sum(solve(a, b) ** 2)
        monkeypatch.setattr(np.linalg, "solve", lambda *args: solved.append(weakref.ref(x := solve(*args))) or x)
        return result

    by_a, by_b = tg.grad(loss, (0, 1))(a, b)
    np.testing.assert_allclose(by_b, 2 * solve(a.T, solve(a, b)))
    np.testing.assert_allclose(by_a, -by_b @ solve(a, b).T)
    assert [each() for each in solved] == [None]
