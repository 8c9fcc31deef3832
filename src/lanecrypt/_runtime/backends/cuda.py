"""The CUDA back end. It works in each device's primary context, as PyTorch, CuPy and JAX do."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from ..._errors import DeviceError
from ..._first_use import once, once_property
from ..._ir import Program, Target
from ..._ir.c import CUDA, print_c
from ..base import Argument, Compiled, Device, Queue, flatten
from ..memory import UNKNOWN_STREAM, Memory, with_cleanup
from .cpu import CPU
from .cuda_compiler import check_builds_for, compile_cubin, compiler_version
from .cuda_driver import check, driver, not_capturable
from .cuda_staging import Ring

_DIRECT = 256 << 10
"""Transfers up to this size are left to the driver, and need no pinned buffer."""
_KEPT_SCRATCH = 256 << 20
_NEEDS_HOST = "it needs the host, which takes no part in a replay"


def cuda_devices() -> list[Device]:
    return [cuda_device(ordinal) for ordinal in range(check(driver().cuDeviceGetCount()))]


@once
def cuda_device(ordinal: int) -> CudaDevice:
    count = check(driver().cuDeviceGetCount())
    if ordinal >= count:
        raise DeviceError(f"there is no cuda:{ordinal}; the driver shows {count} CUDA device(s)")
    return CudaDevice(ordinal)


def device_holding(address: int) -> CudaDevice:
    cu = driver()
    reply = cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    return cuda_device(check(reply))


class CudaDevice(Device):
    host = CPU

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        self.ordinal, self.id, self.space = ordinal, f"cuda:{ordinal}", self
        self.name = check(driver().cuDeviceGetName(256, ordinal)).partition(b"\0")[0].decode()
        self.idle_rings: list[Ring] = []

    def attribute(self, name: str) -> int:
        cu = driver()
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(check(cu.cuDeviceGetAttribute(attribute, self.ordinal)))

    @once_property
    def context(self) -> Any:
        return check(driver().cuDevicePrimaryCtxRetain(self.ordinal))

    @once_property
    def pool(self) -> Any:
        """Our own pool of scratch memory, so that its settings affect no other library. Virtual GPUs may have none."""
        if not self.attribute("MEMORY_POOLS_SUPPORTED"):
            return None
        cu = driver()
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = check(cu.cuMemPoolCreate(properties))
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        check(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(_KEPT_SCRATCH)))
        return pool

    @once_property
    def architecture(self) -> str:
        return f"sm_{self.attribute('COMPUTE_CAPABILITY_MAJOR')}{self.attribute('COMPUTE_CAPABILITY_MINOR')}"

    def check_usable(self) -> None:
        check_builds_for(int(self.architecture.removeprefix("sm_")), check(driver().cuDriverGetVersion()))

    def can_take_work(self) -> bool:
        """Whether staging memory will fit on it."""
        self.check_usable()
        with self.new_queue() as queue:
            return bool((queue.cu.cuMemGetInfo()[1] or 0) >= 2 * _KEPT_SCRATCH)

    def describe(self) -> Target:
        threads, shared = map(self.attribute, ("MAX_THREADS_PER_BLOCK", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))
        return Target(gpu=True, features=frozenset({"ptx"}), threads=threads, shared_size=shared)

    def print(self, program: Program) -> tuple[str, str]:
        self.check_usable()
        return print_c(program, CUDA), f"{compiler_version()} {self.architecture}"

    def compile(self, program: Program, source: str) -> bytes:
        return compile_cubin(source, self.architecture)

    def load(self, program: Program, code: bytes) -> Compiled:
        cu, shared = driver(), program.shared_size
        with self.new_queue():
            module = check(cu.cuModuleLoadData(code))
            function = check(cu.cuModuleGetFunction(module, f"lanecrypt_{program.name}".encode()))
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute(function, limit, shared))
            if not program.resident:
                return Compiled(program, function)
            fit = check(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, program.threads, shared))
            return Compiled(program, function, fit * self.attribute("MULTIPROCESSOR_COUNT"))

    def new_queue(self) -> CudaQueue:
        return CudaQueue(self)

    def keep(self, size: int) -> Memory:
        with self.new_queue() as queue:
            address = int(check(queue.cu.cuMemAlloc(size + 16)))
        return with_cleanup(Memory(address, size, None, self.space, UNKNOWN_STREAM), self._discard)

    def _discard(self, memory: Memory) -> None:
        with suppress(DeviceError), self.new_queue() as queue:  # A forked child has nothing to free.
            check(queue.cu.cuCtxSynchronize())  # Another library may still be reading it on any stream.
            queue.fill(memory)
            check(queue.cu.cuMemFree(memory.address))


_BLOCK_SIZE = 1280
_ParameterBlock = ctypes.c_uint64 * (_BLOCK_SIZE // 8)


class CudaQueue(Queue):
    device: CudaDevice
    _ring: Ring | None = None
    _callers_mode: Any = None
    """Set while the caller records a graph. Our own rules apply then, since the driver's would forbid a self-check."""

    def __enter__(self) -> Self:
        cu = self.cu = driver()
        check(cu.cuCtxPushCurrent(self.device.context))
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
            super().__exit__()
            if self._ring:
                self._ring.wipe(self.stream)
                if self.device.idle_rings:
                    self._ring.destroy()
                else:
                    self.device.idle_rings.append(self._ring)
            elif self.other_streams:
                self.wait()
        finally:
            if self._callers_mode is not None:
                self.cu.cuThreadExchangeStreamCaptureMode(self._callers_mode)
            self.cu.cuCtxPopCurrent()

    def _is_captured(self, stream: int) -> bool:
        return stream > 0 and bool(self.cu.cuStreamIsCapturing(stream)[1])

    def refuse_capture(self, reason: str) -> None:
        if self._callers_mode is not None:
            raise not_capturable(reason)

    def ring(self) -> Ring:
        if self._ring is None:
            try:
                self._ring = self.device.idle_rings.pop()
            except IndexError:
                self._ring = Ring()
        return self._ring

    def launch(self, kernel: Compiled, amount: int, work: int, *arguments: int | Argument) -> None:
        items = -(-amount // kernel.unit)
        if not items:
            return
        share, block = kernel.share(items), _ParameterBlock()
        address = block[-1] = ctypes.addressof(block)  # The driver takes a list of pointers to the arguments.
        shape, listed = (-(-items // share), 1, 1, kernel.threads, 1, 1), address + _BLOCK_SIZE - 8
        try:
            kernel.pack(block, flatten(items, share, arguments))
            check(self.cu.cuLaunchKernel(kernel.handle, *shape, kernel.shared_size, self.stream, listed, 0))
        finally:
            if kernel.keys:
                ctypes.memset(address, 0, _BLOCK_SIZE)

    def allocate(self, size: int) -> Memory:
        cu, pool, room = self.cu, self.device.pool, size + 16  # Kernels read whole words, so the last must be ours.
        if pool is None:
            self.refuse_capture("this GPU cannot allocate memory within a graph")
        address = check(cu.cuMemAlloc(room) if pool is None else cu.cuMemAllocFromPoolAsync(room, pool, self.stream))
        return Memory(int(address), size, None, self.device.space, self.stream)

    def free(self, memory: Memory) -> None:
        if self.device.pool is None:
            self.wait()
            check(self.cu.cuMemFree(memory.address))
        else:
            check(self.cu.cuMemFreeAsync(memory.address, self.stream))

    def fill(self, target: Memory, byte: int = 0) -> None:
        if target.size:
            check(self.cu.cuMemsetD8Async(target.address, byte, target.size, self.stream))

    def transfer(self, target: Memory, source: Memory) -> None:
        cu, arguments = self.cu, (target.address, source.address, source.size, self.stream)
        if source.device is target.device:
            check(cu.cuMemcpyDtoDAsync(*arguments))
            return
        self.refuse_capture(_NEEDS_HOST)
        if source.size > _DIRECT:
            (self.ring().upload if source.device is None else self.ring().download)(target, source, self.stream)
        else:
            check((cu.cuMemcpyHtoDAsync if source.device is None else cu.cuMemcpyDtoHAsync)(*arguments))
            if type(source.owner) is not bytes:  # Those are never pinned, so the driver has already copied them.
                self.wait()

    def stage(self, size: int, produce: Callable[[Memory], object]) -> Memory:
        self.refuse_capture(_NEEDS_HOST)
        if size <= _DIRECT:
            return super().stage(size, produce)
        return Memory(self.ring().stage(size, produce, self.stream), size, None, self.device.space, self.stream)

    def wait(self) -> None:
        self.refuse_capture(_NEEDS_HOST)
        check(self.cu.cuStreamSynchronize(self.stream))
