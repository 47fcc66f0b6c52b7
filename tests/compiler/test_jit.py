"""`jit` as its user sees it: the tiers, the source and methods."""

import pickle
import sys
import types

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.compiler import gate


def test_auto_climbs_only_as_time_is_spent():
    compiled = tg.jit(tg.grad(np.sin))
    assert (compiled(0.0), compiled.backend) == (1, "eager")
    assert {compiled(0.0) for _ in range(3000)} == {1} and compiled.backend == "numpy"
    assert pickle.loads(pickle.dumps(tg.jit(np.sin)))(0.0) == 0
    with pytest.raises(ValueError, match="backend"):
        tg.jit(np.sin, backend="gpu")


def test_a_recording_waits_until_it_is_paid_for():
    waiting = gate.Gate(abs, "auto", [].clear)
    for latest, too_little, enough in [(1e-6, 0.0009, 0.0011), (1.0, 7, 9)]:
        waiting.latest, waiting.spent = latest, too_little
        assert not waiting.due()
        waiting.spent = enough
        assert waiting.due()


def test_asking_for_the_source_leaves_the_arguments_alone():
    def double(x):
        x *= 2
        return x.sum()

    fast, x = tg.jit(double), np.ones(1)
    fast(x)
    assert "changes its arguments" in fast.source and x == 2


def test_a_method():
    class Line:
        slope = 3.0

        @tg.jit
        def at(self, x):
            return self.slope * x

    assert (Line().at(2.0), Line().at(x=1.0)) == (6, 3)


def cubes(k, x):
    return k * np.sum(x**3)


@pytest.mark.parametrize("transform", [tg.grad, tg.value_and_grad, tg.jacobian, tg.hessian])
def test_a_derivative_pickles_compiled_or_not(transform):
    plain, x = transform(cubes, 1), np.array([1.0, 2.0])
    fast = tg.jit(plain, "numpy")
    fast(2.0, x)
    for function in (plain, fast):
        opened = pickle.loads(pickle.dumps(function))
        np.testing.assert_equal(opened(3.0, x), plain(3.0, x))
    assert (opened.mode, opened.__name__) == ("replay", f"{transform.__name__}_cubes")


def test_a_decorated_function_pickles_by_its_name(monkeypatch):
    module = types.ModuleType("of_a_user")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec("import tinygrad_gd as tg\n@tg.jit\ndef double(x): return 2 * x", vars(module))
    assert pickle.loads(pickle.dumps(module.double)) is module.double


def test_a_derivative_can_be_a_method():
    class Spring:
        stiffness = 3.0
        force = tg.grad(lambda self, x: -self.stiffness * x**2 / 2, 1)

    assert Spring().force(2.0) == -6
