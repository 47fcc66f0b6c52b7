"""Methods that choose their own steps. Each takes a `Point` to a lower one, or to None if it can go no further."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array
from .curvature import FEW, finite, taken_apart
from .problem import Problem
from .run import Ending, Run
from .verdict import ROUNDING, examine

TOLERANCE = 1e-10
PAIRS = 12
"""How many steps L-BFGS remembers."""
DENSE = 500
"""Up to this many parameters, full BFGS takes over where another method is stuck or slow."""


class Point(NamedTuple):
    x: Array
    loss: float
    gradient: Array
    memory: Any = None


def _gain(old: Point, new: Point) -> float:
    """How much lower `new` is. Where rounding hides that in the losses, the gradients still tell."""
    seen, by_slopes = old.loss - new.loss, -(old.gradient + new.gradient) @ (new.x - old.x) / 2
    return float(by_slopes if not seen or abs(seen - by_slopes) <= 4e-15 * abs(old.loss) else seen)


def _within(values: Array, slopes: Array, radius: float) -> Array:
    """The lowest point of `slopes * p + values * p**2 / 2` within `radius`, by adding just enough to each value."""
    values, slopes = values / np.abs(slopes).max(), slopes / np.abs(slopes).max()
    values = np.maximum(values, 1e-100)
    for _ in range(50):
        step = -slopes / values
        length = np.linalg.norm(step)
        if length <= 1.01 * radius:
            break
        values = values + (length / radius - 1) / ((step / length) ** 2 / values).sum()
    return step


def newton(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Go to the minimum of the local parabola, but no further than the radius within which it has proved right."""
    radius = here.memory or 0.1 * max(float(np.linalg.norm(here.x / scale)), 1)
    hessian = finite(problem.hessian(here.x))
    local = taken_apart(hessian, scale)
    full = local.newton_step(here.gradient)
    distance = float(np.linalg.norm(full / scale))
    if distance <= tol * 1e-3:
        return None
    convex = (local.flat() | (local.values > 0)).all()
    if convex and distance < 1e-5:  # the loss's own rounding may hide so small a gain, so go by the next step's length
        there = Point(here.x + full, *problem.slope(here.x + full), radius)
        if there.loss < np.inf and np.linalg.norm(local.newton_step(there.gradient) / scale) < distance / 10:
            return there
    slopes = np.abs(here.gradient @ local.directions)
    has_minimum = convex and (slopes[local.flat()].max(initial=0) <= 1e-3 * slopes.max() or distance < 1e-7)
    values, vectors = np.linalg.eigh(finite(hessian * scale * scale[:, None]))
    best = None
    while radius > 1e-7 * min(distance, 1):  # a radius far short of the parabola's minimum means a kink
        if has_minimum and distance <= radius:
            step = full
        else:
            step = scale * (vectors @ _within(np.abs(values), here.gradient * scale @ vectors, radius))
        length = float(np.linalg.norm(step / scale))
        there = Point(here.x + step, *problem.slope(here.x + step))
        ratio = _gain(here, there) / -(here.gradient @ step + step @ hessian @ step / 2)
        if best and not (ratio > 0.75 and there.loss < best.loss):
            break
        held_back = has_minimum and distance > radius and length > radius / 2
        radius = max(radius, 2 * length) if ratio > 0.75 else radius if ratio > 0.25 else min(radius, length) / 4
        if ratio > 1e-4:
            best = there._replace(memory=radius)
        # While the parabola is very good, a longer step is worth a try: that costs far less than another Hessian.
        if length <= tol or (best and not (held_back and abs(ratio - 1) < 0.1)):
            break
    return best


def _line_search(problem: Problem, here: Point, direction: Array) -> Point | None:
    """A point along `direction` that is lower and less steep (the weak Wolfe conditions, which a kink can meet)."""
    slope = here.gradient @ direction
    low, high, t, best = 0.0, np.inf, 1.0, None
    for _ in range(60):
        x = here.x + t * direction
        if not slope < 0 or np.array_equal(x, (best or here).x):
            break
        there = Point(x, *problem.slope(x))
        if not _gain(here, there) > -1e-4 * t * slope:
            high = t
            lowest = -slope * t * t / (2 * (there.loss - here.loss - slope * t))  # of the parabola through both
            t = min(lowest, t / 2) if not low and lowest > t / 10 else (low + high) / 2 if low else t / 10
        elif there.gradient @ direction < 0.9 * slope and there.loss > -np.inf:
            low, best = t, there
            t = min(4 * t, (low + high) / 2)
        else:
            return there
    return best


def _first_guess(here: Point, scale: Array) -> Array:
    """A diagonal inverse Hessian with which the first step changes no parameter by more than a tenth."""
    return 0.1 * scale**2 / np.abs(here.gradient * scale).max()


