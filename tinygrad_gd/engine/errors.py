"""What we raise and warn, and how we find the user's line to point at."""

import os
import sys
import warnings
from types import CodeType

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

Site = tuple[CodeType, int] | str
"""A place in the user's code: the code and an offset in it (cheap to note), or `file.py:line`."""


class GradientError(TypeError):
    """Going on would lose a gradient or give a wrong one."""


class GradientWarning(RuntimeWarning):
    """A gradient is not finite, or not defined at this point."""


class BroadcastWarning(UserWarning):
    """A column met a vector, which makes a square table."""


def describe_site(site: Site) -> str:
    """Spell a site as `file.py:line`."""
    if isinstance(site, str):
        return site
    code, offset = site
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return f"{os.path.basename(code.co_filename)}:{line}"


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the innermost line that is the user's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
