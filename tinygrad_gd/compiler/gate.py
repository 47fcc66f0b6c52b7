"""When to record a function: once it is safe, and the time already spent pays for it."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, Literal

from .agreement import Differs
from .backends import check_backend
from .program import NotRecordable
from .watch import Watch

Mode = Literal["eager", "replay", "retrace"]

MAX_RECORDINGS = 8
"""Each call tries the recordings in turn, so only the latest few are kept."""
RECORDING_CALLS, RECORDING_SECONDS = 8, 0.001
"""About what a recording costs: this many plain calls, and at least this long."""


def _never() -> bool:
    return False


class Gate:
    """Runs the Python function whenever no recording serves, and decides when to make one.

    `mode` says what happens now: "eager", "replay" (Python is skipped) or "retrace" (Python runs on every call).
    `reason` says why. `forget` drops the recordings so far. No failure to watch or to record gets past the gate.
    """

    def __init__(self, reads: Any, backend: str, forget: Callable[[], None]) -> None:
        check_backend(backend)
        self.reads, self.backend, self.forget = reads, backend, forget
        self.mode: Mode = "eager"
        self.reason = "too little time was spent to pay for compiling"
        self.is_shut = backend == "eager"
        if self.is_shut:
            self.reason = "compiling is turned off"
        self.unchanged: Callable[[], bool] = _never
        self.attempts, self.spent, self.latest = 0, 0.0, 0.0

    def due(self) -> bool:
        """The price of a recording doubles each time, so what keeps changing stops being recorded."""
        if self.is_shut:
            return False
        if self.backend != "auto" and self.attempts < MAX_RECORDINGS:
            return True
        price = max(RECORDING_SECONDS, RECORDING_CALLS * self.latest)
        return self.spent > price * 2.0 ** max(0, self.attempts - 2)

    def run(self, plain: Callable[[], Any], record: Callable[[Any], None], at_once: bool = False) -> Any:
        """Return `plain()`. If it is due and safe, `record(result)` too."""
        if not at_once and not self.due():
            return self._timed(plain)
        self.attempts, self.spent = self.attempts + 1, 0.0
        is_watched = self._watch()
        result = self._timed(plain)
        if not is_watched:
            return result
        unchanged = self.unchanged
        if not unchanged():
            self._drop_all("it changes something that it reads")
            return result
        is_recorded = self._attempt(record, result)
        if unchanged():
            return result
        # It has stored a Value that stood in for an argument. If it is otherwise pure, let it store the real one again.
        self._shut("it stores what it is given")
        return plain() if is_recorded else result

    def _watch(self) -> bool:
        """Take note of all that the function reads, if that can be done."""
        if self.unchanged():
            return True
        self.forget()
        try:
            self.unchanged = Watch(self.reads).unchanged
        except Exception as obstacle:
            self._drop_all(_in_words(obstacle))
            return False
        if self.mode == "replay":
            self.mode, self.reason = "retrace", "something that it reads has changed"
        return True

    def _attempt(self, record: Callable[[Any], None], result: Any) -> bool:
        try:
            record(result)
        except Differs as difference:  # it can tell that it is recorded, so agreeing at other points proves nothing
            self._shut(str(difference))
        except Exception as obstacle:  # it has run on arrays, so the fault lies with running it on Values
            if self.mode != "replay":  # otherwise the earlier recordings still serve
                self.mode, self.reason = "retrace", _in_words(obstacle)
        else:
            self.mode, self.reason = "replay", "it is pure, and all that it reads is checked on each call"
            return True
        return False

    def _drop_all(self, reason: str) -> None:
        self.forget()
        self.unchanged = _never
        self.mode, self.reason = "retrace", reason

    def _shut(self, reason: str) -> None:
        self._drop_all(reason)
        self.is_shut = True

    def _timed(self, plain: Callable[[], Any]) -> Any:
        began = perf_counter()
        try:
            return plain()
        finally:
            self.latest = perf_counter() - began
            self.spent += self.latest


def _in_words(obstacle: Exception) -> str:
    if isinstance(obstacle, NotRecordable):
        return str(obstacle)
    return f"it could not be recorded ({type(obstacle).__name__}: {obstacle})"
