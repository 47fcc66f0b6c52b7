"""The engine. Read `op.py`, `graph.py` and `backward.py` first: they are all of backpropagation."""
