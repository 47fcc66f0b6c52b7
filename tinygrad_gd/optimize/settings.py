"""Checking the arguments of `minimize` and `fit`, and choosing what they leave open."""

from numbers import Integral
from typing import Any, Literal

from .diagnosis.advice import starting_rate
from .methods.steppers import cheapest
from .problem import Problem
from .rules import RULES, USUAL_RATES, Rate, checked_rate

MethodName = Literal["gauss-newton", "lbfgs", "newton", "gd", "momentum", "nesterov", "rmsprop", "adam"]
SEARCHES = ("gauss-newton", "lbfgs", "newton")


def checked_count(name: str, number: Any, least: int) -> int:
    whole = number.is_integer() if isinstance(number, float) else isinstance(number, Integral)
    if not whole or isinstance(number, bool) or number < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {number!r}")
    return int(number)


def chosen(problem: Problem, method: str | None, lr: Any, batch_size: int | None) -> tuple[str, Rate | None]:
    """The method, and its rate unless it needs none."""
    if method is None and lr is None:
        return "auto" if batch_size else cheapest(problem), None
    if method in SEARCHES:
        if lr is not None or batch_size:
            raise ValueError(
                f"{method} chooses its own steps on all the data: pass no lr, and to `fit` batch_size=None"
            )
        if method == "gauss-newton" and not (problem.table.in_memory and problem.is_sum_of_squares()):
            raise ValueError(
                "gauss-newton needs a sum of squares that backpropagation can follow, on data in memory: "
                "leave method out"
            )
        return method, None
    method = "gd" if method is None else method
    if method not in RULES:
        raise ValueError(f"unknown method {method!r}: choose from {', '.join([*RULES, *SEARCHES])}")
    if lr is None:
        lr = USUAL_RATES.get(method) or starting_rate(problem, RULES[method], batch_size) or 0.01
    return method, checked_rate(lr)
