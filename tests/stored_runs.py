"""The runs in data/results-1.pickle. Its results name these losses, so they must stay as they are."""

import numpy as np

import tinygrad_gd as tg

T = np.linspace(-1, 1, 12)
DATA, START = {"t": T, "y": 2 * T + 1 + 0.1 * np.cos(9 * T)}, {"w": np.zeros(1), "b": 0.0}


def line(w, b, t, y):
    return np.mean((w * t + b - y) ** 2)


def hill(w, b, t, y):
    return -line(w, b, t, y)


def corner(w, b, t, y):
    return np.mean(abs(w * t + b - y))


def _all_rows(solve, loss, **options):
    return lambda length, **more: solve(loss, START, DATA, max_iters=length, **options, **more)


def _batches(loss, **options):
    return lambda length, **more: tg.fit(loss, START, DATA, epochs=length, seed=0, **options, **more)


RUNS = {
    "newton": _all_rows(tg.minimize, line, method="newton"),
    "default": _all_rows(tg.minimize, corner),
    "lbfgs": _all_rows(tg.maximize, hill, method="lbfgs"),
    "gd": _all_rows(tg.minimize, lambda **arguments: line(**arguments), lr=0.3),
    "momentum": _all_rows(tg.minimize, line, method="momentum", lr=0.1),
    "nesterov": _all_rows(tg.maximize, hill, method="nesterov", lr=0.1),
    "rmsprop": _batches(line, batch_size=None, method="rmsprop", lr=lambda step: 0.1 * 0.97**step),
    "adam": _batches(line, batch_size=4, method="adam", lr=0.05),
    "no rate": _batches(line, batch_size=4, validation=DATA),
}
"""Each is called with its number of iterations or epochs."""


def optimizers():
    """Each of the three, after one step."""
    found = []
    for make in (lambda p: tg.SGD(p, 0.1, 0.5), tg.Adam, lambda p: tg.RMSProp(p, momentum=0.5)):
        found.append(make([tg.Value([1.0, 2.0])]))
        stepped(found[-1])
    return found


def stepped(optimizer):
    np.sum(optimizer.params[0] ** 2).backward()
    optimizer.step()
    return list(optimizer.params[0].data)
