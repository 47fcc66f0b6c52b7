"""Drawing the arguments of a call, and how a function says which it takes."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.special

FLOATS = ["float64"] * 5 + ["float32"] * 2 + ["float16"]
WHOLE = ["int64", "int8", "uint8", "int16", "uint64", "bool"]
ORDINARY = [0.0, 1.0, 1.0, -1.0, 2.0, 0.5, -2.5, 3.0, 0.1, 7.25]
SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 0.0]
LENGTHS = [0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4]


class Draw:
    """The arguments of one call. They share a shape, and mostly a dtype, so that they often fit together.

    A parameter is drawn by the method of its name, unless its function's `takes` says otherwise.
    """

    def __init__(self, random, smooth):
        """`smooth` asks for numbers that finite differences can work with."""
        self.random = random
        self.dtypes = ["float64"] * 20 + WHOLE if smooth else FLOATS + WHOLE
        self.main_shape = self.lengths(self.one_of(0, 1, 1, 1, 2, 2, 2, 3))
        self.main_dtype = self.one_of(*self.dtypes)
        self.floats = self.one_of(ORDINARY, ORDINARY + SPECIAL, [1.0, *SPECIAL], ORDINARY + [-0.0] * 5)
        if smooth:
            self.floats = ORDINARY
        self.side = self.one_of(0, 1, 2, 2, 3, 3)

    def one_of(self, *choices):
        return self.random.choice(choices)

    def rarely(self):
        return self.random.random() < 0.12

    def lengths(self, ndim):
        return tuple(self.one_of(*LENGTHS) for _ in range(ndim))

    def filled(self, shape, dtype=None, floats=None):
        dtype = np.dtype(dtype or self.one_of(self.main_dtype, self.one_of(*self.dtypes)))
        if dtype.kind == "f":
            pool = floats or self.floats
        elif dtype.kind == "b":
            pool = [False, True]
        else:
            limits = np.iinfo(dtype)
            pool = [0, 1, 1, 2, 3, max(limits.min, -1), max(limits.min, -128), min(limits.max, 255)]
        return np.array(self.random.choices(pool, k=int(np.prod(shape))), dtype).reshape(shape)

    def array(self):
        return self.filled(self.main_shape, self.main_dtype)

    def alike(self):
        """Mostly of the main shape."""
        return self.unrelated() if self.rarely() else self.filled(self.main_shape)

    def unrelated(self):
        return self.or_python(self.filled(self.lengths(self.one_of(0, 1, 1, 2, 3))))

    def operand(self):
        """Mostly of a shape that broadcasts against the main one."""
        if self.rarely():
            return self.unrelated()
        trailing = self.main_shape[self.one_of(0, 0, 1, 3) :]
        return self.or_python(self.filled([self.one_of(n, n, n, 1) for n in trailing]))

    def wide(self):
        """An operand that may hold the largest and the smallest numbers of its type."""
        operand = self.operand()
        if isinstance(operand, np.ndarray) and operand.dtype.kind == "f" and self.rarely():
            limits = np.finfo(operand.dtype)
            return self.filled(operand.shape, operand.dtype, [limits.max, limits.min, limits.smallest_subnormal, 1])
        return operand

    def storable(self):
        """Numbers that every dtype has room for. What the others are cast to depends on the processor."""
        shape = self.one_of((), (), self.main_shape, self.main_shape[1:], self.main_shape[-1:])
        stored = np.array(self.filled(shape, "float64", [0, 1, 2.5, 100]).astype(self.one_of(*self.dtypes)))
        return stored if stored.ndim else self.or_python(stored)

    def fitting(self):
        """Always of a shape that broadcasts to the main one."""
        return self.or_python(self.filled(self.main_shape[self.one_of(0, 1, 3) :]))

    def or_python(self, array):
        chance = 0.1 if array.ndim else 0.4
        return array.tolist() if array.size and self.random.random() < chance else array

    def number(self):
        return self.or_python(self.filled(()))

    def vector(self):
        return self.unrelated() if self.rarely() else self.or_python(self.filled((self.side + 1,)))

    def ascending(self):
        return np.sort(self.filled((self.side + 1,), floats=[*ORDINARY, -np.inf, np.inf]))

    def factor(self):
        """Mostly with axes of one length, for products."""
        shape = [self.one_of(*[self.side] * 6, 1, 3) for _ in range(self.one_of(0, 1, 1, 2, 2, 2, 3))]
        return self.or_python(self.filled(shape))

    def matrix(self):
        if self.rarely():
            return self.array()
        matrix = self.filled((*self.lengths(self.one_of(0, 0, 1)), self.side, self.side))
        return matrix if self.rarely() else matrix + np.eye(self.side, dtype=matrix.dtype) * matrix.dtype.type(20)

    def arrays(self):
        if self.rarely():
            return self.array()
        return self.one_of(list, tuple)([self.array(), *[self.alike() for _ in range(self.one_of(0, 1, 2))]])

    def small(self):
        if self.rarely():
            return self.one_of(1.0, np.array(1), -4, 5, np.array(2, "uint8"))
        return self.one_of(0, 1, 1, 2, -1, 3)

    def smalls(self):
        several = [self.one_of(0, 1, 1, 2, -1, 3) for _ in range(self.one_of(0, 1, 2, 2, 3))]
        return self.one_of(self.small(), self.small(), several, tuple(several), np.array(several, int))

    def indices(self):
        positions = self.random.choices([0, 0, 0, 1, 1, -1, 2], k=27)
        shape = self.one_of(self.main_shape, self.lengths(self.one_of(0, 1, 1, 2)))
        dtype = self.one_of("int64", "int64", "int64", "int8", "uint8", "bool", "float64")
        return self.or_python(np.resize(positions, shape).astype(dtype))

    def axis(self):
        ndim = len(self.main_shape)
        if self.rarely() or not ndim:
            return self.one_of(ndim, -ndim - 1, None, None, 0, -1, 0.0, np.array(0), (0,))
        return self.random.randrange(-ndim, ndim)

    def axes(self):
        ndim = len(self.main_shape)
        several = tuple(self.random.sample(range(ndim), self.random.randint(0, ndim)))
        if self.rarely():
            return self.one_of(list(several), (0, 0), (0, -1), (ndim,))
        return self.one_of(self.axis(), self.axis(), several, None)

    def permutation(self):
        ndim = len(self.main_shape)
        return (
            self.axes() if self.rarely() else [n - self.one_of(0, ndim) for n in self.random.sample(range(ndim), ndim)]
        )

    def shape(self):
        size = int(np.prod(self.main_shape))
        if self.rarely():
            return self.one_of(float(size), (float(size),), (-1, -1), (-2,), np.array([size]), None, (True, size))
        return self.one_of(-1, size, (1, -1), self.main_shape[::-1], (2, *self.main_shape), [2, -1], (), (0, 2))

    def dtype(self):
        return self.one_of(None, float, "float32", np.float16, int, "int8", bool)

    def flag(self):
        return self.one_of(True, True, False)

    def order(self):
        return self.one_of("C", "C", "F", "F", "A", "K", "f", None, "?")

    def out(self):
        return None

    def where(self):
        return self.filled(self.main_shape, "bool")

    def mode_of_take(self):
        modes = ["raise", "clip", "?"]
        return self.one_of(*modes) if 0 in self.main_shape else self.one_of("wrap", *modes)  # NumPy would never return

    def ddof(self):
        return self.one_of(0, 1, 1, 2, 0.5, 9, -1, np.array(1))

    a = x = m = array
    keepdims = flag
    k = offset = small
    axis1 = axis2 = axis

    def initial(self):
        return self.one_of(0, 1, 2.5, 100, np.array(0.5), np.array(3))


def among(*choices):
    return lambda draw: draw.one_of(*choices)


def either(*kinds):
    return lambda draw: draw.one_of(*kinds)(draw)


class Signature(NamedTuple):
    function: Callable
    required: list[str]
    optional: list[str]
    """Those after a `*` go by keyword alone."""
    kinds: dict[str, Callable]
    operands: int
    """NumPy comes to us if one of this many leading arguments is a Value."""
    unsupported: Callable
    """`(arguments by name) ->` whether a tracked Value may be refused."""

    def draw(self, random, smooth):
        """The arguments by name, and how many of them go by position."""
        draw, names = Draw(random, smooth), list(self.required)
        chance = draw.one_of(0.2, 0.5, 0.9)
        for name in self.optional:
            if name != "*" and random.random() < chance:
                names.append(name)
        arguments = {name: (self.kinds.get(name) or getattr(Draw, name))(draw) for name in names}
        in_order = sum(name == wanted for name, wanted in zip(names, self.required + self.optional, strict=False))
        named = [place for place, name in enumerate(names) if not name.startswith("_")]
        fewest = min(*named, in_order) if named else in_order
        return arguments, draw.one_of(in_order, random.randint(fewest, in_order))


SIGNATURES = {}


def _method(name):
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


def _find(name):
    if name.startswith("."):
        return operator.attrgetter(name[1:]) if name in ATTRIBUTES else _method(name[1:])
    owners = {"special": scipy.special, "operator": operator}
    first, *rest = name.split(".")
    return reduce(getattr, rest, owners.get(first) or getattr(np, first))


def _exists(name):
    """Some functions came after NumPy 2.0."""
    return name not in ("unstack", "cumulative_sum", "cumulative_prod", "matvec", "vecmat") or hasattr(np, name)


def takes(names, required, optional="", /, operands=1, unsupported=lambda given: False, **kinds):
    """Parameters have NumPy's names and order. One that starts with `_` goes by position alone."""
    for name in filter(_exists, names.split()):
        kinds = {"_a": Draw.array, **kinds}
        parameters = required.split()
        if name.startswith("."):
            parameters = ["_a", *parameters[1:]]
        SIGNATURES[name] = Signature(_find(name), parameters, optional.split(), kinds, operands, unsupported)


def given_any(*names):
    return lambda given: any(given.get(name) is not None for name in names)


def other_than(name, *supported):
    return lambda given: given.get(name, supported[0]) not in supported


def in_whole_numbers(given):
    return np.dtype(given.get("dtype")).kind != "f"


ATTRIBUTES = {".T", ".mT", ".real", ".imag", ".shape", ".ndim", ".size", ".dtype", ".itemsize", ".nbytes"}
