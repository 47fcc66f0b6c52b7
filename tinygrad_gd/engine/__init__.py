"""The engine. Read `op.py`, `graph.py` and `backward.py` first: they are all of backpropagation."""

from .op import SUPPORTED
from .pullback import fill_gradients

SUPPORTED["backward"] = fill_gradients  # it builds on `Value`, whose method therefore finds it here
