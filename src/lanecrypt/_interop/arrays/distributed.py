"""Arrays that are spread over ranks or devices: PyTorch's DTensor, and JAX's sharded arrays."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

import numpy as np


def is_dtensor(value: object) -> bool:
    return _kind(type(value)) == "torch"  # type: ignore[arg-type, unused-ignore]


def is_spread(value: Any) -> bool:
    kind = _kind(type(value))  # type: ignore[arg-type, unused-ignore]
    return kind == "torch" or (kind == "jax" and len(value.sharding.device_set) > 1)


@cache
def _kind(kind: type) -> str:
    ancestors = {(each.__module__.partition(".")[0], each.__name__) for each in kind.__mro__}
    return "torch" if ("torch", "DTensor") in ancestors else "jax" if ("jaxlib", "ArrayImpl") in ancestors else ""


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
        return jax.jit(_same, out_shardings=everywhere)(value).addressable_data(0)
    whole = np.empty(value.shape, value.dtype)
    for shard in value.addressable_shards:
        whole[shard.index] = shard.data
    return whole


def _same(value: Any) -> Any:
    return value


def local_part(value: Any, name: str) -> tuple[Any, list[range]]:
    """This rank's part of a DTensor, and its indices along each axis of the whole."""
    if any(each.is_partial() for each in value.placements):
        raise TypeError(f"{name!r} is a DTensor whose parts are still to be summed; redistribute it first")
    (chunk,) = value.__create_chunk_list__()
    box = [range(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes, strict=True)]
    return value.detach().to_local(), box
