"""`scipy.special`."""

from .draw import Draw as D
from .draw import given_any, takes


def special(names):
    return " ".join(f"special.{name}" for name in names.split())


def has_an_order(given):
    """Which is refused if it is tracked."""
    return True


takes(
    special(
        """expit log_expit psi gammaln gamma logit erf erfc ndtr loggamma rgamma log1p expm1 exp2 exp10 cbrt cosm1
        exprel expi exp1 entr erfi erfinv erfcinv erfcx wofz dawsn ndtri log_ndtr ndtri_exp j0 j1 y0 y1 i0 i1
        gammasgn k0 k1 i0e i1e k0e k1e ellipk ellipe _ufuncs._riemann_zeta spence wrightomega"""
    ),
    "_x", "* dtype", _x=D.wide, unsupported=given_any("dtype"),
)  # fmt: skip
takes(special("sici fresnel airy"), "_x", _x=D.operand)
takes("special.xlogy special.xlog1py", "_x _y", operands=2, _x=D.wide, _y=D.wide)
takes(
    special(
        """betaln beta poch binom powm1 boxcox boxcox1p inv_boxcox inv_boxcox1p rel_entr kl_div huber pseudo_huber
        owens_t gammainc gammaincc gammaincinv gammainccinv chdtr chdtrc chdtri stdtr stdtrit _ufuncs._zeta"""
    ),
    "_x _y", operands=2, _x=D.operand, _y=D.operand,
)  # fmt: skip
takes(
    special("voigt_profile betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri"),
    "_x _y _z", operands=3, _x=D.operand, _y=D.fitting, _z=D.fitting,
)  # fmt: skip

ORDERS = {"_v": D.number, "_w": D.number, "_u": D.number, "_x": D.operand, "unsupported": has_an_order}
takes(
    special(
        """jv yv iv kv jve yve ive kve yn kn pdtr pdtrc hyp0f1 hankel1 hankel2 expn eval_legendre eval_chebyt
        eval_chebyu eval_hermite eval_hermitenorm eval_laguerre"""
    ),
    "_v _x", operands=2, **ORDERS,
)  # fmt: skip
takes(special("hyp1f1 hyperu eval_gegenbauer eval_genlaguerre"), "_v _w _x", operands=3, **ORDERS)
takes(special("hyp2f1 eval_jacobi"), "_v _w _u _x", operands=4, **ORDERS)
takes(
    "special._ufuncs._lambertw", "_x _k _tol",
    _x=D.operand, _k=lambda draw: draw.one_of(0, -1, 1), _tol=lambda draw: 1e-8,
)  # fmt: skip
takes("special.chndtr", "_x _df _w", operands=3, _df=lambda draw: draw.one_of(1, 2.5), **ORDERS)
