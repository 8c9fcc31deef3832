"""Loading into arrays that already exist: a module's, or those that a checkpoint's planner hands over."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._interop.arrays.distributed import is_dtensor, local_part
from .._interop.arrays.libraries import Torch
from .._interop.arrays.tensors import Tensor, describe
from .shards import Box, Stored, Wanted, fill
from .slices import cut
from .weights import identity_of

_AT_A_TIME = 128 << 20
"""The most bytes that are loaded beside their arrays, to be cast or laid out in another order."""


class Destination(NamedTuple):
    stored: Stored
    box: Box
    array: Any
    tensor: Tensor

    @classmethod
    def of(cls, stored: Stored, array: Any, box: Box | None = None) -> Destination:
        """It raises unless the array can take that part of the tensor, or all of it."""
        tensor = describe(array, f"the target of {stored.name!r}")
        box = [*map(range, stored.shape)] if box is None else box
        if tensor.shape != (shape := tuple(map(len, box))):
            raise ValueError(f"tensor {stored.name!r} has the shape {shape} in the file, but {tensor.shape} here")
        if not tensor.writable:
            raise TypeError(f"the target of {stored.name!r} cannot be written to; load a new array instead")
        if tensor.dtype != stored.dtype and "float4" in f"{tensor.dtype} {stored.dtype}":
            raise TypeError(f"tensor {stored.name!r} is {stored.entry.dtype}, which cannot be cast to {tensor.dtype}")
        return cls(stored, box, array.detach() if isinstance(tensor.library, Torch) else array, tensor)


def fill_in_place(destinations: Iterable[Destination], device: object) -> None:
    """The cipher writes straight to those that have the file's dtype and order. Others are assigned verified parts."""
    direct, parts, room = list[Wanted](), list[tuple[Wanted, Any, Any]](), _AT_A_TIME
    for stored, box, array, tensor in destinations:
        if tensor.dtype == stored.dtype and tensor.strides is None:
            direct.append(Wanted.of(stored, tensor.memory, box))
            if isinstance(tensor.library, Torch):
                tensor.library.touch(array)
            continue
        for index in cut(tensor.shape, _AT_A_TIME // 8):
            part = [indices[each] for indices, each in zip(box, index, strict=True)]
            loaded, memory = stored.empty(tensor.library, tuple(map(len, part)))
            parts.append((Wanted.of(stored, memory, part), loaded, array[(*index, ...)]))
            if (room := room - memory.size) <= 0:
                _assign(parts, device)
                room = _AT_A_TIME
    _assign(parts, device)
    fill(direct, device)


def _assign(parts: list[tuple[Wanted, Any, Any]], device: object) -> None:
    fill([wanted for wanted, _, _ in parts], device)
    while parts:
        _, loaded, view = parts.pop()
        view[...] = loaded


def load_into(
    target: object, tensors: Mapping[str, Stored], strict: bool, device: object
) -> tuple[list[str], list[str]]:
    """Names, shapes and targets are all checked before anything is written."""
    arrays = _arrays_of(target)
    destinations: dict[object, Destination] = {}
    for name in filter(tensors.__contains__, arrays):  # Of tied names, the last counts, as in load_state_dict.
        destinations[_identity(arrays[name])] = _destination(tensors[name], arrays[name])
    missing = [name for name, each in arrays.items() if name not in tensors and _identity(each) not in destinations]
    unexpected = [name for name in tensors if name not in arrays]
    if strict and (missing or unexpected):
        faults = [f"the file lacks {_some(missing)}"] * bool(missing)
        faults += [f"there is no place for {_some(unexpected)}"] * bool(unexpected)
        raise ValueError(f"{', and '.join(faults)}; to load the rest, pass strict=False")
    fill_in_place(destinations.values(), device)
    return missing, unexpected


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + f" and {len(names) - 3} more" * (len(names) > 3)


def _identity(array: object) -> object:
    try:
        return identity_of(describe(array))
    except TypeError:
        return id(array)


def _destination(stored: Stored, array: Any) -> Destination:
    if not is_dtensor(array):
        return Destination.of(stored, array)
    if (shape := tuple(array.shape)) != stored.shape:
        raise ValueError(f"tensor {stored.name!r} has the shape {stored.shape} in the file, but {shape} here")
    return Destination.of(stored, *local_part(array, stored.name))


def _arrays_of(target: Any) -> Mapping[str, object]:
    if isinstance(target, Mapping):
        return target
    if not ((torch := sys.modules.get("torch")) and isinstance(target, torch.nn.Module)):
        raise TypeError(f"load_into takes a PyTorch module or a mapping of arrays, not {type(target).__name__}")
    arrays: Mapping[str, object] = target.state_dict(keep_vars=True)
    own = {_identity(each) for each in (*target.parameters(), *target.buffers())}
    for name in (name for name, each in arrays.items() if _identity(each) not in own):
        fault = f"the module makes up {name!r} for its state_dict, so writing to that would change nothing"
        raise TypeError(f"{fault}; use its load_state_dict with get_tensors()")
    return arrays
