"""Print the tables of docs/figures.md: all of them, or those of the modules that are named."""

import sys
from importlib import import_module

if __name__ == "__main__":
    for name in sys.argv[1:] or ("engine", "compiler", "minimize", "sweep", "fit", "verdicts", "scale", "growth"):
        import_module(f"benchmarks.{name}").main()
