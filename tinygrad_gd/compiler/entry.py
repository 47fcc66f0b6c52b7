"""The way into one recording of a call: it tests the arguments, runs the program, and packs the result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.core import Array
from ..engine.value import Value, data_of, node_of, was_written, wrap
from .agreement import Differs, agree
from .allowed import IMMUTABLE, NUMPY_NUMBERS
from .arguments import Arguments
from .classes import is_bare_named_tuple
from .compiled import Compiled
from .program import NotRecordable, record
from .source import Source


def recorded_entry(
    f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], plain: Any, backend: str
) -> "Entry":
    """Record a call that gave `plain`. Python's floats are inputs, or where that would show, part of the recording."""
    arguments = Arguments(f, args, kwargs, True, Source())
    try:
        entry = Entry(arguments, plain, backend)
    except Exception:
        if not any(type(each.data) is float for each in arguments.inputs):
            raise
        entry = Entry(Arguments(f, args, kwargs, False, Source()), plain, backend)
    if entry.compiled.patience == 0:
        entry.compiled.go_native(entry.inputs)
    return entry


def _memory(array: Array) -> Any:
    return array if array.base is None else array.base


class Entry:
    """`call(args, kwargs)` gives a tuple that holds the result, or something false if this recording does not serve."""

    def __init__(self, arguments: Arguments, plain: Any, backend: str) -> None:
        self.arguments, self.plain, self.source = arguments, plain, arguments.source
        given = [data_of(each.data) for each in arguments.inputs]
        self._refuse_writes_to_scalars()
        names = [each.name for each in arguments.inputs]
        program = record(getattr(arguments.f, "__name__", "f"), self._outputs, given, names)
        self.compiled = Compiled(program, backend)
        self.inputs = [np.float64(data) if type(data) is float else data for data in given]

        outputs = self.compiled.uncounted(*self.inputs)
        if outputs is None:
            raise NotRecordable("it turns on a number that is not finite")
        if not agree(self.source.evaluate(self.packed, out=outputs), plain):
            raise Differs
        run = f"{self.source.hold(self.compiled)}.run({', '.join(each.code for each in arguments.inputs)})"
        lines = [*arguments.checks, f"out = {run}", f"return out is not None and ({self.packed},)"]
        self.call: Callable[..., Any] = self.source.define("entry", ["args", "kwargs"], lines)

    def _refuse_writes_to_scalars(self) -> None:
        """`x += 1` changes an array with no axes, but not the Value that stands in for it. Let NumPy object."""
        given = [each.data for each in self.arguments.inputs]
        places = [place for place, data in enumerate(given) if type(data) is np.ndarray and not data.shape]
        if not places:
            return
        read_only = [np.broadcast_to(data, data.shape) if type(data) is np.ndarray else data for data in given]
        with np.errstate(all="ignore"):
            self.arguments.call_with([data.copy() if type(data) is Value else data for data in read_only])

    def _outputs(self, *stand_ins: Value) -> list[Any]:
        before = list(map(data_of, stand_ins))
        result = self.arguments.call_with(stand_ins)
        for value, data in zip(stand_ins, before, strict=True):
            if data_of(value) is not data or was_written(value):
                raise NotRecordable("it changes its arguments")
        outputs: list[Any] = []
        self.packed = self._pack(result, self.plain, outputs)
        return outputs

    def _pack(self, result: Any, plain: Any, outputs: list[Any]) -> str:
        """The code that builds `result` from the program's outputs, in the types that the plain call gave."""
        kind = type(plain)
        if kind is dict:
            return self._pack_dict(result, plain, outputs)
        if kind in (list, tuple) or is_bare_named_tuple(kind):
            return self._pack_sequence(result, plain, outputs)
        if type(result) in IMMUTABLE:
            return self.source.hold(result)
        code = self._converted(f"out[{len(outputs)}]", plain)
        outputs.append(_output(result, plain))
        return code

    def _converted(self, output: str, plain: Any) -> str:
        kind = type(plain)
        if kind is Value:
            return f"{self.source.hold(wrap)}({output})"
        if kind is np.ndarray and plain.dtype.kind in "fiubc":
            return output if plain.shape else f"np.array({output})"
        if kind in (float, int, bool, np.bool):  # compiled code may hold either kind of truth value
            return f"{self.source.hold(kind)}({output})"
        if kind in NUMPY_NUMBERS:
            return output
        raise NotRecordable(f"it returns a {kind.__name__} that is not plain numbers")

    def _pack_dict(self, result: Any, plain: dict[Any, Any], outputs: list[Any]) -> str:
        if type(result) is not dict or not agree(list(result), list(plain)):
            raise Differs
        pairs = [f"{self.source.hold(key)}: {self._pack(result[key], plain[key], outputs)}" for key in result]
        return "{" + ", ".join(pairs) + "}"

    def _pack_sequence(self, result: Any, plain: Any, outputs: list[Any]) -> str:
        kind = type(plain)
        if type(result) is not kind or len(result) != len(plain):
            raise Differs
        items = "".join(f"{self._pack(*pair, outputs)}, " for pair in zip(result, plain, strict=True))
        if kind is list:
            return f"[{items}]"
        return f"({items})" if kind is tuple else f"{self.source.hold(kind)}({items})"


def _output(result: Any, plain: Any) -> Any:
    """What the program has to compute for one array or number in the result."""
    if node_of(plain) or node_of(result):
        raise NotRecordable("it returns a tracked Value")
    if type(result) not in (Value, np.ndarray):
        raise Differs
    is_shared = type(plain) is np.ndarray and _memory(plain) is _memory(data_of(result))
    if is_shared or result is plain:  # a write to the one must show in the other
        raise NotRecordable("it returns an array that it was given or closes over")
    return result if type(result) is Value else result.copy()
