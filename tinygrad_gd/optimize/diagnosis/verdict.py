"""Deciding what kind of point a method has come to rest at. Only positive evidence makes it a minimum."""

from typing import Literal, NamedTuple

import numpy as np

from ...engine.core import Array
from ..curvature import DENSE, Spectrum, spectrum
from ..krylov import MOST_PRODUCTS, extremes
from ..parameters import FEW, Parameters
from ..problem import Problem
from .kinks import is_kinked, way_down
from .surroundings import CLEARLY, DOUBTFUL, FAR, Probe, Surroundings
from .valleys import SLIGHT, Settle, Valley, down_a_cusp

REACH = 1e-6
"""Of each parameter's size: how far from a search's last point the minimum may be."""
NEARLY_FLAT = 1000
"""An eigenvalue within this factor of the resolution is too uncertain to be evidence."""
SADDLE = 1e-6
"""Of the largest eigenvalue: the slope that is left at a point can bend a flat valley down by this much."""
WALKS = 8
"""With many parameters, only this many of the softest directions are walked along."""
LARGEST_HESSIAN = 4 * DENSE
"""Up to this many parameters, the whole Hessian is the last resort where products with it settle nothing."""
BEYOND_THE_MINIMUM = 30
"""A walk's first stride is this many times what is left of the way to the minimum, so that both its sides rise."""
SHARES_OF_A_STEP = 1, 1 / 4, 1 / 16, 1 / 64
"""Newton's step may overshoot. One that needs to be shorter than these is left to the steppers."""
AS_PROMISED = 0.01
"""A fall that is less than this share of what the slope promises is not the slope's doing."""
FAR_OUT = FAR / 16
"""A side that rises only within four doublings of where the walks end is as good as level."""
NOISIER = 1e6
"""The rounding at an ill-conditioned optimum is seldom this many times that at the start."""

Finding = Literal["minimum", "saddle", "slope", "plateau", "unknown"]


class Verdict(NamedTuple):
    """On a "slope" the minimum is further on, and on a "plateau" it is at no finite point."""

    finding: Finding
    words: str = ""
    lower: Array = None
    """A point to go on from, if one was seen."""
    local: Spectrum | None = None
    """The curvature at a minimum, unless that is at a kink."""
    kinked: bool = False
    """Whether a slope leads along a kink."""


