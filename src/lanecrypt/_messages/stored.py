"""Reading any part of a file, plain or encrypted, straight to a device."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._errors import AuthenticationError
from .._layouts.joined import Joined
from .._runtime import CPU, Memory, Queue, new_bytes
from .chunked import Format, Framing, Payload
from .files import FileBytes, extent_of
from .formats import header_and_whole
from .pipeline import Consumer, pipe


class PlainFile:
    unit = 1

    def __init__(self, file: Any) -> None:
        self.bytes = FileBytes(extent_of(file))
        self.size = self.bytes.size

    def read(self, span: range) -> bytes:
        return CPU.queue().read(self.bytes[span.start : span.stop])

    def pipe(self, queue: Queue, sink: Consumer, spans: list[range] | None = None) -> None:
        pipe(queue, self.bytes, None, sink, spans)

    def scatter(self, queue: Queue, spans: list[range], targets: list[Memory], needed: list[range]) -> None:
        pipe(queue, self.bytes, None, Joined(targets, spans, self.size), needed)


def header_and_chunks(file: Any, format_: Format) -> tuple[bytes, Memory]:
    header, whole = header_and_whole(CPU.queue(), format_, FileBytes(extent_of(file), AuthenticationError))
    format_.framing_after(header).opened_size(whole.size)
    return header, whole[len(header) :]


class SealedFile:
    """Its `size` and spans are those of the plaintext. Making one verifies that size."""

    def __init__(self, payload: Payload, chunks: Memory) -> None:
        self.payload, self.chunks, framing = payload, chunks, payload.framing
        self.size, self.unit = framing.opened_size(framing.header_size + chunks.size), framing.chunk_size
        closing = (framing.chunk_count(self.size) - 1) * framing.chunk_size
        self.read(range(closing, closing + 1))  # Even if it is empty.

    @classmethod
    def open(cls, file: Any, format_: Format) -> SealedFile:
        header, chunks = header_and_chunks(file, format_)
        return cls(format_.open(header), chunks)

    def close(self) -> None:
        """Let go of the keys, whatever still refers to this. The file is its owner's to close."""
        vars(self).pop("payload", None)

    def read(self, span: range) -> bytes:
        data, memory = new_bytes(len(range(span.start, min(span.stop, self.size))))
        with CPU.queue() as queue:
            self.scatter(queue, [span], [memory], short=True)
        return data

    def pipe(self, queue: Queue, sink: Consumer, spans: list[range] | None = None) -> None:
        """All of the plaintext, or each `unit` that holds a part of these rising spans."""
        pipe(queue, self.chunks, self.payload.opener(queue), sink, spans and _sealed_spans(self.payload.framing, spans))

    def scatter(
        self, queue: Queue, spans: list[range], targets: list[Memory], needed: list[range] | None = None,
        short: bool = False,
    ) -> None:  # fmt: skip
        """Decrypt each of the rising spans to its target, on any device. A failure zeroes them all.

        Where a target keeps only some of its span's bytes, `needed` says which of the file's are worth reading.
        """
        sink, sealed = Joined(targets, spans, self.size), _sealed_spans(self.payload.framing, needed or spans)
        try:
            pipe(queue, self.chunks, self.payload.opener(queue, short=short), sink, sealed)
        except BaseException:
            queue.wipe(sink)
            raise


def _sealed_spans(framing: Framing, spans: Iterable[range]) -> list[range]:
    """Where the chunks that hold these rising spans lie. Those that touch are merged."""
    runs: list[range] = []
    for span in filter(None, spans):
        start, stop = span.start // framing.chunk_size * framing.stride, -(-span.stop // framing.chunk_size)
        if runs and start <= runs[-1].stop:
            start = runs.pop().start
        runs.append(range(start, stop * framing.stride))
    return runs
