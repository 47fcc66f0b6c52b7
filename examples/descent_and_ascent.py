"""Down a parabola, and up its mirror image."""

import tinygrad_gd as tg

down = tg.minimize(lambda x: (x + 8) ** 2, -3, lr=0.01)
up = tg.maximize(lambda x: -((x + 8) ** 2), -3, lr=0.01)
print(f"descent: x = {down.x!r} after {down.iterations} iterations")
print(f"ascent:  x = {up.x!r} after {up.iterations} iterations")
