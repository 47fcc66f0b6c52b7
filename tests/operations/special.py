"""`scipy.special`."""

import scipy.special as sp

from tinygrad_gd.engine.dispatch import SCIPY_PRIVATE, implementation

from .table import UNARY, row

for name in SCIPY_PRIVATE:
    implementation(getattr(sp._ufuncs, name))

for name in ["expit", "logit", "erf", "erfc", "gammaln", "gamma", "digamma", "ndtr", "log_expit"]:
    for shape in UNARY:
        row(f"sp.{name}(x)", shape)

OF_ONE = """loggamma rgamma log1p expm1 exp2 exp10 cbrt cosm1 exprel expi exp1 entr erfi erfinv erfcinv erfcx dawsn
ndtri log_ndtr j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e ellipk ellipe spence wrightomega"""
OF_TWO = """betaln beta poch binom powm1 boxcox boxcox1p inv_boxcox inv_boxcox1p rel_entr kl_div huber pseudo_huber
owens_t gammainc gammaincc gammaincinv gammainccinv chdtr chdtrc chdtri kv kve"""
OF_THREE = "voigt_profile betainc betaincc betaincinv betainccinv fdtr fdtrc"
OF_AN_ORDER = """jv yv iv kv jve yve ive kve yn kn pdtr pdtrc hyp0f1 expn eval_legendre eval_chebyt eval_chebyu
eval_hermite eval_hermitenorm eval_laguerre"""
OF_A_COMPLEX_NUMBER = "wofz erf erfc erfi erfcx ndtr log1p expm1 exp1 expi wrightomega lambertw"

for name in OF_ONE.split():
    row(f"sp.{name}(x)", (3,))
for name in OF_TWO.split():
    row(f"sp.{name}(x, y)", (2,), ())
for name in OF_THREE.split():
    row(f"sp.{name}(x, y, z)", (), (), (2,))
for name in OF_AN_ORDER.split():
    row(f"sp.{name}(2, x)", (3,))
for source in [
    "ndtri_exp(-x)",
    "rgamma(-3 * x)",
    "gammasgn(x) * x",
    "zeta(x + 1)",
    "hyp1f1(0.5, 2, x)",
    "hyp2f1(0.5, 2, 3, x)",
    "hyperu(2, 0.5, x)",
    "eval_gegenbauer(3, 0.5, x)",
    "eval_genlaguerre(3, 0.5, x)",
    "eval_jacobi([0, 1, 4], 0.5, 2, x)",
    "lambertw(x).real",
    "lambertw(-x / 3, -1).real",
    "hankel1(1, x).imag",
    "hankel2(0.5, x + 1j).real",
]:
    row(f"sp.{source}", (3,))
for name, results in {"sici": 2, "fresnel": 2, "airy": 4}.items():
    for place in range(results):
        row(f"sp.{name}(x)[{place}]", (3,))
for name in OF_A_COMPLEX_NUMBER.split():
    row(f"abs(sp.{name}(x + 1j * y))", (2,), ())
for source in ["sp.wofz(x).imag", "sp.jv(2, x + 1j).real", "sp.kv(0.5, x * 1j).imag"]:
    row(source, (3,))
for source in [
    "zeta(x + 1, y)",
    "stdtr(5 * y, x - 0.5)",
    "stdtrit(5 * y, x)",
    "fdtri(x + 1, 5 * y, y)",
    "chndtr(x, 3, y)",
]:
    row(f"sp.{source}", (2,), ())
