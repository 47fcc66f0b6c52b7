"""The steps within an epoch, which a run keeps if its path can be drawn."""

import pickle

import numpy as np
import pytest

import tinygrad_gd as tg
from tinygrad_gd.optimize import history

pytestmark = pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")


def pull_to_zero(p, y):
    return ((p - y) ** 2).sum() / len(y)


def run(size=2, epochs=3, **options):
    return tg.fit(
        pull_to_zero, np.ones(size), {"y": np.zeros((40, size))}, batch_size=2, epochs=epochs, lr=0.01, **options
    )


@pytest.mark.parametrize("backend", ["eager", "numpy", "native"])
def test_the_path_has_every_step(backend):
    if backend == "native":
        pytest.importorskip("llvmlite")
    iterations, points = run(backend=backend).history.path
    assert list(iterations) == list(range(61))
    np.testing.assert_allclose(points, np.outer(0.98**iterations, [1, 1]))


def test_later_steps_are_kept_by_epoch(monkeypatch):
    monkeypatch.setattr(history, "MAX_ENTRIES", 25)
    assert list(run().history.path.iterations) == [*range(26), 40, 60]


def test_a_path_that_cannot_be_drawn_is_kept_by_epoch():
    assert list(run(size=3).history.path.iterations) == [0, 20, 40, 60]


def test_the_path_is_stored_and_resumed():
    stored = pickle.loads(pickle.dumps(run(epochs=1)))
    resumed = run(resume=stored).history
    np.testing.assert_allclose(pickle.loads(pickle.dumps(resumed)).path.points, run().history.path.points)
    assert len(stored.history.path.points) == 21
