"""Every function and method gives NumPy's value, dtype and exception, on generated arguments.

For a longer search: `AS_NUMPY_EXAMPLES=1000 pytest tests/ops/test_as_numpy.py`.
"""

import copy
import os
import warnings

import numpy as np
import pytest
import scipy.special
from calls.draw import SIGNATURES
from calls.making import WITH_LIKE
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib import NumpyVersion

import tinygrad_gd as tg
from tinygrad_gd.engine.dispatch import SCIPY_SPECIAL, SUPPORTED

EXAMPLES = int(os.environ.get("AS_NUMPY_EXAMPLES", 6))
CALLS_PER_EXAMPLE = 12
ROUNDINGS = 64
"""How far a result may be from NumPy's, which may add up in another order."""

WRITERS = {"fill_diagonal", "add.at", ".fill", ".sort", "operator.setitem"}
WRITERS |= {"put", ".put", "put_along_axis", "putmask", "place", "copyto", "subtract.at", ".partition"}
LEAVE_THE_GRAPH = {".tolist"}
OVER_NO_FREEDOM = {"var", "std", "nanvar", "nanstd", ".var", ".std"}
"""With too large a `ddof` these divide by 0, and rounding alone decides if equal numbers give 0 / 0 or 1e-34 / 0."""
ANY_ZERO = set(
    """dot .dot inner tensordot vdot vecdot einsum add.at nanmax nanmin median quantile percentile logaddexp.reduce
    subtract.at partition .partition unique nanmedian nanquantile nanpercentile bincount histogram add.reduceat cov
    corrcoef union1d gradient pad matvec vecmat
    clip .clip fmax fmin linalg.lstsq linalg.pinv linalg.matrix_power linalg.multi_dot linalg.tensordot linalg.vecdot
    linalg.svd linalg.eigvals""".split()  # noqa: SIM905
)
"""The sign of a zero from these depends on the order in which NumPy happens to visit the elements."""

MENDED_SINCE = {"power": np, "power.outer": np, "nanquantile": np, "special.chdtrc": scipy}
"""In a corner of each, an old version of this library does otherwise than a new one, which we follow."""
IS_OLD = {np: NumpyVersion(np.__version__) < "2.4.0", scipy: NumpyVersion(scipy.__version__) < "1.17.0"}
ERRORS_CHANGED = dict.fromkeys(["select", "roll"], "2.4.0")
ERRORS_CHANGED |= dict.fromkeys(["take_along_axis", "linalg.pinv"], "2.6.0")
ERRORS_CHANGED |= dict.fromkeys(["fft.rfftn", "fft.irfftn", "fft.rfft2", "fft.irfft2"], "2.6.0")
"""Before this version NumPy refuses some arguments that it now takes, or with another error. We follow the newest."""


def as_a_case(name):
    may_differ = name in MENDED_SINCE and IS_OLD[MENDED_SINCE[name]]
    return pytest.param(name, marks=pytest.mark.xfail(may_differ, reason="an old version's corner", strict=False))


class Call:
    """One generated call, which can be made on plain arrays or with some of them as Values."""

    def __init__(self, name, random, smooth=False):
        self.name, self.signature = name, SIGNATURES[name]
        self.arguments, self.by_position = self.signature.draw(random, smooth)
        self.arrays, self.makers = [], []
        for place, argument in enumerate(self.arguments.values()):
            for item in argument if type(argument) in (list, tuple) else [argument]:
                if type(item) is np.ndarray:
                    self.arrays.append(item)
                    self.makers.append(random.choice([np.array, constant, tracked, tracked]))
            if place < self.signature.operands:
                self.leading = len(self.arrays)
        if self.leading and set(self.makers[: self.leading]) == {np.array}:
            self.makers[random.randrange(self.leading)] = random.choice([constant, tracked])

    def values(self):
        return [make(array) for make, array in zip(self.makers, self.arrays, strict=True)]

    def __call__(self, *arrays):
        supply = iter(arrays)

        def filled(item):
            if type(item) in (list, tuple):
                return type(item)(map(filled, item))
            return next(supply) if type(item) is np.ndarray else item

        names, items = list(self.arguments), filled(list(self.arguments.values()))
        keywords = dict(zip(names[self.by_position :], items[self.by_position :], strict=True))
        result = self.signature.function(*items[: self.by_position], **keywords)
        return items[0] if self.name in WRITERS else result

    def may_be_refused(self):
        has_tracked = any(
            make is tracked and array.dtype.kind == "f" for make, array in zip(self.makers, self.arrays, strict=True)
        )
        is_unsupported = self.signature.unsupported(self.arguments)
        return has_tracked and (is_unsupported or self.name in LEAVE_THE_GRAPH)

    def __repr__(self):
        makers = [make.__name__ for make in self.makers]
        return f"{self.name} {self.arguments}, {self.by_position} by position, the arrays as {makers}"


