"""What stands in for one of SciPy's distributions, frozen or not."""

from abc import abstractmethod
from functools import partial
from typing import Any

import scipy.stats

from ..engine.value import holds_values
from . import multivariate, univariate
from .drop_in import either, named

SUMMARIES = {"mean", "median", "var", "std", "moment", "entropy", "interval", "nnlf"}
"""We take over `moment` only to say that it has no derivative."""
METHODS = {*univariate.OUTSIDE, *univariate.QUANTILES, *SUMMARIES}


def _evaluate(name: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
    family = multivariate if name in multivariate.DENSITIES else univariate

    ours = partial(family.summary if method in SUMMARIES else family.evaluate, name, method)
    theirs = getattr(getattr(scipy.stats, name), method)
    title = f"scipy.stats.{name}.{method}"
    return either(title, named(title, ours), theirs, args, kwargs)


class StandIn:
    """It has its own densities and distribution functions. Every other attribute is that of SciPy's object."""

    _name: str

    @abstractmethod
    def _theirs(self) -> Any: ...

    @abstractmethod
    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any: ...

    def __getattr__(self, attribute: str) -> Any:
        if attribute in METHODS and hasattr(getattr(scipy.stats, self._name), attribute):
            return partial(self._call, attribute)
        if attribute.startswith("__"):  # NumPy and `copy` ask, and are no reason to make SciPy's object
            raise AttributeError(attribute)
        return getattr(self._theirs(), attribute)

    def __setattr__(self, attribute: str, value: Any) -> None:
        setattr(self._theirs(), attribute, value)

    def __dir__(self) -> list[str]:
        return dir(self._theirs())


class Distribution(StandIn):
    def __init__(self, name: str) -> None:
        vars(self).update(_name=name, __doc__=getattr(scipy.stats, name).__doc__)

    def _theirs(self) -> Any:
        return getattr(scipy.stats, self._name)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return _evaluate(self._name, method, *args, **kwargs)

    def __call__(self, *args: Any, **kwds: Any) -> "Frozen":
        frozen = Frozen(self._name, args, kwds)
        if self._name in multivariate.DENSITIES and not holds_values((*args, *kwds.values())):
            frozen._theirs()  # SciPy checks their parameters now
        return frozen

    freeze = __call__

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that it passes `isinstance` in SciPy's functions that take a distribution."""
        return type(self._theirs())

    def __reduce__(self) -> Any:
        return Distribution, (self._name,)


class Frozen(StandIn):
    """It is ours even if its parameters are plain, since a prior is asked for its density at a Value."""

    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def __init__(self, name: str, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        vars(self).update(_name=name, args=args, kwds=kwds)

    def _theirs(self) -> Any:
        """Made only on demand, since that takes longer than a density does."""
        if "_made" not in vars(self):
            vars(self)["_made"] = getattr(scipy.stats, self._name)(*self.args, **self.kwds)
        return self._made

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if not holds_values((*args, *kwargs.values(), *self.args, *self.kwds.values())):
            return getattr(self._theirs(), method)(*args, **kwargs)
        parameters = {key: item for key, item in self.kwds.items() if key != "seed"}
        return _evaluate(self._name, method, *args, *kwargs.values(), *self.args, **parameters)

    def __reduce__(self) -> Any:
        return Frozen, (self._name, self.args, self.kwds), vars(self)
