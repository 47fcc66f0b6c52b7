"""Making an `Op` with its traits, and the list of all that are built in."""

from collections.abc import Sequence
from typing import Any

from .core import INPUT, Op, Rule
from .traits import OUT, Native, Pattern, Traits

OPS: dict[str, Op] = {}
"""By name, which is how a stored graph refers to them."""

_POSITIONS = {"out": OUT, "x": 0, "y": 1, "z": 2}


def define(name: str, forward: Rule, *rules: Rule | None, each: Rule | None = None, **traits: Any) -> Op:
    """An operation. `Traits` lists the keywords, of which three have a short form.

    reads: for each rule, or once for all, some of the words `out`, `x`, `y` and `z` (the first three inputs).
    symbol: for an operator, its `notation` and `code` at once.
    native: a formula for floats alone.
    """
    if "reads" in traits:
        traits["reads"] = _positions(traits["reads"], len(rules) or 1)
    if symbol := traits.pop("symbol", ""):
        traits["notation"] = traits["code"] = f"{{0}} {symbol} {{1}}"
    if isinstance(traits.get("native"), str):
        traits["native"] = Native(traits["native"])
    if traits.get("elementwise"):
        traits.setdefault("pattern", Pattern.MAP)
        if traits.get("identity"):
            traits.setdefault("native", Native("{0}", "{0}", "{0}", exact=True))
    op = Op(name, forward, *rules, each=each)
    op.traits = Traits(**traits)
    if not op.traits.custom:
        OPS[name] = op
    return op


def _positions(reads: str | Sequence[str], rules: int) -> tuple[frozenset[int], ...]:
    words = [reads] * rules if isinstance(reads, str) else reads
    return tuple(frozenset(_POSITIONS[word] for word in each.split()) for each in words)


def is_differentiable(op: Op) -> bool:
    return bool(op.rules or op.each)


def has_rule(op: Op, position: int) -> bool:
    """An input with no rule, such as an index or a condition, is always a constant."""
    return bool(op.each or (position < len(op.rules) and op.rules[position]))


def is_linear(op: Op, position: int) -> bool:
    """A rule that reads no numbers only moves and adds up gradients."""
    reads = op.traits.reads
    return reads is not None and not reads[0 if op.each else position]


def needed(op: Op, parents: Sequence[Any]) -> set[int]:
    """The positions, and perhaps `OUT`, whose numbers the backward pass will read. `parents` is None at a constant."""
    reads = op.traits.reads
    if reads is None:
        return {OUT, *range(len(parents))}
    if op.each:
        return set(reads[0])
    found: set[int] = set()
    for position, parent in enumerate(parents):
        if parent:
            found |= reads[position]
        if not has_rule(op, position):
            found.add(position)
    return found


OPS["input"] = INPUT
INPUT.traits = Traits(elementwise=True, reads=(frozenset(),), notation="{0}")
