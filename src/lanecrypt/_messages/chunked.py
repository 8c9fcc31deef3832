"""The one sealer and opener of chunked formats. A Format supplies its header, its keys and its Framing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from .._age.armor import Peek
from .._algorithms.cipher import Aead, Chunks, KeyedCipher
from .._algorithms.openssl import OpenSsl, implementation
from .._errors import AuthenticationError
from .._runtime import Memory, Queue, of_bytes
from .pipeline import Transform

DAMAGED = "a chunk failed its check; the ciphertext was changed, reordered, cut short or extended"
_NONE = 2**63


@dataclass(frozen=True, slots=True)
class Framing:
    header_size: int
    chunk_size: int
    """The plaintext of every chunk but the last."""
    tag_size: int
    flags_last: bool
    """Whether a nonce ends in a byte that marks the last chunk. If not, that is known by being short, or empty."""
    most_chunks: int

    @property
    def stride(self) -> int:
        return self.chunk_size + self.tag_size

    def chunk_count(self, size: int, last: bool = True) -> int:
        """For `size` bytes of plaintext, which are all of it if `last`."""
        whole, rest = divmod(size, self.chunk_size)
        return whole + (last and not (self.flags_last and whole and not rest))

    def sealed_size(self, size: int) -> int:
        return self.header_size + size + self.tag_size * self.chunk_count(size)

    def opened_size(self, size: int) -> int:
        """Raise unless some message is sealed to `size` bytes."""
        body = size - self.header_size
        opened = body - self.tag_size * -(-body // self.stride)
        if opened < 0 or self.sealed_size(opened) != size:
            raise AuthenticationError(f"no ciphertext is {size} bytes long; this one was cut short or extended")
        return opened

    def chunks(self, count: int, total: int, first: int, last: bool) -> Chunks:
        if first + count > self.most_chunks:
            raise ValueError(f"a message holds less than {self.most_chunks * self.chunk_size >> 50} PiB")
        step, flagged = (256, count - 1 if last and count else _NONE) if self.flags_last else (1, _NONE)
        return Chunks(count, self.chunk_size, total, first, step, flagged)


class Format(ABC):
    """A format under keys that have been checked."""

    aead: Aead
    lead: int
    """How much of a ciphertext to read at first."""

    def is_armored(self, start: bytes) -> bool:
        """Whether a ciphertext that starts so is in its form in text, if it has one."""
        return False

    @abstractmethod
    def begin(self) -> Payload:
        """A new message, with keys of its own."""

    @abstractmethod
    def header_of(self, start: bytes, peek: Peek) -> bytes:
        """That of a ciphertext, of which `lead` bytes or more have been read if it has so many."""

    @abstractmethod
    def framing_after(self, header: bytes) -> Framing: ...

    @abstractmethod
    def open(self, header: bytes) -> Payload:
        """Raise an AuthenticationError unless the keys fit the header, and it is intact."""


@dataclass(slots=True, repr=False)
class Payload:
    """One message's header, and the keys of the chunks that follow it.

    A sealer or an opener is for those from chunk `first` on. Unless it `closes` the message, it takes whole ones.
    """

    _header: bytes | Callable[[], bytes]
    framing: Framing
    aead: Aead
    key: bytes
    base_nonce: bytes

    @property
    def header(self) -> bytes:
        """A new one may be made only now, so that a GPU can be at work on the chunks meanwhile."""
        if not isinstance(self._header, bytes):
            self._header = self._header()
        assert len(self._header) == self.framing.header_size
        return self._header

    def _keyed(self, queue: Queue, decrypt: bool, short: bool = False) -> KeyedCipher:
        return implementation(self.aead, queue.device, decrypt, short=short).keyed(queue, of_bytes(self.key), decrypt)

    def sealer(self, queue: Queue, first: int = 0, closes: bool = True) -> Sealer:
        queue.refuse_capture("each replay would repeat its salt and its keystream")
        return Sealer(self.framing, self._keyed(queue, False), self.base_nonce, first, closes)

    def opener(self, queue: Queue, first: int = 0, closes: bool = True, short: bool = False) -> Opener:
        """A few chunks are `short` work."""
        return Opener(self.framing, self._keyed(queue, True, short), self.base_nonce, first, closes)

    def salvager(self, queue: Queue) -> Salvager:
        return Salvager(self.framing, self._keyed(queue, True), self.base_nonce)

    def at_once(self, openssl: OpenSsl, data: bytes, decrypt: bool) -> bytes:
        """The only chunk of a short message."""
        nonce = self.framing.chunks(1, 0, 0, True).nonce(0, self.base_nonce)
        return openssl.run(self.key, nonce, None, data, decrypt, DAMAGED)


class Sealer(Transform):
    """From plaintext to the chunks that follow the header."""

    in_order = False

    def __init__(self, framing: Framing, keyed: KeyedCipher, base_nonce: bytes, first: int, closes: bool) -> None:
        self.framing, self.keyed, self.base_nonce, self.first, self.closes = framing, keyed, base_nonce, first, closes
        self.unit = framing.chunk_size

    def size(self, size: int, last: bool) -> int:
        return size + self.framing.tag_size * self.framing.chunk_count(size, last and self.closes)

    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        if not self._passes(queue, source, sink, at, last and self.closes):
            raise AuthenticationError(DAMAGED)
        return sink

    def _passes(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> bool:
        count, total = abs(sink.size - source.size) // self.framing.tag_size, min(source.size, sink.size)
        chunks = self.framing.chunks(count, total, self.first + at // self.unit, last)
        return not count or self.keyed.chunks(queue, self.base_nonce, chunks, source, sink)


class Opener(Sealer):
    """The way back. No piece gets past it unverified, but a sink that it writes to directly must then be wiped."""

    def __init__(
        self, framing: Framing, keyed: KeyedCipher, base_nonce: bytes, first: int = 0, closes: bool = True
    ) -> None:
        super().__init__(framing, keyed, base_nonce, first, closes)
        self.unit = framing.stride

    def size(self, size: int, last: bool) -> int:
        framing = self.framing
        if not (last and self.closes):
            return size // self.unit * framing.chunk_size
        return (
            framing.opened_size(framing.header_size + self.first * self.unit + size) - self.first * framing.chunk_size
        )

    def size_of_piece(self, source: Memory, at: int, last: bool) -> int:
        return self.size(at + source.size, last) - self.size(at, False)


class Salvager(Opener):
    """For a stream, which gets every chunk before the damage and then the error, however the pieces were cut."""

    def __init__(self, framing: Framing, keyed: KeyedCipher, base_nonce: bytes) -> None:
        super().__init__(framing, keyed, base_nonce)
        self._faults: dict[int, str] = {}  # By where the piece's plaintext starts.
        self._passed_on = 0

    def size(self, size: int, last: bool) -> int:
        try:
            return super().size(size, last)
        except AuthenticationError:
            return size

    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        try:
            super().size(at + source.size, last)
            return super().run(queue, source, sink, at, last)
        except AuthenticationError as error:
            self._faults[self.size(at, False)] = str(error)
        size, count = self.framing.chunk_size, source.size // self.unit
        for i in range(count):
            chunk = queue, source[i * self.unit :][: self.unit], sink[i * size :][:size], at + i * self.unit
            if not self._passes(*chunk, False):  # It may be the true last chunk, with more after it.
                return sink[: size * (i + self._passes(*chunk, True))]
        return sink[: size * count]

    def pass_on(self, take: Callable[[Memory], object], piece: Memory) -> None:
        """Each of its results must come here, in order."""
        take(piece)
        if fault := self._faults.get(self._passed_on):
            raise AuthenticationError(fault)
        self._passed_on += piece.size
