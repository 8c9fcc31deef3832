"""The ordered work of one call on one device: launches, copies, and the scratch memory that they need."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Self

from . import threads
from .device import Compiled, Device
from .memory import Memory, View, new_bytes, new_memory, of_bytes, set_bytes

PIECE = 32 << 20
"""The most that crosses between two devices at a time."""


class Queue(ABC):
    """A context manager. Leaving it wipes and frees its scratch memory."""

    host: Queue
    """A queue for launching small steps on the CPU. It has no scratch memory of its own."""
    least_work = 0
    """What a CPU takes each launch's work to be at least."""
    stream = 0
    other_streams: frozenset[int] = frozenset()
    _staging: Memory | None = None

    def __init__(self, device: Device) -> None:
        self.device, self.space = device, device.space
        self._host_scratch: list[Memory] = []
        self._scratch: list[Memory] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            if self._scratch:
                self.release()
        finally:
            for memory in self._host_scratch:
                set_bytes(memory.address, 0, memory.size)

    @abstractmethod
    def launch(self, kernel: Compiled, amount: int, work: int, values: tuple[int, ...], owners: object) -> None:
        """See `Kernel.launch`, which makes the values from arguments, and passes those as `owners`."""

    @abstractmethod
    def fill(self, target: Memory, byte: int = 0) -> None:
        """Set every byte of this device's memory."""

    @abstractmethod
    def transfer(self, target: Memory, source: Memory) -> None:
        """Copy within this device, or between it and the host.

        The host's side is done with on return, but a `sibling` may leave a copy that it `moves_alone` under way.
        """

    @abstractmethod
    def allocate(self, size: int) -> Memory: ...

    def free(self, memory: Memory) -> None:  # noqa: B027 (by default, dropping the owner frees it)
        pass

    def wait(self) -> None:  # noqa: B027 (by default, work is done when its call returns)
        """Return once all work so far is complete."""

    def refuse_capture(self, reason: str) -> None:  # noqa: B027 (only CUDA has graphs)
        """Raise if the work is being recorded, since the call does something that a replay would not do again."""

    def sibling(self) -> Queue:
        """Another queue on this device, whose work may run beside this one's."""
        return self.device.queue()

    def attach(self) -> None:  # noqa: B027 (only CUDA has a current context)
        """Let this thread use a queue that another has entered."""

    def owns(self, memory: Memory) -> bool:
        """Whether a kernel here can use this memory as it lies."""
        return memory.device is self.space and memory.plain

    def moves_alone(self, memory: Memory) -> bool:
        """Whether the device can copy to and from this memory with no work by the host."""
        return self.owns(memory)

    def scratch(self, size: int) -> Memory:
        """Device memory that lasts until `release` or the end of the call."""
        memory = self.allocate(size)
        self._scratch.append(memory)
        return memory

    def zeros(self, size: int) -> Memory:
        self.fill(memory := self.scratch(size))
        return memory

    def mailbox(self, size: int) -> Memory:
        """A few zeros for a kernel to answer in, which are quick to `read`. They last until the next are taken."""
        return self.zeros(size)

    def keep(self, size: int) -> Memory:
        """Device memory that outlives the call."""
        return self.device.keep(size)

    def host_scratch(self, size: int) -> Memory:
        memory = new_memory(size)
        self._host_scratch.append(memory)
        return memory

    def mark(self) -> int:
        return len(self._scratch)

    def release(self, mark: int = 0) -> None:
        """Wipe and free the scratch memory taken since `mark`."""
        while len(self._scratch) > mark:
            memory = self._scratch.pop()
            self.fill(memory)
            self.free(memory)

    def copy(self, target: Memory, source: Memory) -> None:
        """Copy between any two places."""
        assert target.size == source.size
        if not source.size:
            return
        if isinstance(source, View):
            return source.copy_to(self, target)
        if isinstance(target, View):
            return target.copy_from(self, source)
        places = {source.device, target.device} - {None}
        if not places:
            threads.copy(target, source)
        elif places == {self.space}:
            self.transfer(target, source)
        elif len(places) == 1:
            with (places.pop() or self.device).queue(source, target) as other:
                other.transfer(target, source)
        else:  # No other queue may stay open during our half, since its context would be current.
            bounce = self.device.host.keep(min(source.size, PIECE))
            for at in range(0, source.size, PIECE):
                piece = bounce[: source.size - at]
                self.copy(piece, source[at : at + PIECE])
                self.copy(target[at : at + PIECE], piece)

    def at(self, memory: Memory) -> AbstractContextManager[Queue]:
        """A queue where the memory is: this one if it will do."""
        return nullcontext(self) if memory.device is self.space else (memory.device or self.device.host).queue(memory)

    def wipe(self, target: Memory) -> None:
        """Zero memory on any device."""
        for part in target.parts:
            with self.at(part) as home:
                home.fill(part)

    def local(self, source: Memory) -> Memory:
        """The bytes where this device can read them: as they are, or copied to scratch memory."""
        if self.owns(source):
            return source
        target = self.scratch(source.size)
        self.copy(target, source)
        return target

    def upload(self, target: Memory, produce: Callable[[Memory], int]) -> int:
        """Fill local memory through `produce`, which writes on the host and returns how many bytes it wrote."""
        if self.space is None:
            return produce(target)
        size = produce(host := self._stage(target.size))
        self.copy(target[:size], host[:size])
        return size

    def download(self, source: Memory) -> Memory:
        """Local bytes on the host, until the next copy."""
        if self.space is None:
            return source
        self.copy(host := self._stage(source.size), source)
        return host

    def unstage(self) -> None:  # noqa: B027 (by default, that waits for the end of the call)
        """Wipe now whatever `upload` and `download` left on the host."""

    def _stage(self, size: int) -> Memory:
        if self._staging is None or self._staging.size < size:
            self._staging = self.host_scratch(size)
        return self._staging[:size]

    def read(self, source: Memory) -> bytes:
        """A copy of bytes from anywhere."""
        if source.device is None and source.plain:
            return source.view().tobytes()
        data, target = new_bytes(source.size)
        self.copy(target, source)
        return data

    def write(self, target: Memory, data: bytes) -> None:
        """A few bytes to anywhere."""
        if target.device is None and target.plain:
            assert len(data) == target.size
            ctypes.memmove(target.address, data, len(data))
        else:
            self.copy(target, of_bytes(data))
