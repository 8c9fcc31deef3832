"""Arguments that are one run of bytes: data, keys and IVs, and the place for a result."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._kernels.rows import gather
from ..._runtime import CPU, NOTHING, Device, Kernel, Memory, Queue, of_array, of_bytes
from .libraries import Library, Shape
from .tensors import Tensor, describe


def exact(value: object, role: str) -> Tensor:
    """Describe a key, an IV or a ciphertext, in which every byte matters."""
    tensor = describe(value, role)
    if tensor.dtype.startswith("|S"):
        raise TypeError(f"{role} has NumPy's S dtype, which drops trailing zero bytes; use uint8 or bytes")
    return tensor


def on_host(value: object, role: str) -> Memory:
    """A small argument's bytes, where a CPU can read them."""
    if type(value) is bytes:
        return of_bytes(value)
    tensor = exact(value, role)
    if tensor.memory.device is None and tensor.strides is None:
        return tensor.memory
    memory = CPU.keep(tensor.memory.size)
    with CPU.queue() as queue:
        queue.copy(memory, flat(queue, tensor))
    return memory


def flat(queue: Queue, tensor: Tensor) -> Memory:
    """The tensor's bytes in C order, on its own device. A strided one is copied for the length of the call."""
    source = tensor.memory
    if tensor.strides is None or not source.size:
        return source
    if source.device is None:
        target, kind = queue.host_scratch(source.size), f"|V{tensor.item_size}"
        interface = {**source.__array_interface__, "typestr": kind, "shape": tensor.shape, "strides": tensor.strides}
        strided = np.asarray(SimpleNamespace(__array_interface__=interface))
        np.copyto(target.array(kind).reshape(tensor.shape), strided)
        return target
    target = queue.scratch(source.size) if queue.owns(source) else source.device.keep(source.size)
    with queue.at(source) as home:
        _gather(home, target, source, [*zip(tensor.shape, tensor.strides, strict=True), (tensor.item_size, 1)])
        if home is not queue:
            home.wait()
    return target


def _gather(queue: Queue, target: Memory, source: Memory, axes: list[tuple[int, int]]) -> None:
    """`axes` has (extent, stride), outermost first, and ends with a run of bytes."""
    merged = [axes[-1]]
    for extent, stride in axes[-2::-1]:
        if stride == math.prod(merged[-1]):
            merged[-1] = extent * merged[-1][0], merged[-1][1]
        elif extent > 1:
            merged.append((extent, stride))
    size = math.gcd(16, source.address, merged[0][0], *(stride for _, stride in merged[1:]))
    merged[0] = merged[0][0] // size, size
    listed = queue.local(of_array(np.array(merged, np.int64)))
    queue.launch(_GATHER.on(queue.device, size, len(merged)), target.size // size, 0, source, listed, target)


def _check_gather(device: Device, size: int, rank: int) -> bool:
    whole = np.random.default_rng(0).integers(0, 256, (1 << rank, size), np.uint8)
    strides = [size << axis for axis in range(rank)][::-1]
    with device.queue() as queue:
        target, listed = queue.scratch(whole.size), queue.local(of_array(np.array([(2, s) for s in strides])))
        queue.launch(_GATHER.on(device, size, rank), 1 << rank, 0, queue.local(of_array(whole)), listed, target)
        return queue.read(target) == whole.reshape(*[2] * rank, size).transpose(*range(rank)[::-1], rank).tobytes()


_GATHER = Kernel(gather, _check_gather)


def extent(tensor: Tensor) -> Memory:
    """The memory from the tensor's lowest byte to its highest."""
    memory = tensor.memory
    if tensor.strides is None or not memory.size:
        return memory
    reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return Memory(memory.address + low, high - low + tensor.item_size, memory.owner, memory.device, memory.stream)


class Output:
    """Where a call's result goes: into `out`, or into a new array of `library`."""

    __slots__ = ("_array", "_new", "_shape", "library", "memory")

    def __init__(self, out: object, library: Library) -> None:
        self._array, self.library, self._new = out, library, out is None
        self.memory = NOTHING if out is None else self._given(out)

    def _given(self, out: object) -> Memory:
        tensor = exact(out, "out")
        if not tensor.writable:
            raise ValueError(f"out is read-only (it is a {type(out).__name__}); pass a writable buffer or array")
        if tensor.strides is not None:
            raise ValueError("out must be contiguous in C order")
        self.library = tensor.library
        return tensor.memory

    def reserve(self, shape: Shape, *inputs: Memory, in_place: Memory | None = None) -> Memory:
        """The result's bytes. They must not overlap the inputs, but may start where `in_place` does."""
        self._shape = shape
        if self._new:
            self._array, self.memory = self.library.empty(shape)
            return self.memory
        size = math.prod(shape)
        if self.memory.size < size:
            raise ValueError(f"out has {self.memory.size} bytes, but the result needs {size}")
        memory = self.memory = self.memory[:size] if size < self.memory.size else self.memory
        for each in inputs:
            if memory.overlaps(each) and not (each is in_place and each.address == memory.address):
                advice = "pass the input itself, or separate memory" if in_place else "pass separate memory"
                raise ValueError(f"out overlaps an input; {advice}")
        return memory

    def result(self) -> Any:
        if self._new:
            return self.library.finish(self._array)
        return self.library.part(self._array, self.memory, self._shape)
