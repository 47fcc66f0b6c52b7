"""For each threshold and exception in measuring and judging one slope, a function that needs it.

A row is a function, a claimed derivative, a point, and the verdicts that will do. Its name says what it holds.
"""

import random
from math import atan, cos, cosh, exp, floor, log, sin, sqrt, tanh

import numpy as np
import pytest

import tinygrad_gd as tg

PASSES, FAILS, KINK = {"pass"}, {"fail"}, {"kink"}
UNSURE = {"inconclusive"}
NO_ALARM = {"pass", "inconclusive"}  # the claim is right, and hard to confirm
NO_PASS = {"fail", "inconclusive"}  # the claim is wrong, and hard to refute

single = lambda x: float(np.float32(x))
half = lambda x: float(np.float16(x))
noise = lambda x: random.Random(float(x)).uniform(-1, 1)
clip = lambda x, low, high: min(max(x, low), high)
zero, one = lambda x: 0, lambda x: 1
minus_one = lambda x: -1

CONFIRMING = {
    "central differences are blind to a kink": (lambda x: x + abs(x), one, 0, KINK),
    "three steps must agree with each other": (lambda x: x + 1e9 * x**5, lambda x: 1 - 1.108e-6, 0, FAILS),
    "steps that agree by rounding alike prove nothing": (lambda x: 5e8 + 66 * x, lambda x: 66.000223, 0, FAILS),
    "if nothing moves the steps may be too narrow": (lambda x: 1e14 + x, zero, 0, FAILS),
    "an output that moves is not excused": (lambda x: [x, np.sign(x)], lambda x: [1, 0], 0, KINK),
    "nor one that is claimed to move": (lambda x: [x, 1e14 + x], lambda x: [1, 1], 0, PASSES),
    "nor one that moves alike on both sides": (lambda x: [x, abs(x)], lambda x: [1, 0], 0, KINK),
}

STEPS = {
    "a round ratio falls in step with rounding": (lambda x: (1e7 + (2 * x + 0.4) - 1e7) / 3, zero, 1, FAILS),
    "steps are added to x without rounding": (lambda x: 1 + log(1 + (1e7 * (x - 30)) ** 2), zero, 30, PASSES),
    "at 0 steps go far below the spacing of floats at 1": (
        lambda x: exp(500 * x) + 3e-13 * (x > 0),
        lambda x: 500,
        0,
        KINK,
    ),
    "far steps find a slope that rounding drowns": (lambda x: 5e9 + 5e-6 * x, zero, 0, FAILS),
    "and farther steps a fainter one": (lambda x: 1e14 + 1e-3 * x, zero, 1, FAILS),
    "far steps stop short of the largest float": (lambda x: 1e12 + 1e-305 * x, lambda x: 1e-305, 1e305, PASSES),
    "no far steps where a feature ended the ladder": (lambda x: floor(10 * x + 0.5), zero, 0, PASSES),
    "from afar anything bounded looks level": (lambda x: 5e13 + log(1 + (3 * x + 0.6) ** 2), minus_one, 0, FAILS),
    "but a constant is level": (lambda x: 1e16, zero, 0, PASSES),
    "a faint far slope may be a residue": (
        lambda x: 3e6 + (x - 1 + 3e-10) ** 2,
        lambda x: 2 * (x - 1 + 3e-10),
        1,
        PASSES,
    ),
    "a far slope that is not faint is believed": (lambda x: single(1e6 + (x + 0.5) ** 3), zero, 0.001, FAILS),
    "and so is a faint one that is very straight": (lambda x: single(1e7 + 0.3 * x), zero, 2.5, FAILS),
    "far steps show that a function is no constant": (lambda x: 5e8 + log(1 + (3e5 * x + 1.8) ** 2), zero, 0, NO_PASS),
}

