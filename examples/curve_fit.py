"""Fit a decay curve whose parameters differ in size by a factor of 50,000, with no learning rate."""

import numpy as np

import tinygrad_gd as tg

t = np.linspace(0, 500, 100)
y = 500 * np.exp(-0.01 * t) + 20 + np.random.default_rng(0).normal(0, 5, t.size)


def squares(height, rate, base):
    return np.sum((height * np.exp(-rate * t) + base - y) ** 2)


result = tg.minimize(squares, {"height": 100, "rate": 0.05, "base": 0})
for name, error in result.stderr().items():
    print(f"{name} = {result.x[name]:.4g} +/- {error:.2g}")
