"""`scipy.special`."""

import scipy.special as sp

from .table import UNARY, row

for name in ["expit", "logit", "erf", "erfc", "gammaln", "gamma", "digamma", "ndtr", "log_expit"]:
    for shape in UNARY:
        row(f"sp.{name}(x)", shape)
