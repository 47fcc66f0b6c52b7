"""The slope of 0.01x² + 0.1x at 5, by a central difference and by autodiff, and its tangent line."""

from importlib.util import find_spec

import tinygrad_gd as tg


def f(x):
    return 0.01 * x**2 + 0.1 * x


print(f"numerical_diff: {tg.numerical_diff(f, 5):.6f}")
print(f"autodiff:       {tg.grad(f)(5):.6f}")

tangent = tg.tangent_line(f, 5)
for t in (0, 5, 20):
    print(f"at {t:2}: curve {f(t):5.2f}, tangent {tangent(t):5.2f}")

if find_spec("matplotlib"):  # the `plot` extra
    tg.plot_tangent(f, 5, span=(0, 20)).figure.savefig("slope_and_tangent.png")
