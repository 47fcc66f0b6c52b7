"""Running the shares of a kernel at the same time.

Ctrl-C can end a call at any point, and must leave nothing locked. So threads meet only in `SimpleQueue`s, whose methods
cannot be interrupted halfway, and each call has a queue of its own for their answers.
"""

import os
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any

from .machine import Native

MOST_THREADS = 8
"""Fused loops are bound by memory, which more threads than this do not read any faster."""


@cache
def count() -> int:
    """As many as `OMP_NUM_THREADS` says, which NumPy's BLAS heeds too, or else as there are cores for this process."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


def _serve(jobs: SimpleQueue[Any]) -> None:
    while True:
        kernel, arrays, share, answers = jobs.get()
        kernel(arrays, share)
        del kernel, arrays  # which would be kept alive until the next job
        answers.put(share)


@cache
def _jobs(process: int) -> SimpleQueue[Any]:
    """One queue for each process: a fork does not inherit threads."""
    jobs: SimpleQueue[Any] = SimpleQueue()
    for _ in range(count() - 1):
        Thread(target=_serve, args=(jobs,), name="tinygrad_gd", daemon=True).start()
    return jobs


def run_shares(kernel: Native, arrays: tuple[Any, ...], shares: int) -> None:
    jobs, answers = _jobs(os.getpid()), SimpleQueue[int]()
    for share in range(1, shares):
        jobs.put((kernel, arrays, share, answers))
    kernel(arrays, 0)
    for _ in range(1, shares):
        answers.get()
