"""What every back end supplies: a device that compiles, and a queue that moves bytes and launches."""

from __future__ import annotations

import copy
import ctypes
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Protocol, Self

from .._first_use import once_property
from .._ir import Program, Target
from . import threads
from .memory import Memory, new_bytes, new_memory, of_bytes

PIECE = 32 << 20
"""How much crosses between two devices at a time."""


class Argument(Protocol):
    """Something that a kernel takes as several 64-bit parameters."""

    @property
    def arguments(self) -> tuple[int, ...]: ...


class Compiled:
    """A loaded kernel and the shape of its launch."""

    def __init__(self, program: Program, handle: Any, most_groups: int = 2**31 - 1) -> None:
        self.handle, self.most_groups = handle, most_groups
        self.threads, self.team, self.shared_size = program.threads, program.team, program.shared_size
        self.layout = struct.Struct(f"<{len(program.parameters)}Q")
        self.pointers = [i for i, kind in enumerate(program.parameters) if kind == "pointer"]
        self.keys = program.parameters.index("keys") if program.keys_size else 0
        self.keys_size = program.keys_size
        self.unit = program.unit
        self.block_size = self.layout.size + self.keys_size

    def share(self, items: int) -> int:
        """How many items each group of a GPU takes. Threads that work alone take them by whole warps."""
        share = max(self.threads // self.team, -(-items // self.most_groups))
        return share + -share % 32 if self.team == 1 else share

    def pack(self, block: ctypes.Array[Any], values: list[int]) -> None:
        """Lay out the structure that a GPU kernel takes by value."""
        self.layout.pack_into(block, 0, *values)
        if self.keys:
            address, size = values[self.keys : self.keys + 2]
            ctypes.memmove(ctypes.addressof(block) + self.layout.size, address, min(size, self.keys_size))


def flatten(items: int, share: int, arguments: tuple[int | Argument, ...]) -> list[int]:
    values = [items, share]
    for argument in arguments:
        if type(argument) is Memory:
            values += argument.address, argument.size
        elif isinstance(argument, int):
            values.append(argument)
        else:
            values += argument.arguments
    return values


class Device(ABC):
    id: str
    name: str
    space: Device | None
    """What `Memory.device` is for the memory that this device can use."""
    host: Device
    """The CPU that expands keys and does other small steps for this device."""
    delegates = False
    """Whether work that OpenSSL does better goes to it."""
    addressable = True
    """Whether a kernel can reach memory by its address, and not only the buffers that it is given."""

    def __init__(self) -> None:
        self.kernels: dict[Hashable, Compiled] = {}

    @abstractmethod
    def describe(self) -> Target: ...

    @once_property
    def target(self) -> Target:
        return self.describe()

    def check_usable(self) -> None:  # noqa: B027 (by default, a device that is listed works)
        """Raise a DeviceError that says why, if kernels cannot be built for it."""

    def restricted(self, **changes: Any) -> Self:
        """The same device with less in its Target, so that the paths of lesser machines can be tested."""
        twin = copy.copy(self)
        vars(twin).update(kernels={}, target=replace(self.target, **changes))
        twin.host = twin if self.host is self else self.host
        return twin

    @abstractmethod
    def print(self, program: Program) -> tuple[str, str]:
        """The source text, and all else that decides the code that it compiles to."""

    @abstractmethod
    def compile(self, program: Program, source: str) -> bytes: ...

    @abstractmethod
    def load(self, program: Program, code: bytes) -> Compiled: ...

    @abstractmethod
    def new_queue(self) -> Queue: ...

    @abstractmethod
    def keep(self, size: int) -> Memory:
        """Memory that outlives the call, and is wiped and freed with its last reference."""

    def queue(self, *memories: Memory) -> Queue:
        """A queue for one call, whose work comes after the caller's own on these memories."""
        queue = self.new_queue()
        if self.space is not None and (streams := [each.stream for each in memories if each.device is self.space]):
            queue.stream = max(streams[0], 0)
            queue.other_streams = {*streams} - {queue.stream}
        for observe in OBSERVERS:
            observe(queue)
        return queue


OBSERVERS: list[Callable[[Queue], None]] = []
"""Called with each new queue. The benchmark times a call's parts through this."""


class Queue(ABC):
    """The ordered work of one call, as a context manager. Leaving it wipes and frees its scratch memory."""

    stream = 0
    other_streams: frozenset[int] | set[int] = frozenset()
    _staging: tuple[Memory, Memory] | None = None

    def __init__(self, device: Device) -> None:
        self.device = device
        self._host_scratch: list[Memory] = []
        self._scratch: list[Memory] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            if self._staging:
                self._drop_staging()
            if self._scratch:
                self.release()
        finally:
            for memory in self._host_scratch:
                ctypes.memset(memory.address, 0, memory.size)

    @abstractmethod
    def launch(self, kernel: Compiled, amount: int, work: int, *arguments: int | Argument) -> None:
        """Run a kernel on `amount` rows or bytes. `work` is its cost on a CPU, in bytes of AES."""

    @abstractmethod
    def fill(self, target: Memory, byte: int = 0) -> None:
        """Set every byte of this device's memory."""

    @abstractmethod
    def transfer(self, target: Memory, source: Memory) -> None:
        """Copy within this device, or between it and the host. The host's side is done with on return."""

    @abstractmethod
    def allocate(self, size: int) -> Memory: ...

    def free(self, memory: Memory) -> None:  # noqa: B027 (by default, dropping the owner frees it)
        pass

    def wait(self) -> None:  # noqa: B027 (by default, work is done when its call returns)
        """Return once all work so far is complete."""

    def refuse_capture(self, reason: str) -> None:  # noqa: B027 (only CUDA has graphs)
        """Raise if the work is being recorded, since the call does something that a replay would not do again."""

    def owns(self, memory: Memory) -> bool:
        return memory.device is self.device.space

    def scratch(self, size: int) -> Memory:
        """Device memory that lasts until `release` or the end of the call."""
        memory = self.allocate(size)
        self._scratch.append(memory)
        return memory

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
        foreign = [each for each in (source, target) if each.device is not None and not self.owns(each)]
        if not foreign:
            local = self.owns(source) or self.owns(target)
            (self.transfer if local else threads.copy)(target, source)
            return
        if source.device is None or target.device is None or source.device is target.device:
            with (foreign[0].device or self.device).queue(source, target) as other:
                other.copy(target, source)
            return
        # Between two devices, no other queue may stay open during our half, since its context would be current.
        bounce = self.device.host.keep(min(source.size, PIECE))
        for at in range(0, source.size, PIECE):
            piece = bounce[: source.size - at]
            self.copy(piece, source[at : at + PIECE])
            self.copy(target[at : at + PIECE], piece)

    def at(self, memory: Memory) -> AbstractContextManager[Queue]:
        """A queue where the memory is: this one if it will do."""
        return nullcontext(self) if self.owns(memory) else (memory.device or self.device.host).queue(memory)

    def wipe(self, target: Memory) -> None:
        """Zero memory on any device."""
        with self.at(target) as home:
            home.fill(target)

    def local(self, source: Memory) -> Memory:
        """The bytes where this device can read them: as they are, or copied to scratch memory."""
        if self.owns(source):
            return source
        target = self.scratch(source.size)
        self.copy(target, source)
        return target

    def stage(self, size: int, produce: Callable[[Memory], object]) -> Memory:
        """At most a PIECE that `produce` writes on the host, on this device until the next call of `stage`."""
        if self._staging is None or self._staging[0].size < size:
            room = max(size, min(2 * self._staging[0].size, PIECE)) if self._staging else size
            self._drop_staging()
            host = self.host_scratch(room)
            self._staging = host, host if self.owns(host) else self.allocate(room)
        host, local = (each[:size] for each in self._staging)
        produce(host)
        if not self.owns(host):
            self.copy(local, host)
        return local

    def _drop_staging(self) -> None:
        if self._staging and self.device.space is not None:
            self.fill(self._staging[1])
            self.free(self._staging[1])
        self._staging = None

    def pieces(self, source: Memory) -> Iterator[Memory]:
        """The bytes on this device: whole if they are here, or else streamed, each piece replacing the last."""
        if self.owns(source):
            yield source
        else:
            for at in range(0, source.size, PIECE):
                yield self._staged(source[at : at + PIECE])

    def _staged(self, piece: Memory) -> Memory:
        return piece if self.owns(piece) else self.stage(piece.size, lambda host: self.copy(host, piece))

    def exchange(
        self, source: Memory, sink: Memory, source_step: int = PIECE, sink_step: int = PIECE
    ) -> Iterable[tuple[Memory, Memory]]:
        """Like `pieces`, with a place on this device for each piece's result, which then goes to `sink`."""
        if source.device is sink.device is self.device.space:
            return ((source, sink),)
        return self._exchange(source, sink, source_step, sink_step)

    def _exchange(
        self, source: Memory, sink: Memory, source_step: int, sink_step: int
    ) -> Iterator[tuple[Memory, Memory]]:
        spare = None if self.owns(sink) else self.scratch(min(sink.size, sink_step))
        for i in range(max(-(-source.size // source_step), -(-sink.size // sink_step))):
            place = sink[i * sink_step : (i + 1) * sink_step]
            made = spare[: place.size] if spare else place
            yield self._staged(source[i * source_step : (i + 1) * source_step]), made
            if spare:
                self.copy(place, made)

    def read(self, source: Memory) -> bytes:
        """A copy of bytes from anywhere."""
        if source.device is None:
            return source.view().tobytes()
        data, target = new_bytes(source.size)
        self.copy(target, source)
        return data

    def write(self, target: Memory, data: bytes) -> None:
        """A few bytes to anywhere."""
        if target.device is None:
            assert len(data) == target.size
            ctypes.memmove(target.address, data, len(data))
        else:
            self.copy(target, of_bytes(data))
