"""`scipy.special`."""

from .draw import Draw as D
from .draw import given_any, takes

takes(
    """special.expit special.log_expit special.psi special.gammaln special.gamma special.logit special.erf special.erfc
    special.ndtr""",
    "_x", "* dtype", _x=D.wide, unsupported=given_any("dtype"),
)  # fmt: skip
takes("special.xlogy special.xlog1py", "_x _y", operands=2, _x=D.wide, _y=D.wide)
