"""`scipy.stats`, in which the distributions take Values."""

from functools import partial
from typing import Any

import scipy.stats

from .distributions import Distribution
from .drop_in import passed_on
from .hooks import is_univariate
from .multivariate import DENSITIES

__dir__ = partial(dir, scipy.stats)


def __getattr__(name: str) -> Any:
    theirs = passed_on(scipy.stats, name)
    if name in DENSITIES or is_univariate(theirs):
        return globals().setdefault(name, Distribution(name))
    return theirs
