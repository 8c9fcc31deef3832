"""The CPU threads. They run native code, which does not hold the interpreter's lock."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

from .memory import Memory

GRAIN = 512 << 10
"""The least work that pays for waking a thread, in bytes of something as fast as AES."""


def thread_count() -> int:
    """The threads that the process may use, capped by LANECRYPT_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("LANECRYPT_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"LANECRYPT_THREADS must be a positive whole number, but it is {cap!r}")
    return min(allowed, int(cap or allowed))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="lanecrypt")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(task: Callable[[int], object], count: int) -> None:
    """Call task(0) to task(count - 1), on this thread and others."""
    turns = iter(range(count))

    def take_turns() -> None:
        for turn in turns:
            task(turn)

    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # No thread can start once the interpreter is shutting down.
            for _ in range(min(thread_count(), count) - 1):
                helpers.append(_pool().submit(take_turns))
        take_turns()
    finally:
        # Even after Ctrl-C, no helper may outlive the buffers that it writes to.
        for _ in turns:
            pass
        started = [helper for helper in helpers if not helper.cancel()]
        try:
            wait(started)
        except KeyboardInterrupt:
            wait(started)
            raise
    for helper in started:
        helper.result()


def in_parts(task: Callable[[int, int], object], size: int) -> None:
    """Call task(start, length) on parts that cover `size` bytes, one part for each thread."""
    if size < 4 * GRAIN:
        task(0, size)
        return
    length = max(2 * GRAIN, -(-size // (4096 * thread_count())) * 4096)
    in_parallel(lambda i: task(i * length, min(length, size - i * length)), -(-size // length))


def copy(target: Memory, source: Memory) -> None:
    in_parts(lambda at, size: ctypes.memmove(target.address + at, source.address + at, size), source.size)


def fill(target: Memory, byte: int = 0) -> None:
    if target.size < 4 * GRAIN:
        ctypes.memset(target.address, byte, target.size)
    else:
        in_parts(lambda at, size: ctypes.memset(target.address + at, byte, size), target.size)
