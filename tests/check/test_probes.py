"""The probes that name a mistake claim no more than they saw, and their cost has a limit."""

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.check.probes import _find_kink

normal = np.random.default_rng(0).standard_normal


def backward_passes(forward, backward, *inputs):
    calls = []
    report = tg.check_layer(forward, lambda dout, cache: calls.append(1) or backward(dout, cache), *inputs)
    return report, len(calls)


def test_a_mistake_is_not_named_after_one_entry_alone():
    def backward(dout, cache):
        return np.array([dout[0, 0], *(dout.sum(0)[1:] * [2, 3])])

    report = tg.check_layer(lambda b: (np.tile(b, (4, 1)), None), backward, normal(3))
    assert report.verdict == "fail" and "+=" not in report.reason


def test_lost_contributions_are_found_without_a_pass_for_each_output():
    report, passes = backward_passes(lambda b: (np.tile(b, (500, 1)), None), lambda dout, cache: dout[-1], normal(3))
    assert "+=" in report.reason and passes < 150


def test_not_every_pair_of_many_inputs_is_exchanged():
    forward = lambda *terms: (np.sum(terms, axis=0), None)
    backward = lambda dout, cache: (dout * [2, 3, 5], *[dout] * 29)
    report, passes = backward_passes(forward, backward, *normal((30, 3)))
    assert report.verdict == "fail" and passes < 30 * 29 / 2


def test_a_kink_at_the_point_itself_is_bracketed_whole():
    before, after, jump = _find_kink(lambda distance: np.array([max(distance, 0)]), 1.0)
    assert before < 0 < after and jump == pytest.approx(1)
