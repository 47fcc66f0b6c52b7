"""What makes a `Value` act as an array: NumPy's protocols, the methods of ndarray, and the ways out to numbers."""

import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from .advice import FOR_TRIMMING, advice
from .caller import caller_now, is_trimming
from .convert import has_own_meaning
from .core import Array, Variable
from .disguise import APPARENT_CLASS
from .dispatch import METHODS, SUPPORTED, dispatch, implementation
from .errors import GradientError
from .mode import MODE, TRACING, is_tracing, note_stop
from .safety import Guard
from .spellings import ATTRIBUTES, Missing

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from . import signatures as sig

V = TypeVar("V", bound="ArrayMethods")


def takes_over(other: object) -> bool:
    """Whether NumPy's protocol gives `other` its turn: it has ufuncs of its own, or has asked to be left alone."""
    if isinstance(other, Variable | np.ndarray) or not hasattr(type(other), "__array_ufunc__"):
        return False
    return has_own_meaning(other)


def _method(function: Any) -> Any:
    """A method that does what a NumPy function does."""

    def method(self: "ArrayMethods", *args: Any, **kwargs: Any) -> Any:
        ours = None if args or kwargs else SUPPORTED.get(function)
        return ours(self) if ours else dispatch(function, (self, *args), kwargs)

    return method


def _unary(ufunc: np.ufunc) -> Callable[[V], V]:
    return lambda self: self.__array_ufunc__(ufunc, "__call__", self)


def _binary(ufunc: np.ufunc, reflected: bool = False) -> Callable[[V, Any], V]:
    return lambda self, other: self._call_ufunc(ufunc, (other, self) if reflected else (self, other))


def _comparison(ufunc: np.ufunc) -> "Callable[[Any, Any], NDArray[np.bool]]":
    def compare(self: "ArrayMethods", other: Any) -> Any:
        numeric = isinstance(other, int | float | complex | list | tuple) or hasattr(other, "__array__")
        return self._call_ufunc(ufunc, (self, other)) if numeric else NotImplemented

    return compare


