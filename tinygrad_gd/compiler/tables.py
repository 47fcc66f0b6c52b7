"""The pandas objects that can be watched: plain numbers, under labels that cannot change unseen."""

import sys
from typing import Any

import numpy as np

from .allowed import is_pure
from .bytecode import is_special
from .program import NotRecordable

_PURE_ATTRIBUTES = """T apply at between columns corr count cummax cummin div drop dropna fillna get groupby head iat
    idxmax idxmin iloc index isna item items keys loc map mask mode mul name notna nunique pct_change rank reindex
    rolling shift sort_index sort_values sub tail to_list to_numpy tolist values""".split()  # noqa: SIM905
"""Besides those that share a name with a function of NumPy's, such as `mean`."""


def is_table(thing: Any) -> bool:
    """Whether `thing` is a Series or a DataFrame, and not of a subclass."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and type(thing) in (pandas.Series, pandas.DataFrame)


def check_columns(table: Any, label: str) -> None:
    """Categories, text and objects can all change while `equals` still holds."""
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
    for dtype in dtypes:
        if not isinstance(dtype, np.dtype) or dtype.kind not in "fiub":
            raise NotRecordable(f"`{label}` holds {dtype}, not plain numbers: take out the columns that you need")


def check_axis(axis: Any, label: str) -> None:
    pandas = sys.modules["pandas"]
    is_simple = type(axis) in (pandas.Index, pandas.RangeIndex, pandas.DatetimeIndex)
    holds_objects = axis.dtype == object and axis.inferred_type != "string"
    if holds_objects or not is_simple:
        raise NotRecordable(f"the labels of `{label}` are not plain numbers, text or dates")


def check_attribute(label: str, name: str) -> None:
    """Refuse what pandas offers beyond arithmetic, such as `attrs`, `plot` and `to_csv`."""
    pandas = sys.modules["pandas"]
    is_of_pandas = hasattr(pandas.Series, name) or hasattr(pandas.DataFrame, name)
    is_allowed = name in _PURE_ATTRIBUTES or is_special(name) or is_pure(vars(np).get(name))
    if is_of_pandas and not is_allowed:
        raise NotRecordable(f"it may use `{label}.{name}`, which we cannot show to be pure")
