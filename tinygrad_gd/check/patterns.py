"""Mistakes that show in the numbers alone: how an input's claimed gradient differs from its numerical one."""

from typing import NamedTuple

import numpy as np

from ..engine.core import Array
from .ladder import PRECISE


class Errors(NamedTuple):
    """The slopes that were measured well enough to compare. Each array has a number for each."""

    claimed: Array
    numerical: Array
    allowed: Array  # the difference that rounding could make
    x: Array  # the entry itself
    weight: Array  # the upstream gradient of a loss, by which a penalty's slope is multiplied too
    output: Array  # the row of the Jacobian
    entry: Array  # and its column
    counts: set[int] | None  # how many numbers a sum in the function may run over, if that is known

    @property
    def wrong(self) -> Array:
        return ~(abs(self.claimed - self.numerical) <= self.allowed)

    @property
    def level(self) -> Array:
        return abs(self.numerical) <= self.allowed

    def where(self, condition: Array) -> "Errors":
        return self._replace(**{name: getattr(self, name)[condition] for name in self._fields[:-1]})

    def fits(self, jacobian: Array) -> bool:
        """Whether another claim would be right."""
        return bool(np.all(abs(jacobian[self.output, self.entry] - self.numerical) <= self.allowed))


def overall_pattern(errors: Errors) -> str:
    """The simplest formula that gives all these claims from the slopes, if there is one."""
    claimed, numerical, allowed = errors.claimed, errors.numerical, errors.allowed
    if not np.isfinite(claimed).all():
        return "the gradient is NaN or infinite where the function has a finite slope"
    if not claimed.any():
        return "all zeros: never filled in, or cut off from the loss?"
    if np.all(abs(claimed + numerical) <= allowed):
        return "a flipped sign"
    if inverse := _multiple_of(claimed, numerical, allowed):  # this way round, the bounds apply as they are
        if claimed.size == 1:  # one number cannot tell a factor from an offset
            return f"{_factor(1 / inverse, errors.counts)}, or an offset of {(claimed - numerical)[0]:.6g}"
        return _factor(1 / inverse, errors.counts)
    if offset := _multiple_of(errors.weight, claimed - numerical, allowed):
        return f"a constant offset of {offset:.6g}"
    for shape, name in ((errors.x, "the parameter"), (np.sign(errors.x), "the parameter's sign")):
        if rate := _multiple_of(errors.weight * shape, claimed - numerical, allowed):
            kind = "a missing" if rate < 0 else "an extra"
            return f"{kind} term of {abs(rate):.6g} times {name}: is a penalty (weight decay) on one side only?"
    return _factor_beside_a_penalty(errors)


def _multiple_of(shape: Array, errors: Array, allowed: Array) -> float:
    """The `c` for which `errors = c * shape`, or 0 if there is none."""
    surest = np.argmax(abs(shape) / allowed)
    c = errors[surest] / shape[surest]
    slack = allowed + allowed[surest] * abs(shape / shape[surest])  # `c` has an error of its own
    slack += PRECISE * abs(errors)  # and a claim may have been rounded to float32
    is_clear = abs(errors[surest]) > allowed[surest]
    return float(c) if is_clear and np.all(abs(errors - c * shape) <= slack) else 0.0


ENOUGH = 3  # numbers that must bear a pattern out, since two fit any pair of constants


def _factor_beside_a_penalty(errors: Errors) -> str:
    """A penalty's slope is a multiple of the parameter. Taking that out leaves the data's part, and its factor."""
    penalty = errors.weight * errors.x
    if np.unique(errors.entry).size < ENOUGH or not penalty.any():
        return ""
    pivot = np.argmax(abs(penalty) / errors.allowed)
    share = penalty / penalty[pivot]
    claimed = errors.claimed - share * errors.claimed[pivot]
    numerical = errors.numerical - share * errors.numerical[pivot]
    inverse = _multiple_of(claimed, numerical, errors.allowed + abs(share) * errors.allowed[pivot])
    return f"beside a penalty, the data's term has {_factor(1 / inverse, errors.counts)}" if inverse else ""


def partial_pattern(errors: Errors) -> str:
    """What sets the wrong entries apart from the right ones, if anything does."""
    wrong, level, dropped = errors.wrong, errors.level, errors.claimed == 0
    if level.all():
        return "the function does not change with this input: does it use it?"
    if np.all(level ^ dropped) and level.any():
        return "a mask the wrong way round: the gradient is 0 just where the slope is not"
    if np.all(level[wrong]):
        return "a missing mask: the gradient is right but where the function has no slope, and it should be 0"
    if np.all(dropped[wrong]) and not wrong.all():
        return f"{count_wrong(errors)}, all left at 0: a loop that stops early, or a mask that drops too much?"
    sloping = errors.where(~level)
    if not np.any(wrong & level) or sloping.claimed.size < ENOUGH:
        return ""
    inverse = _multiple_of(sloping.claimed, sloping.numerical, sloping.allowed)
    return (
        f"a missing mask, where the function has no slope, and elsewhere {_factor(1 / inverse, errors.counts)}"
        if inverse
        else ""
    )


def count_wrong(errors: Errors) -> str:
    return f"{np.unique(errors.entry[errors.wrong]).size} of {np.unique(errors.entry).size} entries are wrong"


def _factor(factor: float, counts: set[int] | None) -> str:
    sign = "a flipped sign and " if factor < 0 else ""
    return f"{sign}a constant factor of {abs(factor):.7g}{_hint(abs(factor), counts)}"


WHOLE_SHARE = 1e-4  # a factor is a count if it is within this share of a whole number
WHOLE_DISTANCE = 0.05  # and within this distance, or every large factor would be one
MAX_COUNT = 1e9  # nobody checks a mean over more rows, and a large enough float is always whole


def _hint(factor: float, counts: set[int] | None) -> str:
    """What usually lies behind a factor of N or 1/N."""
    size = max(factor, 1 / factor)
    count = round(min(size, MAX_COUNT))
    is_whole = abs(size - count) < min(WHOLE_SHARE * count, WHOLE_DISTANCE)
    if count == 1 or not is_whole:
        return ""
    guesses = []
    if count == 2:
        guesses.append("a dropped 2, as from a square" if factor < 1 else "an extra 2, or a dropped 1/2")
    is_a_count = count > 2 if counts is None else count in counts
    if is_a_count and factor < 1:
        guesses.append(f"1/{count}: a mean in place of a sum")
    elif is_a_count:
        guesses.append(
            "a sum in place of a mean" if count == 2 else f"a sum in place of a mean, or a missing 1/{count}"
        )
    return f" ({', or '.join(guesses)}?)" if guesses else ""
