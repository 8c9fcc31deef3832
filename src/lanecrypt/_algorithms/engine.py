"""What a family of hashes supplies to `digest`, `digest_rows` and `hasher`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from .._layouts.survey import Survey
from .._rows.batches import Batch
from .._runtime import Device, Memory, Queue
from .backlog import Allocate, for_now


class Stream(ABC):
    """One message in progress."""

    @abstractmethod
    def update(self, queue: Queue, data: Memory) -> None:
        """`data` is local to the queue."""

    @abstractmethod
    def fork(self, queue: Queue, allocate: Allocate) -> Self: ...

    @abstractmethod
    def finish(self, queue: Queue) -> bytes:
        """The digest. The stream is spent afterwards."""


class Engine(ABC):
    name: str
    digest_size: int
    block_size = 64
    cost: int
    """A CPU's time for a byte in lanes, where AES takes 1."""
    serial = False
    """Whether one message is one chain."""

    def check_key(self, key: Memory | None) -> None:
        if key is not None:
            raise ValueError(f"{self.name} takes no key")

    @abstractmethod
    def stream(self, device: Device, key: Memory | None, allocate: Allocate) -> Stream: ...

    @abstractmethod
    def rows(self, queue: Queue, batch: Batch, survey: Survey, key: Memory | None, as_hex: bool) -> None:
        """Write the digests of the batch's first input to its first output."""

    def digest(self, queue: Queue, data: Memory, key: Memory | None) -> bytes:
        return self.digest_pieces(queue, queue.pieces(data), key)

    def digest_pieces(self, queue: Queue, pieces: Iterable[Memory], key: Memory | None) -> bytes:
        stream = self.stream(queue.device, key, for_now)
        for piece in pieces:
            stream.update(queue, piece)
        return stream.finish(queue)

    def work(self, size: int, count: int = 1) -> int:
        return self.cost * (size + self.block_size * count)


def spelled(digests: Iterable[bytes], as_hex: bool) -> bytes:
    """Digests end to end, as a kernel writes them."""
    joined = b"".join(digests)
    return joined.hex().encode() if as_hex else joined
