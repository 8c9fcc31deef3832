"""What a back end supplies to compile kernels, and to open queues that run them."""

from __future__ import annotations

import copy
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from .._first_use import once_property
from .._ir.program import Program, Target
from .memory import Memory

if TYPE_CHECKING:
    from .queue import Queue

_MOST_WORK = 1 << 35
"""What one launch on a GPU may do, in bytes of AES: some tens of milliseconds."""


class Compiled:
    """A loaded kernel and the shape of its launch."""

    def __init__(self, program: Program, handle: Any, most_groups: int = 2**31 - 1) -> None:
        self.handle, self.most_groups, self.unit = handle, most_groups, program.unit
        self.threads, self.shared_size = program.threads, program.shared_size
        self.layout = struct.Struct(f"<{len(program.parameters)}Q")
        self.pointers = [i for i, kind in enumerate(program.parameters) if kind == "pointer"]
        self.keys = sorted(program.keys_sizes.items())
        # Groups that all fit on the card at once may be part empty, so that few items still spread over all of it.
        self._least_share = 1 if program.resident else program.threads // program.team * program.turns
        self._step = 32 if program.team == 1 else 1

    def launches(self, amount: int, work: int) -> Iterable[tuple[int, int, int]]:
        """For each launch on a GPU: its first item, the end of its items, and how many each group takes."""
        items = -(-amount // self.unit)
        step = items if work <= _MOST_WORK else -(-items // -(-work // _MOST_WORK))
        share = max(self._least_share, -(-step // self.most_groups))
        share += -share % self._step  # Threads that work alone take items by whole warps.
        if step == items:
            return ((0, items, share),) if items else ()
        return [(first, min(first + step, items), share) for first in range(0, items, step)]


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
        queue, space, first = self.new_queue(), self.space, True
        for memory in () if space is None else memories:
            if memory.device is space:
                if first:
                    queue.stream, first = max(memory.stream, 0), False
                if memory.stream != queue.stream:
                    queue.other_streams |= {memory.stream}
        for observe in OBSERVERS:
            observe(queue)
        return queue


OBSERVERS: list[Callable[[Queue], None]] = []
"""Called with each new queue. The benchmark times a call's parts through this."""
