"""Down a parabola, and up its mirror image."""

from importlib.util import find_spec

import tinygrad_gd as tg

down = tg.minimize(lambda x: (x + 8) ** 2, -3, lr=0.01)
up = tg.maximize(lambda x: -((x + 8) ** 2), -3, lr=0.01)
print(f"descent: x = {down.x!r} after {down.iterations} iterations")
print(f"ascent:  x = {up.x!r} after {up.iterations} iterations")

if find_spec("matplotlib"):  # the `plot` extra
    down.plot().figure.savefig("descent.png")
    up.plot().figure.savefig("ascent.png")
