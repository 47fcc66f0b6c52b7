"""What `isinstance` says of a Value inside a function that a transform runs: what it would say of the plain numbers.

Otherwise `if isinstance(x, np.ndarray)` would take another branch than in the plain call, and we would differentiate
another function. When an object's own type does not match, `isinstance` asks for its `__class__`, so that answers.
"""

import sys
from types import FrameType
from typing import Any

from .caller import IN_A_LIBRARY
from .mode import is_tracing

_ASKING_FOR_OTHERS = {("abc", "__instancecheck__"), ("numpy._core.numeric", "isscalar")}
"""The functions behind `isinstance(x, numbers.Real)` and `np.isscalar(x)`, by module and name."""
_IN_PLAIN_ARITHMETIC = "numpy.polynomial."
"""These modules work on Values as a user's code does. The rest of NumPy, SciPy and pandas must know what it holds."""


def _is_for_the_user(frame: FrameType) -> bool:
    while (frame.f_globals.get("__name__"), frame.f_code.co_name) in _ASKING_FOR_OTHERS and frame.f_back:
        frame = frame.f_back
    return not IN_A_LIBRARY[frame.f_code.co_filename] or frame.f_globals["__name__"].startswith(_IN_PLAIN_ARITHMETIC)


def _apparent_class(value: Any) -> Any:
    return value._plain_class() if is_tracing() and _is_for_the_user(sys._getframe(1)) else type(value)


APPARENT_CLASS: Any = property(_apparent_class, vars(object)["__class__"].__set__)
