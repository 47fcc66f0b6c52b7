"""`Value`: the core's `Variable`, with the layers around it. Other packages look inside one by the functions here."""

import copyreg
import sys
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, Never

import numpy as np
from numpy import float64, ndarray

from . import underflow
from .accumulation import finished
from .caller import IN_A_LIBRARY
from .complex_numbers import is_complex, is_inexact
from .convert import as_array, as_operand, is_column_or_table, is_pandas, is_xarray, owned_copy
from .core import INPUT, NO_PARAMS, Array, History, Node, Op, Variable, blank, history, make_node
from .dispatch import METHODS, SUPPORTED, UNARY, dispatch
from .errors import GradientError
from .loud import gradients_to_keep
from .memory import HOLDERS, Forgotten, forget, hold, is_large
from .methods import ArrayMethods, takes_over
from .mode import MODE, ORDINARY, RUNNING, is_tracing, note_stop
from .safety import Guard, Leaf, SharedMemory, make_leaf, refuse_write_through
from .sparse import answer_to_sparse, beside_sparse, is_sparse, snapshot
from .spellings import refuse_any
from .traits import SMALL, Pattern

if TYPE_CHECKING:
    from numpy.typing import NDArray

NUMBERS = {float, int, np.float64}
UFUNCS_INSIDE = (np.clip, np.linalg.matmul)
"""The functions that pass all their arguments on to a ufunc, so that a pandas object among them gets its say."""
_WHOLE = (np.sum, np.mean)  # nearly every loss ends in one, so they skip the checks of their arguments
_ONE, FLOAT64 = np.float64(1), np.dtype(np.float64)
_OPERATORS: dict[tuple[np.ufunc, bool], Callable[["Value", Any], Any]] = {}
_grad_in_the_core = vars(Variable)["grad"].fget
_mode, _frame = MODE.get, sys._getframe


