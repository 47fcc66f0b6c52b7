"""NumPy itself, but for what never reaches a Value by NumPy's own dispatch: `import tinygrad_gd.numpy as np`.

- `array`, `asarray`, `r_`, `c_` and every other function take lists of Values.
- While a transform runs, `array`, `zeros`, `ones`, `empty`, `full` and their like give arrays that can be filled.
- `piecewise`, `vectorize` and `apply_along_axis` take functions that give Values.
- `isscalar` knows a Value with no axes, and `polynomial` evaluates series on Values.

With no tracked Value in play, each is just a call of NumPy's. There are no rules here.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import *  # noqa: F403
else:
    import numpy

    from . import fft, linalg, polynomial
    from .lists import mirror
    from .making import MAKERS

    globals().update(mirror(numpy, __name__, MAKERS | {"fft": fft, "linalg": linalg, "polynomial": polynomial}))
