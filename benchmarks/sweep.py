"""Can `converged` be believed? Random curve fits and likelihoods from poor starts, judged by an independent oracle.

A claim of success is false if SciPy's Nelder-Mead and Levenberg-Marquardt, started at the answer, lower the loss by
more than a millionth; or if a parameter has run away, or has no effect on the loss. A problem is solved if the loss is
within a millionth of the best that they reach from the parameters that made the data.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import expit, gammaln

import tinygrad_gd as tg
from benchmarks.harness import table

SEEDS = 30


class Case(NamedTuple):
    loss: Callable[[Any], Any]
    truth: Any
    start: Any
    largest: Any
    """A parameter beyond this has run away."""
    residuals: Callable[[Any], Any] | None = None


def curve(model: Callable[..., Any], lows: list[float], highs: list[float], first: float = 0) -> Callable[[Any], Case]:
    def case(rng: Any) -> Case:
        t, truth = np.linspace(first, 10, rng.integers(12, 60)), rng.uniform(lows, highs)
        y = model(t, *truth)
        y = y + rng.choice([0.01, 0.03, 0.1]) * y.std() * rng.normal(size=t.size)
        residuals = lambda p: model(t, *p) - y
        start = np.ones(truth.size) if rng.random() < 0.5 else truth * 10 ** rng.uniform(-1, 1, truth.size)
        return Case(lambda p: np.sum(residuals(p) ** 2), truth, start, 1e3 * np.abs([lows, highs]).max(), residuals)

    return case


def student(rng: Any) -> Case:
    freedom = rng.choice([3, 10, 1e6])
    z = 5 + 2 * rng.standard_t(freedom, 150)

    def loss(p: Any) -> Any:
        s, v = np.exp(p[1]), np.exp(p[2])
        scale = gammaln((v + 1) / 2) - gammaln(v / 2) - np.log(v * np.pi) / 2 - p[1]
        return -np.sum(scale - (v + 1) / 2 * np.log1p(((z - p[0]) / s) ** 2 / v))

    return Case(loss, np.array([5, 0.7, np.log(min(freedom, 30))]), rng.normal(size=3), np.array([100, 10, 10]))


def negative_binomial(rng: Any) -> Case:
    size, x = rng.choice([1, 5, 1e6]), rng.normal(size=150)
    y = rng.negative_binomial(size, size / (size + np.exp(1 + 0.5 * x)))

    def loss(p: Any) -> Any:
        mean, r = np.exp(p[0] + p[1] * x), np.exp(p[2])
        ways = gammaln(y + r) - gammaln(r) - gammaln(y + 1)
        return -np.sum(ways + r * np.log(r / (r + mean)) + y * np.log(mean / (r + mean)))

    return Case(loss, np.array([1, 0.5, np.log(min(size, 30))]), rng.normal(size=3), 10)


def weibull(rng: Any) -> Case:
    truth = np.array([rng.uniform(0.5, 4), 10 ** rng.uniform(0, 3)])
    lives = truth[1] * rng.weibull(truth[0], 80)
    hours, failed = np.minimum(lives, truth[1]), lives < truth[1]
    log_hazard = lambda p: np.log(p[0] / p[1]) + (p[0] - 1) * np.log(hours / p[1])
    return Case(lambda p: np.sum((hours / p[1]) ** p[0] - failed * log_hazard(p)), truth, np.ones(2), 1e6)


def logistic(rng: Any) -> Case:
    """With so few rows, the classes can often be told apart without error."""
    X, truth = np.c_[np.ones(20), rng.normal(size=(20, 2))], rng.normal(size=3) * 3
    y = rng.random(20) < expit(X @ truth)
    signed = X * np.where(y, 1, -1)[:, None]
    separable = scipy.optimize.linprog(-signed.sum(0), -signed, np.zeros(20), bounds=(-1, 1)).fun < -1e-6
    return Case(lambda w: np.sum(np.logaddexp(0, -signed @ w)), truth, np.zeros(3), 0 if separable else np.inf)


def softmax(rng: Any) -> Case:
    """The third class lies apart from the others in half of the cases."""
    labels, apart = np.arange(45) % 3, rng.random() < 0.5
    x = rng.uniform(-1, 1, 45) + np.array([0, 0.5, 4 if apart else 0.8])[labels]

    def loss(p: Any) -> Any:
        logits = np.stack([0 * x, p[0] + p[1] * x, p[2] + p[3] * x], 1)
        return np.sum(np.logaddexp(np.logaddexp(0, logits[:, 1]), logits[:, 2]) - logits[np.arange(45), labels])

    return Case(loss, np.zeros(4), rng.normal(size=4), 0 if apart else np.inf)


def mixture(rng: Any) -> Case:
    z = np.where(rng.random(200) < 0.4, rng.normal(0, 1, 200), rng.normal(rng.uniform(2, 6), 1.5, 200))
    part = lambda logit, mean, log_spread: (
        -np.logaddexp(0, -logit) - log_spread - ((z - mean) / np.exp(log_spread)) ** 2 / 2
    )
    loss = lambda p: -np.sum(np.logaddexp(part(p[0], p[1], p[2]), part(-p[0], p[3], p[4])))
    return Case(loss, np.array([-0.4, 0, 0, z.mean() / 0.6, 0.4]), rng.normal(size=5), 15)


FAMILIES = {
    "exponential and offset": curve(lambda t, a, k, c: a * np.exp(-k * t) + c, [-10, -0.4, -5], [10, 1, 5]),
    "power law": curve(lambda t, a, b, c: a * t**b + c, [-10, -1.5, -5], [10, 2, 5], 0.5),
    "saturation": curve(lambda t, top, half: top * t / (half + t), [1, 0.3], [100, 60]),
    "logistic curve": curve(lambda t, top, k, mid: top / (1 + np.exp(k * (mid - t))), [1, 0.3, 2], [100, 3, 12]),
    "peak": curve(lambda t, a, mid, s, c: a * np.exp(-(((t - mid) / s) ** 2)) + c, [1, 2, 0.5, -5], [20, 8, 3, 5]),
    "two exponentials": curve(
        lambda t, a, k, b, m: a * np.exp(-k * t) + b * np.exp(-m * t), [1, 0.8, 1, 0.05], [9, 3, 9, 0.4]
    ),
    "Student's t": student,
    "negative binomial": negative_binomial,
    "censored Weibull": weibull,
    "logistic regression": logistic,
    "softmax": softmax,
    "normal mixture": mixture,
}


def polished(case: Case, x: Any) -> float:
    """The lowest loss that SciPy reaches from `x` while no parameter runs away."""
    inside = lambda p: np.all(np.abs(p) <= case.largest) or not np.any(case.largest)
    loss = lambda p: np.nan_to_num(case.loss(p), nan=np.inf) if inside(p) else np.inf
    if case.residuals:
        x = min(x, scipy.optimize.least_squares(case.residuals, x, x_scale="jac", ftol=1e-13).x, key=loss)
    simplex = x + np.vstack([0 * x, np.diag(1e-3 * np.abs(x) + 1e-6)])
    options = {"initial_simplex": simplex, "xatol": 1e-6, "fatol": 1e-10, "maxfev": 1000}
    return float(scipy.optimize.minimize(loss, x, method="Nelder-Mead", options=options).fun)


def is_a_minimum(case: Case, x: Any) -> bool:
    loss = case.loss(x)
    if not np.isfinite(loss) or np.any(np.abs(x) > case.largest):
        return False
    effects = [abs(case.loss(x + step) - loss) for step in np.diag(0.1 * np.abs(x) + 0.1)]
    return not min(effects) <= 1e-10 * abs(loss) and polished(case, x) >= loss - 1e-6 * abs(loss)


def ours(case: Case, through: Callable[[Any], Any] = lambda p: p) -> tuple[Any, bool]:
    result = tg.minimize(lambda p: case.loss(through(p)), case.start)
    return result.x, result.success


def scipys(method: str) -> Callable[[Case], tuple[Any, bool]]:
    def solve(case: Case) -> tuple[Any, bool]:
        result = scipy.optimize.minimize(case.loss, case.start, method=method)
        return result.x, result.success

    return solve


SOLVERS = {
    "tinygrad_gd": ours,
    "tinygrad_gd, by differences": lambda case: ours(case, np.asarray),
    "SciPy's BFGS": scipys("BFGS"),
    "SciPy's L-BFGS-B": scipys("L-BFGS-B"),
}


def judged(case: Case, least: float, x: Any, success: bool) -> list[str]:
    sound = is_a_minimum(case, x)
    solved = sound and case.loss(x) <= least + 1e-6 * abs(least)
    found = {"solved": solved, "true": success and sound, "false": success and not sound}
    found["denied"] = solved and not success
    return [name for name, holds in found.items() if holds]


def main() -> None:
    warnings.simplefilter("ignore")
    counts = {name: Counter[str]() for name in SOLVERS}
    for family, make in enumerate(FAMILIES.values()):
        for seed in range(SEEDS):
            case = make(np.random.default_rng([family, seed]))
            least = polished(case, case.truth)
            for name, solve in SOLVERS.items():
                counts[name].update(judged(case, least, *solve(case)))
    header = ["Solver", "False successes", "True successes", "Solved", "Solved, but reported as a failure"]
    rows = [[name, *(each[key] for key in ("false", "true", "solved", "denied"))] for name, each in counts.items()]
    table(f"{len(FAMILIES) * SEEDS} fits from poor starts", header, rows)


if __name__ == "__main__":
    main()
