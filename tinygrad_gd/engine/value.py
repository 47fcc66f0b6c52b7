"""`Value`, the number or array that users compute with, and `apply`, which adds one operation to the graph."""

import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .convert import Labels, as_array, labels_of, merge_labels, owned_copy
from .errors import PACKAGE, GradientError
from .graph import SMALL, Forgotten, Leaf, Node, history
from .mode import MODE, ORDINARY
from .numpy_api import NumPyAPI
from .op import OPS, SUPPORTED, Array, Op
from .views import Alias, Memory, refuse_write_through

NO_PARAMS: dict[str, Any] = {}
_FLOAT = np.float64


def _arithmetic(name: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    """An operator. Between plain scalars none of `apply`'s care is needed, and skipping it doubles their speed."""

    def operator(self: "Value", other: Any) -> Any:
        op, x = OPS[name], self._data
        if type(x) is _FLOAT and self._node and not self._special and MODE.get() is ORDINARY:
            y, parent = (other._data, other._node) if type(other) is Value and not other._special else (other, None)
            caller = sys._getframe(1)
            if type(y) in (_FLOAT, float, int) and caller.f_code.co_filename[: len(PACKAGE)] != PACKAGE:
                args, parents = ((y, x), (parent, self._node)) if reflected else ((x, y), (self._node, parent))
                out = op.forward(*args)
                return wrap(out, Node(op, parents, args, NO_PARAMS, out, (), (caller.f_code, caller.f_lasti)))
        return SUPPORTED[name](other, self) if reflected else SUPPORTED[name](self, other)

    return operator


def _in_place(name: str) -> Callable[["Value", Any], "Value"]:
    def operator(self: "Value", other: Any) -> Any:
        result = SUPPORTED[name](self, other)
        if not self.shape and (MODE.get().tracking or type(self._node) is not Leaf):
            return result
        if self._alias and self._alias.from_loop:
            raise refuse_write_through()
        self._become(result)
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

    _data: Array  # never changed in place unless it is lent, so graphs share it freely
    _node: Node | None  # None for a constant
    _special: bool  # one of the next three is set, so operations must take a closer look
    _lent = False
    _alias: Alias | None = None
    _labels: Labels | None = None
    _name: str | None = None
    _axis_on_purpose = False

    def __init__(self, data: Any, name: str | None = None) -> None:
        source = constant(data)
        self._data = source._data if source.dtype.kind == "f" else owned_copy(source._read())
        self._node = Leaf(self._data)
        self._labels, self._special = source._labels, source._special
        self.name = name

    __add__, __radd__, __iadd__ = _arithmetic("add"), _arithmetic("add", True), _in_place("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract"), _arithmetic("subtract", True), _in_place("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply"), _arithmetic("multiply", True), _in_place("multiply")
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __pow__, __rpow__, __ipow__ = _arithmetic("power"), _arithmetic("power", True), _in_place("power")
    __itruediv__, __imod__, __imatmul__ = _in_place("divide"), _in_place("remainder"), _in_place("matmul")

    def backward(self, seed: Any = None) -> None:
        """Give everything that this Value was computed from its `.grad`. An array needs a `seed` of its shape."""
        from .pullback import fill_gradients  # that module builds on this one

        fill_gradients(self, seed)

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
            self._lent = self._special = True
            if type(self._node) is Leaf:
                self._node.out, self._node.lent = data, True
        return data

    @data.setter
    def data(self, data: Any) -> None:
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
        return self._node.grad if self._node else None

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            if self._node is None:
                raise GradientError("a constant has no gradient: make it with `tg.Value(...)` instead")
            grad = constant(grad)._data
            if grad.shape not in ((), self.shape):
                raise ValueError(f"a gradient of shape {grad.shape} does not fit a Value of shape {self.shape}")
            grad = np.full(self.shape, grad, self.dtype)[()]
        if type(self._node) is Leaf:
            self._node.set_grad(grad)
        elif self._node:
            self._node.grad = grad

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
            if self._alias.memory.owner() is not self and self._alias.memory.owner() is not None:
                raise refuse_write_through()
            self._alias.take_back(new._alias if type(new) is Value else None, index)
        self._become(SUPPORTED["setitem"](self, index, new))

    def __iter__(self) -> Iterator["Value"]:
        for position in range(len(self)):
            row = self[position]
            if row._alias:
                row._alias.from_loop = True
            yield row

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
        if self._lent and not result._node and not MODE.get().tape:
            self._data[...] = result._data
            self.data = self._data
        elif type(self._node) is Leaf:
            self.data = result
        else:
            self._data, self._node, self._lent = result._data, result._node, False
            self._labels, self._special = result._labels, self._special or result._special
            if self._node:
                self._node.holder = weakref.ref(self)
            if self._alias:
                self._alias.write()

    def __copy__(self) -> "Value":
        return Value(self.detach(), self.name) if type(self._node) is Leaf else self.copy()

    def __getstate__(self) -> Any:
        # With the oldest node first, each one's parents are already stored, so deep graphs need no recursion.
        return list(history(self._node))[::-1] if self._node else [], {**vars(self), "_alias": None}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state[1])

    def __repr__(self) -> str:
        data = np.array2string(self._data, separator=", ", prefix="Value(") if self.shape else self._data
        name = "" if self.name is None else f", name={self.name!r}"
        return f"{'Value' if self._node else 'constant'}({data}{name})"


