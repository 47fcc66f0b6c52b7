"""What makes a `Value` act as an array: NumPy's dispatch, the methods of ndarray, and the ways out to plain numbers."""

import inspect
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import GradientError
from .graph import Node
from .mode import MODE
from .op import SUPPORTED, Array
from .views import Alias

if TYPE_CHECKING:
    from .value import Value

_WHOLE = (np.sum, np.mean)  # nearly every loss ends in one, so they skip the checks of their arguments
_TO_ARRAY = (
    "`np.stack` or `np.concatenate` to join Values, `np.zeros_like(v)` for an array to fill, "
    "`tg.constant(frame) @ w` in place of `frame @ w` or `array.dot(w)`, or `v.data` to drop it on purpose"
)
_TO_NUMBER = (
    "`np.sin(v)` and its like in place of `math.sin(v)`, `np.stack(values)` in place of a list of them, "
    "`np.zeros_like(v)` for an array to fill, or `v.item()` to drop it on purpose"
)


def _method(function: Any, reflected: bool = False) -> Callable[..., "Value"]:
    """A method that does what a NumPy function, or the ufunc of that name, does."""

    def method(self: "NumPyAPI", *args: Any, **kwargs: Any) -> Any:
        if not args and not kwargs:
            return SUPPORTED[function](self)
        return _dispatch(function, (*args, self) if reflected else (self, *args), kwargs)

    return method


def _plain_method(function: Any, reflected: bool = False) -> Callable[..., Any]:
    """The same, for a result that has no gradient and so is not a Value."""
    return _method(function, reflected)


def _comparison(name: str) -> Callable[..., Any]:
    def compare(self: "NumPyAPI", other: Any) -> Any:
        numeric = isinstance(other, int | float | list | tuple) or hasattr(other, "__array__")
        return SUPPORTED[name](self, other) if numeric else NotImplemented

    return compare