class Flat:
    """`a.flat`, by which `a.flat[:: n + 1] += noise` reaches a diagonal."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __iter__(self) -> Any:
        return iter(self.array.ravel())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self.array[self._element(index)]
        return self.array.ravel()[index].copy()

    def __setitem__(self, index: Any, new: Any) -> None:
        if isinstance(index, int | np.integer):
            self.array[self._element(index)] = new
        else:
            np.put(self.array, np.arange(self.array.size)[index], new)

    def _element(self, place: Any) -> tuple[Any, ...]:
        """Its index, so that a loop over the elements does not handle the whole array for each."""
        return np.unravel_index(range(self.array.size)[place], self.array.shape)


class ArrayMethods(Variable):
    __slots__ = ("_guard",)
    _guard: Guard | None
    __array_priority__ = __pandas_priority__ = 10_000  # `series * v` comes to us
    __class__ = APPARENT_CLASS

    def _plain_class(self) -> Any:
        """That of what the plain call has in place of this Value."""
        return np.ndarray if self.shape else self.dtype.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape  # type: ignore[no-any-return]

    @shape.setter
    def shape(self, shape: Any) -> None:
        raise GradientError("a Value keeps its shape. Use `a = a.reshape(shape)` in place of `a.shape = shape`")

    @property
    def ndim(self) -> int:
        return self._array.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        return self._array.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype  # type: ignore[no-any-return]

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar Value has no length and cannot be looped over")
        return self.shape[0]

    # NumPy's protocols

    def _call_with_options(self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A ufunc with keywords, or one of its methods."""
        target, *others = kwargs.get("out", [None])
        has_a_target = isinstance(target, ArrayMethods) and not others
        if method == "__call__":
            if has_a_target:
                return target._receive(ufunc, inputs, **kwargs)
            return dispatch(ufunc, inputs, kwargs)
        if has_a_target:
            kwargs["out"] = target
        writes_to_a_value = method == "at" and isinstance(inputs[0], ArrayMethods)
        if writes_to_a_value and not implementation(ufunc.at):  # graphs share its memory
            raise GradientError(f"`{ufunc.__name__}.at` is not supported: use `np.add.at`, or `a[i] = ...`")
        return dispatch(getattr(ufunc, method), inputs, kwargs)

    def _receive(self: Any, ufunc: np.ufunc, inputs: Any, out: Any, where: Any = True, **options: Any) -> Any:
        """A call of `ufunc` whose `out` is this Value."""
        if where is True:
            self[...] = ufunc(*inputs, **options)
        else:
            with np.errstate(all="ignore"):  # about the elements that are left out
                self[...] = np.where(where, ufunc(*inputs, **options), self)
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _call_ufunc(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
        raise NotImplementedError  # which operands need a closer look is for `Value` to say

    # The operators that the core does not have

    __neg__ = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = _unary(np.absolute)
    __mod__ = _binary(np.remainder)
    __rmod__ = _binary(np.remainder, reflected=True)
    __lt__ = _comparison(np.less)
    __le__ = _comparison(np.less_equal)
    __gt__ = _comparison(np.greater)
    __ge__ = _comparison(np.greater_equal)
    __eq__: Any = _comparison(np.equal)
    _differs_from: Any = _comparison(np.not_equal)
    __divmod__: Any = _binary(np.divmod)
    __rdivmod__: Any = _binary(np.divmod, reflected=True)
    __floordiv__: Any = _binary(np.floor_divide)
    __rfloordiv__: Any = _binary(np.floor_divide, reflected=True)
    __and__ = __rand__ = _binary(np.bitwise_and)
    __or__ = __ror__ = _binary(np.bitwise_or)
    __xor__ = __rxor__ = _binary(np.bitwise_xor)
    __invert__ = _unary(np.invert)

    def __ne__(self, other: Any) -> Any:
        differs = self._differs_from(other)
        may_be_equal = differs is not np.True_ and not self.shape
        if may_be_equal and is_trimming(sys._getframe(1)) and not differs:
            self._refuse_to_drop("NumPy's leaving out a coefficient of 0", FOR_TRIMMING)
        return differs

    # The methods of ndarray, and a few of PyTorch's

    exp = _unary(np.exp)
    log = _unary(np.log)
    log1p = _unary(np.log1p)
    sqrt = _unary(np.sqrt)
    sin = _unary(np.sin)
    cos = _unary(np.cos)
    tanh = _unary(np.tanh)
    abs = _unary(np.absolute)
    sum: "sig.Total[Self]" = _method(np.sum)
    mean: "sig.Total[Self]" = _method(np.mean)
    prod: "sig.Total[Self]" = _method(np.prod)
    var: "sig.Spread[Self]" = _method(np.var)
    std: "sig.Spread[Self]" = _method(np.std)
    max: "sig.Extreme[Self]" = _method(np.max)
    min: "sig.Extreme[Self]" = _method(np.min)
    cumsum: "sig.AlongAxes[Self]" = _method(np.cumsum)
    cumprod: "sig.AlongAxes[Self]" = _method(np.cumprod)
    squeeze: "sig.AlongAxes[Self]" = _method(np.squeeze)
    ravel: "sig.InOrder[Self]" = _method(np.ravel)
    copy: "sig.InOrder[Self]" = _method(np.copy)
    swapaxes: Callable[[int, int], Self] = _method(np.swapaxes)
    repeat: "sig.Repeat[Self]" = _method(np.repeat)
    take: "sig.Take[Self]" = _method(np.take)
    dot: Callable[[Any], Self] = _method(np.dot)
    trace: "sig.Diagonal[Self]" = _method(np.trace)
    diagonal: "sig.Diagonal[Self]" = _method(np.diagonal)
    argmax: "sig.Extreme[NDArray[np.intp]]" = _method(np.argmax)
    argmin: "sig.Extreme[NDArray[np.intp]]" = _method(np.argmin)
    argsort: "sig.AlongAxes[NDArray[np.intp]]" = _method(np.argsort)
    argpartition: "Callable[..., NDArray[np.intp]]" = _method(np.argpartition)
    searchsorted: "Callable[..., NDArray[np.intp]]" = _method(np.searchsorted)
    put: Callable[..., None] = _method(np.put)
    any: "sig.Extreme[NDArray[np.bool]]" = _method(np.any)
    all: "sig.Extreme[NDArray[np.bool]]" = _method(np.all)
    nonzero: "Callable[[], tuple[NDArray[np.intp], ...]]" = _method(np.nonzero)
    round: "sig.Rounding[NDArray[Any]]" = _method(np.round)

    def relu(self) -> Self:
        return METHODS[ArrayMethods.relu](self)  # type: ignore[no-any-return]

    def sigmoid(self) -> Self:
        return METHODS[ArrayMethods.sigmoid](self)  # type: ignore[no-any-return]

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return self.swapaxes(-1, -2)

    flat = property(Flat, lambda self, new: Flat(self).__setitem__(slice(None), new))

    @property
    def real(self) -> Self:
        return dispatch(np.real, (self,), {})  # type: ignore[no-any-return]

    @real.setter
    def real(self: Any, new: Any) -> None:
        self[...] = np.real(new) + 1j * self.imag if self.dtype.kind == "c" else new

    @property
    def imag(self) -> Self:
        return dispatch(np.imag, (self,), {})  # type: ignore[no-any-return]

    @imag.setter
    def imag(self: Any, new: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("a real array has no imaginary part to set: make it with `dtype=complex`")
        self[...] = self.real + 1j * np.real(new)

    def transpose(self, *axes: Any) -> Self:
        if not axes:
            return SUPPORTED[np.transpose](self)  # type: ignore[no-any-return]
        order = axes[0] if len(axes) == 1 else axes
        return dispatch(np.transpose, (self, order), {})  # type: ignore[no-any-return]

    def reshape(self, *shape: Any, order: "sig.Order" = "C") -> Self:
        if not shape:
            raise TypeError("`reshape` needs a shape: that of a single number is `()`")
        lengths = shape[0] if len(shape) == 1 else shape
        if type(lengths) is tuple and order == "C":  # the usual call, which needs no help from `dispatch`
            return SUPPORTED[np.reshape](self, lengths)  # type: ignore[no-any-return]
        return dispatch(np.reshape, (self, lengths, order), {})  # type: ignore[no-any-return]

    def astype(
        self, dtype: Any, order: str = "K", casting: "sig.Casting" = "unsafe", subok: bool = True, copy: bool = True
    ) -> Self:
        return SUPPORTED[np.astype](self, dtype, order, casting, subok, copy)  # type: ignore[no-any-return]

    def clip(self, min: Any = None, max: Any = None, out: None = None) -> Self:
        return dispatch(np.clip, (self, min, max), {"out": out})  # type: ignore[no-any-return]

    def conj(self) -> Self:
        return self._call_ufunc(np.conjugate, (self,)) if self.dtype.kind == "c" else self  # as in NumPy, no copy

    conjugate = conj

    def flatten(self, order: "sig.Order" = "C") -> Self:
        return self.ravel(order).copy()

    def sort(self: Any, axis: int = -1, kind: Any = None, order: None = None, *, stable: bool | None = None) -> None:
        self[...] = np.sort(self, operator.index(axis), kind, order, stable=stable)

    def partition(self: Any, kth: Any, axis: int = -1, kind: Any = "introselect", order: None = None) -> None:
        self[...] = np.partition(self, kth, operator.index(axis), kind, order)

    def fill(self: Any, value: Any) -> None:
        if np.ndim(value):
            raise ValueError(f"`fill` takes one number, not shape {np.shape(value)}: write `a[...] = value`")
        self[...] = value

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in ATTRIBUTES]

    # The ways out

    def item(self, *index: int) -> float:
        """The plain Python number, outside the graph."""
        if self._node is not None:
            note_stop(".item()")
        return self._read().item(*index)  # type: ignore[no-any-return]

    def tolist(self) -> Any:
        return self._read("`tolist()`", "`list(v)` for a list of Values, or `v.data.tolist()`").tolist()

    def __hash__(self) -> int:
        """A constant number is a key as that number is. Any other Value is a key by its identity."""
        if self._node or self.shape:
            self._only_as_a_value("it uses an array as a key")
            return object.__hash__(self)
        return hash(self._read())

    def _only_as_a_value(self, reason: str) -> None:
        """While recording, a constant may stand in for a plain number, which would answer differently."""
        if not self._node and (tape := MODE.get().tape):
            tape.spoil(reason)

    def __bool__(self) -> bool:
        truth: Any = self if self.dtype.kind == "b" else self != 0
        return bool(truth._read() if isinstance(truth, ArrayMethods) else truth)

    def __float__(self) -> float:
        return float(self._converted("a plain number"))

    def __complex__(self) -> complex:
        return complex(self._converted("a plain number"))

    def __int__(self) -> int:
        return int(self._converted("an integer", is_integer=True))

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        """This and the next three are steps, so they lose no gradient."""
        return int(np.round(self)) if ndigits is None else np.round(self, ndigits)

    def __floor__(self: Any) -> int:
        return int(np.floor(self))

    def __ceil__(self: Any) -> int:
        return int(np.ceil(self))

    def __trunc__(self: Any) -> int:
        return int(np.trunc(self))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only a single integer can serve as a position or a count")
        return operator.index(self._read())

    def __format__(self, spec: str) -> str:
        return format(self._read(), spec) if spec else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> "NDArray[Any]":
        is_tracked = self._node and MODE.get().tracking
        if is_tracked and not self.shape and dtype in (None, object):
            box = np.empty((), object)  # lets `np.array([v1, v2])` hold the Values themselves
            box[()] = self
            if tracing := TRACING.get():
                tracing.made_objects = True
            return box
        array = np.array(
            self._converted("a plain array", np.dtype(dtype).kind in "iu"), dtype, copy=copy or None
        ).view()
        array.flags.writeable = bool(copy)  # graphs may share this memory
        return array

    def _converted(self, into: str, is_integer: bool = False) -> Array:
        """The data, for a conversion that Python or NumPy has asked for on someone's behalf."""
        if self._node and MODE.get().tracking:
            self._refuse_to_drop(f"turning it into {into}", advice(caller_now(), is_tracing(), is_integer))
        return self._read()

    def _plain(self, action: str, instead: str) -> Any:
        """What this Value stands for, to be given to a function that we cannot follow."""
        self._refuse_to_drop(action, instead)
        return np.asarray(self)

    def _read(self, action: str = "", instead: str = "") -> Array:
        """The data, for use outside the graph. With an `action` to name, only if no gradient is lost by it."""
        if action:
            self._refuse_to_drop(action, instead)
        if self._guard:
            self._guard.check()
        if tape := MODE.get().tape:
            tape.read(self._array)
        return self._array

    def _refuse_to_drop(self, action: str, instead: str) -> None:
        if self._node and MODE.get().tracking:
            refusal = GradientError(f"a Value would lose its gradient through {action}. Use {instead}")
            if tracing := TRACING.get():
                tracing.refusal = refusal, caller_now()
            raise refusal


for _name in ATTRIBUTES:
    setattr(ArrayMethods, _name, Missing(_name))
