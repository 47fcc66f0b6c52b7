"""What a check costs, and how it finds a bad entry when there are too many to try each."""

import numpy as np
import pytest

import tinygrad_gd as tg

N, BAD = 2000, 1234
X = np.random.default_rng(0).uniform(1, 2, N)
at_bad = np.arange(N) == BAD
squares = lambda x: np.sum(x * x)


def recorded(f):
    """`f`, and a list of the points at which it gets called."""
    points = []

    def wrapper(x):
        points.append(np.copy(x))
        return f(x)

    return wrapper, points


def outcome(f, x, grad):
    report = tg.gradcheck(f, x, grad)
    return report.verdict, report.worst


@pytest.mark.parametrize("scale", [1, 1e9])
def test_a_plainly_right_entry_takes_six_calls_though_other_outputs_ignore_it(scale):
    f, calls = recorded(np.square)
    grad, claims = recorded(lambda x: 2 * x)
    assert tg.gradcheck(f, scale * X[:20], grad)
    assert len(calls) <= 6 * 20 + 9 and len(claims) == 1


@pytest.mark.parametrize("x, most", [(1, 100), (0, 140)])
def test_the_length_of_a_ladder(x, most):
    f, calls = recorded(np.exp)
    assert tg.numerical_gradient(f, x) == pytest.approx(np.exp(x))
    assert len(calls) <= most


@pytest.mark.parametrize("offset, reach", [(0, 1), (1e8, 100), (1e14, 1e6)])
def test_steps_go_only_as_far_as_rounding_requires(offset, reach):
    f, calls = recorded(lambda x: offset + x)
    assert tg.numerical_gradient(f, 0) == pytest.approx(1)
    assert reach / 10 < np.abs(calls).max() <= reach


def test_after_one_failure_the_claim_is_not_evaluated_again():
    grad, claims = recorded(lambda x: x)
    assert tg.gradcheck(squares, X[:20], grad).verdict == "fail"
    assert len(claims) < 20


def test_up_to_500_entries_are_all_checked():
    assert tg.gradcheck(squares, X[:500], lambda x: 2 * x).notes == ("Checked 500 of 500 entries one by one.",)
    assert "The rest were sampled" in str(tg.gradcheck(squares, X[:501], lambda x: 2 * x))


def test_a_failure_in_the_sample_ends_the_search():
    f, calls = recorded(squares)
    report = tg.gradcheck(f, X, lambda x: x)
    assert report.notes == (
        "Checked 13 of 2,000 entries one by one.",
        "The entries were sampled, so more may be wrong.",
    )
    assert sum(np.count_nonzero(point != X) > 1 for point in calls) == 1  # only to see that f uses its argument
    assert len(report.rows) == 5


def test_every_parameter_is_sampled_unless_it_is_empty():
    f = lambda w, nothing, b: squares(w) + b
    report = tg.gradcheck(
        f, {"w": X, "nothing": np.zeros(0), "b": 5}, lambda w, nothing, b: {"w": w, "nothing": nothing, "b": 0}
    )
    assert "the parameter ['b']" in report.reason


@pytest.mark.parametrize("claim", [np.nan, np.inf])
def test_a_claim_that_is_not_finite_is_in_the_sample(claim):
    x = np.where(at_bad, 0, X)  # its slope is 0, so no direction would notice
    assert outcome(squares, x, lambda x: np.where(at_bad, claim, 2 * x)) == ("fail", (BAD,))


def test_nan_at_a_kink_does_not_hide_a_bad_entry():
    f = lambda x: abs(x[0]) + squares(x[1:])
    grad = lambda x: np.r_[x[0] / abs(x[0]), 2 * x[1:]] * np.where(at_bad, -1, 1)
    assert outcome(f, np.r_[0, X[1:]], grad) == ("fail", (BAD,))


