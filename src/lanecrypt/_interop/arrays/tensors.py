"""Buffers and arrays of any library, described in one way."""

from __future__ import annotations

import math
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

import numpy as np

from ..._layouts.strided import Strided
from ..._runtime import UNKNOWN_STREAM, Memory, cuda_device, of_array, of_bytes
from ..._runtime.backends.cuda import device_holding
from . import dlpack
from .libraries import BUFFERS, NUMPY, UNTRACEABLE, AnyCuda, CuPy, Jax, Library, Shape, Torch

_FOR_A_FILE = {
    "data": "for a file, use encrypt_stream, decrypt_stream or fingerprint, or give its bytes to a hasher",
    **dict.fromkeys(("key", "a key"), "for a key file, use Key.read(path)"),
}


@dataclass(slots=True)
class Tensor:
    memory: Memory
    """Its bytes in C order, which are a View unless `strides` is None."""
    shape: Shape
    strides: Shape | None
    """In bytes, or None for C order."""
    item_size: int
    dtype: str
    """NumPy's name, such as "bfloat16", or its code where that says more, such as ">f4" or "|S5"."""
    library: Library
    writable: bool


def describe(value: object, role: str = "data") -> Tensor:
    """Raise a TypeError, which calls the value by its role, if it has no bytes or they are not its value."""
    kind: type = type(value)
    tensor = _reader(kind)(value, role)
    if tensor.strides is not None and tensor.memory.plain:
        tensor.memory = Strided(tensor.memory, tensor.shape, tensor.strides, tensor.item_size)
    return tensor


def ancestors_of(kind: type) -> list[tuple[str, str]]:
    """Each one's package and name, nearest first, by which a library's type is known without importing it."""
    return [(each.__module__.partition(".")[0], each.__name__) for each in kind.__mro__]


@cache
def _reader(kind: type) -> Callable[[Any, str], Tensor]:
    ancestors = ancestors_of(kind)
    if kind is Tensor:  # The benchmark keeps data on devices that have no array library.
        return lambda value, role: value
    if kind is bytes:
        return _bytes
    if issubclass(kind, str):
        return _text
    if issubclass(kind, PurePath):
        return _path
    if issubclass(kind, np.ndarray | np.generic) and not issubclass(kind, bytes):
        return _numpy
    if ("torch", "DTensor") in ancestors:
        return _dtensor
    if ("torch", "Tensor") in ancestors:
        return _torch
    if ("cupy", "ndarray") in ancestors:
        return _cupy
    return _jax if {"jax", "jaxlib"} & {package for package, _ in ancestors} else _by_protocol


def _bytes(value: bytes, role: str) -> Tensor:
    return Tensor(of_bytes(value), (len(value),), None, 1, "uint8", BUFFERS, False)


def _text(value: str, role: str) -> Tensor:
    if role in _FOR_A_FILE and os.path.exists(value):
        return _path(value, role)
    raise TypeError(f"{role} must be bytes, not str; use .encode() for text, or bytes.fromhex() for hex")


def _path(value: object, role: str) -> Tensor:
    advice = _FOR_A_FILE.get(role, "read the file first")
    raise TypeError(f"{role} must be bytes or an array, not {type(value).__name__}, and this is a path; {advice}")


def _dtensor(value: object, role: str) -> Tensor:
    advice = "save it with lanecrypt.torch.EncryptedWriter, or pass its .full_tensor() or .to_local()"
    raise TypeError(f"{role} is a DTensor, of which this rank holds only a part; {advice}")


def _is_padded(dtype: np.dtype[Any]) -> bool:
    if dtype.fields:
        fields = [dtype[name] for name in dtype.names or ()]
        return sum(field.itemsize for field in fields) != dtype.itemsize or any(map(_is_padded, fields))
    return dtype.base.type in (np.longdouble, np.clongdouble) and np.finfo(np.longdouble).nmant == 63


