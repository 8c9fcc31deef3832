"""Runs of bytes on any device, and the ways to get them on the host."""

from __future__ import annotations

import ctypes
import mmap
import sys
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .device import Device
    from .queue import Queue

UNKNOWN_STREAM = -1
"""The stream of GPU memory whose owner has none to offer. A call on it waits for its own work."""


class Memory:
    """`size` bytes at `address`, kept alive by `owner`.

    `device` is None on the host. `stream` is the CUDA stream that the caller uses for these bytes.
    """

    __slots__ = ("address", "device", "owner", "size", "stream")
    plain = True
    """Whether the bytes do lie there, in one run. Those of a View do not."""
    readers = 0
    """How many pieces to fetch at once, if that is not for the devices to decide. With 1, only the caller fetches."""

    def __init__(
        self, address: int, size: int, owner: object = None, device: Device | None = None, stream: int = 0
    ) -> None:
        self.address, self.size, self.owner, self.device, self.stream = address, size, owner, device, stream

    def __getitem__(self, span: slice) -> Memory:
        start, stop, _ = span.indices(self.size)
        return Memory(self.address + start, stop - start if stop > start else 0, self.owner, self.device, self.stream)

    @property
    def parts(self) -> Sequence[Memory]:
        """Plain memory that covers all of these bytes."""
        return (self,)

    def overlaps(self, other: Memory) -> bool:
        if not other.plain:
            return any(map(self.overlaps, other.parts))
        meets = self.address < other.address + other.size and other.address < self.address + self.size
        return meets and self.device is other.device and self.size > 0 < other.size

    @property
    def __array_interface__(self) -> dict[str, object]:
        assert self.device is None and self.plain
        return {"version": 3, "typestr": "|u1", "shape": (self.size,), "data": (self.address, False)}

    def array(self, dtype: Any = np.uint8) -> NDArray[Any]:
        """Host memory as a NumPy array."""
        return np.asarray(self).view(dtype) if self.size else np.empty(0, dtype)

    def view(self) -> memoryview:
        """Host memory as a buffer. Unlike `array`, it does not keep the owner alive."""
        assert self.device is None and self.plain
        view: memoryview = _memoryview_at(self.address or 1, self.size, 0x200)
        return view


class View(Memory):
    """Bytes that a copy has to gather: from a strided array, from several arrays, or from a file.

    `address` is where they start within that whole. A slice that happens to be one run may be plain Memory.
    """

    plain = False

    def __getitem__(self, span: slice) -> Memory:
        start, stop, _ = span.indices(self.size)
        part = object.__new__(type(self))
        vars(part).update(vars(self))
        Memory.__init__(part, self.address + start, max(stop - start, 0), self.owner, self.device, self.stream)
        return part

    @property
    def parts(self) -> Sequence[Memory]:
        return ()

    def copy_to(self, queue: Queue, target: Memory) -> None:
        raise NotImplementedError

    def copy_from(self, queue: Queue, source: Memory) -> None:
        raise NotImplementedError


NOTHING = Memory(0, 0)
"""An absent kernel argument, on any device."""


def _python_api(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_memoryview_at = _python_api(
    "PyMemoryView_FromMemory", ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int
)
_allocate_bytes = _python_api("PyBytes_FromStringAndSize", ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)
_BYTES_OFFSET = _python_api("PyBytes_AsString", ctypes.c_void_p, ctypes.py_object)(b"") - id(b"")
"""In CPython an object's id is its address, and the contents of a bytes object lie this far in."""


_memset = ctypes.cast(ctypes.memset, ctypes.c_void_p).value or 0
set_bytes = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t)(_memset)
"""A memset for a few bytes. It keeps the interpreter's lock, which among busy threads is slow to get back."""


def of_bytes(data: bytes) -> Memory:
    return Memory(id(data) + _BYTES_OFFSET, len(data), data)


_number_at = ctypes.c_size_t.from_address


def of_array(array: NDArray[Any]) -> Memory:
    """The bytes of a contiguous array. NumPy's ABI puts their address first, and `ctypes.data` is far slower."""
    return Memory(_number_at(id(array) + object.__basicsize__).value, array.nbytes, array)


def new_bytes(size: int) -> tuple[bytes, Memory]:
    """A bytes object, to be filled before anyone else sees it."""
    data: bytes = _allocate_bytes(None, size)
    memory = Memory(id(data) + _BYTES_OFFSET, size, data)
    if size >= 4 << 20:
        prefer_huge_pages(memory)
    return data, memory


def new_memory(size: int) -> Memory:
    """Host memory. Only up to 4 KiB is it zeros."""
    if size > 4096:
        return of_array(np.empty(size, np.uint8))
    buffer = _SMALL[size > 1024]()
    return Memory(ctypes.addressof(buffer), size, buffer)


_SMALL = ctypes.c_uint64 * 128, ctypes.c_uint64 * 512


def with_cleanup(memory: Memory, cleanup: Callable[[Memory], object]) -> Memory:
    """The same bytes, under an owner that calls `cleanup` on them when its last reference goes."""
    owner = _Owner()
    weakref.finalize(owner, cleanup, memory).atexit = False
    return Memory(memory.address, memory.size, owner, memory.device, memory.stream)


class _Owner:
    pass


def prefer_huge_pages(memory: Memory) -> None:
    """Faulting in small pages costs more than AES does. NumPy gives this advice itself, but bytes does not."""
    if sys.platform == "linux":
        skip = -memory.address % mmap.PAGESIZE
        _libc().madvise(ctypes.c_void_p(memory.address + skip), ctypes.c_size_t(memory.size - skip), mmap.MADV_HUGEPAGE)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
