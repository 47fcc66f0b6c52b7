"""Running the shares of a kernel at the same time.

Ctrl-C can end a call at any point, and must leave nothing locked. So threads meet only in `SimpleQueue`s, whose methods
cannot be interrupted halfway, and each call has queues of its own.
"""

import os
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from .calling import Native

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


def _take_shares(kernel: Native, arrays: tuple[Any, ...], waiting: SimpleQueue[int], done: SimpleQueue[int]) -> None:
    with suppress(Empty):
        while True:
            share = waiting.get_nowait()
            kernel(arrays, share)
            done.put(share)


def _serve(calls: SimpleQueue[Any]) -> None:
    while True:
        _take_shares(*calls.get())


@cache
def _calls_for_help(process: int) -> SimpleQueue[Any]:
    """One queue for each process: a fork does not inherit threads."""
    calls: SimpleQueue[Any] = SimpleQueue()
    for _ in range(count() - 1):
        Thread(target=_serve, args=(calls,), name="tinygrad_gd", daemon=True).start()
    return calls


def run_shares(kernel: Native, arrays: tuple[Any, ...], shares: int) -> None:
    """The caller takes shares too, and so never waits for a thread that is busy with another call."""
    calls, waiting, done = _calls_for_help(os.getpid()), SimpleQueue[int](), SimpleQueue[int]()
    for share in range(shares):
        waiting.put(share)
    for _ in range(shares - 1):
        calls.put((kernel, arrays, waiting, done))
    _take_shares(kernel, arrays, waiting, done)
    for _ in range(shares):
        done.get()