@cache
def _dtype_name(dtype: np.dtype[Any]) -> str | None:
    """None if an element's bytes are not just its value."""
    if dtype.hasobject or dtype.kind in "UT" or _is_padded(dtype):
        return None
    return dtype.name if dtype.isnative and dtype.kind != "S" else dtype.str


def _checked_dtype(dtype: np.dtype[Any], role: str) -> str:
    name = _dtype_name(dtype)
    if name is None:
        holds = "text" if dtype.kind in "UT" else "pointers to objects" if dtype.hasobject else "padding"
        raise TypeError(f"{role} has dtype {dtype}, whose bytes hold {holds}; encode or pack it first")
    return name


def _numpy(value: Any, role: str, library: Library = NUMPY) -> Tensor:
    if type(value) is not np.ndarray and hasattr(value, "mask") and hasattr(value, "filled"):
        raise TypeError(f"{role} is a masked array, whose hidden values would count; use .filled()")
    array = np.asarray(value)
    flags, dtype = array.flags, _checked_dtype(array.dtype, role)
    strides = None if flags.c_contiguous else array.strides
    writable = flags.writeable and not isinstance(value, np.generic)
    return Tensor(of_array(array), array.shape, strides, array.itemsize, dtype, library, writable)


@cache
def _torch_kind(device: Any, dtype: Any) -> tuple[Torch, int, str]:
    if device.type not in ("cpu", "cuda"):
        raise TypeError(f"a tensor on {device.type} cannot be read; move it to the CPU or to a CUDA device")
    return Torch(device), dtype.itemsize, str(dtype).removeprefix("torch.")


def _torch(value: Any, role: str) -> Tensor:
    library, size, dtype = _torch_kind(value.device, value.dtype)
    if value.layout is not library.dense or value.is_nested or dtype[0] == "q":
        raise TypeError(f"{role} is a sparse, quantised or nested tensor; make it a plain dense one first")
    deferred = value.is_neg() or (dtype[0] == "c" and value.is_conj())
    tensor = value.resolve_conj().resolve_neg() if deferred else value
    memory, start, shape = library.memory(tensor), tensor.storage_offset() * size, (*tensor.shape,)
    if library.is_tracing():
        if role == "out":
            raise TypeError(UNTRACEABLE)
        constant = "PyTorch's trace does not record this call, and takes its result for a constant"
        warnings.warn(constant, sys.modules["torch"].jit.TracerWarning, stacklevel=1)
        shape = tuple(map(int, shape))
    strides = None if tensor.is_contiguous() else tuple(step * size for step in tensor.stride())
    if span := memory.size:
        if memory.address <= start:
            raise TypeError(f"{role} is a {type(value).__name__} whose storage is absent or released; pass a plain one")
        span = sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) + size if strides else span
        if (room := tensor.untyped_storage().nbytes()) < start + span:
            raise TypeError(f"{role} needs {start + span} bytes of storage, but its storage was shrunk to {room}")
    return Tensor(memory, shape, strides, size, dtype, library, not deferred)


def _cupy(value: Any, role: str) -> Tensor:
    library, strides = CuPy(value.device.id), None if value.flags.c_contiguous else value.strides
    dtype = _checked_dtype(value.dtype, role)
    return Tensor(library.memory(value), value.shape, strides, value.itemsize, dtype, library, True)


