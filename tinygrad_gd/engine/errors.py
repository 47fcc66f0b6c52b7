"""What we raise and warn, and how we find the user's line to point at."""

import sys
import warnings

from .caller import IN_A_LIBRARY as IN_A_LIBRARY
from .caller import caller_now, site_of
from .core import Node


class GradientError(TypeError):
    """Going on would lose a gradient or give a wrong one. `site` is the user's line, as `file.py:line`."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.site = caller_now().site()

    def __str__(self) -> str:
        return f"{self.site}: {self.args[0]}"


class GradientWarning(RuntimeWarning):
    """A gradient is not finite, or not defined at this point."""


class BroadcastWarning(UserWarning):
    """A column met a vector, which makes a square table."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the innermost line that is the user's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and IN_A_LIBRARY[frame.f_code.co_filename]:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def site(node: Node) -> str:
    """Where the user's code made this node, as `file.py:line`. A node notes only a place in the bytecode."""
    code = getattr(node, "code", "")  # an input has none, and a stored node holds the text itself
    return code if isinstance(code, str) else site_of(code, node.offset)
