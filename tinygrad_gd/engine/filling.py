"""Assignment to a Value's elements, with NumPy's meaning, at a cost that grows only with what is written.

A small write goes into a `Ledger`. A write to a view, such as a row, goes to the array that it was taken from, its
`root`. Either way, the Values that are now out of date turn into a `Deferred`, and work their numbers out when asked.
"""

import copyreg
from collections.abc import Iterator
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np

from .apply import apply
from .complex_numbers import is_complex, is_inexact
from .core import Array, Op
from .dispatch import METHODS
from .ledger import Ledger, snapshot
from .memory import Forgotten
from .mode import MODE, within
from .safety import Guard, refuse_write_through
from .value import Value, as_value, is_followed, is_leaf, link, memory_of, wrap

SMALL_SHARE = 1 / 16
"""To read or write more of an array than this, copying all of it is as quick as using a ledger."""
LONGEST_LINEAGE = 5
"""A write passes through each view between it and the root, and `u = u.T` in a loop would add one at every step."""

_ABOUT_LAYOUT = (np.shape, np.ndim, np.size)
_old_array, _guard_of = Value._array.__get__, Value._guard.__get__  # type: ignore[misc, union-attr]


def _once_settled(name: str) -> Any:
    return property(lambda self: getattr(settled(self), name), lambda self, new: setattr(settled(self), name, new))


def _known_already(name: str) -> Any:
    return property(lambda self: getattr(_old_array(self), name))