CLIMBING = {
    "a wider step must agree with all narrower ones": (
        lambda x: 7e13 + exp(-((5000 * (x - 1) + 1.4) ** 2)),
        zero,
        1,
        FAILS,
    ),
    "a bound counts the move to the narrower step": (
        lambda x: cos(3 * x - 1.2) + max(x, 0) ** 1.5,
        lambda x: -3 * sin(3 * x - 1.2),
        0,
        PASSES,
    ),
    "and the move to the wider step": (lambda x: 1e13 + cos(x + 1), one, 0, FAILS),
    "and all that noise can add up to": (lambda x: single(2e5 + exp(x - 1e4 - 0.4)), minus_one, 1e4, FAILS),
    "central steps stop at a feature": (lambda x: half(x - 1e4 + 0.1), one, 1e4, PASSES),
    "coarse steps stop at a feature": (
        lambda x: sin(x - 0.001 - 0.3) + 1e-4 * (x - 0.001 > 0.005),
        lambda x: 1.001 * cos(x - 0.301),
        0.001,
        FAILS,
    ),
    "one-sided steps stop at a feature, and do not resume": (
        lambda x: single(7000 + tanh(0.7 * (x - 30) + 1.5)),
        minus_one,
        30,
        FAILS,
    ),
    "a feature stands well above the noise": (
        lambda x: exp(x + 0.8) + 0.1 * clip(x - 2.5, -1e-5, 1e-6),
        minus_one,
        2.5,
        FAILS,
    ),
}

SIDES = {
    "the sides of a kink differ clearly": (lambda x: 2e9 + tanh(x - 0.7 + 5), minus_one, 0.7, FAILS),
    "and by more than the precision of float32": (lambda x: 3e5 * x - 0.8 + 7e-4 * abs(x - 2e-11), minus_one, 0, FAILS),
    "a jump is a kink though both sides agree": (lambda x: x - 0.9 + 10 * np.sign(x), one, 0, KINK),
    "a cusp is a kink though it is measured as noise": (lambda x: abs(x) ** 0.5, zero, 0, KINK),
    "an infinite slope with one side is no kink": (sqrt, one, 0, {"inconclusive"}),
    "a power law holds over many steps": (lambda x: (2e8 * x + 0.4) ** 2, minus_one, 0, FAILS),
    "differences that barely grow do not diverge": (lambda x: sqrt(x - 1 + 2e-10), minus_one, 1, FAILS),
    "a jump stands well above the noise": (lambda x: sqrt(x - 30 + 2e-13), minus_one, 30, FAILS),
    "a cusp keeps to one exponent": (lambda x: 7e4 * log(1 + (x + 1.6) ** 2), minus_one, 0.7, FAILS),
    "one stair of rounding is no cusp": (lambda x: sin(x + 1.9) ** 2 + cos(x + 1.9) ** 2, zero, 2.5, PASSES),
    "near the edge of the domain one side will do": (
        lambda x: single((1e5 * x + 1.5) ** 3) + 0 * sqrt(x + 5e-14),
        zero,
        0,
        FAILS,
    ),
    "any exception marks the edge": (lambda x: [exp(x)][int(x < 0)], exp, 0, PASSES),
    "one side will not do away from the edge": (
        lambda x: single(2e4 + exp(-((2e5 * (x - 1e4) + 1.6) ** 2))),
        zero,
        1e4,
        FAILS,
    ),
    "nor unless it is much tighter": (lambda x: single(2e5 + exp(x - 1e4 - 0.4)), zero, 1e4, FAILS),
}

ROUNDING = {
    "values that fit float32 were rounded to it": (lambda x: single(tanh(1e-6 * (x - 0.7) - 1.7)), zero, 0.7, FAILS),
    "also at the edge of the domain": (
        lambda x: single((1e-8 * x + 1.2) ** 2) + 0 * sqrt(x),
        lambda x: 2.4e-8,
        0,
        NO_ALARM,
    ),
    "but not those of a constant": (lambda x: 3e8 + 10 * max(x - 2, 0), zero, 0, PASSES),
    "rounding grows with the values": (
        lambda x: single(1e5 + (x - 30.9) ** 2),
        lambda x: 2.002 * (x - 30.9),
        30,
        FAILS,
    ),
    "and with the value at x": (lambda x: (x - 1 + 0.1) * 3 / 3 - (x - 1 + 0.1), lambda x: 1e-30, 1, NO_ALARM),
    "an underflow is not exact": (lambda x: 1e-321 * exp(x + 1.4), zero, 2.5, FAILS),
}

