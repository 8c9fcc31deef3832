"""Hashing many files at once, with the results in order."""

from __future__ import annotations

import errno
import mmap
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from .._algorithms import hash_named
from .._messages.files import read_fully
from .._messages.hashing import Hasher, digest
from .._runtime import CPU, new_memory
from .._runtime.placement import named_device
from .._runtime.threads import thread_count
from .inputs import Input, size_of

T = TypeVar("T")
Outcome = bytes | OSError

_PIECE = 1 << 20
_WORTH_A_THREAD = 128 << 10
_WORTH_MAPPING, _WINDOW = 4 << 20, 128 << 20
_MOST_THREADS, _MOST_WAITING = 32, 1024
_KEY_DERIVATION = b"c2sp.org/chunked-encryption@"
"""Cobblestone's chunk keys are the HMAC-SHA-512 of messages that start so."""


class Digester:
    """An algorithm, a key and a device, all checked before any file is opened."""

    def __init__(self, algorithm: str, key: bytes | None, device: str | None) -> None:
        self.engine, self._key, self._device = hash_named(algorithm), key, named_device(device) or CPU
        Hasher(algorithm, key=key, device=self._device)
        self._own = threading.local()

    def each(
        self, jobs: Iterable[tuple[str, T]], advance: Callable[[int], None]
    ) -> Generator[tuple[T, Outcome], None, None]:
        """For each file name and its label, the label and the file's digest or why it has none. Close it after use."""
        waiting: deque[tuple[T, Outcome | Future[Outcome]]] = deque()
        pool, closed = ThreadPoolExecutor(min(thread_count(), _MOST_THREADS)), threading.Event()

        def step(amount: int) -> None:
            if closed.is_set():
                raise CancelledError
            advance(amount)

        try:
            for name, label in jobs:
                size = size_of(name) or 0
                work = partial(self._outcome, name, size, step)
                waiting.append((label, pool.submit(work) if self._gains_from_thread(size) else work()))
                while waiting and (len(waiting) > _MOST_WAITING or _is_ready(waiting[0][1])):
                    yield _result(*waiting.popleft())
            while waiting:
                yield _result(*waiting.popleft())
        finally:
            closed.set()
            pool.shutdown(cancel_futures=True)

    def _gains_from_thread(self, size: int) -> bool:
        """A small file costs less than handing it over, and a large tree hash already uses every thread.

        Pipes count as empty, and so are read in turn by the thread that hears Ctrl-C.
        """
        return self._device is CPU and size >= _WORTH_A_THREAD and (self.engine.serial or size < _WORTH_MAPPING)

    def _outcome(self, name: str, size: int, advance: Callable[[int], None]) -> Outcome:
        try:
            with Input(name) as file:
                file.advance = advance
                return self._digest(file, size, advance)
        except OSError as error:
            return error

    def _digest(self, file: Input, size: int, advance: Callable[[int], None]) -> bytes:
        if not hasattr(self._own, "room"):
            self._own.room = new_memory(_PIECE)
        room, key, device = self._own.room, self._key, self._device
        piece = read_fully(file, room)
        if self.engine.name == "hmac-sha512" and piece[: len(_KEY_DERIVATION)].view() == _KEY_DERIVATION:
            raise OSError(errno.EPERM, "refused, since its HMAC could open a file that was encrypted with this key")
        if piece.size < _PIECE:
            return digest(piece.view(), self.engine.name, key=key, device=device)
        hasher = Hasher(self.engine.name, key=key, device=device)
        hasher.update(piece.view())
        if size >= _WORTH_MAPPING and not self.engine.serial:
            _update_mapped(hasher, file, advance)
        while piece.size == _PIECE:
            piece = read_fully(file, room)
            hasher.update(piece.view())
        return hasher.digest()


def _update_mapped(hasher: Hasher, file: Input, advance: Callable[[int], None]) -> None:
    """Hash as much more of the file as can be mapped, since one thread cannot read as fast as all of them hash."""
    while (size := min(os.fstat(file.fileno()).st_size - file.tell(), _WINDOW)) >= _PIECE:
        try:
            window = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=file.tell())
        except (OSError, ValueError):
            return
        hasher.update(window)
        file.seek(size, os.SEEK_CUR)
        advance(size)


def _is_ready(outcome: Outcome | Future[Outcome]) -> bool:
    return not isinstance(outcome, Future) or outcome.done()


def _result(label: T, outcome: Outcome | Future[Outcome]) -> tuple[T, Outcome]:
    return label, outcome.result() if isinstance(outcome, Future) else outcome
