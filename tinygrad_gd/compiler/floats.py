"""Where Python's numbers part from NumPy's. A float argument is recorded as a float64, which must never show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

MAY_RAISE = {np.divide, np.floor_divide, np.remainder, np.power}
"""Python raises an error, or gives a complex number, only where NumPy's result is not finite."""

OPERATORS = {
    *MAY_RAISE, np.add, np.subtract, np.multiply, np.negative, np.positive, np.absolute,
    np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal,
    np.invert, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
}  # fmt: skip
"""What Python's operators become on a Value. On Python's numbers they give Python's numbers."""


def takes_the_others_type(dtypes: Sequence[np.dtype[Any]]) -> bool:
    """Beside a float32, Python's float becomes a float32, and NumPy's float64 does not."""
    return any(dtype.kind == "f" and dtype != np.float64 for dtype in dtypes)


def counts_with_truth(dtypes: Sequence[np.dtype[Any]]) -> bool:
    """Python's truth values are integers: `True + True` is 2, and `~True` is -2."""
    return not any(dtype.kind == "f" for dtype in dtypes)