NOISE = {
    "roughness is read over a run of steps": (lambda x: 2e12 + (0.2 * x - 0.2) ** 3 - 2e12, zero, 0.7, FAILS),
    "noise is on both sides": (lambda x: sin(70 * x + 2) + 10 * abs(x - 1e-6), one, 0, FAILS),
    "what the narrowest steps see is noise": (lambda x: sqrt(x - 1 + 1e-14), minus_one, 1, FAILS),
    "the largest error is twice a typical one": (lambda x: (5e4 * x - 1.4) * 3 / 3 - (5e4 * x - 1.4), zero, 0, PASSES),
    "a plateau of roughness is noise": (lambda x: single(5 * x + 1.2) + sin(x), lambda x: 5 + cos(x), 0, PASSES),
    "unless it rises over one run": (lambda x: floor(5 * x + 0.5), zero, 0, PASSES),
    "or over two": (
        lambda x: cos(x - 0.7) + 1e-9 * sin(3e4 * x),
        lambda x: -sin(x - 0.7) + 3e-5 * cos(3e4 * x),
        0.3,
        PASSES,
    ),
    "or falls": (lambda x: 0.001 * max(abs(x) - 1e-5, 0), zero, 0, PASSES),
    "or lies beyond curvature": (lambda x: atan(2e4 * x - 1.3), lambda x: 2e4 / (1 + (2e4 * x - 1.3) ** 2), 0, PASSES),
    "or is as high as the function": (lambda x: round(cos(x - 30 + 1.5), 4), zero, 30, FAILS),
    "or is wide": (lambda x: single((1e-7 * x + 0.3) ** 2) + 0 * sqrt(x + 2e-4), zero, 0, FAILS),
    "at tiny steps a plateau of any height is noise": (lambda x: (x + 1.6) * 3 / 3 - (x + 1.6), zero, 0, PASSES),
    "curvature shows as a fourth or fifth power": (
        lambda x: 2e4 + log(1 + (3e6 * (x - 0.3) + 0.4) ** 2),
        zero,
        0.3,
        FAILS,
    ),
    "faster growth is the onset of rounding": (
        lambda x: (2000 + (70 * x + 0.3) ** 3 - 2000) + 0.001 * sin(x),
        zero,
        0,
        FAILS,
    ),
    "curvature shows as long steady growth too": (
        lambda x: (x + 1.5) ** 3 + 0.005 * sin(2e5 * x),
        lambda x: 3 * (x + 1.5) ** 2 + 1e3 * cos(2e5 * x),
        1,
        PASSES,
    ),
}

STAIRS = {
    "a narrow stair is rounding": (lambda x: round(exp(-((x + 1.7) ** 2)), 5), zero, 1, FAILS),
    "a wide stair is meant": (lambda x: floor(2 * x + 0.6), zero, 0, PASSES),
    "a stair starts flat": (lambda x: (x - 1.8) ** 3 + 0.2 * abs(x - 1 - 1e-13), minus_one, 1, FAILS),
    "a stair has more stairs beyond it": (lambda x: max(abs(x) - 0.001, 0), zero, 0, PASSES),
    "a stair needs a run of steps beyond it": (lambda x: 10 * max(abs(x) - 0.005, 0), zero, 0, PASSES),
    "a claim that fits the wide steps is not failed": (lambda x: 1e14 + (x - 1.5) - 1e14, one, 0, NO_ALARM),
    "one that misses them is": (
        lambda x: round(atan(0.1 * x + 1.4), 4),
        lambda x: 0.11 / (1 + (0.1 * x + 1.4) ** 2),
        0,
        FAILS,
    ),
    "one that fits the narrow steps as well passes": (lambda x: x + 0.7, one, 0.3, PASSES),
    "a claim of 0 is not excused by wide steps": (lambda x: 1e10 + sin(x + 0.9), zero, 1, FAILS),
    "any roughness may be noise": (
        lambda x: (1e12 + tanh(x + 1.9) - 1e12) + 3 * sin(x),
        lambda x: cosh(x + 1.9) ** -2 + 3 * cos(x),
        0,
        NO_ALARM,
    ),
    "but not that of curvature": (
        lambda x: atan(50 * (x - 1) - 0.9),
        lambda x: 55 / (1 + (50 * (x - 1) - 0.9) ** 2),
        1,
        FAILS,
    ),
    "any stair may be noise": (
        lambda x: half(tanh(0.01 * x + 1.5)),
        lambda x: 0.01 / cosh(0.01 * x + 1.5) ** 2,
        2.5,
        NO_ALARM,
    ),
    "but not what the widest steps leave behind": (
        lambda x: log(1 + (0.2 * x - 0.3) ** 2) + 0.07 * clip(x - 1, -0.007, 0.0007),
        lambda x: -0.0304,
        1,
        FAILS,
    ),
    "possible noise is twice a typical error too": (
        lambda x: 2e15 + (x - 1 - 0.7) ** 3 - 2e15,
        lambda x: 3 * (x - 1.7) ** 2,
        1,
        NO_ALARM,
    ),
}

