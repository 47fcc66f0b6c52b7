"""While a function is recorded, Values stand in for its arguments. That never shows in a result."""

import collections
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning", "ignore:Bitwise inversion")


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


def outcome(f, args):
    """All that a caller can tell about a call."""
    try:
        result = f(*args)
    except Exception as error:
        return type(error)
    return type(result), repr(result)


def matched(k):
    match k > 0:
        case True:
            return 1.0 * k
    return 2.0 * k


def written_after_asarray(y, k):
    z = y.copy()
    view = np.asarray(z[:1])
    z[0] = k
    return view * 1


def careful(y):
    with np.errstate(divide="raise"):
        return 1 / y


class Pair(NamedTuple):
    low: float
    high: float


A, B, SINGLE = np.zeros(2), np.ones(2), np.ones(2, np.float32)
COST = pd.Series([1.0, 2, 3, 6], index=[3, 2, 1, 0])

# Where it can be, the first call is one at which a wrong recording would agree with the plain call.
CALLS = {
    "series * k": (lambda k: (COST * k).std() + (k * COST)[0], [0.0], [0.5]),
    "a Series comes back": (lambda k: COST * k, [0.0], [0.5]),
    "list * NumPy's integer": (lambda k: len([1.0] * k), [np.int64(1)], [np.int64(3)]),
    "list * a computed integer": (lambda y: len([1.0] * y.sum()), [np.array([1, 0])], [np.array([1, 2])]),
    "list * a truth value": (lambda k: len([1.0] * (k > 0)), [1.0], [-1.0]),
    "match": (matched, [0.0], [-1.0], [1.0]),
    "`is` on a comparison": (lambda k: k if (k >= 0) is True else 2 * k, [0.0], [1.0]),
    "`is` on two arguments": (lambda a, b: a + 1 if a is b else b + 1, [A, B], [A, A]),
    "`is` on an outer array": (lambda a: a + (a is B), [A], [B]),
    "~": (lambda k, y: y * ~(k > 0), [1.0, A], [1.0, B], [-1.0, B]),
    "round": (lambda k: round(k, 2) + round(k), [0.0], [2.675]),
    "1 / 0": (lambda k: 1 / k, [2.0], [0.0], [4.0]),
    "an unused 1 / 0": (lambda k: (1 / (k - 1), k + 1)[1], [2.0], [1.0]),
    "% and //": (lambda k: 5 % k + 5 // (k - 1), [2.0], [0.0], [1.0]),
    "a complex or huge power": (lambda k: k**1.5, [4.0], [-4.0], [1e300]),
    "a comparison comes back": (lambda k: k > 0, [1.0], [-1.0]),
    "NumPy's float": (lambda k: 1 / k, [np.float64(2)], [np.float64(0)], [2.0]),
    "a float meets float32": (lambda k: ((k + 0.0) * SINGLE).astype(float), [0.0], [0.1], [-0.0]),
    "a sum of truth values": (lambda y: 1.0 * np.sum(y, dtype=bool), [np.array([0, 1])], [np.array([1, 1])]),
    "a write after np.asarray": (written_after_asarray, [A, 0.0], [A, 5.0]),
    "np.errstate": (careful, [B], [A]),
    "equal keys": (lambda p: {key: 2 * p[key] for key in p}, [{1: B}], [{True: B}], [{1.0: B}]),
    "a constant comes back": (lambda c: c * 2, [tg.constant(A)], [tg.constant(B)], [B]),
    "no axes": (lambda y: np.where(y > 0, y, 0), [np.array(1.0)], [np.array(2.0)]),
    "a named tuple": (lambda p: Pair(p.low + 1, p.high), [Pair(1.0, 2.0)], [Pair(3.0, 5.0)]),
    "a constant with labels": (lambda c: c.var() + c[0], [tg.constant(0 * COST)], [tg.constant(COST)]),
    "labels after none": (lambda c: c.var(), [tg.constant(COST.to_numpy())], [tg.constant(COST)]),
    "a float subclass": (lambda k: k.unit, *[[type("Length", (float,), {"unit": unit})(1)] for unit in (1, 2)]),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_call_gives_what_the_plain_one_gives(name):
    f, *calls = CALLS[name]
    fast = tg.jit(f, backend="numpy")
    for args in calls * 2:
        assert outcome(fast, args) == outcome(f, args)


@pytest.mark.parametrize(
    "f", [lambda k: 1 / k + k**2, tg.grad(lambda k: np.sum(SINGLE * k) / k), lambda k: B * k if 0 < k < 9 else A]
)
def test_one_recording_serves_every_float(f):
    fast = tg.jit(f, backend="numpy")
    for k in (1.0, 2.0, 3.5):
        assert outcome(fast, [k]) == outcome(f, [k])
    assert (fast.mode, len(fast._entries)) == ("replay", 1)


def test_a_write_to_an_array_with_no_axes_goes_on():
    def add(total, k):
        total += k
        return 0.0

    fast, total = tg.jit(add, backend="numpy"), np.array(0.0)
    for k in (0.0, 1.0, 2.0):
        fast(total, k)
    assert total == 3


@pytest.mark.parametrize("f", [lambda y: y[1:], lambda y: B, lambda y: B[1:]])
def test_a_result_shares_the_memory_that_it_does_in_the_plain_call(f):
    fast = tg.jit(f, backend="numpy")
    assert all(np.shares_memory(fast(B), B) for _ in range(2))


def test_a_method_added_to_a_named_tuple_is_seen():
    kind = collections.namedtuple("Span", "low high")
    fast = tg.jit(lambda span: span.low if span else span.high, backend="numpy")
    assert (fast(kind(1.0, 2.0)), fast.mode) == (1, "replay")
    kind.__bool__ = lambda self: False
    assert fast(kind(1.0, 2.0)) == 2


def test_an_argument_that_contains_itself():
    ring = [B]
    ring.append(ring)
    first = tg.jit(lambda items: items[1][0].sum(), backend="numpy")
    assert [first(ring), first(ring)] == [2, 2]
