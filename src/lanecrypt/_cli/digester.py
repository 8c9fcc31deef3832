"""Hashing many files at once, with the results in order."""

from __future__ import annotations

import errno
import mmap
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from .._algorithms import hash_named
from .._first_use import library
from .._messages.files import read_fully
from .._messages.hashing import Hasher, digest
from .._runtime import CPU, new_memory
from .._runtime.placement import named_device
from .._runtime.threads import thread_count
from .inputs import Input, size_of

T = TypeVar("T")
Source = str | os.DirEntry[str] | Exception
"""Any name, or a file that is known to be regular, or an error that is to come out in its turn."""
Outcome = bytes | Exception

_PIECE = 1 << 20
_WORTH_A_THREAD = 128 << 10
_SMALL_READ = 64 << 10
"""For much more, malloc would map and unmap memory at each read."""
_FIRST_READ = 8 << 10
"""To read a file of less is quicker than to ask its size."""
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_WORTH_LANES, _LONGEST_RUN, _RUN_SECONDS = 16, 256, 0.05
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
        self._refused = (_KEY_DERIVATION,) if self.engine.name == "hmac-sha512" else ()

    def each(
        self, jobs: Iterable[tuple[T, Source]], advance: Callable[[int], None]
    ) -> Generator[Iterable[tuple[T, Outcome]], None, None]:
        """Each label with its file's digest or why it has none, in runs. Close it after use.

        The next run may be long in coming, so each should be shown at once.
        """
        waiting: deque[tuple[list[T], Sequence[Outcome] | Future[list[Outcome]]]] = deque()
        pool, closed = ThreadPoolExecutor(min(thread_count(), _MOST_THREADS)), threading.Event()

        def step(amount: int) -> None:
            if closed.is_set():
                raise CancelledError
            advance(amount)

        try:
            held = 0
            for labels, run in self._runs(jobs):
                if isinstance(run, list):
                    advance(sum(map(len, run)))
                    waiting.append((labels, self._digests(run)))
                elif isinstance(run, Exception):
                    waiting.append((labels, [run]))
                else:
                    size = size_of(name := os.fspath(run)) or 0
                    work = partial(self._alone, name, size, step)
                    waiting.append((labels, pool.submit(work) if self._gains_from_thread(size) else work()))
                held += len(labels)
                while waiting and (held > _MOST_WAITING or _is_ready(waiting[0][1])):
                    held -= len(waiting[0][0])
                    yield _result(*waiting.popleft())
            while waiting:
                yield _result(*waiting.popleft())
        finally:
            closed.set()
            pool.shutdown(cancel_futures=True)

    def _runs(self, jobs: Iterable[tuple[T, Source]]) -> Iterator[tuple[list[T], list[bytes] | Source]]:
        """Labels, with the contents of small files that come in a row, or with one source of another kind."""
        labels: list[T] = []
        contents: list[bytes] = []
        due = time.monotonic() + _RUN_SECONDS
        for label, source in jobs:
            data = _read_small(source)
            if small := data is not None and not data.startswith(self._refused):
                labels.append(label)
                contents.append(data)
            if labels and (not small or len(labels) == _LONGEST_RUN or time.monotonic() >= due):
                yield labels, contents
                labels, contents, due = [], [], time.monotonic() + _RUN_SECONDS
            if not small:
                yield [label], source
        if labels:
            yield labels, contents

    def _digests(self, messages: list[bytes]) -> list[bytes]:
        """A call of `digest` costs more than hashing a small file, and rows need a kernel that may not be built yet."""
        engine, key, device = self.engine, self._key, self._device
        if shortcut := engine.shortcut(device, key):
            return [*map(shortcut, messages)]
        if len(messages) < _WORTH_LANES:
            return [digest(each, engine.name, key=key, device=device) for each in messages]
        return [*library("lanecrypt._rows.digests").digest_rows(messages, engine.name, key=key, device=device)]

    def _gains_from_thread(self, size: int) -> bool:
        """A small file costs less than handing it over, and a large tree hash already uses every thread.

        Pipes count as empty, and so are read in turn by the thread that hears Ctrl-C.
        """
        return self._device is CPU and size >= _WORTH_A_THREAD and (self.engine.serial or size < _WORTH_MAPPING)

    def _alone(self, name: str, size: int, advance: Callable[[int], None]) -> list[Outcome]:
        try:
            with Input(name) as file:
                file.advance = advance
                return [self._digest(file, size, advance)]
        except OSError as error:
            return [error]

    def _digest(self, file: Input, size: int, advance: Callable[[int], None]) -> bytes:
        if not hasattr(self._own, "room"):
            self._own.room = new_memory(_PIECE)
        room, key, device = self._own.room, self._key, self._device
        piece = read_fully(file, room)
        if bytes(piece[: len(_KEY_DERIVATION)].view()) in self._refused:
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


def _read_small(source: Source) -> bytes | None:
    """None unless it is a small regular file that can be read. Merely opening a pipe would disturb its writer."""
    if isinstance(source, Exception) or source == "-":
        return None
    try:
        if isinstance(source, str):
            status = os.stat(source)
            if not stat.S_ISREG(status.st_mode) or status.st_size >= _WORTH_A_THREAD:
                return None
        descriptor, data = os.open(source, _READ_ONLY), b""
        try:
            # In /proc, a short read is not the end, and the size is no guide.
            while more := os.read(descriptor, _SMALL_READ if data else _FIRST_READ):
                data += more
                if (os.fstat(descriptor).st_size if len(data) == _FIRST_READ else len(data)) >= _WORTH_A_THREAD:
                    return None
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return data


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


def _is_ready(outcomes: object) -> bool:
    return not isinstance(outcomes, Future) or outcomes.done()


def _result(labels: list[T], outcomes: Sequence[Outcome] | Future[list[Outcome]]) -> Iterable[tuple[T, Outcome]]:
    return zip(labels, outcomes.result() if isinstance(outcomes, Future) else outcomes, strict=True)
