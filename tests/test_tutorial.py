"""The tutorial runs, its stored outputs are current, and what its text claims is so."""

import json
import re
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

import tinygrad_gd as tg

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "examples" / "tutorial.ipynb").read_text("utf-8")
NUMBER = re.compile(r"(?<![\w#])(-?\d+\.?\d*(?:e[-+]?\d+)?)(?!\w)")


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def tokens(cell):
    """The words and numbers of a cell's outputs."""
    text = "".join("".join(each.get("text") or each["data"]["text/plain"]) for each in cell["outputs"])
    parts = NUMBER.split(re.sub(r"(?m)^ *\[.* pass$", "", text))  # rounding decides which right entries are listed
    return [part.split() for part in parts[::2]], list(map(float, parts[1::2]))


@pytest.fixture(scope="module")
def run():
    pytest.importorskip("matplotlib")
    known = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        notebook = runpy.run_path(str(ROOT / "docs" / "make_tutorial.py"))["executed"](known, with_pictures=False)
    return notebook, known


def test_its_stored_outputs_are_current(run):
    advice = "run `python docs/make_tutorial.py`"
    for stored, fresh in zip(code_cells(json.loads(TEXT)), code_cells(run[0]), strict=True):
        (words, numbers), (fresh_words, fresh_numbers) = tokens(stored), tokens(fresh)
        assert words == fresh_words, advice
        assert numbers == pytest.approx(fresh_numbers, rel=1e-2, abs=1e-6), advice  # rounding differs by machine


def test_it_is_small_has_its_pictures_and_names_no_folder():
    shown = [each["data"] for cell in code_cells(json.loads(TEXT)) for each in cell["outputs"] if "data" in each]
    pictures = [data for data in shown if data["text/plain"][0].startswith(("<Figure", "<Drawing"))]
    assert len(pictures) >= 10 and all("image/png" in data for data in pictures) and len(TEXT) < 300_000
    assert not re.search(r"[\s\"'(]/\w+/|[A-Z]:\\\\", re.sub(r'"image/png": ".*"', "", TEXT))


def test_it_teaches_the_truth(run):
    known = run[1]
    assert known["result"].x == pytest.approx(-8)
    assert [each.status for each in known["runs"].values()] == ["max_iters", "converged", "max_iters", "diverged"]
    assert tg.explain(known["u"] + np.sin(known["u"])).gradients["x"] == pytest.approx(0.53, abs=0.005)
    for name in ("batch", "mini", "whole", "robust"):
        assert known[name].x == pytest.approx({"w": 3, "b": 2}, abs=0.15)
    assert known["squared"].x["b"] > 3
    assert [known[name].verdict for name in ("wrong", "right", "wrong_layer", "right_layer")] == ["fail", "pass"] * 2
    assert known["wrong_layer"].worst[0] == "b"


def test_the_lesson_on_a_rule_fails_its_check_without_g():
    [lesson] = [code for cell in code_cells(json.loads(TEXT)) if "log_cosh = " in (code := "".join(cell["source"]))]
    known = {"tg": tg, "np": np}
    exec(lesson.replace(": g * np.tanh(x)", ": np.tanh(x)"), known)
    assert known["right"].verdict == "fail" and "upstream" in known["right"].reason
