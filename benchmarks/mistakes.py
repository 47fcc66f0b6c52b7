"""How many planted mistakes `check_layer` catches, and names: `python -m benchmarks.mistakes`.

The kinds are model-labelled. A mistake is named rightly if some input's line names a kind that is true of it, and no
line names one that is not.
"""

import inspect
import re
from collections import Counter
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.harness import table
from benchmarks.planted import Planted
from tinygrad_gd.check import Report, check_layer

SETS = ("development", "held_back")
KINDS = {  # a line has the first kind whose words are in it
    "upstream": "upstream gradient is (ignored|left out)",
    "nonlinear": "not linear in",
    "swapped": "swapped|in place of the other",
    "factor_beside_penalty": "beside a penalty",
    "penalty": "penalty",
    "zeros": "all zeros|left at 0|no gradient was given|gradient is missing",
    "mask": "mask",
    "axis": "wrong axis",
    "diagonal": "its own output",
    "sum": "missing sum",
    "reshape": "reshape",
    "overwritten": r"\+=",
    "transpose": "transpose",
    "flipped": "flipped along",
    "cache": "formula needs",
    "activation": "slope of the final",
    "unused": "does not change with",
    "nan": "NaN",
    "factor": "constant factor",
    "sign": "flipped sign",
    "offset": "constant offset",
}


def arguments(module: ModuleType, layer: str, right: str = "", wrong: str = "", seed: int = 0, **sizes: Any) -> Any:
    """Those of `check_layer` for a layer, with the last `right` in its source replaced."""
    before, found, after = inspect.getsource(getattr(module, layer)).rpartition(right or "def ")
    if not found:
        raise ValueError(f"{right!r} is not in {layer}")
    namespace = dict(vars(module))
    exec(before + (wrong if right else found) + after, namespace)
    normal: Callable[..., Any] = np.random.default_rng(seed).standard_normal
    return namespace[layer](normal, **sizes)


def kinds_in(report: Report) -> set[str]:
    lines = [each.reason for each in report.inputs if each.verdict == "fail"] or [report.reason]
    kinds = {next((kind for kind, words in KINDS.items() if re.search(words, line)), "") for line in lines}
    return kinds - {""}


def outcome(module: ModuleType, planted: Planted, seed: int = 0) -> tuple[str, Report]:
    report = check_layer(*arguments(module, planted.layer, planted.right, planted.wrong, seed))
    if report.verdict != "fail":
        return "missed", report
    named = kinds_in(report)
    if not named:
        return "caught", report
    return "named" if named <= set(planted.kinds.split()) else "misnamed", report


def calls(forward: Callable[..., Any], backward: Callable[..., Any], *inputs: Any) -> int:
    """How often a check runs the forward or the backward pass."""
    made = []

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        return wraps(function)(lambda *args: made.append(function) or function(*args))

    check_layer(counted(forward), counted(backward), *inputs)
    return len(made)


def costs(shape: tuple[int, ...]) -> tuple[int, int]:
    """The calls for a right convolution of such images, and the most for a wrong one."""
    module = import_module("benchmarks.planted.development")
    edits = [(each.right, each.wrong) for each in module.PLANTED if each.layer == "convolution"]
    edits.append(("padded, w = cache", "(padded, w), dout = cache, dout[:, ::-1]"))  # wrong in every input
    counts = [calls(*arguments(module, "convolution", *edit, shape=shape)) for edit in [("", ""), *edits]]
    return counts[0], max(counts[1:])


def main() -> None:
    rows = []
    for name in SETS:
        module = import_module(f"benchmarks.planted.{name}")
        layers = sorted({planted.layer for planted in module.PLANTED})
        passes = sum(bool(check_layer(*arguments(module, layer))) for layer in layers)
        counts = Counter(outcome(module, planted)[0] for planted in module.PLANTED)
        outcomes = [counts[each] for each in ("named", "misnamed", "caught", "missed")]
        rows.append([name.replace("_", " "), f"{passes} of {len(layers)}", len(module.PLANTED), *outcomes])
    header = ["Set", "Right layers that pass", "Planted", "Named", "Misnamed", "Failed unnamed", "Not failed"]
    table("Planted mistakes in backward passes", header, rows)
    rows = [[shape, *costs(shape)] for shape in [(1, 1, 4, 4), (2, 2, 5, 5), (4, 3, 8, 8)]]
    rows = [[*row, f"{row[2] / row[1]:.1f}×"] for row in rows]
    table("Calls in checking a convolution", ["Images", "A pass", "The dearest failure", "Ratio"], rows)


if __name__ == "__main__":
    main()
