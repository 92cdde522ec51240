"""Bulk work in chunks, on every core, with a progress bar where someone is watching."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from indirect_rec.forks import importing

T = TypeVar("T")

MAX_THREADS = 8
QUIET_SECONDS = 2
_THREAD_NAME = "indirect-rec"


def in_chunks(
    job: Callable[[slice], T], total: int, size: int, label: str, *, threads: bool = True
) -> list[T]:
    """Run `job` on consecutive slices of `range(total)`, and return its results in order.

    The threads live only for the call, so a fork never inherits a pool.
    """
    if total <= size:
        return [job(slice(0, total))]
    chunks = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    if threading.current_thread().name.startswith(_THREAD_NAME):
        return [job(chunk) for chunk in chunks]
    if not threads:
        return list(with_progress(map(job, chunks), len(chunks), label))
    pool = ThreadPoolExecutor(cores(), _THREAD_NAME)
    try:
        return list(with_progress(pool.map(job, chunks), len(chunks), label))
    finally:
        pool.shutdown(cancel_futures=True)


def with_progress(steps: Iterable[T], total: int, label: str) -> Iterable[T]:
    """Show a bar for long work in a terminal or a notebook, and nothing elsewhere."""
    if not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        return steps
    with importing:
        from tqdm.auto import tqdm

    return tqdm(steps, label, total, leave=False, delay=QUIET_SECONDS)


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_THREADS)
