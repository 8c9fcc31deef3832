"""What a hash supplies to `digest`, `digest_rows` and `hasher`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from .._runtime import Device, Memory, Queue
from .answers import Answer
from .batch import Batch

Allocate = Callable[[Queue, int], Memory]
"""`Queue.keep` for a hash that outlives the call, and otherwise `Queue.scratch`."""


class HashState(ABC):
    """One message in progress."""

    @abstractmethod
    def update(self, queue: Queue, data: Memory) -> None:
        """`data` is local to the queue."""

    @abstractmethod
    def fork(self, queue: Queue, allocate: Allocate) -> Self: ...

    @abstractmethod
    def finish(self, queue: Queue) -> bytes:
        """The digest. The state is spent afterwards."""


class Engine(ABC):
    name: str
    digest_size: int
    block_size = 64
    keyed = False
    """Whether it needs a key."""
    cost: int
    """A CPU's time for a byte in lanes, where AES takes 1."""
    serial = False
    """Whether one message is one chain."""
    spreads = False
    """Whether `rows` shares each long row among many lanes."""
    writes_views = False
    """Whether `rows` fills a batch's `views`, on a CPU."""
    answers: Sequence[Answer] = ()

    @property
    def title(self) -> str:
        """The name that it is listed under."""
        return self.name

    def named(self, name: str) -> Engine | None:
        """This hash, or its relative with other parameters, if it has this name."""
        return self if name == self.title else None

    def check_key(self, key: Memory | None) -> None:
        if key is not None:
            raise ValueError(f"{self.name} takes no key")

    @abstractmethod
    def start(self, device: Device, key: Memory | None, allocate: Allocate) -> HashState: ...

    @abstractmethod
    def rows(self, queue: Queue, batch: Batch, key: Memory | None, as_hex: bool) -> None:
        """Write the digests of the batch's rows, end to end."""

    def digest(self, queue: Queue, data: Memory, key: Memory | None) -> bytes:
        """Of one local message."""
        state = self.start(queue.device, key, Queue.scratch)
        state.update(queue, data)
        return state.finish(queue)

    def shortcut(self, device: Device, key: bytes | None) -> Callable[[bytes], bytes] | None:
        """Another library's function for a message on the host, if the device leaves single messages to it."""
        return None

    def work(self, size: int, count: int = 1) -> int:
        return self.cost * (size + self.block_size * count)


def spelled(digests: Iterable[bytes], as_hex: bool) -> bytes:
    """Digests end to end, as a kernel writes them."""
    joined = b"".join(digests)
    return joined.hex().encode() if as_hex else joined
