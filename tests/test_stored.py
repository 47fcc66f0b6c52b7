"""Pickles: those of today, and those of format 1, which commit 3217d4d wrote into data/."""

import copy
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored_rules import cube, cube_slope

import tinygrad_gd as tg
from tinygrad_gd import stored


def old(name):
    return pickle.loads((Path(__file__).parent / "data" / f"{name}-1.pickle").read_bytes())


def values():
    """What `values-1.pickle` holds: lent data, index arrays, an assignment, a forgotten array, a primitive."""
    w, b, X = tg.Value([1.0, 2.0], name="w"), tg.Value(0.5), tg.constant([[1, 2]])
    X.name = "X"
    assert list(w.data) == [1, 2]
    hidden = np.tanh(w[[0, 1, 1]] * b)
    filled = np.zeros_like(hidden)
    filled[1:] = hidden[:2]
    loss = np.sum(np.broadcast_to(filled, (3000, 3)) + 1) / 3000 + np.concatenate([w, w]).max()
    loss.backward()
    return {"w": w, "b": b, "hidden": hidden, "loss": loss, "X": X, "cubed": tg.primitive(cube, cube_slope)(b)}


@pytest.mark.parametrize(
    "load",
    [lambda: old("values"), lambda: pickle.loads(pickle.dumps(values())), lambda: copy.deepcopy(values())],
    ids=["format 1", "today's", "deep copy"],
)
def test_values_open_whole(load):
    w, b, hidden, loss, X, cubed = load().values()
    slopes = np.array([0, 1]) + 0.5 / np.cosh([0.5, 1]) ** 2
    assert (w.name, X.name, X.dtype, X.grad, list(hidden.grad)) == ("w", "X", int, None, pytest.approx([1, 1, 0]))
    assert loss.item() == pytest.approx(5 + np.tanh([0.5, 1]).sum()) and w.grad == pytest.approx(slopes)
    loss.backward()
    assert w.grad == pytest.approx(2 * slopes)
    w.data[0] += 1  # which spends the gradient
    loss.backward()
    assert w.grad == pytest.approx(slopes)
    b.grad = None
    cubed.backward()
    assert b.grad == 0.75 and "tanh(v2)" in str(tg.explain(loss))


def test_a_pickle_names_no_private_class():
    both = values(), tg.mse(tg.Value(pd.Series([1.0, 2.0])), [0, 0])
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(both)) if isinstance(word, str)}
    assert {word for word in words if word.startswith("tinygrad_gd")} == {"tinygrad_gd.stored"}


def test_labels_are_stored():
    column = pickle.loads(pickle.dumps(tg.Value(pd.Series([1.0, 3.0], ["a", "b"]))))
    assert (column["b"].item(), column.var().item()) == (3, 2)


def test_a_later_format_is_refused(monkeypatch):
    text = pickle.dumps(tg.Value(1.0))
    monkeypatch.setattr(stored, "VERSION", 1)
    with pytest.raises(ValueError, match="upgrade"):
        pickle.loads(text)
