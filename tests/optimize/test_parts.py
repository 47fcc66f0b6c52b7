"""Single parts of the search and the verdict, each on the case that it exists for."""

import numpy as np
import pytest

from tinygrad_gd.optimize.data import Table
from tinygrad_gd.optimize.diagnosis.kinks import way_down
from tinygrad_gd.optimize.diagnosis.surroundings import Surroundings
from tinygrad_gd.optimize.diagnosis.verdict import examine
from tinygrad_gd.optimize.methods.line_search import line_search
from tinygrad_gd.optimize.methods.points import gain, point_at
from tinygrad_gd.optimize.methods.steppers import settle
from tinygrad_gd.optimize.methods.trust_region import newton
from tinygrad_gd.optimize.objective import Objective, quietly
from tinygrad_gd.optimize.parameters import Parameters
from tinygrad_gd.optimize.problem import Problem


@pytest.fixture(autouse=True)
def as_in_a_run():
    with quietly():
        yield


def problem_of(loss, start, bounds=None, plain=False):
    problem = Problem(Objective(loss, 1, Parameters(start, bounds), {}), Table({}), "eager")
    if plain:
        problem.use_differences("as the test asks")
    return problem


def verdict_at(problem, x, reach=1e-6):
    x = np.array(x, float)
    return examine(problem, x, reach * problem.parameters.scale(x), 1, settle)


def rounded(x):
    """0, but for an error of about 1e-7."""
    return (x + 1e9) - 1e9 - x


def test_a_fall_into_the_noise_is_no_gain():
    problem = problem_of(lambda x: np.sum(1 - 1e-12 * x + rounded(x)), [0.0])
    here, points = point_at(problem, np.zeros(1)), [point_at(problem, np.array([x])) for x in np.linspace(0.1, 1, 9)]
    lowest = min(points, key=lambda point: point.loss)
    assert lowest.loss < here.loss - 1e-8 and gain(problem, here, lowest) == 0


@pytest.mark.parametrize(
    "loss, spread", [(lambda x: 1 + x[0] + rounded(x[0]), 3e-8), (lambda x: np.float32(np.cosh(x[0] / 10)), 3e-8)]
)
def test_noise_is_measured(loss, spread):
    assert spread / 10 < problem_of(loss, [0.7], plain=True).noise(np.array([0.7])) < spread * 10


def test_a_narrow_peak_is_not_taken_for_noise():
    problem = problem_of(lambda x: 2 - np.exp(-((x[0] - 1.7e9) ** 2) / 1e6), [1.7e9], plain=True)
    assert problem.noise(np.array([1.7e9 + 300])) < 1e-8


def test_a_rise_must_stand_well_clear_of_the_noise():
    problem = problem_of(lambda x: np.sum(1 + x**2 / 1e3 + rounded(x)), [1.0])
    probe = Surroundings(problem, np.zeros(1), np.full(1, 1e-6), 1).walk(np.ones(1))
    assert problem.loss_at(probe.x) - 1 > 100 * problem.noise(np.zeros(1))


def test_a_tail_that_ends_in_nonsense_is_lopsided():
    """As where `1 + 1 / n` has rounded to 1."""
    problem = problem_of(lambda x: np.sum(1 + np.exp(-x) + (x > 60)), [1.0])
    assert verdict_at(problem, [40]).finding == "plateau"


def test_a_line_search_that_a_bound_cuts_short_lands_on_it():
    problem = problem_of(lambda x: x[0] + 0.5 * x[1], [1.3e-9, 0], [(0, None), (None, None)])
    assert line_search(problem, point_at(problem, problem.parameters.start), np.array([-1.0, 1])).x[0] == 0


def test_newton_goes_on_where_noise_hides_its_gain():
    problem = problem_of(lambda x: np.sum((x - 1) ** 2 + 1 + rounded(x)), [1.0])
    for x in 1 + np.linspace(1e-6, 2e-6, 5):
        assert newton(problem, point_at(problem, np.array([x])), np.ones(1), 1e-13).x == pytest.approx(1, abs=1e-12)


def test_newton_leaves_a_parameter_with_no_curvature_to_others():
    problem = problem_of(lambda x: abs(x[0] - 5) + x[1] ** 2, [1.0, 1])
    assert newton(problem, point_at(problem, np.ones(2)), np.ones(2), 1e-13) is None


def test_the_smooth_part_of_a_lasso_need_cancel_only_within_reach():
    rng = np.random.default_rng(0)
    X, answer = rng.normal(size=(100, 70)), rng.normal(size=70) * (np.arange(70) % 2)
    pull = np.where(answer, np.sign(answer), rng.uniform(-0.9, 0.9, 70))
    problem = problem_of(lambda w: np.sum((X @ (w - answer)) ** 2) / 200 + np.sum(abs(w)) - pull @ w, np.zeros(70))
    assert way_down(problem, answer + 1e-9 * answer, np.full(70, 1e-6), 1) is None


def test_a_kink_far_down_a_valley_is_no_minimum():
    t = np.linspace(0, 10, 21)
    problem = problem_of(lambda p: np.sum(abs(p[0] * np.exp(-p[1] * t) + p[2] - 2 * np.exp(t / 4))), np.ones(3))
    x = settle(problem.holding(0, -5e3), np.array([-5e3, 3.5e-4, 5e3]), True)[0]
    assert verdict_at(problem, x, 1e-4).finding != "minimum"


def test_differences_find_no_curvature_at_a_kink():
    problem = problem_of(lambda x: 1 + abs(x[0] - 1) + x[1] ** 2, [1.0, 1], plain=True)
    assert not problem.hessian(np.ones(2), np.ones(2, bool)).matrix.any()


def test_differences_find_the_curvature_of_a_perfect_fit():
    A = np.array([[1, 0.9], [0.9, 1], [0.3, 0.7]])
    problem = problem_of(lambda x: np.sum((A @ x - A @ [3, 7]) ** 2), [1.0, 1], plain=True)
    assert problem.hessian(np.array([3.0, 7]), np.ones(2, bool)).matrix == pytest.approx(2 * A.T @ A, rel=1e-8)


def test_a_parameter_that_hardly_matters_is_walked_along_among_many():
    problem = problem_of(lambda x: 1 + np.sum(np.diff(x[:-1], prepend=0) ** 2) + x[-1] ** 3, np.ones(62), plain=True)
    assert verdict_at(problem, [0] * 61 + [1e-9]).finding != "minimum"
