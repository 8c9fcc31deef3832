"""What a cipher supplies to `hazmat`, and what an AEAD also supplies to the chunked formats."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._runtime import Memory, Queue
from .answers import Answer
from .batch import Batch

if TYPE_CHECKING:
    from .openssl import OpenSsl


class CipherState(ABC):
    """One message in progress."""

    @abstractmethod
    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        """They are local and of one size, which is whole blocks except at the end."""

    def tag(self, queue: Queue) -> bytes:
        """Of a message that an AEAD has encrypted."""
        raise NotImplementedError

    def verify(self, queue: Queue, tag: bytes) -> bool:
        """Whether a message that an AEAD has decrypted has this tag."""
        raise NotImplementedError


def kept_apart(queue: Queue, source: Memory, sink: Memory, step: int, most: int) -> Iterator[tuple[int, Memory]]:
    """Runs of `most` bytes of the source, and where each starts. If it overlaps the sink, they are copies of `step`."""
    mark, spare = queue.mark(), queue.scratch(min(source.size, step)) if source.overlaps(sink) else None
    for at in range(0, source.size, size := step if spare else most):
        given = source[at : at + size]
        if spare:
            queue.copy(spare[: given.size], given)
        yield at, spare[: given.size] if spare else given
    queue.release(mark)


@dataclass(slots=True)
class Chunks:
    """`count` messages of `size` bytes, but for the last, which has what is left of `total`.

    Sealed, each is followed by its tag. They are numbered from `first`. A nonce is the base XOR a big-endian integer:
    `step` times the chunk's number, plus one for the chunk that is `flagged`, counted among these.
    """

    count: int
    size: int
    total: int
    first: int
    step: int
    flagged: int

    def nonce(self, i: int, base: bytes) -> bytes:
        return (int.from_bytes(base) ^ (self.first + i) * self.step + (i == self.flagged)).to_bytes(len(base))


class KeyedCipher:
    """A cipher under one key, in one direction. It may be used many times, until its queue's call ends."""

    def start(self, queue: Queue, iv: bytes, aad: Memory, size: int) -> CipherState:
        """A message that takes one pass. `aad` is on the host. Only an AEAD needs the `size` of the text."""
        raise NotImplementedError

    def rows(self, queue: Queue, batch: Batch, header: int) -> bool:
        """Fill the batch's results, and say whether all its rows were authentic. The caller zeroes the others.

        A sealed row begins with `header` bytes of its IV, none or all. The key may be NOTHING, if rows have theirs.
        """
        raise NotImplementedError

    def measure_padding(self, queue: Queue, batch: Batch) -> None:
        """Write the length of each row's PKCS#7 padding as a byte, or zero if it is bad."""
        raise NotImplementedError

    def chunks(self, queue: Queue, base_nonce: bytes, chunks: Chunks, source: Memory, sink: Memory) -> bool:
        """Seal or open local chunks, and say whether all were authentic."""
        raise NotImplementedError


class Cipher(ABC):
    name: str
    key_size: int
    iv_size: int
    """Zero if it takes none."""
    block_size = 1
    """Messages are a multiple of this, if need be by padding."""
    tag_size = 0
    cost = 1
    """A CPU's time for a byte, where AES-CTR takes 1."""
    lane_limit: int | None = 0
    """The longest row that `KeyedCipher.rows` takes on a GPU, if it has a limit. Zero means that it takes none."""
    openssl: OpenSsl | None = None
    answers: Sequence[Answer] = ()

    @abstractmethod
    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> KeyedCipher:
        """With our own kernels. `openssl.implementation` says whether those should be used for a message."""

    def is_serial(self, decrypt: bool) -> bool:
        """Whether a message is one chain."""
        return False

    def spreads(self, own_keys: bool, iv_sizes: Sequence[int]) -> bool:
        """Whether `KeyedCipher.rows` shares each long row among many lanes, so that it has no limit."""
        return False

    def check_options(self, iv: object, aad: object, padding: object) -> None:
        if (iv is None) != (not self.iv_size):
            raise ValueError(f"{self.name} needs iv=, and has no default" if iv is None else f"{self.name} takes no iv")
        if aad is not None and not self.tag_size:
            raise ValueError(f"{self.name} takes no aad, since it authenticates nothing; use GCM or chacha20-poly1305")
        if padding is not None:
            if not isinstance(padding, str) or padding.lower() != "pkcs7":
                raise ValueError('padding must be None or "pkcs7"')
            if self.block_size == 1:
                raise ValueError(f"{self.name} takes no padding, since it handles any length")

    def check_key_size(self, size: int, what: str = "this one") -> None:
        if size != self.key_size:
            hint = "; if it is hex, decode it with bytes.fromhex()" if size == 2 * self.key_size else ""
            raise ValueError(f"a key for {self.name} is {self.key_size} bytes, but {what} is {size}{hint}")

    def check_iv_size(self, size: int, what: str = "this one") -> None:
        if size != self.iv_size:
            raise ValueError(f"an IV for {self.name} is {self.iv_size} bytes, but {what} is {size}")

    def check_size(self, size: int, decrypt: bool, padded: bool, what: str = "this one") -> None:
        if size % self.block_size and (decrypt or not padded):
            hint = "it is cut short or is not ciphertext" if decrypt else 'pass padding="pkcs7"'
            raise ValueError(f"{self.name} takes whole blocks of {self.block_size} bytes, but {what} is {size}; {hint}")
        if padded and decrypt and not size:
            raise ValueError(f"a padded ciphertext has at least one block, but {what} is empty")


class Aead(Cipher):
    """A cipher that takes associated data, and ends each message with a tag."""

    iv_size, tag_size = 12, 16
