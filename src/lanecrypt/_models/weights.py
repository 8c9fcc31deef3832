"""Tensors as safetensors sees them: a name, a dtype, a shape, and little-endian bytes in C order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._files.strict_json import is_text
from .._interop.arrays.distributed import described_lazily, is_dtensor, is_spread
from .._interop.arrays.tensors import Tensor, c_strides, describe
from .._layouts.strided import Strided
from .._runtime import Memory
from .safetensors import DTYPES, PAIRED, Form

_BIG_ENDIAN = {f">{code}": np.dtype(code).name for code in ("u2", "u4", "u8", "i2", "i4", "i8", "f2", "f4", "f8", "c8")}
STORED_DTYPES = {name: stored for stored, (name, _) in DTYPES.items() if name}
"""From a Tensor's dtype to its name in safetensors."""
STORED_DTYPES |= {code: STORED_DTYPES[name] for code, name in _BIG_ENDIAN.items()}


def weight(value: object, role: str) -> Tensor:
    tensor = (described_lazily if is_spread(value) and not is_dtensor(value) else describe)(value, role)
    if tensor.dtype not in STORED_DTYPES:
        raise TypeError(f"{role} has dtype {tensor.dtype}, which safetensors lacks; convert it, or view it as uint8")
    if not tensor.shape and STORED_DTYPES[tensor.dtype] == PAIRED:
        raise TypeError(f"{role} is a pair of 4-bit floats with no axis to lie along; reshape it to (1,)")
    return tensor


def form_of(tensor: Tensor) -> Form:
    dtype, shape = STORED_DTYPES[tensor.dtype], tensor.shape
    return dtype, (*shape[:-1], 2 * shape[-1]) if dtype == PAIRED else shape


def identity_of(tensor: Tensor) -> tuple[object, ...]:
    """Tied tensors have the same: they are one view of one memory. The tensor must be kept for it to hold."""
    memory = tensor.memory
    address = (memory.first if isinstance(memory, Strided) else memory.address) if memory.size else 0
    address = address or -id(memory.owner)
    return address, memory.device, tensor.dtype, tensor.shape, tensor.strides, type(tensor.library)


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a tensor's name must be str, but {name!r} is {type(name).__name__}")
    if not (name.isascii() or is_text(name)):
        raise ValueError(f"the name {name!r} has a lone surrogate, so it has no UTF-8")
    return name


def named_weight(name: object, value: object) -> Tensor:
    check_name(name)
    try:
        return weight(value, "its value")
    except TypeError as error:
        fault = "it is a nested mapping; flatten it, or store it with save" if isinstance(value, Mapping) else error
        raise TypeError(f"{name!r} cannot be taken as a tensor: {fault}") from None


def weights(tensors: Mapping[Any, object]) -> dict[str, Tensor]:
    return {name: named_weight(name, value) for name, value in tensors.items()}


def stored_bytes(tensor: Tensor) -> Memory:
    """A big-endian tensor becomes a view of single bytes, whose last axis runs backwards through each number."""
    memory = tensor.memory
    if tensor.dtype not in _BIG_ENDIAN or not memory.size:
        return memory
    numbers = 2 if tensor.dtype == ">c8" else 1
    width, strides = tensor.item_size // numbers, tensor.strides or c_strides(tensor.shape, tensor.item_size)
    start = (memory.first if isinstance(memory, Strided) else memory.address) + width - 1
    first = Memory(start, 1, memory.owner, memory.device, memory.stream)
    return Strided(first, (*tensor.shape, numbers, width), (*strides, width, -1), 1)
