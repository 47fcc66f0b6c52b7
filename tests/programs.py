"""Random programs with sharing, and a naive forward-mode reference that has no graph at all."""

import numpy as np
from hypothesis import strategies as st

UNARY = {
    "sin": (np.sin, np.cos),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "bump": (lambda x: np.exp(-x * x), lambda x: -2 * x * np.exp(-x * x)),
    "soft": (lambda x: np.log1p(x**2), lambda x: 2 * x / (1 + x**2)),
}
LINEAR = {
    "reverse": lambda x: x[::-1] if np.ndim(x) else -x,
    "first": lambda x: x[0] if np.ndim(x) else x / 2,
    "mean": lambda x: np.mean(x, axis=-1) if np.ndim(x) else x,
    "transpose": lambda x: np.transpose(x),
    "repeat": lambda x: x[np.array([0, 0, 2])] if np.ndim(x) else np.stack([x, -x, x]),
    "rotate": lambda x: np.concatenate([x[1:], x[:1]]) if np.ndim(x) else x,
}
BINARY = ["add", "subtract", "multiply", "matmul", "choose"]

programs = st.lists(
    st.tuples(st.sampled_from([*UNARY, *LINEAR, *BINARY]), st.integers(0, 99), st.integers(0, 99)),
    min_size=3,
    max_size=14,
)


def start(seed):
    rng = np.random.default_rng(seed)
    return np.float64(rng.normal()), rng.normal(size=3), rng.normal(size=(3, 3))


def _product(name, a, b):
    return a @ b / 3 if name == "matmul" and np.ndim(a) and np.ndim(b) else a * b / 2


def run(program, inputs):
    values = list(inputs)
    for name, i, j in program:
        a, b = values[-1 - i % len(values)], values[-1 - j % len(values)]
        if name in UNARY or name in LINEAR:
            values.append(UNARY[name][0](a) if name in UNARY else LINEAR[name](a))
        elif name == "choose":
            values.append(np.where(a > b + 0.125, a, b))
        else:
            values.append(a + b if name == "add" else a - b if name == "subtract" else _product(name, a, b))
    return sum(np.sum(value) for value in values[-4:])


def slope(program, inputs, tangents):
    """The derivative of `run` along `tangents`, by dual numbers."""
    pairs = list(zip(inputs, tangents, strict=True))
    for name, i, j in program:
        (a, da), (b, db) = pairs[-1 - i % len(pairs)], pairs[-1 - j % len(pairs)]
        if name in UNARY:
            pairs.append((UNARY[name][0](a), UNARY[name][1](a) * da))
        elif name in LINEAR:
            pairs.append((LINEAR[name](a), LINEAR[name](da)))
        elif name == "choose":
            pairs.append((np.where(a > b + 0.125, a, b), np.where(a > b + 0.125, da, db)))
        elif name in ("add", "subtract"):
            pairs.append((a + b, da + db) if name == "add" else (a - b, da - db))
        else:
            pairs.append((_product(name, a, b), _product(name, da, b) + _product(name, a, db)))
    return sum(np.sum(tangent) for _, tangent in pairs[-4:])
