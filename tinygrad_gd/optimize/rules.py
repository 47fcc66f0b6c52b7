"""Update rules. Each turns a gradient and its memory into a direction, and the step is `x - lr * direction`."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..engine.core import Array

Arrays = tuple[Array, ...]
Rate = float | Callable[[int], float]


class Momentum(NamedTuple):
    """Follow a decaying sum of the gradients. With no momentum, this is plain gradient descent."""

    momentum: float = 0
    nesterov: bool = False

    def start(self, x: Array) -> Arrays:
        return (0 * x,) if self.momentum else ()

    def __call__(self, g: Array, *memory: Array) -> Arrays:
        if not self.momentum:
            return (g,)
        velocity = self.momentum * memory[0] + g
        return g + self.momentum * velocity if self.nesterov else velocity, velocity


class RootMeanSquare(NamedTuple):
    """RMSProp: divide each gradient by its own recent size."""

    alpha: float = 0.99
    eps: float = 1e-8
    then: Momentum = Momentum()

    def start(self, x: Array) -> Arrays:
        return 0 * x, *self.then.start(x)

    def __call__(self, g: Array, *memory: Array) -> Arrays:
        square = self.alpha * memory[0] + (1 - self.alpha) * g * g
        direction, *rest = self.then(g / (np.sqrt(square) + self.eps), *memory[1:])
        return direction, square, *rest


class Moments(NamedTuple):
    """Adam: the recent mean of each gradient, over its recent size."""

    beta1: float = 0.9
    beta2: float = 0.999
    eps: Array = 1e-8

    def start(self, x: Array) -> Arrays:
        return 0 * x, 0 * x, x.dtype.type(0), x.dtype.type(0)

    def __call__(self, g: Array, *memory: Array) -> Arrays:
        mean = self.beta1 * memory[0] + (1 - self.beta1) * g
        square = self.beta2 * memory[1] + (1 - self.beta2) * g * g
        # Both averages start from zero. The same averages of ones, 1 - beta**t, say how far that holds them down.
        mean_weight = self.beta1 * memory[2] + (1 - self.beta1)
        square_weight = self.beta2 * memory[3] + (1 - self.beta2)
        direction = mean / mean_weight / (np.sqrt(square / square_weight) + self.eps)
        return direction, mean, square, mean_weight, square_weight


Rule = Momentum | RootMeanSquare | Moments

RULES: dict[str, Rule] = {
    "gd": Momentum(),
    "momentum": Momentum(0.9),
    "nesterov": Momentum(0.9, nesterov=True),
    "rmsprop": RootMeanSquare(),
    "adam": Moments(),
}
USUAL_RATES = {"rmsprop": 0.01, "adam": 0.001}


def update(rule: Rule, x: Arrays, gradients: Arrays, memory: Arrays, lr: Array) -> tuple[Arrays, Arrays]:
    """One step for each of the arrays `x`, whose memories lie end to end in `memory`."""
    each, moved, remembered = len(memory) // len(x), [], []
    for place, (old, g) in enumerate(zip(x, gradients, strict=True)):
        direction, *kept = rule(g, *memory[place * each : (place + 1) * each])
        new = old - lr * direction
        moved.append(new if new.dtype == old.dtype else new.astype(old.dtype))
        remembered += kept
    return tuple(moved), tuple(remembered)


def checked(name: str, number: Any, below: float = math.inf, positive: bool = False) -> float:
    """A setting as a float from 0 up to `below`."""
    if isinstance(number, bool) or not isinstance(number, Real):
        raise TypeError(f"{name} must be a number, got {type(number).__name__}")
    large_enough = float(number) > 0 if positive else float(number) >= 0
    if not (large_enough and float(number) < below):
        least, most = "positive" if positive else "at least 0", "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be {least} and {most}, got {number}")
    return float(number)


def checked_rate(lr: Any) -> Rate:
    return lr if callable(lr) else checked("the learning rate lr", lr, positive=True)


def rate_at(lr: Rate, step: int) -> float:
    """The rate for a step, counted from 0. A schedule may give 0, as a warm-up does."""
    return checked(f"the learning rate lr({step})", lr(step)) if callable(lr) else lr
