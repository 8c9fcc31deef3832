"""Reading any part of a file, plain or in the Cobblestone format, straight to a device."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import BinaryIO

from .._errors import AuthenticationError, Error
from .._messages import cobblestone
from .._messages.cobblestone import CHUNK_SIZE, HEADER_SIZE, SEALED_CHUNK_SIZE
from .._messages.sealing import DAMAGED, Secret
from .._messages.spans import crossing, cut, piece_size
from .._runtime import CPU, Memory, Queue, new_bytes, threads

_seeking = threading.Lock()


def _read_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [buffer], offset)
    with _seeking, open(descriptor, "rb", buffering=0, closefd=False) as file:  # Windows reads only where it seeks.
        file.seek(offset)
        return file.readinto(buffer)


def _read_into(descriptor: int, offset: int, failure: type[Error], host: Memory) -> None:
    def read_part(at: int, size: int) -> None:
        while size:
            if not (count := _read_at(descriptor, host[at : at + size].view(), offset + at)):
                raise failure("the file was cut short while it was being read")
            at, size = at + count, size - count

    threads.in_parts(read_part, host.size)


def open_stored(path: str) -> BinaryIO:
    """Opening a FIFO would wait for a writer, only for `PlainFile` to refuse it. Regular files ignore the flag."""
    return open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0)))


class PlainFile:
    _failure: type[Error] = Error

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("tensors are read from a regular file, not from a pipe or a device")
        self.size = status.st_size

    def pieces(self, queue: Queue, span: range) -> Iterator[Memory]:
        """These bytes in local pieces, each replacing the last."""
        return map(partial(self._stage, queue), cut(span, piece_size(queue)))

    def read(self, span: range) -> bytes:
        with CPU.queue() as queue:
            return b"".join(map(queue.read, self.pieces(queue, span)))

    def _stage(self, queue: Queue, span: range) -> Memory:
        return queue.stage(len(span), partial(_read_into, self._descriptor, span.start, self._failure))


class SealedFile(PlainFile):
    """Its `size` and spans are those of the plaintext. Making one verifies the key, the context and that size."""

    _failure = AuthenticationError

    def __init__(self, file: BinaryIO, secret: Secret) -> None:
        super().__init__(file)
        self._secret, self._sealed_size, self.size = secret, self.size, cobblestone.opened_size(self.size)
        self._header, memory = new_bytes(HEADER_SIZE)
        _read_into(self._descriptor, 0, self._failure, memory)
        self.read(range(self.size, self.size + 1))  # The closing chunk, even if it is empty.

    def pieces(self, queue: Queue, span: range) -> Iterator[Memory]:
        """They are verified only after the last, so nothing that comes of them may be released before."""
        chunks = self._secret.open(queue, self._header)
        for piece, plain in self._plan(queue, [span]):
            chunks.run(plain, self._stage_chunks(queue, piece), piece.start // CHUNK_SIZE)
            yield plain[max(span.start - piece.start, 0) : span.stop - piece.start]
        if not chunks.intact():
            raise AuthenticationError(DAMAGED)

    def scatter(self, queue: Queue, spans: Sequence[range], targets: Sequence[Memory]) -> None:
        """Decrypt each of the rising spans to its target, on any device. A failure zeroes them all."""
        try:
            chunks = self._secret.open(queue, self._header)
            for piece, room in self._plan(queue, spans):
                parts = [(targets[i][in_target], in_piece) for i, in_target, in_piece in crossing(spans, piece)]
                first = parts[0][0]
                direct = first.size == room.size and queue.owns(first)
                chunks.run(first if direct else room, self._stage_chunks(queue, piece), piece.start // CHUNK_SIZE)
                for target, in_piece in () if direct else parts:
                    queue.copy(target, room[in_piece])
            if not chunks.intact():
                raise AuthenticationError(DAMAGED)
        except BaseException:
            for target in targets:
                queue.wipe(target)
            raise

    def _plan(self, queue: Queue, spans: Iterable[range]) -> list[tuple[range, Memory]]:
        """Pieces of whole chunks that cover the spans, each with room for its plaintext. They share that room."""
        pieces = [piece for run in _whole_chunks(spans) for piece in cut(run, piece_size(queue))]
        room, end = queue.scratch(max(map(len, pieces), default=0)), self.size
        return [(piece, room[: min(piece.stop, end) - piece.start]) for piece in pieces]

    def _stage_chunks(self, queue: Queue, piece: range) -> Memory:
        start, stop = (HEADER_SIZE + at // CHUNK_SIZE * SEALED_CHUNK_SIZE for at in (piece.start, piece.stop))
        return self._stage(queue, range(start, min(stop, self._sealed_size)))


def _whole_chunks(spans: Iterable[range]) -> list[range]:
    """Widen rising spans to the edges of chunks, and merge those that then touch."""
    runs: list[range] = []
    for span in filter(None, spans):
        start, stop = span.start - span.start % CHUNK_SIZE, span.stop + -span.stop % CHUNK_SIZE
        if runs and start <= runs[-1].stop:
            start = runs.pop().start
        runs.append(range(start, stop))
    return runs
