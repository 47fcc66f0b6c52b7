"""Print the tables of docs/figures.md: all of them, or those of the modules that are named."""

import sys
from importlib import import_module

MODULES = "answers compiler engine breadth sweep minimize fit verdicts mistakes scale growth"

if __name__ == "__main__":
    for name in sys.argv[1:] or MODULES.split():
        import_module(f"benchmarks.{name}").main()
