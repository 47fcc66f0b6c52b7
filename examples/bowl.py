"""Gradient descent in two variables. A dict of parameters reaches the loss by keyword."""

from importlib.util import find_spec

import tinygrad_gd as tg

result = tg.minimize(lambda x, y: x**2 + y**2 + 10, {"x": 3, "y": -3}, lr=0.1)
print(result)

if find_spec("matplotlib"):  # the `plot` extra
    result.plot().figure.savefig("bowl.png")
