"""Finding the user's line, and what it calls, for the sake of a message."""

import dis
import os
import sys
from inspect import isroutine
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any, NamedTuple

Step = tuple[FrameType, int]
"""A frame, and the offset of the instruction that it is running."""

_GO_BETWEENS = ("tinygrad_gd", "numpy", "scipy", "pandas", "xarray", "contextlib")
"""The libraries whose code may stand between the user's line and ours."""
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class _Library(dict[str, bool]):
    """Whether a source file belongs to one of those. Every operation asks, so the answers are kept."""

    def __missing__(self, filename: str) -> bool:
        homes = [sys.modules[name].__file__ or "" for name in _GO_BETWEENS if name in sys.modules]
        return self.setdefault(filename, filename.startswith(tuple(home.removesuffix("__init__.py") for home in homes)))


IN_A_LIBRARY = _Library()


def site_of(code: CodeType, offset: int) -> str:
    """`file.py:line`, for a place in the bytecode."""
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return f"{os.path.basename(code.co_filename)}:{line}"


class Caller(NamedTuple):
    frame: FrameType
    offset: int
    library: str
    """The module that the line has called into. Code in C has no frame, and so does not show here."""

    def site(self) -> str:
        return site_of(self.frame.f_code, self.offset)

    def is_at(self, other: "Caller") -> bool:
        return self.frame is other.frame and self.offset == other.offset

    def variables(self) -> dict[str, Any]:
        return self.frame.f_builtins | self.frame.f_globals | dict(self.frame.f_locals)

    def _so_far(self) -> list[dis.Instruction]:
        return [step for step in dis.get_instructions(self.frame.f_code) if step.offset <= self.offset]

    def is_storing(self) -> bool:
        """Whether the line is at an assignment such as `a[i] = v`."""
        return self._so_far()[-1].opname in ("STORE_SUBSCR", "STORE_SLICE")

    def called(self) -> tuple[str, Any]:
        """The name of the function in the running `a.b.c(...)`, and itself if it was reached through modules alone.

        The instructions that load it are those whose text starts where the call's does.
        """
        *before, call = self._so_far()
        variables, name, found = self.variables(), "", None
        for step in before:
            if "CALL" not in call.opname or _start(step) != _start(call) or type(step.argval) is not str:
                continue
            name = step.argval
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                found = getattr(found, name, None) if isinstance(found, ModuleType) else None
            else:
                found = variables.get(name)
        if isinstance(found, ModuleType):  # the rest of the name is on another line
            return "", None
        return found.__name__ if isroutine(found) else name, found


def _start(step: dis.Instruction) -> Any:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def caller_now() -> Caller:
    steps: list[Step] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        steps.append((frame, frame.f_lasti))
        frame = frame.f_back
    return _among(steps)


def caller_in(traceback: TracebackType | None) -> Caller:
    steps: list[Step] = []
    while traceback:
        steps.append((traceback.tb_frame, traceback.tb_lasti))
        traceback = traceback.tb_next
    return _among(steps[::-1])


def is_trimming(frame: FrameType | None) -> bool:
    """Whether NumPy's polynomials are looking for zeros to leave out, between `frame` and the user's line."""
    while frame and IN_A_LIBRARY[frame.f_code.co_filename]:
        if frame.f_code.co_name in ("trimseq", "trim_zeros"):
            return True
        frame = frame.f_back
    return False


def _among(steps: list[Step]) -> Caller:
    """Given the innermost step first. A line in some other installed package serves only if there is no better."""
    installed, library = None, ""
    for frame, offset in steps:
        filename, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in _GO_BETWEENS:  # by its module, since a traceback shows Cython's lines too
            if "-packages" not in filename and not filename.startswith(_STANDARD_LIBRARY):
                return Caller(frame, offset, library)
            installed = installed or Caller(frame, offset, library)
        library = module
        if (
            installed and library.partition(".")[0] == "tinygrad_gd"
        ):  # it was we who called that package: it is the user's
            break
    return installed or Caller(*steps[-1], library)
