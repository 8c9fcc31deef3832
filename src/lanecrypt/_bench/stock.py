"""The benchmark's data: made once on the host, and copied once to each place where it is wanted."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._interop.arrays.libraries import NUMPY, CuPy, Library, Shape, Torch, numpy_dtype
from .._interop.arrays.tensors import Tensor, describe
from .._runtime import CPU, Device, Memory, of_array
from .._runtime.backends.cuda import CudaDevice
from .._runtime.threads import in_parallel

T = TypeVar("T")
_SEGMENT = 4 << 20


def read(array: Any, start: int = 0, size: int | None = None) -> bytes:
    """Some bytes of an array, wherever it is."""
    with CPU.queue() as queue:
        return queue.read(describe(array).memory[start:][:size])


class Stock:
    """What all cases share. The same position always holds the same random byte, however many are asked for."""

    def __init__(self) -> None:
        self._noise: dict[int, NDArray[np.uint8]] = {}
        self._kept: dict[Hashable, Any] = {}

    def noise(self, size: int, stream: int = 0) -> NDArray[np.uint8]:
        if stream not in self._noise or self._noise[stream].size < size:
            words = np.empty((-(-size // _SEGMENT), _SEGMENT // 8), np.uint64)
            in_parallel(
                lambda i: np.copyto(words[i], np.random.SFC64([stream, i]).random_raw(words[i].size)), len(words)
            )
            self._noise[stream] = words.reshape(-1).view(np.uint8)
        return self._noise[stream][:size]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Keep something that is slow to make, such as a reference's answer."""
        if key not in self._kept:
            self._kept[key] = make()
        kept: T = self._kept[key]
        return kept


@dataclass
class _Bare(Library):
    """A device's own memory, where no array library offers any."""

    device: Device

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        item_size = numpy_dtype(dtype).itemsize
        memory = self.device.keep(math.prod(shape) * item_size)
        return Tensor(memory, shape, None, item_size, dtype, self, True), memory

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        return Tensor(memory, shape, None, 1, "uint8", self, True)


def _library_on(device: Device) -> tuple[str, Library]:
    if device.space is None:
        return "numpy", NUMPY
    if isinstance(device, CudaDevice):
        with suppress(ImportError):
            import torch

            if torch.cuda.is_available():
                return "torch", Torch(torch.device(device.id))
        with suppress(ImportError):
            import cupy  # noqa: F401

            return "cupy", CuPy(device.ordinal)
    return "lanecrypt", _Bare(device)


class Home:
    """Where the inputs and outputs of a call lie: on the host, or resident on a device."""

    def __init__(self, stock: Stock, device: Device) -> None:
        self.stock, self.device, self.resident = stock, device, device.space is not None
        self.place = device.id if self.resident else "host"
        self.framework, self._library = _library_on(device)
        self._held: dict[Hashable, tuple[Any, Memory]] = {}

    def put(self, values: NDArray[Any]) -> Any:
        """A contiguous host array as an array here."""
        if not self.resident:
            return values
        array, memory = self._library.empty(values.shape, values.dtype.name)
        with self.device.queue(memory) as queue:
            queue.copy(memory, of_array(values))
        return array

    def noise(self, *shape: int, stream: int = 0) -> Any:
        """The stock's random bytes."""
        size = math.prod(shape)
        return self._reused(stream, shape, lambda: self.put(self.stock.noise(size, stream)))

    def room(self, *shape: int, number: int = 0) -> Any:
        """Zeros to write to, so that no earlier result can pass for this one."""
        array = self._reused(("room", number), shape, lambda: self._library.empty((math.prod(shape),))[0])
        memory = describe(array).memory
        with self.device.queue(memory) as queue:
            queue.fill(memory)
        return array

    def torch(self) -> Any:
        if self.framework != "torch":
            raise ImportError("this case needs resident data, on a GPU that PyTorch can use")
        return sys.modules["torch"]

    def pinned(self, size: int) -> Any:
        """Zeros on the host, which the GPU can reach directly."""
        torch = self.torch()
        return torch.zeros(size, dtype=torch.uint8, pin_memory=True)

    def _reused(self, key: Hashable, shape: Shape, make: Callable[[], Any]) -> Any:
        size = math.prod(shape)
        if key not in self._held or self._held[key][1].size < size:
            self._held.pop(key, None)
            array = make()
            self._held[key] = array, describe(array).memory
        array, memory = self._held[key]
        return self._library.part(array, memory[:size], shape)


class BytesHome(Home):
    """A message is a bytes object and there is no `out=`, as in most short calls."""

    def __init__(self, stock: Stock) -> None:
        super().__init__(stock, CPU)
        self.place = "bytes"

    def noise(self, *shape: int, stream: int = 0) -> Any:
        array = super().noise(*shape, stream=stream)
        return array.tobytes() if len(shape) == 1 else array

    def room(self, *shape: int, number: int = 0) -> None:
        return None
