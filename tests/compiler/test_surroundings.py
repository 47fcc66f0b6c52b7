"""Nothing that a function reads goes stale: it is watched, or else the function runs in Python."""

import abc
import collections
import dataclasses
import enum
import functools
import math
import operator
import random
import time
import types
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import scipy.special

import tinygrad_gd as tg

SCALE = 2.0


@dataclasses.dataclass
class Model:
    weight: float
    unused: object = None

    @property
    def double(self):
        return 2 * self.weight

    def loss(self, x):
        return self.double * x


class Doubled(Model):
    def loss(self, x):
        return super().loss(x) * SCALE


def scaled(x, k=1.0):
    return SCALE * k * x


def test_nothing_that_the_function_reads_goes_stale(monkeypatch):
    k, table, listed, keyed = 1.0, np.ones((2, 2)), [1.0], {"k": [1.0]}
    space, model, fixed = (
        types.SimpleNamespace(inner=types.SimpleNamespace(k=1.0)),
        Doubled(1.0, random.Random()),
        tg.constant([1.0]),
    )
    column, series, helper = table[:, 0], pd.Series([1.0]), functools.partial(scaled, k=np.ones(()))

    def f(x):
        factors = [k, column.sum(), sum(listed), keyed["k"][0], space.inner.k, fixed[0], series.sum(), math.sqrt(4)]
        return model.loss(helper(x)) * math.prod(factor for factor in factors)

    compiled = tg.jit(tg.grad(f), backend="numpy")

    def rebind():
        nonlocal k
        k = 3.0

    changes = [
        lambda: None, rebind, lambda: table.fill(2), lambda: listed.append(1.0), lambda: keyed["k"].insert(0, 5.0),
        lambda: setattr(space.inner, "k", 7.0), lambda: setattr(model, "weight", 0.5), lambda: fixed.data.fill(3),
        lambda: fixed.data.fill(4), lambda: series.update(pd.Series([9.0])), lambda: helper.keywords["k"].fill(3),
        lambda: monkeypatch.setitem(globals(), "SCALE", 11.0), lambda: helper.keywords.update(k=13.0),
        lambda: monkeypatch.setattr(Model, "double", property(lambda self: 17.0)),
        lambda: monkeypatch.setattr(Model, "loss", lambda self, x: 19 * x),
    ]  # fmt: skip
    seen = []
    for change in changes:
        compiled = tg.jit(tg.grad(f), backend="numpy")
        compiled(1.0)
        assert compiled.mode == "replay", compiled.reason
        change()
        seen.append(tg.grad(f)(1.0))
        assert [compiled(1.0), compiled(1.0)] == [seen[-1]] * 2
    assert len(set(seen)) == len(changes)


def impure_functions():
    rng, stream, calls, count = np.random.default_rng(0), iter(range(1, 99)), [], np.zeros(1)
    draw, total, noisy = rng.random, 0, tg.primitive(lambda x: x, lambda g, out, x: g * random.random())

    def counted(x):
        nonlocal total
        total += 1
        return x * total

    def in_place(x):
        count[0] += 1
        return x * count[0]

    @np.errstate(all="ignore")
    def decorated(x):
        return x * draw()

    @functools.wraps(np.sum)
    def disguised(x):
        return x * draw()

    vectorized = np.vectorize(lambda k: draw())

    def importing(x):
        import random

        return x * random.random()

    return [
        lambda x: x * rng.normal(), lambda x: x * draw(), lambda x: x * np.random.rand(), lambda x: x * random.random(),
        lambda x: x * np.random.default_rng().random(), lambda x: x * time.perf_counter_ns(),
        lambda x: x * next(stream),
        lambda x: x * sum(n for n, _ in zip(stream, "a", strict=False)), lambda x: calls.append(1) or x * len(calls),
        counted, in_place, importing, noisy, decorated, disguised, lambda x: x * vectorized(1),
    ]  # fmt: skip


