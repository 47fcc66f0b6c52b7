"""Functions that are composed of operations, but are known by a name of their own, as `cross_entropy` is."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, TypeVar

from numpy import asarray, generic, ndarray

from .convert import is_column_or_table
from .core import NO_PARAMS, Node, history, numbers
from .memory import Forgotten
from .spellings import refuse_foreign
from .traits import SMALL
from .value import Value, as_value, frozen, holds_values, node_of

F = TypeVar("F", bound=Callable[..., Any])
_SEQUENCES = (ndarray, list)
_SETTINGS = (int, float, generic, str, type(None))

Textbook = Callable[..., tuple[str, ...]]
"""`(g, out, *arguments) -> formulas`: how a textbook writes the gradient of each input.

It is for display alone, and a test holds it to the backward pass. Each argument comes as a symbol, which an
f-string writes by its name. It has a `shape`, a `size` and, unless they were too many to keep, its `numbers`.
"""

TEXTBOOK: dict[str, Textbook] = {}
"""By the function's name, which is how a stored graph refers to it."""


class Call(NamedTuple):
    """One call of such a function. Each node that it made holds this as its `call`, and the newest is its result."""

    name: str
    arguments: tuple[Any, ...]
    """As they were given, but a tracked Value as its node, and other arrays as their numbers."""
    options: dict[str, Any] = NO_PARAMS
    """The same for those given by keyword."""
    size: int = 0
    """How many nodes it made."""
    has_textbook: bool = False

    @property
    def inputs(self) -> tuple[Node, ...]:
        """The tracked arguments."""
        return tuple(each for each in (*self.arguments, *self.options.values()) if isinstance(each, Node))


def composed(function: F, has_textbook: bool = False) -> F:
    """Mark the nodes that `function` makes as its own. Where such functions call each other, the outer name counts."""

    @wraps(function)
    def named(*args: Any, **options: Any) -> Any:
        args = tuple(map(_stacked, args))
        if options:
            options = {key: _stacked(option) for key, option in options.items()}
        first = next(numbers)
        try:
            result = function(*args, **options)
        except TypeError:
            refuse_foreign(options.keys() - signature(function).parameters.keys(), function.__name__)
            raise
        output = node_of(result)
        if output and output.number > first:
            made = [node for node in history(output, first) if node.number > first]
            kept = {key: _kept(option) for key, option in options.items()} if options else NO_PARAMS
            call = Call(function.__name__, tuple(map(_kept, args)), kept, len(made), has_textbook)
            for node in made:
                node.call = call
        return result

    return named  # type: ignore[return-value]


def composed_with(formulas: Textbook) -> Callable[[F], F]:
    """`composed`, with the `formulas` by which drawings and explanations show it as one step."""

    def register(function: F) -> F:
        TEXTBOOK[function.__name__] = formulas
        return composed(function, has_textbook=True)

    return register


def _stacked(argument: Any) -> Any:
    """A list of Values is one input, and stacking it is no part of the function."""
    node_of(argument)  # nor is putting together an array that was filled, which this look brings about
    return as_value(argument) if type(argument) in _SEQUENCES and holds_values(argument) else argument


def _kept(argument: Any) -> Any:
    """`argument` in a form that no one can change. A large array is not worth a copy, nor an unknown object a place."""
    if isinstance(argument, Value):
        return node_of(argument) or frozen(argument)
    if isinstance(argument, _SETTINGS):
        return argument
    if isinstance(argument, _SEQUENCES) or is_column_or_table(argument):
        array = asarray(argument)
        if array.dtype.kind not in "biufc":
            return ...
        return array.copy() if array.size <= SMALL else Forgotten(array.shape, array.dtype)
    are_settings = type(argument) is tuple and all(isinstance(part, _SETTINGS) for part in argument)
    return argument if are_settings else ...
