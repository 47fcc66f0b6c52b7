"""The tutorial runs, and what its text claims is so."""

import json
from pathlib import Path

import numpy as np
import pytest

NOTEBOOK = json.loads((Path(__file__).parents[1] / "examples" / "tutorial.ipynb").read_text("utf-8"))
CODE = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]


def test_it_is_stored_without_outputs():
    assert not any(cell["outputs"] or cell["execution_count"] for cell in CODE)


@pytest.mark.filterwarnings("error::tinygrad_gd.ConvergenceWarning")
def test_it_runs_and_teaches_the_truth():
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    known = {}
    for cell in CODE:
        exec("".join(cell["source"]), known)
    plt.close("all")

    assert known["result"].x == pytest.approx(-8)
    assert [run.status for run in known["runs"].values()] == ["max_iters", "converged", "max_iters", "diverged"]
    assert known["tg"].explain(known["u"] + np.sin(known["u"])).gradients["x"] == pytest.approx(0.53, abs=0.005)
    for name in ("batch", "mini", "robust"):
        assert known[name].x == pytest.approx({"w": 3, "b": 2}, abs=0.15)
    assert known["squared"].x["b"] > 3
    assert (known["wrong"].verdict, known["right"].verdict) == ("fail", "pass")