def lbfgs(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Learn the curvature from how the gradient changed over the last few steps."""
    diagonal, pairs = here.memory or (_first_guess(here, np.full_like(scale, scale.mean())), ())
    direction, shares = -here.gradient, []
    for step, change, bend in reversed(pairs):
        shares.append(step @ direction / bend)
        direction -= shares[-1] * change
    direction *= diagonal
    for (step, change, bend), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / bend) * step
    if (pairs and np.abs(direction / scale).max() <= tol) or not (there := _line_search(problem, here, direction)):
        return None
    step, change = there.x - here.x, there.gradient - here.gradient
    if (bend := step @ change) > 0:
        # What the pairs forget is kept in a diagonal, which takes care of parameters of unlike sizes.
        stiffness = change @ (diagonal * change) / bend / diagonal
        along = stiffness * step
        diagonal = 1 / np.maximum(
            stiffness + change * (change / bend) - along * (along / (along @ step)), stiffness / 9
        )
        pairs = (*pairs[1 - PAIRS :], (step, change, bend))
    return there._replace(memory=(diagonal, pairs))


def bfgs(problem: Problem, here: Point, scale: Array, tol: float) -> Point | None:
    """Learn the curvature from every step so far. A kink looks like a very sharp bend, so this can follow one."""
    # BFGS soon learns that its steps are too long, but hardly that they are too short: so it starts far too bold.
    inverse = np.diag(1e6 * _first_guess(here, scale)) if here.memory is None else here.memory
    there = _line_search(problem, here, -inverse @ here.gradient)
    if there is None or (here.memory is not None and np.abs((there.x - here.x) / scale).max() <= tol * 1e-4):
        return None
    step, change = there.x - here.x, there.gradient - here.gradient
    if (bend := step @ change) > 0:
        image = inverse @ change
        half = np.outer(step / bend, (1 + change @ image / bend) / 2 * step - image)
        inverse = inverse + half + half.T
    return there._replace(memory=inverse)


METHODS = {"newton": newton, "lbfgs": lbfgs, "bfgs": bfgs}
ADVICE = {
    "slope": "No step helps any more, though {}. It may jump, or have a kink or the edge of its domain here: try a "
    "smooth spelling, or a parameter such as `np.exp(t)` for one that must be positive.",
    "plateau": "This is a plateau: {}. Start nearer the answer, or add a penalty if the loss has no optimum.",
}


class State(NamedTuple):
    method: str
    point: Point
    stuck_at: float = np.inf
    """The loss at which a method last got stuck."""


def _way_on(problem: Problem, state: State, rescue: str, reach: Array, descent: float) -> State | Ending:
    """When a method can go no further: a lower point, another method to try, or the end."""
    here = state.point
    if abs(problem.slope(here.x)[0] - here.loss) > 1e-6 * (abs(here.loss) + descent):
        return Ending("stalled", "The loss differs from call to call: fix its random draws, or pass a rate `lr`.")
    finding, words, lower = examine(problem, here.x, reach, descent)
    unfinished = finding == "slope" or (finding == "kink" and state.method != rescue)
    if unfinished and state.stuck_at - here.loss > 1e-10 * min(abs(here.loss), descent):
        return State(rescue, here._replace(memory=None), here.loss)
    if finding == "slope":  # rounding in the loss may blur its minimum
        finding, words, lower = examine(problem, here.x, 100 * reach, descent)
    if lower is not None:
        return state._replace(point=Point(lower, *problem.slope(lower)))
    if finding == "slope" and descent > 0:  # classes that can be told apart without error end like this
        onward = problem.loss_at(2 * here.x - problem.layout.vector(problem.layout.arrays))
        if abs(onward - here.loss) <= ROUNDING * descent:
            finding, words = "plateau", "the loss only levels off as the parameters run away"
    if finding in ADVICE:
        return Ending("stalled", ADVICE[finding].format(words))
    return Ending("converged", f"An optimum was found.{words}")


def _is_straight(problem: Problem, here: Point) -> bool:
    """Whether some parameter has a slope but no curvature, as between kinks. A parabola then says nothing of it."""
    return bool(here.gradient[~problem.hessian(here.x).any(0)].any())


def search(run: Run, method: str, tol: float | None) -> Ending:
    """Step until no step is left. Then look around, and go on if that shows a way."""
    problem, tol = run.problem, TOLERANCE if tol is None else tol
    start = problem.layout.vector(problem.layout.arrays)
    # Each parameter is measured against its own size, but not against less than this.
    floor = np.where(start, np.minimum(0.01 * np.abs(start), 1), 1)
    if start.size > FEW:  # some of many random starts are near zero by chance
        floor = np.maximum(floor, floor.mean())
    rescue = "bfgs" if start.size <= DENSE else method
    patience = 1000 if method == "newton" else 200 + 2 * start.size
    problem.repeated = ("slope", "hessian") if method == "newton" else ("slope",)
    origin = Point(start, *problem.slope(start))
    state: State = run.state or State(method, origin)
    while True:
        here = state.point
        scale, steepness = np.maximum(np.abs(here.x), floor), np.abs(here.gradient).max()
        unbounded = here.loss < -1e150 * max(abs(origin.loss), 1) or scale.max() > 1e50 * max(np.abs(start).max(), 1)
        if unbounded or (0 < steepness < 1e-100 * min(np.abs(origin.gradient).max(), 1) and (scale > floor).any()):
            far = problem.layout.name(int(np.argmax(np.abs(here.x - start))))
            if unbounded and not steepness * scale.max() < 1e-20 * (origin.loss - here.loss):
                return Ending("diverged", f"The loss has no optimum: it improves for ever along {far}. Check its sign.")
            return Ending("stalled", ADVICE["plateau"].format(f"the loss only levels off as {far} runs away"))
        if run.iterations >= run.total:
            return Ending("max_iters", "No optimum was reached yet: raise max_iters, and pass `resume=result`.")

        straight = state.method == "newton" != rescue and run.iterations >= 10 and _is_straight(problem, here)
        if straight or (state.method != rescue and run.iterations >= patience):
            state = State(rescue, here._replace(memory=None))
        if steepness and (there := METHODS[state.method](problem, state.point, scale, tol)):
            state = state._replace(point=there)
        else:
            onward = _way_on(problem, state, rescue, max(1e-6, 100 * tol) * scale, origin.loss - here.loss)
            if isinstance(onward, Ending):
                return onward
            state = onward
        if state.point.x is not here.x:
            run.advance(state, 1, np.array([state.point.loss]), [x[None] for x in problem.layout.split(state.point.x)])
