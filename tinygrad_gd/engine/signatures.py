"""The signatures of a Value's methods, for type checkers and editors. `T` is the result."""

from collections.abc import Sequence
from typing import Literal, Protocol, SupportsIndex, TypeVar

from numpy.typing import ArrayLike, DTypeLike

T = TypeVar("T", covariant=True)
Axes = SupportsIndex | tuple[SupportsIndex, ...] | None
Order = Literal["C", "F"]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


class Total(Protocol[T]):
    def __call__(self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> T: ...


class Extreme(Protocol[T]):
    def __call__(self, axis: Axes = None, *, keepdims: bool = False) -> T: ...


class Spread(Protocol[T]):
    def __call__(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> T: ...


class AlongAxes(Protocol[T]):
    def __call__(self, axis: Axes = ...) -> T: ...


class InOrder(Protocol[T]):
    def __call__(self, order: Order = ...) -> T: ...


class Diagonal(Protocol[T]):
    def __call__(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> T: ...


class Repeat(Protocol[T]):
    def __call__(self, repeats: int | Sequence[int] | ArrayLike, axis: int | None = None) -> T: ...


class Take(Protocol[T]):
    def __call__(
        self, indices: ArrayLike, axis: int | None = None, *, mode: Literal["raise", "wrap", "clip"] = "raise"
    ) -> T: ...


class Rounding(Protocol[T]):
    def __call__(self, decimals: int = 0) -> T: ...
