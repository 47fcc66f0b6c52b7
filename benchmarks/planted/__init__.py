"""Layers with right backward passes, and mistakes to plant in them, each as a piece of text and its replacement."""

from typing import NamedTuple


class Planted(NamedTuple):
    layer: str
    right: str
    wrong: str
    kinds: str  # the names that would be true of it, from `benchmarks.mistakes.KINDS`, with spaces between
