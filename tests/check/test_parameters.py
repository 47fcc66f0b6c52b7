"""Wherever a layer keeps its parameters, a wrong or a missing gradient for one never passes."""

from dataclasses import make_dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_gd as tg

normal = np.random.default_rng(0).standard_normal
X, W, B = normal((4, 3)), normal((3, 2)), normal(2)


def verdicts(report):
    return {each.name: each.verdict for each in report.inputs}


class Linear:
    def __init__(self, slip):
        self.slip = slip
        self.start()

    def start(self):
        self.W = W.copy()

    def prepare(self, x):
        pass

    def forward(self, x):
        self.prepare(x)
        self.x = x
        return x @ self.W

    def backward(self, dout):
        self.dW = self.slip * self.x.T @ dout
        return dout @ np.transpose(self.W)


class Lazy(Linear):
    def start(self):
        self.W = None

    def prepare(self, x):
        if self.W is None:
            self.W = np.random.randn(x.shape[1], 2)


class Built(Linear):
    def start(self):
        self.is_built = False

    def prepare(self, x):
        if not self.is_built:
            self.W, self.is_built = np.random.default_rng().normal(size=(x.shape[1], 2)), True


class Clipped(Linear):
    def prepare(self, x):
        self.W = np.clip(self.W, -9, 9).round(14)


class Whole(Linear):
    def start(self):
        self.W = np.arange(6).reshape(3, 2)


class Listed(Linear):
    def start(self):
        self.W = W.tolist()


class InTheClass(Linear):
    W = W

    def start(self):
        pass


@pytest.mark.parametrize("kind", [Lazy, Built, Clipped, Whole, Listed, InTheClass])
def test_a_weight_is_checked_however_it_comes_to_be(kind):
    assert verdicts(tg.check_layer(kind(1), X)) == {"x": "pass", "W": "pass"}
    assert verdicts(tg.check_layer(kind(2), X)) == {"x": "pass", "W": "fail"}


def test_the_states_that_a_recurrence_piles_up_are_no_parameters():
    class Recurrent:
        def __init__(self):
            self.states = []

        def forward(self, x):
            self.states.append(np.tanh(x + (self.states[-1] if self.states else 0)))
            return self.states[-1]

        def backward(self, dout):
            return dout * (1 - self.states[0] ** 2)

    assert tg.check_layer(Recurrent(), X)


RECORDS = [make_dataclass("Record", ["W", "b"], **options) for options in ({}, {"frozen": True, "slots": True})]


@pytest.mark.parametrize("record", [*RECORDS, SimpleNamespace])
@pytest.mark.parametrize("form", [None, dict, lambda W, b: (W, b)], ids=["a record", "a dict", "a tuple"])
def test_parameters_in_a_record(record, form):
    def check(slip):
        def backward(dout, cache):
            x, p = cache
            return dout @ p.W.T, (form or record)(W=x.T @ dout, b=slip * dout.sum(0))

        return verdicts(tg.check_layer(lambda x, p: (x @ p.W + p.b, (x, p)), backward, X, record(W=W, b=B)))

    assert check(1) == {"x": "pass", "W": "pass", "b": "pass"}
    assert check(-1) == {"x": "pass", "W": "pass", "b": "fail"}


def test_an_object_among_the_inputs_may_keep_its_own_gradients():
    forward, backward = lambda x, layer: (layer.forward(x), layer), lambda dout, layer: layer.backward(dout)
    layer = Linear(2)
    assert verdicts(tg.check_layer(forward, backward, X, layer)) == {"x": "pass", "W": "fail"}
    assert tg.check_layer(forward, backward, X, Linear(1)) and not hasattr(layer, "dW")


class Shifted:
    def __init__(self, table):
        self.table, self.velocity = table, np.ones(3)

    def forward(self, x):
        return 2 * x + self.table

    def backward(self, dout):
        return 2 * dout


def test_an_array_that_may_be_a_constant_is_inconclusive_until_it_is_called_one():
    report = tg.check_layer(Shifted(X[0]), X)
    assert report.verdict == "inconclusive" and "`fixed=['table']`" in report.reason
    assert verdicts(report) == {"x": "pass", "table": "inconclusive"}
    assert tg.check_layer(Shifted(X[0]), X, fixed="table") and tg.check_layer(Shifted(X[0]), X, fixed=["table"])


def test_calling_something_fixed_does_not_excuse_a_wrong_gradient():
    assert tg.check_layer(Linear(2), X, fixed="W").verdict == "fail"


def test_a_single_number_is_a_setting_unless_a_gradient_seems_meant_for_it():
    class Learning(Shifted):
        def backward(self, dout):
            self.change = dout.mean()
            return 2 * dout

    assert tg.check_layer(Shifted(0.5), X)
    assert verdicts(tg.check_layer(Learning(0.5), X))["table"] == "inconclusive"


