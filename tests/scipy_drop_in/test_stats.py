"""Every distribution is right, by SciPy's public method and by differences, or is refused."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy.stats._distr_params import distcont, distdiscrete

import tinygrad_gd as tg
from tinygrad_gd.scipy import stats
from tinygrad_gd.scipy.univariate import SUMMARISED

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

SHAPES = {name: shapes for name, shapes in distcont + distdiscrete if isinstance(name, str)}
LEVELS = np.array([0.13, 0.42, 0.87])
SLOW = {"levy_stable", "studentized_range", "kstwo", "ksone", "poisson_binom"}
"""SciPy takes long over their quantiles, or they have a vector for a shape."""
NO_DENSITY = SLOW | set(
    """gausshyper irwinhall kstwobign landau ncf nct ncx2 tukeylambda nchypergeom_fisher nchypergeom_wallenius
    zipfian""".split()  # noqa: SIM905
)
NO_TAILS = NO_DENSITY | set(
    """cosine dpareto_lognorm genhyperbolic geninvgauss norminvgauss rel_breitwigner truncpareto vonmises vonmises_line
    betabinom betanbinom logser zipf hypergeom nhypergeom""".split()  # noqa: SIM905
)
"""These two may be refused. So may any quantile but those of the `COMMON` distributions."""
COMMON = {"cauchy", "norm", "t", "gamma", "beta", "lognorm", "expon", "weibull_min", "genextreme", "genpareto", "chi2"}


def assert_follows(call, point):
    """`call(module, point)` has SciPy's value, and the slope and curvature that differences show."""
    want = call(scipy.stats, point)
    got = call(stats, tg.Value(point))
    assert got.shape == np.shape(want)
    assert_allclose(got.data, want, rtol=1e-9, atol=1e-12)
    weights = np.cos(np.arange(np.size(want))).reshape(np.shape(want)) + 2
    loss = lambda p, module=stats: np.sum(np.where(np.isfinite(want), weights * call(module, p), 0))
    direction = np.cos(np.arange(1.0, len(point) + 1))
    ahead, behind = point + 1e-5 * direction, point - 1e-5 * direction
    slope = (loss(ahead, scipy.stats) - loss(behind, scipy.stats)) / 2e-5
    assert tg.grad(loss)(point) @ direction == pytest.approx(slope, rel=1e-5, abs=1e-7)
    bend = (tg.grad(loss)(ahead) - tg.grad(loss)(behind)) / 2e-5
    assert_allclose(tg.hvp(loss, point, direction), bend, rtol=1e-3, atol=1e-4)


def assert_method_follows(name, method, shapes, x):
    family = getattr(scipy.stats, name)
    free = [place for place, shape in enumerate(family._shape_info()) if not shape.integrality]
    is_discrete = isinstance(family, scipy.stats.rv_discrete)

    def call(module, p):
        given = [p[free.index(place)] if place in free else shape for place, shape in enumerate(shapes)]
        return getattr(getattr(module, name), method)(x, *given, *([] if is_discrete else p[-2:])) * p[-1]

    assert_follows(call, np.array([*[shapes[place] for place in free], 0.25, 2.0]))


@pytest.mark.parametrize("name", sorted(SHAPES.keys() - SLOW))
def test_right_or_refused(name):
    family, shapes = getattr(scipy.stats, name), SHAPES[name]
    x = family.ppf(LEVELS, *shapes)
    if isinstance(family, scipy.stats.rv_discrete):
        may_refuse = dict.fromkeys(["pmf", "logpmf"], name in NO_DENSITY)
    else:
        may_refuse = dict.fromkeys(["pdf", "logpdf"], name in NO_DENSITY)
        may_refuse |= dict.fromkeys(["ppf", "isf"], name not in COMMON)
        x = 2 * x + 0.25
    may_refuse |= dict.fromkeys(["cdf", "sf", "logcdf", "logsf"], name in NO_TAILS)
    for method, is_allowed in may_refuse.items():
        try:
            assert_method_follows(name, method, shapes, LEVELS if method in ("ppf", "isf") else x)
        except tg.GradientError as refusal:
            assert is_allowed and f"scipy.stats.{name}.{method}" in str(refusal)


@pytest.mark.parametrize("name", sorted(SLOW & SHAPES.keys() - {"poisson_binom"}))
@pytest.mark.parametrize("method", ["logpdf", "cdf"])
def test_the_slow_ones_are_refused(name, method):
    with pytest.raises(tg.GradientError, match=name):
        getattr(getattr(stats, name), method)(tg.Value(0.1), *SHAPES[name])


