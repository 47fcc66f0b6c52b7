"""When to record a function: once it is safe, and the time already spent pays for it."""

from collections.abc import Callable
from importlib.util import find_spec
from time import perf_counter
from typing import Any

from .program import NotRecordable
from .purity import Watch

BACKENDS = ("auto", "eager", "numpy", "numba")
MAX_RECORDINGS = 8


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}")
    if backend == "numba" and not find_spec("numba"):
        raise ImportError('backend="numba" needs the `fast` extra: `pip install ".[fast]"` in the project folder')


class Gate:
    """Runs the Python function whenever no recording serves, and decides when to make one.

    `mode` says what happens now: "eager", "replay" (Python is skipped) or "retrace" (Python runs on every call).
    `reason` says why.
    """

    def __init__(self, reads: Any, backend: str) -> None:
        check_backend(backend)
        self.reads, self.backend = reads, backend
        self.mode = "eager"
        self.reason = (
            "compiling is turned off" if backend == "eager" else "too little time was spent to pay for compiling"
        )
        self.unchanged: Callable[[], bool] = lambda: False
        self.attempts, self.spent, self.latest = 0, 0.0, 0.0

    def due(self) -> bool:
        """Recording costs about ten calls. The price doubles each time, so what keeps changing stops being recorded."""
        if self.backend == "eager":
            return False
        if self.backend != "auto" and self.attempts < MAX_RECORDINGS:
            return True
        return self.spent > max(0.003, 10 * self.latest) * 2.0 ** max(0, self.attempts - 2)

    def run(self, plain: Callable[[], Any], record: Callable[[], None], forget: Callable[[], None]) -> Any:
        """Return `plain()`. If it is due and safe, `record()` too, after `forget()` if older recordings are stale."""
        if not self.due():
            return self._timed(plain)
        self.attempts, self.spent = self.attempts + 1, 0.0
        watched = self.watch(forget)
        result = self._timed(plain)
        if watched:
            self.attempt(record)
        return result

    def watch(self, forget: Callable[[], None]) -> bool:
        """Take note of all that the function reads, if that can be done."""
        try:
            if not self.unchanged():
                forget()
                self.unchanged = lambda: False
                self.unchanged = Watch(self.reads).unchanged
        except (NotRecordable, ValueError) as obstacle:  # ValueError: a closure's cell is still empty
            self.mode, self.reason = "retrace", str(obstacle)
            return False
        return True

    def attempt(self, record: Callable[[], None]) -> None:
        try:
            if not self.unchanged():
                raise NotRecordable("it changes something that it reads")
            record()
            self.mode, self.reason = "replay", "it is pure, and all that it reads is checked on each call"
        except Exception as obstacle:  # it has run on arrays, so the fault lies with running it on Values
            if self.mode != "replay" or not self.unchanged():  # otherwise the earlier recordings still serve
                self.mode, self.reason = "retrace", str(obstacle)

    def _timed(self, plain: Callable[[], Any]) -> Any:
        began = perf_counter()
        try:
            return plain()
        finally:
            self.latest = perf_counter() - began
            self.spent += self.latest
