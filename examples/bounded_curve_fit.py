"""Fit a dose-response curve whose floor cannot be negative, and give a confidence band around it."""

from importlib.util import find_spec

import numpy as np

import tinygrad_gd as tg


def response(dose, floor, ceiling, middle, steepness):
    return ceiling + (floor - ceiling) / (1 + (dose / middle) ** steepness)


doses = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 3)
measured = response(doses, 0, 100, 2, 1.2) + np.random.default_rng(4).normal(0, 6, doses.size)

result = tg.minimize(
    lambda **parameters: np.sum((response(doses, **parameters) - measured) ** 2),
    {"floor": 10, "ceiling": 50, "middle": 1, "steepness": 1},
    bounds={"floor": (0, None), "middle": (0.01, 100), "steepness": (0.1, 10)},
)
print(result.summary())

grid = np.append(0, np.geomspace(0.01, 30, 200))
curve = response(grid, **result.x)
band = 2 * result.stderr(of=lambda **parameters: response(grid, **parameters))
print(f"At the highest dose the response is {curve[-1]:.1f} +/- {band[-1]:.1f}.")

if find_spec("matplotlib"):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(layout="constrained")
    ax.fill_between(grid, curve - band, curve + band, alpha=0.25, label="two standard errors")
    ax.plot(grid, curve, label="fit")
    ax.plot(doses, measured, "k.", label="measured")
    ax.set_xscale("symlog", linthresh=0.1, linscale=0.4)
    ax.set(xlabel="dose", ylabel="response", xlim=(-0.02, 40))
    ax.legend()
    figure.savefig("dose_response.png")
