"""Naming the likely mistake, from the pattern in a gradient's errors."""

import numpy as np

from ..engine.core import Array
from .compare import FAIL, KINK, Comparison
from .ladder import CLEARLY
from .problem import BlackBox, spell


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

    if wrong.sum() == 1:
        output, column = np.argwhere(wrong)[0]
        one = f"one bad entry, {spell(problem.place(output, columns[column]))}: " if problem.x.size > 1 else ""
        return one + pattern(wrong)
    for swapped in _transposes(problem, jacobian):
        if np.all((abs(swapped[:, columns] - numerical) <= CLEARLY * bound)[known]):
            return "the gradient is transposed"
    if found := pattern(known):
        return found
    findings = []
    for number in np.unique(leaf[wrong]):
        own, path = known & (leaf == number), problem.inputs.paths[number]
        some = f"{(own & wrong).sum()} of {own.sum()} entries are wrong"
        found = pattern(own) or f"{some}: {pattern(own & wrong) or 'no simple pattern'}"
        findings.append(f"the parameter {spell(path)}: {found}" if path else found)
    only = "only " if len(findings) == 1 < len(problem.inputs.paths) else ""
    return only + "; ".join(findings[:3]) + (f"; and {len(findings) - 3} more parameters" if findings[3:] else "")


def _transposes(problem: BlackBox, jacobian: Array) -> list[Array]:
    """What the claim would be with one matrix among the parameters, or the whole Jacobian, read the other way."""
    found = [jacobian.T] if len(jacobian) == problem.x.size else []
    for part, shape in zip(problem.inputs.spans, problem.inputs.shapes, strict=True):
        if len(shape) == 2 and 0 not in shape and len(found) < 20:
            found.append(jacobian.copy())
            found[-1][:, part] = jacobian[:, part].reshape(-1, *shape[::-1]).mT.reshape(len(jacobian), -1)
    return found


def _pattern(claimed: Array, numerical: Array, allowed: Array, x: Array) -> str:
    """The simplest account of all these errors, if there is one."""

    def multiple_of(shape: Array, errors: Array) -> float:
        """The `c` for which `errors = c * shape`, or 0 if there is none."""
        surest = np.argmax(abs(shape) / allowed)
        c = errors[surest] / shape[surest]
        slack = allowed + allowed[surest] * abs(shape / shape[surest])
        return float(c) if np.all(abs(errors - c * shape) <= slack) else 0.0

    if not np.isfinite(claimed).all():
        return "the gradient is NaN or infinite where the function has a finite slope"
    if not claimed.any():
        return "all zeros: never filled in, or cut off from the loss?"
    if np.all(abs(claimed + numerical) <= allowed):
        return "a flipped sign"
    if inverse := multiple_of(claimed, numerical):  # this way round, the bounds apply as they are
        return _factor(1 / inverse) + (f", or an offset of {(claimed - numerical)[0]:.6g}" if x.size == 1 else "")
    if offset := multiple_of(np.ones_like(x), claimed - numerical):
        return f"a constant offset of {offset:.6g}"
    if rate := multiple_of(x, claimed - numerical):
        kind = "a missing" if rate < 0 else "an extra"
        return f"{kind} term of {abs(rate):.6g} times the parameter: is a penalty (weight decay) on one side only?"
    return ""


def _factor(factor: float) -> str:
    size = max(abs(factor), 1 / abs(factor))
    count, small, hint = round(min(size, 1e9)), abs(factor) < 1, ""
    if count > 1 and abs(size - count) < min(1e-4 * count, 0.05):
        hint = f" (1/{count}: a mean in place of a sum?)" if small else " (a sum in place of a mean?)"
        if count == 2:
            hint = " (a dropped 2, as from a square?)" if small else " (an extra 2, or a dropped 1/2?)"
    return f"{'a flipped sign and ' * (factor < 0)}a constant factor of {abs(factor):.7g}{hint}"
