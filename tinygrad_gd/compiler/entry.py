"""The way into one recording: recognising its arguments, and packing its results."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine.value import Value, constant_array, data_of, node_of, read, was_written
from .compiled import Compiled
from .program import NotRecordable, record
from .purity import IMMUTABLE, same_items
from .source import Source

MAX_INPUTS = 1_000


def _contents(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if type(container) is dict else tuple(container)


def _only_fields(kind: Any) -> bool:
    """A named tuple with no methods, whose code we would have to watch."""
    return kind.__bases__ == (tuple,) and {name for name in vars(kind) if name[0] != "_"} == set(
        getattr(kind, "_fields", "?")
    )


class Entry:
    """Records one call, and writes the quick code that recognises calls like it and packs their results."""

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], floats_vary: bool) -> None:
        self.source, self.checks = Source(), list[str]()
        self.inputs: list[tuple[str, str, Any]] = []  # the code that fetches each, its name and its data
        self.floats_vary = floats_vary
        self.containers: list[tuple[Any, tuple[Any, ...]]] = []  # those that the function is given, as they were
        names = [f"x{place}" for place in range(len(args))]
        with suppress(TypeError, ValueError):
            names[:] = [*inspect.signature(f).parameters, *names][: len(args)]
        self.checks.append(f"if len(args) != {len(args)}: return None")
        fill_args = [self._unpack(arg, f"args[{place}]", names[place]) for place, arg in enumerate(args)]
        fill_kwargs = self._unpack(kwargs, "kwargs", "")

        def call(*values: Value) -> list[Any]:
            before, results = list(map(data_of, values)), list[Any]()
            result = f(*[fill(values) for fill in fill_args], **fill_kwargs(values))
            self.packed = self._pack(result, results)
            written = any(
                data_of(value) is not data or was_written(value) for value, data in zip(values, before, strict=True)
            )
            if written or not all(same_items(_contents(container), items) for container, items in self.containers):
                raise NotRecordable("it changes its arguments")
            return results

        data, labels = [data for _, _, data in self.inputs], [name for _, name, _ in self.inputs]
        self.program = record(getattr(f, "__name__", "f"), call, data, labels)

    def _unpack(self, item: Any, code: str, name: str) -> Callable[[tuple[Value, ...]], Any]:
        """Write the checks for one argument. Return a function that builds it again from the recorded inputs."""
        kind, hold, local = type(item), self.source.hold, self.source.name("item")
        self.checks += [f"{local} = {code}", f"if type({local}) is not {hold(kind)}: return None"]
        if len(self.checks) > 3 * MAX_INPUTS:
            raise NotRecordable(f"it has more than {MAX_INPUTS:,} arguments")
        if kind is dict:
            self.checks.append(f"if {f'tuple({local}) != {hold(tuple(item))}' if item else local}: return None")
            parts = {key: self._unpack(item[key], f"{local}[{hold(key)}]", str(key)) for key in item}
            return lambda values: self._noted({key: fill(values) for key, fill in parts.items()})
        if kind in (list, tuple) or (isinstance(item, tuple) and _only_fields(kind)):
            self.checks.append(f"if len({local}) != {len(item)}: return None")
            fills = [self._unpack(each, f"{local}[{n}]", f"{name}_{n}") for n, each in enumerate(item)]
            return lambda values: self._noted(getattr(kind, "_make", kind)([fill(values) for fill in fills]))
        if kind is Value:
            return self._unpack(read(item), f"{hold(constant_array)}({local})", name)
        if (kind is np.ndarray or isinstance(item, np.generic)) and item.dtype.kind in "fiub":
            if kind is np.ndarray:
                self.checks.append(
                    f"if {local}.shape != {item.shape} or {local}.dtype != {hold(item.dtype)}: return None"
                )
        elif kind is float and self.floats_vary:
            local = f"{hold(np.float64)}({local})"
        elif isinstance(item, IMMUTABLE):
            self.checks.append(f"if {local} != {hold(item)}: return None")
            return lambda values: item
        else:
            raise NotRecordable(f"its argument `{name}` is a {kind.__name__}, not a number, array or `tg.constant`")
        self.inputs.append((local, name, item))
        place = len(self.inputs) - 1
        return lambda values: values[place]

    def _noted(self, container: Any) -> Any:
        self.containers.append((container, _contents(container)))
        return container

    def _pack(self, result: Any, outputs: list[Any]) -> str:
        """The code that builds `result` from the program's outputs."""
        kind, hold = type(result), self.source.hold
        if kind is dict:
            return "{" + "".join(f"{hold(key)}: {self._pack(result[key], outputs)}, " for key in result) + "}"
        if kind is list or isinstance(result, tuple):
            items = "".join(f"{self._pack(each, outputs)}, " for each in result)
            return f"[{items}]" if kind is list else f"({items})" if kind is tuple else f"{hold(kind)}({items})"
        if isinstance(result, IMMUTABLE):
            return hold(result)
        if not (kind is Value and not node_of(result)) and not (kind is np.ndarray and result.dtype.kind in "fiub"):
            raise NotRecordable(f"it returns a {'tracked Value' if kind is Value else kind.__name__}")
        outputs.append(result if kind is Value else result.copy())
        return f"out[{len(outputs) - 1}]"

    def build(self, compiled: Compiled) -> Callable[..., Any]:
        run = f"{self.source.hold(compiled)}.run({', '.join(code for code, _, _ in self.inputs)})"
        lines = [*self.checks, f"out = {run}", f"return out is not None and ({self.packed},)"]
        return self.source.define("entry", ["args", "kwargs"], lines)  # type: ignore[no-any-return]
