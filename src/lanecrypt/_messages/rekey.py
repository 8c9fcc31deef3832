"""Replacing an encrypted file with the same plaintext under other keys."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from math import lcm

from .._files.locations import reading, writing
from .._runtime import NOTHING, Memory, Queue
from .._runtime.placement import place
from .age import Age
from .chunked import Format, Opener, Sealer
from .formats import file_outlet, reporting
from .pipeline import Transform, pipe
from .stored import PlainFile, SealedFile, header_and_chunks


def replace(
    path: object, reader: Format, writer: Format, armor: bool | None, reencrypt: bool, device: object,
    advance: Callable[[int], object],
) -> None:  # fmt: skip
    """Every chunk is verified. It reports the bytes that it writes."""
    with ExitStack() as output, reading(path, pipes=False) as file, place(device, NOTHING).queue() as queue:
        if armor is None:
            armor = isinstance(writer, Age) and reader.is_armored(PlainFile(file).read(range(reader.lead)))
        header, chunks = header_and_chunks(file, reader)
        if isinstance(reader, Age) and isinstance(writer, Age) and not reencrypt:
            payload, header = reader.passed_to(writer, header)
            transform: Transform = _Verifier(payload.opener(queue))
        else:
            sealed, fresh = SealedFile(reader.open(header), chunks), writer.begin()
            framing, header = sealed.payload.framing, fresh.header
            # An empty closing chunk is verified by now. As a piece of its own, it would come too late for age's flag.
            bare = chunks.size % framing.stride == framing.tag_size
            chunks = chunks[: chunks.size - framing.tag_size * bare]
            transform = Resealer(sealed.payload.opener(queue, closes=not bare), fresh.sealer(queue))
        # This may be the only copy, so it waits for the disk. The input is closed first, for Windows's sake.
        take = output.enter_context(file_outlet(output.enter_context(writing(path, sync=True)), header, armor))
        pipe(queue, chunks, transform, reporting(take, advance))


class _Verifier(Transform):
    """Passes chunks on as they are, if they open."""

    in_order = False

    def __init__(self, opener: Opener) -> None:
        self.opener, self.unit = opener, opener.unit

    def size(self, size: int, last: bool) -> int:
        return size

    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        self.opener.run(queue, source, sink[: self.opener.size_of_piece(source, at, last)], at, last)
        return source


class Resealer(Transform):
    """The plaintext lies only in scratch memory, which is wiped."""

    in_order = False

    def __init__(self, opener: Opener, sealer: Sealer) -> None:
        self.opener, self.sealer, size = opener, sealer, opener.framing.chunk_size
        self.unit = lcm(size, sealer.unit) // size * opener.unit

    def size(self, size: int, last: bool) -> int:
        return self.sealer.size(self.opener.size(size, last), last)

    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        mark, plain = queue.mark(), queue.scratch(self.opener.size_of_piece(source, at, last))
        self.sealer.run(queue, self.opener.run(queue, source, plain, at, last), sink, self.opener.size(at, False), last)
        queue.release(mark)
        return sink
