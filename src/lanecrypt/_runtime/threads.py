"""The CPU threads. They run native code, which does not hold the interpreter's lock."""

from __future__ import annotations

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import TypeVar

from .cpu_quota import usable_cores
from .memory import Memory

T = TypeVar("T")

GRAIN = 512 << 10
"""The least work that pays for waking a thread, in bytes of something as fast as AES."""


def thread_count() -> int:
    """The threads that the process may use, capped by LANECRYPT_THREADS."""
    allowed, cap = usable_cores(), os.environ.get("LANECRYPT_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"LANECRYPT_THREADS must be a positive whole number, but it is {cap!r}")
    return min(allowed, int(cap or allowed))


class _Job:
    """Turns that any thread may take. A helper holds a lock for as long as it might be in one."""

    def __init__(self, task: Callable[[int], object], count: int) -> None:
        self.task, self.turns = task, deque(range(count))  # Unlike an iterator, a deque is safe with no global lock.
        self.helpers: list[threading.RLock] = []
        self.errors: list[BaseException] = []

    def take_turns(self) -> None:
        while self.turns:
            try:
                turn = self.turns.popleft()
            except IndexError:
                return
            self.task(turn)

    def help(self) -> None:
        with (busy := threading.RLock()):
            self.helpers.append(busy)
            try:
                self.take_turns()
            except BaseException as error:
                self.errors.append(error)

    def close(self) -> None:
        """Wait for the helpers, whatever a signal handler raises meanwhile, and however often."""
        try:
            self.turns.clear()
            for busy in self.helpers:
                with busy:
                    pass
            self.task = int  # The job may wait in the queue a while yet, and must not hold the caller's buffers there.
        except BaseException:
            self.close()
            raise


class _Pool:
    """ThreadPoolExecutor's futures cost more than a megabyte of AES for each thread, and a signal ends its wait."""

    def __init__(self, name: str) -> None:
        self.name, self.size = name, 0
        self.jobs: SimpleQueue[_Job] = SimpleQueue()

    def run(self, job: _Job, helpers: int, first: Callable[[], T]) -> T:
        """This thread calls `first` and then joins in. No helper outlives the call, whose buffers it writes to."""
        try:
            self._offer(job, helpers)
            try:
                result = first()
            finally:
                job.take_turns()
        finally:
            try:
                job.close()
            except BaseException:  # It may have come just as `close` began.
                job.close()
                raise
        if job.errors:
            raise job.errors.pop(0)
        return result

    def _offer(self, job: _Job, helpers: int) -> None:
        with suppress(RuntimeError):  # No thread can start once the interpreter is shutting down.
            while self.size < helpers:
                threading.Thread(target=self._serve, name=self.name, daemon=True).start()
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
    """Call task(0) to task(count - 1), on this thread and others.

    A task should hold the owners of its memory, so that not even a helper that was left behind could do harm.
    """
    _pool("lanecrypt").run(_Job(task, count), min(thread_count(), count) - 1, int)


def beside(work: Callable[[], T], chores: Sequence[Callable[[], object]]) -> T:
    """Do the work on this thread, while threads that do no computing do chores such as reading and writing."""
    return _pool("lanecrypt-io").run(_Job(lambda i: chores[i](), len(chores)), len(chores), work)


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
