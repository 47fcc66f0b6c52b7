"""Holding claimed slopes against numerical ones: which lines to measure, and the verdict on each."""

from dataclasses import dataclass

import numpy as np

from ..engine.core import Array
from .ladder import CLEARLY, PRECISE, Estimate, confirm, estimate, extrapolate, numerical_diff
from .problem import Autodiff, Claimed, random_weights

MAX_ENTRIES = 500
SAMPLED_ENTRIES = 12
TIGHT = 2e-4  # a pass needs a bound this small beside the slope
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
        return self.found.bound + PRECISE * np.fmin(abs(self.claimed), abs(self.found.slope)) + self.scatter

    @property
    def excess(self) -> Array:
        """The difference, in units of the bound."""
        difference = np.where(np.isfinite(self.claimed), abs(self.claimed - self.found.slope), np.inf)
        return np.where(difference == 0, 0, difference / self.bound)

    def is_tight(self) -> Array:
        found, bound = self.found, self.bound
        # A slope at or near 0 has no size of its own to be judged by. These may stand in for it:
        level = abs(found.slope) <= CLEARLY * bound + 1e-13 * found.curvature
        zero = level & (abs(self.claimed) <= 3 * self.jitter)
        seen = zero | (bound <= 0.05 * found.steepest)
        sizes = (
            abs(found.slope),
            seen * self.largest,  # the other entries, unless rounding hides all that this one does
            level * found.curvature / 10,  # the slopes around a minimum
            zero * np.maximum(found.steepest, 1),  # those beyond a flat stretch
        )
        return bound <= TIGHT * np.fmax.reduce(sizes)

    def verdicts(self) -> Array:
        found, excess = self.found, self.excess
        # Where rounding may be what narrow steps see, a claim that fits the wide steps cannot be called wrong.
        staircase = (abs(self.claimed - found.coarse) <= found.coarse_bound) & (self.claimed != 0)
        staircase &= CLEARLY * abs(self.claimed - found.coarse) < abs(self.claimed - found.slope) - self.bound
        cases = {
            KINK: found.kink,
            INCONCLUSIVE: ~np.isfinite(found.slope + found.bound) | staircase,
            FAIL: excess > CLEARLY,
            PASS: (excess <= 1) & self.is_tight(),
        }
        return np.select(list(cases.values()), list(cases), INCONCLUSIVE)


def compare(problem: Claimed | Autodiff, jacobian: Array) -> list[Comparison]:
    """Compare every entry, or past `MAX_ENTRIES` a few of them and some random directions through all the rest."""
    finite = np.nan_to_num(jacobian, posinf=0, neginf=0)
    largest, size = abs(finite).max(axis=1), problem.x.size
    comparisons: list[Comparison] = []
    failed = False

    def judge(comparison: Comparison) -> None:
        nonlocal failed
        comparisons.append(comparison)
        if not failed and comparison.verdicts().any():  # one confirmed failure settles it, and second looks are slow
            comparison.scatter, comparison.jitter = _second_look(problem, comparison)
            failed = comparison.is_entry and FAIL in comparison.verdicts()

    def judge_entry(entry: int) -> None:
        line, origin, claimed = problem.line(entry), problem.x[entry], jacobian[:, entry]
        found = confirm(line, problem.centre, origin, claimed) or estimate(line, problem.centre, origin)
        judge(Comparison(entry, claimed, found, largest))

    for entry in range(size) if size <= MAX_ENTRIES else _sample(problem, jacobian):
        judge_entry(entry)
    for seed, scale in enumerate(_scales(problem.x, finite) if size > MAX_ENTRIES else ()):
        if failed:
            break
        direction = scale * random_weights(size, seed)
        direction[[each.along for each in comparisons if each.is_entry]] = 0
        found = estimate(problem.line(direction), problem.centre, 1.0)
        judge(whole := Comparison(direction, finite @ direction, found, abs(finite * direction).max(axis=1)))
        if np.any(found.kink | (abs(whole.claimed - found.slope) > found.bound)):
            judge_entry(_bisect(problem, finite, whole))
    return comparisons


def _sample(problem: Claimed | Autodiff, jacobian: Array) -> list[int]:
    """Entries spread over the parameters, and the one with the largest claim (or one that is not finite)."""
    generator, parts = np.random.default_rng(0), [part for part in problem.inputs.spans if part.stop > part.start]
    chosen = np.resize(generator.permutation(len(parts)), SAMPLED_ENTRIES)
    picks = [generator.integers(parts[leaf].start, parts[leaf].stop) for leaf in chosen]
    return sorted({*map(int, picks), int(abs(jacobian).max(axis=0).argmax())})


def _scales(x: Array, jacobian: Array) -> list[Array]:
    """How far to move each entry. What one choice hides (a small entry, a small slope) another shows."""

    def typical(sizes: Array) -> float:
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0

    even = np.maximum(abs(x), typical(abs(x)))
    effects = abs(jacobian).max(axis=0) * even
    return [even, np.where(x == 0, even, abs(x)), even * typical(effects) / np.maximum(effects, typical(effects))]


def _bisect(problem: Claimed | Autodiff, jacobian: Array, whole: Comparison) -> int:
    """Follow the worse half of a direction down to one entry, at the step that suited the whole."""
    output = np.argmax(np.where(whole.found.kink, np.inf, np.nan_to_num(whole.excess)))
    steps = whole.found.step[output] * np.array([0.4, 1])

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


def _second_look(problem: Claimed | Autodiff, comparison: Comparison) -> tuple[Array, Array]:
    """How far the claim strays from a smooth curve within the step, and how much it changes within next to nothing.

    That shows its own rounding, and any detail too fine for differences of `f` to see. Neither is a mistake. The
    point x itself is left out, since a claim that is off only there is one.
    """
    direction, found = comparison.along, comparison.found
    columns, weights = ([direction], [1]) if comparison.is_entry else (slice(None), direction)
    line = problem.line(direction, lambda x: problem.jacobian(x)[:, columns] @ weights)
    places = np.array([-1, -0.71, -0.47, -0.19, 1e-12, 0.23, 0.43, 0.79, 1])
    doubted = comparison.verdicts() != PASS
    scatter = np.zeros_like(found.step)
    for step in np.unique(found.step[doubted]):
        claims = np.array([line(place * step) for place in places])
        for output in np.flatnonzero(doubted & (found.step == step)):
            inside = np.isfinite(claims[:, output])
            if inside.sum() > 4:
                at, values = places[inside], claims[inside, output]
                scatter[output] = 5 * abs(np.polyval(np.polyfit(at, values, 3), at) - values).max()
    nudge = 1e-14 * (max(abs(problem.x[direction]), 1) if comparison.is_entry else 1)
    return scatter, np.fmax(np.ptp([line(times * nudge) for times in (-2, -1, 1, 2)], axis=0), 0)
