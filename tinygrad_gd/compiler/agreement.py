"""Holding a compiled result to the one that it replaces."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import Value, data_of
from .program import NotRecordable

ROUNDINGS = 1_000
"""The units in the last place by which two ways to compute one formula may differ, as two orders of a sum do."""


class Differs(NotRecordable):
    """The recording of a function did not give what the function gave."""

    def __init__(self) -> None:
        super().__init__("its recording did not give the result of the plain call")


def agree(got: Any, want: Any, scale: float = 0.0) -> bool:
    """Whether two results have the same structure, types, shapes and dtypes, and to rounding the same numbers.

    Rounding is relative to the largest number in each array, or to `scale` if that is larger.
    """
    if type(got) is not type(want):
        return False
    if type(want) is dict:
        return agree(list(got.items()), list(want.items()), scale)
    if isinstance(want, list | tuple):
        return len(got) == len(want) and all(agree(*pair, scale) for pair in zip(got, want, strict=True))
    if isinstance(want, Value | np.ndarray | np.generic | float):
        return _same_numbers(np.asarray(data_of(got)), np.asarray(data_of(want)), scale)
    return bool(got == want)


def agree_across_tiers(got: Sequence[Array], want: Sequence[Array], inputs: Iterable[Array]) -> bool:
    """Native code adds in another order. Near an optimum the terms cancel, so only their size tells the rounding."""
    scale = max(map(_largest, [*want, *inputs]), default=0.0)
    return agree([*map(np.asarray, got)], [*map(np.asarray, want)], scale * ROUNDINGS)


def _same_numbers(got: Array, want: Array, scale: float) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if (got == want).all():
        return True
    if want.dtype.kind not in "fc":
        return False
    slack = ROUNDINGS * float(np.finfo(want.dtype).eps) * max(scale, _largest(want))
    with np.errstate(all="ignore"):
        is_near = np.isfinite(want) & np.isfinite(got) & (abs(got - want) <= slack)
    both_nan = np.isnan(got) & np.isnan(want)
    return bool((is_near | both_nan | (got == want)).all())


def _largest(data: Array) -> float:
    """The size of the largest finite float."""
    data = np.asarray(abs(data) if np.iscomplexobj(data) else data)
    if data.dtype.kind != "f":
        return 0.0
    finite = np.isfinite(data)
    return float(max(data.max(where=finite, initial=0), -data.min(where=finite, initial=0)))
