"""`numpy.fft`, whose functions here take lists of Values too."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.fft import *  # noqa: F403
else:
    import numpy.fft

    from .lists import mirror

    globals().update(mirror(numpy.fft, __name__, {}))