def squares(W, b, X):
    return np.sum((X @ W + b) ** 2), 2 * X.T @ (X @ W + b)


def affine(x, p):
    return x @ p["W"] + p["b"], (x, p["W"])


@pytest.mark.parametrize(
    "arguments, settings",
    [
        ((squares, W, B, X), {}),
        ((squares, W, np.array([1, 2]), X), {}),
        ((lambda x, b: (x + b, None), lambda dout, cache: dout, X, 0.5), {}),
        ((lambda a, b: (a * b, b), lambda dout, cache: (dout * cache, None), 2.0, 3.0), {}),
        ((lambda x, b: (x + b, None), lambda dout, cache: dout), {"x": X, "b": X[0]}),
        ((affine, lambda dout, c: {"dx": dout @ c[1].T, "dW": c[0].T @ dout}, X), {"p": {"W": W, "b": B}}),
    ],
    ids=["a loss", "whole numbers", "one number", "a gate", "keywords alone", "a dict by keyword"],
)
def test_a_forgotten_bias_does_not_pass(arguments, settings):
    report = tg.check_layer(*arguments, **settings)
    assert not report and verdicts(report)["b"] == "inconclusive"
    assert tg.check_layer(*arguments, fixed="b", **settings)


def test_a_setting_that_shares_its_name_with_a_weight():
    assert tg.check_layer(lambda x, beta: (beta * x, beta), lambda dout, cache: dout * cache, X, 1.5)


@pytest.mark.parametrize("slip", [1, 2])
def test_a_model_returns_the_gradients_of_its_attributes_in_any_order(slip):
    class Model:
        def __init__(self):
            self.weights, self.biases = [W], [B]

        def cost(self, x):
            out = x @ self.weights[0] + self.biases[0]
            return np.sum(out**2) / 2, ([out.sum(0)], [slip * x.T @ out])

    found = verdicts(tg.check_layer(Model().cost, X))
    assert found == {"weights[0]": "pass" if slip == 1 else "fail", "biases[0]": "pass"}


def test_a_constant_in_an_inner_layer_is_no_failure():
    class Outer:
        def __init__(self):
            self.inner = Linear(1)
            self.inner.table = B

        def forward(self, x):
            return self.inner.forward(x) + self.inner.table

        def backward(self, dout):
            return self.inner.backward(dout)

    assert verdicts(tg.check_layer(Outer(), X)) == {"x": "pass", "W": "pass", "table": "inconclusive"}


def test_an_operand_of_a_product_is_not_taken_for_data():
    report = tg.check_layer(lambda u, v: (u @ v, v), lambda dout, cache: dout * cache, X[0], X[1])
    assert verdicts(report) == {"u": "pass", "v": "inconclusive"}


def test_a_gradient_in_a_closure_stands_in_the_way_of_a_pass():
    layer = Linear(2)
    passes = lambda x: layer.forward(x), lambda dout: layer.backward(dout)
    assert verdicts(tg.check_layer(*passes, X)) == {"x": "pass", "layer.W": "inconclusive"}
    assert tg.check_layer(*passes, X, fixed="layer.W")
    assert not tg.check_layer(partial(Linear.forward, layer), partial(Linear.backward, layer), X)


@pytest.mark.parametrize(
    "w, slip",
    [(np.zeros((3, 3)), lambda w: 5 * w), (np.ones((3, 3)), np.square), (np.eye(3), np.transpose)],
    ids=["zeros", "ones", "identity"],
)
def test_initial_values_hide_no_mistake(w, slip):
    def check(change):
        return tg.check_layer(lambda x, w: x @ w, lambda dout, x, w: (dout @ change(w).T, x.T @ dout), X, w)

    assert check(lambda w: w) and verdicts(check(slip)) == {"x": "fail", "w": "pass"}


def test_a_target_of_ones_is_not_moved():
    boosting = lambda x, y: (np.sum(np.exp(-x * y)), (-np.exp(-x * y) / y, -x * np.exp(-x * y)))  # 1 / y is y for ±1
    assert tg.check_layer(boosting, B, np.ones(2))


def test_the_gradients_may_come_before_the_loss():
    assert tg.check_layer(lambda w: ({"dw": 2 * w}, w @ w), B)
    assert tg.check_layer(lambda w: ({"dw": w}, w @ w), B).verdict == "fail"


def test_objects_that_all_refer_to_each_other_are_each_opened_once():
    layer = Linear(1)
    layer.watchers = [SimpleNamespace() for _ in range(12)]
    for watcher in layer.watchers:
        watcher.others = list(layer.watchers)
    assert tg.check_layer(layer, X)
