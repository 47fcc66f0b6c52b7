"""Running each contender in a process of its own, and timing it."""

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np


def _keep_freed_memory() -> None:
    """Our engine does this for the whole process (see `engine/memory.py`), so every contender gets it."""
    np.empty(2**25 - 2**16, np.uint8)


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Run a module-level function in a fresh process, and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _keep_freed_memory) as pool:
        return pool.submit(function, *args).result()


def seconds_per_call(call: Callable[[], Any], round_seconds: float = 0.02) -> float:
    """The median of rounds of calls, after a warm-up. A round must be long enough to hold its garbage collection."""
    for _ in range(3):
        began = time.perf_counter()
        call()
    calls = max(1, int(round_seconds / (time.perf_counter() - began)))
    rounds: list[float] = []
    while sum(rounds) < 0.7 or len(rounds) < 7:
        began = time.perf_counter()
        for _ in range(calls):
            call()
        rounds.append(time.perf_counter() - began)
    return statistics.median(rounds) / calls


def duration(seconds: float) -> str:
    unit, scale = next((unit for unit in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * unit[1] >= 1), ("ns", 1e9))
    return f"{seconds * scale:.{max(0, 2 - math.floor(math.log10(seconds * scale)))}f} {unit}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
