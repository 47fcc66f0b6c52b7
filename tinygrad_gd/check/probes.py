"""Mistakes that show when a backward pass is run again, on upstream gradients and caches chosen to expose them."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import combinations, permutations

import numpy as np

from ..engine.core import Array
from .claims import Backprop, Claim, Tamper
from .ladder import USUAL_STEP, Line, numerical_diff
from .patterns import Errors
from .problem import spell

SAME = 1e-4  # two results agree if they are within this share of their size: a mistake is far grosser
PROBED_ENTRIES = 3  # wrong entries whose paths are traced, which must tell the same story
PROBED_OUTPUTS = 12  # of those that one entry moves; each takes a backward pass
MAX_EXCHANGED = 8  # inputs, of which every pair takes a backward pass
KINKS_SOUGHT = 6  # wrong entries along which to look for a kink, since many lines cross none
HALVINGS = 16  # leave a stretch so short that a smooth slope hardly changes within it
FINE_STEP = 1e-7  # times the size of x: far shorter than that stretch
LEFT_REACH = 0.9  # of the reach to the right, so that no halving lands on x itself, which may well be on a kink
STEADY = 0.01  # a change under this share of a jump is no jump


class Probes:
    def __init__(self, problem: Backprop, jacobian: Array) -> None:
        self.problem, self.jacobian, self.upstream = problem, jacobian, problem.weights[0]

    def pull(self, upstream: Array, tamper: Tamper | None = None) -> Array:
        try:
            return self.problem.pull(self.problem.x, upstream, tamper)
        except Exception:  # it was not written for what we gave it, and that says nothing of its mistake
            return np.full(self.problem.x.size, np.nan)

    def misuse_of_upstream(self, errors: Errors) -> str:
        """By the chain rule, a backward pass is linear in the upstream gradient."""
        if not self.problem.takes_upstream:
            return ""
        first, second = self.jacobian[:, errors.entry]
        if np.array_equal(first, second):
            return "the upstream gradient is ignored: by the chain rule, the local slope must be multiplied by it"
        at_zero, at_sum = self._linearity[:, errors.entry]
        tolerance = SAME * abs(self.jacobian[:, errors.entry]).max()
        if np.any(abs(at_sum + at_zero - first - second) > tolerance):
            return "not linear in the upstream gradient: is a mask or a slope computed from it, in place of the cache?"
        if np.any(abs(at_zero) > tolerance):
            return "the upstream gradient is left out of a term: the gradient is not 0 when that is"
        return ""

    @cached_property
    def _linearity(self) -> Array:
        return np.array([self.pull(0 * self.upstream), self.pull(self.problem.weights.sum(axis=0))])

    def repair(self, errors: Errors) -> str:
        """The mistake whose undoing makes the gradient right."""
        first = errors.where(errors.output == 0)
        fitting = (name for name, gradient in self._repaired if first.wrong.any() and first.fits(gradient[None]))
        return next(fitting, "")

    @cached_property
    def _repaired(self) -> list[tuple[str, Array]]:
        repaired = [(name, self.pull(upstream)) for name, upstream in self._other_upstreams()]
        return repaired + [(name, self.pull(self.upstream, tamper)) for name, tamper in self._other_caches()]

    def _other_upstreams(self) -> Iterator[tuple[str, Array]]:
        outputs, upstream = self.problem.outputs, self.upstream
        if outputs.size == 1:
            return
        out, parts = outputs.vector(outputs.arrays), outputs.split(upstream)
        yield "a missing mask: the upstream gradient must be 0 where the output was set to 0", upstream * (out != 0)
        yield "the slope of the final tanh, 1 - out², is missing", upstream * (1 - out**2)
        yield "the slope of the final sigmoid, out * (1 - out), is missing", upstream * out * (1 - out)
        for one, other in combinations(range(len(parts)), 2):
            if parts[one].shape == parts[other].shape:
                swapped = list(parts)
                swapped[one], swapped[other] = parts[other], parts[one]
                yield f"the upstream gradients of outputs {one} and {other} are swapped", outputs.vector(swapped)

    def _other_caches(self) -> Iterator[tuple[str, Tamper]]:
        inputs, outputs = self.problem.inputs, self.problem.outputs
        for leaf, shape in enumerate(inputs.shapes):
            if len(shape) == 2 and shape[0] == shape[1]:
                yield f"a missing (or extra) transpose of {spell(inputs.paths[leaf])}", partial(_transpose, leaf)
        for one, other in combinations(range(len(inputs.shapes)), 2):
            if inputs.shapes[one] == inputs.shapes[other] and len(inputs.shapes) <= MAX_EXCHANGED:
                names = f"{spell(inputs.paths[one])} and {spell(inputs.paths[other])}"
                yield f"one of {names} is used in place of the other", partial(_exchange, one, other)
        if inputs.shapes[0] == outputs.shapes[0]:
            yield "the input is used where the formula needs the output", _output_for_input
            yield "the output is used where the formula needs the input", _input_for_output

    def skipped_path(self, leaf: int, errors: Errors) -> str:
        """Where an input is added to the output, as in a residual block, it gets the upstream gradient as it is."""
        inputs, outputs = self.problem.inputs, self.problem.outputs
        if inputs.shapes[leaf] != outputs.shapes[0] or outputs.size == 1:
            return ""
        mended = self.jacobian.copy()
        mended[:, inputs.spans[leaf]] += self.problem.weights[:, outputs.spans[0]]
        if not errors.fits(mended):
            return ""
        return "the path straight to the output (a skip connection) is lost: `=` in place of `+=`?"

    def wrong_paths(self, errors: Errors) -> str:
        """Compare, for some wrong entries, the outputs that they move with those that their gradient listens to."""
        if self.problem.outputs.size == 1:
            return ""
        first, *others = _spread(errors.entry[errors.wrong], PROBED_ENTRIES)
        story = self._story(first)
        if story and any(self._story(entry) != story for entry in others):
            return ""
        return story

    def _story(self, entry: int) -> str:
        slopes = self._slopes(entry)
        moved = abs(slopes) > SAME * abs(slopes).max()
        if moved.sum() < 2:
            return ""
        stray = self.pull(self.upstream * ~moved)[entry]
        if not abs(stray) <= SAME * abs(slopes).max() * np.sqrt(moved.size):
            return self._wrong_axis(entry, moved)
        return self._lost_paths(entry, slopes, np.flatnonzero(moved))

    def _slopes(self, entry: int) -> Array:
        """Those of every output. They are rough, and serve only to name a mistake that is already proved."""
        step = USUAL_STEP * max(abs(self.problem.x[entry]), 1)
        line = self.problem.unweighted().line(entry)
        return (line(step) - line(-step)) / (2 * step)

    def _lost_paths(self, entry: int, slopes: Array, moved: Array) -> str:
        """Whether some outputs get their full share into the gradient, and the others none."""
        inputs, outputs = self.problem.inputs, self.problem.outputs
        leaf, index = inputs.locate(entry)
        probed = _spread(moved, PROBED_OUTPUTS)
        same_place = [output for output in moved if outputs.locate(output)[1] == index]
        shares = {output: self.pull(np.eye(1, outputs.size, output)[0])[entry] for output in (*probed, *same_place)}
        kept = [output for output, share in shares.items() if share != 0]
        if len(kept) == len(shares):
            return ""
        if inputs.shapes[leaf] == outputs.shapes[0] and kept == same_place:
            return "only each entry's effect on its own output is counted, but it moves others too: add up their shares"
        if all(abs(shares[output] - slopes[output]) <= SAME * abs(slopes).max() for output in kept):
            return "it moves several outputs, and only some of their contributions arrive: `=` in place of `+=`?"
        return ""

    def _wrong_axis(self, entry: int, moved: Array) -> str:
        """Whether the entry moves the outputs along one axis, and its gradient gathers those along another."""
        outputs, (_, index) = self.problem.outputs, self.problem.inputs.locate(entry)
        places = np.indices(outputs.shapes[0]).reshape(-1, outputs.arrays[0].size)
        if len(outputs.arrays) > 1:
            return ""
        slabs = [places[axis] == position for axis in range(len(places)) for position in set(index)]
        axes = np.repeat(range(len(places)), len(set(index)))
        holds_moved = [not np.any(moved & ~slab) for slab in slabs]
        holds_claim = [self.pull(self.upstream * ~slab)[entry] == 0 for slab in slabs]
        for one, other in permutations(range(len(slabs)), 2):
            holds = (holds_moved[one], holds_claim[one], holds_moved[other], holds_claim[other])
            if axes[one] != axes[other] and holds == (True, False, False, True):
                return "a sum over the wrong axis: the gradient gathers other outputs than those that the entry moves"
        return ""


def _spread(numbers: Array, count: int) -> list[int]:
    """Up to so many of them, evenly from the least to the greatest."""
    numbers = np.unique(numbers)
    return list(map(int, np.unique(numbers[np.linspace(0, numbers.size - 1, count).astype(int)])))


def ignored_kinks(problem: Claim, errors: Errors) -> str:
    """A mask deep in a network shows in no pattern. But where a ReLU switches the slope jumps, as the claim must."""
    is_precise = np.median(errors.allowed) < SAME * np.median(abs(errors.numerical))
    if not is_precise or not problem.is_a_function():
        return ""
    is_ignored = False
    for entry in _spread(errors.entry[errors.wrong], KINKS_SOUGHT):
        if kink := _find_kink(problem.line(entry), max(abs(problem.x[entry]), 1)):
            before, after, jump = kink
            claims = [problem.line(entry, partial(_claimed, problem, entry))(place)[0] for place in (before, after)]
            if not abs(claims[1] - claims[0]) < STEADY * jump:
                return ""
            is_ignored = True
    if not is_ignored:
        return ""
    return "a missing mask: where the function has a kink, as when a ReLU switches, the gradient does not change"


def _claimed(problem: Claim, entry: int, x: Array) -> Array:
    return problem.jacobian(x)[:, entry]


def _find_kink(line: Line, size: float) -> tuple[float, float, float] | None:
    """Two close distances between which the slope jumps, and by how much. Bisection follows the larger change."""

    @cache
    def slope(distance: float) -> float:
        return float(numerical_diff(line, distance, FINE_STEP * size)[0])

    def change(ends: tuple[float, float]) -> float:
        return abs(slope(ends[1]) - slope(ends[0]))

    ends, changes = (-LEFT_REACH * size, size), []
    for _ in range(HALVINGS):
        middle = sum(ends) / 2
        ends = max((ends[0], middle), (middle, ends[1]), key=change)
        changes.append(change(ends))
        if not changes[-1] > SAME * max(abs(slope(ends[0])), abs(slope(ends[1]))):
            return None
    stays = abs(changes[-1] - changes[-2]) < STEADY * changes[-1]  # on a smooth slope it would halve
    return (*ends, changes[-1]) if stays else None


def _transpose(leaf: int, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    inputs[leaf][...] = inputs[leaf].T


def _exchange(one: int, other: int, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    inputs[one][...], inputs[other][...] = inputs[other].copy(), inputs[one].copy()


def _output_for_input(inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    inputs[0][...] = outputs[0]


def _input_for_output(inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    outputs[0][...] = inputs[0]
