"""`numpy.polynomial`, whose `polyval`, `chebval`, `legval` and their kin here take Values."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.core import Array
from ..engine.value import as_value
from .lists import Function, in_play, mirror

_EVALUATORS = {
    "polynomial": "polyval", "chebyshev": "chebval", "legendre": "legval",
    "hermite": "hermval", "hermite_e": "hermeval", "laguerre": "lagval",
}  # fmt: skip


def _evaluating(numpys: Function) -> Function:
    """NumPy's own recurrence runs on Values, if it gets the coefficients as a vector of objects."""

    def evaluate(x: Any, c: Any, tensor: bool = True) -> Array:
        if not in_play([x, c]):
            return numpys(x, c, tensor)
        x, c = as_value(x), np.atleast_1d(as_value(c))
        c = c if c.dtype.kind in "fc" else c.astype(float)
        if tensor and c.ndim > 1:  # each series at every point
            c = c.reshape(c.shape + (1,) * x.ndim)
        return numpys(x, np.fromiter(c, object, len(c)), tensor=False)

    return evaluate


def _series(name: str, evaluator: str) -> ModuleType:
    theirs, ours = getattr(np.polynomial, name), ModuleType(f"{__name__}.{name}")
    vars(ours).update(mirror(theirs, ours.__name__, {evaluator: _evaluating(getattr(theirs, evaluator))}))
    return sys.modules.setdefault(ours.__name__, ours)  # where `import` looks for it


if TYPE_CHECKING:
    from numpy.polynomial import *  # noqa: F403
else:
    globals().update(mirror(np.polynomial, __name__, {name: _series(name, each) for name, each in _EVALUATORS.items()}))
