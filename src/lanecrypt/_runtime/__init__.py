"""The back ends, and finding a device by its name. Importing this touches no driver."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from .._errors import DeviceError
from .backends.cpu import CPU
from .backends.cuda import cuda_device, cuda_devices
from .backends.opencl import opencl_devices
from .device import Compiled, Device
from .kernel import Kernel
from .memory import NOTHING, UNKNOWN_STREAM, Memory, View, new_bytes, new_memory, of_array, of_bytes
from .queue import PIECE, Queue

__all__ = [
    "BACK_ENDS", "CPU", "NOTHING", "PIECE", "UNKNOWN_STREAM", "Compiled", "Device", "DeviceInfo",
    "Kernel", "Memory", "Queue", "View", "cuda_device", "devices", "find", "new_bytes", "new_memory", "of_array",
    "of_bytes",
]  # fmt: skip

BACK_ENDS: dict[str, Callable[[], list[Device]]] = {
    "cpu": lambda: [CPU],
    "cuda": cuda_devices,
    "opencl": opencl_devices,
}
"""Each lists its devices, or raises a DeviceError that says why it has none and how to get some."""


@dataclass(frozen=True)
class DeviceInfo:
    """A device that work can run on. Pass it, or its `id`, as `device=`."""

    __module__ = "lanecrypt"

    id: str
    name: str


def devices() -> list[DeviceInfo]:
    """Every device that works here: the CPU, then CUDA's, then OpenCL's."""
    found = []
    for listing in BACK_ENDS.values():
        with suppress(DeviceError):
            for device in listing():
                with suppress(DeviceError):
                    device.check_usable()
                    found.append(DeviceInfo(device.id, device.name))
    return found


def find(name: object) -> Device:
    """The device for a name such as "cuda:1", a DeviceInfo, or a torch.device."""
    if isinstance(name, Device):
        return name
    if isinstance(name, DeviceInfo):
        name = name.id
    elif type(name).__module__ == "torch" and type(name).__name__ == "device":
        name = str(name)
    if not isinstance(name, str):
        raise TypeError(f'device must be a name such as "cpu" or "cuda:0", not {type(name).__name__}')
    if name not in _found:
        match = re.fullmatch(r"(cpu|cuda|opencl)(?::([0-9]{1,6}))?", name.strip().lower())
        if not match:
            raise DeviceError(f'there is no device {name!r}; names are "cpu", "cuda:N" and "opencl:N"')
        kind, index = match[1], int(match[2] or 0)
        present = BACK_ENDS[kind]()
        if index >= len(present):
            raise DeviceError(f"there is no {kind}:{index}; {kind} has {len(present)} device(s) here")
        _found[name] = present[index]
    return _found[name]


_found: dict[str, Device] = {}
