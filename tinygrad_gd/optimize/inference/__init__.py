"""Error bars: the covariance of an estimate, and what follows from it."""
