"""From a function and its claimed derivative to a report."""

from collections import defaultdict

import numpy as np

from ..engine.core import Array
from .claims import Backprop, Claim, Unreadable
from .compare import FAIL, INCONCLUSIVE, KINK, PASS, TIGHT, Comparison
from .inspection import MAX_ENTRIES, Inspection, scales
from .mistakes import Mistakes
from .problem import BESIDE, random_weights, spell
from .report import Finding, Report, Row, Verdict

VERDICTS: dict[int, Verdict] = {PASS: "pass", INCONCLUSIVE: "inconclusive", KINK: "kink", FAIL: "fail"}
SHOWN = 5  # rows in a report
NOISY = 100 * np.finfo(float).eps  # noise over this share of a value is more than the rounding of float64 arithmetic
LARGE = 2**10  # above any bound at which gradients are clipped in practice; a power of 2 changes no digit
NOT_FINITE = Report("inconclusive", "outside the domain: x holds NaN or infinity")


def check(problem: Claim) -> Report:
    if not np.isfinite(problem.centre).all():
        return Report("inconclusive", "outside the domain: the function is NaN or infinite at x")
    problem.blend_outputs()
    if drift := problem.drift():
        return _not_deterministic(drift)
    try:
        inspection = Inspection(problem, problem.jacobian(problem.x.copy()))
    except Unreadable as error:
        return Report("inconclusive", str(error))
    if drift := problem.drift():  # again, for a function that changes only now and then
        return _not_deterministic(drift)
    report = _report(inspection)
    if report and isinstance(problem, Backprop) and problem.takes_upstream:
        return _for_large_gradients(problem, report)
    return _beside_the_kink(inspection, report) if report.verdict == "kink" else report


def _for_large_gradients(problem: Backprop, report: Report) -> Report:
    """A backward pass is linear in its upstream gradient. The `report` speaks only for those of about 1."""
    usual, large = (problem.pull(problem.x, size * problem.weights[0]) / size for size in (1, LARGE))
    differs = abs(large - usual) > TIGHT * np.max(abs(usual))
    spoilt = [leaf for leaf, span in enumerate(problem.inputs.spans) if differs[span].any()]
    if not spoilt:
        return report
    why = f"it is right for an upstream gradient of about 1, but not of {LARGE} (is something clipped?)"
    names = [problem.inputs.names[leaf] for leaf in spoilt]
    findings = [Finding(each.name, "fail", why) if each.name in names else each for each in report.inputs]
    return Report("fail", why, problem.inputs.paths[spoilt[0]], inputs=tuple(findings))


def _not_deterministic(drift: float) -> Report:
    reason = f"the function is not deterministic: two calls at x differ by {drift:.2g}. Fix its random seed"
    return Report("inconclusive", reason)


def _beside_the_kink(inspection: Inspection, report: Report) -> Report:
    """A kink hides whatever is wrong along the same lines. Just beside it, nothing is hidden."""
    problem = inspection.problem
    if not problem.is_a_function():
        return report
    step = BESIDE * scales(problem.x, inspection.finite)[0] * random_weights(problem.x.size)
    sides = [problem.moved_by(each) for each in (step, -step, abs(step))]  # the last for a domain that ends at 0
    reports = []
    for moved in [side for side in sides if np.isfinite(side.centre).all()][:2]:
        reports.append(_report(Inspection(moved, moved.jacobian(moved.x.copy()))))
        if reports[-1].verdict == "fail":
            return reports[-1].noting("x is on a kink, so this is about a point beside it.")
    return report.noting("At a point just beside x, the gradient passes.") if any(reports) else report


def _report(inspection: Inspection) -> Report:
    problem, entries = inspection.problem, list(inspection.entries.values())
    mistakes = Mistakes(inspection)
    findings = _findings(inspection, mistakes)
    if problem.misshapen:
        worst = problem.inputs.paths[min(problem.misshapen)]
        return Report("fail", mistakes.summary(), worst, inputs=findings)

    ranking = _worst_first(problem, entries + [each for each, _ in inspection.directions], SHOWN)
    rows = tuple(_row(problem, each, output) for each, output in ranking)
    verdict = rows[0].verdict
    comparison, output = ranking[0]
    reason = mistakes.summary() if inspection.failures else _reason(problem, comparison, output)
    if not comparison.is_entry:  # a direction has no place to name
        [(comparison, output)] = _worst_first(problem, entries, 1)
    notes = _notes(problem, len(entries), verdict)
    return Report(verdict, reason, problem.place(output, comparison.along), rows, notes, findings)


def _findings(inspection: Inspection, mistakes: Mistakes) -> tuple[Finding, ...]:
    problem, about = inspection.problem, defaultdict(list)
    for entry, comparison in inspection.entries.items():
        about[inspection.leaf_of(entry)].append(comparison)
    for comparison, leaves in inspection.directions:
        for leaf in leaves:
            about[leaf].append(comparison)

    findings = []
    for leaf, name in enumerate(problem.inputs.names):
        if leaf in mistakes.found:
            findings.append(Finding(name, "fail", mistakes.found[leaf]))
        elif about[leaf]:
            [(worst, output)] = _worst_first(problem, about[leaf], 1)
            verdict = VERDICTS[worst.verdicts()[output]]
            findings.append(Finding(name, verdict, "" if verdict == "pass" else _reason(problem, worst, output)))
    return tuple(findings)


