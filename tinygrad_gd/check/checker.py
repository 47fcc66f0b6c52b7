"""The gradient checker: from a function and a point to a report."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.apply import apply
from ..engine.core import Array, Node, history
from ..engine.errors import site
from ..engine.memory import replay
from ..engine.value import node_of
from .compare import FAIL, INCONCLUSIVE, KINK, MAX_ENTRIES, PASS, Comparison, compare
from .ladder import EPSILON
from .mistakes import likely_mistake
from .problem import Autodiff, Claimed, Function, Misshapen, layout_of, random_weights, spell
from .report import Report, Row

VERDICTS = {PASS: "pass", INCONCLUSIVE: "inconclusive", KINK: "kink", FAIL: "fail"}
SHOWN = 5


@np.errstate(all="ignore")
def gradcheck(f: Function, x: Any, grad: Function | None = None, order: int = 1) -> Report:
    """Hold a gradient of `f` at `x` against numerical differences: that of our autodiff, or what `grad` returns.

    `x` is a number, an array, or a dict, list or tuple of them; a dict reaches `f` and `grad` by keyword. With `grad`,
    both are black boxes that see plain float64 arrays. `order=2` checks our second derivatives as well.

    >>> gradcheck(np.sin, 1.0, grad=lambda x: -np.cos(x)).reason
    'a flipped sign'
    """
    if not callable(f) or not (grad is None or callable(grad)):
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


def assert_gradients(f: Function, x: Any, grad: Function | None = None, order: int = 1) -> None:
    """Raise an `AssertionError` that holds the report, unless `gradcheck` passes."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    if not (report := gradcheck(f, x, grad, order)):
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
    if not (drift := problem.drift()):
        try:
            jacobian = problem.jacobian(problem.x.copy())
        except Misshapen as error:
            return Report("fail", str(error))
        comparisons = compare(problem, jacobian)
        drift = problem.drift()  # again, for a function that changes only now and then
    if drift:
        reason = f"the function is not deterministic: two calls at x differ by {drift:.2g}. Fix its random seed"
        return Report("inconclusive", reason)
    return _report(problem, jacobian, comparisons)


def _report(problem: Claimed | Autodiff, jacobian: Array, comparisons: list[Comparison]) -> Report:
    verdicts = np.array([each.verdicts() for each in comparisons])
    single = np.array([each.is_entry for each in comparisons]).repeat(verdicts.shape[1])
    excess = np.nan_to_num([each.excess for each in comparisons])
    ranking = np.lexsort([-excess.ravel(), ~single, -verdicts.ravel()])

    def ranked(place: int) -> tuple[Comparison, int]:
        number, output = divmod(place, verdicts.shape[1])
        return comparisons[number], output

    def row(each: Comparison, output: int) -> Row:
        name = spell(problem.place(output, each.along)) if each.is_entry else "a random direction"
        claimed, numerical, bound = (float(column[output]) for column in (each.claimed, each.found.slope, each.bound))
        return Row(name, claimed, numerical, bound, VERDICTS[each.verdicts()[output]])

    rows = tuple(row(*ranked(place)) for place in ranking[:SHOWN])
    if rows[0].verdict == "fail" and single[ranking[0]]:
        reason = likely_mistake(problem, jacobian, [each for each in comparisons if each.is_entry])
    else:
        reason = _reason(problem, rows[0], *ranked(ranking[0]))
    notes = [f"Checked {single.sum():,} of {problem.outputs.size * problem.x.size:,} entries one by one."]
    if problem.x.size > MAX_ENTRIES and rows[0].verdict == "fail":
        notes.append("The entries were sampled, so more may be wrong.")
    elif problem.x.size > MAX_ENTRIES:
        notes.append("The rest were sampled, along seeded random directions through all of them.")
    if problem.weights is not None:
        notes.append(f"The {problem.outputs.size:,} outputs were sampled, as two seeded random sums.")
    worst, output = ranked(ranking[single[ranking].argmax()])
    return Report(rows[0].verdict, reason, problem.place(output, worst.along), rows, tuple(notes))


def _reason(problem: Claimed | Autodiff, row: Row, worst: Comparison, output: int) -> str:
    left, right, noise = worst.found.left[output], worst.found.right[output], worst.found.noise[output]
    if row.verdict == "pass":
        return "the gradient agrees with numerical differences"
    if row.verdict == "fail":
        return "many small errors add up, though no entry that was checked is clearly wrong"
    if row.verdict == "kink":
        between = min(left, right) - row.bound <= row.claimed <= max(left, right) + row.bound
        return (
            f"at {row.entry} the slope is {left + 0:.6g} on the left and {right + 0:.6g} on the right"
            f"{' (a jump or a cusp)' * bool(np.isinf([left, right]).any())}, "
            f"and the gradient, {row.claimed:.6g}, {'lies' if between else 'does NOT lie'} between them"
        )
    if not np.isfinite(row.numerical + row.bound):
        return f"at {row.entry} the slope is infinite, or every step leads outside the domain"
    height = problem.centre[output]
    if noise > 100 * EPSILON * abs(height) + np.spacing(0.0):
        why = f"the function is too noisy (by about {noise:.2g}; if it uses float32, try float64)"
    else:
        why = f"the slope is lost in rounding, beside a function value of {height:.6g} (try another point)"
    agreement = f"the gradient agrees, but only to within {row.bound:.2g}"
    return f"{why}: at {row.entry} {agreement if worst.excess[output] <= 1 else 'the difference proves nothing'}"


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
