"""The CPU threads. They run native code, which does not hold the interpreter's lock."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import TypeVar

from .environment import setting, usable_cores
from .memory import Memory, set_bytes

T = TypeVar("T")

GRAIN = 512 << 10
"""The least work that pays for waking a thread, in bytes of something as fast as AES."""


class _Local(threading.local):
    share = 0


_local = _Local()


def thread_count() -> int:
    """The threads that the process may use, capped by LANECRYPT_THREADS."""
    if _local.share:
        return _local.share
    allowed, cap = usable_cores(), setting("LANECRYPT_THREADS").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"LANECRYPT_THREADS must be a positive whole number, but it is {cap!r}")
    return min(allowed, int(cap or allowed))


@contextmanager
def limited_to(share: int) -> Iterator[None]:
    """This thread's copies and launches use only so many threads, since others have work of their own."""
    before, _local.share = _local.share, share
    try:
        yield
    finally:
        _local.share = before


def reserve(count: int) -> None:
    """Have so many helpers, for tasks that will themselves ask for help."""
    _pool().grow(count)


def taken_from(turns: deque[int]) -> Iterator[int]:
    """Those that no other thread takes first. Unlike an iterator, a deque is safe with no global lock."""
    while turns:
        try:
            turn = turns.popleft()
        except IndexError:
            return
        yield turn


class _Job:
    """Turns that any thread may take. A helper holds a lock for as long as it might be in one."""

    def __init__(self, task: Callable[[int], object], count: int) -> None:
        self.task, self.turns = task, deque(range(count))
        self.helpers: set[threading.RLock] = set()
        self.errors: list[BaseException] = []

    def take_turns(self) -> None:
        for turn in taken_from(self.turns):
            self.task(turn)

    def help(self) -> None:
        with (busy := threading.RLock()):
            self.helpers.add(busy)
            try:
                self.take_turns()
            except BaseException as error:
                self.errors.append(error)
            self.helpers.remove(busy)

    def close(self) -> None:
        """Wait for the helpers, whatever a signal handler raises meanwhile, and however often."""
        try:
            self.turns.clear()
            for busy in self.helpers.copy():
                with busy:
                    pass
            self.task = int  # The job may wait in the queue a while yet, and must not hold the caller's buffers there.
        except BaseException:
            self.close()
            raise


class _Pool:
    """ThreadPoolExecutor's futures cost more than a megabyte of AES for each thread, and a signal ends its wait."""

    def __init__(self) -> None:
        self.size = 0
        self.jobs: SimpleQueue[_Job] = SimpleQueue()

    def run(self, job: _Job, helpers: int, lead: Callable[[], None]) -> None:
        """This thread calls `lead`. No helper outlives the call, whose buffers it writes to."""
        try:
            self.offer(job, helpers)
            lead()
        finally:
            try:
                job.close()
            except BaseException:  # It may have come just as `close` began.
                job.close()
                raise
        if job.errors:
            raise job.errors.pop(0)

    def offer(self, job: _Job, helpers: int) -> None:
        self.grow(helpers)
        for _ in range(min(helpers, self.size)):
            self.jobs.put(job)

    def grow(self, helpers: int) -> None:
        with suppress(RuntimeError):  # No thread can start once the interpreter is shutting down.
            while self.size < helpers:
                threading.Thread(target=self._serve, name="lanecrypt", daemon=True).start()
                self.size += 1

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
    job = _Job(task, count)
    _pool().run(job, min(thread_count(), count) - 1, job.take_turns)


def in_order(make: Callable[[int], T], take: Callable[[T], bool], ahead: int) -> None:
    """Call take(make(0)), take(make(1)) and so on, until `take` returns false. Only `make` may run on other threads.

    make(i + ahead) begins only once result i is taken. An error of `make` is raised when its turn comes.
    """
    outcomes: list[SimpleQueue[T | BaseException]] = [SimpleQueue() for _ in range(ahead)]
    job, helpers = _Job(partial(_make_into, outcomes, make), ahead), min(thread_count(), ahead)
    _pool().run(job, helpers * (helpers > 1), partial(_take_in_order, job, outcomes, take, helpers > 1))


def _make_into(outcomes: list[SimpleQueue[T | BaseException]], make: Callable[[int], T], turn: int) -> None:
    outcome = outcomes[turn % len(outcomes)]
    try:
        outcome.put(make(turn))
    except BaseException as error:
        outcome.put(error)


def _take_in_order(
    job: _Job, outcomes: list[SimpleQueue[T | BaseException]], take: Callable[[T], bool], helped: bool
) -> None:
    for turn in itertools.count():
        try:
            job.turns.remove(turn)
        except ValueError:  # A helper has it.
            pass
        else:
            job.task(turn)
        if isinstance(outcome := outcomes[turn % len(outcomes)].get(), BaseException):
            raise outcome
        if not take(outcome):
            return
        job.turns.append(turn + len(outcomes))
        _pool().offer(job, helped)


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
    if target.size < GRAIN:
        set_bytes(target.address, byte, target.size)
    else:
        in_parts(lambda at, size: ctypes.memset(target.address + at, byte, size), target.size)
