"""Arguments that are one run of bytes: data, keys and IVs, and the place for a result."""

from __future__ import annotations

import math
from typing import Any

from ..._runtime import CPU, NOTHING, Memory, of_bytes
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
    if tensor.memory.device is None and tensor.memory.plain:
        return tensor.memory
    memory = CPU.keep(tensor.memory.size)
    with CPU.queue() as queue:
        queue.copy(memory, tensor.memory)
    return memory


class Output:
    """Where a call's result goes: into `out`, or into a new array of `library`."""

    __slots__ = ("_array", "_new", "_shape", "library", "memory")

    def __init__(self, out: object, library: Library) -> None:
        self._array, self.library, self._new, self.memory = out, library, out is None, NOTHING
        if out is not None:
            tensor = exact(out, "out")
            if not tensor.writable:
                raise ValueError(f"out is read-only (it is a {type(out).__name__}); pass a writable buffer or array")
            if tensor.strides is not None:
                raise ValueError("out must be contiguous in C order")
            self.library, self.memory = tensor.library, tensor.memory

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
            if each.size and memory.overlaps(each) and not (each is in_place and each.address == memory.address):
                advice = "pass the input itself, or separate memory" if in_place else "pass separate memory"
                raise ValueError(f"out overlaps an input; {advice}")
        return memory

    def result(self) -> Any:
        if self._new:
            return self.library.finish(self._array)
        return self.library.part(self._array, self.memory, self._shape)
