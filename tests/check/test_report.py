"""The report names the mistake, and the primitive that made it."""

import math
import pickle
from typing import get_args, get_type_hints
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.check.report import Report, Row

generator = np.random.default_rng(1)
A, W = generator.normal(size=(2, 3, 3))
loss = lambda W: np.sum(A * np.sin(W))
slope = lambda W: A * np.cos(W)


@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda g, W: -g, "a flipped sign"),
        (lambda g, W: g / 2, "factor of 0.5 (a dropped 2"),
        (lambda g, W: g * 2, "factor of 2 (an extra 2"),
        (lambda g, W: g * 50, "factor of 50 (a sum in place of a mean"),
        (lambda g, W: g / -50, "a flipped sign and a constant factor of 0.02 (1/50: a mean in place of a sum"),
        (lambda g, W: g * 1.00001, "factor of 1.00001"),
        (lambda g, W: g + 0.25, "constant offset of 0.25"),
        (lambda g, W: g - 1e-4 * W, "missing term of 0.0001 times the parameter"),
        (lambda g, W: g + 3 * W, "extra term of 3 times the parameter"),
        (lambda g, W: g.T, "transposed"),
        (lambda g, W: g.ravel(), "misshapen: it has shape (9,), but should have shape (3, 3)"),
        (lambda g, W: 0 * g, "all zeros"),
        (lambda g, W: g * np.nan, "NaN"),
        (lambda g, W: g * [[1, 1, 1], [1, 1, -1], [1, 1, 1]], "one bad entry, [1, 2]: a flipped sign"),
        (lambda g, W: g * [1, 1, 3], "3 of 9 entries are wrong: a constant factor of 3"),
        (lambda g, W: g**3, "no simple pattern"),
    ],
)
def test_the_mistake_is_named(spoil, words):
    report = tg.gradcheck(loss, W, lambda W: spoil(slope(W), W))
    assert report.verdict == "fail" and words in report.reason


def test_other_transposes():
    f = lambda W: np.sum(A[:2] * W)
    assert "transposed" in tg.gradcheck(f, W[:2], lambda W: A[:2].T).reason
    assert "transposed" in tg.gradcheck(f, W[:2], lambda W: A[:2].T.reshape(2, 3)).reason
    assert "transposed" in tg.gradcheck(lambda x: A @ x, W[0], lambda x: A.T).reason


def test_mistakes_are_named_from_a_sample_too():
    x = generator.normal(size=(40, 40))
    f = lambda x: np.mean(np.sin(x))
    assert "factor of 1600 (a sum" in tg.gradcheck(f, x, np.cos).reason
    assert "transposed" in tg.gradcheck(f, x, lambda x: np.cos(x).T / 1600).reason


def test_one_bad_parameter():
    f, x = lambda W, b: loss(W) + b @ b, {"W": W, "b": A[0]}
    report = tg.gradcheck(f, x, lambda W, b: {"W": slope(W), "b": b})
    assert report.reason.startswith("only the parameter ['b']: a constant factor of 0.5") and report.worst[0] == "b"
    assert "['b']: the gradient is missing" in tg.gradcheck(f, x, lambda W, b: {"W": slope(W)}).reason


def test_the_faulty_primitive_is_named_and_the_sound_one_is_not():
    sound = tg.primitive(np.sin, lambda g, out, x: g * np.cos(x), name="sound")
    faulty = tg.primitive(np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: 2 * g * a, name="faulty")
    for x in (W, generator.normal(size=3000)):
        text = str(tg.gradcheck(lambda x: np.sum(np.exp(faulty(sound(x), x[0] ** 2) / 9)), x))
        assert "input 1 of the primitive `faulty`, used at test_report.py" in text and "factor of 2" in text
        assert "sound" not in text and "input 0" not in text


def test_a_rule_that_ignores_g_and_a_rule_that_is_a_black_box():
    deaf = tg.primitive(math.sin, lambda g, out, x: math.cos(x), name="deaf")
    assert "`deaf`" in str(tg.gradcheck(lambda x: deaf(x) ** 2, 1))
    sine = tg.primitive(math.sin, lambda g, out, x: g * math.cos(x))
    assert tg.gradcheck(lambda x: sine(x) * np.arange(20), 1)


def test_a_rule_that_is_wrong_only_at_second_order():
    cut = tg.primitive(np.sin, lambda g, out, x: g * np.cos(x.detach() if isinstance(x, tg.Value) else x), name="cut")
    f = lambda x: np.sum(cut(x) * x)
    assert tg.gradcheck(f, W[0])
    report = tg.gradcheck(f, W[0], order=2)
    assert report.verdict == "fail" and report.worst[0] == report.worst[1] and "`cut`" in str(report)


def test_assert_gradients_raises_with_the_report():
    with pytest.raises(AssertionError, match="fail: a flipped sign"):
        tg.assert_gradients(np.sin, 1, lambda x: -np.cos(x))
    with pytest.raises(AssertionError, match="kink"):
        tg.assert_gradients(np.abs, 0)


def test_both_tables_show_the_figures_and_keep_names_as_text():
    key, name = "<script>&", "<img src=x>"
    double = tg.primitive(lambda x: 2 * x, lambda g, out, x: 3 * g, name=name)
    report = tg.gradcheck(lambda **named: double(named[key]), {key: 1})
    page = ElementTree.fromstring(report._repr_html_())
    assert {element.tag for element in page.iter()} == {"div", "p", "b", "table", "tr", "th", "td"}
    assert (
        [cell.text for cell in page.iter("td")][:3]
        == str(report).splitlines()[2].split()[:3]
        == [f"['{key}']", "3", "2"]
    )
    assert name in "".join(page.itertext())
    assert pickle.loads(pickle.dumps(report)) == report


