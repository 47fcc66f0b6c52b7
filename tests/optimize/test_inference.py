"""Error bars, against closed forms and SciPy."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from scipy.special import expit

import tinygrad_gd as tg
from tinygrad_gd.optimize.inference.summary import critical_value
from tinygrad_gd.scipy import stats

pytestmark = pytest.mark.filterwarnings("error")
RNG, ROWS, ZEROS = np.random.default_rng(0), 60, np.zeros(3)
X, SIGMA = np.c_[np.ones(ROWS), RNG.normal(size=(ROWS, 2))], RNG.uniform(0.5, 2, ROWS)
Y = X @ [1, 2, -1] + SIGMA * RNG.normal(size=ROWS)
EVENTS = 1.0 * (RNG.random(ROWS) < expit(X @ [0, 1, -1]))
BREAD = np.linalg.inv(X.T @ X)
ERRORS = Y - X @ BREAD @ X.T @ Y
ORDINARY, SANDWICH = ERRORS @ ERRORS / (ROWS - 3) * BREAD, BREAD @ (X.T * ERRORS**2 @ X) @ BREAD


def fitted(spelling):
    return tg.minimize(lambda w: spelling(X @ w - Y), ZEROS)


SQUARES = {
    "sum": lambda r: np.sum(r**2),
    "half": lambda r: 0.5 * np.sum(np.square(r)),
    "mse": lambda r: tg.mse(r, 0 * Y),
    "rmse": lambda r: tg.rmse(r, 0 * Y),
    "root": lambda r: 3 * np.sqrt(np.mean(r * r)),
    "norm": np.linalg.norm,
    "norms squared": lambda r: np.linalg.norm(r[:20]) ** 2 + np.linalg.norm(r[20:]) ** 2,
    "dot": lambda r: r @ r / ROWS,
    "written twice": lambda r: np.dot(r + 1 - 1, r + 1 - 1),
    "column": lambda r: r[:, None].T @ r[:, None],
    "einsum": lambda r: np.einsum("i,i", r, r),
    "two sets": lambda r: np.sum(r[:20] ** 2) + np.sum(abs(r[20:]) ** 2),
    "missing": lambda r: np.nansum(np.concatenate([r, r[:3] * np.nan]) ** 2),
    "pandas": lambda r: ((r - pd.Series(0 * Y)) ** 2).mean(),
}


@pytest.mark.parametrize("name", SQUARES)
def test_every_spelling_of_least_squares(name):
    result = fitted(SQUARES[name])
    assert result.method == "gauss-newton" and result.cov() == pytest.approx(ORDINARY)
    assert result.cov("robust") == pytest.approx(SANDWICH)


def test_a_loop_of_squares_and_a_sum_that_is_maximised():
    assert fitted(lambda r: sum(each**2 for each in r) / 7).cov() == pytest.approx(ORDINARY)
    assert tg.maximize(lambda w: -tg.mse(X @ w, Y), ZEROS).cov() == pytest.approx(ORDINARY)


@pytest.mark.parametrize(
    "spelling",
    [lambda r: np.sum(r**2) + 1, lambda r: np.sum(r**2) - r[0] ** 2 * 2, lambda r: np.sum(r**2 % 1000 + r**4)],
)
def test_what_is_no_sum_of_squares(spelling):
    with pytest.raises(ValueError, match="observations"):
        fitted(spelling).cov("residuals")


def test_a_curve_has_the_errors_of_curve_fit():
    t = np.linspace(0, 5, ROWS)
    model = lambda t, a, k: a * np.exp(-k * t)
    y = model(t, 20, 0.7) + SIGMA * RNG.normal(size=ROWS)
    result = tg.minimize(lambda a, k: np.sum(((model(t, a, k) - y) / SIGMA) ** 2), {"a": 1, "k": 1})
    for kind in ("residuals", "chi2"):
        expected = scipy.optimize.curve_fit(model, t, y, list(result.x.values()), SIGMA, kind == "chi2")[1]
        assert result.cov(kind) == pytest.approx(expected, rel=1e-5)


def test_a_polynomial_too_ill_conditioned_for_a_hessian():
    t = 100 + np.linspace(-1, 1, ROWS)
    result = tg.minimize(lambda w: tg.mse(np.vander(t, 4) @ w, Y), np.zeros(4))
    assert result.stderr()[0] == pytest.approx(np.sqrt(np.polyfit(t - 100, Y, 3, cov=True)[1][0, 0]), rel=1e-4)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda r: np.sum(r**2 / SIGMA**2) / 2,
        lambda r: np.sum(0.5 * (r / SIGMA) ** 2),
        lambda r: np.mean(SIGMA**-2 * r * r),
        lambda r: np.linalg.norm(r / SIGMA),
        lambda r: r @ np.diag(SIGMA**-2) @ r,
        lambda r: np.sum((np.asarray(r) / SIGMA) ** 2),
    ],
)
def test_known_uncertainties(spelling):
    assert fitted(spelling).cov("chi2") == pytest.approx(np.linalg.inv(X.T / SIGMA**2 @ X))


def test_correlated_uncertainties():
    known = 0.5 ** abs(np.subtract.outer(*[np.arange(ROWS)] * 2))
    result = fitted(lambda r: r @ np.linalg.solve(known, r))
    assert result.cov("chi2") == pytest.approx(np.linalg.inv(X.T @ np.linalg.solve(known, X)))


def test_a_sum_of_squares_that_cannot_be_seen():
    result = fitted(lambda r: math.fsum(r**2) / 7)
    assert result.cov(observations=ROWS) == pytest.approx(ORDINARY)
    with pytest.warns(UserWarning, match="observations"):
        result.stderr()


terms = lambda w, X=X, y=EVENTS: np.logaddexp(0, X @ w) - y * (X @ w)
LIKELIHOODS = {
    "sum": lambda w: terms(w).sum(),
    "mean": lambda w: tg.binary_cross_entropy(X @ w, EVENTS),
    "divided": lambda w: 1 / ROWS * np.sum(terms(w)[None]),
    "divided inside": lambda w: np.sum(terms(w) / ROWS),
    "multiplied back": lambda w: ROWS * terms(w).mean(),
    "two sets": lambda w: (terms(w)[:20].sum() + terms(w)[20:].sum()) / ROWS,
    "dots": lambda w: -(EVENTS @ np.log(expit(X @ w)) + (1 - EVENTS) @ np.log(expit(-X @ w))) / ROWS,
    "softmax": lambda w: tg.cross_entropy(np.stack([0 * Y, X @ w], 1), EVENTS.astype(int)),
    "masked": lambda w: np.average(np.concatenate([terms(w), terms(w)[:9]]), weights=np.arange(69) < ROWS),
}


def logit_covariances(w):
    p = expit(X @ w)
    bread = np.linalg.inv(X.T * (p * (1 - p)) @ X)
    return pytest.approx(bread), pytest.approx(bread @ (X.T * (p - EVENTS) ** 2 @ X) @ bread)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_every_spelling_of_a_likelihood(name):
    result = tg.minimize(LIKELIHOODS[name], ZEROS)
    assert (result.cov(), result.cov("robust")) == logit_covariances(result.x)


@pytest.mark.parametrize("divisor", [1, ROWS])
def test_a_likelihood_in_a_loop(divisor):
    result = tg.minimize(lambda w: sum(terms(w)) / divisor, ZEROS)
    assert result.cov() == logit_covariances(result.x)[0]
    with pytest.raises(ValueError, match="pass them in `data`"):
        result.cov("robust")


@pytest.mark.parametrize("reduce", [np.sum, np.mean])
@pytest.mark.parametrize("through", [lambda w: w, np.asarray], ids=["backprop", "differences"])
@pytest.mark.parametrize("in_parts", [False, True])
def test_rows_that_are_given_as_data(reduce, through, in_parts):
    data = {"X": X, "y": EVENTS}
    parts = lambda: ({"X": X[rows], "y": EVENTS[rows]} for rows in (slice(25), slice(25, None)))
    result = tg.minimize(lambda w, X, y: reduce(terms(through(w), X, y)), ZEROS, parts if in_parts else data)
    assert (result.cov("likelihood"), result.cov("robust")) == logit_covariances(result.x)


@pytest.mark.parametrize("reduce", [np.sum, np.mean])
def test_least_squares_on_data_in_parts(reduce):
    parts = lambda: ({"X": X[rows], "y": Y[rows]} for rows in (slice(25), slice(25, None)))
    result = tg.minimize(lambda w, X, y: reduce((X @ w - y) ** 2), ZEROS, parts)
    assert (result.cov(), result.cov("chi2")) == (pytest.approx(ORDINARY), pytest.approx(BREAD))


@pytest.mark.parametrize("times", [1, ROWS])
def test_a_normal_likelihood_whose_spread_stands_outside_the_sum(times):
    result = tg.minimize(lambda m, s: times * np.log(s) + times * np.mean((Y - m) ** 2) / (2 * s * s), {"m": 0, "s": 1})
    assert result.stderr() == pytest.approx({"m": Y.std() / ROWS**0.5, "s": Y.std() / (2 * ROWS) ** 0.5})
    with pytest.warns(UserWarning, match="outside its sum"):
        robust = result.stderr(kind="robust")["s"]
    assert robust == pytest.approx(np.std((Y - Y.mean()) ** 2) / (2 * Y.std() * ROWS**0.5))


@pytest.mark.parametrize(
    "deviance",
    [
        lambda logs: -2 * logs.sum(),
        lambda logs: 2 * -logs.mean(),
        lambda logs: 7 - logs.sum() * 2,
        lambda logs: sum(logs) / -0.5,
    ],
)
def test_minus_twice_a_log_likelihood(deviance):
    result = tg.minimize(lambda w: deviance(-terms(w)), ZEROS)
    assert result.cov() == logit_covariances(result.x)[0] and "-2 times" in str(result.summary())


def test_twice_a_sum_may_be_a_likelihood_as_it_stands():
    result = tg.minimize(lambda m: 2 * np.sum(np.log(np.cosh((Y - m) / 2))), 0)  # of the logistic distribution
    with pytest.warns(UserWarning, match="multiplied by 2,"):
        assert result.stderr() == pytest.approx(np.sum(np.cosh((Y - result.x) / 2) ** -2 / 2) ** -0.5)


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda p: math.comb(20, 7) * p**7 * (1 - p) ** 13,
        lambda p: np.prod(np.where(np.arange(20) < 7, p, 1 - p)),
        lambda p: np.exp(7 * np.log(p) + 13 * np.log1p(-p)),
        lambda p: stats.binom.pmf(7, 20, p),
        lambda p: np.log(1e9 * p**7 * (1 - p) ** 13),
        lambda p: 20 + 7 * np.log(p) + 13 * np.log1p(-p),
    ],
)
def test_a_likelihood_with_or_without_its_logarithm(likelihood):
    expected = pytest.approx((0.35 * 0.65 / 20) ** 0.5)
    assert tg.maximize(likelihood, 0.5).stderr() == expected
    assert tg.minimize(lambda p: -likelihood(p), 0.5).stderr() == expected


def test_a_log_likelihood_that_is_a_product_or_has_one_at_its_top():
    cost = lambda m: (1 + (m - 1) ** 2) * (1 + (m - 1) ** 4) / 2
    assert tg.minimize(cost, 0).stderr() == pytest.approx(1)
    assert tg.maximize(lambda m: 10 - cost(m), 0).stderr() == pytest.approx(1)


def test_a_likelihood_at_a_strange_scale_is_warned_of():
    with pytest.warns(UserWarning, match="multiplied by 0.001"):
        tg.minimize(lambda w: terms(w).sum() / 1000, ZEROS).stderr()


def test_fixed_is_zero_and_on_a_bound_is_nan_and_held():
    loss = lambda w, c: tg.mse(X @ w + c, Y)
    result = tg.minimize(loss, {"w": ZEROS, "c": 0}, fixed=["c"], bounds={"w": ([None, None, 0], None)})
    held = np.sqrt(np.polyfit(X[:, 1], Y, 1, cov=True)[1].diagonal())[::-1]
    assert [*result.stderr()["w"], result.stderr()["c"]] == pytest.approx([*held, np.nan, 0], nan_ok=True)
    assert np.sqrt(result.cov().diagonal()) == pytest.approx([*held, np.nan, 0], nan_ok=True)
    assert result.stderr(of=lambda w, c: w[1] + w[2] + c) == pytest.approx(held[1])
    assert "on a bound" in str(result.summary()) and "fixed" in str(result.summary())


def test_the_errors_of_any_function():
    result = fitted(SQUARES["sum"])
    band = np.sqrt(np.diag(X @ ORDINARY @ X.T))
    assert result.stderr(of=lambda w: X @ w) == pytest.approx(band)
    found = result.stderr(of=lambda w: {"band": pd.DataFrame(X) @ w, "growth": math.exp(w[1])})
    assert list(found["band"]) == pytest.approx(band) and isinstance(found["band"], pd.Series)
    assert found["growth"] == pytest.approx(math.exp(result.x[1]) * ORDINARY[1, 1] ** 0.5)


def test_the_summary_is_that_of_a_regression():
    summary = tg.minimize(lambda slope, base: tg.mse(slope * X[:, 1] + base, Y), {"slope": 0, "base": 0}).summary(
        level=0.9
    )
    line = scipy.stats.linregress(X[:, 1], Y)
    assert (summary.low[0], summary.high[0]) == pytest.approx(scipy.stats.t.interval(0.9, 58, line.slope, line.stderr))
    assert summary.names == ["slope", "base"] and all(word in str(summary) for word in ("5%", "95%", "58 degrees"))
    assert "averaged over 60 rows" in str(tg.minimize(LIKELIHOODS["mean"], ZEROS).summary())


@pytest.mark.parametrize("level", [0.1, 0.95, 0.999999])
@pytest.mark.parametrize("freedom", [1, 2, 7, 1000, 10**6, 10**9, np.inf])
def test_critical_values(level, freedom):
    assert critical_value(level, freedom) == pytest.approx(scipy.stats.t.isf((1 - level) / 2, freedom), rel=1e-4)


@pytest.mark.parametrize("change", [lambda w: 1e-3 * w @ w, lambda w: np.sum((w - BREAD @ X.T @ Y) ** 2)])
def test_a_loss_that_has_changed_is_refused(change):
    extra = []
    result = tg.minimize(lambda w: tg.mse(X @ w, Y) + sum(each(w) for each in extra), ZEROS)
    extra.append(change)
    with pytest.raises(ValueError, match="changed since the run"):
        result.stderr()


@pytest.mark.parametrize(
    "spelling, ask, words",
    [
        (SQUARES["sum"], lambda result: result.cov("huber"), "kind must be one of"),
        (SQUARES["sum"], lambda result: result.stderr(ROWS, "robust"), "observations is for"),
        (SQUARES["sum"], lambda result: result.stderr(3), "must exceed"),
        (SQUARES["sum"], lambda result: result.summary(level=95), "between 0 and 1"),
        (lambda r: np.sum(r**2) / 9, lambda result: result.cov("chi2"), "mere scale"),
        (lambda r: np.sum(r**4), lambda result: result.cov("chi2"), "cannot be seen"),
        (lambda r: np.sum(r**2 + 30 * abs(r)), lambda result: result.cov(), "jumps"),
        (lambda r: np.sum(r[:2] ** 2), lambda result: result.cov("chi2"), "does not curve up"),
    ],
)
def test_refusals(spelling, ask, words):
    with pytest.raises(ValueError, match=words):
        ask(fitted(spelling))


def test_a_covariance_that_cannot_fit_is_refused_with_its_size():
    result = tg.minimize(lambda a, table: np.cosh(a), {"a": 1, "table": np.zeros(3_000_000)}, fixed=["table"])
    with pytest.raises(MemoryError, match="3,000,001 x 3,000,001"):
        result.cov()


def test_squares_in_float32_are_seen():
    single = {"X": np.float32(X), "y": np.float32(Y)}
    result = tg.minimize(lambda w, X, y: np.mean((X @ w - y) ** 2), np.zeros(3, np.float32), single)
    assert result.method == "gauss-newton"


def test_rows_that_are_weighted_twice_over_keep_their_own_squares():
    """Taken for a full quadratic form, a weight of 0 would leave it with no Cholesky factor."""
    kept, weights = np.arange(ROWS) % 4 > 0, np.linspace(0.3, 3.7, ROWS)
    result = tg.minimize(lambda w: (kept * weights * (X @ w - Y) / 3) @ (X @ w - Y), np.zeros(3))
    rows, targets = (X * weights[:, None] ** 0.5)[kept], (Y * weights**0.5)[kept]
    variance = np.linalg.lstsq(rows, targets)[1] / (kept.sum() - 3)
    assert result.stderr() == pytest.approx(np.sqrt(variance * np.linalg.inv(rows.T @ rows).diagonal()))


def test_a_mean_by_a_factor_in_float32():
    summed = tg.minimize(lambda w: np.sum(terms(w)), np.zeros(3)).stderr()
    assert tg.minimize(lambda w: np.sum(terms(w)) * np.float32(1 / ROWS), np.zeros(3)).stderr() == pytest.approx(summed)


def test_a_mean_of_few_rows_beside_many_priors_is_no_loop():
    z = np.array([1.0, 2, 4, 7])
    priors = lambda m: sum(np.cosh(m - k) * 1e-12 for k in range(8))
    assert tg.minimize(lambda m: np.mean(np.exp(m) - z * m) + priors(m), 0).stderr() == pytest.approx(z.sum() ** -0.5)
