"""The verdict on a claimed slope along one line, given the numerical one."""

from dataclasses import dataclass

import numpy as np

from ..engine.core import Array
from .claims import Claim
from .ladder import BEYOND_DOUBT, CLEARLY, PRECISE, Estimate, Line
from .noise import SLIGHT

TIGHT = 2e-4  # a pass needs a bound this small beside the slope
ROUNDED_POINT = 1e-13  # an x within this share of its size from a minimum is that minimum, rounded
VISIBLE = 0.05  # an entry's effect shows through rounding if the bound is under this share of its steepest slope
NEARBY = 0.1  # the slopes around a minimum are those within this share of the size of x
RESIDUE = 100  # terms that cancel leave a slope which, over the size of x, moves f by under this many times its noise
PASS, INCONCLUSIVE, KINK, FAIL = range(4)


@dataclass
class Comparison:
    """The claimed and the numerical slope of every output, along one entry or along a direction through many."""

    along: Array  # the number of an entry, or a direction
    size: float  # of x along it, and at least 1
    claimed: Array
    found: Estimate
    largest: Array  # the largest claim for each output, along any entry
    scatter: Array = 0.0  # the error in the claim itself, once that has been measured
    jitter: Array = 0.0  # how much of the claim is only the residue of rounding
    rounding: Array = 0.0  # the error that the claim is granted where none can be measured
    level_is_real: Array = True  # where f shows no slope: whether there is evidence that rounding hides none

    @property
    def is_entry(self) -> bool:
        return isinstance(self.along, int)

    @property
    def bound(self) -> Array:
        smaller = np.fmin(abs(self.claimed), abs(self.found.slope))  # so that a huge claim buys itself no slack
        return self.found.bound + PRECISE * smaller + self.scatter + self.rounding

    @property
    def is_blank(self) -> Array:
        """Whether f shows no slope at any step, beyond what its rounding could make."""
        return self.is_level & (self.found.steepest <= self.residue)

    @property
    def is_level(self) -> Array:
        return abs(self.found.slope) <= CLEARLY * self.found.bound

    @property
    def residue(self) -> Array:
        """The slope that may be left over where terms cancel."""
        return RESIDUE * self.found.noise / self.size

    @property
    def excess(self) -> Array:
        """The difference, in units of the bound."""
        difference = np.where(np.isfinite(self.claimed), abs(self.claimed - self.found.slope), np.inf)
        return np.where(difference == 0, 0, difference / self.bound)

    def is_tight(self) -> Array:
        """Whether the bound is small enough for agreement to be evidence."""
        found, bound = self.found, self.bound
        level = abs(found.slope) <= CLEARLY * bound + ROUNDED_POINT * found.curvature
        claims_zero = abs(self.claimed) <= CLEARLY * self.jitter + self.rounding
        zero = level & claims_zero & self.level_is_real
        visible = zero | (bound - self.rounding <= VISIBLE * found.steepest)
        # A slope at or near 0 has no size of its own to be judged by. These may stand in for it:
        other_entries = visible * self.largest
        around_a_minimum = level * found.curvature * NEARBY
        beyond_a_flat_stretch = zero * np.maximum(found.steepest, self.is_blank | found.moves)
        scale = np.fmax.reduce([abs(found.slope), other_entries, around_a_minimum, beyond_a_flat_stretch])
        return (bound - zero * self.rounding <= TIGHT * scale) & self.level_is_real

    def fits_wide_steps(self) -> Array:
        """Where rounding may be what narrow steps see, a claim that fits the wide steps cannot be called wrong."""
        from_coarse = abs(self.claimed - self.found.coarse)
        from_fine = abs(self.claimed - self.found.slope) - self.bound
        fits = from_coarse <= self.found.coarse_bound
        fits_better = CLEARLY * from_coarse < from_fine
        not_blank = self.claimed != 0  # from afar, 0 fits any bounded function
        return fits & fits_better & not_blank

    def may_be_infinite(self) -> Array:
        """Rounding hides the first steep stretch of a root, so only a slope known to the full refutes an infinity."""
        found = self.found
        two_sided = np.isfinite(found.left + found.right)
        known = two_sided & (found.bound <= PRECISE * np.fmax(abs(found.slope), found.steepest))
        return np.isinf(self.claimed) & ~known

    def verdicts(self) -> Array:
        """For each output, the first of these cases that holds."""
        found, excess = self.found, self.excess
        unmeasured = ~np.isfinite(found.slope + found.bound)
        cases = {
            KINK: found.kink,
            INCONCLUSIVE: unmeasured | self.fits_wide_steps() | self.may_be_infinite(),
            FAIL: excess > CLEARLY,
            PASS: (excess <= 1) & self.is_tight(),
        }
        return np.select(list(cases.values()), list(cases), INCONCLUSIVE)


def seek_evidence(problem: Claim, comparison: Comparison) -> None:
    """Where f shows no slope at any step, note whether that is because it has none. Rounding may be hiding one."""
    found, blank = comparison.found, comparison.is_blank
    if not blank.any():
        return
    hidden = found.noise / comparison.size  # the slope that rounding could hide
    cancels = found.moves & (hidden <= PRECISE)  # x does reach f, but all that it changes is the rounding
    negligible = hidden < PRECISE * min(comparison.largest.max(), 1)  # beside the slopes that do show
    real = ~blank | cancels | negligible
    if not real.all():  # NaN spreads through arithmetic, so an output that it leaves alone does not use this entry
        unused = problem.line(comparison.along)(np.nan) == problem.centre
        real |= unused & (abs(comparison.claimed) <= PRECISE)
    comparison.level_is_real = real


def second_look(problem: Claim, comparison: Comparison, largest_beside: Array) -> None:
    """Evaluate the claim near x, and note its `scatter` and `jitter` on the comparison.

    They show its own rounding, and any detail too fine for differences of `f` to see. Neither is a mistake. The point
    x itself is left out, since a claim that is off only there is one. `largest_beside` is the largest claim for the
    same input, whose rounding this one may share.
    """
    along = comparison.along
    if comparison.is_entry:
        claim = problem.line(along, lambda x: problem.jacobian(x)[:, along])
    else:
        claim = problem.line(along, lambda x: problem.jacobian(x) @ along)
    # Wide steps may pass over detail in f. But a detail that is wide enough to show through the noise was not missed.
    found = comparison.found
    unseen = BEYOND_DOUBT**2 * found.noise / abs(comparison.claimed - found.slope)
    steps = np.fmin(found.step, np.maximum(unseen, SLIGHT * comparison.size))
    comparison.scatter = _scatter(claim, steps, doubted=comparison.verdicts() != PASS)
    comparison.jitter = _jitter(claim, comparison.size)

    # Where terms cancel, as for a bias before a batch normalisation, the claim is left with the rounding of the terms.
    cancels = comparison.is_level & found.moves
    terms = np.maximum(comparison.largest, cancels * abs(problem.centre) / comparison.size)
    left_over = np.maximum(comparison.residue, problem.precision * terms)
    comparison.rounding = np.where(cancels | comparison.is_blank, left_over, problem.precision * largest_beside)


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
