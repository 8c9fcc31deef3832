"""Files and file objects as sources and sinks of the pipeline."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from .._errors import Error
from .._runtime import Memory, Queue, View, threads
from .pipeline import Consumer, Reader, Transform, pipe

_seeking = threading.Lock()


def pipe_files(queue: Queue, source: Any, transform: Transform, sink: Any) -> None:
    """From where one file object stands to its end, into another.

    Only a file on disk is read on other threads. Anything else may be unsafe there, or block, deaf to Ctrl-C.
    """
    status, writer = _on_disk(source), Consumer(partial(write_fully, sink), on_host=True)
    if not (status and status.st_size and _reads_plainly(source)):
        return pipe(queue, _InOrder(source), transform, writer)
    reader = _Anywhere(source, status.st_size)
    pipe(queue, reader, transform, writer)
    source.seek(reader.end)


class _InOrder(Reader):
    def __init__(self, file: Any) -> None:
        self.file, self.position, self.latest = file, 0, b""

    def read(self, at: int, room: Memory) -> int:
        again = self.position - at
        room[:again].view()[:] = self.latest[:again]
        size = again + read_fully(self.file, room[again:]).size
        self.position, self.latest = at + size, bytes(room[max(size - 1, 0) : size].view())
        return size


class _Anywhere(Reader):
    def __init__(self, file: Any, size: int) -> None:
        file.flush()  # What was written through it may still be in its buffer.
        self.read_at = getattr(file, "read_at", None) or partial(read_at, file.fileno())
        self.start, self.end = file.tell(), sys.maxsize
        self.expected = max(size - self.start, 1)

    def read(self, at: int, room: Memory) -> int:
        if (size := _fill(room.view(), self.read_at, self.start + at)) < room.size:
            with _seeking:
                self.end = min(self.end, self.start + at + size)
        return size


def _reads_plainly(file: Any) -> bool:
    """Whether its descriptor gives what its own methods would, or it has `read_at` for the purpose."""
    kinds = type(file), type(getattr(file, "raw", file))
    return hasattr(file, "read_at") or {*kinds} <= {io.FileIO, io.BufferedReader, io.BufferedRandom}


def read_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [buffer], offset)
    with _seeking, open(descriptor, "rb", buffering=0, closefd=False) as file:  # Windows reads only where it seeks.
        file.seek(offset)
        return file.readinto(buffer)


def _fill(room: memoryview, read: Callable[[memoryview, int], int], offset: int = 0) -> int:
    size = 0
    while size < len(room) and (count := read(room[size:], offset + size)):
        size += count
    return size


class FileBytes(View):
    """The bytes of a regular file. If it has fewer by the time they are read, that raises `failure`."""

    def __init__(self, file: Any, failure: type[Error] = Error) -> None:
        self.read_at, self.failure, status = partial(read_at, file.fileno()), failure, os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("tensors are read from a regular file, not from a pipe or a device")
        super().__init__(0, status.st_size, file)

    def copy_to(self, queue: Queue, target: Memory) -> None:
        with queue.at(target) as home:
            home.upload(target, self._read)

    def _read(self, host: Memory) -> int:
        threads.in_parts(partial(self._read_part, host), host.size)
        return host.size

    def _read_part(self, host: Memory, at: int, size: int) -> None:
        if _fill(host.view()[at : at + size], self.read_at, self.address + at) < size:
            raise self.failure("the file was cut short while it was being read")


def check_ends(source: Any, sink: Any) -> None:
    for role, file, method, mode in ("source", source, "read", "rb"), ("sink", sink, "write", "wb"):
        if isinstance(file, io.TextIOBase) or not hasattr(file, method):
            raise TypeError(f'{role} must be a binary file such as open(path, "{mode}"), not {type(file).__name__}')
    one, other = _on_disk(source), _on_disk(sink)
    if source is sink or (one and other and os.path.samestat(one, other)):
        raise ValueError("the source and the sink are the same file")


def read_fully(source: Any, room: Memory) -> Memory:
    """The part of `room` that was filled. It is short only at the end of the stream."""
    return room[: _fill(room.array().data, lambda view, _: _read_some(source, view))]


def _read_some(source: Any, view: memoryview) -> int:
    if getattr(type(source), "readinto", None) not in (None, io.RawIOBase.readinto):
        count: int | None = source.readinto(view)
    elif (data := source.read(len(view))) is None:
        count = None
    else:
        view[: (count := len(data))] = data
    if count is None:
        raise BlockingIOError(errno.EAGAIN, "the source is non-blocking and has no data yet")
    return count


def write_fully(sink: Any, data: Memory) -> None:
    """Only io's classes promise not to keep the buffer that they are given, so any other sink gets a copy."""
    view = data.array().data
    while view:
        count = sink.write(view if isinstance(sink, io.RawIOBase | io.BufferedIOBase) else bytes(view))
        if count == 0 or (count is None and isinstance(sink, io.RawIOBase)):
            raise BlockingIOError(errno.EAGAIN, "the sink is non-blocking or full, and took no data")
        view = view[len(view) if count is None else count :]


def _on_disk(file: Any) -> os.stat_result | None:
    """The status of a regular file that is open with no wrapper but io's buffering."""
    raw = file.raw if isinstance(file, io.BufferedReader | io.BufferedWriter | io.BufferedRandom) else file
    if not isinstance(raw, io.FileIO):
        return None
    status = os.fstat(raw.fileno())
    return status if stat.S_ISREG(status.st_mode) else None
