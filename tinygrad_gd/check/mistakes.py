"""Naming the likely mistake in each input's gradient. A name is given only where it accounts for every error seen."""

import math
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from ..engine.core import Array
from .claims import Backprop, Claim
from .compare import KINK
from .inspection import Inspection
from .ladder import CLEARLY
from .patterns import ENOUGH, Errors, count_wrong, overall_pattern, partial_pattern
from .probes import Probes, ignored_kinks
from .problem import spell

NAMED_PARAMETERS = 3  # more would not fit a line that anyone reads
MAX_AXES = 4  # whose 24 orders can all be tried
NO_GRADIENT = "no gradient was given, though the output depends on it (if it is a constant, name it in `fixed=`)"


class Mistakes:
    """`found` has the mistake of each input that failed."""

    def __init__(self, inspection: Inspection) -> None:
        self.problem, self.jacobian = inspection.problem, inspection.jacobian
        self.found = dict(self.problem.misshapen)
        if inspection.failures:
            self.errors = _errors(inspection)
            self.probes = Probes(self.problem, self.jacobian) if isinstance(self.problem, Backprop) else None
            self.found |= {leaf: self._name(leaf) for leaf in inspection.failures}

    def summary(self) -> str:
        """One sentence for all the inputs."""
        paths, found = self.problem.inputs.paths, dict(sorted(self.found.items()))
        if len(found) == len(paths) and len(set(found.values())) == 1:
            return found[0]
        findings = []
        for mistake in dict.fromkeys(found.values()):
            names = [spell(paths[leaf]) for leaf in found if found[leaf] == mistake]
            subject = "the parameter" if len(names) == 1 else "the parameters"
            findings.append(f"{subject} {_listed(names, ', ')}: {mistake}")
        return f"only {findings[0]}" if len(found) == 1 else _listed(findings, "; ")

    def _name(self, leaf: int) -> str:
        span = self.problem.inputs.spans[leaf]
        errors = self.errors.where((self.errors.entry >= span.start) & (self.errors.entry < span.stop))
        if leaf in self.problem.missing:
            return NO_GRADIENT
        for name in self._accounts(leaf, errors):
            if name:
                return name
        among_wrong = errors.where(errors.wrong)
        return f"{count_wrong(errors)}: {overall_pattern(among_wrong) or 'no simple pattern'}"

    def _accounts(self, leaf: int, errors: Errors) -> Iterator[str]:
        """Each way to explain the errors, or "" if it does not. The surest come first, and the slowest last."""
        probes = self.probes if np.isfinite(errors.claimed).all() and errors.claimed.any() else None
        if probes:
            yield probes.misuse_of_upstream(errors)
        yield from (name for name, jacobian in self._rearrangements(leaf) if errors.fits(jacobian))
        if errors.claimed.size > 1 and errors.wrong.sum() == 1:
            bad = errors.where(errors.wrong)
            place = spell(self.problem.place(bad.output[0], bad.entry[0]))
            yield f"one bad entry, {place}: {partial_pattern(errors) or overall_pattern(bad)}"
        yield overall_pattern(errors)
        if probes:
            yield probes.repair(errors)
            yield probes.skipped_path(leaf, errors)
        yield partial_pattern(errors)
        if probes:
            yield probes.wrong_paths(errors)
        yield ignored_kinks(self.problem, errors)

    def _rearrangements(self, leaf: int) -> Iterator[tuple[str, Array]]:
        """What the claim would be with the same numbers in other places."""
        inputs, jacobian = self.problem.inputs, self.jacobian
        span, shape, rows = inputs.spans[leaf], inputs.shapes[leaf], len(jacobian)

        def with_block(block: Array) -> Array:
            changed = jacobian.copy()
            changed[:, span] = block.reshape(rows, -1)
            return changed

        if rows == self.problem.x.size and self.problem.weights is None:
            yield "the gradient is transposed", jacobian.T
        for other, other_shape in enumerate(inputs.shapes):
            if other != leaf and other_shape == shape and self._differs(other):
                name = (
                    f"the gradient is swapped with that for {spell(inputs.paths[other])} (are they returned in order?)"
                )
                yield name, with_block(jacobian[:, inputs.spans[other]])
        block = jacobian[:, span]
        if 1 < len(shape) <= MAX_AXES and block.shape[1] >= ENOUGH:
            for order in list(permutations(range(len(shape))))[1:]:
                laid_out = block.reshape(rows, *[shape[axis] for axis in order])
                yield "the gradient is transposed", with_block(laid_out.transpose(0, *(1 + np.argsort(order))))
            flipped = block.reshape(rows, *shape)[..., ::-1, ::-1]
            yield "the gradient is flipped along its last two axes, as a convolution's kernel is", with_block(flipped)

    def _differs(self, leaf: int) -> bool:
        span, entry = self.problem.inputs.spans[leaf], self.errors.entry
        return bool(np.any(self.errors.wrong & (entry >= span.start) & (entry < span.stop)))


def _listed(items: list[str], separator: str) -> str:
    named, rest = items[:NAMED_PARAMETERS], items[NAMED_PARAMETERS:]
    if rest:
        named.append(f"and {len(rest)} more")
    return separator.join(named)


def _counts(problem: Claim) -> set[int] | None:
    """A layer sums over some axes of its arrays. A loss may sum over data that we never see."""
    if not isinstance(problem, Backprop) or problem.outputs.size == 1:
        return None
    counts = set()
    for shape in {*problem.inputs.shapes, *problem.outputs.shapes}:
        for length in range(1, MAX_AXES + 1):
            counts |= set(map(math.prod, combinations(shape, length)))
    return counts


def _errors(inspection: Inspection) -> Errors:
    problem, comparisons = inspection.problem, inspection.entries.values()
    table = np.array([(each.found.slope, each.bound, each.verdicts()) for each in comparisons])
    numerical, bound, verdicts = table.transpose(1, 2, 0)
    output, entry = np.meshgrid(range(len(numerical)), list(inspection.entries), indexing="ij")
    is_weighted_loss = problem.weights is not None and problem.outputs.size == 1
    weight = problem.weights[output, 0] if is_weighted_loss else np.ones(output.shape)
    allowed = CLEARLY * bound + np.spacing(0.0)
    errors = Errors(
        inspection.jacobian[output, entry],
        numerical,
        allowed,
        problem.x[entry],
        weight,
        output,
        entry,
        _counts(problem),
    )
    return errors.where(np.isfinite(numerical + bound) & (verdicts != KINK))
