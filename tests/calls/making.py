"""The functions that make an array, which come to us with `like=`."""

import numpy as np

from .draw import SIGNATURES, among, either, takes
from .draw import Draw as D


def with_like(names, required, optional, **kinds):
    """The first argument drawn goes to `like=`."""
    takes(names, f"_a {required}", optional, **kinds)
    for name in names.split():
        SIGNATURES[f"{name} like"] = SIGNATURES[name]._replace(function=_called_like(getattr(np, name)))
        del SIGNATURES[name]
        WITH_LIKE.add(getattr(np, name))


def _called_like(function):
    return lambda model, *args, **options: function(*args, **options, like=model)


WITH_LIKE = set()
DATA = either(D.array, D.operand, lambda d: [d.array(), d.alike()])
with_like("array", "_data", "dtype * copy ndmin", _data=DATA, copy=among(True, None), ndmin=among(0, 1, 3))
with_like("asarray asanyarray ascontiguousarray asfortranarray", "_data", "dtype", _data=DATA)
with_like("zeros ones", "shape", "dtype", shape=among((), 3, (2, 0), [1, 2], -1, 1.5))
with_like("empty", "shape", "dtype", shape=among(0, (2, 0), -1))
with_like("full", "shape fill_value", "dtype", shape=lambda d: d.main_shape, fill_value=D.storable)
with_like("eye", "N", "M k dtype", N=among(0, 2, 3), M=among(None, 2))
with_like("identity", "n", "dtype", n=among(0, 2, -1))
