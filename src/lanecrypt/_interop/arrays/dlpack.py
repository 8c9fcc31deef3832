"""Reading a DLPack capsule. NumPy's own reader knows neither GPUs nor bfloat16."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

HOST_TYPES, CUDA_TYPES = (1, 3), (2, 13)

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_LEGACY_DEFAULT_STREAM = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (("head", ctypes.c_uint64 * 3), ("flags", ctypes.c_uint64), ("tensor", _Tensor))


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass
class Export:
    capsule: object
    """It is never marked as used, so dropping it releases the array."""
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    item_size: int
    dtype: str
    writable: bool | None
    """None if the capsule has no version, and so cannot say."""


def export(array: Any, on_gpu: bool) -> Export:
    """On a GPU, the producer orders its work before the default stream."""
    stream = {"stream": _LEGACY_DEFAULT_STREAM} if on_gpu else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:
        capsule = array.__dlpack__(**stream)
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    versioned = _Versioned.from_address(address) if name == b"dltensor_versioned" else None
    tensor = versioned.tensor if versioned else _Tensor.from_address(address)
    if tensor.bits % 8 or tensor.lanes != 1:
        raise TypeError("arrays whose elements are packed or are vectors are not supported; view this one as uint8")
    size, axes = tensor.bits // 8, range(tensor.ndim)
    return Export(
        capsule,
        tensor.data + tensor.byte_offset,
        tuple(tensor.shape[axis] for axis in axes),
        # CuPy divides a negative stride as if it were unsigned, and wrapping the product undoes that.
        tuple(ctypes.c_int64(tensor.strides[axis] * size).value for axis in axes) if tensor.strides else None,
        size,
        _NAMED.get(tensor.code) or f"{_KINDS.get(tensor.code, 'opaque')}{tensor.bits}",
        not versioned.flags & 3 if versioned else None,  # The flags say read-only, and copied.
    )
