"""What we raise and warn, and how we find the user's line to point at."""

import os
import sys
import warnings


class _Ours(dict[str, bool]):
    """Whether a source file is part of this package. Every operation asks, so the answers are kept."""

    def __missing__(self, filename: str) -> bool:
        return self.setdefault(filename, filename.startswith(os.path.dirname(os.path.dirname(__file__)) + os.sep))


OURS = _Ours()


class GradientError(TypeError):
    """Going on would lose a gradient or give a wrong one."""


class GradientWarning(RuntimeWarning):
    """A gradient is not finite, or not defined at this point."""


class BroadcastWarning(UserWarning):
    """A column met a vector, which makes a square table."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the innermost line that is the user's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and OURS[frame.f_code.co_filename]:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
