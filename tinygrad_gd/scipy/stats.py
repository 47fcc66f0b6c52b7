"""`scipy.stats`, in which the distributions take Values."""

from functools import partial
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from ..engine.core import Array
from ..engine.value import as_value
from .distributions import Distribution
from .drop_in import drop_in, passed_on
from .hooks import is_univariate
from .multivariate import DENSITIES

__dir__ = partial(dir, scipy.stats)


def __getattr__(name: str) -> Any:
    theirs = passed_on(scipy.stats, name)
    if name in DENSITIES or is_univariate(theirs):
        return globals().setdefault(name, Distribution(name))
    return theirs


@drop_in
def entropy(pk: Array, qk: Array = None, base: float | None = None, axis: Any = 0, **options: Any) -> Array:
    if options:
        raise NotImplementedError(" with `nan_policy` or `keepdims`")
    given = np.broadcast_arrays(*[as_value(each) for each in (pk, qk) if each is not None])
    shares = [each / each.sum(axis, keepdims=True) for each in given]
    terms = scipy.special.entr(*shares) if qk is None else scipy.special.rel_entr(*shares)
    return terms.sum(axis) if base is None else terms.sum(axis) / np.log(base)
