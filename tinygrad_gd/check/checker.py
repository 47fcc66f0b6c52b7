"""The gradient checker: from a function and a point to a report."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..engine.apply import apply
from ..engine.core import Array, Node, history
from ..engine.errors import site
from ..engine.memory import replay
from ..engine.value import node_of
from .compare import FAIL, INCONCLUSIVE, KINK, MAX_ENTRIES, PASS, Comparison, compare
from .mistakes import likely_mistake
from .problem import Autodiff, Claimed, Function, Misshapen, layout_of, random_weights, spell
from .report import Report, Row, Verdict

VERDICTS: dict[int, Verdict] = {PASS: "pass", INCONCLUSIVE: "inconclusive", KINK: "kink", FAIL: "fail"}
SHOWN = 5  # rows in a report
NOISY = 100 * np.finfo(float).eps  # noise over this share of a value is more than the rounding of float64 arithmetic


@np.errstate(all="ignore")
def gradcheck(f: Function, x: Any, grad: Function | None = None, order: Literal[1, 2] = 1) -> Report:
    """Hold a gradient of `f` at `x` against numerical differences: that of our autodiff, or what `grad` returns.

    `x` is a number, an array, or a dict, list or tuple of them; a dict reaches `f` and `grad` by keyword. With `grad`,
    both are black boxes that see plain float64 arrays. `order=2` checks our second derivatives as well.

    >>> gradcheck(np.sin, 1.0, grad=lambda x: -np.cos(x)).reason
    'a flipped sign'
    """
    functions = [f] if grad is None else [f, grad]
    if not all(map(callable, functions)):
        raise TypeError("`f` and `grad` must be functions of x, as in `gradcheck(lambda x: x**2, 3.0, lambda x: 2*x)`")
    if order not in (1, 2):
        raise ValueError(f"`order` must be 1 or 2, got {order!r}")
    if order == 2 and grad is not None:
        raise ValueError("`order=2` needs autodiff: check a hand-written Hessian with `gradcheck(grad, x, hessian)`")
    inputs = layout_of(x)
    if not inputs.size:
        raise ValueError("x holds no numbers, so there is nothing to check")
    if not np.isfinite(inputs.vector(inputs.arrays)).all():
        return Report("inconclusive", "outside the domain: x holds NaN or infinity")
    try:
        problem = Autodiff(f, inputs) if grad is None else Claimed(f, inputs, grad)
    except (ArithmeticError, ValueError) as error:
        return Report("inconclusive", f"outside the domain, or a bug in the function: at x it raised {error!r}")
    report = _check_to(order, problem)
    if report.verdict == "fail" and isinstance(problem, Autodiff):
        return replace(report, notes=(*_faulty_primitives(problem, order), *report.notes))
    return report


def assert_gradients(f: Function, x: Any, grad: Function | None = None, order: Literal[1, 2] = 1) -> None:
    """Raise an `AssertionError` that holds the report, unless `gradcheck` passes."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = gradcheck(f, x, grad, order)
    if not report:
        raise AssertionError(str(report))


def _check_to(order: int, problem: Claimed | Autodiff) -> Report:
    report = _check(problem)
    if order == 2 and report and isinstance(problem, Autodiff):
        report = _check(problem.derivative())
        return replace(report, notes=("The first derivatives pass; this is about the second.", *report.notes))
    return report


def _check(problem: Claimed | Autodiff) -> Report:
    if not np.isfinite(problem.centre).all():
        return Report("inconclusive", "outside the domain: the function is NaN or infinite at x")
    problem.blend_outputs()
    if drift := problem.drift():
        return _not_deterministic(drift)
    try:
        jacobian = problem.jacobian(problem.x.copy())
    except Misshapen as error:
        return Report("fail", str(error))
    comparisons = compare(problem, jacobian)
    if drift := problem.drift():  # again, for a function that changes only now and then
        return _not_deterministic(drift)
    return _report(problem, jacobian, comparisons)


def _not_deterministic(drift: float) -> Report:
    reason = f"the function is not deterministic: two calls at x differ by {drift:.2g}. Fix its random seed"
    return Report("inconclusive", reason)


