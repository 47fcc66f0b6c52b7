"""A complex parameter is two real ones, and so is a complex residual."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tinygrad_gd as tg

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")

_rng = np.random.default_rng(0)
X = _rng.normal(size=(60, 2)) + 1j * _rng.normal(size=(60, 2))
Y = X @ [1 + 2j, 3 - 1j] + 0.1 * (_rng.normal(size=60) + 1j * _rng.normal(size=60))
BEST, (LEFT,), _, _ = np.linalg.lstsq(X, Y)
START, DATA = np.zeros(2, complex), {"X": X, "y": Y}


def mean_square(w, X, y):
    return np.mean(abs(X @ w - y) ** 2)


@pytest.mark.parametrize(
    "size",
    [
        lambda r: np.sum(abs(r) ** 2),
        lambda r: np.mean(r.real**2 + r.imag**2),
        lambda r: np.vdot(r, r).real,
        lambda r: abs(r) @ abs(r),
        np.linalg.norm,
    ],
)
def test_least_squares_and_its_errors(size):
    result = tg.minimize(lambda w, X, y: size(X @ w - y), START, DATA)
    assert (result.status, result.derivatives) == ("converged", "backprop")
    assert_allclose(result.x, BEST, rtol=1e-8)
    variances = LEFT / (2 * 60 - 4) * np.diag(np.linalg.inv(X.conj().T @ X)).real
    assert_allclose(result.stderr(), np.sqrt(variances) * (1 + 1j), rtol=1e-6)


def test_other_methods():
    assert_allclose(tg.minimize(mean_square, START, DATA, lr=0.1).x, BEST, rtol=1e-4)
    assert_allclose(tg.fit(mean_square, START, DATA, epochs=30, batch_size=10, seed=0).x, BEST, rtol=1e-2)


def test_each_part_has_a_name():
    result = tg.minimize(lambda z: abs(z - (1 + 1j)) ** 2, {"z": 2j}, fixed=["z.imag"])
    assert result.x["z"] == pytest.approx(1 + 2j)


def test_a_series():
    result = tg.minimize(lambda z: abs(z["a"] - 1j) ** 2 + abs(z["b"] - 2) ** 2, pd.Series(START, ["a", "b"]))
    assert result.x.to_dict() == pytest.approx({"a": 1j, "b": 2})


def test_refusals():
    with pytest.raises(ValueError, match="must be real"):
        tg.minimize(lambda x: (x - 1j) ** 2, 1.0)
    with pytest.raises(ValueError, match="no order"):
        tg.minimize(mean_square, {"w": START}, DATA, bounds={"w": (0, 1)})
    with pytest.raises(ValueError, match="gives complex"):
        tg.minimize(mean_square, START, DATA).stderr(of=lambda w: w)