@pytest.mark.parametrize("place", range(len(impure_functions())))
def test_an_impure_function_runs_on_every_call(place):
    compiled = tg.jit(tg.grad(impure_functions()[place]), backend="numpy")
    assert len({compiled(1.0) for _ in range(20)}) == 20
    assert compiled.mode == "retrace" and compiled.reason


def test_an_impure_function_draws_as_the_plain_one(compiler):
    def dropout(seed):
        rng = np.random.default_rng(seed)
        return tg.value_and_grad(lambda x: np.sum(np.tanh(x * (rng.random(4) < 0.5)) * rng.normal() + x[1] ** 2))

    plain, compiled = dropout(0), tg.jit(dropout(0), backend=compiler)
    for x in np.random.default_rng(1).normal(size=(12, 4)):
        np.testing.assert_allclose(np.hstack(compiled(x)), np.hstack(plain(x)), rtol=1e-13)
    assert (compiled.mode, compiled.backend) == ("retrace", "eager") and "rng" in compiled.source


CHANGES = {}


def changes(mode):
    """Adds a case: it yields a factor, changes what that reads, and yields the factor's values before and after."""
    return lambda case: CHANGES.setdefault(case.__name__, (case, mode))


@changes("retrace")
def method_of_an_enum():
    weights = [1.0]

    class Penalty(enum.StrEnum):
        SQUARE = "square"

        def weight(self):
            return weights[0]

    penalty = Penalty.SQUARE
    yield lambda: penalty.weight()
    weights[0] = 2.0
    yield 1, 2


def attribute_of(base, *args):
    thing = type("Tagged", (base,), {})(*args)
    thing.unit = 1.0
    yield lambda: thing.unit
    thing.unit = 2.0
    yield 1, 2


for _base, _mode in [(float, "retrace"), (str, "retrace"), (int, "retrace"), (np.float64, "retrace"),
                     (dict, "retrace"), (list, "retrace"), (pd.Series, "retrace"), (tuple, "replay")]:  # fmt: skip
    CHANGES[f"attribute_of_a_{_base.__name__}_subclass"] = functools.partial(attribute_of, _base), _mode
CHANGES["attribute_of_an_array_subclass"] = functools.partial(attribute_of, np.ndarray, 1), "retrace"


@changes("replay")
def attribute_of_a_table():
    table = pd.DataFrame({"x": [1.0]})
    table.unit = 1.0
    yield lambda: table.unit * table.x.sum()
    table.unit = 2.0
    yield 1, 2


@changes("replay")
def attribute_of_a_partial():
    helper = functools.partial(abs, 1)
    helper.unit = 1.0
    yield lambda: helper() * helper.unit
    helper.unit = 2.0
    yield 1, 2


@changes("retrace")
def attrs_of_a_table():
    table = pd.Series([1.0])
    table.attrs["unit"] = 1.0
    yield lambda: table.attrs["unit"]
    table.attrs["unit"] = 2.0
    yield 1, 2


@changes("replay")
def name_of_an_index():
    table = pd.Series([1.0]).rename_axis("a")
    yield lambda: len(table.index.name)
    table.index.name = "ab"
    yield 1, 2


@changes("replay")
def labels_of_another_type():
    table = pd.Series([1.0], index=[1])
    yield lambda: 1 if table.index.dtype == int else 2
    table.index = [1.0]
    yield 1, 2


@changes("replay")
def constant_with_labels():
    column = tg.constant(pd.Series([0.0, 2.0], index=[1, 0]))
    yield lambda: column.var() + column[0]
    column[0] = 4.0
    yield 4, 12


@changes("retrace")
def reordered_categories():
    table = pd.DataFrame({"g": pd.Categorical(["b"], ["a", "b", "c"])})
    yield lambda: table["g"].values.codes[0]
    table["g"] = table["g"].cat.reorder_categories(["a", "c", "b"])
    yield 1, 2


@changes("retrace")
def array_in_a_cell():
    cell = np.ones(2)
    table = pd.DataFrame({"v": [cell]})
    yield lambda: table.v[0][0]
    cell[0] = 2
    yield 1, 2


def equality(make):
    options, usual = make(weight=1.0), make(weight=1.0)
    yield lambda: 1 if options == usual else 2
    options.weight = 5.0
    yield 1, 2