def _reason(problem: Claim, comparison: Comparison, output: int) -> str:
    """In words, the verdict on one line; but for an entry that fails, whose mistake takes more than one to see."""
    row, found = _row(problem, comparison, output), comparison.found
    if row.verdict == "pass":
        return "the gradient agrees with numerical differences"
    if row.verdict == "kink":
        return _describe_kink(row, found.left[output], found.right[output])
    if row.verdict == "inconclusive":
        return _why_inconclusive(row, comparison, output, problem.centre[output])
    return "many small errors add up, though no entry that was checked is clearly wrong"


def _worst_first(problem: Claim, comparisons: list[Comparison], count: int) -> list[tuple[Comparison, int]]:
    """So many pairs of a comparison and an output: by verdict, then entries before directions, then by excess."""
    verdicts = np.array([each.verdicts() for each in comparisons])
    outputs = verdicts.shape[1]
    is_direction = np.repeat([not each.is_entry for each in comparisons], outputs)
    excess = np.array([each.excess for each in comparisons])
    ranking: Array = np.lexsort([-excess.ravel(), is_direction, -verdicts.ravel()])
    if problem.weights is not None:  # its outputs have no names, so two rows for one entry could not be told apart
        _, firsts = np.unique(ranking // outputs, return_index=True)
        ranking = ranking[np.sort(firsts)]
    return [(comparisons[place // outputs], place % outputs) for place in ranking[:count]]


def _row(problem: Claim, comparison: Comparison, output: int) -> Row:
    return Row(
        entry=spell(problem.place(output, comparison.along)) if comparison.is_entry else "a random direction",
        claimed=float(comparison.claimed[output]),
        numerical=float(comparison.found.slope[output]),
        bound=float(comparison.bound[output]),
        verdict=VERDICTS[comparison.verdicts()[output]],
    )


def _notes(problem: Claim, entries: int, verdict: Verdict) -> tuple[str, ...]:
    """What was checked, given how many entries of x were."""
    if isinstance(problem, Backprop):
        upstream = ", for two seeded random upstream gradients" if problem.takes_upstream else ""
        notes = [f"Checked {entries:,} of {problem.x.size:,} entries one by one{upstream}."]
    else:
        checked, total = entries * problem.centre.size, problem.outputs.size * problem.x.size
        notes = [f"Checked {checked:,} of {total:,} entries one by one."]
    if problem.x.size > MAX_ENTRIES:
        if verdict == "fail":
            notes.append("The entries were sampled, so more may be wrong.")
        else:
            notes.append("The rest were sampled, along seeded random directions through all of them.")
    if problem.weights is not None and not isinstance(problem, Backprop):
        notes.append(f"The {problem.outputs.size:,} outputs were sampled, as two seeded random sums.")
    if verdict == "fail" and problem.caveat:
        notes.append(problem.caveat)
    return tuple(notes)


def _describe_kink(row: Row, left: float, right: float) -> str:
    slopes = f"{left:.6g} on the left and {right:.6g} on the right"
    if np.isinf([left, right]).any():
        slopes += " (a jump or a cusp)"
    slack = TIGHT * np.nan_to_num(np.abs([left, right]), posinf=0).max()
    between = min(left, right) - slack <= row.claimed <= max(left, right) + slack
    lies = "lies" if between else "does NOT lie"
    return f"at {row.entry} the slope is {slopes}, and the gradient, {row.claimed:.6g}, {lies} between them"


def _why_inconclusive(row: Row, worst: Comparison, output: int, height: float) -> str:
    if not np.isfinite(row.numerical + row.bound):
        return f"at {row.entry} the slope is infinite, or every step leads outside the domain"
    if np.isinf(row.claimed):
        return f"at {row.entry} the gradient is infinite, and the slope may be too, as that of a root is at 0"
    if row.claimed == 0 and not np.broadcast_to(worst.level_is_real, worst.claimed.shape)[output]:
        return (
            f"at {row.entry} the function shows no slope at any step, but its rounding, beside a value of "
            f"{height:.6g}, may hide one (try another point, or leave out a large constant)"
        )
    noise = worst.found.noise[output]
    if noise > NOISY * abs(height) + np.spacing(0.0):
        why = f"the function is too noisy (by about {noise:.2g}; if it uses float32, try float64)"
    else:
        why = f"the slope is lost in rounding, beside a function value of {height:.6g} (try another point)"
    if worst.excess[output] <= 1:
        return f"{why}: at {row.entry} the gradient agrees, but only to within {row.bound:.2g}"
    return f"{why}: at {row.entry} the difference proves nothing"
