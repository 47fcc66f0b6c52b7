"""An operation: a forward function and one derivative rule per input, side by side."""

import dis
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

Array = Any
"""A number, a NumPy array or a `Value`. Rules are plain NumPy, so they serve all three."""

Rule = Callable[..., Array]

SMALL = 8192
"""A graph keeps arrays of up to this many elements, and larger ones only if a rule needs them."""

OPS: dict[str, "Op"] = {}
"""Every built-in operation, by name."""

SUPPORTED: dict[Any, Callable[..., Any]] = {}
"""What to run when NumPy meets a `Value`, by NumPy function or by ufunc name. The `ops` package fills it."""


class Patch(NamedTuple):
    """A gradient that is `values` at `index` and zero elsewhere, so that `x[i]` need not cost a whole array."""

    at: tuple[Any, ...]
    values: Array


class Op:
    """A rule is `(g, out, *inputs, **params) -> gradient`, where `g` is the gradient that arrived at `out`.

    `None` in place of a rule marks an input with no gradient, such as an index. An operation with no rules at all,
    such as a comparison, gives plain arrays. An operation that takes any number of inputs has the single rule
    `each(position, g, out, inputs, **params)`.

    elementwise: each output element comes from the matching input elements, after broadcasting.
    drops: the operation picks among its inputs, so a zero slope means that the element was left out.
    view: NumPy would return a view of the first input.
    tie: `(out, *inputs, **params) -> mask` of the points where the slope jumps.
    hint: what to write instead, when the gradient here is not finite.
    custom: made by a user, so nothing is known of it but its functions.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *rules: Rule | None,
        each: Rule | None = None,
        elementwise: bool = False,
        drops: bool = False,
        view: bool = False,
        tie: Rule | None = None,
        hint: str = "",
        custom: bool = False,
        small: int = SMALL,
    ) -> None:
        self.name, self.forward, self.each = name, forward, each
        self.rules: tuple[Any, ...] = rules
        self.elementwise, self.drops, self.view, self.tie, self.hint = elementwise, drops, view, tie, hint
        self.custom, self.small = custom, small
        self.differentiable = bool(rules or each)
        if not custom:
            OPS[name] = self

    def __repr__(self) -> str:
        return f"Op({self.name})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(protocol) if self.custom else (_named, (self.name,))

    def needs(self, positions: list[int], count: int) -> set[int]:
        """Which of the `count` inputs the rules at `positions` read; -1 stands for the output."""
        if self.custom:
            return set(range(-1, count))
        if self.each:
            return set(range(count)) if "inputs" in _names_read(self.each) else set()
        needed: set[int] = set()
        for position in positions:
            rule = self.rules[position]
            code = rule.__code__
            names = code.co_varnames[1 : code.co_argcount]
            needed.update(place for place, name in enumerate(names, -1) if name in _names_read(rule))
            needed.update(range(len(names) - 1, count))  # whatever a rule takes as *rest
        return {place for place in needed if place < count}


def _named(name: str) -> Op:
    return OPS[name]


@cache
def _names_read(rule: Rule) -> set[Any]:
    """The variables whose contents a rule mentions. Asking for `x.shape` does not read `x`."""
    names: set[Any] = set()
    for step, following in pairwise(dis.get_instructions(rule)):
        mentioned = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        only_shape = following.opname == "LOAD_ATTR" and following.argval in ("shape", "ndim", "size", "dtype")
        names.update(name for name in (mentioned[:-1] if only_shape else mentioned) if isinstance(name, str))
    return names