CHANGES["equality_of_dataclasses"] = functools.partial(equality, Model), "replay"
CHANGES["equality_of_namespaces"] = functools.partial(equality, types.SimpleNamespace), "replay"


@changes("replay")
def equality_with_a_new_object():
    options = Model(1.0)
    yield lambda: 1 if options == Model(1.0) else 2
    options.unused = 5.0
    yield 1, 2


@changes("replay")
def equality_written_by_hand():
    @dataclasses.dataclass
    class Level:
        height: float

        def __eq__(self, other):
            return self.height == other

    level = Level(1.0)
    yield lambda: 1 if level == 1.0 else 2
    level.height = 5.0
    yield 1, 2


def text_of(make):
    options = make(weight=1.0)
    yield lambda: 1 + ("7.5" in f"{options}")
    options.weight = 7.5
    yield 1, 2


CHANGES["text_of_a_dataclass"] = functools.partial(text_of, Model), "replay"
CHANGES["text_of_a_namespace"] = functools.partial(text_of, types.SimpleNamespace), "replay"


def layers():
    class Base(abc.ABC):  # noqa: B024
        size: int = 1

        def __call__(self) -> int:
            return self.size

        def factor(self):
            return 1

    class Layer(Base):
        pass

    return Layer(), Layer, Base


@changes("replay")
def call_added_later():
    layer, kind, _ = layers()
    yield lambda: layer()
    kind.__call__ = lambda self: 2
    yield 1, 2


@changes("replay")
def truth_added_later():
    layer, _, base = layers()
    yield lambda: 1 if layer else 2
    base.__len__ = lambda self: 0
    yield 1, 2


@changes("replay")
def method_hidden_by_an_attribute():
    layer, _, _ = layers()
    yield lambda: layer.factor()
    layer.factor = lambda: 2
    yield 1, 2


@changes("replay")
def class_attribute_replaced_by_an_equal_one():
    layer, _, base = layers()
    yield lambda: len(str(layer.size))
    base.size = 1.0
    yield 1, 3


@changes("replay")
def class_changed():
    layer, _, base = layers()
    yield lambda: layer()
    layer.__class__ = type("Other", (base,), {"__call__": lambda self: 2})
    yield 1, 2


@changes("replay")
def bases_changed():
    layer, kind, base = layers()
    yield lambda: layer()
    kind.__bases__ = (type("Other", (base,), {"size": 2}),)
    yield 1, 2


@changes("replay")
def field_in_a_slot():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Prior:
        weights: list[float] = dataclasses.field(default_factory=lambda: [1.0])

    prior = Prior()
    yield lambda: prior.weights[0] * Prior().weights[0]
    prior.weights[0] = 2.0
    yield 1, 2


@changes("replay")
def method_of_a_named_tuple():
    class Pair(NamedTuple):
        low: np.ndarray
        high: float

        def width(self) -> float:
            return self.high - self.low[0]

    pair = Pair(np.zeros(1), 1.0)
    yield lambda: pair.width()
    pair.low[0] = -1
    yield 1, 2


@changes("replay")
def method_that_numpy_calls():
    class Bag:
        count = 1

        def sum(self, **options):
            return self.count

    bag, total = Bag(), np.sum
    yield lambda: total(bag)
    bag.count = 2
    yield 1, 2


@changes("retrace")
def ufunc_of_a_python_function():
    weights = [1.0]
    ufunc = np.frompyfunc(lambda k: weights[0], 1, 1)
    yield lambda: ufunc(0)
    weights[0] = 2.0
    yield 1, 2


@changes("replay")
def function_with_a_librarys_name():
    weights = [1.0]
    sqrt = functools.wraps(math.sqrt)(lambda k: weights[0])
    yield lambda: sqrt(4)
    weights[0] = 2.0
    yield 1, 2


