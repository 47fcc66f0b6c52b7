"""Functions that are composed of operations, but are known by a name of their own, as `cross_entropy` is."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from .core import Node, history, numbers
from .value import node_of

F = TypeVar("F", bound=Callable[..., Any])


class Call(NamedTuple):
    """One call of such a function. Each node that it made holds this as its `call`, and the newest is its result."""

    name: str
    inputs: tuple[Node, ...]
    """The tracked arguments that it used."""


def composed(function: F) -> F:
    """Mark the nodes that `function` makes as its own. Where such functions call each other, the outer name counts."""

    @wraps(function)
    def named(*args: Any, **options: Any) -> Any:
        first = next(numbers)
        result = function(*args, **options)
        output = node_of(result)
        if output and output.number > first:
            made = history(output, first)
            call = Call(function.__name__, tuple(node for node in map(node_of, args) if node in made))
            for node in made:
                if node.number > first:
                    node.call = call
        return result

    return named  # type: ignore[return-value]