@pytest.mark.parametrize("name", ["genpareto", "genextreme", "skewnorm"])
@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf", "logsf"])
@pytest.mark.parametrize("shape", [0.0, 1e-9])
def test_a_shape_of_zero_has_its_slope(name, method, shape):
    assert_method_follows(name, method, [shape], np.array([0.5, 1, 4]))


@pytest.mark.parametrize(
    "name, shapes", [("kappa4", [-0.2, 0.1]), ("cauchy", []), ("logistic", []), ("genlogistic", [0.4]), ("t", [3.0])]
)
@pytest.mark.parametrize("method", ["logpdf", "logcdf"])
def test_a_point_on_the_location(name, shapes, method):
    assert_method_follows(name, method, shapes, np.array([0.25]))


@pytest.mark.parametrize(
    "loss, words",
    [
        (lambda s: stats.ncx2.ppf(0.3, 2, s), "shape of 0"),
        (lambda s: stats.ncx2.sf(0.3, s + 2, 1), "ncx2.sf"),
        (lambda s: stats.skellam.logpmf(2400, 3000 + s, 600), "skellam.logpmf"),
        (lambda s: stats.pearson3.ppf(0.3, s + 0.02), "shape of 0"),
        (lambda s: stats.skewnorm.logcdf(-2, s + 5), "short tail"),
        (lambda s: stats.levy_stable.logpdf(0.3, 1.5, 0, s), "levy_stable"),
        (lambda s: stats.bradford(s + 1).mean(), "bradford.mean.*in a shape"),
        (lambda s: stats.poisson.entropy(s + 1), "summing"),
        (lambda s: stats.norm.moment(3, s), "norm.moment"),
        (lambda s: stats.wishart.logpdf(2, 3, s + 1), "whole matrices"),
        (lambda s: stats.poisson.ppf(0.3, s + 1), "steps"),
        (lambda s: stats.multivariate_normal.cdf([0, s], [0, 0]), "sampling"),
        (lambda s: stats.multivariate_normal.logpdf([0, s], None, np.ones((2, 2)), allow_singular=True), "singular"),
    ],
)
def test_refusals_name_their_cause(loss, words):
    with pytest.raises(tg.GradientError, match=words):
        tg.grad(loss)(0.0)


AWKWARD = np.array([[-np.inf, -3, 0.5, 2], [4, 40, np.inf, np.nan]])
OWN_SIGNS = np.array([[1], [-1]])


@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf", "sf", "logcdf", "logsf"])
@pytest.mark.parametrize("name", ["gamma", "genpareto", "genextreme", "lognorm", "t"])
def test_outside_the_support_and_invalid_parameters(name, method):
    x = AWKWARD[:, 1:] if method.endswith("pdf") else AWKWARD
    x = np.where(x == 40, 7, x)
    assert_follows(lambda s, p: getattr(getattr(s, name), method)(x, p[0], p[1], scale=p[2]), np.array([0.4, 0.1, 2]))
    call = lambda s, p: getattr(getattr(s, name), method)(x[0], p[0] * OWN_SIGNS, scale=p[1] * OWN_SIGNS[..., None])
    assert_follows(call, np.array([0.4, 2]))


@pytest.mark.parametrize("method", ["logpmf", "pmf", "cdf", "sf", "logcdf", "logsf"])
def test_counts_outside_the_support(method):
    k = np.array([-1, 0, 0.5, 3, 5, 9, np.nan])
    assert_follows(lambda s, p: getattr(s.binom, method)(k, 5, p[0], loc=np.array([[0], [1]])), np.array([0.3]))


def test_quantiles_at_the_ends():
    assert_follows(lambda s, p: s.genpareto.isf([0, 0.3, 1, 2], -p[0], p[1]), np.array([0.4, 2]))


def test_nothing_inside_the_support_has_no_slope():
    assert tg.value_and_grad(lambda a: stats.gamma.cdf(-1.0, a))(2.0) == (0, 0)


def test_a_truncated_normal_far_in_a_tail_and_with_one_end():
    def call(s, p):
        low = (np.array([30, -1, -np.inf]) - p[0]) / p[1]
        return s.truncnorm.logpdf([30.1, 0, -31], low, (np.array([31, np.inf, -30]) - p[0]) / p[1], *p)

    assert_follows(call, np.array([0.1, 1.2]))


def test_both_tails_keep_their_digits():
    got = stats.gamma.logcdf([1e-30, 60], tg.Value(2.0)).data
    assert_allclose(got, [np.log(0.5e-60), -61 * np.exp(-60)], rtol=1e-12)


POINTS = np.array([[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]])


def spread(p):
    return np.diag(p) + 0.3 * np.outer(p, p)


