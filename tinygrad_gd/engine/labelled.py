"""A Value that stands for a pandas Series or DataFrame, or for a polars column, and gives what that would give.

It takes its labels off, lets an ordinary Value do the work, and puts the result's labels on. Whatever else pandas can
do is left to pandas itself if no gradient is lost by that, and is refused otherwise.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .core import Array
from .labels import Labels, check_aligned, elementwise_labels, own_labels, product_labels, selected
from .memory import hold
from .mode import SKIPS_NAN
from .sparse import beside_sparse, is_sparse
from .value import UFUNCS_INSIDE, Value, as_value, frozen, guard_of, wrap

_INSTEAD = "`.to_numpy()` first, and then NumPy's functions"

_SKIPPING_NAN: dict[Any, Any] = {
    np.sum: np.nansum, np.prod: np.nanprod, np.mean: np.nanmean, np.var: np.nanvar, np.std: np.nanstd,
    np.max: np.nanmax, np.min: np.nanmin,
}  # fmt: skip
_RUNNING = {np.cumsum: 0, np.cumprod: 1}
"""With what each may put in place of NaN."""
_OVER_ALL_AXES = {np.amax: "max", np.amin: "min", np.any: "any", np.all: "all"}
_OVER_ALL_AXES |= {function: function.__name__ for function in _SKIPPING_NAN}
_OTHER_METHODS = (*_RUNNING, np.round, np.transpose)
_CALL_A_METHOD = _OVER_ALL_AXES | {np.around: "round"} | {function: function.__name__ for function in _OTHER_METHODS}
"""The NumPy functions that hand a pandas object to its own method."""
_GIVE_POSITIONS = (np.argmax, np.argmin, np.argsort)
"""A Series has methods for these, and a DataFrame has none. They have no gradient, so NumPy can sort that out."""
_LEFT_TO_PANDAS = (np.take, np.repeat, np.squeeze, np.flip, np.split, np.array_split, np.trim_zeros)
"""Those that keep its labels in some other way. All the rest, but for `UFUNCS_INSIDE`, see only its numbers."""
_NEVER_LABELLED = {Value, np.ndarray, bool, int, float, str}


def labels_of(data: Any) -> Labels | None:
    """The labels of a pandas object, or of the Value that stands for one."""
    if type(data) in _NEVER_LABELLED:
        return None
    return data._labels if type(data) is Labelled else own_labels(data)


def label_like(fresh: Value, model: Any) -> Value:
    """Give a Value that no one else holds yet the labels of `model`, if that has any."""
    labels = labels_of(model)
    if labels is not None:
        fresh.__class__ = Labelled
        guard_of(fresh).labels = labels
    return fresh


def with_labels(result: Any, labels: Labels | None) -> Any:
    """A Value or a plain array as the pandas object with these labels. Of another shape, it is left as it is."""
    if labels is None or not labels.fit(np.shape(result)):
        return result
    if not isinstance(result, Value):
        return labels.around(result)
    twin = wrap(frozen(result), result._node)
    twin.__class__ = Labelled
    guard_of(twin).labels = labels
    hold(twin)
    return twin


def unlabelled(item: Any) -> Any:
    """`item` without its labels, which may be those of a Value or of a pandas object."""
    if type(item) in (list, tuple):
        return type(item)(map(unlabelled, item))
    return item if labels_of(item) is None else as_value(item)


def _reduction(function: Any) -> Callable[..., Any]:
    """The method. Its default axis is 0, its `ddof` is 1, and it skips NaN."""

    def method(self: "Labelled", axis: Any = 0, skipna: bool = True, **options: Any) -> Any:
        if function in (np.var, np.std):
            options.setdefault("ddof", 1)
        numbers, axes = self._unlabelled(), self._labels.axes
        if options.get("keepdims") or type(axis) is tuple:  # which only NumPy knows
            return function(numbers, axis, **options)
        axis = self._axis(function, axis)
        can_skip = bool(axes) or function in (np.max, np.min)  # polars skips NaN in its extremes alone
        skips = skipna and can_skip and SKIPS_NAN.get()
        reduce = _SKIPPING_NAN[function] if skips and np.isnan(numbers).any() else function
        return self._without_axis(reduce(numbers, axis, **options), axis)

    return method


def _running(function: Any) -> Callable[..., Any]:
    def method(self: "Labelled", axis: Any = 0, skipna: bool = True) -> Any:
        numbers, axis = self._unlabelled(), self._axis(function, axis or 0)
        missing = np.isnan(numbers) & (skipna and SKIPS_NAN.get())
        total = function(np.where(missing, _RUNNING[function], numbers), axis)
        return with_labels(np.where(missing, np.nan, total), self._labels)

    return method


def _keeping_labels(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: with_labels(getattr(self._unlabelled(), name)(*args, **options), self._labels)


def _without_gradient(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(self._labels.around(self._read().copy()), name)(*args, **options)


def _left_to_pandas(name: str) -> Any:
    return property(lambda self: self.__getattr__(name))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    limits = a_min if min is None else min, a_max if max is None else max
    skips_nan = labels_of(a) is not None  # to pandas a limit of NaN is no limit
    for limit, within, widest in zip(limits, (np.maximum, np.minimum), (-np.inf, np.inf), strict=True):
        if limit is not None and skips_nan:
            limit = with_labels(np.where(np.isnan(limit), widest, limit)[()], labels_of(limit))
        a = a if limit is None else within(a, limit)
    return a


class Indexer:
    """`.loc` or `.iloc`."""

    def __init__(self, value: "Labelled", name: str) -> None:
        self.value, self.name = value, name

    def __getitem__(self, key: Any) -> Any:
        return self.value._take(*self._places(key))

    def __setitem__(self, key: Any, new: Any) -> None:
        self.value._store(*self._places(key), new)

    def _places(self, key: Any) -> tuple[Any, Labels | None]:
        return selected(self.value._labels, lambda table: getattr(table, self.name)[_plain_key(key)])


def _plain_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_plain_key, key))
    if not isinstance(key, Value):
        return key
    plain = key._plain("using it as a key", "`v.detach()`")
    return plain if key.shape else plain[()]


class Labelled(Value):
    __slots__ = ()

    @property
    def _labels(self) -> Labels:
        return guard_of(self).labels  # type: ignore[no-any-return]

    def _unlabelled(self) -> Value:
        return wrap(frozen(self), self._node)

    def _plain(self, action: str, instead: str) -> Any:
        return self._labels.around(self._read(action, instead).copy())

    def _plain_class(self) -> Any:
        return self._labels.kind()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'Value' object has no attribute {name!r}")
        model = self._labels.around(np.broadcast_to(0.0, self.shape))
        getattr(model, name)  # for pandas' own error, if there is no such thing
        if not hasattr(type(model), name):  # then it is a label
            return self[name]
        return getattr(self._plain(f"`.{name}`, which is not supported", _INSTEAD), name)

    # Arithmetic

    def _call_ufunc(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
        if any(map(is_sparse, inputs)):  # which reads a pandas object by position
            return beside_sparse(ufunc, unlabelled(inputs))
        given = [labels_of(item) for item in inputs]
        labels = None if ufunc.signature else elementwise_labels([each for each in given if each is not None])
        result = self._unlabelled()._call_ufunc(ufunc, unlabelled(inputs))
        if result is NotImplemented:
            return result
        if ufunc is np.matmul:
            labels = product_labels(given[0], given[1], np.shape(result))
        if type(result) is tuple:
            return tuple(with_labels(each, labels) for each in result)
        return with_labels(result, labels)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method not in ("reduce", "accumulate"):
            return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        result = getattr(ufunc, method)(*unlabelled(inputs), **kwargs)
        if method == "accumulate":
            return with_labels(result, self._labels)
        has_a_method = ufunc in (np.add, np.multiply, np.maximum, np.minimum)  # to which pandas passes it on
        return self._without_axis(result, kwargs.get("axis", 0)) if has_a_method else result

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._labels.axes and args:
            if function in UFUNCS_INSIDE:
                return _clip(*args, **kwargs) if function is np.clip else np.matmul(*args, **kwargs)
            if function in _LEFT_TO_PANDAS and self is args[0]:
                return function(
                    self._plain(f"`np.{function.__name__}` of a pandas object", _INSTEAD), *args[1:], **kwargs
                )
            if function in _GIVE_POSITIONS and self is args[0]:
                return function(self._labels.around(self._read().copy()), *args[1:], **kwargs)
            if function in _CALL_A_METHOD and self is args[0]:
                return self._as_numpy_calls_it(function, *args[1:], **kwargs)
        return function(*unlabelled(args), **{name: unlabelled(item) for name, item in kwargs.items()})

    def _as_numpy_calls_it(self, function: Any, *args: Any, **options: Any) -> Any:
        """NumPy passes its own defaults on to the method."""
        if function in (np.var, np.std):
            options.setdefault("ddof", 0)
        if function in _OVER_ALL_AXES and not args:
            options.setdefault("axis", None)
        return getattr(self, _CALL_A_METHOD[function])(*args, **options)

    def _without_axis(self, reduced: Any, axis: Any) -> Any:
        """A table's reduction along one axis keeps the labels of the other."""
        if self.ndim != 2 or np.ndim(reduced) != 1:
            return reduced
        return with_labels(reduced, Labels((self._labels.axes[1 - axis % 2],)))

    def _axis(self, function: Any, axis: Any) -> Any:
        """The number of the axis that pandas means. What None means for a table varies by version, so we ask it."""
        if axis is None and self.ndim == 2:
            table = sys.modules["pandas"].DataFrame(np.eye(2))
            return 0 if np.ndim(getattr(table, function.__name__)(axis=None)) else None
        axis = {"index": 0, "rows": 0, "columns": 1}.get(axis, axis)
        return axis if axis is None else np.lib.array_utils.normalize_axis_index(axis, self.ndim)

    sum, prod, mean, var, std, max, min = map(_reduction, _SKIPPING_NAN)
    cumsum, cumprod = map(_running, _RUNNING)
    copy, astype = map(_keeping_labels, ("copy", "astype"))
    any, all, round = map(_without_gradient, ("any", "all", "round"))
    argmax, argmin, argsort = map(_without_gradient, ("argmax", "argmin", "argsort"))
    take, repeat, squeeze = map(_left_to_pandas, ("take", "repeat", "squeeze"))

    def dot(self, other: Any) -> Any:
        return self @ other

    def clip(self, lower: Any = None, upper: Any = None, **limits: Any) -> Any:  # type: ignore[override]
        return _clip(self, lower, upper, **limits)

    def transpose(self, *axes: Any) -> Any:
        numbers = self._unlabelled().transpose(*axes)
        return numbers if axes and axes != (None,) else with_labels(numbers, Labels(self._labels.axes[::-1]))

    # Selecting

    def to_numpy(self, dtype: Any = None) -> Value:
        return self._unlabelled() if dtype is None else self._unlabelled().astype(dtype)

    values = property(to_numpy)
    loc, iloc = property(partial(Indexer, name="loc")), property(partial(Indexer, name="iloc"))
    index = property(lambda self: self._labels.axes[0])
    columns = property(lambda self: self._labels.axes[1])

    def __getitem__(self, index: Any) -> Any:
        return self._take(*self._places(index))

    def __setitem__(self, index: Any, new: Any) -> None:
        self._store(*self._places(index), new)

    def _places(self, key: Any) -> tuple[Any, Labels | None]:
        """What `[key]` selects. A key that means nothing to pandas, as in `X[:, 0]`, goes by position."""
        axes = self._labels.axes
        if not axes:  # a polars column, whose parts are columns too
            return unlabelled(key), self._labels
        if key is None or key is ...:
            return key, None
        if type(key) is tuple and axes[-1].nlevels == 1:
            return unlabelled(key), None
        key = _plain_key(key)
        if isinstance(key, str | int | np.integer) and key in axes[-1]:  # the usual case, quickly
            place = axes[-1].get_loc(key)
            if type(place) is int:
                return (..., place), Labels(axes[:-1]) if len(axes) == 2 else None
        try:
            return selected(self._labels, lambda table: table[key])
        except KeyError:
            if axes[-1].dtype.kind in "iuf" or np.asarray(key).dtype.kind not in "iu":
                raise
            return key, None

    def _take(self, index: Any, labels: Labels | None) -> Any:
        return with_labels(self._unlabelled()[index], labels)

    def _store(self, index: Any, labels: Labels | None, new: Any) -> None:
        theirs = labels_of(new)
        if labels and theirs:
            for one, other in zip(labels.axes, theirs.axes, strict=False):
                check_aligned(one, other)
        changed = self._unlabelled().copy()
        changed[index] = unlabelled(new)
        self._become(changed)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels.axes[1] if self.ndim == 2 else self._unlabelled())

    def __contains__(self, key: Array) -> bool:
        return key in (self._labels.axes[-1] if self._labels.axes else list(self))


Value._label_like = label_like