def _curvature(problem: Problem, x: Array, gradient: Array, free: Array) -> Spectrum | None:
    """From products with the Hessian where there are many parameters and those settle it, or else from all of it."""
    if not free.any():
        return Spectrum(np.empty(0), np.empty((x.size, 0)), 0)
    if x.size > LARGEST_HESSIAN:
        return extremes(problem, x, gradient, free, MOST_PRODUCTS)
    if x.size > (DENSE if problem.by_differences else FEW):
        found = extremes(problem, x, gradient, free, x.size // 2)
        if found:
            return found
    hessian = problem.hessian(x, free)
    return spectrum(hessian, free, problem.parameters.scale(x)) if np.isfinite(hessian.matrix).all() else None


def _curves_up(local: Spectrum | None) -> bool:
    return local is not None and local.values.min(initial=0) >= -SADDLE * local.values.max(initial=0)


def _at_a_perfect_fit(local: Spectrum) -> Spectrum:
    """With nothing left to gain, a slightly negative eigenvalue only shows the errors of the differences."""
    if not (_curves_up(local) and local.values.any()):
        return local
    return local._replace(resolution=max(local.resolution, -CLEARLY * local.values[0] / local.values[-1]))


class Parabola(NamedTuple):
    """What the slope and the curvature say of a point."""

    local: Spectrum
    step: Array
    """Newton's."""
    near: bool
    """Whether that step stays within reach."""
    blurred: bool
    """Whether it does not, but gains too little for the loss to show."""
    convex: bool
    free: Array


def _parabola(around: Surroundings) -> Parabola | None:
    problem, x, gradient = around.problem, around.x, around.gradient
    free = problem.bounds.free(x, gradient)
    local = _curvature(problem, x, gradient, free)
    if local is None:
        return None
    if problem.by_differences and abs(around.loss) <= around.blur:
        local = _at_a_perfect_fit(local)
    step = local.newton_step(gradient)
    near = bool((np.abs(step) <= around.reach).all())
    blurred = not near and -gradient @ step / 2 <= around.blur
    inside, convex = free & ~problem.bounds.touched(x), _curves_up(local)
    if not convex and (inside != free).any():  # the way down may lie outside the bounds
        convex = _curves_up(_curvature(problem, x, gradient, inside))
    return Parabola(local, step, near, blurred, convex, free)


def examine(problem: Problem, x: Array, reach: Array, descent: float, settle: Settle) -> Verdict:
    """Is there a minimum within `reach` of each element of `x`? The loss has come down by `descent` so far.

    It takes a parabola whose minimum is here, or slopes that cancel at a kink; then no straight line that leads down or
    along a tail; and, where the curvature is faint, no valley that does.
    """
    around = Surroundings(problem, x, reach, descent)
    parabola = _parabola(around)
    if parabola is None:
        return Verdict("unknown", "the curvature that would show an optimum could not be found")
    at_rest = parabola.near or parabola.blurred
    smooth, kink, downhill = at_rest and parabola.convex, False, None
    if not smooth and is_kinked(problem, x, reach):
        downhill = way_down(problem, x, reach, SLIGHT * around.height * np.max(reach / around.scale))
        kink = downhill is None
    furthest = problem.parameters.name(int(np.abs(parabola.step / reach).argmax()))
    slope = Verdict("slope", f"the loss still improves along {furthest}")
    if not (at_rest or kink):
        return slope._replace(lower=_descended(around, parabola.step, downhill), kinked=downhill is not None)

    lines = _walked(around, parabola)
    if objection := _objection(around, parabola, lines, kink, settle):
        return objection
    smooth = smooth or (at_rest and _is_level_where_concave(parabola.local, lines))
    undefined = any("undefined" in line.outcomes() for line in lines)
    if undefined or not (smooth or kink):
        return slope
    if kink:
        return _along_a_kink(around, settle) or _minimum(around, parabola.local, lines, None)
    is_faint = parabola.blurred or parabola.local.flat(NEARLY_FLAT).any()
    verdict = _minimum(around, parabola.local, lines, settle if is_faint else None)._replace(local=parabola.local)
    is_flat = verdict.finding == "minimum" and verdict.words
    return (is_flat and _as_it_has_grown(around, settle)) or verdict


def _is_level_where_concave(local: Spectrum, lines: "list[Transect]") -> bool:
    """Beside a floor of equal minima the Hessian may curve down along it, though the loss does not change at all."""
    concave = np.count_nonzero(local.values < 0)
    return len(local.directions) <= FEW and all(line.outcomes() == {"level"} for line in lines[:concave])


class Transect(NamedTuple):
    """A straight line through the point, and what the loss does along it and against it."""

    direction: Array
    sides: list[Probe]

    def outcomes(self) -> set[str]:
        return {probe.outcome for probe in self.sides}


def _walked(around: Surroundings, parabola: Parabola) -> list[Transect]:
    """Curvature misses an inflection, a kink that points up and a loss that has levelled off. Walking does not.

    The walks end with the first that falls.
    """
    problem, step = around.problem, parabola.step * parabola.near
    # An axis is walked along if it leads off a bound, or if noise may have turned the eigenvectors.
    noisy = parabola.blurred or problem.by_differences
    axes = parabola.free & (noisy | problem.bounds.touched(around.x))
    first_stride = max(BEYOND_THE_MINIMUM * np.abs(step / around.reach).max(), 1)
    lines = []
    for direction in _worth_walking(around, parabola.local, step, axes):
        lines.append(Transect(direction, [around.walk(side * direction, first_stride) for side in (1, -1)]))
        if "falls" in lines[-1].outcomes():
            break
    return lines


def _objection(
    around: Surroundings, parabola: Parabola, lines: list[Transect], kink: bool, settle: Settle
) -> Verdict | None:
    """A line that leads down, or along a tail."""
    for direction, sides in lines[-1:]:
        for probe in sides:
            if probe.outcome == "falls":
                words = f"the loss improves along `{around.problem.parameters.spell(direction)}`"
                return Verdict("saddle" if parabola.near else "slope", words, _furthest_down(around, probe.x, settle))
    tails = (_tail(around, line, parabola.blurred and not kink) for line in lines if "undefined" not in line.outcomes())
    return next(filter(None, tails), None)


def _along_a_kink(around: Surroundings, settle: Settle) -> Verdict | None:
    """A kink may be the floor of a valley that slopes too gently to show beside its sides."""
    falling = down_a_cusp(around, settle)
    if falling is not None:
        return Verdict("slope", f"the loss still improves along {around.problem.parameters.name(falling)}")
    return _as_it_has_grown(around, settle, kinked=True)


def _as_it_has_grown(around: Surroundings, settle: Settle, kinked: bool = False) -> Verdict | None:
    """Where the curvature cannot show which way a valley runs, the parameters' growth since the start does."""
    parameters = around.problem.parameters
    growth = np.nan_to_num(np.log(np.abs(around.x) / parameters.scale(parameters.start)), neginf=0)
    if not growth.any():
        return None
    valley = Valley(around, growth * around.x, settle, kinked)
    if not valley.has_grown():
        return None
    outcome, x = valley.survey()
    # Beside a floor of equal minima the other parameters may never quite settle, which speaks against nothing.
    return _down(valley, outcome, x) if kinked or outcome != "unknown" else None


def _down(valley: Valley, outcome: str, x: Array) -> Verdict | None:
    around = valley.around
    if outcome == "falls":
        return Verdict("slope", f"the loss still improves along {around.problem.parameters.name(valley.pivot)}", x)
    ran_away = outcome == "tail" or (outcome == "unknown" and valley.has_grown())
    return _runs_away(around, around.problem.parameters.axis(valley.pivot)) if ran_away else None


def _furthest_down(around: Surroundings, lower: Array, settle: Settle) -> Array:
    """Where a straight line leads a long way down a valley, a leap along its floor may lead further."""
    problem, step = around.problem, lower - around.x
    if around.x.size > FEW or not around.is_long(step, DOUBTFUL):
        return lower
    further = Valley(around, step, settle).leap()
    return lower if further is None else min(lower, further, key=problem.loss_at)


def _descended(around: Surroundings, step: Array, downhill: Array) -> Array:
    """A clearly lower point, if there is one: along Newton's step, or `downhill` along a kink."""
    if downhill is not None and np.isfinite(downhill).all():
        probe = around.walk(downhill)
        if probe.outcome == "falls":
            return probe.x
    for share in SHARES_OF_A_STEP:
        x = around.problem.bounds.clip(around.x + share * step)
        gained = around.loss - around.problem.loss_at(x)
        promised = -around.gradient @ (x - around.x)
        if max(around.blur, AS_PROMISED * promised) < gained <= 2 * promised:
            return x
    return None


def _worth_walking(around: Surroundings, local: Spectrum, step: Array, axes: Array) -> list[Array]:
    """The eigenvectors, the lowest first; then Newton's step, mixtures of flat directions, and the `axes`."""
    size, start = around.x.size, around.problem.parameters.start
    found = list(local.directions.T)
    if size > FEW:
        # Eigenvalues are in units that hide how little a parameter matters, so ask that of the loss itself too.
        rises = local.values / np.abs(local.directions / around.scale[:, None]).max(0) ** 2
        found = [found[k] for k in sorted({*range(len(found))[:WALKS], *np.argsort(rises)[:WALKS]})]
    found.append(step)
    flat = local.directions[:, local.flat(NEARLY_FLAT)]
    if flat.shape[1] > 1:  # x*y*z falls along no axis
        found += [*np.random.default_rng(0).normal(size=(WALKS, flat.shape[1])) @ flat.T]
        found += [flat @ (around.gradient @ flat), flat @ np.linalg.lstsq(flat, start - around.x)[0]]
    found += [around.problem.parameters.axis(k) for k in np.flatnonzero(axes)[:FEW]]
    return [direction for direction in found if direction.any()]


def _runs_away(around: Surroundings, direction: Array) -> Verdict:
    moved = np.abs(around.x - around.problem.parameters.start)
    position = int(np.argmax(np.abs(direction) * np.maximum(moved, around.reach)))
    name, value = around.problem.parameters.name(position), around.x[position]
    return Verdict("plateau", f"the loss only levels off as {name} runs away (it has reached {value:.3g})")


def _tail(around: Surroundings, line: Transect, blurred: bool) -> Verdict | None:
    """Level on both sides is a parameter too many. On one side only, one has run off to where it has no effect."""
    direction, sides = line
    nearer, further = sorted(sides, key=lambda probe: probe.stride)
    if nearer.outcome == "blocked" and further.doubtful:  # the level stretch would have gone on beyond the bound
        nearer, further = further, nearer
    if nearer.outcome != "rises" or around.is_long(nearer.stride * around.unit(direction), FAR_OUT):
        return None
    back = direction if nearer is sides[0] else -direction
    doubtful = blurred or nearer.doubtful
    if further.outcome == "rises" and (not doubtful or around.rises_evenly(direction, nearer.stride)):
        return None
    if further.outcome == "blocked" and np.array_equal(further.x, around.x):
        return None
    if around.is_a_ratio(direction) or around.has_edge(back, nearer.stride):
        return None
    if further.outcome == "blocked":  # a bound ends the tail, so that is where the minimum is
        return Verdict("slope", "the loss still improves up to a bound", further.x)
    return _runs_away(around, direction)


def _minimum(around: Surroundings, local: Spectrum, lines: list[Transect], settle: Settle | None) -> Verdict:
    """No straight line leads down or along a tail. So is the loss flat, or does a valley bend?

    Without `settle` no valley is looked for.
    """
    parameters, flat = around.problem.parameters, local.flat(NEARLY_FLAT) | (local.values < 0)
    if len(local.values) == around.x.size and all(line.outcomes() == {"level"} for line in lines):
        return Verdict("plateau", f"the loss is level along `{parameters.spell(lines[0].direction)}`")
    if _is_a_stair(around, local, lines):
        return Verdict("unknown", "the loss changes only by jumps, so a lower stair may lie anywhere")

    level = [line.direction for line in lines if "level" in line.outcomes()]
    if level or not settle or not local.values.any():
        return _flat(parameters, level, flat)
    softest = local.directions[:, np.abs(local.values).argmin()]
    valley = Valley(around, softest, settle)
    outcome, x = valley.survey() if valley.may_have_run_away() else ("level", None)
    if outcome != "falls" and _has_drowned(around):
        outcome = "tail"
    # The side of a cone is straight, but not flat.
    is_flat = outcome != "rises" and not is_kinked(around.problem, around.x, around.reach)
    return _down(valley, outcome, x) or _flat(parameters, [softest] if is_flat else [], flat)


def _has_drowned(around: Surroundings) -> bool:
    """Whether the run has gone where huge terms cancel. Differences then mistake their rounding for a valley's end."""
    problem = around.problem
    if not problem.by_differences:
        return False
    return around.noise > NOISIER * max(problem.noise(problem.parameters.start), np.spacing(abs(around.loss)))


def _is_a_stair(around: Surroundings, local: Spectrum, lines: list[Transect]) -> bool:
    """Whether the loss has no slope here, and none where it has risen either."""
    risen = [probe.x for line in lines for probe in line.sides if probe.outcome == "rises"]
    if around.gradient.any() or local.values.any() or not risen:
        return False
    return not around.problem.slope(risen[0])[1].any()


def _flat(parameters: Parameters, level: list[Array], flat: Array) -> Verdict:
    """A minimum, with a note of the directions along which it is not the only one."""
    if not (level and flat.any()):
        return Verdict("minimum")
    others = f" (one of {flat.sum()} such directions)" if flat.sum() > 1 else ""
    return Verdict(
        "minimum",
        f" The loss is flat along `{parameters.spell(level[0])}`{others}, which it hardly determines:"
        " remove or fix a parameter, or add a penalty.",
    )