def _report(problem: Claimed | Autodiff, jacobian: Array, comparisons: list[Comparison]) -> Report:
    entries = [each for each in comparisons if each.is_entry]
    ranking = _worst_first(comparisons, SHOWN)
    rows = tuple(_row(problem, each, output) for each, output in ranking)
    verdict = rows[0].verdict
    worst, output = ranking[0]
    if verdict == "pass":
        reason = "the gradient agrees with numerical differences"
    elif verdict == "kink":
        reason = _describe_kink(rows[0], worst.found.left[output], worst.found.right[output])
    elif verdict == "inconclusive":
        reason = _why_inconclusive(rows[0], worst, output, problem.centre[output])
    elif worst.is_entry:
        reason = likely_mistake(problem, jacobian, entries)
    else:
        reason = "many small errors add up, though no entry that was checked is clearly wrong"
    if not worst.is_entry:  # a direction has no place to name
        [(worst, output)] = _worst_first(entries, 1)
    return Report(verdict, reason, problem.place(output, worst.along), rows, _notes(problem, len(entries), verdict))


def _worst_first(comparisons: list[Comparison], count: int) -> list[tuple[Comparison, int]]:
    """So many pairs of a comparison and an output: by verdict, then entries before directions, then by excess."""
    verdicts = np.array([each.verdicts() for each in comparisons])
    outputs = verdicts.shape[1]
    is_direction = np.repeat([not each.is_entry for each in comparisons], outputs)
    excess = np.array([each.excess for each in comparisons])
    ranking = np.lexsort([-excess.ravel(), is_direction, -verdicts.ravel()])
    return [(comparisons[place // outputs], place % outputs) for place in ranking[:count]]


def _row(problem: Claimed | Autodiff, comparison: Comparison, output: int) -> Row:
    return Row(
        entry=spell(problem.place(output, comparison.along)) if comparison.is_entry else "a random direction",
        claimed=float(comparison.claimed[output]),
        numerical=float(comparison.found.slope[output]),
        bound=float(comparison.bound[output]),
        verdict=VERDICTS[comparison.verdicts()[output]],
    )


def _notes(problem: Claimed | Autodiff, entries: int, verdict: Verdict) -> tuple[str, ...]:
    """What was checked, given how many entries of x were."""
    checked, total = entries * problem.centre.size, problem.outputs.size * problem.x.size
    notes = [f"Checked {checked:,} of {total:,} entries one by one."]
    if problem.x.size > MAX_ENTRIES:
        if verdict == "fail":
            notes.append("The entries were sampled, so more may be wrong.")
        else:
            notes.append("The rest were sampled, along seeded random directions through all of them.")
    if problem.weights is not None:
        notes.append(f"The {problem.outputs.size:,} outputs were sampled, as two seeded random sums.")
    return tuple(notes)


def _describe_kink(row: Row, left: float, right: float) -> str:
    slopes = f"{left:.6g} on the left and {right:.6g} on the right"
    if np.isinf([left, right]).any():
        slopes += " (a jump or a cusp)"
    between = min(left, right) - row.bound <= row.claimed <= max(left, right) + row.bound
    lies = "lies" if between else "does NOT lie"
    return f"at {row.entry} the slope is {slopes}, and the gradient, {row.claimed:.6g}, {lies} between them"


def _why_inconclusive(row: Row, worst: Comparison, output: int, height: float) -> str:
    if not np.isfinite(row.numerical + row.bound):
        return f"at {row.entry} the slope is infinite, or every step leads outside the domain"
    noise = worst.found.noise[output]
    if noise > NOISY * abs(height) + np.spacing(0.0):
        why = f"the function is too noisy (by about {noise:.2g}; if it uses float32, try float64)"
    else:
        why = f"the slope is lost in rounding, beside a function value of {height:.6g} (try another point)"
    if worst.excess[output] <= 1:
        return f"{why}: at {row.entry} the gradient agrees, but only to within {row.bound:.2g}"
    return f"{why}: at {row.entry} the difference proves nothing"


def _faulty_primitives(problem: Autodiff, order: int) -> list[str]:
    """Check the rules of each custom operation alone, at the inputs that it had in the expression."""
    output, _ = problem.trace(problem.inputs.split(problem.x))
    faults: dict[Any, str] = {}
    last = node_of(output)
    for node, (args, _) in replay(history(last) if last else ()).items():
        for position, parent in enumerate(node.parents):
            if node.op.traits.custom and parent and (node.op, position) not in faults:
                report = _check_to(order, Autodiff(_alone(node, args, position), layout_of(args[position])))
                if report.verdict == "fail":
                    faults[node.op, position] = (
                        f"At fault: the rule for input {position} of the primitive `{node.op.name}`, "
                        f"used at {site(node)} ({report.reason})."
                    )
    return list(faults.values())


def _alone(node: Node, args: tuple[Array, ...], position: int) -> Function:
    weights = random_weights(node.shape)  # they also expose a rule that forgets to multiply by `g`
    return lambda x: np.sum(weights * apply(node.op, (*args[:position], x, *args[position + 1 :]), node.params))
