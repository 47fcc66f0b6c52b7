"""Gradient descent on (x + 5)², from 3."""

from importlib.util import find_spec

import tinygrad_gd as tg

result = tg.minimize(lambda x: (x + 5) ** 2, 3, lr=0.1, tol=1e-6)
print("first steps:", ", ".join(f"{x:g}" for x in result.history.x[:4]))
print(f"minimum at {result.x:.5f}, after {result.iterations} iterations")

if find_spec("matplotlib"):  # the `plot` extra
    result.plot().figure.savefig("parabola.png")