def constant(array):
    return tg.constant(array).astype(array.dtype, copy=False)  # float16 was widened


def tracked(array):
    return tg.Value(array).astype(array.dtype) if array.dtype.kind == "f" else constant(array)


def outcome(function, arrays):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arrays)
        except Exception as error:
            return error


def public_type(error):
    return next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)


def assert_same(got, want, call):
    if isinstance(want, Exception):
        assert isinstance(got, public_type(want)), f"no {type(want).__name__}"
    elif isinstance(got, Exception):
        raise got
    elif isinstance(want, list | tuple):
        assert isinstance(got, list if type(want) is list else tuple), "kind"
        assert len(got) == len(want), "length"
        for our_part, their_part in zip(got, want, strict=True):
            assert_same(our_part, their_part, call)
    elif isinstance(want, np.dtype):
        assert got == want
    else:
        assert_same_array(np.asarray(got.data if isinstance(got, tg.Value) else got), np.asarray(want), call)


def assert_same_array(got, want, call):
    assert got.shape == want.shape, "shape"
    assert got.dtype == want.dtype, "dtype"
    if call.name == "empty_like":
        return
    if want.dtype.kind not in "fc":
        assert np.array_equal(got, want), "value"
        return
    if call.name in OVER_NO_FREEDOM and "ddof" in call.arguments:
        got, want = (np.where(np.isinf(each), np.nan, each) for each in (got, want))
    if not np.array_equal(got, want, equal_nan=True):
        floats = [array for array in (want, *call.arrays) if array.dtype.kind in "fc"]
        tolerance = ROUNDINGS * max(float(np.finfo(array.dtype).eps) for array in floats)
        assert np.allclose(got, want, tolerance, tolerance, equal_nan=True), "value"
    is_partial = "where" in call.arguments or "initial" in call.arguments
    if call.name not in ANY_ZERO and not is_partial and want.dtype.kind == "f":
        zeros = (got == 0) & (want == 0)
        assert np.array_equal(np.signbit(got[zeros]), np.signbit(want[zeros])), "sign of zero"


def check(call):
    if not call.leading:  # all its operands came out as lists or numbers
        return
    want = outcome(call, copy.deepcopy(call.arrays))
    if isinstance(want, Exception) and NumpyVersion(np.__version__) < ERRORS_CHANGED.get(call.name, "2.0.0"):
        return
    got = outcome(call, call.values())
    if isinstance(got, tg.GradientError) and call.may_be_refused():
        return
    try:
        assert_same(got, want, call)
    except Exception as miss:
        raise AssertionError(f"{call}\nNumPy: {want!r}\nours: {got!r}") from miss


@pytest.mark.parametrize("name", [*map(as_a_case, SIGNATURES)])
@settings(max_examples=EXAMPLES)
@given(random=st.randoms(use_true_random=True))
def test_same_as_numpy(name, random):
    for _ in range(CALLS_PER_EXAMPLE):
        check(Call(name, random))


