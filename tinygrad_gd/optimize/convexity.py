"""Whether a loss is convex, so that a long step downhill cannot lead into a trap."""

import numpy as np

from ..engine.core import Array
from .data import cut
from .sample import REFUSALS, Sample

TRIALS = 32
"""One chord that shows a downward bend settles it, and a network has many."""
ROWS = 2
"""Over many rows the upward bends add up and the downward ones cancel. Few rows are also cheap."""
LONGEST, SHORTEST = 10, 0.01
"""Chords, in the elements' sizes. A bend may lie far off, or be too slight to show between distant points."""


def is_convex(sample: Sample, x: Array, among: Array = True) -> bool:
    """Whether, in the elements `among`, the loss is never above the middle of a chord, long or short."""
    rng, sizes = np.random.default_rng(0), among * sample.sizes(x)
    for rows, length in zip(sample.draw(rng, TRIALS, ROWS), np.geomspace(LONGEST, SHORTEST, TRIALS), strict=True):
        a, b = sample.bounds.clip(x + length * sizes * rng.normal(size=(2, x.size)))
        batch = cut(sample.columns, rows)
        try:
            at_a, at_b, between = (sample.loss_on(batch, point) for point in (a, b, (a + b) / 2))
        except REFUSALS:
            return False
        if between - (at_a + at_b) / 2 > sample.problem.precision * (abs(at_a) + abs(at_b)):
            return False
    return True
