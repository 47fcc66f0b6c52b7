"""Writes operations.md from the table of operations: `python docs/make_operations.py`."""

import textwrap
from pathlib import Path

import numpy as np

import tinygrad_gd as tg
from tinygrad_gd.engine.dispatch import NUMPY_FFT, SCIPY_SPECIAL, SUPPORTED
from tinygrad_gd.engine.operations import is_differentiable

INTRODUCTION = """# Supported operations

This page is generated from the table of operations by `docs/make_operations.py`.

Each function takes its usual keywords, such as `axis`, `keepdims`, `where`, `initial`, `ddof` and `ord`, and can be
differentiated to any order. Any other function or keyword raises `tg.GradientError` on a tracked Value, and works as
usual on a constant. [`tg.primitive`](gradients.md#your-own-operation) adds what is missing.

Each gives the value, the dtype and the type of exception that NumPy gives for the plain arrays, whether its arguments
come by position or by keyword. Sums may be added up in another order, and so differ in their last digits or in the sign
of a zero. These modes need constants, and raise `tg.GradientError` on a tracked Value:

| Function | Not with |
|---|---|
| `interp` | knots that are not in increasing order |
| `quantile`, `percentile` | `weights`, a tracked level, or in their `nan` forms a `method` other than `"linear"` |
| `histogram` | edges that are computed from tracked numbers |
| `unique` | any keyword |
| `polymul`, `roots` | a first coefficient of 0, which NumPy drops, or for `roots` a last one |
| `polyfit` | `full` or `cov` |
| `poly` | a matrix, or complex roots |
| `var`, `std`, `nanvar`, `nanstd` | an integer or boolean `dtype` |
| `reshape`, `ravel`, `flatten` | the orders `"A"` and `"K"` |
| `pad` | a function for its mode |
| `cross` | vectors of two elements beside vectors of three |
| `qr` | `mode="raw"` |

Operators: `+ - * / ** % @`, `abs`, every kind of index, item assignment and the in-place forms. `out=` may be a
Value, for a ufunc also with `where=`. `array`, `zeros` and the others that make an array need `like=v`, or
[`tinygrad_gd.numpy`](gradients.md#lists-and-filling-an-array). `np.i0` needs SciPy.
"""


def entries():
    """Each public function as (section, name)."""
    tg.ops.load_all()
    for function, ours in SUPPORTED.items():
        owner = getattr(function, "__self__", None)
        if function.__name__ in NUMPY_FFT:  # which is here only once it has been used
            continue
        if ours.__module__.endswith("discrete") and function is not np.full_like or has_no_rules(ours):
            yield "With no gradient", function.__name__
        elif type(owner) is np.ufunc:
            yield "NumPy's ufuncs", f"{owner.__name__}.{function.__name__}"
        elif type(function) is not np.ufunc:
            yield "`numpy.linalg`" if "linalg" in function.__module__ else "Other NumPy functions", function.__name__
        elif getattr(np, function.__name__, None) is function:  # SciPy has an `i0` and a `log1p` of its own
            yield "NumPy's ufuncs", function.__name__
    for name in (*SCIPY_SPECIAL, "digamma"):  # SciPy's other name for psi
        yield "`scipy.special`", name
    for name in NUMPY_FFT:
        yield "`numpy.fft`", name
    for name in dir(tg.Value):
        if not name.startswith("_") and hasattr(tg.Value, name):
            yield "Methods and attributes of a Value", name


def has_no_rules(ours):
    return hasattr(ours, "op") and not is_differentiable(ours.op)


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
