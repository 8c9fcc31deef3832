"""`rekey`: replacing an encrypted file with the same plaintext under other keys."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from math import lcm

from .._files.descriptors import names_descriptor
from .._files.locations import is_name, reading, writing
from .._keys import fetched
from .._public import public
from .._runtime import NOTHING, Memory, Queue
from .._runtime.placement import place
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, PathLike
from .age import Age
from .chunked import Opener, Sealer
from .formats import file_outlet, is_for_age, reader_for, writer_for
from .pipeline import Consumer, Transform, pipe
from .stored import PlainFile, SealedFile, header_and_chunks


@public
def rekey(
    path: PathLike, old: DecryptionKey, new: EncryptionKey, *, context: Data | str = b"",
    new_context: Data | str | None = None, armor: bool | None = None, reencrypt: bool = False,
    device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Replace the file at a path or a URL, atomically, with one that `new` opens. No plaintext is written anywhere.

    Every chunk is verified. From age to age only the header is new, unless you ask to `reencrypt`: so whoever
    could open an earlier copy can open this one. `context` is that of whichever side is Cobblestone, unless the new
    one has a `new_context`. Armor is kept from age to age, unless `armor` says otherwise.
    """
    replace(path, old, new, context, new_context, armor, reencrypt, device, int)


def replace(
    path: PathLike, old: object, new: object, context: object, new_context: object, armor: bool | None,
    reencrypt: bool, device: object, advance: Callable[[int], object],
) -> None:  # fmt: skip
    """It reports the bytes that it writes."""
    if not is_name(path) or names_descriptor(path):
        raise TypeError("rekey replaces a file, so it needs a path or a URL, and not a stream or an open file")
    old, new = fetched(old), fetched(new)
    only_new_has_one = is_for_age(old) and not is_for_age(new) and new_context is None
    reader = reader_for(old, b"" if only_new_has_one else context)
    if new_context is None:
        new_context = b"" if is_for_age(new) else context
    writer = writer_for(new, new_context, bool(armor))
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
            transform = _Resealer(sealed.payload.opener(queue, closes=not bare), fresh.sealer(queue))
        # This may be the only copy, so it waits for the disk. The input is closed first, for Windows's sake.
        take = output.enter_context(file_outlet(output.enter_context(writing(path, sync=True)), header, armor))
        pipe(queue, chunks, transform, Consumer(lambda piece: (take(piece), advance(piece.size)), on_host=True))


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


class _Resealer(Transform):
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
