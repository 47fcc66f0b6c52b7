"""What is known about an operation besides its rules. Whoever needs to know reads it here, and never tests a name."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

SMALL = 8192
"""A graph keeps arrays of up to this many elements, and larger ones only if a rule reads them."""

OUT = -1
"""Stands for the output among the positions that a rule reads."""


class Use(NamedTuple):
    """One use of an operation, to be written down. `args` and `out` have a shape and a dtype, if no numbers."""

    operands: Sequence[str]
    params: dict[str, Any]
    args: Sequence[Any] = ()
    out: Any = None
    result: str = ""
    """In compiled code, the variable that is being assigned."""
    hold: Any = None
    """In compiled code, `(thing, wish) ->` the name by which the source can use that thing."""


Template = str | Callable[[Use], str]
"""Python source with `{0}`, `{1}`, ... for the operands, or a function that writes it. Empty if there is none."""


class Pattern(Enum):
    """The kind of loop that computes an operation."""

    MAP = auto()
    REDUCE = auto()
    CONTRACT = auto()
    GATHER = auto()
    SCATTER = auto()
    STORE = auto()
    JOIN = auto()
    RESHAPE = auto()
    TRANSPOSE = auto()
    BROADCAST = auto()
    ALL_FINITE = auto()


class Cost(Enum):
    """Of one element, in native code."""

    CHEAP = auto()  # computing it again beats storing it
    USUAL = auto()
    SLOW = auto()  # a dozen additions or more, as for `exp`


class Native(NamedTuple):
    """One element of the result as a scalar formula, by the result's type. NumPy runs whatever has none."""

    floats: Template = ""
    integers: Template = ""
    booleans: Template = ""
    exact: bool = False
    """Nothing is rounded, so float32 need not be widened."""
    compares: bool = False
    """The operands keep their own common type, and do not take the result's."""
    valid: str = ""
    """Where the formula holds."""
    combine: str = ""
    """How a reduction joins its elements: add, max, min, all or any."""
    finish: str = ""
    """What a reduction then does with the total `{0}` of `{count}` elements."""


class Traits:
    """Each has a default that is right for any operation, if not the fastest or the prettiest."""

    # For the backward pass
    elementwise: bool = False
    """Each output element comes from the matching input elements, after broadcasting."""
    drops: bool = False
    """It picks among its inputs, so a zero slope means that the element was left out."""
    absorbs: Callable[..., Any] | None = None
    """`(out, *inputs) -> mask` of the results that stay as they are whatever an input that is NaN may be."""
    overflows: bool = False
    """Finite inputs can give infinity."""
    tie: Callable[..., Any] | None = None
    """`(out, *inputs, **params) -> mask` of the points where the slope jumps."""
    degenerates: bool = False
    """A factorisation, whose rule is 0 / 0 at equal eigenvalues. The careful pass gives it its mask, as `live=`."""
    hint: str = ""
    """What to write instead, when the gradient here is not finite."""
    linear_in: int | None = None
    """The position of an input in which it is linear, as long as the other is constant."""
    view: bool = False
    """NumPy would return a view of the first input."""
    custom: bool = False
    """Made by a user, so nothing is known of it but its functions."""

    # For memory and for speed
    reads: tuple[frozenset[int], ...] | None = None
    """For each rule, the positions whose numbers it reads. `None` means all of them."""
    small: int = SMALL
    batch: Callable[..., Any] | None = None
    """A `pull` for gradients that have one more axis, at the end. See `ops/batching.py`."""

    # For formulas
    notation: Template = ""
    """How a textbook writes it, if not as `name(operands)`."""
    slope: Template = ""
    """How a textbook writes the slope of a function of one input, if its rule takes another form for accuracy."""
    locally: Callable[..., str] | None = None
    """`(out, *inputs) -> notation` that is better at this point, or an empty one."""

    # For the compiler
    code: Template = ""
    """Source that gives what `forward` gives, but sooner."""
    ufunc: Any = None
    """A NumPy ufunc that gives what `forward` gives, and so can write into a buffer."""
    identity: bool = False
    """If the result has its first input's shape and dtype, it is that input."""
    unit: float | None = None
    """A second operand that changes nothing."""
    commutes: bool = False
    raises: bool = False
    """It may raise on some numbers, so it must run even if its result is not used."""
    pattern: Pattern | None = None
    native: Native = Native()
    cost: Cost | Callable[[Use], Cost] = Cost.USUAL

    def __init__(self, **given: Any) -> None:
        if unknown := given.keys() - _DEFAULTS.keys():
            raise TypeError(f"an operation has no trait called {', '.join(unknown)}")
        vars(self).update(_DEFAULTS, **given)  # Python finds an object's own attributes sooner than those of its class


_DEFAULTS = {name: getattr(Traits, name) for name in Traits.__annotations__}


def written(template: Template, use: Use) -> str:
    """`template`, filled in."""
    if callable(template):
        return template(use)
    return template.format(*use.operands)
