"""`Value`, the number or array that users compute with, and the node that each tracked result gets."""

import sys
import weakref
from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType
from typing import Any

import numpy as np

from .backward import spread
from .convert import Labels, labels_of, owned_copy
from .errors import OURS, GradientError
from .graph import Forgotten, Leaf, Node, history
from .mode import MODE, ORDINARY
from .numpy_api import NumPyAPI
from .op import OPS, SUPPORTED, Array, Op
from .views import Alias, refuse_write_through

NO_PARAMS: dict[str, Any] = {}
_NUMBERS = (float, int, np.float64)
_FLOAT, _mode, _frame, _new = np.float64, MODE.get, sys._getframe, object.__new__


def _arithmetic(name: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    """An operator. Between ordinary Values and numbers none of `apply`'s care is needed, which halves the cost."""
    may_warn = name == "subtract"

    def operator(self: "Value", other: Any) -> Any:
        x, mine = self._data, self._node
        if type(other) is Value:
            y, theirs = other._data, other._node
            special = other._special or (may_warn and x.ndim + y.ndim == 3)
        else:
            y, theirs = other, None
            special = type(other) not in _NUMBERS
        if special or self._special or not (mine or theirs) or _mode() is not ORDINARY:
            return SUPPORTED[name](other, self) if reflected else SUPPORTED[name](self, other)
        op = OPS[name]
        if reflected:
            return tracked(op, (theirs, mine), (y, x), NO_PARAMS, op.forward(y, x), _frame(1))
        return tracked(op, (mine, theirs), (x, y), NO_PARAMS, op.forward(x, y), _frame(1))

    return operator


def _in_place(name: str) -> Callable[["Value", Any], "Value"]:
    def operator(self: "Value", other: Any) -> Any:
        result = SUPPORTED[name](self, other)
        if not self.shape and (MODE.get().tracking or type(self._node) is not Leaf):
            return result
        if self._alias and self._alias.from_loop:
            raise refuse_write_through()
        self._become(as_value(result))
        return self

    return operator


class Value(NumPyAPI):
    """A number or an array that remembers how it was computed.

    >>> x = Value(-3.0)
    >>> loss = (x + 8) ** 2
    >>> loss.backward()
    >>> float(x.grad)
    10.0
    """

    __slots__ = ("_data", "_node", "_special", "_lent", "_alias", "_labels", "_name", "_axis_on_purpose", "__weakref__")

    _data: Array  # never changed in place unless it is lent, so graphs share it freely
    _node: Node | None  # None for a constant
    _special: bool  # one of the next three is set, so operations must take a closer look
    _lent: bool
    _alias: Alias | None
    _labels: Labels | None
    _name: str | None
    _axis_on_purpose: bool

    def __init__(self, data: Any, name: str | None = None) -> None:
        source = constant(data)
        self._data = source._data if source.dtype.kind == "f" else owned_copy(source._read())
        self._node = Leaf(self._data)
        self._labels, self._special, self._alias = source._labels, source._special, None
        self._lent = self._axis_on_purpose = False
        self.name = name

    __add__, __radd__, __iadd__ = _arithmetic("add"), _arithmetic("add", True), _in_place("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract"), _arithmetic("subtract", True), _in_place("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply"), _arithmetic("multiply", True), _in_place("multiply")
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __pow__, __rpow__, __ipow__ = _arithmetic("power"), _arithmetic("power", True), _in_place("power")
    __matmul__, __rmatmul__ = _arithmetic("matmul"), _arithmetic("matmul", True)
    __itruediv__, __imod__, __imatmul__ = _in_place("divide"), _in_place("remainder"), _in_place("matmul")
    __iand__, __ior__, __ixor__ = _in_place("bitwise_and"), _in_place("bitwise_or"), _in_place("bitwise_xor")
    __ifloordiv__ = _in_place("floor_divide")

    def backward(self, seed: Any = None) -> None:
        """Give everything that this Value was computed from its `.grad`. An array needs a `seed` of its shape."""
        SUPPORTED["backward"](self, seed)

    @property
    def name(self) -> str | None:
        """The label in drawings and explanations."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node:
            self._node.name = name

    @property
    def data(self) -> Any:
        """The number, or the live array: changing it changes this Value, but no graph built before."""
        data = self._read()
        if data.shape and not self._lent:
            self._data = data = data.copy()  # graphs keep the original
            data.flags.writeable = not (self._alias and self._alias.is_view_of_another(self))
            self._lent = self._special = True
            if type(self._node) is Leaf:
                self._node.out, self._node.lent = data, True
        return data

    @data.setter
    def data(self, data: Any) -> None:
        if self._node and self._node.op is OPS["getitem"]:  # as in `w[0].data -= step`
            raise refuse_write_through()
        if data is not self._data:
            new = constant(data)._data
            if new.shape != self.shape:
                raise ValueError(f"cannot replace data of shape {self.shape} with shape {new.shape}: make a new Value")
            self._data, self._lent = new.astype(self.dtype, copy=False) if self._node else new, False
        if self._alias:
            self._alias.write()
        if type(self._node) is Leaf:
            self._node.out, self._node.lent, self._node.grad_at = self._data, self._lent, None

    @property
    def grad(self) -> Any:
        """The gradient from the backward passes so far; None before the first."""
        node = self._node
        if node and node.arrived is not None:
            node.grad, node.arrived = finished(node.arrived, node), None
        return node and node.grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            if self._node is None:
                raise GradientError("a constant has no gradient: make it with `tg.Value(...)` instead")
            grad = _FLOAT(grad) if type(grad) in (int, float) else constant(grad)._data
            if grad.shape and grad.shape != self.shape:
                raise ValueError(f"a gradient of shape {grad.shape} does not fit a Value of shape {self.shape}")
            grad = finished(grad, self._node)
        if type(self._node) is Leaf:
            self._node.set_grad(grad)
        elif self._node:
            self._node.grad, self._node.arrived = grad, None

    def detach(self) -> "Value":
        """The same numbers as a constant, through which no gradient flows."""
        result = wrap(self._frozen())
        result._labels, result._special = self._labels, self._labels is not None
        return result

    def _frozen(self) -> Array:
        """The data, in a form that no one can change."""
        if self._alias:
            self._alias.check()
        return self._data.copy() if self._lent else self._data

    def __getitem__(self, index: Any) -> "Value":
        result: Value = SUPPORTED["getitem"](self, index)
        if result._alias:
            result._alias.index = index
        return result

    def __setitem__(self, index: Any, new: Any) -> None:
        if self._alias:
            if self._alias.is_view_of_another(self):
                raise refuse_write_through()
            self._alias.take_back(new._alias if type(new) is Value else None, index)
        self._become(SUPPORTED["setitem"](self, index, new))

    def __iter__(self) -> Iterator["Value"]:
        return map(self._row, range(len(self)))

    def _row(self, position: int) -> "Value":
        row = self[position]
        if row._alias:
            row._alias.from_loop = True
        return row

    def _become(self, result: "Value") -> None:
        """Change this Value to `result`. Earlier uses keep the old node, and so the old numbers."""
        owner = self._alias and self._alias.memory.owner()
        if MODE.get().tracking and Leaf in (type(self._node), type(getattr(owner, "_node", None))):
            raise GradientError(
                "a leaf cannot be changed in place while gradients are tracked: update it under "
                "`with tg.no_grad():` or through `.data`, or work on `v.copy()`"
            )
        if result.shape != self.shape:
            raise ValueError(f"a result of shape {result.shape} cannot be stored in place in shape {self.shape}")
        if result.dtype != self.dtype:
            result = result.astype(self.dtype, casting="same_kind")
        if self._lent and self._data.flags.writeable and not result._node and not MODE.get().tape:
            self._data[...] = result._data
            self.data = self._data
        elif type(self._node) is Leaf:
            self.data = result
        else:
            if self._node and self._node.holder:
                self._node.holder = NoneType  # which answers as a dead reference does
            self._data, self._node, self._lent = result._data, result._node, False
            self._labels, self._special = result._labels, self._special or result._special
            if self._node and self._node.holder:
                self._node.holder = weakref.ref(self)
            if self._alias:
                self._alias.write()

    def __copy__(self) -> "Value":
        return Value(self.detach(), self.name) if type(self._node) is Leaf else self.copy()

    def __getstate__(self) -> Any:
        # With the oldest node first, each one's parents are already stored, so deep graphs need no recursion.
        slots = {name: getattr(self, name) for name in self.__slots__[:-1]}
        return list(history(self._node))[::-1] if self._node else [], {**slots, "_alias": None}

    def __setstate__(self, state: Any) -> None:
        for name, item in state[1].items():
            setattr(self, name, item)

    def __repr__(self) -> str:
        self._only_as_a_value("it turns a computed number into text")
        data = np.array2string(self._data, separator=", ", prefix="Value(") if self.shape else self._data
        name = "" if self.name is None else f", name={self.name!r}"
        return f"{'Value' if self._node else 'constant'}({data}{name})"


def wrap(data: Array, node: Node | None = None) -> Value:
    """A Value around data that no one will change."""
    value: Value = _new(Value)
    value._data = data
    value._node = node
    value._special = value._lent = value._axis_on_purpose = False
    value._alias = value._labels = value._name = None
    return value


def data_of(item: Array) -> Array:
    """The numbers in a Value, shared and not to be changed; anything else as it is."""
    return item._data if type(item) is Value else item


def constant(data: Any) -> Value:
    """Data with no gradient. It is copied once, here, where a plain array is copied by each operation that needs it."""
    if holds_values(data):
        data = as_value(data)
        data._refuse_to_drop("making a new Value or constant from it", "`v.detach()` to drop it on purpose")
        return data.detach()  # type: ignore[no-any-return]
    value = wrap(owned_copy(data, keep_integers=True))
    value._labels = labels_of(data)
    value._special = value._labels is not None
    return value


def holds_values(data: Any) -> bool:
    """Whether `data` is a Value, or a list or object array with one inside."""
    if isinstance(data, list | tuple):
        kinds = set(map(type, data))
        return Value in kinds or (bool(kinds & {list, tuple, np.ndarray}) and any(map(holds_values, data)))
    return type(data) is Value or (type(data) is np.ndarray and data.dtype == object and holds_values(data.tolist()))


def as_value(data: Any) -> Value:
    """A Value as it is, a list or object array of Values stacked, and anything else as a constant."""
    if type(data) is Value:
        return data
    if not holds_values(data):
        return constant(data)
    if type(data) is np.ndarray:
        return as_value(data.tolist())
    return SUPPORTED[np.stack]([as_value(item) for item in data])  # type: ignore[no-any-return]


def finished(g: Array, node: Node) -> Array:
    """A gradient as users get it: of its Value's shape and dtype, and in memory of its own."""
    dtype = node.out.dtype
    if type(g) is Value:
        g = spread(g, node.shape)
        return g if g.dtype == dtype else g.astype(dtype)
    if not node.shape:
        return g if type(g) is dtype.type else dtype.type(g)
    return g.astype(dtype, "C") if g.shape else np.full(node.shape, g, dtype)


def tracked(op: Op, parents: Any, args: tuple[Array, ...], params: dict[str, Any], out: Array, caller: Any) -> Value:
    """The Value for `out`, with a new node that notes the user's line."""
    while OURS[(code := caller.f_code).co_filename] and caller.f_back:
        caller = caller.f_back
    shape = out.shape
    node = _new(Node)  # in two steps, which is much faster than `Node(...)`
    Node.__init__(node, op, parents, args, params, out, shape, code, caller.f_lasti)
    result = wrap(out, node)
    if (shape and out.size > op.small) or (not op.elementwise and parents[0] and parents[0].holder):
        _forget_what_is_not_needed(node, result)
    return result


def needed_by(op: Op, parents: Any) -> set[int]:
    return op.needs([position for position, parent in enumerate(parents) if parent], len(parents))


@cache
def _keep_freed_memory() -> None:
    """glibc hands a pass's large arrays back to the system, and fetching them again costs more than the arithmetic.

    It keeps twice the largest block that it has seen freed, up to 32 MB, so show it one. The block is never touched.
    """
    np.empty(2**25 - 2**16, np.uint8)


def _forget_what_is_not_needed(node: Node, result: Value) -> None:
    """Let go of the large arrays that no rule reads. `replay` can compute them again."""
    if _mode().tape:
        return
    needed = needed_by(node.op, node.parents)
    pairs = enumerate(zip(node.args, node.parents, strict=True))
    node.args = tuple([Forgotten(x) if parent and parent.holder and n not in needed else x for n, (x, parent) in pairs])
    if result.size > node.op.small:
        _keep_freed_memory()
        node.holder = weakref.ref(result)
        node.out = node.out if -1 in needed else Forgotten(node.out)
