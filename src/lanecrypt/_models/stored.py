"""Reading any part of a safetensors file, plain or in the Cobblestone format, straight to a device."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import BinaryIO

from .._errors import AuthenticationError
from .._layouts.joined import Joined
from .._messages.cobblestone import FRAMING, HEADER_SIZE, Cobblestone
from .._messages.files import FileBytes
from .._messages.pipeline import Consumer, pipe
from .._runtime import CPU, Memory, Queue, new_bytes


def open_stored(path: str) -> BinaryIO:
    """Opening a FIFO would wait for a writer, only for `FileBytes` to refuse it. Regular files ignore the flag."""
    return open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0)))


class PlainFile:
    def __init__(self, file: BinaryIO) -> None:
        self._bytes = FileBytes(file)
        self.size = self._bytes.size

    def read(self, span: range) -> bytes:
        return CPU.queue().read(self._bytes[span.start : span.stop])

    def pipe(self, queue: Queue, sink: Consumer) -> None:
        pipe(queue, self._bytes, None, sink)


class SealedFile:
    """Its `size` and spans are those of the plaintext. Making one verifies the key, the context and that size."""

    def __init__(self, file: BinaryIO, cobblestone: Cobblestone) -> None:
        whole = FileBytes(file, AuthenticationError)
        self._cobblestone, self._chunks, self.size = cobblestone, whole[HEADER_SIZE:], FRAMING.opened_size(whole.size)
        self._header = CPU.queue().read(whole[:HEADER_SIZE])
        self.read(range(self.size, self.size + 1))  # The closing chunk, even if it is empty.

    def read(self, span: range) -> bytes:
        data, memory = new_bytes(len(range(span.start, min(span.stop, self.size))))
        with CPU.queue() as queue:
            self.scatter(queue, [span], [memory], short=True)
        return data

    def pipe(self, queue: Queue, sink: Consumer) -> None:
        pipe(queue, self._chunks, self._cobblestone.opener(queue, self._header), sink)

    def scatter(self, queue: Queue, spans: list[range], targets: list[Memory], short: bool = False) -> None:
        """Decrypt each of the rising spans to its target, on any device. A failure zeroes them all."""
        sink = Joined(targets, spans, self.size)
        try:
            pipe(queue, self._chunks, self._cobblestone.opener(queue, self._header, short), sink, _sealed_spans(spans))
        except BaseException:
            queue.wipe(sink)
            raise


def _sealed_spans(spans: Iterable[range]) -> list[range]:
    """Where the chunks that hold these rising spans lie. Those that touch are merged."""
    runs: list[range] = []
    chunk, sealed = FRAMING.chunk_size, FRAMING.chunk_size + FRAMING.tag_size
    for span in filter(None, spans):
        start, stop = span.start // chunk * sealed, -(-span.stop // chunk) * sealed
        if runs and start <= runs[-1].stop:
            start = runs.pop().start
        runs.append(range(start, stop))
    return runs
