"""The CPU threads. They run native code, which does not hold the interpreter's lock."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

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


class _Job:
    """Turns that any thread may take. A helper holds a lock for as long as it might be in one."""

    def __init__(self, task: Callable[[int], object], count: int) -> None:
        self.task, self.turns = task, iter(range(count))
        self.helpers: list[threading.Lock] = []
        self.errors: list[BaseException] = []

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self.helpers.append(busy)
            try:
                for turn in self.turns:
                    self.task(turn)
            except BaseException as error:
                self.errors.append(error)

    def close(self) -> None:
        for _ in self.turns:
            pass
        for busy in self.helpers:
            with busy:
                pass
        self.task = int  # The job may wait in the queue a while yet, and must not hold the caller's buffers there.


class _Pool:
    """ThreadPoolExecutor's futures cost more than a megabyte of AES for each thread, and nothing here needs them."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.size = 0

    def offer(self, job: _Job, helpers: int) -> None:
        with suppress(RuntimeError):  # No thread can start once the interpreter is shutting down.
            while self.size < helpers:
                threading.Thread(target=self._serve, name="lanecrypt", daemon=True).start()
                self.size += 1
        for _ in range(min(helpers, self.size)):
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get().help()


_pool = cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(task: Callable[[int], object], count: int) -> None:
    """Call task(0) to task(count - 1), on this thread and others."""
    job = _Job(task, count)
    try:
        _pool().offer(job, min(thread_count(), count) - 1)
        for turn in job.turns:
            task(turn)
    finally:  # Even after Ctrl-C, no helper may outlive the buffers that it writes to.
        try:
            job.close()
        except KeyboardInterrupt:
            job.close()
            raise
    if job.errors:
        raise job.errors[0]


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
