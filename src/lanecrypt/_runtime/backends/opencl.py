"""The OpenCL back end.

An OpenCL buffer has no address, so each gets a number, and an address here is that number above an offset.
"""

from __future__ import annotations

import itertools
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..._errors import DeviceError
from ..._first_use import once, once_property
from ..._ir.c import OPENCL, print_c
from ..._ir.program import Program, Target
from ..device import Compiled, Device
from ..memory import Memory, with_cleanup
from ..queue import Queue
from .cpu import CPU, HOST

_OFFSET_BITS = 40
_LONGEST_FILL = 1 << 30
_NO_PLATFORM = "no OpenCL device was found; install your GPU's OpenCL driver, or PoCL to run on the CPU"


@once
def _pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError:
        raise DeviceError("OpenCL support is not installed; pip install 'lanecrypt[opencl]'") from None
    return pyopencl


@contextmanager
def _reporting() -> Iterator[Any]:
    cl = _pyopencl()
    try:
        yield cl
    except cl.MemoryError as error:
        raise DeviceError('the OpenCL device is out of memory; free some, or pass device="cpu"') from error
    except cl.Error as error:
        raise DeviceError(f"the OpenCL driver reported: {error}") from error


@once
def opencl_devices() -> list[Device]:
    """The devices of every platform, GPUs first."""
    cl = _pyopencl()
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:
        raise DeviceError(_NO_PLATFORM) from None
    with _reporting():
        found = [each for platform in platforms for each in platform.get_devices() if each.endian_little]
    if not found:
        raise DeviceError(_NO_PLATFORM)
    found.sort(key=lambda each: not each.type & cl.device_type.GPU)
    return [OpenClDevice(index, each) for index, each in enumerate(found)]


class _Buffer:
    def __init__(self, handle: Any) -> None:
        self.handle = handle


class OpenClDevice(Device):
    host = CPU
    addressable = False
    space: OpenClDevice

    def __init__(self, index: int, handle: Any) -> None:
        super().__init__()
        self.id, self.handle, self.space = f"opencl:{index}", handle, self
        self.name = f"{handle.name.strip()} ({handle.platform.name.strip()})"
        self.process = os.getpid()
        self.buffers: weakref.WeakValueDictionary[int, _Buffer] = weakref.WeakValueDictionary()
        self.numbers = itertools.count(1)
        self.launching = threading.Lock()  # A kernel object holds its arguments.

    @once_property
    def commands(self) -> Any:
        if self.space is not self:
            return self.space.commands
        with _reporting() as cl:
            return cl.CommandQueue(cl.Context([self.handle]))

    def describe(self) -> Target:
        features = frozenset({"ptx", "banks"} if "NVIDIA" in self.handle.platform.name else ())
        most = 1 << min(self.handle.max_work_group_size, 1024).bit_length() - 1
        return Target(gpu=True, features=features, threads=most, shared_size=self.handle.local_mem_size)

    def print(self, program: Program) -> tuple[str, str]:
        return print_c(program, OPENCL), f"{self.name} {self.handle.platform.version} {self.handle.driver_version}"

    def _build(self, *what: Any) -> Any:
        with _reporting() as cl, warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return cl.Program(self.commands.context, *what).build(cache_dir=False)

    def compile(self, program: Program, source: str) -> bytes:
        return bytes(self._build(source).binaries[0])

    def load(self, program: Program, code: bytes) -> Compiled:
        (kernel,) = self._build([self.handle], [code]).all_kernels()
        if not program.resident:
            return Compiled(program, kernel, (2**31 - 1) // program.threads)
        return Compiled(program, kernel, self.handle.max_compute_units * max(1024 // program.threads, 1))

    def new_queue(self) -> Queue:
        if self.process != os.getpid():
            raise DeviceError(
                "OpenCL cannot be used in a process that was forked after its parent used it; start workers "
                'with the "spawn" method, or pass device="cpu"'
            )
        return OpenClQueue(self)

    def keep(self, size: int) -> Memory:
        return with_cleanup(self.allocate(size), self._discard)

    def _discard(self, memory: Memory) -> None:
        with suppress(DeviceError), self.new_queue() as queue:
            queue.fill(memory)

    def allocate(self, size: int) -> Memory:
        with _reporting() as cl:  # Kernels read whole aligned words, so the last one must be ours too.
            buffer = _Buffer(cl.Buffer(self.commands.context, cl.mem_flags.READ_WRITE, size + 16))
        number = 0
        while not number or number in self.buffers:
            number = next(self.numbers) % (1 << 63 - _OFFSET_BITS)
        self.buffers[number] = buffer
        return Memory(number << _OFFSET_BITS, size, buffer, self.space)

    def locate(self, address: int) -> tuple[Any, int]:
        number, offset = divmod(address, 1 << _OFFSET_BITS)
        return self.buffers[number].handle if number else self.space._nowhere, offset

    @once_property
    def _nowhere(self) -> Any:
        """What empty memory points to. Most versions of pyopencl cannot pass a null buffer."""
        return _pyopencl().Buffer(self.commands.context, _pyopencl().mem_flags.READ_WRITE, 16)


class OpenClQueue(Queue):
    device: OpenClDevice
    host = HOST

    def launch(self, kernel: Compiled, amount: int, work: int, values: tuple[int, ...], owners: object) -> None:
        for first, stop, share in kernel.launches(amount, work):
            numbers, buffers = [first, stop, share, *values], []
            for index in kernel.pointers:
                buffer, numbers[index] = self.device.locate(numbers[index] if numbers[index + 1] else 0)
                buffers.append(buffer)
            keys = [Memory(numbers[index], numbers[index + 1])[:size].view() for index, size in kernel.keys]
            with _reporting() as cl, self.device.launching:
                for index, value in enumerate([kernel.layout.pack(*numbers), *keys, *buffers]):
                    kernel.handle.set_arg(index, value)
                size = -(-(stop - first) // share) * kernel.threads
                cl.enqueue_nd_range_kernel(self.device.commands, kernel.handle, (size,), (kernel.threads,))

    def allocate(self, size: int) -> Memory:
        return self.device.allocate(size)

    def fill(self, target: Memory, byte: int = 0) -> None:
        buffer, offset = self.device.locate(target.address if target.size else 0)
        with _reporting() as cl:
            for at in range(0, target.size, _LONGEST_FILL):
                size = min(target.size - at, _LONGEST_FILL)
                cl.enqueue_fill_buffer(self.device.commands, buffer, bytes([byte]), offset + at, size)

    def transfer(self, target: Memory, source: Memory) -> None:
        ends, options = [], {}
        for memory, option in (target, "dst_offset"), (source, "src_offset"):
            if memory.device is None:
                ends.append(memory.view())
            else:
                buffer, options[option] = self.device.locate(memory.address)
                ends.append(buffer)
        if len(options) == 2:
            options["byte_count"] = source.size
        with _reporting() as cl:
            cl.enqueue_copy(self.device.commands, *ends, **options)

    def wait(self) -> None:
        with _reporting():
            self.device.commands.finish()

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self.wait()
