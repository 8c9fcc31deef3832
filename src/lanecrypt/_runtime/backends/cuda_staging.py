"""Pinned host memory, through which all other host memory reaches a GPU and comes back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .. import threads
from ..memory import Memory
from ..queue import PIECE
from .cuda_driver import check, driver

_STEP, _MOST_KEPT = 4 << 20, 176 << 20


def _copy(source: Memory, target: Memory) -> int:
    threads.copy(target, source)
    return target.size


class Pinned:
    """A buffer. Its event says when the GPU is done with it."""

    def __init__(self, size: int) -> None:
        cu = driver()
        self.host, self.used = Memory(int(check(cu.cuMemHostAlloc(size, 0))), size), 0
        self.event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))

    def destroy(self) -> None:
        driver().cuMemFreeHost(self.host.address)
        driver().cuEventDestroy(self.event)


class Staging:
    """One queue's two buffers: the CPU fills or empties one while the other crosses the bus.

    Pinning is slow, so they come from the device's `idle` ones, and go back there wiped.
    """

    def __init__(self, idle: list[Pinned], stream: int) -> None:
        self.cu, self.idle, self.stream = driver(), idle, stream
        self.buffers: dict[int, Pinned] = {}

    def _buffer(self, number: int, size: int) -> Pinned:
        if number in self.buffers and self.buffers[number].host.size < size:
            self._give_back(number)
        if number not in self.buffers:
            self.buffers[number] = self._take(size + -size % _STEP or _STEP)
        return self.buffers[number]

    def _take(self, size: int) -> Pinned:
        for buffer in sorted(self.idle, key=lambda each: each.host.size):
            if size <= buffer.host.size:
                with suppress(ValueError):  # Another thread took it first.
                    self.idle.remove(buffer)
                    return buffer
        return Pinned(size)

    def _give_back(self, number: int) -> None:
        buffer = self.buffers.pop(number)
        self.cu.cuStreamSynchronize(self.stream)  # An error here is sticky, so the next call reports it.
        threads.fill(buffer.host[: buffer.used])
        buffer.used = 0
        self.idle.append(buffer)
        with suppress(IndexError):
            while sum(each.host.size for each in self.idle.copy()) > _MOST_KEPT:
                self.idle.pop(0).destroy()

    def close(self) -> None:
        for number in [*self.buffers]:
            self._give_back(number)

    def upload(self, target: Memory, produce: Callable[[Memory], int]) -> int:
        cu = self.cu
        busy = 0 in self.buffers and cu.cuEventQuery(self.buffers[0].event)[0]
        if busy:
            self.buffers = {1 - number: buffer for number, buffer in self.buffers.items()}
        buffer = self._buffer(0, target.size)
        if busy:
            check(cu.cuEventSynchronize(buffer.event))
        before, buffer.used = buffer.used, max(buffer.used, target.size)
        size = produce(buffer.host[: target.size])
        buffer.used = max(before, size)
        check(cu.cuMemcpyHtoDAsync(target.address, buffer.host.address, size, self.stream))
        check(cu.cuEventRecord(buffer.event, self.stream))
        return size

    def start_download(self, source: Memory, number: int = 0) -> Pinned:
        buffer = self._buffer(number, source.size)
        buffer.used = max(buffer.used, source.size)
        check(self.cu.cuMemcpyDtoHAsync(buffer.host.address, source.address, source.size, self.stream))
        check(self.cu.cuEventRecord(buffer.event, self.stream))
        return buffer

    def to_device(self, target: Memory, source: Memory) -> None:
        for at in range(0, source.size, PIECE):
            piece = source[at : at + PIECE]
            self.upload(target[at : at + PIECE], partial(_copy, piece))

    def to_host(self, target: Memory, source: Memory) -> None:
        step = PIECE // 4
        arriving = self.start_download(source[:step])
        for i, at in enumerate(range(0, source.size, step)):
            buffer, piece = arriving, target[at : at + step]
            if at + step < source.size:
                arriving = self.start_download(source[at + step :][:step], (i + 1) % 2)
            check(self.cu.cuEventSynchronize(buffer.event))
            threads.copy(piece, buffer.host[: piece.size])
