"""Which lines to measure: every entry of a small x; of a large one, a sample and random directions through the rest."""

import numpy as np

from ..engine.core import Array
from .claims import Claim
from .compare import FAIL, KINK, PASS, TIGHT, Comparison, second_look, seek_evidence
from .ladder import PRECISE, RATIO, estimate, extrapolate, glance, numerical_diff
from .problem import random_weights

MAX_ENTRIES = 500  # up to here every entry is checked, in 3,000 calls if all are plainly right
SAMPLED_ENTRIES = 12  # enough to show a pattern in the errors


class Inspection:
    """The comparisons for each input, or leaf of x. A failure or a kink in one leaves the others to be judged."""

    def __init__(self, problem: Claim, jacobian: Array) -> None:
        self.problem, self.jacobian = problem, jacobian
        self.finite = np.nan_to_num(jacobian, posinf=0, neginf=0)  # one infinite claim must not spoil the others
        self.largest = abs(self.finite).max(axis=1)
        spans = enumerate(problem.inputs.spans)
        self.spans = {leaf: span for leaf, span in spans if span.stop > span.start and leaf not in problem.misshapen}
        self.largest_in = {leaf: abs(self.finite[:, span]).max(axis=1) for leaf, span in self.spans.items()}
        self.entries: dict[int, Comparison] = {}
        self.directions: list[tuple[Comparison, set[int]]] = []  # each with the inputs that it goes through
        self.failures: dict[int, Comparison] = {}  # the first of each input
        self.late_ladders = dict.fromkeys(self.spans, 0)
        self.idle: list[int] = []

        if problem.x.size <= MAX_ENTRIES:
            self._judge_entries([entry for span in self.spans.values() for entry in range(span.start, span.stop)])
        elif self.spans:
            self._judge_entries(self._sample())
            for seed, scale in enumerate(scales(problem.x, self.finite)):
                self._sweep(scale * random_weights(problem.x.size, seed))
            for leaf in self.failures:
                self._judge_entries(self._picks(leaf, SAMPLED_ENTRIES))

    def leaf_of(self, entry: int) -> int:
        return self.problem.inputs.locate(entry)[0]

    def _judge_entries(self, entries: list[int]) -> None:
        for entry in entries:
            if entry not in self.entries:
                self.entries[entry] = self._judge_entry(entry)
        idle, self.idle = self.idle, []
        if idle and not self._are_level(idle):
            self.entries |= {entry: self._in_full(entry) for entry in idle}

    def _judge_entry(self, entry: int) -> Comparison:
        """A glance settles most entries. No chance makes three steps and both sides agree with a claim to 7 digits."""
        problem, leaf, claimed = self.problem, self.leaf_of(entry), self.jacobian[:, entry]
        failure = self.failures.get(leaf)
        found = glance(problem.line(entry), problem.centre, problem.x[entry], failure.found.noise if failure else 0.0)
        quick = Comparison(entry, max(abs(problem.x[entry]), 1), claimed, found, self.largest)
        quick.rounding = problem.precision * self.largest_in[leaf]
        if failure:
            return self._after(failure, quick)

        agrees = found.bound + abs(found.slope - claimed) <= PRECISE * abs(claimed) + quick.rounding
        unmoved = ~found.moves & (claimed == 0)  # an output that this entry plays no part in is excused
        if unmoved.all():  # though if none moves, the steps may just be too narrow
            if found.bound.max() >= PRECISE * min(self.largest_in[leaf].max(), 1):
                return self._in_full(entry)
            self.idle.append(entry)
        if np.all((unmoved | agrees) & (quick.verdicts() == PASS)):
            return quick
        return quick if self._fails_too(quick) else self._in_full(entry)

    def _fails_too(self, quick: Comparison) -> bool:
        """Once a ladder has settled the verdict, a glance that is good to 7 digits can fail another input."""
        if not self.failures or not np.all(quick.found.bound <= PRECISE * abs(quick.found.slope)):
            return False
        leaf = self.leaf_of(quick.along)
        self._weigh(quick, self.largest_in[leaf])
        if FAIL in quick.verdicts():
            self.failures[leaf] = quick
        return leaf in self.failures

    def _after(self, failure: Comparison, quick: Comparison) -> Comparison:
        """Once an input has failed, its other entries serve only to show the pattern, so a glance will mostly do."""
        leaf, found = self.leaf_of(quick.along), quick.found
        scale = np.fmax.reduce([abs(found.slope), abs(failure.found.slope), self.largest_in[leaf]])
        if not np.all(found.bound <= TIGHT * scale.max()) and self.late_ladders[leaf] < SAMPLED_ENTRIES:
            self.late_ladders[leaf] += 1
            return self._in_full(quick.along)
        return quick

    def _in_full(self, entry: int) -> Comparison:
        problem, leaf, origin = self.problem, self.leaf_of(entry), self.problem.x[entry]
        found = estimate(problem.line(entry), problem.centre, origin)
        comparison = Comparison(entry, max(abs(origin), 1), self.jacobian[:, entry], found, self.largest)
        if leaf not in self.failures:  # one failure settles an input, and second looks are slow
            self._weigh(comparison, self.largest_in[leaf])
        if FAIL in comparison.verdicts():
            self.failures.setdefault(leaf, comparison)
        return comparison

    def _weigh(self, comparison: Comparison, largest_beside: Array) -> None:
        seek_evidence(self.problem, comparison)
        if not np.isin(comparison.verdicts(), [PASS, KINK]).all():
            second_look(self.problem, comparison, largest_beside)

    def _are_level(self, entries: list[int]) -> bool:
        """One ladder for all the entries that seem to have no effect, as those that a ReLU or a pooling drops."""
        direction = np.zeros_like(self.problem.x)
        direction[entries] = np.maximum(abs(self.problem.x[entries]), 1) * random_weights(len(entries))
        found = estimate(self.problem.line(direction), self.problem.centre, 1.0)
        return bool(np.all(~found.kink & (abs(found.slope) <= found.bound)))

    def _sample(self) -> list[int]:
        """From each input some entries at random, and that with the largest claim; and claims that are not finite."""
        leaves = np.random.default_rng(0).permutation(list(self.spans))[:MAX_ENTRIES]
        each = -(-SAMPLED_ENTRIES // len(leaves))
        picks = [entry for leaf in leaves.tolist() for entry in self._picks(leaf, each)]
        for odd in (np.isnan(self.jacobian), np.isinf(self.jacobian)):
            picks += np.flatnonzero(odd.any(axis=0))[:SAMPLED_ENTRIES].tolist()
        return picks

    def _picks(self, leaf: int, count: int) -> list[int]:
        span = self.spans[leaf]
        size = span.stop - span.start
        at_random = np.random.default_rng([leaf, count]).choice(size, min(count, size), replace=False)
        largest = abs(self.finite[:, span]).max(axis=0).argmax()
        return [span.start + int(entry) for entry in (largest, *at_random)]

    def _sweep(self, direction: Array) -> None:
        """Measure along `direction`. If an input shows a failure or a kink, go on without it: it may hide another."""
        through = np.isfinite(self.jacobian).all(axis=0)
        for leaf in (*self.failures, *self.problem.misshapen):
            through[self.problem.inputs.spans[leaf]] = False
        at_zero = (self.problem.x == 0) | ~self.jacobian.any(axis=0)
        while True:
            through[list(self.entries)] = False  # a kink or a steep slope in one of them would hide the rest
            if not through.any():
                return
            whole = self._judge_direction(direction * through)
            culprit = self._culprit(whole)
            if culprit is None:
                self.directions.append((whole, {leaf for leaf, span in self.spans.items() if through[span].any()}))
                return
            span = self.spans[self.leaf_of(culprit)]
            if at_zero[culprit] and self.leaf_of(culprit) not in self.failures:
                through[span] &= ~at_zero[span]  # where the kinks of `abs` and ReLU are, so the rest may be smooth
            else:
                through[span] = False

    def _judge_direction(self, direction: Array) -> Comparison:
        found = estimate(self.problem.line(direction), self.problem.centre, 1.0)
        terms = self.finite * direction
        whole = Comparison(direction, 1, self.finite @ direction, found, abs(terms).max(axis=1))
        self._weigh(whole, np.linalg.norm(terms, axis=1))
        return whole

    def _culprit(self, whole: Comparison) -> int | None:
        """An entry that fails or has a kink, if a direction leads to one."""
        found = whole.found
        suspect = abs(whole.claimed - found.slope) > found.bound  # stricter than a verdict: one entry is a small part
        if not np.any(found.kink | suspect):
            return None
        entry = self._bisect(whole)
        self._judge_entries([entry])
        return entry if self.entries[entry].verdicts().max() >= KINK else None

    def _bisect(self, whole: Comparison) -> int:
        """Follow the worse half of a direction down to one entry, at the step that suited the whole."""
        output = np.argmax(np.where(whole.found.kink, np.inf, np.nan_to_num(whole.excess)))
        steps = whole.found.step[output] * np.array([1 / RATIO, 1])

        def error(part: Array) -> Array:
            direction = np.zeros_like(whole.along)
            direction[part] = whole.along[part]
            line = self.problem.line(direction)
            if whole.found.kink[output]:
                gaps = np.array([(line(step) + line(-step) - 2 * self.problem.centre)[output] for step in steps])
                return abs(extrapolate(gaps / steps, steps, 1)[0])
            slopes = np.array([numerical_diff(line, 0.0, step)[output] for step in steps])
            return abs(extrapolate(slopes, steps, 2)[0] - self.finite[output] @ direction)

        suspects = np.flatnonzero(whole.along)
        while suspects.size > 1:
            suspects = max(np.array_split(suspects, 2), key=error)
        return int(suspects[0])


def scales(x: Array, jacobian: Array) -> list[Array]:
    """How far to move each entry. What one choice hides (a small entry, a small slope) another shows."""

    def typical(sizes: Array) -> float:
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0

    even = np.maximum(abs(x), typical(abs(x)))
    relative = np.where(x == 0, even, abs(x))
    effects = abs(jacobian).max(axis=0) * even
    equal_effect = even * typical(effects) / np.maximum(effects, typical(effects))
    return [even, relative, equal_effect]