def test_one_number_is_not_called_an_entry_and_cannot_tell_a_factor_from_an_offset():
    assert tg.gradcheck(np.sin, 0, lambda x: 1.5).reason == "a constant factor of 1.5, or an offset of 0.5"


@pytest.mark.parametrize("factor", [1.00001, 3.01, 5000.3, 1e20])
def test_a_factor_that_is_no_count_gets_no_hint(factor):
    assert tg.gradcheck(loss, W, lambda W: factor * slope(W)).reason == f"a constant factor of {factor:.7g}"


def test_a_factor_is_read_from_the_surest_entry():
    report = tg.gradcheck(lambda x: x[1] ** 2, [1, 1], lambda x: [0, 6 * x[1]])
    assert "factor of 3" in report.reason
    report = tg.gradcheck(lambda x: x @ x, [0, 1, 2], lambda x: 6 * x)
    assert report.reason.startswith("a constant factor of 3")


@pytest.mark.parametrize("odd", [abs, np.sqrt], ids=["a kink", "an infinite slope"])
def test_an_entry_without_a_slope_is_left_out_of_the_pattern(odd):
    report = tg.gradcheck(lambda x: odd(x[0]) + x[1] + 2 * x[2], [0, 1, 1], lambda x: [5, -1, -2])
    assert report.reason == "a flipped sign"


def test_a_mistake_in_every_parameter_is_named_once_and_many_mistakes_are_counted():
    x, f = dict.fromkeys("abcde", 1.0), lambda **x: sum(x.values())
    assert tg.gradcheck(f, x, lambda **x: dict.fromkeys(x, -1)).reason == "a flipped sign"
    reason = tg.gradcheck(f, x, lambda **x: dict(zip(x, range(2, 7), strict=True))).reason
    assert reason.count("the parameter") == 3 and reason.endswith("; and 2 more")


def test_a_lone_parameter_is_not_called_the_only_one():
    assert tg.gradcheck(loss, W, lambda W: slope(W) * [1, 1, 3]).reason.startswith("3 of 9")


def test_a_jacobian_of_the_transposed_shape():
    assert "is transposed: it has shape (3, 2)" in tg.gradcheck(lambda x: A[:2] @ x, W[0], lambda x: A[:2].T).reason
    assert (
        "is transposed: it has shape (4, 3, 2)"
        in tg.gradcheck(lambda x: x.sum() * np.ones(4), W[:2], lambda x: np.ones((4, 3, 2))).reason
    )


def test_a_huge_claim_does_not_widen_its_own_bound():
    assert tg.gradcheck(np.sin, 0, lambda x: 1e6).rows[0].bound < 1e-6


def test_the_words_for_a_kink():
    assert tg.gradcheck(lambda x: float(x > 0), 0, lambda x: 0).rows[0].numerical == np.inf
    rounded = tg.gradcheck(lambda x: max(x, 0.1 * x), 0, lambda x: 1 + 1e-9)
    assert "lies between" in rounded.reason


def test_the_words_for_an_inconclusive_check():
    assert "agrees, but only to within" in tg.gradcheck(lambda x: 1e17 + np.sin(x), 1, np.cos).reason
    assert "the difference proves nothing" in tg.gradcheck(lambda x: 1e14 + x - 1e14, 0, lambda x: 1).reason
    a_few_roundings = lambda x: 4e12 + np.sin(x) - 3e12
    assert "lost in rounding" in tg.gradcheck(a_few_roundings, 1, np.cos).reason
    assert "lost in rounding" in tg.gradcheck(lambda x: 1e-322 * np.sin(x), 0, lambda x: 1e-322).reason


def test_second_derivatives_wait_for_the_first():
    wrong = tg.primitive(np.sin, lambda g, out, x: -g * np.cos(x))
    assert tg.gradcheck(wrong, 1, order=2).reason == "the rule for input 0 of the primitive `sin`: a flipped sign"


def test_a_type_checker_is_told_the_verdicts_and_the_orders():
    verdicts = {"pass", "fail", "kink", "inconclusive"}
    assert set(get_args(get_type_hints(Report)["verdict"])) == set(get_args(get_type_hints(Row)["verdict"])) == verdicts
    for function in (tg.gradcheck, tg.assert_gradients):
        assert get_args(get_type_hints(function)["order"]) == (1, 2)


def test_a_factor_read_from_a_float32_gradient_is_allowed_its_own_error():
    report = tg.gradcheck(lambda x: np.sum(np.sin(x)), np.arange(1, 10) / 7, lambda x: np.float32(np.cos(x) / 16))
    assert report.reason.startswith("a constant factor of 0.0625")


def test_the_pattern_is_seen_where_a_glance_is_too_coarse():
    report = tg.gradcheck(lambda x: np.sum(np.sin(1e5 * x)), W, lambda x: 3e5 * np.cos(1e5 * x) * [1, 1, 1 / 3])
    assert report.reason.startswith("6 of 9 entries are wrong: a constant factor of 3")


def test_two_numbers_bear_out_no_pattern_of_two_constants():
    assert "no simple pattern" in tg.gradcheck(lambda x: np.sum(np.sin(x)), [1, 2], lambda x: [5, 7]).reason
