"""A call's work on a CUDA device: on the caller's stream, in the device's primary context."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from ..device import Compiled
from ..memory import Memory, new_bytes, of_bytes, set_bytes
from ..queue import Queue
from .cpu import HOST
from .cuda_driver import check, driver, not_capturable
from .cuda_staging import Staging

if TYPE_CHECKING:
    from .cuda import CudaDevice

_DIRECT = 256 << 10
"""Transfers up to this size are left to the driver, and need no pinned buffer."""
_MAILBOX_SIZE = 64
_NEEDS_HOST = "it needs the host, which takes no part in a replay"
_Parameters = ctypes.c_uint64 * 128


@cache
def _listed(kernel: Compiled) -> Callable[..., None]:
    """The driver takes a list of pointers: to the numbers, which here follow that list, and to each of the Keys."""
    return struct.Struct(f"<{1 + len(kernel.keys) + kernel.layout.size // 8}Q").pack_into


class CudaQueue(Queue):
    device: CudaDevice
    host = HOST
    _pinned: Staging | None = None
    _mailbox = 0
    _answered = True
    """Whether no kernel can still be writing to the mailbox."""
    _borrowed_stream = False
    """Whether it is a sibling."""
    _callers_mode: Any = None
    """Set while the caller records a graph. Our own rules apply then, since the driver's would forbid a self-check."""

    def __enter__(self) -> Self:
        cu = self.cu = driver()
        if (reply := cu.cuCtxPushCurrent(self.device.context))[0]:
            check(reply)
        if (self.stream or self.other_streams) and any(map(self._is_captured, (self.stream, *self.other_streams))):
            if self.other_streams:
                cu.cuCtxPopCurrent()
                raise not_capturable("its arrays are not all on the stream that is being captured")
            relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            self._callers_mode = cu.cuThreadExchangeStreamCaptureMode(relaxed)[1]
        for stream in self.other_streams:
            cu.cuStreamSynchronize(max(stream, 0))  # An error here is sticky, so the next call reports it.
        return self

    def __exit__(self, *error: object) -> None:
        try:
            Queue.__exit__(self)
            self.unstage()
            if self.other_streams or self._borrowed_stream or not self._answered:
                self.wait()
            if self._mailbox:
                set_bytes(self._mailbox, 0, _MAILBOX_SIZE)
                self.device.idle_mailboxes.append(self._mailbox)
            if self._borrowed_stream:
                self.device.idle_streams.append(self.stream)
        finally:
            if self._callers_mode is not None:
                self.cu.cuThreadExchangeStreamCaptureMode(self._callers_mode)
            self.cu.cuCtxPopCurrent()

    def _is_captured(self, stream: int) -> bool:
        return stream > 0 and bool(self.cu.cuStreamIsCapturing(stream)[1])

    def refuse_capture(self, reason: str) -> None:
        if self._callers_mode is not None:
            raise not_capturable(reason)

    def sibling(self) -> Queue:
        queue, cu = self.device.queue(), self.cu
        assert isinstance(queue, CudaQueue)
        try:
            queue.stream = self.device.idle_streams.pop()
        except IndexError:
            self.attach()
            queue.stream = int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        queue._borrowed_stream = True
        return queue

    def attach(self) -> None:
        check(self.cu.cuCtxSetCurrent(self.device.context))

    def launch(self, kernel: Compiled, amount: int, work: int, values: tuple[int, ...], owners: object) -> None:
        block = _Parameters()
        address = ctypes.addressof(block)
        pointers = [address + 8 + 8 * len(kernel.keys)]
        for index, size in kernel.keys:  # The driver copies them from where they are.
            assert values[index - 2] >= size
            pointers.append(values[index - 3])
        for first, stop, share in kernel.launches(amount, work):
            _listed(kernel)(block, 0, *pointers, first, stop, share, *values)
            groups = -((first - stop) // share)
            reply = self.cu.cuLaunchKernel(
                kernel.handle, groups, 1, 1, kernel.threads, 1, 1, kernel.shared_size, self.stream, address, 0
            )
            if reply[0]:
                check(reply)

    def allocate(self, size: int) -> Memory:
        cu, pool, room = self.cu, self.device.pool, size + 16  # Kernels read whole words, so the last must be ours.
        if pool is None:
            self.refuse_capture("this GPU cannot allocate memory within a graph")
        address = check(cu.cuMemAlloc(room) if pool is None else cu.cuMemAllocFromPoolAsync(room, pool, self.stream))
        return Memory(int(address), size, None, self.space, self.stream)

    def free(self, memory: Memory) -> None:
        if self.device.pool is None:
            self.wait()
            check(self.cu.cuMemFree(memory.address))
        else:
            check(self.cu.cuMemFreeAsync(memory.address, self.stream))

    def fill(self, target: Memory, byte: int = 0) -> None:
        if target.size:
            check(self.cu.cuMemsetD8Async(target.address, byte, target.size, self.stream))

    def mailbox(self, size: int) -> Memory:
        """It is pinned host memory, which a kernel can write to, so neither clearing it nor reading it is a copy."""
        self.refuse_capture(_NEEDS_HOST)
        assert size <= _MAILBOX_SIZE
        if not self._answered:
            self.wait()
        if not self._mailbox:
            try:
                self._mailbox = self.device.idle_mailboxes.pop()
            except IndexError:
                self._mailbox = int(check(self.cu.cuMemHostAlloc(_MAILBOX_SIZE, 0)))
        set_bytes(self._mailbox, 0, _MAILBOX_SIZE)
        self._answered = False
        return Memory(self._mailbox, size, None, self.space, self.stream)

    def moves_alone(self, memory: Memory) -> bool:
        """Pinned memory is all in one allocation that the driver knows. Any other on the host has the ID 0."""
        if memory.device or not (memory.plain and memory.size):
            return self.owns(memory)
        asked, ends = [self.cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_BUFFER_ID], (0, memory.size - 1)
        first, last = (self.cu.cuPointerGetAttributes(1, asked, memory.address + at) for at in ends)
        return not first[0] and any(first[1]) and first == last

    def _staged(self) -> Staging:
        self.refuse_capture(_NEEDS_HOST)
        self._pinned = self._pinned or Staging(self.device.idle_buffers, self.stream)
        return self._pinned

    def transfer(self, target: Memory, source: Memory) -> None:
        cu, arguments = self.cu, (target.address, source.address, source.size, self.stream)
        if source.device is target.device:
            check(cu.cuMemcpyDtoDAsync(*arguments))
            return
        self.refuse_capture(_NEEDS_HOST)
        up = source.device is None
        host = source if up else target
        if (large := source.size > _DIRECT) and not self.moves_alone(host):
            return self._staged().to_device(target, source) if up else self._staged().to_host(target, source)
        check((cu.cuMemcpyHtoDAsync if up else cu.cuMemcpyDtoHAsync)(*arguments))
        if not (self._borrowed_stream if large else type(host.owner) is bytes):  # Small bytes are staged at once.
            self.wait()

    def upload(self, target: Memory, produce: Callable[[Memory], int]) -> int:
        return self._staged().upload(target, produce)

    def download(self, source: Memory) -> Memory:
        buffer = self._staged().start_download(source)
        self.wait()
        return buffer.host[: source.size]

    def unstage(self) -> None:
        if self._pinned:
            self._pinned.close()

    def read(self, source: Memory) -> bytes:
        if source.device is not self.space or not source.plain or not source.size:
            return Queue.read(self, source)
        if source.address == self._mailbox:
            self.wait()
            return ctypes.string_at(source.address, source.size)
        data, target = new_bytes(source.size)
        self.transfer(target, source)
        return data

    def write(self, target: Memory, data: bytes) -> None:
        if data and self.owns(target):
            self.transfer(target, of_bytes(data))
        else:
            Queue.write(self, target, data)

    def wait(self) -> None:
        self.refuse_capture(_NEEDS_HOST)
        check(self.cu.cuStreamSynchronize(self.stream))
        self._answered = True
