"""What the current thread does with operations: track them for gradients, and tell a listener about them."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, Protocol

from .advice import advice
from .caller import Caller, caller_in
from .core import Array, Op
from .errors import GradientError


class Tape(Protocol):
    """A listener to every operation. The compiler supplies one; the engine knows only this much of it."""

    def knows(self, data: Array) -> bool:
        """Whether `data` depends on the recording's inputs."""

    def record(self, op: Op, args: tuple[Array, ...], params: dict[str, Any], out: Array) -> Array:
        """Note an operation, and return the object that stands for its result."""

    def read(self, data: Array) -> None:
        """Note that Python looked at `data`, so what follows may hold for this value alone."""

    def spoil(self, reason: str) -> None:
        """Give up the recording, for something that a replay would not do."""


class Mode(NamedTuple):
    tracking: bool = True
    tape: Tape | None = None
    zero_weights_win: bool = False


ORDINARY = Mode()
MODE = ContextVar("mode", default=ORDINARY)

QUIET = ContextVar("quiet", default=False)
"""Set by a caller that deals with ties and with gradients that are not finite by itself."""

SKIPS_NAN = ContextVar("skips_nan", default=True)
"""Whether a sum over a pandas object skips NaN, as pandas does. A search turns it off, to see the domain's edge."""

_STOPS: ContextVar[list[str] | None] = ContextVar("stops", default=None)


_RAISED_BY_LIBRARIES = (TypeError, ValueError, NotImplementedError, SystemError)
_ABOUT_OBJECTS = r"dtype\('O'\)|loop of ufunc|object arrays?|type '?object|the input types|of real dtype"
"""How NumPy and SciPy complain of an array of objects."""
_WANTS_AN_ARRAY = r"(ndarray|array|bytes-like object)\b.*\b(not|got) '?(tinygrad_gd\S*\.)?(Value|Deferred)\b"
"""How compiled code complains of a Value, without having asked it for its numbers."""
_SPARSE_ENTRIES = "the entries of a sparse matrix cannot depend on a parameter"


class Tracing:
    """The block in which a transform runs the user's function on Values. It raises the true cause of a failure."""

    made_objects = False
    """Whether NumPy has put tracked Values in an array of objects, as `np.array([v, w])` does."""
    refusal: tuple[GradientError, Caller] | None = None
    """The latest, and the call that met it. Compiled code may drop it, and raise a vaguer error of its own."""

    def __enter__(self) -> None:
        self.token = TRACING.set(self)
        RUNNING.add(self)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        TRACING.reset(self.token)
        RUNNING.discard(self)
        if error is None:
            return
        if outer := TRACING.get():  # whose function may catch the error
            outer.refusal = self.refusal or outer.refusal
        if isinstance(error, AttributeError) and _is_ours_inside_sparse(traceback):
            _refuse(_SPARSE_ENTRIES, error, traceback)
        if isinstance(error, GradientError) or not isinstance(error, _RAISED_BY_LIBRARIES):
            return
        if isinstance(error.__cause__, GradientError):  # behind "setting an array element with a sequence"
            cause, error.__cause__ = error.__cause__, None  # or each would lead to the other
            raise cause.with_traceback(traceback) from None
        if self.refusal and self.refusal[1].is_at(caller_in(traceback)):
            raise self.refusal[0].with_traceback(traceback) from None
        if re.search(_WANTS_AN_ARRAY, str(error)):
            _refuse("this takes only plain arrays, such as the `.data` of a Value with no gradient", error, traceback)
        if self.made_objects and re.search(_ABOUT_OBJECTS, str(error)):
            _refuse("this cannot work on an array of objects", error, traceback)
        if _was_building_a_sparse_matrix(traceback):
            _refuse(_SPARSE_ENTRIES, error, traceback)


def _refuse(cause: str, error: BaseException, traceback: Any) -> NoReturn:
    caller = caller_in(traceback)
    refusal = GradientError(f"{cause}. Use {advice(caller, True)}")
    refusal.site = caller.site()
    raise refusal.with_traceback(traceback) from error


def _innermost(traceback: Any) -> Any:
    while traceback.tb_next:
        traceback = traceback.tb_next
    return traceback.tb_frame


def _is_ours_inside_sparse(traceback: Any) -> bool:
    """In SciPy 1.13, `A.multiply(v)` asks `v` for an attribute that only arrays have."""
    is_ours = _innermost(traceback).f_globals.get("__package__") == __package__
    return is_ours and caller_in(traceback).library.startswith("scipy.sparse")


def _was_building_a_sparse_matrix(traceback: Any) -> bool:
    """`diags(v)` never converts `v`: it takes each element for a diagonal, and then finds too many."""
    frame = _innermost(traceback)
    if frame.f_globals.get("__name__") != "scipy.sparse._construct":
        return False
    return any(getattr(each, "_node", None) for each in frame.f_locals.get("diagonals", ()))


TRACING: ContextVar[Tracing | None] = ContextVar("tracing", default=None)
RUNNING: set[Tracing] = set()
"""Those of all threads."""


def is_tracing() -> bool:
    """Whether a transform, or a recording, is running the user's function on Values."""
    return bool(TRACING.get() or MODE.get().tape)


@contextmanager
def within(mode: Mode) -> Iterator[None]:
    token = MODE.set(ORDINARY if mode == ORDINARY else mode)  # which operations know by its identity
    try:
        yield
    finally:
        MODE.reset(token)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Change fields of the mode within a block. Whoever turns tracking on is about to trace a function."""
    with within(MODE.get()._replace(**changes)), Tracing() if changes.get("tracking") else nullcontext():
        yield


@contextmanager
def untraced() -> Iterator[None]:
    """For a user's function that is run on plain arrays, in the middle of one that is traced."""
    token = TRACING.set(None)
    try:
        with using(tape=None):
            yield
    finally:
        TRACING.reset(token)


def no_grad() -> AbstractContextManager[None]:
    """Within this block, and in this thread, operations build no graph and leaves may be updated in place."""
    note_stop("no_grad()")
    return using(tracking=False)


def zero_weights_win() -> AbstractContextManager[None]:
    """Within this block, a tracked Value times a constant 0 is 0, even if the Value is infinite or NaN."""
    return using(zero_weights_win=True)


@contextmanager
def watching_stops() -> Iterator[list[str]]:
    """Collects the ways in which the code in the block stops a gradient on purpose."""
    stops: list[str] = []
    token = _STOPS.set(stops)
    try:
        yield stops
    finally:
        _STOPS.reset(token)


def note_stop(how: str) -> None:
    stops = _STOPS.get()
    if stops is not None:
        stops.append(how)
