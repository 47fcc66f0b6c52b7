"""The one program form: a straight line of operations and guards, recorded by running a function on Values."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine import underflow
from ..engine.core import Array, Op
from ..engine.mode import using
from ..engine.operations import define
from ..engine.traits import Traits, Use
from ..engine.value import data_of, wrap
from ..ops.discrete import ALL, ALL_FINITE, isfinite
from ..ops.elementwise import add, difference, negative
from ..ops.indexing import scatter
from ..ops.shapes import stacked
from . import floats

KEPT = 64
"""An array of up to this many elements takes less memory than its `Var` does."""
MAX_OPERATIONS = 100_000
"""Python takes seconds, and much memory, to compile a longer function."""


def _is_same(now: Array, before: Array) -> Array:
    return np.array_equal(now, before) if before.shape else now == before


GUARD = define("guard", _is_same, custom=True, raises=True)
"""Ends a replay, with no result, unless its first input still has the value that Python saw."""

_NO_TRAITS = Traits()
_HARMLESS = {"ignore", "warn"}


class NotRecordable(Exception):
    """Says why a function has to run as Python."""


def _order(array: Array) -> str:
    """ "C" or "F" for an array that is contiguous by rows or by columns."""
    flags = array.flags
    if flags.c_contiguous:
        return "C"
    return "F" if flags.f_contiguous else ""


class Var:
    """An operation's result, or with no `op` a constant (it has a `value`) or an input."""

    __slots__ = ("op", "args", "params", "shape", "dtype", "order", "value", "traits")

    def __init__(self, like: Array, op: Op | None = None, args: tuple["Var", ...] = (), params: Any = None) -> None:
        self.op, self.args, self.params = op, args, params
        self.shape: tuple[int, ...] = like.shape
        self.dtype: np.dtype[Any] = like.dtype
        self.order = _order(like) if self.shape else ""
        self.value: Array = None
        self.traits = op.traits if op else _NO_TRAITS

    @classmethod
    def constant(cls, value: Array) -> "Var":
        var = cls(np.asarray(value))
        var.value = value
        return var

    @property
    def in_c_order(self) -> bool:
        return self.order == "C"

    def use(self, operands: Sequence[str] = (), result: str = "", hold: Any = None) -> Use:
        return Use(operands, self.params, self.args, self, result, hold)


class Program(NamedTuple):
    name: str
    inputs: dict[Var, str]
    """Each input, with the user's name for it."""
    body: list[Var]
    outputs: list[Var]
    private: bool = False
    """No one will change the outputs, so they may share memory with the inputs and each other."""

    def copied(self) -> list[bool]:
        """For each output, whether the caller must be given a copy, since it is not an array of its own."""
        copies, given = [], set()
        for var in self.outputs:
            is_own = var.op is not None and root(var) is var
            is_shared = var in given or not is_own
            copies.append(bool(var.shape) and is_shared and not self.private)
            given.add(var)
        return copies


def record(
    name: str, function: Callable[..., Iterable[Any]], inputs: Sequence[Array], names: Sequence[str] = ()
) -> Program:
    """The program that computes the results of `function(*inputs)`, which is given its inputs as Values."""
    recording = Recording()
    fresh = [*map(_distinct, inputs)]
    variables = [recording.bind(data, Var(data)) for data in fresh]
    recording.in_python = {id(data): data for data, given in zip(fresh, inputs, strict=True) if type(given) is float}
    _refuse_to_hide_errors()
    with using(tape=recording), np.errstate(all="ignore"):
        results = list(function(*map(wrap, fresh)))
    outputs = [recording.var(data_of(result)) for result in results]

    live = set(outputs)
    for var in reversed(recording.body):
        if var in live or var.traits.raises:
            live.update((var, *var.args))
    labelled = dict(zip(variables, names or ["x"] * len(variables), strict=True))
    return Program(name, labelled, [var for var in recording.body if var in live], outputs)


def _refuse_to_hide_errors() -> None:
    if not _HARMLESS.issuperset(np.geterr().values()) and np.geterrcall() is not underflow.count:
        raise NotRecordable("NumPy is set to act on floating-point errors, which compiled code does not look for")


def _distinct(data: Array) -> Array:
    """The same numbers as a new object, since data is known by its identity. NumPy has only one True and one False."""
    data = np.asarray(data)[...]
    return data if data.shape or data.dtype.kind == "b" else data[()]


