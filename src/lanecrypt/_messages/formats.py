"""The two ends of a message. The key's type picks its format, and its header is read or written, in armor or not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from .._age import armor
from .._age.keys import AgeKey, Recipient, check_writers
from .._errors import AuthenticationError
from .._keys import fetched
from .._runtime import CPU, Memory, Queue, of_bytes
from .age import Age
from .chunked import Format
from .cobblestone import Cobblestone, context_bytes
from .files import Extent, FileBytes, FileReader, InOrder, write_fully
from .pipeline import Consumer


def writer_for(key: object, context: object, armored: bool = False) -> Format:
    if type(key) is not bytes and (keys := _age_keys(key := fetched(key), context)):
        return Age(writers=check_writers(keys))
    if armored:
        raise ValueError("only age has armor, so it needs recipients or a passphrase, and not a key")
    return Cobblestone(key, context)


def reader_for(key: object, context: object) -> Format:
    if type(key) is bytes or not (keys := _age_keys(key := fetched(key), context)):
        return Cobblestone(key, context)
    if any(isinstance(each, Recipient) for each in keys):
        raise TypeError("a Recipient is a public key, and cannot decrypt; pass its Identity")
    return Age(readers=keys)


def is_for_age(key: object) -> bool:
    return isinstance(key, AgeKey | list | tuple | set | frozenset)


def _age_keys(key: Any, context: object) -> list[AgeKey]:
    """Those that it is or holds, if it is for age."""
    if not is_for_age(key):
        return []
    keys = [key] if isinstance(key, AgeKey) else [*key]
    if odd := [type(each).__name__ for each in keys if not isinstance(each, AgeKey)]:
        raise TypeError(f"a list as key holds age's Recipient, Identity or Passphrase objects, not {odd[0]}")
    if not keys:
        raise ValueError("the list of recipients or identities is empty")
    if context_bytes(context):
        raise ValueError("age has no context, so nothing would check it; leave it out, or use a key and a key file")
    return keys


def _peek(source: Memory, at: int, size: int) -> bytes:
    with CPU.queue() as queue:
        return queue.read(source[at : at + size])


def header_and_whole(queue: Queue, format_: Format, source: Memory) -> tuple[bytes, Memory]:
    """A ciphertext's header, and all of it without any armor."""
    start = queue.read(source[: format_.lead])
    if format_.is_armored(start):
        index = armor.Index(armor.as_ascii(partial(_peek, source), start))
        source = FileBytes(Extent(index.read_at, 0, index.size, source.readers), AuthenticationError)
        start = queue.read(source[: format_.lead])
    return format_.header_of(start, partial(_peek, source)), source


def header_and_rest(format_: Format, reader: FileReader) -> tuple[bytes, FileReader]:
    """The same for a stream, with a reader of what follows the header."""
    start = reader.peek(0, format_.lead)
    if format_.is_armored(start):
        reader = InOrder(_Dearmored(reader, start))
        start = reader.peek(0, format_.lead)
    reader.skip(len(header := format_.header_of(start, reader.peek)))
    return header, reader


class _Dearmored:
    def __init__(self, reader: FileReader, start: bytes) -> None:
        self.runs, self.held = armor.decoded(armor.as_ascii(reader.peek, start)), memoryview(b"")

    def read(self, size: int) -> memoryview:
        while not self.held and (run := next(self.runs, None)):
            self.held = memoryview(run[1])
        data, self.held = self.held[:size], self.held[size:]
        return data


Take = Callable[[Memory], object]


def reporting(take: Take, advance: Callable[[int], object]) -> Consumer:
    return Consumer(lambda piece: (take(piece), advance(piece.size)), on_host=True)


@contextmanager
def outlet(take: Take, header: bytes, armored: bool) -> Iterator[Take]:
    """Pass on a header, and then the chunks that the block gives. The armor is closed only if it succeeds."""
    if not armored:
        take(of_bytes(header))
        yield take
        return
    encoder = armor.Encoder(lambda text: take(of_bytes(text)))
    encoder.write(memoryview(header))
    yield lambda piece: encoder.write(piece.view())
    encoder.close()


def file_outlet(file: Any, header: bytes, armored: bool = False) -> AbstractContextManager[Take]:
    return outlet(partial(write_fully, file), header, armored)
