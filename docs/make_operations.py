"""Writes operations.md from the table of operations: `python docs/make_operations.py`."""

import textwrap
from pathlib import Path

import numpy as np
import scipy.special

import tinygrad_gd as tg
from tinygrad_gd.engine.op import OPS, SUPPORTED

INTRODUCTION = """# Supported operations

This page is generated from the table of operations by `docs/make_operations.py`.

Each function takes its usual keywords, such as `axis`, `keepdims`, `ddof` and `ord`, and can be differentiated to any
order. The one exception is the matrix norms of order 2, -2 and `"nuc"`, which have a first derivative only. Any other
function or keyword (`where=`, `initial=`) raises `tg.GradientError` on a tracked Value, and works as usual on
a constant. [`tg.primitive`](gradients.md#your-own-operation) adds what is missing.

Operators: `+ - * / ** % @`, `abs`, every kind of index, item assignment and the in-place forms. `np.array([v1, v2])`
of scalar Values serves for arithmetic and `sum`; `np.stack` serves for the rest.
"""


def entries():
    """Each public function as (section, name)."""
    for key, ours in SUPPORTED.items():
        if not isinstance(key, str):
            name, plain = f"{key.__module__}.{key.__name__}", ours.__module__.endswith("discrete")
            plain = plain and key is not np.full_like
        elif isinstance(getattr(np, key.split(".")[0], None), np.ufunc):
            name, plain = f"numpy.{key}", key in OPS and not OPS[key].differentiable
        elif hasattr(scipy.special, key):
            name, plain = f"scipy.special.{key}", False
        else:
            continue
        package, _, short = name.rpartition(".") if "linalg" in name or "scipy" in name else name.partition(".")
        kind = "NumPy's ufuncs" if isinstance(key, str) else "Other NumPy functions"
        yield "With no gradient" if plain else kind if package == "numpy" else f"`{package}`", short
    yield from (("Methods and attributes of a Value", name) for name in dir(tg.Value) if not name.startswith("_"))


def page():
    sections = {}
    for section, name in entries():
        sections.setdefault(section, set()).add(f"`{name}`")
    order = sorted(sections, key=lambda title: (title[0] in "WM", title))
    return INTRODUCTION + "".join(
        f"\n## {title}\n\n{textwrap.fill(', '.join(sorted(sections[title])), 120)}\n" for title in order
    )


if __name__ == "__main__":
    Path(__file__).with_name("operations.md").write_text(page(), encoding="utf-8")
