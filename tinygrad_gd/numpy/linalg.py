"""`numpy.linalg`, whose functions here take lists of Values too."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.linalg import *  # noqa: F403
else:
    import numpy.linalg

    from .lists import mirror

    globals().update(mirror(numpy.linalg, __name__, {}))
