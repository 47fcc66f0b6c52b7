"""What users can change behind a graph's back: data that they were lent, and arrays that NumPy would let share memory.

Values never share memory. `filling.py` lets a write show through an index, a transpose or a reshape all the same.
For any other view, we raise.
"""

import weakref
from typing import Any, cast

import numpy as np

from .core import INPUT, NO_PARAMS, Array, Node, make_node
from .errors import GradientError
from .mode import MODE

ADVICE = "Write to the array itself, as in `a[i, j] = w` or `a.flat[k] = w`, or to keep the two apart take a `.copy()`"


class Leaf(Node):
    """A parameter. `out` follows the Value's data, and `grad` adds up until that data changes."""

    __slots__ = ("lent", "grad_at")
    lent: bool  # the user holds `out`, and may change it at any time
    grad_at: Array  # the data at which `grad` was taken

    def unspent_grad(self) -> Array:
        """The gradient, unless the data was updated after it was taken."""
        if self.grad_at is self.out:
            return self.grad
        if self.grad_at is None or not self.lent:
            return None
        return self.grad if np.array_equal(self.grad_at, self.out, equal_nan=True) else None

    def note_point(self) -> None:
        """The gradient is about to be taken at the data as it is now."""
        self.grad_at = self.out.copy() if self.lent else self.out


def make_leaf(data: Array) -> Leaf:
    leaf = cast(Leaf, make_node(INPUT, (), (), NO_PARAMS, data, Leaf))
    leaf.lent, leaf.grad_at = False, None
    return leaf


class SharedMemory:
    """The buffer that an array and its views would share."""

    __slots__ = ("owner", "writes", "is_shown", "views")

    def __init__(self, owner: object) -> None:
        self.owner = weakref.ref(owner)
        self.writes = 0
        self.is_shown = False  # by `np.asarray`, while a Value stood in for a plain array in a recording
        self.views: weakref.WeakValueDictionary[int, Any] | None = None

    def keep_up(self, view: Any) -> None:
        """Tell this indexed view of the next write."""
        if self.views is None:
            self.views = weakref.WeakValueDictionary()
        self.views[id(view)] = view


class Guard:
    """What sets a Value apart from an ordinary one. Most Values have none."""

    lent = False
    """The user holds the array, and may change it at any time."""
    labels: Any = None
    """Those of the pandas object that this Value stands for."""
    name: str | None = None
    """A constant's, which has no node to hold it."""
    grad: Array = None
    """The gradient of an intermediate, as it was last shown."""
    axis_on_purpose = False
    """Its axes of length 1 were asked for, so broadcasting along them is no accident."""
    in_c_order = False
    """NumPy's array would lie in memory row by row. For most Values we cannot tell."""

    memory: SharedMemory | None = None
    seen = 0
    """The writes to `memory` that this Value shows. With fewer than there were, it is out of date."""
    source: Any = None
    """The Value that this view was taken from, by `index`, which may be a `Relayout`, and in `mode`."""
    index: Any = None
    mode: Any = None
    places: Array = None
    """Where its elements are in the flattened array that owns them."""
    ledger: Any = None
    """The writes that its array does not show yet."""

    def is_quiet(self) -> bool:
        """Whether an operation can take the Value's array as it is."""
        if self.lent or self.labels is not None:
            return False
        return self.memory is None or self.seen == self.memory.writes

    def owner(self) -> Any:
        """The Value whose memory this one would use, if that still lives."""
        return self.memory and self.memory.owner()

    def let_go(self) -> None:
        """Become an array of its own if no one else holds the source, as no one does in `(a * b).T`."""
        if self.memory and not self.memory.writes and self.source is self.owner():
            self.source = None
            self.source = self.owner()  # which is held weakly, and so may now be gone

    def is_view_of_another(self, value: object) -> bool:
        owner = self.owner()
        return owner is not None and owner is not value

    def is_behind(self) -> bool:
        return self.memory is not None and self.seen != self.memory.writes

    def check(self) -> None:
        if self.is_behind():
            raise GradientError(
                "this array shares memory, in NumPy, with another that has since been changed, and as a Value this "
                f"view would not show the change. {ADVICE}"
            )

    def note_write(self) -> None:
        if self.memory:
            if self.memory.is_shown and (tape := MODE.get().tape):
                tape.spoil("it writes to an array that `np.asarray` shows")
            self.memory.writes += 1
            self.seen = self.memory.writes
            views, self.memory.views = self.memory.views, None
            for view in views.values() if views else ():
                view._defer()


def refuse_write_through() -> GradientError:
    return GradientError(
        f"NumPy may write through this view into the array it came from, which a Value cannot do. {ADVICE}"
    )
