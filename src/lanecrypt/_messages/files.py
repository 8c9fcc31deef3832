"""Files and file objects as sources and sinks of the pipeline."""

from __future__ import annotations

import errno
import io
import os
import sys
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from .._errors import Error
from .._files.locations import on_disk, reading, writing
from .._files.remote import RemoteFile
from .._runtime import Memory, Queue, View, new_bytes, threads
from .pipeline import Reader

_seeking = threading.Lock()
_OVER_A_NETWORK = 4


class Extent(NamedTuple):
    """A part of a file that can be read anywhere."""

    read_at: Callable[[memoryview, int], int]
    start: int
    stop: int
    readers: int = 0
    """As for Memory."""


def _shared_extent(file: Any) -> Extent | None:
    """From where it stands to its end, if other threads may read it.

    Only a file on disk or behind a URL is read there. Anything else may be unsafe, or block, deaf to Ctrl-C.
    """
    if isinstance(file, RemoteFile):
        return Extent(file.read_at, 0, file.size, _OVER_A_NETWORK)
    if not (on_disk(file) and _reads_plainly(file)):
        return None
    file.flush()  # What was written through it may still be in its buffer.
    read = getattr(file, "read_at", None) or partial(_read_open_file, file)
    return Extent(read, file.tell(), os.fstat(file.fileno()).st_size)


def can_seek(file: Any) -> bool:
    if isinstance(file, io.FileIO):  # A device may claim to.
        return on_disk(file) is not None
    return isinstance(file, RemoteFile) or (file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek"))


def extent_of(file: Any) -> Extent:
    """Reading may move a file, so whoever opens one twice passes its extent the second time."""
    if extent := file if isinstance(file, Extent) else _shared_extent(file):
        return extent
    if not can_seek(file):
        raise ValueError("this needs a regular file, or one that can seek, and not a pipe or a device")
    start = file.tell()
    file.seek(0, os.SEEK_END)
    stop = file.tell()
    file.seek(start)
    return Extent(partial(_seek_and_read, file, threading.Lock()), start, stop, 1)


def _seek_and_read(file: Any, turn: threading.Lock, buffer: memoryview, offset: int) -> int:
    with turn:
        file.seek(offset)
        return _read_some(file, buffer)


def _read_open_file(file: Any, buffer: memoryview, offset: int) -> int:
    """Its owner may have closed it, and then its descriptor may be another file's."""
    return read_at(file.fileno(), buffer, offset)


class FileReader(Reader):
    """From where a file stands to its end. Offsets count from there, or from past what was skipped."""

    @abstractmethod
    def peek(self, at: int, size: int) -> bytes:
        """Those bytes, or as many as there are. Earlier ones may be gone afterwards."""

    @abstractmethod
    def skip(self, size: int) -> None: ...


def reader_of(file: Any) -> FileReader:
    extent = _shared_extent(file)
    return _Anywhere(extent) if extent and (extent.stop or extent.readers) else InOrder(file)


@contextmanager
def between(source: Any, sink: Any) -> Iterator[tuple[FileReader, Any]]:
    """A reader of one `file` argument, and the other, open for writing. Success leaves the source at its end."""
    with reading(source, "source") as given, writing(sink, "sink", given) as made:
        yield (reader := reader_of(given)), made
        if isinstance(reader, _Anywhere) and not reader.readers:
            given.seek(reader.end)


class InOrder(FileReader):
    def __init__(self, file: Any) -> None:
        self.file, self.ended, self.held, self.position = file, False, b"", 0  # The position is that of what is held.

    def _more(self, room: Memory) -> int:
        """A terminal would wait again after its end."""
        size = 0 if self.ended else read_fully(self.file, room).size
        self.ended |= size < room.size
        return size

    def peek(self, at: int, size: int) -> bytes:
        self.position, self.held = at, self.held[at - self.position :]
        more, room = new_bytes(max(size - len(self.held), 0))
        self.held += more[: self._more(room)]
        return self.held[:size]

    def skip(self, size: int) -> None:
        self.position -= size

    def read(self, at: int, room: Memory) -> int:
        held = self.held[at - self.position :]
        again = min(len(held), room.size)
        room[:again].view()[:] = held[:again]
        size = again + self._more(room[again:])
        last = max(size - 1, 0)
        self.position, self.held = at + last, bytes(room[last:size].view()) + held[again:]
        return size


class _Anywhere(FileReader):
    def __init__(self, extent: Extent) -> None:
        self.read_at, self.start, stop, self.readers = extent
        self.end, self.expected = sys.maxsize, max(stop - self.start, 1)

    def peek(self, at: int, size: int) -> bytes:
        data, room = new_bytes(size)
        return data[: self.read(at, room)]

    def skip(self, size: int) -> None:
        self.start += size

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
    """If the file has fewer by the time they are read, that raises `failure`."""

    def __init__(self, extent: Extent, failure: type[Error] = Error) -> None:
        self.read_at, start, stop, self.readers = extent
        self.failure = failure
        super().__init__(start, max(stop - start, 0))

    def copy_to(self, queue: Queue, target: Memory) -> None:
        with queue.at(target) as home:
            home.upload(target, self._read)

    def _read(self, host: Memory) -> int:
        if self.readers:
            self._read_part(host, 0, host.size)
        else:
            threads.in_parts(partial(self._read_part, host), host.size)
        return host.size

    def _read_part(self, host: Memory, at: int, size: int) -> None:
        if _fill(host.view()[at : at + size], self.read_at, self.address + at) < size:
            raise self.failure("the file was cut short while it was being read")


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
