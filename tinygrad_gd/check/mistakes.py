"""Naming the likely mistake, from the pattern in a gradient's errors."""

from collections.abc import Iterator

import numpy as np

from ..engine.core import Array
from .compare import FAIL, KINK, Comparison
from .ladder import CLEARLY
from .problem import BlackBox, spell

NAMED_PARAMETERS = 3  # more would not fit a line that anyone reads


def likely_mistake(problem: BlackBox, jacobian: Array, comparisons: list[Comparison]) -> str:
    """`comparisons` are along single entries, and at least one has failed."""
    columns = [each.along for each in comparisons]
    table = np.array([(each.found.slope, each.bound, each.verdicts()) for each in comparisons])
    numerical, bound, verdicts = table.transpose(1, 2, 0)
    claimed, wrong = jacobian[:, columns], verdicts == FAIL
    known = np.isfinite(numerical + bound) & (verdicts != KINK)
    x = np.broadcast_to(problem.x[columns], wrong.shape)
    leaf = np.broadcast_to([problem.inputs.locate(column)[0] for column in columns], wrong.shape)

    def pattern(where: Array) -> str:
        return _pattern(claimed[where], numerical[where], CLEARLY * bound[where], x[where])

    def finding(number: int) -> str:
        own, path = known & (leaf == number), problem.inputs.paths[number]
        found = pattern(own)
        if not found:
            among_wrong = pattern(own & wrong) or "no simple pattern"
            found = f"{(own & wrong).sum()} of {own.sum()} entries are wrong: {among_wrong}"
        return f"the parameter {spell(path)}: {found}" if path else found

    if problem.x.size == wrong.sum() == 1:
        return pattern(wrong)
    if wrong.sum() == 1:
        output, column = np.argwhere(wrong)[0]
        return f"one bad entry, {spell(problem.place(output, columns[column]))}: {pattern(wrong)}"
    for swapped in _transposes(problem, jacobian):
        fits = abs(swapped[:, columns] - numerical) <= CLEARLY * bound
        if fits[known].all():
            return "the gradient is transposed"
    if found := pattern(known):
        return found
    findings = [finding(number) for number in np.unique(leaf[wrong])]
    return _join(findings, len(problem.inputs.paths))


def _join(findings: list[str], parameters: int) -> str:
    """One sentence from a finding for each wrong parameter, out of so many in all."""
    if len(findings) == 1 and parameters > 1:
        return f"only {findings[0]}"
    named, rest = findings[:NAMED_PARAMETERS], findings[NAMED_PARAMETERS:]
    if rest:
        named.append(f"and {len(rest)} more parameters")
    return "; ".join(named)


def _transposes(problem: BlackBox, jacobian: Array) -> Iterator[Array]:
    """What the claim would be with one matrix among the parameters, or the whole Jacobian, read the other way."""
    outputs = len(jacobian)
    if outputs == problem.x.size:
        yield jacobian.T
    for part, shape in zip(problem.inputs.spans, problem.inputs.shapes, strict=True):
        if len(shape) == 2:
            swapped = jacobian.copy()
            swapped[:, part] = jacobian[:, part].reshape(outputs, *shape[::-1]).mT.reshape(outputs, -1)
            yield swapped


def _pattern(claimed: Array, numerical: Array, allowed: Array, x: Array) -> str:
    """The simplest account of all these errors, if there is one."""

    def multiple_of(shape: Array, errors: Array) -> float:
        """The `c` for which `errors = c * shape`, or 0 if there is none."""
        surest = np.argmax(abs(shape) / allowed)
        c = errors[surest] / shape[surest]
        slack = allowed + allowed[surest] * abs(shape / shape[surest])  # `c` has an error of its own
        return float(c) if np.all(abs(errors - c * shape) <= slack) else 0.0

    if not np.isfinite(claimed).all():
        return "the gradient is NaN or infinite where the function has a finite slope"
    if not claimed.any():
        return "all zeros: never filled in, or cut off from the loss?"
    if np.all(abs(claimed + numerical) <= allowed):
        return "a flipped sign"
    if inverse := multiple_of(claimed, numerical):  # this way round, the bounds apply as they are
        if x.size == 1:  # one number cannot tell a factor from an offset
            return f"{_factor(1 / inverse)}, or an offset of {(claimed - numerical)[0]:.6g}"
        return _factor(1 / inverse)
    if offset := multiple_of(np.ones_like(x), claimed - numerical):
        return f"a constant offset of {offset:.6g}"
    if rate := multiple_of(x, claimed - numerical):
        kind = "a missing" if rate < 0 else "an extra"
        return f"{kind} term of {abs(rate):.6g} times the parameter: is a penalty (weight decay) on one side only?"
    return ""


def _factor(factor: float) -> str:
    sign = "a flipped sign and " if factor < 0 else ""
    return f"{sign}a constant factor of {abs(factor):.7g}{_hint(abs(factor))}"


WHOLE_SHARE = 1e-4  # a factor is a count if it is within this share of a whole number
WHOLE_DISTANCE = 0.05  # and within this distance, or every large factor would be one
MAX_COUNT = 1e9  # nobody checks a mean over more rows, and a large enough float is always whole


def _hint(factor: float) -> str:
    """What usually lies behind a factor of N or 1/N."""
    size = max(factor, 1 / factor)
    count = round(min(size, MAX_COUNT))
    is_whole = abs(size - count) < min(WHOLE_SHARE * count, WHOLE_DISTANCE)
    if count == 1 or not is_whole:
        return ""
    if count == 2:
        return " (a dropped 2, as from a square?)" if factor < 1 else " (an extra 2, or a dropped 1/2?)"
    return f" (1/{count}: a mean in place of a sum?)" if factor < 1 else " (a sum in place of a mean?)"