def is_random_key(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return bool(jax and isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def _jax(value: Any, role: str) -> Tensor:
    jax = sys.modules["jax"]
    if is_random_key(value):
        raise TypeError(f"{role} is a JAX random key; pass its numbers, which jax.random.key_data gives")
    if not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer) or not isinstance(value.dtype, np.dtype):
        raise TypeError(f"{role} must be a concrete, dense JAX array of numbers; call this outside jit")
    library = Jax(min(value.devices(), key=lambda device: device.id))
    if not library.gpu:
        tensor = _numpy(np.asarray(value), role, library)
        tensor.writable = False
        return tensor
    if jax.dtypes.itemsize_bits(value.dtype) % 8 and value.dtype != bool:
        raise TypeError(f"{role} has dtype {value.dtype}, which a GPU packs; convert it to one of whole bytes")
    whole = value if len(value.devices()) == 1 else library.put(value)
    strides = _jax_strides(whole) if whole.ndim > 1 else None
    return Tensor(library.memory(whole), whole.shape, strides, whole.itemsize, whole.dtype.name, library, False)


def _jax_strides(array: Any) -> Shape | None:
    """XLA packs an array's elements, but with the axes in any order. JAX 0.6 renamed the way to ask."""
    order = (array.format.layout if hasattr(array, "format") else array.layout.device_local_layout).major_to_minor
    packed = c_strides(tuple(array.shape[axis] for axis in order), array.itemsize)
    return _unless_c_order(array.shape, tuple(packed[order.index(axis)] for axis in range(array.ndim)), array.itemsize)


def _by_protocol(value: Any, role: str) -> Tensor:
    try:
        view = memoryview(value)
    except TypeError:
        pass
    else:
        plain = view.c_contiguous and view.format.lstrip("<") in ("B", "c") and view.ndim == 1
        return _numpy(np.frombuffer(view, np.uint8) if plain else np.asarray(view), role, BUFFERS)
    if hasattr(value, "__dlpack_device__"):
        return _dlpack(value, role)
    if hasattr(value, "__cuda_array_interface__"):
        return _cuda_array(value, role)
    advice = "; for many messages, use the calls that end in _rows" * (role == "data" and hasattr(value, "__len__"))
    raise TypeError(f"{role} must be bytes, a buffer or an array, not {type(value).__name__}{advice}")


def c_strides(shape: Shape, item_size: int) -> Shape:
    return tuple(item_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _unless_c_order(shape: Shape, strides: Shape | None, item_size: int) -> Shape | None:
    if strides is None or 0 in shape:
        return None
    packed = c_strides(shape, item_size)
    return None if all(n == 1 or a == b for n, a, b in zip(shape, strides, packed, strict=True)) else tuple(strides)


def _dlpack(value: Any, role: str) -> Tensor:
    kind, ordinal = value.__dlpack_device__()
    if kind not in dlpack.HOST_TYPES + dlpack.CUDA_TYPES:
        raise TypeError(f"{role} is on a kind of device that cannot be read (DLPack type {int(kind)})")
    device = cuda_device(ordinal) if kind in dlpack.CUDA_TYPES else None
    it = dlpack.export(value, device is not None)
    if role == "out" and it.writable is None:
        if not hasattr(value, "__cuda_array_interface__"):
            raise ValueError("out has a DLPack older than 1.0, which does not say whether it may be written to")
        return _cuda_array(value, role)
    memory = Memory(it.address, math.prod(it.shape) * it.item_size, it.capsule, device, UNKNOWN_STREAM)
    strides = _unless_c_order(it.shape, it.strides, it.item_size)
    library = AnyCuda(device) if device else NUMPY
    return Tensor(memory, it.shape, strides, it.item_size, it.dtype, library, bool(it.writable))


def _cuda_array(value: Any, role: str) -> Tensor:
    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(f"{role} is a masked array, whose hidden values would count; fill it first")
    dtype, shape, (address, read_only) = (np.dtype(interface["typestr"]), tuple(interface["shape"]), interface["data"])
    device = device_holding(address) if address else cuda_device(0)
    if interface.get("stream"):
        with device.queue(Memory(0, 0, None, device, interface["stream"])) as producer:
            producer.wait()
    memory = Memory(address, math.prod(shape) * dtype.itemsize, value, device, UNKNOWN_STREAM)
    strides = _unless_c_order(shape, interface.get("strides"), dtype.itemsize)
    return Tensor(memory, shape, strides, dtype.itemsize, _checked_dtype(dtype, role), AnyCuda(device), not read_only)
