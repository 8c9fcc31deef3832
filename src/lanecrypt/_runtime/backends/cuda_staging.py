"""The pipeline between host memory and a GPU: a ring of pinned buffers, each with a twin on the device.

While the host fills one buffer, a side stream uploads the one before it, and the call's stream computes on
the one before that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import threads
from ..base import PIECE
from ..memory import Memory
from .cuda_driver import check, driver

_SLOTS = 3


class _Slot:
    def __init__(self) -> None:
        cu = self.cu = driver()
        self.host = Memory(int(check(cu.cuMemHostAlloc(PIECE, 0))), PIECE)
        self.twin = 0
        self.event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        self.used = 0

    def destroy(self) -> None:
        self.cu.cuMemFreeHost(self.host.address)
        self.cu.cuMemFree(self.twin)
        self.cu.cuEventDestroy(self.event)


class Ring:
    """Serves one call at a time. Pinning is slow, so a device keeps one ring between calls."""

    def __init__(self) -> None:
        self.cu: Any = driver()
        self.side = check(self.cu.cuStreamCreate(self.cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.slots: list[_Slot] = []
        self.turn = 0
        self.lent: _Slot | None = None

    def _next(self, size: int) -> _Slot:
        if self.turn % _SLOTS == len(self.slots):
            self.slots.append(_Slot())
        slot = self.slots[self.turn % _SLOTS]
        self.turn += 1
        check(self.cu.cuEventSynchronize(slot.event))
        slot.used = max(slot.used, size)
        return slot

    def stage(self, size: int, produce: Callable[[Memory], object], stream: int) -> int:
        """The device address of what `produce` writes. Work queued before the next `stage` may use it."""
        cu = self.cu
        if self.lent:
            check(cu.cuEventRecord(self.lent.event, stream))
        self.lent = None
        slot = self._next(size)
        slot.twin = slot.twin or int(check(cu.cuMemAlloc(PIECE)))
        produce(slot.host[:size])
        check(cu.cuMemcpyHtoDAsync(slot.twin, slot.host.address, size, self.side))
        check(cu.cuEventRecord(slot.event, self.side))
        check(cu.cuStreamWaitEvent(stream, slot.event, 0))
        self.lent = slot
        return slot.twin

    def upload(self, target: Memory, source: Memory, stream: int) -> None:
        """The pinned halves alone serve this and `download`, so a staged piece stays where it is."""
        for at in range(0, source.size, PIECE):
            piece = source[at : at + PIECE]
            slot = self._next(piece.size)
            threads.copy(slot.host[: piece.size], piece)
            check(self.cu.cuMemcpyHtoDAsync(target.address + at, slot.host.address, piece.size, stream))
            check(self.cu.cuEventRecord(slot.event, stream))

    def download(self, target: Memory, source: Memory, stream: int) -> None:
        """In quarter pieces, each copied out of its buffer while the next crosses the bus."""
        step = PIECE // 4
        arriving: list[tuple[_Slot, Memory]] = []
        for at in range(0, source.size + step, step):
            if at < source.size:
                piece = target[at : at + step]
                slot = self._next(piece.size)
                check(self.cu.cuMemcpyDtoHAsync(slot.host.address, source.address + at, piece.size, stream))
                check(self.cu.cuEventRecord(slot.event, stream))
                arriving.append((slot, piece))
            if at:
                slot, piece = arriving.pop(0)
                check(self.cu.cuEventSynchronize(slot.event))
                threads.copy(piece, slot.host[: piece.size])

    def wipe(self, stream: int) -> None:
        """End a call: wait for it, and zero what it used."""
        cu = self.cu
        for slot in self.slots:
            if slot.twin and slot.used:
                check(cu.cuMemsetD8Async(slot.twin, 0, slot.used, stream))
        check(cu.cuStreamSynchronize(stream))
        for slot in self.slots:
            threads.fill(slot.host[: slot.used])
            slot.used = 0
        self.turn, self.lent = 0, None

    def destroy(self) -> None:
        for slot in self.slots:
            slot.destroy()
        self.cu.cuStreamDestroy(self.side)
