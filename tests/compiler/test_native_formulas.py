"""One element in native code is what NumPy gives: for every ufunc, every type, and the numbers at the edges."""

import itertools

import numpy as np
import pytest
import scipy.special

import tinygrad_gd as tg
from tinygrad_gd.engine.operations import OPS

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

UFUNCS = {op.traits.ufunc for op in OPS.values() if op.traits.ufunc and any(op.traits.native[:3])}
FUNCTIONS = {each.__name__: (each, each.nin) for each in UFUNCS | {scipy.special.erf, scipy.special.erfc}}
FUNCTIONS |= {each.__name__: (each, 1) for each in (tg.relu, tg.sigmoid, tg.softplus)}
EDGES = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-30, -1e-8, 30, -200, 1e4, np.inf, -np.inf, np.nan]
WHOLE = [0, 1, -1, 2, 7, -128, 127]
OPERANDS = [np.array(EDGES), np.array(EDGES, np.float32), np.array([True, False])]
OPERANDS += [np.array(WHOLE).astype(dtype) for dtype in (np.int64, np.int16, np.uint8)]


def native_results(function, calls):
    """Each call on arrays, and on each of their elements, all in one compiled function."""

    def f(calls):
        on_arrays = [function(*args) for args in calls]
        return on_arrays, [function(*[arg[k] for arg in calls[0]]) for k in range(0, calls[0][0].size, 7)]

    compiled = tg.jit(f, "native")
    compiled(calls)
    assert compiled.backend == "native", compiled.reason
    (got,) = compiled._entries[0]((calls,), {})
    return zip(itertools.chain(*got), itertools.chain(*f(calls)), strict=True)


def is_taken(function, args):
    try:
        return function(*args).dtype != np.float16 and function(*map(tg.constant, args)) is not None
    except (TypeError, ValueError):
        return False


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_at_the_edges(name):
    function, count = FUNCTIONS[name]
    calls = [[each.ravel() for each in np.meshgrid(*given)] for given in itertools.product(OPERANDS, repeat=count)]
    calls = [args for args in calls if is_taken(function, args)]
    if name in ("sin", "cos"):  # an infinite angle hands the call back
        calls = [[np.where(np.isinf(x), 0, x).astype(x.dtype)] for (x,) in calls]
    for got, want in native_results(function, calls[:: 1 if count == 1 else 2]):
        assert got.dtype == want.dtype
        limits = np.finfo(want.dtype if want.dtype.kind == "f" else float)
        np.testing.assert_allclose(got, want, rtol=8 * limits.eps, atol=limits.tiny)


@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p, np.tanh, np.sin, np.cos])
def test_without_fused_multiply_add(function, plain_processor):
    x = np.concatenate([np.linspace(0.01, 700, 2001), 10.0 ** np.arange(-300, 14), np.pi / 2 * np.arange(1, 99)])
    for got, want in native_results(function, [[x]]):
        np.testing.assert_allclose(got, want, rtol=2e-15)
