"""Fit a Weibull distribution to lifetimes, of which some outlasted the study, and give standard errors."""

import numpy as np

import tinygrad_gd as tg

lifetimes = 800 * np.random.default_rng(0).weibull(1.5, 400)
data = {"hours": np.minimum(lifetimes, 1000), "failed": lifetimes < 1000}


def log_likelihood(shape, scale, hours, failed):
    log_hazard = np.log(shape / scale) + (shape - 1) * np.log(hours / scale)
    return np.sum(failed * log_hazard - (hours / scale) ** shape)


result = tg.maximize(log_likelihood, {"shape": 1, "scale": 100}, data)
for name, error in result.stderr().items():
    print(f"{name} = {result.x[name]:.4g} +/- {error:.2g}")