def total_of_floats(result):
    """One number that depends on every float in a result."""
    if isinstance(result, list | tuple):
        return sum(map(total_of_floats, result), 0.0)
    if not isinstance(result, tg.Value | np.ndarray | np.generic) or result.dtype.kind not in "fc":
        return 0.0
    if result.dtype.kind == "c":
        return total_of_floats([result.real, 2 * result.imag])
    return np.sum(result * np.cos(np.arange(result.size)).reshape(result.shape))


def as_loss(call):
    """The call as a function of its float64 arrays, and those arrays."""
    places = [place for place, array in enumerate(call.arrays) if array.dtype == float]

    def loss(floats):
        arrays = [array.copy() for array in call.arrays]
        for place, array in zip(places, floats, strict=True):
            arrays[place] = array.copy() if isinstance(array, tg.Value) else np.array(array)
        return total_of_floats(call(*arrays))

    reaches_us = places and places[0] < call.leading and call.name != "empty_like"
    return loss, [call.arrays[place] for place in places] if reaches_us else []


def check_slope(call, rng):
    """Away from ties, along a random direction, against differences of NumPy's own function."""
    loss, floats = as_loss(call)
    is_coarse = any(array.dtype.char in "ef" for array in call.arrays) or call.arguments.get("dtype") not in (
        None,
        float,
    )
    if not floats or is_coarse or call.name == "astype" or not all(np.all(abs(array) < 1e3) for array in floats):
        return
    point = [array + rng.uniform(0.01, 0.04, array.shape) for array in floats]
    direction = [rng.normal(size=array.shape) for array in floats]

    def difference(h):
        ahead, behind = ([x + step * d for x, d in zip(point, direction, strict=True)] for step in (h, -h))
        return (loss(ahead) - loss(behind)) / (2 * h)

    wide, narrow = outcome(difference, [1e-5]), outcome(difference, [1e-6])
    if isinstance(wide, Exception) or not abs(wide - narrow) < 1e-6 * (1 + abs(wide)) or abs(loss(point)) > 1e6:
        return
    gradient = outcome(tg.grad(loss), [point])
    if isinstance(gradient, tg.GradientError):  # which `check` has judged
        return
    assert not isinstance(gradient, Exception), f"{call}: {gradient!r}"
    slope = sum(np.sum(part * d) for part, d in zip(gradient, direction, strict=True))
    assert slope == pytest.approx(wide, rel=1e-4, abs=1e-4), call


def check_compiled(call):
    """Recorded at one point and replayed at another."""
    loss, floats = as_loss(call)
    if not floats:
        return
    eager = tg.value_and_grad(loss)
    compiled = tg.jit(eager)
    for point in (floats, floats, [np.array(np.flip(array)) for array in floats]):
        want = outcome(eager, [point])
        if not isinstance(want, Exception):
            got = outcome(compiled, [point])
            assert not isinstance(got, Exception), f"{call}: {got!r}"
            for ours, theirs in zip([got[0], *got[1]], [want[0], *want[1]], strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=repr(call))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", [*map(as_a_case, SIGNATURES)])
@settings(max_examples=EXAMPLES // 2)
@given(random=st.randoms(use_true_random=True))
def test_slopes_and_replay(name, random):
    rng = np.random.default_rng(random.getrandbits(32))
    for _ in range(CALLS_PER_EXAMPLE):
        check_slope(Call(name, random, smooth=True), rng)
    check_compiled(Call(name, random, smooth=random.random() < 0.5))


def test_every_function_has_a_generator():
    generated = {signature.function for signature in SIGNATURES.values()} | WITH_LIKE
    assert {*SUPPORTED, *[getattr(scipy.special, name) for name in SCIPY_SPECIAL]} - generated == set()


def test_every_method_has_a_generator():
    shared = {name for name in dir(tg.Value(0)) if hasattr(np.ndarray, name) and not name.startswith("_")}
    assert {name for name in shared if f".{name}" not in SIGNATURES} == {"data", "flat"}  # a buffer and an iterator