JUDGING = {
    "errors within the precision of float32 are none": (
        lambda x: single(cos(5e-8 * x + 1)) + 5 * sin(x),
        lambda x: 5 * cos(x) - 5e-8 * sin(1),
        0,
        PASSES,
    ),
    "a failure needs a clear difference": (lambda x: max(x, 0) ** 1.5, zero, 0, NO_ALARM),
    "a pass needs a difference within the bound": (lambda x: 5e13 + exp(x - 1.1), zero, 0, NO_PASS),
    "a pass needs a tight bound": (lambda x: tanh(x + 14), lambda x: 1.001 / cosh(x + 14) ** 2, 0, NO_PASS),
    "no difference passes even with no bound": (lambda x: 0.1 * max(x - 1000, 0), zero, 0, PASSES),
    "an infinite claim fails": (sin, lambda x: np.inf, 1, FAILS),
    "but not at the edge, where a root may hide": (lambda x: 1e3 + x + 1e-12 * sqrt(x), lambda x: np.inf, 0, UNSURE),
    "a claim of NaN fails": (sin, lambda x: np.nan, 1, FAILS),
    "with no slope measured nothing fails": (sqrt, lambda x: np.inf, 0, {"inconclusive"}),
}

SLOPES_NEAR_ZERO = {
    "a minimum is judged by the slopes around it": (
        lambda x: 1 + (50 * (x + 1e-9)) ** 4,
        lambda x: 200 * (50 * (x + 1e-9)) ** 3,
        0,
        PASSES,
    ),
    "so is a point that is a minimum but for rounding": (
        lambda x: 1 + (x - 1 + 1e-14) ** 2,
        lambda x: 2 * (x - 1 + 1e-14),
        1,
        PASSES,
    ),
    "or one whose slope is not clearly there": (
        lambda x: 1 + cos(0.01 * (x - 1 + 3e-10)),
        lambda x: -0.01 * sin(0.01 * (x - 1 + 3e-10)),
        1,
        PASSES,
    ),
    "a point beside a minimum is not": (lambda x: 1e9 + cos(x), lambda x: -1.001 * sin(x), 0.001, NO_PASS),
    "only slopes nearby count": (lambda x: 3e10 + (5 * (x - 0.7)) ** 2, lambda x: 1e-6, 0.7, NO_PASS),
    "those of far steps do not": (lambda x: 1e14 + x + 0.7 * x**6, lambda x: 1.01, 0, NO_PASS),
    "a narrow dip does not go on steepening": (lambda x: 1e13 + cos(300 * x), lambda x: 1e-3, 0, NO_PASS),
    "noise is no curvature": (
        lambda x: exp(x + 0.7) + 0.003 * noise(x),
        lambda x: 1.001 * exp(x + 0.7),
        0.001,
        NO_PASS,
    ),
    "noise is no steepness": (lambda x: 1e13 + 1e-3 * cos(10 * x), zero, 1, NO_PASS),
    "a claim of 0 is judged by the slopes beyond a flat stretch": (lambda x: 1e11 + x * x, zero, 0, PASSES),
    "however far beyond": (lambda x: np.maximum(x - 5000, 0), zero, 0, PASSES),
    "with no slope at any step it needs evidence": (lambda x: 1e12 + 1e-9 * tanh(x), zero, 1, UNSURE),
    "at any scale": (lambda x: 1 + 1e-20 * tanh(x), zero, 1, UNSURE),
    "and with a value of exactly 0": (lambda x: 1e30 + x - 1e30, zero, 1, UNSURE),
    "one stair at a wide step is none": (lambda x: 1e6 + 2e-10 * tanh(x), zero, 0, UNSURE),
    "nor is rounding that could hide a slope": (lambda x: (1e10 + 1e9 * x) - 1e9 * x + 1e-6 * x, zero, 1, NO_PASS),
    "nor a steep slope in another entry": (lambda x: 1e20 * x[0] + sin(x[1]), lambda x: [1e20, 0], [1, 1], UNSURE),
    "nor is a rounding that is not slight": (
        lambda x: 3e10 * (sin(x) ** 2 + cos(x) ** 2) + 1e-6 * tanh(x),
        zero,
        0.3,
        NO_PASS,
    ),
    "entries that seem idle get wide steps too": (lambda x: x[0] + 1e-14 * x[1], lambda x: [1, 0], [1, 1], FAILS),
    "an entry that is never read is evidence": (lambda x: 1e12, zero, 1, PASSES),
    "but only for a claim of 0": (lambda x: 1e12, lambda x: 1e-3, 1, NO_PASS),
    "so is rounding far below the other slopes": (lambda x: x[0] + 0 * x[1], lambda x: [1, 0], [1, 1], PASSES),
    "no other claim is": (lambda x: tanh(x + 18), lambda x: -(cosh(x + 18) ** -2), 0, NO_PASS),
    "a small entry is judged beside the largest": (
        lambda x: 1e9 * x[0] + sin(x[1]) / 100,
        lambda x: [1e9, cos(x[1]) / 100],
        [1, 1],
        PASSES,
    ),
    "so is one with no effect": (lambda x: 1e20 * x[0], lambda x: [1e20, 0], [1, 1], PASSES),
    "but not one whose effect is hidden": (
        lambda x: 1e20 * x[0] + sin(x[1]),
        lambda x: [1e20, -cos(x[1])],
        [1, 1],
        NO_PASS,
    ),
}