@changes("replay")
def view_of_a_constant():
    fixed = tg.constant([1.0])
    lent, view = fixed.data, np.asarray(fixed)
    yield lambda: view[0]
    lent[0] = 2
    yield 1, 2


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen(name):
    case, mode = CHANGES[name]
    steps = case()
    factor = next(steps)
    slope = tg.jit(tg.grad(lambda x: x * factor()), backend="numpy")
    before = [slope(1.0), slope(1.0)]
    assert slope.mode == mode, slope.reason
    first, second = next(steps)
    assert (before, [slope(1.0), slope(1.0)]) == ([first] * 2, [second] * 2)


def test_a_patched_library_function_is_seen(monkeypatch):
    slope = tg.jit(tg.grad(lambda x: x * math.gamma(3)), backend="numpy")
    assert (slope(1.0), slope.mode) == (2, "replay")
    monkeypatch.setattr(math, "gamma", lambda k: 5.0)
    assert slope(1.0) == 5


def test_a_numba_ufunc_is_not_taken_for_its_namesake():
    numba = pytest.importorskip("numba")

    @numba.vectorize(["float64(float64)"])
    def exp(k):
        return np.random.random()

    ufunc = exp.ufunc
    slope = tg.jit(tg.grad(lambda x: x * ufunc(1.0)), backend="numpy")
    assert len({slope(1.0) for _ in range(5)}) == 5
    assert "`ufunc`" in slope.reason


def test_what_a_function_stores_is_never_a_stand_in():
    last = types.SimpleNamespace()

    def f(x):
        last.x = x
        return 2 * x

    double, x = tg.jit(f, backend="numpy"), np.ones(1)
    for _ in range(3):
        assert double(x) == 2
        assert last.x is x


def test_a_function_that_stores_and_changes_its_argument_changes_it_once_a_call():
    last = {}

    def f(x):
        last["x"] = x
        x *= 2
        return x.sum()

    double, x = tg.jit(f, backend="numpy"), np.ones(1)
    assert [double(x) for _ in range(4)] == [2, 4, 8, 16]


class Standardised:
    def __init__(self, rng):
        self.rng, self.x = rng, np.array([1.0, 3.0])

    @functools.cached_property
    def centre(self):
        return self.x.mean()

    @classmethod
    def power(cls):
        return 2

    @staticmethod
    @np.errstate(all="ignore")
    def link(z):
        return scipy.special.expit(z)

    def __call__(self, w):
        if w.shape != (2,):
            raise ValueError(f"bad shape {w.shape}")
        return np.sum(self.link(w * (self.x - self.centre)) ** 2)


def annotated(w, scale=None):
    def inner(v: np.ndarray) -> float:
        return np.sum(v**2)

    scale = 1 if scale is None else scale
    return inner(w) * scale * all(n > 0 for n in w.shape)


Point = collections.namedtuple("Point", "x y")
NUMBERS = pd.DataFrame({"x": [1.0, 2.0], "n": [3, 4]}, index=["a", "b"])
DATED = pd.Series([1.0, 2.0], index=pd.date_range("2020", periods=2))
STANDARDISED, INNER = Standardised(np.random.default_rng(0)), tg.jit(lambda w: np.sum(w**3))
ORDINARY = {
    "an object with an unused generator": STANDARDISED,
    "annotations and `is None`": annotated,
    "a named tuple": lambda w: Point(*w).x ** 2 * Point(1, 2).y,
    "a table": lambda w: ((NUMBERS["x"] * w - NUMBERS.n) ** 2).mean(),
    "dates": lambda w: (DATED * w).std(),
    "libraries": lambda w: functools.reduce(operator.mul, np.r_[1:3] * w) * scipy.special.comb(4, 2) * np.pi,
    "ours": lambda w: tg.mse(tg.softmax(w), tg.constant([0, 1])) + np.linalg.norm(tg.grad(INNER)(w)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_loss_is_replayed(name):
    plain = tg.grad(ORDINARY[name])
    slope = tg.jit(plain, backend="numpy")
    for w in np.array([[1.0, 2.0], [3.0, 0.5], [0.2, 4.0]]):
        assert list(slope(w)) == list(plain(w))
    assert slope.mode == "replay", slope.reason
