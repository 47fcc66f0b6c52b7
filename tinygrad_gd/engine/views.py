"""Values never share memory. Where NumPy's arrays would, and a write would show through, we raise."""

from collections.abc import Callable
from typing import Any

from .errors import GradientError

ADVICE = "Index the whole array in one step (`a[i, j] = w`, `a[i] *= 2`), or take `.copy()` of the part"


class Memory:
    """The buffer that an array and its views would share. `owner` is a weak reference to the array."""

    def __init__(self, owner: Callable[[], Any]) -> None:
        self.owner = owner
        self.writes = 0


class Alias:
    """One Value's window on a `Memory`. It is out of date once another window has been written through."""

    index: Any = NotImplemented
    """The index that took this view from the owner, so that `a[i] += w` can be told by its closing `a[i] = ...`."""
    from_loop = False

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.seen = memory.writes

    def is_view_of_another(self, value: object) -> bool:
        owner = self.memory.owner()
        return owner is not None and owner is not value

    def check(self) -> None:
        if self.seen != self.memory.writes:
            raise GradientError(
                "this array shares memory, in NumPy, with a slice, row, transpose or reshape that has since been "
                f"changed; Values have no views, so it would not show the change. {ADVICE}"
            )

    def write(self) -> None:
        self.memory.writes += 1
        self.seen = self.memory.writes

    def take_back(self, part: "Alias | None", index: Any) -> None:
        """If `part` is this array's `[index]`, updated in place and now being stored back, all is in step again."""
        if part and part.memory is self.memory and part.seen == self.seen + 1 and repr(part.index) == repr(index):
            self.seen = part.seen


def refuse_write_through() -> GradientError:
    return GradientError(
        f"NumPy would write through this view into the array it came from, but Values have no views. {ADVICE}"
    )
