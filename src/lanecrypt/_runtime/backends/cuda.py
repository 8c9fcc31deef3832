"""The CUDA back end. It works in each device's primary context, as PyTorch, CuPy and JAX do."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..._errors import DeviceError
from ..._first_use import once, once_property
from ..._ir.c import CUDA, print_c
from ..._ir.program import Program, Target
from ..device import Compiled, Device
from ..memory import UNKNOWN_STREAM, Memory, with_cleanup
from .cpu import CPU
from .cuda_compiler import check_builds_for, compile_cubin, compiler_version, knows_clmad
from .cuda_driver import check, driver
from .cuda_queue import CudaQueue
from .cuda_staging import Pinned

_KEPT_SCRATCH = 256 << 20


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
        # What calls have left for later ones to reuse.
        self.idle_buffers: list[Pinned] = []
        self.idle_mailboxes: list[int] = []
        self.idle_streams: list[int] = []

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

    @property
    def has_fast_clmad(self) -> bool:
        """Every card from sm_80 on has the instruction, but those with slow doubles run it at an eighth of the rate."""
        return (
            self.attribute("COMPUTE_CAPABILITY_MAJOR") >= 8
            and self.attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO") <= 2
        )

    @once_property
    def memory_size(self) -> int:
        return int(check(driver().cuDeviceTotalMem(self.ordinal)))

    def check_usable(self) -> None:
        check_builds_for(int(self.architecture.removeprefix("sm_")), check(driver().cuDriverGetVersion()))

    def can_take_work(self) -> bool:
        """Whether staging memory will fit on it."""
        self.check_usable()
        with self.new_queue() as queue:
            return bool((queue.cu.cuMemGetInfo()[1] or 0) >= 2 * _KEPT_SCRATCH)

    def describe(self) -> Target:
        threads, shared = map(self.attribute, ("MAX_THREADS_PER_BLOCK", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))
        features = {"ptx", "banks", "clmad"} if self.has_fast_clmad and knows_clmad() else {"ptx", "banks"}
        return Target(gpu=True, features=frozenset(features), threads=threads, shared_size=shared)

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
