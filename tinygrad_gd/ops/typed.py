"""Types for the public functions that give a Value when they are given one, and plain numbers otherwise."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, overload

from ..engine.value import Value

P = ParamSpec("P")

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    class Activation(Protocol[P]):
        @overload
        def __call__(self, x: Value, *args: P.args, **kwargs: P.kwargs) -> Value: ...
        @overload
        def __call__(self, x: ArrayLike, *args: P.args, **kwargs: P.kwargs) -> NDArray[np.floating[Any]]: ...

    class NamedLoss(Protocol[P]):
        @overload
        def __call__(self, prediction: Value, target: ArrayLike, *args: P.args, **kwargs: P.kwargs) -> Value: ...
        @overload
        def __call__(self, prediction: ArrayLike, target: Value, *args: P.args, **kwargs: P.kwargs) -> Value: ...
        @overload
        def __call__(self, prediction: ArrayLike, target: ArrayLike, *args: P.args, **kwargs: P.kwargs) -> float: ...


def activation(function: Callable[Concatenate[Any, P], Any]) -> "Activation[P]":
    return function  # type: ignore[return-value]


def named_loss(function: Callable[Concatenate[Any, Any, P], Any]) -> "NamedLoss[P]":
    return function  # type: ignore[return-value]