@pytest.mark.parametrize(
    "call",
    [
        lambda s, p: s.norm(p[0], scale=p[1]).logpdf(x=POINTS),
        lambda s, p: s.norm(0, 10).logpdf(p),
        lambda s, p: s.gamma.pdf(x=[p[0], 1.0], a=p[1]),
        lambda s, p: s.poisson.logpmf(k=pd.Series([0, 3]), mu=p[0] * pd.Series([0, 2.0])),
        lambda s, p: s.t.logpdf(np.float32(0.5), [3, np.inf], p[0]),
        lambda s, p: s.multivariate_normal.logpdf(POINTS, p, spread(p)),
        lambda s, p: s.multivariate_normal.logpdf(POINTS[:1], cov=spread(p), allow_singular=True),
        lambda s, p: s.multivariate_normal(p, p[0], seed=1).pdf(np.stack([POINTS, POINTS])),
        lambda s, p: s.multivariate_normal.logpdf(POINTS, mean=[0, 0, 1], cov=p),
        lambda s, p: s.multivariate_normal.logpdf(POINTS[0], p[0], p[1]),
        lambda s, p: s.multivariate_normal(cov=scipy.stats.Covariance.from_diagonal([1, 2, 3])).logpdf(p),
        lambda s, p: s.multivariate_t.logpdf(POINTS, p, spread(p), df=p[2]),
        lambda s, p: s.entropy(p * [1, 0, 1]) + s.entropy(POINTS, p, base=2, axis=1),
        lambda s, p: s.gamma.logsf(POINTS[:0], p[0]).sum() + s.t.logcdf(POINTS[:0], p[1]).sum() + p[2],
        lambda s, p: s.gamma.pdf([0, 1], p[1], scale=p[0]) + s.beta.pdf([0.5, 1], p[0], p[2]),
        lambda s, p: s.dirichlet.logpdf(POINTS.T, p),
        lambda s, p: s.dirichlet([1, 2, 3]).pdf(p[:2] / 3),
        lambda s, p: s.multinomial.logpmf([[1, 0, 3], [2, 2, 1]], 4, p / p.sum()),
        lambda s, p: s.dirichlet_multinomial.logpmf([[1, 0, 3], [2, 2, 1]], p, 4),
        lambda s, p: s.dirichlet_multinomial(alpha=p, n=[4, 5]).pmf([[1, 0, 3], [2, 2, 1]]),
        lambda s, p: s.wishart.logpdf(spread(p) + p / 9, df=2 * p[2], scale=spread(p[::-1]) + p / 9),
        lambda s, p: s.invwishart(2 * p[2], spread(p) + p / 9).logpdf(np.dstack([spread(p**2) + p / 9, np.eye(3)])),
        lambda s, p: s.wishart(4, np.eye(3)).pdf(np.dstack([spread(p), np.eye(3)])),
        lambda s, p: s.weibull_min.nnlf(p * [1, 0.1, 1], POINTS[0]),
        lambda s, p: s.poisson.nnlf((p[0], 0), [0, 3]),
        lambda s, p: s.norm.nnlf((p[0], -p[1]), [0, 3]),
        lambda s, p: np.stack(s.lognorm(p[0], scale=p[1:]).interval(confidence=0.9)),
        lambda s, p: np.stack(s.t.interval(p[0], df=p[1], loc=p[2])),
        lambda s, p: s.gamma.median(a=p[0], scale=p[1]),
        lambda s, p: s.bradford(2, p[:2], p[2]).mean() + s.norm.std(p[0], p[1]) + s.expon(scale=p[2]).var(),
        lambda s, p: s.gamma.mean(p * [1, -1, 1], scale=p[0] * OWN_SIGNS),
    ],
)
def test_calls_as_they_are_written(call):
    assert_follows(call, np.array([0.7, 1.3, 2.1]))


def test_a_search_may_step_outside_the_parameters_domain():
    assert np.isnan(stats.dirichlet.logpdf(POINTS[0], tg.Value([1, -0.5, 2])).item())
    assert np.isnan(stats.multivariate_t.logpdf(POINTS[0, :1], df=tg.Value(-1.0)).item())
    with pytest.raises(ValueError, match="add up to 1"):
        stats.dirichlet.logpdf(2 * POINTS[0], tg.Value([1, 1, 2]))


def test_constants_get_scipys_answer_even_where_a_parameter_is_refused():
    assert stats.nct.logpdf(tg.constant(0.3), 3, 1) == scipy.stats.nct.logpdf(0.3, 3, 1)


