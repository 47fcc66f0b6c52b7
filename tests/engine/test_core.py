"""`core.py` stands alone, and is the engine that really runs."""

import ast
import math
import runpy
import sys
from operator import add, mul
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.engine import core as real_core

FILE = real_core.__file__


def test_the_core_and_three_rules_differentiate_an_expression():
    core = SimpleNamespace(**runpy.run_path(FILE))  # outside its package, so it can import nothing of ours
    core.OPERATORS[add] = core.Op("add", add, lambda g, out, x, y: g, lambda g, out, x, y: g)
    core.OPERATORS[mul] = core.Op("multiply", mul, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
    sine = core.Op("sin", np.sin, lambda g, out, x: g * np.cos(x))

    def sin(v):
        out = sine.forward(v._array)
        return core.Variable(out, core.make_node(sine, (v._array,), (v._node,), {}, out))

    x, y = core.Variable(np.float64(2)), core.Variable(np.float64(3))
    product = x * y
    result = 2 * sin(product) + x * x + 1
    result.backward()
    want = [6 * math.cos(6) + 4, 4 * math.cos(6), 2 * math.cos(6), 1]
    assert [x.grad, y.grad, product.grad, result.grad] == pytest.approx(want)
    result.backward()
    assert [y.grad, product.grad] == pytest.approx([2 * want[1], want[2]])  # only an input adds up


def test_a_value_runs_every_function_of_the_core():
    called = set()

    def note(frame, event, arg):
        if event == "call" and frame.f_code.co_filename == FILE:
            called.add(frame.f_code.co_qualname)

    sys.setprofile(note)
    try:
        x = tg.Value(3.0)
        (x * x + x).backward()
        slope = x.grad
    finally:
        sys.setprofile(None)
    assert slope == 7
    assert called == {
        "Variable.__init__", "make_node", "arithmetic.<locals>.step_forward",
        "Variable.backward", "history", "backward_pass", "pull", "Variable.grad",
    }  # fmt: skip


def test_the_core_is_short_and_imports_no_layer():
    text = Path(FILE).read_text(encoding="utf-8")
    assert len(text.splitlines()) < 165
    assert not [node for node in ast.parse(text).body if isinstance(node, ast.ImportFrom) and node.level]
