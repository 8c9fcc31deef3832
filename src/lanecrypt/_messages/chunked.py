"""The one sealer and opener of chunked formats. A format supplies its header, its base nonce and its Framing."""

from __future__ import annotations

from dataclasses import dataclass

from .._algorithms.cipher import Chunks, KeyedCipher
from .._errors import AuthenticationError
from .._runtime import Memory, Queue
from .pipeline import Transform

DAMAGED = "a chunk failed its check; the ciphertext was changed, reordered, cut short or extended"


@dataclass(frozen=True, slots=True)
class Framing:
    header_size: int
    chunk_size: int
    """The plaintext of every chunk but the last."""
    tag_size: int
    last_may_be_full: bool
    """If not, a message of whole chunks closes with an empty one."""
    most_chunks: int

    def chunk_count(self, size: int, last: bool = True) -> int:
        """For `size` bytes of plaintext, which are all of it if `last`."""
        whole, rest = divmod(size, self.chunk_size)
        return whole + (last and not (self.last_may_be_full and whole and not rest))

    def sealed_size(self, size: int) -> int:
        return self.header_size + size + self.tag_size * self.chunk_count(size)

    def opened_size(self, size: int) -> int:
        """Raise unless some message is sealed to `size` bytes."""
        body = size - self.header_size
        opened = body - self.tag_size * -(-body // (self.chunk_size + self.tag_size))
        if opened < 0 or self.sealed_size(opened) != size:
            raise AuthenticationError(f"no ciphertext is {size} bytes long; this one was cut short or extended")
        return opened


class Sealer(Transform):
    """From plaintext to the chunks that follow the header."""

    in_order = False

    def __init__(self, framing: Framing, keyed: KeyedCipher, base_nonce: bytes) -> None:
        self.framing, self.keyed, self.base_nonce, self.unit = framing, keyed, base_nonce, framing.chunk_size

    def size(self, size: int, last: bool) -> int:
        return size + self.framing.tag_size * self.framing.chunk_count(size, last)

    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        framing, total = self.framing, min(source.size, sink.size)
        chunks = Chunks(abs(sink.size - source.size) // framing.tag_size, framing.chunk_size, total, at // self.unit)
        if chunks.first + chunks.count > framing.most_chunks:
            raise ValueError(f"a message holds less than {framing.most_chunks * framing.chunk_size >> 50} PiB")
        if not self.keyed.chunks(queue, self.base_nonce, chunks, source, sink):
            raise AuthenticationError(DAMAGED)
        return sink


class Opener(Sealer):
    """The way back. No piece gets past it unverified, but a sink that it writes to directly must then be wiped."""

    def __init__(self, framing: Framing, keyed: KeyedCipher, base_nonce: bytes) -> None:
        super().__init__(framing, keyed, base_nonce)
        self.unit = framing.chunk_size + framing.tag_size

    def size(self, size: int, last: bool) -> int:
        framing = self.framing
        return framing.opened_size(framing.header_size + size) if last else size // self.unit * framing.chunk_size
