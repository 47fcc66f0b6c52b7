"""Stable activations, and the ufuncs of `scipy.special`, whose rules load when the first of them meets a Value."""

from functools import cache, partial
from importlib import import_module
from typing import Any

from ...engine.dispatch import SCIPY_PRIVATE, SCIPY_SPECIAL
from .activations import log_softmax, logsumexp, softmax, softplus

__all__ = ["load_rules", "log_softmax", "logsumexp", "softmax", "softplus"]

UFUNCS = {
    "bessel": "j0 j1 jv jve y0 y1 yn yv yve i0 i0e i1 i1e iv ive k0 k0e k1 k1e kn kv kve hankel1 hankel2 airy",
    "gamma": "gamma gammaln gammasgn loggamma rgamma psi beta betaln poch binom",
    "incomplete": """gammainc gammaincc gammaincinv gammainccinv chdtr chdtrc chdtri pdtr pdtrc
        betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri stdtr stdtrit chndtr""",
    "integrals": "expi exp1 expn sici fresnel spence",
    "logarithms": """expit log_expit logit log1p expm1 exp2 exp10 cbrt cosm1 powm1 exprel _lambertw wrightomega
        boxcox boxcox1p inv_boxcox inv_boxcox1p xlogy xlog1py entr rel_entr kl_div huber pseudo_huber""",
    "normal": "erf erfc erfi erfinv erfcinv erfcx dawsn wofz ndtr ndtri log_ndtr ndtri_exp owens_t voigt_profile",
    "orthogonal": """eval_legendre eval_chebyt eval_chebyu eval_gegenbauer eval_jacobi eval_hermite eval_hermitenorm
        eval_laguerre eval_genlaguerre""",
    "series": "_zeta _riemann_zeta hyp0f1 hyp1f1 hyp2f1 hyperu ellipk ellipe",
}
"""By the file that has their rules."""


@cache
def load_rules() -> Any:
    """Declare all the operations that need SciPy, those of `scipy.linalg` too. Returns what serves each ufunc."""
    for module in (*UFUNCS, ".matrices"):
        import_module(f".{module}", __name__)
    return import_module(".declare", __name__).SERVED


def _serve(name: str, *operands: Any) -> Any:
    return load_rules()[name](*operands)


for _name in " ".join(UFUNCS.values()).split():
    (SCIPY_PRIVATE if _name.startswith("_") else SCIPY_SPECIAL)[_name] = partial(_serve, _name)
