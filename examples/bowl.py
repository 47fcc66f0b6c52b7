"""Gradient descent in two variables. A dict of parameters reaches the loss by keyword."""

import tinygrad_gd as tg

print(tg.minimize(lambda x, y: x**2 + y**2 + 10, {"x": 3, "y": -3}, lr=0.1))
