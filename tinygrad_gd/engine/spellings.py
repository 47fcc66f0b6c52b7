"""What micrograd and PyTorch call things, and our spelling. Each is an error, so there stays one way to write it."""

from collections.abc import Iterable
from typing import Any

KEYWORDS = {
    "label": "write `name=`",
    "dim": "write `axis=`",
    "dims": "write `axis=`",
    "keepdim": "write `keepdims=`",
    "unbiased": "write `ddof=1`, or `ddof=0` for False",
    "gradient": "write `seed=`",
    "requires_grad": "a `tg.Value(...)` always has a gradient, and a `tg.constant(...)` never",
    "retain_graph": "leave it out, for a graph can be walked any number of times",
    "create_graph": "nest transforms for higher derivatives, as in `tg.grad(tg.grad(f))`",
    "dtype": "convert the data first, as in `tg.Value(np.float32(data))`",
    "device": "leave it out, for everything runs on the CPU",
    "_children": "operations record their inputs themselves; `tg.primitive` adds one of your own",
    "_op": "operations record their names themselves; `tg.primitive` adds one of your own",
}

_INSTEAD = {
    "label": "`v.name`",
    "_prev _op grad_fn": "`tg.draw(v)` or `tg.explain(v)` to see the graph",
    "_backward": "`v.backward()`, or `tg.primitive` for a rule of your own",
    "requires_grad requires_grad_": "`tg.Value(data)` for a parameter, and `tg.constant(data)` for data",
    "retain_grad": "`v.grad`, which every Value keeps",
    "zero_grad": "`v.grad = None`, though after an update the next pass replaces the gradient anyway",
    "view": "`v.reshape(...)`, or between complex and real numbers `z.real`, `z.imag` and `a + 1j * b`",
    "resize": "`v = np.resize(v, shape)`",
    "compress": "`np.compress(condition, v)`",
    "base flags strides tobytes": "`v.data` for the plain array",
    "unsqueeze": "`np.expand_dims(v, axis)` or `v[:, None]`",
    "permute": "`v.transpose(...)`",
    "t": "`v.T`",
    "expand": "`np.broadcast_to(v, shape)`",
    "numel": "`v.size`",
    "dim": "`v.ndim`",
    "numpy cpu": "`v.data`",
    "clone contiguous": "`v.copy()`",
    "to float double long": "`v.astype(dtype)`",
    "pow": "`v ** exponent`",
    "mm matmul": "`v @ w`",
    "clamp": "`v.clip(low, high)`",
    "norm": "`np.linalg.norm(v)`",
    "softmax": "`tg.softmax(v, axis)`",
    "log_softmax": "`tg.log_softmax(v, axis)`",
    "logsumexp": "`tg.logsumexp(v, axis)`",
    "square": "`v ** 2`",
    "gather": "`np.take_along_axis(v, indices, axis)`",
    "masked_fill": "`np.where(mask, fill, v)`",
    "add_ sub_ mul_": "`+=`, `-=` and `*=`",
    "zero_ fill_": "`v[...] = number`",
}
ATTRIBUTES = {name: ours for names, ours in _INSTEAD.items() for name in names.split()}


def refuse_foreign(keywords: Iterable[str], function: str) -> None:
    """Raise if one of `keywords`, which `function` does not take, is another library's."""
    found = [f"`{keyword}=`: {KEYWORDS[keyword]}" for keyword in keywords if keyword in KEYWORDS]
    if found:
        raise TypeError(f"`{function}` takes no {'; and no '.join(found)}") from None


def refuse_any(keywords: Iterable[str], function: str) -> None:
    refuse_foreign(keywords, function)
    raise TypeError(f"`{function}` takes no {', '.join(f'`{keyword}=`' for keyword in keywords)}")


class Missing:
    """An attribute that is not there. A `__getattr__` could say the same, but would slow every other one down."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, value: Any, other: Any = None) -> Any:
        raise AttributeError(f"a Value has no `.{self.name}`: use {ATTRIBUTES[self.name]}")

    __set__ = __get__
