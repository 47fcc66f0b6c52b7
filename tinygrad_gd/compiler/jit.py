"""`jit`: a function that gives what the plain call gives, by compiled code wherever that can be shown to hold."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from ..engine.mode import MODE
from ..engine.value import Value, frozen, node_of
from ..tree import leaves, tree_map
from .compiled import Compiled
from .entry import Entry
from .gate import MAX_RECORDINGS, Gate


def jit(f: Callable[..., Any], backend: str = "auto", *, _reads: Any = None) -> "Jit":
    """Compile `f`, usually `tg.grad(...)` or `tg.value_and_grad(...)` of a loss.

    `backend` is "numpy", "numba", "eager", or "auto", which moves from eager to NumPy to Numba as the time spent
    pays for each. After a call, `.source` is the code, and `.mode` and `.reason` say whether Python is skipped and why.
    """
    if not callable(f):
        raise TypeError(f"`jit` takes a function, got {type(f).__name__}")
    return Jit(f, Gate(_reads or f, backend))


class Jit:
    __wrapped__: Callable[..., Any]

    def __init__(self, f: Callable[..., Any], gate: Gate) -> None:
        update_wrapper(self, f, updated=())
        self._gate = gate
        self._entries: tuple[Callable[..., Any], ...] = ()
        self._latest: Compiled | None = None
        self._example: Any = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if MODE.get().tape:  # inside another recording, which wants to see the operations
            return self.__wrapped__(*args, **kwargs)
        if self._gate.unchanged():
            for entry in self._entries:
                try:
                    if result := entry(args, kwargs):
                        return result[0]
                except Exception:  # the plain call will raise it in its own words
                    break
        if any(map(node_of, leaves((args, kwargs)))):
            return self.__wrapped__(*args, **kwargs)
        self._example = None if self._entries else (args, kwargs)
        return self._gate.run(
            lambda: _unwrapped(self.__wrapped__(*args, **kwargs)), partial(self._record, args, kwargs), self._forget
        )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else lambda *args, **kwargs: self(instance, *args, **kwargs)

    def __reduce__(self) -> Any:
        return jit, (self.__wrapped__, self._gate.backend)

    @property
    def mode(self) -> str:
        """ "replay" if Python is skipped, "retrace" if it runs on every call, and "eager" before any compiling."""
        return self._gate.mode

    @property
    def reason(self) -> str:
        return self._gate.reason

    @property
    def backend(self) -> str:
        """The tier that the latest recording has reached."""
        compiled = self._compiled()
        return compiled.backend if compiled else "eager"

    @property
    def source(self) -> str:
        """The code of the latest recording."""
        if self.mode == "eager" and self._gate.backend == "auto" and self._example:
            args, kwargs = self._example  # asking for the code is reason enough to write it
            if self._gate.watch(self._forget):
                self._gate.attempt(partial(self._record, args, kwargs))
        compiled = self._compiled()
        return compiled.writer.source.text if compiled else f"# Not compiled: {self.reason}.\n"

    def _compiled(self) -> Compiled | None:
        return None if self.mode == "retrace" else self._latest

    def _forget(self) -> None:
        self._entries = ()

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        entry = Entry(self.__wrapped__, args, kwargs, floats_vary=True)
        # Beside float32, a Python float is not a float64, so it has to stay one.
        has_floats = any(type(data) is float for _, _, data in entry.inputs)
        if has_floats and any(arg.dtype == np.float32 for var in entry.program.body for arg in var.args):
            entry = Entry(self.__wrapped__, args, kwargs, floats_vary=False)
        self._latest = Compiled(entry.program, self._gate.backend)
        if self._gate.backend == "numba" and self._latest.patience == 0:
            self._latest.go_native()
        self._entries = (entry.build(self._latest), *self._entries[: MAX_RECORDINGS - 1])


def _unwrapped(result: Any) -> Any:
    """Constants as plain arrays, which is how compiled code returns them."""
    if Value not in map(type, leaves(result)):
        return result
    return tree_map(lambda leaf: frozen(leaf).copy() if type(leaf) is Value and not node_of(leaf) else leaf, result)
