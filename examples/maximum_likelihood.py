"""Fit a Weibull distribution to lifetimes, of which some outlasted the study, and print its table of errors."""

import numpy as np

import tinygrad_gd as tg

lifetimes = 800 * np.random.default_rng(0).weibull(1.5, 400)
data = {"hours": np.minimum(lifetimes, 1000), "failed": lifetimes < 1000}


def log_likelihood(shape, scale, hours, failed):
    log_hazard = np.log(shape / scale) + (shape - 1) * np.log(hours / scale)
    return np.sum(failed * log_hazard - (hours / scale) ** shape)


result = tg.maximize(log_likelihood, {"shape": 1, "scale": 100}, data)
print(result.summary())


def median(shape, scale):
    return scale * np.log(2) ** (1 / shape)


print(f"The median life is {median(**result.x):.0f} +/- {result.stderr(of=median):.0f} hours.")
