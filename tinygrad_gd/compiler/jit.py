"""`jit`: a function that gives what the plain call gives, by compiled code wherever that can be shown to hold."""

import sys
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from ..engine.mode import MODE
from ..engine.value import node_of
from ..tree import leaves
from .backends import Backend
from .compiled import Compiled
from .entry import recorded_entry
from .gate import MAX_RECORDINGS, Gate, Mode
from .watch import Wrapper

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")

_mode = MODE.get


@overload
def jit(f: Callable[P, R], backend: Backend = "auto") -> "Jit[P, R]": ...
@overload
def jit(f: Callable[P, R], backend: str, *, _reads: Any) -> "Jit[P, R]": ...
def jit(f: Callable[P, R], backend: str = "auto", *, _reads: Any = None) -> "Jit[P, R]":
    """Compile `f`, usually `tg.grad(...)` or `tg.value_and_grad(...)` of a loss.

    `backend` is "numpy", "native", "eager", or "auto", which moves from eager to NumPy to native code as the time
    spent pays for each. After a call, `.source` is the code, and `.mode` and `.reason` say whether Python is skipped
    and why.
    """
    if not callable(f):
        raise TypeError(f"`jit` takes a function, got {type(f).__name__}")
    return Jit(f, backend, f if _reads is None else _reads)


class Jit(Wrapper, Generic[P, R]):
    """A compiled function. It is pure if `reads` is, which is `f` itself or the user's function inside it."""

    def __init__(self, f: Callable[P, R], backend: str, reads: Any) -> None:
        update_wrapper(self, f, updated=())
        self._entries: list[Callable[..., Any]] = []
        self._gate = Gate(reads, backend, self._entries.clear)
        self._latest: Compiled | None = None
        self._example: Any = None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if _mode().tape:  # inside another recording, which wants to see the operations
            return self.__wrapped__(*args, **kwargs)  # type: ignore[no-any-return]
        if self._gate.unchanged():
            try:
                for entry in self._entries:
                    if result := entry(args, kwargs):
                        return result[0]  # type: ignore[no-any-return]
            except Exception:  # the plain call will raise it in its own words
                pass
        return self._in_python(args, kwargs)  # type: ignore[no-any-return]

    def _in_python(self, args: tuple[Any, ...], kwargs: dict[str, Any], at_once: bool = False) -> Any:
        plain = partial(self.__wrapped__, *args, **kwargs)
        if _any_tracked(args, kwargs):
            return plain()
        self._example = (args, kwargs) if self.mode == "eager" else None
        return self._gate.run(plain, partial(self._record, args, kwargs), at_once)

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        entry = recorded_entry(self.__wrapped__, args, kwargs, result, self._gate.backend)
        self._latest, self._example = entry.compiled, None
        self._entries[:] = [entry.call, *self._entries[: MAX_RECORDINGS - 1]]

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(self: "Jit[Concatenate[Any, Rest], R]", instance: object, owner: Any = None) -> Callable[Rest, R]: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:  # as after `@jit`, which took the name
            return name
        return jit, (self.__wrapped__, self._gate.backend)

    @property
    def mode(self) -> Mode:
        """ "replay" if Python is skipped, "retrace" if it runs on every call, and "eager" before any compiling."""
        return self._gate.mode

    @property
    def reason(self) -> str:
        compiled = self._compiled()
        if compiled and compiled.obstacle:
            return f"{self._gate.reason}; {compiled.obstacle}"
        return self._gate.reason

    @property
    def backend(self) -> str:
        """The tier that the latest recording has reached."""
        compiled = self._compiled()
        return compiled.backend if compiled else "eager"

    @property
    def source(self) -> str:
        """The code of the latest recording."""
        is_waiting = self.mode == "eager" and self._gate.backend == "auto"
        if is_waiting and self._example:  # asking for the code is reason enough to write it
            with suppress(Exception):
                args, kwargs = deepcopy(self._example)
                self._in_python(args, kwargs, at_once=True)
        compiled = self._compiled()
        return compiled.write().text() if compiled else f"# Not compiled: {self.reason}.\n"

    def _compiled(self) -> Compiled | None:
        return self._latest if self.mode == "replay" else None


def _any_tracked(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether someone outside is differentiating this call."""
    try:
        return any(map(node_of, leaves((args, kwargs))))
    except Exception:  # as for a list that contains itself, which the function may well be able to use
        return False
