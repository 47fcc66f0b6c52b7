"""What a type checker tells users."""

import re
from pathlib import Path

import pytest

import tinygrad_gd as tg

PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import tinygrad_gd as tg

x = tg.Value([1.0, 2.0])
loss = tg.mse(2 * x.exp() - x**2, [0, 0]) + tg.softmax(x, axis=0).sum(axis=0) - x.std(ddof=1)
assert_type(loss, tg.Value)
assert_type(x.grad, NDArray[np.floating[Any]] | None)
assert_type(tg.huber([1.0], [2.0], delta=2), float)
assert_type(tg.mae([1.0, 2.0], x), tg.Value)
assert_type(loss.item(), float)
loss.backward()
result = tg.minimize(lambda w: w**2, 1.0, lr=0.1, method="adam")
print(result.status == "converged", tg.gradcheck(np.sin, 1.0).verdict == "pass")

class Model:
    @tg.jit
    def scaled(self, x: float, times: int = 2) -> float:
        return times * x

def halved(x: float) -> float:
    return x / 2

assert_type(tg.jit(halved, backend="numpy")(1.0), float)
assert_type(Model().scaled(1.0, times=3), float)

tg.jit(halved)("one")  # error
Model().scaled(1.0, time=3)  # error
x.sum(axsi=1)  # error
x.bakward()  # error
tg.huber(x, x, detla=1)  # error
tg.minimize(np.cos, 1.0, method="adamm")  # error
tg.maximize(np.cos, 1.0, rate=0.1)  # error
tg.jit(np.cos, backend="gpu")  # error
print(result.status == "convergd")  # error
print(tg.gradcheck(np.sin, 1.0).verdict == "passs")  # error
"""


def test_mypy_accepts_right_calls_and_rejects_slips(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(Path(tg.__file__).parents[1]))
    options = ["--strict-equality", "--follow-imports=silent", "--cache-dir", str(tmp_path)]
    monkeypatch.chdir(tmp_path)  # away from the project's own settings
    report = api.run([*options, "-c", PROGRAM])[0]
    expected = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# error")}
    assert set(map(int, re.findall(r"<string>:(\d+): error", report))) == expected, report