class NumPyAPI:
    __slots__ = ()
    _data: Array
    _node: Node | None
    _alias: Alias | None
    __array_priority__ = __pandas_priority__ = 10_000  # `series * v` comes to us

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return len(self._data.shape)

    @property
    def size(self) -> int:
        return int(self._data.size)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype  # type: ignore[no-any-return]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar Value has no length and cannot be looped over")
        return self.shape[0]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            if not kwargs and (ours := SUPPORTED.get(ufunc.__name__)):
                return ours(*inputs)
            if isinstance(out := kwargs.get("out", [None])[0], NumPyAPI) and len(kwargs) == 1:
                out.fill(ufunc(*inputs))
                return out
            return _dispatch(ufunc.__name__, inputs, kwargs, ufunc)
        if (
            method == "at" and ufunc is not np.add and isinstance(inputs[0], NumPyAPI)
        ):  # it would write to shared memory
            raise GradientError(f"`{ufunc.__name__}.at` is not supported: use `np.add.at`, or `a[i] = ...`")
        return _dispatch(f"{ufunc.__name__}.{method}", inputs, kwargs, getattr(ufunc, method))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in _WHOLE and len(args) == 1 and not kwargs:
            return SUPPORTED[function](self)
        return _dispatch(function, args, kwargs)

    __neg__, __pos__, __abs__ = _method("negative"), _method("positive"), _method("absolute")
    __mod__, __rmod__ = _method("remainder"), _method("remainder", True)
    __divmod__, __rdivmod__ = _plain_method("divmod"), _plain_method("divmod", True)
    __floordiv__, __rfloordiv__ = _plain_method("floor_divide"), _plain_method("floor_divide", True)
    __lt__, __le__, __eq__ = _comparison("less"), _comparison("less_equal"), _comparison("equal")
    __gt__, __ge__, __ne__ = _comparison("greater"), _comparison("greater_equal"), _comparison("not_equal")
    __and__ = __rand__ = _plain_method("bitwise_and")
    __or__ = __ror__ = _plain_method("bitwise_or")
    __xor__ = __rxor__ = _plain_method("bitwise_xor")
    __invert__, __round__ = _plain_method("invert"), _plain_method(np.round)

    exp, log, log1p, sqrt = _method("exp"), _method("log"), _method("log1p"), _method("sqrt")
    sin, cos, tanh, abs = _method("sin"), _method("cos"), _method("tanh"), _method("absolute")
    relu, sigmoid, conj = _method("relu"), _method("expit"), _method("conjugate")
    sum, mean, prod, var, std = _method(np.sum), _method(np.mean), _method(np.prod), _method(np.var), _method(np.std)
    max, min, cumsum, cumprod = _method(np.max), _method(np.min), _method(np.cumsum), _method(np.cumprod)
    ravel, squeeze, swapaxes, repeat = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes), _method(np.repeat)
    dot, trace, diagonal, take = _method(np.dot), _method(np.trace), _method(np.diagonal), _method(np.take)
    clip, copy, astype = _method(np.clip), _method(np.copy), _method("astype")
    argmax, argmin, argsort = _plain_method(np.argmax), _plain_method(np.argmin), _plain_method(np.argsort)
    any, all, nonzero = _plain_method(np.any), _plain_method(np.all), _plain_method(np.nonzero)
    round, conjugate = __round__, conj

    @property
    def T(self) -> "Value":
        return self.transpose()

    @property
    def mT(self) -> "Value":
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: Any) -> "Value":
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, order: str = "C") -> "Value":
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, order)

    def flatten(self, order: str = "C") -> "Value":
        return self.ravel(order).copy()

    def sort(self: Any, axis: int = -1) -> None:
        self[...] = np.sort(self, axis)

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def item(self, *index: int) -> Any:
        """The plain Python number, outside the graph."""
        return self._read().item(*index)

    def tolist(self) -> Any:
        return self._read("`tolist()`", "`list(v)` for a list of Values, or `v.data.tolist()`").tolist()

    def __hash__(self) -> int:
        self._only_as_a_value("it uses a computed number as a key")
        return object.__hash__(self)

    def _only_as_a_value(self, reason: str) -> None:
        """While recording, a constant may stand in for a plain number, which would answer differently."""
        if not self._node and (tape := MODE.get().tape):
            tape.spoil(reason)

    def __bool__(self) -> bool:
        truth: Any = self if self.dtype == bool else self != 0
        return bool(truth._read() if isinstance(truth, NumPyAPI) else truth)

    def __float__(self) -> float:
        return float(self._read("turning it into a plain number", _TO_NUMBER))

    def __int__(self) -> int:
        return int(self._read("turning it into an integer", "`int(v.item())`, or `np.floor(v)`"))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only a single integer can serve as a position or a count")
        return operator.index(self._read())

    def __format__(self, spec: str) -> str:
        return format(self._read(), spec) if spec else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self._node and MODE.get().tracking and not self.shape and dtype in (None, object):
            box = np.empty((), object)  # lets `np.array([v1, v2])` hold the Values themselves
            box[()] = self
            return box
        array = np.array(self._read("turning it into a plain array", _TO_ARRAY), dtype, copy=copy or None).view()
        array.flags.writeable = bool(copy)  # graphs may share this memory
        return array

    def _read(self, action: str = "", instead: str = "") -> Array:
        """The data, for use outside the graph. With an `action` to name, only if no gradient is lost by it."""
        if action:
            self._refuse_to_drop(action, instead)
        if self._alias:
            self._alias.check()
        if tape := MODE.get().tape:
            tape.read(self._data)
        return self._data

    def _refuse_to_drop(self, action: str, instead: str) -> None:
        if self._node and MODE.get().tracking:
            raise GradientError(f"a Value would lose its gradient through {action}. Use {instead}")


def _dispatch(key: Any, args: tuple[Any, ...], kwargs: dict[str, Any], original: Any = None) -> Any:
    """Run our version of a NumPy function. Without one, NumPy's own will do, provided that nothing is tracked."""
    ours, keywords = SUPPORTED.get(key), ""
    if ours:
        if kwargs:
            kwargs = {name: item for name, item in kwargs.items() if item is not None or name not in ("out", "dtype")}
        try:
            return ours(*args, **kwargs)
        except NotImplementedError as limit:
            keywords = f" with {limit}"
        except TypeError:
            if _accepts(ours, args, kwargs):
                raise
            keywords = f" with these arguments ({', '.join(f'{name}=' for name in kwargs) or len(args)})"
    action = f"`{getattr(key, '__name__', key)}`{keywords}, which is not supported"
    instead = "the functions listed in docs/operations.md, `tg.primitive` to add your own, or `v.data` to drop it"
    if "out" in kwargs:
        instead = "`a = a + v` in place of `a += v` or `out=a`, or start from `a = np.zeros_like(v)`"

    def plain(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(plain, item))
        if not isinstance(item, NumPyAPI):
            return item
        item._refuse_to_drop(action, instead)
        return np.asarray(item)

    original = original or (getattr(np, key) if isinstance(key, str) else key)
    return original(*plain(args), **{name: plain(item) for name, item in kwargs.items()})


def _accepts(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
