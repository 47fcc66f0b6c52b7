"""Holding claimed slopes against numerical ones: which lines to measure, and the verdict on each."""

from dataclasses import dataclass

import numpy as np

from ..engine.core import Array
from .ladder import CLEARLY, PRECISE, RATIO, Estimate, Line, confirm, estimate, extrapolate, numerical_diff
from .problem import Autodiff, Claimed, random_weights

MAX_ENTRIES = 500  # up to here every entry is checked, in 3,000 calls if all are plainly right
SAMPLED_ENTRIES = 12  # enough to show a pattern in the errors
TIGHT = 2e-4  # a pass needs a bound this small beside the slope
ROUNDED_POINT = 1e-13  # an x within this share of its size from a minimum is that minimum, rounded
VISIBLE = 0.05  # an entry's effect shows through rounding if the bound is under this share of its steepest slope
NEARBY = 0.1  # the slopes around a minimum are those within this share of the size of x
PASS, INCONCLUSIVE, KINK, FAIL = range(4)


@dataclass
class Comparison:
    """The claimed and the numerical slope of every output, along one entry or along a direction through many."""

    along: Array  # the number of an entry, or a direction
    claimed: Array
    found: Estimate
    largest: Array  # the largest claim for each output, along any entry
    scatter: Array = 0.0  # the error in the claim itself, once that has been measured
    jitter: Array = 0.0  # how much of the claim is only the residue of rounding

    @property
    def is_entry(self) -> bool:
        return isinstance(self.along, int)

    @property
    def bound(self) -> Array:
        smaller = np.fmin(abs(self.claimed), abs(self.found.slope))  # so that a huge claim buys itself no slack
        return self.found.bound + PRECISE * smaller + self.scatter

    @property
    def excess(self) -> Array:
        """The difference, in units of the bound."""
        difference = np.where(np.isfinite(self.claimed), abs(self.claimed - self.found.slope), np.inf)
        return np.where(difference == 0, 0, difference / self.bound)

    def is_tight(self) -> Array:
        """Whether the bound is small enough for agreement to be evidence."""
        found, bound = self.found, self.bound
        level = abs(found.slope) <= CLEARLY * bound + ROUNDED_POINT * found.curvature
        claims_zero = abs(self.claimed) <= CLEARLY * self.jitter
        zero = level & claims_zero
        visible = zero | (bound <= VISIBLE * found.steepest)
        # A slope at or near 0 has no size of its own to be judged by. These may stand in for it:
        other_entries = visible * self.largest
        around_a_minimum = level * found.curvature * NEARBY
        beyond_a_flat_stretch = zero * np.maximum(found.steepest, 1)
        return bound <= TIGHT * np.fmax.reduce(
            [abs(found.slope), other_entries, around_a_minimum, beyond_a_flat_stretch]
        )

    def fits_wide_steps(self) -> Array:
        """Where rounding may be what narrow steps see, a claim that fits the wide steps cannot be called wrong."""
        from_coarse = abs(self.claimed - self.found.coarse)
        from_fine = abs(self.claimed - self.found.slope) - self.bound
        fits = from_coarse <= self.found.coarse_bound
        fits_better = CLEARLY * from_coarse < from_fine
        not_blank = self.claimed != 0  # from afar, 0 fits any bounded function
        return fits & fits_better & not_blank

    def verdicts(self) -> Array:
        """For each output, the first of these cases that holds."""
        found, excess = self.found, self.excess
        unmeasured = ~np.isfinite(found.slope + found.bound)
        cases = {
            KINK: found.kink,
            INCONCLUSIVE: unmeasured | self.fits_wide_steps(),
            FAIL: excess > CLEARLY,
            PASS: (excess <= 1) & self.is_tight(),
        }
        return np.select(list(cases.values()), list(cases), INCONCLUSIVE)


def compare(problem: Claimed | Autodiff, jacobian: Array) -> list[Comparison]:
    """Compare every entry, or past `MAX_ENTRIES` a few of them and some random directions through all the rest."""
    finite = np.nan_to_num(jacobian, posinf=0, neginf=0)  # one claim that is not finite must not spoil the others
    largest = abs(finite).max(axis=1)
    comparisons: list[Comparison] = []
    failed = False

    def judge(comparison: Comparison) -> None:
        nonlocal failed
        comparisons.append(comparison)
        if failed or np.all(comparison.verdicts() == PASS):  # one failure settles it, and second looks are slow
            return
        _second_look(problem, comparison)
        failed = comparison.is_entry and FAIL in comparison.verdicts()

    def judge_entry(entry: int) -> None:
        line, origin, claimed = problem.line(entry), problem.x[entry], jacobian[:, entry]
        found = confirm(line, problem.centre, origin, claimed) or estimate(line, problem.centre, origin)
        judge(Comparison(entry, claimed, found, largest))

    def judge_direction(direction: Array) -> None:
        checked = [each.along for each in comparisons if each.is_entry]
        direction[checked] = 0  # a kink or a steep slope in one of them would hide the rest
        found = estimate(problem.line(direction), problem.centre, 1.0)
        whole = Comparison(direction, finite @ direction, found, abs(finite * direction).max(axis=1))
        judge(whole)
        suspect = abs(whole.claimed - found.slope) > found.bound  # stricter than a verdict: one entry is a small part
        if np.any(found.kink | suspect):
            judge_entry(_bisect(problem, finite, whole))

    if problem.x.size <= MAX_ENTRIES:
        for entry in range(problem.x.size):
            judge_entry(entry)
        return comparisons

    for entry in _sample(problem, jacobian):
        judge_entry(entry)
    for seed, scale in enumerate(_scales(problem.x, finite)):
        if not failed:
            judge_direction(scale * random_weights(problem.x.size, seed))
    return comparisons