class Recording:
    """The engine's `Tape`. Work on constants alone is never noted, and repeated work is noted once."""

    def __init__(self) -> None:
        self.body: list[Var] = []
        self.known: dict[int, Var] = {}
        """By the identity of their data."""
        self.holds: list[Any] = []
        """An identity must not pass to other data unseen. So we keep a small array, and learn when a large one goes."""
        self.made: dict[Any, Var] = {}
        self.in_python: dict[int, Array] = {}
        """By their identity, the data that stand in for Python's own numbers."""

    def bind(self, data: Array, var: Var) -> Var:
        known, key = self.known, id(data)
        known[key] = var
        self.holds.append(weakref.ref(data, lambda _: known.pop(key, None)) if data.size > KEPT else data)
        return var

    def knows(self, data: Array) -> bool:
        return id(data) in self.known

    def var(self, data: Array) -> Var:
        if id(data) in self.known:
            return self.known[id(data)]
        if type(data) is np.ndarray and not data.shape:
            data = data[()]
        key = id(data) if type(data) is np.ndarray else (type(data), np.asarray(data).tobytes())
        if key not in self.made:
            self.made[key] = Var.constant(data)
        return self.made[key]

    def record(self, op: Op, args: tuple[Array, ...], params: dict[str, Any], out: Array) -> Array:
        known = self.known
        if known.keys().isdisjoint(map(id, args)):
            return out
        _refuse_to_hide_errors()
        out = out if out.shape else _distinct(out)
        var = self.bind(out, self.make(out, op, [known.get(id(arg)) or self.var(arg) for arg in args], params))
        if self.in_python and any(id(arg) in self.in_python for arg in args):
            self._as_python_would(op, args, out, var)
        return out

    def _as_python_would(self, op: Op, args: tuple[Array, ...], out: Array, var: Var) -> None:
        """The plain call has a Python number among `args`. Guard against, or refuse, all that it would do otherwise."""
        operands = [self.var(arg) for arg in args]
        dtypes = [operand.dtype for operand in operands]
        if floats.takes_the_others_type(dtypes):
            raise NotRecordable("a Python float meets a float32")
        computed = [arg for arg in args if self.knows(arg)]
        meets_numpy = out.shape or any(id(arg) not in self.in_python for arg in computed)
        if meets_numpy or op.traits.ufunc not in floats.OPERATORS:
            return
        if floats.counts_with_truth(dtypes):
            raise NotRecordable("it counts with Python's truth values")
        self.in_python[id(out)] = out
        if op.traits.ufunc in floats.MAY_RAISE:
            self._guard(self.make(np.True_, ALL_FINITE, [var], {}), np.True_)

    def read(self, data: Array) -> None:
        if not self.knows(data):
            return
        self._guard(self.var(data), data)
        if data.dtype.kind == "c":  # each part may be a zero of either sign
            self.read(data_of(np.real(wrap(data))))
            self.read(data_of(np.imag(wrap(data))))
        if data.dtype.kind == "f" and not data.all():  # the two zeros are equal, but Python can tell them apart
            self.read(data_of(np.signbit(wrap(data))))

    def _guard(self, var: Var, seen: Array) -> None:
        self.make(np.True_, GUARD, [var, self.var(np.array(seen))], {})

    def spoil(self, reason: str) -> None:
        raise NotRecordable(reason)

    def make(self, like: Array, op: Op, args: list[Var], params: dict[str, Any]) -> Var:
        var = Var(like, op, tuple(args), params)
        if op is add.op and var.dtype.kind == "b" and not var.shape:  # Python's True + True is 2, and NumPy's True
            raise NotRecordable("it adds truth values")
        simpler = self._simplified(var, like)
        # The order in memory counts too, since it is the order in which a later sum adds up.
        if simpler and (simpler.shape, simpler.dtype, simpler.order) == (var.shape, var.dtype, var.order):
            return simpler
        operands = frozenset(args) if op.traits.commutes else var.args
        first = self.made.setdefault((op, operands, _as_key(params) if params else None), var)
        if first is var:
            if len(self.body) >= MAX_OPERATIONS:
                raise NotRecordable(f"it runs more than {MAX_OPERATIONS:,} operations")
            self.body.append(var)
        return first

    def _simplified(self, var: Var, like: Array) -> Var | None:
        """A cheaper way to the same numbers. Each of these is exact, for NaN and infinity too."""
        op, traits, first, last = var.op, var.traits, var.args[0], var.args[-1]
        if traits.identity:
            return first  # which counts only if its shape and dtype are the result's
        if traits.unit is not None and last.value is not None and _is(last, traits.unit):
            return first
        if traits.commutes and first.value is not None and _is(first, traits.unit):
            return last
        if op is negative.op and first.op is negative.op:
            return first.args[0]
        if op is add.op and last.op is negative.op and last.dtype.kind == "f":
            return self.make(like, difference.op, [first, last.args[0]], {})
        if op is ALL and first.op is isfinite.op and not var.shape:
            return self.make(like, ALL_FINITE, list(first.args), {})
        if op is scatter.op and len(var.shape) == 1 and var.shape[0] <= len(var.args):
            return self._scalars_stacked(var, like)
        return None

    def _scalars_stacked(self, var: Var, like: Array) -> Var | None:
        """The gradient of `b[0]`, `b[1]`, ... as a list of scalars, with no array of zeros to add them to."""
        if not all(len(index) == 1 and type(index[0]) is int for index in var.params["indices"]):
            return None
        zero, totals = var.dtype.type(0), dict[int, Var]()
        for (index,), piece in zip(var.params["indices"], var.args, strict=True):
            index %= var.shape[0]
            totals[index] = self.make(zero, add.op, [totals[index], piece], {}) if index in totals else piece
        parts = [totals.get(index) or self.var(zero) for index in range(var.shape[0])]
        return self.make(like, stacked.op, parts, {"axis": 0})


def _as_key(setting: Any) -> Any:
    """Equal for two settings only if they are the same. For an array or a user's object, that takes identity."""
    kind = type(setting)
    if kind is dict:
        return tuple([(name, _as_key(item)) for name, item in setting.items()])
    if isinstance(setting, tuple):
        return kind, *map(_as_key, setting)
    if kind is slice:
        return kind, _as_key((setting.start, setting.stop, setting.step))
    return (kind, repr(setting)) if kind in _SPELLED_IN_FULL else id(setting)


_SPELLED_IN_FULL = (int, float, bool, str)


def _is(var: Var, number: float | None) -> bool:
    return number is not None and not var.shape and var.value == number


def root(var: Var) -> Var:
    """The variable whose memory this one may share."""
    while var.traits.view:
        var = var.args[0]
    return var
