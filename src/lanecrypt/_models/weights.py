"""Tensors as safetensors sees them: a name, a dtype, a shape, and little-endian bytes in C order."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._files.strict_json import is_text
from .._interop.arrays.data import flat
from .._interop.arrays.libraries import Shape
from .._interop.arrays.tensors import Tensor, c_strides, describe
from .._messages.spans import crossing, end_to_end, piece_size
from .._runtime import CPU, Memory, Queue
from .safetensors import DTYPES

_BIG_ENDIAN = {f">{code}": np.dtype(code).name for code in ("u2", "u4", "u8", "i2", "i4", "i8", "f2", "f4", "f8", "c8")}
STORED_DTYPES = {name: stored for stored, (name, _) in DTYPES.items() if name}
"""From a Tensor's dtype to its name in safetensors."""
STORED_DTYPES |= {code: STORED_DTYPES[name] for code, name in _BIG_ENDIAN.items()}


def weight(value: object, role: str) -> Tensor:
    tensor = describe(value, role)
    if tensor.dtype not in STORED_DTYPES:
        raise TypeError(f"{role} has dtype {tensor.dtype}, which safetensors lacks; convert it, or view it as uint8")
    return tensor


def weights(tensors: Mapping[Any, object]) -> dict[str, Tensor]:
    found = {}
    for name, value in tensors.items():
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be str, but {name!r} is {type(name).__name__}")
        if not (name.isascii() or is_text(name)):
            raise ValueError(f"the name {name!r} has a lone surrogate, so it has no UTF-8")
        try:
            found[name] = weight(value, "its value")
        except TypeError as error:
            fault = "it is a nested mapping; flatten it first" if isinstance(value, Mapping) else error
            raise TypeError(f"{name!r} cannot be taken as a tensor: {fault}") from None
    return found


def is_ready(queue: Queue, tensor: Tensor) -> bool:
    """Whether the queue can use its bytes as they lie."""
    return tensor.strides is None and tensor.dtype not in _BIG_ENDIAN and queue.owns(tensor.memory)


def _little_endian(tensor: Tensor) -> Tensor:
    """A big-endian tensor becomes a view of single bytes, whose last axis runs backwards through each number."""
    if tensor.dtype not in _BIG_ENDIAN:
        return tensor
    shape, numbers = tensor.shape, 2 if tensor.dtype == ">c8" else 1
    strides = tensor.strides or c_strides(shape, tensor.item_size)
    width, single = tensor.item_size // numbers, replace(tensor, item_size=1, dtype="uint8")
    return _view(single, width - 1, (*shape, numbers, width), (*strides, width, -1))


def _view(tensor: Tensor, offset: int, shape: Shape, strides: Shape) -> Tensor:
    whole, size = tensor.memory, tensor.item_size * math.prod(shape)
    memory = Memory(whole.address + offset, size, whole.owner, whole.device, whole.stream)
    return replace(tensor, memory=memory, shape=shape, strides=strides)


def _blocks(tensor: Tensor, start: int, stop: int) -> Iterator[Tensor]:
    """A few views that together hold just these of the tensor's bytes, so that no more are gathered."""
    shape, strides = tensor.shape, tensor.strides
    if not strides:
        yield Tensor(tensor.memory[start:stop], (stop - start,), None, 1, "uint8", tensor.library, False)
        return
    row_size = tensor.memory.size // shape[0]
    while start < stop:
        row, skip = divmod(start, row_size)
        if not skip and (count := (stop - start) // row_size):
            yield _view(tensor, row * strides[0], (count, *shape[1:]), strides)
            start += count * row_size
        else:
            size = min(row_size - skip, stop - start)
            yield from _blocks(_view(tensor, row * strides[0], shape[1:], strides[1:]), skip, skip + size)
            start += size


def _copy_part(queue: Queue, target: Memory, tensor: Tensor, part: slice) -> None:
    if tensor.strides is None:
        return queue.copy(target, tensor.memory[part])
    for block in _blocks(tensor, part.start, part.stop):
        mark = queue.mark()
        with CPU.queue() as host:  # Host scratch lasts as long as its queue, so this one is brief.
            queue.copy(target[: block.memory.size], flat(queue if block.memory.device else host, block))
        queue.release(mark)
        target = target[block.memory.size :]


def joined(queue: Queue, tensors: Sequence[Tensor]) -> Iterator[Memory]:
    """The bytes of tensors from anywhere, end to end, in local pieces that each replace the last.

    Every piece has `piece_size` bytes but the last, which is shorter and may be empty.
    """
    spans, step = end_to_end(tensor.memory.size for tensor in tensors), piece_size(queue)
    total = spans[-1].stop
    room = queue.scratch(min(total, step))
    for at in range(0, total + 1, step):
        piece = room[: total - at]
        for i, in_tensor, in_piece in crossing(spans, range(at, at + piece.size)):
            tensor = tensors[i]
            if in_piece == slice(0, piece.size) and is_ready(queue, tensor):
                piece = tensor.memory[in_tensor]
            else:
                _copy_part(queue, piece[in_piece], _little_endian(tensor), in_tensor)
        yield piece
