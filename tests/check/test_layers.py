"""`check_layer` takes layers as courses write them, and passes none that is wrong."""

import pickle

import course_layers as course
import numpy as np
import pandas as pd
import pytest
from course_layers import LAYERS, B, W, X

import tinygrad_gd as tg

affine, affine_backward = course.affine, course.affine_backward


def failed(report):
    return [each.name for each in report.inputs if each.verdict == "fail"]


@pytest.mark.parametrize("name", LAYERS)
def test_a_right_layer_passes_with_a_line_for_each_input(name):
    inputs, *arguments = LAYERS[name]
    report = tg.check_layer(*arguments)
    assert report.verdict == "pass" and [each.name for each in report.inputs] == inputs.split()


@pytest.mark.parametrize("name", LAYERS)
def test_in_each_form_the_last_gradient_is_really_checked(name, monkeypatch):
    inputs, *arguments = LAYERS[name]
    pull = tg.check.claims.Backprop.pull

    def spoilt(self, *args):
        gradient = pull(self, *args)
        gradient[self.inputs.spans[-1]] += 0.001
        return gradient

    monkeypatch.setattr(tg.check.claims.Backprop, "pull", spoilt)
    assert failed(tg.check_layer(*arguments)) == inputs.split()[-1:]


def test_each_input_has_its_own_line_and_its_own_mistake():
    def backward(dout, cache):
        dx, dw, db = affine_backward(dout, cache)
        return -dx, dw, db[None]

    report = tg.check_layer(affine, backward, X, W, B)
    assert str(report).splitlines()[1:4] == [
        "  x  fail: a flipped sign",
        "  w  pass",
        "  b  fail: the gradient is misshapen: it has shape (1, 3), but should have shape (3,) "
        "(`keepdims`, or a missing `reshape`?)",
    ]
    assert "<div>w  pass</div>" in report._repr_html_() and pickle.loads(pickle.dumps(report)) == report


def test_of_very_many_inputs_only_those_that_do_not_pass_are_printed():
    report = tg.gradcheck(sum, (1.0,) * 60, grad=(1.0,) * 59 + (2.0,))
    assert len(report.inputs) == 60 and "x[59]  fail" in str(report) and "59 more inputs" in str(report)


@pytest.mark.parametrize(
    "spoil",
    [
        np.abs,
        lambda g: np.maximum(g, 0),
        np.sign,
        lambda g: np.clip(g, -1, 1),
        lambda g: np.clip(g, -100, 100),
        np.square,
    ],
)
@pytest.mark.parametrize("x", [0.5, np.array([0.5, 1]), X], ids=["one", "two", "many"])
def test_a_backward_pass_that_is_right_only_for_an_upstream_gradient_of_one(spoil, x):
    report = tg.check_layer(lambda x: (x**3, x), lambda dout, x: spoil(dout) * 3 * x**2, x)
    assert report.verdict == "fail" and "upstream" in report.reason


def test_nothing_that_was_given_is_changed():
    state, layer, x = {"running_mean": np.zeros(4)}, course.Learning(W.copy(), B.copy()), X.copy()
    np.random.seed(5)
    assert tg.check_layer(course.batchnorm, course.batchnorm_backward, X, X[0], X[1], state)
    assert tg.check_layer(layer, x, learning_rate=0.1)
    assert tg.check_layer(course.relu_in_place, course.relu_backward_in_place, x)
    assert tg.check_layer(course.dropout, course.by_mask, x, {"p": 0.5, "seed": 1})
    assert list(state) == ["running_mean"] and not state["running_mean"].any()
    assert np.array_equal(x, X) and np.array_equal(layer.W, W) and layer.x is None
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_a_gradient_that_an_object_keeps_is_checked():
    class Forgetful(course.Affine):
        def backward(self, dout):
            self.dW = self.x.T @ dout
            return dout @ self.W.T

    class Hasty(course.Affine):
        def backward(self, dout, lr=0.1):
            self.W, self.b = self.W - lr * self.x.T @ dout, self.b - lr * dout.sum(0)
            return dout @ self.W.T

    class Unusual(course.Affine):
        def backward(self, dout):
            self.slopes, self.db = 2 * self.x.T @ dout, dout.sum(0)
            return dout @ self.W.T

    report = tg.check_layer(Forgetful(W, B), X)
    assert failed(report) == ["b"] and "no gradient was given" in report.reason
    silent = Forgetful(W, B)
    del silent.db
    assert failed(tg.check_layer(silent, X)) == ["b"]
    assert failed(tg.check_layer(Hasty(W, B), X)) == ["x"]
    unusual = Unusual(W, B)
    del unusual.dW
    assert failed(tg.check_layer(unusual, X)) == ["W"]