def _guarded(in_the_core: Any, ufunc: np.ufunc, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    """An operator. Ordinary Values and numbers go straight to the core, and anything else through its ufunc."""
    may_warn = ufunc is np.subtract  # of a column and a vector

    def operator(self: "Value", other: Any) -> Any:
        if type(other) is Value:
            ordinary = self._node is not None or other._node is not None
            if other._guard is not None and not other._guard.is_quiet():
                ordinary = False
            if may_warn and self._array.ndim + other._array.ndim == 3:
                ordinary = False
        elif type(other) in NUMBERS:
            ordinary = self._node is not None
        elif _is_worth_copying(other) and _mode() is ORDINARY:
            return operator(self, wrap(other.copy("K")))
        else:
            ordinary = False
        if self._guard is not None and not self._guard.is_quiet():
            ordinary = False
        if ordinary and _mode() is ORDINARY:
            return noted(in_the_core(self, other), _frame(1))
        return self._call_ufunc(ufunc, (other, self) if reflected else (self, other))

    _OPERATORS[ufunc, reflected] = operator
    return operator


def _is_worth_copying(other: Any) -> bool:
    """A small array is made a constant at once, without asking whether a rule will need it."""
    return type(other) is np.ndarray and other.dtype is FLOAT64 and other.size <= SMALL


def _in_place(ufunc: np.ufunc) -> Callable[["Value", Any], "Value"]:
    def operator(self: "Value", other: Any) -> Any:
        result = self._call_ufunc(ufunc, (self, other))
        updates_a_leaf = type(self._node) is Leaf and not _mode().tracking
        if result is NotImplemented or not (self.shape or updates_a_leaf):
            return result
        self._become(as_value(result))
        return self

    return operator


class Value(ArrayMethods):
    """A number or an array that remembers how it was computed.

    >>> x = Value(-3.0)
    >>> loss = (x + 8) ** 2
    >>> loss.backward()
    >>> float(x.grad)
    10.0
    """

    # `_array` is never changed in place unless it is lent, so graphs share it freely. A constant has no `_node`.
    __slots__ = ("__weakref__",)

    _label_like: ClassVar[Callable[["Value", Any], "Value"]]
    """Makes a new Value stand for a pandas object. The subclass that does so supplies it."""
    _assign: ClassVar[Callable[["Value", Any, Any], None]]
    _defer: ClassVar[Callable[["Value"], None]]
    """`filling.py` supplies these two."""

    def __init__(self, data: Any, name: str | None = None, **unknown: Never) -> None:
        if unknown:
            refuse_any(unknown, "Value")
        source = _dense_constant(data)
        array = source._array if is_inexact(source) else owned_copy(source._read())
        super().__init__(array, make_leaf(array))
        self._guard = None
        self._node.name = name
        if source._guard:
            Value._label_like(self, source)

    __add__, __radd__ = _guarded(Variable.__add__, np.add), _guarded(Variable.__radd__, np.add, True)
    __sub__, __rsub__ = _guarded(Variable.__sub__, np.subtract), _guarded(Variable.__rsub__, np.subtract, True)
    __mul__, __rmul__ = _guarded(Variable.__mul__, np.multiply), _guarded(Variable.__rmul__, np.multiply, True)
    __pow__, __rpow__ = _guarded(Variable.__pow__, np.power), _guarded(Variable.__rpow__, np.power, True)
    __truediv__ = _guarded(Variable.__truediv__, np.divide)
    __rtruediv__ = _guarded(Variable.__rtruediv__, np.divide, True)
    __matmul__ = _guarded(Variable.__matmul__, np.matmul)
    __rmatmul__ = _guarded(Variable.__rmatmul__, np.matmul, True)
    __iadd__, __isub__, __imul__ = _in_place(np.add), _in_place(np.subtract), _in_place(np.multiply)
    __itruediv__, __ipow__, __imatmul__ = _in_place(np.divide), _in_place(np.power), _in_place(np.matmul)
    __iand__, __ior__, __ixor__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or), _in_place(np.bitwise_xor)
    __imod__, __ifloordiv__ = _in_place(np.remainder), _in_place(np.floor_divide)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if kwargs or method != "__call__":
            return self._call_with_options(ufunc, method, inputs, kwargs)
        if ufunc in UNARY:
            is_quiet = self._guard is None or self._guard.is_quiet()
            if is_quiet and self._node is not None and _mode() is ORDINARY:
                return of_one(UNARY[ufunc], self, NO_PARAMS, _frame(1))
        elif inputs[-1] is self and (ufunc, True) in _OPERATORS:  # as in `array * v`
            return _OPERATORS[ufunc, True](self, inputs[0])
        return self._call_ufunc(ufunc, inputs)

    def _call_ufunc(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
        for item in inputs:
            if type(item) in _USUAL:
                continue
            if isinstance(item, Value):  # of a subclass, which knows more
                return item._call_ufunc(ufunc, inputs)
            if is_column_or_table(item):
                return constant(item)._call_ufunc(ufunc, inputs)
            if is_sparse(item):
                return beside_sparse(ufunc, inputs)
            if takes_over(item):
                return NotImplemented
            is_a_count = not is_inexact(self) and not self.shape
            if is_a_count and ufunc is np.multiply and isinstance(item, list | tuple):
                self._only_as_a_value("it repeats a list a computed number of times")
        ours = SUPPORTED.get(ufunc)
        return ours(*inputs) if ours else dispatch(ufunc, inputs, {})

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in _WHOLE and len(args) == 1 and not kwargs:
            return SUPPORTED[function](self)
        if function in UFUNCS_INSIDE:
            for item in filter(is_pandas, (*args, *kwargs.values())):
                return constant(item).__array_function__(function, types, args, kwargs)
        return dispatch(function, args, kwargs)

    # Gradients

    @underflow.counted
    def backward(self, seed: Any = None, **unknown: Never) -> None:
        """Give everything that this Value was computed from its `.grad`. An array needs a `seed` of its shape."""
        if unknown:
            refuse_any(unknown, "backward")
        if self._node is None:
            raise GradientError(
                "there is nothing to differentiate: this is a constant, or was computed under `no_grad`"
            )
        if tape := _mode().tape:
            tape.spoil("it calls `backward()`")
        Variable.backward(self, checked_seed(self, None if seed is None else _dense_constant(seed)))

    def _walk(self, nodes: History, totals: dict[Node, Array]) -> Iterable[tuple[Node, Array]]:
        return gradients_to_keep(nodes, totals[self._node], self._array)

    @property
    def grad(self) -> "NDArray[np.floating[Any]] | None":
        """The gradient from the backward passes so far, a NumPy scalar for a scalar; None before the first."""
        g = None if self._node is None else _grad_in_the_core(self)
        if g is None or type(self._node) is Leaf:
            return g
        if g is not guard_of(self).grad:  # an intermediate's gets its own memory only now that someone asks
            guard_of(self).grad = self._node.grad = finished(g, self._node)
        return self._node.grad  # type: ignore[no-any-return]

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            if self._node is None:
                raise GradientError("a constant has no gradient: make it with `tg.Value(...)` instead")
            grad = np.float64(grad) if type(grad) in (int, float) else _dense_constant(grad)._array
            if grad.shape and grad.shape != self.shape:
                raise ValueError(f"a gradient of shape {grad.shape} does not fit a Value of shape {self.shape}")
            grad = finished(grad, self._node)
            if type(self._node) is Leaf:
                self._node.note_point()
        if self._node is not None:
            self._node.grad = grad

    def detach(self) -> "Value":
        """The same numbers as a constant, through which no gradient flows."""
        if self._node:
            note_stop(".detach()")
        return detached(self)  # type: ignore[no-any-return]

    # The data, and changes to it

    @property
    def name(self) -> str | None:
        """The label in drawings and explanations."""
        holder = self._node or self._guard
        return holder.name if holder else None

    @name.setter
    def name(self, name: str | None) -> None:
        (self._node or guard_of(self)).name = name

    @property
    def data(self) -> "NDArray[Any]":
        """The number, or the live array: changing it changes this Value, but no graph built before."""
        if self._node:
            note_stop(".data")
        data = self._read()
        if data.shape and not is_lent(self):
            guard = guard_of(self)
            guard.let_go()
            self._array = data = data.copy()  # graphs keep the original
            data.flags.writeable = not guard.is_view_of_another(self)
            guard.lent = True
            if type(self._node) is Leaf:
                self._node.out, self._node.lent = data, True
        return data  # type: ignore[no-any-return]

    @data.setter
    def data(self, data: Any) -> None:
        if self._guard:
            self._guard.let_go()
        is_a_view = self._guard and self._guard.source is not None
        if is_a_view or (self._node and self._node.op.traits.pattern is Pattern.GATHER):  # as in `w[0].data -= step`
            raise refuse_write_through()
        if data is not self._array:
            new = _dense_constant(data)._array
            if new.shape != self.shape:
                raise ValueError(f"cannot replace data of shape {self.shape} with shape {new.shape}: make a new Value")
            self._set_array(new.astype(self.dtype, copy=False) if self._node else new)
        if self._guard:
            self._guard.note_write()
        if type(self._node) is Leaf:
            self._node.out, self._node.lent, self._node.grad_at = self._array, is_lent(self), None

    def _set_array(self, array: Array) -> None:
        self._array = array
        if self._guard:
            self._guard.lent = False

    def __getitem__(self, index: Any) -> "Value":
        result: Value = METHODS[Value.__getitem__](self, index)
        if result._guard is not None:
            link(result, self, index)
        return result

    def __setitem__(self, index: Any, new: Any) -> None:
        self._assign(index, new)

    def __iter__(self) -> Iterator["Value"]:
        return (self[position] for position in range(len(self)))

    def _become(self, result: "Value") -> None:
        """Change this Value to `result`. Earlier uses keep the old node, and so the old numbers."""
        mode, guard = _mode(), self._guard
        if guard:
            guard.let_go()
        source, owner = (guard.source, guard.owner()) if guard else (None, None)
        changes_a_leaf = source is None and (is_leaf(self) or is_leaf(owner))  # a source minds its own
        if mode.tracking and changes_a_leaf:
            raise GradientError(
                "a leaf cannot be changed in place while gradients are tracked: update it under "
                "`with tg.no_grad():` or through `.data`, or work on `v.copy()`"
            )
        if result.shape != self.shape:
            raise ValueError(f"a result of shape {result.shape} cannot be stored in place in shape {self.shape}")
        if result.dtype != self.dtype:
            result = as_value(result.astype(self.dtype, casting="same_kind"))
        is_plain = not result._node and not mode.tape
        if guard and source is not None:
            source[guard.index] = result
            self._defer()
        elif is_plain and is_lent(self) and self._array.flags.writeable:
            self._array[...] = result._array
            self.data = self._array
        elif is_leaf(self):
            self.data = result
        else:
            self._take_on(result)
            if self._guard:
                self._guard.note_write()

    def _take_on(self, result: "Value") -> None:
        """Take the numbers and the node of `result`, and keep the name."""
        name = self.name
        if self._node and is_large(self._node):
            HOLDERS.pop(self._node, None)
        self._set_array(result._array)
        self._node = result._node
        hold(self)
        if name is not None:
            self.name = name

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> "NDArray[Any]":
        if (answer := answer_to_sparse(_frame(1))) is not None:
            return answer  # type: ignore[no-any-return]
        if _frame(1).f_globals.get("__name__") == "numpy.ma.core":  # which skips NumPy's protocols
            self._converted("a plain array")  # not even a number may go there in a box
        array = super().__array__(dtype, copy)
        if _mode().tape and self.shape and not copy:
            memory_of(self).is_shown = True
        return array

    def __copy__(self) -> "Value":
        return Value(self.detach(), self.name) if is_leaf(self) else self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Value":
        """While a function is traced, this Value stands for an array. Otherwise its graph is copied with it."""
        if _is_being_traced(self):
            return self.copy()
        as_for_a_pickle: Any = copyreg.dispatch_table[type(self)]
        load, state = as_for_a_pickle(self)
        return load(*deepcopy(state, memo))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        self._only_as_a_value("it turns a computed number into text")
        data = np.array2string(self._array, separator=", ", prefix="Value(") if self.shape else self._array
        name = "" if self.name is None else f", name={self.name!r}"
        return f"{'Value' if self._node else 'constant'}({data}{name})"


_USUAL = {Value, np.ndarray, *NUMBERS}

# Making Values


def noted(result: Value, caller: FrameType) -> Value:
    """What each new node gets from the layers: the user's line, and no more memory than it needs."""
    node = result._node
    result._guard = None
    node.code = code = caller.f_code
    while IN_A_LIBRARY[code.co_filename] and caller.f_back:
        caller = caller.f_back
        node.code = code = caller.f_code
    node.offset = caller.f_lasti
    if node.shape and node.out.size > SMALL:
        forget(result)
    return result


def of_one(op: Op, x: Value, params: dict[str, Any], caller: FrameType) -> Value:
    """The result of an operation on one tracked Value that needs no care."""
    out = op.forward(x._array, **params) if params else op.forward(x._array)
    if type(out) is ndarray and not out.ndim:
        out = out[()]
    result = blank(Value)
    result._array, result._node = out, make_node(op, (x._array,), (x._node,), params, out)
    if type(x._node.out) is Forgotten and out.size <= SMALL:  # `noted` sees to a larger one
        forget(result)
    return noted(result, caller)


def wrap(array: Array, node: Node | None = None) -> Value:
    """A Value around an array that no one will change."""
    value = blank(Value)
    value._array = array
    value._node = node
    value._guard = None
    return value


def constant(data: Any) -> Value:
    """Data with no gradient. It is copied once, here, where a plain array is copied by each operation that needs it.

    One of SciPy's sparse matrices stays one, but can no longer be changed.
    """
    if type(data) not in _USUAL and is_sparse(data):
        return snapshot(data)  # type: ignore[no-any-return]
    return _dense_constant(data)


def _dense_constant(data: Any) -> Value:
    if type(data) in (float, np.float64):
        return wrap(np.float64(data))
    if holds_values(data):
        source = data if isinstance(data, Value) else as_value(data)
        source._refuse_to_drop("making a new Value or constant from it", "`v.detach()` to drop it on purpose")
        return detached(source)  # type: ignore[no-any-return]
    value = wrap(owned_copy(as_array(data), keep_integers=True))
    return Value._label_like(value, data) if type(data) is not np.ndarray else value


def holds_values(data: Any) -> bool:
    """Whether `data` is a Value, or a list, an object array or an xarray with one inside."""
    kind = type(data)
    if isinstance(data, Value):
        return True
    if kind is np.ndarray:
        return data.dtype.kind == "O" and holds_values(data.tolist())
    if isinstance(data, list | tuple):
        return not set(map(type, data)) <= {int, float, np.float64} and any(map(holds_values, data))
    return is_xarray(data) and holds_values(data.data)


def as_value(data: Any) -> Value:
    """`data` as a Value without labels: a list or object array of Values is stacked, and plain data is a constant."""
    if type(data) is Value:
        return data
    if isinstance(data, Value):
        return data._unlabelled()  # type: ignore[attr-defined, no-any-return]
    if not holds_values(data):
        array = as_operand(data)
        return wrap(array.astype(array.dtype.type, order="C")[()])  # an operand keeps its dtype, even float16
    if type(data) is np.ndarray:
        return as_value(data.tolist())
    if is_xarray(data):
        return as_value(data.data)
    return np.stack([as_value(item) for item in data])  # type: ignore[return-value]


def checked_seed(output: Value, seed: Any) -> Array:
    """The gradient that a pass starts from: 1 for a single number, or the caller's."""
    if seed is None:
        if type(output._array) is float64:
            return _ONE
        if is_complex(output):
            raise TypeError(
                "the loss must be real, but is complex: take `.real` of it if its imaginary part is 0, or else "
                "`abs(z) ** 2` of each complex term"
            )
        if output.size != 1:
            raise ValueError(
                f"the loss must be a scalar, but has shape {output.shape}: reduce it with `.sum()` or `.mean()`, "
                "or pass a seed of that shape (`backward(seed)`, `tg.vjp`)"
            )
        return np.ones(output.shape, output.dtype)[()]
    seed = as_value(seed)
    if seed.shape != output.shape:
        raise ValueError(f"the seed has shape {seed.shape}, but the output has shape {output.shape}")
    if is_complex(seed) and not is_complex(output):
        raise TypeError("the seed or direction is complex, where the numbers are real: make both real, or both complex")
    if seed.dtype != output.dtype:
        seed = seed.astype(output.dtype)
    return seed if is_followed(seed) else frozen(seed)


# Looking inside. Most of these take anything, and leave alone what is no Value.


def data_of(item: Array) -> Array:
    """The numbers in a Value, shared and not to be changed."""
    return item._array if isinstance(item, Value) else item


def read(item: Array) -> Array:
    """`data_of`, for when Python goes on to look at the numbers: a recording then holds for these numbers alone."""
    return item._read() if isinstance(item, Value) else item


def frozen(value: Value) -> Array:
    """The numbers, in a form that no one can change."""
    if value._guard is None:
        return value._array
    value._guard.check()
    return value._array.copy() if value._guard.lent else value._array


def constant_array(value: Value) -> Array:
    """`data_of` for a constant, and None for a tracked Value."""
    if value._node:
        return None
    if value._guard:
        value._guard.check()
    return value._array


def node_of(item: Array) -> Node | None:
    """None unless `item` is a tracked Value."""
    return item._node if isinstance(item, Value) else None


def is_followed(value: Value) -> bool:
    """Whether a gradient or a recording depends on this Value's staying one."""
    tape = _mode().tape
    return bool(value._node or (tape and tape.knows(value._array)))


def _is_being_traced(value: Value) -> bool:
    """Whether it is part of a function that a transform is running. A pool asks from a thread of its own."""
    if is_tracing():
        return is_followed(value)
    graph = history(value._node) if RUNNING and value._node else []
    return any(node.op is INPUT and type(node) is not Leaf for node in graph)


def is_leaf(item: Any) -> bool:
    """Whether `item` is a parameter, made by `tg.Value(...)`."""
    return isinstance(item, Value) and type(item._node) is Leaf


def unspent_grad(leaf: Value) -> Array:
    """The gradient of a parameter, unless its data was updated after that was taken."""
    return leaf._node.unspent_grad()


def catch_up(value: Value) -> None:
    """A slice that missed a write to its array shows it from now on. Any other view that did is refused."""
    guard = guard_of(value)
    if guard.source is not None and guard.is_behind():
        value._defer()
    else:
        guard.check()


def is_lent(value: Value) -> bool:
    return value._guard is not None and value._guard.lent


def was_written(value: Value) -> bool:
    """Whether this Value, or a view of it, was changed in place since the first view was taken."""
    memory = value._guard and value._guard.memory
    return bool(memory and memory.writes)


def detached(item: Array) -> Array:
    """The same numbers as a constant."""
    if not isinstance(item, Value):
        return item
    return Value._label_like(wrap(frozen(item)), item) if item._guard else wrap(item._array)


def refuse_to_drop(item: Array, action: str, instead: str) -> None:
    """Raise if `action` would lose the gradient of `item`."""
    if isinstance(item, Value):
        item._refuse_to_drop(action, instead)


def guard_of(value: Value) -> Guard:
    if value._guard is None:
        value._guard = Guard()
    return value._guard


def on_purpose(item: Array) -> Array:
    """Mark a result whose axes of length 1 were asked for, so that broadcasting along them is no accident."""
    if isinstance(item, Value):
        guard_of(item).axis_on_purpose = True
    return item


def is_on_purpose(item: Array) -> bool:
    return isinstance(item, Value) and item._guard is not None and item._guard.axis_on_purpose


def note_view(source: Value, view: Value) -> None:
    """NumPy would let these two share their memory, unless the source is a number, which it would copy."""
    if not source._array.shape:
        return
    memory, guard = memory_of(source), guard_of(view)
    guard.memory, guard.seen = memory, memory.writes


def link(view: Value, source: Value, index: Any) -> None:
    """If `view` would share the memory of `source`, let a write to either show in the other."""
    guard = view._guard
    if guard is not None and guard.memory is not None:
        guard.source, guard.index, guard.mode = source, index, _mode()
        if guard.seen:  # an array that has been written to is likely to be again
            guard.memory.keep_up(view)


def memory_of(value: Value) -> SharedMemory:
    guard = guard_of(value)
    if guard.memory is None:
        guard.memory = SharedMemory(value)
    return guard.memory


def state_of(value: Value) -> dict[str, Any]:
    """All that a copy needs, which will be a view of nothing."""
    if _is_being_traced(value):
        value._refuse_to_drop("pickling it", "`map` in place of a pool of processes, or `v.data` to save the numbers")
    guard = value._guard or Guard()
    guard.check()
    kept = {"lent": guard.lent, "labels": guard.labels, "axis_on_purpose": guard.axis_on_purpose}
    return {"array": value._array, "node": value._node, "name": value.name, **kept}


def restore(blank: Value, state: dict[str, Any]) -> Value:
    """Fill in a Value that has not been initialised, from a `state_of`."""
    blank._array, blank._node, blank._guard = state["array"], state["node"], Guard()
    blank._guard.lent, blank._guard.labels = state["lent"], state["labels"]
    blank._guard.axis_on_purpose = state["axis_on_purpose"]
    blank.name = state["name"]
    hold(blank)
    return blank