def test_without_a_value_it_is_scipy():
    from tinygrad_gd.scipy.stats import norm

    assert norm is stats.norm and stats.ttest_ind is scipy.stats.ttest_ind
    assert isinstance(norm, scipy.stats.rv_continuous) and norm.name == "norm" and not hasattr(norm, "pmf")
    assert type(norm.cdf(0.3)) is np.float64 and norm(1, 2).cdf(0.3) == scipy.stats.norm.cdf(0.3, 1, 2)
    assert stats.gamma.fit(LEVELS, floc=0) == scipy.stats.gamma.fit(LEVELS, floc=0)
    assert stats.kstest(LEVELS, norm.cdf) == scipy.stats.kstest(LEVELS, "norm")
    assert copy.deepcopy(norm).mean() == 0
    frozen = norm(1, 2)
    frozen.random_state = 7
    assert pickle.loads(pickle.dumps(frozen)).rvs() == scipy.stats.norm.rvs(1, 2, random_state=7)
    with pytest.raises(ValueError):
        stats.multivariate_normal([0, 0], -np.eye(2))


def test_scipy_itself_is_left_as_it_was():
    tg.grad(lambda df: stats.t.logpdf(0.3, df))(3.0)
    assert scipy.stats._continuous_distns.np is np and "_logpdf" not in vars(scipy.stats.t)


def test_compiled_code_follows_the_support_as_it_moves():
    loss = lambda p: np.sum(stats.gamma.cdf(LEVELS, p[0], p[1]) + stats.t(p[0]).logpdf(LEVELS))
    compiled = tg.jit(tg.grad(loss), "numpy")
    for point in np.array([[2, 0], [3, 0.1], [3, 0.2], [2.5, 0.3], [2, -1]]):
        assert_allclose(compiled(point), tg.grad(loss)(point), rtol=1e-13)


def test_a_compiled_function_still_draws_new_numbers():
    noisy = tg.jit(lambda x: x + stats.bernoulli.rvs(0.99), "numpy")
    noisy(np.float64(0))  # two calls would nearly always agree, so that cannot be how it is noticed
    assert noisy.mode == "retrace" and "stats.bernoulli" in noisy.reason


def test_blame_names_the_users_line():
    with pytest.warns(tg.GradientWarning, match="test_stats.py"):
        tg.grad(lambda x: stats.gamma.pdf(x, 1.5))(0.0)


@pytest.mark.parametrize("shape", [1, 1.5, 2, 3])
@pytest.mark.parametrize("name", ["dgamma", "dweibull", "gennorm"])
def test_the_centre_of_a_symmetric_distribution_has_its_slope(name, shape):
    ours, density = getattr(stats, name), getattr(scipy.stats, name).pdf(0, shape)
    assert tg.value_and_grad(lambda loc: ours.cdf(1.0, shape, loc))(1.0) == pytest.approx((0.5, -density))
    assert tg.grad(lambda loc: ours.logsf(1.0, shape, loc))(1.0) == pytest.approx(2 * density)
    assert tg.grad(lambda shape: ours.cdf(0.0, shape))(float(shape)) == 0
    if density:
        assert tg.grad(lambda q: ours.ppf(q, shape))(0.5) == pytest.approx(1 / density)


@pytest.mark.parametrize(
    "call",
    [
        lambda s, p: s.norm(p[0], p[1:]).entropy(),
        lambda s, p: s.gamma.entropy([2, 3], loc=p[:2], scale=p[2]),
        lambda s, p: s.multivariate_normal(p, np.diag(p) + p[0] / 9).entropy(),
        lambda s, p: s.multivariate_normal.entropy(cov=p[0]),
    ],
)
def test_entropies(call):
    assert_follows(call, LEVELS)


@pytest.mark.parametrize("name", sorted(SUMMARISED))
@pytest.mark.parametrize("method", ["mean", "var", "std", "entropy"])
def test_summaries_in_the_shapes(name, method):
    first, *rest = SHAPES[name]
    if getattr(scipy.stats, name)._shape_info()[0].integrality:
        call = lambda s, p: getattr(getattr(s, name), method)(first, p * rest[0], *rest[1:])
    else:
        call = lambda s, p: getattr(getattr(s, name), method)(p * first, *rest)
    try:
        assert_follows(call, np.array([1.0, 1.1]))
    except tg.GradientError:
        assert method == "entropy" and name not in ("gamma", "lognorm")


def test_a_column_of_points_beside_a_vector_of_locations_is_meant():
    x = np.array([0.0, 1.0, 3.0])
    slope = tg.grad(lambda h: stats.norm.logpdf(x[:, None], x, h).sum())(2.0)
    assert slope == pytest.approx(np.sum((x[:, None] - x) ** 2) / 8 - 9 / 2)