def test_a_gradient_that_is_left_out_fails_unless_its_input_is_data():
    two = lambda dout, cache: affine_backward(dout, cache)[:2]
    assert failed(tg.check_layer(affine, two, X, W, B)) == ["b"]
    assert failed(tg.check_layer(affine, lambda dout, cache: (None, None, None), X, W, B)) == ["x", "w", "b"]
    assert failed(tg.check_layer(affine, lambda dout, cache: None, X, W, B)) == ["x", "w", "b"]
    assert tg.check_layer(lambda x: (x @ x, x), lambda dout, x: None, B).verdict == "fail"
    held = tg.check_layer(affine, two, X, W, b=B)
    assert held and held.notes[0] == "Held fixed, as no gradient was given for them: b."
    assert failed(tg.check_layer(lambda p: (p["a"] @ p["b"], {"a": p["b"]}), {"a": B, "b": B + 1})) == ["b"]


def test_a_failure_says_so_if_the_upstream_argument_was_a_guess():
    assert "upstream gradient as `u`" in str(tg.check_layer(lambda x: (x**2, x), lambda u, v: u * v, X))


def test_settings_reach_the_pass_that_names_them():
    forward = lambda x, slope, shift=0: (np.where(x > shift, x, slope * x), x - shift)
    assert tg.check_layer(forward, lambda dout, x, slope: dout * np.where(x > 0, 1, slope), X, slope=0.2, shift=0.1)
    assert tg.check_layer(forward=affine, backward=affine_backward, x=X, w=W, b=B)


def test_pandas_objects_and_values_are_read_as_arrays():
    assert tg.check_layer(affine, affine_backward, pd.DataFrame(X), tg.Value(W), pd.Series(B))


def test_a_backward_pass_that_raises_fails_and_its_line_is_named():
    report = tg.check_layer(affine, lambda dout, cache: dout @ cache[1], X, W, B)
    assert report.verdict == "fail" and "test_layers.py:" in report.reason and "a missing transpose?" in report.reason
    assert "4 gradients" in tg.check_layer(affine, lambda dout, cache: (X, W, B, B), X, W, B).reason


def test_a_kink_in_a_layer_hides_nothing():
    relu, zeros = lambda x: (np.maximum(x, 0), x), np.zeros(6)
    right = tg.check_layer(relu, lambda dout, x: dout * (x > 0), zeros)
    assert right.verdict == "kink" and "beside x, the gradient passes" in str(right)
    wrong = tg.check_layer(relu, lambda dout, x: dout, zeros)
    assert wrong.verdict == "fail" and "a missing mask" in wrong.reason and "a point beside it" in str(wrong)


def test_a_forward_pass_in_float32_raises_no_alarm_and_hides_no_gross_mistake():
    forward = lambda *inputs: affine(*map(np.float32, inputs))
    assert tg.check_layer(forward, affine_backward, X[:2], W, B).verdict in ("pass", "inconclusive")
    doubled = tg.check_layer(forward, lambda dout, cache: affine_backward(2 * dout, cache), X[:2], W, B)
    assert len(failed(doubled)) == 3 and "factor of 2" in doubled.reason.replace("1.9999", "2")


def test_entries_with_no_effect_share_one_ladder():
    calls = []
    assert tg.check_layer(lambda x: calls.append(1) or (np.maximum(x, 0), x), lambda g, x: g * (x > 0), X.repeat(8))
    assert len(calls) < 6 * 8 * X.size + 200


@pytest.mark.parametrize(
    "arguments, words",
    [
        ((course.Affine, X), "an instance"),
        ((affine, X, W, B), "must take its upstream"),
        ((lambda x: x @ x, B), "must return `.loss, gradient.`"),
        ((lambda x: x**2, lambda dout, cache: dout, X), "return `.out, cache.`"),
        ((lambda x: x**2, lambda dh, dc, cache: dh, X), "there is one output"),
        ((lambda x: x**2, lambda x: 2 * x, X), "grad=derivative"),
        ((X, W), "must be a function"),
        ((affine, affine_backward, X * 1j, W, B), "complex"),
    ],
)
def test_a_call_that_cannot_be_read_says_what_to_write(arguments, words):
    with pytest.raises(TypeError, match=words):
        tg.check_layer(*arguments)


def test_a_single_number_that_an_object_holds_is_named_as_held_fixed():
    class Leaky:
        def __init__(self):
            self.slope = 0.25

        def forward(self, x):
            self.x = x
            return np.where(x > 0, x, self.slope * x)

        def backward(self, dout):
            return dout * np.where(self.x > 0, 1, self.slope)

    report = tg.check_layer(Leaky(), np.array([-1.0, 2.0]))
    assert report and report.notes[0] == "Held fixed, as no gradient was given for them: slope."


def test_clipping_is_named_with_the_input_that_it_spoils():
    backward = lambda dout, cache: (dout * cache[1], np.clip(dout * cache[0], -50, 50))
    report = tg.check_layer(lambda x, w: (x * w, (x, w)), backward, np.array([0.5, 2.0]), np.array([3.0, 4.0]))
    assert [each[:2] for each in report.inputs] == [("x", "pass"), ("w", "fail")] and "clipped" in report.reason
    clipped = tg.primitive(np.sin, lambda g, out, x: np.clip(g, -5, 5) * np.cos(x), name="sine")
    assert "`sine`" in tg.gradcheck(lambda x: np.sum(clipped(x)), [0.5, 1]).reason