class Deferred(Value):
    """An array with writes in its ledger, or a view of one that was written. A look at its numbers makes it a Value."""

    __slots__ = ()
    _array, _node, _guard = map(_once_settled, ("_array", "_node", "_guard"))
    shape, ndim, size, dtype = map(_known_already, ("shape", "ndim", "size", "dtype"))

    def _unlabelled(self) -> Value:
        return settled(self)

    def _call_ufunc(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
        return settled(self)._call_ufunc(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in _ABOUT_LAYOUT and args:
            return function(np.broadcast_to(0, self.shape), *args[1:], **kwargs)
        return settled(self).__array_function__(function, types, tuple(map(settled, args)), kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copyreg.dispatch_table[Value](settled(self))

    def __getitem__(self, index: Any) -> Value:
        root = _root(self)
        if _ledger_of(root) and not _is_computed(self, index):
            places = _places(self)[index]
            if _is_a_view(places, root):
                return _view(self, index, places)
            if _is_small(places, root):
                return _guard_of(root).ledger.read(places)  # type: ignore[no-any-return]
        return settled(self)[index]


def fillable(array: Array, in_c_order: bool = False) -> Value:
    """A constant that is about to be written to, so that even its earliest views follow the writes."""
    value = wrap(array[()] if not array.shape else array)
    if value.shape:
        memory_of(value)
        _guard_of(value).note_write()
        _guard_of(value).in_c_order = in_c_order
    return value


def assign(target: Value, index: Any, new: Any) -> None:
    """`target[index] = new`."""
    if type(new) is Deferred and _is_that_part(new, target, index):  # the end of `a[i] += w`, which has written
        return
    *views, root = _lineage(target)
    if type(root) is not Deferred:
        memory_of(root)  # which counts the writes
    if _guard_of(root).is_view_of_another(root):
        raise refuse_write_through()
    for view in views:
        if _guard_of(view).is_behind():
            defer(view)
    if not (_may_keep_a_ledger(root) and _wrote_in_ledger(root, target, index, new)):
        changed = _with_part(target, index, new)
        for guard in map(_guard_of, views):
            changed = _with_part(guard.source, guard.index, changed)
        root._become(changed)
    for view in views:
        defer(view)


def _with_part(array: Value, index: Any, new: Any) -> Any:
    """A copy of `array` with `new` at `index`."""
    if type(index) is Relayout:
        return index.undone(new, array)
    return METHODS[Value.__setitem__](settled(array), index, new)


def _wrote_in_ledger(root: Value, target: Value, index: Any, new: Any) -> bool:
    if _is_computed(target, index):
        return False
    places = _among(_places(target), index)
    if not _is_small(places, root):
        return False
    piece = as_value(new)
    if is_complex(piece) and not is_complex(root):  # which `setitem` refuses
        return False
    piece = snapshot(piece if piece.dtype == root.dtype else piece.astype(root.dtype))
    ledger = _ledger_of(root) or Ledger(settled(root))
    ledger.write(places, piece, index if target is root and _is_a_view(places, root) else None)
    root.__class__, guard = Deferred, _guard_of(root)
    guard.ledger = ledger
    guard.note_write()
    return True


def _may_keep_a_ledger(root: Value) -> bool:
    """A first write is often the only one, so it copies."""
    if type(root) is Deferred:
        return True
    if root.size * SMALL_SHARE <= 1:  # no write to it is small
        return False
    guard = _guard_of(root)
    is_private = guard.is_quiet() and not is_leaf(root)
    return bool(is_private and guard.memory.writes and is_inexact(root))


def _ledger_of(root: Value) -> Ledger | None:
    """The ledger, if there is one that may be used in the present mode."""
    ledger: Ledger | None = _guard_of(root).ledger
    return ledger if ledger and ledger.mode == MODE.get() else None


def _is_small(places: Array, root: Value) -> bool:
    return bool(places.size < SMALL_SHARE * root.size)


def _is_computed(value: Value, index: Any) -> bool:
    """Whether a recording must see how `value[index]` is found, because the places may be others in a replay."""
    if not MODE.get().tape:
        return False
    indices = [index, *[_guard_of(view).index for view in _lineage(value)[:-1]]]
    parts = chain.from_iterable(map(_parts, indices))
    return any(is_followed(part) for part in parts if isinstance(part, Value))


def _parts(index: Any) -> tuple[Any, ...]:
    return index if type(index) is tuple else (index,)


# Views


class Relayout(NamedTuple):
    """In place of an index, the transpose or reshape by which a view was taken. NumPy surely gives a view for it."""

    op: Op
    params: dict[str, Any]

    def of(self, array: Array) -> Array:
        return apply(self.op, (array,), self.params)

    def undone(self, view: Value, array: Value) -> Array:
        """The operation's rule moves each element back to where it came from."""
        rule: Any = self.op.rules[0]
        return rule(view, None, array, **self.params)

    def view_of(self, array: Array) -> Array:
        view = apply(self.op, (settled(array),), self.params)
        guard = array._guard if type(view) is Value else None
        if guard and (guard.source is None or len(_lineage(array)) < LONGEST_LINEAGE):
            link(view, array, self)
        return view


def is_in_c_order(array: Array) -> bool:
    guard = _guard_of(array) if isinstance(array, Value) else None
    return guard is not None and guard.in_c_order


def _among(places: Array, index: Any) -> Array:
    return index.of(places) if type(index) is Relayout else places[index]


def _ancestors(value: Value) -> Iterator[Value]:
    """The array that `value` was taken from, and so on up to the root."""
    while (guard := _guard_of(value)) and guard.source is not None:
        value = guard.source
        yield value


def _lineage(value: Value) -> list[Value]:
    return [value, *_ancestors(value)]


def _root(value: Value) -> Value:
    return _lineage(value)[-1]


def _places(value: Value) -> Array:
    """Where each element of `value` is in its flattened root."""
    if _guard_of(value).places is None:
        for each in reversed(_lineage(value)):
            guard = _guard_of(each)
            if guard.source is None and guard.places is None:
                guard.places = np.arange(each.size).reshape(each.shape)
            elif guard.places is None:
                guard.places = _among(_guard_of(guard.source).places, guard.index)
    return _guard_of(value).places


def _is_a_view(places: Array, root: Value) -> bool:
    """NumPy has given a view of the places exactly where it would give one of the numbers."""
    return bool(places.shape and np.may_share_memory(places, _places(root)))


def _view(source: Value, index: Any, places: Array) -> Value:
    view, guard = wrap(Forgotten(places.shape, source.dtype)), Guard()
    guard.source, guard.index, guard.mode, guard.places = source, index, MODE.get(), places
    guard.memory = _guard_of(source).memory
    guard.axis_on_purpose = any(part is None for part in _parts(index))
    view._guard, view.__class__ = guard, Deferred
    return view


def _is_that_part(new: Any, target: Value, index: Any) -> bool:
    guard = _guard_of(new)
    are_slices = {type(guard.index), type(index)} == {slice}  # which Python may build twice for one statement
    is_same = guard.index == index if are_slices else guard.index is index
    return guard.source is target and is_same


def defer(view: Value) -> None:
    """Its root has changed."""
    view.__class__ = Deferred


def settled(value: Value) -> Value:
    """`value` as an ordinary Value. The work is done in the mode that it was put off in."""
    if type(value) is not Deferred:
        return value
    guard = _guard_of(value)
    with within(guard.ledger.mode if guard.ledger else guard.mode):
        result = guard.ledger.whole() if guard.ledger else _viewed(value)
    value.__class__, guard.ledger = Value, None
    value._take_on(result)
    if guard.source is not None:
        guard.seen = guard.memory.writes
        guard.memory.keep_up(value)
    return value


def _viewed(view: Value) -> Any:
    root, guard = _root(view), _guard_of(view)
    ledger = _ledger_of(root)
    if ledger and not _is_computed(view, ()) and _is_small(_places(view), root):
        return ledger.read(_places(view))
    for source in reversed(list(takewhile(_is_deferred, _ancestors(view)))):  # oldest first, so that none recurses
        settled(source)
    if type(guard.index) is Relayout:
        return guard.index.of(guard.source)
    return METHODS[Value.__getitem__](guard.source, guard.index)


def _is_deferred(value: Value) -> bool:
    return type(value) is Deferred


Value._assign, Value._defer = assign, defer