def _sample(problem: Claimed | Autodiff, jacobian: Array) -> list[int]:
    """Entries spread over the parameters, and the one with the largest claim (or one that is not finite)."""
    generator = np.random.default_rng(0)
    parts = [part for part in problem.inputs.spans if part.stop > part.start]
    in_turn = np.resize(generator.permutation(len(parts)), SAMPLED_ENTRIES)
    picks = {int(generator.integers(parts[leaf].start, parts[leaf].stop)) for leaf in in_turn}
    largest = int(abs(jacobian).max(axis=0).argmax())
    return sorted(picks | {largest})


def _scales(x: Array, jacobian: Array) -> list[Array]:
    """How far to move each entry. What one choice hides (a small entry, a small slope) another shows."""

    def typical(sizes: Array) -> float:
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0

    even = np.maximum(abs(x), typical(abs(x)))
    relative = np.where(x == 0, even, abs(x))
    effects = abs(jacobian).max(axis=0) * even
    equal_effect = even * typical(effects) / np.maximum(effects, typical(effects))
    return [even, relative, equal_effect]


def _bisect(problem: Claimed | Autodiff, jacobian: Array, whole: Comparison) -> int:
    """Follow the worse half of a direction down to one entry, at the step that suited the whole."""
    output = np.argmax(np.where(whole.found.kink, np.inf, np.nan_to_num(whole.excess)))
    steps = whole.found.step[output] * np.array([1 / RATIO, 1])

    def error(part: Array) -> Array:
        direction = np.zeros_like(whole.along)
        direction[part] = whole.along[part]
        line = problem.line(direction)
        if whole.found.kink[output]:
            gaps = np.array([(line(step) + line(-step) - 2 * problem.centre)[output] for step in steps]) / steps
            return abs(extrapolate(gaps, steps, 1)[0])
        slopes = np.array([numerical_diff(line, 0.0, step)[output] for step in steps])
        return abs(extrapolate(slopes, steps, 2)[0] - jacobian[output] @ direction)

    suspects = np.flatnonzero(whole.along)
    while suspects.size > 1:
        suspects = max(np.array_split(suspects, 2), key=error)
    return int(suspects[0])


def _second_look(problem: Claimed | Autodiff, comparison: Comparison) -> None:
    """Evaluate the claim near x, and note its `scatter` and `jitter` on the comparison.

    They show its own rounding, and any detail too fine for differences of `f` to see. Neither is a mistake. The point
    x itself is left out, since a claim that is off only there is one.
    """
    along = comparison.along
    if comparison.is_entry:
        claim = problem.line(along, lambda x: problem.jacobian(x)[:, along])
        size = max(abs(problem.x[along]), 1)
    else:
        claim = problem.line(along, lambda x: problem.jacobian(x) @ along)
        size = 1
    comparison.scatter = _scatter(claim, comparison.found.step, doubted=comparison.verdicts() != PASS)
    comparison.jitter = _jitter(claim, size)


PLACES = np.array([-1, -0.71, -0.47, -0.19, 1e-12, 0.23, 0.43, 0.79, 1])
"""Shares of a step: uneven, so as not to fall in step with a ripple, and one right beside x, for the finest detail."""

SCATTER_MARGIN = 5  # a fit to so few points absorbs much of their scatter


def _scatter(claim: Line, steps: Array, doubted: Array) -> Array:
    """How far the claim for each doubted output strays from a cubic, within that output's step."""
    scatter, degree = np.zeros_like(steps), 3
    for step in np.unique(steps[doubted]):
        claims = np.array([claim(place * step) for place in PLACES])
        for output in np.flatnonzero(doubted & (steps == step)):
            inside = np.isfinite(claims[:, output])
            places, values = PLACES[inside], claims[inside, output]
            if len(places) > degree + 1:  # a cubic goes through any fewer
                residuals = np.polyval(np.polyfit(places, values, degree), places) - values
                scatter[output] = SCATTER_MARGIN * abs(residuals).max()
    return scatter


NUDGE = 1e-14  # times the size of x: some 50 floats along, which changes the rounding and next to nothing else


def _jitter(claim: Line, size: float) -> Array:
    """How much the claim changes when x all but stays where it is."""
    claims = [claim(times * NUDGE * size) for times in (-2, -1, 1, 2)]
    return np.fmax(np.ptp(claims, axis=0), 0)  # 0 at the edge of the domain, where some are NaN
