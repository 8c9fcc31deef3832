"""Arrays that are spread over ranks or devices: PyTorch's DTensor, and JAX's sharded arrays."""

from __future__ import annotations

import sys
import threading
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._runtime import Memory, Queue, View
from .tensors import Tensor, ancestors_of, describe


@cache
def _library_of(kind: type) -> str:
    """Its library, if arrays of this kind can be spread."""
    ancestors = ancestors_of(kind)
    return "torch" if ("torch", "DTensor") in ancestors else "jax" if ("jaxlib", "ArrayImpl") in ancestors else ""


def is_dtensor(value: Any) -> bool:
    return _library_of(value.__class__) == "torch"


def is_spread(value: Any) -> bool:
    library = _library_of(value.__class__)
    return len(value.sharding.device_set) > 1 if library == "jax" else library == "torch"


def gathered(value: Any) -> Any:
    """All of it, in one place. Every rank that holds a part must ask. JAX's own way would keep the copy for good."""
    if is_dtensor(value):
        return value.detach().full_tensor()
    jax, sharding = sys.modules["jax"], value.sharding
    if value.is_fully_replicated:
        return value.addressable_data(0)
    on_host = value.is_fully_addressable and all(device.platform == "cpu" for device in sharding.device_set)
    if not on_host and isinstance(sharding, jax.sharding.NamedSharding):
        everywhere = jax.sharding.NamedSharding(sharding.mesh, jax.sharding.PartitionSpec())
        with jax.ensure_compile_time_eval():
            return jax.jit(_same, out_shardings=everywhere)(value).addressable_data(0)
    whole = np.empty(value.shape, value.dtype)
    for shard in value.addressable_shards:
        whole[shard.index] = shard.data
    return whole


def _same(value: Any) -> Any:
    return value


def described_lazily(value: Any, role: str) -> Tensor:
    """A JAX array on several devices, which is gathered only while its bytes are being copied."""
    if not (value.is_fully_addressable or value.is_fully_replicated):
        advice = "gather it first, with jax.experimental.multihost_utils.process_allgather"
        raise TypeError(f"{role} is a JAX array of which this process holds only a part; {advice}")
    part = describe(value.addressable_data(0), role)
    if value.is_fully_replicated:
        return part
    return Tensor(_Gathered(value, part.memory), value.shape, None, part.item_size, part.dtype, part.library, False)


class _Gathered(View):
    """Its bytes are read once, by any threads. Its slices share the `_whole`."""

    def __init__(self, value: Any, part: Memory) -> None:
        super().__init__(0, value.nbytes, value, part.device, part.stream)
        self._whole = SimpleNamespace(lock=threading.Lock(), memory=None, unread=value.nbytes)

    def copy_to(self, queue: Queue, target: Memory) -> None:
        with (whole := self._whole).lock:
            memory = whole.memory = whole.memory or describe(gathered(self.owner)).memory
        queue.copy(target, memory[self.address : self.address + self.size])
        queue.wait()
        with whole.lock:
            whole.unread -= self.size
            whole.memory = memory if whole.unread > 0 else None


def local_part(value: Any, name: str) -> tuple[Any, list[range]]:
    """This rank's part of a DTensor, and its indices along each axis of the whole."""
    if any(each.is_partial() for each in value.placements):
        raise TypeError(f"{name!r} is a DTensor whose parts are still to be summed; redistribute it first")
    (chunk,) = value.__create_chunk_list__()
    box = [range(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes, strict=True)]
    return value.detach().to_local(), box