def test_a_tiny_entry_is_moved_as_far_as_the_others():
    x = np.where(at_bad, 1e-20, X)
    weights = 1e6 * at_bad + 2e6 * (np.arange(N) == 0)  # steep, but not the steepest, which is always sampled
    f = lambda x: 1e9 + np.sum(np.sin(x)) + weights @ x
    assert outcome(f, x, lambda x: np.cos(x) + weights + at_bad * 3) == ("fail", (BAD,))


def test_entries_near_the_edge_of_the_domain_are_moved_in_proportion():
    x = np.where(np.arange(N) % 5 == 0, 1e-30 * X, X)
    f = lambda x: np.sum(x * x + 0 * np.log(x))
    assert outcome(f, x, lambda x: np.where(at_bad, 1.99, 2) * x) == ("fail", (BAD,))


def test_steep_entries_are_moved_less():
    speed = np.where(np.arange(N) % 5 == 0, 1e8, 1)
    f = lambda x: np.sum(np.sin(speed * x))
    assert outcome(f, X, lambda x: np.where(at_bad, 0.9, 1) * speed * np.cos(speed * x)) == ("fail", (BAD,))


@pytest.mark.parametrize("x", [0 * X, np.where(np.arange(N) < 100, X, 0)], ids=["all", "most"])
def test_entries_of_zero_are_moved_too(x):
    assert outcome(np.sum, x, lambda x: 1.0 - at_bad) == ("fail", (BAD,))


def test_entries_of_zero_are_moved_beside_entries_near_the_edge():
    tiny = np.arange(N) % 5 == 0
    x = np.where(tiny, 1e-30 * X, X) * ~at_bad
    f = lambda x: np.sum(x) + 0 * np.sum(np.log(x[tiny]))
    assert outcome(f, x, lambda x: 1.0 - at_bad) == ("fail", (BAD,))


def test_an_error_that_is_small_beside_a_whole_direction_is_followed():
    assert outcome(lambda x: np.sum(x**3), X, lambda x: 3 * x**2 * (1 + 1e-6 * at_bad)) == ("fail", (BAD,))


def test_a_kink_is_followed_in_the_output_that_has_it():
    x = np.where(at_bad, 0, X)
    f = lambda x: [np.sum(np.sin(x)), np.sum(abs(x))]
    assert outcome(f, x, lambda x: [np.cos(x), np.sign(x)]) == ("kink", (1, BAD))


def test_errors_that_show_only_together():
    f = lambda x: np.sum(x) + np.sum(np.cbrt(x[1:9] * x[9:17] * x[17:25]))  # at 0, no one entry moves a product
    report = tg.gradcheck(f, np.zeros(N), lambda x: np.ones(N))
    assert report.verdict == "fail" and "many small errors add up" in report.reason and len(report.worst) == 1
    assert [row.entry for row in report.rows[:3]] == ["a random direction"] * 3  # each got its chance to name an entry


def test_an_entry_is_reported_before_a_direction_with_the_same_verdict():
    report = tg.gradcheck(lambda x: 1e15 + np.sum(np.sin(x)), X, lambda x: np.cos(x) / 2)
    assert report.verdict == "inconclusive" and "a random direction" not in report.reason


def test_an_output_that_no_direction_can_measure_is_not_followed():
    x = np.r_[np.zeros(30), X[30:]]
    f = lambda x: [np.sum(x + 0 * np.sqrt(x)), squares(x)]
    assert outcome(f, x, lambda x: [np.ones(N), np.where(at_bad, 1, 2) * x]) == ("fail", (1, BAD))


def test_many_outputs_are_blended_though_there_is_one_input():
    report = tg.gradcheck(lambda a: a * X, 1, lambda a: X * np.where(at_bad, 2, 1))
    assert (report.verdict, report.worst) == ("fail", ())
    assert report.notes == (
        "Checked 2 of 2,000 entries one by one.",
        "The 2,000 outputs were sampled, as two seeded random sums.",
    )


def test_two_outputs_are_not_blended_however_many_the_inputs():
    x = np.ones(500_001)
    report = tg.gradcheck(lambda x: x[:2], x, lambda x: np.eye(2, x.size) * [[1], [2]])
    assert (report.verdict, report.worst) == ("fail", (1, 1))
