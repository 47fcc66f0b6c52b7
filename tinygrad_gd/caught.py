"""A function may catch our refusal: `except Exception: return np.inf` is common in a loss. Its gradient would be 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .engine.advice import OUR_NUMPY
from .engine.core import Array
from .engine.errors import GradientError
from .engine.mode import TRACING, Tracing, using
from .engine.value import as_value, data_of, node_of
from .tree import leaves

_OF_OBJECTS = f"NumPy cannot work on an array of objects. Use {OUR_NUMPY}"


def minding_refusals(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `f`, which is being traced. If it catches a refusal and so comes to another result, raise that after all."""
    result, tracing = f(*args, **kwargs), TRACING.get()
    refusal = tracing and _perhaps_caught(tracing, result)
    if not refusal:
        return result
    again = Tracing()
    with using(tracking=False, tape=None), again:  # there is no gradient to lose now, but for an inner transform's
        unrefused = f(*args, **kwargs)
    if again.refusal or not _are_close(_numbers(result), _numbers(unrefused)):
        refusal.add_note("The function caught this error, and so may give another result than the plain call does.")
        raise refusal
    return result


def _perhaps_caught(tracing: Tracing, result: Any) -> GradientError | None:
    """Ours is on record. NumPy's own, about an array of Values, is not: the sign of that is a result with no graph."""
    if tracing.refusal:
        return tracing.refusal[0]
    return GradientError(_OF_OBJECTS) if tracing.made_objects and _is_constant(result) else None


def _is_constant(result: Any) -> bool:
    return not any(node_of(as_value(leaf)) for leaf in leaves(result) if leaf is not None)


def _numbers(result: Any) -> list[Array]:
    return [data_of(as_value(leaf)) * 1.0 for leaf in leaves(result) if leaf is not None]


def _are_close(ours: list[Array], theirs: list[Array]) -> bool:
    """To half their digits, since a fallback may be another formula for the same."""
    if [each.shape for each in ours] != [each.shape for each in theirs]:
        return False
    pairs = zip(ours, theirs, strict=True)
    return all(np.allclose(a, b, np.finfo(a.dtype).eps ** 0.5, 0, equal_nan=True) for a, b in pairs)
