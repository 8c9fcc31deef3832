"""Moving a stream between two file objects, a piece at a time, through buffers that are reused and then wiped."""

from __future__ import annotations

import errno
import io
import os
import stat
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

from .._runtime import Memory, new_memory, threads


def check_ends(source: Any, sink: Any) -> None:
    for role, file, method, mode in ("source", source, "read", "rb"), ("sink", sink, "write", "wb"):
        if isinstance(file, io.TextIOBase) or not hasattr(file, method):
            raise TypeError(f'{role} must be a binary file such as open(path, "{mode}"), not {type(file).__name__}')
    one, other = _on_disk(source), _on_disk(sink)
    if source is sink or (one and other and os.path.samestat(one, other)):
        raise ValueError("the source and the sink are the same file")


def read_fully(source: Any, room: Memory) -> Memory:
    """The part of `room` that was filled. It is short only at the end of the stream."""
    view, size = room.array().data, 0
    while size < room.size:
        count = _read_some(source, view[size:])
        if count is None:
            raise BlockingIOError(errno.EAGAIN, "the source is non-blocking and has no data yet")
        if not count:
            break
        size += count
    return room[:size]


def _read_some(source: Any, view: memoryview) -> int | None:
    if getattr(type(source), "readinto", None) not in (None, io.RawIOBase.readinto):
        count: int | None = source.readinto(view)
        return count
    data = source.read(len(view))
    if data is None:
        return None
    view[: len(data)] = data
    return len(data)


def write_fully(sink: Any, data: Memory) -> None:
    """Only io's classes promise not to keep the buffer that they are given, so any other sink gets a copy."""
    view = data.array().data
    while view:
        count = sink.write(view if isinstance(sink, io.RawIOBase | io.BufferedIOBase) else bytes(view))
        if count == 0 or (count is None and isinstance(sink, io.RawIOBase)):
            raise BlockingIOError(errno.EAGAIN, "the sink is non-blocking or full, and took no data")
        view = view[len(view) if count is None else count :]


def pump(source: Any, sink: Any, step: int, room: int, convert: Callable[[Memory, Memory], Memory]) -> None:
    """Write `convert(piece, place)` for each piece of `step` bytes, and for the last, which is shorter or empty.

    `convert` returns part of `place`, which has `room` bytes.
    """
    pieces, places = ([new_memory(size), new_memory(size)] for size in (step, room))
    touched = [pieces[0]]
    try:
        piece = read_fully(source, pieces[0])
        if piece.size < step:  # A short stream needs no thread, and leaves little to wipe.
            touched = [piece, places[0][: piece.size + max(room - step, 0)]]
            write_fully(sink, convert(piece, touched[1]))
        else:
            touched = pieces + places
            _overlap(source, sink, pieces, places, convert)
    finally:
        for buffer in touched:
            threads.fill(buffer)


def _overlap(
    source: Any, sink: Any, pieces: list[Memory], places: list[Memory], convert: Callable[[Memory, Memory], Memory]
) -> None:
    """The first piece is already read. Files on disk are read ahead and written behind, on other threads.

    Anything else is used on this thread alone: it may not be safe on another, or block there, deaf to Ctrl-C.
    """
    read_ahead, write_behind = (threads.thread_count() > 1 and _on_disk(file) for file in (source, sink))
    arrived = [pieces[0]]
    unwritten: list[Callable[[], None]] = []

    def read(room: Memory) -> None:
        arrived.append(read_fully(source, room))

    for spare, place in cycle(zip(reversed(pieces), places, strict=True)):
        piece = arrived.pop()
        last = piece.size < spare.size
        reading = [partial(read, spare)] if read_ahead and not last else []
        write = partial(write_fully, sink, threads.beside(partial(convert, piece, place), unwritten + reading))
        if write_behind and not last:
            unwritten = [write]
        else:
            write()
        if last:
            return
        if not reading:
            read(spare)


def _on_disk(file: Any) -> os.stat_result | None:
    """The status of a regular file that is open with no wrapper but io's buffering."""
    raw = file.raw if isinstance(file, io.BufferedReader | io.BufferedWriter | io.BufferedRandom) else file
    if not isinstance(raw, io.FileIO):
        return None
    status = os.fstat(raw.fileno())
    return status if stat.S_ISREG(status.st_mode) else None