SECOND_LOOK = {
    "a claim's own noise is no mistake": (sin, lambda x: cos(x) + 1e-6 * noise(x), 1, PASSES),
    "nor is its rounding, which even places would fall in step with": (
        sin,
        lambda x: 7e10 + cos(x) - 7e10,
        0.3,
        PASSES,
    ),
    "nor detail too fine for differences": (
        lambda x: 1 + x + 3e-17 * tanh(1e12 * x),
        lambda x: 1 + 3e-5 * (1 - tanh(1e12 * x) ** 2),
        0,
        PASSES,
    ),
    "a claim that bends where f is plainly flat is one": (lambda x: 1 + 0 * x, lambda x: 1 / (1 + x * x), 0.3, FAILS),
    "but not where rounding could hide the bends": (
        lambda x: 1e14 + x + 1e-3 * sin(x),
        lambda x: 1 + 1e-3 * cos(x),
        0,
        NO_ALARM,
    ),
    "a claim that is off only at x is a mistake": (sin, lambda x: cos(x) * (x != 0), 0, FAILS),
    "a claim that is only the residue of rounding is 0": (lambda x: 3, lambda x: 1e-16 * noise(x), 1000, PASSES),
    "but not where there is a slope": (
        lambda x: 1e10 + 0.01 * sin(x),
        lambda x: 0.01001 * cos(x) + (0 < x < 3e-14),
        0,
        NO_PASS,
    ),
}

CASES = CONFIRMING | STEPS | CLIMBING | SIDES | ROUNDING | NOISE | STAIRS | JUDGING | SLOPES_NEAR_ZERO | SECOND_LOOK


@pytest.mark.parametrize("name", CASES)
def test_special_case(name):
    f, claim, x, verdicts = CASES[name]
    assert tg.gradcheck(f, x, claim).verdict in verdicts


def test_at_the_edge_of_the_domain_a_second_look_does_not_spoil_a_claim_of_zero():
    report = tg.gradcheck(lambda x: [3, x], 0, lambda x: [0 * sqrt(x), 2])
    assert [row.verdict for row in report.rows] == ["fail", "pass"]