def wrap(data: Array, node: Node | None = None) -> Value:
    """A Value around data that no one will change."""
    value = object.__new__(Value)
    value._data, value._node, value._special = data, node, False
    return value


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


def apply(op: Op, operands: tuple[Any, ...], params: dict[str, Any] = NO_PARAMS) -> Any:
    """Run `op`. If an operand is tracked, the result gets a node that holds what the backward pass will need."""
    args, parents = [], []
    borrowed = []  # positions of arrays that the user can still change
    labels, values, tracked = None, False, False
    for operand in operands:
        kind, parent = type(operand), None
        if kind is not Value and kind is not float and kind is not int and kind is not _FLOAT:
            if (kind is not np.ndarray or operand.dtype.hasobject) and holds_values(operand):
                operand, kind = as_value(operand), Value
            else:
                if kind is not np.ndarray:
                    labels = merge_labels(labels, labels_of(operand))
                operand = as_array(operand)
                borrowed.append(len(args))
        if kind is Value:
            if operand._special:
                labels = merge_labels(labels, operand._labels)
                if operand._alias:
                    operand._alias.check()
                if operand._lent:
                    borrowed.append(len(args))
            values, parent, operand = True, operand._node, operand._data
            if parent:
                tracked = True
        args.append(operand)
        parents.append(parent)

    out = op.forward(*args, **params)
    if type(out) is np.ndarray and not out.shape:
        out = out[()]
    if not values:
        return out
    tracking, tape = MODE.get()
    if not op.differentiable and not (tape and any(map(tape.knows, args))):
        return out
    if op.view and out.shape and 0 in borrowed:
        out = out.copy()
    tracked = tracked and tracking and op.differentiable
    kept = out
    if tape:
        args = [arg.copy("K") if position in borrowed else arg for position, arg in enumerate(args)]
        kept = out = tape.record(op, tuple(args), params, out)
    elif tracked and (borrowed or out.size > SMALL or not op.elementwise):
        kept = _keep_what_is_needed(op, args, parents, borrowed, out)

    result = wrap(out)
    if tracked:
        caller: Any = sys._getframe(1)
        while caller.f_code.co_filename.startswith(PACKAGE) and caller.f_back:
            caller = caller.f_back
        site = caller.f_code, caller.f_lasti
        result._node = Node(op, tuple(parents), tuple(args), params, kept, out.shape, site)
        if out.shape:
            result._node.holder = weakref.ref(result)
    if labels:
        result._labels, result._special = labels, True
    if op.view and out.shape and type(operands[0]) is Value and (borrowed or out.base is not None):
        _note_view(operands[0], result, len(operands))
    return result


def _keep_what_is_needed(op: Op, args: list[Array], parents: list[Any], borrowed: list[int], out: Array) -> Array:
    """In `args`, copy what the user could change and forget large results that no rule reads. Return `out` likewise."""
    large = [position for position, arg in enumerate(args) if type(arg) is np.ndarray and arg.size > SMALL]
    unread = set()
    if large or out.size > SMALL:
        unread = {*large, -1} - op.needs([position for position, parent in enumerate(parents) if parent], len(args))
    for position in borrowed:
        if position not in unread:
            args[position] = args[position].copy()
    for position in large:
        if position in unread and type(parents[position]) is Node:  # `replay` can compute it again
            args[position] = Forgotten(args[position])
    return Forgotten(out) if -1 in unread and out.size > SMALL else out


def _note_view(source: Value, view: Value, operands: int) -> None:
    if operands > 1:  # an array as an index makes a copy in NumPy too
        return
    if source._alias is None:
        source._alias, source._special = Alias(Memory(weakref.ref(source))), True
    view._alias, view._special = Alias(source._alias.memory), True
